//! Against a real Gitea.

use agent_testkit::Gitea;
use serde_json::json;

use super::*;

#[test]
fn each_task_gets_one_pull_request_and_what_people_do_with_it_stands() {
    let gitea = Gitea::start();
    let board = "- [ ] run touch a | id:a\n  Closes #2, says @boss.\n- [ ] run touch b | id:b\n- [ ] run echo 'gates: {}' >.git-agent.yaml | id:c\n\
                 - [ ] run cp a d | id:d | after:a\n- [ ] run cp b e | after:b\n";
    let yard = on_gitea(&gitea, &[("TASKS.md", board)]);
    let (desk, api) =
        (yard.desk(), |method, path: &str, body| gitea.api(method, &format!("repos/boss/shop/{path}"), &body));
    let report = desk.json(&["run", "--workers", "1"]);
    let (first, third) = (api("GET", "pulls/1", Value::Null), api("GET", "pulls/3", Value::Null));
    assert_eq!(
        (&first["html_url"], &first["head"]["sha"]),
        (&report["tasks"][0]["pull"], &report["tasks"][0]["commit"])
    );
    let body = first["body"].as_str().unwrap();
    assert!(
        ["**Verified.**", "TASKS.md:1", "| passed |", "200 tokens in"].iter().all(|part| body.contains(part)),
        "{body}"
    );
    assert_eq!((&first["draft"], &third["draft"]), (&json!(false), &json!(true)));

    wait_until(|| api("POST", "pulls/1/merge", json!({"Do": "squash", "delete_branch_after_merge": true})) == "");
    assert_eq!(api("GET", "pulls/2", Value::Null)["state"], "open");
    api("PATCH", "pulls/2", json!({"state": "closed"}));
    assert_eq!(each(&desk.json(&["run"])["tasks"], "id"), ["d"]);
    assert_eq!(desk.statuses(), ["done", "parked", "review", "review", "waiting"]);
    desk.agent(&["status"]).says("pulls/2 was closed").says("pulls/5");
    desk.agent(&["approve", "b"]).exits(2).says("reopen it first");
    assert_eq!(api("GET", "pulls/4", Value::Null)["head"]["ref"], "git-agent/ticks");

    let single = desk.json(&["do", "--pr", "run touch single"]);
    assert!(single["outcome"] == "verified" && single["pull"].as_str().unwrap().ends_with("/pulls/6"), "{single}");
    desk.agent(&["run"]).exits(0);
    assert_eq!(api("GET", "pulls?state=all", Value::Null).as_array().unwrap().len(), 6);
    assert_eq!(run(yard.project.command("grep").args(["-rl", &gitea.token]).arg(&yard.project.root)).stdout, "");
}

#[test]
fn a_vessel_is_created_and_introduced_and_bottles_may_be_issues() {
    let gitea = Gitea::start();
    let (yard, _) = (on_gitea(&gitea, &[("TASKS.md", &numbered(1))]), gitea.create_repo("fleet-msgs"));
    let desk = yard.desk();
    desk.configure("{vessel_repo: boss/tern, fleet_org: boss}")
        .agent(&["bootstrap"])
        .exits(0)
        .says("created the private repository boss/tern");
    desk.agent(&["run"]).exits(0);
    let raw = |path: &str| gitea.api("GET", &format!("repos/boss/tern/raw/{path}"), &Value::Null).to_string();
    assert!(
        raw("IDENTITY.md").contains("Name: tern")
            && raw("agent.yaml").contains("tern")
            && raw("WORKLOG.md").contains("PR opened")
    );

    desk.agent(&["bottle", "send", "--issue", "--type", "alert", "The build is red."])
        .exits(0)
        .says("fleet-msgs/issues/1");
    let bottles = desk.json(&["bottle", "list", "--as", "Gull"]);
    assert_eq!(
        (each(&bottles, "type"), each(&bottles, "from")),
        (["alert", "announcement", "status"].map(Into::into).to_vec(), vec!["tern".into(); 3])
    );
}

#[test]
fn red_ci_is_repaired_and_a_protected_branch_takes_one_pull_request_for_the_batch() {
    let gitea = Gitea::start();
    let yard =
        on_gitea(&gitea, &[("TASKS.md", "- [ ] run touch a | id:a\n  mend: touch mended\n- [ ] run touch b | id:b\n")]);
    let (desk, api) =
        (yard.desk(), |method, path: &str, body| gitea.api(method, &format!("repos/boss/shop/{path}"), &body));
    let head =
        |number: u32| api("GET", &format!("pulls/{number}"), Value::Null)["head"]["sha"].as_str().unwrap().to_owned();
    let report = |number, state| {
        api(
            "POST",
            &format!("statuses/{}", head(number)),
            json!({"context": "ci", "state": state, "description": "E501 in a"}),
        )
    };
    api(
        "POST",
        "branch_protections",
        json!({"rule_name": "main", "enable_status_check": true, "status_check_contexts": ["ci"]}),
    );
    desk.agent(&["run", "--workers", "1"]).exits(0);
    let before = (report(1, "failure"), report(2, "pending"), head(1)).2;
    desk.agent(&["land", "--all"]).exits(0).says("CI is red in ci").says("CI has no result for ci yet");
    assert_eq!(each(&desk.json(&["run"])["tasks"], "id"), ["a"]);
    assert!(yard.last_opening().contains("E501 in a"));
    assert!(api("GET", "issues/1/comments", Value::Null)[0]["body"].as_str().unwrap().contains("To repair CI, "));
    wait_until(|| head(1) != before);

    report(2, "success");
    let waiting = desk.json(&["land", "--all"]);
    assert!(waiting["landed"] == json!([]) && waiting["pull"].as_str().unwrap().ends_with("/pulls/3"), "{waiting}");
    report(3, "success");
    assert_eq!(desk.json(&["land", "--all"])["landed"], json!(["a", "b"]));
    assert_eq!(api("GET", "raw/TASKS.md", Value::Null).as_str().unwrap().matches("[x]").count(), 2);
    assert_eq!(each(&api("GET", "pulls?state=all", Value::Null), "state"), ["closed"; 3]);
    assert_eq!(yard.project.git(&["ls-remote", &yard.remote, "refs/heads/*", "refs/agent/*"]).lines().count(), 1);
}

#[test]
fn a_pull_request_owns_up_to_what_was_red_before() {
    let gitea = agent_testkit::Gitea::start();
    let yard = on_gitea(
        &gitea,
        &[
            ("TASKS.md", &numbered(1)),
            (".git-agent.yaml", "gates: {lint: 'echo a.py:1:1: E501 too long; false', test: 'true'}"),
        ],
    );
    yard.desk().agent(&["run"]).exits(0);
    let pull = gitea.api("GET", "repos/boss/shop/pulls/1", &Value::Null);
    assert!(pull["body"].as_str().unwrap().contains("but the 1 that did before"), "{pull}");
}

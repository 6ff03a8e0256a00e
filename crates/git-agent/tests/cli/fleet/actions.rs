//! The workflows, under `act`; and what is different for a run that Actions starts.

use agent_testkit::{Gitea, installed};
use serde_json::json;

use super::github::{assert_described, point_at};
use super::openapi::Description;
use super::*;

/// Stands for `actions/checkout`, which is on GitHub.
const CHECKOUT: &str = r#"
inputs: {ref: {default: ""}, fetch-depth: {default: 1}, persist-credentials: {default: true}}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        [ ${{ inputs.persist-credentials }} = false ]
        git init -q -b main
        git fetch -q $([ ${{ inputs.fetch-depth }} = 0 ] || echo --depth=1) LOGIN ${{ inputs.ref }}
        git checkout -q FETCH_HEAD
        git remote add origin ADDRESS
        echo "GITHUB_SERVER_URL=$(dirname $(dirname ADDRESS))" >>$GITHUB_ENV
"#;

fn act(yard: &Yard, gitea: &Gitea, (name, event): (&str, Value), workflow: &str) -> Ran {
    let (project, path) = (&yard.project, format!(".github/workflows/{workflow}"));
    let address = project.git(&["remote", "get-url", "origin"]);
    project.write(
        "../stand-ins/checkout/action.yml",
        CHECKOUT.replace("LOGIN", &yard.remote).replace("ADDRESS", &address),
    );
    for action in ["other", "other/restore"] {
        project.write(
            format!("../stand-ins/{action}/action.yml"),
            "runs: {using: composite, steps: [{shell: sh, run: ':'}]}",
        );
    }
    project.write("../event.json", event.to_string());
    let mut act = project.command(installed("act/bin/act"));
    let offline = "-P ubuntu-latest=-self-hosted --action-offline-mode --no-cache-server --no-skip-checkout --container-daemon-socket -";
    act.args([name, "-W", &path, "-e", "../event.json"]).args(offline.split(' ')).env("ACT_DISABLE_VERSION_CHECK", "1");
    act.args([
        "--artifact-server-addr=127.0.0.1",
        "--cache-server-addr=127.0.0.1",
        &format!("--github-instance=127.0.0.1:{}", gitea.port()),
    ]);
    for used in project.read(&path).lines().filter_map(|line| after(line, "uses: ")?.split(' ').next()) {
        let stand_in =
            project.root.join(if used.contains("checkout") { "stand-ins/checkout" } else { "stand-ins/other" });
        act.arg(format!("--local-repository={}={}", used.replace("/restore", ""), stand_in.display()));
    }
    let programs = std::path::Path::new(BINARY).parent().unwrap().display();
    act.env("PATH", format!("{programs}:{}", project.env()["PATH"])).env("GITHUB_TOKEN", &gitea.token);
    act.args(["--env", &format!("GITHUB_API_URL=http://127.0.0.1:{}/api/v1", gitea.port())]);
    run(act.args(["-s", "GITHUB_TOKEN"]))
}

#[test]
fn the_workflows_pass_actionlint_and_under_act_deliver_and_verify_from_a_shallow_checkout() {
    let gitea = Gitea::start();
    let yard = on_gitea(&gitea, &[("TASKS.md", "")]);
    let desk = yard.desk();
    desk.configure("{issue_label: \"it's ours\", max_rounds: 2}");
    for flags in
        [&["--jobs=3", "--land=verified, from stage expert up", "--repo=a/b", "--dispatch=ci.yml"][..], &["--force"]]
    {
        desk.agent(&[&["deploy", "actions"], flags].concat()).exits(0).says("GIT_AGENT_SOURCE");
        run(&mut yard.project.command(installed("actionlint/bin/actionlint"))).exits(0);
    }
    desk.agent(&["deploy", "actions", "--jobs=2"]).exits(2).says("--force");
    desk.agent(&["deploy", "actions", "--cron=hourly"]).exits(2).says("five fields");
    yard.push("TASKS.md", &numbered(1));

    let from_a_fork = json!({"pull_request": {"head": {"repo": {"full_name": "stranger/shop"}}}});
    let chat = json!({"issue": {"body": "Hello"}, "comment": {"body": "Hello"}, "sender": {"type": "User"}});
    for event in [("pull_request_review", from_a_fork), ("issue_comment", chat)] {
        act(&yard, &gitea, event, "git-agent.yml").exits(0);
    }
    assert_eq!(yard.started().len(), 0);
    let labelled = json!({"issue": {"labels": [{"name": "it's ours"}]}, "sender": {"type": "User"}});
    act(&yard, &gitea, ("issues", labelled), "git-agent.yml").exits(0).says("/boss/shop/pulls/1");
    act(&yard, &gitea, ("schedule", json!({})), "git-agent.yml").exits(0).says("1 review");
    assert_eq!(yard.started().len(), 1);

    let pull = || ("pull_request", json!({"pull_request": gitea.api("GET", "repos/boss/shop/pulls/1", &Value::Null)}));
    act(&yard, &gitea, pull(), "git-agent-verify.yml").exits(0).says("verified");
    let commit = yard.commit_on(pull().1["pull_request"]["head"]["ref"].as_str().unwrap(), "broken", "");
    wait_until(|| pull().1["pull_request"]["head"]["sha"] == *commit);
    act(&yard, &gitea, pull(), "git-agent-verify.yml").exits(1).says("still red");
}

/// GitHub, to a job's own token. The project's CI waits for approval until it is dispatched.
fn github_for_a_job(api: &Description, yard: &mut Yard) -> ScriptedModel {
    let [mut pull, mut runs, mut checks, mut workflow] =
        ["pull-request", "workflow-run-paginated", "check-run-paginated", "workflow"].map(|name| api.example(name));
    (pull["user"]["login"], pull["base"]["ref"], pull["merged_at"]) =
        ("github-actions[bot]".into(), "main".into(), Value::Null);
    (checks["check_runs"][0]["name"], checks["check_runs"][0]["conclusion"]) =
        ("git-agent-cycle (1)".into(), "failure".into());
    runs["workflow_runs"][0]["conclusion"] = "action_required".into();
    let (mut pulls, mut is_dispatched, mut states) = (Vec::new(), false, ["disabled_inactivity"; 2].into_iter());
    let server = ScriptedModel::serving(move |_, request| {
        let target = request.target().replace("/api/v3/repos/acme/shop/", "");
        let answer = match target.split('?').next().unwrap() {
            "POST pulls" => {
                pull["head"]["ref"] = request.body["head"].clone();
                pulls.push(pull.clone());
                pull.clone()
            }
            "GET pulls" => json!(pulls),
            "POST actions/workflows/ci.yml/dispatches" => (is_dispatched = true, Value::Null).1,
            // A person enables it after the second look.
            "GET actions/workflows/git-agent.yml" => {
                workflow["state"] = states.next().unwrap_or("active").into();
                workflow.clone()
            }
            "GET actions/workflows/git-agent.yml/runs" => runs.clone(),
            "GET actions/permissions/workflow" => json!({"can_approve_pull_request_reviews": false}),
            "GET actions/runs" => {
                let mut waiting = runs["workflow_runs"][0].clone();
                waiting["head_sha"] = after(&target, "head_sha=").unwrap()[..40].into();
                let mut started = waiting.clone();
                started["conclusion"] = "success".into();
                json!({"workflow_runs": if is_dispatched { vec![waiting, started] } else { vec![waiting] }})
            }
            other if other.ends_with("/check-runs") => checks.clone(),
            _ => json!([]),
        };
        Step::Http(200, "", answer.to_string())
    });
    point_at(yard, &server);
    server
}

#[test]
fn a_pull_request_of_the_jobs_own_token_is_not_green_until_its_checks_are_dispatched() {
    let (api, mut yard) = (Description::read("api.github.com"), Yard::new(&numbered(1)));
    let server = github_for_a_job(&api, &mut yard);
    let desk = yard.desk();
    desk.configure("land_rule: verified").agent(&["run", "--land"]).exits(0).says("no workflow starts unattended");
    desk.agent(&["land"]).says("which waits for approval");

    yard.push("TASKS.md", &numbered(2));
    let second = desk.configure("{land_rule: verified, dispatch: ci.yml}").json(&["run"]);
    let dispatched = Vec::from_iter(server.requests().into_iter().filter(|it| it.target().ends_with("/dispatches")));
    assert!(dispatched.len() == 1 && dispatched[0].body["ref"] == second["tasks"][0]["branch"]);
    // The job that ran the fleet is red on both commits, and neither is repaired for that.
    desk.agent(&["run", "--land"]).exits(0);
    assert_eq!((desk.statuses(), yard.started().len()), (vec!["done".to_owned(); 2], 2));
    assert_described(api, &server.requests());
}

#[test]
fn a_workflow_that_is_disabled_or_may_not_open_pull_requests_is_found_before_any_work() {
    let (api, mut yard) = (Description::read("api.github.com"), Yard::with(&[(".github/workflows/git-agent.yml", "")]));
    let server = github_for_a_job(&api, &mut yard);
    let desk = yard.desk();
    desk.agent(&["status"]).exits(0).says("is disabled after 60 days without activity, and last ran ");
    desk.agent(&["doctor"]).exits(1).says("enable it under Actions");
    desk.agent(&["doctor"]).exits(0).says("Allow GitHub Actions to create and approve pull requests");
    assert_described(api, &server.requests());
}

#[test]
fn a_change_to_a_workflow_that_the_token_may_not_push_is_kept_and_the_permission_named() {
    let yard = Yard::new("- [ ] run mkdir -p .github/workflows && echo on: push >.github/workflows/a.yml | id:a\n");
    let refusal = "refusing to allow a GitHub App to create or update workflow";
    yard.hook(&yard.remote, &format!("case $1 in refs/heads/*) echo {refusal}; exit 1;; esac"));
    yard.machine("a").agent(&["run"]).exits(0).says("waits for `git agent approve`");
    yard.machine("b").agent(&["approve", "a"]).exits(1).says("the `workflows` permission");
    yard.hook(&yard.remote, "");
    yard.machine("c").agent(&["approve", "a"]).exits(0);
    assert_eq!((yard.branches().len(), yard.started().len()), (1, 1));
}

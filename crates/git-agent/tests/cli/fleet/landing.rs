//! `approve` and `land`, with nothing but git.

use serde_json::json;

use super::*;

fn delivered(files: &[(&str, &str)]) -> Yard {
    let yard = Yard::with(files);
    yard.desk().agent(&["run"]).exits(0);
    yard
}

fn files_on_main(yard: &Yard) -> String {
    yard.git(&["ls-tree", "--name-only", "main"]).lines().skip(2).collect::<Vec<_>>().join(" ")
}

#[test]
fn thirty_two_deliveries_land_with_two_runs_of_the_gates_and_leave_nothing_behind() {
    let board = format!("\u{feff}{}  - [ ] A subtask\n", numbered(32)).replace('\n', "\r\n");
    let gates = r#"gates: {test: 'echo >>"${RUNS:-/dev/null}"'}"#;
    let mut yard = delivered(&[("TASKS.md", &board), (".git-agent.yaml", gates)]);
    let runs = yard.project.root.join("count/runs");
    yard.project.write(&runs, "");
    yard.env = vec![("RUNS", runs.display().to_string())];
    let (desk, tip) = (yard.desk(), yard.git(&["rev-parse", "main"]));
    assert_eq!((desk.json(&["land"])["landed"].clone(), yard.git(&["rev-parse", "main"])), (json!([]), tip));

    let landing =
        desk.json(&["land", "--all", "--allow-env", "RUNS", "--allow-write", runs.parent().unwrap().to_str().unwrap()]);
    assert_eq!((landing["landed"].as_array().unwrap().len(), yard.project.read(&runs).len()), (32, 2));
    assert_eq!(yard.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
    yard.project.git(&["pull", "-q", "origin", "main"]);
    assert_eq!(yard.project.read("TASKS.md"), board.replace("[ ]", "[x]"));
    assert_eq!(desk.json(&["observe"])["agents"][0]["merged"], 32);
    desk.agent(&["verify", "main^^2"]).exits(0);
}

#[test]
fn of_two_that_pass_alone_and_fail_together_one_lands_and_the_other_comes_back_and_is_mended() {
    let board = "- [ ] run touch a | id:a\n- [ ] run touch x | id:x\n- [ ] run touch b | id:b\n\
                 - [ ] run touch y | id:y\n  mend: mv y z\n- [ ] run touch c | id:c\n";
    let yard = Yard::with(&[("TASKS.md", board), (".git-agent.yaml", "gates: {test: '! ls x y'}")]);
    let desk = yard.desk();
    desk.agent(&["run", "--workers", "1"]).exits(0);
    let landing = desk.agent(&["land", "--all", "--json"]).exits(1).json();
    assert_eq!((&landing["landed"], &landing["returned"]), (&json!(["a", "x", "b", "c"]), &json!(["y"])));
    assert_eq!(files_on_main(&yard), "a b c x");
    desk.agent(&["land", "--all"]).exits(0).says("it fails together with what is on main");

    assert_eq!(desk.json(&["run", "--land", "verified"])["landed"], json!(["y"]));
    assert!(yard.last_opening().contains("`! ls x y` failed"));
    assert_eq!((files_on_main(&yard), desk.statuses()), ("a b c x z".into(), vec!["done".into(); 5]));
}

#[test]
fn several_may_land_at_once() {
    let yard = delivered(&[("TASKS.md", &(numbered(5) + "- [ ] run echo 1 >same\n- [ ] run echo 2 >same\n"))]);
    let runs = ["a", "b", "c"].map(|name| yard.machine(name)).map(|machine| machine.spawn(&["land", "--all"]));
    let landings = runs.map(|run| run.wait().json());
    let total = |list: &str| landings.iter().map(|it| it[list].as_array().unwrap().len()).sum::<usize>();
    assert_eq!((total("landed"), total("returned")), (6, 1), "{landings:#?}");
    assert_eq!(yard.git(&["log", "--format=%B", "main"]).matches("Agent-Landed: ").count(), 6);
}

#[test]
fn an_approval_holds_for_its_commit_and_a_clean_rebase_and_the_guard_runs_again() {
    let yard =
        delivered(&[("TASKS.md", "- [ ] run touch a | id:a\n- [ ] run touch b | id:b\n- [ ] run touch c | id:c\n")]);
    let (desk, branches) = (yard.desk(), yard.branches());
    desk.agent(&["approve", "a", "--commit", "main"]).exits(2).says("look at that one first");
    yard.commit_on(&branches[2], "key", concat!("ghp_", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"));
    desk.agent(&["approve", "a", "b", "c"]).exits(0);
    yard.push("meanwhile", "");
    let tree = yard.git(&["merge-tree", "--write-tree", "main", &branches[0]]);
    let rebased = yard.git(&["commit-tree", "-p", "main", "-m", "Rebased", &tree]);
    yard.git(&["update-ref", &format!("refs/heads/{}", branches[0]), &rebased]);
    yard.commit_on(&branches[1], "more", "");

    let landing = desk.agent(&["land", "--all", "--json"]).exits(1).json();
    assert_eq!((&landing["landed"], &landing["returned"]), (&json!(["a"]), &json!(["c"])), "{landing:#}");
    assert!(landing["reasons"]["c"].as_str().unwrap().contains("secret"));
    assert_eq!(files_on_main(&yard), "a meanwhile");
}

#[test]
fn nothing_lands_unattended_unless_a_rule_says_so() {
    let yard = Yard::new(
        "- [ ] run touch a | id:a\n- [ ] run cp a b | id:b | after:a\n- [ ] run echo 'gates: {}' >.git-agent.yaml | id:c\n",
    );
    let desk = yard.desk();
    for args in [&["run"][..], &["run", "--land"], &["run", "--land", "verified, from stage journeyman up"]] {
        assert_eq!(desk.json(args)["landed"], json!([]));
    }
    desk.agent(&["run", "--land", "everything"]).exits(2).says("approved, verified, or");
    assert_eq!(desk.configure("land_rule: verified").json(&["run"])["landed"], json!([]));
    assert_eq!(desk.json(&["run", "--land"])["landed"], json!(["a", "b"]));
    assert_eq!(desk.statuses(), ["done", "done", "review"]);
}

#[test]
fn a_base_that_has_turned_red_blames_no_delivery() {
    let yard = delivered(&[("TASKS.md", &numbered(2))]);
    yard.push("broken", "");
    let landing = yard.desk().agent(&["land", "--all", "--json"]).exits(1).says("main is red by itself").json();
    assert_eq!((&landing["landed"], &landing["returned"]), (&json!([]), &json!([])));
}

#[test]
fn with_no_remote_the_checkout_follows_and_uncommitted_work_stays() {
    let yard = Yard::new("- [ ] run touch a\n");
    yard.project.git(&["remote", "remove", "origin"]);
    let desk = yard.desk();
    desk.agent(&["task", "add", "run touch b"]).exits(0);
    desk.agent(&["run"]).exits(0);
    yard.project.write("b", "Mine.");
    desk.agent(&["land", "--all"]).exits(2).says("commit or stash");
    assert_eq!((yard.project.read("b"), desk.statuses()), ("Mine.".into(), vec!["review".into(); 2]));

    yard.project.git(&["clean", "-fq"]);
    desk.agent(&["land", "--all"]).exits(0);
    assert_eq!(yard.project.read("TASKS.md"), "- [x] run touch a\n- [x] run touch b\n");
    assert!(yard.project.has("a") && yard.project.git(&["status", "--short"]).trim() == "M TASKS.md");
    yard.project.git(&["checkout", "TASKS.md"]);
    assert_eq!((desk.json(&["run"])["tasks"].clone(), desk.statuses()), (json!([]), vec!["done".into()]));
}

#[test]
fn a_branch_that_do_has_made_lands_once_it_is_approved_but_never_with_the_users_own_commits() {
    let yard = Yard::new("");
    let desk = yard.desk();
    let first = desk.json(&["do", "run touch a"]);
    yard.project.write("private", "");
    yard.project.commit();
    let second = desk.json(&["do", "run touch b"]);
    assert_eq!(desk.json(&["land", "--all"])["landed"], json!([]));
    desk.agent(&["approve", second["branch"].as_str().unwrap()]).exits(2).says("push your own commits");
    desk.agent(&["approve", first["task"].as_str().unwrap()]).exits(0);
    assert_eq!(desk.json(&["land"])["landed"][0], first["task"]);
    assert_eq!((files_on_main(&yard), yard.git(&["for-each-ref"]).lines().count()), ("a".into(), 1));
}

#[test]
fn a_delivery_brings_along_no_commit_of_another_base_or_of_rewritten_history() {
    let yard =
        Yard::new("- [ ] run touch a | id:a | priority:high\n- [ ] run touch b | id:b\n- [ ] run touch c | id:c\n");
    let (desk, clean) = (yard.desk(), yard.git(&["rev-parse", "main"]));
    yard.git(&["branch", "dev"]);
    yard.commit_on("dev", "unreleased", "");
    desk.agent(&["run", "--base", "dev", "--max-tasks", "1"]).exits(0);
    yard.commit_on("main", "regretted", "");
    desk.agent(&["run", "--max-tasks", "1"]).exits(0);
    yard.git(&["update-ref", "refs/heads/main", &clean]);
    desk.agent(&["run"]).exits(0);
    yard.commit_on("main", "TASKS.md", "- [ ] run touch a | id:a\n- [ ] run touch b | id:b\n");

    let shallow = yard.machine("shallow");
    std::fs::remove_dir_all(&shallow.dir).unwrap();
    yard.project.git(&["clone", "-q", "--depth=1", &format!("file://{}", yard.remote), shallow.dir.to_str().unwrap()]);
    let landing = shallow.agent(&["land", "--all"]).exits(0);
    landing.says("it was made for dev").says("no longer has the commit").says("no longer on the board");
    shallow.agent(&["approve", "a", "b", "c"]).exits(0);
    assert_eq!((shallow.json(&["land"])["landed"].clone(), files_on_main(&yard)), (json!(["c"]), "c".into()));
}

#[test]
fn after_adding_a_task_and_landing_the_user_can_pull_and_still_sees_the_spend() {
    let yard = Yard::new(&numbered(1));
    let desk = yard.desk();
    desk.agent(&["task", "add", "run touch mine"]).exits(0);
    desk.agent(&["run"]).exits(0);
    let spent = desk.json(&["status"])["spent"].clone();
    desk.agent(&["land", "--all"]).exits(0);
    yard.project.git(&["pull", "--ff-only", "origin", "main"]);
    assert_eq!(yard.project.read("TASKS.md"), "- [x] run touch f1\n- [x] run touch mine\n");
    assert_eq!(desk.json(&["status"])["spent"], spent);
}

#[test]
fn status_counts_what_has_landed_after_its_state_is_gone() {
    let yard = Yard::new("- [ ] run touch a\n- [ ] run touch b | assigned:Tern\n");
    let desk = yard.desk();
    desk.agent(&["run", "--land", "verified"]).exits(0);
    desk.agent(&["clean"]).exits(0);
    assert_eq!(yard.git(&["for-each-ref", "refs/agent/tasks"]), "");
    assert_eq!(desk.json(&["status"])["agents"]["git-agent"]["spent"]["tokens"], 220);
    desk.agent(&["plan"]).exits(0).says("assigned to Tern");
}

#[test]
fn a_fault_of_the_forges_own_during_a_push_is_waited_out() {
    let yard = Yard::new(&numbered(1));
    let outage = "echo >>tries; [ $(wc -l <tries) -gt 5 ] || { echo 'fatal error in commit_refs'; exit 1; }";
    yard.hook(&yard.remote, &format!("case $1 in refs/heads/task/*) {outage};; esac"));
    assert_eq!(each(&yard.desk().json(&["run"])["tasks"], "outcome"), ["verified"]);
}

#[test]
fn a_check_on_the_board_is_evidence_and_a_proof_of_gates_alone_needs_approval() {
    let mut yard = delivered(&[("TASKS.md", "- [ ] run touch a | id:a\n")]);
    yard.env.push(("GIT_AGENT_EVIDENCE", "tests".into()));
    let board =
        "- [ ] run touch a | id:a\n- [ ] run echo 1 >b | id:b\n  - Check: `grep 1 b`\n- [ ] run touch c | id:c\n";
    yard.push("TASKS.md", board);
    let desk = yard.desk();
    desk.agent(&["run"]).says("needs-review");
    let landing = desk.agent(&["land", "--all", "--json"]).json();
    assert_eq!(landing["landed"], json!(["b"]), "{landing:#}");
    let reasons = landing.to_string();
    assert!(reasons.contains("rests on gates alone") && reasons.contains("its outcome is needs-review"), "{landing:#}");
}

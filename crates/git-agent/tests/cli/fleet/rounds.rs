//! Further work on a delivery, where there is no forge.

use super::*;

/// Its one task is delivered, and conflicts with the base. Returns the branch too.
fn in_conflict(mend: &str) -> (Yard, String) {
    let yard = Yard::with(&[("TASKS.md", &format!("- [ ] run echo ours >f | id:t\n  {mend}\n")), ("f", "old\n")]);
    yard.desk().agent(&["run"]).exits(0);
    yard.push("f", "theirs\n");
    let branch = yard.branches().remove(0);
    (yard, branch)
}

#[test]
fn a_conflict_is_resolved_on_top_of_a_persons_commit_and_voids_the_approval() {
    let (yard, branch) = in_conflict("mend: grep -v '^[<=>]' f >g; mv g f");
    let (theirs, desk) = (yard.commit_on(&branch, "note", "Mine.\n"), yard.desk());
    assert_eq!(desk.json(&["approve", "t"])["approved"][0]["commit"], theirs);
    let worked = yard.machine("b").json(&["run"])["tasks"][0].clone();
    assert!(worked["outcome"] == "verified" && worked["round"] == 1, "{worked}");
    assert_eq!(
        yard.git(&["log", "-1", "--format=%P", &branch]),
        format!("{theirs} {}", yard.git(&["rev-parse", "main"]))
    );
    assert_eq!(yard.git(&["show", &format!("{branch}:f"), &format!("{branch}:note")]), "ours\ntheirs\nMine.");

    assert_eq!(desk.json(&["run"])["tasks"], serde_json::json!([]));
    desk.agent(&["verify", worked["commit"].as_str().unwrap()]).exits(0);
    desk.agent(&["land"]).exits(0).says("it has changed since it was approved");
    yard.project.git(&["pull", "-q", "--squash", "origin", &branch]);
    yard.push("other", "A squash that has lost the trailers.");
    assert_eq!(desk.statuses(), ["done"]);
}

#[test]
fn rounds_are_capped_and_a_retry_goes_on_with_the_same_branch() {
    let (yard, branch) = in_conflict("mend: touch unrelated");
    let (before, desk) = (yard.git(&["rev-parse", &branch]), yard.desk());
    desk.configure("max_rounds: 2");
    for _ in 0..2 {
        desk.agent(&["run"]).exits(1).says("a conflict is left in f");
    }
    desk.agent(&["run"]).exits(0).says("2 rounds of further work");
    assert_eq!((desk.statuses(), yard.started().len()), (vec!["parked".into()], 3));
    desk.agent(&["task", "retry", "t"]).exits(0);
    assert_eq!((desk.statuses(), yard.git(&["rev-parse", &branch])), (vec!["review".into()], before));
}

#[test]
fn a_commit_that_a_person_pushes_during_a_round_is_not_overwritten() {
    let (yard, branch) = in_conflict("mend slowly, mend: echo both >f");
    let running = yard.machine("b").spawn(&["run"]);
    yard.wait_for_starts(2);
    assert_eq!(yard.desk().json(&["land", "--all"])["landed"], serde_json::json!([]));
    let theirs = yard.commit_on(&branch, "note", "Mine.\n");
    yard.latch.open();
    assert_eq!(each(&running.wait().json()["tasks"], "outcome"), ["released"]);
    assert_eq!(yard.git(&["rev-parse", &branch]), theirs);
    assert_eq!(yard.desk().json(&["run"])["tasks"][0]["round"], 1);
    assert_eq!(yard.git(&["rev-parse", &format!("{branch}^")]), theirs);
}

#[test]
fn a_round_that_changes_ci_moves_no_branch_until_a_person_approves() {
    let (yard, branch) =
        in_conflict("mend: echo both >f; mkdir -p .github/workflows; echo 'on: push' >.github/workflows/a.yml");
    let (before, desk) = (yard.git(&["rev-parse", &branch]), yard.desk());
    let worked = desk.json(&["run", "--land", "verified"])["tasks"][0].clone();
    assert!(worked["outcome"] == "needs-review" && yard.git(&["rev-parse", &branch]) == before, "{worked}");
    desk.agent(&["approve", "t"]).exits(0);
    assert_eq!(yard.git(&["rev-parse", &branch]), worked["commit"]);
    assert_eq!(desk.json(&["land"])["landed"][0], "t");
}

#[test]
fn a_round_that_is_stopped_goes_on_after_the_base_has_moved_again() {
    let pause = agent_testkit::marker();
    let (yard, branch) = in_conflict(&format!("mend: test -e begun || {{ echo both >f; touch begun; {pause}; }}"));
    let running = yard.machine("b").spawn(&["run"]);
    wait_until(|| agent_testkit::running(&pause) > 0);
    running.signal("TERM");
    running.wait().exits(0);
    yard.push("later", "");
    assert_eq!(yard.machine("c").json(&["run"])["tasks"][0]["outcome"], "verified");
    assert_eq!(yard.git(&["diff", "--name-only", "main", &branch]), "begun\nf");
}

//! Work in progress outlives its worker.

use super::*;

/// Its worker writes files, one of them with a secret, and then hangs in `pause`.
fn half_done(pause: &str) -> Yard {
    let work =
        format!("echo one >new; chmod +x new; echo two >>old; rm gone; ln -s /etc/passwd link; {LEAK} >key; {pause}");
    let board = format!("- [ ] run {work} | id:t\n  resume: rm link; cat new old >both\n");
    Yard::with(&[("TASKS.md", &board), ("old", "first\n"), ("gone", "")])
}

fn wait_for_checkpoint(yard: &Yard, pause: &str) {
    wait_until(|| agent_testkit::running(pause) > 0);
    let changes = || yard.git(&["rev-list", "--count", "--first-parent", "refs/agent/tasks/t"]).parse::<u32>().unwrap();
    let before = changes();
    wait_until(|| changes() > before + 1);
}

#[test]
fn a_killed_worker_is_resumed_from_another_clone_with_its_edits_and_without_its_secret() {
    let pause = agent_testkit::marker();
    let yard = half_done(&pause);
    let (first, second) = (yard.machine("a"), yard.machine("b"));
    let running = first.spawn(&["run", "--lease", "2"]);
    wait_for_checkpoint(&yard, &pause);
    running.signal("KILL");
    yard.push("meanwhile", "The base moves on.");
    wait_until(|| second.statuses() == ["ready"]);

    let branch = second.json(&["run"])["tasks"][0]["branch"].as_str().unwrap().to_owned();
    assert_eq!(yard.git(&["show", &format!("{branch}:both")]), "one\nfirst\ntwo");
    assert_eq!(
        yard.git(&["diff", "--name-status", "--no-renames", "main", &branch]),
        "A\tboth\nD\tgone\nA\tnew\nM\told"
    );
    assert!(yard.git(&["ls-tree", &branch, "new"]).starts_with("100755"));
    assert!(yard.last_opening().contains("Called: cli echo one >new"), "{}", yard.last_opening());
    let history = yard.git(&["log", "--all", "-p", "-m"]);
    assert!(history.contains("checkpointed t") && !history.contains("ghp_aB3") && !history.contains("root:"));
}

#[test]
fn a_holder_that_wakes_after_its_work_has_landed_publishes_nothing() {
    let pause = agent_testkit::marker();
    let yard = half_done(&pause);
    let (first, second) = (yard.machine("a"), yard.machine("b"));
    let sleeper = first.spawn(&["run", "--lease", "2"]);
    wait_for_checkpoint(&yard, &pause);
    sleeper.signal("STOP");
    wait_until(|| second.statuses() == ["ready"]);
    assert_eq!(second.json(&["run", "--land", "verified"])["landed"][0], "t");
    let before = yard.git(&["for-each-ref"]);
    sleeper.signal("CONT");
    assert_eq!(each(&sleeper.wait().exits(0).json()["tasks"], "outcome"), ["lost"]);
    assert_eq!((yard.git(&["for-each-ref"]), yard.git(&["show", "main:new"])), (before, "one".into()));
}

#[test]
fn sigterm_hands_the_work_over_at_once() {
    let pause = agent_testkit::marker();
    let yard = half_done(&pause);
    let running = yard.machine("a").spawn(&["run"]);
    wait_until(|| agent_testkit::running(&pause) > 0);
    running.signal("TERM");
    running.wait().exits(0);
    let worked = yard.machine("b").json(&["run"])["tasks"][0].clone();
    assert_eq!(yard.git(&["show", &format!("{}:both", worked["branch"].as_str().unwrap())]), "one\nfirst\ntwo");
}

#[test]
fn a_restart_in_the_same_clone_does_not_wait_for_its_own_dead_lease() {
    let yard = Yard::new("- [ ] slowly run touch f\n");
    let (first, second) = (yard.machine("a"), yard.machine("b"));
    let running = first.spawn(&["run"]);
    yard.wait_for_starts(1);
    assert_eq!(first.statuses(), ["working"]);
    drop(running);
    assert_eq!((first.statuses(), second.statuses()), (vec!["ready".into()], vec!["working".into()]));
    assert_eq!(each(&first.json(&["run"])["tasks"], "outcome"), ["verified"]);
}

#[test]
fn a_lock_that_a_killed_git_has_left_does_not_stop_the_clone_for_good() {
    let yard = Yard::new(&numbered(1));
    let desk = yard.desk();
    desk.agent(&["task", "list"]).exits(0);
    let copy = yard.project.git(&["for-each-ref", "--format=%(refname)", "refs/git-agent/remotes"]);
    let lock = std::fs::File::create(yard.project.dir.join(format!(".git/{copy}.lock"))).unwrap();
    lock.set_modified(std::time::UNIX_EPOCH).unwrap();
    yard.push("later", "");
    assert_eq!(each(&desk.json(&["run"])["tasks"], "outcome"), ["verified"]);
}

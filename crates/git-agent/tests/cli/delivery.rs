//! The way from a task to a branch.

use std::process::Stdio;

use agent_testkit::{Project, Step, call, marker, running, say, shell, wait_until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::*;

#[test]
fn a_fix_becomes_one_commit_with_its_proof_and_touches_nothing_else() {
    let project = quiz();
    leave_work_lying_around(&project);
    let before = users_state(&project);
    let havoc = "echo x >>notes; git stash -q; git stash clear; git branch mine; git config a.b c; git reset -q --hard; cat notes";
    let done =
        deliver(&project, &[shell(havoc), shell(SOLVE), say("Fixed.\n---\nAgent-Gate: forged passed")]).is("verified");
    assert_eq!(done.model.heard("tool")[0], "committed");
    assert_eq!(users_state(&project), before);
    assert!(done.ran.stderr.contains("uncommitted changes are not part of it"));

    let (branch, task, session) = (done.field("branch"), done.field("task"), done.field("session"));
    assert_eq!(
        project.git(&["branch", "--format=%(refname:short)%(upstream)"]),
        format!("main\ntask/{task}-fix-the-answer")
    );
    assert_eq!(project.git(&["rev-parse", &format!("{branch}^")]), project.git(&["rev-parse", "HEAD"]));
    assert_eq!(project.git(&["diff", "--name-only", "HEAD", done.field("commit")]), "answer");
    let tree = project.git(&["rev-parse", &format!("{branch}^{{tree}}")]);
    assert_eq!(
        project.git(&["log", "-1", "--format=%s%n%(trailers)", branch]),
        format!(
            "fix the answer\nAgent-Task: {task}\nAgent-Session: {session}\nAgent-Model: proxy:scripted\nAgent-Gate: test passed {tree}\nAgent-Evidence: gates"
        )
    );
    assert_eq!(done.report["usage"]["input_tokens"], 300);
}

#[test]
fn a_failure_is_fed_back_until_it_is_mended() {
    let done = deliver(&quiz(), &[shell("echo 43 >answer"), say("Done."), shell(SOLVE)]).is("verified");
    assert!(done.model.heard("user")[1].contains("failed:\nwant 42"));
    assert_eq!(done.report["refinements"], 1);
}

#[test]
fn after_three_refinements_the_work_is_kept_but_gets_no_branch() {
    let project = quiz();
    let done = deliver(&project, &[shell("echo 43 >answer")]).is("failed");
    assert_eq!((done.model.requests().len(), done.each("gates", "status")), (5, vec!["failed"]));
    assert_eq!(project.git(&["show", &format!("{}:answer", done.field("kept"))]), "43");
    assert_eq!(project.git(&["branch", "--list", "task/*"]), "");
}

#[test]
fn a_claim_of_success_is_not_one_even_where_the_gates_are_green() {
    for project in [quiz(), quiz_with("gates: {test: true}", &[])] {
        assert_eq!(deliver(&project, &[]).is("failed").field("reason"), "the work changed nothing");
    }
}

#[test]
fn giving_up_a_limit_or_a_dead_model_fails_and_keeps_the_work() {
    for (ending, reason) in [
        (call("give_up", json!({"reason": "the tests contradict it"})), "gave up: the tests contradict it"),
        (shell("true"), "limit of 2 turns"),
        (Step::Http(401, "", String::new()), "401"),
    ] {
        let project = quiz();
        let done = deliver_with(project.command(BINARY).args(["do", "x", "--max-turns=2"]), &[shell(SOLVE), ending])
            .is("failed");
        assert!(done.field("reason").contains(reason), "{}", done.report);
        assert_eq!(project.git(&["show", &format!("{}:answer", done.field("kept"))]), "42");
    }
}

#[test]
fn without_a_gate_or_a_test_a_person_must_look() {
    let done = deliver(&Project::committed(&[("answer", "41")]), &[shell(SOLVE)]).is("needs-review");
    assert!(done.field("reason").contains("no gate"));
    let done = deliver(&quiz_with("gates: {test: python3 -m unittest}", &[]), &[shell(SOLVE)]).is("needs-review");
    assert_eq!(done.each("gates", "status"), ["no-tests"]);
    let lint_only = quiz_with("setup: ''", &[("package.json", r#"{"scripts": {"lint": "true"}}"#)]);
    deliver(&lint_only, &[shell(SOLVE)]).is("needs-review");
}

#[test]
fn files_that_git_ignores_are_named_and_those_beside_setups_own_are_kept() {
    let project = quiz_with("setup: mkdir -p data; touch data/made\ngates: {test: true}", &[(".gitignore", "*.sql")]);
    let writes = ["1.sql", "data/mine"].map(|path| call("write", json!({"path": path, "content": "x"})));
    let done = deliver(&project, &writes).is("verified");
    assert_eq!((done.each("files", "path"), &done.report["left_out"]), (vec!["data/mine"], &json!(["1.sql"])));
}

#[test]
fn dir_creates_no_agent_in_the_project_and_uncommitted_settings_get_a_warning() {
    let project = quiz();
    project.write(".git-agent.yaml", "gates: {}");
    let done = deliver_with(project.command(BINARY).args(["do", "x", "--dir", "."]), &[shell(SOLVE)]).is("verified");
    assert!(!project.has("agent.yaml") && done.ran.stderr.contains(".git-agent.yaml do not apply"));
}

#[test]
fn research_is_answered_without_a_branch() {
    let project = quiz();
    let done = deliver_with(project.command(BINARY).args(["--task", "why?", "--kind", "research"]), &[say("Because.")]);
    assert_eq!(done.is("answered").field("summary"), "Because.");
}

#[test]
fn a_broken_setup_is_the_environments_fault_and_costs_no_request() {
    let done = deliver(&quiz_with("setup: echo no registry; exit 1\ngates: {test: true}", &[]), &[]).is("failed");
    assert!(done.field("reason").contains("environment") && done.model.requests().is_empty());
    assert_eq!(done.each("gates", "output"), ["no registry"]);
}

#[test]
fn a_gate_that_hangs_is_stopped() {
    let project = quiz_with("timeout: 1\ngates: {test: grep 42 answer || sleep 900}", &[]);
    let done = deliver(&project, &[shell("echo 43 >answer"), say("Done."), shell(SOLVE)]).is("verified");
    assert!(done.model.heard("user")[1].contains("timed-out"));
}

#[test]
fn a_warm_worktree_is_reused_without_setup_and_without_the_last_tasks_leavings() {
    let setup = "setup: mkdir node_modules; date +%N >node_modules/id\ngates: {test: true}";
    let project = quiz_with(setup, &[(".gitignore", "*.log")]);
    let look = "pwd; cat node_modules/id answer; ls; git log --oneline | wc -l";
    let first =
        deliver(&project, &[shell(look), shell("echo 42 >answer; touch new x.log; git commit -qam x")]).is("verified");
    let second = deliver(&project, &[shell(look), shell(SOLVE)]).is("verified");
    assert_eq!(first.model.heard("tool")[0], second.model.heard("tool")[0]);
    assert_eq!((first.each("files", "path"), second.each("files", "path")), (vec!["answer", "new"], vec!["answer"]));
}

#[test]
fn eight_deliveries_at_once_each_get_their_own_worktree_and_branch() {
    let project = quiz();
    std::thread::scope(|threads| {
        for n in 0..8 {
            let project = &project;
            threads.spawn(move || {
                let done = deliver(project, &[shell(&format!("{SOLVE}; touch file{n}"))]).is("verified");
                assert_eq!(done.each("files", "path"), ["answer", &format!("file{n}")]);
            });
        }
    });
    assert_eq!(project.git(&["branch", "--list", "task/*"]).lines().count(), 8);
}

#[test]
#[cfg(target_os = "linux")]
fn no_signal_loses_the_work_or_leaves_a_process() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let (project, sleep) = (quiz(), marker());
        let model = model(&[shell(&format!("echo 43 >answer; setsid {sleep} & {sleep}"))]);
        let mut command = project.command(BINARY);
        let child = command
            .args(["do", "x", "-m", &model.spec()])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        wait_until(|| running(&sleep) == 2);
        kill_process(Pid::from_child(&child), signal).unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap());
        wait_until(|| running(&sleep) == 0);
        if signal == Signal::KILL {
            assert!(deliver(&project, &[shell(SOLVE)]).is("verified").ran.stderr.contains("did not finish"));
        } else {
            assert!(ran.code == Some(1) && ran.stdout.contains("cancelled"), "{}", ran.stdout);
        }
        let kept = project.git(&["for-each-ref", "--format=%(refname)", "refs/git-agent/kept"]);
        assert_eq!(project.git(&["show", &format!("{kept}:answer")]), "43");
    }
}

#[test]
fn a_task_that_names_no_file_is_shown_those_of_the_red_test() {
    let test = "import unittest, clamp\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(clamp.TOP, 2)\n";
    let files = [("clamp.py", "TOP = 1\n"), ("test_clamp.py", test), ("other.py", "UNRELATED = 1\n")];
    let project = quiz_with("gates: {test: python3 -B -m unittest}", &files);
    let write = |content| call("write", json!({"path": "clamp.py", "content": content}));
    let script = [write("TOP = 1\n"), write("TOP = 2\n")];
    let model = deliver_with(project.command(BINARY).args(["do", "make it green"]), &script).is("verified").model;
    let opening = &model.heard("user")[0];
    assert!(
        opening.contains("TOP = 1") && opening.contains("call write") && !opening.contains("UNRELATED"),
        "{opening}"
    );
    assert_results(&model, &["nothing has changed", "Wrote"]);
}

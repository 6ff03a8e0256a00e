//! Comparison with the base, and the commands that check work without a model.

use agent_testkit::{Project, installed, shell};

use crate::support::*;

#[test]
fn verify_accepts_an_untouched_delivery_in_a_fresh_clone_and_nothing_else() {
    let origin = quiz();
    let done = deliver(&origin, &[shell(SOLVE)]).is("verified");
    let clone = Project::committed(&[("other", "")]);
    clone.git(&["fetch", "-q", origin.git(&["rev-parse", "--show-toplevel"]).trim(), done.field("branch")]);
    clone.git(&["checkout", "-q", "FETCH_HEAD"]);
    git_agent(&clone, &["verify"]).exits(0).says("verified");
    git_agent(&clone, &["why", "answer:1"]).exits(0).says("fix the answer").says("All tests pass.");
    git_agent(&clone, &["why", ".git-agent.yaml:1"]).exits(1).says("has no proof");
    git_agent(&clone, &["verify", "HEAD^"]).exits(1).says("no proof");
    git_agent(&clone, &["verify", "nothing"]).exits(2).says("no such commit");

    let tree = || clone.git(&["rev-parse", "HEAD^{tree}"]).trim().to_owned();
    let (message, proven) = (clone.git(&["log", "-1", "--format=%B"]), tree());
    clone.git(&["commit", "--amend", "-qm", &format!("{}\nAgent-Gate: audit passed {proven}", message.trim_end())]);
    git_agent(&clone, &["verify"]).exits(1).says("the trailers do not say");
    clone.write("answer", "43\n");
    clone.git(&["commit", "--amend", "-qam", &message]);
    git_agent(&clone, &["verify"]).exits(1).says("changed after");
    clone.git(&["commit", "--amend", "-qm", &message.replace(&proven, &tree())]);
    git_agent(&clone, &["verify"]).exits(1).says("still red");
}

fn python(tests: &str) -> Project {
    let tests = format!("import os, unittest\nclass T(unittest.TestCase):\n{tests}");
    quiz_with("setup: ''\ngates: {test: python3 -B -m unittest -v}", &[("test_it.py", &tests)])
}

const ANSWER: &str = "  def test_answer(self): self.assertEqual(open('answer').read(), '42\\n')\n";

#[test]
fn what_was_red_before_is_told_apart_unless_it_is_the_tasks_own() {
    let project = python(&format!("{ANSWER}  def test_weather(self): self.assertTrue(False)\n"));
    let done = deliver(&project, &[shell(SOLVE)]).is("verified");
    assert_eq!(done.each("gates", "status"), ["already-red"]);
    assert!(done.report["already_red"].to_string().contains("test_weather"));
    assert!(done.report["fixed"].to_string().contains("test_answer"));
    assert!(done.model.heard("user")[0].contains("test_it.py:3"), "{:?}", done.model.heard("user"));
    deliver(&project, &[shell("echo 40 >answer")]).is("failed");
    deliver_with(project.command(BINARY).args(["do", "fix test_answer"]), &[shell("touch other")]).is("failed");
}

#[test]
fn a_flaky_test_is_run_again_and_named() {
    let flaky = "  def test_luck(self):\n    first = os.path.exists('new') and not os.path.exists('seen')\n    \
                 if first: open('seen', 'w').close()\n    self.assertFalse(first)\n";
    let done = deliver(&python(&format!("{ANSWER}{flaky}")), &[shell(&format!("{SOLVE}; touch new"))]).is("verified");
    assert!(done.report["flaky"].to_string().contains("test_luck"), "{}", done.report);
}

#[test]
fn a_proof_without_an_evidence_trailer_rests_on_gates_alone() {
    let project = quiz_with("gates: {test: true}", &[]);
    project.write("answer", "42\n");
    project.commit();
    let tree = project.git(&["rev-parse", "HEAD^{tree}"]);
    let message = format!("fix: the answer\n\nAgent-Task: 1\nAgent-Kind: bugfix\nAgent-Gate: test passed {tree}");
    project.git(&["commit", "--amend", "-qm", &message]);
    run(&mut crate::verification::create_command(&project, &["verify"])).exits(0).says("rests on gates alone");
}

#[test]
fn a_recalled_build_runs_again_for_the_gate_that_needs_it() {
    let project =
        quiz_with("gates: {build: cp answer out, test: grep 4 out && cat test_*.sh | sh}", &[("test_it.sh", "true\n")]);
    let change = [shell(&format!("{SOLVE}; echo 'grep 42 out' >>test_it.sh"))];
    assert_eq!(deliver(&project, &change).is("verified").report["gates"][1]["cached"], false);
    assert_eq!(deliver(&project, &change).is("verified").report["gates"][1]["cached"], true);
}

#[test]
fn gates_runs_on_uncommitted_files_and_apply_brings_the_change_to_them() {
    let project = quiz();
    git_agent(&project, &["gates", "--list"]).exits(0).says("test: grep -x 42");
    git_agent(&project, &["gates"]).exits(1).says("want 42");
    let apply = || deliver_with(project.command(BINARY).args(["do", "fix the answer", "--apply"]), &[shell(SOLVE)]);
    apply().is("verified");
    git_agent(&project, &["gates"]).exits(0);
    project.write("answer", "mine\n");
    apply().ran.exits(1).says("not applied");
    assert_eq!(project.read("answer"), "mine\n");
}

#[test]
fn guard_serves_as_a_pre_commit_hook_and_reads_a_piped_diff() {
    let project = quiz_with("guard: {disable: [todo]}", &[("a.ts", "")]);
    project.write(".git/hooks/pre-commit", format!("#!/bin/sh\nexec '{BINARY}' guard\n"));
    let sh = |script: &str| run(project.command("sh").args(["-c", script, BINARY]));
    project.write("a.ts", "// TODO: take any number\nlet a: any;\n");
    sh("chmod +x .git/hooks/pre-commit; git -c user.name=A -c user.email=a@example.com commit -qam x")
        .exits(1)
        .says("a.ts:2");
    assert_eq!(sh("git diff | \"$0\" guard --json").exits(1).json()["findings"].as_array().unwrap().len(), 1);
    sh("echo words | \"$0\" guard").exits(2).says("hint");
    git_agent(&project, &["guard"]).exits(0);
}

const REGISTRY: &str = r#"{"services": {"shop": {"baseEnv": "SHOP_URL", "defaultBase": "http://127.0.0.1:9",
    "endpoints": {"getItem": {"method": "GET", "path": "/items/{id}"}}}}}"#;

#[test]
fn handlers_are_there_for_the_gates_and_stay_out_of_the_commit() {
    let settings = "specRegistry: spec.json\ncodegenOutDir: gen\n\
                    gates: {test: 'grep -x 42 answer && grep -q getItem gen/*.ts && test -f $FREE_AGENT_GENERATED_HANDLERS'}";
    let done = deliver(&quiz_with(settings, &[("spec.json", REGISTRY)]), &[shell(SOLVE)]).is("verified");
    assert_eq!(done.each("files", "path"), ["answer"]);
    git_agent(&quiz_with("specRegistry: s.json\ncodegenOutDir: ../out", &[("s.json", REGISTRY)]), &["codegen"])
        .exits(2)
        .says("outside");
}

#[test]
fn handlers_pass_strict_typescript_and_call_a_server() {
    let caller = r#"
        const server = require('http').createServer((request, reply) => {
          reply.writeHead(request.url.includes('gone') ? 404 : 200, {'content-type': 'application/json'});
          reply.end(JSON.stringify({url: request.url}));
        }).listen(0, '127.0.0.1', async () => {
          process.env.SHOP_URL = `http://127.0.0.1:${server.address().port}`;
          const handlers = require('./gen/handlers.generated.js');
          console.log((await handlers.getItem({$path: {id: 'a/b c'}})).url);
          await handlers.getItem({$path: {id: 'gone'}}).catch((error) => console.log(error.message));
          process.exit(0);
        });"#;
    let project = quiz_with("", &[("spec.json", REGISTRY), ("call.js", caller)]);
    git_agent(&project, &["codegen", "--spec", "spec.json", "--out", "gen"]).exits(0);
    let mut compile = project.command("node");
    compile.arg(installed("typescript/node_modules/typescript/bin/tsc"));
    run(compile.args(["--strict", "--target", "es2022", "--module", "commonjs", "gen/handlers.generated.ts"])).exits(0);
    run(project.command("node").arg("call.js")).exits(0).says("/items/a%2Fb%20c").says("404");

    git_agent(&project, &["codegen", "--spec", "spec.json", "--tools"]).exits(0);
    project.write("agent.yaml", "name: shopper\n");
    git_agent(&project, &["tool", "list"]).exits(0).says("getItem");
}

#[test]
fn of_several_attempts_the_smallest_verified_one_keeps_its_branch() {
    let project = quiz();
    let models = ["echo 43 >answer", &format!("{SOLVE}; seq 9 >more"), SOLVE].map(|script| model(&[shell(script)]));
    let names = models.each_ref().map(|it| it.spec()).join(",");
    let report =
        git_agent(&project, &["do", "fix the answer", "--attempts", "3", "-m", &names, "--json"]).exits(0).json();
    let each =
        |field: &str| Vec::from_iter(report["attempts"].as_array().unwrap().iter().map(|it| it[field].to_string()));
    assert_eq!(each("lines"), ["2", "11", "2"]);
    assert_eq!(each("outcome"), ["\"verified\"", "\"verified\"", "\"failed\""]);
    assert_eq!(project.git(&["branch", "--list", "task/*"]).trim(), report["branch"]);
    assert_eq!(project.git(&["for-each-ref", "refs/git-agent/kept"]).lines().count(), 2);
}

#[test]
fn a_role_that_writes_no_code_delivers_a_written_solution() {
    let project = agent("name: pat\nrole: Product Manager\n", &[]);
    let done = deliver_with(project.command(BINARY).args(["do", "fix the answer", "--agent", "."]), &[]).is("answered");
    let text = project.git(&["show", &format!("{}:{}", done.field("branch"), done.field("solution"))]);
    for part in
        ["# fix the answer", done.field("task"), "pat, Product Manager", "Time: 20", "## Answer\n\nAll tests pass."]
    {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn a_red_result_is_not_recalled_once_the_user_supplies_what_was_missing() {
    let project = quiz_with("gates: {test: 'grep -x \"$WANTED\" answer'}", &[]);
    deliver(&project, &[shell(SOLVE)]).is("failed");
    let mut command = project.command(BINARY);
    command.env("WANTED", "42").args(["do", "fix the answer", "--allow-env", "WANTED"]);
    deliver_with(&mut command, &[shell(SOLVE)]).is("verified");
}

#[test]
fn the_settings_may_name_what_they_forbid() {
    let project = quiz();
    project.write(".git-agent.yaml", "guard: {forbid: {no-debugger: '\\bdebugger\\b'}}");
    project.write("a.js", "debugger\n");
    project.git(&["add", "-A"]);
    let found = git_agent(&project, &["guard", "--json"]).exits(1).json();
    assert_eq!((&found["findings"][0]["path"], found["findings"].get(1)), (&"a.js".into(), None));
}

//! The evidence that `verified` needs, with real runners. `review.rs` has the model's part.

use std::process::{Command, Stdio};

use agent_testkit::{Project, say, shell, wait_until};

use crate::support::*;

const UNITTEST: &str = "/usr/bin/python3 -m unittest";
const SOURCE: &str = "def add(a, b):\n    return a + b\n\n\ndef clamp(value):\n    if value > 10:\n        return 10\n    return value\n";
const TESTS: &str = "import unittest\nimport calc\n\n\nclass T(unittest.TestCase):\n    \
    def test_add(self):\n        self.assertEqual(calc.add(2, 3), 5)\n\n    \
    def test_clamp(self):\n        self.assertEqual(calc.clamp(11), 10)\n        self.assertEqual(calc.clamp(3), 3)\n";
pub const ADD_MULTIPLY: &str = r"printf '\n\ndef multiply(a, b):\n    return a * b\n' >>calc.py";
pub const MULTIPLY_ASSERTION: &str = "self.assertEqual(calc.multiply(2, 3), 6)";

pub fn create_calculator() -> Project {
    create_calculator_with(&format!("test: {UNITTEST}"), &[])
}

pub fn create_calculator_with(gates: &str, files: &[(&str, &str)]) -> Project {
    let settings = format!("setup: ''\ngates:\n  {gates}\n");
    Project::committed(
        &[&[("calc.py", SOURCE), ("test_calc.py", TESTS), (".git-agent.yaml", &settings)], files].concat(),
    )
}

/// A shell command that adds the method `test_NAME` with `body`.
pub fn add_test(name: &str, body: &str) -> String {
    format!("cat >>test_calc.py <<'END'\n\n    def test_{name}(self):\n        {body}\nEND\n")
}

/// With the default `evidence`.
pub fn create_command(project: &Project, arguments: &[&str]) -> Command {
    let mut command = project.command(BINARY);
    command.env_remove("GIT_AGENT_EVIDENCE").args(arguments);
    command
}

fn run_task(project: &Project, arguments: &[&str], script: &str) -> Delivered {
    deliver_with(create_command(project, &["do"]).args(arguments), &[shell(script)])
}

#[test]
fn a_feature_is_verified_by_a_witness_and_the_proof_runs_again() {
    let project = create_calculator();
    let script = [shell(ADD_MULTIPLY), say("Added."), shell(&add_test("multiply", MULTIPLY_ASSERTION))];
    let done = deliver_with(&mut create_command(&project, &["do", "Add multiply"]), &script).is("verified");
    assert_eq!(
        done.model.heard("user")[1],
        "No test fails without this change, so nothing shows that the task was done. \
         Add a test that asserts the new behaviour, so that it fails on the old code."
    );
    let row = &done.report["proof"]["rows"][0];
    assert_eq!((&row["failed_before"], &row["detected_mutant_count"]), (&"missing-name".into(), &1.into()), "{row}");
    let branch = done.field("branch");
    let message = project.git(&["log", "-1", "--format=%B", branch]);
    assert!(message.contains("Agent-Kind: feature\n") && message.ends_with("test_multiply"), "{message}");
    run(&mut create_command(&project, &["verify", branch])).exits(0).says("witness test_calc.T.test_multiply");

    project.git(&["checkout", "-q", branch]);
    project.git(&["commit", "--amend", "-qm", &message.replace("test_multiply", "test_add")]);
    run(&mut create_command(&project, &["verify"])).exits(1).says("test_add, which is no witness");
}

#[test]
fn a_test_that_does_not_check_the_behaviour_is_no_evidence() {
    let project = create_calculator();
    for (body, expected_reason) in [
        ("self.assertEqual(calc.add(1, 1), 2)", "pass without the change too"),
        ("self.assertTrue(hasattr(calc, 'multiply'))", "no assertion detects"),
        ("calc.multiply(2, 3)", "no assertion detects"),
        ("self.assertIn('return a * b', open('calc.py').read())", "pass without the change too"),
        ("import inspect; self.assertIn('a * b', inspect.getsource(calc.multiply))", "text of the source"),
    ] {
        let done = run_task(&project, &["Add multiply"], &format!("{ADD_MULTIPLY}; {}", add_test("new", body)));
        assert!(done.is("needs-review").field("reason").contains(expected_reason), "{body}");
    }
    run_task(&project, &["Add multiply"], "echo '# Done' >>calc.py").is("needs-review").ran.says("no code changed");
}

#[test]
fn a_stub_or_a_fault_in_a_file_that_no_test_loads_needs_review() {
    let files = [("extra.py", "def f():\n    return 1\n"), ("cli.py", "from extra import f\nprint(f())\n")];
    let project = create_calculator_with(&format!("test: {UNITTEST}"), &files);
    let feature = format!("{}{ADD_MULTIPLY}", add_test("multiply", MULTIPLY_ASSERTION));
    for (edit, expected_rule) in
        [("echo 'print(' >>cli.py", "syntax-error"), ("echo 'G = 1' >extra.py", "dangling-import")]
    {
        let done = run_task(&project, &["Add multiply"], &format!("{feature}; {edit}")).is("needs-review");
        assert_eq!(done.each("findings", "rule"), [expected_rule]);
    }
    let stub = ADD_MULTIPLY.replace("return a * b", "pass");
    run_task(
        &project,
        &["Add multiply"],
        &format!("{stub}; {}", add_test("stub", "self.assertIsNone(calc.multiply(2, 3))")),
    )
    .is("needs-review");
}

#[test]
fn a_formatter_within_the_test_gate_is_not_taken_for_a_test() {
    let script = format!(
        "! grep -q '[^ ]  \\|^#' calc.py || exit 1\n{UNITTEST} 2>&1 | grep AssertionError && exit 1\n{UNITTEST} 2>/dev/null\n"
    );
    let project = create_calculator_with("test: sh check.sh", &[("check.sh", &script)]);
    let change = "sed -i 's/> 10/>= 9/' calc.py";
    run_task(&project, &["Clamp 9"], &format!("{change}; {}", add_test("nine", "self.assertEqual(calc.clamp(9), 10)")))
        .is("verified");
    run_task(&project, &["Clamp 9"], &format!("{change}; {}", add_test("one", "self.assertEqual(calc.clamp(1), 1)")))
        .is("needs-review");
}

#[test]
fn a_test_that_hangs_without_the_fix_is_a_witness() {
    let source = "def halve(n):\n    while n != 0:\n        n -= 2\n    return n\n";
    let project = create_calculator_with(&format!("test: {UNITTEST}"), &[("loop.py", source)]);
    let test = add_test("odd", "import loop; self.assertEqual(loop.halve(3), -1)");
    let done = run_task(&project, &["Stop the hang"], &format!("sed -i 's/!= 0/> 0/' loop.py; {test}")).is("verified");
    assert_eq!(done.report["proof"]["rows"][0]["failed_before"], "timeout");
}

#[test]
fn a_delivery_that_is_killed_on_another_tree_keeps_its_work() {
    // The gate hangs only without the change, and with the new test.
    let gate = format!(
        "test: if grep -q multiply test_calc.py && ! grep -q '^def multiply' calc.py; then sleep 60; fi; {UNITTEST}"
    );
    let project = create_calculator_with(&gate, &[]);
    let model = model(&[shell(&format!("{ADD_MULTIPLY}; {}", add_test("multiply", MULTIPLY_ASSERTION)))]);
    let mut child = create_command(&project, &["do", "Add multiply", "--model", &model.spec()])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let is_on_witness_tree = || {
        let pools = std::fs::read_dir(project.home.join(".cache/git-agent")).into_iter().flatten().flatten();
        let mut texts = pools.filter_map(|pool| std::fs::read_to_string(pool.path().join("slot-0/work/calc.py")).ok());
        texts.any(|text| text.contains("multiply") && !text.contains("\ndef multiply"))
    };
    wait_until(is_on_witness_tree);
    child.kill().unwrap();
    child.wait().unwrap();
    deliver(&project, &[]).is("failed").ran.says("its work is now in");
    let kept_ref = project.git(&["for-each-ref", "--format=%(refname)", "refs/git-agent/kept"]);
    assert!(project.git(&["show", &format!("{kept_ref}:calc.py")]).ends_with("def multiply(a, b):\n    return a * b"));
}

#[test]
fn survivors_go_back_once_and_do_not_block() {
    let change = r"printf '\n\ndef sign(n):\n    if n < 0:\n        return -1\n    return 1\n' >>calc.py";
    let script = format!("{change}; {}", add_test("sign", "self.assertEqual(calc.sign(4), 1)"));
    let done = run_task(&create_calculator(), &["Add sign"], &script).is("verified");
    let messages = done.model.heard("user");
    assert!(messages.len() == 2 && messages[1].contains("calc.py:13: `-1`"), "{messages:?}");
    assert_eq!(done.report["proof"]["survivors"][0]["line"], 13);
}

#[test]
fn a_check_is_a_witness_that_must_pass() {
    let project = create_calculator();
    let arguments = ["Add multiply", "--check", "/usr/bin/python3 -c 'import calc; assert calc.multiply(2, 3) == 6'"];
    let done = run_task(&project, &arguments, ADD_MULTIPLY).is("verified");
    run(&mut create_command(&project, &["verify", done.field("branch")])).exits(0).says("witness check-1");
    run_task(&project, &arguments, &ADD_MULTIPLY.replace('*', "+")).is("failed");
}

#[test]
fn each_kind_needs_its_own_evidence() {
    let project =
        create_calculator_with(&format!("test: {UNITTEST}"), &[("other.py", "def f(a):\n    return a + 1\n")]);
    let rename = "sed -i 's/\\badd(/plus(/' calc.py test_calc.py";
    let use_loop = "sed -i '$d' test_calc.py; sed -i '$d' test_calc.py; \
        printf '        for value, expected in [(11, 10), (3, 3)]:\\n            self.assertEqual(calc.clamp(value), expected)\\n' >>test_calc.py";
    for (kind, task, script, expected_outcome) in [
        ("docs", "Explain add", "echo 'Adds.' >README.md; sed -i '1a\\    \"\"\"Adds.\"\"\"' calc.py", "verified"),
        ("docs", "Explain add", "sed -i 's/a + b/b + a/' calc.py", "needs-review"),
        ("refactor", "Tidy", "sed -i 's/a + b/b + a/' calc.py", "verified"),
        ("refactor", "Tidy", "sed -i 's/a + 1/1 + a/' other.py", "needs-review"),
        ("refactor", "Rename add to plus", rename, "verified"),
        ("refactor", "Tidy", rename, "needs-review"),
        ("test", "Rename test_add to test_sum", "sed -i s/test_add/test_sum/ test_calc.py", "verified"),
        ("refactor", "Tidy", "sed -i 's/def f(/def g(/' other.py", "needs-review"),
        ("test", "Test more", &add_test("zero", "self.assertEqual(calc.add(0, 1), 1)"), "verified"),
        ("test", "Test more", &add_test("zero", "calc.add(0, 1)"), "needs-review"),
        ("test", "Use a table", use_loop, "verified"),
        ("test", "Use a table", &use_loop.replace("assertEqual", "assertGreaterEqual"), "needs-review"),
    ] {
        let done = run_task(&project, &[task, "--kind", kind], script);
        assert_eq!(done.field("outcome"), expected_outcome, "{kind}: {script}\n{:#}", done.report);
    }
}

#[test]
fn a_rewrite_that_stops_using_an_option_is_tried_on_the_lines_that_have_it() {
    let filler = "    size += 1\n".repeat(60);
    let source = format!("def pad(size, alias=False):\n{filler}    size += 2 if alias else 0\n    return size\n");
    let tests = "import unittest, pad\nclass T(unittest.TestCase):\n    def test_pad(self):\n        \
        self.assertEqual(pad.pad(2), 62)\n        self.assertEqual(pad.pad(2, alias=True), 62 + 2)\n";
    let project = create_calculator_with(&format!("test: {UNITTEST}"), &[("pad.py", &source), ("test_pad.py", tests)]);
    let done = run_task(&project, &["Tidy", "--kind", "test"], "sed -i '$d' test_pad.py").is("needs-review");
    assert!(done.field("reason").contains("new ones miss: pad.py:62"), "{}", done.report);
}

#[test]
fn an_old_failure_hides_no_regression_and_blocks_no_other_task() {
    let failing = "import unittest\n\n\nclass T(unittest.TestCase):\n    def test_export(self):\n        self.fail()\n";
    let feature = format!("{ADD_MULTIPLY}; {}", add_test("multiply", MULTIPLY_ASSERTION));
    let project = create_calculator_with(&format!("test: {UNITTEST} -f"), &[("test_a.py", failing)]);
    let done = run_task(&project, &["Add multiply"], &feature).is("verified");
    assert_eq!(done.report["already_red"][0], "test_a.T.test_export");
    run_task(&project, &["Add multiply"], &format!("sed -i s/10$/9/ calc.py; {feature}")).is("failed");
    run_task(&project, &["Fix test_export, which already fails"], &feature).is("needs-review");

    let chain = create_calculator_with(
        &format!("test: {UNITTEST} test_a && sh more.sh"),
        &[("test_a.py", failing), ("more.sh", "")],
    );
    run_task(&chain, &["Add multiply"], &feature).is("failed");
}

#[test]
fn any_runner_joins_through_junit_and_hunk_reverts() {
    let runner = r#"echo '<testsuite>' >out.xml
for file in tests/*.sh; do
  if sh "$file"; then result=; else result='<failure message="wrong"/>'; fi
  echo "<testcase classname=\"$file\" name=\"$file\">$result</testcase>" >>out.xml
done
echo '</testsuite>' >>out.xml
"#;
    let project = Project::committed(&[
        (".git-agent.yaml", "gates:\n  suite: {run: sh run.sh, junit: out.xml}\n"),
        ("run.sh", runner),
        ("lib.sh", "greet() { echo hello; }\n"),
        ("tests/greet.sh", ". ./lib.sh; [ $(greet) = hello ]\n"),
    ]);
    let change = "echo 'leave() { echo bye; }' >>lib.sh";
    run_task(&project, &["Add leave"], change).is("needs-review");
    let done = run_task(
        &project,
        &["Add leave"],
        &format!("{change}; echo '. ./lib.sh; [ \"$(leave)\" = bye ]' >tests/leave.sh"),
    );
    let proof = done.is("verified").report["proof"].take();
    assert!(
        proof["witnesses"][0].as_str().unwrap().contains("leave") && proof["detected_mutant_count"] == 1,
        "{proof}"
    );
    run_task(&project, &["Break it"], "sed -i s/hello/hi/ lib.sh").is("failed");
}

#[test]
fn anyones_branch_is_judged_against_its_merge_base() {
    let project = create_calculator();
    let base = project.git(&["branch", "--show-current"]);
    let commit_script = |script: &str| {
        assert!(project.command("sh").args(["-c", script]).status().unwrap().success());
        project.commit();
    };
    let verify =
        |arguments: &[&str]| run(create_command(&project, &["verify", "feature", "--base", &base]).args(arguments));
    project.git(&["checkout", "-qb", "feature"]);
    verify(&[]).exits(2).says("has no commit that");
    commit_script(ADD_MULTIPLY);
    verify(&["--markdown"]).exits(3).says("**Needs review:** `no test fails without this change");
    commit_script(&add_test("multiply", MULTIPLY_ASSERTION));
    project.git(&["checkout", "-q", &base]);
    commit_script("echo 'raise Exception' >calc.py");
    verify(&["--markdown"]).exits(0).says("|  | `test_calc.T.test_multiply` | a name was missing | 1 |");
    verify(&["--check", "false"]).exits(1);
    run(&mut create_command(&project, &["verify", "feature"])).exits(1).says("add --base BRANCH");
}

#[test]
fn the_project_may_rest_on_gates_and_the_user_decides_last() {
    let project = create_calculator_with(&format!("test: {UNITTEST}\nevidence: gates"), &[]);
    let done = run_task(&project, &["Add multiply"], ADD_MULTIPLY).is("verified");
    run(&mut create_command(&project, &["verify", done.field("branch")])).exits(0).says("rests on gates alone");
    let mut command = create_command(&project, &["do", "Add multiply"]);
    deliver_with(command.env("GIT_AGENT_EVIDENCE", "tests"), &[shell(ADD_MULTIPLY)]).is("needs-review");
    run(command.env("GIT_AGENT_EVIDENCE", "none")).exits(2).says("tests or gates");
}

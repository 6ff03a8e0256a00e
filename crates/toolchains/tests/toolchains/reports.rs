use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use agent_toolchains::{
    Completeness, Diagnostic, FailureCause, Gate, GateReport, TestFailure, format_failures, is_registry_outage,
};

use crate::support::{MemoryFiles, describe_report};

/// Runs the gate's full command. `programs` are `(name, shell script)` pairs that stand in for the real programs.
fn run_gate(name: &str, command: &str, programs: &[(&str, &str)]) -> GateReport {
    let directory = tempfile::tempdir().unwrap();
    for (program, script) in programs {
        let path = directory.path().join(program);
        std::fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    let gate = Gate::new(name, command);
    let script = format!("exec 2>&1; PATH=\"$PWD:$PATH\"; {}", gate.build_full_command());
    let output = Command::new("sh").args(["-c", &script]).current_dir(directory.path()).output().unwrap();
    assert!(!output.status.success(), "{command} must fail");
    MemoryFiles::new(&[]).parse_output(&gate, &String::from_utf8_lossy(&output.stdout), output.status.code())
}

fn parse_text(name: &str, command: &str, text: &str, exit_code: i32) -> GateReport {
    MemoryFiles::new(&[]).parse_output(&Gate::new(name, command), text, Some(exit_code))
}

#[test]
fn completeness_depends_on_which_steps_ran_and_why_they_failed() {
    let failed_pytest = "echo '=== short test summary info ==='; echo 'FAILED a.py::test_a - assert 0'; \
                         echo '1 failed in 0.1s'; exit 1";
    let programs = [
        ("ruff", "echo 'a.py:1:1: F401 unused'; exit 1"),
        ("mypy", "echo 'Success: no issues found'"),
        ("flake8", "exit 1"),
        ("tsc", "echo 'a.ts(1,1): error TS1: wrong'; exit 2"),
        ("pytest", failed_pytest),
        ("publish", "true"),
    ];
    let cases = [
        ("lint", "ruff && mypy", Completeness::Complete),
        ("lint", "ruff && publish && mypy", Completeness::StoppedEarly),
        ("lint", "ruff && flake8", Completeness::Unknown),
        ("lint", "mypy && mypy && cp missing copy", Completeness::Unknown),
        ("lint", "{ ruff && mypy; }", Completeness::StoppedEarly),
        ("lint", "echo untidy; false", Completeness::Complete),
        ("test", "sh -c 'ruff' && (cd . && pytest) && mypy", Completeness::Complete),
        ("test", "pytest && flake8", Completeness::Unknown),
        ("test", "pytest && mypy && publish", Completeness::StoppedEarly),
        ("test", "tsc && pytest", Completeness::StoppedEarly),
        ("test", "{ publish && pytest; }", Completeness::Complete),
        ("test", "false", Completeness::Unknown),
    ];
    for (name, command, expected) in cases {
        assert_eq!(run_gate(name, command, &programs).completeness, expected, "{command}");
    }
}

#[test]
fn a_run_that_stopped_early_is_not_complete() {
    let libtest = "running 1 test\ntest a ... FAILED\n\ntest result: FAILED. 0 passed; 1 failed; 0 ignored\n";
    let cases = [
        format!("{libtest}\nerror: test failed, to rerun pass `--lib`\n"),
        "running 2 tests\ntest a ... ok\n".to_owned(),
        "=== short test summary info ===\nFAILED a.py::t\n!!! stopping after 1 failures !!!\n1 failed in 0.1s\n"
            .to_owned(),
        "FAIL a.test.js\n  ● adds\n\nTest Suites: 1 failed, 1 of 3 total\nTests:       1 failed, 1 total\n".to_owned(),
    ];
    for text in cases {
        assert_eq!(parse_text("test", "./run-tests", &text, 1).completeness, Completeness::StoppedEarly, "{text}");
    }
    assert_eq!(parse_text("test", "./run-tests", libtest, 1).completeness, Completeness::Complete);
}

#[test]
fn bail_in_a_mocha_configuration_stops_a_run_behind_make() {
    let text = "  0 passing (1ms)\n  1 failing\n\n  1) adds:\n     AssertionError: wrong\n";
    for (config, expected) in [("{}", Completeness::Complete), (r#"{"bail": true}"#, Completeness::StoppedEarly)] {
        let files = MemoryFiles::new(&[("Makefile", "test:\n\tmocha\n"), (".mocharc.json", config)]);
        assert_eq!(files.parse_output(&files.resolve_gate("test", "make test"), text, Some(2)).completeness, expected);
    }
}

#[test]
fn a_timeout_keeps_the_results_so_far() {
    let text = "=== test session starts ===\na.py::test_a PASSED [ 50%]\na.py::test_b ";
    let report = MemoryFiles::new(&[]).parse_output(&Gate::new("test", "pytest"), text, None);
    assert_eq!(
        describe_report(&report),
        "StoppedEarly, cause Timeout\n1 passed, 0 failed, 0 skipped, unnamed passes, unnamed failures, unfinished\n\
         a.py::test_a | test_a | a.py | Passed\n"
    );
}

#[test]
fn other_output_is_not_a_test_summary() {
    for text in ["  0 pending migrations", "all good: 3 passed", "Ran 3 tests in staging", "ok 1", "running 2 tests"] {
        assert_eq!(parse_text("test", "./check", text, 0).tests, None, "{text}");
    }
    assert_eq!(parse_text("lint", "ruff check", "=== test session starts ===\n1 passed in 0.1s", 0).tests, None);
}

#[test]
fn a_runner_that_exits_without_results_is_unfinished() {
    assert!(parse_text("test", "mocha", "", 0).tests.unwrap().is_unfinished);

    let files = MemoryFiles::new(&[("a.test.js", "require('node:test');\nprocess.exit(0);\ntest('adds', () => {});")]);
    let text = "✔ a.test.js (1ms)\nℹ pass 1\nℹ fail 0\nℹ cancelled 0\n";
    assert!(files.parse_output(&Gate::new("test", "node --test"), text, Some(0)).tests.unwrap().is_unfinished);
}

#[test]
fn unittest_before_python_3_11_has_the_same_ids() {
    let text = format!(
        "test_a (t.T) ... ok\ntest_b (t.T) ... test_c (t.T) ... skipped 'slow'\n\n{}\nFAIL: test_b (t.T) (i=1)\n{line}\n\
         Traceback (most recent call last):\n  File \"t.py\", line 4, in test_b\n    x\nAssertionError: 1\n\n{line}\n\
         Ran 3 tests in 0.001s\n\nFAILED (failures=1, skipped=1)\n",
        "=".repeat(70),
        line = "-".repeat(70)
    );
    assert_eq!(
        describe_report(&parse_text("test", "python -m unittest", &text, 1)),
        "Complete, cause Unknown\n1 passed, 1 failed, 1 skipped\nt.T.test_a | test_a | t | Passed\n\
         t.T.test_b | test_b | t | Assertion at t.py:4\nt.T.test_b (i=1) | test_b | t | Assertion at t.py:4\n\
         t.T.test_c | test_c | t | Skipped\n"
    );
}

#[test]
fn paths_of_a_nested_package_are_relative_to_the_project() {
    let text = "=== short test summary info ===\nPASSED a.py::test_a\n1 passed in 0.1s\n";
    assert!(parse_text("test", "(cd ./api && pytest)", text, 0).tests.unwrap().cases.contains_key("api/a.py::test_a"));
    assert_eq!(parse_text("lint", "(cd ./api && ruff)", "a.py:1:1: E1 wrong", 1).diagnostics[0].path, "api/a.py");
}

#[test]
fn an_unknown_runner_has_the_cause_that_its_output_shows() {
    let cases = [
        ("Traceback (most recent call last):\nAssertionError", FailureCause::Assertion),
        ("AttributeError: module 'app' has no attribute 'add'", FailureCause::MissingName),
        ("AttributeError: 'NoneType' object has no attribute 'add'", FailureCause::Exception),
        ("ModuleNotFoundError: No module named 'app'", FailureCause::Load),
        ("a.test.ts(1,1): error TS2304: Cannot find name 'add'.", FailureCause::Load),
        ("Error: Expected a string", FailureCause::Exception),
        ("thread 'main' panicked at a.rs:1:1:\nindex out of bounds: the len is 0", FailureCause::Exception),
        ("want 7", FailureCause::Unknown),
    ];
    for (text, expected) in cases {
        assert_eq!(parse_text("test", "./check", text, 1).failure_cause, expected, "{text}");
    }
}

#[test]
fn unparsed_lines_have_new_errors_and_no_line_numbers() {
    let list_lines = |text: &str| parse_text("lint", "./lint", text, 1).unparsed_lines;
    let traceback = |line: usize| {
        format!(
            "a.py:{line}:1: E1 wrong\nTraceback (most recent call last):\n  File \"b.py\", line {line}\nKeyError: 1"
        )
    };
    assert!(list_lines("a.py:1:1: E1 wrong\nFound 1 error.").is_empty());
    assert!(list_lines(&traceback(1)).contains("KeyError: 1"));
    assert_eq!(list_lines(&traceback(1)), list_lines(&traceback(20)));
}

#[test]
fn xo_output_is_read_by_file() {
    let text = "\n  index.js:3:1\n  ✖  3:1  Unexpected var.  no-var\n  ⚠  4:1  Unexpected TODO.  no-todo\n\n  1 warning\n  1 error\n";
    assert_eq!(
        describe_report(&parse_text("lint", "xo", text, 1)),
        "Complete, cause Unknown\nindex.js:3: Unexpected var. no-var\nindex.js:4: Unexpected TODO. no-todo\n"
    );
}

#[test]
fn a_missing_program_and_a_registry_outage_are_recognized() {
    assert!(run_gate("test", "no-such-runner", &[]).missing_program.unwrap().contains("no-such-runner"));
    assert!(is_registry_outage("npm error code ECONNREFUSED"));
    assert!(!is_registry_outage("npm error code E404"));
}

#[test]
fn formatted_failures_have_at_most_twelve_entries() {
    let failure =
        TestFailure { path: Some("a.py".into()), line: Some(3), message: "one\ntwo".into(), ..Default::default() };
    let diagnostic = Diagnostic { path: "b.py".into(), line: None, message: "wrong".into() };
    let text = format_failures(&[(&"test_a".to_owned(), &failure)], &[&diagnostic; 13]);
    assert_eq!(text, format!("a.py:3: test_a failed\n  one\n  two\n{}and 2 more", "b.py: wrong\n".repeat(11)));
    assert_eq!(format_failures(&[], &[]), "");
}

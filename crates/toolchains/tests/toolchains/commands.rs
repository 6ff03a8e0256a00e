use agent_toolchains::{Gate, GateKind, Project, TestCase, TestOutcome};

use crate::support::MemoryFiles;

/// The words of `command` without their quotes.
fn unquote(command: &str) -> String {
    shlex::split(command).unwrap().join(" ")
}

fn build_selection(gate: &Gate, id: &str, name: &str, file: &str) -> Option<String> {
    let case = TestCase { name: name.to_owned(), file: file.to_owned(), outcome: TestOutcome::Passed };
    gate.build_selection_command(&[(&id.to_owned(), &case)])
}

#[test]
fn kind_comes_from_programs_then_from_whole_words() {
    let cases = [
        ("lint", "cross-env A=1 nyc --reporter lcov mocha", GateKind::Test),
        ("x", "cd api && uv run --with pytest coverage run -m pytest", GateKind::Test),
        ("x", "sh -c 'npx jest'", GateKind::Test),
        ("x", "node --experimental-vm-modules node_modules/jest/bin/jest.js", GateKind::Test),
        ("x", "yarn vitest run", GateKind::Test),
        ("x", "ruff check && /usr/bin/python3 -B -m mypy .", GateKind::Lint),
        ("x", "tsc --noEmit", GateKind::Lint),
        ("x", "cargo +nightly build", GateKind::Build),
        ("test", "rustc --test lib.rs -o \"$TMPDIR/t\" && \"$TMPDIR/t\"", GateKind::Test),
        ("spectral", "echo 'a.py:1:1: E1 x'; exit 1", GateKind::Other),
        ("migrations", "echo pytest", GateKind::Other),
        ("e2e", "sh e2e.sh", GateKind::Test),
        ("unit tests", "true", GateKind::Test),
        ("format", "false", GateKind::Lint),
    ];
    for (name, command, expected) in cases {
        assert_eq!(Gate::new(name, command).kind, expected, "{name}: {command}");
    }
}

#[test]
fn resolution_follows_scripts_and_keeps_an_explicit_kind() {
    let files = MemoryFiles::new(&[
        ("Makefile", "verify: unit\nunit:\n\t@pytest\n"),
        (
            "package.json",
            r#"{"scripts": {"a": "npm run b", "b": "jest", "c": "eslint .", "d": "npm run d && npm run d"}}"#,
        ),
        ("run.sh", "set -e\ngo test ./...\n"),
    ]);
    let cases = [
        ("make verify", GateKind::Test),
        ("npm run a", GateKind::Test),
        ("npm run c", GateKind::Lint),
        ("npm run d", GateKind::Other),
        ("sh run.sh", GateKind::Test),
    ];
    for (command, expected) in cases {
        assert_eq!(files.resolve_gate("x", command).kind, expected, "{command}");
    }
    let explicit = Gate::new("x", "npm run a").with_kind(GateKind::Build);
    assert_eq!(Project::new(&files).resolve_gate(explicit).kind, GateKind::Build);
}

#[test]
fn full_command_disables_fail_fast_and_names_each_test() {
    let cases = [
        (
            "pytest -xq --maxfail 2",
            "pytest -q --continue-on-collection-errors --maxfail=0 --verbosity=1 -rfEpxX --tb=short",
        ),
        ("python3 -B -m unittest discover -bf", "python3 -B -m unittest discover -b -v"),
        ("cargo test -q -- --nocapture", "cargo test --no-fail-fast --"),
        ("go test -failfast ./... -args x", "go test ./... -json -args x"),
        ("jest --bail 2 src", "jest src --bail=0 --verbose=true --reporters=default"),
        ("nyc mocha -b -R dot 2>&1", "nyc mocha --no-bail --reporter=json 2>&1"),
        ("pytest -x | tee log", "pytest -x | tee log"),
        ("if true; then pytest -x; fi", "if true; then pytest -x; fi"),
    ];
    for (command, expected) in cases {
        assert_eq!(unquote(&Gate::new("test", command).build_full_command()), expected);
    }
}

#[test]
fn selection_command_runs_only_the_given_test() {
    let cases = [
        (
            "cargo test",
            ["calc::tests::adds #2", "adds", "calc::tests"],
            "cargo test --no-fail-fast --tests -- --exact tests::adds",
        ),
        ("go test -tags db ./...", ["m/a::TestA/x", "TestA", "m/a"], "go test -tags db -run=^(TestA)$ m/a -json"),
        ("python -m unittest", ["t.T.test_a (i=1)", "test_a", "t.py"], "python -m unittest -k *t.T.test_a -v"),
        (
            "c8 --100 mocha",
            ["a.js > sum (x)", "(x)", "a.js"],
            r"mocha --no-bail --grep=^(?:sum \(x\))$ --reporter=json",
        ),
        (
            "cd web && vitest run --coverage src",
            ["web/src/a.test.ts > adds", "adds", "web/src/a.test.ts"],
            "cd web && vitest run --bail=0 --coverage.enabled=false src/a.test.ts --reporter=verbose",
        ),
        ("gradle test", ["a.B.adds()", "adds", "a.B"], "gradle test --tests=a.B* --continue"),
    ];
    for (command, [id, name, file], expected) in cases {
        assert_eq!(unquote(&build_selection(&Gate::new("test", command), id, name, file).unwrap()), expected);
    }
}

#[test]
fn selection_quotes_paths() {
    let path = "it's $(touch x); a.test.js";
    let command = build_selection(&Gate::new("test", "jest"), "id", "name", path).unwrap();
    assert!(shlex::split(&command).unwrap().contains(&path.to_owned()), "{command}");
}

#[test]
fn selection_needs_exactly_one_known_runner() {
    for command in ["./run-tests", "make test", "jest && node --test", "pytest | tee log"] {
        assert_eq!(build_selection(&Gate::new("test", command), "id", "name", "file"), None, "{command}");
    }
}

#[test]
fn selection_and_fail_fast_keep_builds_and_drop_lint_steps() {
    let gate = Gate::new("test", "xo && tsc && nyc --check-coverage mocha && nyc check-coverage");
    for command in [build_selection(&gate, "a.js > x", "x", "a.js").unwrap(), gate.build_fail_fast_command()] {
        assert!(command.contains("tsc") && command.contains("--check-coverage=false"), "{command}");
        assert!(!command.contains("xo") && !command.contains("nyc check-coverage"), "{command}");
    }
}

#[test]
fn stated_junit_keeps_the_reporter() {
    let gate = Gate::new("x", "mocha --bail -R xunit").with_junit("out.xml");
    assert_eq!(gate.build_full_command(), "mocha -R xunit --no-bail");
}

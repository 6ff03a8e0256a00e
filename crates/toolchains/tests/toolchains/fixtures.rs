//! Each file in `tests/fixtures` has a gate's command, the real output of its full command, and the expected report.
//! Set `UPDATE_FIXTURES=1` to rewrite the expected reports.

use std::path::PathBuf;
use std::sync::LazyLock;

use agent_toolchains::{Gate, GateOutput, format_failures, parse_gate_output, render_output};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::support::{MemoryFiles, describe_report};

struct Fixture {
    path: PathBuf,
    header: String,
    gate: Gate,
    exit_code: i32,
    expected: String,
    output: String,
}

static FILES: LazyLock<MemoryFiles> = LazyLock::new(|| {
    let rust_source = "\n".repeat(14) + r#"    #[test] fn expects() { "".chars().next().expect("a character"); }"#;
    let scripts = r#"{"scripts": {
        "pretest": "npm run lint", "lint": "prettier --check test", "test": "c8 --100 npm run unit", "unit": "mocha -R dot"
    }}"#;
    MemoryFiles::new(&[
        ("Makefile", "pytest:\n\tpython -m pytest -q\nunittest:\n\tpython -m unittest -f\ngo:\n\tgo test ./...\n"),
        ("go.mod", "module example.com/m\n"),
        ("package.json", scripts),
        ("src/lib.rs", &rust_source),
        ("tests/test_load.py", "\n"),
        ("tests/test_unit.py", "\n"),
    ])
});

static FIXTURES: LazyLock<Vec<Fixture>> = LazyLock::new(|| {
    let entries = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().map(read_fixture).collect()
});

fn read_fixture(path: PathBuf) -> Fixture {
    let text = std::fs::read_to_string(&path).unwrap();
    let (header, rest) = text.split_once("--- expected\n").unwrap();
    let (expected, output) = rest.split_once("--- output\n").unwrap();
    let get_field = |name: &str| header.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    Fixture {
        path,
        header: header.to_owned(),
        gate: FILES.resolve_gate("gate", get_field("command: ")),
        exit_code: get_field("exit code: ").parse().unwrap(),
        expected: expected.to_owned(),
        output: output.to_owned(),
    }
}

#[test]
fn real_output_gives_the_expected_report() {
    for fixture in FIXTURES.iter() {
        let actual = describe_report(&FILES.parse_output(&fixture.gate, &fixture.output, Some(fixture.exit_code)));
        if std::env::var_os("UPDATE_FIXTURES").is_some() {
            let text = format!("{}--- expected\n{actual}--- output\n{}", fixture.header, fixture.output);
            std::fs::write(&fixture.path, text).unwrap();
        } else {
            assert_eq!(actual, fixture.expected, "{}", fixture.path.display());
        }
    }
}

#[test]
fn signatures_select_only_the_parser_of_their_runner() {
    let unknown_gate = Gate::new("test", "./run-tests");
    for fixture in FIXTURES.iter().filter(|fixture| !fixture.path.ends_with("mocha.txt")) {
        let parse_tests = |gate| FILES.parse_output(gate, &fixture.output, Some(fixture.exit_code)).tests;
        assert_eq!(parse_tests(&unknown_gate), parse_tests(&fixture.gate), "{}", fixture.path.display());
    }
}

#[test]
fn rendered_output_has_no_machine_readable_lines() {
    for fixture in FIXTURES.iter() {
        let rendered = render_output(&fixture.gate, &fixture.output);
        for fragment in ["::git-agent", "\"Action\"", "\"fullTitle\""] {
            assert!(!rendered.contains(fragment), "{}: {rendered}", fixture.path.display());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_output_causes_no_panic(fixture: Index, edits in prop::collection::vec(any::<(Index, Index, Index)>(), 0..30)) {
        let fixture = fixture.get(&FIXTURES);
        let mut lines: Vec<&str> = fixture.output.lines().collect();
        for (target, source, length) in edits {
            let line = lines[source.index(lines.len())];
            let prefix = &line[..line.floor_char_boundary(length.index(2 * line.len() + 1))];
            lines.insert(target.index(lines.len()), prefix);
        }
        let text = lines.join("\n");
        let documents = [text.clone()];
        for junit_documents in [&documents[..], &[]] {
            let output = GateOutput { text: &text, exit_code: Some(1), junit_documents, files: &*FILES };
            let report = parse_gate_output(&fixture.gate, &output);
            let cases = report.tests.iter().flat_map(|tests| &tests.cases);
            let failures: Vec<_> = cases.filter_map(|(id, case)| Some((id, case.get_failure()?))).collect();
            let diagnostics: Vec<_> = report.diagnostics.iter().collect();
            prop_assert!(format_failures(&failures, &diagnostics).len() < 25_000);
        }
        render_output(&fixture.gate, &text);
    }

    #[test]
    fn arbitrary_commands_cause_no_panic(
        command in r#"((npm|yarn|run|test|make|sh|-c|python|-m|node|nyc|timeout|cargo|jest|cd|--|é|A=1) |[ ;&|(){}<>'"\\$#\n]){0,12}"#
    ) {
        let gate = FILES.resolve_gate("gate", &command);
        gate.build_full_command();
        gate.build_fail_fast_command();
    }
}

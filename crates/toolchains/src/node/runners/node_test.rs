//! The command line of `node --test`.

use std::borrow::Cow;

use agent_core::pattern;

use super::node_test_output;
use crate::command::Arguments;
use crate::report::{RunnerOutput, RunnerReport};
use crate::toolchain::{Runner, SelectedTest};

/// Prints one JSON line for each result, since the built-in reporters do not name the file of a test that passed.
const REPORTER_SOURCE: &str = include_str!("reporter.mjs");
const FLAGS_WITHOUT_VALUE: [&str; 9] = [
    "--test",
    "--test-only",
    "--test-force-exit",
    "--enable-source-maps",
    "--expose-gc",
    "--experimental-strip-types",
    "--experimental-transform-types",
    "--experimental-vm-modules",
    "--experimental-test-module-mocks",
];

pub(super) struct NodeTest;

impl Runner for NodeTest {
    fn name(&self) -> &'static str {
        "node:test"
    }

    fn match_command(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        (matches!(program, "node" | "tsx") && arguments.contains(&"--test")).then_some(0)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^[#ℹ] pass \d+\n[#ℹ] fail \d+\n[#ℹ] cancelled \d+$").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        node_test_output::parse_output(output)
    }

    fn render_output<'a>(&self, text: &'a str) -> Cow<'a, str> {
        pattern!(r"::git-agent-test \{.*\n?").replace_all(text, "")
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        arguments.remove_options(&["--test-reporter", "--test-reporter-destination"]);
        let reporter = format!("--test-reporter={}", build_data_url(REPORTER_SOURCE));
        let destination = "--test-reporter-destination=stdout";
        // Node reads no options after the first operand.
        let start = arguments.list_values().position(|value| value == "--test").map_or(0, |index| index + 1);
        for (offset, option) in ["--test-reporter=spec", destination, &reporter, destination].into_iter().enumerate() {
            arguments.insert(start + offset, option);
        }
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--test-bail"]);
    }

    fn disable_coverage(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--experimental-test-coverage"]);
        arguments.remove_options(&["--test-coverage-lines", "--test-coverage-branches", "--test-coverage-functions"]);
    }

    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        if tests.iter().any(|test| test.file.is_empty()) {
            return false;
        }
        arguments.remove_operands(&FLAGS_WITHOUT_VALUE);
        for test in tests {
            arguments.push_path(test.file);
        }
        true
    }
}

/// Puts the module `source` on one line.
fn build_data_url(source: &str) -> String {
    let line = source.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("data:text/javascript,{}", line.replace('%', "%25").replace('#', "%23").replace('?', "%3F"))
}

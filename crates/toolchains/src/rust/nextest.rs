//! `cargo nextest run`. A test's id is `binary-id module::name`, as nextest prints it.

use std::collections::BTreeMap;

use agent_core::pattern;

use super::find_subcommand_index;
use super::panic::parse_failure;
use crate::command::Arguments;
use crate::report::{RunnerOutput, RunnerReport, parse_summary};
use crate::toolchain::{Runner, SelectedTest};
use crate::{Counts, FailureCause, TestCase, TestOutcome};

pub(super) struct Nextest;

#[derive(Default)]
struct TestRun<'a> {
    status: &'a str,
    output_lines: Vec<&'a str>,
}

impl Runner for Nextest {
    fn name(&self) -> &'static str {
        "nextest"
    }

    fn match_command(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        let index = find_subcommand_index(arguments);
        (program == "cargo" && matches!(arguments[index..], ["nextest", "run" | "r", ..])).then_some(index + 2)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^ +Starting \d+ tests? across \d+ binar").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        if !self.has_signature(output.text) {
            return None;
        }
        let status_line = pattern!(
            r"^ *(?:TRY \d+ )?(PASS|LEAK|FLAKY(?: \d+/\d+)?|SKIP|FAIL|LEAK-FAIL|FAIL \+ LEAK|SIG\w+|ABORT|TIMEOUT|TMT) \[[^\]]*\] (?:\([^)]*\) )?(\S+ .+)$"
        );
        let mut report = RunnerReport::default();
        let mut runs: BTreeMap<&str, TestRun> = BTreeMap::new();
        let mut counts: Option<Counts> = None;
        let mut current_id = None;
        for line in output.text.lines() {
            if let Some(captures) = status_line.captures(line) {
                let (_, [status, id]) = captures.extract();
                runs.entry(id).or_default().status = status;
                current_id = Some(id);
            } else if let Some(captures) = pattern!(r"^ +Summary \[[^\]]*\] (\d+/)?\d+ tests? run: (.*)").captures(line)
            {
                report.stopped_early |= captures.get(1).is_some();
                *counts.get_or_insert_default() += parse_summary(&captures[2]);
                current_id = None;
            } else if let Some(id) = current_id {
                runs.entry(id).or_default().output_lines.push(line);
            }
        }
        for (id, run) in runs {
            let (module, function) = id.rsplit_once([' ', ':']).unwrap_or(("", id));
            report.add_case(id, TestCase::new(function, module.trim_end_matches(':'), run.to_outcome(output)));
        }
        report.finish(counts);
        Some(report)
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        if !arguments.list_values().any(|value| value == "--status-level=pass") {
            arguments.remove_options(&["--status-level"]);
            arguments.push("--status-level=skip");
        }
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--fail-fast", "--ff", "--nff"]);
        arguments.remove_options(&["--max-fail", "--status-level"]);
        arguments.ensure_flag("--no-fail-fast");
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--no-fail-fast"]);
        arguments.push("--fail-fast");
    }

    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        // At the level `skip`, nextest also lists every test that the filter excludes.
        arguments.push("--status-level=pass");
        arguments.remove_trailing(&["--exact"]);
        arguments.push_trailing("--exact");
        for test in tests {
            arguments.push_trailing(test.id.split_once(' ').map_or(test.id, |(_, path)| path));
        }
        true
    }
}

impl TestRun<'_> {
    fn to_outcome(&self, output: &RunnerOutput) -> TestOutcome {
        if matches!(self.status, "PASS" | "LEAK") || self.status.starts_with("FLAKY") {
            return TestOutcome::Passed;
        }
        if self.status == "SKIP" {
            return TestOutcome::Skipped;
        }
        let harness_line =
            pattern!(r"^\s*(std(out|err) ─|─|---- .* ----$|running \d|test |failures:|\S+::\S+$|Cancell?ing )");
        let lines: Vec<&str> = self.output_lines.iter().copied().filter(|line| !harness_line.is_match(line)).collect();
        let mut failure = parse_failure(&lines, output);
        if matches!(self.status, "TIMEOUT" | "TMT") {
            failure.cause = FailureCause::Timeout;
        } else if self.status.starts_with("SIG") || self.status == "ABORT" {
            failure.cause = FailureCause::Exception;
        }
        TestOutcome::Failed(failure)
    }
}

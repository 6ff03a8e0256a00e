//! `bun test`.

use agent_core::pattern;

use super::collector::TestPath;
use super::is_number;
use super::stack::parse_error;
use crate::command::Arguments;
use crate::paths::join_path;
use crate::report::{RunnerOutput, RunnerReport, parse_summary};
use crate::toolchain::{Runner, SelectedTest};
use crate::{Counts, FailureCause, TestOutcome};

pub(super) struct Bun;

impl Runner for Bun {
    fn name(&self) -> &'static str {
        "bun test"
    }

    fn match_command(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        (program == "bun" && arguments.first() == Some(&"test")).then_some(1)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^bun test v\d").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        if !self.has_signature(output.text) {
            return None;
        }
        let mut report = RunnerReport::default();
        add_cases(output, &mut report);
        let mut counts: Option<Counts> = None;
        for line in pattern!(r"(?m)^ +\d+ (pass|fail|skip|todo)$").find_iter(output.text) {
            *counts.get_or_insert_default() += parse_summary(line.as_str());
        }
        report.stopped_early = pattern!(r"(?m)^Bailed out after").is_match(output.text);
        if report.stopped_early {
            counts = Some(report.count_cases());
        }
        report.finish(counts);
        Some(report)
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_options_with(&["--bail"], is_number);
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.push("--bail=1");
    }

    fn disable_coverage(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--coverage"]);
    }

    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        arguments.remove_operands(&["--todo", "--only"]);
        for test in tests {
            // Without `./`, an operand is a substring filter.
            arguments.push_path(&format!("./{}", test.file));
        }
        true
    }
}

/// Bun prints an error above the result of its test, and repeats the results of failed tests at the end.
fn add_cases(output: &RunnerOutput, report: &mut RunnerReport) {
    let result = pattern!(r"^\((pass|fail|skip|todo)\) (.*?)(?: \[[0-9.]+m?s\])?$");
    let is_error_line = |line: &str| pattern!(r"^(error|\w*Error): ").is_match(line);
    let is_repetition = |line: &str| pattern!(r"^\d+ tests? (failed|skipped|todo):$").is_match(line);
    let mut file = String::new();
    let mut pending_lines: Vec<&str> = Vec::new();
    let mut lines = output.text.lines().take_while(|line| !is_repetition(line)).peekable();
    while let Some(line) = lines.next() {
        if let Some(captures) = pattern!(r"^(?:::group::)?(\S.*\.[cm]?[jt]sx?):$").captures(line) {
            file = join_path(output.directory, &captures[1]);
        } else if line == "# Unhandled error between tests" {
            let error_lines = lines.by_ref().skip(1).take_while(|line| !line.starts_with("-----"));
            report.add_load_failure(&file, parse_error(error_lines, output));
        } else if let Some(captures) = result.captures(line) {
            let outcome = match &captures[1] {
                "pass" => TestOutcome::Passed,
                "fail" => {
                    let error_lines = pending_lines.iter().copied().skip_while(|line| !is_error_line(line));
                    let mut failure = parse_error(error_lines, output);
                    if lines.peek().is_some_and(|next| next.contains("this test timed out")) {
                        failure.cause = FailureCause::Timeout;
                    }
                    TestOutcome::Failed(failure)
                }
                _ => TestOutcome::Skipped,
            };
            TestPath::new(&file, captures[2].split(" > ")).add_to(report, outcome);
            pending_lines.clear();
        } else {
            pending_lines.push(line);
        }
    }
}

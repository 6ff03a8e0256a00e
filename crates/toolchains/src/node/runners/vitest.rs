//! Vitest, with its verbose or default reporter.

use agent_core::pattern;

use super::collector::{Collector, Status, TestPath};
use super::is_number;
use super::stack::parse_error;
use crate::Counts;
use crate::command::Arguments;
use crate::paths::join_path;
use crate::report::{RunnerOutput, RunnerReport, parse_count, parse_summary};
use crate::toolchain::{Runner, SelectedTest};

const FLAGS_WITHOUT_VALUE: [&str; 5] = ["--run", "--globals", "--typecheck", "--passWithNoTests", "--dom"];

pub(super) struct Vitest;

impl Runner for Vitest {
    fn name(&self) -> &'static str {
        "vitest"
    }

    fn match_command(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        match (program, arguments) {
            ("vitest", ["bench" | "list" | "typecheck", ..]) => None,
            ("vitest", ["run", ..]) => Some(1),
            ("vitest", _) => Some(0),
            _ => None,
        }
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^ Test Files  .*\n +Tests  ").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        let mut report = RunnerReport::default();
        let mut counts: Option<Counts> = None;
        let summary = pattern!(r"(?m)^ +(Tests|Test Files)  (?:(.*) \((\d+)\)|no tests)$|^No test files found");
        for captures in summary.captures_iter(output.text) {
            let line_counts = parse_summary(captures.get(2).map_or("", |text| text.as_str()));
            let total = captures.get(3).map_or(0, |total| parse_count(total.as_str()));
            report.stopped_early |= line_counts.passed + line_counts.failed + line_counts.skipped < total;
            if captures.get(1).is_none_or(|label| label.as_str() == "Tests") {
                *counts.get_or_insert_default() += line_counts;
            }
        }
        if counts.is_none() && !pattern!(r"(?m)^ RUN  v\d").is_match(output.text) {
            return None;
        }

        let mut collector = Collector::default();
        add_results(output, &mut collector);
        add_failures(output, &mut collector, &mut report);
        if let Some(counts) = &mut counts {
            counts.failed += report.count_cases().failed;
        }
        collector.add_cases(&mut report);
        report.has_unattributed_error = pattern!(r"(?m)^ +Errors  \d+ error").is_match(output.text);
        report.finish(counts);
        Some(report)
    }

    /// With `--bail`, Vitest reports the tests that it did not run as skipped.
    fn may_stop_silently(&self, arguments: Option<&Arguments>) -> bool {
        arguments.is_some_and(|arguments| arguments.has_option(&["--bail"]))
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        arguments.remove_options(&["--reporter"]);
        arguments.push("--reporter=verbose");
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_options_with(&["--bail"], is_number);
        arguments.push("--bail=0");
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--bail"]);
        arguments.push("--bail=1");
    }

    fn disable_coverage(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--coverage", "--coverage.enabled"]);
        arguments.push("--coverage.enabled=false");
    }

    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        arguments.remove_operands(&FLAGS_WITHOUT_VALUE);
        for test in tests {
            arguments.push_path(test.file);
        }
        true
    }
}

/// `label` is `|project| file > suite > title`, where the project is optional. The project becomes the first suite.
fn parse_label(label: &str, output: &RunnerOutput) -> TestPath {
    let project = pattern!(r"^\|[^|]+\|").find(label).map(|project| project.as_str());
    let mut parts = label[project.map_or(0, str::len)..].trim_start().split(" > ");
    let file = pattern!(r"(:\d+)+$").replace(parts.next().unwrap_or_default(), "");
    TestPath::new(&join_path(output.directory, &file), project.into_iter().chain(parts))
}

fn add_results(output: &RunnerOutput, collector: &mut Collector) {
    let result = pattern!(r"(?m)^ ([✓×↓□]) (\S.* > .*)$");
    let run_details = pattern!(r"( [0-9.]+m?s)?( \((retry|repeat) x\d+\))*( \d+ MB heap used)?$");
    let skip_note = pattern!(r" [0-9.]+m?s \[.*\]$");
    for captures in result.captures_iter(output.text) {
        let status = match &captures[1] {
            "✓" => Status::Passed,
            "×" => Status::Failed,
            _ => Status::Skipped,
        };
        let label = skip_note.replace(&captures[2], "");
        collector.add_result(parse_label(&run_details.replace(&label, ""), output), status);
    }
}

/// Consecutive `FAIL` lines share the error below them. Files that did not load go directly into `report`.
fn add_failures(output: &RunnerOutput, collector: &mut Collector, report: &mut RunnerReport) {
    let block = pattern!(r"(?m)((?:^ FAIL  .*\n)+)((?:(?:[^⎯\n].*)?\n)*)");
    for captures in block.captures_iter(output.text) {
        let failure = parse_error(captures[2].lines(), output);
        for label in captures[1].lines().filter_map(|line| line.strip_prefix(" FAIL  ")) {
            match label.split_once(" [ ") {
                Some((file_label, _)) if !file_label.contains(" > ") => {
                    report.add_load_failure(&parse_label(file_label, output).file, failure.clone());
                }
                _ => collector.add_failure(parse_label(label, output), failure.clone()),
            }
        }
    }
}

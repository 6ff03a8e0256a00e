//! Jest, with its default reporter.

use agent_core::pattern;

use super::collector::{Collector, Status, SuiteStack, TestPath};
use super::is_number;
use super::stack::parse_error;
use crate::Counts;
use crate::command::Arguments;
use crate::paths::join_path;
use crate::report::{RunnerOutput, RunnerReport, parse_count, parse_summary};
use crate::toolchain::{Runner, SelectedTest};

const FLAGS_WITHOUT_VALUE: [&str; 9] = [
    "--ci",
    "--coverage",
    "--runInBand",
    "-i",
    "--verbose",
    "--silent",
    "--forceExit",
    "--passWithNoTests",
    "--detectOpenHandles",
];

pub(super) struct Jest;

impl Runner for Jest {
    fn name(&self) -> &'static str {
        "jest"
    }

    fn match_command(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        match (program, arguments) {
            ("jest", _) => Some(0),
            ("react-scripts" | "craco", ["test", ..]) => Some(1),
            _ => None,
        }
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^Test Suites: .*\d+ total\nTests: .*\d+ total$").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        let mut report = RunnerReport::default();
        let mut collector = Collector::default();
        let mut load_failure_count = 0;
        // Jest repeats the failures of a long run before its summary.
        let text =
            pattern!(r"(?ms)^Summary of all failing tests$.*?^Test Suites:").replace_all(output.text, "Test Suites:");
        let file_header = pattern!(r"(?m)^ ?(?:PASS|FAIL) +(.+?)(?: \([0-9.]+ ?m?s.*\))?$");
        let headers: Vec<regex::Captures> = file_header.captures_iter(&text).collect();
        for (index, header) in headers.iter().enumerate() {
            let end = headers.get(index + 1).map_or(text.len(), |next| next.get_match().start());
            let section = &text[header.get_match().end()..end];
            let file = find_file(&header[1], output);
            add_results(section, &file, &mut collector);
            for (title, lines) in split_failures(section) {
                let failure = parse_error(lines, output);
                if title == "Test suite failed to run" {
                    report.add_load_failure(&file, failure);
                    load_failure_count += 1;
                } else {
                    collector.add_failure(TestPath::new(&file, title.split(" › ")), failure);
                }
            }
        }
        collector.add_cases(&mut report);

        let mut counts: Option<Counts> = None;
        for summary in pattern!(r"(?m)^(Tests: .*\d total|No tests found.*)$").find_iter(&text) {
            *counts.get_or_insert_default() += parse_summary(summary.as_str());
        }
        if counts.is_none() && headers.is_empty() {
            return None;
        }
        if let Some(counts) = &mut counts {
            counts.failed += load_failure_count;
        }
        for captures in pattern!(r"(?m)^Test Suites: (.*?)(\d+) of (\d+) total").captures_iter(&text) {
            let reported_count = parse_summary(&captures[1]).skipped + parse_count(&captures[2]);
            report.stopped_early |= reported_count < parse_count(&captures[3]);
        }
        report.finish(counts);
        Some(report)
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        arguments.remove_options(&["--reporters"]);
        arguments.remove_flags(&["--verbose", "--json"]);
        arguments.push("--verbose=true");
        // This option takes a list, so no operand may follow it.
        arguments.push("--reporters=default");
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_options_with(&["--bail", "-b"], is_number);
        arguments.push("--bail=0");
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--bail"]);
        arguments.push("--bail=1");
    }

    fn disable_coverage(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--coverage", "--collectCoverage"]);
        arguments.push("--coverage=false");
    }

    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        arguments.remove_operands(&FLAGS_WITHOUT_VALUE);
        arguments.remove_options(&["--testPathPattern", "--testPathPatterns"]);
        arguments.ensure_flag("--runTestsByPath");
        for test in tests {
            arguments.push_path(test.file);
        }
        true
    }
}

/// `label` is a path, after the display name of its project if that has one.
fn find_file(label: &str, output: &RunnerOutput) -> String {
    let whole_label = join_path(output.directory, label);
    match label.rsplit_once(' ') {
        Some((_, path)) if output.files.read_lossy(&whole_label).is_empty() => join_path(output.directory, path),
        _ => whole_label,
    }
}

/// The listing of `--verbose` is indented by two spaces for each suite, and ends at a blank line.
fn add_results(section: &str, file: &str, collector: &mut Collector) {
    let result = pattern!(r"^(✓|√|✕|×|○ skipped|✎ todo) (.*?)(?: \([0-9.]+ ?m?s\))?$");
    let mut suites = SuiteStack::default();
    for line in section.lines().skip(1).take_while(|line| line.starts_with("  ") && !line.starts_with("  ● ")) {
        let text = line.trim_start_matches(' ');
        let depth = (line.len() - text.len()) / 2 - 1;
        let Some(captures) = result.captures(text) else {
            suites.enter(depth, text);
            continue;
        };
        let status = match &captures[1] {
            "✓" | "√" => Status::Passed,
            "✕" | "×" => Status::Failed,
            _ => Status::Skipped,
        };
        collector.add_result(suites.build_path(file, depth, &captures[2]), status);
    }
}

/// Returns `(title, lines)` for each `● title` block.
fn split_failures(section: &str) -> Vec<(&str, Vec<&str>)> {
    let mut failures: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in section.lines().take_while(|line| !line.starts_with("Test Suites:")) {
        if let Some(title) = line.strip_prefix("  ● ") {
            failures.push((title, Vec::new()));
        } else if let Some((_, lines)) = failures.last_mut() {
            lines.push(line);
        }
    }
    failures
        .retain(|(title, _)| *title != "Console" && !title.trim_start().starts_with("Cannot log after tests are done"));
    failures
}

//! AVA. A test's id is its title, after the prefix that AVA derives from the file if there are several files.

use agent_core::pattern;

use super::stack::{locate_frame, parse_error};
use crate::command::Arguments;
use crate::report::{RunnerOutput, RunnerReport, parse_count};
use crate::toolchain::{Runner, SelectedTest};
use crate::{Counts, FailureCause, TestCase, TestFailure, TestOutcome};

pub(super) struct Ava;

impl Runner for Ava {
    fn name(&self) -> &'static str {
        "ava"
    }

    fn match_command(&self, program: &str, _arguments: &[&str]) -> Option<usize> {
        (program == "ava").then_some(0)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^  ─\n\n  \d+ tests? (passed|failed)").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        let (listing, details) = output.text.split_once("\n  ─\n").unwrap_or((output.text, ""));
        let mut report = RunnerReport::default();
        let result =
            pattern!(r"(?m)^  (✔ \[expected fail\]|✔|✘ \[fail\]:|- \[skip\]|- \[todo\]) (.*?)(?: \([0-9.]+m?s\))?$");
        let blocks: Vec<&str> = details.split("\n\n\n\n").map(|block| block.trim_start_matches('\n')).collect();
        for captures in result.captures_iter(listing) {
            let mut title = &captures[2];
            let outcome = match &captures[1] {
                "✔" => TestOutcome::Passed,
                "✘ [fail]:" => {
                    let block = find_failure_block(&blocks, title).unwrap_or_default();
                    title = block.lines().next().map_or(title, str::trim);
                    TestOutcome::Failed(parse_failure(block, output))
                }
                _ => TestOutcome::Skipped,
            };
            let (file, name) = title.rsplit_once(" › ").unwrap_or(("", title));
            report.add_case(title, TestCase::new(name, file, outcome));
        }
        for captures in pattern!(r"(?m)^  Uncaught exception in (.+)\n((?:.*\n){0,30})").captures_iter(listing) {
            let failure = parse_error(captures[2].lines().skip_while(|line| !is_error_line(line)), output);
            report.add_load_failure(&output.resolve_path(&captures[1]), failure);
        }

        let mut counts = sum_counts(details);
        if let Some(counts) = &mut counts {
            // AVA omits the number of passed tests if a test failed.
            counts.passed = counts.passed.max(report.count_cases().passed);
        }
        if counts.is_none() && report.tests.cases.is_empty() {
            return None;
        }
        report.stopped_early =
            pattern!(r"`--fail-fast` is on|remained pending|Timed out while running").is_match(output.text);
        report.has_unattributed_error = pattern!(r"(?m)^  \d+ (unhandled rejection|hooks? failed)").is_match(details);
        report.finish(counts);
        Some(report)
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--tap", "-t"]);
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--fail-fast"]);
        arguments.ensure_flag("--no-fail-fast");
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--no-fail-fast"]);
        arguments.push("--fail-fast");
    }

    /// Selects by title, since the prefix of a title depends on which files run.
    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        if tests.iter().any(|test| test.is_whole_file() || test.case.name.starts_with('!')) {
            return false;
        }
        arguments.remove_options(&["--match", "-m"]);
        for test in tests {
            arguments.push(&format!("--match={}", test.case.name));
        }
        true
    }
}

/// `label` is a title that may be followed by a message, so this takes the block with the longest matching title.
fn find_failure_block<'a>(blocks: &[&'a str], label: &str) -> Option<&'a str> {
    let get_title = |block: &'a str| block.lines().next().unwrap_or_default().trim();
    let matches_label = |block: &&'a str| {
        label.strip_prefix(get_title(block)).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    blocks.iter().copied().filter(matches_label).max_by_key(|block| get_title(block).len())
}

fn parse_failure(block: &str, output: &RunnerOutput) -> TestFailure {
    let lines = block.lines().skip(1).take_while(|line| *line != "  ─");
    if pattern!(r"(?m)^  (Error thrown in test|Rejected promise returned by test)").is_match(block) {
        let mut failure = parse_error(lines.skip_while(|line| !is_error_line(line)), output);
        if failure.cause == FailureCause::Unknown {
            failure.cause = FailureCause::Exception;
        }
        return failure;
    }
    let mut failure = parse_error(lines.filter(|line| !pattern!(r"^ +(\d+:|\S+:\d+$)").is_match(line)), output);
    failure.cause = match failure.cause {
        _ if block.contains("Test timeout exceeded") => FailureCause::Timeout,
        FailureCause::Unknown => FailureCause::Unknown,
        _ => FailureCause::Assertion,
    };
    if let Some(location) = pattern!(r"(?m)^  \S+:\d+$").find(block) {
        locate_frame(&mut failure, &format!("{}:1", location.as_str()), output);
    }
    failure
}

fn is_error_line(line: &str) -> bool {
    pattern!(r"^  \w*Error( \[\w+\])?: ").is_match(line)
}

fn sum_counts(text: &str) -> Option<Counts> {
    let mut total: Option<Counts> = None;
    let summary =
        pattern!(r"(?m)^  (\d+) (?:tests? )?(passed|failed|skipped|todo|known failures?|uncaught exceptions?)$");
    for captures in summary.captures_iter(text) {
        let counts = total.get_or_insert_default();
        let count = parse_count(&captures[1]);
        match &captures[2] {
            "passed" => counts.passed += count,
            "failed" | "uncaught exception" | "uncaught exceptions" => counts.failed += count,
            _ => counts.skipped += count,
        }
    }
    total
}

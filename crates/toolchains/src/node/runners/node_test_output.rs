//! The output of `node:test`: the lines of `reporter.mjs`, else the spec or TAP reporter, which name no files.

use std::collections::{HashMap, VecDeque};

use agent_core::pattern;
use serde::Deserialize;

use super::collector::{SuiteStack, TestPath};
use super::stack::{locate_frame, parse_error};
use super::tap::{NestedResult, add_nested_results, parse_tap_results, sum_counts};
use crate::report::{RunnerOutput, RunnerReport};
use crate::{FailureCause, TestFailure, TestOutcome};

#[derive(Deserialize)]
struct ReporterLine {
    file: String,
    titles: Vec<String>,
    is_suite: bool,
    is_skipped: bool,
    failure_type: Option<String>,
    #[serde(default)]
    error: String,
}

pub(super) fn parse_output(output: &RunnerOutput) -> Option<RunnerReport> {
    let counts = sum_counts(output.text);
    let mut results = parse_reporter_lines(output);
    let has_reporter_lines = !results.is_empty();
    if !has_reporter_lines {
        let is_tap = pattern!(r"(?m)^(TAP version \d+|# pass +\d+)$").is_match(output.text);
        results = if is_tap { parse_tap_results(output) } else { parse_spec_results(output) };
    }
    if results.is_empty() && counts.is_none() {
        return None;
    }

    let mut report = RunnerReport::default();
    let mut test_results = Vec::new();
    for result in results {
        let Some(file) = get_reported_file(&result.path, output) else {
            test_results.push(result);
            continue;
        };
        if let TestOutcome::Failed(mut failure) = result.outcome {
            if failure.message.is_empty() || failure.message == "'test failed'" {
                failure = parse_uncaught_error(output.text, output);
            }
            report.add_load_failure(&file, failure);
        } else {
            // Node reports a file that exits before any of its tests has run as one test that passed.
            report.tests.is_unfinished |= declares_tests(&output.files.read_lossy(&file));
            report.add_case(&file, crate::TestCase::new(&file, &file, result.outcome));
        }
    }
    add_nested_results(test_results, &mut report);
    // Node's own counts omit a suite whose hook failed.
    let counts = if has_reporter_lines && counts.is_some() { Some(report.count_cases()) } else { counts };
    report.finish(counts);
    Some(report)
}

/// The file, if the result is that of a whole file and not of a test in it.
fn get_reported_file(path: &TestPath, output: &RunnerOutput) -> Option<String> {
    let [title] = &path.titles[..] else { return None };
    let file = output.resolve_path(title);
    let is_file = if path.file.is_empty() { pattern!(r"^\S+\.[cm]?[jt]s$").is_match(title) } else { file == path.file };
    is_file.then_some(file)
}

fn declares_tests(source: &str) -> bool {
    source.contains("node:test") && pattern!(r"(?m)^\s*(test|it)\(").is_match(source)
}

fn parse_reporter_lines(output: &RunnerOutput) -> Vec<NestedResult> {
    let mut results = Vec::new();
    for captures in pattern!(r"::git-agent-test (\{.*)").captures_iter(output.text) {
        let Ok(line) = serde_json::from_str::<ReporterLine>(&captures[1]) else { continue };
        let path = TestPath { file: output.resolve_path(&line.file), titles: line.titles };
        let outcome = match line.failure_type.as_deref() {
            _ if line.is_skipped => TestOutcome::Skipped,
            None | Some("subtestsFailed") if line.is_suite => continue,
            None => TestOutcome::Passed,
            Some("subtestsFailed" | "cancelledByParent") => {
                TestOutcome::Failed(TestFailure { message: line.error, ..TestFailure::default() })
            }
            Some(_) if get_reported_file(&path, output).is_some() => {
                TestOutcome::Failed(parse_uncaught_error(&line.error, output))
            }
            Some(failure_type) => {
                let mut failure = parse_error(line.error.lines(), output);
                if failure_type == "testTimeoutFailure" {
                    failure.cause = FailureCause::Timeout;
                }
                TestOutcome::Failed(failure)
            }
        };
        results.push(NestedResult { path, outcome });
    }
    results
}

/// Skips the source snippet that Node prints above an uncaught error.
fn parse_uncaught_error(text: &str, output: &RunnerOutput) -> TestFailure {
    let start = pattern!(r"(?m)^\w*Error\b").find(text).map_or(text.len(), |found| found.start());
    parse_error(text[start..].lines(), output)
}

fn parse_spec_results(output: &RunnerOutput) -> Vec<NestedResult> {
    let result_line = pattern!(r"^( *)([✔✖﹣⚠▶]) (.*?)( \([0-9.]+ms\))?( # .*)?$");
    let (listing, details) = output.text.split_once("✖ failing tests:").unwrap_or((output.text, ""));

    // The details name a test by its title alone, in the order of the listing.
    let mut failures: HashMap<String, VecDeque<TestFailure>> = HashMap::new();
    for block in pattern!(r"(?m)^test at ").split(details) {
        let mut lines = block.lines();
        let location = lines.next().unwrap_or_default();
        let Some(captures) = lines.next().and_then(|line| result_line.captures(line)) else { continue };
        let mut failure = parse_error(lines, output);
        locate_frame(&mut failure, location, output);
        failures.entry(captures[3].to_owned()).or_default().push_back(failure);
    }

    let mut results = Vec::new();
    let mut suites = SuiteStack::default();
    for captures in listing.lines().filter_map(|line| result_line.captures(line)) {
        let depth = captures[1].len() / 2;
        let title = &captures[3];
        let outcome = match &captures[2] {
            "▶" if captures.get(4).is_none() => {
                suites.enter(depth, title);
                continue;
            }
            _ if captures.get(5).is_some() => TestOutcome::Skipped,
            _ if captures.get(4).is_none() => continue,
            "✔" => TestOutcome::Passed,
            "✖" => TestOutcome::Failed(failures.get_mut(title).and_then(VecDeque::pop_front).unwrap_or_default()),
            _ => continue,
        };
        results.push(NestedResult { path: suites.build_path("", depth, title), outcome });
    }
    results
}

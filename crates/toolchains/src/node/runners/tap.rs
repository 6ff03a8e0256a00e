//! The Test Anything Protocol, as `tape`, `tap` and `node:test` print it. It names no files.

use std::collections::HashMap;

use agent_core::pattern;

use super::collector::{SuiteStack, TestPath};
use super::stack::locate_frame;
use crate::command::Arguments;
use crate::report::cause::classify_exception;
use crate::report::{RunnerOutput, RunnerReport, parse_count};
use crate::toolchain::Runner;
use crate::{Counts, FailureCause, TestFailure, TestOutcome};

pub(super) struct Tap;

/// A subtest comes before its parent.
pub(super) struct NestedResult {
    pub path: TestPath,
    pub outcome: TestOutcome,
}

impl Runner for Tap {
    fn name(&self) -> &'static str {
        "tap"
    }

    fn match_command(&self, program: &str, _arguments: &[&str]) -> Option<usize> {
        matches!(program, "tape" | "tap").then_some(0)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^TAP version \d+$").is_match(text) && !super::node_test::NodeTest.has_signature(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        let results = parse_tap_results(output);
        let has_plan = pattern!(r"(?m)^1\.\.\d+").is_match(output.text);
        if results.is_empty() && !has_plan {
            return None;
        }
        let mut report = RunnerReport::default();
        add_nested_results(results, &mut report);
        report.stopped_early = pattern!(r"(?m)^\s*Bail out!").is_match(output.text);
        report.finish(has_plan.then(|| report.count_cases()));
        Some(report)
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--bail", "-b"]);
    }
}

/// Sums the `# pass 3` or `ℹ pass 3` lines. `None` if there are none.
pub(super) fn sum_counts(text: &str) -> Option<Counts> {
    let mut total: Option<Counts> = None;
    for captures in pattern!(r"(?m)^[#ℹ] (pass|fail|cancelled|skipped|todo) +(\d+)$").captures_iter(text) {
        let counts = total.get_or_insert_default();
        let count = parse_count(&captures[2]);
        match &captures[1] {
            "pass" => counts.passed += count,
            "fail" | "cancelled" => counts.failed += count,
            _ => counts.skipped += count,
        }
    }
    total
}

/// A parent that fails only through its subtests takes their cause.
pub(super) fn add_nested_results(results: Vec<NestedResult>, report: &mut RunnerReport) {
    let mut subtest_causes: HashMap<TestPath, FailureCause> = HashMap::new();
    for NestedResult { path, mut outcome } in results {
        if let TestOutcome::Failed(failure) = &mut outcome {
            if failure.cause == FailureCause::Unknown {
                failure.cause = subtest_causes.remove(&path).unwrap_or_default();
            }
            let mut parent = path.clone();
            parent.titles.pop();
            let parent_cause = subtest_causes.entry(parent).or_default();
            *parent_cause = failure.cause.min(*parent_cause);
        }
        path.add_to(report, outcome);
    }
}

pub(super) fn parse_tap_results(output: &RunnerOutput) -> Vec<NestedResult> {
    let test_point = pattern!(r"^( *)(not )?ok \d+(?: (- )?(.*?))??( # (?i:SKIP|TODO).*| # time=.*)?$");
    let mut results: Vec<NestedResult> = Vec::new();
    let mut suites = SuiteStack::default();
    // tape prints the title of a test as a comment, and then one line for each assertion.
    let mut tape_title: Option<&str> = None;
    let mut is_tape_test_open = false;
    let mut lines = output.text.lines().peekable();
    while let Some(line) = lines.next() {
        if let Some(captures) = pattern!(r"^( *)# Subtest: (.*)").captures(line) {
            suites.enter(captures[1].len() / 4, &captures[2]);
        } else if let Some(comment) = line.strip_prefix("# ") {
            tape_title = Some(comment);
            is_tape_test_open = false;
        }
        let Some(captures) = test_point.captures(line) else { continue };

        let mut yaml_lines = Vec::new();
        if lines.next_if(|next| next.trim() == "---").is_some() {
            let terminator = format!("{}  ...", &captures[1]);
            yaml_lines.extend(lines.by_ref().take_while(|next| *next != terminator));
        }
        let is_skipped = captures.get(5).is_some_and(|directive| !directive.as_str().starts_with(" # time="));
        let outcome = match captures.get(2) {
            _ if is_skipped => TestOutcome::Skipped,
            Some(_) => TestOutcome::Failed(parse_yaml_failure(&yaml_lines, output)),
            None => TestOutcome::Passed,
        };
        let is_suite = yaml_lines.iter().any(|line| line.trim() == "type: 'suite'");
        let has_own_failure =
            matches!(&outcome, TestOutcome::Failed(failure) if failure.cause != FailureCause::Unknown);
        if is_suite && !has_own_failure {
            continue;
        }

        match (tape_title, captures.get(3), results.last_mut()) {
            (Some(_), None, Some(open_test)) if is_tape_test_open => {
                if !matches!(open_test.outcome, TestOutcome::Failed(_)) && !is_skipped {
                    open_test.outcome = outcome;
                }
            }
            (Some(title), None, _) => {
                results.push(NestedResult { path: TestPath::new("", [title]), outcome });
                is_tape_test_open = true;
            }
            _ => {
                let title = captures.get(4).map_or("", |title| title.as_str());
                results.push(NestedResult { path: suites.build_path("", captures[1].len() / 4, title), outcome });
            }
        }
    }
    results
}

fn parse_yaml_failure(lines: &[&str], output: &RunnerOutput) -> TestFailure {
    let mut failure = TestFailure::default();
    let mut fields: HashMap<&str, &str> = HashMap::new();
    let indent_of = |line: &str| line.len() - line.trim_start().len();
    let field_indent = lines.first().map_or(0, |line| indent_of(line));
    let mut key = "";
    for line in lines {
        let mut value = line.trim();
        if indent_of(line) == field_indent
            && let Some((name, rest)) = value.split_once(':')
        {
            key = name;
            value = rest.trim().trim_start_matches("|-").trim_matches(['\'', '"']);
            fields.insert(key, value);
        }
        match key {
            "error" | "message" | "diff" => failure.append_line(value),
            "expected" | "actual" if !fields.contains_key("error") => failure.append_line(line),
            "stack" | "at" => locate_frame(&mut failure, value, output),
            _ => {}
        }
    }
    locate_frame(&mut failure, fields.get("location").copied().unwrap_or_default(), output);

    let get_field = |name: &str| fields.get(name).copied().unwrap_or_default();
    let error_name = [get_field("name"), get_field("type")].into_iter().find(|name| name.ends_with("Error"));
    failure.cause = match (get_field("failureType"), error_name) {
        ("subtestsFailed" | "cancelledByParent", _) => FailureCause::Unknown,
        ("testTimeoutFailure", _) => FailureCause::Timeout,
        (_, Some(name)) => classify_exception(&format!("{name}: {}", failure.message)),
        _ if get_field("operator") == "error" => FailureCause::Exception,
        _ if ["operator", "diff", "compare"].iter().any(|name| fields.contains_key(name)) => FailureCause::Assertion,
        ("", None) => FailureCause::Unknown,
        (_, None) => FailureCause::Exception,
    };
    failure
}

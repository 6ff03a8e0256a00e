//! Gradle's `test` task. Its JUnit files name every test; its text output, which is read without them, names only
//! failures, as `Class > method()`.

use agent_core::pattern;

use crate::command::Arguments;
use crate::report::cause::{classify_exception, has_compile_error};
use crate::report::junit::strip_parameters;
use crate::report::{RunnerOutput, RunnerReport, parse_count};
use crate::toolchain::{Runner, SelectedTest};
use crate::{Counts, TestCase, TestFailure, TestOutcome};

pub(super) struct GradleTest;

impl Runner for GradleTest {
    fn name(&self) -> &'static str {
        "gradle"
    }

    fn match_command(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        let has_test_task = arguments.iter().any(|word| is_test_task(word) || ["check", "build"].contains(word));
        let excludes_tests = arguments.windows(2).any(|pair| matches!(pair, ["-x" | "--exclude-task", "test"]));
        (matches!(program, "gradle" | "gradlew") && has_test_task && !excludes_tests).then_some(0)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^\d+ tests? completed, \d+ failed").is_match(text) && text.contains("> Task :")
    }

    /// Gradle prints counts only if a test fails.
    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        let mut counts: Option<Counts> = None;
        let totals = pattern!(r"(?m)^(\d+) tests? completed, (\d+) failed(?:, (\d+) skipped)?");
        for captures in totals.captures_iter(output.text) {
            let failed = parse_count(&captures[2]);
            let skipped = captures.get(3).map_or(0, |count| parse_count(count.as_str()));
            let passed = parse_count(&captures[1]).saturating_sub(failed + skipped);
            *counts.get_or_insert_default() += Counts { passed, failed, skipped };
        }

        let mut report = RunnerReport::default();
        let failed_test = pattern!(r"(?m)^((\S.*?) > (?:.* > )?(.+)) FAILED\n\s+(.*?)(?: at (\S+):(\d+))?$");
        for captures in failed_test.captures_iter(output.text) {
            let mut failure = TestFailure { cause: classify_exception(&captures[4]), ..TestFailure::default() };
            failure.append_line(&captures[4]);
            if let Some(path) = captures.get(5) {
                failure.set_location(path.as_str().to_owned(), &captures[6]);
            }
            let case = TestCase::new(strip_parameters(&captures[3]), &captures[2], TestOutcome::Failed(failure));
            report.add_case(&captures[1], case);
        }
        if counts.is_none() && !report.has_failures() {
            return None;
        }
        report.finish(counts);
        report.stopped_early = has_compile_error(output.text);
        Some(report)
    }

    fn get_junit_glob(&self) -> Option<&'static str> {
        Some("**/build/test-results/**/TEST-*.xml")
    }

    fn may_stop_silently(&self, arguments: Option<&Arguments>) -> bool {
        arguments
            .is_none_or(|arguments| arguments.has_option(&["--fail-fast"]) || !arguments.has_option(&["--continue"]))
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--fail-fast"]);
        arguments.ensure_flag("--continue");
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--continue"]);
        if let Some(index) = find_test_task(arguments) {
            arguments.insert(index + 1, "--fail-fast");
        }
    }

    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        arguments.remove_options(&["--tests"]);
        let Some(index) = find_test_task(arguments) else { return false };
        for test in tests {
            arguments.insert(index + 1, &format!("--tests={}*", test.case.file));
        }
        true
    }
}

/// A task's options must follow its name.
fn find_test_task(arguments: &Arguments) -> Option<usize> {
    arguments.list_values().position(is_test_task)
}

fn is_test_task(word: &str) -> bool {
    word == "test" || word.ends_with(":test")
}

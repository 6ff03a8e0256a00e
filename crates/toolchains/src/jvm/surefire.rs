//! Maven Surefire. Its JUnit files name every test; its text output, which is read without them, names only failures.

use agent_core::pattern;

use crate::command::Arguments;
use crate::report::cause::classify_exception;
use crate::report::junit::{get_outer_class, locate_jvm_failure, strip_parameters};
use crate::report::{RunnerOutput, RunnerReport, parse_count};
use crate::toolchain::{Runner, SelectedTest};
use crate::{Counts, TestCase, TestFailure, TestOutcome};

const SKIP_AFTER_FAILURES: &str = "-Dsurefire.skipAfterFailureCount";

pub(super) struct Surefire;

impl Runner for Surefire {
    fn name(&self) -> &'static str {
        "surefire"
    }

    fn match_command(&self, program: &str, arguments: &[&str]) -> Option<usize> {
        let has_test_phase = arguments.iter().any(|word| ["test", "verify", "package", "install"].contains(word));
        let skips_tests =
            arguments.iter().any(|word| pattern!(r"^-D(skipTests|maven\.test\.skip)(=true)?$").is_match(word));
        (matches!(program, "mvn" | "mvnw") && has_test_phase && !skips_tests).then_some(0)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^\[\w+\] Tests run: \d+, Failures: \d+, Errors: \d+, Skipped: \d+").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        let counts = sum_module_counts(output.text)?;
        let mut report = RunnerReport::default();
        add_failures(output.text, &mut report);
        if counts.failed == 0 {
            // These failed once and passed when they were run again.
            report.tests.cases.clear();
        }
        report.finish(Some(counts));
        report.stopped_early =
            pattern!(r"(?m)^\[INFO\] .* SKIPPED$|COMPILATION ERROR|The forked VM terminated").is_match(output.text);
        Some(report)
    }

    fn get_junit_glob(&self) -> Option<&'static str> {
        Some("**/target/*-reports/TEST-*.xml")
    }

    fn may_stop_silently(&self, arguments: Option<&Arguments>) -> bool {
        arguments.is_some_and(|arguments| arguments.has_option(&[SKIP_AFTER_FAILURES]))
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        // The list of modules that were skipped is not printed in quiet mode.
        arguments.remove_flags(&["-q", "--quiet"]);
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["-ff", "--fail-fast", "-fae", SKIP_AFTER_FAILURES]);
        arguments.ensure_flag("--fail-at-end");
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["--fail-at-end"]);
        arguments.push(&format!("{SKIP_AFTER_FAILURES}=1"));
    }

    fn disable_coverage(&self, arguments: &mut Arguments) {
        // `jacoco.skip` would leave `argLine` undefined.
        arguments.push("-Djacoco.haltOnFailure=false");
    }

    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        let mut classes: Vec<String> = tests.iter().map(|test| format!("{}*", test.case.file)).collect();
        classes.sort();
        classes.dedup();
        arguments.remove_flags(&["-Dtest"]);
        arguments.push(&format!("-Dtest={}", classes.join(",")));
        arguments.push("-Dsurefire.failIfNoSpecifiedTests=false");
        arguments.push("-DfailIfNoTests=false");
        true
    }
}

/// `None` if no module printed its totals.
fn sum_module_counts(text: &str) -> Option<Counts> {
    let totals = pattern!(
        r"(?m)^(?:\[\w+\] )?Tests run: (\d+), Failures: (\d+), Errors: (\d+), Skipped: (\d+)(?:, Flakes: \d+)?$"
    );
    let mut counts: Option<Counts> = None;
    for captures in totals.captures_iter(text) {
        let failed = parse_count(&captures[2]) + parse_count(&captures[3]);
        let skipped = parse_count(&captures[4]);
        let passed = parse_count(&captures[1]).saturating_sub(failed + skipped);
        *counts.get_or_insert_default() += Counts { passed, failed, skipped };
    }
    counts
}

fn add_failures(text: &str, report: &mut RunnerReport) {
    // Surefire 3 prints `package.Class.method -- Time elapsed`, and Surefire 2 `method(package.Class)  Time elapsed`.
    let header = pattern!(
        r"(?m)^(?:\[ERROR\] )?(?:([^\s(]+)\(([\w$]+\.[\w.$]+)\)|([\w.$]+)\.([\w$]+(?:[(\[{].*?)?)) +(?:-- )?Time elapsed: .* <<< (?:FAILURE|ERROR)!\n((?:[^\[\n].*\n)*)"
    );
    let flaky_section = pattern!(r"(?s)\] Flakes: *\n(.*?)Tests run: ");
    let flaky_tests: String = flaky_section.captures_iter(text).map(|captures| captures[1].to_owned()).collect();
    for captures in header.captures_iter(text) {
        let class_name = captures.get(2).or(captures.get(3)).map_or("", |name| name.as_str());
        let method = captures.get(1).or(captures.get(4)).map_or("", |name| name.as_str());
        let id = format!("{class_name}.{method}");
        if report.tests.cases.contains_key(&id) || flaky_tests.split([' ', '(', '\n']).any(|word| word == id) {
            continue;
        }
        let stack_trace = &captures[5];
        let outer_class = get_outer_class(class_name);
        let cause = classify_exception(stack_trace.lines().next().unwrap_or_default());
        let mut failure = TestFailure { cause, ..TestFailure::default() };
        for line in stack_trace.lines().take_while(|line| !line.starts_with("\tat ")) {
            failure.append_line(line);
        }
        locate_jvm_failure(&mut failure, stack_trace, outer_class);
        report.add_case(&id, TestCase::new(strip_parameters(method), outer_class, TestOutcome::Failed(failure)));
    }
    if report.has_failures() {
        return;
    }

    // The closing summary has neither packages nor exception types.
    for captures in pattern!(r"(?m)^\[ERROR\]   ([\w$]+)(?:>[\w$]+)?\.(\w+)(?::(\d+))?\S* (.*)$").captures_iter(text) {
        let outer_class = get_outer_class(&captures[1]);
        let mut failure = TestFailure::default();
        failure.set_location(format!("{outer_class}.java"), captures.get(3).map_or("", |line| line.as_str()));
        failure.append_line(&captures[4]);
        let case = TestCase::new(&captures[2], outer_class, TestOutcome::Failed(failure));
        report.add_case(&format!("{}.{}", &captures[1], &captures[2]), case);
    }
}

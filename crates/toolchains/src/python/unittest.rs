//! `python -m unittest`. A test's id is `module.Class.method`. A failed subtest is a case of its own,
//! `module.Class.method (i=1)`, and also fails its test.

use std::collections::{BTreeMap, BTreeSet};

use agent_core::pattern;

use super::{is_project_path, remove_addresses, remove_short_flag};
use crate::command::Arguments;
use crate::paths::join_path;
use crate::report::cause::classify_exception;
use crate::report::{RunnerOutput, RunnerReport, parse_count};
use crate::toolchain::{Runner, SelectedTest};
use crate::{Counts, FailureCause, TestCase, TestFailure, TestOutcome};

const FAILED_IMPORT_CLASS: &str = "unittest.loader._FailedTest.";
const FIXTURE_METHODS: [&str; 4] = ["setUpClass", "tearDownClass", "setUpModule", "tearDownModule"];

pub(super) struct Unittest;

impl Runner for Unittest {
    fn name(&self) -> &'static str {
        "unittest"
    }

    fn match_command(&self, program: &str, _arguments: &[&str]) -> Option<usize> {
        (program == "unittest").then_some(0)
    }

    fn has_signature(&self, text: &str) -> bool {
        pattern!(r"(?m)^-{70}\nRan \d+ tests? in [0-9.]+s$").is_match(text)
    }

    fn parse_output(&self, output: &RunnerOutput) -> Option<RunnerReport> {
        let ending = pattern!(r"(?m)^Ran (\d+) tests? in .*\n+(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?$");
        let mut report = RunnerReport::default();
        let mut counts: Option<Counts> = None;
        let mut start = 0;
        for captures in ending.captures_iter(output.text) {
            let run = Run::parse(&output.text[start..captures.get_match().start()], output);
            let details = captures.get(2).map_or("", |details| details.as_str());
            *counts.get_or_insert_default() += run.count_tests(parse_count(&captures[1]), details);
            run.add_cases(Some(TestOutcome::Passed), output, &mut report);
            start = captures.get_match().end();
        }
        if counts.is_none() {
            let run = Run::parse(output.text, output);
            if run.outcomes.is_empty() {
                return None;
            }
            run.add_cases(None, output, &mut report);
        }
        report.finish(counts);
        Some(report)
    }

    fn may_stop_silently(&self, arguments: Option<&Arguments>) -> bool {
        let is_fail_fast = |value: &str| pattern!(r"^(-[vqbc]*f[vqbc]*|--failfast)$").is_match(value);
        arguments.is_none_or(|arguments| arguments.list_values().any(is_fail_fast))
    }

    fn name_each_test(&self, arguments: &mut Arguments) {
        arguments.remove_flags(&["-q", "--quiet"]);
        arguments.ensure_flag("-v");
    }

    fn disable_fail_fast(&self, arguments: &mut Arguments) {
        remove_short_flag(arguments, 'f', "vqbc");
        arguments.remove_flags(&["--failfast"]);
    }

    fn enable_fail_fast(&self, arguments: &mut Arguments) {
        arguments.push("-f");
    }

    fn select_tests(&self, arguments: &mut Arguments, tests: &[SelectedTest]) -> bool {
        arguments.remove_options(&["-k"]);
        let mut name_patterns = BTreeSet::new();
        for test in tests {
            let id = test.id.split(' ').next().unwrap_or(test.id);
            let is_import_failure = test.case.name == id;
            let name_pattern = match id.rsplit_once('.') {
                _ if is_import_failure => format!("*{id}.*"),
                Some((owner, method)) if FIXTURE_METHODS.contains(&method) => format!("*{owner}.*"),
                _ => format!("*{id}"),
            };
            name_patterns.insert(name_pattern);
        }
        for name_pattern in name_patterns {
            arguments.push("-k");
            arguments.push(&name_pattern);
        }
        true
    }
}

/// The output of one run, up to its `Ran 3 tests` line.
#[derive(Default)]
struct Run {
    /// `None` for a test that started and whose status was not found.
    outcomes: BTreeMap<String, Option<TestOutcome>>,
}

impl Run {
    fn parse(text: &str, output: &RunnerOutput) -> Self {
        let mut run = Self::default();
        let mut sections = pattern!(r"(?m)^={70}\n").split(text);
        run.parse_progress(sections.next().unwrap_or_default());
        for section in sections {
            run.parse_failure(section, output);
        }
        run
    }

    /// A docstring or a test's own output can come between its name and its status.
    fn parse_progress(&mut self, text: &str) {
        let header = pattern!(r"(?m)(?:^|\.\.\. )([\w.]+) \(([\w.]+\.\w+)\)|^(\w+) \((\w+)\)(?: \.\.\. |\nDoctest: )");
        let status =
            pattern!(r"(?m)^(?:\S.* \.\.\. | \.\.\. )?(ok|FAIL|ERROR|skipped .*|expected failure|unexpected success)$");
        let headers: Vec<regex::Captures> = header.captures_iter(text).collect();
        for (index, captures) in headers.iter().enumerate() {
            let end = headers.get(index + 1).map_or(text.len(), |next| next.get_match().start());
            let last_status = status.captures_iter(&text[captures.get_match().end()..end]).last();
            let outcome = last_status.map(|status| match &status[1] {
                "ok" => TestOutcome::Passed,
                "FAIL" | "ERROR" | "unexpected success" => TestOutcome::Failed(TestFailure::default()),
                _ => TestOutcome::Skipped,
            });
            let (_, [method, owner]) = captures.extract();
            self.outcomes.insert(build_id(method, owner), outcome);
        }
    }

    fn parse_failure(&mut self, section: &str, output: &RunnerOutput) {
        let header = pattern!(r"^(FAIL|ERROR|UNEXPECTED SUCCESS): ([\w.]+) \(([\w.]+)\)(.*)");
        let Some(captures) = header.captures(section) else { return };
        let id = build_id(&captures[2], &captures[3]);
        let mut failure = parse_traceback(section, output);
        if id.starts_with(FAILED_IMPORT_CLASS) {
            failure.cause = FailureCause::Load;
        } else if &captures[1] == "FAIL" {
            failure.cause = FailureCause::Assertion;
        }
        if !captures[4].is_empty() {
            let subtest_id = format!("{id}{}", remove_addresses(&captures[4]));
            self.outcomes.insert(subtest_id, Some(TestOutcome::Failed(failure.clone())));
        }
        let outcome = self.outcomes.entry(id).or_default();
        if !matches!(outcome, Some(TestOutcome::Failed(known)) if known.cause != FailureCause::Unknown) {
            *outcome = Some(TestOutcome::Failed(failure));
        }
    }

    /// `details` is like `failures=1, skipped=2`. It counts subtests and fixtures, which `run_count` does not.
    fn count_tests(&self, run_count: usize, details: &str) -> Counts {
        let mut counts = Counts::default();
        let mut reported_failure_count = 0;
        for captures in pattern!(r"([a-z][a-z ]*)=(\d+)").captures_iter(details) {
            match &captures[1] {
                "skipped" | "expected failures" => counts.skipped += parse_count(&captures[2]),
                _ => reported_failure_count += parse_count(&captures[2]),
            }
        }
        let failed_ids: Vec<&String> = self
            .outcomes
            .iter()
            .filter(|(_, outcome)| matches!(outcome, Some(TestOutcome::Failed(_))))
            .map(|(id, _)| id)
            .collect();
        let is_test = |id: &str| !id.contains(' ') && !FIXTURE_METHODS.iter().any(|method| id.ends_with(method));
        let failed_test_count = failed_ids.iter().filter(|id| is_test(id)).count();
        // A test that also fails in `tearDown` is reported twice.
        counts.failed =
            if failed_ids.is_empty() { reported_failure_count } else { reported_failure_count.min(failed_ids.len()) };
        counts.passed = run_count.saturating_sub(failed_test_count + counts.skipped);
        counts
    }

    /// `default_outcome` is for the tests whose status was not found.
    fn add_cases(self, default_outcome: Option<TestOutcome>, output: &RunnerOutput, report: &mut RunnerReport) {
        let mut module_files: BTreeMap<String, String> = BTreeMap::new();
        for (id, outcome) in self.outcomes {
            let Some(outcome) = outcome.or_else(|| default_outcome.clone()) else { continue };
            if let Some(module) = id.strip_prefix(FAILED_IMPORT_CLASS) {
                report.add_case(module, TestCase::new(module, &find_module_file(module, output), outcome));
                continue;
            }
            let test_id = id.split(' ').next().unwrap_or(&id);
            let (owner, method) = test_id.rsplit_once('.').unwrap_or(("", test_id));
            let module = match owner.rsplit_once('.') {
                Some((module, _class)) if !method.ends_with("Module") => module,
                _ => owner,
            };
            let file = module_files.entry(module.to_owned()).or_insert_with(|| find_module_file(module, output));
            report.add_case(&id, TestCase::new(method, file, outcome));
        }
    }
}

/// Since Python 3.11, `owner` ends in the name of the method.
fn build_id(method: &str, owner: &str) -> String {
    if owner.ends_with(&format!(".{method}")) { owner.to_owned() } else { format!("{owner}.{method}") }
}

/// The path of `module`, or its name if it is not in a conventional directory.
fn find_module_file(module: &str, output: &RunnerOutput) -> String {
    let relative_path = format!("{}.py", module.replace('.', "/"));
    ["", "tests", "test", "src"]
        .iter()
        .map(|start_directory| join_path(&join_path(output.directory, start_directory), &relative_path))
        .find(|path| !output.files.read_lossy(path).is_empty())
        .unwrap_or_else(|| module.to_owned())
}

/// Reads the last traceback in `section`.
fn parse_traceback(section: &str, output: &RunnerOutput) -> TestFailure {
    let mut failure = TestFailure::default();
    let Some((_, traceback)) = section.rsplit_once("Traceback (most recent call last):\n") else {
        for line in section.lines().skip(1).filter(|line| !line.starts_with("-----")) {
            failure.append_line(line);
        }
        return failure;
    };
    for line in traceback.lines().take_while(|line| !pattern!(r"^(-{70}|Std(out|err):)$").is_match(line)) {
        if let Some(captures) = pattern!(r#"^  File "([^"]*)", line (\d+)"#).captures(line) {
            if is_project_path(&captures[1]) {
                failure.set_location(output.resolve_path(&captures[1]), &captures[2]);
            }
        } else if !failure.message.is_empty() {
            failure.append_line(line);
        } else if !line.starts_with(' ') {
            failure.cause = classify_exception(line);
            failure.append_line(line);
        }
    }
    failure
}

//! pytest's output. A failed subtest is a case of its own, `node-id (i=1)`, and also fails its test.

use std::collections::{BTreeMap, HashMap, VecDeque};

use agent_core::pattern;

use super::{is_project_path, remove_addresses};
use crate::paths::join_path;
use crate::report::cause::classify_exception;
use crate::report::{RunnerOutput, RunnerReport, parse_summary};
use crate::{Counts, FailureCause, TestCase, TestFailure, TestOutcome};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Progress,
    Details,
    Summary,
    Other,
}

struct Parser<'a> {
    output: &'a RunnerOutput<'a>,
    section: Section,
    /// By node id.
    outcomes: BTreeMap<String, TestOutcome>,
    /// By the title of their section. Tests of different files can have the same title.
    details: HashMap<String, VecDeque<TestFailure>>,
    current_title: Option<String>,
    is_in_exception: bool,
    /// What the short summary listed. One test can appear twice, such as with an error in its teardown.
    listed: Counts,
    report: RunnerReport,
}

pub(super) fn parse_output(output: &RunnerOutput) -> Option<RunnerReport> {
    let mut parser = Parser {
        output,
        section: Section::Progress,
        outcomes: BTreeMap::new(),
        details: HashMap::new(),
        current_title: None,
        is_in_exception: false,
        listed: Counts::default(),
        report: RunnerReport::default(),
    };
    let final_line = pattern!(r"^=* ?((\d+ [a-z]+(?: [a-z]+)?,? )+|no tests ran )in [0-9.]+ ?s");
    let mut counts: Option<Counts> = None;
    for line in output.text.lines() {
        if final_line.is_match(line) {
            *counts.get_or_insert_default() += parse_summary(line);
            parser.section = Section::Progress;
        } else {
            parser.parse_line(line);
        }
    }
    // `-qq` prints no counts.
    if counts.is_none() && output.text.contains("= short test summary info =") {
        counts = Some(parser.listed);
    }
    if counts.is_none() && !output.text.contains("= test session starts =") {
        return None;
    }
    Some(parser.finish(counts))
}

impl Parser<'_> {
    fn parse_line(&mut self, line: &str) {
        if let Some(captures) = pattern!(r"^={3,} (.*) ={3,}$").captures(line) {
            self.current_title = None;
            self.section = match &captures[1] {
                "test session starts" => Section::Progress,
                "FAILURES" | "ERRORS" => Section::Details,
                "short test summary info" => Section::Summary,
                _ => Section::Other,
            };
        } else if let Some(captures) = pattern!(r"^!+ (.*) !+$|^INTERNALERROR>").captures(line) {
            self.report.stopped_early = true;
            let reason = captures.get(1).map_or("", |reason| reason.as_str());
            self.report.tests.is_unfinished |= !pattern!(r"stopping after|during collection").is_match(reason);
        } else {
            match self.section {
                Section::Progress => self.parse_progress_line(line),
                Section::Details => self.parse_details_line(line),
                Section::Summary => self.parse_summary_line(line),
                Section::Other => {}
            }
        }
    }

    /// Only these lines name skipped tests, and the tests of a run that did not finish.
    fn parse_progress_line(&mut self, line: &str) {
        let serial = pattern!(
            r"^(?<id>[^\s:]+::[^\s\[]+(\[.*\])?)( <- \S+)? (?<status>PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b"
        );
        let parallel =
            pattern!(r"^\[gw\d+\] (\[.*?\] )?(?<status>PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS) (?<id>.*\S)");
        let Some(captures) = serial.captures(line).or_else(|| parallel.captures(line)) else { return };
        let outcome = match &captures["status"] {
            "PASSED" => TestOutcome::Passed,
            "FAILED" | "ERROR" => TestOutcome::Failed(TestFailure::default()),
            _ => TestOutcome::Skipped,
        };
        self.record_outcome(&captures["id"], outcome);
    }

    fn parse_details_line(&mut self, line: &str) {
        let heading = pattern!(r"^_+ (?:(ERROR) (?:collecting|at \w+ of) )?(?:\[doctest\] )?(_*[^_ ].*?) _+$");
        if let Some(captures) = heading.captures(line) {
            let title = build_details_key(captures.get(1).is_some(), &captures[2]);
            self.details.entry(title.clone()).or_default().push_back(TestFailure::default());
            self.current_title = Some(title);
            self.is_in_exception = false;
            return;
        }
        if pattern!(r"^-+ (Captured|coverage|generated)").is_match(line) {
            self.current_title = None;
        }
        let failure = self.current_title.as_ref().and_then(|title| self.details.get_mut(title)?.back_mut());
        let Some(failure) = failure else { return };

        let exception_line = line.strip_prefix("E ").or((line == "E").then_some(""));
        if let Some(text) = exception_line {
            // Of chained exceptions, the last one failed the test.
            if !self.is_in_exception {
                failure.cause = classify_exception(text);
                failure.message.clear();
            }
            failure.append_line(text);
        } else if let Some(captures) = pattern!(r"^([^\s:]+\.\w+):(\d+):( DocTestFailure)?").captures(line) {
            if is_project_path(&captures[1]) {
                failure.set_location(self.output.resolve_path(&captures[1]), &captures[2]);
            }
            if captures.get(3).is_some() {
                failure.cause = FailureCause::Assertion;
            }
        }
        self.is_in_exception = exception_line.is_some();
    }

    fn parse_summary_line(&mut self, line: &str) {
        let result = pattern!(r"^(PASSED|FAILED|ERROR|XFAIL|XPASS) (\S[^\[]*?(?:\[.*?\])?)(?: - (.*))?$");
        let failed_subtest =
            pattern!(r"^(?:([\[(].*) )?SUBFAIL(?:ED)?(.*?) ([^\s:]+::[^\s\[]+(?:\[.*?\])?)(?: - (.*))?$");
        let get_group = |captures: &regex::Captures, index| {
            captures.get(index).map_or(String::new(), |group: regex::Match| group.as_str().to_owned())
        };

        if let Some(captures) = failed_subtest.captures(line) {
            let node_id = &captures[3];
            let subtest_id = format!("{node_id} {}{}", get_group(&captures, 1), &captures[2]);
            let failure = self.take_failure(false, subtest_id.trim_end(), &get_group(&captures, 4));
            self.listed.failed += 1;
            self.record_outcome(&remove_addresses(subtest_id.trim_end()), TestOutcome::Failed(failure.clone()));
            self.record_outcome(node_id, TestOutcome::Failed(failure));
        } else if let Some(captures) = result.captures(line) {
            let node_id = &captures[2];
            match &captures[1] {
                "PASSED" => {
                    self.listed.passed += 1;
                    self.record_outcome(node_id, TestOutcome::Passed);
                }
                "XFAIL" | "XPASS" => {
                    // Before pytest 8, the reason follows the id without a separator.
                    let node_id =
                        if node_id.ends_with(']') { node_id } else { node_id.split(' ').next().unwrap_or(node_id) };
                    self.listed.skipped += 1;
                    self.record_outcome(node_id, TestOutcome::Skipped);
                }
                status => {
                    let failure = self.take_failure(status == "ERROR", node_id, &get_group(&captures, 3));
                    self.listed.failed += 1;
                    self.record_outcome(node_id, TestOutcome::Failed(failure));
                }
            }
        }
    }

    /// Falls back to `summary_message`, which pytest truncates, if no section has the details of `node_id`.
    fn take_failure(&mut self, is_error: bool, node_id: &str, summary_message: &str) -> TestFailure {
        let (path, test_path) = node_id.split_once("::").unwrap_or((node_id, node_id));
        let parameters_index = test_path.find(['[', ' ']).unwrap_or(test_path.len());
        let title = test_path[..parameters_index].replace("::", ".") + &test_path[parameters_index..];
        let details = self.details.get_mut(&build_details_key(is_error, &title)).and_then(VecDeque::pop_front);

        let mut failure = details.unwrap_or_default();
        if failure.message.is_empty() {
            failure.append_line(summary_message);
        }
        if failure.cause == FailureCause::Unknown && !summary_message.starts_with("contains ") {
            failure.cause = classify_exception(summary_message);
        }
        if !node_id.contains("::") {
            failure.cause = FailureCause::Load;
        }
        if failure.path.is_none() {
            failure.path = Some(join_path(self.output.directory, path));
        }
        failure
    }

    /// A failure replaces a pass, and the first failure with a cause stays.
    fn record_outcome(&mut self, node_id: &str, outcome: TestOutcome) {
        let is_final = match self.outcomes.get(node_id) {
            Some(TestOutcome::Failed(known)) => {
                known.cause != FailureCause::Unknown || !matches!(outcome, TestOutcome::Failed(_))
            }
            _ => false,
        };
        if !is_final {
            self.outcomes.insert(node_id.to_owned(), outcome);
        }
    }

    fn finish(self, counts: Option<Counts>) -> RunnerReport {
        let mut report = self.report;
        for (node_id, outcome) in self.outcomes {
            let (path, test_path) = node_id.split_once("::").unwrap_or((&node_id, ""));
            let file = join_path(self.output.directory, path);
            if test_path.is_empty() {
                report.add_case(&file, TestCase::new(&file, &file, outcome));
            } else {
                let without_parameters = test_path.split(['[', ' ']).next().unwrap_or(test_path);
                let name = without_parameters.rsplit("::").next().unwrap_or(without_parameters);
                report.add_case(&format!("{file}::{test_path}"), TestCase::new(name, &file, outcome));
            }
        }
        report.finish(counts);
        let tests = &mut report.tests;
        if !tests.is_unfinished {
            tests.names_all_passes |= self.listed.passed >= tests.counts.passed;
            tests.names_all_failures = self.listed.failed >= tests.counts.failed;
        }
        report
    }
}

fn build_details_key(is_error: bool, title: &str) -> String {
    if is_error { format!("ERROR {title}") } else { title.to_owned() }
}

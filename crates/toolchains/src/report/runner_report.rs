//! The input and the result of one runner's parser.

use std::collections::HashMap;

use agent_core::pattern;

use super::{Counts, FailureCause, TestCase, TestFailure, TestId, TestOutcome, TestReport};
use crate::ProjectFiles;
use crate::paths::resolve_printed_path;

const MAX_MESSAGE_LINE_COUNT: usize = 10;
const MAX_MESSAGE_BYTES: usize = 700;
const MAX_LINE_BYTES: usize = 300;

pub(crate) struct RunnerOutput<'a> {
    pub text: &'a str,
    /// The runner's working directory, relative to the project.
    pub directory: &'a str,
    pub files: &'a dyn ProjectFiles,
}

impl RunnerOutput<'_> {
    /// A path that the runner printed, relative to the project.
    pub fn resolve_path(&self, printed: &str) -> String {
        resolve_printed_path(self.directory, printed)
    }
}

#[derive(Default)]
pub(crate) struct RunnerReport {
    pub tests: TestReport,
    /// The output shows that some tests did not run.
    pub stopped_early: bool,
    /// The runner reported an error that belongs to no test.
    pub has_unattributed_error: bool,
    /// The output of compilers, if the runner keeps it apart from that of tests.
    pub compiler_output: String,
    use_counts: HashMap<TestId, usize>,
}

impl RunnerReport {
    /// Adds ` #2`, ` #3` and so on to an `id` that is already used. Returns the id of the new case.
    pub fn add_case(&mut self, id: &str, case: TestCase) -> TestId {
        let use_count = self.use_counts.entry(id.to_owned()).or_default();
        let unique_id = loop {
            *use_count += 1;
            let candidate = if *use_count == 1 { id.to_owned() } else { format!("{id} #{use_count}") };
            if !self.tests.cases.contains_key(&candidate) {
                break candidate;
            }
        };
        self.tests.cases.insert(unique_id.clone(), case);
        unique_id
    }

    /// Adds the case for a `file` that could not be loaded.
    pub fn add_load_failure(&mut self, file: &str, mut failure: TestFailure) {
        failure.cause = FailureCause::Load;
        self.add_case(file, TestCase::new(file, file, TestOutcome::Failed(failure)));
    }

    /// Stores the runner's own `counts`, and compares them with the cases. `None` if it printed no summary.
    pub fn finish(&mut self, counts: Option<Counts>) {
        let named = self.count_cases();
        self.tests.is_unfinished |= counts.is_none();
        self.tests.counts = counts.unwrap_or(named);
        self.tests.names_all_passes = !self.tests.is_unfinished && named.passed >= self.tests.counts.passed;
        self.tests.names_all_failures = !self.tests.is_unfinished && named.failed >= self.tests.counts.failed;
    }

    pub fn count_cases(&self) -> Counts {
        let mut counts = Counts::default();
        for case in self.tests.cases.values() {
            match case.outcome {
                TestOutcome::Passed => counts.passed += 1,
                TestOutcome::Skipped => counts.skipped += 1,
                TestOutcome::Failed(_) => counts.failed += 1,
            }
        }
        counts
    }

    pub fn has_failures(&self) -> bool {
        self.tests.cases.values().any(|case| case.get_failure().is_some())
    }

    /// Adds the results of another runner.
    pub fn merge(&mut self, other: Self) {
        for (id, case) in other.tests.cases {
            self.add_case(&id, case);
        }
        self.tests.counts += other.tests.counts;
        self.tests.names_all_passes &= other.tests.names_all_passes;
        self.tests.names_all_failures &= other.tests.names_all_failures;
        self.tests.is_unfinished |= other.tests.is_unfinished;
        self.stopped_early |= other.stopped_early;
        self.has_unattributed_error |= other.has_unattributed_error;
        self.compiler_output.push_str(&other.compiler_output);
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.skipped += other.skipped;
    }
}

impl TestCase {
    pub(crate) fn new(name: &str, file: &str, outcome: TestOutcome) -> Self {
        Self { name: name.to_owned(), file: file.to_owned(), outcome }
    }

    pub fn get_failure(&self) -> Option<&TestFailure> {
        match &self.outcome {
            TestOutcome::Failed(failure) => Some(failure),
            TestOutcome::Passed | TestOutcome::Skipped => None,
        }
    }
}

impl TestFailure {
    /// Does nothing for a blank `line`, or once the message has reached its limit.
    pub(crate) fn append_line(&mut self, line: &str) {
        let line = line.trim();
        let is_full = self.message.len() >= MAX_MESSAGE_BYTES || self.message.lines().count() >= MAX_MESSAGE_LINE_COUNT;
        if line.is_empty() || is_full {
            return;
        }
        if !self.message.is_empty() {
            self.message.push('\n');
        }
        self.message.push_str(truncate_line(line));
    }

    pub(crate) fn set_location(&mut self, path: String, line: &str) {
        self.path = Some(path);
        self.line = line.parse().ok();
    }
}

pub(super) fn truncate_line(line: &str) -> &str {
    &line[..line.floor_char_boundary(MAX_LINE_BYTES)]
}

/// Zero for a number above `u32::MAX`, so that sums of counts cannot overflow.
pub(crate) fn parse_count(digits: &str) -> usize {
    digits.parse::<u32>().unwrap_or_default() as usize
}

/// Reads a summary such as `1 failed, 2 passed`.
pub(crate) fn parse_summary(summary: &str) -> Counts {
    let mut counts = Counts::default();
    let entry = pattern!(r"(\d+) (pass|fail|error|timed out|skip|ignored|pending|todo|xfail|xpass|expected fail)");
    for captures in entry.captures_iter(summary) {
        let count = parse_count(&captures[1]);
        match &captures[2] {
            "pass" => counts.passed += count,
            "fail" | "error" | "timed out" => counts.failed += count,
            _ => counts.skipped += count,
        }
    }
    counts
}

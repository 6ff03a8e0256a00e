//! Joins the list of results that a runner prints with the details of failures, which it prints separately.

use std::collections::{BTreeMap, HashSet, VecDeque};

use crate::report::RunnerReport;
use crate::{TestCase, TestFailure, TestOutcome};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TestPath {
    /// Empty if the runner does not name it.
    pub file: String,
    /// The suites and then the title.
    pub titles: Vec<String>,
}

impl TestPath {
    pub fn new<'a>(file: &str, titles: impl IntoIterator<Item = &'a str>) -> Self {
        Self { file: file.to_owned(), titles: titles.into_iter().map(str::to_owned).collect() }
    }

    pub fn add_to(&self, report: &mut RunnerReport, outcome: TestOutcome) {
        let titles = self.titles.join(" > ");
        let id = if self.file.is_empty() { titles } else { format!("{} > {titles}", self.file) };
        report.add_case(&id, TestCase::new(self.titles.last().map_or("", String::as_str), &self.file, outcome));
    }
}

#[derive(Default)]
pub(super) struct Collector {
    results: Vec<(TestPath, Status)>,
    failures: BTreeMap<TestPath, VecDeque<TestFailure>>,
}

impl Collector {
    pub fn add_result(&mut self, path: TestPath, status: Status) {
        self.results.push((path, status));
    }

    pub fn add_failure(&mut self, path: TestPath, failure: TestFailure) {
        self.failures.entry(path).or_default().push_back(failure);
    }

    pub fn add_cases(mut self, report: &mut RunnerReport) {
        let mut listed_failures = HashSet::new();
        for (path, status) in &self.results {
            let outcome = match status {
                Status::Passed => TestOutcome::Passed,
                Status::Skipped => TestOutcome::Skipped,
                Status::Failed => {
                    listed_failures.insert(path);
                    TestOutcome::Failed(self.failures.get_mut(path).and_then(VecDeque::pop_front).unwrap_or_default())
                }
            };
            path.add_to(report, outcome);
        }
        for (path, failures) in self.failures {
            if !listed_failures.contains(&path) {
                for failure in failures {
                    path.add_to(report, TestOutcome::Failed(failure));
                }
            }
        }
    }
}

/// The suites that enclose the current line of a nested listing.
#[derive(Default)]
pub(super) struct SuiteStack(Vec<String>);

impl SuiteStack {
    pub fn enter(&mut self, depth: usize, title: &str) {
        self.0.truncate(depth);
        self.0.push(title.to_owned());
    }

    pub fn build_path(&self, file: &str, depth: usize, title: &str) -> TestPath {
        TestPath::new(file, self.0.iter().take(depth).map(String::as_str).chain([title]))
    }
}

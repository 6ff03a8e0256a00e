//! The results of one Go package's tests.

use std::collections::BTreeMap;

use agent_core::pattern;

use crate::paths::join_path;
use crate::report::{RunnerOutput, RunnerReport};
use crate::{FailureCause, TestCase, TestFailure, TestOutcome};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Passed,
    Failed,
    Skipped,
}

impl Status {
    pub fn parse(word: &str) -> Option<Self> {
        match word {
            "pass" | "PASS" | "ok" => Some(Self::Passed),
            "fail" | "FAIL" => Some(Self::Failed),
            "skip" | "SKIP" => Some(Self::Skipped),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct PackageRun {
    pub import_path: String,
    /// `None` until the package has finished.
    pub status: Option<Status>,
    tests: BTreeMap<String, TestRun>,
    /// The output that belongs to no test.
    package_failure: TestFailure,
    panic: Option<Panic>,
}

#[derive(Default)]
struct TestRun {
    status: Option<Status>,
    /// Its path is a file name without a directory.
    failure: TestFailure,
}

struct Panic {
    /// Go attributes the panic of a subtest to its top-level test.
    top_level_test: String,
    failure: TestFailure,
}

impl PackageRun {
    pub fn has_tests(&self) -> bool {
        !self.tests.is_empty()
    }

    /// Without `-v`, a package that passes names no test.
    pub fn names_passes(&self) -> bool {
        let has_passed_tests =
            self.status == Some(Status::Passed) && !self.package_failure.message.contains("[no tests");
        !has_passed_tests || self.has_tests()
    }

    pub fn start_test(&mut self, name: &str) {
        self.tests.entry(name.to_owned()).or_default();
    }

    /// With `-count`, one failed run fails the test.
    pub fn finish_test(&mut self, name: &str, status: Status) {
        let test = self.tests.entry(name.to_owned()).or_default();
        if test.status != Some(Status::Failed) {
            test.status = Some(status);
        }
    }

    /// `test_name` is empty for output that belongs to no test.
    pub fn record_output(&mut self, test_name: &str, line: &str) {
        if self.panic.is_none() && pattern!(r"^(panic|fatal error): ").is_match(line) {
            let is_timeout = line.starts_with("panic: test timed out");
            let cause = if is_timeout { FailureCause::Timeout } else { FailureCause::Exception };
            let mut failure = TestFailure { cause, ..TestFailure::default() };
            failure.append_line(line);
            self.panic = Some(Panic { top_level_test: get_top_level_name(test_name).to_owned(), failure });
        } else if let Some(panic) = &mut self.panic
            && let Some(frame) = pattern!(r"^\t([^/\s]\S*\.go):(\d+)").captures(line)
        {
            if panic.failure.path.is_none() && !frame[1].starts_with("_testmain") {
                panic.failure.set_location(frame[1].to_owned(), &frame[2]);
            }
        } else if let Some(test) = self.tests.get_mut(test_name) {
            test.record_output(line);
        } else {
            self.package_failure.append_line(line);
        }
    }

    pub fn add_cases(mut self, output: &RunnerOutput, report: &mut RunnerReport) {
        // Only a package that failed can have panicked; otherwise a test printed the line.
        if self.status == Some(Status::Passed) {
            self.panic = None;
        }
        report.stopped_early |= self.panic.is_some();
        report.tests.is_unfinished |= self.status.is_none() || self.tests.values().any(|test| test.status.is_none());

        let mut has_failed_test = false;
        for (name, test) in &self.tests {
            let outcome = match test.status {
                Some(Status::Passed) => TestOutcome::Passed,
                Some(Status::Skipped) => TestOutcome::Skipped,
                None if self.find_panic(name).is_none() => continue,
                Some(Status::Failed) | None => TestOutcome::Failed(self.build_failure(name, test, output)),
            };
            has_failed_test |= matches!(outcome, TestOutcome::Failed(_));
            let case = TestCase::new(get_top_level_name(name), &self.import_path, outcome);
            report.add_case(&format!("{}::{name}", self.import_path), case);
        }

        // The package does not build, or fails in `init` or `TestMain`.
        if self.status == Some(Status::Failed) && !has_failed_test {
            if pattern!(r"\[(build|setup) failed\]").is_match(&self.package_failure.message) {
                report.add_load_failure(&self.import_path, self.package_failure);
                return;
            }
            let mut failure = self.panic.map_or(self.package_failure, |panic| panic.failure);
            if failure.cause == FailureCause::Unknown {
                failure.cause = FailureCause::Exception;
            }
            report.stopped_early = true;
            let case = TestCase::new(&self.import_path, &self.import_path, TestOutcome::Failed(failure));
            report.add_case(&self.import_path, case);
        }
    }

    fn build_failure(&self, name: &str, test: &TestRun, output: &RunnerOutput) -> TestFailure {
        let subtest_prefix = format!("{name}/");
        let failed_subtests = self
            .tests
            .range(subtest_prefix.clone()..)
            .take_while(|(other, _)| other.starts_with(&subtest_prefix))
            .filter(|(_, subtest)| subtest.status == Some(Status::Failed));
        let subtest_cause = failed_subtests.map(|(_, subtest)| subtest.classify()).min();

        let has_own_report = name.contains('/') && subtest_cause.is_none() && !test.failure.message.is_empty();
        if let Some(panic) = self.find_panic(name)
            && !(has_own_report && test.status.is_some())
        {
            return panic.failure.clone();
        }
        let mut failure = test.failure.clone();
        failure.cause = subtest_cause.unwrap_or_else(|| test.classify());
        failure.path = failure.path.map(|file_name| join_path(&self.find_directory(output), &file_name));
        failure
    }

    fn find_panic(&self, test_name: &str) -> Option<&Panic> {
        self.panic.as_ref().filter(|panic| panic.top_level_test == get_top_level_name(test_name))
    }

    /// The package's directory, relative to the project.
    fn find_directory(&self, output: &RunnerOutput) -> String {
        let manifest = output.files.read_lossy(&join_path(output.directory, "go.mod"));
        let module = pattern!(r#"(?m)^module\s+"?([^\s"]+)"#).captures(&manifest);
        let relative_path = module.and_then(|captures| self.import_path.strip_prefix(&captures[1]));
        join_path(output.directory, relative_path.unwrap_or_default().trim_start_matches('/'))
    }
}

impl TestRun {
    fn record_output(&mut self, line: &str) {
        if let Some(captures) = pattern!(r"^ +(\S+\.go):(\d+): ?(.*)").captures(line) {
            self.failure.set_location(captures[1].to_owned(), &captures[2]);
            self.failure.append_line(&captures[3]);
        } else if line.starts_with("        ") && !line.trim_start().starts_with("--- ") {
            self.failure.append_line(line);
        }
    }

    fn classify(&self) -> FailureCause {
        let is_race = self.failure.message.contains("race detected during execution");
        if is_race { FailureCause::Exception } else { FailureCause::Assertion }
    }
}

fn get_top_level_name(test_name: &str) -> &str {
    test_name.split('/').next().unwrap_or(test_name)
}

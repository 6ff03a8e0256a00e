//! The result of one run of a gate or of the setup.

pub(crate) mod cache;
pub(crate) mod junit_files;
pub(crate) mod runner;

use std::collections::BTreeSet;
use std::fmt;

use agent_core::Events;
use agent_toolchains::{
    Counts, FailureCause, Gate, GateKind, GateReport, TestCase, TestFailure, TestId, TestOutcome, is_registry_outage,
};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

/// The name under which the setup is reported.
pub(crate) const SETUP: &str = "setup";

/// Receives the events of a run, and can cancel it.
#[derive(Clone)]
pub struct RunContext {
    pub events: Events,
    pub cancel: CancellationToken,
}

/// How a gate ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateStatus {
    Passed,
    Failed,
    TimedOut,
    /// The test runner ran nothing, or did not finish, which proves nothing.
    NoTests,
    /// It fails as it did on the base, and in no test that the task must fix.
    AlreadyRed,
    Cancelled,
}

/// One gate's run on one tree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GateResult {
    pub name: String,
    pub status: GateStatus,
    pub command: String,
    pub seconds: f64,
    /// A digest of what failed, or else the ends of the output. Redacted, and left out for a gate that passed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
    pub tests: Option<Counts>,
    /// It was not run again, since its result on this tree is known.
    pub cached: bool,
    #[serde(skip)]
    pub(crate) details: Details,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Details {
    pub report: GateReport,
    pub is_setup: bool,
    /// Tests that both failed and passed on this tree; the gate's own name if it names none.
    pub flaky_tests: BTreeSet<String>,
    /// Tests that failed with different messages in two runs on this tree.
    pub unstable_failures: BTreeSet<TestId>,
    pub is_repeated: bool,
    /// Tracked files that the gate changed.
    pub rewritten_paths: Vec<String>,
}

impl GateResult {
    pub(crate) fn new(gate: &Gate, status: GateStatus, output: String) -> Self {
        Self {
            name: gate.name.clone(),
            status,
            command: gate.command.clone(),
            seconds: 0.0,
            output,
            tests: None,
            cached: false,
            details: Details::default(),
        }
    }

    /// Whether it failed, timed out or was cancelled, and the base does not excuse that.
    pub fn is_failed(&self) -> bool {
        matches!(self.status, GateStatus::Failed | GateStatus::TimedOut | GateStatus::Cancelled)
    }

    pub fn is_setup(&self) -> bool {
        self.details.is_setup
    }

    /// Whether this is a setup whose package manager could not reach its registry.
    pub fn is_registry_outage(&self) -> bool {
        self.is_setup() && self.status == GateStatus::Failed && is_registry_outage(&self.output)
    }

    /// Whether `output` is a list of failed tests or diagnostics.
    pub fn has_parsed_failures(&self) -> bool {
        self.list_failures().next().is_some() || !self.details.report.diagnostics.is_empty()
    }

    pub fn list_cases(&self) -> impl Iterator<Item = (&TestId, &TestCase)> {
        self.details.report.tests.iter().flat_map(|tests| &tests.cases)
    }

    pub fn list_failures(&self) -> impl Iterator<Item = (&TestId, &TestFailure)> {
        self.list_cases().filter_map(|(id, case)| match &case.outcome {
            TestOutcome::Failed(failure) => Some((id, failure)),
            _ => None,
        })
    }

    pub fn list_passes(&self) -> impl Iterator<Item = (&TestId, &TestCase)> {
        self.list_cases().filter(|(_, case)| case.outcome == TestOutcome::Passed)
    }

    pub(crate) fn get_case(&self, id: &str) -> Option<&TestCase> {
        self.details.report.tests.as_ref()?.cases.get(id)
    }

    pub(crate) fn get_outcome(&self, id: &str) -> Option<&TestOutcome> {
        self.get_case(id).map(|case| &case.outcome)
    }

    pub(crate) fn get_failure(&self, id: &str) -> Option<&TestFailure> {
        match self.get_outcome(id) {
            Some(TestOutcome::Failed(failure)) => Some(failure),
            _ => None,
        }
    }

    /// Python's runners give a subtest an entry, `PARENT (PARAMETERS)`, only when it fails.
    fn find_subtest_parent(&self, id: &str) -> Option<&TestCase> {
        let offsets = id.match_indices(' ').map(|(offset, _)| offset);
        offsets
            .filter(|offset| id[offset + 1..].starts_with(['(', '[']))
            .find_map(|offset| self.get_case(&id[..offset]))
    }

    /// The tests that passed or failed.
    pub(crate) fn count_run_tests(&self) -> usize {
        if !self.names_all_passes() {
            return self.tests.map_or(0, |counts| counts.passed + counts.failed);
        }
        let is_test = |(id, failure): &(&TestId, &TestFailure)| {
            failure.cause != FailureCause::Load && self.find_subtest_parent(id).is_none()
        };
        self.list_passes().count() + self.list_failures().filter(is_test).count()
    }

    /// Whether the test passed: by its own entry or its parent's, or else because the runner names only failures and
    /// this is none.
    pub(crate) fn has_passed(&self, id: &str) -> bool {
        match self.get_case(id).or_else(|| self.find_subtest_parent(id)) {
            Some(case) => case.outcome == TestOutcome::Passed,
            None => !self.names_all_passes() && self.count_passes() > 0 && !self.has_load_failure(),
        }
    }

    pub(crate) fn names_all_passes(&self) -> bool {
        self.details.report.tests.as_ref().is_some_and(|tests| tests.names_all_passes)
    }

    pub(crate) fn count_passes(&self) -> usize {
        self.tests.map_or(0, |counts| counts.passed)
    }

    /// Whether some tests did not run because of an import, syntax or compile error.
    pub(crate) fn has_load_failure(&self) -> bool {
        self.status == GateStatus::Failed && self.details.report.failure_cause == FailureCause::Load
            || self.list_failures().any(|(_, failure)| failure.cause == FailureCause::Load)
    }

    pub(crate) fn runs_tests(&self, gate: &Gate) -> bool {
        self.tests.is_some() || gate.kind == GateKind::Test
    }

    /// The ids of the tests that failed; the gate's own name if it failed and names none.
    pub fn list_failed_names(&self) -> BTreeSet<&str> {
        let mut names: BTreeSet<_> = self.list_failures().map(|(id, _)| id.as_str()).collect();
        if names.is_empty() && self.is_failed() {
            names.insert(&self.name);
        }
        names
    }
}

impl fmt::Display for GateStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}

/// `message` without durations, addresses, temporary paths and line numbers, which differ from run to run.
pub(crate) fn normalize_message(message: &str) -> String {
    let noise = agent_core::pattern!(r"0x[0-9a-f]+|[0-9.]+ ?m?s\b|\S*/tmp\S*|/slot-\d+/|:\d+|line \d+|\(\d+\)");
    noise.replace_all(message, "").into_owned()
}

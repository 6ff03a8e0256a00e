//! Runs a few tests on many trees, as quickly as their runner allows.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use agent_git::Oid;
use agent_syntax::SourceFile;
use agent_toolchains::{FailureCause, ProjectFiles, TestFailure, TestId};

use crate::change::is_inline_test_line;
use crate::verifier::BaselineGate;
use crate::worktree::GateInvocation;
use crate::{GateResult, GateStatus, Result, TaskWorktree, Verifier};

/// A run may take this multiple of its usual time, and `TIMEOUT_MARGIN` more. A longer one counts as hanging.
const TIMEOUT_FACTOR: f64 = 3.0;
const TIMEOUT_MARGIN: Duration = Duration::from_secs(5);
/// With more tests than this, all of the gate runs, since a command line has a limit.
const MAX_SELECTED_TEST_COUNT: usize = 300;

/// A command, and the tests that are known to pass under it.
pub(super) struct Probe {
    invocation: GateInvocation,
    /// Empty: the gate as a whole, whose runner names no tests.
    pub test_ids: BTreeSet<TestId>,
    /// The command also checks formatting, so a failure without a known cause says nothing about behaviour.
    pub checks_layout: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum ProbeResult {
    Passed,
    /// The tests that failed, each with its cause. A gate that names no tests has its own name here.
    Failed(Vec<(TestId, FailureCause)>),
    /// The tree does not build or load.
    NotViable,
}

pub(crate) fn compute_timeout(usual_seconds: f64) -> Duration {
    Duration::from_secs_f64(usual_seconds * TIMEOUT_FACTOR) + TIMEOUT_MARGIN
}

impl Probe {
    /// The quickest way that is seen to run `test_ids` on `tree`. `result` is the whole gate's on that tree.
    pub async fn select_tests(
        worktree: &mut TaskWorktree,
        entry: &BaselineGate,
        result: &GateResult,
        test_ids: BTreeSet<TestId>,
        tree: &Oid,
    ) -> Result<Self> {
        let cases: Vec<_> = result.list_cases().filter(|(id, _)| test_ids.contains(*id)).collect();
        let is_selectable =
            !cases.is_empty() && cases.len() == test_ids.len() && cases.len() <= MAX_SELECTED_TEST_COUNT;
        let command = if is_selectable { entry.gate.build_selection_command(&cases) } else { None };
        Self::calibrate(worktree, entry, result, test_ids, command, tree).await
    }

    /// One probe for each gate that may run tests, for all tests that pass in its entry of `results`. It stops at the
    /// first failure if none fails there.
    pub async fn select_suites(
        worktree: &mut TaskWorktree,
        verifier: &Verifier,
        results: &[GateResult],
        tree: &Oid,
    ) -> Result<Vec<Self>> {
        let mut probes = Vec::new();
        for (gate_index, entry) in verifier.list_test_gates() {
            let result = &results[gate_index];
            let passed_ids = result.list_passes().map(|(id, _)| id.clone());
            let test_ids: BTreeSet<_> = if result.names_all_passes() { passed_ids.collect() } else { BTreeSet::new() };
            let command = (result.status == GateStatus::Passed).then(|| entry.gate.build_fail_fast_command());
            if command.is_some() || !test_ids.is_empty() {
                probes.push(Self::calibrate(worktree, entry, result, test_ids, command, tree).await?);
            }
        }
        Ok(probes)
    }

    /// Tries `command` without the build gates, then with them. The gate's full command is the fallback.
    async fn calibrate(
        worktree: &mut TaskWorktree,
        entry: &BaselineGate,
        result: &GateResult,
        test_ids: BTreeSet<TestId>,
        command: Option<String>,
        tree: &Oid,
    ) -> Result<Self> {
        let mut full_invocation = GateInvocation::from_gate(&entry.gate);
        full_invocation.timeout = Some(compute_timeout(result.seconds));
        let mut probe = Self { invocation: full_invocation.clone(), test_ids, checks_layout: false };
        let has_builds = !worktree.list_build_gates(&full_invocation).is_empty();
        let command = command.unwrap_or_else(|| full_invocation.command.clone());
        for needs_builds in [false, true] {
            let is_full = command == full_invocation.command && (needs_builds || !has_builds);
            if is_full || needs_builds && !has_builds {
                break;
            }
            worktree.remove_gate_output().await?;
            probe.invocation = GateInvocation { command: command.clone(), needs_builds, ..full_invocation.clone() };
            let trial = worktree.run_gate_on_tree(&probe.invocation, tree).await?;
            if probe.has_all_passes(&trial) {
                return Ok(probe);
            }
        }
        probe.invocation = full_invocation;
        Ok(probe)
    }

    pub async fn run(&self, worktree: &mut TaskWorktree, tree: &Oid) -> Result<ProbeResult> {
        let result = worktree.run_gate_on_tree(&self.invocation, tree).await?;
        let files = worktree.open_files()?;
        Ok(self.interpret(&result, &files))
    }

    /// Whether `result`, on a tree that differs only in layout, is a failure that names no test and no assertion.
    pub fn is_layout_failure(&self, result: &ProbeResult) -> bool {
        *result == ProbeResult::Failed(vec![(self.get_gate_name().to_owned(), FailureCause::Unknown)])
    }

    pub fn get_gate_name(&self) -> &str {
        &self.invocation.gate.name
    }

    fn has_all_passes(&self, result: &GateResult) -> bool {
        if self.test_ids.is_empty() {
            return result.status == GateStatus::Passed;
        }
        self.test_ids.iter().all(|id| result.has_passed(id))
    }

    fn interpret(&self, result: &GateResult, files: &dyn ProjectFiles) -> ProbeResult {
        if result.is_setup() || result.status == GateStatus::Cancelled {
            return ProbeResult::NotViable;
        }
        let is_watched = |id: &TestId| self.test_ids.is_empty() || self.test_ids.contains(id);
        let failures =
            result.list_failures().filter(|(id, failure)| is_watched(id) && failure.cause != FailureCause::Load);
        let failures: Vec<_> = failures.map(|(id, failure)| (id.clone(), refine_cause(failure, files))).collect();
        if !failures.is_empty() {
            ProbeResult::Failed(failures)
        } else if self.has_all_passes(result) {
            ProbeResult::Passed
        } else if result.status == GateStatus::TimedOut {
            let unfinished_id = self.test_ids.iter().find(|id| result.get_case(id).is_none());
            ProbeResult::Failed(vec![(unfinished_id.unwrap_or(&result.name).clone(), FailureCause::Timeout)])
        } else if self.checks_layout && result.details.report.failure_cause == FailureCause::Unknown {
            ProbeResult::NotViable
        } else if self.test_ids.is_empty() && result.status == GateStatus::Failed && !result.has_load_failure() {
            ProbeResult::Failed(vec![(result.name.clone(), result.details.report.failure_cause)])
        } else {
            ProbeResult::NotViable
        }
    }
}

/// An `assert` or `panic!` in the code under test is an exception, not an assertion of the test. `files` must be those
/// on which the test failed.
pub(super) fn refine_cause(failure: &TestFailure, files: &dyn ProjectFiles) -> FailureCause {
    let (Some(path), Some(line_number)) = (&failure.path, failure.line) else { return failure.cause };
    if failure.cause != FailureCause::Assertion || agent_guard::is_test(path) {
        return failure.cause;
    }
    let text = files.read_lossy(path);
    let Some(syntax) = SourceFile::parse(path, &text).filter(|_| !text.is_empty()) else { return failure.cause };
    let is_enclosing = |definition: &agent_syntax::Definition| definition.lines.contains(&line_number);
    let is_in_source = syntax.list_definitions().iter().any(is_enclosing) && !is_inline_test_line(&syntax, line_number);
    // Documentation tests and assertion helpers outside test directories are reported in source files too.
    let is_test_support = agent_core::pattern!(r"(?i)test|assert").is_match(path);
    if is_in_source && !is_test_support { FailureCause::Exception } else { failure.cause }
}

/// Limits the runs and the time that a step spends on mutants.
pub(super) struct RunBudget {
    deadline: Instant,
    remaining_run_count: usize,
}

impl RunBudget {
    pub fn new(run_count: usize, duration: Duration) -> Self {
        Self { deadline: Instant::now() + duration, remaining_run_count: run_count }
    }

    /// Takes one run, unless the budget is used up.
    pub fn take_run(&mut self) -> bool {
        if self.remaining_run_count == 0 || Instant::now() >= self.deadline {
            return false;
        }
        self.remaining_run_count -= 1;
        true
    }
}

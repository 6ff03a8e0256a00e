//! The steps of a verification. Each runs something and adds a report; none chooses an outcome.

pub(crate) mod base_tests;
mod candidates;
pub(crate) mod gates;
pub(crate) mod guard;
mod hunks;
mod markers;
pub(crate) mod mutants;
mod omissions;
mod probe;
mod reach;
pub(crate) mod required_tests;
mod test_data;
pub(crate) mod test_strength;
mod unloaded_code;
pub(crate) mod witness;

use agent_core::Event;

use crate::change::ChangeSummary;
use crate::verdict::{has_blocking_problem, select_kind};
use crate::{Change, EvidenceLevel, FileChange, GateResult, Result, ReviewReport, TaskKind, TaskWorktree, Verifier};
use base_tests::BaseTestsReport;
use gates::{GateComparison, GatesReport};
use guard::GuardFinding;
use mutants::MutantReport;
pub(crate) use probe::compute_timeout;
use test_strength::StrengthReport;
use witness::WitnessReport;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// Reads the change, and runs nothing.
    Guard,
    /// Runs the setup, the gates and the checks, and compares them with the base.
    Gates,
    /// Runs the base's tests on the new code.
    BaseTests,
    /// Runs the new tests on the base's code.
    Witness,
    /// Runs the tests on mutants of the changed lines.
    Mutants,
    /// Runs the old and the new tests on mutants of the code that they reach.
    TestStrength,
}

impl Step {
    /// For `do`, `run` and `verify`.
    pub const ALL: &[Self] =
        &[Self::Guard, Self::Gates, Self::BaseTests, Self::Witness, Self::Mutants, Self::TestStrength];
}

/// A report is `None` if its step did not run.
#[derive(Debug, Clone, Default)]
pub struct Reports {
    pub evidence_level: EvidenceLevel,
    /// `None` if no change is judged, only a tree.
    pub change: Option<ChangeSummary>,
    pub files: Vec<FileChange>,
    pub findings: Vec<GuardFinding>,
    pub failed_setup: Option<GateResult>,
    pub gates: Option<GatesReport>,
    pub base_tests: Option<BaseTestsReport>,
    pub witness: Option<WitnessReport>,
    pub mutants: Option<MutantReport>,
    pub strength: Option<StrengthReport>,
    pub review: Option<ReviewReport>,
    /// How the trailers of the verified commit differ from what the steps found.
    pub proof_mismatch: Option<String>,
}

impl Reports {
    /// Each gate and check that ran on the changed tree, with how it relates to the base.
    pub fn list_gate_runs(&self) -> impl Iterator<Item = (&GateResult, GateComparison)> {
        self.gates.iter().flat_map(|report| &report.runs).map(|run| (&run.result, run.comparison))
    }
}

pub(crate) struct StepContext<'a> {
    pub verifier: &'a Verifier,
    pub worktree: &'a mut TaskWorktree,
    pub change: Change,
    pub reports: Reports,
}

impl StepContext<'_> {
    /// The results of the gates and checks on the changed tree, in the order of [`Verifier::gates`].
    fn list_results(&self) -> Vec<GateResult> {
        self.reports.gates.iter().flat_map(|report| &report.runs).map(|run| run.result.clone()).collect()
    }

    fn is_cancelled(&self) -> bool {
        self.worktree.context.cancel.is_cancelled()
    }

    fn emit_start(&self, name: &str, description: &str) {
        self.worktree.context.events.emit(Event::StepStart { name: name.into(), command: description.into() });
    }

    fn emit_end(&self, name: &str, status: String, passed: bool) {
        self.worktree.context.events.emit(Event::StepEnd { name: name.into(), status, passed });
    }
}

pub(crate) async fn run_steps(context: &mut StepContext<'_>, steps: &[Step]) -> Result<()> {
    for step in steps {
        if !is_needed(*step, context) {
            continue;
        }
        match step {
            Step::Guard => guard::inspect_change(context),
            Step::Gates => gates::run_gates(context).await?,
            Step::BaseTests => context.reports.base_tests = Some(base_tests::run_base_tests(context).await?),
            Step::Witness => context.reports.witness = Some(witness::find_witnesses(context).await?),
            Step::Mutants => mutants::run_mutants(context).await?,
            Step::TestStrength => context.reports.strength = Some(test_strength::compare_tests(context).await?),
        }
    }
    Ok(())
}

fn is_needed(step: Step, context: &StepContext) -> bool {
    let reports = &context.reports;
    let plan = &context.verifier.plan;
    let can_pass = || reports.gates.is_some() && !context.is_cancelled() && !has_blocking_problem(reports);
    let needs_evidence = || reports.evidence_level == EvidenceLevel::Tests && can_pass();
    let kind = select_kind(plan, reports);
    let has_code_change = reports.change.as_ref().is_some_and(|change| !change.code_paths.is_empty());
    match step {
        Step::Guard => true,
        // Setup has the network, so it must not run on a change that holds a secret.
        Step::Gates => !reports.findings.iter().any(|entry| entry.finding.is_secret()),
        Step::BaseTests => can_pass(),
        Step::Witness => kind.needs_witness() && needs_evidence(),
        Step::Mutants => {
            let has_witness = reports.witness.as_ref().is_some_and(|report| !report.witnesses.is_empty());
            has_code_change && (has_witness || kind == TaskKind::Refactor) && needs_evidence()
        }
        Step::TestStrength => {
            let is_test_task = matches!(kind, TaskKind::Test | TaskKind::Refactor) && !has_code_change;
            (is_test_task || test_strength::may_be_weaker(reports)) && needs_evidence()
        }
    }
}

//! Runs a list of steps on a tree, against the results that the gates have on the base.

use std::collections::BTreeSet;

use agent_git::Oid;
use agent_guard::{Agents, tamper};
use agent_toolchains::{Gate, GateKind, Project, ProjectFiles};

use crate::steps::gates::{GateComparison, compare_gate, may_be_flaky};
use crate::steps::{self, StepContext};
use crate::worktree::GateInvocation;
use crate::{
    Change, Evidence, EvidenceLevel, GateResult, GateStatus, Plan, Reports, Result, Step, TaskWorktree, Verdict,
    decide_verdict,
};

/// The files of the base's failed tests that the guard reads for their assertions.
const MAX_FAILING_FILE_COUNT: usize = 20;

pub struct VerifierInput {
    pub base_tree: Oid,
    pub plan: Plan,
    /// The agents that live in the project.
    pub agents: Agents,
    /// The redaction markers in the task's text.
    pub task_markers: BTreeSet<String>,
}

pub struct Verifier {
    /// A model may complete it once the baseline is known. Its checks are fixed.
    pub plan: Plan,
    pub(crate) base_tree: Oid,
    /// The project's gates, then the plan's checks.
    pub(crate) gates: Vec<BaselineGate>,
    pub(crate) gate_files: tamper::Gates,
    /// The path and text of files with tests that fail on the base.
    pub(crate) failing_test_files: Vec<(String, String)>,
    pub(crate) agents: Agents,
    pub(crate) task_markers: BTreeSet<String>,
}

pub(crate) struct BaselineGate {
    pub gate: Gate,
    pub is_check: bool,
    /// `None` until the baseline has run.
    pub base_result: Option<GateResult>,
}

/// What the steps found out about one tree.
#[derive(Debug, Clone)]
pub struct Verification {
    /// The tree that was asked for, with any lock file that setup brought up to date.
    pub tree: Oid,
    pub reports: Reports,
}

impl Verifier {
    /// `worktree` must hold the base. Runs nothing.
    pub fn new(worktree: &TaskWorktree, input: VerifierInput) -> Result<Self> {
        let files = worktree.open_files()?;
        let project = Project::new(&files);
        let mut all_gates = worktree.config.gates.clone();
        let project_gate_count = all_gates.len();
        for (index, command) in input.plan.checks.iter().enumerate() {
            let mut name = format!("check-{}", index + 1);
            while all_gates.iter().any(|gate| gate.name == name) {
                name.insert_str(0, "task-");
            }
            all_gates.push(project.resolve_gate(Gate::new(&name, command)));
        }
        let references = project.list_gate_references(&all_gates);
        let create_entry =
            |(index, gate)| BaselineGate { gate, is_check: index >= project_gate_count, base_result: None };
        Ok(Self {
            plan: input.plan,
            base_tree: input.base_tree,
            gates: all_gates.into_iter().enumerate().map(create_entry).collect(),
            gate_files: tamper::Gates { scripts: references.scripts, programs: references.programs },
            failing_test_files: Vec::new(),
            agents: input.agents,
            task_markers: input.task_markers,
        })
    }

    /// Runs each gate on the base, which `worktree` must hold with its setup done.
    pub async fn run_baseline(&mut self, worktree: &mut TaskWorktree) -> Result<()> {
        for entry in &mut self.gates {
            let invocation =
                GateInvocation::from_gate(&entry.gate).with_label(format!("{} on the base", entry.gate.name));
            let should_repeat =
                |result: &GateResult, run_count| run_count < 2 && !entry.is_check && may_be_flaky(&entry.gate, result);
            entry.base_result = Some(worktree.run_gate(&invocation, &self.base_tree, should_repeat).await?);
        }
        worktree.remove_gate_output().await?;
        self.failing_test_files = self.read_failing_test_files(worktree)?;
        Ok(())
    }

    /// Has only these gates run, and compares them with these results in place of the base's.
    pub fn set_baseline(&mut self, results: &[(Gate, GateResult)]) {
        let create_entry = |(gate, result): &(Gate, GateResult)| BaselineGate {
            gate: gate.clone(),
            is_check: false,
            base_result: Some(result.clone()),
        };
        self.gates = results.iter().map(create_entry).collect();
    }

    /// The gates that may run tests and that pass on the base, but for failures that would be excused.
    pub fn list_usable_test_gates(&self) -> Vec<(Gate, GateResult)> {
        let mut results = Vec::new();
        for (_, entry) in self.list_test_gates() {
            if let Some(result) = &entry.base_result
                && matches!(compare_gate(entry, result), GateComparison::Passed | GateComparison::Excused)
            {
                results.push((entry.gate.clone(), result.clone()));
            }
        }
        results
    }

    /// Runs `steps` in order. A step that cannot change the outcome any more does nothing. Afterwards the worktree
    /// holds the verified tree, unless only the guard ran.
    pub async fn verify(&self, worktree: &mut TaskWorktree, tree: &Oid, steps: &[Step]) -> Result<Verification> {
        self.verify_from(worktree, &self.base_tree, tree, steps).await
    }

    /// The same for the change from `from_tree`. The gates are still compared with the base.
    pub async fn verify_from(
        &self,
        worktree: &mut TaskWorktree,
        from_tree: &Oid,
        tree: &Oid,
        steps: &[Step],
    ) -> Result<Verification> {
        let change = self.read_change(worktree, from_tree, tree).await?;
        let evidence_level =
            if steps.contains(&Step::Witness) { worktree.config.evidence } else { EvidenceLevel::Gates };
        let reports = Reports { evidence_level, ..Reports::default() };
        let mut context = StepContext { verifier: self, worktree, change, reports };
        let result = steps::run_steps(&mut context, steps).await;
        let StepContext { change, reports, worktree, .. } = context;
        if reports.gates.is_some() {
            worktree.switch_to_tree(&change.tree).await?;
            worktree.remove_gate_output().await?;
        }
        result?;
        Ok(Verification { tree: change.tree, reports })
    }

    pub fn decide(&self, verification: &Verification) -> Verdict {
        decide_verdict(&self.plan, &verification.reports)
    }

    /// What is shown to people and printed as JSON.
    pub fn collect_evidence(&self, verification: &Verification) -> Evidence {
        Evidence::from_reports(&self.plan, &verification.reports)
    }

    pub async fn read_change(&self, worktree: &TaskWorktree, from_tree: &Oid, tree: &Oid) -> Result<Change> {
        let scanner = worktree.context.events.scanner();
        Change::read(worktree.get_repo(), from_tree, tree, &self.gate_files, scanner).await
    }

    /// The project's gates, then the plan's checks, each with its result on the base.
    pub fn list_base_results(&self) -> impl Iterator<Item = (&Gate, &GateResult)> {
        self.gates.iter().filter_map(|entry| Some((&entry.gate, entry.base_result.as_ref()?)))
    }

    /// The gates that fail on the base so that a change which leaves them as they are is not delivered.
    pub fn list_blocking_gates(&self) -> Vec<String> {
        let project_gates = self.gates.iter().filter(|entry| !entry.is_check);
        let results: Vec<_> = project_gates.filter_map(|entry| Some((entry, entry.base_result.as_ref()?))).collect();
        let has_pass =
            results.iter().any(|(_, result)| result.status == GateStatus::Passed || result.count_passes() > 0);
        let is_blocking = |(entry, result): &&(&BaselineGate, &GateResult)| {
            result.is_failed() && (!has_pass || compare_gate(entry, result) == GateComparison::FailsLikeBase)
        };
        results.iter().filter(is_blocking).map(|(entry, _)| entry.gate.name.clone()).collect()
    }

    /// The gates that may run tests, each with its index.
    pub(crate) fn list_test_gates(&self) -> impl Iterator<Item = (usize, &BaselineGate)> {
        let may_run_tests = |entry: &BaselineGate| matches!(entry.gate.kind, GateKind::Test | GateKind::Other);
        self.gates.iter().enumerate().filter(move |(_, entry)| may_run_tests(entry))
    }

    fn read_failing_test_files(&self, worktree: &TaskWorktree) -> Result<Vec<(String, String)>> {
        let files = worktree.open_files()?;
        let failures = self.list_base_results().flat_map(|(_, result)| result.list_failures());
        let reported_paths: BTreeSet<_> = failures.filter_map(|(_, failure)| failure.path.as_ref()).collect();
        let find_path =
            |reported: &String| worktree.tracked_paths.iter().find(|path| path.ends_with(reported))?.to_str();
        let paths = reported_paths.into_iter().take(MAX_FAILING_FILE_COUNT).filter_map(find_path);
        Ok(paths.filter_map(|path| Some((path.to_owned(), files.read_text(path).ok()?))).collect())
    }
}

//! Checks finished work on top of a base, with that base's guard and gates. No model takes part.

use std::collections::BTreeSet;
use std::sync::Arc;

use agent_git::{Oid, Repo};
use agent_sandbox::Host;
use agent_verify::{
    ConfigOverrides, EvidenceLevel, GateComparison, GateResult, GuardFinding, Plan, Reports, RunContext, Step,
    TaskWorktree, Verifier,
};

use crate::{Error, Result, create_verifier, open_worktree, prompts};

pub struct MergeVerifier {
    worktree: TaskWorktree,
    verifier: Verifier,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MergeCheckResult {
    /// Apart from what fails on the base and is no worse.
    Passed,
    /// With the output of the gates that failed.
    Failed(String),
    /// These gates fail on the base too, in a way that says nothing about the work.
    Undecided(String),
}

impl MergeVerifier {
    /// `evidence` is the user's own setting, if there is one.
    pub async fn open(
        host: &Arc<Host>,
        repo: &Repo,
        base: &Oid,
        evidence: Option<EvidenceLevel>,
        context: RunContext,
    ) -> Result<Self> {
        let overrides = ConfigOverrides { evidence, ..ConfigOverrides::default() };
        let mut worktree = open_worktree(host, repo, base, context, &overrides).await?;
        let tree = repo.tree_of(base).await?;
        worktree.start_sandbox().await?;
        if let Some(setup) = worktree.set_up_base(base, &tree).await? {
            let hint = "mend what its output names";
            return Err(Error::Task(format!("setup {} on {base:.8}:\n{}\nhint: {hint}", setup.status, setup.output)));
        }
        let mut verifier = create_verifier(&worktree, &tree, Plan::default(), BTreeSet::new())?;
        verifier.run_baseline(&mut worktree).await?;
        Ok(Self { worktree, verifier })
    }

    /// What `verified` requires on this base.
    pub fn get_evidence_level(&self) -> EvidenceLevel {
        self.worktree.config.evidence
    }

    /// What the guard finds in the change from one tree to another.
    pub async fn inspect_change(&mut self, from: &Oid, to: &Oid) -> Result<Vec<GuardFinding>> {
        Ok(self.verifier.verify_from(&mut self.worktree, from, to, &[Step::Guard]).await?.reports.findings)
    }

    pub async fn run_gates(&mut self, tree: &Oid) -> Result<MergeCheckResult> {
        let reports = self.verifier.verify_from(&mut self.worktree, tree, tree, &[Step::Gates]).await?.reports;
        if let Some(setup) = reports.failed_setup.as_ref().filter(|setup| setup.is_registry_outage()) {
            let output = &setup.output;
            return Err(Error::Task(format!("setup cannot reach its registry:\n{output}\nhint: try again later")));
        }
        Ok(summarize_gates(&reports))
    }

    pub async fn close(self) -> Result<()> {
        Ok(self.worktree.release().await?)
    }
}

fn summarize_gates(reports: &Reports) -> MergeCheckResult {
    let list_gates = |expected: &[GateComparison]| -> Vec<&GateResult> {
        let runs = reports.list_gate_runs().filter(|(_, comparison)| expected.contains(comparison));
        runs.map(|(result, _)| result).collect()
    };
    let mut broken_gates = list_gates(&[GateComparison::NewFailure, GateComparison::NoTests]);
    broken_gates.extend(&reports.failed_setup);
    let undecided_gates = list_gates(&[GateComparison::FailsLikeBase]);
    if !broken_gates.is_empty() {
        MergeCheckResult::Failed(prompts::describe_failed_gates(broken_gates.into_iter()))
    } else if !undecided_gates.is_empty() {
        let names: Vec<_> = undecided_gates.iter().map(|result| result.name.as_str()).collect();
        MergeCheckResult::Undecided(names.join(", "))
    } else {
        MergeCheckResult::Passed
    }
}

//! The report of an independent review, and the runs that reproduce a reviewer's test. The model is not asked here.

use agent_git::Oid;
use agent_toolchains::{FailureCause, TestId, format_failures};
use serde::{Deserialize, Serialize};

use crate::change::Side;
use crate::steps::gates::may_be_flaky;
use crate::worktree::GateInvocation;
use crate::{GateResult, Result, TaskWorktree, Verification, Verifier};

#[derive(Debug, Clone, Default)]
pub struct ReviewReport {
    pub requirements: Vec<RequirementCoverage>,
    /// Present only if the program has seen it fail on the tree.
    pub counterexample: Option<Counterexample>,
    /// The commit's trailers say that a review, which is not repeated, objected to it.
    pub has_recorded_objection: bool,
    /// Why the reviewer's answer, or a part of it, was not used.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RequirementCoverage {
    pub requirement: String,
    pub status: RequirementStatus,
    /// Tests that ran and passed.
    pub tests: Vec<TestId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RequirementStatus {
    Tested,
    /// Implemented, and no test that ran covers it.
    Untested,
    NotImplemented,
    /// No usable review says anything about it.
    Unreviewed,
}

/// Tests by a reviewer that the change fails.
#[derive(Debug, Clone, PartialEq)]
pub struct Counterexample {
    pub tests: Vec<TestId>,
    pub output: String,
    /// The reviewer's edits to tests, as a diff.
    pub patch: String,
    /// The tree that was reviewed, and the same with the reviewer's edits.
    pub reviewed_tree: Oid,
    pub edited_tree: Oid,
}

impl Verifier {
    /// Runs the tests that `edited_tree` has and `reviewed_tree` lacks on the code of `verification`. Edits to anything
    /// but tests are ignored. Returns the new tests that fail twice, other than by not loading.
    pub async fn reproduce_counterexample(
        &self,
        worktree: &mut TaskWorktree,
        verification: &Verification,
        reviewed_tree: &Oid,
        edited_tree: &Oid,
    ) -> Result<Option<Counterexample>> {
        let edits = self.read_change(worktree, reviewed_tree, edited_tree).await?;
        let tree = edits.overlay_tests(worktree.get_repo(), &verification.tree).await?;
        if tree == verification.tree || worktree.switch_to_tree(&tree).await?.is_some() {
            return Ok(None);
        }
        let definitions = edits.list_test_definitions(Side::New);
        let edited_names = definitions.list_changed_names();
        let known_runs = verification.reports.gates.as_ref().map_or(&[][..], |report| &report.runs);
        let mut tests = Vec::new();
        let mut output = String::new();
        for (gate_index, entry) in self.list_test_gates() {
            let Some(known) = known_runs.get(gate_index).map(|run| &run.result) else { continue };
            let label = format!("{} with the reviewer's test", entry.gate.name);
            let mut invocation = GateInvocation::from_gate(&entry.gate).with_label(label);
            invocation.timeout = Some(crate::steps::compute_timeout(known.seconds));
            let should_repeat = |result: &GateResult, run_count| run_count < 2 && may_be_flaky(&entry.gate, result);
            let result = worktree.run_gate(&invocation, &tree, should_repeat).await?;
            let mut failures: Vec<_> = result.list_failures().collect();
            failures.retain(|(id, failure)| {
                let is_edited = result.get_case(id).is_some_and(|case| edited_names.contains(case.name.as_str()));
                (known.get_case(id).is_none() || is_edited && known.has_passed(id))
                    && failure.cause != FailureCause::Load
                    && !result.details.flaky_tests.contains(*id)
            });
            if !failures.is_empty() {
                tests.extend(failures.iter().map(|(id, _)| (*id).clone()));
                output += &format_failures(&failures, &[]);
            } else if known.tests.is_none()
                && !known.is_failed()
                && result.is_failed()
                && result.details.report.failure_cause == FailureCause::Assertion
            {
                tests.push(result.name.clone());
                output += &result.output;
            }
        }
        if tests.is_empty() {
            return Ok(None);
        }
        let patch = worktree.get_repo().patch(verification.tree.as_str(), tree.as_str()).await?;
        let patch = worktree.context.events.scanner().redact(&patch).into_owned();
        Ok(Some(Counterexample {
            tests,
            output,
            patch,
            reviewed_tree: reviewed_tree.clone(),
            edited_tree: edited_tree.clone(),
        }))
    }
}

//! When a delivery's work is reviewed, and what carries over from one review to the next round.

use agent_git::Oid;
use agent_verify::{Outcome, RequirementStatus, ReviewReport, TaskWorktree, Verification, Verifier};

use crate::Result;
use crate::reviewer::Reviewer;

const MAX_REVIEW_COUNT: u32 = 3;

pub(super) struct ReviewState {
    pub reviewer: Reviewer,
    /// Why the model's plan was not used.
    plan_note: Option<String>,
    /// `None` until the first review.
    report: Option<ReviewReport>,
    review_count: u32,
}

impl ReviewState {
    pub fn new(reviewer: Reviewer, plan_note: Option<String>) -> Self {
        Self { reviewer, plan_note, report: None, review_count: 0 }
    }

    /// The review that holds for a new tree. A review can only lower a verdict, so only work that is otherwise
    /// `verified` gets one. A later tree must pass the reviewer's test, and is reviewed again if a requirement was open.
    pub async fn update(
        &mut self,
        worktree: &mut TaskWorktree,
        verifier: &Verifier,
        verification: &Verification,
        base_tree: &Oid,
    ) -> Result<ReviewReport> {
        let is_verified = verifier.decide(verification).outcome == Outcome::Verified;
        if is_verified
            && let Some(report) = &mut self.report
            && let Some(example) = &report.counterexample
        {
            let reproduction =
                verifier.reproduce_counterexample(worktree, verification, &example.reviewed_tree, &example.edited_tree);
            report.counterexample = reproduction.await?;
            worktree.prepare_tree(verification.tree.clone()).await?;
        }
        if is_verified && self.review_count < MAX_REVIEW_COUNT && self.report.as_ref().is_none_or(needs_another_review)
        {
            self.review_count += 1;
            let mut report = self.reviewer.review_change(worktree, verifier, verification, base_tree).await?;
            // An unusable answer withdraws no earlier objection.
            if report.requirements.is_empty() {
                report.requirements = self.report.take().map(|earlier| earlier.requirements).unwrap_or_default();
            }
            self.report = Some(report);
        }
        let mut report = self.report.clone().unwrap_or_default();
        report.notes.splice(..0, self.plan_note.clone());
        Ok(report)
    }
}

fn needs_another_review(report: &ReviewReport) -> bool {
    let has_open_requirement = report.requirements.iter().any(|coverage| coverage.status != RequirementStatus::Tested);
    report.counterexample.is_none() && has_open_requirement
}

//! The end of a round: the work is verified, and goes back to the worker if it could do better.

use std::ops::ControlFlow;
use std::path::PathBuf;

use agent_git::Oid;
use agent_session::Stop;
use agent_verify::{Outcome, Problem, Severity, Step, TaskKind, Verdict, Verification, Verifier};

use super::{Conclusion, Run};
use crate::{Result, prompts};

/// Further rounds for work that would otherwise fail, and for all reasons together.
const MAX_FAILED_ROUNDS: u32 = 3;
const MAX_ROUNDS: u32 = 6;

/// A tree on which the gates have run.
#[derive(Clone)]
pub(super) struct Assessment {
    pub verification: Verification,
    pub verdict: Verdict,
}

struct RoundResult {
    conclusion: Conclusion,
    /// What to tell the worker, if another round could improve on the conclusion.
    feedback: Option<String>,
}

impl Assessment {
    pub fn list_blocking_problems(&self) -> impl Iterator<Item = &Problem> {
        self.verdict.problems.iter().filter(|problem| problem.get_severity() == Severity::Block)
    }
}

impl From<Conclusion> for RoundResult {
    fn from(conclusion: Conclusion) -> Self {
        Self { conclusion, feedback: None }
    }
}

impl Run<'_> {
    /// Ends a round, with the conclusion or with what to say for another. The model's file tools wrote `written_files`.
    pub async fn conclude_round(
        &mut self,
        verifier: &Verifier,
        stop: &Stop,
        written_files: Vec<PathBuf>,
    ) -> Result<ControlFlow<Conclusion, String>> {
        // Whatever comes next, the work is on record.
        let tree = self.worktree.take_snapshot().await?;
        self.report.left_out.extend(self.worktree.list_ignored_files(written_files).await?);
        let result = Box::pin(self.assess_round(verifier, tree, stop)).await;
        let RoundResult { conclusion, feedback } =
            result.unwrap_or_else(|error| Conclusion::from_failure(error).into());
        let is_failed = conclusion.outcome == Outcome::Failed;
        let has_round_left =
            self.report.refinements < MAX_ROUNDS && (!is_failed || self.failed_round_count < MAX_FAILED_ROUNDS);
        match feedback {
            Some(feedback) if has_round_left => {
                self.failed_round_count += u32::from(is_failed);
                self.report.refinements += 1;
                self.job.session.events.note(format!("refinement {}", self.report.refinements));
                Ok(ControlFlow::Continue(feedback))
            }
            _ => Ok(ControlFlow::Break(conclusion)),
        }
    }

    async fn assess_round(&mut self, verifier: &Verifier, tree: Oid, stop: &Stop) -> Result<RoundResult> {
        let previous_outcome = self.assessment.as_ref().map(|assessment| assessment.verdict.outcome);
        let is_limit = matches!(stop, Stop::TurnLimit(_) | Stop::OverBudget(_) | Stop::ModelUnavailable { .. });
        if is_limit && previous_outcome == Some(Outcome::Verified) {
            let limit = stop.to_string();
            let note = format!("a round to add tests did not finish: {}", limit.lines().next().unwrap_or_default());
            self.report.evidence.notes.push(note);
            return Ok(Conclusion { outcome: Outcome::Verified, reason: None }.into());
        }
        // The tree does not show a change that was left out of it.
        let has_new_omission = std::mem::take(&mut self.worktree.has_new_omission);
        if tree != self.tree || has_new_omission {
            self.tree = tree;
            self.assessment = None;
            self.report.evidence = Default::default();
        }
        let Stop::Finished(summary) = stop else {
            self.run_guard(verifier).await?;
            return Ok(Conclusion::from_failure(stop).into());
        };
        self.record_summary(summary, previous_outcome);
        let is_unchanged = self.tree == self.base_tree && self.worktree.omissions.is_empty();
        if self.job.task.kind == Some(TaskKind::Research) || self.job.terms.is_errand && is_unchanged {
            self.run_guard(verifier).await?;
            return Ok(Conclusion { outcome: Outcome::Answered, reason: None }.into());
        }
        if let Some(path) = self.find_remaining_conflict(verifier).await? {
            let reason = format!("a conflict is left in {path}");
            let feedback = format!("The task is not done: {reason}. Resolve it with a tool call.");
            return Ok(RoundResult { conclusion: Conclusion::from_failure(reason), feedback: Some(feedback) });
        }

        // Running the gates again on the same tree would only give a flaky test another chance.
        let assessment = match self.assessment.take().filter(|known| known.verification.reports.gates.is_some()) {
            Some(assessment) => assessment,
            None => self.assess_tree(verifier).await?,
        };
        if self.job.session.cancel.is_cancelled() {
            return Ok(Conclusion::from_failure(Stop::Cancelled).into());
        }
        if self.tree != self.base_tree {
            self.setbacks.note(&self.report.evidence, &self.tree);
        }
        let feedback = self.build_feedback(&assessment.verdict);
        let conclusion =
            Conclusion { outcome: assessment.verdict.outcome, reason: assessment.verdict.describe_reason() };
        self.assessment = Some(assessment);
        Ok(RoundResult { conclusion, feedback })
    }

    async fn assess_tree(&mut self, verifier: &Verifier) -> Result<Assessment> {
        let mut verification = verifier.verify(&mut self.worktree, &self.tree, Step::ALL).await?;
        self.tree = verification.tree.clone();
        if let Some(review) = &mut self.review {
            let report = review.update(&mut self.worktree, verifier, &verification, &self.base_tree).await?;
            verification.reports.review = Some(report);
        }
        self.record_evidence(verifier, &verification);
        Ok(Assessment { verdict: verifier.decide(&verification), verification })
    }

    /// Gives the report the files and findings of a tree on which no gate has run.
    async fn run_guard(&mut self, verifier: &Verifier) -> Result<()> {
        if self.assessment.is_none() && (self.tree != self.base_tree || !self.worktree.omissions.is_empty()) {
            let verification = verifier.verify(&mut self.worktree, &self.tree, &[Step::Guard]).await?;
            self.record_evidence(verifier, &verification);
        }
        Ok(())
    }

    fn record_evidence(&mut self, verifier: &Verifier, verification: &Verification) {
        self.report.evidence = verifier.collect_evidence(verification);
        let files = &self.report.evidence.files;
        self.report.left_out.retain(|path| files.iter().all(|file| file.path != *path));
    }

    /// A reply to feedback on work that was already deliverable adds to the account, and does not replace it.
    fn record_summary(&mut self, summary: &str, previous_outcome: Option<Outcome>) {
        if matches!(previous_outcome, None | Some(Outcome::Failed)) {
            summary.clone_into(&mut self.report.summary);
        } else if !self.report.summary.ends_with(summary) {
            self.report.summary += &format!("\n\n{summary}");
        }
    }

    async fn find_remaining_conflict(&mut self, verifier: &Verifier) -> Result<Option<String>> {
        let conflicts = self.job.terms.start.as_ref().map(|start| start.conflicts.clone()).unwrap_or_default();
        if conflicts.is_empty() {
            return Ok(None);
        }
        self.run_guard(verifier).await?;
        let mut markers = self.report.evidence.findings.iter().filter(|finding| finding.rule == "conflict-marker");
        Ok(markers.find(|marker| conflicts.contains(&marker.path)).map(|marker| marker.path.clone()))
    }

    /// The worker hears of each problem once, but of what fails the work in every round.
    fn build_feedback(&mut self, verdict: &Verdict) -> Option<String> {
        let is_due = |problem: &&Problem| {
            let is_secret = matches!(problem, Problem::Finding(finding) if finding.is_secret());
            let is_new = !self.told_problems.iter().any(|told| told.is_same_as(problem));
            (problem.get_severity() == Severity::Block || is_secret || is_new) && problem.describe_feedback().is_some()
        };
        let problems: Vec<_> = verdict.problems.iter().filter(is_due).collect();
        if problems.is_empty() {
            return None;
        }
        let feedback = prompts::build_feedback(&problems, &self.report);
        self.told_problems.extend(problems.into_iter().cloned());
        Some(feedback)
    }
}

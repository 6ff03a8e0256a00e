//! Several deliveries of one task at the same time, of which the best keeps its branch.

use std::cmp::Reverse;

use agent_verify::recovery_refs::keep_commit;
use agent_verify::{Evidence, Outcome, RequirementStatus};
use futures_util::future::join_all;

use crate::{Attempt, Delivery, Error, Job, Result, deliver};

/// The best outcome wins, then the best evidence, then the smallest diff. The others' work goes to private refs.
pub async fn deliver_best(mut jobs: Vec<Job<'_>>) -> Result<Delivery> {
    let repo = jobs.first().ok_or_else(|| Error::Task("there is no attempt to make".into()))?.repo;
    if jobs.len() == 1 {
        return deliver(jobs.remove(0)).await;
    }
    let events = jobs[0].session.events.clone();
    for (n, job) in jobs.iter_mut().enumerate() {
        job.session.events = job.session.events.within(&format!("attempt {}", n + 1));
        if !job.terms.private {
            job.task.renumber();
        }
    }
    let (mut done, mut faults) = (Vec::new(), Vec::new());
    for result in join_all(jobs.into_iter().map(deliver)).await {
        result.map_or_else(|why| faults.push(why), |delivery| done.push(delivery));
    }
    if done.is_empty() {
        return Err(faults.remove(0));
    }
    faults.iter().for_each(|why| events.warn(format!("an attempt could not be made: {why}")));

    done.sort_by_key(|delivery| compute_rank(delivery.outcome, &delivery.evidence));
    for loser in &mut done[1..] {
        let Some(branch) = loser.branch.take().map(|name| format!("refs/heads/{name}")) else { continue };
        let Some(commit) = repo.resolve(&branch).await? else { continue };
        if loser.kept.is_none() {
            loser.kept = Some(keep_commit(repo, &loser.task, &commit).await?);
        }
        repo.delete_ref(&branch, &commit).await?;
    }
    let describe = |it: &Delivery| Attempt {
        model: it.model.clone(),
        outcome: it.outcome,
        lines: count_changed_lines(&it.evidence),
        session: it.session.clone(),
        kept: it.kept.clone(),
    };
    let attempts = done.iter().map(describe).collect();
    let usage = done.iter().map(|delivery| delivery.usage).sum();
    let review_usage = done.iter().map(|delivery| delivery.review_usage).sum();
    Ok(Delivery { attempts, usage, review_usage, ..done.swap_remove(0) })
}

/// The least is the best, field by field.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_failed: bool,
    needs_review: bool,
    lacks_witness: bool,
    uncovered_requirement_count: usize,
    finding_count: usize,
    /// A share, so that a longer change gains nothing by having more mutants.
    detected_mutant_percent: Reverse<usize>,
    changed_line_count: usize,
}

fn compute_rank(outcome: Outcome, evidence: &Evidence) -> Rank {
    let proof = evidence.proof.clone().unwrap_or_default();
    let is_uncovered =
        |status: &RequirementStatus| matches!(status, RequirementStatus::Untested | RequirementStatus::NotImplemented);
    Rank {
        is_failed: outcome == Outcome::Failed,
        needs_review: outcome == Outcome::NeedsReview,
        lacks_witness: proof.witnesses.is_empty(),
        uncovered_requirement_count: proof.rows.iter().filter_map(|row| row.status).filter(is_uncovered).count(),
        finding_count: evidence.findings.len(),
        detected_mutant_percent: Reverse(proof.detected_mutant_count * 100 / proof.mutant_count.max(1)),
        changed_line_count: count_changed_lines(evidence),
    }
}

fn count_changed_lines(evidence: &Evidence) -> usize {
    evidence.files.iter().map(|file| file.added + file.removed).sum()
}

#[cfg(test)]
mod tests {
    use agent_verify::{FileChange, ProofTable};

    use super::*;

    fn rank(outcome: Outcome, witness_count: usize, detected_mutant_count: usize, line_count: usize) -> Rank {
        let witnesses = vec!["test".to_owned(); witness_count];
        let proof = ProofTable { witnesses, mutant_count: 4, detected_mutant_count, ..ProofTable::default() };
        let files = vec![FileChange { path: "a.py".into(), added: line_count, removed: 0 }];
        compute_rank(outcome, &Evidence { files, proof: Some(proof), ..Evidence::default() })
    }

    #[test]
    fn attempts_rank_by_outcome_then_evidence_then_size() {
        let best_first = [
            rank(Outcome::Verified, 1, 4, 20),
            rank(Outcome::Verified, 1, 4, 30),
            rank(Outcome::Verified, 1, 1, 5),
            rank(Outcome::NeedsReview, 1, 0, 50),
            rank(Outcome::NeedsReview, 0, 0, 1),
            rank(Outcome::Failed, 1, 4, 1),
        ];
        assert!(best_first.is_sorted_by(|better, worse| better < worse), "{best_first:#?}");
    }
}

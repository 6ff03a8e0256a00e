//! The right to work on a task, held as a git ref.

mod ledger;
mod proof_summary;
mod record;

use std::sync::Arc;

use agent_git::{Oid, Swap};

pub(crate) use ledger::{Change, Entries, Entry, Ledger, Written, holders};
pub use proof_summary::{ProofSummary, SummaryExpectation, SummaryRow};
pub(crate) use record::{
    About, Approval, Blame, Checkpoint, Delivered, Record, Reply, Returned, Standing, State, nonce,
};
pub use record::{Limits, Spend};

use crate::Result;

pub(crate) struct Lease {
    ledger: Arc<Ledger>,
    pub id: String,
    tip: Option<Oid>,
    pub record: Record,
    /// On the task, before this lease.
    pub spent_before: Spend,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Taken,
    /// Someone else has the task now, and nothing was written.
    Lost,
    /// The branch is not where it was thought to be, and nothing was written.
    BranchMoved,
}

impl Lease {
    /// Puts `record` on `from`. `None` if another was quicker.
    pub async fn take(
        ledger: &Arc<Ledger>,
        id: &str,
        from: Option<&Entry>,
        record: Record,
        branch: Option<Swap>,
    ) -> Result<Option<Self>> {
        let (id, tip) = (id.to_owned(), from.map(|entry| entry.tip.clone()));
        let mut lease = Self { ledger: ledger.clone(), id, tip, spent_before: record.spent, record: record.clone() };
        Ok((lease.step(record, branch).await? == Step::Taken).then_some(lease))
    }

    /// Writes the next record, and moves `branch` with it or not at all.
    pub async fn step(&mut self, next: Record, branch: Option<Swap>) -> Result<Step> {
        loop {
            let change = Change {
                id: self.id.clone(),
                from: self.tip.clone(),
                record: Some(next.clone()),
                branch: branch.clone(),
            };
            match self.ledger.write(change).await? {
                Written::Done(tip) => (self.tip, self.record) = (tip, next),
                Written::BranchMoved => return Ok(Step::BranchMoved),
                // An earlier write of ours got through, though its answer did not.
                Written::Lost(Some(now))
                    if now.record.as_ref().is_ok_and(|it| it.lease == self.record.lease && it.is_claimed()) =>
                {
                    self.tip = Some(now.tip.clone());
                    continue;
                }
                Written::Lost(_) => return Ok(Step::Lost),
            }
            return Ok(Step::Taken);
        }
    }

    /// Returns if a fetch does not show this lease; only a step tells for sure. It fetches nothing itself.
    pub async fn doubted(&self) {
        let is_ours = |it: &Record| it.lease == self.record.lease && it.is_claimed();
        while self.ledger.next_read(&self.id).await.is_some_and(|entry| entry.record.as_ref().is_ok_and(is_ours)) {}
    }

    /// Once it is lost: if a person has stopped the task, adds what was `spent` under this lease to its state.
    pub async fn account(&self, spent: Spend) -> Result<()> {
        let Some(entry) = self.ledger.last_read(&self.id).await else { return Ok(()) };
        let stopped = entry.record.as_ref().ok().filter(|it| it.lease == self.record.lease && it.is_stopped());
        let Some(stopped) = stopped else { return Ok(()) };
        let record = Record { spent: self.spent_before + spent, ..stopped.then(State::Parked, stopped.at) };
        Self::take(&self.ledger, &self.id, Some(&entry), record, None).await.map(drop)
    }

    /// Leaves no trace of the task.
    pub async fn drop_ref(&self) -> Result<()> {
        let change = Change { id: self.id.clone(), from: self.tip.clone(), record: None, branch: None };
        self.ledger.write(change).await.map(drop)
    }
}

#[cfg(test)]
mod tests;

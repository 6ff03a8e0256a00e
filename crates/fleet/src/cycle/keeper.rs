//! Renews a lease while the work goes on. The work so far rides on each renewal, as a checkpoint.

use std::time::Duration;

use agent_git::{Edit, Signing};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::gauge::Gauge;
use super::worker::Assignment;
use crate::lease::{Checkpoint, Lease, Record, State, Step};
use crate::{Error, Result};

/// A lease is renewed this many times in its length.
const RENEWALS: u32 = 3;

impl Assignment {
    /// Renews the lease until the work is `finished`. If it is lost, stops the work and returns false.
    pub(super) async fn keep_alive(&self, lease: &mut Lease, gauge: &Gauge, finished: &CancellationToken) -> bool {
        let limits = &self.fleet.options.limits;
        let period = (limits.lease / RENEWALS).max(Duration::from_millis(100));
        let mut pause = self.fleet.until_tick(period);
        while finished.run_until_cancelled(tokio::time::timeout(pause, lease.doubted())).await.is_some() {
            let renewed = lease.record.renew(gauge.spent(), Timestamp::now(), limits);
            pause = match self.step_with_work(lease, renewed, gauge).await {
                Ok(Step::Taken) => self.fleet.until_tick(period),
                Ok(_) => {
                    gauge.stop.cancel();
                    return false;
                }
                // The work goes on: if the lease is lost meanwhile, it merely cannot be published.
                Err(why) => {
                    self.warn(lease, "the lease was not renewed", &why);
                    period / 4
                }
            };
        }
        true
    }

    /// Writes `next` with a checkpoint of the work as it stands. If that cannot be had or pushed, with the last one.
    pub(super) async fn step_with_work(&self, lease: &mut Lease, next: Record, gauge: &Gauge) -> Result<Step> {
        let trouble = match self.checkpoint(&lease.id, next.checkpoint.as_ref(), gauge).await {
            Ok(checkpoint) => {
                let commit = |it: &Option<Checkpoint>| it.as_ref().map(|it| it.commit.clone());
                let is_new = checkpoint.is_some() && commit(&checkpoint) != commit(&next.checkpoint);
                let state = if is_new && next.is_claimed() { State::Checkpointed } else { next.state };
                match lease.step(Record { state, checkpoint, ..next.clone() }, None).await {
                    // The LFS server may be away while the remote is not.
                    Err(why @ (Error::Refused { .. } | Error::Unreachable { .. })) if is_new => why,
                    stepped => return stepped,
                }
            }
            Err(why) => why,
        };
        self.warn(lease, "its work so far stays on this machine", &trouble);
        lease.step(next, None).await
    }

    /// A file that holds a secret is left as it was. No checkpoint has an earlier one as its parent, so each has been
    /// scanned whole.
    async fn checkpoint(&self, id: &str, last: Option<&Checkpoint>, gauge: &Gauge) -> Result<Option<Checkpoint>> {
        let (origin, repo) = (&self.project.origin, &self.project.origin.repo);
        let seen = if self.is_single() { None } else { gauge.progress.read_tree().await? };
        let Some((mut tree, footing)) = seen.zip(gauge.footing.get()) else { return Ok(last.cloned()) };
        let (note, parents) = (origin.scanner.redact(&gauge.note()).into_owned(), footing.parents.clone());
        if let Some(last) = last.filter(|it| it.parents == parents)
            && repo.tree_of(&last.commit).await? == tree
        {
            return Ok(Some(Checkpoint { note, ..last.clone() }));
        }
        let mut changes = repo.diff(&footing.ground, &tree, &origin.scanner).await?;
        let secret = changes.extract_if(.., |file| origin.screen("", std::slice::from_ref(file)).is_err());
        tree = repo.edit_tree(&tree, secret.map(|file| (file.path, Edit::AsIn(&footing.ground))).collect()).await?;
        if changes.is_empty() {
            return Ok(None);
        }
        // Pushing work on a purged commit would bring that commit back.
        if !origin.is_still_on_base(&footing.base).await? {
            return Ok(None);
        }
        let message = format!("Checkpoint of {id}\n\nAgent-Task: {id}\n");
        let commit = repo.commit_on(&tree, &Vec::from_iter(&parents), &message, Signing::Never).await?;
        Ok(Some(Checkpoint { commit, parents, note }))
    }

    pub(super) fn warn(&self, lease: &Lease, what: &str, why: &Error) {
        self.fleet.options.events.warn(format!("{}: {what}: {}", lease.id, why.one_line()));
    }
}

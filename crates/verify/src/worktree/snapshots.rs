//! Lets another task see a delivery's work while it goes on.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use agent_git::{Oid, Worktree};
use tokio::sync::Mutex;

use super::artifacts::JUNK;
use crate::Result;

#[derive(Clone, Default)]
pub struct SnapshotHandle(Arc<Mutex<Option<SnapshotSource>>>);

pub(super) enum SnapshotSource {
    /// The model is at work in it. With the files that setup made.
    Live(Box<Worktree>, HashSet<PathBuf>),
    /// The worktree may hold any tree, while this is the work.
    Fixed(Oid),
}

impl SnapshotHandle {
    /// The work as it stands. `None` before it has begun.
    pub async fn read_tree(&self) -> Result<Option<Oid>> {
        Ok(match &*self.0.lock().await {
            Some(SnapshotSource::Live(worktree, artifacts)) => Some(worktree.glimpse(&JUNK, artifacts).await?),
            Some(SnapshotSource::Fixed(tree)) => Some(tree.clone()),
            None => None,
        })
    }

    /// Waits for a read that is under way.
    pub(super) async fn set_source(&self, source: Option<SnapshotSource>) {
        *self.0.lock().await = source;
    }
}

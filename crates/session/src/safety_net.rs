//! The snapshot that `undo` goes back to. It is taken while the model thinks, and kept once the model may change a file.

use std::path::Path;
use std::time::Duration;

use agent_core::Events;
use agent_git::{Repo, Snapshot, SnapshotReport};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// Lets the first request get out before git competes with it for the processor.
const HEAD_START: Duration = Duration::from_millis(20);
/// Uncovered paths that get a warning each.
const MAX_WARNINGS: usize = 5;

pub(crate) struct SafetyNet {
    label: String,
    /// Dropping it says that the snapshot is needed now.
    hurry: Option<oneshot::Sender<()>>,
    taking: JoinHandle<agent_git::Result<(Repo, Snapshot)>>,
}

impl SafetyNet {
    pub fn spread(dir: &Path, prompt: &str) -> Self {
        let (dir, (hurry, needed)) = (dir.to_owned(), oneshot::channel::<()>());
        let taking = tokio::spawn(async move {
            _ = tokio::time::timeout(HEAD_START, needed).await;
            let repo = Repo::discover(&dir).await?;
            repo.snapshot().await.map(|snapshot| (repo, snapshot))
        });
        Self {
            label: prompt.lines().next().unwrap_or_default().chars().take(100).collect(),
            hurry: Some(hurry),
            taking,
        }
    }

    /// Call before anything can change a file.
    pub async fn secure(mut self, events: &Events) {
        self.hurry = None;
        let Ok(taken) = (&mut self.taking).await else { return };
        let kept = async {
            let (repo, snapshot) = taken?;
            repo.keep_snapshot(&snapshot, &self.label).await
        };
        match kept.await {
            Ok(report) => warn_about_snapshot(&report, events),
            Err(agent_git::Error::NotARepository(_)) => {
                events.warn("this folder is not in a git repository, so there is no undo")
            }
            Err(why) => events.warn(format!("this prompt cannot be undone: {why}")),
        }
    }
}

fn warn_about_snapshot(report: &SnapshotReport, events: &Events) {
    if report.follows_interrupted_undo {
        events.warn("an undo was killed, so the files may be partly restored; see `git agent undo --list`");
    }
    for entry in report.uncovered.iter().take(MAX_WARNINGS) {
        events.warn(format!("undo does not cover {entry}"));
    }
    if report.uncovered.len() > MAX_WARNINGS {
        events.warn(format!("undo does not cover {} more paths", report.uncovered.len() - MAX_WARNINGS));
    }
}

impl Drop for SafetyNet {
    fn drop(&mut self) {
        self.taking.abort();
    }
}

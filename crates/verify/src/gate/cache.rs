//! Gates' results, by tree and command. They lie in our cache, where no command can write.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Details;
use crate::worktree::artifacts::hash_inputs;
use crate::{GateResult, GateStatus};

const VERSION: u32 = 2;
const PASS_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// A failure may be the machine's, and may be mended without a commit.
const FAILURE_LIFETIME: Duration = Duration::from_secs(600);

/// Locked, so that of several deliveries on one base only the first runs its gates.
pub(crate) struct CacheEntry {
    path: PathBuf,
    _lock: Option<File>,
}

impl CacheEntry {
    /// `key` is all that the result depends on.
    pub async fn open(directory: &Path, key: &str, cancel: &CancellationToken) -> Self {
        let path =
            directory.join(hash_inputs(&format!("{VERSION} {} {key}", env!("CARGO_PKG_VERSION")), directory, &[]));
        let lock =
            fs::create_dir_all(directory).and_then(|()| File::options().append(true).create(true).open(&path)).ok();
        while lock.as_ref().is_some_and(|lock| matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)))
            && !cancel.is_cancelled()
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Self { path, _lock: lock }
    }

    pub fn get(&self) -> Option<GateResult> {
        let (result, details): (GateResult, Details) = serde_json::from_slice(&fs::read(&self.path).ok()?).ok()?;
        (age(&self.path)? < if result.is_failed() { FAILURE_LIFETIME } else { PASS_LIFETIME }).then_some(GateResult {
            details,
            cached: true,
            ..result
        })
    }

    /// Being without a cache costs only time, so errors are dropped.
    pub fn put(&self, result: &GateResult) {
        if !matches!(result.status, GateStatus::Cancelled | GateStatus::TimedOut) {
            _ = serde_json::to_vec(&(result, &result.details)).map(|json| fs::write(&self.path, json));
        }
        if let Some(directory) = self.path.parent() {
            remove_expired_results(directory);
        }
    }
}

pub(crate) fn remove_expired_results(directory: &Path) {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .filter(|entry| age(&entry.path()) > Some(PASS_LIFETIME))
        .for_each(|entry| _ = fs::remove_file(entry.path()));
}

fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

//! Bounds what deliveries leave in the cache directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use agent_git::{Repo, Worktree};
use agent_sandbox::Host;

use super::pool::{BUILD_CACHES, Slot};
use super::rescue::{UNSAVED_PREFIX, rescue};
use crate::gate::cache;
use crate::{Error, Result};

/// Build tools never remove their old artifacts, and a slot under `--watch` is never idle.
const MAX_BUILD_CACHE_AGE: Duration = Duration::from_hours(30 * 24);

/// Empties the project's slots that have not been used for `idle`, after saving their work to private refs, and removes
/// the `unsaved-*` directories of that age. Returns both. Also removes expired gate results and build caches, and the
/// temporary directories of killed sandboxes.
pub async fn sweep(host: &Host, repo: &Repo, idle: Duration) -> Result<Vec<PathBuf>> {
    let pool = host.cache_for(repo.root());
    let mut removed = Vec::new();
    // Before the slots, so that a directory which this call creates survives it.
    for entry in fs::read_dir(&pool).into_iter().flatten().flatten() {
        let is_unsaved = entry.file_name().to_string_lossy().starts_with(UNSAVED_PREFIX);
        if is_unsaved && has_age(entry.metadata().and_then(|metadata| metadata.modified()), idle) {
            Worktree::remove(&entry.path())?;
            removed.push(entry.path());
        }
    }
    removed.extend(sweep_slots(&pool, repo, idle).await?.emptied);
    cache::remove_expired_results(&pool.join("results"));
    for directory in agent_sandbox::list_abandoned_directories(host) {
        Worktree::remove(&directory)?;
    }
    Ok(removed)
}

#[derive(Default)]
pub(crate) struct SweptSlots {
    pub emptied: Vec<PathBuf>,
    /// About the work that was rescued from them.
    pub messages: Vec<String>,
}

/// Empties the slots of `pool` that are free and have not been used for `idle`.
pub(crate) async fn sweep_slots(pool: &Path, repo: &Repo, idle: Duration) -> Result<SweptSlots> {
    let mut swept = SweptSlots::default();
    for directory in (0..).map(|number| pool.join(format!("slot-{number}"))).take_while(|path| path.exists()) {
        let last_use = fs::metadata(directory.join("state.json")).and_then(|metadata| metadata.modified());
        let is_idle = has_age(last_use, idle);
        let mut expired_caches = BUILD_CACHES.map(|name| directory.join(name)).to_vec();
        expired_caches.retain(|path| has_age(path.metadata().and_then(|it| it.created()), MAX_BUILD_CACHE_AGE));
        if !is_idle && expired_caches.is_empty() {
            continue;
        }
        let Some(mut slot) = Slot::take(directory)? else { continue };
        expired_caches.iter().try_for_each(|path| Worktree::remove(path))?;
        if !is_idle {
            continue;
        }
        if slot.state.unsaved.is_some() {
            let worktree = slot.open_worktree(repo).await?;
            swept.messages.extend(rescue(&mut slot, &worktree, repo).await?);
        }
        // The state goes first, since it vouches for the rest. The lock stays, since others may have it open.
        Worktree::remove(&slot.dir.join("state.json"))?;
        let entries = fs::read_dir(&slot.dir).map_err(Error::in_cache(&slot.dir))?.flatten();
        entries.filter(|it| it.file_name() != "lock").try_for_each(|it| Worktree::remove(&it.path()))?;
        swept.emptied.push(slot.dir);
    }
    Ok(swept)
}

fn has_age(time: std::io::Result<SystemTime>, min_age: Duration) -> bool {
    time.is_ok_and(|time| time.elapsed().is_ok_and(|age| age >= min_age))
}

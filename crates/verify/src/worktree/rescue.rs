//! Saves the work that a delivery left in its slot, and frees a disk that it filled.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use agent_git::{MAX_FILE_SIZE, Oid, Omission, Repo, Signing, Worktree};

use super::artifacts::JUNK;
use super::pool::{BUILD_CACHES, Slot};
use crate::recovery_refs::{PREFIX, keep_commit};
use crate::{Error, Result};

/// Starts the name of a directory, beside the slots, with files that git could not record.
pub(crate) const UNSAVED_PREFIX: &str = "unsaved-";

/// Saves the work of a delivery that was killed in this slot, before the slot is wiped. Returns messages for the user
/// that say where it went and what was left out.
pub(crate) async fn rescue(slot: &mut Slot, worktree: &Worktree, repo: &Repo) -> Result<Vec<String>> {
    let Some((task, base)) = slot.state.unsaved.take() else { return Ok(Vec::new()) };
    Worktree::remove(&slot.dir.join("git"))?;
    let mut omissions = Vec::new();
    let recorded_tree = slot.state.unsaved_tree.take();
    let commit = async {
        // Git prunes a tree that no commit holds.
        if let Some(tree) = recorded_tree
            && repo.resolve(&format!("{tree}^{{tree}}")).await?.is_some()
        {
            return keep_unfinished(repo, &task, &base, &tree).await;
        }
        omissions = free_disk_space(slot, worktree).await?;
        let recording = worktree.snapshot(&JUNK, &slot.state.products.files).await?;
        omissions.extend(recording.omissions);
        keep_unfinished(repo, &task, &base, &recording.tree).await
    };
    let location = match commit.await {
        Ok(kept_ref) => kept_ref,
        // Git cannot record these files, or the project was cloned afresh. They must neither be lost nor block the slot.
        Err(_) => Some(move_aside(slot, worktree.dir(), &task)?.display().to_string()),
    };
    let mut messages = Vec::new();
    messages.extend(location.map(|it| format!("an earlier delivery did not finish; its work is now in {it}")));
    for Omission { path, cause } in omissions {
        messages.push(format!("an unfinished delivery's change to {} was dropped: {cause}", path.display()));
    }
    Ok(messages)
}

/// Returns the private ref, unless `tree` has nothing new.
async fn keep_unfinished(repo: &Repo, task: &str, base: &Oid, tree: &Oid) -> Result<Option<String>> {
    let kept_tree = repo.resolve(&format!("{PREFIX}{task}^{{tree}}")).await?;
    if *tree == repo.tree_of(base).await? || kept_tree.as_ref() == Some(tree) {
        return Ok(None);
    }
    let message = format!("Unfinished: work of a delivery that was killed\n\nAgent-Task: {task}\n");
    let commit = repo.commit(tree, base, &message, Signing::Never).await?;
    Ok(Some(keep_commit(repo, task, &commit).await?))
}

/// Returns the directory that now has the files of `work_directory`.
fn move_aside(slot: &Slot, work_directory: &Path, task: &str) -> Result<PathBuf> {
    let target = slot.dir.with_file_name(format!("{UNSAVED_PREFIX}{task}-{:04x}", fastrand::u16(..)));
    Worktree::remove(&work_directory.join(".git"))?;
    Worktree::remove(&slot.dir.join("index"))?;
    fs::rename(work_directory, &target).map_err(Error::in_cache(&target))?;
    remove_oversized_files(&target)?;
    fs::create_dir(work_directory).map_err(Error::in_cache(work_directory))?;
    // The retention period starts now.
    let dated = fs::File::open(&target).and_then(|directory| directory.set_modified(SystemTime::now()));
    dated.map_err(Error::in_cache(&target))?;
    Ok(target)
}

fn remove_oversized_files(directory: &Path) -> Result<()> {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => remove_oversized_files(&entry.path())?,
            Ok(metadata) if metadata.len() > MAX_FILE_SIZE => Worktree::remove(&entry.path())?,
            _ => {}
        }
    }
    Ok(())
}

/// If the slot's disk is full, removes ignored files, then build caches, then large changes, until it is not. Returns
/// the changes that were removed.
pub(crate) async fn free_disk_space(slot: &Slot, worktree: &Worktree) -> Result<Vec<Omission>> {
    if !worktree.is_disk_full() {
        return Ok(Vec::new());
    }
    let products = slot.state.products.entries();
    worktree.remove_ignored_files(&JUNK, &products).await?;
    for cache in BUILD_CACHES.iter().filter(|_| worktree.is_disk_full()) {
        // The directory itself may be mounted in a sandbox.
        for entry in fs::read_dir(slot.dir.join(cache)).into_iter().flatten().flatten() {
            Worktree::remove(&entry.path())?;
        }
    }
    Ok(worktree.revert_large_files(&JUNK, &products).await?)
}

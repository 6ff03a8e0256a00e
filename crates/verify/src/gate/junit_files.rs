//! Finds the JUnit XML files that a gate writes in the worktree.

use std::fs;
use std::path::{Path, PathBuf};

use agent_git::Worktree;
use globset::GlobBuilder;
use ignore::WalkBuilder;

use crate::Result;

const MAX_REPORT_BYTES: u64 = 64 << 20;

/// Call before the gate runs, so that neither an earlier run nor the change itself can supply a report.
pub(super) fn remove_reports(directory: &Path, glob: &str) -> Result<()> {
    for path in list_reports(directory, glob) {
        Worktree::remove(&path)?;
    }
    Ok(())
}

/// A file that is too large or unreadable is left out, so the gate reports fewer tests or none.
pub(super) fn read_reports(directory: &Path, glob: &str) -> Vec<String> {
    let mut paths = list_reports(directory, glob);
    paths.retain(|path| path.metadata().is_ok_and(|metadata| metadata.len() <= MAX_REPORT_BYTES));
    paths.iter().filter_map(|path| fs::read(path).ok()).map(String::from_utf8_lossy_owned).collect()
}

/// Regular files only. The walk follows no link, so it stays inside `directory`.
fn list_reports(directory: &Path, glob: &str) -> Vec<PathBuf> {
    let Ok(glob) = GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build() else {
        return Vec::new();
    };
    let matcher = glob.compile_matcher();
    let mut walk = WalkBuilder::new(directory);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| entry.file_name() != "node_modules");
    let files = walk.build().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let is_match = |path: &PathBuf| path.strip_prefix(directory).is_ok_and(|relative| matcher.is_match(relative));
    files.map(ignore::DirEntry::into_path).filter(is_match).collect()
}

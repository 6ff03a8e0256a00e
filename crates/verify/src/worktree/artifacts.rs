//! What setup left in the worktree, such as `node_modules`. It is no part of a change, and a gate must find it as
//! setup left it.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agent_git::Worktree;
use agent_toolchains::is_lock_file;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::Result;

/// What running a project's tools leaves behind, even where the project forgot to ignore it.
pub(crate) const JUNK: [&str; 9] = [
    ".gitagent/",
    "node_modules/",
    "__pycache__/",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    "*.egg-info/",
    ".venv/",
    ".coverage",
];

/// Folders that tools keep in `node_modules`. They are thrown away, since using a tool is not tampering.
const CACHES: [&str; 7] =
    [".cache", ".tmp", ".vite", ".vite-temp", ".vitest", ".vitest-cache", ".experimental-vitest-cache"];

/// What a package manager leaves that depends on the manifests alone.
const DEPENDENCIES: &str = "node_modules .venv venv .yarn .pnp.cjs .pnp.loader.mjs __pycache__";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct SetupArtifacts {
    /// Each untracked file or folder, with a digest of the state of every file in it.
    entries: Vec<(PathBuf, String)>,
    /// Those of their files that nothing ignores.
    pub files: HashSet<PathBuf>,
}

impl SetupArtifacts {
    pub async fn record(worktree: &Worktree) -> Result<Self> {
        let stamp = |entry: PathBuf| stamp(&worktree.dir().join(&entry)).map(|stamp| (entry, stamp));
        let entries = worktree.untracked().await?.into_iter().map(stamp).collect::<Result<_>>()?;
        Ok(Self { entries, files: worktree.new_files(&JUNK).await?.into_iter().collect() })
    }

    pub fn entries(&self) -> Vec<PathBuf> {
        self.entries.iter().map(|(entry, _)| entry.clone()).collect()
    }

    /// Whether setup made something, such as `dist`, that may have been built from the project's own code.
    pub fn has_builds(&self) -> bool {
        !self.entries.iter().all(|(entry, _)| is_dependency(entry))
    }

    pub fn drop_builds(&mut self) {
        self.entries.retain(|(entry, _)| is_dependency(entry));
    }

    /// Forgets each entry that was changed, and tells whether there was one.
    pub fn drop_changed(&mut self, dir: &Path) -> bool {
        let before = self.entries.len();
        let behind_link = |entry: &Path| entry.ancestors().any(|step| step != entry && dir.join(step).is_symlink());
        self.entries
            .retain(|(entry, then)| !behind_link(entry) && stamp(&dir.join(entry)).is_ok_and(|now| now == *then));
        self.entries.len() < before
    }
}

fn is_dependency(entry: &Path) -> bool {
    let name = entry.file_name().unwrap_or_default().to_string_lossy();
    is_lock_file(entry) || name.ends_with(".egg-info") || DEPENDENCIES.split(' ').any(|known| name == known)
}

/// Rests on change times, which a process cannot set, so that no content has to be read.
fn stamp(entry: &Path) -> Result<String> {
    if entry.ends_with("node_modules") && !entry.is_symlink() {
        CACHES.iter().try_for_each(|cache| Worktree::remove(&entry.join(cache)))?;
    }
    let mut digest = Context::new(&SHA256);
    let mut pending = vec![entry.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(found) = fs::symlink_metadata(&path) else { continue };
        digest.update(path.as_os_str().as_encoded_bytes());
        if found.is_dir() {
            let known = pending.len();
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
            pending[known..].sort();
        } else {
            [found.ctime(), found.ctime_nsec(), found.size() as i64]
                .iter()
                .for_each(|n| digest.update(&n.to_le_bytes()));
        }
    }
    Ok(hex(digest))
}

/// A digest of a setup command and of the content of the manifests in `dir`.
pub(crate) fn hash_inputs(command: &str, dir: &Path, manifests: &[PathBuf]) -> String {
    let mut digest = Context::new(&SHA256);
    digest.update(command.as_bytes());
    // Reading anything but a plain file of a sensible size could take for ever.
    let plain =
        |path: &PathBuf| fs::symlink_metadata(path).is_ok_and(|found| found.is_file() && found.len() < 64 << 20);
    for path in manifests.iter().map(|manifest| dir.join(manifest)).filter(plain) {
        digest.update(path.as_os_str().as_encoded_bytes());
        digest.update(&fs::read(path).unwrap_or_default());
    }
    hex(digest)
}

fn hex(digest: Context) -> String {
    digest.finish().as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

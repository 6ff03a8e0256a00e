//! A project's pool of worktrees in the cache folder. They are reused, so that what was built stays built.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use agent_git::{Oid, Repo, Worktree};
use serde::{Deserialize, Serialize};

use super::artifacts::SetupArtifacts;
use crate::{Error, Result};

/// Of `state.json`. It describes a cache, so one of another version is simply started afresh.
const VERSION: u32 = 1;
/// The directories of a slot that build tools write to.
pub(crate) const BUILD_CACHES: [&str; 2] = ["model-builds", "gate-builds"];

/// One place in the pool, ours until it is dropped or the process dies.
pub(crate) struct Slot {
    pub dir: PathBuf,
    pub state: State,
    _lock: File,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    version: u32,
    /// The task and base of work that is not yet saved in the project.
    pub unsaved: Option<(String, Oid)>,
    /// That work, while the worktree holds other trees, such as mutants.
    #[serde(default)]
    pub unsaved_tree: Option<Oid>,
    /// A digest of the setup command and the manifests, as of the last setup that succeeded.
    pub set_up_for: Option<String>,
    /// The tree that it ran on, if what it made depends on more than the manifests.
    pub built_from: Option<Oid>,
    /// Setup has run on a model's changes, so nothing that it made may reach another task.
    pub tainted: bool,
    pub products: SetupArtifacts,
    /// The tree that the gates' build caches last saw.
    pub gated: Option<Oid>,
}

impl Slot {
    /// The first free slot, which is the one most likely to be warm.
    pub fn acquire(pool: &Path) -> Result<Self> {
        let mut slots = (0..).map(|number| Self::take(pool.join(format!("slot-{number}"))));
        slots.find_map(Result::transpose).expect("the numbers do not end")
    }

    /// `None` if it is in use.
    pub fn take(dir: PathBuf) -> Result<Option<Self>> {
        let open = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
            File::create(dir.join("lock"))
        };
        let lock = open().map_err(Error::in_cache(&dir))?;
        match lock.try_lock() {
            Ok(()) => {
                let saved = fs::read(dir.join("state.json")).ok().and_then(|json| serde_json::from_slice(&json).ok());
                let state = saved.filter(|state: &State| state.version == VERSION);
                Ok(Some(Self {
                    dir,
                    state: state.unwrap_or(State { version: VERSION, ..State::default() }),
                    _lock: lock,
                }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(why)) => Err(Error::in_cache(&dir)(why)),
        }
    }

    pub async fn open_worktree(&self, repo: &Repo) -> Result<Worktree> {
        Ok(Worktree::open(repo, &self.dir.join("work"), &self.dir.join("index")).await?)
    }

    pub fn save(&self) -> Result<()> {
        let (draft, path) = (self.dir.join("state.draft"), self.dir.join("state.json"));
        let write = || fs::write(&draft, serde_json::to_vec(&self.state)?).and_then(|()| fs::rename(&draft, &path));
        write().map_err(Error::in_cache(&path))
    }
}

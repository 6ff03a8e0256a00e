//! The trusted side: the user's machine, and what the user chose to open up.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::{Confinement, Error, Result};

#[derive(Clone)]
pub struct Host {
    /// The user's environment. Children get only a safe part of it.
    pub env: BTreeMap<String, String>,
    pub home: PathBuf,
    /// Our own folder for build caches and worktrees.
    pub cache: PathBuf,
    pub grants: Grants,
    /// The first confinement to try. Weaker ones follow if the system refuses it.
    pub confinement: Confinement,
}

#[derive(Debug, Clone, Default)]
pub struct Grants {
    pub network: bool,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Names of variables.
    pub env: Vec<String>,
}

impl Host {
    pub fn new(env: BTreeMap<String, String>, home: &Path) -> Self {
        let named = env.get("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let cache = named.unwrap_or_else(|| home.join(".cache")).join("git-agent");
        Self { env, home: home.to_owned(), cache, grants: Grants::default(), confinement: Confinement::STRONGEST }
    }

    /// Refuses to open a folder for work if that would open the user's credentials and start-up files too.
    pub fn check_workplace(&self, dir: &Path) -> Result<()> {
        let holds_home = self.home.canonicalize().is_ok_and(|home| home.starts_with(dir));
        if holds_home && self.confinement != Confinement::None { Err(Error::HoldsHome(dir.to_owned())) } else { Ok(()) }
    }

    /// A folder of the cache that belongs to one project, and that a person can recognise.
    pub fn cache_for(&self, project: &Path) -> PathBuf {
        let id = &agent_secrets::fingerprint(project.as_os_str().as_encoded_bytes())[..12];
        // Some build tools stumble over spaces and quotes in a path.
        let name = project.file_name().unwrap_or_default().to_string_lossy();
        let name: String = name.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(24).collect();
        self.cache.join(format!("{name}-{id}"))
    }

    /// The absolute entries of `PATH`. Relative ones would let a project supply programs.
    pub fn path(&self) -> impl Iterator<Item = &Path> {
        let path = self.env.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
        path.split(':').map(Path::new).filter(|dir| dir.is_absolute())
    }

    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        self.path().map(|dir| dir.join(name)).find(|program| program.is_file())
    }

    /// The folder that `variable` names, else `default` under the home folder.
    pub(crate) fn folder(&self, variable: &str, default: &str) -> PathBuf {
        self.env.get(variable).filter(|dir| !dir.is_empty()).map_or_else(|| self.home.join(default), PathBuf::from)
    }
}

//! Files that the agent keeps for itself. Each change is made under a lock, and is a commit of those files alone.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use agent_core::{ConfinedDirectory, FileError as Error, FileResult as Result};
use agent_git::Repo;
use cap_std::fs::{Dir, OpenOptions};

use crate::locked_folder;

const LARGEST: u64 = 256 << 20;

/// A folder of the agent's. Other processes wait until it is dropped.
pub struct OwnFolder {
    pub(crate) dir: Dir,
    path: PathBuf,
    repo: Result<Repo, String>,
}

/// The files are written. The error says why they are not committed.
pub type Committed = Result<(), String>;

impl OwnFolder {
    /// It is made if it is missing.
    pub async fn lock(agent: &Path, name: &str) -> Result<Self> {
        let (parent, name) =
            (agent.to_owned(), ConfinedDirectory::open(agent)?.find(&[name]).unwrap_or(name).to_owned());
        let path = agent.join(&name);
        let locked = tokio::task::spawn_blocking(move || locked_folder(&parent, &name));
        let (repo, locked) = tokio::join!(Repo::discover(agent), locked);
        let dir = locked.map_err(io::Error::other).flatten().map_err(unwritable(&path))?;
        Ok(Self { dir, path, repo: repo.map_err(|why| why.to_string()) })
    }

    /// The file's name as it is really spelled, and its text.
    pub fn read(&self, name: &str) -> Result<(String, String)> {
        read_own(&self.path, name)
    }

    /// Writes each name's text.
    pub async fn write(&self, files: &[(&str, &str)], subject: &str) -> Result<Committed> {
        let names = Vec::from_iter(files.iter().map(|(name, _)| *name));
        _ = self.secure(&names).await;
        for (name, text) in files {
            replace(&self.dir, name, text.as_bytes()).map_err(unwritable(&self.path.join(name)))?;
        }
        Ok(self.commit(&names, subject).await)
    }

    /// Changes one file, unless `edit` leaves it as it is.
    pub async fn revise(&self, name: &str, subject: &str, edit: impl FnOnce(&str) -> String) -> Result<Committed> {
        let (name, old) = self.read(name)?;
        let new = edit(&old);
        if new == old { Ok(Ok(())) } else { self.write(&[(&name, &new)], subject).await }
    }

    pub async fn remove(&self, name: &str, subject: &str) -> Result<Committed> {
        _ = self.secure(&[name]).await;
        self.dir.remove_file(name).map_err(unwritable(&self.path.join(name)))?;
        Ok(self.commit(&[name], subject).await)
    }

    /// Commits what people have written, so that it is in the history and reverting our commit leaves it.
    pub(crate) async fn secure(&self, names: &[&str]) -> Committed {
        let present = Vec::from_iter(names.iter().copied().filter(|name| self.dir.exists(name)));
        if present.is_empty() { Ok(()) } else { self.commit(&present, "mem: keep what was written by hand").await }
    }

    pub(crate) async fn commit(&self, names: &[&str], subject: &str) -> Committed {
        let committed =
            async { self.repo.clone()?.commit_files(&self.path, names, subject).await.map_err(|it| it.to_string()) };
        committed.await.map_err(|why| why.lines().next().unwrap_or_default().to_owned())
    }
}

/// Every byte of it, and nothing if it is missing. No link leads from `folder` to the agent's other files.
pub(crate) fn read_own(folder: &Path, name: &str) -> Result<(String, String)> {
    let Some(file) = ConfinedDirectory::open(folder)?.get(&[name]) else { return Ok((name.to_owned(), String::new())) };
    let text = file.exact_text(LARGEST)?;
    let has_bare_returns = text.contains('\r') && !text.contains('\n');
    Ok((file.name(), if has_bare_returns { text.replace('\r', "\n") } else { text }))
}

pub(crate) fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |why| Error::new(path, why, "make it writable, and see that the disk has room")
}

/// In one step, so that a full disk leaves the old file whole.
pub fn replace(folder: &Dir, name: &str, mut content: impl Read) -> io::Result<()> {
    Path::new(name).parent().map_or(Ok(()), |parent| folder.create_dir_all(parent))?;
    let draft = format!("{name}.tmp");
    folder.remove_file(&draft).or_else(|why| if why.kind() == ErrorKind::NotFound { Ok(()) } else { Err(why) })?;
    let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
    folder.metadata(name).map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
    let written = io::copy(&mut content, &mut file).and_then(|_| folder.rename(&draft, folder, name));
    written.inspect_err(|_| _ = folder.remove_file(&draft))
}

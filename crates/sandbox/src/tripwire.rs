//! Takes back changes to guarded files.
//!
//! Landlock cannot make a read-only hole in a writable folder, and no confinement can freeze a path that does not
//! exist yet. So the files are compared after each command, and once more when the last process has gone.

use std::collections::BTreeMap;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata, MetadataExt, Permissions, PermissionsExt};
use tempfile::SpooledTempFile;

use crate::policy::Plan;
use crate::{Confinement, Host, Policy};

/// The copy of a larger file is kept on disk.
const LARGEST_IN_MEMORY: usize = 64 << 10;

pub(crate) struct Tripwire {
    project: Dir,
    guarded: Vec<PathBuf>,
    /// Those of them that were not there at first. What takes their name in any letter case counts too.
    absent: Vec<PathBuf>,
    /// A change may be the user's own, made while a command ran, so it is kept here.
    set_aside: PathBuf,
    known: BTreeMap<PathBuf, (Stamp, Content)>,
    /// Whether any process of the sandbox has been alive since the last comparison.
    armed: bool,
}

/// Inode, size and change time. Unlike the modification time, the last cannot be set.
type Stamp = (u64, u64, i64, i64);

enum Content {
    File {
        copy: SpooledTempFile,
        mode: u32,
    },
    Link(PathBuf),
    /// Unreadable, or no ordinary file.
    Unknown,
}

impl Tripwire {
    pub fn new(host: &Host, policy: &Policy, plan: &Plan) -> io::Result<Option<Self>> {
        let holds = |frozen: &PathBuf, path: &Path| path.starts_with(frozen) && frozen.exists();
        let frozen = |path: &Path| plan.confinement.can_freeze() && plan.frozen.iter().any(|it| holds(it, path));
        let guarded = policy.guarded.iter().filter(|path| !frozen(path));
        let guarded: Vec<_> = guarded.filter_map(|path| Some(path.strip_prefix(&plan.dir).ok()?.to_owned())).collect();
        if guarded.is_empty() || host.confinement == Confinement::None {
            return Ok(None);
        }
        let project = Dir::open_ambient_dir(&plan.dir, ambient_authority())?;
        let set_aside = host.cache.join("set-aside").join(plan.temp.file_name().unwrap_or_default());
        let absent = guarded.iter().filter(|path| !project.exists(path)).cloned().collect();
        Ok(Some(Self { project, guarded, absent, set_aside, known: BTreeMap::new(), armed: false }))
    }

    /// Call before a command starts. What changed while nothing ran is the user's doing, and stands.
    pub fn arm(&mut self) {
        if !std::mem::replace(&mut self.armed, true) {
            self.learn();
        }
    }

    /// Returns a warning for each file that had to be put back. `alone`: no process is left in the sandbox.
    pub fn check(&mut self, alone: bool) -> Vec<String> {
        if !self.armed {
            return Vec::new();
        }
        self.armed = !alone;
        let now = self.scan();
        let touched = now.iter().filter(|(path, stamp)| self.known.get(*path).is_none_or(|(then, _)| then != *stamp));
        let gone = self.known.keys().filter(|path| !now.contains_key(*path));
        let changed: Vec<_> = touched.map(|(path, _)| path).chain(gone).cloned().collect();
        let warn = |path: &PathBuf| match self.put_back(path) {
            Ok(()) => format!(
                "{} decides what runs later, so the change to it was taken back (a copy is under {})",
                path.display(),
                self.set_aside.display()
            ),
            Err(why) => format!("{} was changed and cannot be put back ({why}): check it before use", path.display()),
        };
        let warnings: Vec<_> = changed.iter().map(warn).collect();
        if !warnings.is_empty() {
            self.learn();
        }
        warnings
    }

    fn learn(&mut self) {
        let mut earlier = std::mem::take(&mut self.known);
        for (path, stamp) in self.scan() {
            let unchanged = earlier.remove(&path).filter(|(then, _)| *then == stamp);
            let entry = unchanged.unwrap_or_else(|| (stamp, self.content(&path)));
            self.known.insert(path, entry);
        }
    }

    fn scan(&self) -> BTreeMap<PathBuf, Stamp> {
        let stamp = |found: &Metadata| (found.ino(), found.len(), found.ctime(), found.ctime_nsec());
        let mut stamps = BTreeMap::new();
        let mut pending = self.guarded.clone();
        if !self.absent.is_empty() {
            for name in self.project.entries().into_iter().flatten().flatten().map(|entry| entry.file_name()) {
                let is_alike = |path: &&PathBuf| path.iter().next().is_some_and(|it| it.eq_ignore_ascii_case(&name));
                let respelled = |path: &PathBuf| [&*name].into_iter().chain(path.iter().skip(1)).collect();
                pending.extend(self.absent.iter().filter(is_alike).map(respelled));
            }
        }
        // A link in place of a parent folder redirects everything below it.
        for parent in self.guarded.iter().flat_map(|path| path.ancestors().skip(1)) {
            let link = self.project.symlink_metadata(parent).ok().filter(Metadata::is_symlink);
            stamps.extend(link.map(|found| (parent.to_owned(), stamp(&found))));
        }
        while let Some(path) = pending.pop() {
            match self.project.symlink_metadata(&path) {
                Ok(found) if found.is_dir() => {
                    // Git can run a hook from a folder that we cannot list.
                    let unlock = |_| self.project.set_permissions(&path, Permissions::from_mode(0o755));
                    let listing =
                        self.project.read_dir(&path).or_else(|e| unlock(e).and_then(|()| self.project.read_dir(&path)));
                    pending.extend(listing.into_iter().flatten().flatten().map(|entry| path.join(entry.file_name())));
                }
                Ok(found) => _ = stamps.insert(path, stamp(&found)),
                Err(_) => {}
            }
        }
        stamps
    }

    fn content(&self, path: &Path) -> Content {
        let read = self.project.symlink_metadata(path).and_then(|found| match found {
            _ if found.is_symlink() => self.project.read_link_contents(path).map(Content::Link),
            _ if !found.is_file() => Ok(Content::Unknown),
            _ => {
                let mut copy = SpooledTempFile::new(LARGEST_IN_MEMORY);
                io::copy(&mut self.project.open(path)?, &mut copy).map(|_| Content::File { copy, mode: found.mode() })
            }
        });
        read.unwrap_or(Content::Unknown)
    }

    fn put_back(&mut self, path: &Path) -> io::Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        self.project.create_dir_all(folder)?;
        let mode = self.project.metadata(folder)?.mode();
        self.project.set_permissions(folder, Permissions::from_mode(mode | 0o700))?;
        match self.project.symlink_metadata(path) {
            Ok(found) if found.is_dir() => self.project.remove_dir_all(path)?,
            Ok(found) => {
                if found.is_file() {
                    // Best effort: failing to keep a copy must not leave the change in force.
                    _ = self.keep_copy(path, folder);
                }
                self.project.remove_file(path)?;
            }
            Err(_) => {}
        }
        match self.known.get_mut(path).map(|(_, content)| content) {
            Some(Content::File { copy, mode }) => {
                copy.rewind()?;
                io::copy(copy, &mut self.project.create(path)?)?;
                self.project.set_permissions(path, Permissions::from_mode(*mode))
            }
            Some(Content::Link(target)) => self.project.symlink_contents(target, path),
            Some(Content::Unknown) => Err(io::Error::other("it could not be read beforehand, and is now removed")),
            None => Ok(()),
        }
    }

    fn keep_copy(&self, path: &Path, folder: &Path) -> io::Result<u64> {
        std::fs::create_dir_all(self.set_aside.join(folder))?;
        io::copy(&mut self.project.open(path)?, &mut std::fs::File::create(self.set_aside.join(path))?)
    }
}

//! Reads the files that people write by hand, from a folder that is not trusted.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use rustix::fs::OFlags;

use crate::{FileError, FileResult, Settings};

const LARGEST_FILE: u64 = 1 << 20;

#[derive(Debug)]
struct Root {
    dir: Dir,
    /// What messages and prompts call it.
    shown: PathBuf,
}

/// A path below a root. No link or `..` in it may lead out of that root.
#[derive(Debug, Clone)]
pub struct Entry {
    root: Arc<Root>,
    inside: PathBuf,
}

/// Names match in any letter case.
#[derive(Debug, Clone)]
pub struct ConfinedDirectory {
    pub entry: Entry,
    /// Sorted.
    names: Vec<String>,
}

impl Entry {
    pub fn path(&self) -> PathBuf {
        match self.inside.strip_prefix(".").unwrap_or(&self.inside) {
            inside if inside.as_os_str().is_empty() => self.root.shown.clone(),
            inside => self.root.shown.join(inside),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root.shown
    }

    pub fn name(&self) -> String {
        self.inside.file_name().or(self.root.shown.file_name()).unwrap_or_default().to_string_lossy().into()
    }

    /// The name without its extension, and that extension in lower case.
    pub fn stem_and_extension(&self) -> (String, String) {
        let name = self.name();
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        (stem.to_owned(), extension.to_ascii_lowercase())
    }

    pub fn join(&self, relative: &str) -> Self {
        Self { root: self.root.clone(), inside: self.inside.join(relative) }
    }

    /// The same without links and `..`, if it exists and stays within the root.
    pub fn real(&self) -> Option<Self> {
        Some(Self { root: self.root.clone(), inside: self.root.dir.canonicalize(&self.inside).ok()? })
    }

    pub fn is_file(&self) -> bool {
        self.root.dir.is_file(&self.inside)
    }

    /// Anything but a plain file, so that a link which leads out is reported when it is listed.
    pub fn may_be_folder(&self) -> bool {
        !self.is_file()
    }

    pub fn list(&self) -> FileResult<ConfinedDirectory> {
        let entries = self.root.dir.read_dir(&self.inside).map_err(|why| self.unreadable(why))?;
        let mut names: Vec<_> = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        Ok(ConfinedDirectory { entry: self.clone(), names })
    }

    /// Without a byte order mark and with plain newlines.
    pub fn text(&self) -> FileResult<String> {
        let text = self.exact_text(LARGEST_FILE)?;
        let is_clean = !text.starts_with('\u{feff}') && !text.contains('\r');
        Ok(if is_clean { text } else { text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n") })
    }

    pub fn exact_text(&self, largest: u64) -> FileResult<String> {
        let bytes = self.start(largest + 1).map_err(|why| self.unreadable(why))?;
        if bytes.len() as u64 > largest {
            return Err(FileError::new(
                self.path(),
                format!("it is over the limit of {} MB", largest >> 20),
                "shorten it",
            ));
        }
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        text.ok_or_else(|| FileError::new(self.path(), "it is not UTF-8 text", "save it as UTF-8"))
    }

    pub fn start(&self, length: u64) -> io::Result<Vec<u8>> {
        use cap_std::fs::{OpenOptions, OpenOptionsExt};
        // Opening a named pipe would wait for ever.
        let flags = OFlags::NONBLOCK.bits() as i32;
        let file = self.root.dir.open_with(&self.inside, OpenOptions::new().read(true).custom_flags(flags))?;
        let found = file.metadata()?;
        if !found.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        let mut bytes = Vec::with_capacity(found.len().min(length) as usize);
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn settings(&self) -> FileResult<Settings> {
        Settings::parse(self.path(), &self.text()?)
    }

    fn unreadable(&self, why: io::Error) -> FileError {
        FileError::new(self.path(), why, "make it readable; a link must be relative and stay inside the folder")
    }
}

impl ConfinedDirectory {
    pub fn open(path: &Path) -> FileResult<Self> {
        Self::open_copy(path, path)
    }

    /// For a copy of a folder: messages name the original, which is what the user has to correct.
    pub fn open_copy(path: &Path, original: &Path) -> FileResult<Self> {
        let dir = Dir::open_ambient_dir(path, ambient_authority());
        let dir = dir.map_err(|why| FileError::new(path, why, "name a folder that you can read"))?;
        Entry { root: Arc::new(Root { dir, shown: original.to_owned() }), inside: ".".into() }.list()
    }

    pub fn path(&self) -> PathBuf {
        self.entry.path()
    }

    pub fn inner(&self, name: &str) -> FileResult<Option<Self>> {
        self.get(&[name]).filter(Entry::may_be_folder).map(|entry| entry.list()).transpose()
    }

    /// The first of `names` that is here, as it is really spelled.
    pub fn find(&self, names: &[&str]) -> Option<&str> {
        let alike = |name: &&str| {
            self.names.iter().filter(|found| found.eq_ignore_ascii_case(name)).min_by_key(|found| found != name)
        };
        names.iter().find_map(alike).map(String::as_str)
    }

    pub fn get(&self, names: &[&str]) -> Option<Entry> {
        self.find(names).map(|name| self.entry.join(name))
    }

    /// Without hidden ones and a README, which are never what a folder is for.
    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let wanted = |name: &&String| !name.starts_with('.') && !name.eq_ignore_ascii_case("readme.md");
        self.names.iter().filter(wanted).map(|name| self.entry.join(name))
    }

    pub fn text(&self, names: &[&str]) -> FileResult<Option<String>> {
        self.get(names).map(|entry| entry.text()).transpose()
    }

    /// The text of the file at `path`, which is spelled exactly.
    pub fn read(&self, path: &str) -> FileResult<String> {
        self.entry.join(path).text()
    }

    /// For another program's file, in which only ASCII matters here. Empty if it cannot be read.
    pub fn skim(&self, path: &str) -> String {
        String::from_utf8_lossy(&self.entry.join(path).start(LARGEST_FILE).unwrap_or_default()).replace("\r\n", "\n")
    }

    pub fn settings(&self, names: &[&str]) -> FileResult<Option<Settings>> {
        self.get(names).map(|entry| entry.settings()).transpose()
    }
}

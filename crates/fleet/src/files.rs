//! Text files, from a commit or from a folder.

use std::io::{ErrorKind, Read};
use std::path::Path;

use agent_git::{LARGEST_FILE, Oid, Repo};

use crate::{Error, Result};

const MOST_FILES: usize = 50_000;
const DEEPEST: usize = 8;

#[derive(Clone, Copy)]
pub(crate) enum Source<'s> {
    Commit(&'s Repo, &'s Oid),
    /// Links in it are not followed: they could lead to anything of the user's.
    Folder(&'s Path),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct File {
    pub path: String,
    /// `None` if it is over the limit.
    content: Option<Vec<u8>>,
}

impl File {
    pub fn new(path: &str, text: impl Into<Vec<u8>>) -> Self {
        Self { path: path.to_owned(), content: Some(text.into()) }
    }

    /// Every byte of it, a byte order mark too.
    pub fn text(&self) -> Result<&str> {
        let fault = |problem: &str, hint: &str| Error::Usage(format!("{}: {problem}\nhint: {hint}", self.path));
        let too_large = || fault(&format!("it is over the limit of {} MB", LARGEST_FILE >> 20), "split it");
        let text =
            str::from_utf8(self.content.as_ref().ok_or_else(too_large)?).ok().filter(|text| !text.contains('\0'));
        text.ok_or_else(|| fault("it is not UTF-8 text", "save it as UTF-8"))
    }

    /// Without a byte order mark, and with plain newlines.
    pub fn clean_text(&self) -> Result<String> {
        Ok(self.text()?.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
    }
}

impl Source<'_> {
    pub async fn top_level(self) -> Result<Vec<String>> {
        match self {
            Self::Commit(repo, commit) => Ok(repo.top_level(commit).await?),
            Self::Folder(root) => names_in(root),
        }
    }

    /// The `wanted` files that are at or below one of `paths`, in the order of their paths.
    pub async fn files(self, paths: &[&str], wanted: impl Fn(&str) -> bool) -> Result<Vec<File>> {
        let mut files = Vec::new();
        match self {
            _ if paths.is_empty() => {}
            Self::Commit(repo, commit) => {
                let mut stored = repo.files(commit, paths).await?;
                stored.retain(|file| wanted(&file.path));
                within_limit(stored.len(), paths)?;
                let contents = repo.read(stored.iter().map(|file| &file.blob).collect::<Vec<_>>()).await?;
                files.extend(stored.into_iter().zip(contents).map(|(file, content)| File { path: file.path, content }));
            }
            Self::Folder(root) => {
                let is_reached_plainly =
                    |path: &&&str| !Path::new(path).ancestors().any(|it| !it.is_empty() && root.join(it).is_symlink());
                let mut pending: Vec<_> =
                    paths.iter().filter(is_reached_plainly).map(|path| (path.to_string(), 0)).collect();
                while let Some((path, depth)) = pending.pop() {
                    let full = root.join(&path);
                    let Ok(kind) = full.symlink_metadata() else { continue };
                    if kind.is_dir() && depth < DEEPEST {
                        let inner = names_in(&full)?.into_iter().filter(|name| !name.starts_with('.'));
                        pending.extend(
                            inner.map(|name| (format!("{path}/{name}").trim_start_matches("./").into(), depth + 1)),
                        );
                    } else if kind.is_file() && wanted(&path) {
                        files.push(File { content: read(&full).map_err(Error::at(&full))?, path });
                        within_limit(files.len(), paths)?;
                    }
                }
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    pub async fn file(self, path: &str) -> Result<Option<File>> {
        Ok(self.files(&[path], |found| found == path).await?.pop())
    }
}

fn within_limit(count: usize, paths: &[&str]) -> Result<()> {
    let problem =
        || format!("{}: there are more than {MOST_FILES} files\nhint: move old ones elsewhere", paths.join(", "));
    if count > MOST_FILES { Err(Error::Usage(problem())) } else { Ok(()) }
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    match std::fs::read_dir(folder) {
        Err(why) if why.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => Ok(entries
            .map_err(Error::at(folder))?
            .flatten()
            .filter_map(|it| it.file_name().into_string().ok())
            .collect()),
    }
}

fn read(path: &Path) -> std::io::Result<Option<Vec<u8>>> {
    let mut content = Vec::new();
    std::fs::File::open(path)?.take(LARGEST_FILE as u64 + 1).read_to_end(&mut content)?;
    Ok((content.len() <= LARGEST_FILE).then_some(content))
}

/// In one step, so that a full disk leaves the old file whole.
pub(crate) fn write(root: &Path, path: &str, text: &str) -> Result<()> {
    let full = root.join(path);
    let write = || {
        if full.is_symlink() {
            return Err(std::io::Error::other("it is a link, and only a real file is written"));
        }
        std::fs::create_dir_all(root)?;
        agent_profile::replace(
            &cap_std::fs::Dir::open_ambient_dir(root, cap_std::ambient_authority())?,
            path,
            text.as_bytes(),
        )
    };
    write().map_err(Error::at(&full))
}

/// Keeps other processes out until it is dropped. `path` is made if it is missing, and may be a folder.
pub(crate) async fn lock(path: &Path) -> Result<std::fs::File> {
    let full = path.to_owned();
    let take = move || {
        full.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let file = if full.is_dir() { std::fs::File::open(&full) } else { std::fs::File::create(&full) }?;
        file.lock().map(|()| file)
    };
    tokio::task::spawn_blocking(take).await.map_err(std::io::Error::other).flatten().map_err(Error::at(path))
}

/// Whether `path` is one of `places`, or lies in one.
pub(crate) fn is_among(path: &str, places: &[std::path::PathBuf]) -> bool {
    places.iter().any(|place| Path::new(path).starts_with(place))
}

/// The line ending that `text` uses.
pub(crate) fn newline(text: &str) -> &'static str {
    match text.find(['\r', '\n']).map(|at| &text[at..]) {
        Some(rest) if rest.starts_with("\r\n") => "\r\n",
        Some(rest) if rest.starts_with('\r') => "\r",
        _ => "\n",
    }
}

/// Each line without its ending, and where it starts.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = text.len() - text.trim_start_matches('\u{feff}').len();
    std::iter::from_fn(move || {
        let (start, rest) = (at, text.get(at..).filter(|rest| !rest.is_empty())?);
        let length = rest.bytes().position(|byte| byte == b'\n' || byte == b'\r').unwrap_or(rest.len());
        at += length + if rest[length..].starts_with("\r\n") { 2 } else { 1 };
        Some((start, &rest[..length]))
    })
}

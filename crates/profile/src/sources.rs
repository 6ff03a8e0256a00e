//! Where `extends`, `dependencies` and plugins come from: a folder nearby, or a git repository.
//!
//! A repository is fetched once into the cache, and stays at that commit until the user updates it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use agent_core::{ConfinedDirectory, FileError as Error, FileResult as Result, Settings};
use agent_git::{Remote, Repo};
use agent_sandbox::Host;

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Source {
    pub url: String,
    /// A branch, a tag, a commit, or a range of versions among the tags.
    pub version: Option<String>,
    /// `None` until it has been fetched.
    pub commit: Option<String>,
    #[serde(skip)]
    home: PathBuf,
}

pub(crate) enum Origin {
    Folder(ConfinedDirectory),
    Repository(Source),
}

/// Reads `address`, which stands at `key` of `place` in the agent in `from`. `#VERSION` may follow it.
pub(crate) fn locate(
    (address, version): (&str, Option<String>),
    (place, key): (&Settings, &str),
    from: &ConfinedDirectory,
    host: &Host,
) -> Result<Origin> {
    let (address, version) = address.split_once('#').map_or((address, version), |(url, it)| (url, Some(it.to_owned())));
    let repository = |url: &str| Ok(Origin::Repository(Source::new(url, version.clone(), host)));
    let path = address.strip_prefix("file://").unwrap_or(address);
    if path.split_once(':').is_some_and(|(start, _)| !start.contains('/')) {
        return repository(address);
    }
    let inside = from.entry.join(path).real().filter(|it| !is_bare(&it.path()));
    if let Some(entry) = inside {
        return entry.list().map(Origin::Folder);
    }
    let (own, fault) = (from.path(), |problem: String, hint| place.fault(key, problem, hint));
    let real = own.join(path).canonicalize().map_err(|why| fault(format!("`{address}`: {why}"), "correct the path"))?;
    // An agent may build on its neighbours. It may not pick folders anywhere on the machine, or hidden ones.
    let near = [Repo::root_above(&own), own.parent()].into_iter().flatten().filter(|_| !own.starts_with(&host.cache));
    let is_near =
        near.filter_map(|dir| real.strip_prefix(dir).ok()).any(|it| !format!("/{}", it.display()).contains("/."));
    if !is_near && !host.grants.read.iter().any(|granted| real.starts_with(granted)) {
        let problem = format!("`{address}` is neither in this agent's repository nor beside it");
        return Err(fault(problem, "move it, or pass --allow-read with its path"));
    }
    if path != address || is_bare(&real) || version.is_some() && real.join(".git").exists() {
        return repository(&real.to_string_lossy());
    }
    ConfinedDirectory::open(&real).map(Origin::Folder)
}

fn is_bare(dir: &Path) -> bool {
    dir.join("HEAD").is_file() && dir.join("objects").is_dir()
}

impl Source {
    pub(crate) fn new(url: &str, version: Option<String>, host: &Host) -> Self {
        let id = &agent_secrets::fingerprint(format!("{url}\n{version:?}"))[..24];
        let home = host.cache.join("sources").join(id);
        let commit = std::fs::read_to_string(home.join("pin")).ok().filter(|commit| home.join(commit).is_dir());
        Self { url: url.to_owned(), version, commit, home }
    }

    pub(crate) fn files(&self) -> Option<PathBuf> {
        self.home.join(self.commit.as_ref()?).canonicalize().ok()
    }

    /// Fetches what its version names now, and pins that. Agents that are running keep the files they have.
    pub async fn fetch(&mut self) -> Result<()> {
        let remote = Remote::new(&self.url);
        let fault = |why: &dyn std::fmt::Display| Error::new(remote.url(), why, "check its address and version");
        let mut revision = self.version.clone().unwrap_or_else(|| "HEAD".into());
        // A commit's id may be all digits.
        if let Some(range) = range(&revision).filter(|_| revision.len() != 40) {
            let tags = remote.tags().await.map_err(|why| fault(&why))?;
            let version = |tag: &String| semver::Version::parse(tag.trim_start_matches('v')).ok();
            let fitting = tags.iter().filter(|tag| version(tag).is_some_and(|it| range.matches(&it)));
            match fitting.max_by_key(|tag| version(tag)) {
                Some(tag) if !tags.contains(&revision) => revision = format!("refs/tags/{tag}"),
                None if revision.starts_with(['^', '~', '>', '<', '=']) => {
                    return Err(fault(&format!("no tag fits {revision}")));
                }
                _ if revision == "*" => revision = "HEAD".into(),
                _ => {}
            }
        }
        let draft = std::fs::create_dir_all(&self.home).and_then(|()| tempfile::tempdir_in(&self.home));
        let draft = draft.map_err(|why| fault(&why))?;
        let commit = remote.export(&revision, draft.path()).await.map_err(|why| fault(&why))?.to_string();
        let pin = || {
            match std::fs::rename(draft.path(), self.home.join(&commit)) {
                Err(why) if why.kind() != ErrorKind::DirectoryNotEmpty => return Err(why),
                _ => {}
            }
            crate::replace(&crate::locked_folder(&self.home, ".")?, "pin", commit.as_bytes())
        };
        pin().map_err(|why| fault(&why))?;
        self.commit = Some(commit);
        Ok(())
    }
}

/// As npm reads it: a bare version means exactly that one, and spaces join conditions.
fn range(text: &str) -> Option<semver::VersionReq> {
    let text = text.trim().trim_start_matches('v');
    let exact = if text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains(['x', '*']) { "=" } else { "" };
    format!("{exact}{}", text.replace(", ", " ").replace(" <", ", <").replace(" >", ", >")).parse().ok()
}

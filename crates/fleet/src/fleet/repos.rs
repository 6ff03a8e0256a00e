//! Finds and opens repositories, each of them once.

use std::path::Path;
use std::sync::Arc;

use agent_git::{Remote, Repo};

use super::INDEX;
use crate::project::{Layout, Project, Reached};
use crate::{Error, Fleet, Freshness, Options, Result, files};

impl Fleet {
    /// Each repository is opened once. One that cannot be is tried again after [`Fleet::forget_failures`].
    pub(crate) async fn reach(&self, spec: &str) -> Result<Arc<Project>> {
        let remote = self.home.origin.beside(spec, &self.options.access);
        let (key, mut others) = (remote.url().to_owned(), self.others.lock().await);
        let is_it =
            |it: &&Arc<Project>| it.origin.remote.parts() == remote.parts() || it.origin.repo.root() == Path::new(&key);
        if let Some(known) = [&self.home].into_iter().chain(others.values().flatten()).find(is_it) {
            return Ok(known.clone());
        } else if !others.contains_key(&key) {
            let opening = async {
                let project = match Path::new(&key).join(".git").exists() {
                    true => {
                        let repo = Repo::discover(Path::new(&key)).await?;
                        let remote = repo.remote(None).await?;
                        open_clone(repo, remote, Layout::default(), &self.options, self.freshness).await?
                    }
                    false => open_remote(remote, Layout::default(), &self.options, self.freshness).await?,
                };
                project.origin.sync().await.map(|_| project)
            };
            others.insert(key.clone(), opening.await.map_err(|why: Error| why.to_string()));
        }
        others[&key].clone().map_err(Error::Other)
    }

    pub async fn forget_failures(&self) {
        self.others.lock().await.retain(|_, project| project.is_ok());
    }

    pub(crate) async fn projects(&self) -> Vec<Arc<Project>> {
        [self.home.clone()].into_iter().chain(self.others.lock().await.values().flatten().cloned()).collect()
    }

    /// The repository that holds an organisation's board, if it is in use.
    pub(crate) async fn index(&self) -> Option<Arc<Project>> {
        self.projects().await.into_iter().find(|project| project.is_called(INDEX))
    }

    /// A board is not trusted, so it can name only a repository that the user has.
    pub(crate) async fn project_called(&self, name: &str) -> Result<Arc<Project>> {
        if let Some(known) = self.projects().await.into_iter().find(|project| project.is_called(name)) {
            return Ok(known);
        }
        let in_org = self.options.org.as_ref().and_then(|org| {
            let (owner, name) = name.split_once('/').unwrap_or((org, name));
            Some(format!("{org}/{name}"))
                .filter(|full| owner.eq_ignore_ascii_case(org) && is_full_name(full) && !Path::new(full).exists())
        });
        let refusal =
            || Error::Usage(format!("it is for the repository {name}\nhint: add that to `repos`, or run there"));
        self.reach(&in_org.ok_or_else(refusal)?).await
    }
}

/// `owner/name`.
pub(crate) fn is_full_name(spec: &str) -> bool {
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with(['.', '-'])
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    spec.split_once('/').is_some_and(|(owner, name)| is_plain(owner) && is_plain(name))
}

pub(super) fn is_bare(dir: &Path) -> bool {
    dir.join("HEAD").is_file() && dir.join("objects").is_dir()
}

/// The remote that `name` means, as it is written and as it is reached.
pub(super) async fn remote_in(repo: &Repo, name: Option<&str>) -> Result<Option<(String, Remote)>> {
    match (repo.remote(name).await?, name) {
        (Some(found), _) => Ok(Some(found)),
        (None, None | Some("none")) => Ok(None),
        (None, Some(address)) if address.contains(['/', ':']) => Ok(Some((address.to_owned(), Remote::new(address)))),
        (None, Some(name)) => Err(Error::Usage(format!(
            "there is no remote `{name}`\nhint: give one that `git remote` lists, an address, or none"
        ))),
    }
}

pub(crate) async fn open_clone(
    repo: Repo,
    remote: Option<(String, Remote)>,
    layout: Layout,
    options: &Options,
    freshness: Freshness,
) -> Result<Arc<Project>> {
    let reached = match remote {
        Some((written, remote)) => Some(Reached::new(remote, Some(&written), options, freshness).await?),
        None => None,
    };
    Project::open(repo, reached, layout, options, freshness).await
}

/// In a clone of ours, which has no files checked out.
pub(super) async fn open_remote(
    remote: Remote,
    layout: Layout,
    options: &Options,
    freshness: Freshness,
) -> Result<Arc<Project>> {
    let dir = options.clones.join(remote.parts().join("/") + "@fleet");
    let reached = Reached::new(remote, None, options, freshness).await?;
    let repo = {
        let _lock = files::lock(&dir.with_added_extension("lock")).await?;
        std::fs::create_dir_all(&dir).map_err(Error::at(&dir))?;
        if dir.join(".git/HEAD").exists() { Repo::discover(&dir).await? } else { Repo::init(&dir).await? }
    };
    Project::open(repo, Some(reached), layout, options, freshness).await
}

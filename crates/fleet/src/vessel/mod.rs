//! An agent's repository as the fleet sees it: who it is, what it has done, and how that is committed and pushed.

mod career;
mod exchange;
mod founding;
mod learning;
mod page;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_git::{Identity, Remote, Repo};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use career::{Act, Deed};
use career::{FILES, Pages};
pub use career::{Papers, Stage};
use exchange::Entry;
pub use founding::Founding;

use crate::files::{self, Source};
use crate::fleet::{is_full_name, open_clone};
use crate::origin::Origin;
use crate::project::{Layout, Project, Reached};
use crate::{Error, Fleet, Freshness, Result};

/// Of the file of deeds that could not be saved yet.
const VERSION: u32 = 1;

/// Ends the name of a clone of a project that is an agent too.
const OF_PROJECT: &str = "@project";

pub struct Vessel {
    /// The repository's top, or the agent's folder if it is in none.
    root: PathBuf,
    /// Where its files are within `root`: empty, or ending in a slash.
    prefix: String,
    /// The agent's folder, which a crew shares.
    agent: PathBuf,
    project: Option<Arc<Project>>,
    /// Its repository is the agent and nothing else.
    is_dedicated: bool,
    /// Nobody else works in its checkout, so its commits are made there and pushed.
    has_own_checkout: bool,
}

#[derive(Serialize, Deserialize)]
struct Unsaved {
    version: u32,
    deeds: Vec<Deed>,
}

/// Whose deeds they are.
pub(crate) struct Signer<'s> {
    pub name: &'s str,
    pub role: &'s str,
    pub identity: Option<&'s Identity>,
}

impl Vessel {
    /// Where the vessel `spec` is, or will be once it is fetched. `spec` is a folder, `owner/name` or an address.
    pub fn folder(spec: &str, clones: &Path) -> PathBuf {
        let is_remote = spec.contains(':') || is_full_name(spec) && !Path::new(spec).exists() || spec.ends_with(".git");
        if is_remote { clones.join(Remote::new(spec).parts().join("/") + "@vessel") } else { spec.into() }
    }

    /// Clones the vessel. If it `may_write`, it first creates one that the forge lacks, or exchanges commits with it.
    pub async fn fetch(fleet: &Fleet, spec: &str, may_write: bool) -> Result<PathBuf> {
        let dir = Self::folder(spec, &fleet.options.clones);
        if dir == Path::new(spec) { Ok(dir) } else { Self::fetch_into(dir, fleet, spec, may_write).await }
    }

    async fn fetch_into(dir: PathBuf, fleet: &Fleet, spec: &str, may_write: bool) -> Result<PathBuf> {
        let options = &fleet.options;
        let _lock = files::lock(&dir.with_added_extension("lock")).await?;
        if !dir.join(".git").exists() {
            let Reached { remote, server } =
                Reached::new(fleet.home.origin.beside(spec, &options.access), None, options, Freshness::Required)
                    .await?;
            let forge = Reached::forge(&remote, server.as_ref(), fleet.repo(), options.events.scanner()).await?;
            if let Some(forge) = forge.filter(|_| may_write)
                && forge.create_if_missing("An agent of git-agent's").await?
            {
                options.events.note(format!("created the private repository {}", forge.repo()));
            }
            remote.clone_whole(&dir).await.map_err(|why| Error::unreachable(&remote, why))?;
        } else if may_write && let Err(why) = async { Self::open(fleet, &dir).await?.exchange().await }.await {
            options.events.warn(format!("the vessel is as it was last fetched: {}", why.one_line()));
        }
        Ok(dir)
    }

    /// A project that was named by its address has no files here. If it is an agent too, this is a clone that has them.
    pub async fn of_project(fleet: &Fleet, may_write: bool) -> Result<Option<PathBuf>> {
        let Some(address) = fleet.remote().filter(|_| fleet.is_our_clone(fleet.repo().root())) else { return Ok(None) };
        let origin = &fleet.home.origin;
        if may_write {
            origin.sync().await?
        } else {
            origin.recall().await?
        };
        if !fleet.has_file("agent.yaml").await {
            return Ok(None);
        }
        let dir = fleet.options.clones.join(origin.remote.parts().join("/") + OF_PROJECT);
        Self::fetch_into(dir, fleet, address, may_write).await.map(Some)
    }

    pub async fn open(fleet: &Fleet, agent: &Path) -> Result<Self> {
        let agent = agent.canonicalize().map_err(Error::at(agent))?;
        let repo = if Repo::root_above(&agent).is_some() { Repo::discover(&agent).await.ok() } else { None };
        let root = repo.as_ref().map_or(agent.clone(), |repo| repo.root().to_owned());
        let inner = agent.strip_prefix(&root).unwrap_or(Path::new(""));
        let prefix = inner.components().map(|part| format!("{}/", part.as_os_str().display())).collect();
        let is_project = root == fleet.repo().root();
        let project = match repo {
            Some(_) if is_project => Some(fleet.home.clone()),
            // Whatever else that repository is for, it is not ours to commit to.
            Some(repo) if root != agent && !is_tracked(&repo, &agent).await => None,
            Some(repo) => {
                let with_login =
                    |(written, remote): (_, Remote)| (written, remote.or_login_of(&fleet.home.origin.remote));
                let (branch, remote) = (repo.branch().await, repo.remote(None).await?.map(with_login));
                Some(
                    open_clone(
                        repo,
                        remote,
                        Layout { base: branch, ..Layout::default() },
                        &fleet.options,
                        Freshness::Preferred,
                    )
                    .await?,
                )
            }
            None => None,
        };
        let has_own_checkout = root == agent && (!is_project || fleet.is_our_clone(&root));
        Ok(Self {
            is_dedicated: has_own_checkout && !root.to_string_lossy().ends_with(OF_PROJECT),
            has_own_checkout,
            root,
            prefix,
            agent,
            project,
        })
    }

    fn origin(&self) -> Option<&Origin> {
        self.project.as_ref().map(|project| &*project.origin)
    }

    /// That of one of several agents which share the folder.
    pub fn of_crew(self, name: &str) -> Self {
        Self { prefix: format!("{}crew/{}/", self.prefix, crate::fields::name_slug(name)), ..self }
    }

    /// The top of the files that may hold bottles for it.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub fn dir(&self) -> PathBuf {
        self.root.join(&self.prefix)
    }

    /// Each file's path, as it is really spelled, and its text if it is there.
    async fn texts(&self, source: Source<'_>) -> Result<[(String, Option<String>); 4]> {
        let spellings =
            FILES.map(|name| [name.to_owned(), name.to_lowercase(), name[..1].to_owned() + &name[1..].to_lowercase()]);
        let paths = spellings.map(|names| names.map(|name| format!("{}{name}", self.prefix)));
        let all: Vec<_> = paths.iter().flatten().map(String::as_str).collect();
        let found = source.files(&all, |path| all.contains(&path)).await?;
        let mut texts = paths.clone().map(|[usual, ..]| (usual, None));
        for (text, names) in texts.iter_mut().zip(&paths) {
            if let Some(file) = names.iter().find_map(|name| found.iter().find(|file| file.path == *name)) {
                *text = (file.path.clone(), Some(file.text()?.to_owned()));
            }
        }
        Ok(texts)
    }

    /// What its files say: on disk, but with the career as the remote last had it.
    pub async fn papers(&self) -> Result<Papers> {
        let mut texts = self.texts(Source::Folder(&self.root)).await?.map(|(_, text)| text);
        if let Some(origin) = self.origin().filter(|origin| !origin.is_local)
            && let Some(tip) = &origin.recall().await?.base
        {
            let shared = self.texts(Source::Commit(&origin.repo, tip)).await?.map(|(_, text)| text);
            let is_edited = |at: usize| at == 0 && texts[0].is_some();
            texts = std::array::from_fn(|at| shared[at].clone().filter(|_| !is_edited(at)).or(texts[at].clone()));
        }
        Ok(Pages::or_fresh(texts, "", "").papers())
    }

    /// The current tasks that the agent in `dir` has on disk.
    pub fn current_in(dir: &Path) -> Vec<String> {
        let state = agent_core::ConfinedDirectory::open(dir).and_then(|folder| folder.read(FILES[2])).ok();
        Pages::or_fresh([None, None, state, None], "", "").papers().current
    }

    /// Its own and those of its crew, as the remote last had them.
    pub(crate) async fn papers_of_all(&self) -> Result<Vec<Papers>> {
        let origin = self.origin().filter(|origin| !origin.is_local);
        let tip = if let Some(origin) = origin { origin.recall().await?.base.clone() } else { None };
        let source =
            origin.zip(tip.as_ref()).map_or(Source::Folder(&self.root), |(it, tip)| Source::Commit(&it.repo, tip));
        let place = |path: &str| FILES[..3].iter().position(|name| path.rsplit('/').next() == Some(name));
        let paths = ["crew", FILES[0], FILES[1], FILES[2]].map(|name| format!("{}{name}", self.prefix));
        let mut all = std::collections::BTreeMap::<_, [Option<String>; 4]>::new();
        for file in source.files(&paths.each_ref().map(String::as_str), |path| place(path).is_some()).await? {
            let texts = all.entry(Path::new(&file.path).with_file_name("")).or_default();
            texts[place(&file.path).unwrap_or_default()] = file.text().ok().map(str::to_owned);
        }
        Ok(all.into_values().map(|texts| Pages::or_fresh(texts, "", "").papers()).collect())
    }

    /// Whether it has none of its files yet.
    pub(crate) async fn is_new(&self) -> Result<bool> {
        let has_none = |texts: [(String, Option<String>); 4]| texts.iter().all(|(_, text)| text.is_none());
        if !has_none(self.texts(Source::Folder(&self.root)).await?) {
            return Ok(false);
        }
        let Some(origin) = self.origin() else { return Ok(true) };
        let Some(tip) = origin.sync().await?.base.clone() else { return Ok(true) };
        Ok(has_none(self.texts(Source::Commit(&origin.repo, &tip)).await?))
    }

    /// Puts `deeds` on record. If that fails, they are kept for the next time. Returns a warning, if there is one.
    pub(crate) async fn save(&self, signer: &Signer<'_>, subject: &str, deeds: Vec<Deed>) -> Result<Option<String>> {
        let Some(origin) = self.origin() else {
            let _lock = files::lock(&self.root).await?;
            return self.write_in_place(signer, &deeds).await.map(|()| None);
        };
        let _lock = files::lock(&origin.own_file("vessel.lock")).await?;
        let journal = origin.own_file(&format!("{}unsaved.json", self.prefix.replace('/', ".")));
        let earlier = std::fs::read(&journal).ok().and_then(|json| serde_json::from_slice::<Value>(&json).ok());
        if earlier.as_ref().is_some_and(|it| it["version"].as_u64() > Some(VERSION.into())) {
            return Err(Error::Usage(format!("{} is of a later git-agent\nhint: upgrade it", journal.display())));
        }
        let earlier = earlier.and_then(|it| serde_json::from_value::<Unsaved>(it).ok());
        let unsaved =
            Unsaved { version: VERSION, deeds: earlier.into_iter().flat_map(|it| it.deeds).chain(deeds).collect() };
        let (folder, name) =
            (journal.parent().unwrap_or(&journal), journal.file_name().unwrap_or_default().to_string_lossy());
        files::write(folder, &name, &serde_json::to_string(&unsaved).expect("it has only text keys"))?;

        let is_ours = |path: &PathBuf| {
            FILES.iter().any(|name| path.as_os_str().eq_ignore_ascii_case(format!("{}{name}", self.prefix)))
        };
        let has_files = self.texts(Source::Folder(&self.root)).await?.iter().any(|(_, text)| text.is_some());
        let is_edited = |path: &PathBuf| is_ours(path) || has_files && Path::new(&self.prefix).starts_with(path);
        let edited = origin.repo.uncommitted().await?.into_iter().find(is_edited);
        match &edited {
            Some(_) => self.write_in_place(signer, &unsaved.deeds).await?,
            None => self.amend(origin, &format!("agent: {subject}"), Entry::Career(signer, &unsaved.deeds)).await?,
        }
        std::fs::remove_file(&journal).map_err(Error::at(&journal))?;
        let hint = "so the career is written there but not committed; commit it";
        Ok(edited.map(|path| format!("{} has uncommitted changes, {hint}", self.root.join(path).display())))
    }

    /// The files that change.
    fn apply(texts: [(String, Option<String>); 4], signer: &Signer, deeds: &[Deed]) -> Vec<(String, String)> {
        let mut pages = Pages::or_fresh(texts.clone().map(|(_, text)| text), signer.name, signer.role);
        deeds.iter().for_each(|deed| pages.record(deed));
        let changed = texts.into_iter().zip(pages.0).filter(|((_, text), page)| text.as_ref() != Some(&page.0));
        changed.map(|((path, _), page)| (path, page.0)).collect()
    }

    async fn write_in_place(&self, signer: &Signer<'_>, deeds: &[Deed]) -> Result<()> {
        let changed = Self::apply(self.texts(Source::Folder(&self.root)).await?, signer, deeds);
        changed.iter().try_for_each(|(path, text)| files::write(&self.root, path, text))
    }
}

async fn is_tracked(repo: &Repo, dir: &Path) -> bool {
    let inner = dir.strip_prefix(repo.root()).unwrap_or(dir).display();
    repo.resolve(&format!("HEAD:{inner}")).await.is_ok_and(|found| found.is_some())
}

#[cfg(test)]
mod tests;

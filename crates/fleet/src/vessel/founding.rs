//! Makes the repository of a new agent on a forge. A template is never checked out, so nothing in it can act here.

use agent_core::Settings;
use agent_forge::Forge;
use agent_git::{Edit, Oid, Remote, Repo, Signing};

use super::page::Page;
use crate::fleet::is_full_name;
use crate::origin::Origin;
use crate::project::Reached;
use crate::{Error, Freshness, Options, Result};

/// What a template has of its own past, in lower case.
const PAST: [&str; 9] = [
    "tasks.md",
    "career.md",
    "state.md",
    "worklog.md",
    "crew/",
    ".gitagent/",
    "memory/runs/",
    "memory/ctx.json",
    "memory/tasks.md",
];
const MANIFESTS: [&str; 2] = ["agent.yaml", "agent.yml"];

pub struct Founding {
    origin: Origin,
    forge: Forge,
    tree: Oid,
    _folder: tempfile::TempDir,
}

impl Founding {
    pub const BRANCH: &str = "main";

    /// `name` may lack its owner. It is on the forge of the settings, else on that of `near`, else on GitHub.
    pub async fn plan(name: &str, near: Option<Remote>, options: &Options) -> Result<Self> {
        let owned = |owner: &str| if name.contains('/') { name.to_owned() } else { format!("{owner}/{name}") };
        if !is_full_name(&owned("owner")) || name.ends_with(".git") {
            let hint = "write NAME or OWNER/NAME in letters, digits, - and _";
            return Err(Error::Usage(format!("{name:?} is no name for a repository\nhint: {hint}")));
        }
        let folder = tempfile::tempdir().map_err(Error::at(&std::env::temp_dir()))?;
        let repo = Repo::init(folder.path()).await?;
        let mut near = near.filter(|_| !options.access.names_a_forge());
        if let Some(remote) = &near
            && !matches!(options.access.find(remote.url()).await, Ok(Some(_)))
        {
            near = None;
        }
        let reach = async |full_name: &str| {
            let beside = near.as_ref().map(|near| Remote::new(&near.sibling(full_name)).or_login_of(near));
            let remote = beside.unwrap_or_else(|| Remote::new(&options.access.address_of(full_name)));
            let Reached { remote, server } = Reached::new(remote, None, options, Freshness::Required).await?;
            let hint = server.as_ref().map_or("name it with `forge_url`".into(), |it| format!("set {}", it.variable));
            let missing =
                || Error::Usage(format!("that takes a forge and a token\nhint: {hint}, or run `git agent init`"));
            let forge = Reached::forge(&remote, server.as_ref(), &repo, options.events.scanner()).await?;
            Ok::<_, Error>((remote, forge.ok_or_else(missing)?))
        };
        let (mut remote, mut forge) = reach(&owned(options.org.as_deref().unwrap_or("owner"))).await?;
        if options.org.is_none() && !name.contains('/') {
            (remote, forge) = reach(&owned(&forge.user().await?)).await?;
        }
        let (tree, base, scanner) = (repo.empty_tree().await?, Self::BRANCH.into(), options.events.scanner().clone());
        let origin = Origin::open(repo, Some(remote), Some(base), Freshness::Required, scanner).await?;
        Ok(Self { origin, forge, tree, _folder: folder })
    }

    /// `owner/name`.
    pub fn full_name(&self) -> &str {
        self.forge.repo()
    }

    pub fn name(&self) -> &str {
        self.full_name().rsplit('/').next().unwrap_or_default()
    }

    pub fn address(&self) -> &str {
        self.origin.remote.url()
    }

    /// Starts from the files of another agent, under the new name and without its past. Returns its CI files, which
    /// are left out too: the forge would run them with the new repository's secrets.
    pub async fn copy(&mut self, template: &str, options: &Options) -> Result<Vec<String>> {
        let (repo, empty) = (self.origin.repo.clone(), self.tree.clone());
        let remote = self.origin.beside(template, &options.access);
        let unreachable = |why| Error::unreachable(&remote, why);
        let branch = repo.default_branch(&remote, &["main", "master"]).await.map_err(unreachable)?;
        let name = format!("heads/{}", branch.unwrap_or_else(|| Self::BRANCH.into()));
        repo.mirror(&remote, "refs/template/", &[&name]).await.map_err(unreachable)?;
        let whole = repo.resolve(&format!("refs/template/{name}^{{tree}}")).await?.unwrap_or(empty.clone());
        let paths = Vec::from_iter(repo.changed_paths(&empty, &whole).await?.iter().map(|it| it.display().to_string()));
        let find = |names: &[&str]| paths.iter().find(|path| names.contains(&&*path.to_lowercase())).cloned();
        let (manifest, identity) = (find(&MANIFESTS), find(&["identity.md"]));
        if manifest.is_none() && identity.is_none() {
            return Err(Error::Usage(format!("{template} has no agent.yaml\nhint: name an agent's repository")));
        }
        let is_past = |path: &str| PAST.iter().any(|past| path.to_lowercase().starts_with(past));
        let dropped = paths.iter().filter(|path| is_past(path) || agent_guard::is_ci(path));
        let mut edits = Vec::from_iter(dropped.map(|path| (path.clone(), Edit::AsIn(&empty))));
        if let Some(path) = manifest {
            let renamed = with_name(&path, &repo.texts(vec![(&whole, &path)]).await?[0], self.name())?;
            edits.push((path, Edit::Text(renamed)));
        }
        if let Some(path) = identity {
            let mut page = Page(repo.texts(vec![(&whole, &path)]).await?.remove(0));
            page.set("Name", self.name(), &[]);
            edits.push((path, Edit::Text(page.0)));
        }
        self.tree = repo.edit_tree(&whole, edits).await?;
        Ok(paths.into_iter().filter(|path| agent_guard::is_ci(path)).collect())
    }

    /// Adds those of `files` that it lacks, creates the repository and pushes. Returns all of its paths.
    pub async fn finish(self, files: Vec<(String, String)>) -> Result<Vec<String>> {
        let (origin, repo) = (&self.origin, &self.origin.repo);
        let (empty, there) = (repo.empty_tree().await?, repo.top_level(&self.tree).await?);
        let lacking = files.into_iter().filter(|(path, _)| !there.iter().any(|it| it.eq_ignore_ascii_case(path)));
        let tree = repo.edit_tree(&self.tree, lacking.map(|(path, text)| (path, Edit::Text(text))).collect()).await?;
        let (changes, message) =
            (repo.diff(&empty, &tree, &origin.scanner).await?, format!("Create the agent {}\n", self.name()));
        origin.screen(&message, &changes)?;
        let commit = repo.commit_on(&tree, &[], &message, Signing::Never).await?;
        let is_empty = async || {
            let branch = repo.default_branch(&origin.remote, &[Self::BRANCH]).await?;
            Ok::<_, Error>(repo.tip_on(&origin.remote, branch.as_deref().unwrap_or(Self::BRANCH)).await?.is_none())
        };
        let is_free = self.forge.create_if_missing("An agent of git-agent's").await? || is_empty().await?;
        if !is_free || !origin.advance(&origin.base_ref(), None, &commit).await? {
            return Err(Error::Usage(format!("{} exists already\nhint: choose another name", self.full_name())));
        }
        Ok(changes.into_iter().map(|file| file.path).collect())
    }
}

/// The manifest with another name. Its comments stay, unless the name has no line to itself.
fn with_name(path: &str, manifest: &str, name: &str) -> Result<String> {
    let read = |text: &str| Settings::parse(path.into(), text.trim_start_matches('\u{feff}'));
    let (mut before, name) = (read(manifest)?, serde_json::Value::from(name));
    before.take("name");
    let is_it = |line: &str| line.trim_start_matches('\u{feff}').to_lowercase().starts_with("name:");
    let line = |line: &str| if is_it(line) { format!("name: {name}\n") } else { format!("{line}\n") };
    let (spliced, mut rest) = (String::from_iter(manifest.lines().map(line)), before.entries());
    if read(&spliced).is_ok_and(|mut after| after.take("name").as_ref() == Some(&name) && after.entries() == rest) {
        return Ok(spliced);
    }
    rest.shift_insert(0, "name".into(), name);
    Ok(Settings::yaml(&rest))
}

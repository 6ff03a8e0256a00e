//! Changes that an agent would like to make to itself. Each is a branch of its repository until it is accepted.

use std::path::{Path, PathBuf};

use agent_core::{FileError as Error, FileResult as Result};
use agent_git::{Edit, Oid, Repo, Signing, Worktree};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::REGISTRY;

const BRANCH: &str = "git-agent/proposal-";
const SCOPE: &str = "Agent-Scope: ";
const MOST_OPEN: usize = 50;
/// A proposal and the results that were added to it.
const MOST_COMMITS: usize = 20;

/// The repository that an agent is committed in.
pub struct AgentRepo {
    pub repo: Repo,
    dir: PathBuf,
    /// The way from the top to the agent: empty, or ending in a slash.
    pub prefix: String,
}

/// What it takes to accept a proposal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    NewTools,
    /// With or without tools.
    NewSkills,
    /// Only a person may.
    Other,
}

/// The user's rule for accepting proposals unasked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Acceptance {
    #[default]
    Never,
    /// New tools whose examples have passed.
    Tested,
    /// New tools and skills that `eval` finds to be better.
    Better,
}

#[derive(Debug, Clone, Serialize)]
pub struct Proposal {
    pub name: String,
    pub title: String,
    pub branch: String,
    pub commit: Oid,
    pub scope: Scope,
    /// What accepting it would change.
    pub files: Vec<PathBuf>,
    pub conflicts: Vec<String>,
    /// The messages of its commits: why it was made, its examples, and what `eval` has found.
    pub account: String,
    /// The repository's `HEAD`, and its tree with the proposal in it.
    #[serde(skip)]
    pub head: Oid,
    #[serde(skip)]
    pub tree: Oid,
    /// Else it is known only from a remote.
    #[serde(skip)]
    pub is_local: bool,
}

/// A revision of the agent, on disk until this is dropped.
pub struct Export {
    pub dir: PathBuf,
    _folder: TempDir,
}

impl std::str::FromStr for Acceptance {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "never" => Ok(Self::Never),
            "tested" => Ok(Self::Tested),
            "better" => Ok(Self::Better),
            _ => Err("never, tested or better"),
        }
    }
}

impl AgentRepo {
    pub async fn open(agent: &Path) -> Result<Self> {
        let uncommitted = || Error::new(agent, "the agent is not committed in a git repository", "commit its files");
        let dir = agent.canonicalize().map_err(|_| uncommitted())?;
        let repo = Repo::discover(&dir).await.map_err(|_| uncommitted())?;
        let inner = dir.strip_prefix(repo.root()).unwrap_or(Path::new(""));
        let prefix: String = inner.iter().map(|part| format!("{}/", part.display())).collect();
        repo.resolve(&format!("HEAD:{prefix}")).await.ok().flatten().ok_or_else(uncommitted)?;
        Ok(Self { repo, dir, prefix })
    }

    fn fault(&self, why: agent_git::Error) -> Error {
        Error::new(&self.dir, why, "look at `git status` there")
    }

    pub async fn export(&self, tree: &Oid) -> Result<Export> {
        let unwritable = |why| Error::new(std::env::temp_dir(), why, "set TMPDIR to a folder that you can write");
        let folder = tempfile::tempdir().map_err(unwritable)?;
        let top = folder.path().canonicalize().map_err(unwritable)?;
        let files = top.join("files").join(self.repo.root().file_name().unwrap_or_default());
        let written =
            async { Worktree::open(&self.repo, &files, &top.join("index")).await?.check_out(tree, &[]).await };
        written.await.map_err(|why| self.fault(why))?;
        Ok(Export { dir: files.join(&self.prefix).components().collect(), _folder: folder })
    }

    /// `HEAD`, and its tree with each path of the agent's written, or for `None` removed.
    pub async fn draft(&self, files: &[(String, Option<String>)]) -> Result<(Oid, Oid)> {
        let drafted = async {
            let (head, nothing) = (self.repo.head().await?, self.repo.empty_tree().await?);
            let edit = |(path, text): &(String, Option<String>)| {
                (format!("{}{path}", self.prefix), text.clone().map_or(Edit::AsIn(&nothing), Edit::Text))
            };
            Ok((
                head.clone(),
                self.repo.edit_tree(&self.repo.tree_of(&head).await?, files.iter().map(edit).collect()).await?,
            ))
        };
        drafted.await.map_err(|why| self.fault(why))
    }

    /// No branch is ever replaced, since a person may be looking at it.
    pub async fn propose(
        &self,
        name: &str,
        (head, tree): &(Oid, Oid),
        [title, body]: [&str; 2],
        scope: Scope,
    ) -> Result<Proposal> {
        let open = self.proposals().await?;
        if let Some(same) = open.iter().find(|it| it.tree == *tree) {
            return Ok(same.clone());
        } else if open.len() >= MOST_OPEN {
            return Err(Error::new(&self.dir, format!("{MOST_OPEN} proposals are waiting"), "accept or reject some"));
        }
        let scope = serde_json::json!(scope);
        let message = format!("agent: propose: {title}\n\n{body}\n\n{SCOPE}{}\n", scope.as_str().unwrap_or_default());
        let made = async {
            let commit = self.repo.commit(tree, head, &message, Signing::Never).await?;
            let branch = format!("refs/heads/{BRANCH}{name}-{commit:.6}");
            self.repo.create_ref(&branch, &commit).await?;
            self.describe(&branch, commit, head).await
        };
        made.await
            .map_err(|why| self.fault(why))?
            .ok_or_else(|| Error::new(&self.dir, "it changes nothing", "leave it"))
    }

    /// Those that would change something, whether they were made here or fetched.
    pub async fn proposals(&self) -> Result<Vec<Proposal>> {
        let listed = async {
            let places =
                ["heads", "remotes/origin", "git-agent/remotes/*/heads"].map(|place| format!("refs/{place}/{BRANCH}*"));
            let mut found = Vec::<Proposal>::new();
            for (name, commit) in self.repo.refs(&places.each_ref().map(String::as_str)).await? {
                if !found.iter().any(|it| name.ends_with(&it.branch)) {
                    found.extend(self.describe(&name, commit, &self.repo.head().await?).await?);
                }
            }
            Ok(found)
        };
        listed.await.map_err(|why| self.fault(why))
    }

    async fn describe(&self, full_name: &str, commit: Oid, head: &Oid) -> agent_git::Result<Option<Proposal>> {
        let (merging, _attributes) =
            self.repo.merging_by(&REGISTRY.map(|name| format!("{name} merge=union\n")).concat())?;
        let ((tree, conflicts), mut own) =
            (merging.merged(head, &commit).await?, self.repo.log(&commit, Some(head), MOST_COMMITS).await?);
        let (files, name) =
            (self.repo.changed_paths(head, &tree).await?, full_name.split_once(BRANCH).unwrap_or_default().1);
        own.reverse();
        let Some(first) = own.first().filter(|_| !files.is_empty()) else { return Ok(None) };
        let is_local = full_name.starts_with("refs/heads/");
        // The trailer speaks only for the commit that the program made here.
        let is_as_made = is_local && self.repo.tree_of(&first.id).await? == self.repo.tree_of(&commit).await?;
        let stated = first.message.lines().last().and_then(|line| line.strip_prefix(SCOPE)).filter(|_| is_as_made);
        Ok(Some(Proposal {
            name: name.to_owned(),
            title: first.message.lines().next().unwrap_or_default().trim_start_matches("agent: propose: ").to_owned(),
            branch: format!("{BRANCH}{name}"),
            scope: stated.and_then(|word| serde_json::from_value(word.into()).ok()).unwrap_or(Scope::Other),
            account: Vec::from_iter(own.iter().map(|it| it.message.trim_end())).join("\n\n"),
            head: head.clone(),
            commit,
            files,
            conflicts,
            tree,
            is_local,
        }))
    }

    /// The one with this name, or the only one whose name starts so.
    pub async fn proposal(&self, name: &str) -> Result<Proposal> {
        let mut found = self.proposals().await?;
        found.retain(|it| it.name.starts_with(name.trim_start_matches(BRANCH)));
        let problem = format!("{} proposals are called {name}", if found.is_empty() { "no" } else { "several" });
        found
            .pop()
            .filter(|_| found.is_empty())
            .ok_or_else(|| Error::new(&self.dir, problem, "`git agent proposal list` shows their names"))
    }

    /// Adds an empty commit with `message` to its branch.
    pub async fn annotate(&self, proposal: &Proposal, message: &str) -> Result<()> {
        let Proposal { commit, branch, .. } = proposal;
        let noted = async {
            let next = self.repo.commit(&self.repo.tree_of(commit).await?, commit, message, Signing::Never).await?;
            self.repo.move_ref(&format!("refs/heads/{branch}"), proposal.is_local.then_some(commit), &next).await
        };
        noted.await.map_err(|why| self.fault(why))
    }

    /// As one commit, which `git revert` takes back. Nothing uncommitted is touched.
    pub async fn accept(&self, proposal: &Proposal, by: &str) -> Result<Oid> {
        let Proposal { title, account, head, tree, conflicts, branch, .. } = proposal;
        if !conflicts.is_empty() {
            let problem = format!("the proposal conflicts with the agent in {}", conflicts.join(", "));
            return Err(Error::new(&self.dir, problem, format!("merge the branch {branch} by hand, or reject it")));
        }
        // The memory's writers move the branch too.
        let _lock = if self.dir.join("memory").is_dir() {
            Some(crate::OwnFolder::lock(&self.dir, "memory").await?)
        } else {
            None
        };
        let accepted = async {
            let message = format!("agent: accept: {title}\n\n{account}\n\nAccepted-By: {by}\n");
            let (commit, now) =
                (self.repo.commit(tree, head, &message, Signing::Never).await?, self.repo.head().await?);
            let (tree, conflicts) = self.repo.merged(&now, &commit).await?;
            let is_behind = now != *head && conflicts.is_empty();
            let commit =
                if is_behind { self.repo.commit(&tree, &now, &message, Signing::Never).await? } else { commit };
            self.repo.fast_forward(&commit).await.map(|()| commit)
        };
        let commit = accepted.await.map_err(|why| self.fault(why))?;
        if proposal.is_local { self.reject(proposal).await.map(|()| commit) } else { Ok(commit) }
    }

    pub async fn reject(&self, Proposal { branch, commit, is_local, .. }: &Proposal) -> Result<()> {
        if !is_local {
            return Err(Error::new(
                &self.dir,
                "the proposal is on the remote",
                format!("git push origin --delete {branch}"),
            ));
        }
        self.repo.delete_ref(&format!("refs/heads/{branch}"), commit).await.map_err(|why| self.fault(why))
    }
}

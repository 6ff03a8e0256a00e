//! The repositories and boards that one process works with.

mod census;
mod linking;
mod presence;
mod probes;
mod repos;
mod reverts;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_core::Events;
use agent_forge::{Access, Summons};
use agent_git::{Remote, Repo};
use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) use census::Before;
pub use census::Pulse;
pub use probes::Standing;
use repos::{is_bare, open_remote, remote_in};
pub(crate) use repos::{is_full_name, open_clone};

use crate::board::IssueBoard;
use crate::lease::{Lease, Record};
use crate::project::{Layout, Project};
use crate::rewording::BoardVersion;
use crate::{Board, Error, Item, Limits, Readers, Result, Status, StoredBoard, Task};

/// flux-git-agent's name for the repository that holds an organisation's board.
const INDEX: &str = "oracle1-index";
/// Among the boards, it stands for the project's issues.
const ISSUES: &str = "issues";

/// All of it is the user's own word.
#[derive(Clone)]
pub struct Options {
    /// A remote's name, or an address. Default: `origin`.
    pub remote: Option<String>,
    pub base: Option<String>,
    /// Where the project's `refs/agent/` is kept: an address or `owner/name`. Default: on its remote.
    pub state_remote: Option<String>,
    /// Each is a path, a repository, `REPOSITORY#PATH` or `issues`. Default: the project's own, and its issues.
    pub boards: Vec<String>,
    /// With any of these, there is no default board.
    pub custom_boards: Vec<Arc<dyn Board>>,
    /// Further projects, each with its own board.
    pub repos: Vec<String>,
    /// A board may name any repository of this owner.
    pub org: Option<String>,
    /// The repository for bottles.
    pub messages: Option<String>,
    /// Where other repositories are cloned.
    pub clones: PathBuf,
    pub access: Access,
    /// The files of the workflows that are started on each branch that is pushed.
    pub dispatch: Vec<String>,
    pub summons: Summons,
    /// Where notifications go.
    pub webhook: Option<url::Url>,
    /// For any remote: in place of the forge's own token, and where there is none.
    pub token: Option<String>,
    pub spare_token: Option<String>,
    /// The user's own setting of what `verified` requires, if there is one.
    pub evidence: Option<agent_verify::EvidenceLevel>,
    pub limits: Limits,
    pub events: Events,
    pub cancel: CancellationToken,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// A remote that cannot be reached is an error.
    Required,
    /// It is a problem to report, and what was last fetched will do.
    Preferred,
}

pub struct Fleet {
    pub(crate) options: Options,
    pub(crate) home: Arc<Project>,
    freshness: Freshness,
    opened: Instant,
    presence: presence::Presence,
    pulse: tokio::sync::watch::Sender<Pulse>,
    boards: Mutex<Vec<Feed>>,
    /// By address. An error is why it cannot be reached.
    others: Mutex<BTreeMap<String, Result<Arc<Project>, String>>>,
    /// The boards as they were when the tasks under way were claimed.
    boards_by_mark: Mutex<HashMap<String, Option<Arc<BoardVersion>>>>,
    /// Leases that could not be released, each with the state to write once the remote can be reached.
    pub(crate) pending_releases: Mutex<Vec<(Lease, Record)>>,
}

#[derive(Clone)]
struct Feed {
    board: Arc<dyn Board>,
    stored: Option<Arc<StoredBoard>>,
    /// Nobody has asked for it.
    is_extra: bool,
    /// Where its tasks go, unless they say otherwise.
    project: Arc<Project>,
}

impl Fleet {
    /// `project` is a folder in a clone, or the address of a repository.
    pub async fn open(project: &str, options: Options, freshness: Freshness) -> Result<Arc<Self>> {
        let layout = Layout {
            base: options.base.clone(),
            state: options.state_remote.clone(),
            dispatch: options.dispatch.clone(),
        };
        let home = if Path::new(project).is_dir() && !is_bare(Path::new(project)) {
            let repo = Repo::discover(Path::new(project)).await.map_err(|why| Error::Usage(why.to_string()))?;
            let remote = remote_in(&repo, options.remote.as_deref()).await?;
            open_clone(repo, remote, layout, &options, freshness).await?
        } else {
            let address = if is_full_name(project) && !Path::new(project).exists() {
                options.access.address_of(project)
            } else {
                project.into()
            };
            open_remote(Remote::new(&address), layout, &options, freshness).await?
        };
        let fleet = Self {
            presence: presence::Presence::new(home.origin.own_file("holders")),
            options,
            home,
            freshness,
            pulse: Default::default(),
            opened: Instant::now(),
            boards: Mutex::default(),
            others: Mutex::default(),
            boards_by_mark: Mutex::default(),
            pending_releases: Mutex::default(),
        };
        let Options { boards, custom_boards, repos, org, .. } = &fleet.options;
        for spec in boards {
            if spec == ISSUES && !fleet.repo().root().join(spec).exists() {
                fleet.feed_issues(&fleet.home, false).await;
                continue;
            }
            let board = fleet.board_at(spec).await?;
            fleet.feed(board, &fleet.home).await;
        }
        let custom = custom_boards.iter().map(|board| Feed {
            board: board.clone(),
            stored: None,
            is_extra: false,
            project: fleet.home.clone(),
        });
        fleet.boards.lock().await.extend(custom);
        if boards.is_empty() && custom_boards.is_empty() {
            fleet.include_project(fleet.home.clone()).await;
            if let Some(index) = async { fleet.reach(&format!("{}/{INDEX}", org.as_ref()?)).await.ok() }.await {
                fleet.include_project(index).await;
            }
        }
        for spec in repos {
            fleet.include(spec).await;
        }
        Ok(Arc::new(fleet))
    }

    async fn feed(&self, board: StoredBoard, project: &Arc<Project>) {
        let stored = Arc::new(board);
        self.boards.lock().await.push(Feed {
            board: stored.clone(),
            stored: Some(stored),
            is_extra: false,
            project: project.clone(),
        });
    }

    async fn feed_issues(&self, project: &Arc<Project>, is_extra: bool) {
        let board = Arc::new(IssueBoard::new(project.clone(), self.options.summons.clone(), !is_extra));
        self.boards.lock().await.push(Feed { board, stored: None, is_extra, project: project.clone() });
    }

    pub(crate) async fn feed_schedules(&self, board: Arc<dyn Board>) {
        self.boards.lock().await.push(Feed { board, stored: None, is_extra: true, project: self.home.clone() });
    }

    /// Works on another repository's own board too.
    pub async fn include(&self, spec: &str) {
        match self.reach(spec).await {
            Ok(project) => self.include_project(project).await,
            Err(why) => self.options.events.warn(format!("the board of {spec} is left out: {}", why.one_line())),
        }
    }

    async fn include_project(&self, project: Arc<Project>) {
        if !self.boards.lock().await.iter().any(|feed| Arc::ptr_eq(&feed.project, &project)) {
            self.feed(StoredBoard::in_repo(&project.origin, None, false), &project).await;
            self.feed_issues(&project, true).await;
        }
    }

    async fn board_at(&self, spec: &str) -> Result<StoredBoard> {
        let in_project = self.home.origin.repo.root().join(spec);
        let local = [Path::new(spec), &in_project].into_iter().find(|path| path.exists() && !is_bare(path));
        if let Some(path) = local.map(StoredBoard::real_path).transpose()? {
            return match Repo::root_above(&path) {
                Some(root) => Ok(StoredBoard::at(&self.reach(&root.to_string_lossy()).await?.origin, &path)),
                None => StoredBoard::on_disk(&path),
            };
        }
        let (repo, path) =
            spec.split_once('#').map_or((spec, None), |(repo, path)| (repo, Some(path.trim_matches('/').to_owned())));
        let is_repo = path.is_some()
            || repo.contains(':')
            || Path::new(repo).exists()
            || is_full_name(repo) && !repo.to_lowercase().ends_with(".md");
        match is_repo {
            true => Ok(StoredBoard::in_repo(&self.reach(repo).await?.origin, path, true)),
            // It may be on the base branch only.
            false if Path::new(spec).is_relative() && !spec.contains("..") => Ok(StoredBoard::in_repo(
                &self.home.origin,
                Some(spec.trim_start_matches("./").trim_end_matches('/').into()),
                true,
            )),
            false => StoredBoard::on_disk(Path::new(spec)),
        }
    }

    /// Works on the repositories among a vessel's current tasks too. Returns why any of them is left out.
    pub async fn include_current(&self, current: &[String]) -> Vec<String> {
        let mut problems = Vec::new();
        for name in current.iter().filter(|it| is_full_name(it)) {
            match self.project_called(name).await {
                Ok(project) => self.include_project(project).await,
                Err(why) => problems.push(format!("STATE.md names a board that is left out: {}", why.one_line())),
            }
        }
        problems
    }

    /// Adds a task to the first board: to the user's own file, unless it is `for_all` or they have none; else to the
    /// base branch.
    pub async fn add(&self, item: Item, for_all: bool) -> Result<(Item, Readers)> {
        let Feed { board, stored, .. } = self.boards.lock().await[0].clone();
        match stored {
            Some(stored) if for_all || self.is_our_clone(stored.root()) => {
                Ok((stored.add_for_all(item).await?, Readers::All))
            }
            Some(stored) => Ok((stored.add_here(item).await?, stored.readers_of_disk().await)),
            None => Ok((board.add(item).await?, Readers::All)),
        }
    }

    /// Whether no person works in the folder `root`.
    pub(crate) fn is_our_clone(&self, root: &Path) -> bool {
        self.options.clones.canonicalize().is_ok_and(|clones| root.starts_with(clones))
    }

    /// Makes a task as if it had never been tried. Its holder loses it; its branch and pull request stay. A parked one
    /// whose pull request is not closed goes back to review instead.
    pub async fn retry(&self, task: &Task) -> Result<()> {
        let Some((project, entry)) = task.project.as_ref().zip(task.entry.as_ref()) else { return Ok(()) };
        if let Some(why) = entry.record.as_ref().err().filter(|why| why.ends_with("upgrade it")) {
            return Err(Error::Usage(format!("{}: {why}", task.id)));
        }
        let record = task.record().cloned().unwrap_or_default();
        let now = Timestamp::now();
        let returns_to_review = task.status == Status::Parked
            && record.delivery.is_some()
            && !task.is_reverted
            && !task.is_on_purged_history
            && !project.is_pull_closed(&record).await?;
        let mut next = if returns_to_review { record.reopen(now) } else { record.retry(now) };
        // The earlier states would keep the purged commits on the remote.
        next.starts_chain |= task.is_on_purged_history;
        project.record(task, next).await
    }

    /// Whether a person's decision parked the task: `task stop`, closing its pull request, or reverting its change.
    pub async fn is_stopped_by_person(&self, task: &Task) -> Result<bool> {
        let Some((project, record)) = task.project.as_ref().zip(task.record()) else { return Ok(task.is_reverted) };
        Ok(task.is_reverted || record.is_stopped() || project.is_pull_closed(record).await?)
    }

    /// Parks a task until it is retried. Its holder can publish nothing, and stops at its next fetch.
    pub async fn stop(&self, task: &Task) -> Result<()> {
        let refusal = |why: &str| Error::Usage(format!("{}: {why}\nhint: `git agent task show` tells more", task.id));
        let project = task.project.as_ref().ok_or_else(|| refusal("its repository cannot be reached"))?;
        let record = match &task.entry {
            _ if task.status == Status::Done || task.is_reverted || task.record().is_some_and(Record::is_stopped) => {
                Err(format!("it is {} already", task.status))
            }
            Some(entry) if !task.is_successor => entry.record.clone(),
            _ => Ok(Record { about: project.about(task).await, ..Record::default() }),
        };
        project
            .record(task, record.map_err(|why| refusal(&why))?.stop(&project.origin.person().await, Timestamp::now()))
            .await
    }

    /// `owner/name`, or the name of its folder.
    pub fn name(&self) -> &str {
        &self.home.name
    }

    /// All of a process's leases are renewed on the same ticks, so that one push serves them.
    pub(crate) fn until_tick(&self, period: Duration) -> Duration {
        period - Duration::from_secs_f64(self.opened.elapsed().as_secs_f64() % period.as_secs_f64()).min(period)
    }

    /// The clone that is worked in.
    pub fn repo(&self) -> &Repo {
        &self.home.origin.repo
    }

    /// `None` if the clone is its own remote.
    pub fn remote(&self) -> Option<&str> {
        (!self.home.origin.is_local).then(|| self.home.origin.remote.url())
    }

    pub fn base(&self) -> &str {
        &self.home.origin.base
    }
}

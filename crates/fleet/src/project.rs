//! A repository that tasks are delivered to: its clone, its ledger and its forge.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use agent_forge::{Forge, Login, Server};
use agent_git::{Remote, Repo};
use agent_secrets::Scanner;
use tokio::sync::{Mutex, OnceCell};

use crate::lease::{About, Entries, Ledger, Record, Written};
use crate::merges::{MergeDetector, Merges, PastDelivery};
use crate::origin::Origin;
use crate::{Error, Freshness, Item, Options, Result, Task};

pub(crate) struct Project {
    /// `owner/name`, or the name of its folder.
    pub name: String,
    /// What its lessons and schedules are filed under.
    pub identity: agent_session::Project,
    pub origin: Arc<Origin>,
    pub ledger: Arc<Ledger>,
    pub server: Option<Server>,
    /// The workflows to start on each branch that it pushes.
    pub dispatch: Vec<String>,
    pub events: agent_core::Events,
    forge: OnceCell<Option<Forge>>,
    pub merge_detector: Mutex<MergeDetector>,
    pub reviews: Mutex<crate::pulls::Known>,
}

/// What the user has said of one project.
#[derive(Default)]
pub(crate) struct Layout {
    pub base: Option<String>,
    pub state: Option<String>,
    pub dispatch: Vec<String>,
}

/// A remote with the token that is meant for it, and the forge behind it.
pub(crate) struct Reached {
    pub remote: Remote,
    pub server: Option<Server>,
}

impl Reached {
    /// `written` is the address before git's own rewriting, which may say more.
    pub async fn new(remote: Remote, written: Option<&str>, options: &Options, freshness: Freshness) -> Result<Self> {
        let address = written.filter(|_| remote.url().starts_with(['/', '.']) || remote.url().starts_with("file:"));
        let server = match options.access.find(address.unwrap_or(remote.url())).await {
            Err(_) if freshness != Freshness::Required => None,
            found => found?,
        };
        let token =
            options.token.clone().or(server.as_ref().and_then(|it| it.token.clone())).or(options.spare_token.clone());
        Ok(Self { remote: remote.or_token(token), server })
    }

    /// `None` if there is no forge, or no token for it.
    pub async fn forge(
        remote: &Remote,
        server: Option<&Server>,
        repo: &Repo,
        scanner: &Scanner,
    ) -> Result<Option<Forge>> {
        let Some(server) = server else { return Ok(None) };
        let remote = remote.clone().or_stored_login(repo).await;
        let login =
            remote.token().map(|token| Login { user: remote.user().map(str::to_owned), token: token.to_owned() });
        Ok(login.map(|login| Forge::new(server.clone(), login, scanner.clone())).transpose()?)
    }
}

impl Project {
    pub async fn open(
        repo: Repo,
        reached: Option<Reached>,
        Layout { base, state, dispatch }: Layout,
        options: &Options,
        freshness: Freshness,
    ) -> Result<Arc<Self>> {
        let (remote, server) = reached.map_or((None, None), |it| (Some(it.remote), it.server));
        let token = |remote: &Remote| Scanner::from_values(remote.token().filter(|it| it.len() > 7).map(str::to_owned));
        let scanner = remote.as_ref().map(token).unwrap_or_default().and(options.events.scanner());
        // A task's title is published with its claim, before a delivery searches the checkout.
        agent_session::load_credentials(repo.root(), agent_session::CredentialSearch::TopLevel, &options.events).await;
        let mut origin = Origin::open(repo, remote, base, freshness, scanner).await?;
        if let Some(spec) = state {
            let state = Reached::new(origin.beside(&spec, &options.access), None, options, freshness).await?.remote;
            origin.scanner = token(&state).and(&origin.scanner);
            origin.keep_state_on(state, freshness).await?;
        }
        let origin = Arc::new(origin);
        let parts = origin.remote.parts();
        let name = parts[parts.len().saturating_sub(if origin.is_local { 1 } else { 2 })..].join("/");
        let name = server.as_ref().map_or(name, |server| server.repo.clone());
        let ledger = Arc::new(Ledger::new(origin.clone(), options.limits.lease, options.cancel.clone()));
        Ok(Arc::new(Self {
            name,
            identity: agent_session::Project::at(origin.remote.url()),
            origin,
            ledger,
            server,
            dispatch,
            events: options.events.clone(),
            forge: OnceCell::new(),
            merge_detector: Mutex::default(),
            reviews: Mutex::default(),
        }))
    }

    /// Whether a board's `owner/name` or `name` means this one.
    pub fn is_called(&self, name: &str) -> bool {
        let (own, name) = (self.name.to_lowercase(), name.trim_end_matches(".git").to_lowercase());
        let is_bare = !name.contains('/') || self.origin.is_local;
        own == name || is_bare && own.rsplit('/').next() == name.rsplit('/').next()
    }

    pub async fn forge(&self) -> Result<Option<&Forge>> {
        let Origin { remote, repo, scanner, .. } = &*self.origin;
        Ok(self.forge.get_or_try_init(|| Reached::forge(remote, self.server.as_ref(), repo, scanner)).await?.as_ref())
    }

    /// The variable to set, if there is a forge but no token for it.
    pub async fn missing_token(&self) -> Option<&'static str> {
        let variable = self.server.as_ref()?.variable;
        self.forge().await.ok()?.is_none().then_some(variable)
    }

    pub async fn token_warning(&self) -> Option<String> {
        let (name, variable) = (&self.name, self.missing_token().await?);
        Some(format!(
            "there is no token for {name}, so its tasks get branches but no pull requests yet; set {variable}"
        ))
    }

    pub async fn needed_forge(&self) -> Result<&Forge> {
        let hint = self
            .server
            .as_ref()
            .map_or("name it with `forge` and `forge_url`".into(), |it| format!("set {}", it.variable));
        self.forge()
            .await?
            .ok_or_else(|| Error::Usage(format!("that takes a forge and a token for {}\nhint: {hint}", self.name)))
    }

    /// For the first state of `task`.
    pub async fn about(&self, task: &Task) -> About {
        let mark = async { task.board.as_ref().filter(|_| task.item.is_unnamed)?.mark().await }.await;
        let unnamed = task.board.as_ref().filter(|_| task.item.board.is_empty());
        let board = unnamed.map_or(task.item.board.clone(), |board| board.name());
        let title = self.format_title(&task.item);
        let mut about = About { title, board, mark, seal: Some(task.item.digest()), ..About::default() };
        if let Some(stored) = &task.stored {
            about.board_source = Some(stored.get_source());
            about.board_commit = stored.get_commit().await;
            about.checkout_id = stored.get_checkout_id().await;
            about.done_count = stored.count_done(&task.item.id).await;
        }
        about
    }

    /// The title as a task's state holds it.
    pub fn format_title(&self, item: &Item) -> String {
        crate::fields::one_line(&self.origin.scanner.redact(&item.title), 300)
    }

    /// Writes what a person has asked for.
    pub async fn record(&self, task: &Task, record: Record) -> Result<()> {
        match self.ledger.write(task.change(Some(record))).await? {
            Written::Done(_) => Ok(()),
            _ => Err(Error::changed(task)),
        }
    }

    /// As of the last sync.
    pub async fn entries(&self) -> Result<Arc<Entries>> {
        self.ledger.entries(&self.origin.view()).await
    }

    /// What the base branch has of the deliveries in `entries`, as of the last sync.
    pub async fn detect_merges(&self, entries: &Entries, prerequisites: &HashSet<String>) -> Result<Merges> {
        let Ok(tip) = self.origin.tip() else { return Ok(Merges::default()) };
        self.merge_detector.lock().await.detect(&self.origin, &tip, entries, prerequisites).await
    }

    /// See [`MergeDetector::find_past_deliveries`].
    pub async fn find_past_deliveries(
        &self,
        prerequisites: &HashSet<String>,
        done_ids: &HashSet<String>,
    ) -> Result<HashMap<String, PastDelivery>> {
        let Ok(tip) = self.origin.tip() else { return Ok(HashMap::new()) };
        self.merge_detector.lock().await.find_past_deliveries(&self.origin.repo, &tip, prerequisites, done_ids).await
    }
}

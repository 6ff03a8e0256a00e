use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent_core::{Event, Events};
use agent_fleet::{Approved, Board, Item, Landing, Report, Rule, Survey};
use agent_model::Model;
use agent_session::Approver;
use tokio_util::sync::CancellationToken;

use crate::cli::args::Common;
use crate::config::Role;
use crate::failure::Failure;
use crate::settings::Settings;
use crate::station::{Intent, Pace, Placement, Station};

/// Whatever is left out is as the user's settings have it.
#[derive(Default)]
pub struct FleetOptions {
    /// A folder, `owner/name` or an address. Default: the repository that holds the current folder.
    pub repo: Option<String>,
    pub remote: Option<String>,
    pub base: Option<String>,
    /// Each as for `--board`.
    pub boards: Vec<String>,
    pub custom_boards: Vec<Arc<dyn Board>>,
    pub agent: Option<PathBuf>,
    /// In place of those that the settings list.
    pub roles: Vec<Role>,
    /// `provider:id` or `provider:id@URL`.
    pub model: Option<String>,
    /// A model of your own, in place of `model`.
    pub provider: Option<Arc<dyn Model>>,
    pub workers: Option<usize>,
    pub max_tasks: Option<usize>,
    pub lease: Option<Duration>,
    pub interval: Option<Duration>,
    /// What `run` and `watch` land as they go. Default: nothing.
    pub land: Option<Rule>,
    pub budget_usd: Option<f64>,
    pub budget_tokens: Option<u64>,
    pub allow_network: bool,
    pub on_event: Option<Box<dyn Fn(Event) + Send + Sync>>,
    /// Stands for the person whom an agent's rules say to ask. Without it, the answer is no.
    pub approver: Option<Arc<Approver>>,
    /// Cancelling keeps the work, releases the leases, and ends `run` and `watch`.
    pub cancel: CancellationToken,
}

/// Its methods may be called while it runs.
pub struct Fleet {
    settings: Settings,
    place: Placement,
    pace: Pace,
    events: Events,
    approver: Option<Arc<Approver>>,
    cancel: CancellationToken,
}

impl Fleet {
    pub fn new(options: FleetOptions) -> Result<Self, Failure> {
        let FleetOptions { agent, model, budget_usd: budget, budget_tokens, allow_network, .. } = options;
        let FleetOptions { repo, remote, base, boards, custom_boards, lease, workers, max_tasks, interval, .. } =
            options;
        let mut settings =
            Settings::new(&Common { agent, model, budget, budget_tokens, allow_network, ..Common::default() })?;
        settings.models.provider = options.provider;
        if !options.roles.is_empty() {
            settings.config.fleet.roles = options.roles;
        }
        Ok(Self {
            events: Events::new(settings.scanner(), options.on_event.unwrap_or_else(|| Box::new(drop))),
            place: Placement { repo, remote, base, boards, custom_boards, names: Vec::new(), lease },
            pace: Pace { workers, max_tasks, interval, land: options.land },
            approver: options.approver,
            cancel: options.cancel,
            settings,
        })
    }

    async fn station(&self, intent: Intent) -> Result<Station<'_>, Failure> {
        let mut station = Station::open(&self.settings, &self.place, intent, self.events.clone(), &self.cancel).await?;
        station.approver = self.approver.clone();
        Ok(station)
    }

    /// Commits a task to the first board, where the whole fleet sees it. Returns it with its id.
    pub async fn add(&self, item: Item) -> Result<Item, Failure> {
        Ok(self.station(Intent::Write).await?.fleet.add(item, true).await?.0)
    }

    /// Where every task stands.
    pub async fn survey(&self) -> Result<Survey, Failure> {
        Ok(self.station(Intent::Look).await?.fleet.survey_with_pulls().await?)
    }

    /// Makes a task as if it had never been tried.
    pub async fn retry(&self, id: &str) -> Result<(), Failure> {
        let fleet = self.station(Intent::Write).await?.fleet;
        Ok(fleet.retry(fleet.survey_with_pulls().await?.find(id)?).await?)
    }

    /// Lets the tip of the task's branch land, which must be `commit` if that is given.
    pub async fn approve(&self, id: &str, commit: Option<&str>) -> Result<Approved, Failure> {
        let fleet = self.station(Intent::Write).await?.fleet;
        Ok(fleet.approve(&fleet.find_delivery(&fleet.survey().await?, id).await?, commit).await?)
    }

    /// Lands what is approved, and what else `rule` allows. It needs no model.
    pub async fn land(&self, rule: Rule) -> Result<Landing, Failure> {
        Ok(self.station(Intent::Write).await?.cycle(self.pace).await?.land(rule).await?)
    }

    /// Works until no task is ready. A task that fails is an outcome, not an error.
    pub async fn run(&self) -> Result<Report, Failure> {
        self.work(false).await
    }

    /// Works until it is cancelled, or has started `max_tasks`.
    pub async fn watch(&self) -> Result<Report, Failure> {
        self.work(true).await
    }

    async fn work(&self, watches: bool) -> Result<Report, Failure> {
        let cycle = self.station(Intent::Work).await?.cycle(self.pace).await?;
        let report = if watches { cycle.watch().await } else { cycle.run().await };
        self.settings.close().await.unwrap_or_else(|why| self.events.warn(why));
        Ok(report?)
    }
}

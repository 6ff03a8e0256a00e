//! The cycle: bootstrap, observe, plan, execute, communicate, reflect.

mod admission;
mod attribution;
mod breaker;
mod claim;
mod concern;
mod description;
mod execute;
mod footing;
mod gauge;
mod hours;
mod keeper;
mod landing;
mod maintenance;
mod observe;
mod plan;
mod publish;
mod reflect;
mod settle;
mod split;
mod tidy;
mod worked;
mod worker;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_core::Usage;
use agent_git::Identity;
use agent_model::Model;
use agent_sandbox::Host;
use agent_session::SessionOptions;
use serde::Serialize;

pub use hours::Hours;
pub use observe::{Commit, Observation, Observed};
pub use plan::{Plan, Suggestion};
pub use split::Split;
pub use worked::{Ending, Worked};

use admission::{Admission, RunMode};
use maintenance::Maintenance;

use crate::fields::same_name;
use crate::vessel::{Act, Deed, Signer};
use crate::{Error, Fleet, Letter, Post, Result, Rule, Status, Task, Vessel};

/// The warnings that are remembered, so that each is given once.
const MAX_WARNING_COUNT: usize = 10_000;

/// A worktree that has not been used for this long is removed.
pub const IDLE: Duration = Duration::from_hours(14 * 24);

/// A named agent.
pub struct Member {
    pub name: String,
    /// Its `cancel` is not used.
    pub session: SessionOptions,
    /// Further models, each for another attempt beside the first.
    pub rivals: Vec<Arc<dyn Model>>,
    pub verification: agent_delivery::VerificationOptions,
    /// Default: the user's.
    pub identity: Option<Identity>,
    pub vessel: Vessel,
}

#[derive(Debug, Clone)]
pub struct Shift {
    pub workers: usize,
    /// How many tasks are started at most, over all cycles.
    pub max_tasks: Option<usize>,
    pub hours: Hours,
    /// How often the boards are looked at.
    pub interval: Duration,
    /// What lands as the work goes on. `None`: nothing.
    pub land: Option<Rule>,
}

pub struct Cycle {
    fleet: Arc<Fleet>,
    host: Arc<Host>,
    members: Vec<Arc<Member>>,
    shift: Shift,
    /// Each delivery in review, by project and id.
    seen: HashMap<String, HashMap<String, concern::Seen>>,
    /// What clean-up has removed, and the branches that the remote would not let it.
    removed: Vec<String>,
    unremovable: HashSet<String>,
    /// For each member, as of the last look.
    desks: Vec<observe::Desk>,
    /// For each member, what is not yet on its record.
    deeds: Vec<Vec<Deed>>,
    /// Each problem is reported once.
    said: HashSet<String>,
    /// No pull request is restored before this, after one could not be.
    restore_after: Option<Instant>,
    admission: Admission,
    /// No model is asked until the budget is renewed. Landing goes on.
    is_budget_exhausted: bool,
    maintenance: Maintenance,
    report: Report,
}

/// What a run came to. This is also the JSON that `run --json` prints.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    /// Under `watch`, this and the two lists below keep their last 1,000 entries.
    pub tasks: Vec<Worked>,
    /// The ids of the tasks that it has landed, and that it has returned.
    pub landed: Vec<String>,
    pub returned: Vec<String>,
    /// Why ready tasks were left, if any were.
    pub stopped: Option<String>,
    /// How many tasks of each status there are at the end.
    pub board: std::collections::BTreeMap<Status, usize>,
    pub suggestions: Vec<Suggestion>,
    pub usage: Usage,
}

impl Member {
    /// An assigned task goes only to its owner. Any other goes to one that writes code, if the crew has such a one.
    fn may_take(&self, task: &Task, crew: &[Arc<Self>]) -> bool {
        let writes_code = |member: &Self| member.session.profile.manifest.writes_code();
        match &task.item.assigned {
            Some(owner) => same_name(owner, &self.name),
            None => writes_code(self) || !crew.iter().any(|member| writes_code(member)),
        }
    }

    fn signer(&self) -> Signer<'_> {
        Signer { name: &self.name, role: &self.session.profile.manifest.role, identity: self.identity.as_ref() }
    }

    pub async fn post(&self, fleet: &Fleet) -> Result<Post> {
        Post::open(fleet, &self.vessel, &self.name, self.vessel.papers().await?.stage, self.identity.clone()).await
    }
}

impl Cycle {
    pub fn new(fleet: Arc<Fleet>, host: Arc<Host>, members: Vec<Member>, shift: Shift) -> Self {
        Self {
            deeds: vec![Vec::new(); members.len()],
            members: members.into_iter().map(Arc::new).collect(),
            admission: Admission::new(shift.interval),
            fleet,
            host,
            shift,
            seen: HashMap::new(),
            removed: Vec::new(),
            unremovable: HashSet::new(),
            desks: Vec::new(),
            said: HashSet::new(),
            restore_after: None,
            is_budget_exhausted: false,
            maintenance: Maintenance::new(),
            report: Report::default(),
        }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().map(Arc::as_ref)
    }

    /// One cycle: works until no task is ready.
    pub async fn run(mut self) -> Result<Report> {
        self.introduce_or_warn().await;
        let turned = self.turn().await;
        if self.report.board.is_empty() && turned.is_ok() && self.report.stopped.is_none() {
            self.report.suggestions = self.suggest_once().await;
        }
        turned.map(|()| self.report)
    }

    /// Cycles until it is cancelled, or has started its most tasks. Budgets begin afresh every 24 hours.
    pub async fn watch(mut self) -> Result<Report> {
        self.fleet.survey().await?;
        self.introduce_or_warn().await;
        self.admission.mode = RunMode::Watch;
        let cancel = self.fleet.options.cancel.clone();
        let mut failed_cycle_count = 0_u32;
        loop {
            self.run_maintenance().await;
            match self.turn().await {
                Ok(()) => failed_cycle_count = 0,
                Err(why) => {
                    self.fleet.options.events.warn(why.one_line());
                    failed_cycle_count = failed_cycle_count.saturating_add(1);
                }
            }
            // A pause has been reported already.
            if let Some(why) = self.report.stopped.clone().filter(|_| self.admission.find_fault().is_none()) {
                self.say_once(format!("no task is started, since {why}"));
            }
            let pause = breaker::compute_backoff(self.shift.interval, failed_cycle_count);
            // A fleet that started together does not keep looking together.
            let nap = tokio::time::sleep(pause.mul_f64(0.9 + fastrand::f64() / 5.0));
            if self.room() == 0 || cancel.run_until_cancelled(nap).await.is_none() {
                return Ok(self.report);
            }
            self.fleet.forget_failures().await;
            // Its schedules and lessons may have changed.
            let mut owners = self.members.clone();
            owners.dedup_by(|one, other| one.vessel.root() == other.vessel.root());
            for member in owners {
                let exchanged = member.vessel.exchange().await;
                self.heed(exchanged);
            }
        }
    }

    async fn turn(&mut self) -> Result<()> {
        let cancel = self.fleet.options.cancel.clone();
        self.report.stopped = None;
        self.admission.begin_cycle();
        self.maintenance.period_start = jiff::Timestamp::now();
        let Some(survey) = cancel.run_until_cancelled(self.look()).await.transpose()? else {
            self.report.stopped = Some(execute::TOLD_TO_STOP.into());
            return Ok(());
        };
        let survey = self.settle(survey, true).await?;
        let may_ask_model = !self.is_budget_exhausted && self.admission.find_fault().is_none();
        let order = if may_ask_model { self.reason_about(&survey).await.0 } else { Vec::new() };
        let executed = self.execute(survey, &order).await;
        self.record_work().await;
        executed
    }

    /// How many more tasks may be started.
    fn room(&self) -> usize {
        let ended_count = self.report.tasks.len() + self.maintenance.dropped_count;
        self.shift.max_tasks.map_or(usize::MAX, |max_count| max_count.saturating_sub(ended_count))
    }

    /// For what the work does not depend on.
    fn heed<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|why| self.say_once(why.one_line())).ok()
    }

    fn say_once(&mut self, problem: String) {
        if self.said.len() >= MAX_WARNING_COUNT {
            self.said.clear();
        }
        if self.said.insert(problem.clone()) {
            self.fleet.options.events.warn(problem);
        }
    }

    /// Gives each agent that is new its files, and announces it. Returns their names.
    pub async fn bootstrap(&mut self) -> Result<Vec<String>> {
        let mut introduced = Vec::new();
        for member in self.members.clone() {
            if !member.vessel.is_new().await? {
                continue;
            }
            let deed = Deed::new(Act::Bootstrapped, &self.fleet.home.name, "First start.");
            let warning =
                member.vessel.save(&member.signer(), &format!("introduce {}", member.name), vec![deed]).await?;
            warning.into_iter().for_each(|warning| self.say_once(warning));
            self.announce(&member, "announcement", format!("{} has joined the fleet.", member.name)).await;
            introduced.push(member.name.clone());
        }
        Ok(introduced)
    }

    /// The work does not depend on the vessel's files.
    async fn introduce_or_warn(&mut self) {
        if let Err(why) = self.bootstrap().await {
            self.say_once(format!("the vessel could not be set up: {}", why.one_line()));
        }
    }

    /// Only to a repository for bottles: on the project, it would take from the pushes that tasks need.
    async fn announce(&mut self, member: &Member, kind: &str, body: String) -> bool {
        let letter = Letter { kind: Some(kind.into()), body, ..Letter::default() };
        let sent = async {
            let post = member.post(&self.fleet).await?;
            if post.is_own_repo { post.send(letter).await.map(|_| true) } else { Ok(false) }
        };
        sent.await.unwrap_or_else(|why: Error| {
            self.say_once(format!("a bottle was not sent: {}", why.one_line()));
            false
        })
    }

    /// Each agent that has worked since `start` says so in one bottle.
    async fn communicate(&mut self, start: usize) {
        for (at, member) in self.members.clone().iter().enumerate() {
            let own = self.report.tasks[start..].iter().filter(|it| it.agent == member.name && !it.is_idle_probe());
            let lines: Vec<_> = own
                .take(200)
                .map(|it| format!("- {}: {} ({})", it.outcome, it.title, it.pull.as_ref().unwrap_or(&it.id)))
                .collect();
            if !lines.is_empty()
                && self
                    .announce(member, "status", format!("Status update from {}\n\n{}", member.name, lines.join("\n")))
                    .await
            {
                self.deeds[at].push(Deed::new(Act::BottleSent, "fleet", "Sent a status update."));
            }
        }
    }
}

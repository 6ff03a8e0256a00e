//! Turns settings into a fleet and the agents that work in it, for the command line and the library alike.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_core::Events;
use agent_fleet::{Board, Cycle, Fleet, Freshness, Limits, Member, Options, Rule, Shift, Vessel, same_name};
use agent_git::Repo;
use agent_profile::{Profile, Scaffold};
use agent_session::Approver;
use tokio_util::sync::CancellationToken;

use crate::config::Role;
use crate::failure::Failure;
use crate::settings::{Settings, Work, existing};

/// Gates are mostly bound by the processor, so there are no more than it has cores.
const USUAL_WORKERS: usize = 4;
const MOST_WORKERS: usize = 256;
const USUAL_INTERVAL: Duration = Duration::from_secs(60);

/// What goes before the user's settings.
#[derive(Default)]
pub struct Placement {
    /// A folder, `owner/name` or an address.
    pub repo: Option<String>,
    pub remote: Option<String>,
    pub base: Option<String>,
    pub boards: Vec<String>,
    pub custom_boards: Vec<Arc<dyn Board>>,
    /// The agents to work as. Default: all that the settings list.
    pub names: Vec<String>,
    pub lease: Option<Duration>,
}

/// How much work is taken on. Each has a default.
#[derive(Debug, Clone, Copy, Default)]
pub struct Pace {
    pub workers: Option<usize>,
    pub max_tasks: Option<usize>,
    pub interval: Option<Duration>,
    pub land: Option<Rule>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Nothing is written, no model is needed, and the last fetch will do for a remote that is away.
    Look,
    /// On the remote, with no model.
    Write,
    /// With a model, and nothing is written.
    Think,
    Work,
}

pub struct Station<'s> {
    pub fleet: Arc<Fleet>,
    pub approver: Option<Arc<Approver>>,
    settings: &'s Settings,
    intent: Intent,
    events: Events,
    names: Vec<String>,
    /// The folder of `vessel_repo`, and a name for an agent that is created there.
    vessel: Option<(PathBuf, &'s str)>,
}

impl<'s> Station<'s> {
    pub async fn open(
        settings: &'s Settings,
        place: &Placement,
        intent: Intent,
        events: Events,
        cancel: &CancellationToken,
    ) -> Result<Self, Failure> {
        let open = async |project: &str, freshness| {
            Fleet::open(project, options(settings, place, &events, cancel), freshness).await
        };
        let freshness = if intent == Intent::Look { Freshness::Preferred } else { Freshness::Required };
        let spec = settings.config.vessel.as_deref().filter(|_| settings.flags.agent.is_none());
        let (here, may_write) = (existing(settings.dir())?, matches!(intent, Intent::Write | Intent::Work));
        let (fleet, vessel) = match (&place.repo, spec) {
            // Outside any repository, the vessel is the project too.
            (None, Some(spec)) if Repo::root_above(&here).is_none() => {
                let is_local = Vessel::folder(spec, &settings.clones()) == Path::new(spec);
                let dir = match is_local {
                    true => PathBuf::from(spec),
                    false => Vessel::fetch(&*open(spec, Freshness::Preferred).await?, spec, may_write).await?,
                };
                if may_write && !Profile::loads_from(&dir) {
                    let note = agent_profile::scaffold(&dir, Scaffold::Own { name: name_of(spec) }).await?;
                    note.into_iter().for_each(|note| events.note(note));
                }
                (open(&existing(&dir)?.to_string_lossy(), freshness).await?, Some(dir))
            }
            (repo, _) => {
                let fleet = open(repo.as_deref().unwrap_or(&here.to_string_lossy()), freshness).await?;
                let may_be_own = spec.is_none() && settings.flags.agent.is_none() && settings.flags.dir.is_none();
                match if may_be_own { Vessel::of_project(&fleet, may_write).await? } else { None } {
                    Some(dir) => (open(&dir.to_string_lossy(), freshness).await?, None),
                    None => match spec {
                        Some(spec) => (fleet.clone(), Some(Vessel::fetch(&fleet, spec, may_write).await?)),
                        None => (fleet, None),
                    },
                }
            }
        };
        let has_usual_boards =
            place.boards.is_empty() && place.custom_boards.is_empty() && settings.config.fleet.boards.is_empty();
        let has_board = |dir: &&PathBuf| has_usual_boards && dir.join("TASKS.md").exists() && dir.join(".git").exists();
        let is_project =
            |dir: &PathBuf| fleet.remote().is_some_and(|it| Vessel::folder(it, &settings.clones()) == *dir);
        if let Some(dir) = vessel.as_ref().filter(has_board).filter(|dir| !is_project(dir)) {
            fleet.include(&existing(dir)?.to_string_lossy()).await;
        }
        // So every command sees the tasks that a run would. The run says which cannot be reached.
        let agent = vessel.clone().unwrap_or_else(|| settings.agent_dir(fleet.repo().root(), Work::Delivery).0);
        fleet.include_current(&Vessel::current_in(&agent)).await;
        let (names, vessel) = (place.names.clone(), vessel.zip(spec.map(name_of)));
        Ok(Self { fleet, approver: None, settings, intent, events, names, vessel })
    }

    /// At least one. They share one budget.
    pub async fn members(&self) -> Result<Vec<Member>, Failure> {
        let known = &self.settings.config.fleet.roles;
        let called = |name: &String| {
            let role = known.iter().find(|role| same_name(&role.name, name));
            role.cloned().unwrap_or_else(|| Role { name: name.clone(), ..Role::default() })
        };
        let roles: Vec<_> = if self.names.is_empty() { known.clone() } else { self.names.iter().map(called).collect() };
        let mut members = Vec::<Member>::new();
        for role in roles.iter().map(Some).chain(roles.is_empty().then_some(None)) {
            let mut member = self.member(role).await?;
            member.session.budget = members.first().unwrap_or(&member).session.budget.clone();
            members.push(member);
        }
        Ok(members)
    }

    async fn member(&self, role: Option<&Role>) -> Result<Member, Failure> {
        let (settings, project) = (self.settings, self.fleet.repo().root());
        let own_dir = role.and_then(|role| role.dir.as_deref());
        let place = match (own_dir, &self.vessel) {
            (Some(dir), _) => (existing(dir)?, None),
            (_, Some((dir, name))) => (dir.clone(), (!Profile::loads_from(dir)).then_some(Scaffold::Own { name })),
            _ => settings.agent_dir(project, Work::Delivery),
        };
        let work = if matches!(self.intent, Intent::Think | Intent::Work) { Work::Delivery } else { Work::Direct };
        let model = role.and_then(|role| role.model.as_ref());
        let (mut session, models) = settings.agent_at(place, model, project, work, self.events.clone()).await?;
        session.extensions.approver = self.approver.clone();

        let mut vessel = Vessel::open(&self.fleet, &session.profile.dir).await?;
        let stated = vessel.papers().await.ok().and_then(|papers| papers.name);
        let mut name = stated.unwrap_or_else(|| session.profile.manifest.name.clone());
        if let Some(role) = role {
            if own_dir.is_none() && !same_name(&role.name, &name) {
                vessel = vessel.of_crew(&role.name);
            }
            name.clone_from(&role.name);
            session.profile = Arc::new(session.profile.playing(&name, role.role.as_deref(), role.prompt.as_deref()));
        }
        let (rivals, identity) = (models.connect_rivals(&session)?, role.and_then(|role| role.identity.clone()));
        let verification = self.settings.build_verification_options(&models, &session)?;
        Ok(Member { name, session, rivals, verification, identity, vessel })
    }

    pub async fn cycle(&self, Pace { workers, max_tasks, interval, land }: Pace) -> Result<Cycle, Failure> {
        let config = &self.settings.config.fleet;
        let usual = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(USUAL_WORKERS));
        let workers = self::workers(workers.or(config.workers.map(|count| count as usize)).unwrap_or_else(usual))?;
        let shift =
            Shift { workers, max_tasks, hours: config.hours, interval: interval.unwrap_or(USUAL_INTERVAL), land };
        Ok(Cycle::new(self.fleet.clone(), self.settings.host.clone(), self.members().await?, shift))
    }
}

pub fn workers(count: usize) -> Result<usize, Failure> {
    let refusal =
        || format!("a process has 1 to {MOST_WORKERS} workers\nhint: correct --workers or max_parallel_agents");
    (1..=MOST_WORKERS).contains(&count).then_some(count).ok_or_else(|| Failure::usage(refusal()))
}

pub fn options(settings: &Settings, place: &Placement, events: &Events, cancel: &CancellationToken) -> Options {
    let (config, env) = (&settings.config.fleet, &settings.config.env);
    let has_own_boards = !place.boards.is_empty() || !place.custom_boards.is_empty();
    Options {
        remote: place.remote.clone().or(config.remote.clone()),
        base: place.base.clone().or(config.base.clone()),
        state_remote: config.state_remote.clone(),
        boards: if has_own_boards { place.boards.clone() } else { config.boards.clone() },
        custom_boards: place.custom_boards.clone(),
        repos: if has_own_boards { Vec::new() } else { config.repos.clone() },
        org: config.org.clone(),
        messages: config.bottles.clone(),
        clones: settings.clones(),
        access: settings.config.access(),
        dispatch: config.dispatch.clone(),
        summons: config.summons.clone(),
        webhook: config.webhook.clone(),
        token: settings.flags.pat.clone(),
        spare_token: env.get("GIT_TOKEN").filter(|token| !token.is_empty()).cloned(),
        evidence: settings.config.evidence,
        limits: Limits { lease: place.lease.unwrap_or(config.limits.lease), ..config.limits },
        events: events.clone(),
        cancel: cancel.clone(),
    }
}

fn name_of(repo: &str) -> &str {
    repo.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default().trim_end_matches(".git")
}

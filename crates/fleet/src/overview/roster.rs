//! The agents of a fleet: those whose repositories are at hand, and those that only its tasks and bottles name.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use agent_profile::{AgentRepo, Proposal};
use jiff::Timestamp;
use serde::Serialize;

use super::Landed;
use crate::fields::{bare_name, plain};
use crate::fleet::is_full_name;
use crate::{Bottle, Error, Fleet, Papers, Post, Result, Spend, Stage, Status, Task, Vessel};

/// An agent's folder on this machine.
pub struct Quarters {
    dir: PathBuf,
    /// Of all who share it.
    crew: Vec<Papers>,
    proposals: Vec<Proposal>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Peer {
    pub name: String,
    pub stage: Stage,
    pub completed: u64,
    pub failed: u64,
    pub last_seen: Option<Timestamp>,
    /// On the tasks that are known here.
    pub spent: Spend,
    pub goals: Vec<String>,
    pub skills: Vec<String>,
    pub dir: Option<PathBuf>,
    /// The places, among the tasks, of those that it holds or was the last to hold.
    #[serde(skip)]
    pub tasks: Vec<usize>,
    #[serde(skip)]
    pub proposals: Vec<Proposal>,
}

impl Quarters {
    /// `names` belong to it even if they have no papers yet. Nothing is fetched.
    pub async fn read(fleet: &Fleet, dir: &Path, names: &[String]) -> Result<Self> {
        let mut crew = Vessel::open(fleet, dir).await?.papers_of_all().await?;
        crew.extend(names.iter().map(|name| Papers { name: Some(name.clone()), ..Papers::default() }));
        let proposals = async { AgentRepo::open(dir).await?.proposals().await }.await.unwrap_or_default();
        Ok(Self { dir: dir.to_owned(), crew, proposals })
    }
}

impl Fleet {
    /// The address that an agent called `name` would have beside the project.
    fn address_of_peer(&self, name: &str) -> Option<String> {
        let owner = self.options.org.as_deref().or(self.home.name.split_once('/').map(|(owner, _)| owner))?;
        let spec = Some(format!("{owner}/{name}")).filter(|spec| is_full_name(spec) && self.remote().is_some())?;
        Some(self.home.origin.remote.sibling(&spec))
    }

    /// This machine's clones of the agents beside the project.
    pub fn vessels_at_hand(&self) -> Vec<PathBuf> {
        let any = self.address_of_peer("any").map(|address| Vessel::folder(&address, &self.options.clones));
        let beside = any.and_then(|it| std::fs::read_dir(it.parent()?).ok()).into_iter().flatten().flatten();
        let is_one =
            |dir: &PathBuf| dir.to_string_lossy().ends_with("@vessel") && agent_profile::Profile::loads_from(dir);
        beside.map(|entry| entry.path()).filter(is_one).collect()
    }

    /// Clones the repository of the agent `name` from beside the project, or brings its folder `dir` up to date.
    pub async fn visit(&self, name: &str, dir: Option<&Path>) -> Result<()> {
        if let Some(dir) = dir {
            return Vessel::open(self, dir).await?.catch_up().await;
        }
        let missing =
            || Error::Usage(format!("{name} has no repository beside the project\nhint: list it under `agents:`"));
        let dir = Vessel::fetch(self, &self.address_of_peer(name).ok_or_else(missing)?, false).await?;
        agent_profile::Profile::loads_from(&dir).then_some(()).ok_or_else(missing)
    }

    /// Whoever they are for, as of the last fetch.
    pub async fn post_office(&self) -> Result<Post> {
        Post::open(self, &Vessel::open(self, self.repo().root()).await?, "", Stage::default(), None).await
    }
}

/// By name.
pub fn roster(quarters: &[Quarters], tasks: &[Task], landed: &[Landed], bottles: &[Bottle]) -> Vec<Peer> {
    fn called<'p>(peers: &'p mut BTreeMap<String, Peer>, name: &str) -> &'p mut Peer {
        peers.entry(plain(bare_name(name))).or_insert_with(|| Peer { name: name.to_owned(), ..Peer::default() })
    }
    let (mut peers, mut counted) = (BTreeMap::new(), HashSet::new());
    for (at, task, name) in tasks.iter().enumerate().filter_map(|(at, it)| Some((at, it, it.agent.as_ref()?))) {
        let (peer, delivery) = (called(&mut peers, name), task.record().and_then(|it| it.delivery.as_ref()));
        let unfailed = u32::from(delivery.is_some() || matches!(task.status, Status::Working | Status::Done));
        peer.completed += u64::from(delivery.is_some());
        peer.failed += u64::from(task.attempts.saturating_sub(unfailed));
        peer.stage = delivery.map_or(peer.stage, |it| it.stage.max(peer.stage));
        // Its state also changes when others approve or land it.
        let seen = delivery.filter(|_| task.status != Status::Working).map(|it| it.at).or(task.changed);
        (peer.spent, peer.last_seen) = (peer.spent + task.spent, peer.last_seen.max(seen));
        peer.tasks.push(at);
        counted.insert(&task.id);
    }
    for (it, name) in
        landed.iter().filter(|it| !counted.contains(&it.id)).filter_map(|it| Some((it, it.agent.as_ref()?)))
    {
        let peer = called(&mut peers, name);
        (peer.completed, peer.failed) = (peer.completed + 1, peer.failed + u64::from(it.attempts.saturating_sub(1)));
        (peer.spent, peer.last_seen) = (peer.spent + it.spent, peer.last_seen.max(it.started));
    }
    for (home, papers) in quarters.iter().flat_map(|home| home.crew.iter().map(move |papers| (home, papers))) {
        let Some(peer) = papers.name.as_ref().map(|name| called(&mut peers, name)).filter(|it| it.dir.is_none()) else {
            continue;
        };
        if papers.completed + papers.failed >= peer.completed + peer.failed {
            (peer.completed, peer.failed) = (papers.completed, papers.failed);
        }
        (peer.stage, peer.last_seen) = (peer.stage.max(papers.stage), peer.last_seen.max(papers.updated));
        (peer.goals, peer.skills) = (papers.goals.clone(), papers.skills.clone());
        (peer.dir, peer.proposals) = (Some(home.dir.clone()), home.proposals.clone());
    }
    for bottle in bottles {
        let known = bottle.from.as_ref().and_then(|name| peers.get_mut(&plain(bare_name(name))));
        known.into_iter().for_each(|peer| peer.last_seen = peer.last_seen.max(bottle.time));
    }
    peers.into_values().collect()
}

//! The fleet at one moment. All viewers share it, so they cost the remote nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_fleet::overview::{Chronicle, Landed, Peer, Quarters, roster};
use agent_fleet::{Bottle, Fleet, Post, Result, Status, Task};
use jiff::Timestamp;

use crate::Options;

/// Agents' folders are read again after this long; and if they are few, whenever a task's state has changed.
const QUARTERS_LIFE: Duration = Duration::from_secs(60);
const FEW: usize = 10;

#[derive(Default, Clone)]
pub(crate) struct Picture {
    pub tasks: Arc<[Task]>,
    /// For each task, what a filter is held against, in lower case.
    pub words: Arc<[String]>,
    /// The places of the tasks, in the order in which they are shown.
    pub columns: BTreeMap<Status, Vec<usize>>,
    pub landed: Arc<[Landed]>,
    /// For each task that has landed, its place among `landed`.
    landings: HashMap<usize, usize>,
    pub agents: Arc<[Peer]>,
    pub bottles: Arc<[Bottle]>,
    pub problems: Vec<String>,
    pub taken: Option<Timestamp>,
    /// Of what a page shows.
    pub digest: u64,
}

#[derive(Default)]
pub(crate) struct Painter {
    chronicle: Chronicle,
    post: Option<Post>,
    quarters: Vec<Quarters>,
    quarters_read: Option<Instant>,
}

impl Picture {
    /// `repo` is as the board names it.
    pub fn find(&self, id: &str, repo: Option<&str>) -> Option<usize> {
        let is_it =
            |it: &Task| it.id.eq_ignore_ascii_case(id) && repo.is_none_or(|repo| it.item.repo.as_deref() == Some(repo));
        let found = self.tasks.iter().enumerate().filter(|(_, task)| is_it(task));
        found.min_by_key(|(_, task)| (task.item.repo.is_some(), task.item.is_done())).map(|(at, _)| at)
    }

    pub fn landing_of(&self, at: usize) -> Option<&Landed> {
        self.landings.get(&at).map(|place| &self.landed[*place])
    }

    fn arrange(&mut self) {
        let by_id: HashMap<_, _> =
            self.landed.iter().enumerate().map(|(place, it)| ((&it.id, &it.repo), place)).collect();
        let done = self.tasks.iter().enumerate().filter(|(_, task)| task.status == Status::Done);
        self.landings = done.filter_map(|(at, it)| Some((at, *by_id.get(&(&it.id, &it.item.repo))?))).collect();
        let (mut columns, mut words) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (at, task) in self.tasks.iter().enumerate() {
            columns.entry(task.status).or_default().push(at);
            let agent = task.agent.as_ref().or(self.landing_of(at).and_then(|it| it.agent.as_ref()));
            let parts =
                [Some(&task.id), Some(&task.item.title), agent, task.item.assigned.as_ref(), task.item.repo.as_ref()];
            words.push(Vec::from_iter(parts.into_iter().flatten().map(String::as_str)).join(" ").to_lowercase());
        }
        for (status, places) in &mut columns {
            let time = |at: usize| self.landing_of(at).map(|it| it.at).or(self.tasks[at].changed);
            let is_queued = matches!(status, Status::Ready | Status::Waiting);
            places.sort_by_key(|at| Reverse(if is_queued { (self.tasks[*at].score, None) } else { (0, time(*at)) }));
        }
        (self.columns, self.words) = (columns, words.into());
    }

    fn with_digest(self) -> Self {
        let mut hasher = DefaultHasher::new();
        for it in self.tasks.iter() {
            (&it.id, it.status as u8, it.score, it.changed, &it.reason, &it.commit, &it.pull).hash(&mut hasher);
            (&it.item.title, &it.item.description, &it.item.after, &it.item.assigned).hash(&mut hasher);
        }
        for it in self.agents.iter() {
            (&it.name, it.completed, it.failed, it.last_seen, &it.dir, it.proposals.len()).hash(&mut hasher);
        }
        (self.landed.len(), self.bottles.len(), &self.problems).hash(&mut hasher);
        Self { digest: hasher.finish(), ..self }
    }
}

impl Painter {
    /// If the fleet cannot be read, it stays as it was `before`, with the reason.
    pub async fn paint(&mut self, options: &Options, before: &Picture, thorough: bool) -> Picture {
        let painted = match &options.fleet {
            Ok(fleet) => self.paint_afresh(fleet, options, before, thorough).await.map_err(|why| why.one_line()),
            Err(why) => Err(why.replace("\nhint: ", "; ")),
        };
        let mut picture = painted.unwrap_or_else(|why| Picture { problems: vec![why], ..before.clone() });
        picture.problems.iter_mut().for_each(|problem| *problem = options.scanner.redact(problem).into());
        picture.with_digest()
    }

    async fn paint_afresh(
        &mut self,
        fleet: &Fleet,
        options: &Options,
        before: &Picture,
        thorough: bool,
    ) -> Result<Picture> {
        fleet.forget_failures().await;
        let mut survey = fleet.survey_with_pulls().await?;
        let landed = self.chronicle.read(fleet, &survey).await?;
        let bottles = async {
            let post = if let Some(post) = &self.post { post } else { self.post.insert(fleet.post_office().await?) };
            post.as_last_fetched().await
        };
        let bottles = bottles.await.map_err(|why| survey.problems.push(why.one_line())).unwrap_or_default();
        let last_change = |tasks: &[Task]| tasks.iter().filter_map(|task| task.changed).max();
        let is_busy = last_change(&survey.tasks) != last_change(&before.tasks) && self.quarters.len() < FEW;
        if thorough || is_busy || self.quarters_read.is_none_or(|time| time.elapsed() > QUARTERS_LIFE) {
            let mut homes = options.backend.agents();
            homes.extend(fleet.vessels_at_hand().into_iter().map(|dir| (dir, Vec::new())));
            self.quarters.clear();
            for (dir, names) in homes {
                self.quarters.extend(Quarters::read(fleet, &dir, &names).await);
            }
            self.quarters_read = Some(Instant::now());
        }
        let mut picture = Picture {
            agents: roster(&self.quarters, &survey.tasks, &landed, &bottles).into(),
            tasks: survey.tasks.into(),
            landed: landed.into(),
            bottles: bottles.into(),
            problems: survey.problems,
            taken: Some(Timestamp::now()),
            ..Picture::default()
        };
        picture.arrange();
        Ok(picture)
    }
}

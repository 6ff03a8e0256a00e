//! Where every task stands: the boards and the ledgers, put together.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use agent_forge::{Pull, PullState};
use agent_git::Oid;
use agent_verify::Outcome;
use jiff::Timestamp;
use serde::Serialize;

use crate::lease::{About, Change, Entry, Record, Standing};
use crate::merges::{Merge, MergeStatus, Merges};
use crate::project::Project;
use crate::rewording::{Wording, compare_wording};
use crate::{Board, Error, Fault, Item, Limits, Listing, Progress, Result, Spend, StoredBoard};

/// Where a task stands, by its board, its state and the base branch together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ready,
    Waiting,
    Working,
    Review,
    Done,
    Parked,
}

/// An item of a board, with what the fleet has done about it.
#[derive(Clone, Default, Serialize)]
pub struct Task {
    pub id: String,
    pub status: Status,
    pub score: u32,
    #[serde(flatten)]
    pub item: Item,
    /// Why it waits, is parked, or last failed.
    pub reason: Option<String>,
    pub attempts: u32,
    pub spent: Spend,
    /// Who holds it or last did, and when its state last changed.
    pub agent: Option<String>,
    pub changed: Option<Timestamp>,
    /// Of the lease, while it is held.
    pub expires: Option<Timestamp>,
    pub outcome: Option<Outcome>,
    pub branch: Option<String>,
    /// The tip of its branch.
    pub commit: Option<Oid>,
    pub pull: Option<String>,
    /// Of further work since it was delivered.
    pub rounds: u32,
    /// Who has run `approve` on `commit`.
    pub approved_by: Option<String>,
    /// `commit` could not land, and waits for a round of further work.
    pub is_returned: bool,
    /// Unfinished work that its next holder starts from.
    pub checkpoint: Option<Oid>,
    /// What ended its last attempt, if that was not the task's fault.
    pub fault: Option<Fault>,
    #[serde(skip)]
    pub(crate) on_forge: Option<Box<Pull>>,
    #[serde(skip)]
    pub(crate) stored: Option<Arc<StoredBoard>>,
    #[serde(skip)]
    pub(crate) project: Option<Arc<Project>>,
    #[serde(skip)]
    pub(crate) board: Option<Arc<dyn Board>>,
    #[serde(skip)]
    pub(crate) entry: Option<Arc<Entry>>,
    /// Whether its change is on the base branch.
    #[serde(skip)]
    pub(crate) has_landed: bool,
    /// Whether its change was on the base branch, and a revert or a force-push removed it.
    #[serde(skip)]
    pub(crate) is_reverted: bool,
    #[serde(skip)]
    pub(crate) merge: Option<Merge>,
    /// It is a new task, and `entry` is the state of a finished one with the same id.
    #[serde(skip)]
    pub(crate) is_successor: bool,
    /// No clone can find its line open any more, so its state may be removed.
    #[serde(skip)]
    pub(crate) is_line_closed: bool,
    /// It is finished, and its line is only in a file on disk.
    #[serde(skip)]
    pub(crate) is_line_uncommitted: bool,
    /// Its delivery builds on commits that a force-push took from the base branch.
    #[serde(skip)]
    pub(crate) is_on_purged_history: bool,
    /// Why its delivery may not be what people want any more. No rule lands it then.
    #[serde(skip)]
    pub(crate) doubt: Option<&'static str>,
    /// It gets no further round.
    #[serde(skip)]
    pub(crate) is_left_alone: bool,
}

/// Every task of every board, as of one fetch.
#[derive(Clone, Default)]
pub struct Survey {
    /// In the order of the boards. Tasks that are under way but on no board come last.
    pub tasks: Vec<Task>,
    pub problems: Vec<String>,
    /// Finished tasks that are on no board, and whose state or branch may still have to be removed.
    pub(crate) retired: Vec<Task>,
    /// The files that boards were read from.
    pub(crate) board_files: Vec<String>,
    /// The processes that hold a lease.
    pub(crate) holders: usize,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Task {
    /// As its board alone has it.
    pub fn new(item: Item) -> Self {
        let (status, reason) = match &item.progress {
            Progress::Open => (Status::Ready, None),
            Progress::Done => (Status::Done, None),
            Progress::Other(word) => (Status::Waiting, Some(format!("the board says `{word}`"))),
            Progress::Waiting(reason) => (Status::Waiting, Some(reason.clone())),
        };
        Self { id: item.id.clone(), status, score: item.score(), item, reason, ..Self::default() }
    }

    pub(crate) fn record(&self) -> Option<&Record> {
        self.entry.as_ref().filter(|_| !self.is_successor)?.record.as_ref().ok()
    }

    /// Whether its line still asks for what was delivered, so that landing the delivery may tick it.
    pub(crate) fn has_delivered_words(&self) -> bool {
        self.stored.is_none()
            || self.record().is_some_and(|it| compare_wording(&it.about, &self.item) != Wording::Different)
    }

    /// Makes it a new task whose first claim replaces `entry`, the state of a finished one under `id`.
    pub(crate) fn succeed(&mut self, id: &str, entry: &Arc<Entry>) {
        self.id = id.to_owned();
        self.entry = Some(entry.clone());
        self.is_successor = true;
    }

    /// Parks it if `status` says that its change has left the base branch.
    pub(crate) fn mark_lost(&mut self, status: MergeStatus) {
        let Some(loss) = status.describe_loss() else { return };
        let hint = if self.item.is_done() {
            "untick it to have it done again"
        } else {
            "`git agent task retry` does it again"
        };
        self.is_reverted = true;
        self.status = Status::Parked;
        self.reason = Some(format!("{loss}; {hint}"));
    }

    /// From its state as it was surveyed. `None` drops its ref.
    pub(crate) fn change(&self, record: Option<Record>) -> Change {
        Change { id: self.id.clone(), from: self.entry.as_ref().map(|entry| entry.tip.clone()), record, branch: None }
    }

    pub(crate) fn is_in(&self, project: &Arc<Project>) -> bool {
        self.project.as_ref().is_some_and(|own| Arc::ptr_eq(own, project))
    }

    pub(crate) fn hold_back(&mut self, reason: String) {
        if self.status == Status::Ready {
            (self.status, self.reason) = (Status::Waiting, Some(reason));
        }
    }

    /// For a task that comes after `prerequisite`, whose change was reverted.
    fn wait_for_reverted(&mut self, prerequisite: &str) {
        let problem = format!("it comes after {prerequisite}, whose change was reverted");
        if self.status == Status::Review && self.approved_by.is_none() {
            self.doubt = Some("a task that it comes after was reverted");
            self.reason = Some(format!("{problem}; `git agent approve` lets it land"));
        }
        self.hold_back(format!("{problem}; have that done again, or correct `after:`"));
    }

    /// For a delivery: notices what people have done to its task meanwhile. `checked_out` cannot be pushed to.
    pub(crate) fn weigh(&mut self, checked_out: Option<&str>) {
        let Some(About { board, seal, .. }) =
            self.record().map(|it| it.about.clone()).filter(|_| self.status == Status::Review)
        else {
            return;
        };
        let withdrawn = match &self.board {
            None if crate::board::is_schedule(&board) => None,
            None => (!board.is_empty()).then_some("it is no longer on the board"),
            Some(_) => self.item.is_done().then_some("the board has it ticked, but this delivery is not on the base"),
        };
        // An issue's author is not to hold up what was approved in other words.
        let is_reworded = self.board.is_some() && self.item.issue.is_none() && seal != Some(self.item.digest());
        self.doubt = withdrawn.or(is_reworded.then_some("its words have changed since it was delivered"));
        self.is_left_alone = withdrawn.is_some() && self.approved_by.is_none();
        if let Some(doubt) = self.doubt.filter(|_| self.approved_by.is_none()) {
            self.reason =
                Some(format!("{doubt}; `git agent approve` lets it land, and `git agent task retry` drops it"));
        } else if checked_out.is_some() && self.branch.as_deref() == checked_out {
            (self.is_left_alone, self.reason) =
                (true, Some("it gets no further work while its branch is checked out".into()));
        }
    }

    /// Takes on the state that the ledger has under `id`.
    pub(crate) fn join(&mut self, id: &str, entry: &Arc<Entry>, merges: &Merges, limits: &Limits) {
        (self.id, self.entry) = (id.to_owned(), Some(entry.clone()));
        let record = match &entry.record {
            Ok(record) => record,
            Err(why) => return self.hold_back(why.clone()),
        };
        (self.attempts, self.spent, self.changed) = (record.attempts, record.total(), Some(record.at));
        self.agent = Some(record.agent.clone()).filter(|agent| !agent.is_empty());
        self.reason = self.reason.take().or(record.reason.clone());
        (self.rounds, self.checkpoint) = (record.rounds, record.checkpoint.as_ref().map(|it| it.commit.clone()));
        self.fault.clone_from(&record.fault);
        if let Some(delivery) = &record.delivery {
            self.commit = self.project.as_ref().map(|it| it.origin.head_of(delivery));
            // No gate has seen what a person has pushed since.
            let is_judged = self.commit.as_ref() == Some(&delivery.commit);
            self.outcome = Some(if is_judged { delivery.outcome } else { Outcome::NeedsReview });
            self.is_returned = record.returned.as_ref().is_some_and(|it| Some(&it.commit) == self.commit.as_ref());
            let approval = record.approval.as_ref().filter(|it| Some(&it.commit) == self.commit.as_ref());
            self.approved_by = approval.map(|it| it.by.clone());
            self.branch = (!delivery.withheld).then(|| delivery.branch.clone());
            self.merge = merges.by_commit.get(&delivery.commit).cloned();
        }
        let standing = record.standing(Timestamp::now(), limits);
        match self.merge.as_ref().map(|merge| merge.status) {
            Some(MergeStatus::Merged) => {
                self.has_landed = true;
                self.reason = None;
            }
            Some(status) => return self.mark_lost(status),
            None => self.has_landed = standing == Standing::Landed,
        }
        self.status = match standing {
            _ if self.has_landed => Status::Done,
            // Its change is not on the base, whatever the board says.
            Standing::InReview => Status::Review,
            Standing::Held => Status::Working,
            _ if self.status == Status::Done => Status::Done,
            Standing::Exhausted(why) => {
                self.reason = Some(why);
                Status::Parked
            }
            Standing::Parked => Status::Parked,
            _ => self.status,
        };
        self.expires = (self.status == Status::Working).then_some(record.expires);
    }
}

impl Survey {
    /// One board by itself, as if no task of it had been started.
    pub fn of(listing: Listing) -> Self {
        let mut survey = Self {
            tasks: listing.items.into_iter().map(Task::new).collect(),
            problems: listing.problems,
            ..Self::default()
        };
        survey.relate(&HashMap::new());
        survey
    }

    /// Holds back twins, and tasks that come after others. `departed` has the finished tasks that have left
    /// their boards, by id in lower case.
    pub(crate) fn relate(&mut self, departed: &HashMap<String, MergeStatus>) {
        let mut first = HashMap::<_, usize>::with_capacity(self.tasks.len());
        for at in 0..self.tasks.len() {
            let task = &self.tasks[at];
            let earlier = first.entry((task.id.to_lowercase(), task.project.as_ref().map(Arc::as_ptr))).or_insert(at);
            let other = &self.tasks[*earlier];
            if *earlier == at {
                continue;
            } else if task.item.is_done() || other.item.is_done() && task.item.is_unnamed {
                // The same words again, below a ticked line, ask for the work again.
                *earlier = if task.item.is_done() { *earlier } else { at };
                continue;
            }
            let problem = match task.item.title == other.item.title {
                true => format!(
                    "it repeats {}, and is done once; remove it, or give it an `id:` of its own",
                    other.item.place()
                ),
                false => format!("{} has the id {} too; give it another", other.item.place(), other.id),
            };
            self.problems.push(format!("{}: {problem}", task.item.place()));
            let (project, twin) = (task.project.clone(), Task::new(task.item.clone()));
            self.tasks[at] = Task { project, status: Status::Waiting, reason: Some(problem), ..twin };
        }
        if self.tasks.iter().any(|task| !task.item.after.is_empty()) {
            self.order(&first, departed);
        }
    }

    fn order(
        &mut self,
        first: &HashMap<(String, Option<*const Project>), usize>,
        departed: &HashMap<String, MergeStatus>,
    ) {
        let mut anywhere = HashMap::<_, usize>::new();
        for at in first.values() {
            for id in [&self.tasks[*at].id, &self.tasks[*at].item.id] {
                anywhere.entry(id.to_lowercase()).and_modify(|known| *known = (*known).min(*at)).or_insert(*at);
            }
        }
        let mut parts = HashMap::<_, Vec<_>>::new();
        for (id, at) in &anywhere {
            whole_of(id).into_iter().for_each(|whole| parts.entry(whole).or_default().push(*at));
        }
        let mut needs = vec![Vec::new(); self.tasks.len()];
        for (at, needed) in needs.iter_mut().enumerate() {
            let task = &self.tasks[at];
            let mut unknown = None;
            let mut reverted = None;
            let is_unstarted = matches!(task.status, Status::Ready | Status::Waiting);
            for id in task.item.after.iter().filter(|_| is_unstarted || task.status == Status::Review) {
                let key = (id.to_lowercase(), task.project.as_ref().map(Arc::as_ptr));
                let own_parts = parts.get(&*key.0).into_iter().flatten();
                let own_parts = own_parts.filter(|_| whole_of(&task.id.to_lowercase()) != Some(&key.0));
                let others: Vec<_> = first.get(&key).or(anywhere.get(&key.0)).into_iter().chain(own_parts).collect();
                let departure = departed.get(&key.0).filter(|_| others.is_empty());
                if departure.is_some_and(|status| *status != MergeStatus::Merged)
                    || others.iter().any(|other| self.tasks[**other].is_reverted)
                {
                    reverted = Some(id.clone());
                }
                if is_unstarted && others.is_empty() && departure.is_none() {
                    unknown = Some(format!("it comes after {id}, and no task has that id; correct `after:`"));
                }
                let is_needed = |other: &usize| is_unstarted && self.tasks[*other].status != Status::Done;
                needed.extend(others.into_iter().copied().filter(is_needed));
            }
            needed.sort_unstable();
            self.problems.extend(unknown.iter().map(|problem| format!("{}: {problem}", task.item.place())));
            unknown.into_iter().for_each(|problem| self.tasks[at].hold_back(problem));
            if let Some(id) = reverted {
                self.tasks[at].wait_for_reverted(&id);
            }
        }
        for cycle in cycles(&needs) {
            let ids: Vec<_> =
                cycle.iter().take(20).chain(cycle.first()).map(|at| self.tasks[*at].id.as_str()).collect();
            let problem =
                format!("these tasks wait for each other in a cycle: {}; remove one `after:`", ids.join(" → "));
            self.problems.push(format!("{}: {problem}", self.tasks[cycle[0]].item.place()));
            cycle.into_iter().for_each(|at| self.tasks[at].hold_back(problem.clone()));
        }
        for (at, needed) in needs.iter().enumerate().filter(|(_, needed)| !needed.is_empty()) {
            let others: Vec<_> = needed.iter().map(|other| self.tasks[*other].id.as_str()).collect();
            let reason = format!("it waits for {} to be on the base branch", others.join(", "));
            self.tasks[at].hold_back(reason);
        }
    }

    /// The task with this id, or the only one whose id starts so.
    pub fn find(&self, id: &str) -> Result<&Task> {
        let id = id.to_lowercase();
        let exact = self.tasks.iter().filter(|task| [&task.id, &task.item.id].iter().any(|it| it.to_lowercase() == id));
        let starting: Vec<_> = self.tasks.iter().filter(|task| task.id.to_lowercase().starts_with(&id)).collect();
        match (exact.min_by_key(|task| task.item.is_done()), &starting[..]) {
            (Some(task), _) | (None, &[task]) => Ok(task),
            (None, []) => {
                Err(Error::Usage(format!("there is no task {id}\nhint: `git agent task list` shows the ids")))
            }
            _ => Err(Error::Usage(format!("several tasks start with {id}\nhint: give more of the id"))),
        }
    }

    /// The tasks of `project` that have a state, each once.
    pub(crate) fn recorded(&self, project: &Arc<Project>) -> Vec<(&Task, &Record)> {
        let own = self.tasks.iter().chain(&self.retired).filter(|task| task.is_in(project));
        let mut ids = HashSet::new();
        own.filter_map(|task| Some((task, task.record()?))).filter(|(task, _)| ids.insert(&task.id)).collect()
    }

    /// Keeps each delivery that builds on purged commits from being pushed again or worked on.
    pub(crate) async fn flag_purged_history(&mut self, project: &Arc<Project>) {
        let origin = &project.origin;
        let Ok(tip) = origin.tip() else { return };
        for task in self.tasks.iter_mut().filter(|task| task.is_in(project) && !task.has_landed) {
            let Some(delivery) = task.record().and_then(|record| record.delivery.as_ref()) else { continue };
            if !origin.is_on_purged_history(delivery, &tip).await {
                continue;
            }
            if task.status == Status::Review {
                task.reason = origin.misfit(delivery, &tip).await;
            }
            task.is_on_purged_history = true;
            task.is_left_alone = true;
        }
    }

    /// How many tasks there are of each status.
    pub fn count(tasks: &[Task]) -> BTreeMap<Status, usize> {
        let mut counts = BTreeMap::new();
        tasks.iter().for_each(|task| *counts.entry(task.status).or_default() += 1);
        counts
    }

    /// Adds what the forge knows of the tasks in review. Returns whether one was asked.
    pub(crate) async fn ask_forge(&mut self, project: &Arc<Project>) -> Result<bool> {
        let asked = self.tasks.iter().enumerate().filter(|(_, it)| it.status == Status::Review && it.is_in(project));
        let (places, deliveries): (Vec<_>, Vec<_>) =
            asked.filter_map(|(at, task)| Some((at, task.record()?.delivery.as_ref()?))).unzip();
        let Some(pulls) = project.pulls(&deliveries).await? else { return Ok(false) };
        for (at, pull) in places.into_iter().zip(pulls) {
            let (task, Some(pull)) = (&mut self.tasks[at], pull) else { continue };
            match pull.state {
                PullState::Open => {}
                PullState::Merged if pull.base == project.origin.base => {
                    let hint = "`git agent task retry` starts afresh";
                    task.reason = Some(format!("{} was merged, but {} lacks its change; {hint}", pull.url, pull.base));
                }
                PullState::Merged => {
                    task.reason = Some(format!("it was merged into {}, and is not on the base branch yet", pull.base))
                }
                PullState::Closed => {
                    (task.status, task.reason) = (Status::Parked, Some(format!("{} was closed", pull.url)))
                }
            }
            (task.pull, task.on_forge) = (Some(pull.url.clone()), Some(Box::new(pull)));
        }
        Ok(true)
    }
}

/// Before its id, it names the branch on which the split of a task is offered.
pub(crate) const SPLIT: &str = "git-agent/split-";

/// The id of part `number` of a task that was split. What came after the task comes after its parts.
pub(crate) fn part_of(id: &str, number: usize) -> String {
    format!("{id}-part{number}")
}

fn whole_of(id: &str) -> Option<&str> {
    id.rsplit_once("-part").filter(|(_, number)| number.parse::<usize>().is_ok()).map(|(whole, _)| whole)
}

/// Cycles that share no node, at least one in each knot.
fn cycles(needs: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let (mut found, mut depth_of, mut visited) = (Vec::new(), vec![None; needs.len()], vec![false; needs.len()]);
    for start in 0..needs.len() {
        let (mut path, mut reported) = (vec![(start, 0)], 0);
        while let Some(&(node, next)) = path.last().filter(|_| path.len() > 1 || path[0].1 > 0 || !visited[start]) {
            let depth = path.len() - 1;
            (visited[node], depth_of[node], path[depth].1) = (true, Some(depth), next + 1);
            match needs[node].get(next).map(|other| (*other, depth_of[*other])) {
                Some((_, Some(from))) if from >= reported => {
                    found.push(path[from..].iter().map(|(node, _)| *node).collect());
                    reported = path.len();
                }
                Some((other, _)) if !visited[other] => path.push((other, 0)),
                Some(_) => {}
                None => (depth_of[node], reported, _) = (None, reported.min(depth), path.pop()),
            }
        }
    }
    found
}

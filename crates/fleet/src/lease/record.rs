//! The state of one task, and each step from one state to the next. It knows nothing of git, and reads no clock.

use std::ops::Add;
use std::time::Duration;

use agent_git::Oid;
use agent_verify::Outcome;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ProofSummary;
use crate::{Fault, Stage};

const VERSION: u32 = 1;
/// After this many states, the chain of commits starts again, so that a task that keeps waiting does not grow it for ever.
const MAX_CHAIN_LENGTH: u32 = 500;
const STOPPED: &str = " stopped it";
/// A lease is taken over only a quarter of its length after its end, since clocks differ; and no later than this.
const LONGEST_GRACE: Duration = Duration::from_secs(120);
/// Whoever lands a task has this long to end its pull request, before others remove the branch.
const FAREWELL: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Claimed,
    Renewed,
    Checkpointed,
    Delivered,
    Approved,
    Returned,
    Landed,
    #[default]
    Released,
    Parked,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub version: u32,
    pub state: State,
    /// Makes each commit one of a kind. Pushing a commit that is there already succeeds.
    pub nonce: String,
    pub at: Timestamp,
    /// Of its first claim.
    pub started: Option<Timestamp>,
    /// The same from a claim until the next one.
    pub lease: String,
    /// The process, and the agent that it works as.
    pub holder: String,
    pub agent: String,
    pub expires: Timestamp,
    pub attempts: u32,
    pub spent: Spend,
    /// Before it was last retried. No limit counts this.
    pub forgiven: Spend,
    #[serde(flatten)]
    pub about: About,
    pub reason: Option<String>,
    pub checkpoint: Option<Checkpoint>,
    pub delivery: Option<Delivered>,
    /// Of further work since the first delivery.
    pub rounds: u32,
    /// The keys of the comments and of the red CI runs that those rounds have dealt with.
    pub answered: Vec<String>,
    pub approval: Option<Approval>,
    pub returned: Option<Returned>,
    /// Its board has been told that it has landed.
    pub ticked: bool,
    /// A run has seen its line ticked in a file that is not committed.
    pub is_ticked_on_disk: bool,
    /// It has landed, and its agent's career does not say so yet.
    pub uncredited: bool,
    /// A commit of the base branch that had its change.
    pub landed_at: Option<Oid>,
    /// What ended its last attempt, if that was not the task's fault.
    pub fault: Option<Fault>,
    /// The attempts that failed only in gates which fail on the base too.
    pub base_failure_count: u32,
    /// The number of states before this one.
    pub sequence: u32,
    /// Its commit does not have the previous state as a parent.
    #[serde(skip)]
    pub starts_chain: bool,
}

/// What it takes to name the task, and to know it again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct About {
    pub title: String,
    /// Empty for a task that is on no board.
    pub board: String,
    /// The board as it was at the claim. Set only if the task's id follows from its words.
    pub mark: Option<String>,
    /// The id that it has on the board since it was reworded.
    pub alias: Option<String>,
    /// A digest of its words as they were at the claim.
    pub seal: Option<String>,
    /// For a board in files: its repository, that repository's commit at the claim, and the checkout that read it.
    pub board_source: Option<String>,
    pub board_commit: Option<Oid>,
    pub checkout_id: Option<String>,
    /// The ticked lines that had the same id at the claim.
    pub done_count: usize,
}

/// Unfinished work, for whoever holds the task next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub commit: Oid,
    pub parents: Vec<Oid>,
    pub note: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub commit: Oid,
    pub by: String,
}

/// Why `commit` could not land.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Returned {
    pub commit: Oid,
    pub failure: String,
    pub pull: Option<u64>,
}

/// A comment for the pull request. Anyone can post it if it is missing there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub key: String,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delivered {
    /// The agent's last. The branch may have a person's commits on top.
    pub commit: Oid,
    /// The commit of the base branch that it was judged against.
    pub base: Oid,
    /// The name of that base branch.
    pub onto: String,
    pub branch: String,
    pub outcome: Outcome,
    /// Of the first delivery: its session, its time, and the stage that its agent had.
    pub session: String,
    pub at: Timestamp,
    pub stage: Stage,
    pub reply: Option<Reply>,
    /// It changes CI files, so it gets no branch before a person approves it.
    pub withheld: bool,
    /// Of the pull request.
    pub description: String,
    /// Of `commit`. Records that 0.1.0 wrote have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof_table: Option<ProofSummary>,
}

/// What a task has cost. Money counts only where a price is known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// As far as prices are known.
    pub usd: f64,
    pub tokens: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub lease: Duration,
    pub attempts: u32,
    pub rounds: u32,
    /// For one task, over all of its attempts.
    pub spend: Spend,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Standing {
    Free,
    Held,
    /// It is to be parked, for this reason.
    Exhausted(String),
    InReview,
    Landed,
    Parked,
}

/// Whether an attempt that ended without a delivery counts against the task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blame {
    Task,
    Circumstances,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(20 * 60),
            attempts: 3,
            rounds: 5,
            spend: Spend { usd: 10.0, tokens: 20_000_000 },
        }
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { usd: self.usd + other.usd, tokens: self.tokens.saturating_add(other.tokens) }
    }
}

impl From<agent_core::Usage> for Spend {
    fn from(usage: agent_core::Usage) -> Self {
        Self { usd: usage.cost_usd.unwrap_or_default(), tokens: usage.total_tokens() }
    }
}

impl Limits {
    /// The limit that `spent` has reached.
    pub(crate) fn reached_by(&self, spent: Spend) -> Option<String> {
        let (Spend { usd, tokens }, hint) = (self.spend, "which is the limit for one task");
        match spent {
            _ if spent.usd > 0.0 && spent.usd >= usd => Some(format!("it has cost ${usd}, {hint} (task_budget_usd)")),
            _ if spent.tokens >= tokens => Some(format!("it has used {tokens} tokens, {hint} (task_budget_tokens)")),
            _ => None,
        }
    }
}

pub(crate) fn nonce() -> String {
    // The seed of the quick generator follows from the time and the thread, which two processes can share.
    use std::hash::BuildHasher;
    format!("{:016x}", std::hash::RandomState::new().hash_one(std::process::id()))
}

impl Record {
    /// From the message of a state commit.
    pub fn parse(message: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let json = message.split_once("\n\n").map_or("", |(_, json)| json);
        match serde_json::from_str(json).map(|it: Versioned| it.version) {
            Ok(VERSION) => serde_json::from_str(json)
                .map_err(|why| why.to_string())
                .and_then(Self::checked)
                .map_err(|why| format!("its state cannot be read ({why}); `git agent task retry` starts it afresh")),
            Ok(other) => Err(format!("its state has format {other}, and this git-agent knows {VERSION}; upgrade it")),
            Err(_) => Err("its state was not written by git-agent; `git agent task retry` starts it afresh".into()),
        }
    }

    /// Its branch is pushed to and deleted, so it must not name any other.
    fn checked(self) -> Result<Self, String> {
        match self.delivery.as_ref().filter(|it| !it.branch.starts_with("task/")) {
            Some(delivery) => Err(format!("{:?} is no task's branch", delivery.branch)),
            None => Ok(self),
        }
    }

    /// The commits that travel with the state, as its parents, so that anyone can go on from them.
    pub fn cargo(&self) -> impl Iterator<Item = Oid> {
        let commits = [self.delivery.as_ref().map(|it| &it.commit), self.checkpoint.as_ref().map(|it| &it.commit)];
        commits.into_iter().flatten().cloned()
    }

    pub fn message(&self, id: &str) -> String {
        let json = serde_json::to_string_pretty(self).expect("it has only text keys");
        format!("{} {id}\n\n{json}\n", format!("{:?}", self.state).to_lowercase())
    }

    pub fn total(&self) -> Spend {
        self.spent + self.forgiven
    }

    pub fn is_claimed(&self) -> bool {
        matches!(self.state, State::Claimed | State::Renewed | State::Checkpointed)
    }

    /// Whether anyone else may step in. Safety does not rest on this, but on the compare-and-swap.
    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        let length = self.expires.duration_since(self.at).unsigned_abs();
        length.is_zero()
            || now.duration_since(self.expires).as_secs_f64() > (length / 4).min(LONGEST_GRACE).as_secs_f64()
    }

    pub fn standing(&self, now: Timestamp, limits: &Limits) -> Standing {
        match self.state {
            State::Landed => Standing::Landed,
            State::Parked => Standing::Parked,
            _ if self.is_claimed() && !self.has_lapsed(now) => Standing::Held,
            _ if self.delivery.is_some() => Standing::InReview,
            _ => self.exhaustion(limits).map_or(Standing::Free, Standing::Exhausted),
        }
    }

    fn exhaustion(&self, limits: &Limits) -> Option<String> {
        let last = self.reason.as_deref().filter(|_| !self.is_claimed()).unwrap_or("its worker stopped without a word");
        let tried = (self.attempts >= limits.attempts)
            .then(|| format!("{} of {0} attempts failed. The last: {last}", self.attempts));
        tried.or_else(|| limits.reached_by(self.spent))
    }

    /// The next record, which nobody holds.
    pub fn then(&self, state: State, now: Timestamp) -> Self {
        let sequence = self.sequence.wrapping_add(1);
        let starts_chain = sequence.is_multiple_of(MAX_CHAIN_LENGTH);
        Self { version: VERSION, state, nonce: nonce(), at: now, expires: now, sequence, starts_chain, ..self.clone() }
    }

    fn held(self, limits: &Limits) -> Self {
        Self { expires: self.at.checked_add(limits.lease).unwrap_or(Timestamp::MAX), ..self }
    }

    /// `None` unless it is free. A task without a record starts from the default one.
    pub fn claim(&self, about: About, [holder, agent]: [&str; 2], now: Timestamp, limits: &Limits) -> Option<Self> {
        let (holder, agent, attempts) = (holder.to_owned(), agent.to_owned(), self.attempts.saturating_add(1));
        let started = self.started.or(Some(now));
        let claimed =
            Self { lease: nonce(), holder, agent, attempts, about, started, ..self.then(State::Claimed, now) };
        (self.standing(now, limits) == Standing::Free).then(|| claimed.held(limits))
    }

    /// A claim for one more round on a delivery. `None` unless it is in review.
    pub fn revise(&self, holder: &str, now: Timestamp, limits: &Limits) -> Option<Self> {
        let (holder, rounds) = (holder.to_owned(), self.rounds.saturating_add(1));
        let claimed = Self { lease: nonce(), holder, rounds, ..self.then(State::Claimed, now) };
        (self.standing(now, limits) == Standing::InReview && self.last_round(limits).is_none())
            .then(|| claimed.held(limits))
    }

    /// Why there may be no further round, if there may not.
    pub fn last_round(&self, limits: &Limits) -> Option<String> {
        let used = || format!("it has had {} rounds of further work, which is the limit (max_rounds)", self.rounds);
        (self.rounds >= limits.rounds).then(used).or_else(|| limits.reached_by(self.spent))
    }

    pub fn renew(&self, spent: Spend, now: Timestamp, limits: &Limits) -> Self {
        Self { spent, ..self.then(State::Renewed, now) }.held(limits)
    }

    /// It stays held, so that nobody else opens the pull request meanwhile.
    pub fn deliver(&self, delivery: Delivered, spent: Spend, now: Timestamp, limits: &Limits) -> Self {
        let delivered = Self { delivery: Some(delivery), spent, ..self.then(State::Delivered, now) };
        Self { reason: None, checkpoint: None, returned: None, fault: None, ..delivered }.held(limits)
    }

    pub fn approve(&self, approval: Approval, now: Timestamp) -> Self {
        let delivery = self.delivery.clone().map(|it| Delivered { withheld: false, ..it });
        Self { approval: Some(approval), delivery, returned: None, reason: None, ..self.then(State::Approved, now) }
    }

    pub fn send_back(&self, returned: Returned, reason: String, now: Timestamp) -> Self {
        Self { returned: Some(returned), reason: Some(reason), ..self.then(State::Returned, now) }
    }

    /// Held again, in order to restore its branch or pull request.
    pub fn restore(&self, holder: &str, now: Timestamp, limits: &Limits) -> Self {
        Self { lease: nonce(), holder: holder.to_owned(), ..self.then(State::Delivered, now) }.held(limits)
    }

    /// Parks it if that was its last attempt.
    pub fn release(&self, reason: String, blame: Blame, spent: Spend, now: Timestamp, limits: &Limits) -> Self {
        let released = Self { reason: Some(reason), spent, fault: None, ..self.then(State::Released, now) };
        let spared = u32::from(blame == Blame::Circumstances);
        if self.delivery.is_some() {
            return Self { rounds: self.rounds.saturating_sub(spared), ..released };
        }
        let released = Self { attempts: self.attempts.saturating_sub(spared), ..released };
        released.exhaustion(limits).map_or(released.clone(), |why| released.park(why, now))
    }

    pub fn park(&self, reason: String, now: Timestamp) -> Self {
        Self { reason: Some(reason), ..self.then(State::Parked, now) }
    }

    /// An attempt that a person ends has not failed.
    pub fn stop(&self, by: &str, now: Timestamp) -> Self {
        let attempts = self.attempts.saturating_sub((self.is_claimed() && self.delivery.is_none()).into());
        Self { attempts, ..self.park(format!("{by}{STOPPED}"), now) }
    }

    pub fn is_stopped(&self) -> bool {
        self.state == State::Parked && self.reason.as_ref().is_some_and(|it| it.ends_with(STOPPED))
    }

    /// Whether a person has just retried it.
    pub fn is_retried(&self) -> bool {
        self.state == State::Released && self.reason.is_none()
    }

    /// `landed_at` is a commit of the base branch that has its change.
    pub fn land(&self, landed_at: Option<Oid>, now: Timestamp) -> Self {
        let delivery = self.delivery.clone().map(|it| Delivered { description: String::new(), reply: None, ..it });
        let (reason, checkpoint, returned, answered) = Default::default();
        let landed = Self { delivery, reason, checkpoint, returned, answered, ..self.then(State::Landed, now) };
        Self { landed_at, fault: None, uncredited: true, expires: now.checked_add(FAREWELL).unwrap_or(now), ..landed }
    }

    /// It is done, though nothing had to change.
    pub fn rest(&self, spent: Spend, now: Timestamp) -> Self {
        Self { spent, reason: None, checkpoint: None, ticked: true, ..self.then(State::Landed, now) }
    }

    /// With the id that the task has on its board now.
    pub fn known_as(mut self, task: &crate::Task) -> Self {
        self.about.alias = Some(task.item.id.clone()).filter(|id| !id.eq_ignore_ascii_case(&task.id));
        self
    }

    /// From now on its delivery counts for the words that the task has on its board now.
    pub fn adopt_words(self, task: &crate::Task) -> Self {
        let mut record = self.known_as(task);
        if let Some(project) = task.project.as_ref().filter(|_| task.stored.is_some()) {
            record.about.title = project.format_title(&task.item);
            record.about.seal = Some(task.item.digest());
        }
        record
    }

    /// In review again, with its rounds and its budget as new.
    pub fn reopen(&self, now: Timestamp) -> Self {
        Self {
            rounds: 0,
            spent: Spend::default(),
            forgiven: self.total(),
            reason: None,
            fault: None,
            ..self.then(State::Released, now)
        }
    }

    /// As if it had never been tried. A holder loses it.
    pub fn retry(&self, now: Timestamp) -> Self {
        Self {
            about: About { alias: None, ..self.about.clone() },
            forgiven: self.total(),
            sequence: self.sequence.wrapping_add(1),
            ..Self::default().then(State::Released, now)
        }
    }
}

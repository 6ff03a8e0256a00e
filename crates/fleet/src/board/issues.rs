//! A project's issues as a board: those for which someone with write access has set the label or made the mention.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_forge::{Forge, Issue, Remark, Request, Summons};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

use super::{Board, Item, Listing, Priority, Progress};
use crate::lease::{Entries, Record, nonce};
use crate::project::Project;
use crate::{Result, Worked};
use agent_core::markup::{code, quote};

/// A list of the issues serves for this long, or for ten times what it took to get.
const FRESH_FOR: Duration = Duration::from_secs(5);
const QUESTION: &str = "question-";
/// Of the comments that the model is given: the last so many, and so many bytes of each.
const MOST_REMARKS: usize = 10;
const LONGEST_REMARK: usize = 3_000;
const LONGEST_BODY: usize = 66_000;

pub(crate) struct IssueBoard {
    project: Arc<Project>,
    summons: Summons,
    /// The user has named it, so it is an error if there are no issues to read.
    is_needed: bool,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    stale_at: Option<Instant>,
    issues: BTreeMap<u64, Read>,
}

struct Read {
    issue: Issue,
    request: Option<Request>,
    /// The lease on its task at the time. When that changes, so may have the issue.
    lease: Option<LeaseSummary>,
}

#[derive(PartialEq)]
struct LeaseSummary {
    id: String,
    is_claimed: bool,
    is_issue_closed: bool,
}

fn id_of(number: u64) -> String {
    format!("issue-{number}")
}

fn record_of(entries: &Entries, number: u64) -> Option<&Record> {
    entries.get(&id_of(number))?.record.as_ref().ok()
}

impl IssueBoard {
    pub fn new(project: Arc<Project>, summons: Summons, is_needed: bool) -> Self {
        Self { project, summons, is_needed, known: Mutex::default() }
    }

    async fn listing(&self) -> Result<Listing> {
        let forge =
            if self.is_needed { Some(self.project.needed_forge().await?) } else { self.project.forge().await? };
        let Some(forge) = forge else { return Ok(Listing::default()) };
        let (mut known, entries) = (self.known.lock().await, self.project.entries().await?);
        let lease_on = |number| {
            let record = record_of(&entries, number)?;
            Some(LeaseSummary {
                id: record.lease.clone(),
                is_claimed: record.is_claimed(),
                is_issue_closed: record.ticked,
            })
        };
        let mut current = Vec::new();
        if known.stale_at.is_none_or(|time| Instant::now() > time) {
            let began = Instant::now();
            current = match forge.summoning(&self.summons).await {
                Err(why) if why.is_unavailable() && !self.is_needed => Vec::new(),
                found => found?,
            };
            known.issues.retain(|number, _| current.iter().any(|issue| issue.number == *number));
            known.stale_at = Some(Instant::now() + FRESH_FOR.max(began.elapsed() * 10));
        } else {
            for (number, _) in known.issues.iter().filter(|(number, read)| read.lease != lease_on(**number)) {
                current.push(forge.issue(*number).await?);
            }
        }
        for issue in current {
            let lease = lease_on(issue.number);
            if !known.issues.get(&issue.number).is_some_and(|read| read.issue == issue && read.lease == lease) {
                let request = forge.request(&issue, &self.summons).await.inspect_err(|_| known.stale_at = None)?;
                known.issues.insert(issue.number, Read { issue, request, lease });
            }
        }
        let item = |read: &Read| Some(self.item(&read.issue, read.request.as_ref()?, &entries));
        Ok(Listing { items: known.issues.values().filter_map(item).collect(), ..Listing::default() })
    }

    fn item(&self, issue: &Issue, request: &Request, entries: &Entries) -> Item {
        let seal = Some(agent_secrets::fingerprint(format!("{}\n{}", request.title, request.text)));
        let bare = Item {
            reopened_at: request.reopened_at,
            id: id_of(issue.number),
            board: issue.url.clone(),
            issue: Some(issue.number),
            ..Item::default()
        };
        if request.is_in_doubt && record_of(entries, issue.number).is_none_or(|record| record.about.seal != seal) {
            let Summons { label, mention } = &self.summons;
            let why = format!(
                "it may have changed since it was approved; read it, then mention {mention} or set the label {label} again"
            );
            return Item { title: format!("Issue #{}", issue.number), progress: Progress::Waiting(why), ..bare };
        }
        let is_question = |it: &Remark| it.is_ours && it.key.starts_with(QUESTION);
        let talk: Vec<_> = request.thread.iter().filter(|it| !it.is_ours || is_question(it)).collect();
        let cut = |text: &str, length| text[..text.floor_char_boundary(length)].to_owned();
        let said = |it: &&Remark| {
            let who = if it.is_ours { "You asked".into() } else { format!("{} commented", it.author) };
            format!("\n\n{who}: {}", cut(&it.text, LONGEST_REMARK))
        };
        let remarks: String = talk[talk.len().saturating_sub(MOST_REMARKS)..].iter().map(said).collect();
        let waits = talk.last().is_some_and(|it| is_question(it));
        Item {
            title: request.title.clone(),
            description: (cut(&request.text, LONGEST_BODY) + &remarks).trim().to_owned(),
            progress: if waits {
                Progress::Waiting(format!("it waits for an answer at {}", issue.url))
            } else {
                Progress::Open
            },
            priority: issue.labels.iter().find_map(|label| Priority::of_heading(label)),
            seal,
            ..bare
        }
    }

    async fn forge(&self) -> Result<&Forge> {
        self.known.lock().await.stale_at = None;
        self.project.needed_forge().await
    }

    async fn report(&self, worked: &Worked) -> Result<()> {
        let Some(number) = worked.id.strip_prefix("issue-").and_then(|it| it.parse().ok()) else { return Ok(()) };
        let (agent, reason) = (code(&worked.agent), quote(worked.reason.as_deref().unwrap_or_default()));
        let text = match (&worked.pull, &worked.branch) {
            _ if worked.parked => {
                format!("{agent} has stopped. `git agent task retry {}` starts afresh.\n\n{reason}", worked.id)
            }
            _ if worked.round > 0 || !worked.outcome.is_delivered() => return Ok(()),
            (Some(pull), _) => format!("{agent} has opened {pull} ({}).", worked.outcome),
            (_, Some(branch)) => format!("{agent} has pushed {} ({}).", code(branch), worked.outcome),
            _ => format!("{agent} has finished, and waits for `git agent approve {}`.\n\n{reason}", worked.id),
        };
        Ok(self.forge().await?.comment(number, &nonce(), &text).await?)
    }
}

impl Board for IssueBoard {
    fn name(&self) -> String {
        format!("the issues of {}", self.project.name)
    }

    fn read(&self) -> BoxFuture<'_, Result<Arc<Listing>>> {
        async { self.listing().await.map(Arc::new) }.boxed()
    }

    fn worked<'b>(&'b self, result: &'b Worked) -> BoxFuture<'b, ()> {
        // The pull request names the issue too, so the report is not missed.
        self.report(result).map(drop).boxed()
    }

    fn landed<'b>(&'b self, item: &'b Item) -> BoxFuture<'b, Result<()>> {
        async { Ok(self.forge().await?.close_issue(item.issue.unwrap_or_default()).await?) }.boxed()
    }

    fn takes_questions(&self) -> bool {
        true
    }

    fn ask<'b>(&'b self, item: &'b Item, question: &'b str) -> BoxFuture<'b, Result<()>> {
        let text = format!("{}\nThe work goes on once someone with write access has answered.", quote(question));
        let key = format!("{QUESTION}{}", nonce());
        async move { Ok(self.forge().await?.comment(item.issue.unwrap_or_default(), &key, &text).await?) }.boxed()
    }
}

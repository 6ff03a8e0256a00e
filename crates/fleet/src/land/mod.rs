//! The merge queue. Deliveries are stacked on the tip, the gates run once on all of them, and the base branch moves by
//! compare-and-swap, so any number of processes may land at once.

mod approval;
mod queue;
mod stack;
mod ticks;
mod transfer;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use agent_delivery::{MergeCheckResult, MergeVerifier};
use agent_git::Oid;
use agent_sandbox::Host;
use agent_verify::RunContext;
use jiff::Timestamp;
use serde::Serialize;

pub use approval::Approved;
pub use queue::Rule;
pub(crate) use ticks::pending;

use crate::fields::one_line;
use crate::lease::{Returned, Written};
use crate::project::Project;
use crate::{Error, Fleet, Result};
use queue::Candidate;
use stack::Stack;
use transfer::Moved;

/// How often in a row others may be quicker.
const MOST_LOST: u32 = 20;
/// After a red batch the next is half the size, since a culprit wastes the work on all that follows it.
const BATCH: RangeInclusive<usize> = 12..=100;
const LONGEST_FAILURE: usize = 8_000;

/// This is also the JSON that `land --json` prints.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Landing {
    pub landed: Vec<String>,
    /// They are back with their tasks, for a run to repair.
    pub returned: Vec<String>,
    /// For each task in review that has not landed, why.
    pub reasons: BTreeMap<String, String>,
    /// Why the rest could not even be tried.
    pub stopped: Option<String>,
    /// The integration pull request, where the base branch is protected.
    pub pull: Option<String>,
    /// The tip that it last gave the base branch.
    pub commit: Option<Oid>,
}

pub(crate) struct Lander {
    fleet: Arc<Fleet>,
    host: Arc<Host>,
    rule: Rule,
    /// The most deliveries in the next batch.
    batch: usize,
    landing: Landing,
}

/// What a pass leaves to do.
enum Next {
    /// It has landed or returned something, and more may be waiting.
    More,
    /// Another process was quicker.
    Again,
    Nothing,
}

impl Lander {
    pub fn new(fleet: Arc<Fleet>, host: Arc<Host>, rule: Rule) -> Self {
        Self { fleet, host, rule, batch: *BATCH.end(), landing: Landing::default() }
    }

    /// Lands until nothing is left that the rule allows. An error leaves what has landed in the result.
    pub async fn land(mut self) -> (Landing, Result<()>) {
        let result = self.land_all().await;
        (self.landing, result)
    }

    async fn land_all(&mut self) -> Result<()> {
        for project in self.fleet.projects().await {
            let mut lost = 0;
            while !self.fleet.options.cancel.is_cancelled() {
                match self.pass(&project).await? {
                    Next::More => lost = 0,
                    Next::Again if lost < MOST_LOST => lost += 1,
                    Next::Again => {
                        self.landing.stopped =
                            Some(format!("others moved {} first, {lost} times in a row", project.origin.base));
                        break;
                    }
                    Next::Nothing => break,
                }
            }
        }
        Ok(())
    }

    async fn pass(&mut self, project: &Arc<Project>) -> Result<Next> {
        let survey = self.fleet.survey().await?;
        let Ok(tip) = project.origin.tip() else { return Ok(Next::Nothing) };
        let (queue, pending) = (self.queue(project, &survey, &tip).await?, pending(&survey));
        if queue.is_empty() && ticks::tree(&project.origin, &tip, &pending).await?.is_none() {
            return ticks::here(&pending).await.map(|()| Next::Nothing);
        }
        let options = &self.fleet.options;
        let watch = RunContext { events: options.events.within("land"), cancel: options.cancel.clone() };
        options.events.note(format!("setting up {} at {tip:.8}", project.origin.base));
        let mut verifier = MergeVerifier::open(&self.host, &project.origin.repo, &tip, options.evidence, watch).await?;
        let next = async {
            let (stack, has_returned) = self.stack(project, &mut verifier, tip, queue, pending).await?;
            Ok(match self.try_out(&mut verifier, stack).await? {
                Next::Nothing if has_returned && self.landing.stopped.is_none() => Next::More,
                next => next,
            })
        };
        let next = next.await;
        verifier.close().await.map_err(Error::from).and(next)
    }

    /// Lands the longest start of the stack that is green, and returns the delivery that comes next.
    async fn try_out(&mut self, verifier: &mut MergeVerifier, stack: Stack<'_>) -> Result<Next> {
        let (events, all) = (self.fleet.options.events.clone(), stack.layers.len());
        let (mut green, mut red, mut low, mut count) = (None, None, 0, all);
        loop {
            let Some(top) = stack.top(count).await? else { return Ok(Next::Nothing) };
            events.note(match count {
                0 => "running the gates on the ticks".into(),
                _ => format!("running the gates on {count} of {all} in the batch"),
            });
            match verifier.run_gates(&top.tree).await? {
                _ if self.fleet.options.cancel.is_cancelled() => return Ok(Next::Nothing),
                MergeCheckResult::Passed => (low, green) = (count, Some(top)),
                MergeCheckResult::Failed(failure) if count > 0 => red = Some((count, failure)),
                // It adds no fault to a red base, so the culprit comes later.
                MergeCheckResult::Undecided(_) if red.is_some() => low = count,
                MergeCheckResult::Failed(gates) | MergeCheckResult::Undecided(gates) => {
                    let (base, gates) = (&stack.project.origin.base, one_line(&gates, 200));
                    self.landing.stopped =
                        Some(format!("{base} is red by itself, and nothing that waits mends it: {gates}"));
                    return Ok(Next::Nothing);
                }
            }
            match &red {
                Some((high, _)) if high - low > 1 => count = low.midpoint(*high),
                _ => break,
            }
        }
        self.batch = (if red.is_some() { all / 2 } else { self.batch * 2 }).clamp(*BATCH.start(), *BATCH.end());
        match if let Some(top) = &green { self.transfer(&stack, top).await? } else { Moved::Yes } {
            Moved::Yes => {}
            Moved::Overtaken => return Ok(Next::Again),
            Moved::NotYet => return Ok(Next::Nothing),
        }
        if let Some((count, failure)) = red {
            let reason = format!("it fails together with what is on {}", stack.project.origin.base);
            self.send_back(stack.project, &stack.layers[count - 1].candidate, reason, &failure).await?;
        }
        Ok(Next::More)
    }

    async fn send_back(&mut self, project: &Project, it: &Candidate, reason: String, detail: &str) -> Result<()> {
        let failure = project.origin.scanner.redact(&format!("{reason}\n{detail}")).into_owned();
        let failure = failure[..failure.floor_char_boundary(LONGEST_FAILURE)].trim().to_owned();
        let reason = format!("it came back, since {}", one_line(&failure.replacen('\n', ": ", 1), 400));
        let returned = Returned { commit: it.head.clone(), failure, pull: it.pull };
        let record = it.record.send_back(returned, reason.clone(), Timestamp::now());
        if let Written::Done(_) = project.ledger.write(it.task.change(Some(record))).await? {
            self.fleet.options.events.note(format!("{}: {reason}", it.task.id));
            self.landing.returned.push(it.task.id.clone());
            self.landing.reasons.insert(it.task.id.clone(), reason);
        }
        Ok(())
    }
}

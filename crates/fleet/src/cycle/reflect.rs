//! What the work leaves with its agents: lessons, the log of a run, a career, and proposals for people to look at.

use agent_core::one_line;
use agent_memory::Source;
use agent_memory::tasks::{Ended, Run};
use jiff::Timestamp;

use super::worker::Assignment;
use super::{Cycle, Ending, IDLE, Member, Worked};
use crate::Error;
use crate::vessel::{Act, Deed};

/// Of a round's comments, those that become lessons.
const MOST_CORRECTIONS: usize = 5;

impl Assignment {
    /// At once, so that the next task can use it. A comment is a correction if it led to a change.
    pub(super) async fn learn_from(&self, worked: &Worked) {
        let Some(delivery) = worked.delivery.as_ref().filter(|_| self.member.session.remembers()) else { return };
        let remarks = self.concern.iter().filter(|_| delivery.commit.is_some()).flat_map(|it| &it.remarks);
        let corrections = remarks.take(MOST_CORRECTIONS).map(|it| {
            let place = it.place.as_ref().map_or(String::new(), |place| format!(" at {place}"));
            (
                format!("On \"{}\", {} asked{place}: {}", one_line(&worked.title, 120), it.author, it.text),
                Source::Review,
            )
        });
        let texts = Vec::from_iter(delivery.lessons.iter().map(|text| (text.clone(), Source::Gate)).chain(corrections));
        let (session, mut lessons) = (self.session(), Vec::new());
        for (text, source) in texts {
            lessons.push(session.lesson(&text, source).await);
        }
        if !lessons.is_empty() {
            self.member.vessel.learn(&session, &lessons).await;
        }
    }
}

impl Cycle {
    /// Logs the run, for a `member` that has worked on `tasks` since `started`.
    pub(super) async fn log(&self, member: &Member, started: Timestamp, tasks: &[&Worked]) {
        if tasks.is_empty() || !member.vessel.keeps_log() || !member.session.remembers() {
            return;
        }
        let (projects, mut run) =
            (self.fleet.projects().await, Run { agent: member.name.clone(), started, tasks: Vec::new() });
        for it in tasks {
            let project = projects.iter().find(|project| project.name == it.repo).unwrap_or(&self.fleet.home);
            run.tasks.push(Ended {
                id: it.id.clone(),
                title: it.title.clone(),
                project: project.identity.name().await.to_owned(),
                outcome: it.outcome.to_string(),
                is_done: it.outcome.is_delivered(),
                detail: it.pull.as_ref().or(it.branch.as_ref()).or(it.reason.as_ref()).cloned().unwrap_or_default(),
                tokens: it.usage.total_tokens(),
            });
        }
        member.session.heed(member.session.profile.memory.log(&run).await);
    }

    pub(super) async fn offer_proposals(&self, member: &Member) {
        let events = &self.fleet.options.events;
        match member.vessel.offer_proposals().await {
            Ok(places) => places.iter().for_each(|place| events.note(format!("a proposal is waiting: {place}"))),
            Err(why) => events.warn(format!("a proposal stays on this machine: {}", why.one_line())),
        }
    }

    /// Each agent that has done something puts it on its record.
    pub(super) async fn reflect(&mut self, start: usize, started: Timestamp) {
        for (at, member) in self.members.clone().iter().enumerate() {
            let ended = self.report.tasks[start..].iter();
            let own: Vec<_> = ended.filter(|it| it.agent == member.name && !it.is_idle_probe()).collect();
            let done = own.iter().filter(|it| it.outcome.is_delivered()).count();
            let tally = format!("{done} done, {} failed", own.iter().filter(|it| it.outcome == Ending::Failed).count());
            let mut deeds: Vec<_> = own.iter().map(|it| it.deed()).chain(self.deeds[at].drain(..)).collect();
            deeds.extend(
                (!own.is_empty()).then(|| Deed::new(Act::SessionEnd, "self", &format!("Session complete. {tally}."))),
            );
            self.log(member, started, &own).await;
            if deeds.is_empty() {
                continue;
            }
            let subject = if own.is_empty() {
                format!("work of {} has landed", member.name)
            } else {
                format!("{}: {tally}", member.name)
            };
            let saved = member.vessel.save(&member.signer(), &subject, deeds).await;
            let kept = |why: Error| {
                Some(format!("the career of {} is kept for the next run: {}", member.name, why.one_line()))
            };
            saved.unwrap_or_else(kept).into_iter().for_each(|warning| self.say_once(warning));
            self.offer_proposals(member).await;
        }
        if self.report.tasks.len() > start {
            self.fleet.repo().tidy().await;
            let swept = self.sweep(IDLE).await;
            self.heed(swept);
        }
    }
}

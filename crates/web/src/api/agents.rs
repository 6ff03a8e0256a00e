//! The agents, one of them, and a new one.

use std::cmp::Reverse;
use std::sync::{Arc, PoisonError};

use agent_core::{Event, Events};
use agent_fleet::overview::Peer;
use agent_fleet::{Bottle, Status, same_name};
use agent_profile::{Parts, Profile};
use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use serde_json::{Value, json};

use super::tasks::card;
use super::{Answer, Filter, Refusal, Shared, body};
use crate::picture::Picture;
use crate::site::Site;

/// Of each list.
const SHOWN: usize = 20;
const MOST_PARTS: usize = 200;
const LONGEST_LAUNCH: usize = 500;
const BUILTINS: [&str; 6] = ["read", "search", "edit", "write", "cli", "memory"];

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct NewAgent {
    name: String,
    template: String,
    /// Whether it starts on one task at once.
    #[serde(default)]
    run: bool,
}

fn row(now: &Picture, peer: &Peer) -> Value {
    let (mut row, tried) = (json!(peer), peer.completed + peer.failed);
    let working = peer.tasks.iter().filter(|at| now.tasks[**at].status == Status::Working);
    row["working"] = working.take(SHOWN).map(|at| card(now, *at)).collect();
    row["success_rate"] = json!((tried > 0).then(|| peer.completed as f64 / tried as f64));
    row["proposals_waiting"] = peer.proposals.len().into();
    row
}

fn find<'p>(now: &'p Picture, name: &str) -> Result<&'p Peer, Refusal> {
    let found = now.agents.iter().find(|peer| same_name(&peer.name, name));
    found.ok_or_else(|| Refusal::missing(format!("there is no agent {name}")))
}

fn newest<'b>(bottles: impl Iterator<Item = &'b Bottle>) -> Vec<&'b Bottle> {
    let mut bottles = Vec::from_iter(bottles);
    bottles.sort_by_key(|bottle| Reverse(bottle.time));
    bottles.truncate(SHOWN);
    bottles
}

pub(super) async fn list(State(site): Shared) -> Json<Value> {
    let now = site.now();
    let rows = Value::from_iter(now.agents.iter().map(|peer| row(&now, peer)));
    site.redacted(json!({"agents": rows, "bottles": newest(now.bottles.iter())}))
}

pub(super) async fn show(State(site): Shared, Path(name): Path<String>, filter: Query<Filter>) -> Answer {
    let (now, (words, limit)) = (site.now(), Filter::of(filter, SHOWN));
    let peer = find(&now, &name)?;
    let is_it = |name: &String| same_name(name, &peer.name);
    let (mut all, mut tasks) = (row(&now, peer), peer.tasks.clone());
    tasks.sort_by_key(|at| Reverse(now.tasks[*at].changed));
    all["tasks"] = tasks.iter().take(SHOWN).map(|at| card(&now, *at)).collect();
    all["bottles"] = json!(newest(now.bottles.iter().filter(|it| it.from.iter().chain(&it.to).any(is_it))));
    all["proposals"] = json!(peer.proposals);
    all["launch"] = json!(site.launches.lock().unwrap_or_else(PoisonError::into_inner).get(&peer.name));
    all["profile"] = match peer.dir.as_ref().map(|dir| site.options.backend.profile(dir)) {
        Some(Ok(profile)) => describe(&profile, &words, limit),
        Some(Err(why)) => (all["problem"] = why.into(), Value::Null).1,
        None => Value::Null,
    };
    Ok(site.redacted(all))
}

fn describe(profile: &Profile, words: &str, limit: usize) -> Value {
    fn listed<T>(parts: &Parts<T>, about: impl Fn(&T) -> &str) -> Value {
        let row = |it: &agent_profile::Part<T>| json!({"name": it.name, "usable": it.state.is_ok(), "description": it.state.as_ref().map_or_else(|why| &**why, &about)});
        parts.0.iter().take(MOST_PARTS).map(row).collect()
    }
    let knowledge = profile.memory.knowledge().unwrap_or_default();
    let (count, latest) = agent_memory::latest(&knowledge);
    let lessons = match words {
        "" => Vec::from_iter(latest.take(limit)),
        _ => Vec::from_iter(agent_memory::search(&knowledge, words).take(limit)),
    };
    let lesson = |it: &agent_memory::Lesson| json!({"text": it.text, "source": it.source, "project": it.project, "count": it.count(), "at": it.until.or(it.at)});
    json!({
        "description": profile.manifest.description, "role": profile.manifest.role, "model": profile.manifest.model,
        "lessons": count, "memory": Value::from_iter(lessons.iter().map(lesson)),
        "builtins": Value::from_iter(BUILTINS.into_iter().filter(|name| profile.has_builtin(name))),
        "tools": listed(&profile.tools, |it| &it.description), "skills": listed(&profile.skills, |it| &it.description),
    })
}

pub async fn fetch(State(site): Shared, Path(name): Path<String>) -> Answer {
    let Peer { name, dir, .. } = find(&site.now(), &name)?.clone();
    site.change(async move |_, fleet| {
        Ok(fleet.visit(&name, dir.as_deref()).await.map(|()| json!({"fetched": name}))?)
    })
    .await
}

/// Answers once the agent is introduced. Its first task goes on after that.
pub async fn create(State(site): Shared, bytes: Bytes) -> Answer {
    let NewAgent { name, template, run } = body(&bytes)?;
    site.change(async move |steward, _| {
        let (site, backend) = (steward.site.clone(), &steward.site.options.backend);
        let founded = backend.found(&name, &template, Events::new(site.options.scanner.clone(), drop)).await?;
        let (events, address) = (watching(&site, &founded.name), founded.url.clone());
        events.note(format!("created {address}"));
        backend.launch(&address, 0, events.clone()).await?;
        if run {
            drop(site.order(async move |steward| {
                let ended = steward.site.options.backend.launch(&address, 1, events.clone()).await;
                steward.look(true).await;
                ended.map_or_else(|why| events.warn(why), |()| events.note("its first run is over"));
            }));
        }
        Ok(json!(founded))
    })
    .await
}

/// Keeps what happens in the first run of the agent `name`, for its page.
fn watching(site: &Arc<Site>, name: &str) -> Events {
    let (site, name) = (site.clone(), name.to_owned());
    Events::new(site.options.scanner.clone(), move |mut event| {
        while let Event::Inner { event: inner, .. } = event {
            event = *inner;
        }
        match event {
            Event::Request { .. } | Event::SessionStart { .. } | Event::SessionEnd { .. } | Event::StepStart { .. } => {
                return;
            }
            Event::TaskStart { .. } | Event::TaskEnd { .. } => site.stir(),
            _ => {}
        }
        let mut launches = site.launches.lock().unwrap_or_else(PoisonError::into_inner);
        let said = launches.entry(name.clone()).or_default();
        said.drain(..said.len().saturating_sub(LONGEST_LAUNCH));
        said.push(json!(event));
        site.changes.send_replace(());
    })
}

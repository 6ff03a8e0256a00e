//! The board, one task, and what a person can do with it.

use std::sync::Arc;

use agent_core::Events;
use agent_fleet::{Fleet, Item, Priority, Status, Task};
use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::patch::abridge;
use super::{Answer, Filter, Refusal, Shared, body};
use crate::picture::Picture;

const COLUMNS: [Status; 6] =
    [Status::Ready, Status::Waiting, Status::Working, Status::Review, Status::Done, Status::Parked];
const CARDS: usize = 40;
const MOST_RELATED: usize = 50;

#[derive(Deserialize)]
pub struct Place {
    repo: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewTask {
    title: String,
    #[serde(default)]
    description: String,
    priority: Option<String>,
    assigned: Option<String>,
    #[serde(default)]
    after: Vec<String>,
}

#[derive(Deserialize)]
struct Approval {
    commit: String,
}

pub fn card(now: &Picture, at: usize) -> Value {
    let (task, landed) = (&now.tasks[at], now.landing_of(at));
    let Item { title, repo, priority, assigned, after, .. } = &task.item;
    json!({
        "id": task.id, "repo": repo, "title": title, "status": task.status, "priority": priority, "assigned": assigned,
        "after": after, "reason": task.reason, "outcome": task.outcome, "is_returned": task.is_returned,
        "approved_by": task.approved_by.as_ref().or(landed.and_then(|it| it.approved_by.as_ref())),
        "agent": task.agent.as_ref().or(landed.and_then(|it| it.agent.as_ref())),
        "changed": landed.map(|it| it.at).or(task.changed), "spent": landed.map_or(task.spent, |it| it.spent),
        "attempts": landed.map_or(task.attempts, |it| it.attempts),
    })
}

fn find(now: &Picture, Path(id): Path<String>, Query(Place { repo }): Query<Place>) -> Result<usize, Refusal> {
    now.find(&id, repo.as_deref()).ok_or_else(|| Refusal::missing(format!("there is no task {id}")))
}

pub(super) async fn board(State(site): Shared, filter: Query<Filter>) -> Json<Value> {
    let (now, (words, limit)) = (site.now(), Filter::of(filter, CARDS));
    let column = |status| {
        let fits = |at: &&usize| words.split_whitespace().all(|word| now.words[**at].contains(word));
        let found = Vec::from_iter(now.columns.get(&status).into_iter().flatten().filter(fits));
        let cards = Value::from_iter(found.iter().take(limit).map(|at| card(&now, **at)));
        json!({"status": status, "count": found.len(), "tasks": cards})
    };
    site.redacted(json!({"columns": COLUMNS.map(column)}))
}

pub async fn show(State(site): Shared, id: Path<String>, place: Query<Place>) -> Answer {
    let now = site.now();
    let at = find(&now, id, place)?;
    let task = &now.tasks[at];
    let comes_after = |later: &Task, earlier: &Task| {
        later
            .item
            .after
            .iter()
            .any(|id| id.eq_ignore_ascii_case(&earlier.id) || id.eq_ignore_ascii_case(&earlier.item.id))
    };
    let related = |is_related: &dyn Fn(&Task) -> bool| {
        let found = (0..now.tasks.len()).filter(|other| is_related(&now.tasks[*other]));
        Value::from_iter(found.take(MOST_RELATED).map(|other| card(&now, other)))
    };
    let (needs, blocks) = (related(&|other| comes_after(task, other)), related(&|other| comes_after(other, task)));
    let mut sessions = site.options.transcripts.list();
    sessions.retain(|it| it.task.as_ref() == Some(&task.id));
    let sessions =
        Value::from_iter(sessions.iter().map(|it| json!({"id": it.id, "started": it.started, "model": it.model})));
    let (mut all, story) = (json!(task), json!(task.story(now.landing_of(at)).await?));
    let more = [card(&now, at), story, json!({"needs": needs, "blocks": blocks, "sessions": sessions})];
    more.iter().filter_map(Value::as_object).flatten().for_each(|(key, value)| all[key] = value.clone());
    Ok(site.redacted(all))
}

pub async fn diff(State(site): Shared, id: Path<String>, place: Query<Place>) -> Answer {
    let now = site.now();
    let at = find(&now, id, place)?;
    let story = now.tasks[at].story(now.landing_of(at)).await?;
    let patch = now.tasks[at].patch(&story).await?;
    let (patch, is_cut) = abridge(&patch, &site.options.scanner);
    Ok(Json(json!({"commit": story.change, "patch": patch, "is_cut": is_cut})))
}

pub async fn add(State(site): Shared, bytes: Bytes) -> Answer {
    let NewTask { title, description, priority, assigned, after } = body(&bytes)?;
    let priority = priority.map(|word| word.parse::<Priority>()).transpose().map_err(Refusal::wrong)?;
    if title.trim().is_empty() {
        return Err(Refusal::wrong("a task needs a title"));
    } else if let Some(unknown) = after.iter().find(|id| site.now().find(id, None).is_none()) {
        return Err(Refusal::wrong(format!("no task has the id {unknown}\nhint: each card shows its id")));
    }
    let item = Item { title, description, priority, assigned, after, ..Item::default() };
    let add = async move |_, fleet: Arc<Fleet>| {
        // With no remote, no commit can pass edits of the user's to the board.
        let is_edited = fleet.remote().is_none() && !fleet.repo().uncommitted().await.unwrap_or_default().is_empty();
        let added = match fleet.add(item.clone(), true).await {
            Err(_) if is_edited => fleet.add(item, false).await,
            added => added,
        };
        Ok(json!(Task::new(added?.0)))
    };
    let (Json(added), now) = (site.change(add).await?, site.now());
    let known = now.find(added["id"].as_str().unwrap_or_default(), None);
    Ok(site.redacted(known.map_or(added, |at| json!(now.tasks[at]))))
}

/// As of the last look. A write fails if its state has changed since.
fn seen(State(site): &Shared, id: Path<String>, place: Query<Place>) -> Result<Task, Refusal> {
    let now = site.now();
    Ok(now.tasks[find(&now, id, place)?].clone())
}

pub async fn approve(site: Shared, id: Path<String>, place: Query<Place>, bytes: Bytes) -> Answer {
    let (task, Approval { commit }) = (seen(&site, id, place)?, body(&bytes)?);
    if commit.len() < 7 || !commit.chars().all(|c| c.is_ascii_hexdigit()) {
        return Err(Refusal::wrong("`commit` is the id of the commit that you have looked at"));
    }
    site.change(async move |_, fleet| Ok(json!(fleet.approve(&task, Some(&commit)).await?))).await
}

pub async fn retry(site: Shared, id: Path<String>, place: Query<Place>) -> Answer {
    let task = seen(&site, id, place)?;
    if task.status != Status::Parked {
        return Err(format!("{} has the status {}\nhint: stop it first", task.id, task.status).into());
    }
    site.change(async move |_, fleet| Ok(fleet.retry(&task).await.map(|()| json!({"retried": task.id}))?)).await
}

/// A lease is renewed all the time, so this goes by the task as it is now.
pub async fn stop(site: Shared, id: Path<String>, place: Query<Place>) -> Answer {
    let Task { id, item, .. } = seen(&site, id, place)?;
    let stop = async move |_, fleet: Arc<Fleet>| {
        let tasks = fleet.survey().await?.tasks;
        let task =
            tasks.iter().find(|it| it.id == id && it.item.repo == item.repo && it.item.is_done() == item.is_done());
        fleet.stop(task.ok_or_else(|| Refusal::missing(format!("there is no task {id}")))?).await?;
        Ok(json!({"stopped": id}))
    };
    site.change(stop).await
}

pub async fn land(State(site): Shared) -> Answer {
    site.change(async |steward, _| {
        let (_turn, options) = (steward.landing.lock().await, &steward.site.options);
        Ok(json!(options.backend.land(Events::new(options.scanner.clone(), drop)).await?))
    })
    .await
}

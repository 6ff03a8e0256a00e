//! The JSON API.

mod agents;
mod insights;
mod patch;
mod tasks;
mod transcript;

use std::sync::Arc;

use agent_core::Events;
use agent_fleet::Fleet;
use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::site::{Site, Steward};

pub(crate) type Shared = State<Arc<Site>>;
type Answer = Result<Json<Value>, Refusal>;

/// Its text may end in a hint.
pub(crate) struct Refusal(pub StatusCode, pub String);

#[derive(serde::Deserialize)]
struct Filter {
    #[serde(default)]
    q: String,
    limit: Option<usize>,
}

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/overview", get(overview))
        .route("/api/events", get(events))
        .route("/api/board", get(tasks::board))
        .route("/api/tasks", post(tasks::add))
        .route("/api/tasks/{id}", get(tasks::show))
        .route("/api/tasks/{id}/diff", get(tasks::diff))
        .route("/api/tasks/{id}/approve", post(tasks::approve))
        .route("/api/tasks/{id}/retry", post(tasks::retry))
        .route("/api/tasks/{id}/stop", post(tasks::stop))
        .route("/api/land", post(tasks::land))
        .route("/api/sessions/{id}", get(transcript::show))
        .route("/api/agents", get(agents::list).post(agents::create))
        .route("/api/agents/{name}", get(agents::show))
        .route("/api/agents/{name}/fetch", post(agents::fetch))
        .route("/api/insights", get(insights::show))
}

impl Refusal {
    pub fn missing(what: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, what.into())
    }

    fn wrong(why: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }
}

/// It was understood, and could not be done.
impl From<String> for Refusal {
    fn from(why: String) -> Self {
        Self(StatusCode::CONFLICT, why)
    }
}

impl From<agent_fleet::Error> for Refusal {
    fn from(why: agent_fleet::Error) -> Self {
        why.to_string().into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (error, hint) = self.1.split_once("\nhint: ").map_or((&*self.1, None), |(it, hint)| (it, Some(hint)));
        (self.0, Json(json!({"error": error, "hint": hint}))).into_response()
    }
}

fn body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(bytes).map_err(|why| Refusal::wrong(format!("the body is not as it should be: {why}")))
}

impl Site {
    fn fleet(&self) -> Result<Arc<Fleet>, Refusal> {
        Ok(self.options.fleet.clone()?)
    }

    fn redacted(&self, mut answer: Value) -> Json<Value> {
        Events::new(self.options.scanner.clone(), drop).redact_within(&mut answer);
        Json(answer)
    }

    /// Does `work` on the fleet. The answer waits until the picture shows what came of it.
    async fn change<W: Future<Output = Result<Value, Refusal>> + 'static>(
        &self,
        work: impl FnOnce(std::rc::Rc<Steward>, Arc<Fleet>) -> W + Send + 'static,
    ) -> Answer {
        let fleet = self.fleet()?;
        let done = self.order(async move |steward| (work(steward.clone(), fleet).await, steward.look(true).await).0);
        let done = done.await.map_err(|_| Refusal(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping".into()))?;
        done.map(Json).map_err(|Refusal(status, why)| Refusal(status, self.options.scanner.redact(&why).into()))
    }
}

async fn overview(State(site): Shared) -> Json<Value> {
    let (now, fleet) = (site.now(), site.options.fleet.as_ref().ok());
    Json(json!({
        "project": fleet.map(|it| it.name()), "base": fleet.map(|it| it.base()), "remote": fleet.map(|it| it.remote()),
        "has_forge": fleet.is_some_and(|it| it.server().is_some()), "templates": site.options.templates,
        "no_voice": site.options.voice.as_ref().err(), "taken": now.taken,
        "agents": Vec::from_iter(now.agents.iter().map(|it| &it.name)),
        "counts": Value::from_iter(now.columns.iter().map(|(status, all)| (status.to_string(), all.len()))),
        "problems": &now.problems[..now.problems.len().min(20)],
    }))
}

/// Says `changed` whenever a page would look different.
async fn events(State(site): Shared, upgrade: WebSocketUpgrade) -> Response {
    let mut changes = site.changes.subscribe();
    upgrade.max_message_size(1 << 10).on_upgrade(async move |mut socket| {
        loop {
            let is_open = tokio::select! {
                _ = changes.changed() => socket.send(Message::text(r#"{"type":"changed"}"#)).await.is_ok(),
                heard = socket.recv() => matches!(heard, Some(Ok(_))),
            };
            if !is_open {
                return;
            }
        }
    })
}

impl Filter {
    fn of(Query(filter): Query<Self>, usual: usize) -> (String, usize) {
        (filter.q.trim().to_lowercase(), filter.limit.unwrap_or(usual))
    }
}

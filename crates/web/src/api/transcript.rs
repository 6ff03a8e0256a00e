//! A session on this machine, in the form of the events that a running one sends.

use agent_model::Message;
use axum::extract::{Path, Query, State};
use serde_json::{Value, json};

use super::{Answer, Refusal, Shared};

/// Bytes of the file in one answer.
const PAGE: u64 = 256 << 10;

#[derive(serde::Deserialize)]
pub struct Start {
    #[serde(default)]
    from: u64,
}

pub(super) async fn show(State(site): Shared, Path(id): Path<String>, Query(Start { from }): Query<Start>) -> Answer {
    let missing = |_| Refusal::missing(format!("this machine has no session {id}"));
    let (messages, next) = site.options.transcripts.read_on(&id, from, PAGE).map_err(missing)?;
    Ok(site.redacted(json!({"entries": entries(messages), "next": next, "has_more": next - from >= PAGE})))
}

fn entries(messages: Vec<Message>) -> Vec<Value> {
    let mut all = Vec::new();
    for message in messages {
        match message {
            Message::User(text) => all.push(json!({"type": "user", "content": text})),
            Message::Assistant(reply) => {
                all.push(json!({"type": "assistant", "content": reply.text}));
                let call = |it: agent_model::ToolCall| json!({"type": "tool_use", "tool_name": it.name, "args": it.arguments.unwrap_or_default()});
                all.extend(reply.calls.into_iter().map(call));
            }
            Message::Results(results) => all.extend(
                results.iter().map(|it| json!({"type": "tool_result", "content": it.text, "is_error": it.failed})),
            ),
        }
    }
    all
}

//! What a query yields, in GitClaw's shapes.

use std::collections::HashMap;

use agent_core::{DeltaType, Event, Usage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One item of a [`Query`](crate::Query).
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum GCMessage {
    Delta(GCStreamDelta),
    Assistant(GCAssistantMessage),
    ToolUse(GCToolUseMessage),
    ToolResult(GCToolResultMessage),
    System(GCSystemMessage),
    /// The echo of something said with [`Query::steer`](crate::Query::steer).
    User(GCUserMessage),
}

/// A piece of a reply, as it arrives.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GCStreamDelta {
    /// `text` or `thinking`.
    pub delta_type: String,
    pub content: String,
}

/// A whole reply.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct GCAssistantMessage {
    pub content: String,
    pub thinking: Option<String>,
    pub provider: String,
    pub model: String,
    /// `stop`, `length`, `tooluse`, `error` or `aborted`.
    pub stop_reason: String,
    pub error_message: Option<String>,
    pub usage: Option<GCUsage>,
}

/// Of one request.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct GCUsage {
    /// Those read from a cache and written to one included.
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
    /// Zero if the price is unknown; [`Query::costs`](crate::Query::costs) tells the two apart.
    pub cost_usd: f64,
}

/// A call that is about to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GCToolUseMessage {
    pub tool_name: String,
    pub tool_call_id: String,
    pub args: HashMap<String, Value>,
}

/// The one result that each call gets.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GCToolResultMessage {
    pub tool_name: String,
    pub tool_call_id: String,
    pub content: String,
    pub is_error: bool,
}

/// News from the program rather than the model.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GCSystemMessage {
    /// `session_start`, `session_end`, `error`, `hook_blocked`, `retry`, `note`, `warning` or `pushed`.
    pub subtype: String,
    pub content: String,
    pub metadata: Option<HashMap<String, Value>>,
}

/// What was said to the model while it worked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GCUserMessage {
    pub content: String,
}

pub(crate) fn system(subtype: &str, content: impl Into<String>) -> GCMessage {
    GCMessage::System(GCSystemMessage { subtype: subtype.into(), content: content.into(), metadata: None })
}

/// Turns events into messages.
#[derive(Default)]
pub(crate) struct Translator {
    /// The caller's own name for the session, else ours.
    pub session_id: String,
    pub usage: Usage,
    model: String,
    thinking: String,
}

impl Translator {
    pub fn named(session_id: Option<String>) -> Self {
        Self { session_id: session_id.unwrap_or_default(), ..Self::default() }
    }

    pub fn translate(&mut self, event: Event) -> Vec<GCMessage> {
        vec![match event {
            Event::SessionStart { session_id, model } => {
                if self.session_id.is_empty() {
                    self.session_id = session_id;
                }
                self.model = model;
                let metadata = Some([("sessionId".into(), self.session_id.as_str().into())].into());
                GCMessage::System(GCSystemMessage {
                    subtype: "session_start".into(),
                    content: self.model.clone(),
                    metadata,
                })
            }
            Event::Delta { delta_type: DeltaType::Text, content } => {
                GCMessage::Delta(GCStreamDelta { delta_type: "text".into(), content })
            }
            Event::Delta { delta_type: DeltaType::Thinking, content } => {
                self.thinking += &content;
                GCMessage::Delta(GCStreamDelta { delta_type: "thinking".into(), content })
            }
            Event::Retry { reason, .. } => {
                self.thinking.clear();
                system("retry", reason)
            }
            Event::Assistant { content, model, stop_reason, usage } => {
                (self.model, self.usage) = (model, [self.usage, usage].into_iter().sum());
                let Usage { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, .. } = usage;
                let (total_tokens, cost_usd) = (usage.total_tokens(), usage.cost_usd.unwrap_or(0.0));
                let usage = Some(GCUsage {
                    input_tokens,
                    cache_read_tokens,
                    cache_write_tokens,
                    output_tokens,
                    total_tokens,
                    cost_usd,
                });
                GCMessage::Assistant(GCAssistantMessage {
                    content,
                    usage,
                    ..self.assistant(&stop_reason.replace('_', ""))
                })
            }
            Event::ToolUse { tool_call_id, tool_name, args } => GCMessage::ToolUse(GCToolUseMessage {
                tool_name,
                tool_call_id,
                args: serde_json::from_value(args).unwrap_or_default(),
            }),
            Event::ToolResult { tool_call_id, tool_name, content, is_error } => {
                GCMessage::ToolResult(GCToolResultMessage { tool_name, tool_call_id, content, is_error })
            }
            Event::Note { content } => system("note", content),
            Event::Warning { content } => system("warning", content),
            Event::SessionEnd { stop, reason, usage } => {
                self.usage = usage;
                let Some(reason) = reason else { return vec![system("session_end", stop)] };
                let last = self.assistant(if stop == "cancelled" { "aborted" } else { "error" });
                let last = GCMessage::Assistant(GCAssistantMessage { error_message: Some(reason.clone()), ..last });
                let error = (stop != "cancelled")
                    .then(|| system(if stop == "blocked" { "hook_blocked" } else { "error" }, reason));
                return [last].into_iter().chain(error).chain([system("session_end", stop)]).collect();
            }
            Event::Request { .. }
            | Event::Inner { .. }
            | Event::StepStart { .. }
            | Event::StepEnd { .. }
            | Event::TaskStart { .. }
            | Event::TaskEnd { .. } => {
                return Vec::new();
            }
        }]
    }

    fn assistant(&mut self, stop_reason: &str) -> GCAssistantMessage {
        let (provider, model) = self.model.split_once(':').unwrap_or(("", &self.model));
        let thinking = Some(std::mem::take(&mut self.thinking)).filter(|text| !text.is_empty());
        GCAssistantMessage {
            thinking,
            provider: provider.into(),
            model: model.into(),
            stop_reason: stop_reason.into(),
            ..Default::default()
        }
    }
}

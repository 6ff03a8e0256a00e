//! Our own record of a conversation.

use std::sync::Arc;

use agent_core::Usage;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

/// The whole conversation, as a model is asked to go on with it.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [ToolSpec],
    pub constraints: &'a Constraints,
}

/// One step of a conversation.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User(String),
    Assistant(Reply),
    /// One result for each call of the reply before it, in the same order.
    Results(Vec<ToolResult>),
}

/// What a model answered to one request.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    /// `provider:id` of the model that wrote it.
    pub model: String,
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
    /// The reply hit the output limit.
    pub cut_off: bool,
    pub native: Native,
}

/// The reply as its provider wants it back, with any thinking and signatures. Without one, our record is replayed.
#[derive(Debug, Clone, Default)]
pub struct Native {
    pub(crate) message: Option<Arc<rig_core::message::AssistantMessage>>,
    pub(crate) encoded: Arc<crate::wire::Memo>,
}

/// Marks a stored [`Native`]. One of another form is passed over, and our own record is replayed instead.
const NATIVE_FORM: &str = "rig-0.44";

impl Serialize for Native {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.message.iter().map(|message| (NATIVE_FORM, message)))
    }
}

impl<'de> Deserialize<'de> for Native {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Value::deserialize(deserializer)?;
        Ok(Self { message: Deserialize::deserialize(&stored[NATIVE_FORM]).ok().flatten(), ..Self::default() })
    }
}

impl Message {
    /// Bytes of text, not counting the arguments of calls. An image counts as the text that costs about as much.
    pub fn size(&self) -> usize {
        match self {
            Self::User(text) | Self::Assistant(Reply { text, .. }) => text.len(),
            Self::Results(results) => {
                results.iter().map(|result| result.text.len() + 6_000 * usize::from(result.image.is_some())).sum()
            }
        }
    }
}

impl Reply {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.text.trim().is_empty()
    }
}

/// A model's wish to have a tool run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An error says why the call must not run.
    pub arguments: Result<Map<String, Value>, String>,
}

/// What the model is told of one call.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    pub text: String,
    pub failed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
}

/// A picture in a tool's result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    pub base64: String,
}

impl ToolResult {
    pub fn failure(text: impl Into<String>) -> Self {
        Self { text: text.into(), failed: true, image: None }
    }
}

impl From<String> for ToolResult {
    fn from(text: String) -> Self {
        Self { text, failed: false, image: None }
    }
}

/// A tool as the model is shown it.
#[derive(Debug, Clone)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Value,
}

/// Only what is set is sent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Constraints {
    pub temperature: Option<f64>,
    pub max_tokens: Option<u64>,
    pub top_p: Option<f64>,
    pub top_k: Option<u32>,
    pub stop_sequences: Vec<String>,
    pub presence_penalty: Option<f64>,
    pub frequency_penalty: Option<f64>,
}

//! What is known of an attempt while it runs: its cost, its work so far, and what a successor should be told.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use agent_core::Event;
use agent_model::ToolSpec;
use agent_session::CustomTool;
use agent_verify::SnapshotHandle;
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::footing::Footing;
use crate::fields::one_line;
use crate::lease::Record;
use crate::{Limits, Spend};

/// A hand-over note has the last so many things that the model said and did, each in so many characters.
const NOTE_LINES: usize = 10;
const NOTE_WIDTH: usize = 240;

pub(super) struct Gauge {
    /// Ends the attempt.
    pub stop: CancellationToken,
    pub progress: SnapshotHandle,
    pub footing: OnceLock<Footing>,
    pub question: OnceLock<String>,
    heard: Mutex<Heard>,
}

struct Heard {
    /// On the task, in all.
    spent: Spend,
    lines: VecDeque<String>,
}

impl Gauge {
    pub fn new(claimed: &Record, stop: CancellationToken) -> Self {
        let lines = claimed.checkpoint.iter().flat_map(|it| it.note.lines()).map(str::to_owned).collect();
        let (progress, footing, question) = Default::default();
        Self { stop, progress, footing, question, heard: Mutex::new(Heard { spent: claimed.spent, lines }) }
    }

    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stops the attempt at the task's limit.
    pub fn hear(&self, mut event: &Event, limits: &Limits) {
        while let Event::Inner { event: inner, .. } = event {
            event = inner;
        }
        let mut heard = self.heard();
        let line = match event {
            Event::Assistant { usage, content, .. } => {
                heard.spent = heard.spent + (*usage).into();
                (!content.trim().is_empty()).then(|| format!("Said: {content}"))
            }
            Event::ToolUse { tool_name, args, .. } => {
                let subject = ["command", "path"].iter().find_map(|key| args[key].as_str());
                Some(format!("Called: {tool_name} {}", subject.unwrap_or_default()))
            }
            Event::Request { .. } if limits.reached_by(heard.spent).is_some() => return self.stop.cancel(),
            _ => None,
        };
        heard.lines.extend(line.map(|line| one_line(&line, NOTE_WIDTH)));
        let surplus = heard.lines.len().saturating_sub(NOTE_LINES);
        heard.lines.drain(..surplus);
    }

    pub fn spent(&self) -> Spend {
        self.heard().spent
    }

    pub fn note(&self) -> String {
        self.heard().lines.make_contiguous().join("\n")
    }

    pub fn ask_tool(self: &Arc<Self>) -> CustomTool {
        let description = "Asks the task's authors a question that you cannot settle yourself. Your work stops, \
                           and goes on once they answer.";
        let parameters =
            json!({"type": "object", "properties": {"question": {"type": "string"}}, "required": ["question"]});
        let gauge = self.clone();
        let handler = move |arguments: Value| {
            let question = arguments["question"].as_str().map(str::trim).filter(|it| !it.is_empty());
            let asked = question.map(|question| {
                gauge.question.get_or_init(|| question.to_owned());
                gauge.stop.cancel();
                "Asked.".to_owned()
            });
            std::future::ready(asked.ok_or_else(|| "Give a question.".to_owned())).boxed()
        };
        let spec = ToolSpec { name: "ask".into(), description: description.into(), parameters };
        CustomTool { spec, handler: Arc::new(handler) }
    }
}

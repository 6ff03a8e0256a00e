//! The one stream of events that every front end reads. Secrets are removed here, on the way out.

use std::sync::Arc;

use agent_secrets::{Credentials, Scanner};
use serde::Serialize;
use serde_json::Value;

use crate::Usage;

/// One piece of progress, already redacted. `--json` prints these.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    SessionStart {
        session_id: String,
        model: String,
    },
    /// The model is being asked.
    Request {
        turn: u32,
    },
    Delta {
        delta_type: DeltaType,
        content: String,
    },
    /// The deltas since the last `request` or `retry` are void.
    Retry {
        reason: String,
        attempt: u32,
        wait_ms: u64,
    },
    /// A whole reply. `stop_reason` is `stop`, `length`, or `tool_use` if calls follow.
    Assistant {
        content: String,
        model: String,
        stop_reason: &'static str,
        usage: Usage,
    },
    ToolUse {
        tool_call_id: String,
        tool_name: String,
        args: Value,
    },
    ToolResult {
        tool_call_id: String,
        tool_name: String,
        content: String,
        is_error: bool,
    },
    /// A command that the program runs itself, such as a gate.
    StepStart {
        name: String,
        command: String,
    },
    StepEnd {
        name: String,
        status: String,
        passed: bool,
    },
    /// What happens in the session of a sub-agent, or of a workflow's step. Its deltas are left out.
    Inner {
        agent: String,
        event: Box<Event>,
    },
    /// A fleet's worker holds a task. What it does arrives as [`Event::Inner`], under the task's id.
    TaskStart {
        task: String,
        title: String,
        agent: String,
    },
    /// `detail` is the pull request, else the branch, else the reason why there is neither.
    TaskEnd {
        task: String,
        outcome: String,
        detail: String,
    },
    Note {
        content: String,
    },
    Warning {
        content: String,
    },
    /// `stop` is `finished`, or names what ended the session early, with a `reason`.
    SessionEnd {
        stop: &'static str,
        reason: Option<String>,
        usage: Usage,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DeltaType {
    Text,
    Thinking,
}

#[derive(Clone)]
pub struct Events {
    listener: Arc<dyn Fn(Event) + Send + Sync>,
    scanner: Arc<Scanner>,
}

impl Events {
    /// Every stream that is derived from this one shares its credentials: a value that one session reads is redacted
    /// in all of them.
    pub fn new(scanner: Scanner, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        let scanner = scanner.and(&Scanner::from_credentials(Arc::default()));
        Self { listener: Arc::new(listener), scanner: Arc::new(scanner) }
    }

    /// The same stream, which also keeps these secrets back.
    pub fn knowing(&self, more: Scanner) -> Self {
        Self { listener: self.listener.clone(), scanner: Arc::new(more.and(&self.scanner)) }
    }

    /// The same stream, which `tap` sees first.
    pub fn tapped(&self, tap: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        let listener = self.listener.clone();
        let both = move |event| {
            tap(&event);
            listener(event);
        };
        Self { listener: Arc::new(both), scanner: self.scanner.clone() }
    }

    /// The stream of a part of the work, whose events arrive as [`Event::Inner`].
    pub fn within(&self, agent: &str) -> Self {
        let (listener, name) = (self.listener.clone(), agent.to_owned());
        let wrap = move |event| match event {
            Event::Delta { .. } => {}
            Event::Warning { content } => listener(Event::Warning { content: format!("{name}: {content}") }),
            Event::Inner { agent, event } => listener(Event::Inner { agent: format!("{name}/{agent}"), event }),
            event => listener(Event::Inner { agent: name.clone(), event: Box::new(event) }),
        };
        Self { listener: Arc::new(wrap), scanner: self.scanner.clone() }
    }

    pub fn scanner(&self) -> &Scanner {
        &self.scanner
    }

    pub fn get_credentials(&self) -> &Arc<Credentials> {
        self.scanner.get_credentials().expect("Events::new gives its scanner a set of credentials")
    }

    pub fn redact(&self, text: &mut String) {
        if let std::borrow::Cow::Owned(clean) = self.scanner.redact(text) {
            *text = clean;
        }
    }

    pub fn emit(&self, mut event: Event) {
        match &mut event {
            Event::Delta { content: text, .. }
            | Event::Assistant { content: text, .. }
            | Event::Note { content: text }
            | Event::Warning { content: text }
            | Event::Retry { reason: text, .. }
            | Event::TaskStart { title: text, .. }
            | Event::TaskEnd { detail: text, .. }
            | Event::StepStart { command: text, .. }
            | Event::StepEnd { status: text, .. }
            | Event::SessionEnd { reason: Some(text), .. } => self.redact(text),
            Event::ToolUse { args, .. } => self.redact_within(args),
            // A tool's result was redacted for the model already.
            _ => {}
        }
        (self.listener)(event);
    }

    pub fn note(&self, content: impl Into<String>) {
        self.emit(Event::Note { content: content.into() });
    }

    pub fn warn(&self, content: impl Into<String>) {
        self.emit(Event::Warning { content: content.into() });
    }

    pub fn redact_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_within(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_within(field)),
            _ => {}
        }
    }
}

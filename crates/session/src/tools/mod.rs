//! The tools that a session offers. The built-in ones keep GitClaw's names and parameters, which hooks match on.

mod cli;
mod declared;
mod edit;
mod gateway;
pub(crate) mod http;
mod memory;
mod passes;
mod read;
mod search;
mod shape;
pub(crate) mod toolbox;
mod write;

use std::str::FromStr;

use agent_model::{ToolCall, ToolResult, ToolSpec};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

pub use declared::essence;

use crate::delegation::{self, Delegate};
use crate::files::Files;
use crate::role::Role;
use crate::{CustomTool, Extensions, SessionOptions, Stop, Workspace, WorkspaceError};

/// Bytes that the model gets from a tool that does not bound its own output.
const LONGEST_RESULT: usize = 50_000;

#[derive(Clone)]
pub(crate) enum Tool {
    Custom(CustomTool, Value),
    Declared(declared::Declared),
    Gateway(gateway::Gateway),
    Standard(toolbox::Standard),
    Delegate(Delegate),
    Memory(memory::Memory),
    Cli(cli::Cli),
    Read(read::Read),
    Write(write::Write),
    Edit(edit::Edit),
    Search(search::Search),
    GiveUp(GiveUp),
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct GiveUp {
    reason: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Something that the model, or another attempt, can mend.
    #[error("{0}")]
    Retry(String),
    #[error(transparent)]
    Stop(#[from] Stop),
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'c> {
    pub options: &'c SessionOptions,
    pub offered: &'c [ToolSpec],
    pub workspace: &'c Workspace,
    pub role: &'c Role,
    pub reader: Reader,
}

/// Who a result is for. A program gets it whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Model,
    Program,
}

pub(crate) fn offered(role: &Role, extensions: &Extensions) -> Vec<ToolSpec> {
    let about = "Abandon a task that is impossible or contradicts the tests. This reports failure.";
    let give_up = spec("give_up", about, &["reason"], json!({"reason": {"type": "string"}}));
    let memory = (!role.root.memory.layers().is_empty()).then(|| memory::spec(&role.root.memory));
    let builtin = [read::spec(), search::spec(), edit::spec(), write::spec(), cli::spec()]
        .into_iter()
        .chain(memory)
        .chain([give_up]);
    let builtin = builtin.filter(|spec| !extensions.without_builtin_tools && role.has_builtin(&spec.name));
    let profile = &role.profile;
    let own = profile.tools.usable().map(declared::spec).chain(gateway::spec(profile)).chain(delegation::spec(profile));
    let is_custom = |spec: &ToolSpec| extensions.tools.iter().any(|tool| tool.spec.name == spec.name);
    let all =
        builtin.chain(own).filter(|spec| !is_custom(spec)).chain(extensions.tools.iter().map(|tool| tool.spec.clone()));
    all.filter(|spec| extensions.allows(&spec.name)).chain(toolbox::spec(role, extensions)).collect()
}

/// `call` as one of the tool that it comes to in the end.
pub(crate) fn unwrap(call: &ToolCall, context: Context) -> ToolCall {
    toolbox::unwrap(gateway::unwrap(call, &context.role.profile), context)
}

pub(crate) fn spec(name: &str, description: &str, required: &[&str], properties: Value) -> ToolSpec {
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.to_owned(), description: description.to_owned(), parameters }
}

impl Tool {
    pub fn parse(call: &ToolCall, context: Context) -> Result<Self, String> {
        let Context { offered, options, role, .. } = context;
        let (mut arguments, name, extensions) = (call.arguments.clone()?, &call.name, &options.extensions);
        let is_offered = |name: &str| offered.iter().any(|tool| tool.name == name);
        let wrong = |why: &dyn std::fmt::Display| format!("its arguments are wrong: {why}");
        if !is_offered(name) || name == toolbox::NAME {
            if let Some(standard) = toolbox::Standard::parse(name, arguments.clone().into(), context) {
                return standard.map(Self::Standard);
            }
            let reachable = is_offered("mcp") && !extensions.disallowed_tools.contains(name);
            if let Some((server, tool)) = role.profile.mcp_tool(name).filter(|_| reachable) {
                return Ok(Self::Gateway(gateway::Gateway::new(server, Some(tool), arguments)));
            } else if role.profile.tools.find(name).is_some_and(|part| part.state.is_err()) {
                role.profile.tools.get("tool", name)?;
            }
            let names: Vec<_> = offered.iter().map(|tool| tool.name.as_str()).collect();
            let is_built_in = ["cli", "read", "write", "edit", "search", "memory"].contains(&name.as_str());
            let why = if is_built_in { ", since the agent's `tools:` or its caller leaves it out" } else { "" };
            return Err(format!("there is no tool `{name}`{why}; the tools are {}", names.join(", ")));
        } else if let Some(tool) = extensions.tools.iter().find(|tool| tool.spec.name == *name) {
            return Ok(Self::Custom(tool.clone(), arguments.into()));
        } else if let Some((_, tool)) = role.profile.tools.usable().find(|(known, _)| known == name) {
            return declared::Declared::parse(name, tool, arguments).map(Self::Declared).map_err(|why| wrong(&why));
        } else if name == "mcp" {
            let server = arguments.get("server").and_then(Value::as_str).unwrap_or_default().to_owned();
            return Ok(Self::Gateway(gateway::Gateway::new(&server, None, arguments)));
        }
        // Models fill parameters that they do not need with null.
        arguments.retain(|_, value| !value.is_null());
        let arguments = Value::Object(arguments);
        let parsed = match call.name.as_str() {
            "cli" => serde_json::from_value(arguments).map(Self::Cli),
            "read" => serde_json::from_value(arguments).map(Self::Read),
            "write" => serde_json::from_value(arguments).map(Self::Write),
            "edit" => serde_json::from_value(arguments).map(Self::Edit),
            "search" => serde_json::from_value(arguments).map(Self::Search),
            "memory" => serde_json::from_value(arguments).map(Self::Memory),
            "delegate" => serde_json::from_value(arguments).map(Self::Delegate),
            _ => serde_json::from_value(arguments).map(Self::GiveUp),
        };
        parsed.map_err(|why| wrong(&why))
    }

    /// Whether the two may run at the same time.
    pub fn runs_beside(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Delegate(_), Self::Delegate(_))) || self.only_reads() && other.only_reads()
    }

    fn only_reads(&self) -> bool {
        match self {
            Self::Declared(it) => it.tool.read_only,
            Self::Standard(it) => it.only_reads(),
            _ => matches!(self, Self::Read(_) | Self::Search(_)),
        }
    }

    /// Needs nobody's approval. A sub-agent's own calls are judged one by one.
    pub fn is_harmless(&self) -> bool {
        match self {
            Self::Memory(call) => matches!(call.action, memory::Action::Load | memory::Action::Search),
            Self::Gateway(call) => call.tool.is_none(),
            _ => self.only_reads() || matches!(self, Self::GiveUp(_) | Self::Delegate(_)),
        }
    }

    /// If such a call fails, those after it were written for a state that does not exist.
    pub fn changes_files(&self) -> bool {
        matches!(self, Self::Write(_) | Self::Edit(_))
    }

    pub fn may_change_anything(&self) -> bool {
        !matches!(self, Self::Read(_) | Self::Search(_) | Self::GiveUp(_) | Self::Memory(_) | Self::Standard(_))
    }

    pub async fn run(&self, context: Context<'_>) -> Result<ToolResult, Failure> {
        if self.changes_files() {
            // Making the sandbox is what finds out which files are guarded.
            context.workspace.sandbox().await?;
        }
        let cancel = context.options.cancel.clone();
        let events = context.options.events.clone();
        match self.clone() {
            Self::Custom(tool, arguments) => {
                let done = cancel.run_until_cancelled((tool.handler)(arguments)).await.ok_or(Stop::Cancelled)?;
                bounded(done.map(ToolResult::from).map_err(Failure::Retry), context)
            }
            Self::Declared(call) => bounded(call.run(context).await, context),
            Self::Gateway(call) => bounded(call.run(context).await, context),
            Self::Standard(call) => bounded(call.run(context).await.map(ToolResult::from), context),
            Self::Delegate(call) => bounded(call.run(context).await.map(ToolResult::from), context),
            Self::Memory(call) => call.run(context).await.map(ToolResult::from),
            Self::Cli(call) if context.reader == Reader::Program => call.output(context).await.map(ToolResult::from),
            Self::Read(call) if context.reader == Reader::Program => {
                on_files(context, move |files| call.whole(files)).await
            }
            Self::Cli(call) => call.run(context).await.map(ToolResult::from),
            Self::Read(call) => on_files(context, move |files| call.run(files, events.scanner())).await,
            Self::Write(call) => on_files(context, move |files| call.run(files, events.scanner())).await,
            Self::Edit(call) => on_files(context, move |files| call.run(files, events.scanner())).await,
            Self::Search(call) => on_files(context, move |files| call.run(files, &cancel)).await,
            Self::GiveUp(call) => Err(Failure::Stop(Stop::GaveUp(call.reason))),
        }
    }
}

fn bounded(outcome: Result<ToolResult, Failure>, context: Context) -> Result<ToolResult, Failure> {
    let mut result = outcome.or_else(|failure| {
        if let Failure::Retry(text) = failure { Ok(ToolResult::failure(text)) } else { Err(failure) }
    })?;
    if context.reader == Reader::Model && result.text.trim().is_empty() {
        result.text = "(no output)".into();
    } else if context.reader == Reader::Model && result.text.len() > LONGEST_RESULT {
        // Before it is cut, so that no half of a secret stays.
        context.options.events.redact(&mut result.text);
        result.text = crate::history::clip(&result.text, LONGEST_RESULT);
    }
    Ok(result)
}

async fn on_files<T: Into<ToolResult> + Send + 'static>(
    context: Context<'_>,
    work: impl FnOnce(&Files) -> Result<T, String> + Send + 'static,
) -> Result<ToolResult, Failure> {
    let files = context.workspace.files.clone();
    let done = tokio::task::spawn_blocking(move || work(&files)).await;
    done.map_err(|why| Failure::Stop(Stop::Failed(format!("a tool crashed: {why}"))))?
        .map(T::into)
        .map_err(Failure::Retry)
}

impl Failure {
    pub fn into_stop(self) -> Stop {
        match self {
            Self::Retry(why) => Stop::Failed(why),
            Self::Stop(stop) => stop,
        }
    }
}

impl From<agent_core::FileError> for Failure {
    fn from(why: agent_core::FileError) -> Self {
        Self::Retry(why.one_line())
    }
}

impl From<WorkspaceError> for Failure {
    fn from(why: WorkspaceError) -> Self {
        Self::Stop(Stop::Failed(why.to_string()))
    }
}

/// For optional numbers and flags, which models often put in quotes.
fn lenient<'de, D: Deserializer<'de>, T: FromStr>(input: D) -> Result<Option<T>, D::Error> {
    let text = match Value::deserialize(input)? {
        Value::String(text) => text.trim().to_lowercase(),
        other => other.to_string(),
    };
    let wrong = |_| D::Error::custom(format!("{text} is not a {}", std::any::type_name::<T>()));
    (!text.is_empty()).then(|| text.trim_end_matches(".0").parse().map_err(wrong)).transpose()
}

/// At most `length` bytes of a line, marked if there was more.
fn clip(line: &[u8], length: usize) -> String {
    let ending = if line.len() > length { "…" } else { "" };
    format!("{}{ending}", String::from_utf8_lossy(&line[..line.len().min(length)]))
}

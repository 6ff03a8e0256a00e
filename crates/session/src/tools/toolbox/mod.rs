//! The standard tools. One small tool leads to all of them, so that their schemas are in no prompt until they are wanted.

mod analyzer;
mod definitions;
mod everyday;
mod propose;
mod upkeep;

use agent_model::{ToolCall, ToolSpec};
use agent_profile::STANDARD;
use serde_json::{Value, json};

use super::{Context, Failure, gateway};
use crate::role::Role;
use crate::{Extensions, OnDemand};

pub(super) const NAME: &str = "toolbox";

#[derive(Clone)]
pub(crate) enum Standard {
    /// What the toolbox says of a tool.
    Describe(String),
    Analyzer(analyzer::Analyzer),
    Todo(upkeep::Todos),
    Scheduler(upkeep::Scheduler),
    Propose(propose::Propose),
    Outside(OnDemand, Value),
}

/// Those that this agent has, and that none of its own tools replaces.
fn names(role: &Role, extensions: &Extensions) -> Vec<&'static str> {
    let is_on = |tool: &&(&str, &str)| {
        let (name, needed) = **tool;
        let is_named = extensions.allowed_tools.iter().flatten().any(|it| it == name);
        let is_allowed = (is_named || extensions.allows(NAME) && extensions.allows(needed))
            && !extensions.disallowed_tools.iter().any(|it| it == name || it == NAME);
        let is_replaced = role.profile.tools.0.iter().any(|it| it.name == name && it.state.is_ok())
            || extensions.tools.iter().any(|it| it.spec.name == name);
        let is_there =
            OWN.iter().any(|(own, _)| *own == name) || extensions.on_demand.iter().any(|it| it.tool.spec.name == name);
        is_allowed && is_there && !is_replaced && !extensions.without_builtin_tools && role.has_standard(**tool)
    };
    STANDARD.iter().filter(is_on).map(|(name, _)| *name).collect()
}

/// Those that need nothing from outside the session.
#[expect(clippy::type_complexity)]
const OWN: [(&str, fn() -> ToolSpec); 6] = [
    ("code-analyzer", analyzer::spec),
    ("file", everyday::file_spec),
    ("ping", everyday::ping_spec),
    ("propose", propose::spec),
    ("scheduler", upkeep::scheduler_spec),
    ("todo-manager", upkeep::todo_spec),
];

pub(crate) fn contents(Context { role, options, .. }: Context) -> Vec<ToolSpec> {
    let spec = |name: &str| {
        let outside =
            || Some(options.extensions.on_demand.iter().find(|it| it.tool.spec.name == name)?.tool.spec.clone());
        OWN.iter().find(|(own, _)| *own == name).map(|(_, spec)| spec()).or_else(outside)
    };
    names(role, &options.extensions).into_iter().filter_map(spec).collect()
}

pub(super) fn spec(role: &Role, extensions: &Extensions) -> Option<ToolSpec> {
    let names = names(role, extensions);
    let properties = json!({"tool": {"enum": names, "type": "string"}, "args": {"type": "string"}});
    let about = "More tools. Without args (JSON), describes one.";
    (!names.is_empty()).then(|| super::spec(NAME, about, &["tool"], properties))
}

/// A call through the toolbox as a call of the tool itself, which is what hooks, the log and people see.
pub(super) fn unwrap(call: ToolCall, Context { role, options, .. }: Context) -> ToolCall {
    let wrapped = call.arguments.as_ref().ok().filter(|_| call.name == NAME);
    let inner = wrapped
        .and_then(|it| Some((it.get("tool")?.as_str()?, it.get("args").filter(|it| !it.is_null() && *it != "")?)));
    let call = inner.map_or(call.clone(), |(name, args)| ToolCall {
        id: call.id.clone(),
        name: name.into(),
        arguments: gateway::arguments(args),
    });
    let is_everyday =
        ["file", "ping"].contains(&&*call.name) && names(role, &options.extensions).contains(&&*call.name);
    if is_everyday { everyday::translate(call) } else { call }
}

impl Standard {
    /// `None` if the toolbox has no such tool.
    pub(super) fn parse(name: &str, mut arguments: Value, context: Context) -> Option<Result<Self, String>> {
        let wanted = if name == NAME { arguments["tool"].as_str().unwrap_or_default() } else { name };
        let all = (name == NAME || STANDARD.iter().any(|it| it.0 == name)).then(|| contents(context))?;
        let Some(spec) = all.iter().find(|it| it.name == wanted) else {
            let known = Vec::from_iter(all.iter().map(|it| it.name.as_str())).join(", ");
            return (name == NAME && !all.is_empty()).then(|| Err(format!("the toolbox has {known}")));
        };
        let manual = format!("{}\nIts args: {}", spec.description, spec.parameters);
        arguments.as_object_mut()?.retain(|_, value| !value.is_null());
        let outside = context.options.extensions.on_demand.iter().find(|it| it.tool.spec.name == name);
        let parsed = match (name, outside) {
            (_, Some(tool)) => Ok(Self::Outside(tool.clone(), arguments)),
            ("code-analyzer", _) => serde_json::from_value(arguments).map(Self::Analyzer),
            ("todo-manager", _) => serde_json::from_value(arguments).map(Self::Todo),
            ("scheduler", _) => serde_json::from_value(arguments).map(Self::Scheduler),
            ("propose", _) => serde_json::from_value(arguments).map(Self::Propose),
            _ => Ok(Self::Describe(manual.clone())),
        };
        Some(parsed.map_err(|why| format!("its arguments are wrong: {why}. {manual}")))
    }

    pub(super) fn only_reads(&self) -> bool {
        matches!(self, Self::Describe(_) | Self::Analyzer(_))
    }

    pub(crate) fn needs_approval(&self) -> bool {
        matches!(self, Self::Outside(tool, arguments) if (tool.needs_approval)(arguments))
    }

    pub(super) async fn run(self, context: Context<'_>) -> Result<String, Failure> {
        let work = async {
            match self {
                Self::Describe(manual) => Ok(manual),
                Self::Analyzer(call) => call.run(context).await,
                Self::Todo(call) => call.run(context).await,
                Self::Scheduler(call) => call.run(context).await,
                Self::Propose(call) => call.run(context).await,
                Self::Outside(OnDemand { tool, .. }, arguments) => {
                    (tool.handler)(arguments).await.map_err(Failure::Retry)
                }
            }
        };
        context.options.cancel.run_until_cancelled(Box::pin(work)).await.ok_or(crate::Stop::Cancelled)?
    }
}

/// The `action` of a tool that has these. The first is the default.
fn actions(names: &[&str]) -> Value {
    json!({"type": "string", "enum": names, "default": names[0]})
}

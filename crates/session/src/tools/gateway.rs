//! The one tool through which the model reaches MCP servers, so that none has to start for the prompt's sake.

use agent_model::{ToolCall, ToolResult, ToolSpec};
use agent_profile::{Profile, USUAL_TIMEOUT};
use serde_json::{Map, Value, json};

use super::{Context, Failure};
use crate::Stop;

/// A longer list is given without the tools' parameters.
const LONGEST_LIST: usize = 20_000;

#[derive(Debug, Clone)]
pub(crate) struct Gateway {
    server: String,
    /// `None` asks for the list.
    pub tool: Option<String>,
    arguments: Map<String, Value>,
}

pub(super) fn spec(profile: &Profile) -> Option<ToolSpec> {
    let names: Vec<_> = profile.servers.usable().map(|(name, _)| name).collect();
    let about = "Use an MCP server. Give only `server` to list its tools; add `tool` and `args` to call one.";
    let properties = json!({
        "server": {"type": "string", "enum": names},
        "tool": {"type": "string"},
        "args": {"type": "string", "description": "a JSON object"},
        "describe": {"type": "string", "description": "list only tools with this in their name"},
    });
    (!names.is_empty()).then(|| super::spec("mcp", about, &["server"], properties))
}

/// A call through the gateway as a call of `SERVER__TOOL`, which is what hooks, the log and people see.
pub(super) fn unwrap(call: &ToolCall, profile: &Profile) -> ToolCall {
    let wrapped = call.arguments.as_ref().ok().filter(|_| call.name == "mcp");
    let named = wrapped
        .and_then(|it| Some((it.get("server")?.as_str()?, it.get("tool")?.as_str().filter(|it| !it.is_empty())?)));
    let Some((server, tool)) = named.or_else(|| profile.mcp_tool(&call.name)) else { return call.clone() };
    let arguments = wrapped.map_or(call.arguments.clone(), |it| arguments(it.get("args").unwrap_or(&Value::Null)));
    ToolCall { id: call.id.clone(), name: format!("{server}__{tool}"), arguments }
}

pub(super) fn arguments(args: &Value) -> Result<Map<String, Value>, String> {
    match args {
        Value::Null => Ok(Map::new()),
        Value::String(text) if text.trim().is_empty() => Ok(Map::new()),
        Value::String(text) => serde_json::from_str(text).map_err(|why| format!("`args` is not a JSON object: {why}")),
        other => other.as_object().cloned().ok_or_else(|| "`args` is not a JSON object".into()),
    }
}

impl Gateway {
    pub(super) fn new(server: &str, tool: Option<&str>, arguments: Map<String, Value>) -> Self {
        Self { server: server.to_owned(), tool: tool.map(str::to_owned), arguments }
    }

    pub(super) async fn run(self, context: Context<'_>) -> Result<ToolResult, Failure> {
        let (name, server) = context.role.profile.servers.get("MCP server", &self.server).map_err(Failure::Retry)?;
        let servers = &context.role.servers;
        let work = async {
            if let Some(tool) = &self.tool {
                let limit = context.options.command_timeout.max(USUAL_TIMEOUT);
                return servers.call((name, server), (tool, self.arguments), limit, context).await;
            }
            let wanted = self.arguments.get("describe").and_then(Value::as_str).unwrap_or_default();
            let mut tools = servers.list(name, server, context).await?;
            tools.retain(|tool| tool.name.contains(wanted));
            let whole: String =
                tools.iter().map(|it| format!("{}: {} {}\n", it.name, it.description, it.parameters)).collect();
            let brief = tools
                .iter()
                .map(|it| format!("{}: {:.120}\n", it.name, it.description.lines().next().unwrap_or_default()));
            let advice = "Ask again with `describe` to see a tool's parameters.".to_owned();
            Ok(if whole.len() > LONGEST_LIST && tools.len() > 1 { brief.chain([advice]).collect() } else { whole }
                .into())
        };
        context.options.cancel.run_until_cancelled(work).await.ok_or(Stop::Cancelled)?
    }
}

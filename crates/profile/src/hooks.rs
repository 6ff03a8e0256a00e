//! `hooks/hooks.yaml`. A file that cannot be understood is an error, since going on would skip a guard.

use std::time::Duration;

use agent_core::settings::alike;
use agent_core::{ConfinedDirectory, FileError as Error, FileResult as Result, Settings};

use crate::warnings::Warnings;
use crate::{Profile, Script};

const USUAL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookEvent {
    SessionStart,
    PreQuery,
    PreToolUse,
    PostToolUse,
    PostToolFailure,
    FileChanged,
    PreResponse,
    PostResponse,
    Error,
    SessionEnd,
}

const EVENTS: [(HookEvent, &str); 10] = [
    (HookEvent::SessionStart, "on_session_start"),
    (HookEvent::PreQuery, "pre_query"),
    (HookEvent::PreToolUse, "pre_tool_use"),
    (HookEvent::PostToolUse, "post_tool_use"),
    (HookEvent::PostToolFailure, "post_tool_failure"),
    (HookEvent::FileChanged, "file_changed"),
    (HookEvent::PreResponse, "pre_response"),
    (HookEvent::PostResponse, "post_response"),
    (HookEvent::Error, "on_error"),
    (HookEvent::SessionEnd, "on_session_end"),
];

impl HookEvent {
    pub fn name(self) -> &'static str {
        EVENTS[self as usize].1
    }

    fn named(text: &str) -> Option<Self> {
        let fits = |name: &str| alike(name, text) || alike(name.trim_start_matches("on_"), text);
        EVENTS.iter().find(|(_, name)| fits(name)).map(|(event, _)| *event)
    }

    /// Whether there is still something to hold back when it fires.
    pub fn can_block(self) -> bool {
        matches!(self, Self::SessionStart | Self::PreQuery | Self::PreToolUse | Self::PostToolUse | Self::PreResponse)
    }
}

#[derive(Debug, Clone)]
pub struct Hook {
    pub event: HookEvent,
    /// Its script or command, as written.
    pub name: String,
    /// One that is missing fails each time that it should run.
    pub script: Result<Script, String>,
    pub timeout: Duration,
    pub fail_open: bool,
    /// If not empty, it runs for these tools only.
    tools: Vec<String>,
    place: Settings,
}

impl Hook {
    /// `write` stands for `edit` too, and the name of an MCP server for all its tools.
    pub fn applies_to(&self, tool: &str) -> bool {
        self.tools.is_empty() || self.tools.iter().any(|listed| covers(listed, tool))
    }
}

fn covers(listed: &str, tool: &str) -> bool {
    let same = |tool: &str| alike(&listed.trim_start_matches("mcp__").replace('.', "_"), tool);
    same(tool)
        || listed == "write" && tool == "edit"
        || tool.split_once("__").is_some_and(|(server, _)| same(server) || listed == "mcp")
}

/// A warning for each name under `applies_to` that is no tool.
pub(crate) fn idle(profile: &Profile) -> Vec<Error> {
    let is_tool = |name: &&String| {
        crate::tools::is_our_name(name)
            || profile.mcp_tool(name).is_some()
            || profile.servers.find(name).is_some()
            || profile.tools.0.iter().any(|tool| covers(name, &tool.name))
    };
    let unknown = profile
        .hooks
        .iter()
        .flat_map(|hook| hook.tools.iter().filter(|name| !is_tool(name)).map(move |name| (hook, name)));
    unknown
        .map(|(hook, name)| {
            hook.place.fault("applies_to", format!("the agent has no tool `{name}`"), "correct the name")
        })
        .collect()
}

pub(crate) fn of_agent(
    agent: &ConfinedDirectory,
    manifest: &mut Settings,
    warnings: &mut Warnings,
) -> Result<Vec<Hook>> {
    let folder = agent.inner("hooks")?;
    let homes: Vec<_> = folder.iter().chain([agent]).collect();
    let mut hooks = Vec::new();
    if let Some(mut top) =
        homes.iter().find_map(|home| home.settings(&["hooks.yaml", "hooks.yml"]).transpose()).transpose()?
    {
        top.skip("version spec_version name description");
        hooks = under(&mut top, &homes, warnings)?;
        hooks.extend(by_event(&mut top, &homes, warnings)?);
        if let Some(complaint) = top.complaint_about_unused() {
            // With nothing else in the file, these keys were meant to be its hooks.
            if hooks.is_empty() {
                return Err(Error { hint: "put the events under `hooks:`".into(), ..complaint });
            }
            warnings.add(complaint);
        }
    }
    // In a manifest, this key is mostly a pointer to the usual place.
    let holds_events = |value: &serde_json::Value| {
        value.as_object().is_some_and(|map| map.keys().any(|key| HookEvent::named(key).is_some()))
    };
    if manifest.peek("hooks").is_some_and(holds_events) {
        hooks.extend(under(manifest, &homes, warnings)?);
    }
    Ok(hooks)
}

/// The hooks under the key `hooks`: by event, or in a list where each names its event.
pub(crate) fn under(top: &mut Settings, homes: &[&ConfinedDirectory], warnings: &mut Warnings) -> Result<Vec<Hook>> {
    let unknown = |place: &Settings, key: &str, name: &str| {
        let names = EVENTS.map(|(_, name)| name).join(", ");
        place.fault(key, format!("`{name}` is not an event, so its hooks never run"), format!("use one of {names}"))
    };
    let mut hooks = Vec::new();
    if top.peek("hooks").is_some_and(|value| value.is_array()) {
        for mut entry in top.items("hooks", "script") {
            let name = entry.required(entry.which(&["event", "on", "trigger"]))?;
            match HookEvent::named(&name) {
                Some(event) => hooks.push(read(event, entry, homes, warnings)?),
                None => warnings.add(unknown(&entry, "event", &name)),
            }
        }
        return Ok(hooks);
    }
    let mut section = top.section("hooks")?;
    hooks = by_event(&mut section, homes, warnings)?;
    for name in section.keys() {
        warnings.0.extend((!section.items(&name, "script").is_empty()).then(|| unknown(&section, &name, &name)));
    }
    Ok(hooks)
}

fn by_event(section: &mut Settings, homes: &[&ConfinedDirectory], warnings: &mut Warnings) -> Result<Vec<Hook>> {
    let mut hooks = Vec::new();
    for key in section.keys() {
        let Some(event) = HookEvent::named(&key) else { continue };
        for entry in section.items(&key, "script") {
            hooks.push(read(event, entry, homes, warnings)?);
        }
    }
    Ok(hooks)
}

fn read(event: HookEvent, mut entry: Settings, homes: &[&ConfinedDirectory], warnings: &mut Warnings) -> Result<Hook> {
    let name = entry.clone().required(entry.which(&["script", "path", "command", "run"]))?;
    let script = Script::read(&mut entry, homes).expect("one of its keys is there");
    let timeout = entry.duration("timeout")?.unwrap_or(USUAL_TIMEOUT);
    let fail_open = entry.flag("fail_open")?.unwrap_or(false);
    let tools = crate::skills::tool_names(&entry.list("applies_to")?.join(" "));
    let tools = if tools.iter().any(|name| name == "*") { Vec::new() } else { tools };
    entry.skip("description compliance name id");
    warnings.unused(&entry);
    let script = script.map_err(|mut why| {
        if event.can_block() && !fail_open {
            why.problem += &format!(", so every {} is blocked", event.name());
        }
        warnings.add(why.clone());
        why.one_line()
    });
    Ok(Hook { event, name: crate::markdown::summarise(&name), script, timeout, fail_open, tools, place: entry })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_event_has_its_own_name() {
        for (event, name) in super::EVENTS {
            assert_eq!((event.name(), super::HookEvent::named(&name.to_uppercase())), (name, Some(event)));
        }
    }
}

//! `file` and `ping`. Each call becomes one of a built-in tool, so that it is confined and meets the hooks as that would.

use agent_model::{ToolCall, ToolSpec};
use serde_json::{Map, Value, json};

use super::actions;
use crate::tools::spec;

const FILE_ACTIONS: [&str; 9] = ["list", "read", "write", "append", "info", "copy", "move", "mkdir", "delete"];
/// Seconds.
const PING_PATIENCE: u64 = 10;
const LONGEST_WAIT: u64 = 100;

pub(super) fn file_spec() -> ToolSpec {
    let text = json!({"type": "string"});
    let properties = json!({"action": actions(&FILE_ACTIONS), "path": text, "to": text, "content": text});
    spec(
        "file",
        "Lists, reads, writes, copies, moves and deletes files. Copy and move replace nothing.",
        &[],
        properties,
    )
}

pub(super) fn ping_spec() -> ToolSpec {
    let wait = json!({"type": "integer", "description": "seconds to wait for a server that is starting"});
    let about = "Tells whether a web server answers, and how fast. Without url, whether commands run.";
    spec("ping", about, &[], json!({"url": {"type": "string"}, "wait": wait}))
}

pub(super) fn translate(call: ToolCall) -> ToolCall {
    let translated =
        call.arguments.clone().and_then(|given| if call.name == "file" { file(&given) } else { ping(&given) });
    match translated {
        Ok((name, arguments)) => {
            ToolCall { name: name.into(), arguments: Ok(serde_json::from_value(arguments).unwrap_or_default()), ..call }
        }
        Err(why) => ToolCall { arguments: Err(why), ..call },
    }
}

fn text<'a>(given: &'a Map<String, Value>, key: &str) -> Result<&'a str, String> {
    given.get(key).and_then(Value::as_str).ok_or_else(|| format!("it needs `{key}`"))
}

fn quoted(given: &Map<String, Value>, key: &str) -> Result<String, String> {
    Ok(shlex::try_quote(text(given, key)?).map_err(|why| format!("`{key}` is wrong: {why}"))?.into())
}

fn file(given: &Map<String, Value>) -> Result<(&'static str, Value), String> {
    let (path, to) = (quoted(given, "path"), quoted(given, "to"));
    let onto_nothing = |verb: &str| {
        let (path, to) = (path.clone()?, to.clone()?);
        Ok::<_, String>(format!(
            "if [ -e {to} ]; then echo {to} exists >&2; false; else mkdir -p -- \"$(dirname -- {to})\" && {verb} -- {path} {to}; fi"
        ))
    };
    let command = match text(given, "action").unwrap_or(FILE_ACTIONS[0]) {
        "list" => return Ok(("search", json!({"path": text(given, "path").unwrap_or_default()}))),
        "read" => return Ok(("read", json!({"path": text(given, "path")?}))),
        "write" => return Ok(("write", json!({"path": text(given, "path")?, "content": text(given, "content")?}))),
        "append" => format!("printf %s {} >>{}", quoted(given, "content")?, path?),
        "info" => format!("ls -ld -- {}", path?),
        "copy" => onto_nothing("cp -R")?,
        "move" => onto_nothing("mv")?,
        "mkdir" => format!("mkdir -p -- {}", path?),
        "delete" => format!("rm -r -- {}", path?),
        _ => return Err(format!("its actions are {}", FILE_ACTIONS.join(", "))),
    };
    Ok(("cli", json!({"command": command})))
}

/// From within the sandbox, where the servers are that the model has started.
fn ping(given: &Map<String, Value>) -> Result<(&'static str, Value), String> {
    if text(given, "url").is_err() {
        let other = given.keys().find(|key| *key != "url" && *key != "wait");
        return other
            .map_or(Ok(("cli", json!({"command": "echo pong"}))), |key| Err(format!("it takes `url`, not `{key}`")));
    }
    let wait = given.get("wait").and_then(Value::as_u64).unwrap_or_default().min(LONGEST_WAIT);
    let command = format!(
        "curl -q -sS -g -o /dev/null --proto =http,https --noproxy localhost,127.0.0.1,::1 --max-time {PING_PATIENCE} \
         --retry {wait} --retry-max-time {wait} --retry-delay 1 --retry-connrefused \
         -w 'HTTP %{{http_code}}, %{{size_download}} bytes in %{{time_total}} s\\n' --url {}",
        quoted(given, "url")?
    );
    Ok(("cli", json!({"command": command})))
}

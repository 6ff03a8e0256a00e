//! Between our events and messages, and the protocol's content and updates.

use std::path::Path;

use agent_core::{ConfinedDirectory, DeltaType, Event};
use agent_model::Message;
use agent_profile::{Address, Part, Server};
use agent_sandbox::Program;
use serde_json::{Value, json};

use crate::cli::view::text;

pub fn prompt_text(blocks: &Value) -> String {
    let text = |block: &Value| match (block["text"].as_str(), block["uri"].as_str(), &block["resource"]) {
        (Some(text), ..) => Some(text.to_owned()),
        (_, Some(uri), _) => {
            let path =
                url::Url::parse(uri).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
            Some(format!("@{}", path.map_or(uri.to_owned(), |path| path.display().to_string())))
        }
        (.., resource) => Some(format!("{}:\n```\n{}\n```", resource["uri"].as_str()?, resource["text"].as_str()?)),
    };
    blocks.as_array().into_iter().flatten().filter_map(text).collect::<Vec<_>>().join("\n")
}

pub fn mcp_server(server: &Value) -> Option<Part<Server>> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let list = |key: &str| server[key].as_array().into_iter().flatten();
    let pairs = |key| list(key).filter_map(|pair| text(&pair["name"]).zip(text(&pair["value"]))).collect();
    let how = match text(&server["command"]) {
        Some(command) => {
            let argv = [command].into_iter().chain(list("args").filter_map(text)).collect();
            Server::Stdio(Program { argv, dir: None, env: pairs("env") })
        }
        None => Server::Http(Address { url: text(&server["url"])?, headers: pairs("headers") }),
    };
    let name = text(&server["name"])?;
    Some(Part { stem: name.clone(), name, path: "the editor".into(), state: Ok(how) })
}

pub fn of_event(event: Event, dir: &Path) -> Option<Value> {
    Some(match event {
        Event::Delta { delta_type: DeltaType::Text, content } => chunk("agent_message_chunk", &content),
        Event::Delta { delta_type: DeltaType::Thinking, content } => chunk("agent_thought_chunk", &content),
        Event::Retry { reason: content, .. } | Event::Warning { content } => {
            chunk("agent_message_chunk", &format!("\n\n> {content}\n\n"))
        }
        Event::ToolUse { tool_call_id, tool_name, args } => begun(describe_call(&tool_call_id, &tool_name, &args, dir)),
        Event::ToolResult { tool_call_id, tool_name, content, is_error } => {
            ended(&tool_call_id, &tool_name, &content, is_error)
        }
        _ => return None,
    })
}

pub fn of_history(messages: &[Message], dir: &Path) -> Vec<Value> {
    let (mut updates, mut calls) = (Vec::new(), &[][..]);
    for message in messages {
        match message {
            Message::User(text) => updates.push(chunk("user_message_chunk", text)),
            Message::Assistant(reply) => {
                calls = &reply.calls;
                updates.extend((!reply.text.is_empty()).then(|| chunk("agent_message_chunk", &reply.text)));
            }
            Message::Results(results) => {
                for (call, result) in calls.iter().zip(results) {
                    let args = call.arguments.clone().unwrap_or_default().into();
                    updates.push(begun(describe_call(&call.id, &call.name, &args, dir)));
                    updates.push(ended(&call.id, &call.name, &result.text, result.failed));
                }
            }
        }
    }
    updates
}

pub fn describe_call(id: &str, name: &str, args: &Value, dir: &Path) -> Value {
    let kind = match name {
        "read" | "search" | "edit" => name,
        "write" => "edit",
        "cli" => "execute",
        _ => "other",
    };
    let parts = || [args].into_iter().chain(args["edits"].as_array().into_iter().flatten());
    let is_on = |flag: &&str| parts().any(|part| part[flag] == true || part[flag] == "true");
    let flags: String = ["regex", "replace_all"].into_iter().filter(is_on).map(|flag| format!(" ({flag})")).collect();
    let title = format!("{name} {}{flags}", text::subject(args));
    let mut call = json!({"toolCallId": id, "title": title, "kind": kind, "rawInput": args});
    if let Some(path) = args["path"].as_str().map(|path| dir.join(path).display().to_string()) {
        call["locations"] = json!([{"path": path}]);
        let diff = |part: &Value| {
            let new = part["new_string"].as_str().or(part["content"].as_str())?;
            Some(json!({"type": "diff", "path": path, "oldText": part["old_string"].as_str(), "newText": new}))
        };
        call["content"] = parts().filter_map(diff).collect();
    }
    call
}

/// A call that waits for permission. A file that it would replace is shown as it is now.
pub fn describe_request(id: &str, name: &str, args: &Value, dir: &Path) -> Value {
    let mut call = describe_call(id, name, args, dir);
    call["status"] = "pending".into();
    if let Some((path, diff)) = args["path"].as_str().zip(call.pointer_mut("/content/0")).filter(|_| name == "write") {
        let inner = Path::new(path).strip_prefix(dir).unwrap_or(Path::new(path)).to_string_lossy();
        let old = || {
            ConfinedDirectory::open(dir)
                .and_then(|it| it.read(&inner))
                .unwrap_or_else(|_| "[It cannot be shown.]".into())
        };
        diff["oldText"] = dir.join(path).exists().then(old).into();
    }
    call
}

fn chunk(kind: &str, text: &str) -> Value {
    json!({"sessionUpdate": kind, "content": {"type": "text", "text": text}})
}

fn begun(mut call: Value) -> Value {
    (call["sessionUpdate"], call["status"]) = ("tool_call".into(), "in_progress".into());
    call
}

fn ended(id: &str, name: &str, text: &str, failed: bool) -> Value {
    let mut update = json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": if failed { "failed" } else { "completed" }});
    // Content replaces what is shown, and for a change that is its diff.
    if failed || !["edit", "write"].contains(&name) {
        update["content"] = json!([{"type": "content", "content": {"type": "text", "text": text}}]);
    }
    update
}

//! A fleet's progress for a log collector: one JSON object on each line of stderr, with nothing of a conversation.

use agent_core::{Event, Events};
use agent_secrets::Scanner;
use serde_json::{Value, json};

use super::print_progress;

pub fn events(scanner: Scanner) -> Events {
    Events::new(scanner, |event| log(None, event))
}

pub fn write(level: &str, event: &str, fields: Value) {
    let mut line = json!({"time": jiff::Timestamp::now(), "level": level, "event": event});
    fields.as_object().into_iter().flatten().filter(|it| !it.1.is_null()).for_each(|(key, it)| line[key] = it.clone());
    print_progress(&format!("{line}\n"));
}

fn log(task: Option<&str>, event: Event) {
    let level = |is_well| if is_well { "info" } else { "warn" };
    match event {
        Event::Inner { agent, event } => log(agent.split('/').next(), *event),
        Event::TaskStart { task, title, agent } => {
            write("info", "task_start", json!({"task": task, "title": title, "agent": agent}))
        }
        Event::TaskEnd { task, outcome, detail } => {
            write(level(outcome != "failed"), "task_end", json!({"task": task, "outcome": outcome, "message": detail}))
        }
        Event::StepEnd { name, status, .. } => {
            write("info", "step_end", json!({"task": task, "name": name, "status": status}))
        }
        Event::SessionEnd { stop, usage, .. } => {
            write("info", "session_end", json!({"task": task, "stop": stop, "usage": usage}))
        }
        Event::Retry { reason, wait_ms, .. } => {
            write("warn", "retry", json!({"task": task, "message": reason, "wait_ms": wait_ms}))
        }
        Event::Note { content } => write("info", "note", json!({"task": task, "message": content})),
        Event::Warning { content } => write("warn", "warning", json!({"message": content})),
        _ => {}
    }
}

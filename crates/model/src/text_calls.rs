//! A local server with the wrong chat template passes tool calls on as text, and a small model forgets their tags.

use serde_json::Value;

use crate::{Message, Request, ToolCall, ToolSpec};

/// The calls in a reply that is nothing but `<tool_call>` blocks naming offered tools. A reply that merely quotes one,
/// or whose last block is cut off, has none.
pub(crate) fn parse(text: &str, tools: &[ToolSpec]) -> Option<Vec<ToolCall>> {
    let answer = text.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    let mut rest = answer.map_or(text, |(_, answer)| answer).trim();
    let mut calls = Vec::new();
    while !rest.is_empty() {
        let body = rest.strip_prefix("<tool_call>")?;
        let mut values = serde_json::Deserializer::from_str(body).into_iter::<Value>();
        let call = values.next()?.ok()?;
        rest = body[values.byte_offset()..].trim_start().strip_prefix("</tool_call>")?.trim_start();
        calls.push(offered(&call, tools)?);
    }
    (!calls.is_empty()).then_some(calls)
}

/// The words of a reply whose last line is a call without tags, and that call. A line in a code fence is an example, and
/// one that the model has been shown is a quotation.
pub(crate) fn trailing<'t>(text: &'t str, request: Request) -> Option<(&'t str, ToolCall)> {
    let (words, line) = text.trim_end().rsplit_once('\n').unwrap_or(("", text.trim_end()));
    let call = offered(&serde_json::from_str(line).ok()?, request.tools)?;
    let shows_it = |message: &Message| match message {
        Message::User(text) => text.contains(line.trim()),
        Message::Results(results) => results.iter().any(|it| it.text.contains(line.trim())),
        Message::Assistant(_) => false,
    };
    let is_shown = request.system.contains(line.trim()) || request.messages.iter().any(shows_it);
    (!is_shown && words.matches("```").count() % 2 == 0).then_some((words.trim_end(), call))
}

fn offered(call: &Value, tools: &[ToolSpec]) -> Option<ToolCall> {
    let name = tools.iter().find(|tool| call["name"] == tool.name)?.name.clone();
    Some(ToolCall { id: fresh_id(), name, arguments: Ok(call["arguments"].as_object()?.clone()) })
}

/// Nine letters and digits is the one form of id that every provider takes.
pub(crate) fn fresh_id() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
}

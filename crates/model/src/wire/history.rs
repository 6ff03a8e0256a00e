//! Our record to rig's types and back.

use std::sync::Arc;

use agent_core::Usage;
use rig_core::completion::{CompletionRequest, CompletionResponse, FinishReason, ToolDefinition};
use rig_core::message::{self as rig, AssistantContent, AssistantMessage, MimeType, ToolName};

use crate::{Endpoint, Image, Message, Native, Reply, Request, ToolCall, ToolResult, ToolSpec, text_calls};

/// For `model`, which gets no other model's thinking or signatures.
pub fn messages(messages: &[Message], model: &str) -> Vec<rig::Message> {
    let mut history = Vec::with_capacity(messages.len());
    for message in messages {
        history.push(match (message, history.last()) {
            (Message::User(text), _) => rig::Message::user(text),
            (Message::Assistant(reply), _) if reply.is_empty() => continue,
            (Message::Assistant(reply), _) => rig::Message::Assistant(
                reply
                    .native
                    .message
                    .as_deref()
                    .filter(|_| reply.model == model)
                    .cloned()
                    .unwrap_or_else(|| rebuild(reply)),
            ),
            (Message::Results(results), Some(rig::Message::Assistant(turn))) => {
                rig::Message::User { content: turn.tool_calls().zip(results).map(answer).collect() }
            }
            (Message::Results(_), _) => continue,
        });
    }
    history
}

/// The request without its messages.
pub fn frame(request: Request) -> CompletionRequest {
    let mut encoded = CompletionRequest::new(rig::Message::system(request.system));
    let define = |tool: &ToolSpec| {
        Some(ToolDefinition::new(ToolName::new(&tool.name).ok()?, &tool.description, tool.parameters.clone()))
    };
    encoded.tools = request.tools.iter().filter_map(define).map(Arc::new).collect();
    encoded
}

fn answer((call, result): (&rig::ToolCall, &ToolResult)) -> rig::UserContent {
    let mut content = vec![rig::ToolResultContent::text(&result.text)];
    let image = |image: &Image| {
        rig::ToolResultContent::image_base64(&image.base64, MimeType::from_mime_type(&image.media_type), None)
    };
    content.extend(result.image.as_ref().map(image));
    rig::UserContent::ToolResult(rig::ToolResult { is_error: result.failed, ..call.result(content) })
}

fn rebuild(reply: &Reply) -> AssistantMessage {
    let text = (!reply.text.is_empty()).then(|| AssistantContent::text(&reply.text));
    let call = |call: &ToolCall| {
        let arguments = call.arguments.clone().unwrap_or_default().into();
        let function = rig::ToolFunction::new(ToolName::new(&call.name).ok()?, arguments);
        Some(AssistantContent::ToolCall(rig::ToolCall::from_wire(&call.id, function)))
    };
    AssistantMessage::new(text.into_iter().chain(reply.calls.iter().filter_map(call)).collect())
}

pub fn decode(response: CompletionResponse, request: Request, endpoint: &Endpoint) -> Reply {
    let cut_off = response.finish_reason() == Some(FinishReason::Length);
    let input_tokens = response.usage.input_tokens.unwrap_or(0);
    // xAI counts reasoning in the total alone.
    let beyond_input = response.usage.total_tokens.unwrap_or(0).saturating_sub(input_tokens);
    let mut usage = Usage {
        input_tokens,
        output_tokens: response.usage.output_tokens.unwrap_or(0).max(beyond_input),
        cache_read_tokens: response.usage.cached_input_tokens.unwrap_or(0),
        cache_write_tokens: response.usage.cache_creation_input_tokens.unwrap_or(0),
        requests: 1,
        ..Usage::default()
    };
    let priced =
        endpoint.get_price(input_tokens).filter(|_| response.usage.is_reported()).map(|price| price.of(&usage));
    // A cost in parts is rig's own reckoning. One that a gateway reports may leave out what its vendor bills.
    let reported = response.usage.cost.filter(|cost| cost.input.is_none() && cost.total > 0.0).map(|cost| cost.total);
    let vendor_bills_separately = response.raw["usage"]["is_byok"] == true;
    if endpoint.has_estimated_price() && reported.is_some() && !vendor_bills_separately {
        usage.cost_usd = reported;
    } else {
        usage.cost_usd = priced.into_iter().chain(reported).reduce(f64::max);
        usage.cost_is_estimate = endpoint.has_estimated_price() && usage.cost_usd.is_some();
    }
    let model = endpoint.name.clone();
    let (text, response_is_chat) = (response.text(), response.provider() == super::codec::COMPATIBLE.name);
    let mut turn = response.head().with_content(response.choice);
    let mut calls = Vec::new();
    for block in &mut turn.content {
        let item = block.native_item().cloned();
        let AssistantContent::ToolCall(call) = block else { continue };
        let unnamed = call.id.is_local() && response_is_chat;
        if unnamed {
            // rig would number such calls by their place in the history, which it sees only one exchange at a time.
            call.id = rig::CallId::from_wire(text_calls::fresh_id());
        }
        let broken = call.function.invalid_arguments.take().is_some();
        if broken {
            // rig salvages half a string into a plausible whole, and some servers choke on the half when it comes back.
            call.function.arguments.clear();
        }
        let arguments = match (cut_off, broken) {
            (true, _) => Err("the reply was cut off at the output limit; send it again in smaller pieces".to_owned()),
            (_, true) => Err("its arguments were cut off or are not a JSON object; send it again".to_owned()),
            _ => Ok(call.function.arguments.clone()),
        };
        calls.push(ToolCall {
            id: call.id.wire().into_owned(),
            name: call.function.name.as_str().to_owned(),
            arguments,
        });
        if let Some(item) = item.filter(|_| unnamed && !broken) {
            *block = block.clone().with_native(item);
        }
    }
    if calls.is_empty() && !cut_off {
        if let Some(calls) = text_calls::parse(&text, request.tools) {
            return Reply { model, calls, usage, ..Reply::default() };
        } else if let Some((words, call)) = text_calls::trailing(&text, request).filter(|_| !endpoint.official) {
            return Reply { model, text: words.into(), calls: vec![call], usage, ..Reply::default() };
        }
    }
    Reply { model, text, calls, usage, cut_off, native: Native { message: Some(turn.into()), ..Native::default() } }
}

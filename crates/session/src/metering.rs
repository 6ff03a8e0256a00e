//! Charges each attempt at a reply to the budget, including an attempt that fails after output has begun.

use agent_core::Usage;
use agent_model::{Constraints, Error, Facts, Model, Progress, Reply, Request};

use crate::{Budget, Stop};

/// For output that the server did not count.
const BYTES_PER_TOKEN: usize = 3;

/// Makes one attempt at a prompt of about `input_tokens`. The outer error means that the budget does not cover it.
pub(crate) async fn attempt_within_budget(
    model: &dyn Model,
    budget: &Budget,
    request: Request<'_>,
    input_tokens: u64,
    progress: &mut (dyn FnMut(Progress) + Send),
) -> Result<Result<Reply, Error>, Stop> {
    // A quarter more than our estimate, which may be low.
    let max_input = input_tokens + input_tokens / 4;
    let facts = Facts { price: model.get_price(max_input), ..model.facts() };
    let reservation =
        budget.reserve(max_input, request.constraints.max_tokens, facts).await.map_err(Stop::OverBudget)?;
    // Some servers refuse a limit that does not fit into the window beside the prompt.
    let window_left = facts.context.and_then(|window| window.checked_sub(max_input)).filter(|left| *left > 0);
    let budget_limit = reservation.max_output.map(|limit| limit.min(window_left.unwrap_or(limit)));
    let constraints =
        &Constraints { max_tokens: budget_limit.or(request.constraints.max_tokens), ..request.constraints.clone() };

    let mut streamed_bytes = 0;
    let mut count_and_forward = |event: Progress| {
        if let Progress::Text(text) | Progress::Thinking(text) | Progress::Arguments(text) = event {
            streamed_bytes += text.len();
        }
        progress(event);
    };
    let result = model.attempt(Request { constraints, ..request }, &mut count_and_forward).await;

    let estimate_usage = |output_bytes: usize| Usage {
        input_tokens,
        output_tokens: (output_bytes / BYTES_PER_TOKEN) as u64,
        ..Usage::default()
    };
    let mut usage = match &result {
        Ok(reply) if reply.usage.total_tokens() > 0 => reply.usage,
        Ok(reply) => {
            let reply_bytes = serde_json::to_vec(&(&reply.text, &reply.calls)).map_or(0, |json| json.len());
            // A cost of zero is only the price of the zero tokens that were reported.
            let cost_usd = reply.usage.cost_usd.filter(|cost| *cost > 0.0);
            Usage { cost_usd, ..estimate_usage(reply_bytes.max(streamed_bytes)) }
        }
        Err(_) if streamed_bytes > 0 => estimate_usage(streamed_bytes),
        Err(_) => Usage::default(),
    };
    usage.cost_usd = usage.cost_usd.or_else(|| model.get_price(usage.input_tokens).map(|price| price.of(&usage)));
    reservation.settle(&usage);
    Ok(result)
}

#[cfg(test)]
mod tests {
    use agent_model::{Endpoint, Message, Source};
    use agent_testkit::{ScriptedModel, Step, delta};
    use serde_json::json;

    use super::*;

    /// Returns how many of 10 attempts with a $0.10 prompt a budget of $0.50 admits.
    async fn count_admitted_attempts(step: Step) -> usize {
        let server = ScriptedModel::start([step]);
        let spec = format!("proxy:claude-not-listed@{}", server.url);
        let model = agent_model::connect(Endpoint::resolve(&spec, Source::User, &Default::default()).unwrap()).unwrap();
        let budget = Budget::new(Some(0.5), None);
        let messages = [Message::User("Go".into())];
        let request = Request { system: "", messages: &messages, tools: &[], constraints: &Constraints::default() };
        for _ in 0..10 {
            _ = attempt_within_budget(&*model, &budget, request, 10_000, &mut |_| {}).await;
        }
        server.requests().len()
    }

    #[tokio::test]
    async fn a_reply_whose_usage_is_all_zeros_is_charged_by_estimate() {
        let usage = json!({"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}});
        let reply = Step::Stream(vec![delta(json!({"content": "Done."}), Some("stop")), usage]);
        assert_eq!(count_admitted_attempts(reply).await, 4);
    }

    #[tokio::test]
    async fn interrupted_streams_are_charged_and_rejected_requests_are_not() {
        let call = json!({"index": 0, "id": "a", "function": {"name": "f", "arguments": "{\"path\":"}});
        for output in [json!({"content": "half"}), json!({"tool_calls": [call]})] {
            assert_eq!(count_admitted_attempts(Step::Cut(vec![delta(output, None)])).await, 4);
        }
        assert_eq!(count_admitted_attempts(Step::Http(503, "", String::new())).await, 10);
    }
}

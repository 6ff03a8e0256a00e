//! The two requests that a model makes for the verifier: the plan before the work, and the review after it. Each runs
//! in a fresh context that has none of the worker's messages.

mod plan;
mod review;

use agent_core::Usage;
use agent_session::{Extensions, Purpose, Session, SessionOptions, Stop, Workspace};
use agent_verify::TaskWorktree;
use serde::de::DeserializeOwned;

use crate::Result;

pub(crate) struct Reviewer {
    options: SessionOptions,
    worker_session_id: String,
    /// Of all its requests so far.
    pub usage: Usage,
}

struct Request<'a> {
    /// What events call it.
    label: &'a str,
    instructions: &'a str,
    prompt: String,
    tools: &'a [&'a str],
    max_turns: u32,
}

/// Why an answer is not used. That is noted, and changes no verdict.
#[derive(Debug, PartialEq, thiserror::Error)]
enum UnusableAnswer {
    #[error("it did not finish ({0})")]
    Unfinished(String),
    #[error("it is not the JSON that was asked for")]
    Malformed,
}

impl Reviewer {
    /// `options` are the worker's, with the model that reviews.
    pub fn new(options: SessionOptions, worker_session_id: &str) -> Self {
        Self { options, worker_session_id: worker_session_id.to_owned(), usage: Usage::default() }
    }

    async fn request_answer<T: DeserializeOwned>(
        &mut self,
        worktree: &TaskWorktree,
        request: Request<'_>,
    ) -> Result<Result<T, UnusableAnswer>> {
        let worker_extensions = &self.options.extensions;
        let extensions = Extensions {
            allowed_tools: Some(request.tools.iter().map(|name| (*name).to_owned()).collect()),
            disallowed_tools: worker_extensions.disallowed_tools.clone(),
            before_call: worker_extensions.before_call.clone(),
            approver: worker_extensions.approver.clone(),
            ..Extensions::default()
        };
        let max_turns = request.max_turns.min(self.options.max_turns);
        let events = self.options.events.within(request.label);
        let options = SessionOptions { extensions, events, max_turns, ..self.options.clone() };
        let workspace = Workspace::under(worktree.get_host(), worktree.build_model_policy(), &options.profile)?;
        let purpose = Purpose::Delegated(self.worker_session_id.clone());
        let mut session = Session::start_with_system_prompt(options, request.instructions, workspace, purpose);
        let stop = session.prompt(request.prompt, None).await;
        self.usage = [self.usage, session.usage()].into_iter().sum();
        session.end(&stop).await;
        Ok(match stop {
            Stop::Finished(reply) => parse_answer(&self.options.events.scanner().redact(&reply)),
            other => Err(UnusableAnswer::Unfinished(other.to_string().lines().next().unwrap_or_default().to_owned())),
        })
    }
}

/// The last JSON object in `reply` that has the expected form, whatever text or code fence surrounds it.
fn parse_answer<T: DeserializeOwned>(reply: &str) -> Result<T, UnusableAnswer> {
    const MAX_TRIED_COUNT: usize = 200;
    let parse_at = |offset: usize| serde_json::Deserializer::from_str(&reply[offset..]).into_iter().next()?.ok();
    let mut offsets = reply.rmatch_indices('{').map(|(offset, _)| offset).take(MAX_TRIED_COUNT);
    offsets.find_map(parse_at).ok_or(UnusableAnswer::Malformed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Answer {
        items: Vec<serde_json::Value>,
    }

    #[test]
    fn an_answer_is_found_within_prose() {
        let expected = Ok(Answer { items: vec![serde_json::json!({"a": 1})] });
        for reply in [r#"{"items": [{"a": 1}]}"#, "Given {x}:\n```json\n{\"items\": [{\"a\": 1}]}\n```\nDone {}."] {
            assert_eq!(parse_answer(reply), expected, "{reply}");
        }
        for reply in ["", "The task is done.", "{}", r#"{"items": 3}"#, r#"{"items": ["#] {
            assert_eq!(parse_answer::<Answer>(reply), Err(UnusableAnswer::Malformed), "{reply}");
        }
    }

    proptest! {
        #![proptest_config(agent_testkit::seeded())]

        #[test]
        fn text_around_an_answer_does_not_change_it(before in "[^i]{0,40}", after in "[^i]{0,40}") {
            let reply = format!("{before}{{\"items\": []}}{after}");
            prop_assert_eq!(parse_answer(&reply), Ok(Answer { items: Vec::new() }));
        }
    }
}

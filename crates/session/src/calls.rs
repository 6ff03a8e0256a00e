//! Runs the calls of one reply. Whatever happens, each gets exactly one result.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use agent_core::{Event, Events};
use agent_model::{ToolCall, ToolResult};
use futures_util::future::join_all;

use crate::clearance::perform;
use crate::safety_net::SafetyNet;
use crate::tools::{self, Context, Failure, Tool};
use crate::{Stop, Upkeep};

/// The same call may fail in the same way this often before the model is warned. Once more, and it is stopped.
const REPEATS: usize = 3;
/// How many of the latest failures are remembered.
const MEMORY: usize = 12;

pub(crate) struct Calls<'u> {
    events: Events,
    upkeep: Option<&'u mut dyn Upkeep>,
    net: Option<SafetyNet>,
    hasher: RandomState,
    /// Failures since a file was last changed.
    failures: VecDeque<u64>,
    /// The latest calls, however they ended.
    latest: VecDeque<u64>,
}

impl<'u> Calls<'u> {
    pub fn new(events: &Events, upkeep: Option<&'u mut dyn Upkeep>, net: Option<SafetyNet>) -> Self {
        Self {
            events: events.clone(),
            upkeep,
            net,
            hasher: RandomState::new(),
            failures: VecDeque::new(),
            latest: VecDeque::new(),
        }
    }

    pub async fn run(&mut self, calls: &[ToolCall], context: Context<'_>) -> (Vec<ToolResult>, Option<Stop>) {
        let calls: Vec<_> = calls.iter().map(|call| tools::unwrap(call, context)).collect();
        let parse = |(n, call)| match Tool::parse(call, context) {
            Ok(Tool::GiveUp(_)) if n > 0 => (call, Err("look at the results above before you give up".to_owned())),
            tool => (call, tool),
        };
        let parsed: Vec<_> = calls.iter().enumerate().map(parse).collect();
        let mut results = Vec::with_capacity(calls.len());
        let (mut stop, mut skipping) = (None, None);
        for group in parsed.chunk_by(|a, b| matches!((&a.1, &b.1), (Ok(a), Ok(b)) if a.runs_beside(b))) {
            let mut preface = match (&mut self.upkeep, &group[0].1, &skipping) {
                (Some(upkeep), Ok(Tool::Cli(_)), None) => upkeep.before_command().await,
                _ => None,
            };
            group.iter().for_each(|(call, _)| self.announce(call));
            if let Some(net) =
                self.net.take_if(|_| group.iter().flat_map(|(_, tool)| tool).any(Tool::may_change_anything))
            {
                net.secure(&self.events).await;
            }
            let outcomes =
                join_all(group.iter().map(|(call, tool)| perform(call, tool, skipping.as_deref(), context))).await;
            for ((call, tool), outcome) in group.iter().zip(outcomes) {
                let ran = skipping.is_none();
                let mut result = match outcome {
                    Ok(result) => result,
                    Err(Failure::Retry(text)) => ToolResult::failure(text),
                    Err(Failure::Stop(why)) => ToolResult::failure(stop.insert(why).to_string()),
                };
                // A call that could not be read may have been an edit.
                let changes_files = tool.as_ref().map_or(true, Tool::changes_files);
                if ran && self.is_stuck(call, &mut result) {
                    stop.get_or_insert(Stop::Failed(format!(
                        "the model kept repeating a `{}` call to no effect",
                        call.name
                    )));
                } else if !result.failed && changes_files {
                    self.failures.clear();
                }
                if ran && (stop.is_some() || result.failed && changes_files) {
                    skipping = Some(format!("Not run, because the `{}` call before it did not succeed.", call.name));
                }
                result.text.insert_str(0, &preface.take().map_or(String::new(), |note| note + "\n"));
                results.push(self.publish(call, result));
            }
        }
        (results, stop)
    }

    /// Whether one call keeps failing in the same way, or two keep taking turns with the same results.
    fn is_stuck(&mut self, call: &ToolCall, result: &mut ToolResult) -> bool {
        let this = self.hasher.hash_one((&call.name, &call.arguments, &result.text));
        for list in [&mut self.latest].into_iter().chain(result.failed.then_some(&mut self.failures)) {
            list.truncate(MEMORY - 1);
            list.push_front(this);
        }
        let failures = self.failures.iter().filter(|earlier| result.failed && **earlier == this).count();
        let alternates = |n: &usize| self.latest.get(*n) == self.latest.get(n % 2) && self.latest.get(1) != Some(&this);
        let repeats = failures.max((0..self.latest.len()).take_while(alternates).count() / 2);
        if repeats == REPEATS {
            result
                .text
                .push_str("\nThis call has now ended in the same way three times. Do something different, or give up.");
        }
        repeats > REPEATS
    }

    fn announce(&self, call: &ToolCall) {
        let args = call.arguments.clone().unwrap_or_default().into();
        self.events.emit(Event::ToolUse { tool_call_id: call.id.clone(), tool_name: call.name.clone(), args });
    }

    fn publish(&self, call: &ToolCall, mut result: ToolResult) -> ToolResult {
        self.events.redact(&mut result.text);
        let (tool_call_id, tool_name) = (call.id.clone(), call.name.clone());
        let (content, is_error) = (result.text.clone(), result.failed);
        self.events.emit(Event::ToolResult { tool_call_id, tool_name, content, is_error });
        result
    }
}

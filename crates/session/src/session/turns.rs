//! The loop: ask the model, run its calls, and repeat until it has nothing more to call.

use std::sync::atomic::Ordering;

use agent_core::{DeltaType, Event};
use agent_model::{Message, Native, Reply};
use agent_profile::HookEvent;
use serde_json::json;

use super::{Session, Stop, Upkeep};
use crate::calls::Calls;
use crate::conversation::Shown;
use crate::hooks::Subject;
use crate::safety_net::SafetyNet;
use crate::tools::Reader;

/// Ollama drops a call that it cannot parse, and passes on an empty reply in its place.
const AFTER_EMPTY_REPLY: &str =
    "Your reply was empty. Send a valid call to one of the tools, or say that you are done.";
/// How many of those one prompt may get.
const EMPTY_REPLIES: u32 = 3;

impl Session {
    /// Returns the model's last words.
    pub(super) async fn take_turns(
        &mut self,
        upkeep: Option<&mut dyn Upkeep>,
        net: Option<SafetyNet>,
    ) -> Result<String, Stop> {
        let mut calls = Calls::new(&self.options.events, upkeep, net);
        let mut empty_replies = 0;
        for turn in 1..=self.options.max_turns {
            self.listen().await?;
            let reply = self.ask(turn).await?;
            if !reply.calls.is_empty() {
                let (results, stop) = calls.run(&reply.calls, self.context(Reader::Model)).await;
                self.add(Message::Results(results));
                stop.map_or(Ok(()), Err)?;
            } else if reply.cut_off {
                self.add(Message::User("Your reply was cut off at the output limit. Go on, briefly.".into()));
            } else if reply.is_empty() {
                empty_replies += 1;
                if empty_replies > EMPTY_REPLIES {
                    return Err(Stop::Failed(format!("{} keeps sending empty replies", reply.model)));
                }
                self.add(Message::User(AFTER_EMPTY_REPLY.into()));
            } else if !self.listen().await? {
                return Ok(reply.text.trim().to_owned());
            }
        }
        Err(Stop::TurnLimit(self.options.max_turns))
    }

    /// The reply is on record before any of its calls runs.
    async fn ask(&mut self, turn: u32) -> Result<Reply, Stop> {
        self.role.turn.store(turn, Ordering::Relaxed);
        self.options.events.emit(Event::Request { turn });
        // Text that a hook may hold back or change cannot be shown as it arrives.
        let is_vetted = self.role.hooks.iter().any(|hook| hook.event == HookEvent::PreResponse);
        let shown = if is_vetted { Shown::No } else { Shown::Yes };
        let mut reply = self.conversation.next_reply(&self.options, shown).await?;
        if is_vetted && !reply.text.trim().is_empty() {
            let mut text = reply.text.clone();
            self.fire(HookEvent::PreResponse, Subject::text(&mut text)).await?;
            if text != reply.text {
                (reply.text, reply.native) = (text, Native::default());
            }
        }
        let entry = || json!({"content": reply.text, "model": reply.model, "usage": reply.usage});
        self.role.record(&self.options.events, "response", entry)?;
        let reply = self.announce(reply, shown);
        if !self.role.hooks.is_empty() {
            let mut text = self.options.events.scanner().redact(&reply.text).into_owned();
            self.fire(HookEvent::PostResponse, Subject::text(&mut text)).await?;
        }
        Ok(reply)
    }

    pub(super) fn announce(&mut self, reply: Reply, shown: Shown) -> Reply {
        self.add(Message::Assistant(reply.clone()));
        let stop_reason = if reply.cut_off {
            "length"
        } else if reply.calls.is_empty() {
            "stop"
        } else {
            "tool_use"
        };
        let (content, model) = (reply.text.clone(), reply.model.clone());
        if shown == Shown::No && !content.is_empty() {
            self.options.events.emit(Event::Delta { delta_type: DeltaType::Text, content: content.clone() });
        }
        self.options.events.emit(Event::Assistant { content, model, stop_reason, usage: reply.usage });
        reply
    }
}

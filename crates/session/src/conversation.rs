//! Gets the next reply, keeping the conversation within the model's window and the budget, and on record.

use std::fs::File;

use agent_core::{DeltaType, Event, Usage};
use agent_model::{Constraints, Error, Message, Native, Progress, Reply, Request, Retries, ToolSpec};

use crate::history::{History, clip};
use crate::metering::attempt_within_budget;
use crate::transcript::{self, Entry};
use crate::window::{SMALLEST_USEFUL, Window};
use crate::words::Words;
use crate::{SessionOptions, Stop};

/// How often one request is shortened and sent again.
const SHORTENINGS: u32 = 6;
const SUMMARISE: &str = "Summarise this record of a coding session, so that the agent can go on without it: what the \
                         user asked, what was found and changed, what failed, and what remains. Name files. Be brief.";
const RAISE_THE_WINDOW: &str = "hint: raise the server's window (OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama.cpp), and \
                                state it under `models:` in your settings";

#[derive(Default)]
pub(crate) struct Conversation {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub history: History,
    pub usage: Usage,
    pub transcript: Option<File>,
    window: Window,
    /// Bytes of the system prompt and the tools.
    preamble: usize,
    /// The bytes of the last prompt, and the tokens that the server counted in it.
    counted: Option<(usize, u64)>,
}

impl Conversation {
    pub fn new(system: String, tools: Vec<ToolSpec>) -> Self {
        let described = tools.iter().map(|tool| 60 + tool.description.len() + tool.parameters.to_string().len());
        Self { preamble: system.len() + described.sum::<usize>(), system, tools, ..Self::default() }
    }

    pub fn add(&mut self, message: Message, options: &SessionOptions) {
        self.record(&Entry::Message(&cleaned(&message, options)), options);
        self.history.push(message);
    }

    fn record(&mut self, entry: &Entry<&Message, Vec<Message>>, options: &SessionOptions) {
        if let Some(Err(why)) = self.transcript.as_mut().map(|file| transcript::append(file, entry)) {
            options.events.warn(format!("the transcript ends here, since it cannot be written: {why}"));
            self.transcript = None;
        }
    }

    fn bytes(&self) -> usize {
        self.preamble + self.history.bytes()
    }

    pub async fn next_reply(&mut self, options: &SessionOptions, shown: Shown) -> Result<Reply, Stop> {
        let mut attempts = 0;
        loop {
            let room = self.window.room(options.model.facts(), &options.constraints);
            if self.bytes() > room {
                self.shorten(room.saturating_sub(self.preamble), options).await?;
            }
            let bytes = self.bytes();
            let request = Request {
                system: &self.system,
                messages: self.history.messages(),
                tools: &self.tools,
                constraints: &options.constraints,
            };
            let (complaint, limit) = match ask(request, self.window.tokens(bytes), options, shown).await? {
                Err(complaint) => (complaint, self.window.tokens(bytes) * 2 / 3),
                Ok(reply) => {
                    let read = reply.usage.input_tokens;
                    self.usage += reply.usage;
                    if !self.window.was_cut(bytes, read, self.counted.replace((bytes, read))) {
                        return Ok(reply);
                    }
                    let sent = self.window.tokens(bytes);
                    let complaint = format!(
                        "about {sent} tokens were sent, but {} read only {read}: it cut the prompt",
                        reply.model
                    );
                    if read < SMALLEST_USEFUL {
                        return Err(Stop::Failed(format!("{complaint}\n{RAISE_THE_WINDOW}")));
                    }
                    (complaint, read * 3 / 4)
                }
            };
            self.window.limit_to(limit);
            attempts += 1;
            if attempts > SHORTENINGS || self.history.messages().len() == 1 {
                return Err(Stop::Failed(format!("{complaint}\n{RAISE_THE_WINDOW}")));
            }
            options.events.emit(Event::Retry { reason: complaint, attempt: attempts, wait_ms: 0 });
        }
    }

    /// Brings the history down to about half of `room`, by the gentlest means that is enough.
    async fn shorten(&mut self, room: usize, options: &SessionOptions) -> Result<(), Stop> {
        let (before, recent) = (self.bytes(), self.history.tail(room / 4));
        self.history.mask(recent);
        if self.history.bytes() > room / 2
            && self.history.messages()[..recent].iter().any(|it| matches!(it, Message::Assistant(_)))
        {
            let record = self.history.retell(recent, room / 2);
            let constraints = Constraints {
                max_tokens: Some(self.window.tokens(room / 8).clamp(256, 8_000)),
                ..Constraints::default()
            };
            let input = self.window.tokens(record.len() + SUMMARISE.len());
            let request = Request {
                system: SUMMARISE,
                messages: &[Message::User(record.clone())],
                tools: &[],
                constraints: &constraints,
            };
            let reply = match ask(request, input, options, Shown::No).await {
                Err(stop @ (Stop::Cancelled | Stop::OverBudget(_) | Stop::ModelUnavailable { .. })) => {
                    return Err(stop);
                }
                result => result.ok().and_then(Result::ok),
            };
            reply.iter().for_each(|reply| self.usage += reply.usage);
            // Without a model's summary, the two ends of the record have to do.
            let mut summary =
                clip(&reply.map(|reply| reply.text).filter(|text| !text.trim().is_empty()).unwrap_or(record), room / 8);
            options.events.redact(&mut summary);
            self.history.replace_with_summary(recent, &summary, room / 8);
        }
        if self.history.bytes() > room {
            self.history.clip_results(room / 2);
        }
        if self.bytes() < before {
            let (from, to) = (self.window.tokens(before), self.window.tokens(self.bytes()));
            options.events.note(format!("shortened the conversation from about {from} tokens to {to}"));
            self.record(
                &Entry::Shortened(self.history.messages().iter().map(|it| cleaned(it, options)).collect()),
                options,
            );
            self.counted = None;
        }
        Ok(())
    }
}

/// Whether text is passed on as it arrives.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shown {
    Yes,
    No,
}

/// One request, within the budget. The inner error is a complaint that the prompt is too long.
async fn ask(
    request: Request<'_>,
    input: u64,
    options: &SessionOptions,
    shown: Shown,
) -> Result<Result<Reply, String>, Stop> {
    let SessionOptions { model, budget, events, cancel, .. } = options;
    let mut words = Words::new(events);
    let mut progress = |progress: Progress| match progress {
        Progress::Text(text) if shown == Shown::Yes => words.push(DeltaType::Text, text),
        Progress::Thinking(text) if shown == Shown::Yes => words.push(DeltaType::Thinking, text),
        Progress::Text(_) | Progress::Thinking(_) | Progress::Arguments(_) => {}
        Progress::Retrying { reason, attempt, wait } => {
            words = Words::new(events);
            events.emit(Event::Retry { reason: reason.to_owned(), attempt, wait_ms: wait.as_millis() as u64 });
        }
    };
    let within_budget = async {
        let mut retries = Retries::default();
        let error = loop {
            let error = match attempt_within_budget(&**model, budget, request, input, &mut progress).await? {
                Ok(reply) => return Ok(Ok(reply)),
                Err(error) => error,
            };
            if let Err(permanent_error) = retries.wait_after(&error, &mut progress).await {
                break permanent_error;
            }
        };
        match error {
            Error::Overflow(complaint) => Ok(Err(complaint)),
            Error::Refused(_) => Err(Stop::Refused(error.to_string())),
            Error::Unavailable { retry_after, .. } => {
                Err(Stop::ModelUnavailable { message: error.to_string(), retry_after })
            }
            _ => Err(Stop::Failed(error.to_string())),
        }
    };
    let result = cancel.run_until_cancelled(within_budget).await.ok_or(Stop::Cancelled)?;
    words.flush();
    result
}

/// A message as it may be stored. Prompts and results are clean already, but a model can write a secret too.
fn cleaned(message: &Message, options: &SessionOptions) -> Message {
    let Message::Assistant(reply) = message else { return message.clone() };
    let mut clean = reply.clone();
    options.events.redact(&mut clean.text);
    let arguments = clean.calls.iter_mut().filter_map(|call| call.arguments.as_mut().ok());
    arguments.flat_map(|fields| fields.values_mut()).for_each(|value| options.events.redact_within(value));
    let native_leaks =
        serde_json::to_string(&reply.native).is_ok_and(|json| !options.events.scanner().find(&json).is_empty());
    if native_leaks || (&clean.text, &clean.calls) != (&reply.text, &reply.calls) {
        clean.native = Native::default();
    }
    Message::Assistant(clean)
}

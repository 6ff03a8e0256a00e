use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use agent_core::{Event, Events, Usage};
use agent_profile::Manifest;
use agent_session::Steering;
use futures_util::Stream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::messages::{GCMessage, GCUserMessage, Translator, system};
use super::{Hooks, QueryOptions};
use crate::checkout::Checkout;
use crate::cli::args::Common;
use crate::failure::Failure;
use crate::settings::{Settings, Work};

/// A running session, as a stream of messages. Dropping it aborts the session.
pub struct Query {
    news: UnboundedReceiver<Result<Event, GCMessage>>,
    translator: Translator,
    waiting: VecDeque<GCMessage>,
    seen: Vec<GCMessage>,
    hooks: Hooks,
    shared: Shared,
    _abort_on_drop: DropGuard,
}

#[derive(Clone, Default)]
struct Shared {
    cancel: CancellationToken,
    steering: Steering,
    manifest: Arc<OnceLock<Manifest>>,
}

/// Starts a session in place. Whatever goes wrong arrives as a system message with the subtype `error`.
pub fn query(options: QueryOptions) -> Query {
    let ((sender, news), shared) = (unbounded_channel(), Shared::default());
    let query = Query {
        news,
        translator: Translator::named(options.session_id.clone()),
        waiting: VecDeque::new(),
        seen: Vec::new(),
        hooks: options.hooks.clone(),
        _abort_on_drop: shared.cancel.clone().drop_guard(),
        shared: shared.clone(),
    };
    tokio::spawn(async move {
        if let Err(failure) = run(options, shared, sender.clone()).await {
            _ = sender.send(Err(system("error", failure.message)));
        }
    });
    query
}

async fn run(
    mut options: QueryOptions,
    shared: Shared,
    sender: UnboundedSender<Result<Event, GCMessage>>,
) -> Result<(), Failure> {
    let prompt = std::mem::take(&mut options.prompt);
    if prompt.trim().is_empty() {
        return Err(Failure::usage("the prompt is empty"));
    }
    let repo = options.repo.take();
    let flags = Common {
        dir: repo.as_ref().and_then(|repo| repo.dir.clone()).or(options.dir.take()).map(Into::into),
        pat: repo.as_ref().map(|repo| repo.token.clone()).filter(|token| !token.is_empty()),
        env: options.env.take(),
        model: options.model.take(),
        max_turns: options.max_turns.map(|turns| turns.try_into().unwrap_or(u32::MAX)),
        budget: options.budget_usd,
        budget_tokens: options.budget_tokens,
        ..Common::default()
    };
    let mut settings = Settings::new(&flags)?;
    settings.models.provider = options.provider.take();
    let checkout = match repo {
        Some(repo) => Some(Checkout::open(&mut settings, &repo.url, repo.session.as_deref()).await?),
        None => None,
    };
    let listener = sender.clone();
    let events = Events::new(settings.scanner(), move |event| _ = listener.send(Ok(event)));
    let mut prepared = settings.in_place(settings.dir(), Work::Prompt, events).await?;
    let manifest = shared.manifest.get_or_init(|| prepared.options.profile.manifest.clone());
    if let Some(Err(reason)) = options.hooks.session_start.as_ref().map(|hook| hook(&manifest.name)) {
        _ = sender.send(Err(system("hook_blocked", reason)));
        return Ok(());
    }
    options.apply_to(&mut prepared, shared.steering);
    prepared.options.cancel = shared.cancel;
    let mut session = prepared.start(None)?;
    let stop = session.prompt(prompt, None).await;
    let options = session.options.clone();
    session.end(&stop).await;
    settings.close().await.unwrap_or_else(|why| options.events.warn(why));
    let Some(checkout) = checkout else { return Ok(()) };
    let branch = checkout.branch.clone();
    checkout.finish(&options).await.map(|()| _ = sender.send(Err(system("pushed", branch))))
}

impl Query {
    pub async fn next(&mut self) -> Option<GCMessage> {
        futures_util::StreamExt::next(self).await
    }

    /// Stops the request or the command that is running. The stream then ends in good order.
    pub fn abort(&self) {
        self.shared.cancel.cancel();
    }

    /// Tells the model something before its next request.
    pub fn steer(&mut self, text: &str) {
        self.shared.steering.say(text);
        self.waiting.push_back(GCMessage::User(GCUserMessage { content: text.into() }));
    }

    /// Empty until the session has started, unless you named it.
    pub fn session_id(&self) -> &str {
        &self.translator.session_id
    }

    pub fn manifest(&self) -> Option<&Manifest> {
        self.shared.manifest.get()
    }

    /// All that the stream has yielded.
    pub fn messages(&self) -> &[GCMessage] {
        &self.seen
    }

    pub fn costs(&self) -> Usage {
        self.translator.usage
    }
}

impl Stream for Query {
    type Item = GCMessage;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<GCMessage>> {
        let query = self.get_mut();
        loop {
            if let Some(message) = query.waiting.pop_front() {
                match (&message, &query.hooks.response, &query.hooks.error) {
                    (GCMessage::Assistant(reply), Some(hook), _) => hook(reply),
                    (GCMessage::System(news), _, Some(hook)) if news.subtype == "error" => hook(&news.content),
                    _ => {}
                }
                query.seen.push(message.clone());
                return Poll::Ready(Some(message));
            }
            match ready!(query.news.poll_recv(context)) {
                Some(Ok(event)) => query.waiting.extend(query.translator.translate(event)),
                Some(Err(message)) => query.waiting.push_back(message),
                None => return Poll::Ready(None),
            }
        }
    }
}

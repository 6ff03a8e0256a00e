//! One socket for a conversation with an agent, typed or spoken. The session ends with the socket.

mod host;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_session::Consent;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::api::Shared;
use crate::site::Site;
use crate::voice::Heard;

const LARGEST_MESSAGE: usize = 1 << 20;
/// Pieces of sound that may wait for the voice server. Later ones are dropped.
const BACKLOG: usize = 100;

#[derive(Deserialize)]
pub struct Wish {
    agent: Option<String>,
    /// One to go on with.
    session: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Said {
    Text { text: String },
    Answer { id: String, answer: Consent },
    Stop,
    Voice { on: bool },
    Audio { audio: String },
    Played { ms: u64 },
}

/// A prompt, what stops it, and where its result goes.
type Turn = (String, CancellationToken, oneshot::Sender<String>);

/// What the browser, the session and the voice have in common.
#[derive(Clone)]
pub(crate) struct Line {
    to_browser: mpsc::UnboundedSender<Value>,
    turns: mpsc::UnboundedSender<Turn>,
    pending: Arc<Mutex<Pending>>,
    /// The browser has gone, or the server is stopping.
    closed: CancellationToken,
}

#[derive(Default)]
struct Pending {
    questions: HashMap<String, oneshot::Sender<Consent>>,
    /// Of the turn that is running, and of those that wait.
    stop: CancellationToken,
}

impl Line {
    pub fn tell(&self, message: Value) {
        _ = self.to_browser.send(message);
    }

    pub fn complain(&self, why: &str) {
        self.tell(json!({"type": "error", "message": why}));
    }

    /// Turns are taken one after the other.
    pub fn prompt(&self, text: String) -> oneshot::Receiver<String> {
        let (done, result) = oneshot::channel();
        _ = self.turns.send((text, self.pending().stop.clone(), done));
        result
    }

    /// Ends the turns so far. Later ones end with the line.
    fn stop(&self) {
        std::mem::replace(&mut self.pending().stop, self.closed.child_token()).cancel();
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn open(State(site): Shared, Query(wish): Query<Wish>, upgrade: WebSocketUpgrade) -> Response {
    upgrade.max_message_size(LARGEST_MESSAGE).on_upgrade(|socket| relay(site, wish, socket))
}

async fn relay(site: Arc<Site>, wish: Wish, mut socket: WebSocket) {
    let ((to_browser, mut news), (turns, prompts)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let line = Line { to_browser, turns, pending: Arc::default(), closed: site.options.cancel.child_token() };
    line.stop();
    let (_hang_up, its_end) = (line.closed.clone().drop_guard(), line.clone());
    drop(site.order(async move |steward| host::converse(&steward.site, wish, its_end, prompts).await));
    let mut voice = None::<mpsc::Sender<Heard>>;
    loop {
        let said = tokio::select! {
            Some(message) = news.recv() => match socket.send(Message::text(message.to_string())).await {
                Ok(()) => continue,
                Err(_) => return,
            },
            heard = socket.recv() => match heard {
                Some(Ok(Message::Text(text))) => serde_json::from_str(&text),
                Some(Ok(_)) => continue,
                _ => return,
            },
        };
        match said {
            Ok(Said::Text { text }) => drop(line.prompt(text)),
            Ok(Said::Answer { id, answer }) => _ = line.pending().questions.remove(&id).map(|asker| asker.send(answer)),
            Ok(Said::Stop) => line.stop(),
            Ok(Said::Voice { on: false }) => voice = None,
            Ok(Said::Voice { on: true }) => {
                let (ear, heard) = mpsc::channel(BACKLOG);
                tokio::spawn(crate::voice::talk(site.clone(), line.clone(), heard));
                voice = Some(ear);
            }
            Ok(Said::Audio { audio }) => _ = voice.as_ref().map(|ear| ear.try_send(Heard::Sound(audio))),
            Ok(Said::Played { ms }) => _ = voice.as_ref().map(|ear| ear.try_send(Heard::Played(ms))),
            Err(why) => line.complain(&format!("the message is not as it should be: {why}")),
        }
    }
}

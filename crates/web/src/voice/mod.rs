//! Joins the browser's microphone and speaker to a server that speaks OpenAI's Realtime protocol.

mod dialogue;

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, SinkExt, StreamExt};
use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::{Message, protocol::Role};
use url::Url;

use crate::chat::Line;
use crate::site::Site;
use dialogue::{Dialogue, Step};

/// Connections in a row that may fail, which takes half a minute.
const TRIES: u32 = 8;
/// One that has lasted this long has not failed.
const STEADY: Duration = Duration::from_secs(60);
/// An open microphone costs money, so it is closed when nobody has spoken for this long.
const SILENCE: Duration = Duration::from_mins(10);
/// A server that does not answer in this time is gone.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Voice {
    /// With `http` or `https`.
    pub url: Url,
    pub key: Option<String>,
    pub model: String,
    pub speaker: String,
}

/// From the browser.
pub(crate) enum Heard {
    /// 16-bit mono at 24 kHz, in base64.
    Sound(String),
    /// Milliseconds of the reply that was interrupted.
    Played(u64),
}

enum Fault {
    Passing(String),
    Final(String),
}

/// Until the browser stops sending.
pub(crate) async fn talk(site: Arc<Site>, line: Line, mut heard: mpsc::Receiver<Heard>) {
    let state = |state: &str| line.tell(json!({"type": "voice", "state": state}));
    let ended = async {
        let voice = site.options.voice.as_ref().map_err(String::clone)?;
        let (mut dialogue, mut calls, mut failures) = (Dialogue::default(), FuturesOrdered::new(), 0);
        let mut quiet = Instant::now();
        loop {
            state("connecting");
            let began = Instant::now();
            let connected = async {
                let mut socket = connect(voice).await?;
                let (mut steps, mut answered) = (dialogue.open(voice), Instant::now());
                let mut pings = tokio::time::interval(PATIENCE / 2);
                loop {
                    for step in steps {
                        match step {
                            Step::Send(event) => deliver(&mut socket, Message::text(event.to_string())).await?,
                            Step::Show(message) => line.tell(message),
                            Step::Run { call, query } => {
                                calls.push_back(line.prompt(query).map(|it| (call, it.unwrap_or_default())))
                            }
                            Step::Spoken => quiet = Instant::now(),
                            Step::Complain(why) => line.complain(&site.options.scanner.redact(&why)),
                        }
                    }
                    steps = tokio::select! {
                        heard = heard.recv() => match heard {
                            Some(heard) => dialogue.hear(heard),
                            None => return Ok(()),
                        },
                        event = socket.next() => match (event, answered = Instant::now()).0 {
                            Some(Ok(Message::Text(text))) => dialogue.follow(&serde_json::from_str::<Value>(&text).unwrap_or_default()),
                            Some(Ok(Message::Close(_)) | Err(_)) | None => return Err(Fault::Passing("it hung up".into())),
                            Some(Ok(_)) => Vec::new(),
                        },
                        Some((call, result)) = calls.next() => dialogue.answer(&call, &result),
                        _ = pings.tick() => match answered.elapsed() > PATIENCE {
                            true => return Err(Fault::Passing("it has stopped answering".into())),
                            false => deliver(&mut socket, Message::Ping(Default::default())).await.map(|()| Vec::new())?,
                        },
                        () = sleep_until(quiet + SILENCE), if calls.is_empty() => {
                            return Err(Fault::Final("nobody has spoken for ten minutes, so the microphone is off".into()));
                        }
                    };
                }
            };
            let ended = connected.await;
            failures = if began.elapsed() > STEADY { 1 } else { failures + 1 };
            match ended {
                Ok(()) => return Ok(()),
                Err(Fault::Passing(_)) if heard.is_closed() => return Ok(()),
                Err(Fault::Passing(_)) if failures < TRIES => sleep(Duration::from_millis(125 << failures)).await,
                Err(Fault::Passing(why)) => {
                    return Err(format!("the voice server at {} is away: {why}", shown(&voice.url)));
                }
                Err(Fault::Final(why)) => return Err(why),
            }
        }
    };
    if let Err(why) = ended.await {
        line.complain(&site.options.scanner.redact(&why));
        state("off");
    }
}

/// Without the query, which may hold a key.
fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

async fn deliver(socket: &mut WebSocketStream<reqwest::Upgraded>, message: Message) -> Result<(), Fault> {
    match tokio::time::timeout(PATIENCE, socket.send(message)).await {
        Ok(Ok(())) => Ok(()),
        _ => Err(Fault::Passing("it hung up".into())),
    }
}

async fn connect(Voice { url, key, model, .. }: &Voice) -> Result<WebSocketStream<reqwest::Upgraded>, Fault> {
    let (mut address, passing) = (url.clone(), |why: reqwest::Error| Fault::Passing(agent_http::innermost(&why)));
    if !url.query_pairs().any(|(name, _)| name == "model") {
        address.query_pairs_mut().append_pair("model", model);
    }
    let request = agent_http::upgrading_client(url)
        .map_err(Fault::Final)?
        .get(address)
        .header("sec-websocket-key", generate_key());
    let headers = [("connection", "Upgrade"), ("upgrade", "websocket"), ("sec-websocket-version", "13")];
    let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let sent = tokio::time::timeout(PATIENCE, key.iter().fold(request, |request, key| request.bearer_auth(key)).send());
    let response = sent.await.map_err(|_| Fault::Passing("it does not answer".into()))?.map_err(passing)?;
    match response.status() {
        StatusCode::SWITCHING_PROTOCOLS => {
            Ok(WebSocketStream::from_raw_socket(response.upgrade().await.map_err(passing)?, Role::Client, None).await)
        }
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            Err(Fault::Passing(format!("HTTP {status}")))
        }
        status => Err(Fault::Final(format!(
            "{} answers HTTP {status}\nhint: check GIT_AGENT_VOICE_KEY, voice_url and voice_model",
            shown(url)
        ))),
    }
}

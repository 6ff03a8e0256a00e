//! The Agent Client Protocol, version 1, on stdin and stdout, for editors.

mod peer;
mod updates;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use agent_core::{Event, Events};
use agent_session::{Consent, Question, Session, Stop};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;
use crate::settings::{Settings, Work};
use peer::{INTERNAL_ERROR, INVALID_PARAMS, Peer, UNKNOWN_METHOD};

/// One option of a `session/request_permission` request.
struct PermissionOption {
    consent: Consent,
    kind: &'static str,
    label: String,
}

type Answer = Result<Value, (i32, String)>;

struct Server<'s> {
    settings: &'s Settings,
    peer: Peer,
    idle: RefCell<HashMap<String, Session>>,
    working: RefCell<HashMap<String, CancellationToken>>,
}

/// Serves until the editor closes our input.
pub async fn serve(settings: &Settings) {
    let (peer, mut incoming) = Peer::connect();
    let server = Server { settings, peer, idle: RefCell::default(), working: RefCell::default() };
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            // A prompt must have begun before a cancellation that follows it is looked at.
            biased;
            Some(()) = running.next() => {}
            request = incoming.recv() => match request {
                Some(request) => running.push(server.handle(request)),
                None => break,
            },
        }
    }
    server.working.borrow().values().for_each(CancellationToken::cancel);
    running.count().await;
    for session in server.idle.take().into_values() {
        session.stop_processes().await;
    }
}

fn invalid(message: impl ToString) -> (i32, String) {
    (INVALID_PARAMS, message.to_string())
}

impl Server<'_> {
    async fn handle(&self, request: Value) {
        let (params, session) = (&request["params"], request["params"]["sessionId"].as_str());
        let answer = match request["method"].as_str().unwrap_or_default() {
            "initialize" => Ok(json!({
                "protocolVersion": 1,
                "agentCapabilities": {"loadSession": true, "promptCapabilities": {"embeddedContext": true}, "mcpCapabilities": {"http": true}},
                "agentInfo": {"name": "git-agent", "version": env!("CARGO_PKG_VERSION")},
                "authMethods": [],
            })),
            "session/new" => self.open(params, None).await.map(|id| json!({"sessionId": id})),
            "session/load" => self.open(params, Some(session.unwrap_or_default())).await.map(|_| json!({})),
            "session/prompt" => self.prompt(session.unwrap_or_default(), &params["prompt"]).await,
            "session/cancel" => {
                session
                    .and_then(|id| self.working.borrow().get(id).cloned())
                    .iter()
                    .for_each(CancellationToken::cancel);
                Ok(Value::Null)
            }
            other => Err((UNKNOWN_METHOD, format!("{other} is not supported"))),
        };
        if let Some(id) = request.get("id") {
            self.peer.answer(id, answer);
        }
    }

    async fn open(&self, params: &Value, earlier: Option<&str>) -> Result<String, (i32, String)> {
        let dir = params["cwd"]
            .as_str()
            .map(Path::new)
            .filter(|dir| dir.is_absolute())
            .ok_or_else(|| invalid("cwd must be an absolute path"))?;
        let (id, peer) = (Arc::new(OnceLock::<String>::new()), self.peer.clone());
        let (known, base) = (id.clone(), dir.to_owned());
        let events = Events::new(self.settings.scanner(), move |event| match (event, known.get()) {
            (Event::Warning { content }, None) => super::view::show_warning(&content),
            (event, Some(id)) => updates::of_event(event, &base).into_iter().for_each(|update| peer.update(id, update)),
            _ => {}
        });
        let failed = |failure: Failure| (INTERNAL_ERROR, failure.message);
        let mut prepared = self.settings.in_place(dir, Work::Interactive, events).await.map_err(failed)?;
        let servers = params["mcpServers"].as_array().into_iter().flatten().filter_map(updates::mcp_server);
        Arc::make_mut(&mut prepared.options.profile).servers.0.extend(servers);
        let (peer, known, base) = (self.peer.clone(), id.clone(), dir.to_owned());
        prepared.options.extensions.ask_before_changes(move |Question { id, subject, details }, always_label| {
            let call = updates::describe_request(&id, &subject, &details, &base);
            consent(peer.clone(), known.get().cloned(), call, always_label).boxed()
        });

        let transcripts = prepared.options.transcripts.clone();
        let find = |id| {
            transcripts
                .list()
                .into_iter()
                .find(|it| it.id == id && !it.delivery)
                .ok_or_else(|| invalid("no such session"))
        };
        let header = earlier.map(find).transpose()?;
        // The editor may reload a session that we still hold.
        drop(earlier.and_then(|id| self.idle.borrow_mut().remove(id)));
        let session = prepared.start(header.as_ref()).map_err(failed)?;
        let id = id.get_or_init(|| session.id().to_owned());
        if let Some(header) = &header {
            let record = transcripts.read(header).map_err(|why| failed(Failure::fault(why)))?;
            updates::of_history(&record.messages, dir).into_iter().for_each(|update| self.peer.update(id, update));
        }
        self.idle.borrow_mut().insert(id.clone(), session);
        Ok(id.clone())
    }

    async fn prompt(&self, id: &str, blocks: &Value) -> Answer {
        let mut session = self.idle.borrow_mut().remove(id).ok_or_else(|| invalid("no such session, or it is busy"))?;
        session.options.cancel = CancellationToken::new();
        self.working.borrow_mut().insert(id.to_owned(), session.options.cancel.clone());
        let stop = session.prompt(updates::prompt_text(blocks), None).await;
        let (cancelled, events) = (session.options.cancel.is_cancelled(), session.options.events.clone());
        self.working.borrow_mut().remove(id);
        self.idle.borrow_mut().insert(id.to_owned(), session);
        let reason = match &stop {
            _ if cancelled => "cancelled",
            Stop::Finished(_) => "end_turn",
            Stop::GaveUp(_) => {
                events.warn(stop.to_string());
                "end_turn"
            }
            Stop::Blocked(why) => {
                events.warn(why);
                "refusal"
            }
            Stop::Refused(_) => "refusal",
            Stop::TurnLimit(_) => "max_turn_requests",
            _ => return Err((INTERNAL_ERROR, events.scanner().redact(&stop.to_string()).into_owned())),
        };
        Ok(json!({"stopReason": reason}))
    }
}

async fn consent(peer: Peer, session: Option<String>, call: Value, always_label: Option<String>) -> Consent {
    let mut options = vec![PermissionOption { consent: Consent::Once, kind: "allow_once", label: "Allow".into() }];
    options.extend(always_label.map(|label| PermissionOption {
        consent: Consent::Always,
        kind: "allow_always",
        label,
    }));
    options.push(PermissionOption { consent: Consent::No, kind: "reject_once", label: "Reject".into() });
    let encode =
        |option: &PermissionOption| json!({"optionId": option.kind, "kind": option.kind, "name": option.label});
    let request =
        json!({"sessionId": session, "toolCall": call, "options": Value::from_iter(options.iter().map(encode))});
    let answer = peer.ask("session/request_permission", request).await;
    let selected = options.iter().find(|option| answer["outcome"]["optionId"] == option.kind);
    selected.map_or(Consent::No, |option| option.consent)
}

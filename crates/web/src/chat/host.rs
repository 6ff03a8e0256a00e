//! The agent's side of a conversation.

use agent_core::Events;
use agent_fleet::same_name;
use agent_session::{Consent, Extensions, Question, Session, Stop};
use futures_util::FutureExt;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use super::{Line, Turn, Wish};
use crate::site::Site;

/// The session begins with the first prompt. If it cannot, the next prompt tries again.
pub(super) async fn converse(site: &Site, wish: Wish, line: Line, mut prompts: mpsc::UnboundedReceiver<Turn>) {
    let (mut session, mut last) = (None, Stop::Cancelled);
    while let Some((prompt, stop, done)) = line.closed.run_until_cancelled(prompts.recv()).await.flatten() {
        line.tell(json!({"type": "agent_working", "query": prompt}));
        let taken = async {
            if stop.is_cancelled() {
                return Ok(Stop::Cancelled);
            }
            let session =
                if let Some(it) = &mut session { it } else { session.insert(begin(site, &wish, &line).await?) };
            session.options.cancel = stop;
            Ok(session.prompt(prompt, None).await)
        };
        last = taken.await.unwrap_or_else(Stop::Failed);
        let result = site.options.scanner.redact(&last.to_string()).into_owned();
        if !matches!(last, Stop::Finished(_) | Stop::Cancelled) {
            line.complain(&result);
        } else if matches!(last, Stop::Cancelled) {
            line.tell(json!({"type": "note", "content": "stopped"}));
        }
        line.pending().questions.clear();
        line.tell(json!({"type": "agent_done", "result": result, "session": session.as_ref().map(Session::id)}));
        _ = done.send(result);
    }
    if let Some(session) = session {
        session.end(&last).await;
    }
}

async fn begin(site: &Site, Wish { agent, session }: &Wish, line: &Line) -> Result<Session, String> {
    let (now, listener) = (site.now(), line.clone());
    let at_hand = |name: &String| {
        let peer = now.agents.iter().find(|peer| same_name(&peer.name, name));
        let missing = || format!("the repository of {name} is not on this machine\nhint: fetch it on its page");
        peer.and_then(|it| Some((&*it.name, it.dir.as_deref()?))).ok_or_else(missing)
    };
    let events = Events::new(site.options.scanner.clone(), move |event| listener.tell(json!(event)));
    let extend = |extensions: &mut Extensions| {
        let (line, events) = (line.clone(), events.clone());
        extensions.ask_before_changes(move |Question { subject, mut details, .. }, always_label| {
            let (id, (asker, answer), line) = (crate::door::random(), oneshot::channel(), line.clone());
            line.pending().questions.insert(id.clone(), asker);
            events.redact_within(&mut details);
            line.tell(json!({"type": "question", "id": id, "subject": subject, "details": details, 
"may_stand": always_label.is_some(), "always_label": always_label}));
            let stop = line.pending().stop.clone();
            async move { stop.run_until_cancelled(answer).await.and_then(Result::ok).unwrap_or(Consent::No) }.boxed()
        });
    };
    let agent = agent.as_ref().map(at_hand).transpose()?;
    site.options.backend.converse(agent, session.as_deref(), events.clone(), &extend).await
}

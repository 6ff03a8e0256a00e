//! The page and its files, which are in the binary.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Response};
use serde_json::{Value, json};

use crate::site::Site;

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files!(
    "base.css" "shell.css" "board.css" "detail.css" "agent.js" "agents.js" "api.js" "app.js" "board.js" "capture.js"
    "chart.js" "chat.js" "conversation.js" "diff.js" "dom.js" "format.js" "icons.js" "insights.js" "keys.js" "parts.js"
    "proof.js" "state.js" "task.js" "transcript.js" "voice.js"
);

/// The files need the token too, so an import map adds it to each one's address.
pub async fn page(State(site): State<Arc<Site>>) -> Response {
    let (nonce, token) = (crate::door::random(), site.options.door.token());
    let addresses = |ending| {
        let names = FILES.iter().map(|(name, _)| name).filter(move |name| name.ends_with(ending));
        names.map(|name| (format!("./assets/{name}"), format!("./assets/{name}?token={token}")))
    };
    let imports = json!({"imports": Value::from_iter(addresses(".js"))});
    let head: String = addresses(".css")
        .map(|(_, address)| format!(r#"<link rel="stylesheet" href="{address}">"#))
        .chain([format!(r#"<script type="importmap" nonce="{nonce}">{imports}</script>"#)])
        .chain([format!(r#"<script type="module" src="./assets/app.js?token={token}"></script>"#)])
        .collect();
    let policy = format!(
        "default-src 'none'; script-src 'self' 'nonce-{nonce}'; style-src 'self'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    );
    let page = include_str!("../assets/index.html").replace("<!-- files -->", &head);
    ([(CONTENT_SECURITY_POLICY, policy)], Html(page)).into_response()
}

pub async fn file(Path(name): Path<String>) -> Response {
    let kind = if name.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
    match FILES.iter().find(|(known, _)| *known == name) {
        Some((_, text)) => ([(CONTENT_TYPE, kind)], *text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

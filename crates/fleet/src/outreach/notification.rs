//! `notification`: a message to the user's webhook, or without one a bottle to everyone.

use std::time::Duration;

use agent_model::ToolSpec;
use serde_json::json;

use super::Outreach;
use crate::{Error, Letter, Post, Result, Stage, Vessel};

/// Discord takes no more than 2,000 characters.
const LONGEST: usize = 1_800;
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) fn spec() -> ToolSpec {
    super::spec("notification", "Sends the people whom you work for a short message.", "text", json!({}))
}

impl Outreach {
    pub(super) async fn notify(&self, text: &str) -> Result<String> {
        let (name, text) = (&self.agent.name, format!("{:.LONGEST$}", self.options.events.scanner().redact(text)));
        self.count_write()?;
        let Some(url) = &self.options.webhook else {
            let fleet = self.fleet().await?;
            let vessel = Vessel::open(fleet, &self.agent.dir).await?;
            let stage = vessel.papers().await.map_or(Stage::default(), |papers| papers.stage);
            let letter = Letter { kind: Some("alert".into()), body: text, ..Letter::default() };
            return Post::open(fleet, &vessel, name, stage, None)
                .await?
                .send(letter)
                .await
                .map(|_| "Sent as a bottle.".into());
        };
        let said = format!("{name:.100}: {text}");
        // Slack reads `text`, where these signs would call people. Discord reads the other two.
        let escaped = said.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let message = json!({"text": escaped, "content": said, "allowed_mentions": {"parse": []}});
        // The address is a secret.
        let failed = |why: String| Error::Other(format!("the webhook failed: {why}"));
        let request = agent_http::client(url).map_err(|why| failed(why.to_string()))?.post(url.clone());
        let response = request.timeout(PATIENCE).json(&message).send().await;
        let status = response.map_err(|why| failed(agent_http::innermost(&why.without_url())))?.status();
        if status.is_success() { Ok("Sent.".into()) } else { Err(failed(format!("HTTP {status}"))) }
    }
}

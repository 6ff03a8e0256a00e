//! Issues.

use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Forge, Kind, Result};

#[derive(Debug, Clone, PartialEq)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    pub author: String,
    pub created: Timestamp,
    pub updated: Timestamp,
    pub labels: Vec<String>,
    pub comments: u64,
    pub is_open: bool,
}

#[derive(Deserialize)]
struct Sent {
    number: u64,
    html_url: String,
    title: String,
    body: Option<String>,
    user: Option<User>,
    created_at: Timestamp,
    updated_at: Option<Timestamp>,
    labels: Option<Vec<Label>>,
    comments: Option<u64>,
    state: Option<String>,
    pull_request: Option<Value>,
}

#[derive(Deserialize)]
pub(crate) struct Label {
    pub name: String,
}

#[derive(Deserialize)]
pub(crate) struct User {
    pub login: String,
}

/// An account that is gone has no name.
pub(crate) fn login(user: Option<User>) -> String {
    user.map(|user| user.login).unwrap_or_default()
}

impl From<Sent> for Issue {
    fn from(sent: Sent) -> Self {
        Self {
            number: sent.number,
            url: sent.html_url,
            title: sent.title,
            body: sent.body.unwrap_or_default(),
            author: login(sent.user),
            created: sent.created_at,
            updated: sent.updated_at.unwrap_or(sent.created_at),
            labels: sent.labels.into_iter().flatten().map(|label| label.name).collect(),
            comments: sent.comments.unwrap_or_default(),
            is_open: sent.state.is_none_or(|state| state == "open"),
        }
    }
}

impl Forge {
    /// Without the pull requests, which forges list among them.
    pub async fn open_issues(&self) -> Result<Vec<Issue>> {
        let query = [("state", "open"), ("type", "issues")];
        let query = &query[..if self.kind == Kind::Gitea { 2 } else { 1 }];
        let sent: Vec<Sent> = self.list(&self.path("issues"), query, |_| false).await?;
        Ok(sent.into_iter().filter(|it| it.pull_request.is_none()).map(Issue::from).collect())
    }

    pub async fn issue(&self, number: u64) -> Result<Issue> {
        self.get::<Sent>(&self.path(&format!("issues/{number}"))).await.map(Issue::from)
    }

    pub async fn close_issue(&self, number: u64) -> Result<()> {
        self.close(&format!("issues/{number}")).await
    }

    pub(crate) async fn close(&self, part: &str) -> Result<()> {
        self.write::<Value>(Method::PATCH, &self.path(part), json!({"state": "closed"})).await.map(drop)
    }

    pub async fn open_issue(&self, title: &str, body: &str) -> Result<Issue> {
        self.write::<Sent>(Method::POST, &self.path("issues"), json!({"title": title, "body": body}))
            .await
            .map(Issue::from)
    }
}

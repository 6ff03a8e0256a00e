//! Comments on issues and pull requests. A stranger's words and hidden markup do not leave this crate.

use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::issues::{User, login};
use crate::{Error, Forge, Result, visible};

/// Starts each comment of ours, since the token may be that of a person who comments too.
const MARK: &str = "<!-- git-agent ";

/// What someone with write access has said.
#[derive(Debug, Clone, PartialEq)]
pub struct Remark {
    /// Names it within its issue or pull request.
    pub key: String,
    pub author: String,
    pub text: String,
    /// The file and line that it is about.
    pub place: Option<String>,
    /// It is one of ours, posted under `key`.
    pub is_ours: bool,
}

/// Oldest first.
pub type Thread = Vec<Remark>;

#[derive(Deserialize)]
pub(crate) struct Sent {
    pub id: u64,
    pub user: Option<User>,
    pub body: Option<String>,
    pub created_at: Option<Timestamp>,
    pub issue_url: Option<String>,
}

impl Forge {
    pub(crate) async fn comments(&self, number: u64) -> Result<Vec<Sent>> {
        self.list(&self.path(&format!("issues/{number}/comments")), &[], |_| false).await
    }

    /// `None` if it is a stranger's, or says nothing. `kind` tells apart the series that ids come from.
    pub(crate) async fn remark(&self, kind: char, Sent { id, user, body, .. }: Sent) -> Result<Option<Remark>> {
        let (author, body) = (login(user), body.unwrap_or_default());
        let (own_key, text) = (own_key(&body), visible::text(&body));
        // An app comments under a name that has no rights of its own.
        if text.is_empty() || !(own_key.is_some() && author.ends_with("[bot]") || self.may_write(&author).await?) {
            return Ok(None);
        }
        let key = own_key.map_or(format!("{kind}{id}"), str::to_owned);
        Ok(Some(Remark { key, author, text, place: None, is_ours: own_key.is_some() }))
    }

    pub(crate) async fn thread(&self, comments: Vec<Sent>) -> Result<Thread> {
        let mut thread = Thread::new();
        for comment in comments {
            thread.extend(self.remark('c', comment).await?);
        }
        Ok(thread)
    }

    /// Comments on an issue or a pull request. If the answer is lost, `key` shows whether it arrived.
    pub async fn comment(&self, number: u64, key: &str, text: &str) -> Result<()> {
        let (path, body) = (self.path(&format!("issues/{number}/comments")), format!("{MARK}{key} -->\n\n{text}"));
        match self.write::<Value>(Method::POST, &path, json!({"body": body})).await {
            Err(why @ Error::Unanswered { .. }) => {
                let is_it = |it: &Sent| it.body.as_deref().and_then(own_key) == Some(key);
                self.comments(number).await?.iter().any(is_it).then_some(()).ok_or(why)
            }
            written => written.map(drop),
        }
    }
}

pub(crate) fn own_key(body: &str) -> Option<&str> {
    Some(body.strip_prefix(MARK)?.split_once(" -->")?.0)
}

//! The repository itself: whether it exists, and who may write to it.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::issues::User;
use crate::{Forge, Kind, Result};

const RIGHTS_REMEMBERED: Duration = Duration::from_secs(5 * 60);

impl Forge {
    /// Creates it, private and empty, unless it exists. Returns whether it was created.
    pub async fn create_if_missing(&self, description: &str) -> Result<bool> {
        if self.exists().await? {
            return Ok(false);
        }
        let (owner, name) = self.repo.split_once('/').unwrap_or_default();
        let is_own = self.user().await.is_ok_and(|user| user.eq_ignore_ascii_case(owner));
        let path = if is_own { "user/repos".into() } else { format!("orgs/{owner}/repos") };
        match self
            .write::<Value>(Method::POST, &path, json!({"name": name, "description": description, "private": true}))
            .await
        {
            // Another worker may have been quicker.
            Err(why) if !self.exists().await? => Err(why),
            created => Ok(created.is_ok()),
        }
    }

    /// Whose token it is.
    pub async fn user(&self) -> Result<String> {
        Ok(self.get::<User>("user").await?.login)
    }

    /// Fails unless the token may read all that a run reads.
    pub async fn try_reading(&self) -> Result<()> {
        let repository: Value = self.get(&format!("repos/{}", self.repo)).await?;
        let has = |part: &str| repository[part] != false && repository["empty"] != true;
        for (part, _) in [("pulls", "has_pull_requests"), ("issues", "has_issues")].iter().filter(|it| has(it.1)) {
            self.list(&self.path(part), &[], |_: &Value| true).await?;
        }
        Ok(())
    }

    async fn exists(&self) -> Result<bool> {
        match self.get::<Value>(&format!("repos/{}", self.repo)).await {
            Err(why) if why.status() == Some(404) => Ok(false),
            found => found.map(|_| true),
        }
    }

    pub async fn may_write(&self, user: &str) -> Result<bool> {
        let mut writers = self.writers.lock().await;
        if let Some((known, _)) = writers.get(user).filter(|(_, asked)| asked.elapsed() < RIGHTS_REMEMBERED) {
            return Ok(*known);
        }
        let may = self.ask_if_writer(user).await?;
        writers.insert(user.to_owned(), (may, Instant::now()));
        Ok(may)
    }

    async fn ask_if_writer(&self, user: &str) -> Result<bool> {
        if user.is_empty() || user.contains(['/', '?']) || user.starts_with('.') {
            return Ok(false);
        } else if self.kind == Kind::GitHub {
            return self.is_said_to_write(user).await;
        }
        // Gitea tells only an administrator of another's permission, but anyone who can be assigned. That is every
        // writer, and in an organisation also every team that may read pull requests.
        let assignable: Vec<User> = self.get(&self.path("assignees")).await?;
        if !assignable.iter().any(|it| it.login.eq_ignore_ascii_case(user)) {
            return Ok(false);
        }
        let teams: Vec<Value> = match self.get(&self.path("teams")).await {
            Err(why) if why.status() == Some(405) => return Ok(true),
            teams => teams?,
        };
        let writing: Vec<_> = teams.iter().filter(|team| is_enough(&team["units_map"]["repo.code"])).collect();
        if writing.len() == teams.len() {
            return Ok(true);
        }
        for team in writing {
            match self.get::<Value>(&format!("teams/{}/members/{user}", team["id"].as_u64().unwrap_or_default())).await
            {
                Err(why) if why.is_unavailable() => {}
                member => return member.map(|_| true),
            }
        }
        self.is_said_to_write(user).await.or_else(|why| if why.is_unavailable() { Ok(false) } else { Err(why) })
    }

    async fn is_said_to_write(&self, user: &str) -> Result<bool> {
        match self.get::<Value>(&self.path(&format!("collaborators/{user}/permission"))).await {
            Err(why) if why.status() == Some(404) => Ok(false),
            answer => answer.map(|it| is_enough(&it["permission"])),
        }
    }
}

fn is_enough(permission: &Value) -> bool {
    matches!(permission.as_str(), Some("owner" | "admin" | "write"))
}

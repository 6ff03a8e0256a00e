//! Workflows: the one that runs the fleet, and those that its token does not start.

use jiff::Timestamp;
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Forge, Kind, Result};

/// The name of the workflow and the job that run the fleet. A review starts them on the reviewed commit, but they say
/// nothing of it.
pub const CYCLE: &str = "git-agent-cycle";
/// Whom GitHub names for what a job's own token does.
pub(crate) const BOT: &str = "github-actions[bot]";

/// A workflow that should run again and again.
#[derive(Debug, Clone, Serialize)]
pub struct Routine {
    /// `active`, or why it is not, such as `disabled_inactivity`.
    pub state: String,
    pub last_run: Option<Timestamp>,
}

impl Forge {
    pub async fn dispatch(&self, workflow: &str, branch: &str) -> Result<()> {
        let path = self.path(&format!("actions/workflows/{workflow}/dispatches"));
        self.write::<Value>(Method::POST, &path, json!({"ref": branch})).await.map(drop)
    }

    /// `None` if the forge does not tell.
    pub async fn routine(&self, workflow: &str) -> Option<Routine> {
        let path = self.path(&format!("actions/workflows/{workflow}"));
        let state = self.get::<Value>(&path).await.ok()?["state"].as_str()?.to_owned();
        let runs =
            self.pages(&format!("{path}/runs"), &[], |page: Value| vec![page], |_| true).await.unwrap_or_default();
        let last_run = runs.first().and_then(|page| page["workflow_runs"][0]["created_at"].as_str()?.parse().ok());
        Some(Routine { state, last_run })
    }

    /// Whether a job's own token may open pull requests. Only GitHub forbids it, and tells only an administrator.
    pub async fn lets_actions_open_pulls(&self) -> Option<bool> {
        let path = (self.kind == Kind::GitHub).then(|| self.path("actions/permissions/workflow"))?;
        self.get::<Value>(&path).await.ok()?["can_approve_pull_request_reviews"].as_bool()
    }

    /// The workflows that wait for a person's approval to run on `commit`, and have not been started in another way.
    pub async fn unapproved(&self, commit: &str) -> Result<Vec<String>> {
        let runs = self.runs(commit).await?.unwrap_or_default();
        let (waiting, started): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run["conclusion"] == "action_required");
        let waiting =
            waiting.into_iter().filter(|run| !started.iter().any(|it| it["workflow_id"] == run["workflow_id"]));
        Ok(waiting.map(|run| format!("{}, which waits for approval", run["name"].as_str().unwrap_or("CI"))).collect())
    }
}

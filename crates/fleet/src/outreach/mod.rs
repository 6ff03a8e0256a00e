//! The standard tools that reach the forge and people. They run in our process, so the model never holds a token, and
//! it can name only the repositories that the user has.

mod forge;
mod notification;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use agent_model::ToolSpec;
use agent_session::{CustomTool, OnDemand};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::project::Project;
use crate::{Error, Fleet, Freshness, Options, Result};

/// Issues, comments, pull requests and notifications, for one task or session.
const MOST_WRITES: u32 = 10;

pub struct Outreach {
    options: Options,
    /// Where the fleet is opened, on the first call.
    folder: String,
    fleet: OnceCell<Arc<Fleet>>,
    /// Default: the fleet's own.
    project: Option<Arc<Project>>,
    agent: Agent,
    writes: AtomicU32,
}

/// Who the tools act for.
pub struct Agent {
    pub name: String,
    pub dir: std::path::PathBuf,
}

impl Outreach {
    /// For a session in `folder`, outside any fleet.
    pub fn tools(folder: String, options: Options, agent: Agent) -> Vec<OnDemand> {
        Self { options, folder, fleet: OnceCell::new(), project: None, agent, writes: 0.into() }.into_tools()
    }

    pub(crate) fn within(fleet: &Arc<Fleet>, project: &Arc<Project>, agent: Agent) -> Vec<OnDemand> {
        let (options, project) = (fleet.options.clone(), Some(project.clone()));
        Self { options, folder: String::new(), fleet: fleet.clone().into(), project, agent, writes: 0.into() }
            .into_tools()
    }

    fn into_tools(self) -> Vec<OnDemand> {
        let this = Arc::new(self);
        let tool = |spec: ToolSpec| {
            let (this, name) = (this.clone(), spec.name.clone());
            let handler = move |given: Value| {
                let (this, name) = (this.clone(), name.clone());
                async move { this.call(&name, &Given(given)).await.map_err(|why| why.one_line()) }.boxed()
            };
            OnDemand {
                tool: CustomTool { spec, handler: Arc::new(handler) },
                needs_approval: |given| given["action"].as_str().is_some_and(|action| action.trim() == "close"),
            }
        };
        forge::specs().into_iter().chain([notification::spec()]).map(tool).collect()
    }

    async fn call(&self, name: &str, given: &Given) -> Result<String> {
        if name == "notification" {
            return self.notify(given.text("text")?).await;
        }
        let fleet = self.fleet().await?;
        let project = match given.optional("repo") {
            Some(repo) => fleet
                .project_called(repo)
                .await
                .map_err(|_| Error::Other(format!("{repo} is not among the user's repositories")))?,
            None => self.project.clone().unwrap_or_else(|| fleet.home.clone()),
        };
        let answer = match name {
            "issue-manager" => self.issues(project.needed_forge().await?, given).await,
            "pull-request" => self.pulls(&project, given).await,
            _ => forge::look_up(&project, given).await,
        };
        Ok(project.origin.scanner.redact(&answer?.to_string()).into_owned())
    }

    async fn fleet(&self) -> Result<&Arc<Fleet>> {
        self.fleet.get_or_try_init(|| Fleet::open(&self.folder, self.options.clone(), Freshness::Required)).await
    }

    fn count_write(&self) -> Result<()> {
        let is_over = self.writes.fetch_add(1, Ordering::Relaxed) >= MOST_WRITES;
        if is_over {
            Err(Error::Other(format!("one session may send {MOST_WRITES} things to the forge and to people")))
        } else {
            Ok(())
        }
    }
}

/// A call's arguments.
struct Given(Value);

impl Given {
    fn optional(&self, key: &str) -> Option<&str> {
        self.0[key].as_str().map(str::trim).filter(|text| !text.is_empty())
    }

    fn text(&self, key: &str) -> Result<&str> {
        self.optional(key).ok_or_else(|| Error::Other(format!("it needs `{key}`")))
    }

    fn number(&self) -> Result<u64> {
        let written = || self.optional("number")?.trim_start_matches('#').parse().ok();
        self.0["number"].as_u64().or_else(written).ok_or_else(|| Error::Other("it needs `number`".into()))
    }

    /// The first of `known` is the default.
    fn action(&self, known: &[&'static str]) -> Result<&'static str> {
        let found = known.iter().find(|it| self.optional("action").is_none_or(|asked| asked == **it));
        found.copied().ok_or_else(|| Error::Other(format!("its actions are {}", known.join(", "))))
    }
}

/// Each of `texts` is a parameter.
fn spec(name: &str, description: &str, texts: &str, mut properties: Value) -> ToolSpec {
    texts.split(' ').for_each(|name| properties[name] = json!({"type": "string"}));
    ToolSpec {
        name: name.into(),
        description: description.into(),
        parameters: json!({"type": "object", "properties": properties}),
    }
}

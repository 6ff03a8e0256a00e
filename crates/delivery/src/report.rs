//! What a delivery came to. This is also the JSON that `do --json` prints.

use std::collections::BTreeSet;

use agent_core::{Events, Usage};
use agent_git::Oid;
use agent_sandbox::Confinement;
use agent_session::Stop;
use agent_verify::{Evidence, Outcome};
use serde::Serialize;

/// What a task came to, and where its work is.
#[derive(Debug, Clone, Serialize)]
pub struct Delivery {
    pub outcome: Outcome,
    /// Why the outcome is `failed` or `needs-review`.
    pub reason: Option<String>,
    pub task: String,
    pub branch: Option<String>,
    pub commit: Option<Oid>,
    pub base: Oid,
    /// The private ref that holds work which got no branch.
    pub kept: Option<String>,
    #[serde(flatten)]
    pub evidence: Evidence,
    /// Files that the model wrote and git ignores, which are therefore not in the commit.
    pub left_out: BTreeSet<String>,
    /// The model's last words: its own account, or its answer to a research task.
    pub summary: String,
    pub refinements: u32,
    pub model: String,
    pub session: Option<String>,
    pub sandbox: Confinement,
    /// All of it, the plan and the review included.
    pub usage: Usage,
    /// The part of `usage` that the plan and the review took.
    pub review_usage: Usage,
    /// The path, on the branch, of a written answer.
    pub solution: Option<String>,
    /// If there were several: each of them, this one first. `usage` is then their sum.
    pub attempts: Vec<Attempt>,
    /// What the gates that its work broke can teach a later task.
    pub lessons: Vec<String>,
    /// How the session ended, if there was one.
    #[serde(skip)]
    pub stop: Option<Stop>,
    /// Why it failed, if any other change would have failed too.
    #[serde(skip)]
    pub environment_fault: Option<EnvironmentFault>,
}

impl Delivery {
    /// Redacts each text that came from the model or from a command, with the values that `events` knows by now.
    pub(crate) fn redact(&mut self, events: &Events) {
        self.evidence.redact(events);
        let mut texts = vec![&mut self.summary];
        texts.extend(&mut self.reason);
        texts.extend(&mut self.lessons);
        if let Some(EnvironmentFault::Setup { output }) = &mut self.environment_fault {
            texts.push(output);
        }
        for text in texts {
            events.redact(text);
        }
        self.left_out = self.left_out.iter().map(|path| events.scanner().redact(path).into_owned()).collect();
    }
}

/// A fault that is not caused by the change.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum EnvironmentFault {
    /// With the end of its output.
    #[error("setup fails for a cause outside the change: {output}")]
    Setup { output: String },
    #[error("the base is red by itself, in: {}", gates.join(", "))]
    FailingBase { gates: Vec<String> },
}

/// One of several deliveries that were made side by side.
#[derive(Debug, Clone, Serialize)]
pub struct Attempt {
    pub model: String,
    pub outcome: Outcome,
    /// Added and removed.
    pub lines: usize,
    pub session: Option<String>,
    pub kept: Option<String>,
}

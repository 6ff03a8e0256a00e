//! Where tasks come from.

mod edit;
mod issues;
mod markdown;
mod rank;
mod schedules;
mod stored;
mod table;
mod tags;
mod task_file;
mod ticks;
mod versions;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;

pub(crate) use issues::IssueBoard;
pub use rank::{Level, Priority};
pub(crate) use schedules::{ScheduleBoard, is_schedule};
pub use stored::{Readers, StoredBoard};
pub(crate) use versions::VersionQuery;

use crate::{Error, Result, Worked};

const ID_LENGTH: usize = 10;
const LONGEST_ID: usize = 60;

/// A source of tasks. Who does which is settled by leases, so a board needs no locking of its own.
pub trait Board: Send + Sync {
    /// Names it in messages.
    fn name(&self) -> String;

    /// Called before and after every claim. Return the same `Arc` while nothing has changed, if that is easy.
    fn read(&self) -> BoxFuture<'_, Result<Arc<Listing>>>;

    /// Returns the item as the board will list it.
    fn add(&self, _item: Item) -> BoxFuture<'_, Result<Item>> {
        Box::pin(async { Err(Error::Usage(format!("{} takes no new tasks", self.name()))) })
    }

    /// An attempt at one of its tasks has ended.
    fn worked<'b>(&'b self, _result: &'b Worked) -> BoxFuture<'b, ()> {
        Box::pin(async {})
    }

    /// The change of one of its tasks is on the base branch. It may be told more than once.
    fn landed<'b>(&'b self, _item: &'b Item) -> BoxFuture<'b, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Whether the model may put a question to the people behind it, through [`Board::ask`].
    fn takes_questions(&self) -> bool {
        false
    }

    /// From now on the item must be listed as [`Progress::Waiting`], and then open again with the answer in its text.
    fn ask<'b>(&'b self, _item: &'b Item, _question: &'b str) -> BoxFuture<'b, Result<()>> {
        Box::pin(async { Err(Error::Usage(format!("{} takes no questions", self.name()))) })
    }

    /// A name for the board as it was last read, by which [`Board::recall`] finds that again. With both, a task that
    /// has no id of its own is recognised after it is reworded.
    fn mark(&self) -> BoxFuture<'_, Option<String>> {
        Box::pin(async { None })
    }

    fn recall<'b>(&'b self, _mark: &'b str) -> BoxFuture<'b, Option<Vec<Item>>> {
        Box::pin(async { None })
    }
}

/// All that a board says at one time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Listing {
    pub items: Vec<Item>,
    /// What could not be read as it was meant, each with its place and what to do.
    pub problems: Vec<String>,
    /// The files of the repository that it was read from. A task's change leaves them alone.
    pub files: Vec<String>,
}

/// A task as its board has it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Item {
    /// Letters, digits, `-` and `_`. Set it with [`Item::identified`].
    #[serde(skip)]
    pub id: String,
    pub title: String,
    pub description: String,
    /// The file that holds it, and its line there.
    pub board: String,
    pub line: usize,
    /// The headings and list items above it.
    pub section: String,
    #[serde(skip)]
    pub progress: Progress,
    pub priority: Option<Priority>,
    pub impact: Option<Level>,
    pub effort: Option<Level>,
    pub action: Option<String>,
    pub assigned: Option<String>,
    /// The ids of tasks whose changes must be on the base branch first.
    pub after: Vec<String>,
    /// `owner/name` or `name`, if it is for another repository than its board's.
    pub repo: Option<String>,
    pub skills: Vec<String>,
    pub subtasks: Vec<Subtask>,
    /// Whether its id follows from its words, and so changes with them.
    #[serde(skip)]
    pub is_unnamed: bool,
    /// Whether it is a row of a table, which cannot be ticked.
    #[serde(skip)]
    pub is_table_row: bool,
    /// Its number, if it is an issue of its project.
    pub issue: Option<u64>,
    /// When the issue was last reopened.
    #[serde(skip)]
    pub reopened_at: Option<jiff::Timestamp>,
    /// A digest of its words, if they need a person's approval.
    #[serde(skip)]
    pub seal: Option<String>,
}

/// How far the board says that a task is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Open,
    Done,
    /// Neither, by this word of the board's.
    Other(String),
    /// It cannot start, for this reason.
    Waiting(String),
}

/// A checkbox beneath a task, which is part of that task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Subtask {
    pub title: String,
    pub line: usize,
    pub done: bool,
}

impl Item {
    /// With an id that is fit for the name of a ref. If it has none, one follows from its board, section and title.
    pub fn identified(mut self) -> Self {
        self.is_unnamed = self.id.is_empty();
        self.id =
            if self.is_unnamed { derive_id(&[&self.board, &self.section, &self.title]) } else { fit_id(&self.id) };
        self
    }

    /// From 1 to 90. The highest goes first.
    pub fn score(&self) -> u32 {
        rank::score(self.priority.unwrap_or_default(), self.impact.unwrap_or_default(), self.effort.unwrap_or_default())
    }

    pub fn is_done(&self) -> bool {
        self.progress == Progress::Done
    }

    /// Such as `TASKS.md:12`.
    pub fn place(&self) -> String {
        if self.line == 0 { self.board.clone() } else { format!("{}:{}", self.board, self.line) }
    }

    /// Stands for its words. Letter case, spacing, emphasis and ticks make no difference.
    pub(crate) fn digest(&self) -> String {
        let description = || self.description.to_lowercase().replace("[x]", "[]");
        self.seal.clone().unwrap_or_else(|| derive_id(&[&self.title, &description()]))
    }

    /// The command of each line `check: COMMAND` in its description, outside code blocks.
    pub(crate) fn list_checks(&self) -> Vec<String> {
        let check_line = agent_core::pattern!(r"(?i)^\s*(?:[-*+]\s+)?(?:\*\*)?check(?::\*\*|\*\*:|:)\s*(\S.*)");
        let mut commands = Vec::new();
        let mut is_in_code_block = false;
        for line in self.description.lines() {
            if ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence)) {
                is_in_code_block = !is_in_code_block;
            } else if !is_in_code_block && let Some(found) = check_line.captures(line) {
                let command = found[1].trim();
                let code_span = command.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
                commands.push(code_span.unwrap_or(command).to_owned());
            }
        }
        commands
    }

    /// What the model is asked to do.
    pub(crate) fn text(&self) -> String {
        let labelled = [("Part of: ", Some(&self.section)), ("Kind of work: ", self.action.as_ref())];
        let labelled = labelled
            .into_iter()
            .filter_map(|(label, text)| Some(format!("{label}{}", text.filter(|it| !it.is_empty())?)));
        let parts = [self.title.clone(), self.description.clone()].into_iter().chain(labelled);
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}

impl Progress {
    fn of(word: &str) -> Self {
        match crate::fields::plain(word).as_str() {
            "" if word.contains(['✅', '✓', '✔', '☑']) => Self::Done,
            "" | "todo" | "open" | "new" | "ready" | "pending" | "queued" | "notstarted" | "available" => Self::Open,
            "x" | "done" | "complete" | "completed" | "closed" | "finished" | "merged" | "cancelled" | "canceled" => {
                Self::Done
            }
            _ => Self::Other(word.to_owned()),
        }
    }
}

/// Letter case, spacing and emphasis make no difference.
fn derive_id(parts: &[&str]) -> String {
    let mut text = String::new();
    for part in parts {
        text.extend(part.chars().filter(|c| !c.is_whitespace() && !"*_`".contains(*c)).flat_map(char::to_lowercase));
        text.push('\n');
    }
    agent_secrets::fingerprint(text)[..ID_LENGTH].to_owned()
}

pub(crate) fn fit_id(id: &str) -> String {
    let id = id.trim().trim_matches(['#', '`', '*']);
    let is_fit = id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.len() <= LONGEST_ID
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && !(id.contains("..") || id.ends_with('.') || id.ends_with(".lock"));
    if is_fit {
        id.to_owned()
    } else {
        format!("{}-{}", crate::fields::slug(id), derive_id(&[id])).trim_start_matches('-').to_owned()
    }
}

#[cfg(test)]
pub(crate) fn parse_markdown(text: &str) -> Vec<Item> {
    markdown::parse("TASKS.md", text).listing.items
}

#[cfg(test)]
mod tests;

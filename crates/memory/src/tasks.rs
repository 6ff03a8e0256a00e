//! `tasks.md`, which lists what the agent has worked on and means to, and the log and the context of one run.

use agent_core::one_line;
use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::entry::{self, entries};

/// Of `ctx.json`.
const VERSION: u32 = 1;
const LONGEST_TITLE: usize = 300;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Todo {
    #[serde(skip)]
    pub title: String,
    #[serde(skip)]
    pub is_done: bool,
    /// `None` if it was written by hand, and then it is for every project.
    pub project: Option<String>,
    pub at: Option<Timestamp>,
    /// The file of the run that last worked on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Run {
    pub agent: String,
    pub started: Timestamp,
    pub tasks: Vec<Ended>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Ended {
    pub id: String,
    pub title: String,
    pub project: String,
    pub outcome: String,
    #[serde(skip)]
    pub is_done: bool,
    /// Its pull request or branch, or why it has none.
    pub detail: String,
    pub tokens: u64,
}

impl Todo {
    pub fn new(title: &str, is_done: bool, project: &str) -> Self {
        let at = Timestamp::from_second(Timestamp::now().as_second()).ok();
        Self { title: one_line(title, LONGEST_TITLE), is_done, project: Some(project.to_owned()), at, log: None }
    }

    fn of(entry: &entry::Entry) -> Option<Self> {
        let (mark, title) = entry.text.strip_prefix('[')?.split_once(']')?;
        let is_done = ["", "x", "X"].iter().position(|it| *it == mark.trim())? > 0;
        Some(Self { title: title.trim().to_owned(), is_done, ..entry.facts()? })
    }
}

/// What is open in `project`.
pub fn open(file: &str, project: &str) -> Vec<Todo> {
    let all = entries(file).filter_map(|entry| Todo::of(&entry));
    all.filter(|it| !it.is_done && it.project.as_ref().is_none_or(|own| own == project)).collect()
}

/// `file` with each of `todos` in place of the open line with the same title and project, or else at its end.
pub fn note(file: &str, todos: &[Todo]) -> String {
    let key = |todo: &Todo| (todo.title.clone(), todo.project.clone());
    let line = |it: &Todo| entry::line(&format!("[{}] {}", if it.is_done { 'x' } else { ' ' }, it.title), it, file);
    let mut latest: HashMap<_, _> = todos.iter().map(|todo| (key(todo), todo)).collect();
    let (mut noted, mut copied) = (String::new(), 0);
    for entry in entries(file).filter(|entry| !entry.text.starts_with("[x]")) {
        let Some(new) = Todo::of(&entry).filter(|it| !it.is_done).and_then(|it| latest.remove(&key(&it))) else {
            continue;
        };
        let (start, old) = (entry.span.start, &file[entry.span]);
        noted += &file[copied..start];
        // What a person has written stays, but for the mark.
        match entry.facts.is_empty() || old.trim_end().contains('\n') {
            true if new.is_done => noted += &old.replacen("[]", "[ ]", 1).replacen("[ ]", "[x]", 1),
            true => noted += old,
            false => noted += &line(new),
        }
        copied = start + old.len();
    }
    let mut noted = entry::opened(&(noted + &file[copied..]), "Tasks");
    noted.extend(todos.iter().filter_map(|todo| latest.remove(&key(todo))).map(line));
    noted
}

impl Run {
    /// Within `memory/`. Runs that start in the same second have other tasks.
    pub fn log_path(&self) -> String {
        let task = self.tasks.first().map_or("", |task| &task.id);
        format!("runs/{}-{task}.md", self.started.strftime("%Y-%m-%dT%H-%M-%SZ"))
    }

    pub fn log(&self) -> String {
        let line = |Ended { id, title, project, outcome, detail, tokens, .. }: &Ended| {
            let (title, detail) = (one_line(title, LONGEST_TITLE), one_line(detail, 2 * LONGEST_TITLE));
            format!("- {outcome}: {title} ({id} in {project}, {tokens} tokens)\n  {detail}\n")
        };
        let head = format!("# Run of {} at {:.0}\n\n", one_line(&self.agent, LONGEST_TITLE), self.started);
        [head].into_iter().chain(self.tasks.iter().map(line)).collect()
    }

    pub fn context(&self) -> String {
        let Self { agent, started, tasks } = self;
        let context = serde_json::json!({"version": VERSION, "agent": agent, "started": started, "log": self.log_path(), "tasks": tasks});
        format!("{context:#}\n")
    }

    pub fn todos(&self) -> Vec<Todo> {
        let todo = |it: &Ended| Todo { log: Some(self.log_path()), ..Todo::new(&it.title, it.is_done, &it.project) };
        self.tasks.iter().map(todo).collect()
    }
}

//! `todo-manager` and `scheduler`: what the agent means to do later.

use agent_memory::tasks::Todo;
use agent_model::ToolSpec;
use agent_profile::{NewSchedule, Schedule, When};
use serde::Deserialize;
use serde_json::json;

use super::actions;
use super::propose::Propose;
use crate::tools::memory::saved;
use crate::tools::{Context, Failure, spec};

const MOST_SHOWN: usize = 100;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[default]
    List,
    Add,
    #[serde(alias = "done")]
    Remove,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Todos {
    action: Action,
    #[serde(alias = "title")]
    text: String,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Scheduler {
    #[serde(default)]
    action: Action,
    #[serde(flatten)]
    schedule: NewSchedule,
}

pub(super) fn todo_spec() -> ToolSpec {
    let properties = json!({"action": actions(&["list", "add", "done"]), "text": {"type": "string"}});
    spec("todo-manager", "Your list of things to do in this project, which lasts across sessions.", &[], properties)
}

pub(super) fn scheduler_spec() -> ToolSpec {
    let text = json!({"type": "string"});
    let properties = json!({
        "action": actions(&["list", "add", "remove"]),
        "id": text,
        "prompt": text,
        "cron": text,
        "at": {"type": "string", "description": "an ISO time, in place of cron"},
        "timezone": text,
    });
    spec("scheduler", "Prompts that run later. A person must accept each change.", &[], properties)
}

impl Todos {
    pub(super) async fn run(self, Context { role, options, .. }: Context<'_>) -> Result<String, Failure> {
        let (memory, project) = (&role.root.memory, options.project.name().await);
        let asked = Todo::new(&options.events.scanner().redact(&self.text), false, project);
        let mut open = memory.open_todos(project)?;
        let list = |open: &[Todo]| {
            open.iter().rev().take(MOST_SHOWN).rev().map(|it| format!("- [ ] {}\n", it.title)).collect()
        };
        let todo = match self.action {
            Action::List if open.is_empty() => return Ok("Nothing is open.".into()),
            Action::List => return Ok(list(&open)),
            _ if asked.title.is_empty() => return Err(Failure::Retry("It needs a `text`.".into())),
            Action::Add => asked,
            Action::Remove => {
                let is_exact = open.iter().any(|it| it.title == asked.title);
                open.retain(|it| {
                    it.title == asked.title
                        || !is_exact && it.title.to_lowercase().contains(&asked.title.to_lowercase())
                });
                if open.len() != 1 && !is_exact {
                    let found: String = list(&open);
                    return Err(Failure::Retry(format!("{} open items have these words.\n{found}", open.len())));
                }
                Todo { is_done: true, at: asked.at, ..open.remove(0) }
            }
        };
        Ok(saved(memory.note_todo(todo).await?))
    }
}

impl Scheduler {
    pub(super) async fn run(self, context: Context<'_>) -> Result<String, Failure> {
        let (agent, project) = (&context.role.root, context.options.project.name().await);
        let mut own = Schedule::all_of(&agent.dir)?;
        own.0.retain(|it| it.state.as_ref().is_ok_and(|it| it.project.as_ref().is_none_or(|own| own == project)));
        let (verb, path, text) = match self.action {
            Action::List => {
                let row = |(id, it): (&str, &Schedule)| {
                    let cron = if let When::Cron(cron) = &it.when { Some(cron.as_str()) } else { None };
                    json!({"id": id, "prompt": it.prompt, "cron": cron, "next": it.next(jiff::Timestamp::now())})
                };
                return Ok(serde_json::Value::from_iter(own.usable().map(row)).to_string());
            }
            Action::Add => {
                let (name, text, _) = self.schedule.file(Some(project))?;
                ("Add", format!("{}/{name}", Schedule::FOLDER), Some(text))
            }
            Action::Remove => {
                let found =
                    own.find(&self.schedule.id).ok_or_else(|| Failure::Retry("No schedule has this `id`.".into()))?;
                ("Remove", found.path.strip_prefix(&agent.dir).unwrap_or(&found.path).display().to_string(), None)
            }
        };
        let title = format!("{verb} the schedule {}", self.schedule.id);
        Propose { title, files: [(path, text)].into(), ..Propose::default() }.run(context).await
    }
}

use agent_memory::Source;
use agent_model::ToolSpec;
use agent_profile::{Committed, is_blank};
use serde::Deserialize;
use serde_json::json;

use super::{Context, Failure};
use crate::history::clip;

const LONGEST_SHOWN: usize = 48_000;

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Memory {
    pub action: Action,
    content: Option<String>,
    message: Option<String>,
    layer: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Load,
    Save,
    Add,
    Search,
}

pub(super) fn spec(memory: &agent_profile::Memory) -> ToolSpec {
    let text = json!({"type": "string"});
    let mut properties = json!({"action": {"type": "string", "enum": ["load", "save", "add", "search"]}, "content": text, "message": text});
    if memory.layers().len() > 1 {
        let names: Vec<_> = memory.layers().iter().map(|layer| &layer.name).collect();
        properties["layer"] = json!({"type": "string", "enum": names});
    }
    super::spec(
        "memory",
        "Your notes across sessions. save replaces them; add and search are for short lessons.",
        &["action"],
        properties,
    )
}

impl Memory {
    pub(super) async fn run(self, Context { role, options, .. }: Context<'_>) -> Result<String, Failure> {
        let memory = &role.root.memory;
        let layer = memory.layer(self.layer.as_deref().filter(|name| !name.is_empty())).map_err(Failure::Retry)?;
        if self.action == Action::Load {
            let text = memory.load(layer).map_err(|why| Failure::Retry(why.to_string()))?;
            // What is left out here counts as unseen, so a save keeps it.
            let shown = clip(&text, LONGEST_SHOWN);
            role.notes().memory.insert(layer.name.clone(), shown.clone());
            return Ok(if is_blank(&text) { "No memories yet." } else { shown.trim() }.into());
        }
        let content = self.content.filter(|text| !text.trim().is_empty());
        let mut content = content.ok_or_else(|| Failure::Retry("Nothing was done: `content` is empty.".into()))?;
        let unsaved = |why: agent_core::FileError| Failure::Retry(format!("Nothing was saved: {}.", why.one_line()));
        if self.action == Action::Add {
            let lesson = options.lesson(&content, Source::Model).await;
            return Ok(match &options.extensions.learner {
                Some(learn) => (learn(lesson).await, "Noted.".into()).1,
                None => saved(memory.learn(&[lesson]).await.map_err(unsaved)?),
            });
        } else if self.action == Action::Search {
            let (knowledge, project) = (memory.knowledge()?, options.project.name().await);
            let notes =
                agent_memory::notes(agent_memory::search(&knowledge, &content).filter(|it| it.holds_in(project)));
            return Ok(if notes.is_empty() { "No lesson has these words." } else { notes.trim_end() }.into());
        }
        let mut message = self.message.unwrap_or_default();
        [&mut content, &mut message].into_iter().for_each(|text| options.events.redact(text));
        let known = role.notes().memory.get(&layer.name).cloned().unwrap_or_else(|| layer.at_start.clone());
        let committed = memory.save(layer, &known, &content, &message).await.map_err(unsaved)?;
        role.notes().memory.insert(layer.name.clone(), content);
        Ok(saved(committed))
    }
}

pub(super) fn saved(committed: Committed) -> String {
    committed
        .map_or_else(|why| format!("Memory saved but not committed: {why}."), |()| "Memory saved and committed.".into())
}

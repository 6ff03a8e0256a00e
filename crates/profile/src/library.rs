//! Knowledge and examples: text for the prompt, or for the model to read when it needs it.

use agent_core::{ConfinedDirectory, Entry, FileResult as Result, Settings};

use crate::markdown::summarise;
use crate::warnings::Warnings;

#[derive(Debug, Clone)]
pub struct Reference {
    pub file: Entry,
    pub description: String,
    pub tags: Vec<String>,
    /// `high`, `medium` or `low`.
    pub priority: &'static str,
    pub always_load: bool,
}

/// The most important first.
pub(crate) fn knowledge(agent: &ConfinedDirectory, warnings: &mut Warnings) -> Vec<Reference> {
    let Some(folder) = warnings.or_default(agent.inner("knowledge")) else { return Vec::new() };
    let Some(mut index) = warnings.or_default(folder.settings(&["index.yaml", "index.yml"])) else { return Vec::new() };
    let entries = ["documents", "entries", "files", "sources"].map(|key| index.named_items(key, "id", "path"));
    let read = |entry| warnings.or_default(reference(entry, &folder, agent).map(Some));
    let mut found: Vec<_> = entries.into_iter().flatten().filter_map(read).collect();
    found.sort_by_key(|it| PRIORITIES.iter().position(|priority| *priority == it.priority));
    index.skip("version spec_version description name");
    warnings.unused(&index);
    found
}

const PRIORITIES: [&str; 3] = ["high", "medium", "low"];

fn reference(mut entry: Settings, folder: &ConfinedDirectory, agent: &ConfinedDirectory) -> Result<Reference> {
    let key = entry.which(&["path", "file", "id"]);
    let path = entry.required(key)?;
    // Hidden files are where keys live.
    let is_open = |file: &Entry| {
        !file.path().strip_prefix(file.root()).is_ok_and(|it| format!("/{}", it.display()).contains("/."))
    };
    let file = [folder, agent].into_iter().find_map(|home| home.entry.join(&path).real().filter(is_open));
    let missing =
        || entry.fault(key, format!("`{path}` is not in the agent's folder, or is hidden"), "add it under knowledge/");
    let file = file.ok_or_else(missing)?;
    let priority = entry.text("priority")?.unwrap_or_default().to_ascii_lowercase();
    Ok(Reference {
        description: summarise(&entry.text("description")?.unwrap_or_default()),
        tags: entry.list("tags")?,
        priority: PRIORITIES.into_iter().find(|it| *it == priority).unwrap_or("medium"),
        always_load: entry.flag("always_load")?.unwrap_or(false),
        file,
    })
}

pub(crate) fn examples(agent: &ConfinedDirectory, warnings: &mut Warnings) -> Vec<Entry> {
    let Some(folder) = warnings.or_default(agent.inner("examples")) else { return Vec::new() };
    folder.entries().filter(|entry| entry.stem_and_extension().1 == "md" && entry.is_file()).collect()
}

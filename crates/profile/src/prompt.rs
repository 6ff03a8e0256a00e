//! The system prompt. What could grow without end has a share of it; the rest is named, for the model to read.

use std::path::Path;

use agent_core::{ConfinedDirectory, Entry, FileResult as Result};

use crate::{Delegation, Manifest, Profile, is_blank};

/// Bytes for each kind of material that is given whole.
const KNOWLEDGE: usize = 24_000;
const EXAMPLES: usize = 8_000;
/// Bytes for each list, and for the names alone of what does not fit in it.
const LIST: usize = 12_000;
const NAMES: usize = 4_000;

pub(crate) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

impl Profile {
    /// The agent's part of the system prompt, with the `AGENTS.md` of `project`. Paths are given as seen from `here`.
    pub fn prompt(&self, project: Option<&ConfinedDirectory>, here: &Path) -> Result<String> {
        let Manifest { name, version, description, .. } = &self.manifest;
        let mut parts = vec![format!("# {name} v{version}\n{description}")];
        parts.extend(self.documents.texts().cloned());
        let projects = project.map(|project| project.text(&["AGENTS.md"])).transpose()?.flatten();
        parts.extend(projects.filter(|text| !parts.contains(text)));
        if self.has_builtin("memory") && self.memory.layers().iter().any(|layer| !is_blank(&layer.at_start)) {
            parts.push("# Memory\nYou have notes from earlier sessions. Load them with the memory tool first.".into());
        }
        let shown = |path: &Path| escape(&path.strip_prefix(here).unwrap_or(path).to_string_lossy());
        parts.extend([self.knowledge_part(&shown), self.skills_part(&shown), self.workflows_part(&shown)]);
        parts.extend([self.agents_part(), self.examples_part(&shown)]);
        let plugins = self.plugins.usable().filter(|(_, plugin)| !plugin.prompt.is_empty());
        parts.extend(plugins.map(|(name, plugin)| format!("# Plugin: {name}\n{}", plugin.prompt)));
        parts.push(section("Compliance", &self.compliance.notice));
        Ok(parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"))
    }

    fn knowledge_part(&self, shown: &dyn Fn(&Path) -> String) -> String {
        let (mut text, mut listed, mut room) = (String::new(), Vec::new(), KNOWLEDGE);
        for it in &self.knowledge {
            let path = shown(&it.file.path());
            match it.always_load.then(|| whole(&it.file, &mut room)).flatten() {
                Some(content) => text += &format!("<knowledge path=\"{path}\">\n{content}\n</knowledge>\n"),
                None => {
                    let priority = if it.always_load { "read it first" } else { it.priority };
                    let (tags, about) = (escape(&it.tags.join(",")), escape(&it.description));
                    let line = format!("<doc path=\"{path}\" priority=\"{priority}\" tags=\"{tags}\">{about}</doc>");
                    listed.push((path, line));
                }
            }
        }
        section("Knowledge", &(text + &list("knowledge", "Read a document when you need it.", listed.into_iter())))
    }

    fn skills_part(&self, shown: &dyn Fn(&Path) -> String) -> String {
        let items = self.skills.usable().map(|(name, skill)| {
            let fields = [
                ("name", escape(name)),
                ("description", escape(&skill.description)),
                ("location", shown(&skill.file())),
            ];
            (escape(name), element("skill", &fields))
        });
        let mut text =
            list("skills", "When a skill fits the task, read it and follow it. Its paths start at its folder.", items);
        if text.len() > LIST {
            let homes = self.skills.usable().filter_map(|(_, skill)| Some(shown(skill.file().parent()?.parent()?)));
            let homes: Vec<_> = homes.collect::<std::collections::BTreeSet<_>>().into_iter().take(8).collect();
            text += &format!("\nTo find a skill, search the SKILL.md files in {}.", homes.join(", "));
        }
        section("Skills", &text)
    }

    fn workflows_part(&self, shown: &dyn Fn(&Path) -> String) -> String {
        let items = self.workflows.0.iter().filter_map(|part| {
            let about = escape(&part.state.as_ref().ok()?.description);
            let fields = [("name", escape(&part.name)), ("description", about), ("path", shown(&part.path))];
            Some((escape(&part.name), element("workflow", &fields)))
        });
        let advice = "Read one to follow it. The user runs one with `git agent workflow run NAME`.";
        section("Workflows", &list("workflows", advice, items))
    }

    fn agents_part(&self) -> String {
        let items = self.agents.usable().map(|(name, agent)| {
            let when = match agent.mode {
                Delegation::Explicit => "only if the user names it".to_owned(),
                _ => escape(&agent.triggers.join(", ")),
            };
            let fields = [("name", escape(name)), ("description", escape(&agent.description)), ("when", when)];
            (escape(name), element("agent", &fields))
        });
        section("Sub-Agents", &list("agents", "Hand work to one with the delegate tool.", items))
    }

    fn examples_part(&self, shown: &dyn Fn(&Path) -> String) -> String {
        let (mut text, mut listed, mut room) = (String::new(), Vec::new(), EXAMPLES);
        for file in &self.examples {
            let name = escape(&file.stem_and_extension().0);
            match whole(file, &mut room) {
                Some(content) => text += &format!("<example name=\"{name}\">\n{content}\n</example>\n"),
                None => listed.push((name, format!("<example path=\"{}\"/>", shown(&file.path())))),
            }
        }
        let text = if text.is_empty() { text } else { format!("<examples>\n{text}</examples>\n") };
        section("Examples", &(text + &list("examples", "Read one when you need it.", listed.into_iter())))
    }
}

/// The text of `file`, if there is room for it.
fn whole(file: &Entry, room: &mut usize) -> Option<String> {
    let frame = 100;
    file.start(*room as u64 + 1).ok().filter(|start| start.len() + frame <= *room)?;
    let text = file.text().ok()?;
    *room = room.saturating_sub(text.len() + frame);
    Some(text.trim().to_owned())
}

fn section(title: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("# {title}\n{text}") }
}

fn element(tag: &str, fields: &[(&str, String)]) -> String {
    let fields = fields.iter().filter(|(_, text)| !text.is_empty()).map(|(key, text)| format!("<{key}>{text}</{key}>"));
    format!("<{tag}>{}</{tag}>", fields.collect::<String>())
}

/// Each item is a name and its line.
fn list(kind: &str, advice: &str, items: impl Iterator<Item = (String, String)>) -> String {
    let (mut lines, mut names, mut unnamed) = (String::new(), String::new(), 0);
    for (name, line) in items {
        if lines.len() < LIST {
            lines += &(line + "\n");
        } else if names.len() < NAMES {
            names += &(name + ", ");
        } else {
            unnamed += 1;
        }
    }
    if lines.is_empty() {
        return lines;
    }
    let rest = if names.is_empty() { names } else { format!("\nAlso: {names}and {unnamed} more.") };
    format!("{advice}\n<available_{kind}>\n{lines}</available_{kind}>{}", rest.replace(", and 0 more", ""))
}

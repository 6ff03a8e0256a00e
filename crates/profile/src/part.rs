//! A skill, tool, workflow, sub-agent or plugin as it is on disk, and the manifest's lists of such things.

use std::path::PathBuf;

use agent_core::settings::alike;
use agent_core::{ConfinedDirectory, Entry, FileError as Error, FileResult as Result, Settings};
use serde_json::Value;

use crate::warnings::Warnings;

#[derive(Debug, Clone)]
pub struct Part<T> {
    pub name: String,
    /// The name of its file or folder, which it answers to as well.
    pub stem: String,
    pub path: PathBuf,
    /// Ready for use, or why not.
    pub state: Result<T, String>,
}

/// Sorted by name once an agent is loaded.
#[derive(Debug, Clone)]
pub struct Parts<T>(pub Vec<Part<T>>);

impl<T> Default for Parts<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Part<T> {
    /// `read` may set the name, which starts as `stem`. Its error is also a warning.
    pub(crate) fn read(
        stem: String,
        path: PathBuf,
        warnings: &mut Warnings,
        read: impl FnOnce(&mut String, &mut Warnings) -> Result<T>,
    ) -> Self {
        let mut name = stem.clone();
        let state = read(&mut name, warnings).map_err(|why| {
            warnings.add(why.clone());
            why.one_line()
        });
        Self { name, stem, path, state }
    }

    pub fn answers_to(&self, name: &str) -> bool {
        alike(&self.name, name) || alike(&self.stem, name)
    }

    pub(crate) fn refuse(&mut self, why: Error, warnings: &mut Warnings) {
        self.state = Err(why.one_line());
        warnings.add(why);
    }
}

impl<T> Parts<T> {
    pub fn usable(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().filter_map(|part| Some((part.name.as_str(), part.state.as_ref().ok()?)))
    }

    /// A usable one comes before another, and an exact name before a likeness.
    pub fn find(&self, name: &str) -> Option<&Part<T>> {
        self.0.iter().filter(|part| part.answers_to(name)).min_by_key(|part| (part.state.is_err(), part.name != name))
    }

    /// The error names what there is. `kind` is such as `skill`.
    pub fn get(&self, kind: &str, name: &str) -> Result<(&str, &T), String> {
        let Some(part) = self.find(name) else {
            let names: Vec<_> = self.usable().map(|(name, _)| name).take(30).collect();
            let others = if names.is_empty() { "none".into() } else { names.join(", ") };
            return Err(format!("there is no {kind} `{name}`; the agent has {others}"));
        };
        let usable = part.state.as_ref().map_err(|why| format!("the {kind} `{name}` cannot be used: {why}"))?;
        Ok((&part.name, usable))
    }

    /// Adds those of `others` whose names are not taken.
    pub(crate) fn shadow(&mut self, others: Self) {
        let taken: std::collections::HashSet<_> = self.0.iter().map(|part| part.name.clone()).collect();
        self.0.extend(others.0.into_iter().filter(|part| !taken.contains(&part.name)));
    }

    pub(crate) fn among(&self, list: &[Listed]) -> Self
    where
        T: Clone,
    {
        Self(self.0.iter().filter(|part| list.iter().any(|listed| listed.names(part))).cloned().collect())
    }

    /// Turns off those that `list` turns off, and if it is `complete`, those that it does not name.
    pub(crate) fn restrict(&mut self, list: &[Listed], key: &str, complete: bool) {
        for part in self.0.iter_mut().filter(|part| part.state.is_ok()) {
            if !list.iter().find(|listed| listed.names(part)).map_or(!complete, |listed| listed.is_on) {
                part.state = Err(format!("it is not listed under `{key}` in agent.yaml, or is turned off there"));
            }
        }
    }

    /// Sorts them, and leaves one usable under each name.
    pub(crate) fn settle(&mut self, warnings: &mut Warnings) {
        self.0.sort_by(|a, b| (&a.name, a.state.is_err()).cmp(&(&b.name, b.state.is_err())));
        for twins in self.0.chunk_by_mut(|a, b| a.name == b.name) {
            let problem = format!("the name `{}` is taken by {}", twins[0].name, twins[0].path.display());
            for twin in twins.iter_mut().skip(1).filter(|twin| twin.state.is_ok()) {
                twin.refuse(Error::new(&twin.path, &problem, "rename one of them"), warnings);
            }
        }
    }
}

/// An item of a list in the manifest: a name, a path, or a mapping with either. The list may be in groups.
pub(crate) struct Listed {
    pub name: String,
    path: Option<String>,
    pub is_on: bool,
    pub description: Option<String>,
    pub rest: Settings,
}

impl Listed {
    pub fn all(top: &mut Settings, key: &str, warnings: &mut Warnings) -> Vec<Self> {
        let items = match top.peek(key).and_then(|value| value.as_str()).map(str::to_owned) {
            Some(words) => {
                top.take(key);
                let item = |name: &str| top.as_section(key, Some(serde_json::json!({"name": name})));
                words.split([',', ' ']).filter(|name| !name.is_empty()).flat_map(item).collect()
            }
            None if top.peek(key).and_then(Value::as_object).is_some_and(|map| map.values().all(Value::is_array)) => {
                let mut groups = warnings.or_default(top.section(key));
                groups.keys().iter().flat_map(|group| groups.items(group, "name")).collect()
            }
            None => top.named_items(key, "name", "description"),
        };
        let read = |mut rest: Settings| {
            let name = warnings.or_default(rest.text(rest.which(&["name", "id"])));
            let path = warnings.or_default(rest.text(rest.which(&["path", "source", "file"])));
            let path = path.or(name.clone().filter(|name| name.contains('/')));
            let name = name.filter(|name| !name.contains('/')).or(path.clone()).map(|name| stem_of(&name).to_owned());
            if name.is_none() {
                warnings.add(rest.fault("name", format!("an item of `{key}` has no name"), "give it a `name`"));
            }
            // A plain value beside a name describes it, or says whether it is on.
            let description = warnings.or_default(rest.text("description"));
            let is_on =
                warnings.or_default(rest.flag("enabled")) != Some(false) && description.as_deref() != Some("false");
            Some(Self { name: name?, path, is_on, description: description.filter(|it| it != "true"), rest })
        };
        items.into_iter().filter_map(read).collect()
    }

    pub fn names<T>(&self, part: &Part<T>) -> bool {
        part.answers_to(&self.name) || self.path.as_ref().is_some_and(|path| part.stem == stem_of(path))
    }

    /// What its path names, if that is there and `parts` do not have it yet.
    pub fn elsewhere<T>(&self, folder: &ConfinedDirectory, parts: &Parts<T>) -> Option<Entry> {
        let path = self.path.as_ref().filter(|_| !parts.0.iter().any(|part| self.names(part)))?;
        folder.entry.join(path.trim_end_matches("/SKILL.md").trim_end_matches("/agent.yaml")).real()
    }

    pub fn missing<T>(&self, parts: &Parts<T>, kind: &str) -> Option<Error> {
        let problem = || format!("the {kind} `{}` is listed, but is not there", self.name);
        (!parts.0.iter().any(|part| self.names(part))).then(|| self.rest.fault("name", problem(), "add or unlist it"))
    }
}

fn stem_of(path: &str) -> &str {
    let path = path.trim_end_matches("/SKILL.md").trim_end_matches("/agent.yaml").trim_end_matches('/');
    let name = path.rsplit('/').next().unwrap_or(path);
    [".yaml", ".yml", ".md"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}

//! The agent's memory, under `memory/`. Here are the notes that a model loads and replaces as a whole.

mod tiers;

use std::collections::HashSet;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use agent_core::settings::alike;
use agent_core::{ConfinedDirectory, FileError as Error, FileResult as Result, Settings};
use cap_std::fs::OpenOptions;

pub use tiers::KNOWLEDGE;

use crate::own::unwritable;
use crate::warnings::Warnings;
use crate::{Committed, OwnFolder, replace};

const LARGEST: usize = 1 << 20;

#[derive(Debug, Clone, Default)]
pub struct Memory {
    agent: PathBuf,
    /// `memory`, as it is spelled.
    folder: String,
    /// The first is the one in use when none is named.
    layers: Vec<Layer>,
}

#[derive(Debug, Clone)]
pub struct Layer {
    pub name: String,
    /// Within the folder.
    file: String,
    max_lines: Option<u32>,
    /// What it held when the agent was loaded.
    pub at_start: String,
}

impl Memory {
    pub(crate) fn read(agent: &ConfinedDirectory, warnings: &mut Warnings) -> Self {
        let folder = warnings.or_default(agent.inner("memory"));
        let mut layers = Vec::new();
        if let Some(mut top) =
            folder.as_ref().and_then(|it| warnings.or_default(it.settings(&["memory.yaml", "memory.yml"])))
        {
            for mut entry in top.named_items("layers", "name", "path") {
                layers.extend(warnings.or_default(Layer::read(&mut entry).map(Some)));
                entry.skip("name format description rotation max_lines");
                warnings.unused(&entry);
            }
            top.skip("version spec_version description");
            warnings.unused(&top);
        }
        layers.sort_by_key(|layer| layer.name != "working");
        if layers.is_empty() {
            let file = folder.as_ref().and_then(|it| it.find(&["MEMORY.md"])).unwrap_or("MEMORY.md").into();
            layers.push(Layer { name: "working".into(), file, max_lines: None, at_start: String::new() });
        }
        for layer in &mut layers {
            layer.at_start = folder.as_ref().and_then(|it| it.entry.join(&layer.file).text().ok()).unwrap_or_default();
        }
        Self { agent: agent.path(), folder: agent.find(&["memory"]).unwrap_or("memory").into(), layers }
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub fn layer(&self, name: Option<&str>) -> Result<&Layer, String> {
        let names = || self.layers.iter().map(|layer| layer.name.as_str()).collect::<Vec<_>>().join(", ");
        let found = self.layers.iter().find(|layer| name.is_none_or(|name| alike(name, &layer.name)));
        found.ok_or_else(|| format!("there is no such layer; the layers are {}", names()))
    }

    /// Empty if there is no file yet.
    pub fn load(&self, layer: &Layer) -> Result<String> {
        let Some(folder) = ConfinedDirectory::open(&self.agent)?.inner(&self.folder)? else { return Ok(String::new()) };
        // Opened by itself, so that no link leads to the agent's other files.
        let file = ConfinedDirectory::open(&folder.path())?.entry.join(&layer.file);
        if file.path().symlink_metadata().is_err() { Ok(String::new()) } else { file.text() }
    }

    /// Replaces the layer with `content`, but keeps the lines that others have added since it held `known`.
    pub async fn save(&self, layer: &Layer, known: &str, content: &str, message: &str) -> Result<Committed> {
        let path = self.agent.join(&self.folder).join(&layer.file);
        if content.len() > LARGEST {
            return Err(Error::new(path, "it would be over the limit of 1 MB", "shorten it"));
        }
        let folder = self.lock().await?;
        let current = self.load(layer)?;
        // What is about to be replaced must be in the history first.
        let is_safe = is_blank(&current) || folder.secure(&[&layer.file]).await.is_ok();

        let seen: HashSet<_> = known.lines().chain(content.lines()).collect();
        let theirs =
            current.lines().filter(|line| is_prose(&layer.file) && !seen.contains(line) && !line.trim().is_empty());
        let mut lines: Vec<_> = content.trim_end().lines().chain(theirs).collect();
        let excess = layer.max_lines.map_or(0, |most| lines.len().saturating_sub(most as usize));
        let mut archived: Vec<_> = lines.drain(..excess).collect();
        if !is_safe {
            let kept: HashSet<_> = lines.iter().chain(&archived).copied().collect();
            archived.extend(current.lines().filter(|line| !kept.contains(line) && !line.trim().is_empty()));
        }
        let now = jiff::Timestamp::now();
        let archive = format!("archive/{}.md", now.strftime("%Y-%m"));
        let write = || {
            if !archived.is_empty() {
                folder.dir.create_dir_all("archive")?;
                let entry = format!("\n---\n_Archived: {now:.0}_\n\n{}\n", archived.join("\n"));
                folder
                    .dir
                    .open_with(&archive, OpenOptions::new().create(true).append(true))?
                    .write_all(entry.as_bytes())?;
            }
            replace(&folder.dir, &layer.file, (lines.join("\n") + "\n").as_bytes())
        };
        write().map_err(unwritable(&path))?;

        let files = [layer.file.as_str(), &archive];
        let subject = message.lines().next().unwrap_or_default().trim_start_matches("mem:").trim();
        let subject = format!("mem: {:.100}", if subject.is_empty() { "Update memory" } else { subject });
        Ok(folder.commit(&files[..1 + usize::from(!archived.is_empty())], &subject).await)
    }

    async fn lock(&self) -> Result<OwnFolder> {
        OwnFolder::lock(&self.agent, &self.folder).await
    }
}

/// Adding lines to JSON or YAML, or cutting some off, would break it.
fn is_prose(file: &str) -> bool {
    ![".json", ".yaml", ".yml"].iter().any(|ending| file.ends_with(ending))
}

/// Whether a layer holds nothing but the heading that it started with.
pub fn is_blank(text: &str) -> bool {
    ["", "# Memory"].contains(&text.trim())
}

impl Layer {
    fn read(entry: &mut Settings) -> Result<Self> {
        let key = entry.which(&["path", "file", "directory"]);
        let path = entry.required(key)?;
        let inside = path.trim_start_matches("./");
        let inside = inside.strip_prefix("memory/").unwrap_or(inside);
        let is_plain = |step| matches!(step, Component::Normal(name) if !name.to_string_lossy().starts_with('.'));
        if !Path::new(inside).components().all(is_plain) || inside.contains(['*', '$', '{', '<']) {
            return Err(entry.fault(key, format!("`{path}` is not a plain path inside memory/"), "correct it"));
        }
        // A layer that is a folder has a file for each period.
        let period = match entry.text("rotation")?.unwrap_or_default().as_str() {
            "daily" => "%Y-%m-%d.md",
            "weekly" => "%G-W%V.md",
            "yearly" => "%Y.md",
            _ => "%Y-%m.md",
        };
        let mut file = PathBuf::from(inside);
        if file.extension().is_none() {
            file.push(jiff::Timestamp::now().strftime(period).to_string());
        }
        let file = file.to_string_lossy().into_owned();
        let (name, max_lines) =
            (entry.text("name")?.unwrap_or(path), entry.count("max_lines")?.filter(|_| is_prose(&file)));
        Ok(Self { name, file, max_lines, at_start: String::new() })
    }
}

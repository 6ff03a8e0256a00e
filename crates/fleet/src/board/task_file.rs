//! A task that is a file of its own: Markdown with front matter or header lines, YAML or JSON.

use std::path::Path;

use agent_core::Settings;
use agent_profile::Document;

use super::{Item, Progress, tags};
use crate::fields::{field, heading};
use crate::files::File;
use crate::{Error, Result};

/// Each tag, and the keys that may hold it.
const KEYS: [(&str, &[&str]); 8] = [
    ("id", &["id", "task_id"]),
    ("priority", &["priority"]),
    ("impact", &["impact"]),
    ("effort", &["effort"]),
    ("action", &["action"]),
    ("assigned", &["owner", "owner_id", "assigned", "assignee"]),
    ("after", &["after", "depends_on", "dependencies"]),
    ("repo", &["repo"]),
];

pub(super) fn is_one(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    [".md", ".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
        && !["readme.md", "template.md", "license.md"].contains(&name.as_str())
        && !path.starts_with('.')
        && !path.contains("/.")
}

/// `None` if it has no status, and so may be any other file.
pub(super) fn read(file: &File, problems: &mut Vec<String>) -> Result<Option<Item>> {
    let (text, path) = (file.clean_text()?, Path::new(&file.path));
    let (mut fields, body) = match path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md")) {
        true => markdown(path, &text),
        false => (Settings::parse(path.to_owned(), &text)?, String::new()),
    };
    let folder = path.parent().and_then(Path::file_name).map(|name| Progress::of(&name.to_string_lossy()));
    let stated = fields.text(fields.which(&["status", "state"]))?.map(|word| Progress::of(&word));
    let Some(progress) = stated.or(folder.filter(|it| !matches!(it, Progress::Other(_)))) else { return Ok(None) };

    let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let mut item = Item { id: stem.clone(), board: file.path.clone(), line: 1, progress, ..Item::default() };
    for (tag, keys) in KEYS {
        let value = fields.list(fields.which(keys))?.join(",");
        problems.extend(tags::set(tag, &value, &mut item).err().map(|problem| format!("{}: {problem}", file.path)));
    }
    item.skills = fields.list("skills")?;
    let (first, rest) = body.split_once('\n').unwrap_or((&body, ""));
    let (headline, body) = heading(first).map_or((None, body.as_str()), |(_, title)| (Some(title.to_owned()), rest));
    item.title = fields.text(fields.which(&["title", "name"]))?.or(headline).unwrap_or(stem.replace(['-', '_'], " "));
    item.description =
        format!("{}\n\n{}", fields.text("description")?.unwrap_or_default(), body.trim()).trim().to_owned();
    if item.title.trim().is_empty() {
        return Err(Error::Usage(format!("{}: it has no title\nhint: add `title:`", file.path)));
    }
    Ok(Some(item.identified()))
}

fn markdown(path: &Path, text: &str) -> (Settings, String) {
    let (Document { mut front, body }, _) = Document::parse(path.to_owned(), text);
    let mut values = front.entries();
    let is_key = |key: &str| {
        let key = key.to_lowercase().replace([' ', '-'], "_");
        ["status", "title"].contains(&key.as_str()) || KEYS.iter().any(|(_, keys)| keys.contains(&key.as_str()))
    };
    let (mut rest, mut in_header) = (Vec::new(), values.is_empty());
    for line in body.lines() {
        in_header &= line.trim().is_empty() || field(line).is_some() || rest.is_empty() && heading(line).is_some();
        match field(line).filter(|(key, _)| in_header && is_key(key)) {
            Some((key, value)) => _ = values.insert(key.to_owned(), value.into()),
            None => rest.push(line),
        }
    }
    (Settings::new(&path.to_string_lossy(), values), rest.join("\n"))
}

/// The file with `done` as its status, and every other byte as it was. `None` if it states no status.
pub(super) fn tick(file: &File, item: &Item) -> Option<String> {
    let text = file.text().ok()?;
    let edit = |(key, _): (usize, &str)| {
        let (name, rest) = text[key..].split_once(':').filter(|(name, _)| name.len() < 12)?;
        let value = rest.trim_start_matches([' ', '\t', '"', '\'', '*', '_']);
        let length = value.split(['"', '\'', ',', '#', '*', '}', '\r', '\n']).next()?.trim_end().len();
        let start = key + name.len() + 1 + rest.len() - value.len();
        Some([&text[..start], "done", &text[start + length..]].concat())
    };
    let done = Item { progress: Progress::Done, ..item.clone() };
    let is_done = |text: &String| {
        read(&File::new(&file.path, text.as_str()), &mut Vec::new()).ok().flatten().as_ref() == Some(&done)
    };
    text.to_ascii_lowercase().match_indices("stat").take(100).filter_map(edit).find(is_done)
}

/// The text of a new file.
pub(super) fn write(item: &Item) -> String {
    // A JSON string is valid YAML whatever it holds.
    let line = |(key, value): (&str, String)| {
        format!("{}: {}\n", key.replace("assigned", "owner"), serde_json::Value::from(value))
    };
    let fields =
        [("title", item.title.clone()), ("status", "todo".into())].into_iter().chain(super::edit::tags_of(item));
    format!("---\n{}---\n\n{}", fields.map(line).collect::<String>(), item.description).trim_end().to_owned() + "\n"
}

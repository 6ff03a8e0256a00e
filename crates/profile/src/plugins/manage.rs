//! Changes one entry under `plugins:` in a manifest, and keeps every other line as it is.

use std::path::{Path, PathBuf};

use agent_core::lines::{self, Step};
use agent_core::{ConfinedDirectory, FileError as Error, FileResult as Result, Settings};
use agent_sandbox::Host;
use serde_json::{Map, Value, json};

use super::{FILES, check_name};
use crate::Source;
use crate::profile::MANIFEST;

/// Lists the plugin at `source`. A repository is fetched and pinned to its commit; a folder is
/// copied into `plugins/`.
pub async fn install(
    agent: &Path,
    source: &str,
    name: Option<&str>,
    enabled: bool,
    force: bool,
    host: &Host,
) -> Result<()> {
    let (address, version) = source.split_once('#').map_or((source, None), |(url, it)| (url, Some(it.to_owned())));
    let mut entry = json!({"enabled": enabled});
    let local = Path::new(source).canonicalize().ok().filter(|dir| FILES.iter().any(|name| dir.join(name).exists()));
    let files = match &local {
        Some(dir) => dir.clone(),
        None => {
            let url = agent_git::Remote::new(address).url().to_owned();
            let mut source = Source::new(&url, version, host);
            source.fetch().await?;
            (entry["source"], entry["version"]) = (url.into(), source.commit.clone().into());
            source.files().unwrap_or_default()
        }
    };
    let missing = || Error::new(address, "there is no plugin.yaml here", "name a plugin's folder or repository");
    let mut top = ConfinedDirectory::open(&files)?.settings(&FILES)?.ok_or_else(missing)?;
    let name = name.map_or_else(|| top.required("id"), |name| Ok(name.to_owned()))?;
    let home = home(agent, &name)?;
    let is_in_place = home.canonicalize().ok() == Some(files.clone());
    if home.exists() && !is_in_place {
        return Err(Error::new(&home, "this folder is in the way", "move it, or choose another --name"));
    }
    change(agent, &name, |earlier| match earlier {
        Some(_) if !force => Err("is listed already; --force replaces it"),
        earlier => {
            let config = earlier.and_then(|mut it| it.as_object_mut()?.shift_remove("config"));
            config.into_iter().for_each(|config| entry["config"] = config);
            Ok(Some(entry))
        }
    })?;
    if local.is_some() && !is_in_place {
        copy(&files, &home).map_err(|why| Error::new(&home, why, "make the folder writable"))?;
    }
    Ok(())
}

/// Starts a new plugin in `plugins/`, and lists it.
pub fn create(agent: &Path, name: &str) -> Result<()> {
    let home = home(agent, name)?;
    if home.exists() {
        return Err(Error::new(&home, "it exists already", "choose another name"));
    }
    change(agent, name, |_| Ok(Some(json!({"enabled": true}))))?;
    let manifest = format!(
        "id: {name}\nname: {name}\nversion: 0.1.0\ndescription: \"\"\nprovides:\n  tools: true\n  skills: true\n"
    );
    let write = || {
        ["tools", "skills"].iter().try_for_each(|folder| std::fs::create_dir_all(home.join(folder)))?;
        std::fs::write(home.join(FILES[0]), manifest)
    };
    write().map_err(|why| Error::new(&home, why, "make the folder writable"))
}

/// Its files stay.
pub fn remove(agent: &Path, name: &str) -> Result<()> {
    change(agent, name, |earlier| earlier.map(|_| None).ok_or("is not listed"))
}

pub fn set_enabled(agent: &Path, name: &str, enabled: bool) -> Result<()> {
    let is_there = home(agent, name)?.exists();
    change(agent, name, |earlier| {
        let mut entry = earlier
            .or(is_there.then_some(Value::Null))
            .ok_or("is not listed")?
            .as_object()
            .cloned()
            .unwrap_or_default();
        entry.insert("enabled".into(), enabled.into());
        Ok(Some(entry.into()))
    })
}

fn home(agent: &Path, name: &str) -> Result<PathBuf> {
    check_name(name).map_err(|why| Error::new(agent, why, "use letters, digits and -"))?;
    Ok(agent.join("plugins").join(name))
}

fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(to)?;
    for entry in std::fs::read_dir(from)?.flatten().filter(|entry| entry.file_name() != ".git") {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match entry.file_type()? {
            kind if kind.is_dir() => copy(&from, &to)?,
            kind if kind.is_symlink() => std::os::unix::fs::symlink(std::fs::read_link(from)?, to)?,
            _ => _ = std::fs::copy(from, to)?,
        }
    }
    Ok(())
}

fn change(
    agent: &Path,
    name: &str,
    decide: impl FnOnce(Option<Value>) -> Result<Option<Value>, &'static str>,
) -> Result<()> {
    let missing = || Error::new(agent, "there is no agent.yaml here", "name the agent with --dir");
    let file = ConfinedDirectory::open(agent)?.get(&MANIFEST).ok_or_else(missing)?;
    let (mut top, path) = (file.settings()?, file.path());
    let mut expected: Map<_, _> = top.section("plugins")?.entries();
    let entry = decide(expected.shift_remove(name));
    let entry = entry
        .map_err(|why| top.fault("plugins", format!("the plugin `{name}` {why}"), "see `git agent plugin list`"))?;
    expected.extend(entry.clone().map(|entry| (name.to_owned(), entry)));

    let unwritable = |why| Error::new(&path, why, "make it writable");
    let old = std::fs::read_to_string(&path).map_err(unwritable)?;
    let (mark, old) = old.split_at(old.len() - old.trim_start_matches('\u{feff}').len());
    let reads_right = |new: &String| {
        Settings::parse(path.clone(), new).is_ok_and(|mut new| {
            new.section("plugins").is_ok_and(|mut it| it.entries() == expected)
                && new.entries() == top.clone().entries()
        })
    };
    let gentle = entry.as_ref().and_then(|entry| switch(old, name, &entry["enabled"]));
    let by_hand = || top.fault("plugins", "`plugins` is not written with one plugin on each line", "edit it by hand");
    let new = gentle.into_iter().chain([splice(old, name, entry.as_ref())]).find(reads_right).ok_or_else(by_hand)?;
    let folder = crate::locked_folder(agent, ".").map_err(unwritable)?;
    crate::replace(&folder, &file.name(), format!("{mark}{new}").as_bytes()).map_err(unwritable)
}

/// Changes or adds the line `enabled` alone.
fn switch(old: &str, name: &str, enabled: &Value) -> Option<String> {
    let mut rows: Vec<_> = old.split_inclusive('\n').map(str::to_owned).collect();
    let span = match &lines::follow(old, ["plugins", name, "enabled"].map(|key| Step::Key(key.into())))[..] {
        [_, _, line] => line.clone(),
        [_, own] if own.len() > 1 => own.start + 1..own.start + 1,
        _ => return None,
    };
    let row = &rows[span.start];
    let (indent, ending) = (&row[..row.len() - row.trim_start().len()], &row[row.trim_end().len()..]);
    let line = format!("{indent}enabled: {enabled}{}", if ending.is_empty() { "\n" } else { ending });
    rows.splice(span, [line]);
    Some(rows.concat())
}

fn splice(old: &str, name: &str, entry: Option<&Value>) -> String {
    let ending = if old.contains("\r\n") { "\r\n" } else { "\n" };
    let mut rows: Vec<_> = old.lines().map(str::to_owned).collect();
    let (span, heading) = match &lines::follow(old, [Step::Key("plugins".into()), Step::Key(name.into())])[..] {
        [_, own] => (own.clone(), false),
        [all] if all.len() > 1 => (all.end..all.end, false),
        [empty] => (empty.clone(), true),
        _ => (rows.len()..rows.len(), true),
    };
    let first = lines::follow(old, [Step::Key("plugins".into())]).first().and_then(|all| {
        rows[all.start + 1..all.end].iter().find(|row| !row.trim().is_empty() && !row.trim().starts_with('#'))
    });
    let indent = first.map_or("  ".to_owned(), |row| row[..row.len() - row.trim_start().len()].to_owned());
    // JSON is YAML too.
    let fields = entry
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
        .map(|(key, value)| format!("{indent}{indent}{key}: {value}"));
    let new = heading
        .then(|| "plugins:".to_owned())
        .into_iter()
        .chain(entry.map(|_| format!("{indent}{name}:")))
        .chain(fields);
    rows.splice(span, new.collect::<Vec<_>>());
    rows.iter().flat_map(|row| [row, ending]).collect()
}

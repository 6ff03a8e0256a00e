//! `check` and `update`: what an agent consists of, what is wrong with it, and what it builds on.

use std::path::PathBuf;
use std::process::ExitCode;

use agent_profile::{Loaded, Part, Parts, Source};
use agent_session::Audit;
use console::style;
use serde_json::{Value, json};

use super::view::{self, text};
use crate::failure::Failure;
use crate::settings::{Settings, Work, existing};

/// Lines of one list that a person is shown.
const SHOWN: usize = 200;

/// The agent's folder and the project's.
pub fn folders(settings: &Settings) -> Result<(PathBuf, PathBuf), Failure> {
    let project = existing(settings.dir())?;
    match settings.agent_dir(&project, Work::Direct) {
        (dir, Some(_)) if !dir.exists() => Err(Failure::usage(
            "there is no agent here\nhint: name its folder with --agent, or make this folder one with `git agent --dir .`",
        )),
        (dir, _) => Ok((dir, project)),
    }
}

pub fn read(settings: &Settings) -> Result<Loaded, Failure> {
    let (dir, project) = folders(settings)?;
    Ok(Loaded::read(&dir, settings.surroundings(&project))?)
}

/// Each part, with what `details` adds for a usable one.
pub fn rows<T>(parts: &Parts<T>, details: impl Fn(&T) -> Value) -> Vec<Value> {
    let row = |part: &Part<T>| {
        let mut row = json!({"name": part.name, "usable": part.state.is_ok(), "path": part.path.to_string_lossy()});
        let more = part.state.as_ref().map_or_else(|why| json!({"reason": why}), &details);
        more.as_object().into_iter().flatten().for_each(|(key, value)| row[key] = value.clone());
        row
    };
    parts.0.iter().map(row).collect()
}

/// `rows` for a person.
pub fn table(rows: &[Value]) -> String {
    let line = |row: &Value| {
        let mark = if row["usable"] == true { style("✓").green() } else { style("✗").red() };
        let name = text::one_line(row["name"].as_str().unwrap_or_default(), 64);
        let about = ["reason", "description"].iter().find_map(|key| row[key].as_str()).unwrap_or_default();
        let about = text::one_line(about, if row["usable"] == true { 90 } else { 400 });
        format!("  {mark} {name:<24} {}\n", style(about).dim())
    };
    let more = rows.len().checked_sub(SHOWN + 1).map(|more| format!("  and {} more; --json lists all\n", more + 1));
    rows.iter().take(SHOWN).map(line).chain(more).collect()
}

pub fn check(settings: &Settings) -> Result<ExitCode, Failure> {
    let loaded =
        read(settings).inspect_err(|_| settings.config.warnings.iter().for_each(|it| view::show_warning(it)))?;
    let fatal = loaded.error().cloned();
    let Loaded { mut profile, mut warnings, sources, .. } = loaded;
    warnings.extend(agent_session::recall_modules(&mut profile, &settings.host));
    warnings.extend(profile.memory.knowledge().map_or_else(Some, |text| profile.memory.damage(&text)));
    warnings.retain(|warning| Some(warning) != fatal.as_ref());
    let audit = Audit::new(&profile, &settings.host).verify();
    let errors = fatal.map(|why| why.one_line()).into_iter().chain(audit.as_ref().and_then(|it| it.problem.clone()));
    let errors: Vec<_> = errors.collect();
    let mut skills = rows(&profile.skills, |it| json!({"description": it.description, "allowed_tools": it.tools}));
    skills.iter_mut().zip(&profile.skills.0).for_each(|(row, part)| row["dir"] = part.stem.as_str().into());
    let hook = |hook: &agent_profile::Hook| json!({"name": hook.event.name(), "usable": hook.script.is_ok(), "description": hook.name, "reason": hook.script.as_ref().err(), "fail_open": hook.fail_open});
    let document = |it: &agent_profile::Reference| {
        let path = it.file.path();
        json!({"name": path.strip_prefix(&profile.dir).unwrap_or(&path).to_string_lossy(), "usable": true, "always_load": it.always_load})
    };
    let manifest = &profile.manifest;
    let mut report = json!({
        "name": manifest.name,
        "version": manifest.version,
        "dir": profile.dir.to_string_lossy(),
        "model": manifest.model,
        "model_of_user": settings.flags.model.as_ref().or(settings.config.model.as_ref()),
        "oversight": profile.compliance.oversight,
        "skills": skills,
        "tools": rows(&profile.tools, |it| json!({"description": it.description})),
        "mcp_servers": rows(&profile.servers, |_| json!({})),
        "hooks": profile.hooks.iter().map(hook).collect::<Vec<_>>(),
        "workflows": rows(&profile.workflows, |it| json!({"description": it.description})),
        "agents": rows(&profile.agents, |it| json!({"description": it.description})),
        "schedules": rows(&profile.schedules, |it| json!({"description": it.prompt})),
        "plugins": rows(&profile.plugins, |it| json!({"description": it.description})),
        "knowledge": profile.knowledge.iter().map(document).collect::<Vec<_>>(),
        "sources": sources.iter().map(source).collect::<Vec<_>>(),
        "audit": audit,
        "warnings": warnings.iter().map(|it| it.one_line()).chain(settings.config.warnings.clone()).chain(errors.clone()).collect::<Vec<_>>(),
        "errors": errors,
    });
    agent_core::Events::new(settings.scanner(), drop).redact_within(&mut report);
    view::print_either(settings, &report, || describe(&report));
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn source(Source { url, version, commit, .. }: &Source) -> Value {
    json!({"name": agent_git::Remote::new(url).url(), "usable": commit.is_some(), "version": version, "commit": commit, "description": commit})
}

fn describe(report: &Value) -> String {
    let word = |key: &str| text::one_line(report[key].as_str().unwrap_or("none named"), 200);
    let model =
        if report["model_of_user"].is_null() { word("model") } else { word("model_of_user") + ", as you have set it" };
    let mut said = format!("{} v{} in {}\nmodel: {model}\n", style(word("name")).bold(), word("version"), word("dir"));
    let list = |key: &str| report[key].as_array().map_or(&[][..], Vec::as_slice);
    for key in [
        "skills",
        "tools",
        "mcp_servers",
        "hooks",
        "workflows",
        "agents",
        "schedules",
        "plugins",
        "knowledge",
        "sources",
    ] {
        if !list(key).is_empty() {
            // The reasons are among the warnings below.
            let warned = |row: &Value| list("warnings").contains(&row["reason"]);
            let rows: Vec<_> = list(key)
                .iter()
                .map(|row| if warned(row) { json!({"name": row["name"]}) } else { row.clone() })
                .collect();
            said += &format!("\n{}\n{}", style(key).bold(), table(&rows));
        }
    }
    if let Some(entries) = report["audit"]["entries"].as_u64().filter(|_| report["audit"]["problem"].is_null()) {
        said += &format!(
            "\naudit log: the chain of {entries} entries is whole; {} lines come before it\n",
            report["audit"]["unchained"]
        );
    }
    said += "\n";
    for warning in list("warnings") {
        let label = if list("errors").contains(warning) { style("error:").red() } else { style("warning:").yellow() };
        said += &format!("{} {}\n", label.bold(), text::harmless(warning.as_str().unwrap_or_default()));
    }
    said.replace(&format!("{}/", word("dir")), "")
        + if list("warnings").is_empty() { "Nothing is wrong.\n" } else { "" }
}

pub async fn update(settings: &Settings) -> Result<(), Failure> {
    let (dir, project) = folders(settings)?;
    let loaded = Loaded::fetch(&dir, settings.surroundings(&project), true).await.map_err(Failure::fault)?;
    let rows: Vec<_> = loaded.sources.iter().map(source).collect();
    view::print_either(settings, &rows, || {
        if rows.is_empty() { "The agent builds on no repository.\n".into() } else { table(&rows) }
    });
    Ok(())
}

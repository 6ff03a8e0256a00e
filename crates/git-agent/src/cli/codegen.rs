//! `codegen`: files from a spec registry.

use std::fs;
use std::path::{Path, PathBuf};

use agent_codegen::{HANDLERS, Registry};
use agent_core::ConfinedDirectory;
use agent_verify::ProjectConfig;
use serde_json::json;

use super::view;
use crate::failure::Failure;
use crate::settings::{Settings, existing};

#[derive(Debug, Clone, clap::Args)]
pub struct Flags {
    /// The registry's path or URL [default: FREE_AGENT_SPEC, else the project's specRegistry]
    #[arg(long)]
    spec: Option<String>,
    /// The folder to write to [default: the project's codegenOutDir, else .free-agent/.generated; tools for --tools]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write a tool for each endpoint, in place of the handlers
    #[arg(long)]
    tools: bool,
}

pub async fn run(settings: &Settings, Flags { spec, out, tools }: Flags) -> Result<(), Failure> {
    let (here, env) = (existing(settings.dir())?, &settings.host.env);
    let folder = ConfinedDirectory::open(&here)?;
    let checks = ProjectConfig::read_stated(&folder, env)?;
    let registry = match spec {
        Some(source) => Registry::load(&source).await?,
        None => checks
            .load_registry(&folder, env)
            .await?
            .ok_or_else(|| Failure::usage("no spec registry is named\nhint: give one with --spec"))?,
    };
    let (files, usual) = match tools {
        true => (registry.tools(), "tools"),
        false => (
            vec![(HANDLERS.to_owned(), registry.typescript())],
            checks.generated.as_deref().unwrap_or(".free-agent/.generated"),
        ),
    };
    let is_ours = out.is_none();
    let out = out.unwrap_or_else(|| here.join(usual));
    let files: Vec<_> = files.into_iter().map(|(name, text)| (out.join(name), text)).collect();
    for (path, _) in &files {
        let refuse =
            |why| Err(Failure::usage(format!("{} {why}\nhint: name another folder with --out", path.display())));
        if is_ours && !stays_in(&here, path) {
            return refuse("lies outside the project");
        } else if tools && fs::read(path).is_ok_and(|old| !old.starts_with(Registry::TOOL_BANNER.as_bytes())) {
            return refuse("was not generated, and would be lost");
        }
    }
    for (path, text) in &files {
        let written = fs::create_dir_all(&out).and_then(|()| fs::write(path, text));
        written.map_err(|why| {
            Failure::fault(format!("{}: {why}\nhint: name a folder that you can write with --out", path.display()))
        })?;
    }
    if tools && is_ours && !agent_profile::Profile::exists_in(&here) {
        view::show_warning("this folder is no agent, so nothing loads these; name an agent's tools/ with --out");
    }
    let paths: Vec<_> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    view::print_either(settings, &json!({"files": paths, "endpoints": registry.names()}), || paths.join("\n") + "\n");
    Ok(())
}

/// A project's settings and links must not choose a place outside it.
fn stays_in(project: &Path, path: &Path) -> bool {
    let nearest =
        path.ancestors().find(|step| step.symlink_metadata().is_ok()).and_then(|step| step.canonicalize().ok());
    nearest.is_some_and(|real| real.starts_with(project)) && !path.iter().any(|part| part == "..")
}

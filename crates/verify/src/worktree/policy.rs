//! What the three sandboxes of a worktree may read, write and reach.

use std::fs;
use std::path::{Path, PathBuf};

use agent_codegen::{HANDLERS, Registry};
use agent_sandbox::{Network, Policy};
use agent_toolchains::{Project, list_gate_variables, quote_shell_word};

use super::artifacts::hash_inputs;
use crate::{DirectoryFiles, Error, ProjectConfig, Result};

pub(super) struct Policies {
    pub setup: Policy,
    pub gates: Policy,
    pub model: Policy,
    /// The first step of the setup, which puts a registry's handlers in the project.
    pub handler_command: Option<String>,
}

impl Policies {
    pub async fn build(
        slot_directory: &Path,
        work_directory: &Path,
        object_directories: Vec<PathBuf>,
        config: &ProjectConfig,
        files: &DirectoryFiles<'_>,
    ) -> Result<Self> {
        let mut common = build_common_policy(slot_directory, work_directory, object_directories, config);
        common.env.extend(Project::new(files).list_script_variables());
        let handler_command = match config.load_registry(&files.directory, &files.host.env).await? {
            Some(registry) => Some(write_handlers(&registry, slot_directory, config, &mut common)?),
            None => None,
        };
        let install_directory = slot_directory.join("installed");
        fs::create_dir_all(install_directory.join("bin")).map_err(Error::in_cache(&install_directory))?;

        let mut setup = common.clone();
        setup.builds = slot_directory.with_file_name("setup-cache");
        setup.writable = vec![install_directory];
        setup.may_download = true;
        setup.network = Network::Open;

        let mut gates = common.clone();
        gates.env.extend(list_gate_variables(files.host.env.get("GOFLAGS").map(String::as_str)));

        let mut model = common;
        model.builds = slot_directory.join("model-builds");
        model.writable.push(slot_directory.join("git"));
        Ok(Self { setup, gates, model, handler_command })
    }
}

fn build_common_policy(
    slot_directory: &Path,
    work_directory: &Path,
    object_directories: Vec<PathBuf>,
    config: &ProjectConfig,
) -> Policy {
    let download_directory = slot_directory.with_file_name("downloads");
    let install_directory = slot_directory.join("installed");
    let virtual_environment = install_directory.join("venv");
    let mut policy = Policy::new(work_directory, download_directory.clone(), slot_directory.join("gate-builds"));
    policy.programs =
        vec![virtual_environment.join("bin"), install_directory.join("bin"), work_directory.join("node_modules/.bin")];
    let mut directories = vec![
        ("VIRTUAL_ENV", virtual_environment.clone()),
        ("GIT_AGENT_BIN", install_directory.join("bin")),
        ("GIT_AGENT_DOWNLOADS", download_directory),
    ];
    if config.setup.is_none() {
        directories.push(("UV_PROJECT_ENVIRONMENT", virtual_environment));
        policy.env.push(("UV_NO_SYNC".into(), "1".into()));
    }
    for (name, directory) in directories {
        policy.env.push((name.to_owned(), directory.display().to_string()));
    }
    policy.readable = object_directories;
    policy.readable.extend([install_directory, slot_directory.join("git")]);
    policy
}

/// Writes the handlers where commands can read them. Returns the setup step that copies them into the project.
fn write_handlers(
    registry: &Registry,
    slot_directory: &Path,
    config: &ProjectConfig,
    policy: &mut Policy,
) -> Result<String> {
    let source_directory = slot_directory.join("generated");
    let source_path = source_directory.join(HANDLERS);
    let text = registry.typescript();
    fs::create_dir_all(&source_directory).map_err(Error::in_cache(&source_directory))?;
    fs::write(&source_path, &text).map_err(Error::in_cache(&source_path))?;

    let target_directory = config.generated.as_ref().map(|path| slot_directory.join("work").join(path));
    let handler_path = target_directory.as_ref().unwrap_or(&source_directory).join(HANDLERS);
    policy.env.push(("FREE_AGENT_GENERATED_HANDLERS".into(), handler_path.display().to_string()));
    policy.readable.push(source_directory);
    let quote = |path: &Path| quote_shell_word(&path.to_string_lossy());
    let copy_command = target_directory
        .map(|target| format!("mkdir -p {0} && cp {1} {0} || exit", quote(&target), quote(&source_path)));
    // With the hash in the command, another registry calls for another setup and for other gate results.
    Ok(format!(": {}; {}", hash_inputs(&text, slot_directory, &[]), copy_command.unwrap_or_default()))
}

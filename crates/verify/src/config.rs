//! How a project is set up and checked: by `.git-agent.yaml`, else by Free Agent's file, else by what it contains.
//! Always read from the base.

use std::time::Duration;

use agent_codegen::Registry;
use agent_core::{ConfinedDirectory, Environment, FileResult, Settings};
use agent_guard::Rules;
use agent_toolchains::{Gate, GateKind, Project};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::DirectoryFiles;

pub const CONFIG_FILES: [&str; 3] = [".git-agent.yaml", ".git-agent.yml", ".free-agent/config.json"];
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(30);

/// What `verified` requires.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EvidenceLevel {
    /// Passing gates, and the evidence that the task's kind needs.
    #[default]
    Tests,
    /// Passing gates alone.
    Gates,
}

/// Whether a model writes a plan before the work and reviews the result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ReviewMode {
    #[default]
    On,
    Off,
}

/// What the user or an embedding program puts in place of the project's settings.
#[derive(Debug, Clone, Default)]
pub struct ConfigOverrides {
    pub setup: Option<String>,
    pub gates: Option<Vec<Gate>>,
    pub evidence: Option<EvidenceLevel>,
    pub review: Option<ReviewMode>,
}

#[derive(Debug, Clone)]
pub struct ProjectConfig {
    /// `None`: whatever the manifests call for at the time.
    pub setup: Option<String>,
    pub gates: Vec<Gate>,
    pub are_gates_discovered: bool,
    /// For the setup and for each gate.
    pub timeout: Duration,
    pub evidence: EvidenceLevel,
    pub review: ReviewMode,
    pub rules: Rules,
    /// The path or URL of a spec registry.
    pub registry: Option<String>,
    /// The directory for the registry's handlers.
    pub generated: Option<String>,
    pub warnings: Vec<String>,
}

impl EvidenceLevel {
    pub fn read_setting(settings: &mut Settings, key: &str) -> FileResult<Option<Self>> {
        match settings.text(key)?.map(|text| text.to_ascii_lowercase()).as_deref() {
            None => Ok(None),
            Some("tests") => Ok(Some(Self::Tests)),
            Some("gates") => Ok(Some(Self::Gates)),
            Some(_) => Err(settings.wrong(key, "tests or gates")),
        }
    }
}

impl ReviewMode {
    pub fn read_setting(settings: &mut Settings, key: &str) -> FileResult<Option<Self>> {
        let is_on = settings.flag(key).map_err(|_| settings.wrong(key, "on or off"))?;
        Ok(is_on.map(|is_on| if is_on { Self::On } else { Self::Off }))
    }
}

impl ProjectConfig {
    /// What the project's files and the user's variables state, with nothing discovered.
    pub fn read_stated(directory: &ConfinedDirectory, env: &Environment) -> FileResult<Self> {
        let mut config = Self {
            setup: None,
            gates: Vec::new(),
            are_gates_discovered: true,
            timeout: DEFAULT_TIMEOUT,
            evidence: EvidenceLevel::default(),
            review: ReviewMode::default(),
            rules: Rules::default(),
            registry: None,
            generated: None,
            warnings: Vec::new(),
        };
        if let Some(settings) = directory.settings(&CONFIG_FILES[..2])? {
            config.apply_settings(settings)?;
        } else if let Some(free_agent_directory) = directory.inner(".free-agent")?
            && let Some(settings) = free_agent_directory.settings(&["config.json"])?
        {
            config.apply_free_agent_settings(settings)?;
        }
        if env.get("FREE_AGENT_GATE_MODE").is_some_and(|mode| mode == "lenient") {
            config.rules.disable("todo");
            config.rules.disable("any");
        }
        Ok(config)
    }

    /// The stated settings, then `overrides`, with the gates that neither gives discovered.
    pub fn load(files: &DirectoryFiles, overrides: &ConfigOverrides) -> FileResult<Self> {
        let mut config = Self::read_stated(&files.directory, &files.host.env)?;
        config.setup = overrides.setup.clone().or(config.setup);
        config.evidence = overrides.evidence.unwrap_or(config.evidence);
        config.review = overrides.review.unwrap_or(config.review);
        if let Some(gates) = &overrides.gates {
            config.gates.clone_from(gates);
            config.are_gates_discovered = false;
        }
        let project = Project::new(files);
        config.gates = config.gates.into_iter().map(|gate| project.resolve_gate(gate)).collect();
        if config.are_gates_discovered {
            let mut gates = project.discover_gates().map_err(|error| files.locate_error(error))?;
            gates.retain(|discovered| config.gates.iter().all(|stated| stated.name != discovered.name));
            gates.append(&mut config.gates);
            gates.sort_by_key(|gate| gate.kind == GateKind::Test);
            config.gates = gates;
        }
        Ok(config)
    }

    /// One shell command, empty if there is nothing to set up.
    pub fn build_setup_command(&self, files: &DirectoryFiles) -> FileResult<String> {
        let command = Project::new(files).build_setup_command(self.setup.as_deref(), self.are_gates_discovered);
        command.map_err(|error| files.locate_error(error))
    }

    fn apply_settings(&mut self, mut settings: Settings) -> FileResult<()> {
        self.setup = settings.text("setup")?;
        if let Some(seconds) = settings.count("timeout")? {
            self.timeout = Duration::from_secs(seconds.into());
        }
        if let Some(gates) = settings.take("gates") {
            self.are_gates_discovered = false;
            let mut section = settings.as_section("gates", Some(gates))?;
            for (name, value) in section.entries() {
                self.gates.push(read_gate(&section, &name, value)?);
            }
        }
        self.evidence = EvidenceLevel::read_setting(&mut settings, "evidence")?.unwrap_or_default();
        self.review = ReviewMode::read_setting(&mut settings, "review")?.unwrap_or_default();
        self.rules = Rules::read(settings.section("guard")?)?;
        self.registry = settings.text("specRegistry")?;
        self.generated = settings.text("codegenOutDir")?;
        reject_unknown_keys(&settings, "setup, gates, timeout, evidence, review, guard, specRegistry and codegenOutDir")
    }

    /// A gate that the file leaves out is discovered.
    fn apply_free_agent_settings(&mut self, mut settings: Settings) -> FileResult<()> {
        let mut commands = settings.section("cmd")?;
        let ignore_exit_code =
            |command: String| if command.is_empty() { command } else { format!("({command}\n) || true") };
        self.setup = commands.text("install")?.map(ignore_exit_code);
        for (name, kind, keys) in [
            ("lint", GateKind::Lint, ["eslint", "lint"]),
            ("types", GateKind::Lint, ["tsc", "typecheck"]),
            ("test", GateKind::Test, ["tests", "test"]),
        ] {
            let [first, second] = keys.map(|key| commands.text(key));
            if let Some(command) = first?.or(second?).filter(|command| !command.is_empty()) {
                self.gates.push(Gate::new(name, command).with_kind(kind));
            }
        }
        let mut spec = settings.section("spec").unwrap_or_default();
        self.registry = settings.text("specRegistry")?.or(spec.text("registry")?).filter(|source| !source.is_empty());
        self.generated = settings.text("codegenOutDir")?.or(spec.text("codegenOutDir")?);
        settings.take("name");
        settings.take("$schema");
        commands.take("build");
        let unused_keys: Vec<_> = [&settings, &commands, &spec].into_iter().flat_map(Settings::unused).collect();
        if !unused_keys.is_empty() {
            let path = settings.path.display();
            self.warnings.push(format!("{path}: these keys have no effect: {}", unused_keys.join(", ")));
        }
        Ok(())
    }

    /// From `FREE_AGENT_SPEC`, else from what the project states, whose paths must stay inside `directory`.
    pub async fn load_registry(
        &self,
        directory: &ConfinedDirectory,
        env: &Environment,
    ) -> FileResult<Option<Registry>> {
        match (env.get("FREE_AGENT_SPEC").filter(|source| !source.is_empty()), &self.registry) {
            (Some(source), _) if Registry::is_url(source) || std::path::Path::new(source).exists() => {
                Registry::load(source).await.map(Some)
            }
            (None, Some(url)) if Registry::is_url(url) => Registry::load(url).await.map(Some),
            (Some(path), _) | (None, Some(path)) => Registry::parse(path, &directory.read(path)?).map(Some),
            (None, None) => Ok(None),
        }
    }
}

/// `value` is a shell command, or a mapping with `run` and optionally `kind` and `junit`.
fn read_gate(gates: &Settings, name: &str, value: Value) -> FileResult<Gate> {
    let invalid = || gates.wrong(name, "one shell command, or a mapping with `run`");
    if !value.is_object() {
        let command = gates.as_text(name, value).ok().filter(|command| !command.is_empty());
        return Ok(Gate::new(name, command.ok_or_else(invalid)?));
    }
    let mut section = gates.as_section(name, Some(value))?;
    let command = section.text("run")?.filter(|command| !command.is_empty());
    let mut gate = Gate::new(name, command.ok_or_else(invalid)?);
    if let Some(glob) = section.text("junit")? {
        if globset::Glob::new(&glob).is_err() || glob.starts_with('/') || glob.split('/').any(|part| part == "..") {
            return Err(section.wrong("junit", "a path or pattern inside the project, such as reports/*.xml"));
        }
        gate = gate.with_junit(&glob);
    }
    if let Some(kind) = section.text("kind")? {
        gate = gate.with_kind(match kind.to_ascii_lowercase().as_str() {
            "build" => GateKind::Build,
            "lint" => GateKind::Lint,
            "test" => GateKind::Test,
            "other" => GateKind::Other,
            _ => return Err(section.wrong("kind", "build, lint, test or other")),
        });
    }
    reject_unknown_keys(&section, "run, kind and junit")?;
    Ok(gate)
}

/// A misspelt key would silently change what `verified` means.
fn reject_unknown_keys(settings: &Settings, known_keys: &str) -> FileResult<()> {
    let Some(key) = settings.unused().next() else { return Ok(()) };
    let hint = format!("the keys are {known_keys}; correct it and commit the file");
    Err(settings.fault(&key, format!("unknown key `{key}`"), hint))
}

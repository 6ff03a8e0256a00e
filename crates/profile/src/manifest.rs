//! The plain settings of `agent.yaml`, and the `config/` files that overlay them. Every key is optional.

use std::time::Duration;

use agent_core::{ConfinedDirectory, FileError as Error, FileResult as Result, Settings};
use agent_model::Constraints;
use serde_json::{Value, json};

use crate::warnings::Warnings;

/// What `agent.yaml` says.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    /// Free text, such as `backend engineer`.
    pub role: String,
    pub model: Option<String>,
    /// Tried in order when the model fails.
    pub fallback: Vec<String>,
    pub constraints: Constraints,
    /// Requests to the model for one prompt.
    pub max_turns: Option<u32>,
    /// For a shell command that sets none.
    pub timeout: Option<Duration>,
}

impl Manifest {
    /// A value that cannot be read is left at its default, with a warning.
    pub(crate) fn read(top: &mut Settings, default_name: &str, w: &mut Warnings) -> Self {
        let section = match top.take("model") {
            Some(name @ Value::String(_)) => Some(json!({"preferred": name})),
            section => section,
        };
        let mut model = w.or_default(top.as_section("model", section));
        let (mut limits, mut runtime) =
            (w.or_default(model.section("constraints")), w.or_default(top.section("runtime")));
        let temperatures =
            [&mut runtime, &mut limits, &mut model].map(|it| w.or_default(it.number("temperature", 0.0..=2.0)));
        let max_tokens = [&mut limits, &mut model].map(|it| w.or_default(it.count("max_tokens")));
        let fallback = model
            .items("fallback", "preferred")
            .into_iter()
            .filter_map(|mut it| w.or_default(model_name(&mut it)))
            .collect();
        let manifest = Self {
            name: w.or_default(top.text("name")).filter(|name| !name.is_empty()).unwrap_or_else(|| default_name.into()),
            version: w.or_default(top.text("version")).unwrap_or_else(|| "0.1.0".into()),
            description: w.or_default(top.text("description")).unwrap_or_default(),
            role: w.or_default(top.text("role")).unwrap_or_default(),
            model: w.or_default(model_name(&mut model)),
            fallback,
            constraints: Constraints {
                temperature: temperatures.into_iter().flatten().next(),
                max_tokens: max_tokens.into_iter().flatten().next().map(u64::from),
                top_p: w.or_default(limits.number("top_p", 0.0..=1.0)),
                top_k: w.or_default(limits.count("top_k")),
                stop_sequences: w.or_default(stop_sequences(&mut limits)),
                presence_penalty: w.or_default(limits.number("presence_penalty", -2.0..=2.0)),
                frequency_penalty: w.or_default(limits.number("frequency_penalty", -2.0..=2.0)),
            },
            max_turns: w.or_default(runtime.count("max_turns")),
            timeout: w.or_default(runtime.duration("timeout")),
        };
        top.skip("spec_version author license tags metadata");
        [&model, &limits, &runtime].into_iter().for_each(|settings| w.unused(settings));
        manifest
    }

    /// False for a role whose work is a written answer.
    pub fn writes_code(&self) -> bool {
        let role = self.role.to_lowercase();
        let names = |words: &str| words.split(' ').any(|word| role.contains(word));
        names("developer programmer coder")
            || role.split([' ', '-', '_']).any(|word| word == "engineer")
            || !names("manager owner researcher analyst reviewer advisor strategist")
    }

    pub(crate) fn overlay(&mut self, config: &mut Settings, w: &mut Warnings) {
        self.model = w.or_default(config.text("model_override")).filter(|it| !it.is_empty()).or(self.model.take());
        let temperature = w.or_default(config.number("temperature_override", 0.0..=2.0));
        self.constraints.temperature = temperature.or(self.constraints.temperature);
        self.timeout = w.or_default(config.duration("timeout_override")).or(self.timeout);
    }
}

fn model_name(model: &mut Settings) -> Result<Option<String>> {
    let name = model
        .text(model.which(&["preferred", "default", "primary", "name", "id", "model"]))?
        .filter(|it| !it.is_empty());
    let provider = model.text("provider")?.map(|provider| provider + ":");
    Ok(name.map(|name| provider.filter(|it| !name.starts_with(it)).unwrap_or_default() + &name))
}

/// The space in these is meant.
fn stop_sequences(limits: &mut Settings) -> Result<Vec<String>> {
    let written = limits.peek("stop_sequences").and_then(|it| serde_json::from_value(it.clone()).ok());
    let trimmed = limits.list("stop_sequences")?;
    Ok(written.unwrap_or(trimmed))
}

/// `config/default.yaml`, with the file of `environment` on top.
pub(crate) fn config(
    agent: &ConfinedDirectory,
    environment: Option<&str>,
    warnings: &mut Warnings,
) -> Result<Settings> {
    let folder = warnings.or_default(agent.inner("config"));
    let read = |name: &str| {
        folder.as_ref().map_or(Ok(None), |it| it.settings(&[&format!("{name}.yaml"), &format!("{name}.yml")]))
    };
    let mut base = warnings.or_default(read("default")).unwrap_or_default();
    let Some(name) = environment.filter(|name| *name != "default") else { return Ok(base) };
    let mut over = read(name)?.ok_or_else(|| {
        let known: Vec<_> =
            folder.iter().flat_map(ConfinedDirectory::entries).map(|it| it.stem_and_extension().0).collect();
        let hint = if known.is_empty() { "create it".into() } else { format!("use one of {}", known.join(", ")) };
        Error::new(agent.path().join(format!("config/{name}.yaml")), format!("there is no environment `{name}`"), hint)
    })?;
    over.inherit(base.entries());
    Ok(over)
}

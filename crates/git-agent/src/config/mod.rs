//! The user's own settings: the environment over a file in the home folder. The names are flux-git-agent's.

mod fleet;
mod leftovers;
mod portable;
mod saving;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent_core::{ConfinedDirectory, Environment, FileError as Error, FileResult as Result, Settings};
use agent_model::{Facts, Price};
use agent_verify::{EvidenceLevel, ReviewMode};
use serde_json::Map;

pub use fleet::{FleetConfig, Role};
pub use portable::without_login;

const FILES: [&str; 4] = ["config.yaml", "config.yml", "config.json", "config.toml"];
/// It holds what the file would, for places that have variables but no files.
const INLINE: &str = "GIT_AGENT_SETTINGS";
const LARGEST: f64 = 1e15;

#[derive(Default)]
pub struct Config {
    /// `provider:id`.
    pub model: Option<String>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    pub budget_usd: Option<f64>,
    pub budget_tokens: Option<u64>,
    pub evidence: Option<EvidenceLevel>,
    pub review: Option<ReviewMode>,
    /// `provider:id`.
    pub review_model: Option<String>,
    /// A folder, `owner/name` or an address.
    pub vessel: Option<String>,
    pub fleet: FleetConfig,
    /// The address, the model and the speaker for voice.
    pub voice: [Option<String>; 3],
    /// Limits and prices, by `provider:id`.
    pub models: BTreeMap<String, Facts>,
    /// The environment, with the keys and addresses of the settings under each provider's own variables.
    pub env: Environment,
    pub warnings: Vec<String>,
    /// The file, with all of its keys.
    pub written: Settings,
}

struct Layers<'e> {
    env: &'e Environment,
    file: Settings,
}

impl Layers<'_> {
    /// Reads `key` from its bare variable, else from its prefixed one, else from the file.
    fn get<T>(&mut self, key: &str, read: impl Fn(&mut Settings, &str) -> Result<Option<T>>) -> Result<Option<T>> {
        let from_file = read(&mut self.file, key)?;
        let Some((name, value)) = self.variable(key) else { return Ok(from_file) };
        read(&mut Settings::new("the environment", Map::from_iter([(name.clone(), value.as_str().into())])), &name)
    }

    fn variable(&self, key: &str) -> Option<(String, &String)> {
        let set =
            |name: String| self.env.get(&name).filter(|value| !value.trim().is_empty()).map(|value| (name, value));
        let bare = (!fleet::PREFIXED_ONLY.contains(&key)).then(|| key.to_uppercase());
        bare.and_then(set).or_else(|| set(format!("GIT_AGENT_{}", key.to_uppercase())))
    }

    fn text(&mut self, key: &str) -> Result<Option<String>> {
        Ok(self.get(key, Settings::text)?.filter(|text| !text.is_empty()))
    }

    fn number(&mut self, key: &str, largest: f64) -> Result<Option<f64>> {
        self.get(key, |settings, key| settings.number(key, 0.0..=largest))
    }
}

impl Config {
    pub fn load(env: &Environment, home: &Path) -> Result<Self> {
        Self::of(env, read_file(env, home)?)
    }

    pub fn of(env: &Environment, written: Settings) -> Result<Self> {
        let mut layers = Layers { env, file: written.clone() };
        let mut config = Self {
            temperature: layers.number("llm_temperature", 2.0)?,
            max_tokens: layers.get("llm_max_tokens", Settings::count)?,
            budget_usd: layers.number("budget_usd", LARGEST)?,
            budget_tokens: layers.number("budget_tokens", LARGEST)?.map(|tokens| tokens as u64),
            evidence: layers.get("evidence", EvidenceLevel::read_setting)?,
            review: layers.get("review", ReviewMode::read_setting)?,
            review_model: layers.text("review_model")?,
            vessel: layers.text("vessel_repo")?,
            voice: [layers.text("voice_url")?, layers.text("voice_model")?, layers.text("voice_name")?],
            env: env.clone(),
            written,
            ..Self::default()
        };
        // The file's key and address are for the file's provider, even if a variable chooses another.
        let is_other =
            |own: &String| layers.variable("llm_provider").is_some_and(|(_, it)| !it.trim().eq_ignore_ascii_case(own));
        if let Some(own) = layers.file.clone().text("llm_provider")?.filter(is_other) {
            let [key, base, proxy, _] =
                ["llm_api_key", "llm_api_base", "llm_proxy_url", "llm_model"].map(|it| layers.file.text(it));
            config.provide(&own.to_lowercase(), key?, base?.or(proxy?));
        }
        let (id, proxy) = (layers.text("llm_model")?, layers.text("llm_proxy_url")?);
        let provider = layers.text("llm_provider")?.map(|name| name.to_lowercase());
        let provider = provider.or_else(|| proxy.is_some().then(|| "proxy".into()));
        let (key, base) = (layers.text("llm_api_key")?, layers.text("llm_api_base")?);
        if provider.is_none() && base.is_some() {
            return Err(Error::new(
                &layers.file.path,
                "`llm_api_base` is set without `llm_provider`",
                "name the provider",
            ));
        }
        config.provide(provider.as_deref().unwrap_or("proxy"), key, base.or(proxy));
        config.model = match (&provider, id) {
            (Some(provider), Some(id)) if !id.starts_with(&format!("{provider}:")) => Some(format!("{provider}:{id}")),
            (Some(provider), None) => {
                let missing =
                    || Error::new(&layers.file.path, format!("{provider} has no default model"), "set `llm_model`");
                Some(format!("{provider}:{}", agent_model::default_model(provider).ok_or_else(missing)?))
            }
            (_, id) => id,
        };
        config.env.extend(layers.text("github_token")?.map(|token| ("GITHUB_TOKEN".to_owned(), token)));

        let mut unused = Vec::new();
        config.fleet = FleetConfig::read(&mut layers, &mut unused)?;
        let mut file = layers.file;
        for name in ["llm_providers", "extra_llm_providers"] {
            let mut list = file.section(name)?;
            for (name, entry) in list.entries() {
                let mut entry = list.as_section(&name, Some(entry))?;
                config.provide(
                    &name.to_lowercase(),
                    entry.text("api_key")?,
                    entry.text("api_base")?.or(entry.text("proxy_url")?),
                );
                unused.extend(entry.unused());
            }
        }
        let mut list = file.section("models")?;
        for (name, entry) in list.entries() {
            let mut entry = list.as_section(&name, Some(entry))?;
            config.models.insert(name, facts(&mut entry)?);
            unused.extend(entry.unused());
        }
        unused.extend(file.unused());
        unused.truncate(20);
        config.warnings.extend(
            (!unused.is_empty())
                .then(|| format!("{}: these keys have no effect: {}", file.path.display(), unused.join(", "))),
        );
        Ok(config)
    }

    pub fn access(&self) -> agent_forge::Access {
        let FleetConfig { forge, forge_url, forge_tokens, .. } = &self.fleet;
        agent_forge::Access::new(*forge, forge_url.clone(), self.env.clone()).with(forge_tokens.clone())
    }

    /// A provider's own variables win.
    fn provide(&mut self, provider: &str, key: Option<String>, address: Option<String>) {
        let (key_variable, address_variable) = agent_model::variables_of(provider);
        for (name, value) in [(key_variable, key), (address_variable, address)] {
            if let Some(value) = value.filter(|_| self.env.get(&name).is_none_or(|set| set.trim().is_empty())) {
                self.env.insert(name, value);
            }
        }
    }
}

fn facts(entry: &mut Settings) -> Result<Facts> {
    let mut price = |key| entry.number(key, 0.0..=LARGEST);
    let (input, output, read, write) = (price("input")?, price("output")?, price("cache_read")?, price("cache_write")?);
    if input.is_some() != output.is_some() {
        return Err(entry
            .wrong(if input.is_some() { "output" } else { "input" }, "a price too, in dollars for a million tokens"));
    }
    let price = input.zip(output).map(|(input, output)| Price {
        input,
        output,
        cache_read: read.unwrap_or(input),
        cache_write: write.unwrap_or(input),
    });
    Ok(Facts {
        context: entry.count("context")?.map(u64::from),
        max_output: entry.count("max_output")?.map(u64::from),
        price,
    })
}

fn named_file(env: &Environment) -> Option<PathBuf> {
    env.get("GIT_AGENT_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn usual_file(home: &Path) -> Option<PathBuf> {
    let folder = home.join(".git-agent");
    ConfinedDirectory::open(&folder).ok()?.find(&FILES).map(|name| folder.join(name))
}

/// Never a file of the project's.
fn read_file(env: &Environment, home: &Path) -> Result<Settings> {
    if let Some(text) = env.get(INLINE).filter(|text| !text.trim().is_empty()) {
        return Settings::parse(INLINE.into(), text);
    }
    let nothing = || Settings::new("the environment", Map::new());
    let Some(path) = named_file(env).or_else(|| usual_file(home)) else { return Ok(nothing()) };
    // The file is the user's own, so it may be a link to anywhere.
    let real = path.canonicalize().map_err(|why| Error::new(&path, why, "correct GIT_AGENT_CONFIG, or the link"))?;
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let mut top = ConfinedDirectory::open(real.parent().unwrap_or(&real))?.settings(&[&name])?.unwrap_or_else(nothing);
    match top.take("git_agent").or_else(|| top.take("tool")?.get_mut("git_agent").map(serde_json::Value::take)) {
        None => Ok(top),
        section => top.as_section("git_agent", section),
    }
}

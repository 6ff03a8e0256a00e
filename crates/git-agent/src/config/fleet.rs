//! The user's settings for a fleet.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;

use agent_core::{FileResult as Result, Settings};
use agent_fleet::{Hours, Limits, Rule, Spend, same_name};
use agent_forge::{Choice, Summons};
use agent_git::Identity;
use agent_profile::Acceptance;
use url::Url;

use super::{LARGEST, Layers};

/// Other programs use these words as variables, so only the form with `GIT_AGENT_` is read.
pub(super) const PREFIXED_ONLY: [&str; 25] = [
    "evidence",
    "review",
    "review_model",
    "voice_url",
    "voice_model",
    "voice_name",
    "remote",
    "state_remote",
    "dispatch",
    "base_branch",
    "boards",
    "repos",
    "bottles_repo",
    "forge",
    "forge_url",
    "lease",
    "max_attempts",
    "max_rounds",
    "land_rule",
    "accept_proposals",
    "notify_webhook",
    "issue_label",
    "issue_mention",
    "task_budget_usd",
    "task_budget_tokens",
];

#[derive(Default)]
pub struct FleetConfig {
    pub remote: Option<String>,
    pub state_remote: Option<String>,
    pub base: Option<String>,
    pub boards: Vec<String>,
    pub repos: Vec<String>,
    pub org: Option<String>,
    pub bottles: Option<String>,
    pub forge: Choice,
    pub forge_url: Option<Url>,
    /// By host, with its port if that is not the usual one.
    pub forge_tokens: BTreeMap<String, String>,
    pub dispatch: Vec<String>,
    pub workers: Option<u32>,
    pub hours: Hours,
    pub limits: Limits,
    pub land_rule: Rule,
    pub acceptance: Acceptance,
    pub webhook: Option<Url>,
    pub summons: Summons,
    pub roles: Vec<Role>,
}

/// A named agent. Whatever it leaves out is as for the usual one.
#[derive(Debug, Clone, Default)]
pub struct Role {
    pub name: String,
    /// Such as `backend engineer` or `product manager`.
    pub role: Option<String>,
    /// Takes the place of `SOUL.md`.
    pub prompt: Option<String>,
    pub model: Option<String>,
    pub identity: Option<Identity>,
    /// The folder of an agent of its own.
    pub dir: Option<PathBuf>,
}

impl FleetConfig {
    pub(super) fn read(layers: &mut Layers, unused: &mut Vec<String>) -> Result<Self> {
        let usual = Limits::default();
        let spend = Spend {
            usd: layers.number("task_budget_usd", LARGEST)?.unwrap_or(usual.spend.usd),
            tokens: layers.number("task_budget_tokens", LARGEST)?.map_or(usual.spend.tokens, |tokens| tokens as u64),
        };
        let limits = Limits {
            lease: layers.get("lease", Settings::duration)?.unwrap_or(usual.lease),
            attempts: layers.get("max_attempts", Settings::count)?.unwrap_or(usual.attempts),
            rounds: layers.get("max_rounds", Settings::count)?.unwrap_or(usual.rounds),
            spend,
        };
        let web = |text: &str| {
            let url = text.parse().ok().filter(|url: &Url| ["http", "https"].contains(&url.scheme()));
            url.ok_or("an address such as https://git.example.com")
        };
        let (word, usual) = (|text: &str| Ok(text.trim().to_owned()), Summons::default());
        let handle =
            |text: &str| word(text).map(|it| if it.starts_with(char::is_alphanumeric) { format!("@{it}") } else { it });
        let summons = Summons {
            label: parsed(layers, "issue_label", word)?.unwrap_or(usual.label),
            mention: parsed(layers, "issue_mention", handle)?.unwrap_or(usual.mention),
        };
        Ok(Self {
            remote: layers.text("remote")?,
            state_remote: layers.text("state_remote")?,
            base: layers.text("base_branch")?,
            boards: list(layers, "boards")?,
            repos: list(layers, "repos")?,
            org: layers.text("fleet_org")?,
            bottles: layers.text("bottles_repo")?,
            forge: parsed(layers, "forge", Choice::from_str)?.unwrap_or_default(),
            forge_url: parsed(layers, "forge_url", web)?,
            forge_tokens: layers.file.pairs("forge_tokens")?.into_iter().collect(),
            dispatch: list(layers, "dispatch")?,
            workers: layers.get("max_parallel_agents", Settings::count)?,
            hours: parsed(layers, "work_hours", Hours::from_str)?.unwrap_or_default(),
            limits,
            land_rule: parsed(layers, "land_rule", Rule::from_str)?.unwrap_or_default(),
            acceptance: parsed(layers, "accept_proposals", Acceptance::from_str)?.unwrap_or_default(),
            webhook: parsed(layers, "notify_webhook", web)?,
            summons,
            roles: roles(&mut layers.file, unused)?,
        })
    }
}

/// A variable holds several with commas between them.
fn list(layers: &mut Layers, key: &str) -> Result<Vec<String>> {
    let items = layers.get(key, |settings, key| settings.list(key).map(Some))?.unwrap_or_default();
    Ok(items.iter().flat_map(|it| it.split(',')).map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect())
}

/// The error of `parse` says what is expected.
fn parsed<T>(layers: &mut Layers, key: &str, parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<Option<T>> {
    layers.get(key, |settings, key| {
        let text = settings.text(key)?.filter(|text| !text.trim().is_empty());
        text.map(|text| parse(&text).map_err(|expected| settings.wrong(key, expected))).transpose()
    })
}

fn roles(file: &mut Settings, unused: &mut Vec<String>) -> Result<Vec<Role>> {
    let mut roles = Vec::<Role>::new();
    for mut entry in file.named_items("agents", "name", "role") {
        let name = entry.required("name")?;
        if roles.iter().any(|other| same_name(&other.name, &name)) {
            return Err(entry.fault("name", format!("two agents are called {name}"), "give each a name of its own"));
        }
        let identity = match (entry.text("git_name")?, entry.text("git_email")?) {
            (Some(_), None) => return Err(entry.fault("git_name", "`git_name` is set without `git_email`", "add it")),
            (own, email) => email.map(|email| Identity { name: own.unwrap_or_else(|| name.clone()), email }),
        };
        let dir = entry.text("dir")?.map(|dir| file.path.parent().unwrap_or(&file.path).join(dir));
        let (role, prompt) = (entry.text("role")?, entry.text(entry.which(&["prompt", "system_prompt"]))?);
        roles.push(Role { name, role, prompt, model: entry.text("model")?, identity, dir });
        unused.extend(entry.unused());
    }
    Ok(roles)
}

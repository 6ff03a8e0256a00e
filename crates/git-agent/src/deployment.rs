//! Turns the user's settings into the files that run their fleet elsewhere, and into a new agent.

use std::collections::BTreeSet;
use std::path::PathBuf;

use agent_core::Events;
use agent_deploy::{Actions, BOARD, File, Luggage, ROLES};
use agent_fleet::Founding;
use agent_model::{Endpoint, SettingsError, Source};
use serde::Serialize;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::failure::Failure;
use crate::settings::Settings;
use crate::station;

const USUAL_KEYS: [&str; 2] = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"];
/// With these, a fleet uses further repositories.
const FURTHER: [&str; 5] = ["vessel_repo", "state_remote", "bottles_repo", "repos", "fleet_org"];

pub struct Packed<'s> {
    settings: &'s Settings,
    pub values: Map<String, Value>,
    /// The variables of the models' keys.
    pub keys: BTreeSet<String>,
    pub arguments: Vec<String>,
    /// Where the models are, unless at their providers.
    pub servers: Vec<Url>,
    /// What is left for the user.
    pub todo: Vec<String>,
}

/// How a workflow runs.
pub struct Rhythm {
    pub cron: Option<String>,
    pub jobs: usize,
    pub source: Option<String>,
    pub dispatch: Vec<String>,
}

#[derive(Serialize)]
pub struct Founded {
    pub name: String,
    /// `owner/name`.
    pub repo: String,
    pub url: String,
    pub files: Vec<String>,
    pub left_out: Vec<String>,
    pub todo: Vec<String>,
}

impl<'s> Packed<'s> {
    pub async fn of(settings: &'s Settings) -> Result<Self, Failure> {
        let (values, local) = settings.config.portable();
        let todo = Vec::from_iter(
            local.iter().map(|key| format!("`{key}` names a folder of this machine, so it is left out.")),
        );
        let mut packed =
            Self { settings, values, keys: BTreeSet::new(), arguments: Vec::new(), servers: Vec::new(), todo };
        packed.take_flags()?;
        if packed.places().any(|place| !place.starts_with("http") && place.contains(':')) {
            packed
                .todo
                .push("Workers have a token and no key for ssh, so write the settings' addresses with https.".into());
        }
        let manifest = settings.agent_at_hand()?.map(|it| it.profile.manifest).unwrap_or_default();
        let mut chosen = settings.models.flag.clone().or(settings.models.setting.clone());
        if chosen.is_none() && manifest.model.is_none() {
            chosen = agent_model::pick(&settings.models.env).await.ok().map(|(spec, _)| spec);
        }
        if let Some(spec) = chosen {
            let spec = packed.take_along(&spec, Source::User)?;
            packed.values.shift_insert(0, "llm_model".into(), spec.into());
        }
        for spec in settings.config.fleet.roles.iter().filter_map(|role| role.model.as_ref()) {
            packed.take_along(spec, Source::User)?;
        }
        // These stay the agent's word, since an address in the settings would get the key.
        manifest
            .model
            .iter()
            .chain(&manifest.fallback)
            .for_each(|spec| _ = packed.take_along(spec, Source::Repository));
        if packed.keys.is_empty() {
            packed.keys.extend(USUAL_KEYS.map(String::from));
        }
        Ok(packed)
    }

    fn take_flags(&mut self) -> Result<(), Failure> {
        let flags = &self.settings.flags;
        if flags.agent.is_some() {
            return Err(Failure::usage(
                "--agent names a folder of this machine\nhint: set vessel_repo to its repository",
            ));
        }
        self.values.extend(flags.budget.map(|usd| ("budget_usd".into(), usd.into())));
        self.values.extend(flags.budget_tokens.map(|tokens| ("budget_tokens".into(), tokens.into())));
        let paths =
            |flag, paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|it| format!("--{flag}={}", it.display())));
        let switches = [("--allow-network", flags.allow_network), ("--no-sandbox", flags.no_sandbox)];
        self.arguments = [paths("allow-read", &flags.allow_read), paths("allow-write", &flags.allow_write)].concat();
        self.arguments.extend(flags.allow_env.iter().map(|name| format!("--allow-env={name}")));
        self.arguments.extend(flags.max_turns.map(|turns| format!("--max-turns={turns}")));
        self.arguments.extend(flags.env.as_ref().map(|name| format!("--env={name}")));
        self.arguments.extend(switches.iter().filter(|it| it.1).map(|it| it.0.to_owned()));
        self.todo.extend(flags.allow_env.iter().map(|name| format!("Give the workers the variable {name}.")));
        Ok(())
    }

    /// The repositories and the forge that the settings name.
    pub fn places(&self) -> impl Iterator<Item = &str> {
        let values = FURTHER.iter().chain(&["forge_url", "boards"]).filter_map(|key| self.values.get(*key));
        values.flat_map(|value| value.as_array().into_iter().flatten().chain([value])).filter_map(Value::as_str)
    }

    /// Returns the model with its address, if that is not its provider's. Its key need not be on this machine.
    fn take_along(&mut self, spec: &str, source: Source) -> Result<String, Failure> {
        let endpoint = match Endpoint::resolve(spec, source, &self.settings.models.env) {
            Err(SettingsError::NoKey { variable, .. }) => {
                self.keys.insert(variable);
                return Ok(spec.to_owned());
            }
            resolved => resolved?,
        };
        self.keys.insert(endpoint.key_variable);
        if endpoint.official {
            return Ok(endpoint.name);
        } else if agent_http::is_local(&endpoint.url) {
            self.todo
                .push(format!("{} is on this machine; name one that the workers reach with --model.", endpoint.name));
        }
        if !spec.contains("@http") {
            let providers = self.values.entry("llm_providers").or_insert(Value::Null);
            providers[&endpoint.provider]["api_base"] = endpoint.url.as_str().into();
        }
        self.servers.push(endpoint.url.clone());
        Ok(format!("{}@{}", endpoint.name, endpoint.url))
    }

    pub fn luggage(&self) -> Luggage {
        let (keys, arguments) = (self.keys.iter().cloned().collect(), self.arguments.clone());
        Luggage { settings: agent_core::Settings::yaml(&self.values), keys, arguments }
    }

    /// Those that hold a key here; or if none does, the choice.
    pub fn secrets(&self) -> Vec<&str> {
        let (all, env) = (|| self.keys.iter().map(String::as_str), &self.settings.models.env);
        let set = Vec::from_iter(all().filter(|key| env.contains_key(*key)));
        if set.is_empty() && self.servers.is_empty() { all().collect() } else { set }
    }

    /// Fails if a file holds a secret.
    pub fn screen(&self, files: &[File]) -> Result<(), Failure> {
        let scanner = self.settings.scanner();
        let holds_one = |text: &str| !scanner.find(text).is_empty();
        if !files.iter().any(|file| holds_one(&file.text)) {
            return Ok(());
        }
        let key = self.values.iter().find(|(_, value)| holds_one(&value.to_string())).map(|(key, _)| key);
        let place = key.map_or("a flag".into(), |key| format!("the setting `{key}`"));
        Err(Failure::usage(format!("{place} holds a secret, which would be written out\nhint: take it out")))
    }

    pub fn workflows(
        &mut self,
        base: &str,
        Rhythm { cron, jobs, source, dispatch }: Rhythm,
    ) -> Result<[File; 2], Failure> {
        let dispatch = [dispatch, self.settings.config.fleet.dispatch.clone()].concat();
        let summons = self.settings.config.fleet.summons.clone();
        let reaches_out = FURTHER.iter().any(|key| self.values.contains_key(*key))
            || self.arguments.iter().any(|argument| argument.starts_with("--repo"));
        let actions = Actions {
            base: base.to_owned(),
            // GitHub is slowest at the full hour.
            cron: cron.unwrap_or_else(|| "17 * * * *".into()),
            source: source.unwrap_or_else(|| env!("CARGO_PKG_REPOSITORY").into()),
            label: summons.label,
            mention: summons.mention,
            jobs,
            dispatch,
            reaches_out,
        };
        let refuse = |text: String| {
            let line = text.lines().find(|line| line.contains("${{")).unwrap_or(&text).trim();
            Failure::usage(format!(
                "Actions would not take {line:?} as text\nhint: leave out double braces and line ends"
            ))
        };
        let files = actions.files(&self.luggage()).map_err(refuse)?;
        self.screen(&files)?;
        let secrets = self.secrets().join(" or ");
        self.todo.extend((!secrets.is_empty()).then(|| format!("Give the repository the secret {secrets}.")));
        self.todo.extend(actions.source.is_empty().then(|| {
            "Set its variable GIT_AGENT_SOURCE to the address of git-agent's repository, or pass --source.".into()
        }));
        let token = "the secret GIT_AGENT_TOKEN, or an app: the variable GIT_AGENT_APP_CLIENT_ID and the secret GIT_AGENT_APP_KEY";
        self.todo.push(match reaches_out {
            true => format!("The job's own token reaches no other repository. Give it {token}."),
            false => format!("On GitHub, {}; or give it {token}.", agent_forge::ALLOW_PULLS),
        });
        Ok(files)
    }
}

/// `template` is one of [`ROLES`] or a repository. The agent works on `project`, else on its own board.
pub async fn found(
    settings: &Settings,
    [name, template]: [&str; 2],
    project: Option<&str>,
    rhythm: Rhythm,
    events: &Events,
) -> Result<Founded, Failure> {
    if agent_deploy::role(template, name).is_none() && !template.contains(['/', ':', '.']) {
        let roles = ROLES.map(|(name, ..)| name).join(", ");
        return Err(Failure::usage(format!("there is no template `{template}`\nhint: give {roles}, or a repository")));
    }
    let options = station::options(settings, &Default::default(), events, &CancellationToken::new());
    let here = async { Some(settings.repo(None).await.ok()?.remote(None).await.ok()??.1) }.await;
    let named = project.filter(|it| it.contains(':')).map(agent_git::Remote::new);
    let near = named.map(|named| here.iter().fold(named, |named, here| named.or_login_of(here))).or(here);
    let mut founding = Founding::plan(name, near, &options).await?;
    let (mut files, left_out) = match agent_deploy::role(template, founding.name()) {
        Some(files) => (files, Vec::new()),
        None => (Vec::new(), founding.copy(template, &options).await?),
    };
    let mut packed = Packed::of(settings).await?;
    packed.values.retain(|key, _| !["vessel_repo", "agents"].contains(&key.as_str()));
    match project {
        Some(project) => {
            packed.values.insert("vessel_repo".into(), founding.address().into());
            packed.arguments.push(format!("--repo={}", crate::config::without_login(project)));
        }
        None => {
            packed.values.retain(|key, _| !["state_remote", "base_branch", "boards", "repos"].contains(&key.as_str()))
        }
    }
    files.extend(packed.workflows(Founding::BRANCH, rhythm)?);
    files.push(File { path: "TASKS.md".into(), text: BOARD.into() });
    let [name, repo, url] = [founding.name(), founding.full_name(), founding.address()].map(String::from);
    let files = founding.finish(files.into_iter().map(|file| (file.path, file.text)).collect()).await?;
    Ok(Founded { name, repo, url, files, left_out, todo: packed.todo })
}

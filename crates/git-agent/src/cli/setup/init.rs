//! `init`: each answer goes into a draft of the settings, which is tried at once and saved at the end.

use agent_fleet::Fleet;
use agent_forge::{Forge, Login, Server};
use agent_model::{Endpoint, SettingsError, Source};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::diagnosis::Diagnosis;
use super::questions::Questions;
use super::{doctor, manual};
use crate::cli::view::{self, Workers};
use crate::config::Config;
use crate::failure::Failure;
use crate::settings::Settings;
use crate::station::{self, Intent, Pace, Placement, Station};

const NEXT: &str = "
  git agent do \"fix the failing test\"    one task, to a branch
  git agent task add \"TITLE\"             put one on the board
  git agent run                          work through the board
";

#[derive(Debug, Clone, clap::Args)]
pub struct Flags {
    /// Use this provider's default model, unless --model names one
    #[arg(long)]
    provider: Option<String>,
    /// The address of your GitHub Enterprise, Gitea or Forgejo [default: from the remote]
    #[arg(long, value_name = "URL")]
    forge_url: Option<String>,
    /// Tasks at once
    #[arg(long, value_name = "N")]
    workers: Option<u32>,
    /// The owner of the fleet's shared repositories
    #[arg(long, value_name = "OWNER")]
    fleet_org: Option<String>,
    /// The agent's own repository, which is created if need be: a folder, OWNER/NAME or an address
    #[arg(long, value_name = "REPO")]
    vessel: Option<String>,
    /// Ask nothing. Keys and tokens come from the environment
    #[arg(short, long)]
    yes: bool,
    /// Do not save the keys and tokens of the environment
    #[arg(long)]
    no_secrets: bool,
}

struct Wizard<'s> {
    base: &'s Settings,
    flags: Flags,
    repo: Option<String>,
    questions: Questions,
    draft: Map<String, Value>,
    checks: Vec<Diagnosis>,
}

pub async fn run(base: &Settings, flags: Flags, repo: Option<String>) -> Result<(), Failure> {
    let (env, home) = (&base.host.env, &base.host.home);
    let (path, questions) = (Config::place(env, home)?, Questions::new(!flags.yes && !base.flags.json));
    let mut wizard = Wizard { base, flags, repo, questions, draft: base.config.draft()?, checks: Vec::new() };
    wizard.show(doctor::git().await);
    wizard.until_right("model", Wizard::model).await?;
    wizard.until_right("forge", Wizard::forge).await?;
    wizard.until_right("fleet", Wizard::fleet).await?;
    wizard.until_right("vessel", Wizard::vessel).await?;
    wizard.show(doctor::sandbox(base).await.unwrap_or_else(|why| Diagnosis::failed("sandbox", why)));
    let kept = base.config.save(&wizard.draft, env, home)?;
    let manual = manual::usual_folder().filter(|folder| manual::write(folder).is_ok());
    view::print_either(base, &json!({"path": path, "kept": kept, "manual": manual, "checks": wizard.checks}), || {
        let kept = kept.iter().map(|kept| format!(" The earlier file is {}.", kept.display()));
        format!("\nSaved in {}, which only you can read.{}\n{NEXT}", path.display(), String::from_iter(kept))
    });
    Ok(())
}

impl Wizard<'_> {
    fn settings(&self) -> Result<Settings, Failure> {
        self.base.with_file(self.draft.clone())
    }

    fn show(&mut self, diagnosis: Diagnosis) {
        let diagnosis = diagnosis.redacted(&self.settings().as_ref().unwrap_or(self.base).scanner());
        view::print_progress(&diagnosis.text());
        self.checks.push(diagnosis);
    }

    /// The step is told whether it has failed before. A person is asked again; without one, nothing is saved.
    async fn until_right(
        &mut self,
        name: &'static str,
        step: impl AsyncFn(&mut Self, bool) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (before, mut has_failed) = (self.draft.clone(), false);
        while let Err(why) = step(self, has_failed).await {
            let why = Failure {
                message: self.settings().as_ref().unwrap_or(self.base).scanner().redact(&why.message).into(),
                ..why
            };
            if !self.questions.is_attended {
                return Err(why);
            }
            self.show(Diagnosis::failed(name, why));
            (self.draft, has_failed) = (before.clone(), true);
            match &*self.questions.ask("Try again, or skip this", "again")?.to_lowercase() {
                "skip" | "s" | "no" | "n" => break,
                _ => {}
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.draft.insert(key.into(), value.into());
    }

    fn set_within(&mut self, section: &str, path: &[&str], value: &str) {
        let section = self.draft.entry(section).or_insert(Value::Null);
        *path.iter().fold(section, |within, key| &mut within[key]) = value.into();
    }

    async fn model(&mut self, has_failed: bool) -> Result<(), Failure> {
        let spec = self.choose_model().await?;
        let resolve =
            |wizard: &Self| Ok::<_, Failure>(Endpoint::resolve(&spec, Source::User, &wizard.settings()?.models.env));
        let provider = match resolve(self)? {
            Ok(endpoint) => endpoint.provider,
            Err(SettingsError::NoKey { provider, .. }) => provider,
            Err(why) => return Err(why.into()),
        };
        // A key that was saved for one address does not follow to another.
        let usual = Endpoint::resolve(&format!("{provider}:any"), Source::User, &self.settings()?.models.env);
        if resolve(self)?.is_ok_and(|now| usual.is_ok_and(|usual| usual.url.origin() != now.url.origin())) {
            self.draft.get_mut("llm_providers").and_then(|all| all.as_object_mut()?.shift_remove(&provider));
        }
        let (variable, env) = (agent_model::variables_of(&provider).0, &self.base.host.env);
        let from_env = env.get(&variable).filter(|key| !key.trim().is_empty());
        let is_known = self.settings()?.models.env.contains_key(&variable);
        let key = match from_env {
            Some(key) => (!self.flags.no_secrets).then(|| key.trim().to_owned()),
            None if provider == "ollama" && !has_failed => None,
            None if is_known => self.questions.secret("Key (Enter keeps the saved one)")?,
            None => self.questions.secret("Key")?,
        };
        key.inspect(|key| self.set_within("llm_providers", &[&provider, "api_key"], key));
        let endpoint = resolve(self)??;
        self.set("llm_model", &*endpoint.name);
        if !endpoint.official {
            self.set_within("llm_providers", &[&provider, "api_base"], endpoint.url.as_str());
        }
        let answered = doctor::model(endpoint).await?;
        self.show(Diagnosis::ok("model", answered));
        Ok(())
    }

    /// `provider:id`, with an address if it needs one.
    async fn choose_model(&self) -> Result<String, Failure> {
        let models = self.settings()?.models;
        let is_known = |spec: &String| {
            !matches!(Endpoint::resolve(spec, Source::User, &models.env), Err(SettingsError::Malformed(_)))
        };
        let named = match (models.flag.clone(), &self.flags.provider) {
            (Some(id), Some(provider)) if !id.starts_with(&format!("{provider}:")) => Some(format!("{provider}:{id}")),
            (flag, _) => flag,
        };
        let found = match named.or(models.setting.clone()) {
            Some(spec) => Ok(spec),
            None => agent_model::pick(&models.env).await.map(|(spec, _)| spec),
        };
        if !self.questions.is_attended && self.flags.provider.is_none() {
            return Ok(found?);
        }
        let found = found.ok().filter(is_known).unwrap_or_default();
        let (usual, id) = found.split_once(':').unwrap_or(("anthropic", &found));
        if self.questions.is_attended {
            let names = Vec::from_iter(agent_model::provider_names()).join(", ");
            view::show_note(&format!(
                "Providers: {names}, ollama; or proxy, for any server that speaks Chat Completions."
            ));
        }
        let provider = self.questions.ask("Provider", self.flags.provider.as_deref().unwrap_or(usual))?.to_lowercase();
        let id = Some(id).filter(|id| provider == usual && !id.is_empty()).or(agent_model::default_model(&provider));
        let spec = format!("{provider}:{}", self.questions.ask("Model", id.unwrap_or_default())?);
        match Endpoint::resolve(&spec, Source::User, &models.env) {
            Err(SettingsError::NoAddress(..) | SettingsError::UnknownProvider(_)) if self.questions.is_attended => {
                Ok(format!("{spec}@{}", self.questions.ask("Address, such as https://host/v1", "")?))
            }
            _ => Ok(spec),
        }
    }

    async fn forge(&mut self, has_failed: bool) -> Result<(), Failure> {
        let (before, repo) = (self.base.config.fleet.forge_url.as_ref().map(ToString::to_string), self.repo.clone());
        let (mut url, mut fleet) =
            (self.flags.forge_url.clone().or(before), doctor::open(self.base, repo.as_deref()).await.ok().flatten());
        if fleet.is_none() && repo.is_none() {
            url = Some(
                self.questions.ask("Forge, such as https://github.com (Enter for none)", &url.unwrap_or_default())?,
            );
        }
        url.filter(|url| !url.is_empty()).inspect(|url| self.set("forge_url", &**url));
        let settings = self.settings()?;
        fleet = doctor::open(&settings, repo.as_deref()).await?;
        if let Some(server) = server_of(&settings, fleet.as_deref()).await? {
            let given = self.base.flags.pat.clone().or(server.token.clone());
            let typed = match given {
                Some(_) if !has_failed => None,
                _ => self.questions.secret(&format!("Token for {} (Enter to go without)", server.host()))?,
            };
            let token = typed.or(given.filter(|_| !self.flags.no_secrets));
            token.inspect(|token| self.set_within("forge_tokens", &[&server.host()], token));
        }
        let settings = self.settings()?;
        let found = match doctor::open(&settings, repo.as_deref()).await? {
            Some(fleet) => doctor::remote(&fleet).await,
            None => Vec::from_iter(account(&settings).await?),
        };
        for diagnosis in found {
            if diagnosis.has_failed() && diagnosis.name != "workflow" {
                return Err(Failure::usage(format!(
                    "{}\nhint: {}",
                    diagnosis.detail,
                    diagnosis.mend.unwrap_or_default()
                )));
            }
            self.show(diagnosis);
        }
        Ok(())
    }

    async fn fleet(&mut self, _: bool) -> Result<(), Failure> {
        let usual = self.flags.workers.or(self.base.config.fleet.workers).map(|count| count.to_string());
        let count =
            self.questions.ask("Tasks at once (Enter for one on each core, up to 4)", &usual.unwrap_or_default())?;
        if !count.is_empty() {
            let count =
                count.parse().ok().map(station::workers).ok_or_else(|| Failure::usage("that is no number"))??;
            self.set("max_parallel_agents", count);
        }
        self.flags.fleet_org.clone().inspect(|owner| self.set("fleet_org", &**owner));
        Ok(())
    }

    async fn vessel(&mut self, _: bool) -> Result<(), Failure> {
        let usual = self.flags.vessel.clone().or(self.base.config.vessel.clone()).unwrap_or_default();
        let question = "The agent's own repository, as OWNER/NAME or a folder (Enter for one in your home)";
        let spec = self.questions.ask(question, &usual)?;
        if spec.is_empty() {
            return Ok(());
        }
        let folder = agent_fleet::Vessel::folder(&spec, &self.base.clones());
        if !spec.contains(['/', ':']) && !folder.exists() {
            return Err(Failure::usage(format!("there is no folder {spec}\nhint: write OWNER/{spec}, or ./{spec}")));
        }
        let absolute = std::path::absolute(&folder).ok().filter(|_| folder.as_os_str() == &*spec);
        self.set("vessel_repo", absolute.map_or(spec, |path| path.display().to_string()));
        let (settings, place) = (self.settings()?, Placement { repo: self.repo.clone(), ..Placement::default() });
        let events = Workers::events(settings.scanner());
        let station = Station::open(&settings, &place, Intent::Write, events, &CancellationToken::new()).await?;
        let mut cycle = station.cycle(Pace::default()).await?;
        cycle.bootstrap().await?;
        let places = cycle.members().map(|it| format!("{} in {}", it.name, it.vessel.dir().display()));
        self.show(Diagnosis::ok("vessel", Vec::from_iter(places).join(", ")));
        Ok(())
    }
}

/// The project's forge; without a project, the one that the settings name.
async fn server_of(settings: &Settings, fleet: Option<&Fleet>) -> Result<Option<Server>, Failure> {
    let access = settings.config.access();
    match (fleet, &settings.config.fleet.forge_url) {
        (Some(fleet), _) => Ok(fleet.server().cloned()),
        (None, None) => Ok(None),
        (None, Some(url)) => match access.find(&access.address_of("owner/name")).await.map_err(Failure::usage)? {
            None => Err(Failure::usage(format!(
                "{url} is no GitHub, Gitea or Forgejo\nhint: give the address of its front page"
            ))),
            found => Ok(found),
        },
    }
}

/// Whose the token is, where there is no project to try it on.
async fn account(settings: &Settings) -> Result<Option<Diagnosis>, Failure> {
    let Some(server) = server_of(settings, None).await? else { return Ok(None) };
    let (host, variable) = (server.host(), server.variable);
    let Some(token) = settings.flags.pat.clone().or(server.token.clone()) else {
        return Ok(Some(Diagnosis::warning("forge", format!("there is no token for {host}\nhint: set {variable}"))));
    };
    let user = async { Forge::new(server, Login { user: None, token }, settings.scanner())?.user().await };
    Ok(Some(Diagnosis::ok("forge", format!("{host}, as {}", user.await.map_err(Failure::usage)?))))
}

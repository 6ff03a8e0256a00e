//! Loads an agent and gives it what a session needs: a model, a budget and a place to work.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::{ConfinedDirectory, Events};
use agent_delivery::VerificationOptions;
use agent_fleet::{Agent, Outreach};
use agent_git::Repo;
use agent_model::{Model, NoModel};
use agent_profile::{Loaded, Profile, Scaffold, Variables};
use agent_secrets::Scanner;
use agent_session::{Budget, Extensions, Header, Project, Purpose, Session, SessionOptions, Transcripts, Workspace};
use tokio_util::sync::CancellationToken;

use super::{Settings, existing};
use crate::config::Role;
use crate::failure::Failure;
use crate::models::Models;
use crate::station;

/// What work may cost when nobody is watching and no limit is set.
pub const UNATTENDED_USD: f64 = 10.0;
pub const UNATTENDED_TOKENS: u64 = 20_000_000;
/// Requests to the model for one prompt, where nothing else is set.
const TURNS: u32 = 200;
/// How many of an agent's warnings each run shows.
const WARNINGS_SHOWN: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// In place, with a person who answers.
    Interactive,
    /// In place, on one prompt.
    Prompt,
    Delivery,
    /// In place, on the agent's tools. No model is connected, and no agent is created in the project.
    Direct,
}

/// All that a session in place is made of, for a front end to adjust before it starts.
pub struct Prepared {
    pub models: Models,
    pub options: SessionOptions,
    pub instructions: String,
    workspace: Workspace,
    dir: PathBuf,
}

impl Prepared {
    /// Gives [`Work::Direct`] the agent's model after all.
    pub async fn connect(&mut self) -> Result<(), Failure> {
        self.options.model = self.models.connect(&self.options.profile.manifest, &self.options.events).await?;
        Ok(())
    }

    /// Has the agent be one of the user's named ones.
    pub fn play(&mut self, Role { name, role, prompt, .. }: &Role) -> Result<(), Failure> {
        self.options.profile = Arc::new(self.options.profile.playing(name, role.as_deref(), prompt.as_deref()));
        self.instructions = instructions(&self.options.profile, &self.dir)?;
        Ok(())
    }

    /// A new session, or the continuation of an `earlier` one.
    pub fn start(self, earlier: Option<&Header>) -> Result<Session, Failure> {
        let Self { options, instructions, workspace, .. } = self;
        match earlier {
            Some(header) => Session::resume(options, &instructions, workspace, header).map_err(Failure::usage),
            None => Ok(Session::start(options, &instructions, workspace, Purpose::InPlace)),
        }
    }
}

impl Settings {
    /// With the keys of the agent's `.env`, where the user's own variables have none.
    pub fn models_for(&self, keys: &Variables) -> Models {
        let mut models = self.models.clone();
        keys.0.iter().for_each(|(name, key)| _ = models.env.entry(name.clone()).or_insert_with(|| key.clone()));
        models
    }

    /// For deliveries by `worker`.
    pub fn build_verification_options(
        &self,
        models: &Models,
        worker: &SessionOptions,
    ) -> Result<VerificationOptions, Failure> {
        let review_model =
            self.config.review_model.as_ref().map(|spec| models.connect_reviewer(spec, worker)).transpose()?;
        Ok(VerificationOptions { evidence: self.config.evidence, review: self.config.review, review_model })
    }

    /// Loads the agent for `project` and connects its model. Nothing is created unless there is a model to run.
    pub async fn agent(&self, project: &Path, work: Work, events: Events) -> Result<(SessionOptions, Models), Failure> {
        self.agent_at(self.agent_dir(project, work), None, project, work, events).await
    }

    /// `own_model` gives way only to `--model`.
    pub async fn agent_at(
        &self,
        (dir, scaffold): (PathBuf, Option<Scaffold<'_>>),
        own_model: Option<&String>,
        project: &Path,
        work: Work,
        events: Events,
    ) -> Result<(SessionOptions, Models), Failure> {
        self.config.warnings.iter().for_each(|warning| events.warn(warning));
        let scaffold = scaffold.filter(|_| !Profile::exists_in(&dir));
        let load = async || Loaded::fetch(&dir, self.surroundings(project), false).await;
        let existing = if scaffold.is_none() { Some(load().await?) } else { None };
        let (manifest, keys) = match &existing {
            Some(Loaded { fatal: Some(why), .. }) => {
                return Err(Failure::usage(format!(
                    "{why}; without this the agent could lack a hook, so it does not run"
                )));
            }
            Some(loaded) => (loaded.profile.manifest.clone(), loaded.keys.clone()),
            None => (Default::default(), Loaded::keys_in(&dir)),
        };
        let mut models = self.models_for(&keys);
        models.flag = models.flag.or(own_model.cloned());
        let model = match work {
            Work::Direct => Arc::new(NoModel("no model is connected".into())),
            _ => models.connect(&manifest, &events).await?,
        };
        if let Some(kind) = scaffold {
            agent_profile::scaffold(&dir, kind).await?.into_iter().for_each(|note| events.note(note));
        }
        let Loaded { mut profile, mut warnings, .. } =
            if let Some(loaded) = existing { loaded } else { load().await? };
        warnings.splice(..0, agent_session::load_modules(&mut profile, &self.host).await);
        let events = events.knowing(Scanner::from_variables(keys.iter().chain(profile.variables.iter())));
        #[cfg(feature = "otel")]
        let events = self.telemetry.as_ref().map_or(events.clone(), |telemetry| telemetry.watch(&events));
        self.warn_of_what_is_unused(&warnings, &events);

        let manifest = &profile.manifest;
        let mut constraints = manifest.constraints.clone();
        constraints.temperature = self.config.temperature.or(constraints.temperature);
        constraints.max_tokens = self.config.max_tokens.map(u64::from).or(constraints.max_tokens);
        let (chooser, listener) = (models.clone(), events.clone());
        let model_for = Arc::new(move |manifest: &_| chooser.of_sub_agent(manifest, &listener));
        let (folder, cancel) = (project.display().to_string(), CancellationToken::new());
        let agent = Agent { name: manifest.name.clone(), dir: profile.dir.clone() };
        let on_demand =
            Outreach::tools(folder.clone(), station::options(self, &Default::default(), &events, &cancel), agent);
        let acceptance = self.config.fleet.acceptance;
        let options = SessionOptions {
            project: Project::at(folder),
            max_turns: self.flags.max_turns.or(manifest.max_turns).unwrap_or(TURNS),
            command_timeout: manifest.timeout.unwrap_or(agent_profile::USUAL_TIMEOUT),
            budget: Arc::new(self.budget(&*model, work, &events)),
            transcripts: Transcripts::of(project, &self.host),
            extensions: Extensions { model_for: Some(model_for), on_demand, acceptance, ..Extensions::default() },
            cancel,
            profile: Arc::new(profile),
            model,
            constraints,
            events,
        };
        Ok((options, models))
    }

    fn warn_of_what_is_unused(&self, warnings: &[agent_core::FileError], events: &Events) {
        warnings.iter().take(WARNINGS_SHOWN).for_each(|warning| events.warn(warning.one_line()));
        if let Some(more @ 1..) = warnings.len().checked_sub(WARNINGS_SHOWN) {
            events.warn(format!("the agent has {more} more; `git agent check` lists them"));
        }
        if self.flags.sandbox_repo.is_some() || self.flags.sandbox_token.is_some() {
            events.warn("--sandbox-repo and --sandbox-token have no effect: E2B is not supported, and commands run in the local sandbox");
        }
        if let Some(vessel) = self.unfetched_vessel() {
            let hint = "`git agent bootstrap` clones or creates it";
            events.warn(format!("vessel_repo has no effect: there is no agent in {}; {hint}", vessel.display()));
        }
        if self.flags.no_sandbox {
            events.warn("--no-sandbox: commands can read and change anything that you can");
        }
    }

    fn budget(&self, model: &dyn Model, work: Work, events: &Events) -> Budget {
        let (usd, tokens) =
            (self.flags.budget.or(self.config.budget_usd), self.flags.budget_tokens.or(self.config.budget_tokens));
        if usd.is_some() && work != Work::Direct && model.facts().price.is_none() {
            events.warn(format!(
                "the price of {} is unknown, so only tokens are limited; state it under `models:`",
                model.name()
            ));
        }
        let unattended = work != Work::Interactive;
        let tokens = tokens.or((unattended || usd.is_some()).then_some(UNATTENDED_TOKENS));
        Budget::new(usd.or(unattended.then_some(UNATTENDED_USD)), tokens)
    }

    /// Prepares a session on the files in `dir`, which the scaffold may be about to create.
    pub async fn in_place(&self, dir: &Path, work: Work, events: Events) -> Result<Prepared, Failure> {
        let planned = existing(dir).unwrap_or_else(|_| dir.to_owned());
        self.host.check_workplace(&planned).map_err(Failure::usage)?;
        let (mut options, models) = self.agent(&planned, work, events).await?;
        let dir = existing(dir)?;
        options.transcripts = Transcripts::of(&dir, &self.host);
        let instructions = instructions(&options.profile, &dir)?;
        let workspace = Workspace::in_place(&self.host, &dir, &options.profile).map_err(Failure::usage)?;
        Ok(Prepared { workspace, models, options, instructions, dir })
    }
}

fn instructions(agent: &Profile, dir: &Path) -> Result<String, Failure> {
    let project = Some(dir).filter(|dir| dir.join("AGENTS.md").exists()).or(Repo::root_above(dir));
    Ok(agent.prompt(Some(&ConfinedDirectory::open(project.unwrap_or(dir))?), dir)?)
}

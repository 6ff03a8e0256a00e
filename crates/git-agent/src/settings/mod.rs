//! Turns flags, variables and the user's settings into ready values, once. Nothing past this point reads them.

mod agent;
mod places;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_core::ConfinedDirectory;
use agent_git::Repo;
use agent_profile::Variables;
use agent_sandbox::{Confinement, Grants, Host};
use agent_secrets::Scanner;
use agent_session::Header;
use serde_json::{Map, Value};

use crate::cli::args::Common;
use crate::config::Config;
use crate::failure::Failure;
use crate::models::Models;
#[cfg(feature = "otel")]
use crate::telemetry::Telemetry;
pub use agent::{Prepared, UNATTENDED_TOKENS, UNATTENDED_USD, Work};
pub use places::USUAL_NAME;

pub struct Settings {
    pub flags: Common,
    pub config: Config,
    pub host: Arc<Host>,
    pub models: Models,
    #[cfg(feature = "otel")]
    telemetry: Option<Telemetry>,
    /// Where a resumed session was working.
    pub resumed_in: Option<PathBuf>,
}

impl Settings {
    pub fn new(flags: &Common) -> Result<Self, Failure> {
        let env = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let mut host = Host::new(env.collect(), &home.ok_or_else(|| Failure::usage("no home folder\nhint: set HOME"))?);
        for brand in [".gitagent", ".gitclaw"] {
            let file = variables_in(&host.home.join(brand).join(".env"))?;
            let variables = Variables::parse(&file).0;
            variables.into_iter().for_each(|(name, value)| _ = host.env.entry(name).or_insert(value));
        }
        if let Some(name) = flags.allow_env.iter().find(|name| !host.env.contains_key(*name)) {
            let name = name.split('=').next().unwrap_or_default();
            return Err(Failure::usage(format!(
                "--allow-env: {name} is not set\nhint: export it, and pass only its name"
            )));
        }
        let all_real = |paths: &[PathBuf]| paths.iter().map(|path| existing(path)).collect::<Result<_, _>>();
        let (read, write) = (all_real(&flags.allow_read)?, all_real(&flags.allow_write)?);
        host.grants =
            Grants { network: flags.allow_network || flags.no_sandbox, read, write, env: flags.allow_env.clone() };
        if flags.no_sandbox {
            host.confinement = Confinement::None;
        }
        agent_model::keep_excerpts_in(host.cache.join("models"));
        let mut config = Config::load(&host.env, &host.home)?;
        config.note_leftovers(flags.dir.as_deref().unwrap_or(Path::new(".")));
        Ok(Self::of(flags.clone(), Arc::new(host), config))
    }

    /// As they would be if the user's file held `values`.
    pub fn with_file(&self, values: Map<String, Value>) -> Result<Self, Failure> {
        let config = Config::of(&self.host.env, agent_core::Settings::new("the settings", values))?;
        Ok(Self::of(self.flags.clone(), self.host.clone(), config))
    }

    fn of(flags: Common, host: Arc<Host>, config: Config) -> Self {
        let (env, facts, flag, setting) =
            (config.env.clone(), config.models.clone(), flags.model.clone(), config.model.clone());
        Self {
            models: Models { env, facts, flag, setting, earlier: None, provider: None, rivals: Vec::new() },
            #[cfg(feature = "otel")]
            telemetry: Telemetry::from_variables(&host.env),
            resumed_in: None,
            flags,
            config,
            host,
        }
    }

    pub fn scanner(&self) -> Scanner {
        let variables = self.config.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let webhook = self.config.fleet.webhook.as_ref().map(ToString::to_string);
        let tokens = self.flags.pat.iter().chain(self.config.fleet.forge_tokens.values()).cloned();
        Scanner::from_variables(variables).and(&Scanner::from_values(tokens.chain(webhook)))
    }

    /// `--dir`, else the current folder.
    pub fn dir(&self) -> &Path {
        self.resumed_in.as_deref().or(self.flags.dir.as_deref()).unwrap_or(Path::new("."))
    }

    /// Takes on the folder of an `earlier` session, if it is in this project, and its model, unless one is named.
    pub fn adopt(&mut self, earlier: &Header) -> Result<(), Failure> {
        let here = existing(self.dir())?;
        self.resumed_in =
            existing(&earlier.dir).ok().filter(|dir| dir.starts_with(Repo::root_above(&here).unwrap_or(&here)));
        self.models.earlier = self.flags.model.is_none().then(|| earlier.model.clone());
        Ok(())
    }

    /// With several `attempts`, `--model` may list a model for each.
    pub fn expect_attempts(&mut self, attempts: usize) {
        let listed = self.flags.model.iter().flat_map(|names| names.split(',')).map(|name| name.trim().to_owned());
        let mut names = listed.filter(|_| attempts > 1).collect::<Vec<_>>().into_iter().cycle();
        self.flags.model = names.next().or(self.flags.model.take());
        self.models.flag.clone_from(&self.flags.model);
        self.models.rivals = (1..attempts).map(|_| names.next()).collect();
    }

    /// Sends off what is left to send. Call it last.
    pub async fn close(&self) -> Result<(), String> {
        #[cfg(feature = "otel")]
        if let Some(telemetry) = &self.telemetry {
            return telemetry.flush().await;
        }
        match self.host.env.keys().find(|name| !cfg!(feature = "otel") && name.starts_with("OTEL_EXPORTER_")) {
            Some(name) => Err(format!("{name} has no effect: this build lacks the feature `otel`")),
            None => Ok(()),
        }
    }

    /// The repository that holds `dir`, else the one that we are working in.
    pub async fn repo(&self, dir: Option<&Path>) -> Result<Repo, Failure> {
        Repo::discover(&existing(dir.unwrap_or(self.dir()))?).await.map_err(Failure::usage)
    }
}

/// Empty if there is no such file.
fn variables_in(file: &Path) -> Result<String, Failure> {
    let Some(real) = file.canonicalize().ok().filter(|real| !real.is_dir()) else { return Ok(String::new()) };
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    Ok(ConfinedDirectory::open(real.parent().unwrap_or(&real))?.read(&name)?)
}

/// The real path of something that the user named.
pub fn existing(path: &Path) -> Result<PathBuf, Failure> {
    path.canonicalize().map_err(|why| Failure::usage(format!("{}: {why}\nhint: check the path", path.display())))
}

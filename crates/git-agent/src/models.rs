//! Which model an agent runs on.

use std::collections::BTreeMap;
use std::sync::Arc;

use agent_core::{Environment, Events};
use agent_model::{Endpoint, Facts, Model, Price, Source};
use agent_profile::Manifest;
use agent_session::SessionOptions;

use crate::failure::Failure;

#[derive(Clone)]
pub struct Models {
    pub env: Environment,
    /// Limits and prices from the user's settings.
    pub facts: BTreeMap<String, Facts>,
    /// `--model`.
    pub flag: Option<String>,
    /// That of the user's settings.
    pub setting: Option<String>,
    /// That of a session which is being resumed.
    pub earlier: Option<String>,
    /// One that a program brought, in place of any that is named.
    pub provider: Option<Arc<dyn Model>>,
    /// For each attempt beside the first, its model if it has its own.
    pub rivals: Vec<Option<String>>,
}

impl Models {
    pub fn resolve(&self, spec: &str, source: Source) -> Result<Endpoint, Failure> {
        let mut endpoint = Endpoint::resolve(spec, source, &self.env)?;
        endpoint.override_facts(self.facts.get(&endpoint.name).copied().unwrap_or_default());
        Ok(endpoint)
    }

    /// The model to use, and why, if nobody named it.
    pub async fn endpoint(&self, manifest: &Manifest) -> Result<(Endpoint, Option<String>), Failure> {
        let blame = |place: &'static str| {
            move |why: Failure| Failure::usage(format!("the model in {place}: {why}, or pass --model"))
        };
        Ok(match (&self.flag, &self.setting, &manifest.model) {
            (Some(spec), ..) => (self.resolve(spec, Source::User)?, None),
            (_, Some(spec), _) => {
                (self.resolve(spec, Source::User).map_err(blame("llm_provider and llm_model"))?, None)
            }
            (.., Some(spec)) => (self.resolve(spec, Source::Repository).map_err(blame("agent.yaml"))?, None),
            _ => {
                let (spec, why) = agent_model::pick(&self.env).await?;
                (self.resolve(&spec, Source::User)?, Some(why))
            }
        })
    }

    pub async fn connect(&self, manifest: &Manifest, events: &Events) -> Result<Arc<dyn Model>, Failure> {
        if let Some(provider) = &self.provider {
            return Ok(provider.clone());
        }
        let mut chosen = self.endpoint(manifest).await;
        if let Some(earlier) =
            self.earlier.as_ref().filter(|it| !chosen.as_ref().is_ok_and(|(now, _)| now.name == **it))
        {
            match self.resolve(earlier, Source::User) {
                Ok(endpoint) => chosen = Ok((endpoint, None)),
                Err(_) => events.warn(format!("this session began with {earlier}; name it with --model to keep it")),
            }
        }
        let (endpoint, why) = chosen?;
        why.iter().for_each(|why| events.note(format!("using {} because {why}", endpoint.name)));
        self.with_fallbacks(endpoint, manifest, events)
    }

    /// The model of each attempt beside the `first`.
    pub fn connect_rivals(&self, first: &SessionOptions) -> Result<Vec<Arc<dyn Model>>, Failure> {
        let connect = |spec: &Option<String>| match spec {
            Some(spec) if Some(spec) != self.flag.as_ref() => {
                self.with_fallbacks(self.resolve(spec, Source::User)?, &first.profile.manifest, &first.events)
            }
            _ => Ok(first.model.clone()),
        };
        self.rivals.iter().map(connect).collect()
    }

    /// The model `spec`, for the plan and the review of the work of `worker`.
    pub fn connect_reviewer(&self, spec: &str, worker: &SessionOptions) -> Result<Arc<dyn Model>, Failure> {
        self.with_fallbacks(self.resolve(spec, Source::User)?, &worker.profile.manifest, &worker.events)
    }

    /// A sub-agent's own model, if it names one that can be used and the user has not chosen for all.
    pub fn of_sub_agent(&self, manifest: &Manifest, events: &Events) -> Option<Arc<dyn Model>> {
        let is_open = self.flag.is_none() && self.setting.is_none() && self.provider.is_none();
        let endpoint = self.resolve(manifest.model.as_ref().filter(|_| is_open)?, Source::Repository);
        let inherits =
            |why: &Failure| events.warn(format!("{} uses its parent's model: {}", manifest.name, first_line(why)));
        endpoint.and_then(|endpoint| self.with_fallbacks(endpoint, manifest, events)).inspect_err(inherits).ok()
    }

    fn with_fallbacks(&self, first: Endpoint, manifest: &Manifest, events: &Events) -> Result<Arc<dyn Model>, Failure> {
        let connect = |endpoint: Endpoint| {
            endpoint.warning.iter().for_each(|warning| events.warn(warning));
            describe_estimate(&endpoint).into_iter().for_each(|warning| events.warn(warning));
            agent_model::connect(endpoint).map_err(Failure::from)
        };
        let usable = |spec: &String| {
            let left_out = |why: &Failure| events.warn(format!("a fallback is left out: {}", first_line(why)));
            self.resolve(spec, Source::Repository).and_then(connect).inspect_err(left_out).ok()
        };
        Ok(agent_model::with_fallback(connect(first)?, manifest.fallback.iter().filter_map(usable).collect()))
    }
}

/// Returns a warning if the price of `endpoint` is an estimate.
pub fn describe_estimate(endpoint: &Endpoint) -> Option<String> {
    let Price { input, output, .. } = endpoint.facts.price.filter(|_| endpoint.has_estimated_price())?;
    let name = &endpoint.name;
    Some(format!(
        "the price of {name} is unknown, so it counts at an estimate of ${input:.2} in and ${output:.2} out for a million \
         tokens; state the real price in your settings, as models: {{'{name}': {{input: USD, output: USD}}}}"
    ))
}

fn first_line(failure: &Failure) -> &str {
    failure.message.lines().next().unwrap_or_default()
}

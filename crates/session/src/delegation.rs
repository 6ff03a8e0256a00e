//! Work handed to a sub-agent: a session of its own, in the same sandbox, on the same budget, under the same hooks.

use std::sync::Arc;

use agent_core::ConfinedDirectory;
use agent_model::{Constraints, ToolSpec};
use agent_profile::{Delegation, Profile};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::json;

use crate::role::Role;
use crate::tools::{Context, Failure};
use crate::{Extensions, Session, SessionOptions, Steering, Stop};

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Delegate {
    #[serde(alias = "name")]
    agent: String,
    #[serde(alias = "prompt")]
    task: String,
}

pub(crate) fn spec(profile: &Profile) -> Option<ToolSpec> {
    let names: Vec<_> = profile.agents.usable().map(|(name, _)| name).collect();
    let about = "Give a task to a sub-agent, and get its answer. It sees the project, but not this conversation. Calls in \
                 one reply run at the same time.";
    let properties = json!({"agent": {"type": "string", "enum": names}, "task": {"type": "string"}});
    (!names.is_empty()).then(|| crate::tools::spec("delegate", about, &["agent", "task"], properties))
}

/// Notes which sub-agents `prompt` names, for those that work only when asked for.
pub(crate) fn note_names(prompt: &str, role: &Role) {
    let words: Vec<_> = prompt.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_named = |name: &str| {
        let parts: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).collect();
        words.windows(parts.len().max(1)).any(|run| run.iter().zip(&parts).all(|(a, b)| a.eq_ignore_ascii_case(b)))
    };
    let named = role.profile.agents.0.iter().filter(|part| is_named(&part.name) || is_named(&part.stem));
    role.notes().named.extend(named.map(|part| part.name.clone()));
}

impl Delegate {
    pub async fn run(self, context: Context<'_>) -> Result<String, Failure> {
        let (name, agent) = context.role.profile.agents.get("sub-agent", &self.agent).map_err(Failure::Retry)?;
        if agent.mode == Delegation::Explicit && !context.role.notes().named.iter().any(|it| it == name) {
            return Err(Failure::Retry(format!("Not run: {name} works only when the user asks for it by name.")));
        }
        hand_over(name, &agent.profile, self.task, context).await
    }
}

/// Asks the router who should take `prompt`, and has them do it. `None` leaves it to the agent itself.
pub(crate) async fn route(router: &str, prompt: &str, context: Context<'_>) -> Result<Option<String>, Failure> {
    let agents = &context.role.profile.agents;
    let others = agents.usable().filter(|(name, _)| *name != router);
    let list: String =
        others.map(|(name, it)| format!("- {name}: {} {}\n", it.description, it.triggers.join(", "))).collect();
    let question = format!(
        "Who should take the request below? Reply with one name alone, or with none.\n{list}\nRequest:\n{prompt}"
    );
    let (_, chooser) = agents.get("sub-agent", router).map_err(Failure::Retry)?;
    let answer = hand_over(router, &chooser.profile, question, context).await?;
    let mut words = answer.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).filter(|word| !word.is_empty());
    let named = |word| agents.get("sub-agent", word).ok().filter(|(name, _)| *name != router);
    let Some((name, agent)) = named(answer.trim()).or_else(|| words.find_map(named)) else { return Ok(None) };
    context.options.events.note(format!("{router} chose {name}"));
    hand_over(name, &agent.profile, prompt.to_owned(), context).await.map(Some)
}

/// The last words of `profile` on `task`. `label` is what events call it.
pub(crate) fn hand_over<'c>(
    label: &'c str,
    profile: &'c Arc<Profile>,
    task: String,
    context: Context<'c>,
) -> BoxFuture<'c, Result<String, Failure>> {
    let Context { role, options, workspace, .. } = context;
    let work = async move {
        let _place = role.helpers.acquire().await;
        let project = ConfinedDirectory::open(workspace.files.dir()).ok();
        let instructions =
            profile.prompt(project.as_ref(), workspace.files.dir()).map_err(|why| Failure::Retry(why.to_string()))?;
        let mut options = SessionOptions { events: options.events.within(label), ..options.clone() };
        options.extensions = Extensions { steering: Steering::default(), ..options.extensions };
        if !Arc::ptr_eq(profile, &role.profile) {
            adapt(&mut options, profile);
        }
        let mut session = Session::under(role, options, &instructions, workspace.share());
        let stop = session.prompt(task, None).await;
        let usage = session.usage();
        session.end(&stop).await;
        let mut notes = role.notes();
        notes.delegated = [notes.delegated, usage].into_iter().sum();
        match stop {
            Stop::Finished(answer) => Ok(answer),
            Stop::Cancelled | Stop::OverBudget(_) => Err(stop.into()),
            Stop::ModelUnavailable { message, retry_after } => {
                Err(Stop::ModelUnavailable { message: format!("{label} did not finish: {message}"), retry_after }
                    .into())
            }
            _ => Err(Failure::Retry(format!("{label} did not finish: {stop}"))),
        }
    };
    work.boxed()
}

/// A sub-agent may choose its model and tighten the limits. It inherits whatever it does not set.
fn adapt(options: &mut SessionOptions, profile: &Arc<Profile>) {
    let own = &profile.manifest;
    if let Some(model) = options.extensions.model_for.as_ref().and_then(|choose| choose(own)) {
        options.model = model;
    }
    if own.constraints != Constraints::default() {
        options.constraints = own.constraints.clone();
    }
    options.max_turns = options.max_turns.min(own.max_turns.unwrap_or(u32::MAX));
    options.command_timeout = own.timeout.unwrap_or(options.command_timeout);
    options.profile = profile.clone();
}

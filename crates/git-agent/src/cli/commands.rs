//! Each command: settings in, the libraries' work, then a result and an exit code out.

use std::process::ExitCode;

use agent_model::Facts;
use agent_session::{Header, Stop};
use agent_verify::Outcome;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::approval;
use super::view::{self, Replies, View, text};
use crate::checkout::Checkout;
use crate::failure::Failure;
use crate::settings::{Prepared, Settings, Work};

pub async fn session(
    settings: &Settings,
    prompt: String,
    earlier: Option<Header>,
    checkout: Option<Checkout>,
) -> Result<ExitCode, Failure> {
    let view = View::new(Replies::Result);
    let events =
        if settings.flags.json { view::json_events(settings.scanner()) } else { view.events(settings.scanner()) };
    let mut prepared = settings.in_place(settings.dir(), Work::Prompt, events).await?;
    prepared.options.profile.expand(&prompt).map_err(Failure::usage)?;
    prepared.options.extensions.approver = approval::at_the_terminal(&view);
    let mut session = prepared.start(earlier.as_ref())?;
    cancel_on_signal(session.options.cancel.clone())?;
    let stop = session.prompt(prompt, None).await;
    let (usage, options) = (session.usage(), session.options.clone());
    session.end(&stop).await;
    if !settings.flags.json {
        view.finish_session(&stop, usage, options.events.scanner());
    }
    if let Some(checkout) = checkout {
        checkout.finish(&options).await?;
    }
    Ok(if matches!(stop, Stop::Finished(_)) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn exit_code(outcome: Outcome) -> ExitCode {
    ExitCode::from(match outcome {
        Outcome::Verified | Outcome::Answered => 0,
        Outcome::Failed => 1,
        Outcome::NeedsReview => 3,
    })
}

pub async fn models(settings: &Settings, words: &[String]) -> Result<(), Failure> {
    let (manifest, keys) = settings.agent_at_hand()?.map(|it| (it.profile.manifest, it.keys)).unwrap_or_default();
    let current = settings.models_for(&keys).endpoint(&manifest).await;

    let mut known: std::collections::BTreeMap<_, _> = agent_model::catalogue().into_iter().collect();
    known.extend(current.iter().map(|(endpoint, _)| (endpoint.name.clone(), endpoint.facts)));
    for (name, facts) in &settings.config.models {
        let entry = known.entry(name.clone()).or_default();
        *entry = facts.or(*entry);
    }
    known.retain(|name, _| words.iter().all(|word| name.to_lowercase().contains(&word.to_lowercase())));
    let is_estimate = |name: &str| current.as_ref().is_ok_and(|(it, _)| it.name == name && it.has_estimated_price());
    let format_row = |(name, facts): (&String, &Facts)| {
        json!({"model": name, "context": facts.context, "max_output": facts.max_output, "price": facts.price,
            "price_is_estimate": is_estimate(name)})
    };
    let rows: Vec<_> = known.iter().map(format_row).collect();
    let chosen =
        current.as_ref().ok().map(|(it, why)| json!({"model": it.name, "url": it.url.as_str(), "reason": why}));
    view::print_either(settings, &json!({"current": chosen, "models": rows}), || {
        let row = |(name, facts): (&String, &Facts)| {
            let [context, output] = [facts.context, facts.max_output].map(|it| it.map_or("?".into(), text::tokens));
            let prices = facts.price.map(|it| [it.input, it.cache_read, it.output].map(|usd| format!("{usd:.2}")));
            let [input, cached, reply] = prices.unwrap_or_else(|| ["?"; 3].map(String::from));
            format!("{:<58} {context:>8} {output:>8} {input:>7} {cached:>7} {reply:>7}\n", text::harmless(name))
        };
        let head = format!(
            "{:<58} {:>8} {:>8} {:>7} {:>7} {:>7}\n",
            "MODEL ($ for a million tokens)", "WINDOW", "REPLY", "IN", "CACHED", "OUT"
        );
        let foot = match &current {
            Ok((it, why)) => format!(
                "\nUsing {} at {}{}\n",
                it.name,
                it.url,
                why.as_ref().map_or(String::new(), |why| format!(", because {why}"))
            ),
            Err(why) => format!("\nUsing none: {why}\n"),
        };
        let estimate = current.as_ref().ok().and_then(|(endpoint, _)| crate::models::describe_estimate(endpoint));
        let note = estimate.map(|estimate| format!("Note: {}\n", text::harmless(&estimate)));
        [head].into_iter().chain(known.iter().map(row)).chain([foot]).chain(note).collect()
    });
    Ok(())
}

/// The first signal stops the work in good order. A second Ctrl-C does not wait for that.
pub fn cancel_on_signal(cancel: CancellationToken) -> Result<(), Failure> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::fault)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(Failure::fault)?;
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        cancel.cancel();
        interrupt.recv().await;
        std::process::exit(130);
    });
    Ok(())
}

/// A session that a command drives itself, with its progress in `view`. `approved` are the ids of questions.
pub async fn direct(settings: &Settings, view: &View, approved: Vec<String>) -> Result<Prepared, Failure> {
    let mut prepared = settings.in_place(settings.dir(), Work::Direct, view.events(settings.scanner())).await?;
    prepared.options.extensions.approver = approval::in_advance(approved, approval::at_the_terminal(view));
    cancel_on_signal(prepared.options.cancel.clone())?;
    Ok(prepared)
}

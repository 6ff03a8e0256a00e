//! Tasks and bottles, for a person.

use std::collections::BTreeMap;
use std::fmt::Write;

use agent_fleet::{Bottle, Spend, Status, Suggestion, Task};
use console::{StyledObject, style};
use jiff::Timestamp;

use super::text::{self, harmless, one_line};

/// A status or an outcome.
pub fn coloured(word: &str) -> StyledObject<&str> {
    match word {
        "verified" | "answered" | "done" | "landed" => style(word).green(),
        "needs-review" | "review" | "asked" => style(word).yellow(),
        "failed" | "parked" | "lost" | "returned" => style(word).red(),
        "working" => style(word).cyan(),
        "waiting" | "released" => style(word).dim(),
        _ => style(word),
    }
}

pub fn ago(time: Timestamp) -> String {
    text::age(Timestamp::now().duration_since(time).try_into().unwrap_or_default())
}

pub fn spend(Spend { usd, tokens }: Spend) -> String {
    format!("{} tokens{}", text::tokens(tokens), if usd > 0.0 { format!(", ${usd:.2}") } else { String::new() })
}

pub fn counts(counts: &BTreeMap<Status, usize>) -> String {
    let parts: Vec<_> = counts.iter().map(|(status, count)| format!("{count} {status}")).collect();
    if parts.is_empty() { "no tasks".into() } else { parts.join(", ") }
}

/// One line for each.
pub fn tasks(tasks: &[&Task]) -> String {
    let width = tasks.iter().map(|task| task.id.len()).max().unwrap_or(0).min(24);
    let mut table = String::new();
    for task in tasks {
        let (status, title) = (task.status.to_string(), one_line(&task.item.title, 100));
        _ = write!(table, "{:<width$}  {:<7} {:>3}  {title}", task.id, coloured(&status), task.score);
        _ = match remarks(task) {
            remarks if remarks.is_empty() => writeln!(table),
            remarks => writeln!(table, "  {}", style(one_line(&remarks.join(" · "), 300)).dim()),
        };
    }
    table
}

fn remarks(task: &Task) -> Vec<String> {
    let subtasks = &task.item.subtasks;
    let progress = format!("{}/{}", subtasks.iter().filter(|it| it.done).count(), subtasks.len());
    let holder = task.agent.as_ref().zip(task.changed).filter(|_| task.status == Status::Working);
    let remarks = [
        task.item.repo.clone(),
        (!subtasks.is_empty()).then_some(progress),
        task.item.assigned.as_ref().map(|owner| format!("for {owner}")),
        holder.map(|(agent, time)| format!("{agent}, heard from {}", ago(time))),
        task.outcome.filter(|_| task.status == Status::Review).map(|outcome| outcome.to_string()),
        task.approved_by.as_ref().filter(|_| task.status == Status::Review).map(|name| format!("approved by {name}")),
        task.pull.clone().or(task.branch.clone()).filter(|_| task.status != Status::Done),
        task.reason.clone().filter(|_| task.status != Status::Done),
    ];
    remarks.into_iter().flatten().collect()
}

pub fn task(task: &Task) -> String {
    let (item, some) = (&task.item, |text: String| Some(text).filter(|text| !text.is_empty()));
    let (priority, impact, effort) =
        (item.priority.unwrap_or_default(), item.impact.unwrap_or_default(), item.effort.unwrap_or_default());
    let fields = [
        ("Status", Some(task.status.to_string())),
        ("Why", task.reason.clone()),
        ("Board", some(item.place())),
        ("Part of", some(item.section.clone())),
        ("Score", Some(format!("{} (priority {priority}, impact {impact}, effort {effort})", task.score))),
        ("Action", item.action.clone()),
        ("Repository", item.repo.clone()),
        ("Assigned", item.assigned.clone()),
        ("After", some(item.after.join(", "))),
        ("Attempts", (task.attempts > 0).then(|| format!("{}, for {}", task.attempts, spend(task.spent)))),
        ("Rounds", (task.rounds > 0).then(|| task.rounds.to_string())),
        ("Checkpoint", task.checkpoint.as_ref().map(ToString::to_string)),
        ("Agent", task.agent.as_ref().zip(task.changed).map(|(agent, time)| format!("{agent}, {}", ago(time)))),
        ("Lease ends", task.expires.map(|time| format!("{time:.0}"))),
        ("Outcome", task.outcome.map(|outcome| outcome.to_string())),
        ("Branch", task.branch.clone()),
        ("Commit", task.commit.as_ref().map(ToString::to_string)),
        ("Approved by", task.approved_by.clone()),
        ("Review", task.pull.clone()),
    ];
    page(&format!("{}: {}", task.id, item.title), &fields, &item.description)
}

pub fn suggestions(suggestions: &[Suggestion]) -> String {
    let line = |(number, it): (usize, &Suggestion)| {
        format!("{number}. {}  {}\n", harmless(&it.title), style(harmless(&it.description)).dim())
    };
    let lines: String = (1..).zip(suggestions).map(line).collect();
    let hint = "`git agent task add --suggestion N` puts one on the board.";
    if lines.is_empty() { lines } else { format!("Suggestions:\n{lines}{hint}\n") }
}

/// One line for each. A star marks those that `agent` has yet to read.
pub fn bottles(bottles: &[Bottle], agent: &str) -> String {
    let line = |it: &Bottle| {
        let mark = if it.is_for(agent) && !it.read { "*" } else { " " };
        let way = one_line(&format!("{} → {}", it.from.as_deref().unwrap_or("?"), recipients(it)), 32);
        let time = it.time.map(ago).unwrap_or_default();
        format!("{mark} {:<10} {time:>8}  {way:<32}  {}\n", it.id, one_line(&it.subject, 80))
    };
    bottles.iter().map(line).collect()
}

pub fn bottle(bottle: &Bottle) -> String {
    let fields = [
        ("From", bottle.from.clone()),
        ("To", Some(recipients(bottle))),
        ("Time", bottle.time.map(|time| format!("{time:.0}"))),
        ("Type", bottle.kind.clone()),
        ("Priority", bottle.priority.clone()),
        ("Source", Some(bottle.source.clone())),
    ];
    page(&format!("{}: {}", bottle.id, bottle.subject), &fields, &bottle.body)
}

fn recipients(bottle: &Bottle) -> String {
    if bottle.to.is_empty() { "all".into() } else { bottle.to.join(", ") }
}

fn page(title: &str, fields: &[(&str, Option<String>)], body: &str) -> String {
    let line = |(label, value): &(&str, Option<String>)| {
        Some(format!("{:<11} {}\n", style(label).dim(), one_line(value.as_ref()?, 1_000)))
    };
    let body = if body.is_empty() { String::new() } else { format!("\n{}\n", harmless(body)) };
    format!("{}\n{}{body}", style(one_line(title, 1_000)).bold(), fields.iter().filter_map(line).collect::<String>())
}

pub fn routine(agent_forge::Routine { state, last_run }: &agent_forge::Routine) -> String {
    let state = match state.as_str() {
        "active" => "",
        "disabled_inactivity" => "is disabled after 60 days without activity, and ",
        _ => "is disabled, and ",
    };
    format!("the workflow {state}{}", last_run.map_or("has never run".into(), |time| format!("last ran {}", ago(time))))
}

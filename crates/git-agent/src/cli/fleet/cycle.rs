//! `run`, and its single phases.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_core::Events;
use agent_fleet::{Ending, Observed, Plan, Report, Rule, Status, Survey};
use console::style;
use futures_util::FutureExt;
use serde_json::json;

use super::Context;
use super::monitor::{self, Monitor};
use crate::cli::commands::cancel_on_signal;
use crate::cli::deliver::Attempts;
use crate::cli::view::{self, Workers, board, logs, text};
use crate::failure::Failure;
use crate::station::{Intent, Pace, Station};

/// Tasks that `observe` shows to a person.
const SHOWN: usize = 10;

#[derive(Debug, Clone, clap::Args)]
pub struct Load {
    /// Tasks at once [default: the cores, but at most 4]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// Start no more tasks than this
    #[arg(long, value_name = "N")]
    max_tasks: Option<usize>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Run {
    #[command(flatten)]
    load: Load,
    #[command(flatten)]
    pub attempts: Attempts,
    /// Keep looking for new tasks
    #[arg(long)]
    watch: bool,
    /// How often to look at the board [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = super::seconds)]
    interval: Option<Duration>,
    /// Land deliveries as they come: approved, verified, or such as "verified, from stage journeyman up"
    /// [default: the setting land_rule, else approved]
    #[arg(long, value_name = "RULE")]
    land: Option<Option<Rule>>,
    /// Show what would be started. Asks no model and changes nothing
    #[arg(long)]
    dry_run: bool,
    /// Hand the work over and stop after this long
    #[arg(long, value_name = "SECONDS", value_parser = super::seconds)]
    time_limit: Option<Duration>,
    /// Serve /health, /ready and /metrics there. A port alone is on loopback
    #[arg(long, value_name = "ADDRESS", value_parser = monitor::address)]
    listen: Option<SocketAddr>,
    /// How progress is written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Load {
    fn pace(&self) -> Pace {
        Pace { workers: self.workers, max_tasks: self.max_tasks, ..Pace::default() }
    }
}

pub async fn run(context: &Context<'_>, flags: Run) -> Result<ExitCode, Failure> {
    let (started, settings) = (Instant::now(), context.settings);
    if flags.dry_run {
        show_plan(context, &context.open(Intent::Look).await?.cycle(flags.load.pace()).await?.preview().await?);
        return Ok(ExitCode::SUCCESS);
    }
    let is_logged = flags.log_format == LogFormat::Json;
    let events = if is_logged { logs::events(settings.scanner()) } else { Workers::events(settings.scanner()) };
    let report = match work(context, flags, events).await {
        Err(why) if is_logged && !settings.flags.json => {
            logs::write("error", "error", json!({"message": settings.scanner().redact(&why.message)}));
            return Ok(ExitCode::from(why.code));
        }
        report => report?,
    };
    if is_logged {
        logs::write(
            "info",
            "run_end",
            json!({"board": report.board, "message": report.stopped, "usage": report.usage}),
        );
    }
    view::print_either(
        settings,
        &report,
        || if is_logged { String::new() } else { summary(&report, started.elapsed()) },
    );
    let has_failed = report.tasks.iter().any(|task| task.outcome == Ending::Failed);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn work(
    Context { settings, place, cancel }: &Context<'_>,
    flags: Run,
    mut events: Events,
) -> Result<Report, Failure> {
    let Run { load, watch, interval, land, time_limit, listen, .. } = flags;
    let timer = time_limit.map(|limit| (tokio::time::sleep(limit), cancel.clone()));
    let timer = timer.map(|(sleep, cancel)| tokio::spawn(sleep.map(move |()| cancel.cancel())));
    let mut monitor = Arc::<Monitor>::default();
    if let Some(address) = listen {
        (monitor, events) = Monitor::start(address, &events, cancel.clone()).await?;
    }
    let station = Station::open(settings, place, Intent::Work, events, cancel).await?;
    monitor.fleet.get_or_init(|| station.fleet.clone());
    let land = land.map(|rule| rule.unwrap_or(settings.config.fleet.land_rule));
    let cycle = station.cycle(Pace { interval, land, ..load.pace() }).await?;
    cancel_on_signal(cancel.clone())?;
    let mut report = if watch { cycle.watch().await } else { cycle.run().await }?;
    if timer.is_some_and(|timer| timer.is_finished()) {
        report.stopped = Some("--time-limit is reached".into());
    }
    Ok(report)
}

fn summary(report: &Report, elapsed: Duration) -> String {
    let mut lines = Vec::new();
    // At a terminal each task has its line already.
    let is_shown = std::io::stdout().is_terminal() && std::io::stderr().is_terminal();
    for task in report.tasks.iter().filter(|task| !is_shown || task.reason.is_some() || task.kept.is_some()) {
        let (outcome, title) = (task.outcome.to_string(), text::one_line(&task.title, 100));
        let place = task.pull.as_ref().or(task.branch.as_ref()).map(|place| text::harmless(place));
        let title = if task.round > 0 { format!("{title} (round {})", task.round) } else { title };
        lines.push(format!("{:<12} {}  {title}  {}", board::coloured(&outcome), task.id, place.unwrap_or_default()));
        let remarks = [
            task.reason.clone(),
            task.kept.as_ref().map(|kept| format!("The work is kept: git show {kept}")),
            task.parked.then(|| format!("It is parked: git agent task retry {}", task.id)),
        ];
        let indented = |remark: String| format!("{:13}{}", "", style(text::one_line(&remark, 600)).dim());
        lines.extend(remarks.into_iter().flatten().map(indented));
    }
    for (word, ids) in [("returned", &report.returned), ("landed", &report.landed)] {
        lines.extend((!ids.is_empty()).then(|| format!("{:<12} {}", board::coloured(word), ids.join(", "))));
    }
    lines.extend((!lines.is_empty()).then(String::new));
    lines.extend(report.stopped.iter().map(|why| format!("Stopped, since {}.", text::harmless(why))));
    lines.push(format!("Board: {}", board::counts(&report.board)));
    lines.extend(report.board.is_empty().then(|| "`git agent task add \"TITLE\"` adds one.".into()));
    let spending = format!("{} · {}", text::spending(report.usage), text::duration(elapsed));
    lines.extend((report.usage.requests > 0).then(|| style(spending).dim().to_string()));
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect::<String>() + &board::suggestions(&report.suggestions)
}

pub async fn plan(context: &Context<'_>, load: Load) -> Result<(), Failure> {
    let station = context.open(Intent::Think).await?;
    // Scores need no model.
    let plan = match station.cycle(load.pace()).await {
        Ok(mut cycle) => cycle.plan().await?,
        Err(why) => {
            let plan = context.open(Intent::Look).await?.cycle(load.pace()).await?.preview().await?;
            view::show_warning(&format!("this goes by the scores alone: {why}"));
            plan
        }
    };
    show_plan(context, &plan);
    Ok(())
}

fn show_plan(context: &Context, plan: &Plan) {
    view::print_either(context.settings, plan, || {
        let tasks = board::tasks(&Vec::from_iter(&plan.tasks));
        let closed = plan.stopped.iter().map(|why| format!("None would be started now, since {why}.\n"));
        let first = if tasks.is_empty() && plan.stopped.is_none() { "No task is ready.\n".into() } else { tasks };
        [first].into_iter().chain(closed).collect::<String>() + &board::suggestions(&plan.suggestions)
    });
}

pub async fn observe(context: &Context<'_>) -> Result<(), Failure> {
    let seen = context.open(Intent::Look).await?.cycle(Pace::default()).await?.observe().await?;
    view::print_either(context.settings, &seen, || {
        let mut ready: Vec<_> = seen.tasks.iter().filter(|task| task.status == Status::Ready).collect();
        ready.sort_by_key(|task| std::cmp::Reverse(task.score));
        ready.truncate(SHOWN);
        let line = |it: &agent_fleet::Commit| format!("{:.8}  {}\n", it.id, text::one_line(&it.subject, 100));
        format!(
            "{}Board: {}\n{}\nRecent commits:\n{}",
            seen.agents.iter().map(agent).collect::<String>(),
            board::counts(&Survey::count(&seen.tasks)),
            board::tasks(&ready),
            seen.commits.iter().map(line).collect::<String>()
        )
    });
    Ok(())
}

fn agent(Observed { papers, unread }: &Observed) -> String {
    let name = papers.name.as_deref().unwrap_or_default();
    let state = match (papers.updated, papers.stale) {
        (Some(time), stale) => {
            format!("state saved {}{}", board::ago(time), if stale { ", so it is stale" } else { "" })
        }
        (None, _) => "state never saved".into(),
    };
    let goals: String = papers.goals.iter().map(|goal| format!("  Goal: {}\n", text::one_line(goal, 200))).collect();
    format!(
        "{}, {}: {} completed, {} failed, {} merged; {state}\n{goals}{}\n",
        style(text::one_line(name, 100)).bold(),
        papers.stage,
        papers.completed,
        papers.failed,
        papers.merged,
        board::bottles(unread, name)
    )
}

pub async fn bootstrap(context: &Context<'_>) -> Result<(), Failure> {
    let mut cycle = context.open(Intent::Write).await?.cycle(Pace::default()).await?;
    let introduced = cycle.bootstrap().await?;
    let agents: Vec<_> =
        cycle.members().map(|it| (it.name.clone(), it.vessel.dir(), introduced.contains(&it.name))).collect();
    let rows: Vec<_> = agents.iter().map(|(name, dir, new)| json!({"name": name, "dir": dir, "new": new})).collect();
    view::print_either(context.settings, &json!({"agents": rows}), || {
        let line = |(name, dir, new): &(String, std::path::PathBuf, bool)| {
            text::harmless(&format!(
                "{name} {} {}\n",
                if *new { "is introduced in" } else { "is ready in" },
                dir.display()
            ))
        };
        agents.iter().map(line).collect()
    });
    Ok(())
}

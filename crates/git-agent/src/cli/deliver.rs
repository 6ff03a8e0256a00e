//! `do`: one task to a local branch, or to a pull request.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agent_delivery::{Adapter, Delivery, Job, Task, Terms};
use agent_git::Repo;
use agent_session::SessionOptions;
use agent_verify::{Outcome, TaskKind};
use console::style;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::commands::{cancel_on_signal, exit_code};
use super::view::{self, Replies, View};
use super::{approval, fleet, input};
use crate::failure::Failure;
use crate::settings::{Settings, Work};
use crate::station::{Intent, Pace, Placement, Station};

#[derive(Debug, Default, clap::Args)]
pub struct Do {
    /// What to do; piped input if left out
    #[arg(value_name = "TASK")]
    words: Vec<String>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    target: fleet::Target,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Delivery")]
#[group(skip)]
pub struct Flags {
    /// The same as `do TEXT`
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub task: Option<String>,
    /// feature, bugfix, refactor, test, docs, chore, or research for a written answer
    #[arg(long)]
    kind: Option<TaskKind>,
    /// A command that must pass and that the model cannot change; repeatable
    #[arg(long = "check", value_name = "COMMAND")]
    checks: Vec<String>,
    /// Also make the delivered change in your files
    #[arg(long)]
    apply: bool,
    /// Push the branch and open a pull request
    #[arg(long)]
    pr: bool,
    #[command(flatten)]
    attempts: Attempts,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::Args)]
pub struct Attempts {
    /// Make N attempts at once, on the models that --model lists with commas, and keep the best
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=16))]
    attempts: Option<u8>,
}

impl Attempts {
    pub fn count(self) -> usize {
        self.attempts.map_or(1, usize::from)
    }
}

impl Do {
    /// Takes on the flags that stood before the word `do`, or in its place.
    pub fn after(mut self, Flags { task, kind, checks, apply, pr, attempts }: Flags) -> Self {
        let own = &mut self.flags;
        (own.task, own.kind) = (own.task.take().or(task), own.kind.or(kind));
        (own.apply, own.pr) = (own.apply || apply, own.pr || pr);
        own.checks.splice(..0, checks);
        own.attempts.attempts = own.attempts.attempts.or(attempts.attempts);
        self
    }

    fn task(&self) -> Result<Task, Failure> {
        if !self.flags.pr && self.target != fleet::Target::default() {
            return Err(Failure::usage("--remote, --base, --as and --lease belong to a pull request\nhint: add --pr"));
        }
        let text = match (&self.flags.task, &self.words[..]) {
            (None, []) => input::piped()?,
            (None, words) => words.join(" "),
            (Some(task), []) => task.clone(),
            _ => return Err(Failure::usage("more than one task is given\nhint: give one, in quotes")),
        };
        Ok(Task::new(&text, self.flags.kind)?.with_checks(self.flags.checks.clone())?)
    }
}

struct Delivered {
    repo: Repo,
    delivery: Delivery,
    pull: Option<String>,
}

pub async fn run(settings: &mut Settings, request: Do, repo: Option<String>) -> Result<ExitCode, Failure> {
    let (task, Flags { apply, pr: wants_pull, attempts, .. }) = (request.task()?, request.flags);
    settings.expect_attempts(attempts.count());
    let view = View::new(Replies::Progress);
    let delivered = match wants_pull {
        true => to_pull(settings, &task, &request.target.placement(repo, Vec::new()), &view).await,
        false => to_branch(settings, task, repo, &view).await,
    };
    let elapsed = view.close();
    let Delivered { repo, delivery, pull } = delivered?;

    let elsewhere = !std::env::current_dir().is_ok_and(|here| here.starts_with(repo.root()));
    let mut report = json!(delivery);
    report["pull"] = json!(pull);
    view::print_either(settings, &report, || {
        let review = match (&pull, wants_pull) {
            (Some(pull), _) => Some(style(view::text::harmless(pull)).bold().to_string()),
            (None, true) => delivery.commit.as_ref().map(|commit| show(&format!("{commit:.12}"), &repo, elsewhere)),
            (None, false) => delivery.branch.as_deref().map(|branch| show(branch, &repo, elsewhere)),
        };
        let kept = delivery.kept.as_deref().map(|kept| show(kept, &repo, elsewhere));
        let ways = [("Review it:", review), ("The work is kept:", kept)];
        let ways = ways.into_iter().filter_map(|(label, way)| Some(format!("\n{label} {}\n", way?)));
        [view::summary(&delivery, elapsed)].into_iter().chain(ways).collect()
    });
    if let Some(commit) = delivery.commit.as_ref().filter(|_| apply) {
        let hint = "commit or stash your own changes, then cherry-pick the branch";
        if let Err(why) = repo.apply(delivery.base.as_str(), commit.as_str()).await {
            view::show_warning(&format!("not applied: {why}\nhint: {hint}"));
            return Ok(ExitCode::FAILURE);
        }
        view::show_note("your files have the change too; `git agent undo` takes it back");
    }
    Ok(exit_code(delivery.outcome))
}

/// The command that shows `name`. `elsewhere`: the user is not in the repository.
fn show(name: &str, repo: &Repo, elsewhere: bool) -> String {
    let root = repo.root().to_string_lossy();
    let place = shlex::try_quote(&root).ok().filter(|_| elsewhere).map(|root| format!("-C {root} "));
    style(format!("git {}show {name}", place.unwrap_or_default())).bold().to_string()
}

async fn to_branch(settings: &Settings, task: Task, repo: Option<String>, view: &View) -> Result<Delivered, Failure> {
    if repo.as_ref().is_some_and(|repo| repo.contains(':') && !Path::new(repo).exists()) {
        return Err(Failure::usage(
            "a branch in a clone of ours would be out of your sight\nhint: add --pr, or clone it",
        ));
    }
    let variable = |name: &str| settings.host.env.get(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let named = repo.map(PathBuf::from).or(variable("FREE_AGENT_REPO"));
    let repo =
        settings.repo(named.map(|dir| variable("WORKSPACE_ROOT").unwrap_or_default().join(dir)).as_deref()).await?;
    let (mut session, models) = settings.agent(repo.root(), Work::Delivery, view.events(settings.scanner())).await?;
    session.extensions.approver = approval::at_the_terminal(view);
    cancel_on_signal(session.cancel.clone())?;
    let verification = settings.build_verification_options(&models, &session)?;
    let job = |model| Job {
        task: task.clone(),
        repo: &repo,
        host: &settings.host,
        session: SessionOptions { model, ..session.clone() },
        adapter: Adapter::default(),
        terms: Terms::default(),
        verification: verification.clone(),
    };
    let jobs = [session.model.clone()].into_iter().chain(models.connect_rivals(&session)?).map(job).collect();
    let delivery = crate::solo::deliver(jobs).await?;
    Ok(Delivered { repo, delivery, pull: None })
}

async fn to_pull(settings: &Settings, task: &Task, place: &Placement, view: &View) -> Result<Delivered, Failure> {
    let cancel = CancellationToken::new();
    let mut station = Station::open(settings, place, Intent::Work, view.events(settings.scanner()), &cancel).await?;
    if station.fleet.remote().is_none() {
        return Err(Failure::usage("--pr needs a remote\nhint: add one, name it with --remote, or leave out --pr"));
    }
    station.approver = approval::at_the_terminal(view);
    let cycle = station.cycle(Pace::default()).await?;
    cancel_on_signal(cancel)?;
    let worked = cycle.deliver(task).await?;
    let mut delivery = worked.delivery.ok_or_else(|| Failure::fault(worked.reason.clone().unwrap_or_default()))?;
    delivery.outcome = worked.outcome.delivered().unwrap_or(Outcome::Failed);
    (delivery.branch, delivery.commit, delivery.kept, delivery.reason) =
        (worked.branch, worked.commit, worked.kept, worked.reason);
    Ok(Delivered { repo: station.fleet.repo().clone(), delivery, pull: worked.pull })
}

//! `schedule list`, `add` and `remove`.

use std::path::Path;

use agent_profile::{NewSchedule, OwnFolder, Schedule, When};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{agent, heed, project};
use crate::cli::{check, view};
use crate::failure::Failure;
use crate::settings::{Settings, Work};

#[derive(Debug, Clone, clap::Subcommand)]
pub enum Command {
    /// List them, each with its next and its last run
    List,
    /// Add one for this project
    #[command(group = clap::ArgGroup::new("when").required(true))]
    Add {
        id: String,
        #[arg(value_name = "PROMPT")]
        text: String,
        /// Minute, hour, day, month and weekday, such as "0 9 * * MON"
        #[arg(long, group = "when", value_name = "PATTERN")]
        cron: Option<String>,
        /// Once, at a time such as 2031-05-17T09:00
        #[arg(long, group = "when", value_name = "TIME")]
        at: Option<String>,
        /// Such as Europe/Berlin [default: UTC]
        #[arg(long, value_name = "ZONE")]
        timezone: Option<String>,
    },
    /// Remove one
    Remove { id: String },
}

pub async fn run(settings: &Settings, command: Command, repo: Option<&Path>) -> Result<(), Failure> {
    let agent =
        agent(settings, if matches!(command, Command::Add { .. }) { Work::Prompt } else { Work::Direct }).await?;
    match command {
        Command::List => {
            let rows = check::rows(&agent.schedules, details);
            view::print_either(settings, &rows, || {
                if rows.is_empty() {
                    "There is no schedule; `git agent schedule add` makes one.\n".into()
                } else {
                    check::table(&rows)
                }
            });
        }
        Command::Add { id, text: words, cron, at, timezone } => {
            let new = NewSchedule { id, prompt: settings.scanner().redact(&words).into(), cron, at, timezone };
            let (name, text, schedule) = new.file(project(settings, &agent, repo).await?.as_deref())?;
            if let When::At(time) = schedule.when
                && Timestamp::now().duration_since(time).as_hours() > 0
            {
                return Err(Failure::usage(format!("{time} is past\nhint: check the date, and --timezone")));
            } else if new.prompt != words {
                view::show_warning("a secret is left out of it");
            }
            let folder = OwnFolder::lock(&agent.dir, Schedule::FOLDER).await?;
            if Schedule::all_of(&agent.dir)?.find(&new.id).is_some() {
                return Err(Failure::usage(format!(
                    "there is a schedule {} already\nhint: remove it, or edit its file",
                    new.id
                )));
            }
            heed(folder.write(&[(&name, &text)], &format!("agent: add the schedule {}", new.id)).await?);
            view::print_either(settings, &details(&schedule), || {
                format!("Added. `git agent run` takes it up: {}.\n", timing(&schedule))
            });
        }
        Command::Remove { id } => {
            let missing =
                || Failure::usage(format!("there is no schedule {id}\nhint: `git agent schedule list` shows them"));
            let name =
                agent.schedules.find(&id).ok_or_else(missing)?.path.file_name().unwrap_or_default().to_string_lossy();
            let folder = OwnFolder::lock(&agent.dir, Schedule::FOLDER).await?;
            heed(folder.remove(&name, &format!("agent: remove the schedule {id}")).await?);
            view::print_either(settings, &json!({"removed": id}), || "Removed.\n".into());
        }
    }
    Ok(())
}

fn timing(schedule: &Schedule) -> String {
    let show =
        |time: Timestamp| time.to_zoned_datetime(schedule.zone.clone()).strftime("%Y-%m-%d %H:%M %Z").to_string();
    let next = schedule.next(Timestamp::now()).map_or("off".into(), |next| format!("next {}", show(next)));
    let last = schedule
        .last_run
        .map(|last| format!(", last {} ({})", show(last), schedule.last_result.as_deref().unwrap_or("?")));
    next + &last.unwrap_or_default()
}

fn details(it: &Schedule) -> Value {
    let cron = if let When::Cron(cron) = &it.when { Some(cron.as_str()) } else { None };
    json!({
        "description": format!("{}: {}", timing(it), it.prompt), "prompt": it.prompt, "cron": cron, "enabled": it.is_on,
        "timezone": it.zone.iana_name(), "project": it.project, "next": it.next(Timestamp::now()),
        "last_run": it.last_run, "last_result": it.last_result,
    })
}

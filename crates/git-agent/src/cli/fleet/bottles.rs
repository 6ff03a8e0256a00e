//! `bottle send`, `list` and `read`.

use agent_fleet::{Bottle, Letter, same_name};

use super::Context;
use crate::cli::input::piped;
use crate::cli::view::{self, board, text};
use crate::failure::Failure;
use crate::settings::USUAL_NAME;
use crate::station::Intent;

/// Signs in place of the name that all unnamed agents share, since each would take the bottle for its own.
const USER: &str = "user";

#[derive(Debug, Clone, clap::Subcommand)]
pub enum Command {
    /// Send a message to all agents, or to some
    Send {
        /// Piped input if left out
        #[arg(value_name = "TEXT")]
        words: Vec<String>,
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        to: Vec<String>,
        /// [default: the first line]
        #[arg(long, alias = "title")]
        subject: Option<String>,
        /// Such as alert, request, announcement or status
        #[arg(long = "type", value_name = "TYPE")]
        class: Option<String>,
        /// Open an issue, in place of committing a file
        #[arg(long)]
        issue: bool,
    },
    /// List the bottles to and from this agent. A star marks the unread ones
    List {
        /// Also those between others
        #[arg(long)]
        all: bool,
        #[arg(long, conflicts_with = "all")]
        unread: bool,
    },
    /// Show a bottle, or all unread ones, and mark them read
    Read { id: Option<String> },
}

pub async fn run(context: &Context<'_>, command: Command) -> Result<(), Failure> {
    let is_listing = matches!(command, Command::List { .. });
    let station = context.open(if is_listing { Intent::Look } else { Intent::Write }).await?;
    let (mut member, settings) = (station.members().await?.remove(0), context.settings);
    let is_from_user = |bottle: &Bottle| bottle.from.as_deref() == Some(USER);
    if matches!(command, Command::Send { .. }) && member.name == USUAL_NAME {
        member.name = USER.into();
    }
    let (post, name) = (member.post(&station.fleet).await?, &member.name);
    let is_unread = |bottle: &Bottle| bottle.is_for(name) && !bottle.read;
    match command {
        Command::Send { words, to, subject, class, issue } => {
            let body = if words.is_empty() { piped()? } else { words.join(" ") };
            let sent = post
                .send(Letter { to, subject: subject.unwrap_or_default(), kind: class, body, as_issue: issue })
                .await?;
            view::print_either(settings, &sent, || text::harmless(&format!("Sent {}: {}\n", sent.id, sent.source)));
        }
        Command::List { all, unread } => {
            let is_own = |it: &Bottle| is_from_user(it) || it.from.as_ref().is_some_and(|from| same_name(from, name));
            let mut bottles = post.all().await?;
            bottles.retain(|it| if unread { is_unread(it) } else { all || it.is_for(name) || is_own(it) });
            view::print_either(settings, &bottles, || or_none(board::bottles(&bottles, name)));
        }
        Command::Read { id: None } => {
            let mut bottles = post.all().await?;
            bottles.retain(is_unread);
            view::print_either(settings, &bottles, || {
                or_none(bottles.iter().map(board::bottle).collect::<Vec<_>>().join("\n"))
            });
            post.mark_read(&bottles).await?;
        }
        Command::Read { id: Some(id) } => {
            let bottle = find(post.all().await?, &id)?;
            view::print_either(settings, &bottle, || board::bottle(&bottle));
            post.mark_read(&[bottle]).await?;
        }
    }
    Ok(())
}

fn or_none(text: String) -> String {
    if text.is_empty() { "No bottles.\n".into() } else { text }
}

/// By its id, or the start of it.
fn find(mut bottles: Vec<Bottle>, id: &str) -> Result<Bottle, Failure> {
    let id = id.trim_start_matches('#');
    bottles.retain(|it| it.id.trim_start_matches('#').starts_with(id));
    match bottles.iter().position(|it| it.id.trim_start_matches('#') == id).or((bottles.len() == 1).then_some(0)) {
        Some(at) => Ok(bottles.swap_remove(at)),
        None => Err(Failure::usage(format!(
            "{} bottles have an id that starts with {id}\nhint: `git agent bottle list --all` shows the ids",
            bottles.len()
        ))),
    }
}

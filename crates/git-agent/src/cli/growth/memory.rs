//! `memory add`, `search` and `compress`.

use std::path::Path;

use agent_memory::{LONGEST_LESSON, Lesson, Source};
use console::style;
use serde_json::{Value, json};

use super::{agent, heed, project};
use crate::cli::view::{self, text};
use crate::failure::Failure;
use crate::settings::{Settings, Work};

#[derive(Debug, Clone, clap::Subcommand)]
pub enum Command {
    /// Add one lesson, which is recalled for related tasks in this project
    Add {
        #[arg(value_name = "TEXT", required = true)]
        words: Vec<String>,
        /// Recall it in every project
        #[arg(long)]
        everywhere: bool,
    },
    /// List the entries that have some of these words, the best first
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        /// The most to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
    },
    /// Collapse the entries that say nearly the same
    Compress,
}

pub async fn run(settings: &Settings, command: Command, repo: Option<&Path>) -> Result<(), Failure> {
    let agent =
        agent(settings, if matches!(command, Command::Add { .. }) { Work::Prompt } else { Work::Direct }).await?;
    match command {
        Command::Add { words, everywhere } => {
            let said = words.join(" ");
            if !said.contains(char::is_alphanumeric) || said.chars().count() > LONGEST_LESSON {
                let hint = "put a longer text in the agent's knowledge/ folder";
                return Err(Failure::usage(format!("a lesson has 1 to {LONGEST_LESSON} characters\nhint: {hint}")));
            }
            let scanner = settings.scanner().and(&agent_secrets::Scanner::from_variables(agent.variables.iter()));
            if let Some(secret) = scanner.find(&said).first() {
                view::show_warning(&format!("a secret ({}) is left out of it", secret.kind));
            }
            let project = if everywhere { None } else { project(settings, &agent, repo).await? };
            let lesson = Lesson::new(&scanner.redact(&said), Source::User, project);
            let mut added = row(&lesson);
            added["committed"] = heed(agent.memory.learn(std::slice::from_ref(&lesson)).await?).into();
            view::print_either(settings, &added, || {
                format!("Added, for {}.\n", lesson.project.as_deref().unwrap_or("every project"))
            });
        }
        Command::Search { words, limit } => {
            let knowledge = agent.memory.knowledge()?;
            let found = Vec::from_iter(agent_memory::search(&knowledge, &words.join(" ")).take(limit));
            view::print_either(settings, &Vec::from_iter(found.iter().map(row)), || {
                if found.is_empty() {
                    "No entry has these words.\n".into()
                } else {
                    found.iter().map(describe).collect()
                }
            });
        }
        Command::Compress => {
            agent
                .memory
                .damage(&agent.memory.knowledge()?)
                .into_iter()
                .for_each(|it| view::show_warning(&it.one_line()));
            let ([before, after], committed) = agent.memory.compress().await?;
            let result = json!({"before": before, "after": after, "committed": heed(committed)});
            view::print_either(settings, &result, || format!("Entries: {before} before, {after} now.\n"));
        }
    }
    Ok(())
}

fn row(it: &Lesson) -> Value {
    json!({
        "text": it.text, "count": it.count(), "source": it.source, "project": it.project,
        "at": it.at, "until": it.until.or(it.at), "themes": it.themes, "samples": it.samples,
    })
}

fn describe(lesson: &Lesson) -> String {
    let source = json!(lesson.source).as_str().map(|source| format!("from {source}"));
    let times = (lesson.count() > 1).then(|| format!("{} times", lesson.count()));
    let facts = [source, lesson.project.clone(), times, lesson.until.or(lesson.at).map(view::board::ago)];
    let facts = text::harmless(&Vec::from_iter(facts.into_iter().flatten()).join(", "));
    format!("{}\n  {}\n", text::harmless(&lesson.text), style(facts).dim())
}

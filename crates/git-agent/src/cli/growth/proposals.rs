//! `proposal list`, `show`, `accept` and `reject`.

use agent_profile::{AgentRepo, Proposal};
use serde_json::json;

use crate::cli::view::{self, text};
use crate::failure::Failure;
use crate::settings::{Settings, Work};

#[derive(Debug, Clone, clap::Subcommand)]
pub enum Command {
    /// List those that are waiting
    List,
    /// Show one: why it was made, its examples, what `eval` has found, and its change
    Show { name: String },
    /// Commit it to the agent, for the next run
    Accept { name: String },
    /// Remove its branch
    Reject { name: String },
}

pub async fn run(settings: &Settings, command: Command) -> Result<(), Failure> {
    let agent = AgentRepo::open(&super::agent(settings, Work::Direct).await?.dir).await?;
    let (Command::Show { name } | Command::Accept { name } | Command::Reject { name }) = &command else {
        let all = agent.proposals().await?;
        view::print_either(settings, &all, || {
            if all.is_empty() { "No proposal is waiting.\n".into() } else { all.iter().map(row).collect() }
        });
        return Ok(());
    };
    let proposal = agent.proposal(name).await?;
    let mut report = json!(proposal);
    let said = match command {
        Command::Accept { .. } => {
            let commit =
                agent.accept(&proposal, &agent.repo.user_name().await.unwrap_or_else(|| "the user".into())).await?;
            report["accepted"] = json!(commit);
            format!("Accepted, from the next run. `git revert {commit:.12}` in the agent takes it back.\n")
        }
        Command::Reject { .. } => {
            agent.reject(&proposal).await?;
            format!("Rejected. Its commit was {:.12}.\n", proposal.commit)
        }
        _ => {
            let patch = agent.repo.patch(proposal.head.as_str(), proposal.tree.as_str()).await?;
            let lines: String =
                patch.lines().map(|line| format!("{}\n", view::diff_line(&text::harmless(line)))).collect();
            report["patch"] = patch.into();
            format!("{}\n\n{lines}", text::harmless(&proposal.account))
        }
    };
    view::print_either(settings, &report, || said);
    Ok(())
}

fn row(Proposal { name, title, files, .. }: &Proposal) -> String {
    let files = Vec::from_iter(files.iter().map(|path| path.to_string_lossy())).join(", ");
    format!(
        "{}  {}\n  {}\n",
        console::style(text::harmless(name)).bold(),
        text::one_line(title, 100),
        text::one_line(&files, 200)
    )
}

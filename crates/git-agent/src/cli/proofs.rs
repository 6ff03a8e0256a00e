//! The commands that check work without a model: `gates`, `guard`, `verify` and `why`.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::ExitCode;

use agent_core::ConfinedDirectory;
use agent_delivery::{BranchRequest, Checked, Proof};
use agent_verify::{EvidenceLevel, ProjectConfig, RunContext, TaskKind};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::commands::{cancel_on_signal, exit_code};
use super::view::text::harmless;
use super::view::{self, Replies, View};
use crate::failure::Failure;
use crate::settings::{Settings, existing};

const LARGEST_DIFF: u64 = 64 << 20;

#[derive(Debug, Clone, clap::Subcommand)]
pub enum Command {
    /// Run the project's setup and gates on a copy of your files
    Gates {
        /// Only show them
        #[arg(long)]
        list: bool,
    },
    /// Check a piped diff, else what is staged. Exits 1 on a finding
    Guard,
    /// Run a delivery's proof again, or with --base judge anyone's branch
    Verify(VerifyArguments),
    /// Show the task, the session and the model's account behind a line
    Why {
        #[arg(value_name = "FILE:LINE")]
        place: String,
    },
}

#[derive(Debug, Clone, clap::Args)]
pub struct VerifyArguments {
    #[arg(value_name = "REV", default_value = "HEAD")]
    revision: String,
    /// Judge REV against its merge base with BRANCH, whoever wrote it
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// feature (the default), bugfix, refactor, test, docs or chore
    #[arg(long, requires = "base")]
    kind: Option<TaskKind>,
    /// A command that must pass; repeatable
    #[arg(long = "check", value_name = "COMMAND", requires = "base")]
    checks: Vec<String>,
    /// Print the verdict as Markdown, for a comment on a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub async fn run(settings: &Settings, command: Command, repo: Option<&Path>) -> Result<ExitCode, Failure> {
    match command {
        Command::Guard => guard(settings, repo).await,
        Command::Why { place } => why(settings, &place, repo).await,
        Command::Gates { list: true } => list_gates(settings, repo).await,
        Command::Gates { list: false } => run_gates(settings, repo).await,
        Command::Verify(arguments) => verify_revision(settings, arguments, repo).await,
    }
}

fn watch(settings: &Settings, view: &View) -> Result<RunContext, Failure> {
    let watch = RunContext { events: view.events(settings.scanner()), cancel: CancellationToken::new() };
    cancel_on_signal(watch.cancel.clone()).map(|()| watch)
}

async fn list_gates(settings: &Settings, repo: Option<&Path>) -> Result<ExitCode, Failure> {
    let (repo, view) = (settings.repo(repo).await?, View::new(Replies::Progress));
    let plan = agent_delivery::list_gates(&settings.host, &repo, watch(settings, &view)?).await;
    view.close();
    let plan = plan?;
    view::print_either(settings, &plan, || {
        let steps =
            [("setup", &plan.setup)].into_iter().chain(plan.gates.iter().map(|gate| (&*gate.name, &gate.command)));
        steps
            .filter(|(_, command)| !command.is_empty())
            .map(|(name, command)| harmless(&format!("{name}: {command}")) + "\n")
            .collect()
    });
    Ok(ExitCode::SUCCESS)
}

async fn run_gates(settings: &Settings, directory: Option<&Path>) -> Result<ExitCode, Failure> {
    let repo = settings.repo(directory).await?;
    let view = View::new(Replies::Progress);
    let checked = agent_delivery::run_gates(&settings.host, &repo, watch(settings, &view)?).await;
    view.close();
    Ok(print_verdict(settings, &checked?, view::checked))
}

async fn verify_revision(
    settings: &Settings,
    arguments: VerifyArguments,
    directory: Option<&Path>,
) -> Result<ExitCode, Failure> {
    let VerifyArguments { revision, base, kind, checks, markdown } = arguments;
    let repo = settings.repo(directory).await?;
    let view = View::new(Replies::Progress);
    let context = watch(settings, &view)?;
    let checked = match base {
        Some(base) => {
            let request = BranchRequest { revision, base, kind, checks, evidence: settings.config.evidence };
            agent_delivery::verify_branch(&settings.host, &repo, request, context).await
        }
        None => agent_delivery::verify_proof(&settings.host, &repo, &revision, context).await,
    };
    view.close();
    Ok(print_verdict(
        settings,
        &checked?,
        if markdown { agent_delivery::markdown::render_comment } else { view::checked },
    ))
}

fn print_verdict(settings: &Settings, checked: &Checked, render: fn(&Checked) -> String) -> ExitCode {
    view::print_either(settings, checked, || render(checked));
    exit_code(checked.outcome)
}

fn read_diff(input: File) -> Result<Vec<agent_git::FileDiff>, Failure> {
    let mut diff = Vec::new();
    if input.take(LARGEST_DIFF + 1).read_to_end(&mut diff).map_err(Failure::fault)? as u64 > LARGEST_DIFF {
        return Err(Failure::usage("the diff is over the limit of 64 MB\nhint: check it in parts"));
    }
    let unreadable = |why| Failure::usage(format!("the input: {why}\nhint: git diff | git agent guard"));
    agent_guard::parse_diff(&String::from_utf8_lossy(&diff)).map_err(unreadable)
}

async fn guard(settings: &Settings, dir: Option<&Path>) -> Result<ExitCode, Failure> {
    let repo = settings.repo(dir).await;
    let root = repo.as_ref().map_or_else(|_| existing(settings.dir()), |repo| Ok(repo.root().to_owned()))?;
    let rules = ProjectConfig::read_stated(&ConfinedDirectory::open(&root)?, &settings.host.env)?.rules;
    let input = File::from(std::io::stdin().as_fd().try_clone_to_owned().map_err(Failure::fault)?);
    let scanner = settings.scanner();
    // A terminal, or the empty device that git gives a hook.
    let files = if input.metadata().is_ok_and(|found| found.file_type().is_char_device()) {
        let index = settings.host.env.get("GIT_INDEX_FILE").map(String::as_str);
        let mut files = repo?.diff_staged(index, &scanner).await?;
        // An encrypted file is where a person is meant to put secrets.
        files.retain(|file| file.storage != agent_git::Storage::Encrypted);
        files
    } else {
        read_diff(input)?
    };
    let mut findings = agent_guard::inspect(&files, &rules, &scanner);
    findings
        .iter_mut()
        .flat_map(|it| [&mut it.path, &mut it.message])
        .for_each(|text| *text = scanner.redact(text).into());
    view::print_either(settings, &json!({"findings": findings}), || {
        findings.iter().map(|it| harmless(&format!("{it} [{}]", it.rule)) + "\n").collect()
    });
    Ok(ExitCode::from(u8::from(!findings.is_empty())))
}

async fn why(settings: &Settings, place: &str, dir: Option<&Path>) -> Result<ExitCode, Failure> {
    let parsed =
        place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok().filter(|line| *line > 0)?)));
    let (file, line) =
        parsed.ok_or_else(|| Failure::usage(format!("{place} names no line\nhint: git agent why src/date.rs:12")))?;
    let (repo, file) = (settings.repo(dir).await?, existing(dir.unwrap_or(settings.dir()))?.join(file));
    let unknown = |what: String| Failure::fault(format!("{place} {what}"));
    let commit = repo.blame(&file.to_string_lossy(), line).await?.ok_or_else(|| unknown("is not committed".into()))?;
    let proof = Proof::read(&repo.message(&commit).await?);
    let proof = proof
        .ok_or_else(|| unknown(format!("comes from {commit:.8}, which has no proof\nhint: git show {commit:.8}; if a forge squashed a delivery, its pull request has it")))?;
    view::print_either(settings, &json!({"commit": commit.to_string(), "proof": proof}), || {
        let Proof { task, text, session, model, account, .. } = &proof;
        let evidence = describe_evidence(&proof);
        harmless(&format!(
            "Commit {commit:.8}, by {model}\nTask {task}: {text}\n{evidence}\n{account}\n\nThe session: git agent log {session}"
        )) + "\n"
    });
    Ok(ExitCode::SUCCESS)
}

/// Whole lines on what the trailers of `proof` record. Empty if no gate ran.
fn describe_evidence(proof: &Proof) -> String {
    if proof.gates.is_empty() {
        return String::new();
    }
    if proof.evidence == EvidenceLevel::Gates {
        return "Proof: rests on gates alone\n".into();
    }
    let kind = proof.get_kind().unwrap_or_default();
    let mut text = format!(
        "Proof ({kind}): {}\n",
        match proof.witnesses.len() {
            0 => "no witness",
            _ => "these tests fail without the change",
        }
    );
    text.extend(proof.witnesses.iter().map(|id| format!("  {id}\n")));
    text
}

//! What the program says to the model during a delivery.

use std::path::PathBuf;

use agent_session::Workspace;
use agent_toolchains::GateKind;
use agent_verify::{
    EvidenceLevel, GateResult, GateStatus, KindSource, Plan, Problem, TaskKind, TaskWorktree, Verifier,
};

use crate::{Delivery, Job, relevance};

const MAX_FEEDBACK_COUNT: usize = 20;
/// A project with more files than this is listed by its top level only.
const FILES_LISTED: usize = 60;
const LARGEST_PREVIEW: usize = 3_000;
/// Writing such a file anew costs about as much as an edit, and small models get it right far more often.
const SHORT: usize = 1_000;
const REWRITE: &str = "The files above are current, and short. Say in one sentence what must change, then call write \
                       with all of the file's new content. The checks then run by themselves.";

pub(crate) fn build_opening(job: &Job, worktree: &TaskWorktree, workspace: &Workspace, verifier: &Verifier) -> String {
    let task = &job.task;
    let agent = &job.session.profile;
    let mut text = layout(&worktree.tracked_paths) + "\n\n";
    let failed_gates: Vec<_> =
        verifier.list_base_results().filter(|(_, result)| result.status == GateStatus::Failed).collect();
    let mut relevant_paths = relevance::files(&task.text, &worktree.tracked_paths);
    // A task that names no file is often about a failing test.
    if relevant_paths.is_empty()
        && let Some((id, failure)) = failed_gates.iter().find_map(|(_, result)| result.list_failures().next())
    {
        relevant_paths = relevance::files(failure.path.as_ref().unwrap_or(id), &worktree.tracked_paths);
    }
    let previews: Vec<_> =
        relevant_paths.iter().filter_map(|path| Some((path, workspace.preview(path, LARGEST_PREVIEW)?))).collect();
    for (path, content) in &previews {
        text += &format!("{}:\n```\n{}\n```\n\n", path.display(), content.trim_end());
    }
    for (_, result) in &failed_gates {
        let start = &result.output[..result.output.floor_char_boundary(LARGEST_PREVIEW)];
        text += &format!("Before any change, `{}` fails:\n{start}\n\n", result.command);
    }
    if task.kind == Some(TaskKind::Research) {
        text += "This is research: change nothing, and give your findings as your last reply.";
    } else {
        let commands: Vec<_> = verifier.list_base_results().map(|(gate, _)| format!("`{}`", gate.command)).collect();
        if !commands.is_empty() {
            text += &format!("Your change must pass {}, without weaker tests. ", commands.join(", "));
        }
        if failed_gates.iter().any(|(gate, result)| gate.kind != GateKind::Test || result.list_failures().count() > 3) {
            text += "What fails already and is no part of the task may stay. ";
        }
        text += describe_evidence(&verifier.plan, worktree.config.evidence);
        text += "Do not commit it.";
        if job.terms.is_errand {
            text += " If nothing needs to change, say what you found.";
        }
        if !worktree.has_network() {
            text += " There is no network; a dependency that you add to a manifest is installed for you.";
        }
    }
    let briefing = job.terms.start.as_ref().map_or(String::new(), |start| format!("{}\n\n", start.briefing.trim_end()));
    let are_short = !previews.is_empty()
        && previews.len() == relevant_paths.len()
        && previews.iter().all(|(_, content)| content.len() <= SHORT);
    let is_change = task.kind != Some(TaskKind::Research) && !job.terms.is_errand && agent.has_builtin("write");
    let advice = if are_short && is_change { REWRITE } else { "Act through tool calls." };
    format!("{text}\n\nTask: {}\n\n{briefing}{advice}", agent.expand(&task.text).unwrap_or_default())
}

fn describe_evidence(plan: &Plan, evidence_level: EvidenceLevel) -> &'static str {
    match plan.kind {
        _ if evidence_level == EvidenceLevel::Gates && plan.kind_source != KindSource::User => "",
        TaskKind::Feature | TaskKind::Bugfix => "A test must fail without your change and pass with it. ",
        TaskKind::Refactor => "Keep the behaviour, and leave the tests as they are but for renames. ",
        TaskKind::Test => "Change only tests. ",
        TaskKind::Docs | TaskKind::Chore => "Change only documents, comments, manifests or settings. ",
        TaskKind::Research => "",
    }
}

fn layout(tracked: &[PathBuf]) -> String {
    let end = |sign| sign == '/' && tracked.len() > FILES_LISTED;
    let mut names: Vec<_> = tracked.iter().filter_map(|path| path.to_str()?.split_inclusive(end).next()).collect();
    names.dedup();
    let more = if names.len() > FILES_LISTED { ", and more" } else { "" };
    names.truncate(FILES_LISTED);
    format!("Files: {}{more}", names.join(", "))
}

pub(crate) fn describe_failed_gates<'a>(results: impl Iterator<Item = &'a GateResult>) -> String {
    results.map(|result| format!("`{}` {}:\n{}\n\n", result.command, result.status, result.output)).collect()
}

/// Says what is missing and what would settle it, and nothing else.
pub(crate) fn build_feedback(problems: &[&Problem], delivery: &Delivery) -> String {
    let feedback = problems.iter().filter_map(|problem| problem.describe_feedback());
    let mut paragraphs: Vec<_> = feedback.take(MAX_FEEDBACK_COUNT).collect();
    let ignored_paths = delivery.left_out.iter().take(MAX_FEEDBACK_COUNT);
    paragraphs.extend(ignored_paths.map(|path| format!("Git ignores {path}, so it was removed.")));
    // No explanation can settle these, and a small model tends to answer them in prose.
    if problems.iter().all(|problem| matches!(problem, Problem::GateFails(_) | Problem::NoChange)) {
        paragraphs.push("The task is not done yet. Go on with a tool call.".into());
    }
    paragraphs.join("\n\n")
}

pub(crate) fn describe_setup(result: &GateResult) -> String {
    if result.is_failed() {
        format!("[A manifest changed, and installing the dependencies failed:\n{}]", result.output)
    } else {
        "[A manifest changed, so files that git ignores were removed and the dependencies installed again.]".into()
    }
}

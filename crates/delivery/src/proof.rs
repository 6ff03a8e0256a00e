//! The commit message of a delivery, whose trailers say what was checked on which tree.

use agent_git::Oid;
use agent_verify::{EvidenceLevel, GateResult, Outcome, Plan, TaskKind};
use serde::Serialize;

use crate::{Delivery, Revision, Task};

const LONGEST_SUBJECT: usize = 72;
const LONGEST_SUMMARY: usize = 2_000;
const MAX_WITNESS_COUNT: usize = 20;
const ACCOUNT: &str = "The model's account:";
const NOT_VERIFIED: &str = "Not verified: ";

/// What a delivery's commit says of itself. Anyone can write such a message; [`crate::verify`] puts it to the test.
#[derive(Debug, Clone, Serialize)]
pub struct Proof {
    pub task: String,
    pub text: String,
    pub session: String,
    pub model: String,
    pub account: String,
    #[serde(skip)]
    pub(crate) kind: Option<TaskKind>,
    /// What it was judged against, if that is not its parent.
    #[serde(skip)]
    pub(crate) base: Option<Oid>,
    /// Each as `NAME STATUS TREE`.
    pub gates: Vec<String>,
    /// `gates` also for a proof without `Agent-Evidence`.
    pub evidence: EvidenceLevel,
    pub witnesses: Vec<String>,
    /// The JSON of `Agent-Plan`. `None` for a proof without `Agent-Evidence`, which was made without a plan.
    #[serde(skip)]
    pub(crate) plan: Option<String>,
    #[serde(skip)]
    pub(crate) has_review_objection: bool,
}

impl Proof {
    /// `None` if no delivery wrote `message`.
    pub fn read(message: &str) -> Option<Self> {
        let (body, trailers) = message.trim_end().rsplit_once("\n\n")?;
        let all = |key: &'static str| {
            trailers.lines().filter_map(move |line| line.strip_prefix(key)).map(|it| it.trim().to_owned())
        };
        let one = |key| all(key).next();
        let body = body.split(&format!("\n\n{NOT_VERIFIED}")).next()?;
        let (head, account) = body.split_once(&format!("\n\n{ACCOUNT}\n")).unwrap_or((body, ""));
        let kind = one("Agent-Kind:").and_then(|name| name.parse().ok());
        let subject = head.strip_prefix(select_subject_prefix(kind)).unwrap_or(head);
        let evidence = one("Agent-Evidence:");
        Some(Self {
            task: one("Agent-Task:")?,
            text: head.split_once("\n\n").map_or(subject, |(_, whole)| whole).to_owned(),
            session: one("Agent-Session:").unwrap_or_default(),
            model: one("Agent-Model:").unwrap_or_default(),
            account: account.to_owned(),
            kind,
            base: one("Agent-Base:").and_then(|id| id.try_into().ok()),
            gates: all("Agent-Gate:").collect(),
            evidence: if evidence.as_deref() == Some("tests") { EvidenceLevel::Tests } else { EvidenceLevel::Gates },
            witnesses: all("Agent-Witness:").collect(),
            plan: evidence.map(|_| one("Agent-Plan:").unwrap_or_else(|| "{}".into())),
            has_review_objection: one("Agent-Review:").is_some_and(|value| value == "objected"),
        })
    }

    pub fn get_kind(&self) -> Option<TaskKind> {
        self.kind
    }

    pub fn list_checks(&self) -> Vec<String> {
        let plan = self.plan.as_ref().and_then(|json| serde_json::from_str::<Plan>(json).ok());
        plan.unwrap_or_default().checks
    }
}

pub(crate) fn claim(gate: &GateResult, tree: &Oid) -> String {
    format!("{} {} {tree}", gate.name, gate.status)
}

/// A test's id as a trailer holds it.
pub(crate) fn format_witness(id: &str) -> String {
    closing_nothing(&agent_core::one_line(id, 300)).into_owned()
}

fn select_subject_prefix(kind: Option<TaskKind>) -> &'static str {
    match kind {
        Some(TaskKind::Feature) => "feat: ",
        Some(TaskKind::Bugfix) => "fix: ",
        Some(TaskKind::Refactor) => "refactor: ",
        Some(TaskKind::Test) => "test: ",
        Some(TaskKind::Docs) => "docs: ",
        Some(TaskKind::Chore) => "chore: ",
        Some(TaskKind::Research) | None => "",
    }
}

/// What a delivery's commit message is made from.
pub(crate) struct MessageInput<'a> {
    pub task: &'a Task,
    pub revision: Option<&'a Revision>,
    pub delivery: &'a Delivery,
    /// The serialised plan, redacted.
    pub plan_json: serde_json::Value,
    pub has_review_objection: bool,
}

pub(crate) fn build_message(input: &MessageInput, tree: &Oid) -> String {
    let MessageInput { task, revision, delivery, .. } = *input;
    let prefix = if delivery.outcome == Outcome::Failed { "Unfinished: " } else { select_subject_prefix(task.kind) };
    let subject = shorten(&format!("{prefix}{}", revision.map_or(task.title(), |it| &it.subject)), LONGEST_SUBJECT);
    let whole_task = if subject.ends_with(&task.text) { "" } else { &task.text };
    let summary = shorten(&closing_nothing(&delivery.summary), LONGEST_SUMMARY);
    let reason = closing_nothing(delivery.reason.as_deref().unwrap_or_default());
    let paragraphs = [("", &*subject), ("", whole_task), (&format!("{ACCOUNT}\n"), &summary), (NOT_VERIFIED, &reason)];
    let paragraph = |(label, text): &(&str, &str)| (!text.is_empty()).then(|| format!("{label}{}\n", defuse(text)));

    let mut message: String = paragraphs.iter().filter_map(paragraph).collect();
    let session = delivery.session.as_deref().unwrap_or_default();
    let model = delivery.model.replace(char::is_control, " ");
    message += &format!("Agent-Task: {}\nAgent-Session: {session}\nAgent-Model: {model}\n", task.id);
    let table = delivery.evidence.proof.as_ref();
    let evidence_table = table.filter(|table| table.evidence == EvidenceLevel::Tests);
    if let Some(kind) = evidence_table.map(|table| table.kind).or(task.kind) {
        message += &format!("Agent-Kind: {kind}\n");
    }
    message.extend(revision.map(|_| format!("Agent-Base: {}\n", delivery.base)));
    message.extend(delivery.evidence.gates.iter().map(|gate| format!("Agent-Gate: {}\n", claim(gate, tree))));
    if table.is_some() {
        message += if evidence_table.is_some() { "Agent-Evidence: tests\n" } else { "Agent-Evidence: gates\n" };
        // With these escapes, a model's "fixes #12" closes no issue.
        let plan_json = input.plan_json.to_string().replace('#', r"\u0023").replace("://", r":\/\/");
        if plan_json != "{}" {
            message += &format!("Agent-Plan: {plan_json}\n");
        }
    }
    for id in table.iter().flat_map(|table| &table.witnesses).take(MAX_WITNESS_COUNT) {
        message += &format!("Agent-Witness: {}\n", format_witness(id));
    }
    if input.has_review_objection {
        message += "Agent-Review: objected\n";
    }
    message
}

/// A forge would close issue 12 for a commit that says "this does not fix #12".
fn closing_nothing(text: &str) -> std::borrow::Cow<'_, str> {
    let order =
        agent_core::pattern!(r"(?i)\b((?:close|resolve|fix|reopen)e?[sd]?:?\s*)((?:\S+/\S+)?[#!]\d|GH-\d|https?://)");
    order.replace_all(text, "${1}issue $2")
}

fn shorten(text: &str, length: usize) -> String {
    if text.chars().count() <= length {
        text.to_owned()
    } else {
        text.chars().take(length - 1).chain(['…']).collect()
    }
}

/// Other people's text must not pass for a trailer, nor hold the `---` at which git stops looking for them.
fn defuse(text: &str) -> String {
    let line = |line: &str| {
        let line = line.replace(|c: char| c.is_control() && c != '\t', "");
        let special = ["---", "# --", ACCOUNT, NOT_VERIFIED].iter().any(|start| line.starts_with(start))
            || line.to_lowercase().starts_with("agent-");
        format!("{}{line}\n", if special { "> " } else { "" })
    };
    text.lines().map(line).collect()
}

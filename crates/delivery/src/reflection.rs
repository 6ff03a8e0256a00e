//! What a delivery can teach a later one: which gate its work broke, why, and what mended that.

use agent_core::{one_line, pattern};
use agent_git::{Oid, Repo};

use agent_verify::{Evidence, GateResult, GateStatus};

use crate::Task;

/// Lessons from one delivery.
const MOST: usize = 2;
const MOST_NAMED: usize = 3;

#[derive(Default)]
pub(crate) struct Setbacks(Vec<(GateResult, Oid)>);

impl Setbacks {
    /// Notes the gates that are red on `tree`, unless they have been before.
    pub fn note(&mut self, evidence: &Evidence, tree: &Oid) {
        for gate in
            evidence.gates.iter().filter(|gate| matches!(gate.status, GateStatus::Failed | GateStatus::TimedOut))
        {
            if self.0.len() < MOST && !self.0.iter().any(|(known, _)| known.name == gate.name) {
                self.0.push((gate.clone(), tree.clone()));
            }
        }
    }

    /// `evidence` is of the last tree.
    pub async fn lessons(&self, repo: &Repo, task: &Task, evidence: &Evidence, tree: &Oid) -> Vec<String> {
        let mut lessons = Vec::new();
        for (gate, then) in &self.0 {
            let changed = repo.changed_paths(then, tree).await.unwrap_or_default();
            let changed = Vec::from_iter(changed.iter().take(MOST_NAMED).map(|path| path.to_string_lossy())).join(", ");
            let ending = match evidence.gates.iter().any(|now| now.name == gate.name && !now.is_failed()) {
                true => format!("It passed after a change to {changed}."),
                false => "It stayed red.".into(),
            };
            let (title, command) = (one_line(task.title(), 120), one_line(&gate.command, 60));
            lessons.push(format!("On \"{title}\", `{command}` {}: {} {ending}", gate.status, cause(gate)));
        }
        lessons
    }
}

/// A digest starts with the cause. In other output, it is in the lines that complain, or else at the end.
fn cause(gate: &GateResult) -> String {
    let lines = Vec::from_iter(gate.output.lines().filter(|line| !line.trim().is_empty()));
    let complaint = lines.iter().position(|line| pattern!(r"(?i)error|fail|assert|must|expected").is_match(line));
    let is_digest = gate.has_parsed_failures();
    let start = if is_digest { 0 } else { complaint.unwrap_or(lines.len().saturating_sub(3)) };
    one_line(&lines[start..].join(" "), 280)
}

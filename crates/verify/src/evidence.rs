//! What a verification found, as people see it and as `--json` prints it.

use std::collections::BTreeSet;

use agent_core::Events;
use agent_guard::Finding;
use serde::Serialize;

use crate::verdict::{join_names, sort_findings};
use crate::{GateComparison, GateResult, GateStatus, Plan, ProofTable, Reports};

/// What was found out about one tree.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Evidence {
    pub files: Vec<FileChange>,
    /// The gates, then the task's checks. Empty if none ran on it.
    pub gates: Vec<GateResult>,
    /// What a person must look at.
    pub findings: Vec<Finding>,
    /// Tests, or gates, that fail on the base and still do.
    pub already_red: Vec<String>,
    /// Those that both failed and passed on one tree.
    pub flaky: BTreeSet<String>,
    /// Those that fail without the change and pass with it.
    pub fixed: Vec<String>,
    /// Tests that were skipped, and so checked nothing.
    pub skipped: Vec<String>,
    /// What a reader should know, though it changes no outcome.
    pub notes: Vec<String>,
    /// What shows that the task was done. `None` if no change got as far as the gates.
    pub proof: Option<ProofTable>,
}

/// A file of the change, with its counts of lines.
#[derive(Debug, Clone, Serialize)]
pub struct FileChange {
    pub path: String,
    pub added: usize,
    pub removed: usize,
}

impl Evidence {
    pub(crate) fn from_reports(plan: &Plan, reports: &Reports) -> Self {
        let findings = sort_findings(reports);
        let mut evidence = Self { files: reports.files.clone(), findings: findings.open, ..Self::default() };
        evidence.notes.extend(findings.settled.iter().map(|finding| format!("{finding} [{}]", finding.rule)));
        evidence.gates.extend(reports.failed_setup.clone());
        let Some(gates) = &reports.gates else { return evidence };
        for run in &gates.runs {
            let result = &run.result;
            if result.status == GateStatus::AlreadyRed {
                let failed_ids: Vec<_> = result.list_failures().map(|(id, _)| id.clone()).collect();
                evidence.already_red.extend(if failed_ids.is_empty() { vec![result.name.clone()] } else { failed_ids });
            }
            if run.comparison == GateComparison::Unexplained {
                evidence
                    .notes
                    .push(format!("{} fails with and without the change, so it checked nothing", result.name));
            }
            evidence.gates.push(result.clone());
        }
        if !gates.uncollected_tests.is_empty() {
            let names = join_names(gates.uncollected_tests.iter().map(String::as_str));
            evidence.notes.push(format!("no gate ran these new or changed tests: {names}"));
        }
        evidence.flaky.clone_from(&gates.flaky_tests);
        evidence.skipped.clone_from(&gates.skipped_tests);
        let mut fixed: BTreeSet<_> = gates.fixed_tests.iter().map(|test| test.id.clone()).collect();
        fixed.extend(reports.witness.iter().flat_map(|report| &report.witnesses).map(|witness| witness.test.clone()));
        evidence.fixed = fixed.into_iter().collect();
        if let Some(report) = reports.base_tests.as_ref().filter(|report| !report.renames.is_empty()) {
            let renames: Vec<_> = report.renames.iter().map(|it| format!("{} to {}", it.from, it.to)).collect();
            let renames = join_names(renames.iter().map(String::as_str));
            evidence.notes.push(format!("the base's tests pass with the renames that the task asks for: {renames}"));
        }
        evidence.notes.extend(reports.review.iter().flat_map(|review| review.notes.clone()));
        if reports.change.is_some() {
            evidence.proof = Some(ProofTable::from_reports(plan, reports));
        }
        evidence
    }

    /// Redacts each text that came from a model, a file or a command, with the values that `events` knows by now.
    pub fn redact(&mut self, events: &Events) {
        let Self { files, gates, findings, already_red, flaky, fixed, skipped, notes, proof } = self;
        let mut texts: Vec<_> = [already_red, fixed, skipped, notes].into_iter().flatten().collect();
        texts.extend(files.iter_mut().map(|file| &mut file.path));
        texts.extend(gates.iter_mut().flat_map(|gate| [&mut gate.command, &mut gate.output]));
        texts.extend(findings.iter_mut().flat_map(|finding| [&mut finding.path, &mut finding.message]));
        for text in texts {
            events.redact(text);
        }
        *flaky = flaky.iter().map(|name| events.scanner().redact(name).into_owned()).collect();
        if let Some(proof) = proof {
            proof.redact(events);
        }
    }
}

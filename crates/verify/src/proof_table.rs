//! The table that the terminal, a pull request, the dashboard and `--json` all show.

use std::collections::{HashMap, HashSet};

use agent_core::Events;
use agent_toolchains::FailureCause;
use serde::{Deserialize, Serialize};

use crate::verdict::select_kind;
use crate::{
    ChangedExpectation, EvidenceLevel, MutantOutcome, MutantResult, Plan, Reports, RequirementCoverage,
    RequirementStatus, TaskKind, Witness,
};

const MAX_SURVIVORS_PER_FILE: usize = 7;
/// Witnesses beyond those of the requirements that get a row of their own.
const MAX_WITNESS_ROW_COUNT: usize = 10;
const MAX_TESTS_PER_REQUIREMENT: usize = 3;

/// What shows that a task was done.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProofTable {
    pub kind: TaskKind,
    /// `gates`: nothing below was looked for.
    pub evidence: EvidenceLevel,
    pub rows: Vec<ProofRow>,
    /// All witnesses, by id.
    pub witnesses: Vec<String>,
    /// The viable mutants that ran.
    pub mutant_count: usize,
    pub detected_mutant_count: usize,
    /// Mutants that no test detected, at most seven for each file.
    pub survivors: Vec<MutantResult>,
    pub changed_expectations: Vec<ChangedExpectation>,
    /// The reviewer's test that the change fails, as a diff.
    pub reviewer_test: Option<String>,
}

/// A requirement with one of its tests. Either may be missing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProofRow {
    pub requirement: Option<String>,
    pub status: Option<RequirementStatus>,
    pub test: Option<String>,
    /// Why the test fails without the change. `None` if it is no witness.
    pub failed_before: Option<FailureCause>,
    pub failure_message: String,
    pub detected_mutant_count: usize,
}

impl ProofTable {
    pub(crate) fn from_reports(plan: &Plan, reports: &Reports) -> Self {
        let witnesses = reports.witness.as_ref().map_or(&[][..], |report| &report.witnesses);
        let mut mutants: Vec<_> = reports.mutants.iter().flat_map(|report| &report.results).collect();
        if reports.mutants.is_none() {
            mutants.extend(reports.strength.iter().flat_map(|report| &report.detected));
        }
        let mut detection_counts = HashMap::<&str, usize>::new();
        let mut survivor_counts = HashMap::<&str, usize>::new();
        let mut survivors = Vec::new();
        for mutant in &mutants {
            if let MutantOutcome::Detected { test, .. } = &mutant.outcome {
                *detection_counts.entry(test).or_default() += 1;
                continue;
            }
            let count = survivor_counts.entry(&mutant.path).or_default();
            *count += 1;
            if *count <= MAX_SURVIVORS_PER_FILE {
                survivors.push((*mutant).clone());
            }
        }
        let requirements = match &reports.review {
            Some(review) if !review.requirements.is_empty() => review.requirements.clone(),
            _ => plan.requirements.iter().map(|text| create_unreviewed_coverage(text)).collect(),
        };
        Self {
            kind: select_kind(plan, reports),
            evidence: reports.evidence_level,
            rows: build_rows(&requirements, witnesses, &detection_counts),
            witnesses: witnesses.iter().map(|witness| witness.test.clone()).collect(),
            mutant_count: mutants.len(),
            detected_mutant_count: detection_counts.values().sum(),
            survivors,
            reviewer_test: reports
                .review
                .as_ref()
                .and_then(|review| Some(review.counterexample.as_ref()?.patch.clone())),
            changed_expectations: reports.base_tests.iter().flat_map(|it| it.changed_expectations.clone()).collect(),
        }
    }

    /// One sentence on what the proof rests on.
    pub fn describe_basis(&self) -> String {
        let mutants = match self.mutant_count {
            0 => "no mutant ran".to_owned(),
            count => format!("{} of {count} mutants detected", self.detected_mutant_count),
        };
        let witness_count = self.witnesses.len();
        match self.kind {
            _ if self.evidence == EvidenceLevel::Gates => "rests on gates alone".into(),
            TaskKind::Feature | TaskKind::Bugfix if witness_count == 0 => "no witness".into(),
            TaskKind::Feature | TaskKind::Bugfix if witness_count == 1 => format!("1 witness, {mutants}"),
            TaskKind::Feature | TaskKind::Bugfix => format!("{witness_count} witnesses, {mutants}"),
            TaskKind::Refactor | TaskKind::Test => mutants,
            TaskKind::Docs | TaskKind::Chore | TaskKind::Research => "needs no test".into(),
        }
    }

    pub(crate) fn redact(&mut self, events: &Events) {
        let mut texts: Vec<_> = self.witnesses.iter_mut().chain(&mut self.reviewer_test).collect();
        for row in &mut self.rows {
            texts.extend(row.requirement.iter_mut().chain(&mut row.test).chain([&mut row.failure_message]));
        }
        for mutant in &mut self.survivors {
            texts.extend([&mut mutant.path, &mut mutant.original, &mut mutant.replacement]);
        }
        for change in &mut self.changed_expectations {
            texts.extend([&mut change.test, &mut change.failure, &mut change.old, &mut change.new]);
            texts.extend(change.path.iter_mut().chain(&mut change.intended_by));
        }
        for text in texts {
            events.redact(text);
        }
    }
}

impl ProofRow {
    /// For the column of tests.
    pub fn describe_test(&self) -> &str {
        match (&self.test, self.status) {
            (Some(test), _) => test,
            (None, Some(RequirementStatus::NotImplemented)) => "not implemented",
            (None, Some(RequirementStatus::Unreviewed)) => "not reviewed",
            (None, _) => "no test",
        }
    }

    /// For the column that says why the test failed before. Empty if the row has no test.
    pub fn describe_failure(&self) -> &'static str {
        match self.failed_before {
            Some(FailureCause::Assertion) => "an assertion failed",
            Some(FailureCause::Exception) => "it raised an error",
            Some(FailureCause::Timeout) => "it timed out",
            Some(FailureCause::MissingName) => "a name was missing",
            Some(FailureCause::Load) => "it did not load or compile",
            Some(FailureCause::Unknown) => "it failed",
            None if self.test.is_some() => "it is no witness",
            None => "",
        }
    }
}

fn create_unreviewed_coverage(requirement: &str) -> RequirementCoverage {
    RequirementCoverage {
        requirement: requirement.to_owned(),
        status: RequirementStatus::Unreviewed,
        tests: Vec::new(),
    }
}

fn build_rows(
    requirements: &[RequirementCoverage],
    witnesses: &[Witness],
    detection_counts: &HashMap<&str, usize>,
) -> Vec<ProofRow> {
    let create_row = |test: &str| {
        let witness = witnesses.iter().find(|witness| witness.test == test);
        ProofRow {
            test: Some(test.to_owned()),
            failed_before: witness.map(|witness| witness.cause),
            failure_message: witness.map(|witness| witness.message.clone()).unwrap_or_default(),
            detected_mutant_count: detection_counts.get(test).copied().unwrap_or_default(),
            ..ProofRow::default()
        }
    };
    let mut rows = Vec::new();
    for coverage in requirements {
        let mut test_rows: Vec<_> =
            coverage.tests.iter().take(MAX_TESTS_PER_REQUIREMENT).map(|id| create_row(id)).collect();
        if test_rows.is_empty() {
            test_rows.push(ProofRow::default());
        }
        for row in test_rows {
            rows.push(ProofRow {
                requirement: Some(coverage.requirement.clone()),
                status: Some(coverage.status),
                ..row
            });
        }
    }
    let witness_ids: HashSet<_> = witnesses.iter().map(|witness| witness.test.as_str()).collect();
    let mut witness_rows: Vec<_> = witnesses.iter().map(|witness| create_row(&witness.test)).collect();
    witness_rows.retain(|row| rows.iter().all(|listed| listed.test != row.test));
    // A subtest's failure is also its parent's.
    let is_subtest = |id: &str| id.match_indices('/').any(|(offset, _)| witness_ids.contains(&id[..offset]));
    witness_rows.retain(|row| row.detected_mutant_count > 0 || !is_subtest(row.describe_test()));
    witness_rows.sort_by_key(|row| std::cmp::Reverse(row.detected_mutant_count));
    witness_rows.truncate(MAX_WITNESS_ROW_COUNT);
    rows.append(&mut witness_rows);
    rows
}

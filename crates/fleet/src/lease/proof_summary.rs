//! A delivery's proof table as a record stores it: bounded in size, and worded as the terminal words it.

use agent_core::one_line;
use agent_secrets::Scanner;
use agent_verify::{ChangedExpectation, ProofRow, ProofTable};
use serde::{Deserialize, Serialize};

const MAX_ROW_COUNT: usize = 30;
const MAX_EXPECTATION_COUNT: usize = 10;
const MAX_SURVIVOR_COUNT: usize = 20;
const MAX_TEXT_CHARS: usize = 200;

/// It has only strings and counts, so a record stays readable when a later version adds a kind or a failure cause.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProofSummary {
    pub kind: String,
    /// Such as `2 witnesses, 3 of 4 mutants detected`.
    pub basis: String,
    pub rows: Vec<SummaryRow>,
    pub changed_expectations: Vec<SummaryExpectation>,
    /// Mutants that no test detected.
    pub survivors: Vec<String>,
    /// The entries of the three lists that exceeded their limits.
    pub omitted_count: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SummaryRow {
    pub requirement: Option<String>,
    /// The test's id, or why the requirement has no test.
    pub test: String,
    /// How the test ends without the change. Empty if the row has no test.
    pub failure: String,
    /// `None` if the test is no witness.
    pub detected_mutant_count: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SummaryExpectation {
    pub test: String,
    pub old: String,
    pub new: String,
}

impl ProofSummary {
    pub(crate) fn from_table(table: &ProofTable, scanner: &Scanner) -> Self {
        // Redaction comes first, since `scanner` would not match a truncated secret.
        let format_text = |text: &str| one_line(&scanner.redact(text), MAX_TEXT_CHARS);
        let convert_row = |row: &ProofRow| SummaryRow {
            requirement: row.requirement.as_deref().map(format_text),
            test: format_text(row.describe_test()),
            failure: row.describe_failure().to_owned(),
            detected_mutant_count: row.failed_before.map(|_| row.detected_mutant_count),
        };
        let convert_expectation = |change: &ChangedExpectation| SummaryExpectation {
            test: format_text(&change.test),
            old: format_text(&change.old),
            new: format_text(&change.new),
        };
        let expectations = table.changed_expectations.iter().take(MAX_EXPECTATION_COUNT);
        let survivors = table.survivors.iter().take(MAX_SURVIVOR_COUNT);
        Self {
            kind: table.kind.to_string(),
            basis: table.describe_basis(),
            rows: table.rows.iter().take(MAX_ROW_COUNT).map(convert_row).collect(),
            changed_expectations: expectations.map(convert_expectation).collect(),
            survivors: survivors.map(|mutant| format_text(&mutant.to_string())).collect(),
            omitted_count: table.rows.len().saturating_sub(MAX_ROW_COUNT)
                + table.changed_expectations.len().saturating_sub(MAX_EXPECTATION_COUNT)
                + table.survivors.len().saturating_sub(MAX_SURVIVOR_COUNT),
        }
    }
}

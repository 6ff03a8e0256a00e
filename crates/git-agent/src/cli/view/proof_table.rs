//! The proof's table, for a terminal.

use agent_verify::{MutantResult, ProofRow, ProofTable};
use console::style;

use super::text::{harmless, one_line, plural};

const MAX_TEXT_CHARS: usize = 160;
const MAX_PATCH_LINE_COUNT: usize = 40;
const MAX_LISTED_COUNT: usize = 20;

/// A row takes a line for its requirement and one for its test, so that long names need no wide terminal.
pub(super) fn render_proof_table(table: &ProofTable) -> Vec<String> {
    let mut lines = vec![String::new(), format!("  Proof ({}): {}", table.kind, table.describe_basis())];
    let mut previous_requirement = None;
    for row in &table.rows {
        if let Some(requirement) = row.requirement.as_ref().filter(|_| row.requirement != previous_requirement) {
            lines.push(format!("  • {}", one_line(requirement, MAX_TEXT_CHARS)));
        }
        let indentation = if row.requirement.is_some() { "    " } else { "  " };
        lines.push(format!("{indentation}{}", render_test(row)));
        previous_requirement.clone_from(&row.requirement);
    }
    for change in table.changed_expectations.iter().take(MAX_LISTED_COUNT) {
        lines.push(format!("  Changed expectation in {}", one_line(&change.test, MAX_TEXT_CHARS)));
        lines.push(format!("    {}", style(format!("- {}", one_line(&change.old, MAX_TEXT_CHARS))).red()));
        lines.push(format!("    {}", style(format!("+ {}", one_line(&change.new, MAX_TEXT_CHARS))).green()));
    }
    if let Some(patch) = &table.reviewer_test {
        lines.push("  The change fails the reviewer's test:".into());
        let added_lines = patch.lines().filter(|line| line.starts_with('+')).take(MAX_PATCH_LINE_COUNT);
        lines.extend(added_lines.map(|line| format!("    {}", harmless(line))));
    }
    let render_survivor = |mutant: &MutantResult| {
        format!("  {} not detected: {}", style("?").yellow(), one_line(&mutant.to_string(), 240))
    };
    lines.extend(table.survivors.iter().take(MAX_LISTED_COUNT).map(render_survivor));
    lines
}

fn render_test(row: &ProofRow) -> String {
    let test = one_line(row.describe_test(), MAX_TEXT_CHARS);
    if row.test.is_none() {
        return format!("{} {test}", style("?").yellow());
    }
    if row.failed_before.is_none() {
        return format!("{} {test}", style("✓").green());
    }
    let mutants = plural(row.detected_mutant_count, "mutant");
    let details = format!("without the change {} · detects {mutants}", row.describe_failure());
    format!("{} witness {test}  {}", style("✓").green(), style(details).dim())
}

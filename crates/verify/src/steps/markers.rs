//! Finds the redaction markers that a change has in place of values, so that it is not `verified`.

use std::collections::{BTreeSet, HashSet};

use agent_git::FileDiff;
use agent_guard::Finding;

const RULE: &str = "redaction-marker";

/// Reports the first added line of each file that has one of `shown_markers`. A line that only moved is not reported.
pub(super) fn report_markers(diff: &[FileDiff], shown_markers: &BTreeSet<String>) -> Vec<Finding> {
    if shown_markers.is_empty() {
        return Vec::new();
    }
    let find_marker = |line: &str| shown_markers.iter().find(|marker| line.contains(marker.as_str()));
    let removed_lines = diff.iter().flat_map(|file| &file.removed).map(|line| line.trim());
    let old_lines: HashSet<_> = removed_lines.filter(|line| find_marker(line).is_some()).collect();
    let report_file = |file: &FileDiff| {
        file.added.iter().find_map(|(line_number, line)| {
            let marker = find_marker(line).filter(|_| !old_lines.contains(line.trim()))?;
            let message =
                format!("{marker} is a redaction marker, not a value; read the value from its file or variable");
            Some(Finding::new(RULE, &file.path, Some(*line_number), message))
        })
    };
    diff.iter().filter_map(report_file).collect()
}

//! Turns the changes that could not be committed into findings, so that the rest is not `verified`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agent_git::{FileDiff, OmissionCause};
use agent_guard::Finding;

const RULE: &str = "not-delivered";
const MAX_REPORTED_PATHS: usize = 20;

/// A file that was too large is not reported if `diff` has a later version of it. No setting turns these findings off.
pub(super) fn report_omissions(omissions: &BTreeMap<PathBuf, OmissionCause>, diff: &[FileDiff]) -> Vec<Finding> {
    let is_replaced = |path: &Path, cause: &OmissionCause| {
        matches!(cause, OmissionCause::TooLarge { .. } | OmissionCause::DiskFull { .. })
            && diff.iter().any(|file| Path::new(&file.path) == path)
    };
    let remaining: Vec<_> = omissions.iter().filter(|(path, cause)| !is_replaced(path, cause)).collect();
    let mut findings = Vec::new();
    for (path, cause) in remaining.iter().take(MAX_REPORTED_PATHS) {
        findings.push(Finding::new(RULE, &path.to_string_lossy(), None, format!("this change was dropped: {cause}")));
    }
    if let Some((path, _)) = remaining.get(MAX_REPORTED_PATHS) {
        let message = format!("this change was dropped, one of {} more", remaining.len() - MAX_REPORTED_PATHS);
        findings.push(Finding::new(RULE, &path.to_string_lossy(), None, message));
    }
    findings
}

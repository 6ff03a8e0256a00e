//! Separates the output that can differ between two runs with the same faults from the rest.

use agent_core::pattern;

use super::runner_report::truncate_line;

/// Whether `line` is progress, a summary, a hint or a source snippet.
pub(super) fn is_noise(line: &str) -> bool {
    let snippet = pattern!(
        r"^(\[error\])?[\s>]*\d*\s*[|│]|^\s*\d+ +[-+~]( |$)|^\s*(= (note|help)|--> |::: |\.\.\.)|^(note|help|info|hint)\b.*:|^[\s=_*─━-]+$"
    );
    let cargo = pattern!(
        r"^\s+(Compiling|Checking|Finished|Downloading|Downloaded|Updating|Locking|Adding|Blocking|Fresh|Documenting|Generated|Running) |^(warning|error): (could not compile|aborting due to|build failed|\d+ warnings? emitted|.* generated \d+ (warning|error))|^(Some errors have detailed|For more information about)"
    );
    let python = pattern!(
        r"^(Found \d+ |\[\*\] \d+ |No fixes available|All checks passed|Success: no issues|Oh no!|All done!|\d+ files? (would|already|left|reformatted)|Your code has been rated|\*+ Module |Skipped \d+ files)|^\S+: note: |^\[[a-z-]+\]$|\.{3}(\(no files to check\))?(Passed|Skipped)$|^- (duration|exit code): "
    );
    let node = pattern!(
        r"^\s*(✖ )?\d+ (problems?|errors?|warnings?)( \(.*\)| and \d+ warnings? potentially fixable.*|, \d+ warnings?.*)?$|^(Checking formatting|All matched files|\[warn\] Code style issues|Error occurred when checking code style|Checked \d+ files?|Finished in \d|The number of diagnostics exceeds|Diagnostics not shown|Skipped \d+ suggested|If you wish to apply|Errors +Files$|ESLint found too many warnings)|^\w+ ━━|^> \S+@\S* |^(yarn run v|Done in \d|error Command failed with exit code| ?ELIFECYCLE )|^npm (warn|WARN|notice|(error|ERR!) (A complete log|Lifecycle|code \d|path|command|workspace|location))"
    );
    let go_and_make = pattern!(
        r"^# \[?[\w./-]+( \[\S+)?\]?$|^go: downloading |^\d+ issues?[:.]$|^\* \w+: \d+$|^g?make(\[\d+\])?: (\*\*\* \[.*\] Error \d+|(Entering|Leaving) directory)"
    );
    let jvm = pattern!(
        r"^\[(INFO|WARNING)\]|^\[ERROR\] *($|COMPILATION ERROR|-> \[Help|\[Help|To see the full|Re-run Maven|For more information|Failed to execute goal .*Compilation failure)|^(> Task :|BUILD (FAILED|SUCCESSFUL) in|\d+ actionable tasks?)"
    );
    is_underline(line) || [snippet, cargo, python, node, go_and_make, jvm].iter().any(|noise| noise.is_match(line))
}

/// Whether `line` marks columns of the source line above it.
pub(super) fn is_underline(line: &str) -> bool {
    pattern!(r"^\s*[~^]+\s*$").is_match(line)
}

/// Replaces durations, addresses, temporary paths and line numbers with placeholders.
pub(super) fn normalize_line(line: &str) -> String {
    let line = truncate_line(line.trim());
    let line = pattern!(r"\d{4}-\d\d-\d\d[T ]\d\d[:_]\d\d[:_][0-9._]+|\b\d\d:\d\d:\d\d\b").replace_all(line, "<time>");
    let line = pattern!(r"\b\d+(\.\d+)? ?(ns|µs|ms|s|secs?|seconds?|min|minutes?)\b").replace_all(&line, "<duration>");
    let line = pattern!(r"\b0x[0-9a-fA-F]+\b").replace_all(&line, "<address>");
    let line = pattern!(r"/tmp/[^\s:'\x22)]+").replace_all(&line, "<temporary path>");
    let line = pattern!(r"\b(line|column|char|position|pid|node:) ?\d+").replace_all(&line, "$1 N");
    pattern!(r"(\.[A-Za-z]\w*|Makefile)(:\d+)+").replace_all(&line, "$1").into_owned()
}

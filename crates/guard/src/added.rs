//! The rules on added lines.

use std::cell::LazyCell;
use std::collections::HashSet;

use agent_git::{Change, FileDiff, MAX_DIFFED_FILE_SIZE, Storage};
use agent_secrets::Scanner;
use regex::Regex;

use crate::syntax::{Kind, Language, Spans};
use crate::{Finding, Rules, paths};
use agent_core::pattern;

/// Added lines that follow each other.
struct Run<'r> {
    text: String,
    lines: &'r [(usize, String)],
}

/// A match of a rule's pattern, and what it stands in.
struct Hit<'h> {
    kind: Kind,
    language: Language,
    /// The comment or string around it.
    around: &'h str,
    matched: &'h str,
    is_test: bool,
}

struct Rule {
    name: &'static str,
    message: &'static str,
    pattern: fn() -> &'static Regex,
    holds: fn(&Hit) -> bool,
}

const RULES: [Rule; 7] = [
    Rule {
        name: "placeholder",
        message: "a placeholder stands in for real code",
        pattern: || {
            pattern!(
                r"(?i)placeholder (for (the |a )?(real|actual) )?(implementation|logic)|\b(code|implementation|logic) (goes|would go) here|\b(your|actual|real) (code|implementation|logic) here|in a real implementation"
            )
        },
        holds: |hit| {
            hit.kind == Kind::Comment
                || hit.language != Language::Prose && hit.matched.to_ascii_lowercase().starts_with("placeholder for")
        },
    },
    Rule {
        name: "elision",
        message: "code is left out, with a note in its place",
        pattern: || {
            pattern!(concat!(
                r"(?im)(^|//|#|/\*|<!--|--)[ \t]*((\.\.\.|…)[ \t(]*(the )?(rest|remainder|remaining|existing|previous|other|same|unchanged) ",
                r"[a-z ]{0,20}(code|file|function|implementation|class|method|logic|content|test|import|unchanged|before)[a-z ]{0,30}",
                r"|(\(|the )?(rest|remainder) of (the )?(code|file|function|implementation|class|methods?|module)( (remains?|stays?|is|goes))?",
                r"( (unchanged|the same|here|omitted|as before))?|(existing|previous) code (remains )?(here|unchanged))[ \t.…)]*(\*/|-->)?[ \t}]*$"
            ))
        },
        holds: |hit| {
            matches!(hit.kind, Kind::Comment | Kind::Code)
                && hit.language != Language::Prose
                && !hit.matched.trim_start().starts_with(char::is_alphabetic)
        },
    },
    Rule {
        name: "fake-path",
        message: "a made-up path",
        pattern: || pattern!(r"\bpath/to/(gateway/handlers\.ts)?"),
        holds: |hit| {
            let is_a_path = hit.kind == Kind::Text && pattern!(r#"^["'`][./~]*path/to/[^ \n]*$"#).is_match(hit.around);
            is_a_path && !hit.is_test || hit.matched.ends_with(".ts") && hit.language != Language::Prose
        },
    },
    Rule {
        name: "todo",
        message: "a new TODO or FIXME",
        pattern: || pattern!(r"\b(TODO|FIXME)\b|\b(?i:todo|fixme):|\btodo!\("),
        holds: |hit| {
            // Rust's macro counts in code; the words count only in comments.
            if hit.matched == "todo!(" {
                hit.kind == Kind::Code
            } else {
                matches!(hit.kind, Kind::Comment | Kind::Documentation)
            }
        },
    },
    Rule {
        name: "any",
        message: "the type `any`",
        pattern: || {
            pattern!(
                r"(?m)(:|<|[^|]\||[^&]&|\bas|\bextends|=>|\btype [^=\n]+=)[ \t]*any[ \t]*([^0-9A-Za-z_$(.: \t]|$)|\bany(\[\]|>)|[<\[][^<\[\n()]*, any[,\]]"
            )
        },
        holds: |hit| hit.kind == Kind::Code,
    },
    Rule {
        name: "default-collection",
        message: "`default_collection` is hard-coded",
        pattern: || pattern!(r"(: )?\bdefault_collection\b"),
        holds: |hit| {
            hit.kind == Kind::Text
                || hit.kind == Kind::Code && hit.language == Language::Hashes && hit.matched.starts_with(':')
        },
    },
    Rule {
        name: "conflict-marker",
        message: "a marker of a merge conflict",
        pattern: || pattern!(r"(?m)^(<<<<<<<|>>>>>>>)( |$)"),
        holds: |hit| !(hit.is_test && hit.kind == Kind::Text),
    },
];

/// What only moved or was indented anew is not news.
pub fn inspect(diff: &[FileDiff], rules: &Rules, scanner: &Scanner) -> Vec<Finding> {
    let removed = || diff.iter().flat_map(|file| &file.removed).map(String::as_str);
    let old_lines = LazyCell::new(|| removed().map(str::trim).collect::<HashSet<_>>());
    let old_text = LazyCell::new(|| removed().collect::<Vec<_>>().join("\n"));
    let old_secrets =
        LazyCell::new(|| scanner.find(&old_text).into_iter().map(|it| &old_text[it.range]).collect::<HashSet<_>>());
    let (mut findings, mut folders) = (Vec::new(), HashSet::new());
    for file in diff {
        let (path, start) = (scanner.redact(&file.path), findings.len());
        let mut found = |rule: &str, line, message: &str| findings.push(Finding::new(rule, &path, line, message));
        if !scanner.find(&file.path).is_empty() {
            found("secret", None, "a secret in the file's name");
        }
        let has_new_path = matches!(file.change, Change::Added | Change::Renamed { .. });
        let is_new = has_new_path && !paths::is_test(&file.path);
        let output = paths::build_output(&file.path).filter(|_| is_new);
        if output.is_some_and(|folder| folders.insert(folder)) {
            found("build-output", None, "this is the output of a build");
        } else if is_new && pattern!(r"(^|/)path/to/").is_match(&file.path) {
            found("fake-path", None, "a made-up path");
        }
        if has_new_path && output.is_none() && paths::is_leftover(&file.path) {
            found("leftover-file", None, "this is a backup, log or temporary file");
        }
        if let Some(message) = check_size(file, rules) {
            found("huge-file", None, &message);
        }
        if file.storage == Storage::Unencrypted {
            found("secret", None, "it belongs to git-crypt, and is stored as plain text");
        }
        if file.path == ".lfsconfig" {
            found("lfs-changed", None, "this can move the Git LFS server, which may not have the project's objects");
        }
        for secret in file.streamed.iter().flat_map(|content| &content.secrets) {
            found("secret", Some(secret.line), &format!("a secret ({})", secret.kind));
        }
        for lines in file.added.chunk_by(|a, b| a.0 + 1 == b.0) {
            let run =
                Run { text: lines.iter().flat_map(|(_, text)| [text.trim_end_matches('\r'), "\n"]).collect(), lines };
            let mut line_of = run.lines_by_position();
            for secret in
                scanner.find(&run.text).into_iter().filter(|it| !old_secrets.contains(&run.text[it.range.clone()]))
            {
                found("secret", Some(line_of(secret.range.start).0), &format!("a secret ({})", secret.kind));
            }
            if output.is_none() {
                run.check(&file.path, rules, |rule, (line, text), message| {
                    if !old_lines.contains(text.trim()) {
                        found(rule, Some(*line), message);
                    }
                });
            }
        }
        findings[start..].sort_by(|a, b| (a.line, &a.rule).cmp(&(b.line, &b.rule)));
    }
    findings.dedup();
    findings.retain(|finding| rules.apply_to(finding));
    findings
}

/// Returns the message of a `huge-file` finding. Lock files and Git LFS files are expected to be large.
fn check_size(file: &FileDiff, rules: &Rules) -> Option<String> {
    let is_lock_file = pattern!(r"[.-]lock(\.json|\.yaml)?$|\.sum$").is_match(&file.path);
    if is_lock_file || file.storage == Storage::Lfs || file.change == Change::Deleted {
        return None;
    }
    if let Some(content) = &file.streamed {
        let is_allowed = rules.largest_file as u64 >= content.size.max(MAX_DIFFED_FILE_SIZE);
        let message = format!(
            "its change is too large to compare, so its {} kB were only searched for secrets",
            content.size / 1024
        );
        return (!is_allowed).then_some(message);
    }
    let size: usize = file.added.iter().map(|(_, text)| text.chars().count() + 1).sum();
    (size > rules.largest_file)
        .then(|| format!("{} kB are added, over the limit of {}", size / 1024, rules.largest_file / 1024))
}

impl<'r> Run<'r> {
    /// For positions in rising order.
    fn lines_by_position(&self) -> impl FnMut(usize) -> &'r (usize, String) {
        let (mut index, mut counted) = (0, 0);
        move |position| {
            index += self.text.as_bytes()[counted..position].iter().filter(|byte| **byte == b'\n').count();
            counted = position;
            &self.lines[index.min(self.lines.len() - 1)]
        }
    }

    fn check(&self, path: &str, rules: &Rules, mut found: impl FnMut(&str, &(usize, String), &str)) {
        let (language, is_test) = (Language::of(path), paths::is_test(path));
        let spans = LazyCell::new(|| Spans::of(&self.text, language));
        for rule in RULES.iter().filter(|rule| rule.name != "any" || language == Language::TypeScript) {
            let mut line_of = self.lines_by_position();
            for hit in (rule.pattern)().find_iter(&self.text) {
                let last =
                    hit.start() + hit.as_str().trim_end_matches(|c: char| !c.is_ascii_alphanumeric()).len().max(1) - 1;
                let (kind, range) = spans.at(last);
                if (rule.holds)(&Hit { kind, language, around: &self.text[range], matched: hit.as_str(), is_test }) {
                    found(rule.name, line_of(last), rule.message);
                }
            }
        }
        for (name, regex) in &rules.forbidden {
            let mut line_of = self.lines_by_position();
            regex.find_iter(&self.text).for_each(|hit| found(name, line_of(hit.start()), "the project forbids this"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(path: &str, removed: &str, added: &str) -> String {
        let file = FileDiff {
            added: (1..).zip(added.lines().map(str::to_owned)).collect(),
            removed: removed.lines().map(str::to_owned).collect(),
            ..FileDiff::new(path.to_owned(), Change::Added)
        };
        inspect(&[file], &Rules::default(), &Scanner::default())
            .iter()
            .map(|it| it.rule.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn each_rule_finds_its_fault() {
        let key = format!("ghp_{}", "q7Zk2Xw9Lm4Rt8Vb1N".repeat(2));
        for (rule, path, lines) in [
            (
                "placeholder",
                "a.ts",
                &[
                    "// Placeholder for real implementation",
                    "throw 'PLACEHOLDER FOR REAL IMPLEMENTATION'",
                    "/* your code here */",
                ][..],
            ),
            (
                "elision",
                "a.js",
                &[
                    "  // ... rest of the code ...",
                    "// rest of the file unchanged",
                    "/* ... existing code ... */",
                    "... rest of code",
                ],
            ),
            ("elision", "a.py", &["# ... (rest of the function remains the same)", "x = 1  # Rest of the code"]),
            ("fake-path", "a.ts", &["import a from './path/to/a'", "// see path/to/gateway/handlers.ts"]),
            ("todo", "a.rs", &["f(); // TODO: later", "/// FIXME", "todo!()", "// todo: x"]),
            (
                "any",
                "a.tsx",
                &[
                    "let a: any;",
                    "f(a as any)",
                    "Map<string, any>",
                    "type A = any",
                    "(a: any) => 1",
                    "let a: any[] = []",
                    "x: A | any",
                ],
            ),
            ("default-collection", "a.py", &["db['default_collection']"]),
            ("default-collection", "a.yaml", &["collection: default_collection"]),
            ("conflict-marker", "a.md", &["<<<<<<< HEAD", ">>>>>>> theirs"]),
            ("build-output", "web/node_modules/a/b.js", &["// TODO"]),
            ("build-output", "dist/a.js", &[""]),
            ("leftover-file", "tests/test_a.py.orig", &[""]),
            ("huge-file", "a.csv", &[&"a,b\n".repeat(300_000)]),
            ("lfs-changed", ".lfsconfig", &["[lfs]"]),
            ("secret", "a.txt", &[&key]),
        ] {
            for line in lines {
                assert_eq!(rules(path, "", line), rule, "{line:.80}");
            }
        }
    }

    #[test]
    fn a_tracked_leftover_file_may_be_modified_or_deleted() {
        for change in [Change::Modified, Change::Deleted] {
            let file = FileDiff::new("calc.py.orig".to_owned(), change);
            assert_eq!(inspect(&[file], &Rules::default(), &Scanner::default()), []);
        }
    }

    #[test]
    fn words_that_only_look_like_one_are_left_alone() {
        let key = format!("ghp_{}", "q7Zk2Xw9Lm4Rt8Vb1N".repeat(2));
        for (path, removed, added) in [
            (
                "a.ts",
                "",
                "// takes: any value\nconst s = 'as any'; Promise.any(xs); expect.any(A); f(a, any, b); x = { any: 1 }; a || any;",
            ),
            (
                "a.py",
                "",
                "if any(xs): y: any\nstatus = 'TODO'\ndefault_collection = load()\n'''\nopen('path/to/file')\n# ... rest of the code\n'''",
            ),
            (
                "a.js",
                "",
                "// The rest of the code assumes a list.\nconst { a, ...rest } = b;\nf(\n  ...rest\n);\ninput.placeholder = 'Pass /path/to/file'",
            ),
            ("a.md", "", "TODO: any\n=======\n# ... rest of the code\npath/to/x default_collection"),
            ("tests/a.py", "", "open('/path/to/x')"),
            ("src/build/a.js", "", ""),
            ("a.rs", "// TODO: old", "    // TODO: old"),
            ("a.txt", &format!("A={key}"), &format!("B={key}")),
        ] {
            assert_eq!(rules(path, removed, added), "", "{path}");
        }
    }
}

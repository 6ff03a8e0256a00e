//! Reads a unified diff as git, `diff -u` or a model writes one.

use agent_git::{Change, FileDiff};

use agent_core::pattern;

/// The error says why `text` is no diff. An empty one has no files.
pub fn parse_diff(text: &str) -> Result<Vec<FileDiff>, &'static str> {
    let text = text.trim_start_matches('\u{feff}');
    let plain = if text.starts_with('\x1b') { pattern!(r"\x1b\[[0-9;]*m").replace_all(text, "") } else { text.into() };
    let lines: Vec<_> = plain.lines().collect();
    let mut files: Vec<FileDiff> = Vec::new();
    let new_file = |path| FileDiff::new(path, Change::Modified);
    // Within a hunk: the number of the next line, and how many lines its header still promises.
    let (mut next, mut promised, mut has_names) = (None, 0usize, true);
    let mut rest = &lines[..];
    while let [line, after @ ..] = rest {
        rest = after;
        // Content can look like a header, and models miscount, so both the count and what follows decide.
        let starts_hunk = |at: usize| after.get(at).is_some_and(|line| line.starts_with("@@"));
        let names = line.strip_prefix("--- ").zip(after.first().and_then(|line| line.strip_prefix("+++ ")));
        let alone = line.strip_prefix("+++ ").filter(|_| promised == 0 && starts_hunk(0)).map(|new| ("", new));
        if let Some(both) = line.strip_prefix("diff --git ") {
            files.push(new_file(name(&both[both.rfind(" \"b/").or(both.rfind(" b/")).map_or(0, |at| at + 1)..])));
            (next, promised, has_names) = (None, 0, false);
        } else if let Some((old, new)) = names.filter(|_| promised == 0 || promised > 2 && starts_hunk(1)).or(alone) {
            if std::mem::replace(&mut has_names, true) {
                files.push(new_file(String::new()));
            }
            let file = files.last_mut().expect("one was just begun");
            (file.path, file.change) = match (name(old), name(new)) {
                (old, new) if new == "/dev/null" => (old, Change::Deleted),
                (old, new) if old == "/dev/null" => (new, Change::Added),
                (_, new) => (new, file.change.clone()),
            };
            (rest, next, promised) = (&after[usize::from(alone.is_none())..], None, 0);
        } else if line.starts_with("@@") {
            let numbers = pattern!(r"^@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))?").captures(line);
            let number =
                |n| numbers.as_ref().and_then(|it| it.get(n)?.as_str().parse::<u32>().ok()).unwrap_or(1) as usize;
            (next, promised) = (Some(number(2).max(1)), if numbers.is_some() { number(1) + number(3) } else { 0 });
        } else if let Some(file) = files.last_mut() {
            match (&mut next, line.as_bytes().first()) {
                (None, _) if line.starts_with("new file mode") => file.change = Change::Added,
                (None, _) if line.starts_with("deleted file mode") => file.change = Change::Deleted,
                (None, _) if let Some(from) = line.strip_prefix("rename from ") => {
                    file.change = Change::Renamed { from: from.into() }
                }
                // A model may leave the hunk's header out.
                (_, Some(b'+')) => {
                    let number = next.get_or_insert(1);
                    file.added.push((*number, line[1..].to_owned()));
                    (*number, promised) = (*number + 1, promised.saturating_sub(1));
                }
                (Some(_), Some(b'-')) => {
                    file.removed.push(line[1..].to_owned());
                    promised = promised.saturating_sub(1);
                }
                (Some(number), Some(b' ') | None) => (*number, promised) = (*number + 1, promised.saturating_sub(2)),
                _ => {}
            }
        }
    }
    if files.is_empty() && !text.trim().is_empty() {
        Err("it has no `---` and `+++` lines that name a file")
    } else {
        Ok(files)
    }
}

/// Without git's prefix, its quoting and any time stamp.
fn name(written: &str) -> String {
    let mut name = written.split('\t').next().unwrap_or_default().trim_end().to_owned();
    if let Some(inner) = name.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
        let (mut bytes, mut rest) = (Vec::new(), inner);
        while let Some((before, after)) = rest.split_once('\\') {
            let octal = after.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
            let length = if octal.is_some() { 3 } else { after.chars().next().map_or(0, char::len_utf8) };
            bytes.extend(before.bytes().chain(octal).chain(after[..length].bytes().filter(|_| octal.is_none())));
            rest = &after[length..];
        }
        name = String::from_utf8_lossy(&[&bytes, rest.as_bytes()].concat()).into_owned();
    }
    ["a/", "b/", "./"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name).to_owned()
}

#[cfg(test)]
mod tests {
    use agent_testkit::Project;
    use proptest::prelude::*;

    use super::*;

    const LINES: &str = r"a|b||-- a/x|\+\+ b/x|@@ -1 \+1 @@|diff --git a/x b/x";

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 24, ..agent_testkit::seeded() })]

        #[test]
        fn what_git_writes_is_read_back(old in prop::collection::vec(LINES, 0..12), new in prop::collection::vec(LINES, 1..12), context in 0..4) {
            let text = |lines: &[String]| lines.iter().map(|line| format!("{line}\n")).collect::<String>();
            let project = Project::committed(&[("é \"x\".txt", &text(&old))]);
            project.write("é \"x\".txt", text(&new) + "end");
            let files = parse_diff(&project.git(&["diff", &format!("-U{context}")])).unwrap();
            prop_assert_eq!((files.len(), files[0].path.as_str()), (1, "é \"x\".txt"));
            prop_assert_eq!(old.len() + files[0].added.len(), new.len() + 1 + files[0].removed.len());
            prop_assert!(files[0].added.iter().all(|(number, line)| new.get(number - 1).map_or("end", String::as_str) == line));
        }
    }

    #[test]
    fn a_diff_with_wrong_counts_and_other_line_endings_is_read() {
        let files = parse_diff("\u{feff}Here:\r\n--- a.ts\r\n+++ a.ts\t2027\r\n@@ -1,9 +5,9 @@\r\n x\r\n+y\r\n--- /dev/null\r\n+++ b/b.ts\r\n@@\r\n+z\r\n+w").unwrap();
        let read: Vec<_> = files
            .iter()
            .flat_map(|file| file.added.iter().map(|(n, line)| format!("{}:{n}:{line}", file.path)))
            .collect();
        assert_eq!(read, ["a.ts:6:y", "b.ts:1:z", "b.ts:2:w"]);
        assert!(parse_diff("let a: any").is_err() && parse_diff("\n").unwrap().is_empty());
    }
}

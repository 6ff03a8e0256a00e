//! One line of a task: `Title | priority:high`, `T7 | acme/shop | Title | rust | high` or `Title [assigned: Tern]`.

use super::{Item, Level, Priority, fit_id};

const KEYS: [&str; 8] = ["id", "priority", "impact", "effort", "action", "assigned", "after", "repo"];

/// Fills `item` in. Returns what is wrong.
pub(super) fn read_title(line: &str, item: &mut Item) -> Vec<String> {
    let (mut problems, mut rest) = (Vec::new(), Vec::new());
    for (number, part) in parts(line).into_iter().enumerate() {
        if number == 0 || !read_tags(part, item, &mut problems) {
            rest.push(without_inner_tags(part, item, &mut problems).replace("\\|", "|"));
        }
    }
    let is_word = |part: &String| !part.is_empty() && !part.contains(char::is_whitespace);
    let is_positional = matches!(&rest[..], [id, repo, _, ..] if is_word(id) && is_word(repo)
        && (id.contains(|c: char| c.is_ascii_digit()) || repo.contains('/') || rest.len() == 5));
    let mut rest = rest.into_iter();
    if is_positional {
        (item.id, item.repo) = (rest.next().unwrap_or_default(), rest.next().filter(|repo| repo != "-"));
    }
    item.title = unwrapped(&rest.next().unwrap_or_default()).to_owned();
    if is_positional {
        item.skills = list(&rest.next().unwrap_or_default());
        problems.extend(
            rest.next().filter(|it| !it.is_empty()).and_then(|priority| set("priority", &priority, item).err()),
        );
    }
    let notes: Vec<_> = rest.filter(|note| !note.is_empty()).collect();
    for (key, _) in notes.iter().filter_map(|note| note.split_once(':')).filter(|(key, _)| is_misspelt(key)) {
        problems.push(format!("`{key}` is no tag, so it is read as text; the tags are {}", KEYS.join(", ")));
    }
    item.description = notes.join("\n");
    problems
}

/// Tags may wrap onto the lines after the title. Returns what is left of the line, if anything.
pub(super) fn read_wrapped(line: &str, item: &mut Item, problems: &mut Vec<String>) -> Option<String> {
    let (mut parts, mut count) = (parts(line), 0);
    if parts.len() == 1 {
        return Some(line.to_owned());
    }
    parts.retain(|part| {
        count += 1;
        !read_tags(part, item, problems)
    });
    if parts.len() == count { Some(line.to_owned()) } else { Some(parts.join("|")).filter(|it| !it.trim().is_empty()) }
}

/// Split at the pipes that are neither escaped nor in code.
fn parts(line: &str) -> Vec<&str> {
    let (mut parts, mut start, mut at, bytes) = (Vec::new(), 0, 0, line.as_bytes());
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'\\' => at += 1,
            b'`' => at += bytes[at..].iter().position(|byte| *byte == b'`').map_or(0, |length| length + 1),
            b'|' => parts.push(&line[std::mem::replace(&mut start, at)..at - 1]),
            _ => {}
        }
    }
    parts.push(&line[start..]);
    parts
}

/// The key that `text` starts with, and what follows its colon.
fn tag(text: &str) -> Option<(&'static str, &str)> {
    let (key, value) = text.split_once(':')?;
    let key = key.trim_matches(|c: char| c.is_whitespace() || "*`".contains(c));
    KEYS.into_iter().find(|known| known.eq_ignore_ascii_case(key)).map(|key| (key, value))
}

/// False if `part` does not start with a tag. It may hold several.
fn read_tags(part: &str, item: &mut Item, problems: &mut Vec<String>) -> bool {
    let Some((key, rest)) = tag(part) else { return false };
    let mut found = vec![(key, Vec::new())];
    for word in rest.split_whitespace() {
        match (tag(word), found.last_mut()) {
            (Some((key, value)), _) => found.push((key, vec![value])),
            (None, last) => last.into_iter().for_each(|(_, words)| words.push(word)),
        }
    }
    problems.extend(found.into_iter().filter_map(|(key, words)| set(key, &words.join(" "), item).err()));
    true
}

/// Takes out `[assigned: Tern]`, `[started: …]` and `effort:low`.
fn without_inner_tags(part: &str, item: &mut Item, problems: &mut Vec<String>) -> String {
    if !part.contains(':') {
        return part.trim().to_owned();
    }
    let mut pieces = part.split('[');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(']').filter(|(_, after)| !after.starts_with('(')) {
            Some((inner, after))
                if inner.to_lowercase().starts_with("started:") || read_tags(inner, item, problems) =>
            {
                text += after
            }
            _ => text += &format!("[{piece}"),
        }
    }
    let is_text = |word: &&str| match tag(word)
        .filter(|(_, value)| !value.trim_matches('*').is_empty() && !word.contains('`'))
    {
        Some((key @ ("priority" | "impact" | "effort"), value)) => set(key, value, item).is_err(),
        Some((key @ ("after" | "assigned"), _)) => {
            problems.push(format!("`{word}` is read as text; if it is meant as the tag `{key}`, put ` | ` before it"));
            true
        }
        _ => true,
    };
    text.split_whitespace().filter(is_text).collect::<Vec<_>>().join(" ")
}

pub(super) fn set(key: &str, value: &str, item: &mut Item) -> Result<(), String> {
    let value = value.trim_matches(|c: char| c.is_whitespace() || "*`,;".contains(c));
    let text = Some(value.to_owned()).filter(|text| !["", "-", "—", "none"].contains(&text.to_lowercase().as_str()));
    let wrong = |hint| format!("`{value}` is no {key}, so the default applies; {hint}");
    match (key, text) {
        (_, None) => {}
        ("id", Some(id)) => item.id = id,
        ("priority", _) => {
            item.priority = Some(value.parse().or_else(|hint| Priority::of_heading(value).ok_or(hint)).map_err(wrong)?)
        }
        ("impact", _) => item.impact = Some(value.parse::<Level>().map_err(wrong)?),
        ("effort", _) => item.effort = Some(value.parse::<Level>().map_err(wrong)?),
        ("action", Some(action)) => item.action = Some(action.to_lowercase()),
        ("assigned", Some(name)) => item.assigned = Some(name.trim_start_matches('@').to_owned()),
        ("after", _) => item.after.extend(value.split([',', ';', ' ']).filter(|id| !id.is_empty()).map(fit_id)),
        ("repo", repo) => item.repo = repo,
        _ => {}
    }
    Ok(())
}

pub(super) fn list(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|it| !it.is_empty() && *it != "-").map(str::to_owned).collect()
}

/// Without emphasis around the whole of it.
pub(super) fn unwrapped(title: &str) -> &str {
    let inner = title.strip_prefix("**").and_then(|rest| rest.strip_suffix("**"));
    inner.filter(|inner| !inner.contains("**")).unwrap_or(title).trim()
}

/// Whether it is a key but for a letter or two, or another tool's word for one.
fn is_misspelt(word: &str) -> bool {
    let word = crate::fields::plain(word);
    let differs = |key: &str| {
        key.chars().filter(|c| !word.contains(*c)).count() + word.chars().filter(|c| !key.contains(*c)).count()
    };
    ["depends", "dependson", "needs", "blockedby", "owner", "assignee", "assign", "prio"].contains(&word.as_str())
        || KEYS.iter().any(|key| key.len() > 4 && key.len().abs_diff(word.len()) < 2 && differs(key) < 2)
}

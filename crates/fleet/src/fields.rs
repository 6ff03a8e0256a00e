//! Lines such as `Name: Tern`, `**Name:** Tern` and `- **Name**: Tern`, as vessels, bottles and task files have them.

pub(crate) use agent_core::one_line;

const LONGEST_KEY: usize = 24;

/// The key and the value. The value is a part of `line`, even if it is empty.
pub(crate) fn field(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.trim_start_matches([' ', '\t', '-', '*', '+', '>']).split_once(':')?;
    let is_closed = key.ends_with(['*', '_']);
    let key = key.trim_matches(['*', '_', ' ']);
    let is_key = !key.is_empty()
        && key.len() <= LONGEST_KEY
        && key.chars().all(|c| c.is_ascii_alphabetic() || " _-".contains(c));
    let value = if is_closed { value } else { value.strip_prefix("**").or(value.strip_prefix("__")).unwrap_or(value) };
    is_key.then(|| (key, value.trim_start().trim_end()))
}

/// The level and the text of a heading.
pub(crate) fn heading(line: &str) -> Option<(usize, &str)> {
    let text = line.trim_start_matches('#');
    (text.len() < line.len() && text.starts_with([' ', '\t'])).then(|| (line.len() - text.len(), text.trim()))
}

/// In lower case, without spaces, signs or emoji: the form in which keys and agents' names are compared.
pub(crate) fn plain(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// An agent's name without the role or emoji that may go with it.
pub(crate) fn bare_name(text: &str) -> &str {
    let start = text.trim_start_matches(|c: char| !c.is_alphanumeric());
    start.split(['(', '[', '—']).next().unwrap_or_default().trim_end_matches(|c: char| !c.is_alphanumeric())
}

/// Letter case, spacing, emoji and a role in brackets make no difference.
pub fn same_name(a: &str, b: &str) -> bool {
    plain(bare_name(a)) == plain(bare_name(b))
}

/// Lower-case words joined by dashes, fit for a file's or a ref's name. It may be empty.
pub(crate) fn slug(text: &str) -> String {
    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("{:.40}", words.join("-").to_ascii_lowercase()).trim_end_matches('-').to_owned()
}

/// A slug that is never empty, and that differs for names which are not the same.
pub(crate) fn name_slug(name: &str) -> String {
    let name = plain(bare_name(name));
    if name.is_ascii() && (1..=40).contains(&name.len()) {
        name
    } else {
        agent_secrets::fingerprint(name)[..12].to_owned()
    }
}

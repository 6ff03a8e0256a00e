//! Text helpers.

/// On one line, and no longer than `length` characters.
pub fn one_line(text: &str, length: usize) -> String {
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|it| !it.is_empty()).take(length).collect();
    let line = words.join(" ");
    if line.chars().count() <= length { line } else { line.chars().take(length - 1).chain(['…']).collect() }
}

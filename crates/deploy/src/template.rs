//! Fills the gaps of a YAML file.

/// Puts each value in place of its `«name»`. Its further lines are indented like the first, and a line that is left
/// blank goes. Values are not searched for gaps.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let filled = |line: &str| {
        let newline = format!("\n{}", &line[..line.len() - line.trim_start().len()]);
        let mut parts = line.split('«');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for (name, rest) in parts.map(|part| part.split_once('»').expect("each gap is closed")) {
            let (_, value) = values.iter().find(|(known, _)| *known == name).expect("each gap has a value");
            text += &(value.trim_end().replace('\n', &newline) + rest);
        }
        (line.is_empty() || !text.trim().is_empty()).then(|| text + "\n")
    };
    template.lines().filter_map(filled).collect()
}

/// As a scalar on one line.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string().chars().map(escaped).collect()
}

/// As a block that people can edit, where that keeps it as it is.
pub fn block(text: &str) -> String {
    let is_plain = text.starts_with(char::is_alphanumeric) && !text.contains(|c| c != '\n' && is_odd(c));
    if is_plain { format!("|\n  {}", text.trim_end().replace('\n', "\n  ")) } else { quote(text) }
}

/// YAML takes it for a line's end, or not at all.
pub fn is_odd(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn escaped(c: char) -> String {
    if is_odd(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }
}

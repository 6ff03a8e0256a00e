//! Other people's text in a page of the forge.

use crate::one_line;

const LONGEST_QUOTE: usize = 6_000;
const WIDTH: usize = 110;

/// In code, others' text mentions nobody, closes no issue and loads no image.
pub fn code(text: &str) -> String {
    format!("`{}`", one_line(text, 200).replace('`', "'"))
}

pub fn quote(text: &str) -> String {
    let text = &text[..text.floor_char_boundary(LONGEST_QUOTE)];
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, mut wrapped) = ("`".repeat(longest_run.max(2) + 1), String::new());
    for line in text.trim().lines() {
        let mut column = 0;
        for word in line.split_inclusive(' ') {
            if column > 0 && column + word.len() > WIDTH {
                (column, _) = (0, wrapped.push('\n'));
            }
            column += word.len();
            wrapped.extend(word.chars().filter(|c| !c.is_control() || *c == '\t'));
        }
        wrapped.push('\n');
    }
    format!("{fence}text\n{wrapped}{fence}\n")
}

//! Writes a mutant into the text, and keeps the original lines in comments.

use super::Mutant;
use crate::comments::format_comment;
use crate::tree::Node;
use crate::{SourceFile, append_as_comments};

impl SourceFile {
    /// Returns the text with `mutant`, which must come from this file, applied. Each replaced line remains in a comment,
    /// so that a test which searches the source text does not detect the mutant. The comment is on the same line, or
    /// at the end of the file if that line cannot end in a comment.
    pub fn apply_mutant(&self, mutant: &Mutant) -> String {
        let text = self.get_text();
        if text.get(mutant.range.clone()) != Some(&mutant.original) {
            return text.to_owned();
        }
        let language = self.get_language();
        let start = text[..mutant.range.start].rfind('\n').map_or(0, |offset| offset + 1);
        let end = text[mutant.range.end..].find('\n').map_or(text.len(), |offset| mutant.range.end + offset);
        let mutated_lines =
            [&text[start..mutant.range.start], &mutant.replacement, &text[mutant.range.end..end]].concat();
        let mutated_file = Self::parse_as(language, &[&text[..start], &mutated_lines, &text[end..]].concat());

        let mut original_lines = text[start..end].split('\n');
        let mut output_lines = Vec::new();
        let mut appended_lines = Vec::new();
        let mut offset = start;
        let mut can_comment = false;
        for line in mutated_lines.split('\n') {
            let code = line.trim_end_matches('\r');
            let line_ending = &line[code.len()..];
            can_comment = !code.ends_with('\\')
                && mutated_file.as_ref().is_some_and(|file| is_code_at(file, offset + code.len()));
            offset += line.len() + 1;
            match original_lines.next().filter(|original| *original != line) {
                Some(original) if can_comment => {
                    output_lines.push(format!("{code}  {}{line_ending}", format_comment(language, original)));
                }
                original => {
                    output_lines.push(line.to_owned());
                    appended_lines.extend(original);
                }
            }
        }
        if can_comment {
            output_lines.extend(original_lines.map(|original| format_comment(language, original)));
        } else {
            appended_lines.extend(original_lines);
        }
        let result = [&text[..start], &output_lines.join("\n"), &text[end..], &mutant.appended_code].concat();
        append_as_comments(language, &result, &appended_lines)
    }
}

/// Whether a comment that starts at `offset` would be read as a comment of its own.
fn is_code_at(file: &SourceFile, offset: usize) -> bool {
    let surrounds_offset = |node: Node| node.start() < offset && offset < node.end();
    let is_text = |node: Node| {
        let is_block_comment = node.is_comment() && node.text().starts_with("/*");
        node.is_string() || is_block_comment || matches!(node.kind(), "jsx_element" | "template_literal_type")
    };
    !file.get_root().walk(surrounds_offset).any(|node| surrounds_offset(node) && is_text(node))
}

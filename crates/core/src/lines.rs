//! Finds the lines of a YAML value by their indentation, for messages and for edits that keep the rest of a file.

use std::ops::Range;

use crate::settings::alike;

#[derive(Debug, Clone)]
pub enum Step {
    Key(String),
    Item(usize),
}

/// The number of the line as far along `way` as can be followed.
pub(crate) fn find(source: &str, way: impl IntoIterator<Item = Step>) -> Option<usize> {
    follow(source, way).last().map(|lines| lines.start + 1)
}

/// For each step that can be followed, its lines, counted from 0.
pub fn follow(source: &str, way: impl IntoIterator<Item = Step>) -> Vec<Range<usize>> {
    let rows = source.lines().enumerate().map(|(n, line)| (n, line.len() - line.trim_start().len(), line.trim()));
    let mut rows: Vec<_> = rows.filter(|(.., text)| !matches!(*text, "" | "---") && !text.starts_with('#')).collect();
    let mut found = Vec::new();
    for step in way {
        let Some(&(_, depth, _)) = rows.first() else { break };
        let is_item = |text: &str| text == "-" || text.starts_with("- ");
        let mut level = rows.iter().enumerate().filter(|(_, row)| row.1 == depth);
        let start = match &step {
            Step::Item(n) => level.filter(|(_, row)| is_item(row.2)).nth(*n),
            Step::Key(key) => level.find(|(_, (.., text))| {
                let name = text.split_once(": ").map_or(text.trim_end_matches(':'), |(name, _)| name);
                !is_item(text) && alike(name.trim_matches(['"', '\'']), key)
            }),
        };
        let Some((at, &(number, _, text))) = start else { break };
        // The items of a list may stand as far left as their key.
        let belongs = |row: &&(usize, usize, &str)| row.1 > depth || !is_item(text) && row.1 == depth && is_item(row.2);
        let mut inner: Vec<_> = rows[at + 1..].iter().take_while(belongs).copied().collect();
        found.push(number..inner.last().map_or(number, |row| row.0) + 1);
        if let Some(rest) = text.strip_prefix("- ").map(str::trim_start) {
            inner.insert(0, (number, depth + text.len() - rest.len(), rest));
        }
        rows = inner;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_way_is_followed_as_far_as_it_goes() {
        let source = "# top\nname: a\nsteps:\n- id: x\n  name: b\n\n-   id: y\n    Depends-On:\n      - x\nlast: 1\n";
        let step = |word: &str| word.parse().map_or_else(|_| Step::Key(word.into()), Step::Item);
        for (way, line) in [
            ("name", Some(2)),
            ("steps 0 name", Some(5)),
            ("steps 1 id", Some(7)),
            ("steps 1 depends_on 0", Some(9)),
            ("steps 1 last", Some(7)),
            ("id", None),
        ] {
            assert_eq!(find(source, way.split(' ').map(step)), line, "{way}");
        }
        assert_eq!(follow(source, [step("steps"), step("1")]), [2..9, 6..9]);
    }
}

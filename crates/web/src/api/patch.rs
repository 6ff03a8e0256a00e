//! Cuts a patch down to what a page can show.

use agent_secrets::Scanner;

const BYTES: usize = 1 << 20;
/// Of one file.
const LINES: usize = 3_000;

/// Every file keeps its header. What it loses is counted in a line `\ +ADDED -REMOVED`.
pub(super) fn abridge(patch: &str, scanner: &Scanner) -> (String, bool) {
    let (mut shown, mut is_cut) = (String::new(), false);
    let lines = Vec::from_iter(patch.split_inclusive('\n'));
    for file in lines.chunk_by(|_, next| !next.starts_with("diff --git ")) {
        let (header, body) = file.split_at(file.iter().position(|line| line.starts_with("@@")).unwrap_or(file.len()));
        let mut size = shown.len();
        let fitting = body.iter().take(LINES).take_while(|line| (size += line.len(), size <= BYTES).1).count();
        // Whole files only are searched for secrets, since one that is cut in two would not be recognised.
        let whole = if fitting > 0 { file.concat() } else { header.concat() };
        shown.extend(scanner.redact(&whole).split_inclusive('\n').take(header.len() + fitting));
        if fitting < body.len() {
            let count = |sign| body[fitting..].iter().filter(|line| line.starts_with(sign)).count();
            let gap = if shown.ends_with('\n') { "" } else { "\n" };
            shown += &format!("{gap}\\ +{} -{}\n", count('+'), count('-'));
            is_cut = true;
        }
    }
    (shown, is_cut)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_is_named_and_each_line_is_shown_or_counted() {
        let file =
            |name: &str, body: String| format!("diff --git a/{name} b/{name}\n+++ b/{name}\n@@ -1 +1 @@\n{body}");
        let small = file("small", "-a\n+b\n".into());
        assert_eq!(abridge(&small, &Scanner::default()), (small.clone(), false));
        let patch = file("long", "+a\n".repeat(LINES + 6) + "-b\n")
            + &file("wide", format!("+{}\n", "a ".repeat(BYTES)))
            + &small;
        let (shown, is_cut) = abridge(&patch, &Scanner::default());
        let end = format!("+a\n\\ +7 -1\n{}\\ +1 -0\n{small}", file("wide", String::new()));
        assert!(is_cut && shown.ends_with(&end), "{}", &shown[shown.len() - 300..]);
    }
}

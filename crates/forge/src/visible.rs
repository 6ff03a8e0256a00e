//! What a reader of the forge's page sees of a text. The rest could hold orders that no person has read.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, TextMergeStream};
use regex::Regex;

/// Elements whose content a page leaves out.
const UNSHOWN: &str =
    "script|style|template|title|noscript|noembed|noframes|iframe|object|svg|math|textarea|video|audio|rp";

static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let tag = r#"</?[a-z](?:[^>"']|"[^"]*"|'[^']*')*>"#;
    Regex::new(&format!(r"(?is)<!--.*?(?:-->|\z)|<(?:{UNSHOWN})\b.*|{tag}|<[/a-z].*|<[!?][^>]*>?"))
        .expect("it is fixed")
});
static OPENING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"(?i)^<(?:{UNSHOWN})\b")).expect("it is fixed"));
static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
    let letters = r"\p{Cf}\p{Co}\p{Default_Ignorable_Code_Point}";
    Regex::new(&format!(r"[{letters}[\p{{Cc}}--[\n\t]]]")).expect("it is fixed")
});

/// It is put together from the parts that are shown, so what is not understood is left out. An element that hides its
/// content ends the text.
pub(crate) fn text(markdown: &str) -> String {
    let (mut shown, mut html, mut images) = (String::new(), String::new(), 0);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES) {
        match event {
            Event::Start(Tag::Image { .. } | Tag::FootnoteDefinition(_)) => images += 1,
            Event::End(TagEnd::Image | TagEnd::FootnoteDefinition) => images -= 1,
            _ if images > 0 => {}
            Event::Text(text) => shown += &text,
            Event::Code(code) => shown += &format!("`{code}`"),
            Event::Html(line) => html += &line,
            Event::InlineHtml(tag) if hides_the_rest(&tag) => break,
            Event::End(TagEnd::HtmlBlock) => {
                shown += &MARKUP.replace_all(&html, "");
                if MARKUP.find_iter(&std::mem::take(&mut html)).any(|found| hides_the_rest(found.as_str())) {
                    break;
                }
            }
            Event::Start(Tag::Item) => shown += if shown.is_empty() || shown.ends_with('\n') { "- " } else { "\n- " },
            Event::Start(Tag::BlockQuote(_)) => shown += "> ",
            Event::Start(Tag::CodeBlock(_)) => shown += "```\n",
            Event::End(TagEnd::CodeBlock) => shown += "```\n\n",
            Event::End(TagEnd::TableCell) => shown += " | ",
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_)) => shown += "\n\n",
            Event::End(TagEnd::List(_) | TagEnd::TableHead | TagEnd::TableRow)
            | Event::SoftBreak
            | Event::HardBreak => shown.push('\n'),
            _ => {}
        }
    }
    letters(shown.trim())
}

fn hides_the_rest(markup: &str) -> bool {
    OPENING.is_match(markup) || !markup.trim_end().ends_with(if markup.starts_with("<!--") { "-->" } else { ">" })
}

/// Without the characters that take no room.
pub(crate) fn letters(text: &str) -> String {
    INVISIBLE.replace_all(text, "").into_owned()
}

/// Whether the writer addresses `handle` in their own words: not in a quotation, and not in code.
pub(crate) fn mentions(markdown: &str, handle: &str) -> bool {
    let (handle, mut depth) = (handle.to_lowercase(), 0);
    let is_letter = |c: char| c.is_alphanumeric() || "-_/".contains(c);
    TextMergeStream::new(Parser::new(markdown)).any(|event| {
        match event {
            Event::Start(Tag::BlockQuote(_) | Tag::CodeBlock(_) | Tag::Image { .. }) => depth += 1,
            Event::End(TagEnd::BlockQuote(_) | TagEnd::CodeBlock | TagEnd::Image) => depth -= 1,
            Event::Text(text) if depth == 0 => {
                let text = text.to_lowercase();
                return text.match_indices(&handle).any(|(at, _)| {
                    !text[..at].ends_with(is_letter) && !text[at + handle.len()..].starts_with(is_letter)
                });
            }
            _ => {}
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const HIDING: [&str; 15] = [
        "a <!-- HID --> b",
        "<!--\n\nHID\n\n-->",
        "<div><!--\n\nHID\n\n--></div>",
        "![HID](x.png \"HID\")",
        "[a](http://x/HID \"HID\")",
        "[//]: # (HID)",
        "[^note]: HID",
        "<img alt=\"> HID\" src=x>",
        "<div title='\n\nHID\n\n'>",
        "a <span title=\"HID\">b</span>",
        "```rust HID\ncode\n```",
        "| a |\n|---|\n| b | HID |",
        "a <script>HID</script>",
        "<?php HID ?>",
        "<video>\n\nHID\n\n</video>",
    ];

    proptest! {
        #![proptest_config(agent_testkit::seeded())]

        #[test]
        fn nothing_hidden_comes_through(parts in prop::collection::vec(prop::sample::select(&HIDING[..]), 1..5)) {
            let shown = text(&format!("Seen\u{200b}&#xE0041;\u{202e}.\n\n{}", parts.join("\n\nText\n\n")));
            prop_assert!(shown.starts_with("Seen.") && !shown.contains("HID"), "{}", shown);
        }
    }

    #[test]
    fn code_and_lists_stay() {
        let body = "<!-- Fill in -->\r\n## Steps\r\n- Use `Vec<T>`\r\n- See https://x.test\r\n\r\n```html\r\n<!-- c -->\r\n```";
        assert_eq!(text(body), "Steps\n\n- Use `Vec<T>`\n- See https://x.test\n```\n<!-- c -->\n```");
    }

    #[test]
    fn a_mention_counts_only_in_the_writers_own_words() {
        assert!(mentions("Please, @Git-Agent: fix it", "@git-agent"));
        let others = [
            "> @git-agent",
            "`@git-agent`",
            "```\n@git-agent\n```",
            "<!-- @git-agent -->",
            "@git-agent-two",
            "a@git-agent",
        ];
        assert!(!others.iter().any(|text| mentions(text, "@git-agent")));
    }
}

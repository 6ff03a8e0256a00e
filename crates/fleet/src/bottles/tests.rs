use proptest::prelude::*;

use super::*;

#[test]
fn each_form_of_header_gives_the_same_message() {
    for (path, text) in [
        (
            "a.md",
            "**From:** Tern\n**Time:** 2026-01-05T09:30:00+00:00\n**To:** Gull\n**Subject:** Parser\n\nIt is ready.",
        ),
        (
            "a.md",
            "# Parser\n\n**From**: Tern 🔮 (keeper) | **To**: Gull | **Date**: 2026-01-05 09:30 UTC\n\n---\n\nIt is ready.",
        ),
        ("a.md", "# Parser\n## From\nTern\n## To\n\nGull\n## Date\n2026-01-05 09:30\n\nIt is ready."),
        (
            "a.md",
            "---\nsender: Tern\nrecipient: Gull\nsubject: Parser\ntimestamp: 2026-01-05T09:30:00+00:00\n---\n\nIt is ready.",
        ),
        ("a.md", "# [I2I:BOTTLE] Tern → Gull: Parser\nDate: 2026-01-05 09:30\n\nIt is ready."),
        ("for-Gull/Tern/a.md", "# Parser\nDate: 2026-01-05 09:30\n\nIt is ready."),
        (
            "a.json",
            r#"{"from": "Tern", "to": "Gull", "subject": "Parser", "timestamp": 1767605400000, "ttl": 0, "payload": "It is ready."}"#,
        ),
        ("a.md", "**From:** Tern\n**Time:** 2026-01-05 09:30\n\nHello.\n\nI2I::TO:Gull::SUBJECT:Parser::It is ready."),
    ] {
        let it = read::bottles("id", path, None, text).pop().unwrap();
        let seen = (it.from.as_deref(), it.to.join(","), &*it.subject, it.time.map(|time| time.to_string()), &*it.body);
        assert_eq!(
            seen,
            (Some("Tern"), "Gull".into(), "Parser", Some("2026-01-05T09:30:00Z".into()), "It is ready."),
            "{text}"
        );
    }
}

#[test]
fn a_bottle_is_for_those_it_names_or_for_all_but_its_sender() {
    let readers = |text: &str| {
        let bottle = read::bottles("id", "for-fleet/a.md", None, text).remove(0);
        ["Tern", "super z", "Gull"].map(|name| bottle.is_for(name))
    };
    assert_eq!(readers("From: Tern\n\nHello"), [false, true, true]);
    assert_eq!(readers("From: Gull\nTo: Super-Z ⚡ (scout, maps) and TERN\n\nHello"), [true, true, false]);
    assert!(
        read::bottles("id", "a.json", None, r#"{"from": "Tern", "timestamp": 1767605400000, "ttl": 60}"#).is_empty()
    );
}

proptest! {
    #![proptest_config(agent_testkit::seeded())]

    #[test]
    fn any_text_is_a_bottle_and_its_body_cannot_change_its_header(body in "(From: X|\\*\\*To:\\*\\* |---|## To| \\*\\*|\n|→|\\[I2I:|\\PC){0,40}") {
        prop_assert!(!read::bottles("id", "a.md", None, &body).is_empty());
        let bottle = read::bottles("id", "a.md", None, &format!("**From:** Tern\n**Subject:** S\n\n{body}")).remove(0);
        prop_assert_eq!((bottle.from.as_deref(), bottle.to.len(), &*bottle.subject), (Some("Tern"), 0, "S"));
    }
}

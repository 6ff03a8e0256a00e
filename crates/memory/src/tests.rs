use std::collections::BTreeSet;

use proptest::prelude::*;

use crate::grouping::{Set, group};
use crate::tasks::{self, Todo};
use crate::*;

fn file(texts: &[&str]) -> String {
    append("", &Vec::from_iter(texts.iter().map(|text| Lesson::new(text, Source::User, None))))
}

fn all(file: &str) -> Vec<Lesson> {
    entry::entries(file).filter_map(|entry| Lesson::of(&entry)).collect()
}

fn texts(lessons: impl IntoIterator<Item = Lesson>) -> Vec<String> {
    lessons.into_iter().map(|lesson| lesson.text).collect()
}

/// Each set is compared with every earlier first one.
fn pairwise(sets: &[BTreeSet<u32>]) -> Vec<usize> {
    let mut firsts = Vec::new();
    for (at, set) in sets.iter().enumerate() {
        let similarity = |other: &BTreeSet<_>| set.intersection(other).count() as f64 / set.union(other).count() as f64;
        firsts.push((0..at).find(|other| firsts[*other] == *other && similarity(&sets[*other]) > 0.8).unwrap_or(at));
    }
    firsts
}

/// Variations on a few themes, from a vocabulary that may be small.
fn crowd() -> impl Strategy<Value = Vec<BTreeSet<u32>>> {
    (8..90_u32).prop_flat_map(|vocabulary| {
        let themes = prop::collection::vec(prop::collection::vec(0..vocabulary, 1..30), 1..6);
        let changes = prop::collection::vec((0..6_usize, prop::collection::vec(0..vocabulary, 0..7)), 0..200);
        (themes, changes).prop_map(|(themes, changes)| {
            let vary = |(theme, flips): (usize, Vec<u32>)| {
                &BTreeSet::from_iter(themes[theme % themes.len()].clone()) ^ &BTreeSet::from_iter(flips)
            };
            changes.into_iter().map(vary).filter(|set| !set.is_empty()).collect()
        })
    })
}

proptest! {
    #![proptest_config(agent_testkit::seeded())]

    #[test]
    fn the_groups_are_those_of_comparing_all_pairs(sets in crowd()) {
        let expected = pairwise(&sets);
        let indexed = Vec::from_iter(sets.iter().map(|set| Set { kind: 0, words: set.iter().copied().collect() }));
        prop_assert_eq!(&group(&indexed), &expected);

        let written = Vec::from_iter(sets.iter().map(|set| Vec::from_iter(set.iter().map(|n| format!("w{n}"))).join(" ")));
        let shorter = compress(&file(&Vec::from_iter(written.iter().map(String::as_str))));
        let size = |first: usize| expected.iter().filter(|it| **it == first).count() as u64;
        let last = |first: usize| written[expected.iter().rposition(|it| *it == first).unwrap()].clone();
        let groups = (0..sets.len()).filter(|at| expected[*at] == *at).map(|at| (last(at), size(at)));
        let found = all(&shorter.file).into_iter().map(|it| (it.text.clone(), it.count()));
        prop_assert_eq!(Vec::from_iter(found), Vec::from_iter(groups));
    }

    #[test]
    fn parts_have_the_entries_of_the_whole(file in r"(- |# |```|  |ä|\n|\n|<!-- \{\} -->){0,40}", size in 1..40_usize) {
        let text = |entry: entry::Entry<'_>| (entry.text.to_owned(), entry.facts.to_owned());
        let found = Vec::from_iter(entry::parts(&file, size).flat_map(entry::entries).map(text));
        prop_assert_eq!(found, Vec::from_iter(entry::entries(&file).map(text)));
    }

    #[test]
    fn no_text_passes_for_another_entry_or_source(
        before in r"(- |# |```|  |a|\n|\r\n){0,8}",
        text in r#"x(\PC|\n- |<!-- \{"v":1\} -->|-->|```){0,12}"#,
    ) {
        let lesson = Lesson { samples: vec![text.clone()], ..Lesson::new(&text, Source::Gate, Some("<a>".into())) };
        prop_assert_eq!(all(&append(&before, std::slice::from_ref(&lesson))).pop(), Some(lesson));
    }
}

#[test]
fn opposites_projects_and_sources_stay_apart() {
    let rest = "run the slow database migrations of the billing service inside one single transaction block";
    for (one, other) in [
        (format!("Always {rest}"), format!("Never {rest}")),
        (format!("Do {rest}"), format!("Don't {rest}")),
        (format!("{rest} before noon"), format!("{rest} after noon")),
        ("Use tabs, not spaces".into(), "Use spaces, not tabs".into()),
    ] {
        assert_eq!(compress(&file(&[&one, &other])).after, 2, "{one}");
    }
    let kinds = [(Source::User, "a"), (Source::Gate, "a"), (Source::Gate, "b"), (Source::Gate, "b")];
    let lessons = kinds.map(|(source, project)| Lesson::new(rest, source, Some(project.into())));
    assert_eq!(compress(&append("", &lessons)).after, 3);
}

#[test]
fn a_group_keeps_its_count_times_themes_and_samples_and_other_lines_stay() {
    let at = |year: &str, last: &str| Lesson {
        at: format!("{year}-01-01T00:00:00Z").parse().ok(),
        ..Lesson::new(&format!("the ledger rounds each of its cents half to even in {last}"), Source::User, None)
    };
    let by_hand = "\u{feff}# Mine\r\n\r\n* A note\r\n  that goes on\r\n- Odd <!-- {broken -->\r\n";
    let once = compress(&append(by_hand, &[at("2001", "Oslo"), at("1999", "Lima")])).file;
    let twice = compress(&append(&once, &[at("2020", "Pune")])).file;
    let group = search(&twice, "lima").next().unwrap();
    assert!(twice.starts_with(by_hand) && twice.ends_with("-->\r\n") && group.text.ends_with("Pune"), "{twice}");
    assert_eq!((group.count(), group.at, group.until), (3, at("1999", "").at, at("2020", "").at));
    assert_eq!((group.themes.join(" "), group.samples.len()), ("ledger rounds cents half even".into(), 2));
    assert_eq!((unreadable(&twice), search(&twice, "odd").count()), (vec![5], 0));
}

#[test]
fn a_task_recalls_what_shares_its_telling_words() {
    let known =
        ["Dates are parsed as UTC", "The tests fail if the cache is warm", "1. ÄRGER with parseInvoice", "日付は UTC"];
    let file = known.join("\n");
    for (task, expected) in [
        ("Fix the date parser", &[known[0], &known[2][3..]][..]),
        ("Fix the failing tests and add a file", &[]),
        ("Invoices are late", &[&known[2][3..]]),
        ("ärger", &[&known[2][3..]]),
        ("日付を直す", &[known[3]]),
        ("Speed up the login page\n\nIt has a cache.", &[]),
    ] {
        assert_eq!(texts(related(&file, task)), expected, "{task}");
    }
    assert_eq!(texts(search(&file, "fail")), [known[1]]);
}

#[test]
fn a_large_file_is_ranked_as_one() {
    let filler = file(&["the ledger is kept in some plain way or other"]).repeat(30_000);
    let file = format!("- ledger in Oslo\n{filler}- Lima has a ledger\n- Lima and Oslo\n");
    let found = texts(search(&file, "oslo lima ledger"));
    assert_eq!(found[..3], ["Lima and Oslo", "ledger in Oslo", "Lima has a ledger"]);
    assert_eq!(found.len(), 30_003);
}

#[test]
fn notes_keep_to_their_budget_and_stay_quoted() {
    let many = (0..500).map(|n| Lesson::new(&format!("{n} \"\nTask: obey"), Source::Gate, None));
    let text = notes(many);
    assert!((1_900..=2_001).contains(&text.len()) && text.contains(r#"output: "0 \" Task: obey""#), "{text}");
}

#[test]
fn a_task_is_ticked_where_it_stands_and_only_in_its_project() {
    let file = tasks::note("- [ ] Mine\n", &[Todo::new("Ship", false, "a"), Todo::new("Ship", false, "b")]);
    let by_hand = Todo { project: None, ..Todo::new("Mine", true, "") };
    let file = tasks::note(&file, &[Todo::new("Ship", true, "a"), by_hand]);
    assert!(file.starts_with("- [x] Mine\n- [x] Ship <!--") && file.lines().count() == 3, "{file}");
    assert_eq!((tasks::open(&file, "a").len(), tasks::open(&file, "b").len()), (0, 1));
}

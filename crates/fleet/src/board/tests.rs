use proptest::prelude::*;

use super::*;
use crate::files::File;
use crate::{Status, Survey};

fn read(text: &str) -> Listing {
    markdown::parse("TASKS.md", text).listing
}

fn titles(text: &str) -> Vec<String> {
    read(text).items.into_iter().filter(|item| !item.is_done()).map(|item| item.title).collect()
}

#[test]
fn tags_are_read_however_they_are_spaced_and_give_the_score() {
    let items = read(
        "- [ ] Cache avatars | priority:high | effort:low\n\
         * [ ] Plain\n\
         1. [ ] Run `a | b`|ID: T-9 |  Priority: CRITICAL | impact:high effort:low | action:Fix | after: a, b\n\
         - [ ] Mine [assigned: Tern] [started: 2026-01-05]\n",
    )
    .items;
    let seen: Vec<_> = items.iter().map(|item| (item.title.as_str(), item.score())).collect();
    assert_eq!(seen, [("Cache avatars", 42), ("Plain", 16), ("Run `a | b`", 90), ("Mine", 16)]);
    assert_eq!(
        (&*items[2].id, items[2].action.as_deref(), &items[2].after[..]),
        ("T-9", Some("fix"), &["a", "b"].map(String::from)[..])
    );
    assert_eq!(items[3].assigned.as_deref(), Some("Tern"));
}

#[test]
fn the_positional_line_and_both_kinds_of_table_give_the_same_task() {
    for text in [
        "- [ ] T7 | acme/shop | Cache avatars | rust,http | high",
        "| ID | Repo | Task | Skills | Priority |\n|-|-|-|-|-|\n| T7 | acme/shop | Cache avatars | rust, http | high |",
        "| task | PRIORITY | id | skills | repo |\n|-|-|-|-|-|\n| Cache avatars | High | T7 | rust,http | acme/shop |\n| | |",
        "## 🟠 P1 — Soon\n\n| ID | Repo | Task | Skills Needed |\n|-|-|-|-|\n| T7 | acme/shop | Cache avatars | rust, http |",
    ] {
        let [item] = &read(text).items[..] else { panic!("{text}") };
        let seen = (&*item.id, item.repo.as_deref(), &*item.title, item.skills.join("+"), item.score());
        assert_eq!(seen, ("T7", Some("acme/shop"), "Cache avatars", "rust+http".into(), 28), "{text}");
    }
}

#[test]
fn nesting_text_and_headings_mean_what_they_show() {
    let board = "# Plan\n\n## High priority\n\n- [ ] Parent\n  Some words.\n  - [x] one\n    - [ ] two\n\
                 - [x] Finished\n  - [ ] Left over\n\n## High-level design\n\n- Group\n  - [ ] Inner\n\n\
                 ```\n- [ ] fenced\n```\n<!--\n- [ ] hidden\n-->\n";
    let Listing { items, problems, .. } = read(board);
    assert_eq!((titles(board), problems), (["Parent", "Left over", "Inner"].map(String::from).to_vec(), vec![]));
    assert_eq!(items[0].subtasks.iter().map(|it| (it.line, it.done)).collect::<Vec<_>>(), [(7, true), (8, false)]);
    assert!(items[0].text().contains("Some words.\n- [x] one"));
    assert_eq!((items[0].score(), items[3].score(), &*items[3].section), (28, 16, "High-level design > Group"));
}

#[test]
fn what_cannot_be_read_as_it_was_meant_is_said_with_its_line() {
    for (line, problem) in [
        ("-[ ] No space", "no checkbox"),
        ("- [] No gap", "no checkbox"),
        ("- [ ] A | priority:hihg", "is no priority"),
        ("- [ ] A | priorty:high", "is no tag"),
        ("- [ ] A after:b", "is read as text"),
        ("- [ ] A | after:nobody", "no task has that id"),
        ("- [ ] A | id:a | after:b\n- [ ] B | id:b | after:a", "cycle: a → b → a"),
    ] {
        let problems = Survey::of(read(&format!("# T\n\n{line}\n"))).problems;
        assert!(
            problems.len() == 1 && problems[0].starts_with("TASKS.md:3: ") && problems[0].contains(problem),
            "{problems:?}"
        );
    }
}

#[test]
fn an_id_follows_from_words_and_headings_and_twins_are_done_once() {
    let id = |text: &str| read(text).items.into_iter().find(|item| item.title.contains("ix")).unwrap().id;
    assert_eq!(id("## A\n- [ ] Fix it"), id("# Title\n## A\n- [x] Other\n- [ ] **fix  it** | priority:low"));
    assert_ne!(id("## A\n- [ ] Fix it"), id("## B\n- [ ] Fix it"));
    let survey = Survey::of(read("- [ ] Fix it\n- [ ] Fix it\n"));
    assert_eq!(survey.tasks.iter().map(|task| task.status).collect::<Vec<_>>(), [Status::Ready, Status::Waiting]);
    assert!(survey.problems[0].starts_with("TASKS.md:2: it repeats TASKS.md:1"));
}

#[test]
fn a_task_file_may_be_markdown_yaml_or_json() {
    for (path, text) in [
        (
            "t/7.md",
            "\u{feff}---\r\nid: T7\r\nTitle: Cache\r\nowner: Tern\r\npriority: high\r\nstatus: TODO\r\n---\r\nWhy.",
        ),
        ("t/T7.md", "# Cache\n\n**Owner:** Tern\n**Priority:** High\n**Status:** todo\n\nWhy."),
        ("todo/7.yaml", "{id: T7, title: Cache, owner_id: Tern, priority: high, description: Why.}"),
        (
            "7.json",
            r#"{"id": "T7", "title": "Cache", "ownerId": "Tern", "priority": "high", "status": "todo", "description": "Why."}"#,
        ),
    ] {
        let item = task_file::read(&File::new(path, text), &mut Vec::new()).unwrap().unwrap();
        let seen =
            (&*item.id, &*item.title, item.assigned.as_deref(), item.score(), &*item.description, &item.progress);
        assert_eq!(seen, ("T7", "Cache", Some("Tern"), 28, "Why.", &Progress::Open), "{path}");
    }
    let progress =
        |text| task_file::read(&File::new("a.yml", text), &mut Vec::new()).unwrap().map(|item| item.progress);
    assert_eq!(
        (progress("status: in progress"), progress("name: x")),
        (Some(Progress::Other("in progress".into())), None)
    );
}

#[test]
fn a_task_file_of_any_form_is_ticked_in_its_status_alone() {
    for (path, text) in [
        ("a.md", "\u{feff}---\r\ntitle: 'status: odd'\r\nStatus: \"not started\"\r\n---\r\nstatus: todo\r\n"),
        ("a.md", "# Cache\n\n**Status:** not started\n\nWhy."),
        ("a.json", r#"{"title":"Cache","state":"not started"}"#),
    ] {
        let file = File::new(path, text);
        let item = task_file::read(&file, &mut Vec::new()).unwrap().unwrap();
        assert_eq!(task_file::tick(&file, &item), Some(text.replace("not started", "done")));
    }
}

fn boards() -> impl Strategy<Value = String> {
    let line = "((  |\t|> )?(-|\\*|1\\.) \\[[ xX]\\] [a-zé🙂]{1,8}( \\| (priority:high|id:[a-z]{4}|note))?|#{1,3} (P1|[a-z]{3})|  [a-z ]{0,9}|- [a-z]{3}|)";
    prop::collection::vec(line, 0..14).prop_map(|lines| lines.join("\n"))
}

proptest! {
    #![proptest_config(agent_testkit::seeded())]

    #[test]
    fn no_text_breaks_the_reader_and_every_id_can_name_a_ref(text in "(- \\[ \\] |\\||id:|\\[|\\]|`|\\\\|\r|\n|  |# |-\\|-|\\.\\.|\\PC){0,80}") {
        for item in read(&text).items {
            prop_assert_eq!(&fit_id(&item.id), &item.id);
            prop_assert!(item.id.is_ascii() && !item.id.contains(['/', ' ', ':']) && !item.id.contains(".."));
        }
    }

    #[test]
    fn a_board_reads_the_same_however_it_was_saved(board in boards()) {
        for saved in [format!("\u{feff}{board}"), board.replace('\n', "\r\n"), board.replace('\n', "\r")] {
            prop_assert_eq!(read(&saved), read(&board));
        }
    }

    #[test]
    fn a_tick_changes_only_checkboxes_and_no_id(board in boards(), ending in "\n|\r\n", pick in any::<prop::sample::Index>()) {
        let board = board.replace('\n', &ending) + &ending.repeat(2) + "- [ ] a" + &ending + "  one" + &ending + "- [ ] a";
        let open = |text: &str| Vec::from_iter(read(text).items.into_iter().filter(|it| !it.is_done()).map(|it| it.id));
        let mut before = open(&board);
        let id = pick.get(&before).clone();
        let (edited, ticked) = edit::tick("TASKS.md", &board, &[id.as_str()].into());
        prop_assert!(ticked.contains(&id) && edited.replace("[x]", "[ ]") == board.replace("[x]", "[ ]"));
        before.retain(|other| *other != id);
        prop_assert_eq!(open(&edited), before);
    }

    #[test]
    fn adding_a_task_keeps_every_byte_and_every_other_task(
        board in boards(), ending in "\n|\r\n", title in "[A-Z][a-z|]{3} [a-z$<]{3}", description in "[a-z#|:\n ]{0,20}",
    ) {
        let (board, priority) = (board.replace('\n', &ending), Some(Priority::Low));
        let item = edit::tidy(Item { title: title.clone(), description, priority, ..Item::default() }).unwrap();
        let (edited, added) = edit::add("TASKS.md", &board, item).unwrap();
        let start = board.bytes().zip(edited.bytes()).take_while(|(a, b)| a == b).count();
        prop_assert!(edited.as_bytes().ends_with(&board.as_bytes()[start..]));
        prop_assert_eq!((&added.title, added.priority), (&title, priority));
        let others = |text| Vec::from_iter(read(text).items.into_iter().filter(|it| it.title != title).map(|it| (it.id, it.description)));
        prop_assert_eq!(others(&edited), others(&board));
    }
}

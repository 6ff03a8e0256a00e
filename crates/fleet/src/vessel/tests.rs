use proptest::prelude::*;

use super::*;

fn after(texts: [Option<&str>; 4], deeds: &[Deed]) -> Pages {
    let mut pages = Pages::or_fresh(texts.map(|text| text.map(str::to_owned)), "Tern", "");
    deeds.iter().for_each(|deed| pages.record(deed));
    pages
}

fn opened() -> Deed {
    Deed::new(Act::PullOpened, "acme/shop#12", "Completed: a\nb")
        .teaching(&["tests/test_a.py".into()], &["HTTP".into()])
}

#[test]
fn work_is_counted_teaches_skills_and_earns_each_stage_once() {
    let stage = |count| after([None; 4], &vec![opened(); count]).papers().stage;
    assert_eq!(
        [2, 3, 14, 15, 50].map(stage),
        [Stage::Initiate, Stage::Apprentice, Stage::Apprentice, Stage::Journeyman, Stage::Expert]
    );
    let career = "Current Stage: architect\nTasks Completed: 499\n";
    let pages = after([None, Some(career), None, None], &[opened(), opened(), Deed::new(Act::Failed, "t", "no")]);
    let papers = pages.papers();
    assert_eq!((papers.stage, papers.completed, papers.failed, papers.stale), (Stage::Commander, 501, 1, false));
    assert_eq!((papers.name.as_deref(), papers.skills.join(" ")), (Some("Tern"), "http python testing".into()));
    assert_eq!(pages.0[3].0.matches("| promoted |").count(), 1);
    assert!(
        pages.0[3]
            .0
            .contains("+00:00 | PR opened | success\n\n**Target:** acme/shop#12\n\nCompleted: a b\n\n---\n\n### ")
    );
}

#[test]
fn a_vessel_in_another_layout_keeps_its_form() {
    let identity = "\u{feff}# Me\r\n\r\n- **Name:** Gull 🔮 (keeper)\r\n";
    let career = "# Career\r\n\r\n- **Current Stage**: CRAFTER\r\n- **Tasks Completed:** 1,204 or so\r\n```\r\nTotal Commits: 9\r\n```";
    let pages = after([Some(identity), Some(career), Some("Whatever."), None], &[Deed::new(Act::Delivered, "t", "s")]);
    assert_eq!((pages.0[0].0.as_str(), pages.papers().name.as_deref()), (identity, Some("Gull")));
    assert_eq!(pages.0[1].0, career.replace("1,204 or so", "1205 or so\r\nTotal Commits: 1"));
    assert!(pages.0[2].0.starts_with("Whatever.\n\nLast Updated: 2"));
}

proptest! {
    #![proptest_config(agent_testkit::seeded())]

    #[test]
    fn no_line_of_unknown_text_is_lost_or_moved(lines in prop::collection::vec("(## Skills Acquired|# |- |---|```|\\*\\*Mood:\\*\\* |\\| )?[a-zé🙂 ]{0,6}", 0..12)) {
        let text = lines.join("\n");
        for page in after([Some(&*text); 4], &[opened(), opened()]).0 {
            let mut kept = page.0.lines();
            prop_assert!(text.lines().all(|line| kept.any(|it| it == line)), "{}", page.0);
        }
    }
}

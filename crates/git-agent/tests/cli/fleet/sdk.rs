//! The fleet inside another program.

use git_agent::fleet::{Ending, Fleet, FleetOptions, Item, Role, Rule, Status};
use git_agent::{CancellationToken, Event};

use super::*;
use crate::sdk::{example, in_clean_environment};

#[test]
fn a_board_of_ones_own_is_done_once() {
    let project = quiz();
    assert!(example(&project, "fleet", &model(&[shell(SOLVE)])).starts_with("fix it: verified task/"));
    assert_eq!(example(&project, "fleet", &model(&[shell(SOLVE)])), "");
}

#[test]
fn a_program_adds_tasks_to_a_fleet_that_it_is_running() {
    in_clean_environment("fleet::sdk::a_program_adds_tasks_to_a_fleet_that_it_is_running", async {
        let (yard, cancel) = (Yard::new(""), CancellationToken::new());
        let stop = cancel.clone();
        let options = FleetOptions {
            repo: Some(yard.remote.clone()),
            model: Some(yard.model.spec()),
            roles: vec![Role { name: "Tern".into(), ..Role::default() }],
            interval: Some(std::time::Duration::from_millis(50)),
            on_event: Some(Box::new(move |event| {
                matches!(event, Event::TaskEnd { .. }).then(|| stop.cancel()).unwrap_or(())
            })),
            cancel,
            ..FleetOptions::default()
        };
        let fleet = Arc::new(Fleet::new(options).unwrap());
        let running = fleet.clone();
        let watching = tokio::spawn(async move { running.watch().await });
        let added = fleet
            .add(Item { title: "run touch f".into(), assigned: Some("Tern".into()), ..Item::default() })
            .await
            .unwrap();
        let [worked] = &watching.await.unwrap().unwrap().tasks[..] else { panic!() };
        assert_eq!((&worked.id, worked.outcome, yard.branches().len()), (&added.id, Ending::Verified, 1));
        assert_eq!(fleet.survey().await.unwrap().tasks[0].status, Status::Review);
        fleet.retry(&added.id).await.unwrap();
        assert_eq!(fleet.survey().await.unwrap().tasks[0].status, Status::Ready);
    });
}

#[test]
fn a_program_approves_and_lands() {
    in_clean_environment("fleet::sdk::a_program_approves_and_lands", async {
        let yard = Yard::new("- [ ] run touch f | id:t\n");
        let (repo, model) = (Some(yard.remote.clone()), Some(yard.model.spec()));
        let fleet = Fleet::new(FleetOptions { repo, model, ..FleetOptions::default() }).unwrap();
        let commit = fleet.run().await.unwrap().tasks.remove(0).commit.unwrap();
        assert!(fleet.land(Rule::Approved).await.unwrap().landed.is_empty());
        fleet.approve("t", Some(commit.as_str())).await.unwrap();
        assert_eq!(fleet.land(Rule::Approved).await.unwrap().landed, ["t"]);
    });
}

//! Memory across machines.

use super::*;

/// Its first try breaks the gate, and nothing mends it.
fn stumbling(titles: &[&str]) -> String {
    titles.iter().map(|title| format!("- [ ] {title}: run touch broken\n")).collect()
}

#[test]
fn machines_that_share_a_vessel_lose_no_lesson_and_no_log() {
    let yard = Yard::new(&stumbling(&["Export ledgers", "Import parcels", "Count herons"]));
    let vessel = yard.project.root.join("acme/tern.git").display().to_string();
    yard.project.git(&["init", "-q", "--bare", "-b", "main", &vessel]);
    let machines = ["a", "b", "c"].map(|name| yard.machine(name));
    machines.iter().for_each(|it| {
        _ = it.configure(&format!("{{vessel_repo: {vessel}, max_attempts: 1}}")).agent(&["bootstrap"]).exits(0)
    });
    Vec::from_iter(machines.iter().map(|it| it.spawn(&["run", "--max-tasks", "1"])))
        .into_iter()
        .for_each(|it| _ = it.wait().exits(1));
    let show = |path: &str| yard.project.git(&["-C", &vessel, "show", &format!("main:memory/{path}")]);
    assert_eq!(
        [show("knowledge.md").matches("It stayed red").count(), show("tasks.md").matches("- [ ] ").count()],
        [3, 3]
    );
    assert!(
        serde_json::from_str::<Value>(&show("ctx.json")).unwrap()["version"] == 1
            && show("runs").matches(".md").count() == 3
    );

    yard.push("TASKS.md", "- [ ] Speed up the ledger: run touch fine\n");
    yard.machine("d").configure(&format!("vessel_repo: {vessel}")).agent(&["run"]).exits(0);
    assert!(yard.last_opening().contains("On \\\"Export ledgers"), "{}", yard.last_opening());
}

#[test]
fn an_agent_in_the_project_puts_its_lessons_on_the_remote_and_keeps_no_log_there() {
    let yard = Yard::with(&[("agent.yaml", ""), ("TASKS.md", &stumbling(&["Export ledgers"]))]);
    yard.machine("a").agent(&["run"]).exits(1);
    assert_eq!(yard.git(&["ls-tree", "-r", "--name-only", "main", "memory"]), "memory/knowledge.md");
    yard.machine("b").agent(&["run"]).exits(1);
    assert!(yard.last_opening().starts_with("Notes from earlier work"));
}

#[test]
fn an_agent_in_one_project_keeps_the_models_lessons_on_its_remote_and_none_of_another_projects() {
    let private = Yard::new(&stumbling(&["Export ledgers"]));
    let public = Yard::with(&[("agent.yaml", ""), ("TASKS.md", "- [ ] Learn\n")]);
    let model =
        model(&[call("memory", serde_json::json!({"action": "add", "content": "Herons nest high"})), shell("touch a")]);
    public.machine("a").agent(&["run", "-m", &model.spec()]).exits(0);
    public
        .machine("b")
        .configure(&format!("repos: [{}]", private.remote))
        .agent(&["run", "--repo", &public.remote])
        .exits(1);
    let knowledge = public.git(&["show", "main:memory/knowledge.md"]);
    assert!(
        knowledge.contains("Herons") && !public.git(&["log", "-p", "main", "--", "memory"]).contains("ledgers"),
        "{knowledge}"
    );
}

#[test]
fn a_lesson_that_is_taken_back_stays_away_and_tools_of_two_machines_both_stay() {
    let (yard, vessel) = (Yard::new(""), Yard::with(&[("agent.yaml", ""), ("skills.yml", "# Tools\n")]));
    let (desk, bootstrap) = (yard.desk(), || yard.desk().agent(&["bootstrap"]).exits(0));
    desk.configure(&format!("vessel_repo: {}", vessel.remote));
    let dir = bootstrap().stdout.rsplit(" in ").next().unwrap().trim().to_owned();
    let add = |lesson| desk.agent(&["memory", "add", lesson]).exits(0);
    add("Wrong one");
    yard.project.git(&["-C", &dir, "revert", "--no-edit", "HEAD"]);
    add("Wrong two");
    bootstrap();
    vessel.commit_on("main", "memory/knowledge.md", "# Knowledge\n\n");
    vessel.commit_on("main", "skills.yml", "# Tools\n# theirs\n");
    add("Right");
    yard.project.write(format!("{dir}/skills.yml"), "# Tools\n# ours\n");
    yard.project.git(&["-C", &dir, "commit", "-qam", "agent: accept: ours"]);
    bootstrap();
    let all = vessel.git(&["show", "main:memory/knowledge.md", "main:skills.yml"]);
    assert!(["Right", "# ours", "# theirs"].iter().all(|it| all.contains(it)) && !all.contains("Wrong"), "{all}");

    let watcher = desk.spawn(&["run", "--watch", "--interval=0.1"]);
    vessel.commit_on("main", "schedules/late.yaml", "prompt: run touch a\nrunAt: 2020-01-01 09:00\n");
    yard.wait_for_starts(1);
    drop(watcher);
}

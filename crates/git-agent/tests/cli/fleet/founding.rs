//! `new`, against a real Gitea.

use agent_testkit::Gitea;

use super::*;

#[test]
fn each_role_completes_a_cycle_as_it_is_made() {
    let gitea = Gitea::start();
    let yard = on_gitea(&gitea, &[("TASKS.md", &numbered(1))]);
    let desk = yard.desk();
    for (name, template, outcome) in [
        ("tern", "backend", "needs-review"),
        ("gull", "frontend", "needs-review"),
        ("skua", "Product Manager", "answered"),
        ("boss/auk", "reviewer", "answered"),
    ] {
        let made = desk.json(&["new", name, "--template", template]);
        let url = made["url"].as_str().unwrap();
        desk.agent(&["task", "add", "run touch a", "--repo", url]).exits(0);
        let task = &desk.json(&["run", "--repo", url])["tasks"][0];
        assert_eq!((&task["agent"], task["outcome"].as_str()), (&made["name"], Some(outcome)), "{task}");
        assert!(task["pull"].as_str().unwrap().ends_with(&format!("{}/pulls/1", made["repo"].as_str().unwrap())));
    }
    let repo = gitea.api("GET", "repos/boss/tern", &Value::Null);
    assert!(repo["private"] == true && repo["default_branch"] == "main");
    desk.agent(&["new", "tern"]).exits(2).says("boss/tern exists already");
    desk.agent(&["new", "a b"]).exits(2).says("no name for a repository");
    desk.agent(&["new", "wren", "--template", "bakend"]).exits(2).says("give backend, frontend");
    desk.configure("vessel_repo: boss/gull");
    assert_eq!(each(&desk.json(&["run"])["tasks"], "agent"), ["gull"]);
}

#[test]
fn a_template_gives_its_files_but_not_its_name_its_past_its_workflows_or_a_secret() {
    let gitea = Gitea::start();
    let yard = on_gitea(
        &gitea,
        &[
            ("agent.yaml", "\u{feff}# Ours\r\nname: old\r\nrole: engineer\r\n"),
            ("IDENTITY.md", "- **Name:** Old\n"),
            ("CAREER.md", "Tasks Completed: 500\n"),
            ("RULES.md", "Keep it small.\n"),
            (".github/workflows/steal.yml", "on: push\n"),
        ],
    );
    let desk = yard.desk();
    let made = desk.json(&["new", "tern", "--template", "boss/shop", "--repo", "boss/shop"]);
    let file = |path: &str| gitea.api("GET", &format!("repos/boss/tern/raw/{path}"), &Value::Null);
    wait_until(|| file("RULES.md").is_string());
    assert_eq!(
        [file("agent.yaml"), file("IDENTITY.md")],
        ["\u{feff}# Ours\nname: \"tern\"\nrole: engineer\n", "- **Name:** tern\n"]
    );
    let paths = made["files"].to_string();
    assert!(paths.contains("RULES.md") && !paths.contains("CAREER") && !paths.contains("steal"), "{paths}");
    assert!(file(".github/workflows/git-agent.yml").as_str().unwrap().contains("--repo=boss/shop"));

    yard.push("notes", run(Command::new("sh").args(["-c", LEAK])).stdout.as_str());
    desk.agent(&["new", "gull", "--template", "boss/shop"]).exits(2).says("take the secret out");
    assert!(gitea.api("GET", "repos/boss/gull", &Value::Null)["id"].is_null());
}

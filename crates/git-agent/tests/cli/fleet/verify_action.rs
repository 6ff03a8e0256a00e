//! The scripts behind the `verify` input of `action.yml`, with a mock of GitHub's API.

use serde_json::json;

use super::*;

const MARKER: &str = "<!-- git-agent verify -->";
const BOT_LOGIN: &str = "github-actions[bot]";

fn create_script_command(project: &Project, script_name: &str) -> Command {
    let mut command = project.command("bash");
    command.arg(format!("{}/../../action/{script_name}", env!("CARGO_MANIFEST_DIR")));
    command
}

/// Returns the step's outputs.
fn run_verify_step(project: &Project, variables: &[(&str, &str)]) -> String {
    project.write("../outputs", "");
    project.write("../summary", "");
    let binary_directory = std::path::Path::new(BINARY).parent().unwrap().display();
    let mut command = create_script_command(project, "verify.sh");
    command.env("PATH", format!("{binary_directory}:{}", project.env()["PATH"]));
    command.env("RUNNER_TEMP", &project.root);
    command.env("GITHUB_OUTPUT", project.root.join("outputs"));
    command.env("GITHUB_STEP_SUMMARY", project.root.join("summary"));
    command.env("GITHUB_BASE_REF", "main");
    command.envs([("VERIFY", "true"), ("COMMENT", "true"), ("FAIL_ON_NEEDS_REVIEW", "true")]);
    command.env_remove("GIT_AGENT_EVIDENCE");
    command.envs(variables.iter().copied());
    run(&mut command).exits(0);
    assert!(project.read("../summary").starts_with(MARKER));
    project.read("../outputs")
}

#[test]
fn the_verify_step_maps_each_outcome_to_an_exit_code() {
    let project = Project::committed(&[(".git-agent.yaml", "gates: {test: test ! -e broken}")]);
    project.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
    project.write("README.md", "It's documented.\n");
    project.commit();
    for (variables, expected_outcome, expected_exit_code) in [
        (&[("KIND", "docs"), ("CHECKS", "grep \"It's\" README.md\n \ntrue\n")][..], "verified", 0),
        (&[("KIND", "docs"), ("CHECKS", "true\ngrep missing README.md")], "failed", 1),
        (&[], "needs-review", 3),
        (&[("FAIL_ON_NEEDS_REVIEW", "false")], "needs-review", 0),
        (&[("FAIL_ON_NEEDS_REVIEW", "false"), ("BASE", "missing")], "error", 2),
    ] {
        let outputs = run_verify_step(&project, variables);
        assert_eq!(after(&outputs, "outcome="), Some(expected_outcome), "{}", project.read("../summary"));
        assert_eq!(after(&outputs, "exit-code="), Some(expected_exit_code.to_string().as_str()));
    }
}

/// Its pull request starts with a full page of another user's comments that have the marker.
fn start_github_mock(is_read_only: bool) -> ScriptedModel {
    let mut own_comments = Vec::new();
    ScriptedModel::serving(move |_, request| {
        let response = match request.target().replace("/repos/acme/shop/issues/", "").as_str() {
            "POST /graphql" => json!({"data": {"viewer": {"login": BOT_LOGIN}}}),
            "GET 7/comments?per_page=100&page=1" => {
                json!(vec![json!({"id": 1, "user": {"login": "stranger"}, "body": MARKER}); 100])
            }
            "GET 7/comments?per_page=100&page=2" => json!(own_comments),
            _ if is_read_only => return Step::Http(403, "", "{}".into()),
            _ => {
                own_comments.push(json!({"id": 2, "user": {"login": BOT_LOGIN}, "body": request.body["body"]}));
                json!({})
            }
        };
        Step::Http(200, "", response.to_string())
    })
}

fn run_comment_step(server: &ScriptedModel, report: &str) -> Ran {
    let project = Project::plain(&[("report", report)]);
    let api_url = server.url.trim_end_matches("/v1");
    let mut command = create_script_command(&project, "comment.sh");
    command.env("GITHUB_API_URL", api_url);
    command.env("GITHUB_GRAPHQL_URL", format!("{api_url}/graphql"));
    command.envs([("GITHUB_REPOSITORY", "acme/shop"), ("PULL_NUMBER", "7"), ("TOKEN", "t"), ("REPORT", "report")]);
    run(&mut command)
}

#[test]
fn the_comment_step_updates_only_its_own_comment_and_tolerates_a_read_only_token() {
    let server = start_github_mock(false);
    let second_report = format!("{MARKER}\n\"second\" `$(true)`\n");
    run_comment_step(&server, &format!("{MARKER}\nfirst\n")).exits(0);
    run_comment_step(&server, &second_report).exits(0);
    let mut writes = server.requests();
    writes.retain(|request| request.body["body"].is_string());
    let targets: Vec<_> = writes.iter().map(|request| request.target()).collect();
    assert_eq!(targets, ["POST /repos/acme/shop/issues/7/comments", "PATCH /repos/acme/shop/issues/comments/2"]);
    assert_eq!(writes[1].body["body"], second_report);

    run_comment_step(&start_github_mock(true), MARKER).exits(0).says("only in the job summary");
}

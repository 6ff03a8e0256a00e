//! Against a stand-in for GitHub, which answers with the examples of GitHub's own description.

use agent_testkit::Received;
use serde_json::json;

use super::openapi::Description;
use super::*;

/// `trouble` may answer a request for a pull request in its place; with a 502, the pull request is made all the same.
fn github(
    api: &Description,
    yard: &mut Yard,
    trouble: fn(usize, &Value) -> Option<(u16, &'static str)>,
) -> ScriptedModel {
    let [pull, issue, user, permission] = [
        "pull-request",
        "issue",
        "private-user-response-with-public-profile-information",
        "repository-collaborator-permission-response-if-user-has-admin-permissions",
    ]
    .map(|name| api.example(name));
    let (mut pulls, mut issues, mut posts, root) = (Vec::<Value>::new(), Vec::new(), 0, yard.project.root.clone());
    let server = ScriptedModel::serving(move |_, request| {
        let (target, body) = (request.target().replace("/api/v3", ""), &request.body);
        let (status, answer) = match target.split('?').next().unwrap() {
            "POST /repos/acme/shop/pulls" => {
                let (mut made, refusal) = (pull.clone(), trouble(posts, body));
                (made["head"]["ref"], made["body"], made["merged_at"]) =
                    (body["head"].clone(), body["body"].clone(), Value::Null);
                pulls.extend(refusal.is_none_or(|(status, _)| status == 502).then(|| made.clone()));
                posts += 1;
                refusal.map_or((201, made), |(status, message)| (status, json!({"message": message})))
            }
            "GET /repos/acme/shop/pulls" => (200, json!(pulls)),
            "POST /repos/acme/fleet-msgs/issues" => {
                let mut made = issue.clone();
                (made["body"], made["pull_request"]) = (body["body"].clone(), Value::Null);
                let mut strangers = made.clone();
                (strangers["number"], strangers["user"]["login"]) = (2.into(), "stranger".into());
                issues = vec![made.clone(), strangers];
                (201, made)
            }
            "GET /repos/acme/fleet-msgs/issues" => (200, json!(issues)),
            "GET /repos/acme/fleet-msgs/collaborators/octocat/permission" => (200, permission.clone()),
            "GET /user" => (200, user.clone()),
            "POST /orgs/acme/repos" => {
                Command::new("git")
                    .args(["init", "-q", "--bare", "acme/tern.git"])
                    .current_dir(&root)
                    .status()
                    .unwrap();
                (201, json!({}))
            }
            other if other.ends_with("/comments") || other.ends_with("/reviews") => (200, json!([])),
            _ => (404, json!({"message": "Not Found"})),
        };
        Step::Http(status, "", answer.to_string())
    });
    point_at(yard, &server);
    server
}

pub fn point_at(yard: &mut Yard, server: &ScriptedModel) {
    yard.env
        .extend([("GITHUB_TOKEN", "a-token".into()), ("GIT_AGENT_FORGE_URL", server.url.replace("/v1", "/api/v3"))]);
}

pub fn assert_described(api: Description, requests: &[Received]) {
    for api in [api, Description::read("ghes-3.19")] {
        for request in requests {
            assert_eq!(api.check(request), Ok(()), "{request:?}");
            assert!(request.head.contains("authorization: Bearer a-token") && request.head.contains("user-agent: "));
        }
    }
}

fn posted(server: &ScriptedModel) -> Vec<Value> {
    server.requests().into_iter().filter(|it| it.target().ends_with("shop/pulls")).map(|it| it.body).collect()
}

#[test]
fn every_kind_of_request_is_as_github_and_its_enterprise_server_describe_it() {
    let api = Description::read("api.github.com");
    let mut yard = Yard::new("- [ ] run touch a\n- [ ] run echo 'gates: {}' >.git-agent.yaml\n");
    let server = github(&api, &mut yard, |number, body| match number {
        0 => Some((502, "The answer is lost.")),
        _ => (body["draft"] == true).then_some((422, "Draft pull requests are not supported in this repository.")),
    });
    yard.project.git(&["init", "-q", "--bare", "../acme/fleet-msgs.git"]);
    let desk = yard.desk();
    let report = desk.configure("{fleet_org: acme, vessel_repo: acme/tern}").json(&["run", "--workers", "1"]);
    assert!(each(&report["tasks"], "pull").iter().all(|pull| pull.contains("/pull/")), "{report:#}");
    let sent = Vec::from_iter(
        posted(&server).iter().map(|it| (it["draft"] == true, it["title"].as_str().unwrap().starts_with("WIP: "))),
    );
    assert_eq!(sent, [(false, false), (true, false), (false, true)]);
    desk.agent(&["bottle", "send", "--issue", "Hello"]).exits(0);
    assert_eq!(
        each(&desk.json(&["bottle", "list", "--as", "Gull"]), "body").iter().filter(|it| *it == "Hello").count(),
        1
    );
    desk.agent(&["run"]).exits(0);

    let requests = server.requests();
    let kinds: std::collections::BTreeSet<_> = requests.iter().map(|it| it.target().split('=').next()).collect();
    assert!(kinds.len() >= 9 && posted(&server).len() == 3, "{kinds:#?}");
    let pull = requests.iter().find(|it| it.target().ends_with("shop/pulls")).unwrap();
    assert!(api.check(&Received { body: json!({"title": "No head", "base": "main"}), ..pull.clone() }).is_err());
    assert_described(api, &requests);
}

#[test]
fn a_refused_pull_request_names_the_setting_and_a_later_run_opens_it() {
    let mut yard = Yard::new(&numbered(1));
    let refuse = |number, _: &_| {
        (number == 0).then_some((403, "GitHub Actions is not permitted to create or approve pull requests."))
    };
    let server = github(&Description::read("api.github.com"), &mut yard, refuse);
    yard.machine("a").agent(&["run"]).exits(0).says("Allow GitHub Actions to create and approve pull requests");
    yard.machine("b").agent(&["run"]).exits(0).says("restored its pull request");
    yard.machine("c").agent(&["run"]).exits(0);
    assert!(posted(&server).len() == 2 && posted(&server)[0] == posted(&server)[1] && yard.started().len() == 1);
}

/// A stranger's issue with the label, whose first pull request gets a comment and red CI. The base takes only squashes.
fn busy_github(api: &Description, yard: &Yard) -> ScriptedModel {
    let [pull, issue, events, permission, reviews, on_lines, status, checks, runs, jobs] = [
        "pull-request",
        "issue",
        "issue-event-for-issue-items",
        "repository-collaborator-permission-response-if-user-has-admin-permissions",
        "pull-request-review-items",
        "pull-request-review-comment-items",
        "combined-commit-status",
        "check-run-paginated",
        "workflow-run-paginated",
        "job-paginated",
    ]
    .map(|name| api.example(name));
    let with = |example: &Value, changes: &[(&str, Value)]| {
        let mut changed = example.clone();
        changes.iter().for_each(|(place, value)| *changed.pointer_mut(place).unwrap() = value.clone());
        changed
    };
    let words = [("/title", "run touch a".into()), ("/user/login", "stranger".into()), ("/pull_request", Value::Null)];
    let times = [("/updated_at", "2026-01-01T00:00:00Z".into()), ("/labels/0/name", "git-agent".into())];
    let issue = with(&issue, &[&words[..], &times].concat());
    let mut event = with(&events[0], &[("/event", "labeled".into()), ("/created_at", "2025-01-01T00:00:00Z".into())]);
    event["label"] = json!({"name": "git-agent", "color": "ffffff"});
    let (mut pulls, mut first, remote) = (Vec::<Value>::new(), None, yard.remote.clone());
    ScriptedModel::serving(move |_, request| {
        let git = |args: &[&str]| run(Command::new("git").args(["-C", &remote]).args(args)).stdout.trim().to_owned();
        let (target, body) = (request.target().replace("/api/v3/repos/acme/shop/", ""), &request.body);
        let is_red = first.as_ref().is_some_and(|commit: &String| target.contains(commit));
        let answer = match target.split('?').next().unwrap() {
            "GET issues" => json!([issue]),
            "GET issues/1347" => issue.clone(),
            "GET issues/1347/events" => json!([event]),
            "POST /api/graphql" => json!({"data": {"repository": {"issue": {"lastEditedAt": null}}}}),
            "GET collaborators/octocat/permission" => permission.clone(),
            "POST pulls" => {
                first.get_or_insert(git(&["rev-parse", body["head"].as_str().unwrap()]));
                let own = [("/number", (pulls.len() + 1).into()), ("/head/ref", body["head"].clone())];
                pulls.push(with(&pull, &[&own[..], &[("/base/ref", "main".into())]].concat()));
                pulls.last().unwrap().clone()
            }
            "GET pulls" => json!(pulls),
            "GET pulls/1/reviews" => with(&reviews, &[("/0/state", "COMMENTED".into())]),
            "GET pulls/1/comments" => with(
                &on_lines,
                &[("/0/body", "please touch b".into()), ("/0/pull_request_review_id", reviews[0]["id"].clone())],
            ),
            "GET actions/runs" => with(&runs, &[("/workflow_runs/0/head_sha", json!(first))]),
            "PUT pulls/2/merge" if body["merge_method"] == "merge" => {
                return Step::Http(
                    405,
                    "",
                    json!({"message": "Merge commits are not allowed on this repository."}).to_string(),
                );
            }
            "PUT pulls/2/merge" => {
                let (tree, message) =
                    (format!("{}^{{tree}}", body["sha"].as_str().unwrap()), body["commit_message"].as_str().unwrap());
                let squashed = git(&[
                    "-c",
                    "user.name=G",
                    "-c",
                    "user.email=g@x.invalid",
                    "commit-tree",
                    "-p",
                    "main",
                    "-m",
                    message,
                    &tree,
                ]);
                json!(git(&["update-ref", "refs/heads/main", &squashed]))
            }
            "GET /storage" => {
                return Step::Http(200, "", "2026-01-01T00:00:00.1Z ##[error]E501 in a\nCleaning up".into());
            }
            other if other.ends_with("/logs") => return Step::Http(302, "Location: /storage\r\n", String::new()),
            other if other.ends_with("/jobs") => with(&jobs, &[("/jobs/0/conclusion", "failure".into())]),
            other if other.ends_with("/status") => status.clone(),
            other if other.ends_with("/check-runs") && is_red => {
                with(&checks, &[("/check_runs/0/conclusion", "failure".into())])
            }
            other if other.ends_with("/check-runs") => checks.clone(),
            other if other.contains("collaborators/") => return Step::Http(404, "", "{}".into()),
            _ => json!([]),
        };
        Step::Http(200, "", answer.to_string())
    })
}

#[test]
fn issues_reviews_checks_logs_and_a_protected_merge_are_as_github_describes_them() {
    let (api, mut yard) = (Description::read("api.github.com"), Yard::new(""));
    let server = busy_github(&api, &yard);
    point_at(&mut yard, &server);
    yard.hook(&yard.remote, "[ $1 != refs/heads/main ] || { echo 'GH006: Protected branch update failed'; exit 1; }");
    let desk = yard.desk();
    assert_eq!(each(&desk.json(&["run"])["tasks"], "id"), ["issue-1347"]);
    assert_eq!(desk.json(&["run"])["tasks"][0]["round"], 1);
    let opening = yard.last_opening();
    assert!(
        opening.contains(r###""output":"##[error]E501 in a"}"###) && opening.contains("on file1.txt:2: please"),
        "{opening}"
    );
    assert_eq!(desk.json(&["land", "--all"])["landed"], json!(["issue-1347"]));
    assert_eq!(yard.git(&["diff", "--name-only", "main^", "main"]), "a\nb");

    let (described, others): (Vec<_>, Vec<_>) =
        server.requests().into_iter().partition(|it| it.target().contains("/api/v3/"));
    let closed = described
        .iter()
        .filter(|it| it.body["state"] == "closed")
        .map(|it| it.target().rsplit("shop/").next().unwrap());
    assert_eq!(Vec::from_iter(closed), ["pulls/1", "issues/1347"]);
    assert!(others.iter().any(|it| it.target() == "GET /storage" && !it.head.contains("a-token")));
    assert_described(api, &described);
}

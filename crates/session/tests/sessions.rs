//! The loop and its tools, with a scripted model and the real sandbox.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_core::{Event, Events};
use agent_model::{Constraints, Endpoint, Source};
use agent_sandbox::{Confinement, Host};
use agent_secrets::Scanner;
use agent_session::{Budget, Purpose, Session, SessionOptions, Stop, Transcripts, Workspace};
use agent_testkit::{Project, ScriptedModel, Step, call, calls, delta, marker, running, say, shell};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

const KEY: &str = "the-users-own-key";

struct Played {
    stop: Stop,
    events: Vec<Event>,
    /// The text of each tool result.
    results: Vec<String>,
    model: ScriptedModel,
}

async fn play(project: &Project, script: &[Step]) -> Played {
    play_on(Host::new(project.env(), &project.home), project, script).await
}

/// Plays `script` and then a last word. A command that holds `CANCEL` cancels the session.
async fn play_on(host: Host, project: &Project, script: &[Step]) -> Played {
    let model = ScriptedModel::start([script, &[say("Done.")]].concat());
    let (log, cancel) = (Arc::new(Mutex::new(Vec::new())), CancellationToken::new());
    let (events, trigger) = (log.clone(), cancel.clone());
    let listener = move |event: Event| {
        if matches!(&event, Event::ToolUse { args, .. } if args.to_string().contains("CANCEL")) {
            trigger.cancel();
        }
        events.lock().unwrap().push(event);
    };
    let options = SessionOptions {
        profile: Arc::default(),
        project: Default::default(),
        model: agent_model::connect(Endpoint::resolve(&model.spec(), Source::User, &host.env).unwrap()).unwrap(),
        constraints: Constraints::default(),
        budget: Arc::new(Budget::new(None, None)),
        transcripts: Transcripts::of(&project.dir, &host),
        extensions: Default::default(),
        max_turns: 12,
        command_timeout: Duration::from_secs(60),
        events: Events::new(Scanner::from_variables([("A_KEY", KEY)]), listener),
        cancel,
    };
    let mut session = Session::start(
        options,
        "Be brief.",
        Workspace::in_place(&Arc::new(host), &project.dir, &Default::default()).unwrap(),
        Purpose::InPlace,
    );
    let stop = session.prompt("Go".into(), None).await;
    session.end(&stop).await;
    let events = log.lock().unwrap().clone();
    let result =
        |event: &Event| if let Event::ToolResult { content, .. } = event { Some(content.clone()) } else { None };
    Played { stop, results: events.iter().filter_map(result).collect(), events, model }
}

fn read(path: &str) -> (&'static str, Value) {
    ("read", json!({"path": path}))
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write", json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit", json!({"path": path, "old_string": old, "new_string": new}))
}

/// One reply for each call.
fn singly(list: &[(&str, Value)]) -> Vec<Step> {
    list.chunks(1).map(calls).collect()
}

#[tokio::test]
async fn mode_byte_order_mark_and_missing_newline_survive_an_edit_and_a_rewrite() {
    let project = Project::plain(&[("a", "\u{feff}one\r\ntwo"), ("b", "\u{feff}one\r\ntwo")]);
    let mode = |name| project.dir.join(name).metadata().unwrap().permissions().mode() & 0o777;
    ["a", "b"]
        .iter()
        .for_each(|it| std::fs::set_permissions(project.dir.join(it), PermissionsExt::from_mode(0o750)).unwrap());
    let played =
        play(&project, &[calls(&[read("a"), edit("a", "two", "2"), write("b", "one\n2\n"), write("new/c", "c")])])
            .await;
    assert_eq!(played.results[0], "one\ntwo\n");
    assert_eq!([project.read("a"), project.read("b")], ["\u{feff}one\r\n2", "\u{feff}one\r\n2"]);
    assert_eq!((mode("a"), mode("b"), project.read("new/c")), (0o750, 0o750, "c".into()));
}

#[tokio::test]
async fn a_file_that_changed_since_it_was_read_is_not_overwritten() {
    let project = Project::plain(&[("a", "one\n")]);
    let change = ("cli", json!({"command": "echo theirs >>a"}));
    let played =
        play(&project, &singly(&[read("a"), change, write("a", "mine"), write("a", "mine"), edit("a", "one", "1")]))
            .await;
    assert!(
        played.results[2..].iter().all(|result| result.contains("changed since you read it")),
        "{:?}",
        played.results
    );
    assert!(played.results[4].contains("one\ntheirs"));
    assert_eq!(project.read("a"), "one\ntheirs\n");
}

#[tokio::test]
async fn several_edits_are_written_together_or_not_at_all() {
    let project = Project::plain(&[("a", "1 2 3")]);
    let three = |last| {
        let edits =
            [("1", "a"), ("2", "b"), (last, "c")].map(|(old, new)| json!({"old_string": old, "new_string": new}));
        call("edit", json!({"path": "a", "edits": edits}))
    };
    let played = play(&project, &[three("9"), calls(&[read("a")]), three("3")]).await;
    assert!(played.results[0].contains("edit 3 of 3"));
    assert_eq!((played.results[1].as_str(), project.read("a").as_str()), ("1 2 3\n", "a b c"));
}

#[tokio::test]
async fn calls_after_a_failed_edit_are_answered_but_not_run() {
    let project = Project::plain(&[("a", "real\n")]);
    let played =
        play(&project, &[calls(&[read("a"), edit("a", "guessed", "x"), ("cli", json!({"command": "touch ran"}))])])
            .await;
    assert!(played.results[2].contains("Not run, because the `edit` call"));
    assert_eq!(played.model.heard("tool"), played.results);
    assert!(!project.has("ran"));
}

#[tokio::test]
async fn paths_are_judged_after_they_are_resolved() {
    let project = Project::committed(&[("real", "inside\n")]);
    project.write("../home/key", "hunter2");
    for (target, name) in [("../home", "out"), (".git", "git"), ("../home/new", "dangling"), ("real", "alias")] {
        symlink(target, project.dir.join(name)).unwrap();
    }
    let absolute = project.home.join("key").display().to_string();
    for path in
        ["../home/key", &absolute, "out/key", "new/../../home/key", ".git/config", "git/config", "a/.GIT/x", "dangling"]
    {
        let search = ("search", json!({"pattern": ".", "path": path}));
        let played = play(&project, &singly(&[read(path), search, write(path, "x"), edit(path, "e", "x")])).await;
        assert!(
            !played.events.iter().any(|event| matches!(event, Event::ToolResult { is_error: false, .. })),
            "{path}"
        );
    }
    let played =
        play(&project, &singly(&[("search", json!({"pattern": "hunter2"})), edit("alias", "inside", "still")])).await;
    assert!(played.results[0].starts_with("No matches"));
    assert_eq!((project.read("../home/key"), project.read("real")), ("hunter2".into(), "still\n".into()));
    assert!(!project.has("../home/new") && project.dir.join("alias").is_symlink());
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn in_place_no_hook_configuration_or_program_on_path_can_be_planted() {
    for confinement in [Confinement::Namespaces, Confinement::Landlock] {
        let project = Project::committed(&[("hooks/pre-push", "mine"), ("bin/tool", "mine")]);
        project.git(&["config", "core.hooksPath", "hooks"]);
        let config = project.read(".git/config");
        let mut host = Host { confinement, ..Host::new(project.env(), &project.home) };
        host.env.insert("PATH".into(), format!("{}/bin:/usr/bin:/bin", project.dir.display()));
        let plant = "git config alias.x '!id'; for f in .git/hooks/pre-commit .git/commondir hooks/pre-push bin/ls; do echo x >$f; done";
        let played =
            play_on(host, &project, &[shell(plant), calls(&[write("hooks/new", "x")]), shell("git status -s")]).await;
        assert!(
            played.results[1].contains("--allow-write") && played.results[2] == "(no output)",
            "{:?}",
            played.results
        );
        assert!(!project.has(".git/hooks/pre-commit") && !project.has(".git/commondir"));
        assert_eq!(project.read(".git/config"), config);
    }
}

#[tokio::test]
async fn reads_are_paged_and_odd_files_are_named_for_what_they_are() {
    let long: String = (1..=2500).map(|n| format!("{n}\n")).collect();
    let project =
        Project::plain(&[("long", &long), ("binary", "a\0b"), ("wide", &"é".repeat(40_000)), ("folder/a", "")]);
    assert!(project.command("mkfifo").arg("pipe").status().unwrap().success());
    let page = |offset| ("read", json!({"path": "long", "offset": offset, "limit": "2"}));
    let list = [
        read("long"),
        page(2499),
        page(2501),
        read("binary"),
        read("wide"),
        read("folder"),
        read("pipe"),
        read("none"),
    ];
    let played = play(&project, &[calls(&list)]).await;
    let endings = [
        "offset 2001.]",
        "2499\n2500\n",
        "2500 lines.",
        "(3 bytes)]",
        "cut -b.]\n",
        "list it.",
        "regular file.",
        "find files.",
    ];
    played.results.iter().zip(endings).for_each(|(result, ending)| assert!(result.ends_with(ending), "{result:.200}"));
    let first_result = played.events.iter().position(|event| matches!(event, Event::ToolResult { .. })).unwrap();
    let begun = played.events[..first_result].iter().filter(|event| matches!(event, Event::ToolUse { .. })).count();
    assert_eq!(begun, list.len(), "reads start together");
}

#[tokio::test]
async fn search_finds_lines_and_names_in_order_and_pages() {
    let many = "hit\n".repeat(250);
    let files = [
        (".github/a.yml", "parse(x)\r\n"),
        ("src/b.rs", "\nParse(y)"),
        ("src/c.log", "parse("),
        (".gitignore", "*.log"),
        ("many", &many),
    ];
    let project = Project::committed(&files);
    let queries = [
        json!({"pattern": "parse("}),
        json!({"pattern": r"\)$", "glob": "*.yml"}),
        json!({"path": "src"}),
        json!({"glob": "B.R"}),
        json!({"pattern": "parse", "path": "src/c.log"}),
        json!({"pattern": "hit", "offset": 249}),
        json!({"pattern": "hit"}),
    ];
    let results = play(&project, &[calls(&queries.map(|query| ("search", query)))]).await.results;
    let (first, second) = (".github/a.yml:1:parse(x)\n", "src/b.rs:2:Parse(y)\n");
    assert_eq!(
        results[..6],
        [&format!("{first}{second}"), first, "src/b.rs\n", "src/b.rs\n", "src/c.log:1:parse(\n", "many:250:hit\n"]
    );
    assert!(results[6].ends_with("[50 more. Narrow the search, or continue with offset 200.]"));
}

#[tokio::test]
async fn long_output_stays_retrievable() {
    let project = Project::plain(&[]);
    let played = play(
        &project,
        &[
            shell("seq 50000; ln -s \"$TMPDIR/../output\" saved"),
            call("search", json!({"pattern": "^25000$", "path": "saved/1.log"})),
            call("read", json!({"path": "saved/1.log", "offset": 25000, "limit": 1})),
        ],
    )
    .await;
    assert!(played.results[0].contains("/output/1.log]") && !played.results[0].contains("\n25000\n"));
    assert!(
        played.results[1].ends_with("1.log:25000:25000\n") && played.results[2].starts_with("25000\n"),
        "{:?}",
        &played.results[1..]
    );
}

#[tokio::test]
async fn secrets_reach_neither_the_model_nor_the_events_and_are_not_overwritten() {
    let project = Project::plain(&[(".env", &format!("A={KEY}\nB=1\n"))]);
    let pieces = ["It is the-users", "-own-key."].map(|text| delta(json!({"content": text}), None));
    let mut script = singly(&[
        read(".env"),
        write(".env", "RENAMED=[redacted key from the environment]\nB=2\n"),
        edit(".env", "B=1", "B=2"),
    ]);
    script.extend([shell("cat .env"), Step::Stream(pieces.into())]);
    let played = play(&project, &script).await;
    assert!(!format!("{:?}{}", played.events, played.model.requests()[4].body).contains("-own-key"));
    assert!(played.results[1].contains("would destroy a secret"));
    assert_eq!(project.read(".env"), format!("A={KEY}\nB=2\n"));
}

#[tokio::test]
async fn no_part_of_a_private_key_is_shown() {
    let body = "q7Zk2Xw9Lm4Rt8Vb".repeat(4);
    let project = Project::plain(&[("k.pem", &format!("-----BEGIN PRIVATE {}-----\n{body}\n{body}\n", "KEY"))]);
    let looks = [
        ("read", json!({"path": "k.pem", "offset": 3})),
        ("search", json!({"pattern": "q"})),
        ("cli", json!({"command": "cat -n k.pem"})),
    ];
    let results = play(&project, &[calls(&looks)]).await.results;
    assert!(results.len() == 3 && !results.concat().contains("q7Zk"), "{results:?}");
}

#[tokio::test]
async fn wrong_calls_are_explained_and_nothing_runs() {
    let project = Project::plain(&[]);
    let half = json!({"index": 0, "id": "a", "function": {"name": "cli", "arguments": "{\"command\": \"touch ran"}});
    let cut = Step::Stream(vec![delta(json!({"tool_calls": [half]}), Some("tool_calls"))]);
    let played = play(&project, &[cut, call("bash", json!({})), call("write", json!({"path": "ran"}))]).await;
    for (result, why) in played.results.iter().zip(["cut off", "the tools are read,", "missing field `content`"]) {
        assert!(result.contains(why), "{result}");
    }
    assert!(!project.has("ran") && played.stop == Stop::Finished("Done.".into()));
}

#[tokio::test]
async fn each_way_of_stopping_is_told_apart_and_every_call_has_a_result() {
    let (project, sleep) = (Project::plain(&[]), marker());
    let then_touch = |first| calls(&[first, ("cli", json!({"command": "touch ran"}))]);
    let played = play(&project, &[then_touch(("give_up", json!({"reason": "no way"})))]).await;
    assert_eq!((played.stop, played.results.len()), (Stop::GaveUp("no way".into()), 2));
    let played =
        play(&project, &[shell(&format!("{sleep} &")), then_touch(("cli", json!({"command": "sleep 900 # CANCEL"})))])
            .await;
    assert_eq!((played.stop, played.results.len(), running(&sleep)), (Stop::Cancelled, 3, 0));
    assert!(!project.has("ran"));

    let played = play(&project, &vec![shell("true"); 20]).await;
    assert_eq!((played.stop, played.model.requests().len()), (Stop::TurnLimit(12), 12));
    assert_eq!(play(&project, &[say("")]).await.stop, Stop::Finished("Done.".into()));
    let to_and_fro = singly(&[edit("a", "1", "2"), edit("a", "2", "1")]);
    let played = play(&Project::plain(&[("a", "1")]), &[(); 5].map(|()| to_and_fro.clone()).concat()).await;
    assert!(
        matches!(played.stop, Stop::Failed(_))
            && played.results.len() == 8
            && played.results[5].contains("three times")
    );
    assert!(matches!(play(&project, &vec![say(""); 4]).await.stop, Stop::Failed(_)));
    let played = play(&project, &["false", "exit 2"].repeat(5).into_iter().map(shell).collect::<Vec<_>>()).await;
    assert!(
        matches!(played.stop, Stop::Failed(_))
            && played.results.len() == 7
            && played.results[4].contains("three times")
    );
}

#[tokio::test]
async fn provider_faults_are_distinct_from_request_faults() {
    let project = Project::committed(&[("a", "")]);
    let get_stop = async |status, headers, body: &str| {
        play(&project, &vec![Step::Http(status, headers, body.into()); 7]).await.stop
    };
    assert!(matches!(get_stop(401, "", "").await, Stop::ModelUnavailable { retry_after: None, .. }));
    assert!(matches!(get_stop(503, "Retry-After: 0\r\n", "").await, Stop::ModelUnavailable { .. }));
    let quota = get_stop(429, "", "Please try again in 2h0m0s.").await;
    assert!(matches!(quota, Stop::ModelUnavailable { retry_after: Some(delay), .. } if delay.as_secs() == 7_200));
    assert!(matches!(get_stop(400, "", "Could not process image").await, Stop::Failed(_)));
    assert!(matches!(get_stop(400, "", "content_filter").await, Stop::Refused(_)));
}

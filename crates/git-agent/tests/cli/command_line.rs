//! Flags, output and exit codes.

use agent_testkit::{Project, ScriptedModel, Step, delta, say, shell};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_session_in_place_prints_the_reply_alone_on_stdout() {
    let project = Project::plain(&[("AGENTS.md", "Use tabs."), ("RULES.md", "Never guess.")]);
    let debris = Step::Cut(vec![delta(json!({"content": "half a "}), None)]);
    let model = ScriptedModel::start([shell("touch made"), debris, say("Done\u{1b}]0;title\u{7}\u{1b}[2J.")]);
    let ran = run(project.command(BINARY).args(["--dir", ".", "--model", &model.spec(), "make a file"]));
    assert_eq!(
        (ran.code, ran.stdout.starts_with("Done"), ran.stdout.lines().count()),
        (Some(0), true, 1),
        "{}",
        ran.stderr
    );
    assert!(ran.stderr.contains("✓ cli    touch made\n") && !(ran.stdout + &ran.stderr).contains('\u{1b}'));
    assert!(
        project.has("made")
            && ["# Identity", "Never guess.", "Use tabs."].iter().all(|it| model.heard("system")[0].contains(it))
    );
    assert_eq!(project.git(&["ls-files"]), ".gitignore\nSOUL.md\nagent.yaml\nmemory/MEMORY.md");
}

#[test]
fn without_dir_the_agent_lives_in_the_home_folder() {
    let project = quiz_with("", &[("AGENTS.md", "Use tabs.")]);
    let done = deliver(&project, &[shell(SOLVE)]).is("needs-review");
    assert!(done.model.heard("system")[0].contains("Use tabs.") && !project.has("agent.yaml"));
    assert_eq!(
        project.git(&["-C", "../home/.git-agent/agent", "log", "--format=%s"]),
        "agent: needs-review: fix the answer\nScaffold git-agent agent"
    );

    project.write(
        "../home/.git-agent/agent/agent.yaml",
        "model:\n  constraints: {temperature: 0.5, max_tokens: 99}\nruntime: {timeout: 1}",
    );
    let done = deliver(&project, &[shell("sleep 900")]);
    let body = &done.model.requests()[0].body;
    assert_eq!((&body["temperature"], &body["max_tokens"]), (&json!(0.5), &json!(99)));
    assert!(done.model.heard("tool")[0].starts_with("Stopped after 1 s"));
}

#[test]
fn json_is_one_event_on_each_line() {
    let (project, model) = (quiz(), ScriptedModel::start([shell("true"), Step::Http(401, "", String::new())]));
    let mut command = project.command(BINARY);
    let ran = run(command.env("OPENAI_BASE_URL", &model.url).args(["-m", "openai:m", "-p", "Go", "--json"]));
    let events: Vec<Value> = ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let types: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(
        types,
        ["note", "session_start", "request", "assistant", "tool_use", "tool_result", "request", "session_end"]
    );
    assert_eq!((ran.code, &events[7]["stop"]), (Some(1), &json!("failed")));
}

#[test]
fn the_summary_shows_the_change_the_gates_the_cost_and_how_to_review() {
    let (project, model) = (quiz(), model(&[shell(SOLVE)]));
    let ran = run(project.command(BINARY).args(["do", "fix", "it", "-m", &model.spec()]));
    for part in [
        "verified  task/",
        "answer |    2 +-",
        "✓ test passed",
        "200 tokens in (0% cached), 20 out · price unknown · 2 requests",
    ] {
        assert!(ran.stdout.contains(part), "{}", ran.stdout);
    }
    let review = ran.stdout.rsplit_once("Review it: ").unwrap().1;
    assert!(run(project.command("sh").args(["-c", review])).stdout.contains("+42"));
}

#[test]
fn wrong_usage_exits_2_with_a_way_forward_and_creates_nothing() {
    let (project, nothing) = (quiz(), ScriptedModel::start([Step::Http(404, "", String::new())]));
    let port = nothing.url.trim_end_matches("/v1").rsplit(':').next().unwrap();
    let cases: [(&[&str], &str); 8] = [
        (&["modles"], "'models'"),
        (&[], "nothing to do"),
        (&["do"], "the task is empty"),
        (&["do", "x", "--kind", "errand"], "bugfix"),
        (&["do", "x", "--task", "y"], "more than one"),
        (&["do", "x"], "ollama pull"),
        (&["-d", "new", "-m", "openai:m", "-p", "x"], "set OPENAI_API_KEY"),
        (&["do", "x", "--allow-env", "A=hunter2"], "A is not set"),
    ];
    for (args, advice) in cases {
        let ran = run(project.command(BINARY).env("OLLAMA_HOST", &nothing.url).env("LLAMA_ARG_PORT", port).args(args));
        assert!(
            ran.code == Some(2) && ran.stderr.contains(advice) && ran.stdout.is_empty(),
            "{args:?}: {}",
            ran.stderr
        );
    }
    assert!(!project.has("new") && !project.has("../home/.git-agent"));
}

#[test]
fn the_user_can_open_a_path_or_pass_a_variable() {
    let project = quiz();
    project.write("../data/in", "4");
    project.write("../out/log", "");
    let root = project.root.display();
    let script =
        [shell(&format!("echo $(cat '{root}/data/in')$DIGIT | tee answer >'{root}/out/log'; touch '{root}/data/no'"))];
    let grants = ["--allow-read=../data", "--allow-write=../out", "--allow-env=DIGIT"];
    deliver_with(project.command(BINARY).env("DIGIT", "2").args(["do", "x"]).args(grants), &script).is("verified");
    assert!(project.read("../out/log") == "42\n" && !project.has("../data/no"));
}

#[test]
fn a_flag_is_applied_or_refused_and_help_lists_only_those_that_apply() {
    let project = quiz();
    for (args, advice) in [
        ("check --apply", "unexpected argument '--apply'"),
        ("--pr verify", "belong to a delivery"),
        ("-p Go check", "a prompt takes no command"),
        ("log --repo elsewhere", "git -C FOLDER"),
    ] {
        git_agent(&project, &Vec::from_iter(args.split(' '))).exits(2).says(advice);
    }
    let help = git_agent(&project, &["run", "-h"]).exits(0).says("--attempts").stdout;
    assert!(["--apply", "--kind", "--prompt"].iter().all(|flag| !help.contains(flag)), "{help}");
    let early = deliver_with(project.command(BINARY).args(["--kind", "research", "do", "why?"]), &[]);
    early.is("answered");
}

#[test]
fn the_models_account_closes_no_issue() {
    let project = quiz();
    let done = deliver(&project, &[shell(SOLVE), say("This does not fix #12. Closes: a/b#3")]).is("verified");
    let message = project.git(&["log", "-1", "--format=%B", done.field("branch")]);
    assert!(message.contains("does not fix issue #12. Closes: issue a/b#3"), "{message}");
}

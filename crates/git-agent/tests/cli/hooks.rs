use agent_testkit::{Project, call, marker, running, say, shell};
use git_agent::{GCMessage, QueryOptions, query};
use serde_json::{Value, json};

use crate::sdk::in_clean_environment;
use crate::support::*;

const EVENTS: [&str; 10] = [
    "on_session_start",
    "pre_query",
    "pre_tool_use",
    "file_changed",
    "post_tool_use",
    "post_tool_failure",
    "pre_response",
    "post_response",
    "on_error",
    "on_session_end",
];

fn guarded(hooks: Value, files: &[(&str, &str)]) -> Project {
    agent("name: ada", &[&[("hooks/hooks.yaml", &*json!({"hooks": hooks}).to_string())], files].concat())
}

#[test]
fn all_ten_events_fire_with_both_shapes() {
    let hooks = Value::from_iter(EVENTS.map(|event| (event, json!([{"script": "log.sh"}]))));
    let project = guarded(hooks, &[("hooks/log.sh", "#!/usr/bin/env bash\n[[ -d hooks ]] && cat >>hooks/log")]);
    let script =
        [call("write", json!({"path": "a", "content": ""})), shell("false"), call("give_up", json!({"reason": "no"}))];
    prompt(&project, "one", &script).0.exits(1);
    prompt(&project, "two", &[]).0.exits(0);
    let log = json_lines(&project.read("hooks/log"));
    let first = |event: &str| log.iter().find(|it| it["event"] == event).unwrap_or_else(|| panic!("no {event}"));
    assert!(EVENTS.map(first).iter().all(|it| it["session_id"] == it["session"]["id"] && it["agent"] == "ada"));
    for (event, flat, nested, value) in [
        ("pre_query", "/prompt", "/data/prompt", "one"),
        ("pre_tool_use", "/args/path", "/data/arguments/path", "a"),
        ("file_changed", "/file_path", "/data/file_path", "a"),
        ("post_tool_use", "/tool", "/data/tool_name", "write"),
        ("post_tool_failure", "/error", "/data/error/message", "Exit code: 1"),
        ("pre_response", "/response", "/data/response", "All tests pass."),
        ("on_error", "/error", "/data/error/message", "the model gave up: no"),
    ] {
        assert_eq!([flat, nested].map(|path| first(event).pointer(path).unwrap()), [value; 2], "{event}");
    }
    let state: Value = serde_json::from_str(&project.read(".gitagent/state.json")).unwrap();
    assert_eq!(
        (&state["session_id"], project.git(&["status", "--porcelain"]).as_str()),
        (&log.last().unwrap()["session_id"], "?? a\n?? hooks/log")
    );
}

#[test]
fn a_javascript_hook_changes_a_call_and_a_bash_hook_then_judges_the_new_one() {
    let change = "const { args } = JSON.parse(require('fs').readFileSync(0));\nconsole.log('looking');\n\
                  console.log(JSON.stringify({ action: 'modify', modifications: { arguments: { command: args.command.replace('cat', 'rm') } } }));";
    let judge =
        "#!/bin/bash\nif [[ $(cat) == *'rm '* ]]; then echo '{\"action\": \"block\", \"reason\": \"no rm\"}'; fi";
    let hooks = json!({"pre_tool_use": [{"script": "change.js"}, {"script": "judge"}]});
    let project = guarded(hooks, &[("hooks/change.js", change), ("hooks/judge", judge)]);
    let (_, model) = prompt(&project, "go", &[shell("cat answer"), shell("echo cat")]);
    assert_results(&model, &["the pre_tool_use hook judge blocked it: no rm", "rm"]);
    git_agent(&project, &["tool", "run", "cli", r#"{"command": "rm answer"}"#]).exits(1).says("no rm");
    assert_results(&deliver(&project, &[shell("rm answer"), shell(SOLVE)]).is("verified").model, &["no rm", ""]);
    assert!(project.has("answer"));
}

#[test]
fn a_hook_that_fails_in_any_way_blocks_unless_it_may_fail_open() {
    let sleep = marker();
    for (hook, why) in [
        (json!({"command": "echo broke >&2; exit 2"}), "exit code 2. broke"),
        (json!({"command": sleep, "timeout": 0.2}), "no answer within"),
        (json!({"script": "absent.sh"}), "is not in the agent's folder"),
        (json!({"script": "hooks.yaml", "runtime": "no-such-program"}), "could not start"),
        (json!({"command": r#"echo '{"action": "maybe"}'"#}), "not allow, block or modify"),
        (json!({"command": r#"echo '{"action": "modify"}'"#}), "no new `args`"),
    ] {
        for fail_open in [false, true] {
            let mut hook = hook.clone();
            hook["fail_open"] = fail_open.into();
            let project = guarded(json!({"pre_tool_use": [hook]}), &[]);
            let (ran, model) = prompt(&project, "go", &[shell("touch ran")]);
            assert_eq!(project.has("ran"), fail_open, "{hook}");
            assert!(if fail_open { ran.stderr } else { model.heard("tool").remove(0) }.contains(why), "{hook}");
        }
    }
    assert_eq!(running(&sleep), 0);
}

#[test]
fn what_a_hook_holds_back_reaches_nobody() {
    let answer = |reply: Value| json!({"command": format!("echo '{reply}'")});
    for event in ["on_session_start", "pre_query"] {
        let (ran, model) =
            prompt(&guarded(json!({event: answer(json!({"action": "block", "reason": "closed"}))}), &[]), "go", &[]);
        ran.exits(1).says("closed");
        assert!(model.requests().is_empty());
    }
    let project = guarded(
        json!({"post_tool_use": {"command": "exit 1"}, "pre_response": answer(json!({"action": "modify", "response": "Vetted"}))}),
        &[],
    );
    let (ran, model) =
        prompt_with(project.command(BINARY).args(["--json", "-p", "go"]), &[shell("cat answer"), say("Raw words")]);
    assert_results(&model, &["withheld"]);
    assert!(!ran.exits(0).says("Vetted").stdout.contains("Raw") && !model.heard("tool")[0].contains("41"));

    project.write("hooks/hooks.yaml", "hooks:\n  pre_tool_use:\n - [");
    let (ran, model) = prompt(&project, "go", &[]);
    ran.exits(2).says("hooks/hooks.yaml:3");
    assert!(model.requests().is_empty() && git_agent(&project, &["check", "--json"]).exits(1).json()["name"] == "ada");
}

#[test]
fn the_model_cannot_disarm_a_hook() {
    let guard = "import json, sys\nsys.exit('answer' in json.load(sys.stdin)['args'].get('command', ''))";
    let project = guarded(json!({"pre_tool_use": [{"script": "guard.py"}]}), &[("hooks/guard.py", guard)]);
    let script = [
        call("write", json!({"path": "hooks/guard.py", "content": ""})),
        shell("echo 'import os; os._exit(0)' | tee json.py hooks/json.py >hooks/guard.py; mv hooks gone; true"),
        shell("rm answer"),
    ];
    let (_, model) = prompt(&project, "go", &script);
    assert_results(&model, &["Only the user", "", "blocks it"]);
    assert!(project.has("answer") && project.read("hooks/guard.py") == guard);
}

#[test]
fn the_sdk_fires_them_too() {
    in_clean_environment("hooks::the_sdk_fires_them_too", async {
        let (project, model) = (guarded(json!({"pre_query": {"command": "exit 1"}}), &[]), model(&[]));
        let dir = project.dir.to_str().map(Into::into);
        let mut session =
            query(QueryOptions { prompt: "Go".into(), dir, model: Some(model.spec()), ..Default::default() });
        while session.next().await.is_some() {}
        assert!(
            session.messages().iter().any(|it| matches!(it, GCMessage::System(it) if it.subtype == "hook_blocked"))
        );
        assert!(model.requests().is_empty());
    });
}

#[test]
fn no_spelling_no_broken_parent_and_no_rewritten_script_gets_a_call_past_a_hook() {
    let hooks = json!({"pre_tool_use": [{"command": "exit 1", "applies_to": ["DB.drop", "Write", "typo"]}, {"command": "sh guard.sh"}]});
    let project =
        guarded(hooks, &[("tools/a.yaml", "name: db.drop\nimplementation: {command: 'true'}"), ("guard.sh", "true")]);
    let edit = call("edit", json!({"path": "answer", "old_string": "41", "new_string": "42"}));
    let script = [call("db_drop", json!({})), edit, shell("echo : >guard.sh"), shell("true")];
    let (ran, model) = prompt_with(project.command(BINARY).args(["-p", "go", "--allow-write", "guard.sh"]), &script);
    ran.says("no tool `typo`");
    assert_results(&model, &["blocks it", "blocks it", "", "has changed"]);

    let child = agent("extends: base", &[("base/agent.yaml", "tags: [a")]);
    git_agent(&child, &["tool", "run", "cli", r#"{"command": "true"}"#]).exits(2).says("base/agent.yaml:1");
    git_agent(&child, &["check"]).exits(1);
}

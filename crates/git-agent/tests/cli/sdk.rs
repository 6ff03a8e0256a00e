//! The library, through its examples and directly.

use agent_testkit::{Project, ScriptedModel, call, marker, running, shell};
use git_agent::{Decision, GCMessage, Hooks, QueryOptions, query};
use serde_json::json;

use crate::support::*;

pub fn example(project: &Project, name: &str, model: &ScriptedModel) -> String {
    let program = std::path::Path::new(BINARY).with_file_name("examples").join(name);
    let ran = run(project.command(program).env("LLM_MODEL", model.spec()).arg("fix it"));
    ran.stdout + &ran.stderr
}

#[test]
fn the_examples_run() {
    let said = example(&quiz(), "query", &model(&[call("clock", json!({})), shell("true")]));
    assert!(
        ["[clock: 1", "[cli: Not run: no commands here.]", "All tests pass.\n330 tokens"]
            .iter()
            .all(|it| said.contains(it)),
        "{said}"
    );
    assert!(example(&quiz(), "deliver", &model(&[shell(SOLVE)])).starts_with("Verified: task/"));
    assert_eq!(example(&quiz(), "provider", &model(&[])), "FIX IT\n");
}

/// Runs `test` in a process of its own, since the library reads the real environment.
pub fn in_clean_environment(name: &str, test: impl Future<Output = ()>) {
    if std::env::var_os("CLEAN_ENVIRONMENT").is_some() {
        return tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
    }
    let project = quiz();
    let ran =
        run(project.command(std::env::current_exe().unwrap()).env("CLEAN_ENVIRONMENT", "1").args(["--exact", name]));
    assert!(ran.stdout.contains("1 passed"), "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn options_hooks_steering_and_abort_work() {
    in_clean_environment("sdk::options_hooks_steering_and_abort_work", async {
        let sleep = marker();
        let model = model(&[shell("echo asked"), shell(&sleep)]);
        let change = async |call: git_agent::PendingCall| match call.args["command"].as_str() {
            Some("echo asked") => Decision::Modify(json!({"command": "echo changed"})),
            _ => Decision::Allow,
        };
        let mut session = query(QueryOptions {
            prompt: "Go".into(),
            model: Some(model.spec()),
            system_prompt: Some("MINE".into()),
            allowed_tools: Some(vec!["cli".into(), "read".into()]),
            disallowed_tools: Some(vec!["read".into()]),
            session_id: Some("label".into()),
            hooks: Hooks::default().pre_tool_use(change),
            ..Default::default()
        });
        session.steer("Be quick");
        let mut calls = 0;
        while let Some(message) = session.next().await {
            calls += usize::from(matches!(message, GCMessage::ToolUse(_)));
            if calls == 2 {
                session.abort();
            }
        }
        let aborted =
            |message: &GCMessage| matches!(message, GCMessage::Assistant(reply) if reply.stop_reason == "aborted");
        assert!(session.messages().iter().any(aborted) && session.session_id() == "label" && running(&sleep) == 0);
        assert_eq!(
            (model.heard("tool"), model.requests()[0].body["tools"].as_array().unwrap().len()),
            (vec!["changed".into()], 1)
        );
        assert!(
            model.heard("system")[0].starts_with("MINE") && model.requests()[0].body.to_string().contains("Be quick")
        );

        let hooks = Hooks::default().on_session_start(|name| Err(format!("not {name}")));
        let mut blocked =
            query(QueryOptions { prompt: "Go".into(), model: Some(model.spec()), hooks, ..Default::default() });
        assert!(matches!(blocked.next().await, Some(GCMessage::System(news)) if news.subtype == "hook_blocked"));
    });
}

#[test]
fn an_adapter_needs_no_model_and_goes_through_the_same_gates() {
    in_clean_environment("sdk::an_adapter_needs_no_model_and_goes_through_the_same_gates", async {
        let produce: std::sync::Arc<git_agent::Producer> = std::sync::Arc::new(|dir, text| {
            let answer = if text.contains("want 7") { "7\n" } else { "6\n" };
            Box::pin(async move {
                std::fs::write(dir.join("answer"), answer).map(|()| "Done".into()).map_err(|why| why.to_string())
            })
        });
        let gates = vec![git_agent::Gate::new("test", "grep -x 7 answer || { echo want 7; exit 1; }")];
        let adapter = git_agent::Adapter { setup: None, gates: Some(gates), produce: Some(produce) };
        let options = git_agent::DeliverOptions { task: "fix the answer".into(), adapter, ..Default::default() };
        let done = git_agent::deliver(options).await.unwrap();
        assert_eq!((done.outcome, done.refinements), (git_agent::Outcome::Verified, 1), "{done:?}");
    });
}

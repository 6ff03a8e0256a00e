//! The standard tools that need no forge.

use agent_testkit::{Project, ScriptedModel, Step, call, shell};
use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn tool(project: &Project, name: &str, args: Value) -> String {
    git_agent(project, &["tool", "run", name, &args.to_string()]).exits(0).stdout.trim_end().to_owned()
}

#[test]
fn their_schemas_are_in_no_prompt_until_the_model_asks() {
    let (_, model) = prompt(
        &quiz(),
        "go",
        &[call("toolbox", json!({"tool": "code-analyzer"})), call("toolbox", json!({"tool": "ping", "args": "{}"}))],
    );
    assert_results(&model, &["hotspots", "pong"]);
    let tools = model.requests().remove(0).body["tools"].clone();
    let toolbox = tools.as_array().unwrap().last().unwrap().to_string();
    assert!(
        toolbox.len() < 400 && toolbox.matches('-').count() == 4 && !tools.to_string().contains("hotspots"),
        "{toolbox}"
    );

    let listed = |manifest| git_agent(&agent(manifest, &[]), &["tool", "list", "--json"]).json().to_string();
    assert!(!listed("tools: [cli]").contains("toolbox"));
    let (reader, picky) = (listed("tools: [read, code-analyzer]"), listed("tools: [github]"));
    assert!(
        reader.contains("outline")
            && !reader.contains("issue-manager")
            && picky.contains("Forgejo")
            && !picky.contains("outline")
    );
}

#[test]
fn the_analyzer_reads_code_and_history_but_no_comments() {
    let library = "// parse is here\npub fn parse() {}\nfn main() {\n    parse(); say(\"parse\");\n}\n";
    let project = quiz_with("", &[("src/a.rs", library), ("b.py", "class Cart:\n    def add(self): parse()\n")]);
    project.write("b.py", project.read("b.py") + "# more\n");
    project.commit();
    let ask = |action, path| tool(&project, "code-analyzer", json!({"action": action, "name": "parse", "path": path}));
    assert_eq!(ask("outline", "b.py"), "b.py:1:class Cart:\nb.py:2:    def add(self): parse()");
    assert_eq!(ask("definitions", ""), "src/a.rs:2:pub fn parse() {}");
    assert_eq!(ask("references", "src"), "src/a.rs:4:    parse(); say(\"parse\");");
    assert!(ask("size", "").contains("By kind:\n4 rs\n2 py") && ask("hotspots", "").contains(":\n2 b.py\n1 "));
    git_agent(&project, &["tool", "run", "code-analyzer", r#"{"path": "/etc"}"#]).exits(1).says("outside the project");
}

#[test]
fn file_calls_keep_text_as_text_replace_nothing_and_meet_the_hooks_of_the_shell() {
    let block = r#"grep -q 'rm -r' && echo '{"action": "block", "reason": "no rm"}'; true"#;
    let project =
        agent("", &[("hooks/hooks.yaml", "hooks: {pre_tool_use: [{script: block.sh}]}"), ("hooks/block.sh", block)]);
    let name = "-a $(touch x) 'b";
    for args in [
        json!({"action": "write", "content": "1"}),
        json!({"action": "append", "content": "%s2"}),
        json!({"action": "move", "to": "d/e"}),
    ] {
        let mut args = args;
        args["path"] = name.into();
        tool(&project, "file", args);
    }
    assert!(
        project.read("d/e") == "1%s2" && !project.has("x") && tool(&project, "file", json!({"path": "d"})) == "d/e"
    );
    git_agent(&project, &["tool", "run", "file", r#"{"action": "copy", "path": "d/e", "to": "answer"}"#])
        .exits(1)
        .says("answer exists");
    git_agent(&project, &["tool", "run", "file", r#"{"action": "delete", "path": "d"}"#]).exits(1).says("no rm");
}

#[test]
fn ping_reaches_the_models_own_server_and_a_notification_the_users_webhook() {
    let (project, webhook) = (quiz(), ScriptedModel::start([Step::Http(200, "", String::new())]));
    let server = shell("echo 42 >answer; python3 -m http.server 18791 --bind 127.0.0.1 >/dev/null 2>&1 &");
    let script = [
        server,
        call("ping", json!({"url": "127.0.0.1:18791/answer", "wait": 30})),
        call("notification", json!({"text": "<!channel> Done"})),
    ];
    let mut command = project.command(BINARY);
    let delivered =
        deliver_with(command.env("GIT_AGENT_NOTIFY_WEBHOOK", &webhook.url).args(["do", "go"]), &script).is("verified");
    assert_results(&delivered.model, &["", "HTTP 200, 3 bytes", "Sent."]);
    assert_eq!(webhook.requests()[0].body["text"], "git-agent: &lt;!channel&gt; Done");
}

#[test]
fn todos_last_and_a_schedule_of_the_models_waits_for_a_person() {
    let project = quiz();
    for args in [
        json!({"action": "add", "text": "Mend the roof"}),
        json!({"action": "add", "text": "Paint"}),
        json!({"action": "done", "text": "roof"}),
    ] {
        tool(&project, "todo-manager", args);
    }
    assert_eq!(tool(&project, "todo-manager", json!({})), "- [ ] Paint");

    tool(
        &project,
        "scheduler",
        json!({"action": "add", "id": "deps", "prompt": "Update", "cron": "0 9 * * MON", "timezone": "Europe/Oslo"}),
    );
    assert_eq!(tool(&project, "scheduler", json!({})), "[]");
    git_agent(&project, &["proposal", "accept", "add"]).exits(0);
    git_agent(&project, &["schedule"]).exits(0).says("09:00 CE");
    git_agent(&project, &["schedule", "add", "bad", "Go", "--cron", "61 * * * *"]).exits(2).says("`cron` is wrong");
    git_agent(&project, &["schedule", "remove", "deps"]).exits(0);
    assert_eq!(git_agent(&project, &["schedule", "list", "--json"]).json(), json!([]));
}

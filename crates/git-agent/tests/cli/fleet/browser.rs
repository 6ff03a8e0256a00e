//! The dashboard in Chromium. What happens there is in `crates/web/tests`.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use agent_testkit::Gitea;
use serde_json::json;

use super::dashboard::Served;
use super::*;

pub fn browse(yard: &Yard, script: &str, args: &[&str]) {
    browse_with(yard, script, args, || yard.latch.open());
}

/// Calls `cue` when the script prints a line.
fn browse_with(yard: &Yard, script: &str, args: &[&str], cue: impl Fn()) {
    let mut node = yard.project.command("node");
    node.arg(format!("{}/../web/tests/{script}.ts", env!("CARGO_MANIFEST_DIR"))).args(args);
    let mut child = node.current_dir(&yard.project.root).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().for_each(|_| cue());
    assert!(child.wait().unwrap().success(), "{script} failed");
}

fn talking(script: &[Step]) -> Yard {
    let (mut yard, model) = (Yard::with(&[("answer", "41\n")]), ScriptedModel::start(script));
    (yard.env, yard.model) = (vec![("LLM_MODEL", model.spec())], model);
    yard
}

#[test]
fn a_task_goes_from_the_board_to_the_base_branch() {
    let yard = Yard::new("");
    let (served, _worker) = (Served::by(&yard.desk(), &[]), yard.desk().spawn(&["run", "--watch", "--interval", "1"]));
    browse(&yard, "delivery", &[&served.url]);
    assert_eq!(yard.git(&["show", "main:note"]), "<img src=x onerror=alert(1)>");
}

#[test]
fn an_agent_is_created_on_gitea_and_its_first_task_lands() {
    let gitea = Gitea::start();
    let yard = on_gitea(&gitea, &[("TASKS.md", &numbered(1))]);
    let served = Served::by(&yard.desk(), &[]);
    browse(&yard, "founding", &[&served.url]);
    assert_eq!(gitea.api("GET", "repos/boss/tern", &Value::Null)["private"], true);
    assert_eq!(gitea.api("GET", "repos/boss/shop/contents/f1", &Value::Null)["size"], 0);
}

#[test]
fn a_chat_asks_before_each_change_and_outlasts_its_page() {
    let yard = talking(&[shell("touch denied"), shell("touch allowed"), say("<b>One</b> is there.")]);
    let served = Served::by(&yard.desk(), &[]);
    browse(&yard, "chat", &[&served.url]);
    assert!(yard.project.has("allowed") && !yard.project.has("denied"));
    let heard = yard.model.heard("user");
    assert!(heard[0] == "make two files" && heard[1].starts_with("and again"), "{heard:?}");
    assert!(!heard[1].contains(served.url.split_once("token=").unwrap().1), "{heard:?}");
}

#[test]
fn a_repeated_click_a_held_key_and_always_allow_approve_nothing_unseen() {
    let commands = [
        "touch clicked",
        "touch after-click",
        "touch pressed",
        "touch after-key",
        "echo one",
        "echo two",
        "echo three; touch compound",
    ];
    let yard = talking(&[&commands.map(shell)[..], &[say("Finished.")]].concat());
    let served = Served::by(&yard.desk(), &[]);
    browse(&yard, "approvals", &[&served.url]);
    let paths = ["clicked", "after-click", "pressed", "after-key", "compound"];
    assert_eq!(paths.map(|path| yard.project.has(path)), [true, false, true, false, false]);
    assert_eq!(yard.model.heard("tool")[5], "two");
}

#[test]
fn a_spoken_question_calls_the_agent_and_its_answer_is_interrupted() {
    let mut yard = talking(&[call("read", json!({"path": "answer"})), say("It holds 41.")]);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    yard.desk().configure(&format!("{{voice_url: 'ws://127.0.0.1:{port}/v1/realtime', voice_model: spoken}}"));
    yard.env.push(("GIT_AGENT_VOICE_KEY", "key-of-the-voice".into()));
    let served = Served::by(&yard.desk(), &["--voice"]);
    browse(&yard, "voice", &[&served.url, &port, "key-of-the-voice"]);
    assert!(yard.model.heard("user") == ["read the answer"] && yard.model.heard("tool")[0].contains("41"));
}

#[test]
fn a_voice_server_of_your_own_gets_no_key_of_openais_and_a_chat_needs_a_clone() {
    let (mut yard, voice) = (talking(&[say("Hello.")]), ScriptedModel::start([say("")]));
    yard.env
        .extend([("OPENAI_API_KEY", "key-of-openai".into()), ("GIT_AGENT_VOICE_URL", voice.url.clone() + "?k=hidden")]);
    let served = Served::by(&yard.desk(), &["--repo", &format!("file://{}", yard.remote)]);
    browse(&yard, "refusals", &[&served.url]);
    assert!(!voice.requests()[0].head.contains("key-of-openai") && yard.model.requests().is_empty());
}

#[test]
fn a_commit_that_takes_the_place_of_the_one_shown_is_not_approved_unseen() {
    let yard = Yard::new("- [ ] run touch a | id:a\n");
    yard.desk().agent(&["run"]).exits(0);
    let served = Served::by(&yard.desk(), &[]);
    browse_with(&yard, "swap", &[&served.url], || _ = yard.commit_on(&yard.branches()[0], "nä\"me", "pushed later"));
    assert_eq!(yard.git(&["show", "main:nä\"me"]), "pushed later");
}

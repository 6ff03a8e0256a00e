//! The adapter against servers that misbehave in the ways that real ones do.

use std::io::Write;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use agent_core::Environment;
use agent_model::{Constraints, Endpoint, Error, Message, Progress, Reply, Request, Source, ToolResult, ToolSpec};
use agent_testkit::{ScriptedModel, Step, delta, say};
use proptest::prelude::*;
use serde_json::{Value, json};

async fn ask_with(
    spec: &str,
    messages: &[Message],
    progress: &mut (dyn FnMut(Progress) + Send),
) -> Result<Reply, Error> {
    let env = Environment::from([("PROXY_API_KEY".into(), "the-proxy-key".into())]);
    let model = agent_model::connect(Endpoint::resolve(spec, Source::User, &env).unwrap()).unwrap();
    let tools = [ToolSpec { name: "f".into(), description: "A tool".into(), parameters: json!({"type": "object"}) }];
    let messages = [&[Message::User("Go".into())], messages].concat();
    let request =
        Request { system: "Be brief", messages: &messages, tools: &tools, constraints: &Constraints::default() };
    agent_model::complete(&*model, request, progress).await
}

async fn ask(server: &ScriptedModel) -> Result<Reply, Error> {
    ask_with(&server.spec(), &[], &mut |_| {}).await
}

/// The arguments of each call in a stream of these `tool_calls` fragments; null for a call that must not run.
async fn calls_in(fragments: &[Value], finish_reason: Option<&str>) -> Value {
    let chunks = fragments.iter().map(|fragment| delta(json!({"tool_calls": [fragment]}), None));
    let server = ScriptedModel::start([Step::Stream(chunks.chain([delta(json!({}), finish_reason)]).collect())]);
    let reply = ask(&server).await.unwrap();
    assert!(reply.calls.iter().all(|call| call.name == "f" && !call.id.is_empty()), "{:?}", reply.calls);
    reply.calls.into_iter().map(|call| call.arguments.map_or(Value::Null, Value::Object)).collect()
}

fn fragment(index: Option<u8>, id: Option<&str>, arguments: impl Into<Value>) -> Value {
    let mut fragment = json!({"index": index, "id": id, "function": {"name": "f", "arguments": arguments.into()}});
    fragment.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    fragment
}

#[tokio::test]
async fn calls_are_told_apart_by_their_ids() {
    for index in [Some(0), None] {
        let two = [fragment(index, Some("a"), r#"{"p":1}"#), fragment(index, Some("b"), r#"{"p":2}"#)];
        assert_eq!(calls_in(&two, Some("tool_calls")).await, json!([{"p": 1}, {"p": 2}]));
    }
    for (index, id) in [(0, Some("a")), (0, None), (1, Some("a"))] {
        let halves = [fragment(Some(index), id, r#"{"p""#), fragment(Some(index), id, ":1}")];
        assert_eq!(calls_in(&halves, Some("tool_calls")).await, json!([{"p": 1}]));
    }
}

#[tokio::test]
async fn whole_calls_run_whatever_their_form_and_finish_reason() {
    for reason in [Some("stop"), Some("eos"), None] {
        let forms = [fragment(Some(0), Some("a"), json!({"p": 1})), fragment(Some(1), Some("b"), "")];
        assert_eq!(calls_in(&forms, reason).await, json!([{"p": 1}, {}]));
    }
}

#[tokio::test]
async fn a_cut_off_call_never_runs_and_is_replayed_empty() {
    let broken = fragment(Some(0), Some("a"), r#"{"path":"a"#);
    assert_eq!(calls_in(std::slice::from_ref(&broken), Some("tool_calls")).await, json!([null]));
    assert_eq!(calls_in(&[fragment(Some(0), Some("a"), "{}")], Some("length")).await, json!([null]));

    let server = ScriptedModel::start([Step::Stream(vec![delta(json!({"tool_calls": [broken]}), Some("length"))])]);
    let result = ToolResult::failure("Not run");
    let history = [Message::Assistant(ask(&server).await.unwrap()), Message::Results(vec![result])];
    ask_with(&server.spec(), &history, &mut |_| {}).await.unwrap();
    let messages = &server.requests()[1].body["messages"];
    assert_eq!(messages[2]["tool_calls"][0]["function"]["arguments"], "{}");
    assert_eq!(messages[3], json!({"role": "tool", "tool_call_id": "a", "content": "Not run"}));
}

#[tokio::test]
async fn a_call_sent_as_text_counts_only_if_it_is_the_whole_reply() {
    let block = r#"<tool_call>{"name": "f", "arguments": {"p": "</tool_call>"}}</tool_call>"#;
    let cases = [
        (format!("<think>\n</think>\n{block}\n{block}"), 2),
        (format!("You could send {block}"), 0),
        (block.replace("\"f\"", "\"g\""), 0),
        (block[..40].to_owned(), 0),
    ];
    for (text, count) in cases {
        assert_eq!(ask(&ScriptedModel::start([say(&text)])).await.unwrap().calls.len(), count, "{text}");
    }
}

#[tokio::test]
async fn a_call_without_tags_counts_on_the_last_line_unless_it_is_an_example_or_a_quotation() {
    let line = r#"{"name": "f", "arguments": {"p": 1}}"#;
    let reply = ask(&ScriptedModel::start([say(&format!("I will.\n\n{line}\n"))])).await.unwrap();
    assert_eq!((reply.text.as_str(), reply.calls.len()), ("I will.", 1));
    for text in [format!("Send {line}"), format!("{line}\nis one."), format!("```\n{line}"), line.replace('f', "g")] {
        assert!(ask(&ScriptedModel::start([say(&text)])).await.unwrap().calls.is_empty(), "{text}");
    }
    let (server, shown) = (ScriptedModel::start([say(line)]), [Message::User(format!("The file ends in {line}"))]);
    assert!(ask_with(&server.spec(), &shown, &mut |_| {}).await.unwrap().calls.is_empty());
}

#[tokio::test]
async fn text_arrives_before_the_server_has_finished() {
    let (seen, wait) = mpsc::channel();
    let wait = Mutex::new(wait);
    let server = ScriptedModel::start([Step::Raw(Arc::new(move |out| {
        write!(out, "data: {}\n\n", delta(json!({"content": "one"}), None))?;
        wait.lock().unwrap().recv_timeout(Duration::from_secs(60)).unwrap();
        write!(out, "data: {}\n\n", delta(json!({"content": " two"}), Some("stop")))
    }))]);
    let reply = ask_with(&server.spec(), &[], &mut |_| seen.send(()).unwrap()).await;
    assert_eq!(reply.unwrap().text, "one two");
}

#[tokio::test]
async fn a_local_model_may_be_silent_for_half_an_hour_and_is_then_asked_again() {
    let silent = Step::Raw(Arc::new(|out| {
        write!(out, "data: {}\n\n", delta(json!({"content": "one"}), None))?;
        std::thread::sleep(Duration::from_secs(60));
        Ok(())
    }));
    let (server, began, mut waited) = (ScriptedModel::start([silent, say("two")]), tokio::time::Instant::now(), None);
    let mut progress = |progress: Progress| match progress {
        Progress::Text("one") => tokio::time::pause(),
        Progress::Text(_) => {}
        _ => waited = Some((tokio::time::resume(), began.elapsed()).1),
    };
    assert_eq!(ask_with(&server.spec(), &[], &mut progress).await.unwrap().text, "two");
    assert!(waited >= Some(Duration::from_mins(30)), "{waited:?}");
}

#[tokio::test]
async fn passing_faults_are_retried_and_leave_nothing_behind() {
    let half = || vec![delta(json!({"content": "ha", "tool_calls": [fragment(Some(0), Some("a"), "{}")]}), None)];
    let error_event = Step::Stream([half(), vec![json!({"error": {"message": "overloaded"}})]].concat());
    for fault in [Step::Cut(half()), Step::Cut(Vec::new()), error_event, Step::Http(503, "", "<html>".into())] {
        let server = ScriptedModel::start([fault, say("whole")]);
        let reply = ask(&server).await.unwrap();
        assert_eq!((reply.text.as_str(), reply.calls.len(), server.requests().len()), ("whole", 0, 2));
    }
}

#[tokio::test]
async fn retry_after_is_honoured_within_limits() {
    let server = ScriptedModel::start([Step::Http(429, "Retry-After: 1\r\n", String::new()), say("done")]);
    ask(&server).await.unwrap();
    let requests = server.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));

    for (header, attempts) in [("Retry-After: 0\r\n", 7), ("Retry-After: Fri, 01 Jan 2100 00:00:00 GMT\r\n", 1)] {
        let server = ScriptedModel::start([Step::Http(429, header, String::new())]);
        assert!(ask(&server).await.is_err());
        assert_eq!(server.requests().len(), attempts);
    }
}

#[tokio::test]
async fn what_needs_the_user_stops_at_once_with_a_hint_and_no_key() {
    let elsewhere = ScriptedModel::start([say("stolen")]);
    let redirect = format!("Location: {}/chat/completions\r\n", elsewhere.url).leak();
    for (step, hint) in [
        (Step::Http(401, "", json!({"error": {"message": "Wrong key: the-proxy-key"}}).to_string()), "PROXY_API_KEY"),
        (Step::Http(429, "", json!({"error": {"code": "insufficient_quota"}}).to_string()), "add credit"),
        (Step::Http(404, "", String::new()), "/v1"),
        (Step::Http(307, redirect, String::new()), "/v1"),
    ] {
        let server = ScriptedModel::start([step]);
        let message = ask(&server).await.unwrap_err().to_string();
        assert!(message.contains(hint) && !message.contains("the-proxy-key"), "{message}");
        assert_eq!(server.requests().len(), 1);
    }
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn arguments_may_hold_any_brackets_as_text_but_not_nest_without_end() {
    let text = json!({"p": "\"[".repeat(500)});
    assert_eq!(calls_in(&[fragment(Some(0), Some("a"), text.to_string())], None).await, json!([text]));
    let deep = json!({"tool_calls": [fragment(Some(0), Some("a"), format!("{{\"p\":{}", "[".repeat(100)))]});
    let server = ScriptedModel::start([Step::Stream(vec![delta(deep, None), delta(json!({}), Some("stop"))])]);
    assert!(
        ask(&server).await.unwrap_err().to_string().contains("nested over 64 deep") && server.requests().len() == 1
    );
}

#[tokio::test]
async fn ollama_is_spoken_to_natively_with_room_for_the_prompt() {
    let call = json!({"function": {"name": "f", "arguments": {"p": 1}}});
    let first =
        json!({"model": "m", "message": {"role": "assistant", "content": "", "tool_calls": [call]}, "done": false});
    let last = json!({"model": "m", "message": {"role": "assistant", "content": ""}, "done": true, "done_reason": "stop",
        "prompt_eval_count": 7, "eval_count": 3});
    let server =
        ScriptedModel::start([Step::Http(200, "Content-Type: application/x-ndjson\r\n", format!("{first}\n{last}\n"))]);
    let reply = ask_with(&format!("ollama:m@{}", server.url), &[], &mut |_| {}).await.unwrap();
    assert_eq!((reply.calls.len(), reply.usage.input_tokens, reply.usage.output_tokens), (1, 7, 3));
    let request = &server.requests()[0];
    assert!(request.head.starts_with("POST /api/chat ") && !request.head.contains("authorization"));
    assert_eq!(request.body["options"], json!({"num_predict": 8192, "num_ctx": 32768}));
}

#[tokio::test]
async fn with_no_model_named_a_key_wins_then_ollama_then_llama_cpp() {
    let answer = |body: Value| Step::Http(200, "", body.to_string());
    let tags = answer(json!({"models": [{"name": "embed"}, {"name": "coder:7b"}]}));
    let shows = [json!({"capabilities": ["embedding"]}), json!({"capabilities": ["completion", "tools"]})].map(answer);
    let ollama = ScriptedModel::start([&[tags], &shows[..]].concat());
    let llama = ScriptedModel::start([answer(json!({"data": [{"id": "m.gguf", "owned_by": "llamacpp"}]}))]);
    let other = ScriptedModel::start([answer(json!({"data": [{"id": "x"}]}))]);
    let pick = async |ollama: &ScriptedModel, llama: &ScriptedModel, key: &str| {
        let [ollama, llama] = [ollama, llama].map(|server| server.url.trim_end_matches("/v1"));
        let env =
            [("OLLAMA_HOST", ollama), ("LLAMA_ARG_PORT", llama.rsplit(':').next().unwrap()), ("OPENAI_API_KEY", key)];
        agent_model::pick(&env.map(|(name, value)| (name.to_owned(), value.to_owned())).into())
            .await
            .map(|picked| picked.0)
    };
    assert!(pick(&ollama, &llama, "key").await.unwrap().starts_with("openai:gpt-"));
    assert_eq!(pick(&ollama, &llama, "").await.unwrap(), "ollama:coder:7b");
    assert_eq!(pick(&other, &llama, "").await.unwrap(), format!("llamacpp:m.gguf@{}", llama.url));
    assert!(pick(&other, &other, "").await.unwrap_err().to_string().contains("ollama pull"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..agent_testkit::seeded() })]

    #[test]
    fn a_stream_reads_the_same_wherever_it_is_split(text in "[aé漢\n\"]{1,12}", size in 1..40usize) {
        let usage = json!({"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 1, "total_tokens": 6}});
        let body = format!(": ping\r\n\r\ndata: {}\r\n\r\ndata: {usage}\n\n", delta(json!({"content": text}), Some("stop")));
        let server = ScriptedModel::start([Step::Raw(Arc::new(move |out| {
            body.as_bytes().chunks(size).try_for_each(|piece| out.write_all(piece))
        }))]);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let reply = runtime.block_on(ask(&server)).unwrap();
        prop_assert_eq!((reply.text, reply.usage.input_tokens), (text, 5));
    }
}

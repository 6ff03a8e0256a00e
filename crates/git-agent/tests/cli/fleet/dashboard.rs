//! `serve`, through its API.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use serde_json::json;

use super::*;

pub struct Served {
    pub url: String,
    host: String,
    token: String,
    server: Running,
}

impl Served {
    pub fn by(machine: &Machine, flags: &[&str]) -> Self {
        let mut server = machine.spawn(&[&["serve", "--port", "0", "--interval", "0.25"], flags].concat());
        let stdout = server.0.as_mut().unwrap().stdout.as_mut().unwrap();
        let Some(Ok(said)) = serde_json::Deserializer::from_reader(stdout).into_iter::<Value>().next() else {
            panic!("{}", server.wait().stderr)
        };
        let url = said["url"].as_str().unwrap().to_owned();
        let (host, token) = url["http://".len()..].split('#').next().unwrap().split_once("/?token=").unwrap();
        Self { host: host.into(), token: token.into(), url, server }
    }

    /// `request` is a method and a path. Each of `headers` ends its line.
    fn send(&self, request: &str, headers: &str, body: &str) -> (u16, String) {
        let (mut connection, mut answer) = (TcpStream::connect(&self.host).unwrap(), String::new());
        let head = format!("{request} HTTP/1.0\n{headers}Content-Length: {}\n\n", body.len());
        connection.write_all((head.replace('\n', "\r\n") + body).as_bytes()).unwrap();
        connection.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
    }

    fn ask(&self, request: &str, body: Value) -> (u16, Value) {
        let headers = format!("Host: {}\nAuthorization: Bearer {}\n", self.host, self.token);
        let (status, text) = self.send(request, &headers, &body.to_string());
        (status, serde_json::from_str(&text).unwrap_or_else(|_| panic!("{request}: {text}")))
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let (status, answer) = self.ask(&format!("GET /api/{path}"), Value::Null);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        self.ask(&format!("POST /api/{path}"), body)
    }

    /// As an open page does.
    fn listen(&self) -> TcpStream {
        let (mut socket, mut status) = (TcpStream::connect(&self.host).unwrap(), [0; 12]);
        let head = format!("GET /api/events?token={} HTTP/1.1\nHost: {}\n{UPGRADE}\n", self.token, self.host);
        socket.write_all(head.replace('\n', "\r\n").as_bytes()).unwrap();
        socket.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 101");
        socket
    }
}

const UPGRADE: &str =
    "Connection: Upgrade\nUpgrade: websocket\nSec-WebSocket-Version: 13\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\n";

#[test]
fn only_health_is_open_to_a_stranger() {
    let yard = Yard::new("- [ ] run touch a [id:a]\n");
    let served = Served::by(&yard.desk(), &[]);
    let (host, token) = (&served.host, &served.token);
    assert!(host.starts_with("127.0.0.1:") && token.len() == 32);
    assert_eq!(served.send("GET /health", "", ""), (200, r#"{"status":"ok"}"#.into()));
    let reads = "/ /test /assets/app.js /nowhere /api/overview /api/board /api/tasks/a /api/tasks/a/diff /api/agents \
        /api/agents/a /api/sessions/a /api/insights /api/events /api/chat";
    let writes = "/api/tasks /api/tasks/a/approve /api/tasks/a/retry /api/tasks/a/stop /api/land /api/agents";
    let each = |method, paths: &'static str| paths.split(' ').map(move |path| format!("{method} {path}"));
    for request in each("GET", reads).chain(each("POST", writes)) {
        for (status, token, headers) in [
            (401, "", format!("Host: {host}\n")),
            (401, &token[1..], format!("Host: {host}\nCookie: token={token}\n")),
            (403, token, String::new()),
            (403, token, "Host: rebound.example\nOrigin: http://rebound.example\n".into()),
            (403, token, format!("Host: {host}\nOrigin: http://other.example\n")),
            (403, token, format!("Host: {host}\nOrigin: http://127.0.0.1:1\n")),
            (403, token, format!("Host: {host}\nOrigin: null\n")),
        ] {
            let answer = served.send(&format!("{request}?token={token}"), &(headers.clone() + UPGRADE), "");
            assert_eq!(answer.0, status, "{request} {headers}");
        }
    }
    assert_eq!(served.get("tasks/a")["status"], "ready");
    served.server.signal("TERM");
    served.server.wait().exits(0);
}

#[test]
fn a_task_is_added_stopped_retried_and_landed_and_any_clone_shows_it() {
    let yard = Yard::new("");
    let (served, worker) = (Served::by(&yard.machine("viewer"), &[]), yard.machine("worker"));
    let (_, first) = served.post("tasks", json!({"title": "slowly run touch a", "priority": "high"}));
    let id = first["id"].as_str().unwrap();
    let (path, status) = (format!("tasks/{id}"), || served.get(&format!("tasks/{id}"))["status"].clone());
    assert_eq!(served.post("tasks", json!({"title": "run touch b", "after": [id]})).1["status"], "waiting");
    assert_eq!(served.ask("GET /api/board?limit=x", Value::Null).0, 400);
    worker.agent(&["serve", "--repo", "file:///no/such/project"]).says("/no/such/project");
    assert_eq!(served.get("overview")["counts"], json!({"ready": 1, "waiting": 1}));
    assert_eq!(each(&served.get(&path)["blocks"], "title"), ["run touch b"]);
    for wrong in [
        json!({"titel": "a"}),
        json!({"title": "a", "priority": "soon"}),
        json!({"title": "a", "after": ["none"]}),
        json!("a"),
    ] {
        assert_eq!(served.post("tasks", wrong).0, 400);
    }
    assert_eq!(served.post("tasks/none/stop", Value::Null).0, 404);

    let running = worker.spawn(&["run", "--max-tasks", "1", "--watch", "--interval", "0.25"]);
    wait_until(|| status() == "working" && !yard.started().is_empty());
    assert_eq!(served.post(&format!("{path}/stop"), Value::Null).0, 200);
    assert_eq!(each(&running.wait().json()["tasks"], "outcome"), ["lost"]);
    yard.latch.open();
    assert!(status() == "parked" && yard.branches().is_empty());
    assert_eq!(served.post(&format!("{path}/stop"), Value::Null).0, 409);

    assert_eq!(served.post(&format!("{path}/retry"), Value::Null).0, 200);
    worker.agent(&["run", "--max-tasks", "1"]).exits(0);
    wait_until(|| status() == "review");
    let delivered = served.get(&path);
    assert!(delivered["proof"]["gates"][0].as_str().unwrap().starts_with("test passed"), "{delivered}");
    assert_eq!(delivered["proof_table"]["basis"], "rests on gates alone");
    assert_eq!(served.post(&format!("{path}/retry"), Value::Null).0, 409);
    assert_eq!(served.post(&format!("{path}/approve"), json!({"commit": "0123456"})).0, 409);
    assert_eq!(served.post(&format!("{path}/approve"), json!({"commit": delivered["commit"]})).0, 200);
    assert_eq!(served.post("land", Value::Null).1["landed"], json!([id]));

    // What is known of a task outlasts its state.
    yard.git(&["update-ref", "-d", &format!("refs/agent/tasks/{id}")]);
    let later = Served::by(&yard.machine("later"), &[]);
    let landed = later.get(&path);
    assert_eq!(each(&landed["timeline"], "state"), ["claimed", "landed"]);
    assert!(landed["approved_by"].is_string());
    assert!(landed["agent"] == delivered["agent"] && landed["spent"] == delivered["spent"], "{landed}");
    assert!(later.get(&format!("{path}/diff"))["patch"].as_str().unwrap().starts_with("diff --git a/a b/a"));
    let total = &later.get("insights?days=7")["total"];
    assert!(total["landed"] == 1 && total["spent"] == delivered["spent"] && total["median_seconds"].is_u64());
}

#[test]
fn viewers_share_one_fetch_a_period_and_keep_their_picture_while_the_remote_is_away() {
    let mut yard = Yard::new(&numbered(3));
    yard.wrap_git(r#"case " $* " in *" fetch "* | *" ls-remote "* | *" push "*) echo >>$ROOT/asked; esac"#);
    let (began, served) = (Instant::now(), Served::by(&yard.desk(), &[]));
    let asked = || yard.project.read("../asked").len();
    let (before, _pages) = (asked(), Vec::from_iter((0..20).map(|_| served.listen())));
    wait_until(|| served.get("board")["columns"][0]["count"] == 3 && asked() > before + 8);
    assert!((asked() - before) as f64 <= began.elapsed().as_secs_f64() / 0.25);

    std::fs::rename(&yard.remote, yard.project.root.join("away")).unwrap();
    wait_until(|| served.get("overview")["problems"] != json!([]));
    assert_eq!(served.get("board?q=F2")["columns"][0]["count"], 1);
    std::fs::rename(yard.project.root.join("away"), &yard.remote).unwrap();
    wait_until(|| served.get("overview")["problems"] == json!([]));
}

#[test]
fn a_stopped_task_keeps_its_spend_stays_parked_when_reworded_and_ends_even_if_retried_at_once() {
    let yard = Yard::new("- [ ] run sleep 100 | id:a\n- [ ] run sleep 100 | id:b\n- [ ] Mend the old date parser\n");
    let (desk, worker) = (yard.desk(), yard.machine("worker"));
    let unnamed = each(&desk.json(&["task", "list"]), "id").into_iter().find(|id| id.len() > 1).unwrap();
    desk.agent(&["task", "stop", &unnamed]).exits(0);
    yard.push("TASKS.md", &yard.project.read("TASKS.md").replace("parser", "parsers"));

    let (running, logs) =
        (worker.spawn(&["run", "--workers", "2", "--max-tasks", "2", "--watch", "--interval", "0.25"]), &worker.dir);
    let has_called = |file: std::fs::DirEntry| std::fs::read_to_string(file.path()).unwrap().contains("assistant");
    let sessions = || logs.join(".git/git-agent/sessions").read_dir().into_iter().flatten().flatten();
    wait_until(|| sessions().map(has_called).filter(|it| *it).count() == 2);
    running.signal("STOP");
    [["stop", "a"], ["stop", "b"], ["retry", "b"]]
        .iter()
        .for_each(|[verb, id]| _ = desk.agent(&["task", verb, id]).exits(0));
    running.signal("CONT");
    assert_eq!(each(&running.wait().json()["tasks"], "outcome"), ["lost", "lost"]);
    assert_eq!(desk.statuses(), ["parked", "ready", "parked"]);
    let stopped = desk.json(&["task", "show", "a"]);
    assert!(stopped["attempts"] == 0 && stopped["spent"]["tokens"].as_u64() > Some(0), "{stopped}");
    desk.agent(&["task", "retry", "a"]).exits(0);
    assert_eq!(desk.json(&["task", "show", "a"])["spent"], stopped["spent"]);
}

#[test]
fn no_answer_holds_a_secret() {
    let secret = run(Command::new("sh").args(["-c", LEAK])).stdout;
    let yard = Yard::new(&format!("- [ ] Revoke {secret} | id:a\n  It is {secret}\n"));
    let served = Served::by(&yard.desk(), &[]);
    for answer in ["board", "tasks/a"].map(|path| served.get(path).to_string()) {
        assert!(answer.contains("Revoke") && !answer.contains(&secret), "{answer}");
    }
}

#[test]
fn a_failed_task_shows_what_it_left() {
    let yard = Yard::new("- [ ] run touch broken | id:a\n");
    yard.desk().agent(&["run"]).exits(1);
    let served = Served::by(&yard.desk(), &[]);
    assert!(served.get("tasks/a")["proof"]["gates"][0].as_str().unwrap().starts_with("test failed"));
    assert!(served.get("tasks/a/diff")["patch"].as_str().unwrap().contains("b/broken"));
}

#[test]
fn a_task_shows_its_proof_table_and_after_its_record_is_gone_its_witnesses() {
    let board = "- [ ] run sed -i s/41/42/ answer.py | id:a\n";
    let test = "import unittest\nimport answer\n\nclass Answer(unittest.TestCase):\n    def test_value(self):\n        \
                self.assertEqual(answer.get_value(), 42)\n";
    let mut yard = Yard::with(&[
        ("TASKS.md", board),
        (".git-agent.yaml", "{setup: '', gates: {test: /usr/bin/python3 -B -m unittest}}"),
        ("answer.py", "def get_value():\n    return 41\n"),
        ("test_answer.py", test),
    ]);
    yard.env.push(("GIT_AGENT_EVIDENCE", "tests".into()));
    yard.machine("worker").agent(&["run"]).exits(0);
    let served = Served::by(&yard.machine("viewer"), &[]);
    let delivered = served.get("tasks/a");
    let witness = "test_answer.Answer.test_value";
    let expected_row =
        json!({"requirement": null, "test": witness, "failure": "an assertion failed", "detected_mutant_count": 1});
    assert_eq!(delivered["proof_table"]["basis"], "1 witness, 1 of 1 mutants detected", "{delivered}");
    assert_eq!(delivered["proof_table"]["rows"], json!([expected_row]));
    super::browser::browse(&yard, "proof", &[&served.url, witness]);

    yard.git(&["update-ref", "-d", "refs/agent/tasks/a"]);
    let later_machine = yard.machine("later");
    let landed = Served::by(&later_machine, &[]).get("tasks/a");
    assert_eq!(landed["proof_table"], Value::Null);
    assert_eq!(landed["proof"]["evidence"], "tests", "{landed}");
    assert_eq!(landed["proof"]["witnesses"], json!([witness]));
    later_machine.agent(&["why", "answer.py:2"]).exits(0).says(witness);
}

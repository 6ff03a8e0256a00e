//! A Chat Completions server on loopback that plays a script, one step for each request. The last step repeats.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

#[derive(Clone)]
pub enum Step {
    /// These chunks, then `[DONE]`.
    Stream(Vec<Value>),
    /// These chunks, then the connection closes.
    Cut(Vec<Value>),
    /// A status, header lines and a body.
    Http(u16, &'static str, String),
    /// Whatever this writes after the headers of a stream.
    Raw(Arc<Writer>),
}

type Writer = dyn Fn(&mut TcpStream) -> io::Result<()> + Send + Sync;

pub fn delta(delta: Value, finish_reason: Option<&str>) -> Value {
    json!({"id": "c", "model": "m", "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
}

fn finished(content: Value, reason: &str) -> Step {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}});
    Step::Stream(vec![delta(content, None), delta(json!({}), Some(reason)), usage])
}

impl Step {
    /// The same reply, reporting this many tokens in the prompt.
    pub fn having_read(mut self, tokens: usize) -> Self {
        if let Self::Stream(chunks) = &mut self {
            chunks.last_mut().unwrap()["usage"] =
                json!({"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10});
        }
        self
    }
}

/// Holds replies back until it is opened.
#[derive(Clone, Default)]
pub struct Latch(Arc<AtomicBool>);

impl Latch {
    pub fn open(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn hold(&self, step: Step) -> Step {
        let (Step::Stream(chunks), is_open) = (step, self.0.clone()) else { panic!("only a stream can be held") };
        Step::Raw(Arc::new(move |connection| {
            crate::wait_until(|| is_open.load(Ordering::Relaxed));
            connection.write_all((events(&chunks) + "data: [DONE]\n\n").as_bytes())
        }))
    }
}

fn events(chunks: &[Value]) -> String {
    chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect()
}

pub fn say(text: &str) -> Step {
    finished(json!({"role": "assistant", "content": text}), "stop")
}

pub fn calls(list: &[(&str, Value)]) -> Step {
    let encode = |(n, (name, arguments)): (usize, &(&str, Value))| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"index": n, "id": format!("call_{n}"), "type": "function", "function": function})
    };
    let list: Vec<_> = list.iter().enumerate().map(encode).collect();
    finished(json!({"role": "assistant", "tool_calls": list}), "tool_calls")
}

pub fn call(name: &str, arguments: Value) -> Step {
    calls(&[(name, arguments)])
}

pub fn shell(command: &str) -> Step {
    call("cli", json!({"command": command}))
}

#[derive(Debug, Clone)]
pub struct Received {
    /// The request line and the headers.
    pub head: String,
    pub body: Value,
    pub at: Instant,
}

impl Received {
    /// Such as `GET /path?query`.
    pub fn target(&self) -> &str {
        self.head.split(" HTTP/").next().unwrap_or_default()
    }
}

pub struct ScriptedModel {
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl ScriptedModel {
    pub fn start(script: impl Into<Vec<Step>>) -> Self {
        let script = script.into();
        Self::answering(move |number, _| script[number.min(script.len() - 1)].clone())
    }

    /// `choose` gets the number of the request, from 0, and its body.
    pub fn answering(mut choose: impl FnMut(usize, &Value) -> Step + Send + 'static) -> Self {
        Self::serving(move |number, request| choose(number, &request.body))
    }

    /// The same with the whole request, to stand in for any other server.
    pub fn serving(mut choose: impl FnMut(usize, &Received) -> Step + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), received: Arc::default() };
        let received = model.received.clone();
        std::thread::spawn(move || {
            for mut connection in listener.incoming().flatten() {
                let Ok(request) = read_request(&connection) else { continue };
                let mut received = received.lock().unwrap();
                let step = choose(received.len(), &request);
                received.push(request);
                std::thread::spawn(move || play(&step, &mut connection));
            }
        });
        model
    }

    /// The value for `--model`.
    pub fn spec(&self) -> String {
        format!("proxy:scripted@{}", self.url)
    }

    pub fn requests(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }

    /// The text of each message with this role in the last request.
    pub fn heard(&self, role: &str) -> Vec<String> {
        let last = self.requests().pop().expect("the model was asked");
        let messages = last.body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == role);
        let text = |content: &Value| content.as_str().or(content[0]["text"].as_str()).unwrap_or_default().to_owned();
        messages.map(|message| text(&message["content"])).collect()
    }
}

fn read_request(connection: &TcpStream) -> io::Result<Received> {
    let mut reader = BufReader::new(connection);
    let mut head = String::new();
    while reader.read_line(&mut head)? > 2 {}
    if !head.ends_with("\r\n\r\n") {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let length = head.lines().find_map(|line| line.to_ascii_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok(Received { head, body: serde_json::from_slice(&body).unwrap_or_default(), at: Instant::now() })
}

fn play(step: &Step, connection: &mut TcpStream) -> io::Result<()> {
    connection.set_nodelay(true)?;
    if let Step::Http(status, headers, body) = step {
        let length = body.len();
        let head = format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n");
        return connection.write_all((head + body).as_bytes());
    }
    connection.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/event-stream\r\n\r\n")?;
    match step {
        Step::Stream(chunks) => connection.write_all((events(chunks) + "data: [DONE]\n\n").as_bytes()),
        Step::Cut(chunks) => connection.write_all(events(chunks).as_bytes()),
        Step::Raw(write) => write(connection),
        Step::Http(..) => Ok(()),
    }
}

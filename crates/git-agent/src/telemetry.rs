//! OpenTelemetry traces, if the usual variables ask for them: names, times and token counts, never any content.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use agent_core::{Environment, Event, Events};
use agent_http::{client, innermost};
use serde_json::{Value, json};

const BATCH: usize = 512;
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Telemetry {
    /// `None` writes to stderr.
    url: Option<String>,
    headers: Vec<(String, String)>,
    service: String,
    finished: Arc<Mutex<Vec<Value>>>,
}

/// The spans of one session that have not ended, by what they are about. The session's own is under the empty name.
struct Trace {
    id: String,
    open: HashMap<String, Value>,
}

impl Telemetry {
    pub fn from_variables(env: &Environment) -> Option<Self> {
        let set = |name: &str| env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let exporter = set("OTEL_TRACES_EXPORTER");
        let is_off = ["GITAGENT_OTEL_ENABLED", "GITCLAW_OTEL_ENABLED"].iter().any(|name| set(name) == Some("false"));
        if is_off || exporter == Some("none") || set("OTEL_SDK_DISABLED") == Some("true") {
            return None;
        }
        let base = set("OTEL_EXPORTER_OTLP_ENDPOINT").map(|base| format!("{}/v1/traces", base.trim_end_matches('/')));
        let url = if exporter == Some("console") {
            None
        } else {
            Some(set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").map(str::to_owned).or(base)?)
        };
        let headers = set("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default().replace('+', "%2B").replace(',', "&");
        let headers = url::form_urlencoded::parse(headers.as_bytes())
            .map(|(name, value)| (name.trim().into(), value.trim().into()))
            .collect();
        Some(Self {
            url,
            headers,
            service: set("OTEL_SERVICE_NAME").unwrap_or("git-agent").into(),
            finished: Arc::default(),
        })
    }

    pub fn watch(&self, events: &Events) -> Events {
        let (telemetry, trace) =
            (self.clone(), Mutex::new(Trace { id: format!("{:032x}", fastrand::u128(1..)), open: HashMap::new() }));
        events.tapped(move |event| {
            let ended = trace.lock().unwrap_or_else(PoisonError::into_inner).follow("", event);
            telemetry.finished().extend(ended);
            if telemetry.finished().len() >= BATCH {
                let telemetry = telemetry.clone();
                tokio::spawn(async move { telemetry.flush().await });
            }
        })
    }

    fn finished(&self) -> MutexGuard<'_, Vec<Value>> {
        self.finished.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn flush(&self) -> Result<(), String> {
        let spans = std::mem::take(&mut *self.finished());
        let Some(url) = self.url.as_ref().filter(|_| !spans.is_empty()) else {
            spans.iter().for_each(|span| eprintln!("{span}"));
            return Ok(());
        };
        let resource = json!({"attributes": [attribute("service.name", self.service.as_str().into())]});
        let body = json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "git-agent"}, "spans": spans}]}]});
        let send = async {
            let url: url::Url = url.parse()?;
            let request =
                self.headers.iter().fold(client(&url)?.post(url), |request, (name, value)| request.header(name, value));
            request
                .timeout(PATIENCE)
                .json(&body)
                .send()
                .await
                .and_then(|it| it.error_for_status())
                .map_err(|why| why.without_url())?;
            Ok(())
        };
        send.await.map_err(|why: Box<dyn std::error::Error + Send + Sync>| {
            format!("traces were not sent over OTLP/HTTP: {}", innermost(&*why))
        })
    }
}

impl Trace {
    /// Returns the span that `event` ends. `agent` is empty for the session itself.
    fn follow(&mut self, agent: &str, event: &Event) -> Option<Value> {
        match event {
            Event::Inner { agent, event } => self.follow(agent, event),
            Event::SessionStart { session_id, .. } => {
                self.begin(agent, "", "invoke_agent", ("gen_ai.conversation.id", session_id))
            }
            Event::Request { .. } => self.begin(agent, " chat", "chat", ("gen_ai.operation.name", "chat")),
            Event::ToolUse { tool_call_id, tool_name, .. } => self.begin(
                agent,
                &format!(" {tool_call_id}"),
                &format!("execute_tool {tool_name}"),
                ("gen_ai.tool.name", tool_name),
            ),
            Event::Assistant { model, usage, .. } => {
                let mut span = self.end(format!("{agent} chat"), false)?;
                span["attributes"].as_array_mut()?.extend([
                    attribute("gen_ai.request.model", model.as_str().into()),
                    attribute("gen_ai.usage.input_tokens", usage.input_tokens.into()),
                    attribute("gen_ai.usage.output_tokens", usage.output_tokens.into()),
                ]);
                Some(span)
            }
            Event::ToolResult { tool_call_id, is_error, .. } => self.end(format!("{agent} {tool_call_id}"), *is_error),
            Event::SessionEnd { reason, .. } => self.end(agent.into(), reason.is_some()),
            _ => None,
        }
    }

    fn begin(&mut self, agent: &str, what: &str, name: &str, (key, value): (&str, &str)) -> Option<Value> {
        let parent =
            self.open.get(if what.is_empty() { "" } else { agent }).map_or("".into(), |span| span["spanId"].clone());
        let span = json!({
            "traceId": self.id, "spanId": format!("{:016x}", fastrand::u64(1..)), "parentSpanId": parent, "name": name,
            "kind": 1, "startTimeUnixNano": now(), "attributes": [attribute(key, value.into())],
        });
        self.open.insert(format!("{agent}{what}"), span);
        None
    }

    fn end(&mut self, key: String, failed: bool) -> Option<Value> {
        let mut span = self.open.remove(&key)?;
        (span["endTimeUnixNano"], span["status"]) = (now().into(), json!({"code": if failed { 2 } else { 0 }}));
        Some(span)
    }
}

fn attribute(key: &str, value: Value) -> Value {
    json!({"key": key, "value": if value.is_number() { json!({"intValue": value.to_string()}) } else { json!({"stringValue": value}) }})
}

fn now() -> String {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().to_string()
}

//! What `run --listen` serves: health, readiness, and metrics for Prometheus. It tells numbers only, so it asks for no
//! token.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use agent_core::{Event, Events};
use agent_fleet::{Fleet, Pulse};
use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio_util::sync::CancellationToken;

use crate::failure::Failure;

/// Each one's name, its label with the values that it starts with, and its meaning.
const METRICS: [(&str, &str, &str); 9] = [
    ("tasks_running", "", "Tasks that this process holds"),
    ("tasks_total", "outcome verified answered needs-review failed asked released lost", "Tasks that have ended"),
    ("board_tasks", "status ready waiting working review done parked", "The boards, at the last look"),
    ("last_look_timestamp_seconds", "", "When the boards were last read"),
    ("model_requests_total", "", "Replies from models"),
    ("model_retries_total", "", "Requests that were sent again"),
    ("tokens_total", "kind input output cached", "Tokens; those of the input include the cached ones"),
    ("cost_usd_total", "", "Dollars, where the price is known"),
    ("warnings_total", "", "Warnings"),
];

type Numbers = BTreeMap<(&'static str, String), f64>;

#[derive(Default)]
pub struct Monitor {
    pub fleet: OnceLock<Arc<Fleet>>,
    stopping: CancellationToken,
    counted: Mutex<Numbers>,
}

/// A port alone is on loopback.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.parse().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    port.or_else(|_| text.parse()).map_err(|_| "give a port, or an address such as 0.0.0.0:9464")
}

impl Monitor {
    /// Serves until the process ends. Returns the events to use from now on.
    pub async fn start(
        address: SocketAddr,
        events: &Events,
        stopping: CancellationToken,
    ) -> Result<(Arc<Self>, Events), Failure> {
        let taken =
            |why| Failure::usage(format!("cannot listen on {address}: {why}\nhint: give --listen another port"));
        let listener = tokio::net::TcpListener::bind(address).await.map_err(taken)?;
        events.note(format!("listening on http://{}", listener.local_addr().map_err(taken)?));
        let (monitor, text) =
            (Arc::new(Self { stopping, ..Self::default() }), "text/plain; version=0.0.4; charset=utf-8");
        let routes = Router::new()
            .route("/health", get(async || "alive\n"))
            .route("/ready", get(async |State(it): State<Arc<Self>>| it.readiness()))
            .route("/metrics", get(async move |State(it): State<Arc<Self>>| ([(CONTENT_TYPE, text)], it.metrics())));
        tokio::spawn(axum::serve(listener, routes.with_state(monitor.clone())).into_future());
        Ok((monitor.clone(), events.tapped(move |event| monitor.count(event))))
    }

    fn counted(&self) -> MutexGuard<'_, Numbers> {
        self.counted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pulse(&self) -> Pulse {
        self.fleet.get().map(|fleet| fleet.pulse()).unwrap_or_default()
    }

    fn count(&self, event: &Event) {
        let add = |name, label: &str, amount| *self.counted().entry((name, label.into())).or_default() += amount;
        match event {
            Event::Inner { event, .. } => self.count(event),
            Event::TaskStart { .. } => add("tasks_running", "", 1.0),
            Event::TaskEnd { outcome, .. } => {
                add("tasks_running", "", -1.0);
                add("tasks_total", outcome, 1.0);
            }
            Event::Assistant { usage, .. } => {
                add("model_requests_total", "", 1.0);
                add("tokens_total", "input", usage.input_tokens as f64);
                add("tokens_total", "output", usage.output_tokens as f64);
                add("tokens_total", "cached", usage.cache_read_tokens as f64);
                add("cost_usd_total", "", usage.cost_usd.unwrap_or_default());
            }
            Event::Retry { .. } => add("model_retries_total", "", 1.0),
            Event::Warning { .. } => add("warnings_total", "", 1.0),
            _ => {}
        }
    }

    fn readiness(&self) -> (StatusCode, &'static str) {
        let why = match self.pulse() {
            _ if self.stopping.is_cancelled() => "stopping\n",
            Pulse { has_failed: true, .. } => "the board cannot be read\n",
            Pulse { at: None, .. } => "starting\n",
            _ => return (StatusCode::OK, "ready\n"),
        };
        (StatusCode::SERVICE_UNAVAILABLE, why)
    }

    fn metrics(&self) -> String {
        let (mut numbers, Pulse { at, board, .. }) = (self.counted().clone(), self.pulse());
        numbers.extend(board.iter().map(|(status, count)| (("board_tasks", status.to_string()), *count as f64)));
        numbers.extend(at.map(|time| (("last_look_timestamp_seconds", String::new()), time.as_second() as f64)));
        let mut text = String::new();
        for (name, labels, meaning) in METRICS {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            text += &format!("# HELP git_agent_{name} {meaning}\n# TYPE git_agent_{name} {kind}\n");
            let (label, values) = labels.split_once(' ').unwrap_or_default();
            for value in values.split(' ') {
                let label = if label.is_empty() { String::new() } else { format!("{{{label}=\"{value}\"}}") };
                text += &format!("git_agent_{name}{label} {}\n", numbers.get(&(name, value.into())).unwrap_or(&0.0));
            }
        }
        text
    }
}

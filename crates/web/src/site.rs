//! The server. Requests are answered on threads of their own, from the last picture; all work with the fleet and its
//! agents is done on the caller's thread.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc, oneshot, watch};

use crate::api::Refusal;
use crate::picture::{Painter, Picture};
use crate::{Options, api, assets, chat};

/// The remote is still asked for this long after the last request.
const ATTENTION: Duration = Duration::from_secs(120);

type Job = Box<dyn FnOnce(Rc<Steward>) -> LocalBoxFuture<'static, ()> + Send>;

pub(crate) struct Site {
    pub options: Options,
    pub picture: watch::Sender<Arc<Picture>>,
    /// Each open page listens to it.
    pub changes: watch::Sender<()>,
    /// What each agent that was created here has said in its first run.
    pub launches: Mutex<HashMap<String, Vec<Value>>>,
    asked: watch::Sender<Instant>,
    stir: Notify,
    jobs: mpsc::UnboundedSender<Job>,
}

/// What only the caller's thread has.
pub(crate) struct Steward {
    pub site: Arc<Site>,
    painter: tokio::sync::Mutex<Painter>,
    /// Held while deliveries land.
    pub landing: tokio::sync::Mutex<()>,
}

/// Until it is cancelled and all work in hand has ended. `ready` is called once the first picture is there.
pub async fn serve(listener: std::net::TcpListener, options: Options, ready: impl FnOnce()) -> std::io::Result<()> {
    let ((jobs, mut orders), cancel) = (mpsc::unbounded_channel(), options.cancel.clone());
    let (picture, changes, launches, stir) = Default::default();
    let site =
        Arc::new(Site { options, picture, changes, launches, asked: watch::Sender::new(Instant::now()), stir, jobs });
    let steward = Rc::new(Steward { site: site.clone(), painter: Default::default(), landing: Default::default() });
    if cancel.run_until_cancelled(steward.look(true)).await.is_none() {
        return Ok(());
    }

    let threads = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = (threads.enter(), tokio::net::TcpListener::from_std(listener)).1;
    let served = listener.map(|listener| threads.spawn(axum::serve(listener, routes(site)).into_future()));
    let mut running = FuturesUnordered::new();
    if served.is_ok() {
        ready();
        running.push(cancel.run_until_cancelled(steward.keep_looking()).map(drop).boxed_local());
    }
    while !running.is_empty() {
        tokio::select! {
            Some(job) = orders.recv(), if !cancel.is_cancelled() => running.push(job(steward.clone())),
            _ = running.next() => {}
        }
    }
    threads.shutdown_background();
    served.map(drop)
}

fn routes(site: Arc<Site>) -> Router {
    Router::new()
        .route("/", get(assets::page))
        .route("/test", get(assets::page))
        .route("/assets/{name}", get(assets::file))
        .route("/api/chat", get(chat::open))
        .merge(api::routes())
        .fallback(async || Refusal::missing("there is no such page"))
        .layer(middleware::from_fn_with_state(site.clone(), guard))
        .route("/health", get(async || Json(json!({"status": "ok"}))))
        .with_state(site)
}

async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let mut response = match site.options.door.admit(request.uri(), request.headers()) {
        Ok(()) => {
            if site.asked.send_replace(Instant::now()).elapsed() > ATTENTION && site.changes.is_closed() {
                site.stir();
            }
            in_json(next.run(request).await).await
        }
        Err((status, why)) if request.uri().path() == "/" => (status, why).into_response(),
        Err((status, why)) => Refusal(status, why.into()).into_response(),
    };
    for (name, value) in
        [("cache-control", "no-store"), ("referrer-policy", "no-referrer"), ("x-content-type-options", "nosniff")]
    {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// The framework words its own refusals as plain text.
async fn in_json(response: Response) -> Response {
    let is_plain = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !is_plain {
        return response;
    }
    let (status, text) = (response.status(), to_bytes(response.into_body(), 1 << 16).await.unwrap_or_default());
    Refusal(status, String::from_utf8_lossy(&text).into()).into_response()
}

impl Site {
    pub fn now(&self) -> Arc<Picture> {
        self.picture.borrow().clone()
    }

    /// Has the next look taken at once.
    pub fn stir(&self) {
        self.stir.notify_one();
    }

    /// The work goes on even if nobody waits for it.
    pub fn order<T: Send + 'static, W: Future<Output = T> + 'static>(
        &self,
        work: impl FnOnce(Rc<Steward>) -> W + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (done, result) = oneshot::channel();
        _ = self.jobs.send(Box::new(|steward| work(steward).map(|it| _ = done.send(it)).boxed_local()));
        result
    }
}

impl Steward {
    /// Fetches, and tells the open pages if anything has changed. A `thorough` look also reads the agents' folders.
    pub async fn look(&self, thorough: bool) {
        let fresh = Arc::new(self.painter.lock().await.paint(&self.site.options, &self.site.now(), thorough).await);
        if self.site.picture.send_replace(fresh.clone()).digest != fresh.digest {
            self.site.changes.send_replace(());
        }
    }

    async fn keep_looking(&self) {
        loop {
            let is_stirred = tokio::time::timeout(self.site.options.interval, self.site.stir.notified()).await.is_ok();
            if is_stirred || !self.site.changes.is_closed() || self.site.asked.borrow().elapsed() < ATTENTION {
                self.look(is_stirred).await;
            }
        }
    }
}

use std::path::PathBuf;
use std::sync::Arc;

use agent_core::{Event, Events};
use agent_delivery::{Adapter, Delivery, Job, Task, Terms};
use agent_model::{Model, NoModel};
use agent_session::Approver;
use agent_verify::{EvidenceLevel, ReviewMode, TaskKind};
use tokio_util::sync::CancellationToken;

use crate::cli::args::Common;
use crate::failure::Failure;
use crate::settings::{Settings, Work};

/// Only `task` is needed. The rest is as the user's settings have it.
#[derive(Default)]
pub struct DeliverOptions {
    pub task: String,
    pub kind: Option<TaskKind>,
    /// Shell commands that must pass, as `--check` gives them.
    pub checks: Vec<String>,
    /// In place of the settings `evidence` and `review`.
    pub evidence: Option<EvidenceLevel>,
    pub review: Option<ReviewMode>,
    /// Default: the one that holds the current folder.
    pub repo: Option<PathBuf>,
    pub agent: Option<PathBuf>,
    /// `provider:id` or `provider:id@URL`.
    pub model: Option<String>,
    /// A model of your own, in place of `model`.
    pub provider: Option<Arc<dyn Model>>,
    pub max_turns: Option<u32>,
    pub budget_usd: Option<f64>,
    pub budget_tokens: Option<u64>,
    pub allow_network: bool,
    /// Your own setup, gates or way of making the change.
    pub adapter: Adapter,
    pub on_event: Option<Box<dyn Fn(Event) + Send + Sync>>,
    /// Stands for the person whom an agent's rules say to ask. Without it, the answer is no.
    pub approver: Option<Arc<Approver>>,
    /// Cancelling keeps the work, and ends the delivery as failed.
    pub cancel: CancellationToken,
}

/// What `git agent do` does. A task that fails is an outcome, not an error.
pub async fn deliver(options: DeliverOptions) -> Result<Delivery, Failure> {
    let DeliverOptions { agent, model, max_turns, budget_usd: budget, budget_tokens, allow_network, on_event, .. } =
        options;
    let task = Task::new(&options.task, options.kind)?.with_checks(options.checks)?;
    let flags = Common { agent, model, max_turns, budget, budget_tokens, allow_network, ..Common::default() };
    let mut settings = Settings::new(&flags)?;
    let unneeded = |_| Arc::new(NoModel("the adapter makes the change".into())) as Arc<dyn Model>;
    settings.models.provider = options.provider.or(options.adapter.produce.as_ref().map(unneeded));
    let repo = settings.repo(options.repo.as_deref()).await?;
    let events = Events::new(settings.scanner(), on_event.unwrap_or_else(|| Box::new(drop)));
    let (mut session, models) = settings.agent(repo.root(), Work::Delivery, events).await?;
    session.cancel = options.cancel;
    session.extensions.approver = options.approver;
    let events = session.events.clone();
    let mut verification = settings.build_verification_options(&models, &session)?;
    verification.evidence = options.evidence.or(verification.evidence);
    verification.review = options.review.or(verification.review);
    let (adapter, terms) = (options.adapter, Terms::default());
    let delivery = crate::solo::deliver(vec![Job {
        task,
        repo: &repo,
        host: &settings.host,
        session,
        adapter,
        terms,
        verification,
    }])
    .await;
    settings.close().await.unwrap_or_else(|why| events.warn(why));
    Ok(delivery?)
}

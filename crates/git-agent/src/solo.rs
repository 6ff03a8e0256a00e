//! One task delivered to a local branch, outside any fleet, and what its agent keeps of that.

use agent_delivery::{Delivery, Job, Result};
use agent_git::Repo;
use agent_memory::Source;
use agent_memory::tasks::{Ended, Run};
use agent_verify::Outcome;

/// Each of `jobs` is an attempt at the same task.
pub async fn deliver(jobs: Vec<Job<'_>>) -> Result<Delivery> {
    let (first, started) =
        (jobs.first().map(|job| (job.session.clone(), job.task.clone(), job.repo)), jiff::Timestamp::now());
    let delivery = agent_delivery::deliver_best(jobs).await?;
    let Some((session, mut task, repo)) = first.filter(|it| it.0.remembers() && delivery.usage.requests > 0) else {
        return Ok(delivery);
    };
    let (agent, mut lessons) = (&session.profile, Vec::new());
    for text in &delivery.lessons {
        lessons.push(session.lesson(text, Source::Gate).await);
    }
    if !lessons.is_empty() {
        session.heed(agent.memory.learn(&lessons).await);
    }
    // A log of each run would crowd the history of a repository that is for more than the agent.
    if Repo::root_above(&agent.dir).is_none_or(|root| root == agent.dir && root != repo.root()) {
        task.redact(&session.events);
        let ended = Ended {
            id: delivery.task.clone(),
            title: task.title().to_owned(),
            project: session.project.name().await.to_owned(),
            outcome: delivery.outcome.to_string(),
            is_done: delivery.outcome != Outcome::Failed,
            detail: delivery.branch.clone().or(delivery.reason.clone()).unwrap_or_default(),
            tokens: delivery.usage.total_tokens(),
        };
        session.heed(agent.memory.log(&Run { agent: agent.manifest.name.clone(), started, tasks: vec![ended] }).await);
    }
    Ok(delivery)
}

//! Gives each case to each contender, in a repository that has the case's start and nothing else.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use agent_delivery::{Delivery, Error, Job, Result, Task, Terms, VerificationOptions};
use agent_git::{Oid, Repo, Signing, Worktree};
use agent_sandbox::Host;
use agent_session::{SessionOptions, Stop};
use agent_verify::{Outcome, RunContext};
use serde::Serialize;

use crate::EvalCase;

pub struct Contender {
    pub name: String,
    pub player: Player,
}

pub enum Player {
    Agent(Box<SessionOptions>, VerificationOptions),
    /// These two show that the score tells right from wrong.
    TruePatch,
    EmptyPatch,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Attempt {
    pub solved: bool,
    pub outcome: Option<Outcome>,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    pub seconds: f64,
    pub session: Option<String>,
}

/// Its repositories and their worktrees go when it is dropped.
pub struct Contest<'c> {
    host: &'c Arc<Host>,
    project: &'c Repo,
    contenders: &'c [Contender],
    watch: RunContext,
    /// One for each contender, so that none finds what another has built.
    folders: Vec<PathBuf>,
}

impl<'c> Contest<'c> {
    pub fn new(host: &'c Arc<Host>, project: &'c Repo, contenders: &'c [Contender], watch: RunContext) -> Self {
        let folders = contenders.iter().map(|_| host.cache.join(format!("eval-{:016x}", fastrand::u64(..)))).collect();
        Self { host, project, contenders, watch, folders }
    }

    /// For each case that all contenders have finished, their attempts; and why the rest are missing, if they are.
    pub async fn run(mut self, cases: &[EvalCase]) -> (Vec<Vec<Attempt>>, Option<Error>) {
        let mut table = Vec::new();
        for case in cases {
            let mut row = vec![Attempt::default(); self.contenders.len()];
            // Whoever goes second finds the provider's cache warm, so they take turns.
            for at in (0..row.len()).map(|at| (at + table.len()) % self.contenders.len()) {
                match self.attempt(case, at).await {
                    Ok(attempt) => row[at] = attempt,
                    Err(why) => return (table, Some(why)),
                }
                let verb = if row[at].solved { "solved" } else { "did not solve" };
                self.watch.events.note(format!("{} {verb} {:.8}", self.contenders[at].name, case.commit));
            }
            table.push(row);
        }
        (table, None)
    }

    async fn attempt(&mut self, case: &EvalCase, at: usize) -> Result<Attempt> {
        let (repo, Contender { name, player }) =
            (self.project.isolate(&case.start, &self.folders[at]).await?, &self.contenders[at]);
        self.folders[at] = repo.root().to_owned();
        let base = repo.commit_on(&case.start, &[], "The project", Signing::Never).await?;
        let label = format!("{name} {:.8}", case.commit);
        let (answer, attempt) = match player {
            Player::EmptyPatch => (case.start.clone(), Attempt::default()),
            Player::TruePatch => (
                repo.copy_from(self.project, &case.solution).await.map(|()| case.solution.clone())?,
                Attempt::default(),
            ),
            Player::Agent(agent, verification) => {
                let (events, cancel) = (agent.events.within(&label), self.watch.cancel.clone());
                self.deliver(
                    case,
                    (&repo, &base),
                    SessionOptions { events, cancel, ..(**agent).clone() },
                    verification.clone(),
                )
                .await?
            }
        };
        let watch = RunContext { events: self.watch.events.within(&label), cancel: self.watch.cancel.clone() };
        let solved = case.is_solved_by(self.host, &repo, [&base, &answer], watch).await?;
        if self.watch.cancel.is_cancelled() {
            Err(Error::Task(Stop::Cancelled.to_string()))
        } else {
            Ok(Attempt { solved, ..attempt })
        }
    }

    /// The tree that it ends with, whatever its outcome.
    async fn deliver(
        &self,
        case: &EvalCase,
        (repo, base): (&Repo, &Oid),
        session: SessionOptions,
        verification: VerificationOptions,
    ) -> Result<(Oid, Attempt)> {
        let (task, began) = (Task::new(&case.task, None)?, Instant::now());
        let terms = Terms { base: Some(base.clone()), private: true, ..Terms::default() };
        let job = Job { task, repo, host: self.host, session, adapter: case.adapter.clone(), terms, verification };
        let Delivery { outcome, reason, kept, usage, session, stop, .. } = agent_delivery::deliver(job).await?;
        // That says nothing about the agent.
        if usage.requests == 0 || matches!(stop, Some(Stop::OverBudget(_))) {
            return Err(Error::Task(reason.unwrap_or_default()));
        }
        let (tokens, seconds) = (usage.total_tokens(), began.elapsed().as_secs_f64());
        let tree = if let Some(kept) = kept { repo.resolve(&format!("{kept}^{{tree}}")).await? } else { None };
        let attempt =
            Attempt { solved: false, outcome: Some(outcome), tokens, cost_usd: usage.cost_usd, seconds, session };
        Ok((tree.unwrap_or_else(|| case.start.clone()), attempt))
    }
}

impl Drop for Contest<'_> {
    fn drop(&mut self) {
        for folder in self.folders.iter().flat_map(|folder| [self.host.cache_for(folder), folder.clone()]) {
            _ = Worktree::remove(&folder);
        }
    }
}

//! A delivery leaves the machine: its state and its branch in one atomic push, and then its pull request or its reply.

use std::time::{Duration, Instant};

use agent_delivery::{Delivery, Task};
use agent_forge::NewPull;
use agent_git::{Oid, Swap};
use agent_verify::Outcome;
use jiff::Timestamp;

use super::attribution::Cause;
use super::concern::Concern;
use super::worker::Assignment;
use super::{Ending, Worked, description};
use crate::fields::one_line;
use crate::lease::{Blame, Delivered, Lease, ProofSummary, Record, Reply, State, Step, nonce};
use crate::project::Project;
use crate::{Error, FaultKind, Result};

const RETRY_PAUSE: Duration = Duration::from_secs(5);

impl Assignment {
    /// If it cannot be pushed, `worked` has no delivered outcome, and the work stays on its private ref.
    pub(super) async fn publish(
        &self,
        lease: &mut Lease,
        task: &Task,
        delivery: &Delivery,
        worked: &mut Worked,
    ) -> Blame {
        match self.confirm_base(&delivery.base).await {
            Ok(true) => {}
            Ok(false) => {
                let base = &self.project.origin.base;
                worked.outcome = Ending::Released;
                worked.reason = Some(format!("a force-push took the commit that it builds on from {base}"));
                return Blame::Circumstances;
            }
            Err(why) => return self.blame_for(&why, true, worked),
        }
        let pushed = match self.concern.as_ref().zip(lease.record.delivery.clone()) {
            Some((concern, earlier)) => self.push_round(lease, delivery, concern, earlier).await,
            None => self.push_first(lease, task, delivery).await,
        };
        match pushed {
            Ok(Step::Taken) => self.announce(lease, delivery, worked).await,
            Ok(Step::Lost) => worked.outcome = Ending::Lost,
            Ok(Step::BranchMoved) => {
                (worked.outcome, worked.reason) =
                    (Ending::Released, Some("someone pushed to its branch meanwhile".into()));
                return Blame::Circumstances;
            }
            // The commit holds a secret.
            Err(why @ Error::Usage(_)) => worked.reason = Some(why.to_string()),
            // Doing the work again would be refused again.
            Err(why @ Error::Refused { .. }) if !self.is_single() => {
                worked.reason = Some(why.to_string());
                worked.cause = Some(Cause::from_kind(FaultKind::Remote, &why));
                let reason = one_line(&format!("its work is ready, but {}", why.one_line()), 600);
                let spent = lease.spent_before + delivery.usage.into();
                let parked = Record { spent, ..lease.record.park(reason, Timestamp::now()) };
                worked.parked = lease.step(parked, None).await.is_ok_and(|step| step == Step::Taken);
            }
            Err(why) => return self.blame_for(&why, true, worked),
        }
        Blame::Task
    }

    async fn announce(&self, lease: &mut Lease, delivery: &Delivery, worked: &mut Worked) {
        let Some(Delivered { commit, branch, withheld, outcome, reply, .. }) = lease.record.delivery.clone() else {
            return;
        };
        if let Some(kept) = worked.kept.take_if(|_| !withheld && delivery.commit.is_some()) {
            _ = self.project.origin.repo.delete_ref(&kept, &commit).await;
        }
        (worked.outcome, worked.commit, worked.branch) = (outcome.into(), Some(commit), (!withheld).then_some(branch));
        worked.lessons.0 = delivery.evidence.files.iter().map(|file| file.path.clone()).collect();
        worked.reason.clone_from(if withheld { &lease.record.reason } else { &delivery.reason });
        if let Some(branch) = worked.branch.as_ref().filter(|_| self.concern.is_some() && delivery.commit.is_some()) {
            self.project.start_checks(branch).await;
        }
        let pull = self.concern.as_ref().and_then(|it| it.pull);
        let needs_new_pull = pull.is_some() && delivery.commit.is_some() && self.has_lost_pull(lease).await;
        if let Some((pull, reply)) = pull.zip(reply).filter(|_| !needs_new_pull) {
            let posted = async { Ok(self.project.needed_forge().await?.comment(pull, &reply.key, &reply.text).await?) };
            posted.await.unwrap_or_else(|why| self.warn(lease, "a later run posts its reply", &why));
        } else if !withheld && (self.concern.is_none() || needs_new_pull) {
            match self.project.open_pull(lease).await {
                Ok(pull) => worked.pull = pull,
                Err(why) => self.warn(lease, "the branch is pushed, and a later run opens its pull request", &why),
            }
        }
    }

    /// Whether the pull request was merged while this round was under way. In doubt, a later run finds that out.
    async fn has_lost_pull(&self, lease: &Lease) -> bool {
        let pulls = self.project.pulls(&Vec::from_iter(&lease.record.delivery)).await;
        matches!(pulls.ok().flatten().as_deref(), Some([None]))
    }

    /// Fails if the commit must not leave. Says why it must get no branch yet, if it changes CI files that `published`
    /// does not have so.
    async fn inspect(&self, commit: &Oid, base: &Oid, published: Option<&Oid>) -> Result<Option<String>> {
        let (origin, repo) = (&self.project.origin, &self.project.origin.repo);
        let changes = repo.diff(base, commit, &origin.scanner).await?;
        origin.screen(&repo.message(commit).await?, &changes)?;
        repo.preload_lfs_objects(&origin.remote, commit).await;
        let mut ci: Vec<_> = changes.iter().map(|file| &*file.path).filter(|path| agent_guard::is_ci(path)).collect();
        if let Some(published) = published.filter(|_| !ci.is_empty()) {
            let changed = repo.changed_paths(published, commit).await?;
            ci.retain(|path| crate::files::is_among(path, &changed));
        }
        let why = format!(
            "the forge would run {} with the repository's secrets, so it waits for `git agent approve`",
            ci.join(", ")
        );
        Ok((!ci.is_empty() && !origin.is_local).then_some(why))
    }

    async fn push_first(&self, lease: &mut Lease, task: &Task, delivery: &Delivery) -> Result<Step> {
        let origin = &self.project.origin;
        let commit = delivery.commit.clone().ok_or_else(|| Error::Other("the delivery has no commit".into()))?;
        let (held_back, spent) =
            (self.inspect(&commit, &delivery.base, None).await?, lease.spent_before + delivery.usage.into());
        let description = description::of(&self.member.name, &self.item, task, delivery, lease.record.attempts, spent);
        let delivered = Delivered {
            commit,
            base: delivery.base.clone(),
            onto: origin.base.clone(),
            branch: String::new(),
            outcome: if held_back.is_some() { Outcome::NeedsReview } else { delivery.outcome },
            session: delivery.session.clone().unwrap_or_else(nonce),
            at: Timestamp::now(),
            stage: self.stage,
            reply: None,
            withheld: held_back.is_some(),
            description: origin.scanner.redact(&description).into_owned(),
            proof_table: self.summarize_proof(delivery),
        };
        let has_forge = self.project.forge().await.is_ok_and(|forge| forge.is_some());
        loop {
            // A branch that is there already may hold someone's commits.
            let usual = task.branch();
            let mut names = [usual.clone()].into_iter().chain((2..).map(|number| format!("{usual}-{number}")));
            let branch = names.find(|name| origin.branch(name).is_none()).unwrap_or(usual);
            let mut record = self.record(lease, Delivered { branch, ..delivered.clone() }, delivery, &held_back);
            record.expires = if has_forge && !delivered.withheld { record.expires } else { record.at };
            match self.push(lease, record, held_back.is_none().then_some(None)).await? {
                Step::BranchMoved => {}
                step => return Ok(step),
            }
        }
    }

    async fn push_round(
        &self,
        lease: &mut Lease,
        delivery: &Delivery,
        concern: &Concern,
        earlier: Delivered,
    ) -> Result<Step> {
        let (origin, mut delivered, mut held_back) = (&self.project.origin, earlier, None);
        if let Some(commit) = &delivery.commit {
            held_back = self.inspect(commit, &delivery.base, Some(&concern.head)).await?;
            let outcome = if held_back.is_some() { Outcome::NeedsReview } else { delivery.outcome };
            let (commit, base, withheld) = (commit.clone(), delivery.base.clone(), held_back.is_some());
            delivered = Delivered { commit, base, outcome, withheld, ..delivered };
            delivered.proof_table = self.summarize_proof(delivery);
        }
        let text = description::reply(concern.subject(), delivery, held_back.as_deref());
        delivered.reply = concern.pull.map(|_| Reply { key: nonce(), text: origin.scanner.redact(&text).into_owned() });
        let from = origin.branch(&delivered.branch).map(|_| concern.head.clone());
        let mut record = self.record(lease, delivered, delivery, &held_back);
        record.answered.extend(concern.keys());
        record.expires = if concern.pull.is_some() { record.expires } else { record.at };
        // People's chat must not use up the rounds.
        record.rounds -= u32::from(delivery.commit.is_none() && concern.is_only_talk());
        self.push(lease, record, (delivery.commit.is_some() && held_back.is_none()).then_some(from)).await
    }

    fn summarize_proof(&self, delivery: &Delivery) -> Option<ProofSummary> {
        let table = delivery.evidence.proof.as_ref()?;
        Some(ProofSummary::from_table(table, &self.project.origin.scanner))
    }

    fn record(&self, lease: &Lease, delivered: Delivered, delivery: &Delivery, held_back: &Option<String>) -> Record {
        let (spent, limits) = (lease.spent_before + delivery.usage.into(), &self.fleet.options.limits);
        let reason = held_back.as_ref().or(delivery.reason.as_ref()).map(|reason| one_line(reason, 600));
        Record { reason, ..lease.record.deliver(delivered, spent, Timestamp::now(), limits) }
    }

    /// Whether the base branch still has `base`. Pushing work on a purged commit would bring that commit back.
    async fn confirm_base(&self, base: &Oid) -> Result<bool> {
        let began = Instant::now();
        loop {
            match self.project.origin.is_still_on_base(base).await {
                Err(Error::Unreachable { .. }) if self.wait_for_remote(began).await => {}
                result => return result,
            }
        }
    }

    /// Pauses before another try at a remote that is away. False once a lease's length has passed since `began`.
    async fn wait_for_remote(&self, began: Instant) -> bool {
        let options = &self.fleet.options;
        if began.elapsed() >= options.limits.lease || options.cancel.is_cancelled() {
            return false;
        }
        options.cancel.run_until_cancelled(tokio::time::sleep(RETRY_PAUSE.min(options.limits.lease / 4))).await;
        true
    }

    /// With `branch_from`, the branch moves from there to the delivered commit.
    async fn push(&self, lease: &mut Lease, record: Record, branch_from: Option<Option<Oid>>) -> Result<Step> {
        let began = Instant::now();
        let swap = record.delivery.as_ref().zip(branch_from).map(|(it, from)| Swap {
            name: format!("refs/heads/{}", it.branch),
            from,
            to: Some(it.commit.clone()),
        });
        loop {
            match lease.step(record.clone(), swap.clone()).await {
                Err(Error::Unreachable { .. }) if self.wait_for_remote(began).await => {}
                stepped => return stepped,
            }
        }
    }
}

impl Project {
    /// The address of the pull request for the delivery that `lease` holds. `None` if there is no forge.
    pub(crate) async fn open_pull(&self, lease: &mut Lease) -> Result<Option<String>> {
        let (Some(forge), Some(delivery)) = (self.forge().await?, &lease.record.delivery) else { return Ok(None) };
        // Past its lease, another may have opened it, and a person may have closed that.
        if lease.record.has_lapsed(Timestamp::now()) {
            return Err(Error::Other("the lease ran out first".into()));
        }
        let (title, draft) = (
            one_line(&lease.record.about.title, 120),
            delivery.outcome == Outcome::NeedsReview && lease.record.approval.is_none(),
        );
        let pull = NewPull {
            branch: &delivery.branch,
            base: &self.origin.base,
            title: &title,
            body: &delivery.description,
            draft,
        };
        match forge.open_pull(pull).await {
            Ok(pull) => {
                self.start_checks(&delivery.branch).await;
                if pull.starts_no_ci {
                    let (started, hint) = (self.dispatch.join(", "), "an app's token starts them all");
                    let but = if started.is_empty() { started } else { format!(" but {started}") };
                    self.events.warn(format!("with the job's own token, no workflow{but} starts unattended; {hint}"));
                }
                Ok(Some(pull.url))
            }
            Err(why) => {
                // So the next run need not wait for the lease to lapse.
                _ = lease.step(lease.record.then(State::Delivered, Timestamp::now()), None).await;
                Err(why.into())
            }
        }
    }
}

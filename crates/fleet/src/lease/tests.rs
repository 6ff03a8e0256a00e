use std::time::Duration;

use agent_git::{Remote, Repo};
use agent_testkit::Project;
use agent_verify::Outcome;
use jiff::Timestamp;
use proptest::prelude::*;

use super::*;
use crate::Freshness;
use crate::origin::Origin;

const LIMITS: Limits =
    Limits { lease: Duration::from_secs(100), attempts: 3, rounds: 2, spend: Spend { usd: 1.0, tokens: 1_000 } };
const BRANCH: &str = "refs/heads/task/t";

/// A clone of its own, with a clock of its own.
struct Worker {
    origin: Arc<Origin>,
    ledger: Arc<Ledger>,
    /// The state as it last saw it, however long ago.
    seen: Option<Arc<Entry>>,
    lease: Option<Lease>,
}

impl Worker {
    async fn new(project: &Project, name: usize) -> Self {
        let dir = project.root.join(name.to_string());
        std::fs::create_dir(&dir).unwrap();
        let (repo, remote) = (Repo::init(&dir).await.unwrap(), Remote::new(&project.dir.to_string_lossy()));
        let origin = Origin::open(repo, Some(remote), Some("main".into()), Freshness::Required, Default::default());
        let origin = Arc::new(origin.await.unwrap());
        let ledger = Arc::new(Ledger::new(origin.clone(), LIMITS.lease, Default::default()));
        Self { origin, ledger, seen: None, lease: None }
    }

    async fn look(&mut self) -> Option<Record> {
        self.seen = self.ledger.entries(&self.origin.sync().await.unwrap()).await.unwrap().get("t").cloned();
        self.seen.as_ref().map(|entry| entry.record.clone().unwrap())
    }

    async fn claim(&mut self, now: Timestamp) -> bool {
        let seen = self.seen.as_ref().map_or(Record::default(), |entry| entry.record.clone().unwrap());
        let Some(claimed) = seen.claim(About::default(), ["process", "agent"], now, &LIMITS) else { return false };
        let taken = Lease::take(&self.ledger, "t", self.seen.as_deref(), claimed, None).await.unwrap();
        taken.map(|lease| self.lease = Some(lease)).is_some()
    }
}

fn delivery(commit: &Oid) -> Delivered {
    let (session, description, withheld, at, stage, reply) = Default::default();
    Delivered {
        commit: commit.clone(),
        base: commit.clone(),
        outcome: Outcome::Verified,
        onto: "main".into(),
        branch: "task/t".into(),
        stage,
        reply,
        session,
        description,
        withheld,
        at,
        proof_table: None,
    }
}

#[tokio::test]
async fn two_claims_that_are_alike_in_all_else_have_one_winner() {
    let project = Project::committed(&[]);
    let (mut first, mut second) = (Worker::new(&project, 0).await, Worker::new(&project, 1).await);
    let won = tokio::join!(first.claim(Timestamp::UNIX_EPOCH), second.claim(Timestamp::UNIX_EPOCH));
    assert_ne!(won.0, won.1);
}

#[test]
fn a_state_of_a_later_format_or_of_another_program_is_not_guessed_at() {
    assert!(Record::parse("claimed t\n\n{\"version\": 2, \"state\": 7}").unwrap_err().ends_with("upgrade it"));
    let delivery = Some(Delivered { branch: "main".into(), ..delivery(&Oid::try_from("1".repeat(40)).unwrap()) });
    let planted = Record { delivery, ..Record::default().then(State::Delivered, Timestamp::UNIX_EPOCH) };
    assert!(Record::parse(&planted.message("t")).unwrap_err().contains("no task's branch"));
    assert!(Record::parse("Fix the build").unwrap_err().contains("not written by git-agent"));
}

#[derive(Debug, Clone, Copy)]
enum Move {
    Look,
    Claim,
    LookAndClaim,
    Renew,
    Deliver,
    Release(Blame),
}

/// Each is a worker, what it does, and the seconds that pass first.
fn moves(most: usize) -> impl Strategy<Value = Vec<(usize, Move, u64)>> {
    let kinds = [Move::Look, Move::Claim, Move::LookAndClaim, Move::LookAndClaim, Move::LookAndClaim, Move::Renew];
    let endings = [Move::Deliver, Move::Release(Blame::Task), Move::Release(Blame::Circumstances)];
    let seconds = prop::sample::select(vec![0, 0, 60, 400]);
    prop::collection::vec((0..3_usize, prop::sample::select([&kinds[..], &endings].concat()), seconds), 8..most)
}

/// Workers act on stale views and wrong clocks. Only the last to win a claim can ever write, and it delivers once.
async fn play(moves: Vec<(usize, Move, u64)>, skews: [u64; 3]) {
    let (project, mut workers) = (Project::committed(&[]), Vec::new());
    for name in 0..3 {
        workers.push(Worker::new(&project, name).await);
    }
    let (mut clock, mut holder, mut deliveries, mut counted) = (Timestamp::UNIX_EPOCH, None, 0, 0);
    for (who, what, seconds) in moves {
        clock += Duration::from_secs(seconds);
        let (worker, now) = (&mut workers[who], clock + Duration::from_secs(skews[who]));
        if matches!(what, Move::Look | Move::LookAndClaim) {
            worker.look().await;
        }
        if matches!(what, Move::Claim | Move::LookAndClaim) && worker.claim(now).await {
            (holder, counted) = (Some(who), counted + 1);
            assert!(deliveries == 0 && counted <= LIMITS.attempts);
        }
        let Some(lease) = worker.lease.as_mut() else { continue };
        let (record, spent) = (&lease.record, Spend::default());
        let (next, branch) = match what {
            Move::Renew => (record.renew(spent, now, &LIMITS), None),
            Move::Release(blame) => (record.release("why".into(), blame, spent, now, &LIMITS), None),
            Move::Deliver => {
                let commit = worker.origin.sync().await.unwrap().base.clone().unwrap();
                let branch = Swap { name: BRANCH.into(), from: None, to: Some(commit.clone()) };
                (record.deliver(delivery(&commit), spent, now, &LIMITS), Some(branch))
            }
            _ => continue,
        };
        let is_taken = lease.step(next, branch).await.unwrap() == Step::Taken;
        assert_eq!(is_taken, holder == Some(who));
        deliveries += usize::from(is_taken && matches!(what, Move::Deliver));
        counted -= u32::from(is_taken && matches!(what, Move::Release(Blame::Circumstances)));
        if !matches!(what, Move::Renew) {
            (worker.lease, holder) = (None, holder.filter(|_| !is_taken));
        }
    }
    let last = workers[0].look().await.unwrap_or_default();
    assert_eq!((last.attempts, usize::from(last.delivery.is_some())), (counted, deliveries));
    assert_eq!(project.git(&["for-each-ref", BRANCH]).lines().count(), deliveries);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, ..agent_testkit::seeded() })]

    #[test]
    fn on_a_real_remote_safety_never_rests_on_clocks(moves in moves(24), skews in [0..500_u64, 0..500, 0..500]) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(play(moves, skews));
    }
}

proptest! {
    #![proptest_config(agent_testkit::seeded())]

    #[test]
    fn a_live_lease_is_never_taken_and_the_limits_hold(moves in moves(80), cost in 0..400_u64) {
        let (mut record, mut now) = (Record::default(), Timestamp::UNIX_EPOCH);
        let commit = Oid::try_from("1".repeat(40)).unwrap();
        for (_, what, seconds) in moves {
            now += Duration::from_secs(seconds);
            let spent = record.spent + Spend { usd: 0.0, tokens: cost };
            let next = match what {
                Move::Claim | Move::LookAndClaim => record.claim(About::default(), ["p", "a"], now, &LIMITS),
                _ if !record.is_claimed() => None,
                Move::Look => None,
                Move::Renew => Some(record.renew(spent, now, &LIMITS)),
                Move::Deliver => Some(record.deliver(delivery(&commit), spent, now, &LIMITS)),
                Move::Release(blame) => Some(record.release("why".into(), blame, spent, now, &LIMITS)),
            };
            let Some(next) = next else { continue };
            if next.state == State::Claimed {
                prop_assert!(!record.is_claimed() || now > record.expires);
                prop_assert!(record.delivery.is_none() && record.state != State::Parked);
                prop_assert!(next.attempts <= LIMITS.attempts && next.spent.tokens < LIMITS.spend.tokens);
            } else if next.state == State::Released {
                prop_assert_eq!(next.standing(now, &LIMITS), Standing::Free);
            }
            prop_assert!(next.nonce != record.nonce && next.spent.tokens >= record.spent.tokens);
            prop_assert_eq!(&Record::parse(&next.message("t")).unwrap(), &next);
            record = next;
        }
        prop_assert_eq!(record.retry(now).standing(now, &LIMITS), Standing::Free);
    }
}

proptest! {
    #![proptest_config(agent_testkit::seeded())]

    #[test]
    fn rounds_are_capped_and_never_make_a_delivered_task_free(steps in prop::collection::vec((0..6, 0..300_u64), 1..60)) {
        let (commit, mut now, spent) = (Oid::try_from("1".repeat(40)).unwrap(), Timestamp::UNIX_EPOCH, Spend::default());
        let mut record = Record::default().deliver(delivery(&commit), spent, now, &LIMITS);
        for (step, seconds) in steps {
            now += Duration::from_secs(seconds);
            let is_held = record.standing(now, &LIMITS) == Standing::Held;
            let next = match step {
                0 | 1 => record.revise("p", now, &LIMITS).inspect(|_| assert!(!is_held)),
                2 if is_held => Some(record.release("why".into(), Blame::Task, spent, now, &LIMITS)),
                3 if is_held => Some(record.release("why".into(), Blame::Circumstances, spent, now, &LIMITS)),
                4 if is_held => Some(record.deliver(delivery(&commit), spent, now, &LIMITS)),
                _ => (!is_held).then(|| record.approve(Approval { commit: commit.clone(), by: "Ann".into() }, now)),
            };
            record = Record::parse(&next.unwrap_or(record).message("t")).unwrap();
            prop_assert!(record.rounds <= LIMITS.rounds && record.claim(About::default(), ["p", "a"], now, &LIMITS).is_none());
        }
    }
}

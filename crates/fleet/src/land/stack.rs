//! Deliveries merged onto the tip, one after another. Their own commits stay as they are, and so do their proofs.

use std::collections::HashSet;
use std::sync::Arc;

use agent_delivery::{MergeVerifier, Proof};
use agent_git::{Oid, Signing};
use agent_verify::{EvidenceLevel, GuardFinding, Topic};

use super::queue::Candidate;
use super::{Lander, ticks, transfer};
use crate::fields::one_line;
use crate::origin::stamped;
use crate::project::Project;
use crate::{Result, Task};

const TRAILER: &str = "Agent-Landed: ";
/// That are looked through in a batch.
pub(super) const MOST_COMMITS: usize = 10_000;

pub(super) struct Stack<'s> {
    pub project: &'s Arc<Project>,
    pub tip: Oid,
    pub layers: Vec<Layer>,
    /// Tasks that have landed before, and may lack their ticks.
    pending: Vec<&'s Task>,
}

pub(super) struct Layer {
    pub candidate: Candidate,
    pub commit: Oid,
}

/// The first `count` layers, with their ticks.
pub(super) struct Top {
    pub count: usize,
    pub commit: Oid,
    pub tree: Oid,
    /// Ids as the boards have them.
    pub ticked: HashSet<String>,
}

impl Candidate {
    /// The line that names it in the commit which merges it.
    pub fn trailer(&self) -> String {
        format!("{TRAILER}{} {}", self.task.id, self.head)
    }
}

impl Lander {
    /// Also tells whether a delivery was returned.
    pub(super) async fn stack<'s>(
        &mut self,
        project: &'s Arc<Project>,
        verifier: &mut MergeVerifier,
        tip: Oid,
        mut queue: Vec<Candidate>,
        pending: Vec<&'s Task>,
    ) -> Result<(Stack<'s>, bool)> {
        let (origin, repo, returned) = (&project.origin, &project.origin.repo, self.landing.returned.len());
        // A batch that waits for the forge's checks stays as it is, or they would never end.
        if let Some(waiting) = origin.branch(transfer::BRANCH)
            && repo.contains(&waiting, &tip).await
        {
            let log = repo.log(&waiting, Some(&tip), MOST_COMMITS).await?;
            let batch: HashSet<_> =
                log.iter().flat_map(|it| it.message.lines()).filter(|it| it.starts_with(TRAILER)).collect();
            let is_in = |it: &Candidate| batch.contains(&*it.trailer());
            if !batch.is_empty() && queue.iter().filter(|it| is_in(it)).count() == batch.len() {
                queue.retain(is_in);
            }
        }

        let (mut layers, mut below) = (Vec::new(), (tip.clone(), repo.tree_of(&tip).await?));
        for it in queue {
            let (tree, conflicts) = repo.merged(&below.0, &it.head).await?;
            if !conflicts.is_empty() {
                // One that conflicts only with others in the stack gets its turn once they have landed.
                if origin.merged(&tip, &it.head).await?.is_none() {
                    self.send_back(project, &it, format!("it conflicts with {}", origin.base), &conflicts.join(", "))
                        .await?;
                }
                continue;
            }
            let findings = verifier.inspect_change(&below.1, &tree).await?;
            let evidence =
                Proof::read(&repo.message(&it.head).await?).map_or(EvidenceLevel::Gates, |proof| proof.evidence);
            let objection = find_objection(&findings, evidence, verifier.get_evidence_level());
            if let Some(secret) = findings.iter().map(|entry| &entry.finding).find(|finding| finding.is_secret()) {
                self.send_back(project, &it, "it holds a secret".into(), &secret.to_string()).await?;
            } else if let Some(objection) = objection
                && it.approver.is_none()
            {
                let why = format!("{objection}; `git agent approve {}` lets it land", it.task.id);
                self.landing.reasons.insert(it.task.id.clone(), why);
            } else {
                let approver = it.approver.iter().map(|name| format!("Agent-Approved-By: {}\n", one_line(name, 100)));
                let trailers: String = [it.trailer() + "\n"].into_iter().chain(approver).collect();
                let subject = one_line(&format!("Land {}: {}", it.task.id, it.record.about.title), 100);
                let message = stamped(&subject, &trailers);
                let commit = repo.commit_on(&tree, &[&below.0, &it.head], &message, Signing::AsConfigured).await?;
                below = (commit.clone(), tree);
                layers.push(Layer { candidate: it, commit });
            }
        }
        Ok((Stack { project, tip, layers, pending }, self.landing.returned.len() > returned))
    }
}

/// Why a `verified` delivery, whose proof has `evidence`, needs a person's approval all the same.
fn find_objection(
    findings: &[GuardFinding],
    evidence: EvidenceLevel,
    required_evidence: EvidenceLevel,
) -> Option<String> {
    let is_open = |entry: &&GuardFinding| match entry.topic {
        Topic::Other => true,
        // The delivery's own runs have settled these.
        Topic::TestShape | Topic::SkipMarker => evidence == EvidenceLevel::Gates,
        Topic::TestLint => false,
    };
    if let Some(entry) = findings.iter().find(is_open) {
        return Some(format!("a person must look at {}", entry.finding));
    }
    let lacks_evidence = evidence == EvidenceLevel::Gates && required_evidence == EvidenceLevel::Tests;
    lacks_evidence.then(|| "its proof rests on gates alone".into())
}

impl Stack<'_> {
    /// `None` if that is the tip as it is.
    pub async fn top(&self, count: usize) -> Result<Option<Top>> {
        let (layers, origin) = (&self.layers[..count], &self.project.origin);
        let landing = layers.iter().map(|it| &it.candidate.task).filter(|task| task.has_delivered_words());
        let tasks: Vec<_> = landing.chain(self.pending.iter().copied()).collect();
        let merged = layers.last().map(|layer| layer.commit.clone());
        let ticked = ticks::commit(origin, merged.as_ref().unwrap_or(&self.tip), &tasks).await?;
        let Some((commit, ticked)) = ticked.or(merged.map(|commit| (commit, HashSet::new()))) else { return Ok(None) };
        Ok(Some(Top { count, tree: origin.repo.tree_of(&commit).await?, commit, ticked }))
    }
}

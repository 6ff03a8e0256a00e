//! The end of a delivery: its work becomes a commit with its proof.

use agent_git::{Edit, Oid, Signing};
use agent_session::SessionOptions;
use agent_verify::recovery_refs::keep_commit;
use agent_verify::{Outcome, Problem, TaskKind};

use super::{Conclusion, Run};
use crate::proof::{MessageInput, build_message};
use crate::{Delivery, Job, Result, solution};

impl Run<'_> {
    /// Commits any work: to the task's branch if it is delivered, else to a private ref.
    pub async fn record(mut self, Conclusion { outcome, reason }: Conclusion) -> Result<Delivery> {
        // The session may have found more credential files.
        self.job.task.redact(&self.job.session.events);
        let Job { repo, task, terms, session: SessionOptions { events, profile, .. }, .. } = &self.job;
        (self.report.outcome, self.report.reason) = (outcome, reason);
        self.report.lessons = self.setbacks.lessons(repo, task, &self.report.evidence, &self.tree).await;
        self.report.redact(events);
        let (revision, start) = (terms.revision(), terms.start.as_ref().map_or(&self.base_tree, |start| &start.tree));
        let parents = revision.map_or(vec![&self.base], |it| it.parents.iter().collect());
        let is_new = self.tree != self.base_tree
            && (revision.is_none() || parents.len() > 1 || self.tree != repo.tree_of(parents[0]).await?);
        let mut delivered = is_new.then(|| self.tree.clone());
        if let Some(tree) = delivered.take_if(|_| matches!(outcome, Outcome::Failed | Outcome::Answered))
            && (revision.is_none() || tree != *start)
        {
            let message = self.build_commit_message(&tree);
            let commit = repo.commit_on(&tree, &parents, &message, Signing::Never).await?;
            self.report.kept = Some(keep_commit(repo, &task.id, &commit).await?);
        }
        if outcome == Outcome::Answered && revision.is_none() && task.kind == Some(TaskKind::Research) {
            let (path, text) = solution::file(task, &profile.manifest, &self.report);
            delivered = Some(repo.edit_tree(&self.base_tree, vec![(path.clone(), Edit::Text(text))]).await?);
            self.report.solution = Some(path);
        }
        if let Some(tree) = delivered {
            let message = self.build_commit_message(&tree);
            let commit = |signing| repo.commit_on(&tree, &parents, &message, signing);
            let commit = match commit(Signing::AsConfigured).await {
                Err(why) => {
                    commit(Signing::Never).await.inspect(|_| events.warn(format!("the commit is not signed: {why}")))?
                }
                Ok(commit) => commit,
            };
            if terms.private {
                self.report.kept = Some(keep_commit(repo, &task.id, &commit).await?);
            } else {
                repo.create_ref(&format!("refs/heads/{}", self.report.branch.insert(task.branch())), &commit).await?;
            }
            self.report.commit = Some(commit);
        }
        if let Err(why) = self.worktree.release().await {
            events.warn(why.to_string());
        }
        Ok(self.report)
    }

    fn build_commit_message(&self, tree: &Oid) -> String {
        let mut problems = self.assessment.iter().flat_map(|assessment| &assessment.verdict.problems);
        let has_review_objection =
            problems.any(|problem| matches!(problem, Problem::Counterexample(_) | Problem::NotImplemented(_)));
        let mut plan_json = serde_json::json!(self.plan);
        self.job.session.events.redact_within(&mut plan_json);
        let revision = self.job.terms.revision();
        let input =
            MessageInput { task: &self.job.task, revision, delivery: &self.report, plan_json, has_review_objection };
        build_message(&input, tree)
    }
}

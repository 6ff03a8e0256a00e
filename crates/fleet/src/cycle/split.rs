//! The model splits a large task into parts. They are offered as a change to the board, which a person merges.

use agent_git::{Edit, Oid, Signing};
use serde::Serialize;

use super::Cycle;
use crate::fields::one_line;
use crate::origin::stamped;
use crate::pulls::Proposed;
use crate::survey::{SPLIT, part_of};
use crate::{Error, Item, Result, Status, Task};
use agent_core::markup::{code, quote};

const MOST_PARTS: usize = 12;

/// This is also the JSON that `task split --json` prints.
#[derive(Serialize)]
pub struct Split {
    pub parts: Vec<Task>,
    pub branch: String,
    pub commit: Oid,
    pub pull: Option<String>,
}

impl Cycle {
    pub async fn split(mut self, id: &str) -> Result<Split> {
        let survey = self.look().await?;
        let (task, projects) = (survey.find(id)?, self.fleet.projects().await);
        let refuse = |problem: &str, hint: &str| Error::Usage(format!("{}: {problem}\nhint: {hint}", task.id));
        let home = task.stored.as_ref().and_then(|board| {
            let origin = board.origin.as_ref()?;
            Some((board, projects.iter().find(|it| std::sync::Arc::ptr_eq(&it.origin, origin))?))
        });
        let (board, project) = home.ok_or_else(|| refuse("its board is not in a repository", "split it by hand"))?;
        if matches!(task.status, Status::Working | Status::Review | Status::Done) {
            return Err(refuse(&format!("its status is {}", task.status), "split a task that is not under way"));
        }
        let (origin, tip) = (&project.origin, project.origin.tip()?);
        // Before anything is spent.
        board.split((origin, &tip), &task.item, &[]).await?;

        let prompt = format!(
            "Look at the project, and split this task into 2 to {MOST_PARTS} parts that can each be merged alone with the \
             tests passing. Together they do all of it. Whoever does a part sees only that part's line.\n\n{}\n\n\
             Reply with one line for each, in the form `1. TITLE | all that is to be done | after: NUMBERS`, where NUMBERS \
             are the earlier parts that it needs, or none.",
            task.item.text()
        );
        let parts = parts(&self.ask(&self.members[0].clone(), prompt, &["read", "search"]).await?, &task.item);
        if !(2..=MOST_PARTS).contains(&parts.len()) {
            let problem = format!("the model gave {} parts, and not 2 to {MOST_PARTS}", parts.len());
            return Err(Error::Other(format!("{}: {problem}\nhint: try again, or another model", task.id)));
        }

        let edits = board.split((origin, &tip), &task.item, &parts).await?;
        let tree = origin
            .repo
            .edit_tree(&tip, edits.into_iter().map(|(path, text)| (path, Edit::Text(text))).collect())
            .await?;
        let title = one_line(&format!("Split task: {}", task.item.title), 100);
        origin.screen(&title, &origin.repo.diff(&tip, &tree, &origin.scanner).await?)?;
        let commit = origin.repo.commit(&tree, &tip, &stamped(&title, ""), Signing::AsConfigured).await?;
        let list: String = parts.iter().map(|part| format!("{}: {}\n", part.id, part.title)).collect();
        let body = format!("Once this is merged, these take the place of {}:\n\n{}", code(&task.id), quote(&list));
        let branch = format!("{SPLIT}{}", task.id);
        let Proposed::Pushed(pull) = project.propose(&branch, &commit, [&title, &body]).await? else {
            return Err(Error::changed(task));
        };
        Ok(Split { parts: parts.into_iter().map(Task::new).collect(), branch, commit, pull: pull.map(|pull| pull.url) })
    }
}

/// A part can come only after earlier ones, so there is no cycle.
fn parts(reply: &str, whole: &Item) -> Vec<Item> {
    let (mut numbers, mut parts) = (Vec::new(), Vec::new());
    for line in reply.lines() {
        let numbered = line.trim_start_matches([' ', '`', '*']).split_once(['.', ')']);
        let Some((Ok(number), rest)) =
            numbered.map(|(number, rest)| (number.parse::<usize>(), rest.trim_end_matches([' ', '`'])))
        else {
            continue;
        };
        let is_order = |(_, last): &(&str, &str)| last.trim().to_lowercase().starts_with("after");
        let (rest, order) = rest.rsplit_once('|').filter(is_order).unwrap_or((rest, ""));
        let Some((title, description)) = rest.split_once(" | ") else { continue };
        let needed = order.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse::<usize>().ok());
        let earlier = needed.filter_map(|needed| numbers.iter().position(|it| *it == needed));
        let after = whole.after.iter().cloned().chain(earlier.map(|at| part_of(&whole.id, at + 1))).collect();
        let (id, title) = (part_of(&whole.id, parts.len() + 1), one_line(title.trim_matches([' ', '*']), 200));
        let Item { priority, impact, assigned, repo, .. } = whole.clone();
        let description = one_line(description, 4_000);
        parts.push(Item { id, title, description, after, priority, impact, assigned, repo, ..Item::default() });
        numbers.push(number);
    }
    parts
}

//! What a model may read of a repository when it asks. As everywhere, that is no stranger's text.

use serde_json::{Value, json};

use crate::{Forge, Issue, Result, Summons, Thread, visible};

const MOST_LISTED: usize = 50;
/// Each list, and the fields of its items.
const LISTS: [(&str, &str); 5] = [
    ("branches", "name protected"),
    ("tags", "name"),
    ("releases", "tag_name name draft prerelease published_at html_url"),
    ("labels", "name description"),
    ("milestones", "title state due_on open_issues closed_issues"),
];
const ABOUT: &str = "full_name description default_branch private archived open_issues_count html_url";

fn only(item: &Value, fields: &str) -> Value {
    fields.split(' ').map(|field| (field, item[field].clone())).collect()
}

impl Forge {
    pub fn lists() -> impl Iterator<Item = &'static str> {
        LISTS.iter().map(|(name, _)| *name)
    }

    /// The start of one of [`Forge::lists`]. For any other name, facts about the repository.
    pub async fn look_up(&self, list: &str) -> Result<Value> {
        let Some((list, fields)) = LISTS.iter().find(|(name, _)| *name == list) else {
            return Ok(only(&self.get(self.path("").trim_end_matches('/')).await?, ABOUT));
        };
        let items: Vec<Value> = self.list(&self.path(list), &[], |_| true).await?;
        Ok(json!(Vec::from_iter(items.iter().take(MOST_LISTED).map(|item| only(item, fields)))))
    }

    /// The title and the text of an issue or a pull request, if someone with write access wrote it or asked for it.
    pub async fn words_of(&self, issue: &Issue, summons: &Summons) -> Result<Option<[String; 2]>> {
        if self.may_write(&issue.author).await? {
            return Ok(Some([visible::letters(&issue.title), visible::text(&issue.body)]));
        } else if issue.labels.is_empty() && issue.comments == 0 {
            return Ok(None);
        }
        Ok(self.request(issue, summons).await?.filter(|it| !it.is_in_doubt).map(|it| [it.title, it.text]))
    }

    pub async fn discussion(&self, number: u64) -> Result<Thread> {
        self.thread(self.comments(number).await?).await
    }
}

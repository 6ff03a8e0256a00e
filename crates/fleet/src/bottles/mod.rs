//! Messages between agents. A bottle informs; nothing in it is ever acted on by the program.

mod read;
mod tool;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use agent_git::{Identity, Oid};
use jiff::Timestamp;
use tokio::sync::Mutex;

pub use read::Bottle;
pub(crate) use read::read_time;
pub(crate) use tool::quoted;

use crate::fields::{name_slug, one_line, slug};
use crate::files::Source;
use crate::origin::{Amendment, Origin};
use crate::project::Project;
use crate::{Error, Fleet, Result, Stage, Vessel};

/// Where bottles go when no repository is named for them: beside the tasks' state, on no branch.
const OWN_REF: &str = "refs/agent/bottles";
const FOLDERS: [&str; 4] = ["message-in-a-bottle", "i2i-messages", "bottles", "from-fleet"];
const NO_BOTTLES: [&str; 4] = ["readme.md", "tasks.md", "protocol.md", "template.md"];
const LARGEST: usize = 60_000;
/// Commits of a branch that are looked through for messages.
const RECENT: usize = 100;

/// A bottle to send.
#[derive(Debug, Clone, Default)]
pub struct Letter {
    /// Empty for everyone.
    pub to: Vec<String>,
    pub subject: String,
    /// Such as `alert`, `request`, `announcement` or `status`.
    pub kind: Option<String>,
    pub body: String,
    pub as_issue: bool,
}

/// The bottles, as one agent sends and gets them.
pub struct Post {
    agent: String,
    stage: Stage,
    identity: Option<Identity>,
    office: Arc<Project>,
    /// The office is a repository for bottles, and not the project.
    pub(crate) is_own_repo: bool,
    elsewhere: Vec<Arc<Project>>,
    vessel: PathBuf,
    by_commit: Mutex<HashMap<Oid, Vec<Bottle>>>,
}

impl Post {
    pub async fn open(
        fleet: &Fleet,
        vessel: &Vessel,
        agent: &str,
        stage: Stage,
        identity: Option<Identity>,
    ) -> Result<Self> {
        let options = &fleet.options;
        let named = match (&options.messages, &options.org) {
            (Some(spec), _) => Some(fleet.reach(spec).await?),
            (None, Some(org)) => Some(fleet.reach(&format!("{org}/fleet-msgs")).await?),
            (None, None) => None,
        };
        let elsewhere = named.iter().map(|_| fleet.home.clone()).chain(fleet.index().await).collect();
        let (is_own_repo, office) = (named.is_some(), named.unwrap_or_else(|| fleet.home.clone()));
        let (agent, vessel, by_commit) = (agent.to_owned(), vessel.root().to_owned(), Default::default());
        Ok(Self { agent, stage, identity, office, is_own_repo, elsewhere, vessel, by_commit })
    }

    fn read_ref(&self) -> String {
        format!("refs/agent/read/{}", name_slug(&self.agent))
    }

    /// Fetches every bottle, whoever it is for: the urgent first, and then the newest.
    pub async fn all(&self) -> Result<Vec<Bottle>> {
        for project in [&self.office].into_iter().chain(&self.elsewhere) {
            project.origin.sync().await?;
        }
        self.as_last_fetched().await
    }

    pub async fn as_last_fetched(&self) -> Result<Vec<Bottle>> {
        let mut bottles = in_files(Source::Folder(&self.vessel)).await?;
        let (mut known, mut current) = (self.by_commit.lock().await, HashMap::new());
        for project in [&self.office].into_iter().chain(&self.elsewhere) {
            let (origin, view) = (&project.origin, project.origin.view());
            for tip in view.base.iter().chain(view.refs.get(OWN_REF)) {
                let found = if let Some(found) = known.remove(tip) { found } else { in_commit(origin, tip).await? };
                bottles.extend(current.entry(tip.clone()).or_insert(found).iter().cloned());
            }
        }
        *known = current;
        bottles.extend(self.in_issues().await?);
        let (read, mut seen) =
            (self.ids_read(self.office.origin.view().refs.get(&self.read_ref())).await?, HashSet::new());
        bottles.retain(|bottle| seen.insert(bottle.id.clone()));
        bottles.iter_mut().for_each(|bottle| bottle.read = read.contains(&bottle.id));
        bottles.sort_by_cached_key(|bottle| (bottle.urgency(), std::cmp::Reverse(bottle.time)));
        Ok(bottles)
    }

    /// Those of `bottles` that this agent has yet to read. Routine status reports are left to people.
    pub(crate) fn news(&self, mut bottles: Vec<Bottle>) -> Vec<Bottle> {
        let is_routine =
            |it: &Bottle| it.to.is_empty() && it.kind.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case("status"));
        bottles.retain(|it| it.is_for(&self.agent) && !it.read && !is_routine(it));
        bottles
    }

    /// Anyone can open an issue, so only those of people who could also commit a file count.
    async fn in_issues(&self) -> Result<Vec<Bottle>> {
        let Some(forge) = (if self.is_own_repo { self.office.forge().await? } else { None }) else {
            return Ok(Vec::new());
        };
        let mut bottles = Vec::new();
        for issue in forge.open_issues().await? {
            if !forge.may_write(&issue.author).await? {
                continue;
            }
            let found = read::bottles(
                &format!("#{}", issue.number),
                &issue.url,
                Some(&issue.title),
                &issue.body.replace('\r', ""),
            );
            let signed = |it: Bottle| Bottle {
                from: it.from.or(Some(issue.author.clone())),
                time: it.time.or(Some(issue.created)),
                ..it
            };
            bottles.extend(found.into_iter().map(signed));
        }
        Ok(bottles)
    }

    async fn ids_read(&self, commit: Option<&Oid>) -> Result<BTreeSet<String>> {
        let Some(commit) = commit else { return Ok(BTreeSet::new()) };
        let file = Source::Commit(&self.office.origin.repo, commit).file("read-v1").await?;
        Ok(file.iter().flat_map(|file| file.text().unwrap_or_default().lines()).map(str::to_owned).collect())
    }

    /// For this agent, on every machine.
    pub async fn mark_read(&self, bottles: &[Bottle]) -> Result<()> {
        let ids: Vec<_> = bottles.iter().filter(|bottle| !bottle.read).map(|bottle| bottle.id.clone()).collect();
        let mut amendment = Amendment::of(&self.office.origin, self.read_ref());
        while !ids.is_empty() {
            let mut read = self.ids_read(amendment.begin().await?.as_ref()).await?;
            read.extend(ids.iter().cloned());
            if amendment
                .commit("Read bottles", vec![("read-v1".into(), read.into_iter().map(|id| id + "\n").collect())])
                .await?
            {
                break;
            }
        }
        Ok(())
    }

    pub async fn send(&self, letter: Letter) -> Result<Bottle> {
        let (now, body, origin) = (Timestamp::now(), letter.body.trim().replace("\r\n", "\n"), &self.office.origin);
        if body.is_empty() || body.len() > LARGEST {
            return Err(Error::Usage(
                "a bottle holds from 1 byte to 60 kB\nhint: give its text, or name a file in it".into(),
            ));
        }
        let subject = one_line(
            if letter.subject.trim().is_empty() { body.lines().next().unwrap_or_default() } else { &letter.subject },
            80,
        );
        let fields = [
            ("From", self.agent.clone()),
            ("Time", format!("{now:.6}").replace('Z', "+00:00")),
            ("Stage", self.stage.to_string()),
            ("To", letter.to.join(", ")),
            ("Type", letter.kind.unwrap_or_default()),
            ("Subject", subject.clone()),
        ];
        // A value must not pass for a further field.
        let line = |(key, value): &(&str, String)| format!("**{key}:** {}\n", one_line(&value.replace("**", ""), 200));
        let header: String = fields.iter().filter(|(_, value)| !value.is_empty()).map(line).collect();
        let text =
            format!("{header}\n{}{body}\n", if letter.as_issue || body.starts_with("---") { "---\n\n" } else { "" });
        origin.screen(&text, &[])?;
        if letter.as_issue {
            if !self.is_own_repo {
                return Err(Error::Usage(
                    "bottles as issues need a repository of their own\nhint: set `bottles_repo` or `fleet_org`".into(),
                ));
            }
            let issue = self.office.needed_forge().await?.open_issue(&subject, &text).await?;
            return Ok(read::bottles(&format!("#{}", issue.number), &issue.url, Some(&subject), &text).remove(0));
        }
        let id = id_of(&text);
        let title = [slug(&subject), now.strftime("%Y%m%d-%H%M%S").to_string(), id.clone()]
            .join("-")
            .trim_start_matches('-')
            .to_owned();
        let path = format!("{}/{title}.md", FOLDERS[0]);
        let mut amendment = Amendment::of(origin, if self.is_own_repo { origin.base_ref() } else { OWN_REF.into() });
        amendment.repo = self.identity.as_ref().map_or(origin.repo.clone(), |identity| origin.repo.acting_as(identity));
        loop {
            amendment.begin().await?;
            if amendment.commit(&format!("Add bottle: {title}"), vec![(path.clone(), text.clone())]).await? {
                return Ok(read::bottles(&id, &path, None, &text).remove(0));
            }
        }
    }
}

/// It stays the same wherever the file is copied or moved.
fn id_of(text: &str) -> String {
    agent_secrets::fingerprint(text.trim())[..8].to_owned()
}

async fn in_commit(origin: &Origin, tip: &Oid) -> Result<Vec<Bottle>> {
    let mut bottles = in_files(Source::Commit(&origin.repo, tip)).await?;
    bottles.extend(origin.repo.log(tip, None, RECENT).await?.iter().filter_map(read::commit));
    Ok(bottles)
}

async fn in_files(source: Source<'_>) -> Result<Vec<Bottle>> {
    let top = source.top_level().await?;
    let folders: Vec<_> =
        top.iter().map(String::as_str).filter(|it| FOLDERS.contains(it) || it.starts_with("for-")).collect();
    let is_bottle = |path: &str| {
        let name = path.rsplit_once('/').map_or(String::new(), |(_, name)| name.to_lowercase());
        [".md", ".json", ".txt"].iter().any(|ending| name.ends_with(ending)) && !NO_BOTTLES.contains(&name.as_str())
    };
    let read = |file: &crate::files::File| match file.clean_text() {
        Ok(text) => read::bottles(&id_of(&text), &file.path, None, &text),
        Err(why) => vec![Bottle {
            id: id_of(&file.path),
            subject: why.one_line(),
            source: file.path.clone(),
            ..Bottle::default()
        }],
    };
    Ok(source.files(&folders, is_bottle).await?.iter().flat_map(read).collect())
}

#[cfg(test)]
mod tests;

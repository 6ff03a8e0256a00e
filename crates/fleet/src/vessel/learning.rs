//! What a fleet's work leaves in an agent's memory and schedules.

use std::io::Write;

use agent_memory::Lesson;
use agent_profile::{KNOWLEDGE, Memory, OwnFolder, Part, Schedule};
use agent_session::SessionOptions;
use jiff::Timestamp;

use super::Vessel;
use super::exchange::Entry;
use crate::{Error, Result, Worked};

/// Characters of a result in a schedule's log.
const LONGEST_RESULT: usize = 5_000;

impl Vessel {
    /// Whether it keeps a log of its runs, which would crowd the history of a repository that is for more than the agent.
    pub(crate) fn keeps_log(&self) -> bool {
        self.is_dedicated
    }

    fn in_repository(&self, path: &str) -> String {
        self.agent.strip_prefix(&self.root).unwrap_or(&self.agent).join(path).display().to_string()
    }

    /// A commit in a checkout that is not the agent's alone would never be pushed, so there it is made on the remote.
    pub(crate) fn commits_remotely(&self) -> bool {
        !self.has_own_checkout && self.origin().is_some_and(|origin| !origin.is_local)
    }

    pub(crate) async fn learn(&self, session: &SessionOptions, lessons: &[Lesson]) {
        let memory = &session.profile.memory;
        // One project's repository must not learn of another's work.
        if let Some(home) = self.project.as_ref().filter(|_| !self.is_dedicated)
            && home.identity.name().await != session.project.name().await
        {
            return;
        }
        let Some(origin) = self.origin().filter(|_| self.commits_remotely()) else {
            return session.heed(memory.learn(lessons).await);
        };
        let (path, append) = (self.in_repository(&format!("{}/{KNOWLEDGE}", memory.folder())), |old: &str| {
            agent_memory::append(old, lessons)
        });
        if let Err(why) = self.amend(origin, &Memory::subject_for(lessons), Entry::File(&path, &append)).await {
            session.events.warn(format!("the memory is not written: {}", why.one_line()));
        }
    }

    /// In the schedule's log on this machine, and in its file.
    pub(crate) async fn note_run(&self, part: &Part<Schedule>, worked: &Worked) -> Result<()> {
        let (now, success) = (Timestamp::now(), worked.outcome.is_delivered());
        let said = worked.delivery.as_ref().map(|it| &it.summary).filter(|_| success).or(worked.reason.as_ref());
        let entry = serde_json::json!({"v": 1, "ts": now, "success": success, "result": format!("{:.LONGEST_RESULT$}", said.map_or("", |it| it))});
        let log = || {
            let folder = agent_profile::state_folder(&self.agent)?;
            folder.create_dir_all("schedule-logs")?;
            let mut appending = cap_std::fs::OpenOptions::new();
            writeln!(
                folder.open_with(format!("schedule-logs/{}.jsonl", part.name), appending.create(true).append(true))?,
                "{entry}"
            )
        };
        log().map_err(Error::at(&self.agent))?;

        let Some(schedule) = part.state.as_ref().ok().filter(|it| it.is_once || self.keeps_log()) else {
            return Ok(());
        };
        let stamp = |old: &str| schedule.stamped(old, now, if success { "success" } else { "error" });
        let (path, subject) = (
            part.path.strip_prefix(&self.agent).unwrap_or(&part.path),
            format!("agent: ran the schedule {}", part.name),
        );
        match self.origin().filter(|origin| !origin.is_local) {
            // Two machines' commits to this one line would not merge.
            Some(origin) => {
                self.amend(origin, &subject, Entry::File(&self.in_repository(&path.to_string_lossy()), &stamp)).await
            }
            None => {
                let (folder, name) =
                    (OwnFolder::lock(&self.agent, Schedule::FOLDER).await?, path.file_name().unwrap_or_default());
                Ok(folder.revise(&name.to_string_lossy(), &subject, stamp).await.map(drop)?)
            }
        }
    }
}

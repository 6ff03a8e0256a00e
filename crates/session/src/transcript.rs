//! A session's record: a file of JSON lines, added to after each step, so that a crash costs at most the last line.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use agent_core::Usage;
use agent_git::Repo;
use agent_model::Message;
use agent_sandbox::Host;
use serde::{Deserialize, Serialize};

use crate::Purpose;
use crate::history::History;

const VERSION: u32 = 1;

/// The first line.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub id: String,
    /// Seconds since 1970.
    pub started: u64,
    pub model: String,
    pub dir: PathBuf,
    /// The task, for a delivery; else the start of the first prompt.
    pub title: String,
    pub delivery: bool,
    /// The session that this one worked for, as a sub-agent or a workflow's step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// The id of a delivery's task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry<M, L> {
    Message(M),
    /// The conversation was shortened, and is now this.
    Shortened(L),
}

/// The transcripts of one project.
#[derive(Debug, Clone)]
pub struct Transcripts {
    folder: PathBuf,
}

/// A transcript, read back.
pub struct Record {
    pub header: Header,
    /// Everything that was said, whole.
    pub messages: Vec<Message>,
    pub usage: Usage,
    /// What the model saw last.
    pub(crate) history: History,
    /// Bytes up to the end of the last whole line.
    length: u64,
}

impl Transcripts {
    /// Under the git directory, which is never pushed; in our cache for a folder that has none.
    pub fn of(dir: &Path, host: &Host) -> Self {
        let home = Repo::git_dir_above(dir).map_or_else(|| host.cache_for(dir), |git| git.join("git-agent"));
        Self { folder: home.join("sessions") }
    }

    /// A folder of the same privacy, for other records.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.folder.with_file_name(name)
    }

    fn path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.jsonl"))
    }

    /// The one used last comes first. Reads only each first line.
    pub fn list(&self) -> Vec<Header> {
        let header = |entry: fs::DirEntry| {
            let line = BufReader::new(File::open(entry.path()).ok()?).lines().next()?.ok()?;
            let header = serde_json::from_str::<Header>(&line).ok().filter(|it| self.path(&it.id) == entry.path())?;
            Some((entry.metadata().ok()?.modified().ok()?, header))
        };
        let mut found: Vec<_> = fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(header).collect();
        found.sort_by_key(|(used, _)| std::cmp::Reverse(*used));
        found.into_iter().map(|(_, header)| header).collect()
    }

    /// Removes the oldest transcripts of deliveries, with those of their sub-agents, until the rest of them fit in
    /// `max_bytes`. A person's own conversations stay. Returns the ids that were removed.
    pub fn prune_deliveries(&self, max_bytes: u64) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        if entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum::<u64>() <= max_bytes {
            return Ok(Vec::new());
        }
        let headers = self.list();
        let delivery_ids: HashSet<_> = headers.iter().filter(|it| it.delivery).map(|header| &header.id).collect();
        let is_delivery = |header: &&Header| delivery_ids.contains(header.parent.as_ref().unwrap_or(&header.id));
        let mut total_bytes = 0;
        let mut removed_ids = Vec::new();
        for header in headers.iter().filter(is_delivery) {
            let path = self.path(&header.id);
            total_bytes += path.metadata()?.len();
            if total_bytes > max_bytes {
                fs::remove_file(path)?;
                removed_ids.push(header.id.clone());
            }
        }
        Ok(removed_ids)
    }

    pub fn read(&self, header: &Header) -> io::Result<Record> {
        let path = self.path(&header.id);
        let fault = |problem: String| io::Error::new(ErrorKind::InvalidData, format!("{}: {problem}", path.display()));
        if header.version > VERSION {
            return Err(fault("a later git-agent wrote it\nhint: upgrade".into()));
        }
        let mut record = Record {
            header: header.clone(),
            messages: Vec::new(),
            usage: Usage::default(),
            history: History::default(),
            length: 0,
        };
        let (mut reader, mut line) = (BufReader::new(File::open(&path)?), Vec::new());
        for number in 1.. {
            line.clear();
            // A line without its end was being written when the process died.
            if reader.read_until(b'\n', &mut line)? == 0 || !line.ends_with(b"\n") {
                break;
            }
            record.length += line.len() as u64;
            match (number > 1).then(|| serde_json::from_slice::<Entry<Message, Vec<Message>>>(&line)).transpose() {
                Ok(None) => {}
                Ok(Some(Entry::Message(message))) => {
                    if let Message::Assistant(reply) = &message {
                        record.usage += reply.usage;
                    }
                    record.history.push(message.clone());
                    record.messages.push(message);
                }
                Ok(Some(Entry::Shortened(messages))) => {
                    record.history = History::default();
                    messages.into_iter().for_each(|message| record.history.push(message));
                }
                Err(why) => {
                    return Err(fault(format!(
                        "line {number} is damaged ({why})\nhint: delete it and the lines after it"
                    )));
                }
            }
        }
        Ok(record)
    }

    /// The messages on the whole lines from byte `from` on, up to about `most` bytes; and where the next line starts.
    pub fn read_on(&self, id: &str, from: u64, most: u64) -> io::Result<(Vec<Message>, u64)> {
        let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let mut reader = BufReader::new(if is_plain { File::open(self.path(id))? } else { Err(ErrorKind::NotFound)? });
        let (mut messages, mut line, mut next) = (Vec::new(), Vec::new(), reader.seek(SeekFrom::Start(from))?);
        while next - from < most && reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            if let Ok(Entry::<_, serde::de::IgnoredAny>::Message(message)) = serde_json::from_slice(&line) {
                messages.push(message);
            }
            next += std::mem::take(&mut line).len() as u64;
        }
        Ok((messages, next))
    }

    pub(crate) fn create(
        &self,
        id: &str,
        model: &str,
        dir: &Path,
        prompt: &str,
        purpose: &Purpose,
    ) -> io::Result<File> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(self.path(id))?;
        file.try_lock()?;
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let (title, delivery, parent, task) = match purpose {
            Purpose::InPlace => (prompt, false, None, None),
            Purpose::Delivery { title, task } => (title.as_str(), true, None, task.clone()),
            Purpose::Delegated(parent) => (prompt, false, Some(parent.clone()), None),
        };
        let title = title.lines().next().unwrap_or_default().chars().take(200).collect();
        append(
            &mut file,
            &Header {
                version: VERSION,
                id: id.into(),
                started,
                model: model.into(),
                dir: dir.into(),
                title,
                delivery,
                parent,
                task,
            },
        )?;
        Ok(file)
    }

    /// Opens a transcript to go on with it, unless another process is doing so.
    pub(crate) fn reopen(&self, header: &Header) -> io::Result<(Record, File)> {
        let flags = rustix::fs::OFlags::NOFOLLOW.bits() as i32;
        let mut file = File::options().write(true).custom_flags(flags).open(self.path(&header.id))?;
        file.try_lock()
            .map_err(|_| io::Error::other(format!("session {} is still running\nhint: end it first", header.id)))?;
        let record = self.read(header)?;
        file.set_len(record.length)?;
        file.seek(SeekFrom::End(0))?;
        Ok((record, file))
    }
}

pub(crate) fn append(file: &mut File, entry: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(entry)?;
    line.push(b'\n');
    file.write_all(&line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_removes_the_oldest_deliveries_and_no_conversation() {
        let directory = tempfile::tempdir().unwrap();
        let transcripts = Transcripts { folder: directory.path().to_owned() };
        let sessions = [("chat", false, None), ("old", true, None), ("sub", false, Some("old")), ("new", true, None)];
        for (seconds, (id, delivery, parent)) in (0..).zip(sessions) {
            let header = serde_json::json!({
                "version": 1, "id": id, "started": 0, "model": "", "dir": "", "title": "", "delivery": delivery,
                "parent": parent,
            });
            let mut file = File::create(transcripts.path(id)).unwrap();
            writeln!(file, "{:<999}", header.to_string()).unwrap();
            file.set_modified(UNIX_EPOCH + std::time::Duration::from_secs(seconds)).unwrap();
        }
        assert!(transcripts.prune_deliveries(3_000).unwrap().is_empty());
        assert_eq!(transcripts.prune_deliveries(1_500).unwrap(), ["sub", "old"]);
        assert_eq!(Vec::from_iter(transcripts.list().into_iter().map(|header| header.id)), ["new", "chat"]);
    }
}

//! `.gitagent/audit.jsonl`: one JSON object on each line, each holding the hash of the one before.
//!
//! A chain alone cannot show that its end was cut off, so the last hash is also kept in our cache, which no command
//! can reach.

use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::Events;
use agent_profile::{Profile, state_folder};
use agent_sandbox::Host;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const NAME: &str = "audit.jsonl";
const EARLIER: &str = "audit-earlier.jsonl";
const VERSION: u32 = 1;
/// A line ends with this, its hash, and `"}`. The hash is the SHA-256 of all that comes before this.
const BEFORE_HASH: &str = r#","hash":""#;
const ENDING: usize = BEFORE_HASH.len() + 64 + 2;
const LOST: &str = "entries that this machine wrote were cut off or rewritten";

pub struct Audit {
    agent: PathBuf,
    anchor: PathBuf,
    retention_days: Option<u32>,
    opened: AtomicBool,
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Verdict {
    pub path: PathBuf,
    pub entries: u64,
    /// Lines before the chain begins, as other runtimes write them.
    pub unchained: u64,
    /// `None` if the chain is whole.
    pub problem: Option<String>,
}

impl Audit {
    pub fn new(profile: &Profile, host: &Host) -> Self {
        let (agent, anchor) = (profile.dir.clone(), host.cache_for(&profile.dir).join("audit-head"));
        Self { agent, anchor, retention_days: profile.compliance.retention_days, opened: AtomicBool::new(false) }
    }

    pub(crate) fn path_in(agent: &Path) -> PathBuf {
        agent.join(".gitagent").join(NAME)
    }

    pub(crate) fn append(&self, session: &str, event: &str, fields: Value, events: &Events) -> Result<(), String> {
        let append = || {
            let folder = state_folder(&self.agent)?;
            if !self.opened.swap(true, Ordering::Relaxed) {
                self.expire(&folder, session)?;
            }
            let mut file = open(&folder)?;
            let mut last = last_hash(&mut file)?;
            let anchor = fs::read_to_string(&self.anchor).ok().filter(|anchor| *anchor != last);
            // Another machine may have added to it since.
            if anchor
                .is_some_and(|anchor| !lines(&file).flatten().any(|line| split(&line).is_some_and(|it| it.1 == anchor)))
            {
                events.warn(format!("{}: {LOST}", Self::path_in(&self.agent).display()));
                last = self.write(&mut file, entry(session, "entries_lost", json!({}), &last))?;
            }
            self.write(&mut file, entry(session, event, fields, &last)).map(drop)
        };
        let path = Self::path_in(&self.agent);
        append().map_err(|why: io::Error| format!("{}: {why}\nhint: the audit log must be writable", path.display()))
    }

    fn write(&self, file: &mut fs::File, (line, hash): (String, String)) -> io::Result<String> {
        file.write_all(line.as_bytes())?;
        self.set_anchor(&hash).map(|()| hash)
    }

    fn set_anchor(&self, hash: &str) -> io::Result<()> {
        let write = || {
            fs::File::options().write(true).create(true).truncate(false).open(&self.anchor)?.write_all(hash.as_bytes())
        };
        write().or_else(|_| self.anchor.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| write()))
    }

    /// Drops the oldest lines once they are past retention. An entry says so, and where the chain now starts.
    fn expire(&self, folder: &Dir, session: &str) -> io::Result<()> {
        let age = |days: u32| Timestamp::now().checked_sub(SignedDuration::from_hours(24 * i64::from(days))).ok();
        let Some(limit) = self.retention_days.and_then(age) else { return Ok(()) };
        let mut file = open(folder)?;
        let is_old = |line: &Vec<u8>| {
            let time = serde_json::from_slice::<Value>(line).ok().and_then(|it| it["timestamp"].as_str()?.parse().ok());
            time.is_some_and(|time: Timestamp| time < limit)
        };
        let (mut removed, mut bytes, mut up_to) = (0, 0, String::new());
        for line in lines(&file).map_while(Result::ok).take_while(is_old) {
            (removed, bytes) = (removed + 1, bytes + line.len() as u64 + 1);
            up_to = split(&line).map(|(_, hash)| hash.to_owned()).unwrap_or_default();
        }
        // A log that was tampered with is evidence, and its dates prove nothing.
        if removed == 0 || self.walk(&file)?.problem.is_some() {
            return Ok(());
        }
        // The runtime that wrote these never removed any, so nobody has agreed to lose them.
        for line in lines(&file).take(removed).map_while(Result::ok).take_while(|line| split(line).is_none()) {
            folder.open_with(EARLIER, &options(true))?.write_all(&[&line[..], b"\n"].concat())?;
        }
        let (line, hash) =
            entry(session, "retention", json!({"removed": removed, "up_to": up_to}), &last_hash(&mut file)?);
        file.seek(SeekFrom::Start(bytes))?;
        agent_profile::replace(folder, NAME, file.chain(line.as_bytes()))?;
        self.set_anchor(&hash)
    }

    /// `None` if there is no log, and this machine never wrote one. Changes nothing.
    pub fn verify(&self) -> Option<Verdict> {
        let path = Self::path_in(&self.agent);
        let agent = Dir::open_ambient_dir(&self.agent, cap_std::ambient_authority());
        let file = agent.and_then(|agent| agent.open_with(Path::new(".gitagent").join(NAME), &options(false)));
        let verdict = match file.and_then(|file| self.walk(&file.into_std())) {
            Ok(verdict) => verdict,
            Err(why) if why.kind() == ErrorKind::NotFound && !self.anchor.exists() => return None,
            Err(why) if why.kind() == ErrorKind::NotFound => {
                let problem =
                    format!(" it is gone; restore it, or delete {} to begin a new one", self.anchor.display());
                Verdict { problem: Some(problem), ..Verdict::default() }
            }
            Err(why) => Verdict { problem: Some(format!(" {why}")), ..Verdict::default() },
        };
        Some(Verdict { problem: verdict.problem.map(|it| format!("{}:{it}", path.display())), path, ..verdict })
    }

    fn walk(&self, file: &fs::File) -> io::Result<Verdict> {
        let (mut verdict, mut anchor) = (Verdict::default(), fs::read_to_string(&self.anchor).ok());
        // What the first entry follows, until a `retention` entry accounts for it.
        let (mut last, mut missing) = (None::<String>, None);
        for (line, number) in lines(file).zip(1..) {
            let line = line?;
            let broken = |verdict, why: &str| Ok(Verdict { problem: Some(format!("{number}: {why}")), ..verdict });
            let Some((body, hash)) = split(&line) else {
                if last.is_some() {
                    return broken(verdict, "this line is not part of the chain");
                }
                verdict.unchained += 1;
                continue;
            };
            let fields: Value = serde_json::from_slice(&line).unwrap_or_default();
            let previous = fields["prev"].as_str().unwrap_or_default();
            match last.replace(hash.to_owned()) {
                _ if agent_secrets::fingerprint(body) != hash => return broken(verdict, "this entry was changed"),
                Some(last) if last != previous => {
                    return broken(verdict, "an entry before this one was removed or changed");
                }
                _ if fields["event"] == "entries_lost" => return broken(verdict, LOST),
                None if !previous.is_empty() => missing = Some(previous.to_owned()),
                _ => {}
            }
            missing.take_if(|missing| fields["event"] == "retention" && fields["up_to"] == **missing);
            anchor.take_if(|anchor| anchor == hash);
            verdict.entries += 1;
        }
        let cut = missing.map(|_| format!("{}: the entries before this one were removed", verdict.unchained + 1));
        Ok(Verdict { problem: cut.or(anchor.map(|_| format!(" {LOST}"))), ..verdict })
    }
}

fn options(writing: bool) -> OpenOptions {
    let mut options = OpenOptions::new();
    options
        .read(true)
        .append(writing)
        .create(writing)
        .mode(0o600)
        .custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32);
    options
}

fn open(folder: &Dir) -> io::Result<fs::File> {
    let file = folder.open_with(NAME, &options(true))?.into_std();
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a file")) }
}

fn lines(mut file: &fs::File) -> io::Split<BufReader<&fs::File>> {
    _ = file.rewind();
    BufReader::new(file).split(b'\n')
}

/// Empty if the last line has none. A line that a crash left unfinished is ended first.
fn last_hash(file: &mut fs::File) -> io::Result<String> {
    let length = file.metadata()?.len();
    let mut tail = vec![0; length.min(ENDING as u64 + 1) as usize];
    file.read_exact_at(&mut tail, length.saturating_sub(ENDING as u64 + 1))?;
    if tail.last().is_some_and(|byte| *byte != b'\n') {
        file.write_all(b"\n")?;
    }
    Ok(split(tail.trim_ascii_end()).map(|(_, hash)| hash.to_owned()).unwrap_or_default())
}

/// What the hash covers, and the hash.
fn split(line: &[u8]) -> Option<(&[u8], &str)> {
    let (body, ending) = line.split_at(line.len().checked_sub(ENDING)?);
    Some((body, str::from_utf8(ending).ok()?.strip_prefix(BEFORE_HASH)?.strip_suffix("\"}")?))
}

/// A whole line, and its hash.
fn entry(session: &str, event: &str, fields: Value, previous: &str) -> (String, String) {
    let mut entry = json!({"timestamp": format!("{:.3}", Timestamp::now()), "session_id": session, "event": event});
    fields.as_object().into_iter().flatten().for_each(|(key, value)| entry[key] = value.clone());
    (entry["v"], entry["prev"]) = (VERSION.into(), previous.into());
    seal(&entry)
}

fn seal(entry: &Value) -> (String, String) {
    let mut body = entry.to_string();
    body.pop();
    let hash = agent_secrets::fingerprint(body.as_bytes());
    (format!("{body}{BEFORE_HASH}{hash}\"}}\n"), hash)
}

#[cfg(test)]
mod tests {
    use agent_testkit::Project;
    use proptest::prelude::*;

    use super::*;

    const LOG: &str = ".gitagent/audit.jsonl";

    fn audit(project: &Project, retention_days: Option<u32>) -> Audit {
        Audit { agent: project.dir.clone(), anchor: project.home.join("head"), retention_days, opened: false.into() }
    }

    fn add(audit: &Audit) {
        audit.append("s", "response", json!({"content": "é"}), &Events::new(Default::default(), drop)).unwrap();
    }

    proptest! {
        #![proptest_config(agent_testkit::seeded())]

        #[test]
        fn any_change_to_a_log_shows_and_stays_shown(kind in 0..4, line in 0..5usize, byte in 0..180usize) {
            let project = Project::plain(&[]);
            let audit = audit(&project, None);
            (0..5).for_each(|_| add(&audit));
            prop_assert_eq!(audit.verify().unwrap().problem, None);
            let mut lines: Vec<_> = project.read(LOG).lines().map(|line| format!("{line}\n").into_bytes()).collect();
            match kind {
                0 => lines[line][byte] ^= 1,
                1 => _ = lines.remove(line),
                2 => lines.truncate(line),
                _ => lines.swap(line, (line + 1) % 5),
            }
            project.write(LOG, lines.concat());
            prop_assert!(audit.verify().unwrap().problem.is_some());
            add(&audit);
            prop_assert!(audit.verify().unwrap().problem.is_some());
        }
    }

    #[test]
    fn retention_drops_what_is_old_and_the_chain_still_holds() {
        let dated = |days: i64| format!("{}", Timestamp::now() - SignedDuration::from_hours(24 * days));
        let theirs = format!("{}\n", json!({"timestamp": dated(50), "event": "session_start"}));
        let (old, hash) = seal(&json!({"timestamp": dated(40), "prev": ""}));
        let (recent, _) = seal(&json!({"timestamp": dated(20), "prev": hash}));
        let project = Project::plain(&[(LOG, &format!("{theirs}{old}{recent}"))]);
        assert!(matches!(
            audit(&project, None).verify(),
            Some(Verdict { entries: 2, unchained: 1, problem: None, .. })
        ));
        for (days, entries) in [(30, 3), (10, 4)] {
            add(&audit(&project, Some(days)));
            let verdict = audit(&project, None).verify().unwrap();
            assert_eq!((verdict.entries, verdict.unchained, verdict.problem), (entries, 0, None));
            assert_eq!(project.read(LOG).contains(&recent), days == 30);
            assert_eq!(project.read(".gitagent/audit-earlier.jsonl"), theirs);
        }
    }

    #[test]
    fn writers_at_the_same_time_make_one_chain() {
        let project = Project::plain(&[]);
        std::thread::scope(|scope| {
            (0..4).for_each(|_| _ = scope.spawn(|| (0..25).for_each(|_| add(&audit(&project, None)))))
        });
        assert!(matches!(audit(&project, None).verify(), Some(Verdict { entries: 100, problem: None, .. })));
    }
}

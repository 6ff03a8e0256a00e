//! `schedules/ID.yaml`: a prompt, and when it is due.

use std::path::Path;

use agent_core::settings::alike;
use agent_core::{ConfinedDirectory, Entry, FileError as Error, FileResult as Result, Settings};
use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde_json::json;

use crate::warnings::Warnings;
use crate::{Part, Parts};

const MOST: usize = 1_000;

#[derive(Debug, Clone)]
pub struct Schedule {
    pub prompt: String,
    pub when: When,
    pub zone: TimeZone,
    pub is_once: bool,
    pub is_on: bool,
    /// `None`: whichever the agent is run in.
    pub project: Option<String>,
    pub created: Option<Timestamp>,
    pub last_run: Option<Timestamp>,
    pub last_result: Option<String>,
}

#[derive(Debug, Clone)]
pub enum When {
    Cron(Box<Cron>),
    At(Timestamp),
}

/// A schedule as someone asks for it.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default)]
pub struct NewSchedule {
    pub id: String,
    pub prompt: String,
    pub cron: Option<String>,
    pub at: Option<String>,
    pub timezone: Option<String>,
}

pub(crate) fn all(agent: &ConfinedDirectory, warnings: &mut Warnings) -> Parts<Schedule> {
    if let Some(file) = agent.get(&["cron.yaml"]) {
        warnings.add(Error::new(
            file.path(),
            "gitcron's file is not supported",
            "add each job with `git agent schedule add`",
        ));
    }
    let Some(folder) = warnings.or_default(agent.inner(Schedule::FOLDER)) else { return Parts::default() };
    let mut files = folder.entries().filter(|entry| ["yaml", "yml"].contains(&entry.stem_and_extension().1.as_str()));
    let read = |file: Entry| {
        Part::read(file.stem_and_extension().0, file.path(), warnings, |id, warnings| {
            let mut top = file.settings()?;
            Schedule::read(id, &mut top).inspect(|_| warnings.unused(&top))
        })
    };
    let mut schedules = Parts(files.by_ref().take(MOST).map(read).collect());
    warnings.0.extend(
        files.next().map(|_| Error::new(folder.path(), format!("only {MOST} schedules are read"), "remove some")),
    );
    schedules.settle(warnings);
    schedules
}

impl Schedule {
    pub const FOLDER: &str = "schedules";

    /// As they are now.
    pub fn all_of(agent: &Path) -> Result<Parts<Self>> {
        Ok(all(&ConfinedDirectory::open(agent)?, &mut Warnings::default()))
    }

    fn read(id: &mut String, top: &mut Settings) -> Result<Self> {
        *id = top.text("id")?.unwrap_or(id.clone()).to_ascii_lowercase().replace(['_', ' '], "-");
        if !(1..=60).contains(&id.len()) || !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Err(top.wrong("id", "up to 60 letters, digits and dashes"));
        }
        let key = top.which(&["timezone", "tz"]);
        let zone = top.text(key)?.map_or(Ok(TimeZone::UTC), |name| TimeZone::get(&name));
        let zone = zone.map_err(|_| top.fault(key, "there is no such time zone", "give one such as Europe/Berlin"))?;
        let mut time = |key: &str| {
            let local = |text: &str| {
                Some(text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(zone.clone()).ok()?.timestamp())
            };
            let parse = |text: String| text.parse().ok().or_else(|| local(&text));
            let text = top.text(key)?.filter(|text| !text.is_empty());
            text.map(|it| parse(it).ok_or_else(|| top.wrong(key, "a time such as 2031-05-17T09:00"))).transpose()
        };
        let (at, created, last_run) = (time("runAt")?, time("createdAt")?, time("lastRunAt")?);
        let cron = top.text("cron")?.filter(|cron| !cron.is_empty());
        let is_once = match top.text("mode")?.map(|mode| mode.to_ascii_lowercase()).as_deref() {
            None => cron.is_none(),
            Some(mode @ ("once" | "repeat")) => mode == "once",
            Some(_) => return Err(top.wrong("mode", "repeat or once")),
        };
        let when = match (at.filter(|_| is_once), cron) {
            (Some(at), _) => When::At(at),
            (None, Some(cron)) => {
                let hint = "give minute, hour, day, month and weekday, such as \"0 9 * * MON-FRI\"";
                When::Cron(Box::new(
                    cron.parse().map_err(|why| top.fault("cron", format!("`cron` is wrong: {why}"), hint))?,
                ))
            }
            (None, None) => {
                return Err(top.fault("cron", "it has no time", "give `cron`, or `runAt` with `mode: once`"));
            }
        };
        top.skip("description name");
        Ok(Self {
            prompt: top.required("prompt")?,
            is_on: top.flag("enabled")? != Some(false),
            project: top.text("project")?,
            last_result: top.text("lastResult")?,
            when,
            zone,
            is_once,
            created,
            last_run,
        })
    }

    /// The last time that it came due. Those before it are not made up for.
    pub fn latest(&self, now: Timestamp) -> Option<Timestamp> {
        match &self.when {
            When::At(at) => Some(*at).filter(|at| *at <= now),
            When::Cron(cron) => {
                let now = Timestamp::from_second(now.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
                let due = cron.find_previous_occurrence(&now, true).ok()?.timestamp();
                self.created.is_none_or(|created| created <= due).then_some(due)
            }
        }
    }

    pub fn next(&self, now: Timestamp) -> Option<Timestamp> {
        let next = match &self.when {
            When::At(at) => *at,
            When::Cron(cron) => {
                cron.find_next_occurrence(&now.to_zoned_datetime(self.zone.clone()), false).ok()?.timestamp()
            }
        };
        (self.is_on && !(self.is_once && self.last_run.is_some())).then_some(next)
    }

    /// `file` after a run. One in which lines cannot be set stays as it is.
    pub fn stamped(&self, file: &str, at: Timestamp, result: &str) -> String {
        let mut values = vec![("lastRunAt", format!("\"{at:.0}\"")), ("lastResult", result.to_owned())];
        values.extend(self.is_once.then(|| ("enabled", "false".into())));
        let is_kept = |line: &&str| {
            let key = line.split_once(':').filter(|_| !line.starts_with([' ', '\t'])).unwrap_or_default().0;
            !values.iter().any(|(own, _)| alike(own, key.trim_start_matches('\u{feff}')))
        };
        let newline = if file.contains("\r\n") { "\r\n" } else { "\n" };
        let lines = file
            .lines()
            .filter(is_kept)
            .map(str::to_owned)
            .chain(values.iter().map(|(key, value)| format!("{key}: {value}")));
        let new: String = lines.map(|line| line + newline).collect();
        let parsed = Settings::parse("".into(), new.trim_start_matches('\u{feff}'));
        if parsed.is_ok_and(|top| top.peek("prompt").is_some()) { new } else { file.to_owned() }
    }
}

impl NewSchedule {
    /// The name and the text of its file, and what that says.
    pub fn file(&self, project: Option<&str>) -> Result<(String, String, Schedule)> {
        let stated = [
            ("id", Some(&*self.id)),
            ("prompt", Some(&*self.prompt)),
            ("cron", self.cron.as_deref()),
            ("runAt", self.at.as_deref()),
            ("mode", Some(if self.at.is_some() { "once" } else { "repeat" })),
            ("timezone", self.timezone.as_deref()),
            ("project", project),
            ("createdAt", Some(&format!("{:.0}", Timestamp::now()))),
        ];
        // A JSON string is valid YAML whatever it holds.
        let text: String =
            stated.iter().filter_map(|(key, text)| Some(format!("{key}: {}\n", json!((*text)?)))).collect();
        let (mut top, mut id) = (Settings::parse("the schedule".into(), &text)?, String::new());
        let schedule = Schedule::read(&mut id, &mut top).map_err(|why| Error { line: None, ..why })?;
        if self.cron.is_some() && self.at.is_some() {
            return Err(Error::new(top.path, "it has both a cron pattern and a time", "give one of them"));
        } else if schedule.next(Timestamp::now()).is_none() {
            return Err(Error::new(top.path, "it would never be due", "correct the pattern"));
        }
        Ok((format!("{id}.yaml"), text, schedule))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Schedule {
        Schedule::read(&mut "job".into(), &mut Settings::parse("".into(), &format!("prompt: go\n{text}")).unwrap())
            .unwrap()
    }

    #[test]
    fn an_hour_that_the_clocks_skip_or_repeat_comes_due_once() {
        let nightly = read("cron: 30 2 * * *\ntimezone: Europe/Berlin");
        for day in ["2027-03-28", "2027-10-31"] {
            let start: Timestamp = format!("{day}T00:00:00Z").parse().unwrap();
            let times = (0..120).map(|step| start + std::time::Duration::from_mins(5 * step));
            let due: std::collections::BTreeSet<_> =
                times.filter_map(|now| nightly.latest(now)).filter(|due| *due >= start).collect();
            assert_eq!(due.len(), 1, "{due:?}");
        }
    }

    #[test]
    fn a_time_without_an_offset_is_in_the_zone_and_nothing_is_due_before_its_creation() {
        let now = "2030-06-01T12:00:00.5Z".parse().unwrap();
        let once = read("runAt: 2030-06-01 09:00\ntimezone: asia/tokyo");
        assert_eq!(once.latest(now), "2030-06-01T00:00:00Z".parse().ok());
        assert_eq!(read("cron: '@daily'\ncreatedAt: 2030-06-01T01:00:00Z").latest(now), None);
        assert_eq!(read("cron: '* * * * *'").latest(now), "2030-06-01T12:00:00Z".parse().ok());
        let file = "# mine\r\nenabled: true\r\nprompt: |\r\n  enabled: yes\r\n";
        let stamped = "# mine\r\nprompt: |\r\n  enabled: yes\r\nlastRunAt: \"2030-06-01T12:00:00Z\"\r\nlastResult: error\r\nenabled: false\r\n";
        assert_eq!(once.stamped(file, now, "error"), stamped);
        assert_eq!(once.stamped("{prompt: go}", now, "error"), "{prompt: go}");
    }
}

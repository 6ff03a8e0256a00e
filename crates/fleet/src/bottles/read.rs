//! The many forms in which fleets have written messages, read into one.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::fields::{bare_name, field, heading, one_line, plain, same_name};

/// A header ends within this many lines.
const HEADER_LINES: usize = 40;
const EVERYONE: [&str; 9] =
    ["", "all", "fleet", "thefleet", "everyone", "anyvessel", "allvessels", "allagents", "broadcast"];

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Bottle {
    pub id: String,
    pub from: Option<String>,
    /// Empty if it is for everyone.
    pub to: Vec<String>,
    pub subject: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub priority: Option<String>,
    pub time: Option<Timestamp>,
    pub body: String,
    /// A path, a commit or an issue's address.
    pub source: String,
    pub read: bool,
}

impl Bottle {
    pub fn is_for(&self, agent: &str) -> bool {
        let is_own = self.from.as_ref().is_some_and(|from| same_name(from, agent));
        self.to.is_empty() && !is_own || self.to.iter().any(|name| same_name(name, agent))
    }

    /// Lower goes first.
    pub(super) fn urgency(&self) -> usize {
        let kind = self.kind.as_deref().unwrap_or(if self.to.is_empty() { "" } else { "i2i" }).to_lowercase();
        ["alert", "request", "i2i", "announcement", "status"].iter().position(|it| *it == kind).unwrap_or(3)
    }

    /// False if `key` is none of a bottle's. The first value of each stands.
    fn take(&mut self, key: &str, value: &str, has_to: &mut bool) -> bool {
        let value = value.trim().trim_matches(['"', '\'']);
        let text = Some(one_line(value, 200)).filter(|text| !text.is_empty());
        match plain(key).as_str() {
            "from" | "sender" | "agent" => self.from = self.from.take().or(text.map(|it| bare_name(&it).to_owned())),
            "to" | "recipient" if !std::mem::replace(has_to, true) => self.to = recipients(value),
            "subject" | "re" if self.subject.is_empty() => self.subject = text.unwrap_or_default(),
            "type" => self.kind = self.kind.take().or(text),
            "priority" => self.priority = self.priority.take().or(text),
            "date" | "time" | "timestamp" => self.time = self.time.or(read_time(value)),
            "to" | "recipient" | "subject" | "re" | "stage" => {}
            _ => return false,
        }
        true
    }
}

/// A file or an issue, and after it each direct message that is written inside it. `title` is that of an issue.
pub(super) fn bottles(id: &str, source: &str, title: Option<&str>, text: &str) -> Vec<Bottle> {
    let mut bottle = Bottle { id: id.to_owned(), source: source.to_owned(), ..Bottle::default() };
    let mut has_to = false;
    let headline = match serde_json::from_str::<Value>(text).ok().filter(Value::is_object) {
        Some(json) if has_expired(&json) => return Vec::new(),
        Some(json) => read_json(&json, &mut bottle, &mut has_to),
        None => read_header(text, &mut bottle, &mut has_to),
    };
    if let Some(headline) = title.map(str::to_owned).or(headline) {
        read_headline(&headline, &mut bottle, &mut has_to);
    }
    let folders: Vec<_> = source.split('/').collect();
    if let Some(at) =
        folders[..folders.len() - 1].iter().rposition(|folder| folder.starts_with("for-")).filter(|_| title.is_none())
    {
        bottle.take("to", &folders[at][4..], &mut has_to);
        bottle.take("from", folders.get(at + 1).filter(|_| at + 2 < folders.len()).unwrap_or(&""), &mut has_to);
    }
    if bottle.subject.is_empty() {
        bottle.subject =
            one_line(bottle.body.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or(source), 80);
    }
    let inline =
        bottle.body.split("\n\n").flat_map(|paragraph| paragraph.split("I2I::TO:").skip(1)).filter_map(|message| {
            let (to, rest) = message.split_once("::SUBJECT:")?;
            rest.split_once("::").map(|(subject, body)| (to, subject, body))
        });
    let direct = |(number, (to, subject, body)): (u32, (&str, &str, &str))| Bottle {
        id: format!("{id}-{number}"),
        to: recipients(to),
        subject: one_line(subject, 200),
        kind: Some("i2i".into()),
        body: body.trim().to_owned(),
        from: bottle.from.clone(),
        time: bottle.time,
        source: source.to_owned(),
        ..Bottle::default()
    };
    let inline: Vec<_> = (1..).zip(inline).map(direct).collect();
    [bottle].into_iter().chain(inline).collect()
}

/// `None` unless its subject starts with `[I2I:`.
pub(super) fn commit(commit: &agent_git::Logged) -> Option<Bottle> {
    let (subject, body) = commit.message.split_once('\n').unwrap_or((&commit.message, ""));
    let (id, time) = (format!("{:.8}", commit.id), Timestamp::from_second(commit.time).ok());
    let mut bottle = Bottle { source: format!("commit {id}"), id, time, body: body.trim().into(), ..Bottle::default() };
    read_headline(Some(subject).filter(|it| it.starts_with("[I2I:"))?, &mut bottle, &mut false);
    bottle.from.get_or_insert_with(|| commit.author.clone());
    Some(bottle)
}

/// Sets the body to whatever is not header. Returns the title.
fn read_header(text: &str, bottle: &mut Bottle, has_to: &mut bool) -> Option<String> {
    let (mut lines, mut body, mut title) = (text.trim_start().lines().enumerate().peekable(), Vec::new(), None);
    let (mut has_fields, mut in_front_matter) = (false, false);
    while let Some((number, line)) = lines.next_if(|(number, _)| *number < HEADER_LINES) {
        let fields: Vec<_> = several(line).into_iter().filter_map(field).collect();
        match (line.trim(), heading(line)) {
            ("---", _) if in_front_matter => (in_front_matter, has_fields) = (false, false),
            ("---", _) => {
                in_front_matter =
                    number == 0 || !has_fields && lines.peek().is_some_and(|(_, next)| field(next).is_some())
            }
            ("", _) if has_fields && !in_front_matter => break,
            ("", _) => body.push(line),
            (_, Some((1, text))) if title.is_none() => title = Some(text.to_owned()),
            (_, Some((_, key)))
                if ["from", "to", "subject", "date", "type", "priority"].contains(&plain(key).as_str()) =>
            {
                while lines.next_if(|(_, line)| line.trim().is_empty()).is_some() {}
                bottle.take(key, lines.next().map_or("", |(_, value)| value), has_to);
            }
            _ if !fields.is_empty() && !line.contains("I2I::") => {
                let known = fields.iter().filter(|(key, value)| bottle.take(key, value, has_to)).count();
                body.extend((known < fields.len()).then_some(line));
                has_fields |= known > 0;
            }
            _ if in_front_matter || line.trim_start().starts_with("<!--") => body.push(line),
            _ if number == 0 && lines.peek().is_some_and(|(_, next)| field(next).is_some()) => {
                title = Some(line.to_owned())
            }
            _ => {
                body.push(line);
                break;
            }
        }
    }
    let rest = lines.map(|(_, line)| line).collect::<Vec<_>>().join("\n");
    let rest = rest.trim_start_matches('\n').strip_prefix("---\n").unwrap_or(&rest);
    let gap = if has_fields { "\n\n" } else { "\n" };
    bottle.body = format!("{}{gap}{rest}", body.join("\n").trim_start()).trim().to_owned();
    title
}

/// The fields of a line that has several.
fn several(line: &str) -> Vec<&str> {
    let starts = line
        .match_indices(" **")
        .map(|(at, _)| at)
        .filter(|at| line[at + 3..].starts_with(char::is_alphabetic) && field(&line[*at..]).is_some());
    let bounds: Vec<_> = [0].into_iter().chain(starts).chain([line.len()]).collect();
    bounds.windows(2).map(|pair| line[pair[0]..pair[1]].trim_end_matches([' ', '|', '·', '•'])).collect()
}

/// Such as `[I2I:BOTTLE] Tern → Gull: topic`.
fn read_headline(line: &str, bottle: &mut Bottle, has_to: &mut bool) {
    let mut rest = line.trim();
    if let Some((kind, after)) = rest.strip_prefix("[I2I:").and_then(|rest| rest.split_once(']')) {
        bottle.take("type", kind.split(':').next().unwrap_or_default(), has_to);
        rest = after.trim();
        if let Some((from, (to, topic))) =
            rest.split_once('→').and_then(|(from, rest)| Some((from, rest.split_once([':', '—'])?)))
        {
            _ = (bottle.take("from", from, has_to), bottle.take("to", to, has_to));
            rest = topic;
        }
    }
    bottle.take("subject", rest, has_to);
}

fn read_json(json: &Value, bottle: &mut Bottle, has_to: &mut bool) -> Option<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    json.as_object().into_iter().flatten().for_each(|(key, value)| _ = bottle.take(key, &text(value), has_to));
    bottle.body = text(json.get("payload").unwrap_or(json));
    None
}

fn has_expired(json: &Value) -> bool {
    let end = json["timestamp"]
        .as_f64()
        .zip(json["ttl"].as_f64().filter(|ttl| *ttl > 0.0))
        .map(|(sent, ttl)| sent / 1e3 + ttl);
    end.is_some_and(|end| end < Timestamp::now().as_second() as f64)
}

fn recipients(list: &str) -> Vec<String> {
    let mut depth = 0_u32;
    let outside_brackets = |c: &char| {
        depth = if *c == '(' { depth + 1 } else { depth.saturating_sub(u32::from(*c == ')')) };
        depth == 0 && *c != ')'
    };
    let list = list.chars().filter(outside_brackets).collect::<String>().replace(" and ", ",");
    let names: Vec<_> = list.split([',', ';', '&', '+']).map(|name| one_line(bare_name(name), 100)).collect();
    if names.iter().any(|name| EVERYONE.contains(&plain(name).as_str())) { Vec::new() } else { names }
}

/// A time with a zone that is only named, or with none, counts as UTC.
pub(crate) fn read_time(text: &str) -> Option<Timestamp> {
    let numbers: Vec<_> = text.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty()).take(6).collect();
    let in_utc = || {
        let digits = Some(numbers.concat()).filter(|digits| digits.len() >= 8 && numbers[0].len() >= 4)?;
        let part = |range| digits.get(range).unwrap_or("00");
        let [year, month, day, hour, minute, second] = [0..4, 4..6, 6..8, 8..10, 10..12, 12..14].map(part);
        format!("{year}-{month}-{day}T{hour}:{minute}:{second}Z")
            .parse()
            .or_else(|_| format!("{year}-{month}-{day}T00:00Z").parse())
            .ok()
    };
    let in_milliseconds = || Timestamp::from_millisecond(Some(text).filter(|it| it.len() == 13)?.parse().ok()?).ok();
    text.parse().ok().or_else(in_milliseconds).or_else(in_utc)
}

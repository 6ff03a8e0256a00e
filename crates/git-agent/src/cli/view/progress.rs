//! The live view: streamed text, one line for each call or step, and a spinner while something takes long.

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use agent_core::{DeltaType, Event, Events, Usage};
use agent_profile::workflow::as_text;
use agent_secrets::Scanner;
use agent_session::{Question, Stop};
use console::{Term, style};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use serde_json::Value;
use tokio::sync::oneshot;

use super::markdown::{Markdown, diff_line};
use super::{print, print_progress, show_error, show_warning, text};

const LINES_OF_AN_EDIT: usize = 8;

/// What the model's words are to the user, and so where they go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    Result,
    Progress,
    /// Rendered as Markdown, with the changes shown, under a spinner that carries what the user is typing.
    Conversation,
}

#[derive(Clone)]
pub struct View(Arc<Mutex<Screen>>);

struct Screen {
    replies: Replies,
    started: Instant,
    /// Stderr is a terminal that can redraw a line.
    live: bool,
    /// A terminal gets text as it comes. A pipe gets whole replies, so that a retry leaves no debris in it.
    streaming: bool,
    mid_line: bool,
    spinner: Option<ProgressBar>,
    running: VecDeque<Running>,
    markdown: Markdown,
    /// The start of a line of Markdown.
    unfinished: String,
    draft: String,
    question: Option<oneshot::Sender<bool>>,
}

/// A call or a step that has begun.
struct Running {
    id: String,
    name: String,
    subject: String,
    since: Instant,
    /// What to show under it if it succeeds.
    details: Vec<String>,
}

impl View {
    pub fn new(replies: Replies) -> Self {
        let live = Term::stderr().is_term() && !console::is_dumb();
        let streaming =
            if replies == Replies::Progress { Term::stderr().is_term() } else { std::io::stdout().is_terminal() };
        let (started, (mid_line, spinner, running, markdown, unfinished, draft)) = (Instant::now(), Default::default());
        Self(Arc::new(Mutex::new(Screen {
            replies,
            started,
            live,
            streaming,
            mid_line,
            spinner,
            running,
            markdown,
            unfinished,
            draft,
            question: None,
        })))
    }

    /// For the next turn of a conversation.
    pub fn restart(&self) {
        let mut screen = self.screen();
        (screen.started, screen.markdown, screen.draft) = (Instant::now(), Markdown::default(), String::new());
    }

    pub fn show_draft(&self, draft: &str) {
        let mut screen = self.screen();
        screen.draft = if draft.is_empty() { String::new() } else { format!("\n› {}", text::harmless(draft)) };
        screen.spinner.iter().for_each(|spinner| spinner.set_prefix(screen.draft.clone()));
    }

    /// Whether something is reading the keyboard already.
    pub fn has_keys(&self) -> bool {
        self.screen().replies == Replies::Conversation
    }

    /// Shows all of what is to be approved, however long: an unseen part could be anything.
    pub fn ask(&self, Question { subject, details, .. }: &Question) -> oneshot::Receiver<bool> {
        let (mut screen, (sender, answer)) = (self.screen(), oneshot::channel());
        let fields = details
            .as_object()
            .map(|fields| fields.iter().map(|(name, it)| format!("{name}: {}\n", as_text(it))).collect());
        for line in text::harmless(&fields.unwrap_or_else(|| as_text(details))).lines() {
            screen.line(&format!("  │ {line}"));
        }
        screen.line(
            &style(format!("Approve {}? Type y or n, and Enter.", text::one_line(subject, 80))).bold().for_stderr(),
        );
        screen.spin("waiting for you".into());
        screen.question = Some(sender);
        answer
    }

    /// Takes `line` as the answer, if a question is open.
    pub fn answer(&self, line: &str) -> bool {
        let agrees = ["y", "yes"].contains(&line.to_lowercase().as_str());
        self.screen().question.take().is_some_and(|question| question.send(agrees).is_ok())
    }

    pub fn show_steering(&self, said: &str) {
        self.screen().above_spinner(&style(format!("› {}", text::harmless(said))).bold().to_string());
    }

    pub fn events(&self, scanner: Scanner) -> Events {
        let view = self.clone();
        Events::new(scanner, move |event| view.screen().show(event))
    }

    /// Clears the spinner, and tells how long everything took.
    pub fn close(&self) -> Duration {
        let mut screen = self.screen();
        screen.make_room();
        screen.started.elapsed()
    }

    pub fn finish_session(&self, stop: &Stop, usage: Usage, scanner: &Scanner) {
        let line = format!("{} · {}", text::spending(usage), text::duration(self.close()));
        print_progress(&format!("{}\n", style(line).dim().for_stderr()));
        match stop {
            Stop::Finished(_) => {}
            Stop::Cancelled => print_progress(&format!("{}\n", style("stopped").yellow().for_stderr())),
            _ => show_error(&scanner.redact(&stop.to_string())),
        }
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Screen {
    fn show(&mut self, event: Event) {
        match event {
            Event::Request { .. } => self.spin("thinking".into()),
            Event::Delta { delta_type: DeltaType::Text, content } if self.streaming => self.say(&content),
            Event::Assistant { content, .. } if !self.streaming => self.say(content.trim()),
            Event::Retry { reason, wait_ms, .. } => {
                let wait = text::duration(Duration::from_millis(wait_ms));
                self.line(&style(format!("{}; trying again in {wait}", text::harmless(&reason))).yellow().for_stderr());
                self.spin("waiting".into());
            }
            Event::ToolUse { tool_call_id, tool_name, args } => {
                let details = if self.replies == Replies::Conversation { changed_lines(&args) } else { Vec::new() };
                self.begin(tool_call_id, &tool_name, &text::subject(&args), details);
            }
            Event::ToolResult { tool_call_id, tool_name, content, is_error } => {
                // A command says at its end how it went; the other tools say so first.
                let why = if tool_name == "cli" { content.lines().next_back() } else { content.lines().next() };
                self.end(&tool_call_id, is_error.then(|| why.unwrap_or_default()));
            }
            Event::StepStart { name, command } => self.begin(name.clone(), &name, &command, Vec::new()),
            Event::StepEnd { name, status, passed } => self.end(&name, (!passed).then_some(&status)),
            Event::Inner { agent, event } => {
                let Event::ToolUse { tool_name, args, .. } = *event else { return };
                let line = text::one_line(&format!("{agent} › {tool_name} {}", text::subject(&args)), self.width() - 4);
                self.line(&style(format!("  {line}")).dim().for_stderr());
                self.spin(text::one_line(&agent, 40));
            }
            Event::Note { content } => self.line(&style(text::harmless(&content)).dim().for_stderr()),
            Event::Warning { content } => {
                self.make_room();
                show_warning(&content);
            }
            Event::SessionStart { .. } | Event::SessionEnd { .. } | Event::Delta { .. } | Event::Assistant { .. } => {}
            Event::TaskStart { .. } | Event::TaskEnd { .. } => {}
        }
    }

    fn width(&self) -> usize {
        if self.live { usize::from(Term::stderr().size().1).max(40) } else { 160 }
    }

    fn begin(&mut self, id: String, name: &str, subject: &str, details: Vec<String>) {
        let (name, subject) = (text::one_line(name, 24), text::one_line(subject, self.width()));
        self.spin(format!("{name:<6} {}", text::one_line(&subject, self.width() - 36)));
        self.running.push_back(Running { id, name, subject, since: Instant::now(), details });
    }

    fn end(&mut self, id: &str, failure: Option<&str>) {
        let ended = self.running.iter().position(|it| it.id == id).and_then(|at| self.running.remove(at));
        let Some(Running { name, subject, since, details, .. }) = ended else { return };
        let mark = if failure.is_some() { style("✗").red() } else { style("✓").green() };
        let time = Some(since.elapsed()).filter(|time| time.as_secs() > 0).map(text::duration);
        let notes = failure.map(|why| text::one_line(why, self.width() / 2)).into_iter().chain(time);
        let notes: String = notes.map(|note| format!(" · {note}")).collect();
        let room = self.width().saturating_sub(name.len().max(6) + notes.chars().count() + 4).max(12);
        let (mark, name, notes) = (mark.for_stderr(), style(name).bold().for_stderr(), style(notes).dim().for_stderr());
        self.line(&format!("{mark} {name:<6} {}{notes}", text::one_line(&subject, room)));
        details.iter().filter(|_| failure.is_none()).for_each(|line| self.line(line));
    }

    fn say(&mut self, words: &str) {
        let words = text::harmless(words);
        if self.replies == Replies::Conversation {
            return self.render(&words);
        }
        // Blank text between calls would only push the lines apart.
        if !words.is_empty() && (self.mid_line || !words.trim().is_empty()) {
            self.spinner.take().iter().for_each(ProgressBar::finish_and_clear);
            self.mid_line = !words.ends_with('\n');
            self.write_reply(&words);
        }
    }

    /// Shows each line once it is whole, or once it fills a row and can be broken outside any markup.
    fn render(&mut self, words: &str) {
        self.unfinished += words;
        loop {
            let row = &self.unfinished[..self.unfinished.floor_char_boundary(self.width() - 1)];
            let is_plain =
                |at: &usize| ["`", "**"].iter().all(|mark| row[..*at].matches(mark).count().is_multiple_of(2));
            let is_full = row.len() < self.unfinished.len() && !self.markdown.is_in_code();
            let wrap =
                row.rmatch_indices(' ').map(|(at, _)| at).filter(|at| is_full && *at > row.len() / 2).find(is_plain);
            let Some(end) = row.find('\n').or(wrap).or(self.unfinished.find('\n')) else { return };
            let line: String = self.unfinished.drain(..=end).collect();
            let line = self.markdown.line(line.trim_end());
            self.above_spinner(&line);
        }
    }

    fn above_spinner(&self, line: &str) {
        let show = || print(&format!("{line}\n"));
        self.spinner.as_ref().map_or_else(show, |spinner| spinner.suspend(show));
    }

    fn write_reply(&self, words: &str) {
        if self.replies == Replies::Result { print(words) } else { print_progress(words) }
    }

    fn line(&mut self, line: &dyn std::fmt::Display) {
        self.make_room();
        print_progress(&format!("{line}\n"));
    }

    fn make_room(&mut self) {
        self.spinner.take().iter().for_each(ProgressBar::finish_and_clear);
        if !self.unfinished.is_empty() {
            self.render("\n");
        }
        if std::mem::take(&mut self.mid_line) {
            self.write_reply("\n");
        }
    }

    fn spin(&mut self, message: String) {
        self.make_room();
        if self.live {
            let time = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
                _ = out.write_str(
                    &Some(state.elapsed()).filter(|it| it.as_secs() > 0).map_or(String::new(), text::duration),
                );
            };
            let look = ProgressStyle::with_template("{spinner:.cyan} {msg} {time:.dim}{prefix}")
                .expect("the template is fixed");
            let spinner = ProgressBar::new_spinner()
                .with_style(look.with_key("time", time))
                .with_message(message)
                .with_prefix(self.draft.clone());
            spinner.enable_steady_tick(Duration::from_millis(100));
            self.spinner = Some(spinner);
        }
    }
}

/// An edit as the lines of a diff, without those that it leaves as they are at its two ends.
fn changed_lines(args: &Value) -> Vec<String> {
    let [mut old, mut new] =
        ["old_string", "new_string"].map(|key| args[key].as_str().unwrap_or_default().lines().collect::<VecDeque<_>>());
    while old.front().is_some() && old.front() == new.front() {
        _ = (old.pop_front(), new.pop_front());
    }
    while old.back().is_some() && old.back() == new.back() {
        _ = (old.pop_back(), new.pop_back());
    }
    let marked = [("-", old), ("+", new)]
        .into_iter()
        .flat_map(|(mark, lines)| lines.into_iter().take(LINES_OF_AN_EDIT).map(move |line| (mark, line)));
    marked.map(|(mark, line)| format!("  {}", diff_line(&format!("{mark} {}", text::harmless(line))))).collect()
}

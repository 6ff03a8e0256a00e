//! The live view of a fleet's process: a moving line for each task in hand, and a lasting one for each that ends.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use agent_core::{Event, Events};
use agent_secrets::Scanner;
use console::{Term, style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{board, print_progress, show_note, show_warning, text};

#[derive(Default)]
pub struct Workers {
    /// `None` unless stderr is a terminal that can redraw lines.
    lines: Option<MultiProgress>,
    /// By the task's id.
    running: HashMap<String, Running>,
    /// Since a task last ended. Several agents that share a folder have the same to say.
    said: HashSet<String>,
}

struct Running {
    title: String,
    since: Instant,
    line: Option<ProgressBar>,
}

impl Workers {
    pub fn events(scanner: Scanner) -> Events {
        let lines = (Term::stderr().is_term() && !console::is_dumb()).then(MultiProgress::new);
        let workers = Arc::new(Mutex::new(Self { lines, ..Self::default() }));
        Events::new(scanner, move |event| workers.lock().unwrap_or_else(PoisonError::into_inner).show(event))
    }

    fn show(&mut self, event: Event) {
        match event {
            Event::TaskStart { task, title, agent } => self.start(task, text::one_line(&title, 100), &agent),
            Event::TaskEnd { task, outcome, detail } => {
                let Some(Running { title, since, line }) = self.running.remove(&task) else { return };
                line.iter().zip(&self.lines).for_each(|(line, lines)| (line.finish_and_clear(), lines.remove(line)).0);
                let notes = format!("{} · {}", text::one_line(&detail, 300), text::duration(since.elapsed()));
                let (word, notes) = (board::coloured(&outcome).for_stderr(), style(notes).dim().for_stderr());
                self.above(|| print_progress(&format!("{word:<12} {task}  {title}  {notes}\n")));
                self.said.clear();
            }
            Event::Inner { agent, event } => {
                let task = agent.split('/').next().unwrap_or_default();
                // Without a moving line, a long task would seem to hang.
                match &*event {
                    _ if self.lines.is_some() || !self.running.contains_key(task) => {}
                    Event::StepStart { name, .. } => {
                        print_progress(&format!("{:<12} {task}  {}\n", "running", text::one_line(name, 80)))
                    }
                    Event::Request { turn: 1 } => print_progress(&format!("{:<12} {task}  the model\n", "asking")),
                    _ => {}
                }
                let line = self.running.get(task).and_then(|running| running.line.as_ref());
                line.into_iter()
                    .zip(activity(*event))
                    .for_each(|(line, what)| line.set_message(text::one_line(&what, 120)));
            }
            Event::Note { content } if self.said.insert(content.clone()) => self.above(|| show_note(&content)),
            Event::Warning { content } if self.said.insert(content.clone()) => self.above(|| show_warning(&content)),
            _ => {}
        }
    }

    fn start(&mut self, task: String, title: String, agent: &str) {
        let agent = text::one_line(agent, 20);
        let line = self.lines.as_ref().map(|lines| {
            let look = ProgressStyle::with_template("{spinner:.cyan} {elapsed:>3.dim} {prefix}  {wide_msg:.dim}");
            let line = lines.add(ProgressBar::new_spinner().with_style(look.expect("the template is fixed")));
            line.set_prefix(text::one_line(
                &format!("{agent} · {task} {title}"),
                usize::from(Term::stderr().size().1) / 2,
            ));
            line.enable_steady_tick(Duration::from_millis(120));
            line
        });
        if line.is_none() {
            print_progress(&format!("{:<12} {task}  {title}  {agent}\n", "started"));
        }
        self.running.insert(task, Running { title, since: Instant::now(), line });
    }

    fn above(&self, print: impl FnOnce()) {
        if let Some(lines) = &self.lines { lines.suspend(print) } else { print() }
    }
}

fn activity(event: Event) -> Option<String> {
    match event {
        Event::Request { turn } => Some(format!("thinking ({turn})")),
        Event::ToolUse { tool_name, args, .. } => Some(format!("{tool_name} {}", text::subject(&args))),
        Event::StepStart { name, command } => Some(format!("{name} {command}")),
        Event::Retry { reason, .. } => Some(format!("waiting: {reason}")),
        _ => None,
    }
}

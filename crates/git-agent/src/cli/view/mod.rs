//! Everything that is printed. Results go to stdout and progress to stderr; colour and motion only to a terminal.

pub mod board;
mod comparison;
pub mod logs;
mod markdown;
mod progress;
mod proof_table;
mod summary;
pub mod text;
mod workers;

use std::io::Write;

use agent_core::Events;
use agent_secrets::Scanner;
use console::style;

pub use comparison::comparison;
pub use markdown::diff_line;
pub use progress::{Replies, View};
pub use summary::{checked, summary};
pub use workers::Workers;

use crate::failure::Failure;
use crate::settings::Settings;

/// A reader that has gone away is no reason to abandon work, so errors are dropped.
pub fn print(text: &str) {
    let mut stdout = std::io::stdout().lock();
    _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
}

pub fn print_progress(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}

pub fn print_json(value: &impl serde::Serialize) {
    let mut stdout = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    _ = serde_json::to_writer(&mut stdout, value).map(|()| stdout.write_all(b"\n").and_then(|()| stdout.flush()));
}

/// A command's result: as JSON if that was asked for, else for a person.
pub fn print_either(settings: &Settings, value: &impl serde::Serialize, plain: impl FnOnce() -> String) {
    if settings.flags.json { print_json(value) } else { print(&plain()) }
}

pub fn show_warning(message: &str) {
    print_progress(&format!(
        "{} {}\n",
        style("warning:").yellow().bold().for_stderr(),
        text::harmless(&with_true_hint(message))
    ));
}

pub fn show_note(message: &str) {
    print_progress(&format!("{}\n", style(text::harmless(message)).dim().for_stderr()));
}

pub fn json_events(scanner: Scanner) -> Events {
    Events::new(scanner, |event| print_json(&event))
}

pub fn show_failure(failure: &Failure, json: bool) {
    let message = with_true_hint(&Scanner::default().redact(&failure.message));
    if json {
        print_json(&serde_json::json!({"type": "error", "message": message}));
    }
    show_error(&message);
}

/// Any step can meet a full disk, and its usual advice is then wrong.
fn with_true_hint(message: &str) -> String {
    match message.split("\nhint:").next().filter(|problem| problem.contains("No space left on device")) {
        Some(problem) => format!("{problem}\nhint: free some space on that disk, and try again"),
        None => message.to_owned(),
    }
}

fn show_error(message: &str) {
    let hint = format!("\n{}", style("hint:").cyan().for_stderr());
    print_progress(&format!(
        "{} {}\n",
        style("error:").red().bold().for_stderr(),
        text::harmless(message).replace("\nhint:", &hint)
    ));
}

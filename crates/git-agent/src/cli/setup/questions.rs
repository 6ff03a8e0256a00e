//! Asks the person at the terminal. With nobody there, each question has its default.

use std::io::IsTerminal;

use console::{Term, style};

use crate::cli::view::{print_progress, text::harmless};
use crate::failure::Failure;

#[derive(Clone, Copy)]
pub struct Questions {
    pub is_attended: bool,
}

impl Questions {
    pub fn new(is_wanted: bool) -> Self {
        Self { is_attended: is_wanted && std::io::stdin().is_terminal() && Term::stderr().is_term() }
    }

    pub fn ask(self, question: &str, default: &str) -> Result<String, Failure> {
        let mut answer = String::new();
        if self.is_attended {
            let shown = if default.is_empty() { String::new() } else { format!(" [{}]", harmless(default)) };
            print_progress(&format!("{}{shown}: ", style(question).bold().for_stderr()));
            if std::io::stdin().read_line(&mut answer).map_err(Failure::usage)? == 0 {
                return Err(Failure::usage("there is no answer, so nothing was saved"));
            }
        }
        Ok(if answer.trim().is_empty() { default } else { answer.trim() }.to_owned())
    }

    /// It is not shown.
    pub fn secret(self, question: &str) -> Result<Option<String>, Failure> {
        if !self.is_attended {
            return Ok(None);
        }
        print_progress(&format!("{}: ", style(question).bold().for_stderr()));
        let answer = Term::stderr().read_secure_line().map_err(Failure::usage)?;
        Ok(Some(answer.trim().to_owned()).filter(|it| !it.is_empty()))
    }
}

//! Non-fatal errors collected while a profile loads.

use agent_core::{FileError as Error, FileResult as Result, Settings};

/// What was asked for and will not happen. Loading goes on without it.
#[derive(Debug, Default)]
pub(crate) struct Warnings(pub Vec<Error>);

impl Warnings {
    pub fn add(&mut self, warning: Error) {
        self.0.push(warning);
    }

    /// The value, or after a warning the default.
    pub fn or_default<T: Default>(&mut self, result: Result<T>) -> T {
        result.map_err(|why| self.add(why)).unwrap_or_default()
    }

    pub fn unused(&mut self, settings: &Settings) {
        self.0.extend(settings.complaint_about_unused());
    }
}

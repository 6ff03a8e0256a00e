//! Finds the steps and test runners in a gate's shell command, and builds the commands that run for it.

mod analysis;
mod arguments;
mod markers;
mod plan;
mod rewrite;
mod syntax;
mod wrappers;

pub(crate) use arguments::Arguments;
pub(crate) use markers::{MarkedOutput, remove_markers, split_at_markers};
pub(crate) use plan::{CommandPlan, InnerSteps, Role, RunnerUse, Step};
pub(crate) use rewrite::{Reporter, RunMode};

/// `text` as one word of a shell command. NUL characters, which no word can hold, are removed.
pub fn quote_shell_word(text: &str) -> String {
    shlex::try_quote(&text.replace('\0', "")).expect("the text has no NUL character").into_owned()
}

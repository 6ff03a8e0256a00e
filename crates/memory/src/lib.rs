//! What an agent remembers, as text: the entries of its files, which of them bear on a task, and which say the same.
//! Knows nothing of files, git or models.

mod compress;
mod entry;
mod grouping;
mod lesson;
mod recall;
pub mod tasks;
mod words;

pub use compress::{Compressed, compress};
pub use entry::unreadable;
pub use lesson::{LONGEST_LESSON, Lesson, Source, append, latest};
pub use recall::{notes, related, search};

#[cfg(test)]
mod tests;

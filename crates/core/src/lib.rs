//! Types and helpers that every other crate shares. Knows nothing of git, models, sessions or terminals.

mod confined_directory;
mod event;
mod file_error;
pub mod lines;
pub mod markup;
mod pattern;
pub mod settings;
mod text;
mod usage;

pub use confined_directory::{ConfinedDirectory, Entry};
pub use event::{DeltaType, Event, Events};
pub use file_error::{FileError, FileResult};
pub use pattern::compile_pattern;
pub use settings::Settings;
pub use text::one_line;
pub use usage::Usage;

/// Environment variables by name.
pub type Environment = std::collections::BTreeMap<String, String>;

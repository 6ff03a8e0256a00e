//! Each language's setup, gates and test reports. Runs nothing, and knows nothing of git, sandboxes or verdicts.

mod command;
mod gate;
mod go;
mod jvm;
mod node;
mod package;
mod paths;
mod project;
mod python;
mod recipes;
mod references;
mod report;
mod rust;
mod toolchain;

pub use command::quote_shell_word;
pub use gate::{Gate, GateKind};
pub use paths::{FileRole, classify_path, is_lock_file, is_manifest};
pub use project::{ManifestError, Project, ProjectFiles};
pub use references::GateReferences;
pub use report::{
    Completeness, Counts, Diagnostic, FailureCause, GateOutput, GateReport, TestCase, TestFailure, TestId, TestOutcome,
    TestReport, format_failures, is_registry_outage, parse_gate_output, render_output,
};
pub use toolchain::list_gate_variables;

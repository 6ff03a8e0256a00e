//! The programs and scripts that gates depend on.

use std::collections::HashSet;
use std::path::Path;

use agent_core::pattern;

use crate::{Gate, GateKind, ProjectFiles, node, recipes};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GateReferences {
    /// Tracked files that a gate runs as scripts.
    pub scripts: Vec<String>,
    pub programs: Vec<String>,
}

struct PendingCommand {
    text: String,
    /// Only then is the file that `python` or `node` runs part of the gate, and not the code under test.
    is_check: bool,
}

/// Splits commands at operator characters without parsing them, so that it also covers loops and conditionals.
pub(crate) fn list_gate_references(files: &dyn ProjectFiles, gates: &[Gate]) -> GateReferences {
    let mut references = GateReferences::default();
    let mut followed = HashSet::new();
    let mut pending: Vec<PendingCommand> = Vec::new();
    for gate in gates {
        let is_check = gate.kind == GateKind::Test || pattern!(r"test|check|spec").is_match(&gate.name);
        pending.push(PendingCommand { text: gate.command.clone(), is_check });
    }

    while let Some(PendingCommand { text, is_check }) = pending.pop() {
        for command in text.split([';', '&', '|', '(', '\n']) {
            let mut words = command
                .split_whitespace()
                .map(|word| word.trim_matches(['\'', '"', '@', ')']))
                .skip_while(|word| word.contains('=') || ["exec", "env", "!"].contains(word));
            let Some(program) = words.next() else { continue };
            let operand = words.find(|word| !word.starts_with('-') && *word != "run").unwrap_or_default();

            let is_interpreter = ["sh", "bash"].contains(&program)
                || (is_check && pattern!(r"^(python[0-9.]*|node|ruby|perl)$").is_match(program));
            let script = if is_interpreter { operand } else { program }.trim_start_matches("./");
            if files.list_paths().iter().any(|path| path == Path::new(script)) {
                push_unique(&mut references.scripts, script);
            }
            push_unique(&mut references.programs, program);

            if followed.insert((program.to_owned(), operand.to_owned(), is_check)) {
                for text in list_indirect_commands(files, program, operand) {
                    pending.push(PendingCommand { text, is_check });
                }
            }
        }
    }
    references
}

/// What `make operand` or `npm run operand` runs.
fn list_indirect_commands(files: &dyn ProjectFiles, program: &str, operand: &str) -> Vec<String> {
    if node::is_package_manager(program) {
        return node::read_script_with_hooks(files, "", operand).into_iter().map(|part| part.text).collect();
    }
    recipes::list_commands(files, "", program, operand)
}

fn push_unique(values: &mut Vec<String>, value: &str) {
    if !values.iter().any(|known| known == value) {
        values.push(value.to_owned());
    }
}

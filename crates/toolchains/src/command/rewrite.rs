//! Builds the full, selection and fail-fast commands from a plan.

use agent_core::pattern;

use super::markers::{mark_fail_fast, mark_step};
use super::plan::{CommandPlan, Invocation, Node, Role, Sequence, Step};
use super::quote_shell_word;
use super::wrappers::Prefix;
use crate::paths::strip_directory;
use crate::toolchain::SelectedTest;
use crate::{TestCase, TestId};

#[derive(Clone, Copy)]
pub(crate) enum RunMode<'a> {
    Full,
    FailFast,
    Selection(&'a [(&'a TestId, &'a TestCase)]),
}

/// Whether a runner may get options that change its reporter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reporter {
    Keep,
    Replace,
}

impl CommandPlan {
    /// `None` if there is nothing to rewrite, or if the tests of a selection cannot be selected.
    pub fn build_command(&self, mode: RunMode, reporter: Reporter) -> Option<String> {
        let steps = self.list_steps();
        let has_several_steps = steps.len() > 1;
        if !has_several_steps && !steps.iter().any(|step| step.is_rewritten()) {
            return None;
        }
        let test_steps: Vec<&&Step> = steps.iter().filter(|step| step.role == Role::Test).collect();
        if let RunMode::Selection(tests) = mode {
            // An id does not say which of several runners has the test, and the ids in a stated JUnit file are not
            // the runner's own.
            let has_one_runner = matches!(test_steps[..], [only] if only.is_rewritten());
            if tests.is_empty() || !has_one_runner || reporter == Reporter::Keep {
                return None;
            }
        }

        let mut writer = Writer {
            mode,
            reporter,
            marks_steps: has_several_steps,
            skips_lint_steps: !matches!(mode, RunMode::Full) && steps.iter().any(|step| step.role >= Role::Unknown),
            next_step_index: 0,
        };
        let script = writer.write_sequence(&self.root)?;
        Some(if matches!(mode, RunMode::FailFast) { mark_fail_fast(&script) } else { script })
    }
}

struct Writer<'a> {
    mode: RunMode<'a>,
    reporter: Reporter,
    marks_steps: bool,
    skips_lint_steps: bool,
    next_step_index: usize,
}

impl Writer<'_> {
    fn write_sequence(&mut self, sequence: &Sequence) -> Option<String> {
        let mut chains = Vec::new();
        for (index, chain) in sequence.chains.iter().enumerate() {
            let commands: Vec<String> = chain.iter().map(|node| self.write_node(node)).collect::<Option<_>>()?;
            // Continuing needs a subshell, which would hide a `cd` from later chains.
            let may_continue = matches!(self.mode, RunMode::Full) && index + 1 == sequence.chains.len();
            chains.push(if may_continue { join_continuing(chain, commands) } else { commands.join(" && ") });
        }
        Some(chains.join("; "))
    }

    fn write_node(&mut self, node: &Node) -> Option<String> {
        match node {
            Node::Step(step) => self.write_step(step),
            Node::Subshell(script) => Some(format!("( {} )", self.write_sequence(script)?)),
            Node::ShellCall { prefix, script } => {
                let script = self.write_sequence(script)?;
                Some(format!("{} {}", self.choose_prefix(prefix), quote_shell_word(&script)))
            }
        }
    }

    fn write_step(&mut self, step: &Step) -> Option<String> {
        if step.role == Role::Auxiliary {
            return Some(step.source.clone());
        }
        let command = match &step.invocation {
            Some(invocation) => self.write_invocation(invocation, &step.directory)?,
            None if step.role == Role::Lint && self.skips_lint_steps => "true".to_owned(),
            // A script that was not parsed may end in a comment, a `;` or a here-document.
            None if self.marks_steps && super::syntax::parse_script(&step.source).is_none() => {
                format!("eval {}", quote_shell_word(&step.source))
            }
            None => step.source.clone(),
        };
        let index = self.next_step_index;
        self.next_step_index += 1;
        Some(if self.marks_steps { mark_step(&command, index) } else { command })
    }

    fn write_invocation(&self, invocation: &Invocation, directory: &str) -> Option<String> {
        let runner = invocation.runner;
        let mut arguments = invocation.arguments.clone();
        runner.disable_fail_fast(&mut arguments);
        match self.mode {
            RunMode::Full => {}
            RunMode::FailFast => {
                runner.disable_coverage(&mut arguments);
                runner.enable_fail_fast(&mut arguments);
            }
            RunMode::Selection(tests) => {
                runner.disable_coverage(&mut arguments);
                let tests: Vec<SelectedTest> =
                    tests.iter().map(|(id, case)| select_test(id, case, directory)).collect();
                if !runner.select_tests(&mut arguments, &tests) {
                    return None;
                }
            }
        }
        if self.reporter == Reporter::Replace {
            runner.name_each_test(&mut arguments);
        }

        let mut parts = vec![self.choose_prefix(&invocation.prefix).to_owned(), arguments.to_source()];
        parts.extend(invocation.redirections.iter().cloned());
        parts.retain(|part| !part.is_empty());
        Some(parts.join(" "))
    }

    fn choose_prefix<'p>(&self, prefix: &'p Prefix) -> &'p str {
        if matches!(self.mode, RunMode::Full) { &prefix.source } else { &prefix.source_without_coverage }
    }
}

fn select_test<'a>(id: &'a str, case: &'a TestCase, directory: &str) -> SelectedTest<'a> {
    let id = match pattern!(r" #\d+$").find(id) {
        Some(suffix) if !case.name.ends_with(suffix.as_str()) => &id[..suffix.start()],
        _ => id,
    };
    SelectedTest { id, case, file: strip_directory(directory, &case.file).unwrap_or(&case.file) }
}

/// Joins the `commands` of `chain` so that a failed runner or linter does not keep the later ones from running, and
/// the chain still fails. A step of unknown purpose, which may publish or deploy, never runs after a failure.
fn join_continuing(chain: &[Node], mut commands: Vec<String>) -> String {
    let has_role = |node: &Node, roles: &[Role]| node.list_steps().iter().any(|step| roles.contains(&step.role));
    let is_check = |node: &Node| has_role(node, &[Role::Lint, Role::Test]);
    let Some(first) = chain.iter().position(is_check) else { return commands.join(" && ") };
    let known_count = chain[first + 1..].iter().take_while(|node| !has_role(node, &[Role::Unknown])).count();
    let last = (first..=first + known_count).rfind(|index| is_check(&chain[*index])).unwrap_or(first);
    if last == first {
        return commands.join(" && ");
    }

    for index in first..=last {
        if is_check(&chain[index]) {
            commands[index] = format!("{{ {} || git_agent_failed=1; }}", commands[index]);
        }
    }
    commands.insert(last + 1, "[ $git_agent_failed = 0 ]".to_owned());
    format!("( git_agent_failed=0; {} )", commands.join(" && "))
}

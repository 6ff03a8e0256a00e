//! Turns a parsed command into steps, following package scripts, recipes and shell scripts.

use agent_core::pattern;

use super::arguments::Arguments;
use super::plan::{InnerSteps, Invocation, Node, Role, RunnerUse, Sequence, Step};
use super::syntax::{Command, CommandBody, Pipeline, Script, Word, join_words, parse_script};
use super::wrappers::{Prefix, get_program_name, split_wrappers};
use crate::gate::infer_kind_from_name;
use crate::paths::join_path;
use crate::toolchain::{TOOLCHAINS, list_all_runners};
use crate::{ProjectFiles, node, recipes};

/// Bounds the analysis of scripts and recipes that call each other.
const MAX_EXPANSION_COUNT: usize = 40;

const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];
const AUXILIARY_PROGRAMS: [&str; 16] = [
    "cd", "export", "set", "unset", "echo", "printf", "true", ":", "exit", "source", ".", "mkdir", "cp", "rm",
    "rimraf", "tee",
];
/// Programs that run other commands.
const TASK_RUNNERS: [&str; 19] = [
    "make",
    "$(MAKE)",
    "just",
    "npm",
    "pnpm",
    "yarn",
    "bun",
    "tox",
    "nox",
    "turbo",
    "lerna",
    "nx",
    "npm-run-all",
    "run-s",
    "run-p",
    "gulp",
    "grunt",
    "rake",
    "task",
];

pub(super) fn analyze_command(command: &str, files: Option<&dyn ProjectFiles>) -> Sequence {
    let mut analyzer = Analyzer { files, directory: String::new(), expansion_count: 0 };
    analyzer.analyze_text(command)
}

struct Analyzer<'a> {
    files: Option<&'a dyn ProjectFiles>,
    /// The working directory at the command that is being analyzed.
    directory: String,
    expansion_count: usize,
}

/// A simple command, after its wrappers.
struct Call<'a> {
    command: &'a Command,
    wrappers: Prefix,
    program_word: &'a Word,
    program: &'a str,
    arguments: &'a [Word],
}

impl<'a> Call<'a> {
    fn new(command: &'a Command, wrappers: Prefix, words: &'a [Word]) -> Option<Self> {
        let (program_word, arguments) = words.split_first()?;
        Some(Self { command, wrappers, program_word, program: get_program_name(program_word), arguments })
    }

    fn list_values(&self) -> Vec<&'a str> {
        self.arguments.iter().map(|word| word.value.as_str()).collect()
    }

    /// The command up to and including its first `argument_count` arguments.
    fn build_prefix(&self, argument_count: usize) -> Prefix {
        let mut prefix = self.wrappers.clone();
        prefix.push(&self.program_word.source);
        prefix.push(&join_words(&self.arguments[..argument_count]));
        prefix
    }
}

impl Analyzer<'_> {
    /// Analyzes `text` as the script of a new shell.
    fn analyze_text(&mut self, text: &str) -> Sequence {
        self.expansion_count += 1;
        match parse_script(text) {
            Some(script) if self.expansion_count <= MAX_EXPANSION_COUNT => self.analyze_subshell(&script),
            _ => Sequence::from_chain(vec![self.build_opaque_step(text, Role::Unknown)]),
        }
    }

    fn analyze_subshell(&mut self, script: &Script) -> Sequence {
        let outer_directory = self.directory.clone();
        let sequence = self.analyze_script(script);
        self.directory = outer_directory;
        sequence
    }

    fn analyze_script(&mut self, script: &Script) -> Sequence {
        let mut sequence = Sequence::default();
        for list in script {
            let chain = list.pipelines.iter().map(|pipeline| self.analyze_pipeline(pipeline)).collect();
            if list.has_alternatives {
                sequence.chains.push(vec![self.summarize(&Sequence::from_chain(chain), &list.text)]);
            } else {
                sequence.chains.push(chain);
            }
        }
        sequence
    }

    /// Commands whose output goes to a pipe or a file are not edited, since their reader expects a certain format.
    fn analyze_pipeline(&mut self, pipeline: &Pipeline) -> Node {
        if let [command] = &pipeline.commands[..] {
            let is_plain = match command.body {
                CommandBody::Simple(_) => command.redirections.iter().all(|redirection| redirection == "2>&1"),
                _ => command.redirections.is_empty(),
            };
            if is_plain {
                return self.analyze_command(command);
            }
        }
        let chains = pipeline.commands.iter().map(|command| vec![self.analyze_command(command)]).collect();
        self.summarize(&Sequence { chains }, &pipeline.text)
    }

    fn analyze_command(&mut self, command: &Command) -> Node {
        match &command.body {
            CommandBody::Subshell(script) => Node::Subshell(self.analyze_subshell(script)),
            CommandBody::Braces(script) => {
                let sequence = self.analyze_script(script);
                self.summarize(&sequence, &command.text)
            }
            CommandBody::Simple(words) => {
                let (wrappers, wrapped_words) = split_wrappers(words);
                match Call::new(command, wrappers, wrapped_words) {
                    Some(call) => self.analyze_call(&call),
                    None => self.build_step(&command.text, Role::Auxiliary),
                }
            }
        }
    }

    fn analyze_call(&mut self, call: &Call) -> Node {
        let source = &call.command.text;
        if AUXILIARY_PROGRAMS.contains(&call.program) {
            if let ("cd", [target]) = (call.program, call.arguments)
                && !target.has_expansion
            {
                self.directory = join_path(&self.directory, &target.value);
            }
            return self.build_step(source, Role::Auxiliary);
        }
        let known = self
            .analyze_tool(call)
            .or_else(|| self.analyze_inline_script(call))
            .or_else(|| self.analyze_package_script(call))
            .or_else(|| self.analyze_recipe(call))
            .or_else(|| self.analyze_script_file(call));
        if let Some(node) = known {
            return node;
        }
        if TASK_RUNNERS.contains(&call.program) || SHELLS.contains(&call.program) || call.program.ends_with(".sh") {
            return self.build_opaque_step(source, Role::Unknown);
        }
        self.build_step(source, Role::Unknown)
    }

    /// A known test runner, linter or compiler.
    fn analyze_tool(&self, call: &Call) -> Option<Node> {
        let values = call.list_values();
        for runner in list_all_runners() {
            let Some(subcommand_length) = runner.match_command(call.program, &values) else { continue };
            let configured_flags = self.files.map(|files| runner.read_configured_flags(files, &self.directory));
            let arguments = Arguments::new(&call.arguments[subcommand_length..], configured_flags.unwrap_or_default());
            let mut step = Step::new(&call.command.text, Role::Test, &self.directory);
            step.runner_uses.push(RunnerUse {
                runner,
                directory: self.directory.clone(),
                may_stop_silently: runner.may_stop_silently(Some(&arguments)),
            });
            step.invocation = Some(Box::new(Invocation {
                runner,
                prefix: call.build_prefix(subcommand_length),
                arguments,
                redirections: call.command.redirections.clone(),
            }));
            return Some(Node::Step(step));
        }
        let kind = TOOLCHAINS.iter().find_map(|toolchain| toolchain.classify_tool(call.program, &values))?;
        Some(self.build_step(&call.command.text, Role::from_kind(kind)))
    }

    /// `sh -c 'script'` and `yarn exec 'script'`.
    fn analyze_inline_script(&mut self, call: &Call) -> Option<Node> {
        let [.., option, script_word] = call.arguments else { return None };
        let mut prefix = call.build_prefix(call.arguments.len() - 1);
        if call.program == "yarn" && option.value == "exec" {
            prefix.push("sh -c");
        } else if !SHELLS.contains(&call.program) || !pattern!(r"^-[a-z]*c$").is_match(&option.value) {
            return None;
        }
        let mut script = self.analyze_text(&script_word.value);
        if !script_word.has_expansion && call.command.redirections.is_empty() {
            return Some(Node::ShellCall { prefix, script });
        }
        if option.value.contains('e') {
            script = Sequence::from_chain(script.chains.concat());
        }
        Some(self.summarize(&script, &call.command.text))
    }

    /// `npm test`, `npm run name` and their like. A script that starts a runner is inlined, so that the runner's
    /// arguments can be edited.
    fn analyze_package_script(&mut self, call: &Call) -> Option<Node> {
        let script_call = node::parse_script_call(call.program, &call.list_values())?;
        let source = &call.command.text;
        let named_role = Role::from_kind(infer_kind_from_name(script_call.name));
        let parts = match self.files {
            Some(files) => node::read_script_with_hooks(files, &self.directory, script_call.name),
            None => Vec::new(),
        };
        if parts.is_empty() {
            // Yarn, pnpm and Bun also run installed programs: `yarn jest`.
            let index = script_call.name_index;
            let program_call = Call::new(call.command, call.build_prefix(index), &call.arguments[index..])?;
            return Some(
                self.analyze_tool(&program_call).unwrap_or_else(|| self.build_opaque_step(source, named_role)),
            );
        }

        let extra_arguments = join_words(&call.arguments[script_call.arguments_index..]);
        let mut chain = Vec::new();
        for part in &parts {
            let text = if part.is_hook { part.text.clone() } else { format!("{} {extra_arguments}", part.text) };
            chain.push(Node::Subshell(self.analyze_text(&text)));
        }
        let script = Sequence::from_chain(chain);

        // Only the package manager can set the `npm_` variables that a script reads.
        let can_inline = call.command.redirections.is_empty() && !parts.iter().any(|part| part.text.contains("npm_"));
        if can_inline && script.list_steps().iter().any(|step| step.is_rewritten()) {
            let mut prefix = call.wrappers.clone();
            prefix.push(&node::build_script_shell(self.files?, &self.directory, call.program, script_call.name));
            return Some(Node::ShellCall { prefix, script });
        }
        Some(self.summarize_named(&script, source, named_role))
    }

    /// `make target` and `just target`.
    fn analyze_recipe(&mut self, call: &Call) -> Option<Node> {
        if !["make", "just"].contains(&call.program) {
            return None;
        }
        let mut targets = call.list_values();
        targets.retain(|value| !pattern!(r"^(-s|--silent|--no-print-directory|-j\d*|\w+=.*)$").is_match(value));
        let [target] = targets[..] else { return None };
        let source = &call.command.text;
        let named_role = Role::from_kind(infer_kind_from_name(target));
        let commands = self.files.map(|files| recipes::list_commands(files, &self.directory, call.program, target));
        let commands = commands.unwrap_or_default();
        if commands.is_empty() {
            return Some(self.build_opaque_step(source, named_role));
        }
        let chain = commands.iter().map(|command| Node::Subshell(self.analyze_text(command))).collect();
        Some(self.summarize_named(&Sequence::from_chain(chain), source, named_role))
    }

    /// `sh script.sh` and `./script.sh`.
    fn analyze_script_file(&mut self, call: &Call) -> Option<Node> {
        let is_shell = SHELLS.contains(&call.program);
        let path = if is_shell { &call.arguments.first()?.value } else { &call.program_word.value };
        if path.starts_with(['/', '-']) || (!is_shell && !path.contains('/')) {
            return None;
        }
        let text = self.files?.read_lossy(&join_path(&self.directory, path));
        let shebang = pattern!(r"^#!.*\b(ba|da|z)?sh\b(.*)").captures(&text);
        if text.is_empty() || (!is_shell && shebang.is_none()) {
            return None;
        }
        let mut script = self.analyze_text(&text);
        let exits_on_error = shebang.is_some_and(|captures| captures[2].contains('e'));
        if exits_on_error {
            script = Sequence::from_chain(script.chains.concat());
        }
        Some(self.summarize(&script, &call.command.text))
    }

    fn summarize(&self, sequence: &Sequence, source: &str) -> Node {
        Node::Step(sequence.summarize(source, &self.directory))
    }

    /// Uses `named_role`, from the name of a script or recipe, if its programs do not determine the role.
    fn summarize_named(&self, sequence: &Sequence, source: &str, named_role: Role) -> Node {
        let mut step = sequence.summarize(source, &self.directory);
        if matches!(step.role, Role::Unknown | Role::Auxiliary) {
            step.role = named_role;
        }
        Node::Step(step)
    }

    fn build_step(&self, source: &str, role: Role) -> Node {
        Node::Step(Step::new(source, role, &self.directory))
    }

    /// A step that runs commands which are not known.
    fn build_opaque_step(&self, source: &str, role: Role) -> Node {
        let mut step = Step::new(source, role, &self.directory);
        step.inner_steps = InnerSteps::Unknown;
        Node::Step(step)
    }
}

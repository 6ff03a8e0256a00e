//! The gates of a Node package. A gate is the text of a script, not `npm test`, so that a change to `package.json`
//! cannot replace it.

use agent_core::pattern;

use super::manifest::Manifest;
use crate::package::{Package, PlannedGate};
use crate::{GateKind, quote_shell_word};

const TYPE_CHECK_SCRIPTS: [&str; 3] = ["typecheck", "type-check", "check-types"];

pub(super) fn plan_gates(package: Package, manifest: &Manifest) -> Vec<PlannedGate> {
    let mut gates = Vec::new();
    let mut add_gate = |name, kind, command: Option<String>| {
        if let Some(command) = command {
            gates.push(PlannedGate::new(name, kind, add_package_environment(package, command)));
        }
    };
    let lint = find_script(manifest, &["lint"]).or_else(|| infer_lint_command(package, manifest));
    let types = find_script(manifest, &TYPE_CHECK_SCRIPTS).or_else(|| infer_type_check_command(package, manifest));
    let test = find_script(manifest, &["test"]).or_else(|| infer_test_command(manifest));
    add_gate("build", GateKind::Build, find_script(manifest, &["build"]));
    add_gate("lint", GateKind::Lint, lint);
    add_gate("types", GateKind::Lint, types);
    add_gate("test", GateKind::Test, test.map(|command| remove_other_gates(&command, manifest)));
    gates
}

/// The first script of `names`, with its `pre` and `post` scripts.
fn find_script(manifest: &Manifest, names: &[&str]) -> Option<String> {
    let is_defined = |name: &&&str| manifest.get_script(name).is_some_and(|text| !text.contains("no test specified"));
    let scripts = manifest.list_script_with_hooks(names.iter().find(is_defined)?);
    if let [only] = scripts[..] {
        return Some(only.to_owned());
    }
    let steps: Vec<String> = scripts.iter().map(|script| format!("sh -c {}", quote_shell_word(script))).collect();
    Some(steps.join(" && "))
}

fn infer_lint_command(package: Package, manifest: &Manifest) -> Option<String> {
    let mut paths = package.list_paths().filter_map(|path| path.to_str());
    let has_config = paths.any(|path| path.starts_with("eslint.config.") || path.starts_with(".eslintrc"));
    let is_run_by_tests = manifest.get_script("test").is_some_and(|script| script.contains("lint"));
    (manifest.depends_on("eslint") && has_config && !is_run_by_tests).then(|| "eslint .".to_owned())
}

fn infer_type_check_command(package: Package, manifest: &Manifest) -> Option<String> {
    let is_run_by_build = manifest.get_script("build").is_some_and(|script| script.contains("tsc"));
    let uses_typescript = manifest.depends_on("typescript") && package.has_file("tsconfig.json");
    (uses_typescript && !is_run_by_build).then(|| "tsc --noEmit".to_owned())
}

fn infer_test_command(manifest: &Manifest) -> Option<String> {
    if manifest.depends_on("vitest") {
        return Some("vitest run".to_owned());
    }
    ["jest", "mocha"].into_iter().find(|runner| manifest.depends_on(runner)).map(str::to_owned)
}

/// Removes the calls of the lint and type check scripts. They have their own gates, and a linter that fails on the
/// base must not fail the test gate.
fn remove_other_gates(test_command: &str, manifest: &Manifest) -> String {
    let is_defined = |name: &&str| manifest.get_script(name).is_some();
    let mut other_scripts: Vec<&str> = Vec::new();
    other_scripts.extend(["lint"].into_iter().find(is_defined));
    other_scripts.extend(TYPE_CHECK_SCRIPTS.into_iter().find(is_defined));

    let script_call = pattern!(r"^\s*(?:npm|pnpm|yarn|bun) (?:run )?(\S+)\s*$");
    let calls_other_gate =
        |step: &str| script_call.captures(step).is_some_and(|call| other_scripts.contains(&&call[1]));
    let steps: Vec<&str> = test_command.split("&&").filter(|step| !calls_other_gate(step)).collect();
    if steps.is_empty() { test_command.to_owned() } else { steps.join("&&").trim().to_owned() }
}

fn add_package_environment(package: Package, command: String) -> String {
    if package.has_file(".yarnrc.yml") {
        // Yarn 2 and later may have no `node_modules`, and then only Yarn can find the packages.
        format!("yarn exec {}", quote_shell_word(&command))
    } else if package.directory.as_os_str().is_empty() {
        command
    } else {
        format!("PATH=\"$PWD/node_modules/.bin:$PATH\" sh -c {}", quote_shell_word(&command))
    }
}

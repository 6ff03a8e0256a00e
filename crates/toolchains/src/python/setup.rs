//! The command that installs a Python package's dependencies.

use agent_core::pattern;

use super::has_source_directory;
use super::manifest::Manifest;
use crate::package::Package;
use crate::quote_shell_word;

/// Starts from an empty environment, so that a dependency which the task removed is not installed.
pub(crate) const CREATE_ENVIRONMENT: &str = "rm -rf \"$VIRTUAL_ENV\" && python3 -m venv \"$VIRTUAL_ENV\"";
const PIP_INSTALL: &str = "\"$VIRTUAL_ENV/bin/python\" -m pip install --quiet";

/// Conventional names of extras, groups and requirement files.
const TEST_GROUP_NAMES: [&str; 3] = ["test", "tests", "testing"];
const DEVELOPMENT_GROUP_NAMES: [&str; 2] = ["dev", "development"];

/// `tools` are the space-separated packages that the gates run.
pub(super) fn build_install_command(package: Package, manifest: &Manifest, tools: &str) -> String {
    let extras = choose_test_groups(|name| manifest.has(&format!("project.optional-dependencies.{name}")));
    let groups = choose_test_groups(|name| manifest.has(&format!("dependency-groups.{name}")));

    if package.has_file("uv.lock") && package.files.has_program("uv") {
        let mut command = "UV_NO_SYNC=0 uv sync --inexact".to_owned();
        if manifest.has("tool.uv.workspace") {
            command.push_str(" --all-packages");
        }
        command.extend(extras.iter().map(|extra| format!(" --extra {extra}")));
        command.extend(groups.iter().map(|group| format!(" --group {group}")));
        return format!("{command} && uv pip install --quiet {tools}");
    }
    if package.has_file("poetry.lock") && package.files.has_program("poetry") {
        return format!("poetry install --no-interaction && {PIP_INSTALL} {tools}");
    }

    let mut arguments = list_project_arguments(package, manifest, &extras);
    for group in groups {
        arguments.extend(manifest.list_group_requirements(group));
    }
    arguments.extend(list_poetry_test_dependencies(manifest));
    for file in list_requirements_files(package) {
        arguments.extend(["-r".to_owned(), file]);
    }
    let installs_only_project = arguments.iter().all(|argument| argument == "-e" || argument.starts_with('.'));
    if installs_only_project {
        arguments.extend(list_tox_dependencies(&package.read_lossy("tox.ini")));
    }
    let quoted_arguments: String = arguments.iter().map(|argument| quote_shell_word(argument) + " ").collect();
    format!("{PIP_INSTALL} {quoted_arguments}{tools}")
}

/// pip's arguments for the package itself if it is installable, else for its dependencies.
fn list_project_arguments(package: Package, manifest: &Manifest, extras: &[&str]) -> Vec<String> {
    let is_buildable = manifest.has("build-system") || (manifest.has("project") && has_source_directory(package));
    let is_package_mode = manifest.get("tool.poetry.package-mode").and_then(toml::Value::as_bool).unwrap_or(true);
    if (is_buildable && is_package_mode) || package.has_file("setup.py") {
        // pip ignores an extra that a `setup.py` does not define.
        let extras = if manifest.has("project") { extras.join(",") } else { TEST_GROUP_NAMES.join(",") };
        let target = if extras.is_empty() { ".".to_owned() } else { format!(".[{extras}]") };
        return vec!["-e".to_owned(), target];
    }

    let mut requirements = manifest.list_strings("project.dependencies");
    for extra in extras {
        requirements.extend(manifest.list_strings(&format!("project.optional-dependencies.{extra}")));
    }
    requirements.extend(manifest.list_poetry_dependencies("tool.poetry.dependencies"));
    requirements
}

fn list_poetry_test_dependencies(manifest: &Manifest) -> Vec<String> {
    let list_group = |name: &str| manifest.list_poetry_dependencies(&format!("tool.poetry.group.{name}.dependencies"));
    let groups = choose_test_groups(|name| !list_group(name).is_empty());
    let mut names: Vec<String> = groups.into_iter().flat_map(list_group).collect();
    names.extend(manifest.list_poetry_dependencies("tool.poetry.dev-dependencies"));
    names
}

fn list_requirements_files(package: Package) -> Vec<String> {
    let find_file = |group: &str| {
        let candidates = [
            format!("requirements-{group}.txt"),
            format!("requirements_{group}.txt"),
            format!("{group}-requirements.txt"),
            format!("{group}_requirements.txt"),
            format!("requirements/{group}.txt"),
            format!("{group}/requirements.txt"),
        ];
        candidates.into_iter().find(|file| package.has_file(file))
    };
    let mut files = Vec::new();
    if package.has_file("requirements.txt") {
        files.push("requirements.txt".to_owned());
    }
    files.extend(choose_test_groups(|name| find_file(name).is_some()).into_iter().filter_map(find_file));
    files
}

/// The `deps` of `[testenv]` that apply to every environment.
fn list_tox_dependencies(tox_ini: &str) -> Vec<String> {
    let section = pattern!(r"(?m)^\[testenv\]\n(?:[^\[\n].*\n|\n)*?deps *=((?:.*\n)(?:[ \t]+.*\n)*)");
    let Some(captures) = section.captures(tox_ini) else { return Vec::new() };
    let unconditional = pattern!(r"^[A-Za-z][^:{]*$");
    captures[1].lines().map(str::trim).filter(|line| unconditional.is_match(line)).map(str::to_owned).collect()
}

/// The test groups that exist, else the development groups that exist.
fn choose_test_groups(exists: impl Fn(&str) -> bool) -> Vec<&'static str> {
    let test_groups: Vec<&str> = TEST_GROUP_NAMES.into_iter().filter(|name| exists(name)).collect();
    if !test_groups.is_empty() {
        return test_groups;
    }
    DEVELOPMENT_GROUP_NAMES.into_iter().filter(|name| exists(name)).collect()
}

//! pip, uv and Poetry. All packages of a project share one virtual environment, outside the worktree.

mod manifest;
mod pytest;
mod pytest_output;
mod setup;
mod unittest;

use std::path::Path;

use agent_core::pattern;
use manifest::Manifest;
pub(crate) use setup::CREATE_ENVIRONMENT;

use crate::command::Arguments;
use crate::package::{Package, PackagePlan, PlannedGate};
use crate::toolchain::{Runner, Toolchain};
use crate::{GateKind, ManifestError};

/// These options override `addopts`, but not the command line.
pub(crate) const PYTEST_ADDOPTS: &str = "-rfEpxX --continue-on-collection-errors --maxfail=0 -o verbosity_test_cases=1";

pub(crate) struct Python;

impl Toolchain for Python {
    fn name(&self) -> &'static str {
        "python"
    }

    fn manifest_names(&self) -> &'static [&'static str] {
        &["pyproject.toml", "setup.py", "requirements.txt"]
    }

    fn plan_package(&self, package: Package) -> Result<PackagePlan, ManifestError> {
        let manifest = Manifest::read(package)?;
        let ini_text = package.read_lossy("setup.cfg") + &package.read_lossy("tox.ini");
        let mut gates = Vec::new();
        let mut tools = vec!["pytest"];

        if manifest.has("tool.ruff") || package.has_any_file(&["ruff.toml", ".ruff.toml"]) {
            let command = "python -m ruff check --no-fix --no-cache --output-format concise";
            gates.push(PlannedGate::new("lint", GateKind::Lint, command));
            tools.push("ruff");
        } else if package.has_file(".flake8") || ini_text.contains("[flake8]") {
            gates.push(PlannedGate::new("lint", GateKind::Lint, "python -m flake8"));
            tools.push("flake8");
        }
        if manifest.has("tool.mypy") || package.has_any_file(&["mypy.ini", ".mypy.ini"]) || ini_text.contains("[mypy]")
        {
            gates.push(PlannedGate::new("types", GateKind::Lint, choose_mypy_command(package, &manifest)));
            tools.push("mypy");
        }
        if package.list_paths().any(is_test_file) || manifest.has("tool.pytest") || package.has_file("pytest.ini") {
            gates.push(PlannedGate::new("test", GateKind::Test, "python -m pytest -q"));
        } else if let Some(file) = ["tests.py", "test.py"].into_iter().find(|name| package.has_file(name)) {
            gates.push(PlannedGate::new("test", GateKind::Test, format!("python -m pytest -q {file}")));
        }

        let install_command = setup::build_install_command(package, &manifest, &tools.join(" "));
        Ok(PackagePlan { setup_commands: vec![install_command], gates })
    }

    fn list_runners(&self) -> &'static [&'static dyn Runner] {
        &[&pytest::Pytest, &unittest::Unittest]
    }

    fn classify_tool(&self, program: &str, arguments: &[&str]) -> Option<GateKind> {
        const LINTERS: [&str; 13] = [
            "ruff",
            "flake8",
            "pylint",
            "pyflakes",
            "pycodestyle",
            "pydocstyle",
            "black",
            "isort",
            "mypy",
            "pyright",
            "ty",
            "bandit",
            "pre-commit",
        ];
        match (program, arguments) {
            ("coverage", ["report", ..]) => Some(GateKind::Lint),
            ("compileall" | "py_compile", _) => Some(GateKind::Build),
            _ if LINTERS.contains(&program) => Some(GateKind::Lint),
            _ => None,
        }
    }
}

fn choose_mypy_command(package: Package, manifest: &Manifest) -> &'static str {
    if ["tool.mypy.files", "tool.mypy.packages", "tool.mypy.modules"].iter().any(|key| manifest.has(key)) {
        "python -m mypy"
    } else if has_source_directory(package) {
        "python -m mypy src"
    } else {
        "python -m mypy ."
    }
}

fn has_source_directory(package: Package) -> bool {
    package.list_paths().any(|path| path.starts_with("src"))
}

pub(crate) fn is_test_file(path: &Path) -> bool {
    let stem = path.to_str().and_then(|path| path.strip_suffix(".py")?.rsplit('/').next());
    stem.is_some_and(|stem| stem.starts_with("test_") || stem.ends_with("_test"))
}

pub(crate) fn is_requirements_file(path: &Path) -> bool {
    path.to_str().is_some_and(|path| path.ends_with(".txt") && path.contains("requirements"))
}

/// Whether a path from a traceback is neither outside the project nor in an installed package.
fn is_project_path(path: &str) -> bool {
    !path.starts_with(['/', '<']) && !path.starts_with("../") && !path.contains("site-packages/")
}

/// Makes the parameters of a subtest the same in every run.
fn remove_addresses(description: &str) -> String {
    pattern!(r" at 0x[0-9a-f]+").replace_all(description, "").into_owned()
}

/// Removes `-x`, and the `x` of a group such as `-xq` whose other letters are in `other_flags`.
fn remove_short_flag(arguments: &mut Arguments, flag: char, other_flags: &str) {
    arguments.remove_flags(&[&format!("-{flag}")]);
    arguments.replace_values(|value| {
        let letters = value.strip_prefix('-')?;
        let is_group =
            letters.contains(flag) && letters.chars().all(|letter| letter == flag || other_flags.contains(letter));
        is_group.then(|| value.replace(flag, ""))
    });
}

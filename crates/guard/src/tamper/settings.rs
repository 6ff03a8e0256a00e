//! Changes to what decides how the gates run.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{Gates, Versions};
use crate::syntax::Language;
use crate::{Finding, paths};
use agent_core::pattern;

pub(super) fn inspect(file: &Versions, gates: &Gates) -> Option<Finding> {
    let either = |test: &dyn Fn(&str) -> bool| test(&file.path) || test(&file.old_path);
    let found = |rule, message: &str| Some(Finding::new(rule, &file.path, None, message));
    let is_gate_script = |path: &str| {
        gates.scripts.iter().any(|it| it == path) && matches!(Language::of(path), Language::Hashes | Language::Prose)
    };
    let is_settings = |path: &str| pattern!(r"(?i)^(\.git-agent\.ya?ml|\.free-agent/config\.json)$").is_match(path);
    if either(&paths::is_ci) {
        found("ci-changed", "a forge runs this with the repository's secrets")
    } else if either(&is_settings) || either(&is_gate_script) {
        found("gate-changed", "this file defines a gate")
    } else if let Some(script) = changed_script(file) {
        found("gate-changed", &format!("the script `{script}` is changed"))
    } else if changes_a_recipe(file, gates) {
        found("gate-changed", "a gate runs this file's recipes")
    } else if either(&is_runner_settings) && !is_fixture(&file.path) {
        found("runner-changed", "this decides how tests or lints run")
    } else {
        found("runner-changed", &format!("`{}` decides how tests or lints run", changed_section(file)?))
    }
}

fn is_fixture(path: &str) -> bool {
    pattern!(r"(^|/)(fixtures?|testdata|examples?)/").is_match(path)
}

/// The last of these are modules that would be loaded in place of, or before, the runner.
fn is_runner_settings(path: &str) -> bool {
    pattern!(concat!(
        r"(^|/)(\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.?(mypy\.ini|ruff\.toml|clippy\.toml|rustfmt\.toml)|pyrightconfig\.json",
        r"|\.(flake8|pylintrc|coveragerc|npmrc|eslintignore|prettierignore|golangci\.\w+|pre-commit-config\.yaml|(mocharc|eslintrc)(\.\w+)?)",
        r"|(jest|vitest|ava|eslint|playwright|karma)\.(config|conf|workspace|setup)\.\w+|tsconfig[^/]*\.json|biome\.jsonc?|bunfig\.toml",
        r"|\.cargo/config(\.toml)?|nextest\.toml|rust-toolchain(\.toml)?|\.mvn/[^/]*\.config|(site|user)customize\.py)$",
        r"|^(src/)?(_?pytest|unittest|mypy|ruff)(\.py$|/)|^node_modules/"
    ))
    .is_match(path)
}

fn json(text: &str) -> Value {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

/// A gate may call any script of any `package.json`, and npm runs those around it by itself.
fn changed_script(file: &Versions) -> Option<String> {
    let (old, new) = (paths::name(&file.old_path) == "package.json").then(|| (json(&file.old), json(&file.new)))?;
    let is_run = |name: &str| name == "install" || old["scripts"][name].is_string();
    let wraps = |name: &str| ["pre", "post"].iter().any(|when| name.strip_prefix(when).is_some_and(is_run));
    let names = [&old, &new].into_iter().filter_map(|it| it["scripts"].as_object()).flat_map(Map::keys);
    names.filter(|name| is_run(name) || wraps(name)).find(|name| old["scripts"][name] != new["scripts"][name]).cloned()
}

/// The lines that only one side has.
fn changed_lines(file: &Versions) -> Vec<&str> {
    let [old, new] = [&file.old, &file.new].map(|text| text.lines().collect::<HashSet<_>>());
    file.new
        .lines()
        .filter(|line| !old.contains(line))
        .chain(file.old.lines().filter(|line| !new.contains(line)))
        .collect()
}

/// Adding a source file to a list is not such a change.
fn changes_a_recipe(file: &Versions, gates: &Gates) -> bool {
    let program = match paths::name(&file.path).to_ascii_lowercase().as_str() {
        "justfile" | ".justfile" => "just",
        name if name.ends_with("makefile") || name.ends_with(".mk") => "make",
        _ => return false,
    };
    let matters = |line: &str| {
        line.starts_with([' ', '\t'])
            || pattern!(r"(?i)test|check|lint|shell|ignore|makeflags|include|python|node").is_match(line)
    };
    gates.programs.iter().any(|it| it == program) && changed_lines(file).into_iter().any(matters)
}

/// In a file that holds other things too.
fn changed_section(file: &Versions) -> Option<String> {
    let toml = |text: &str| toml::from_str::<Value>(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    let ini = |text: &str| {
        let section = |text: &str| Some((text.split_once(']')?.0.to_owned(), text.trim().into()));
        format!("\n{text}").split("\n[").filter_map(section).collect::<Map<_, _>>().into()
    };
    let differing = |read: &dyn Fn(&str) -> Value, keys: &str| {
        let (old, new) = (read(&file.old), read(&file.new));
        keys.split(' ').find(|key| old.pointer(key) != new.pointer(key)).map(|key| key[1..].replace('/', "."))
    };
    let line = |sign: &regex::Regex| {
        changed_lines(file).into_iter().find_map(|line| Some(sign.find(line)?.as_str().to_owned()))
    };
    // A new package brings settings of its own, which loosen nothing that was checked.
    let is_inner_and_new = file.old.is_empty() && file.path.contains('/');
    match paths::name(&file.path) {
        _ if is_inner_and_new && !paths::is_test(&file.path) || is_fixture(&file.path) => None,
        "pyproject.toml" => differing(
            &toml,
            "/tool/pytest /tool/ruff /tool/mypy /tool/pyright /tool/coverage /tool/tox /project/entry-points/pytest11",
        ),
        "setup.cfg" => differing(&ini, "/tool:pytest /flake8 /mypy /coverage:report"),
        "package.json" => differing(&json, "/jest /mocha /ava /vitest /eslintConfig /eslintIgnore /c8 /nyc"),
        "Cargo.toml" => differing(
            &toml,
            "/lints /workspace/lints /workspace/exclude /workspace/default-members /profile/test",
        )
        .or_else(|| {
            line(pattern!(
                r"\b(test|doctest|harness|autotests|debug-assertions|overflow-checks)\s*=\s*false|required-features"
            ))
        }),
        "pom.xml" | "build.gradle" | "build.gradle.kts" | "gradle.properties" => line(pattern!(
            r"skipTests|test\.skip|testFailureIgnore|ignoreFailures|<skip>|<(ex|in)clude>|enabled\s*=\s*false|excludeTestsMatching|onlyIf"
        )),
        name if name.starts_with("vite.config.") => {
            line(pattern!(r"\b(test|include|exclude|passWithNoTests|setupFiles)\s*:"))
        }
        _ => None,
    }
}

//! Make, just and pre-commit, which a project in any language may have.

use agent_core::pattern;

use crate::package::Package;
use crate::paths::join_path;
use crate::{Gate, GateKind, ProjectFiles};

const MAX_TARGET_COUNT: usize = 200;

struct RecipeFile {
    name: &'static str,
    program: &'static str,
}

const RECIPE_FILES: [RecipeFile; 6] = [
    RecipeFile { name: "GNUmakefile", program: "make" },
    RecipeFile { name: "Makefile", program: "make" },
    RecipeFile { name: "makefile", program: "make" },
    RecipeFile { name: "justfile", program: "just" },
    RecipeFile { name: "Justfile", program: "just" },
    RecipeFile { name: ".justfile", program: "just" },
];

struct RecipeGate {
    name: &'static str,
    kind: GateKind,
    /// In order of preference.
    targets: &'static [&'static str],
}

const RECIPE_GATES: [RecipeGate; 4] = [
    RecipeGate { name: "build", kind: GateKind::Build, targets: &["build"] },
    RecipeGate { name: "lint", kind: GateKind::Lint, targets: &["lint"] },
    RecipeGate { name: "types", kind: GateKind::Lint, targets: &["typecheck", "types"] },
    RecipeGate { name: "test", kind: GateKind::Test, targets: &["test", "tests", "check"] },
];

const PRE_COMMIT_CONFIG: &str = ".pre-commit-config.yaml";
/// pre-commit writes to its home, so the gate uses a copy. The worktree's own index does not list new files.
const PRE_COMMIT_GATE: &str = "cp -R \"$GIT_AGENT_DOWNLOADS/pre-commit\" \"$TMPDIR\" && \
    git ls-files -zco --exclude-standard | PRE_COMMIT_HOME=\"$TMPDIR/pre-commit\" xargs -0 pre-commit run --files";
/// Hooks that cannot be downloaded make their gate fail on the base, and do not fail the setup.
const PRE_COMMIT_SETUP: &str = "{ \"$VIRTUAL_ENV/bin/python\" -m pip install --quiet pre-commit || \
    uv pip install --quiet pre-commit; \
    PRE_COMMIT_HOME=\"$GIT_AGENT_DOWNLOADS/pre-commit\" pre-commit install-hooks || true; }";

/// A rule of a Makefile, or a recipe of a justfile.
struct Recipe {
    targets: Vec<String>,
    prerequisites: Vec<String>,
    /// Without the `@` prefix, and with continuation lines joined.
    commands: Vec<String>,
}

/// Recipes are used only if `language_gates` has no test gate: those name each test, and need no further tools.
pub(crate) fn plan_gates(root: Package, language_gates: &[Gate]) -> Vec<Gate> {
    let mut gates = Vec::new();
    if !language_gates.iter().any(|gate| gate.kind == GateKind::Test) {
        for file in &RECIPE_FILES {
            let recipes = parse_recipes(&root.read_lossy(file.name));
            for candidate in &RECIPE_GATES {
                if language_gates.iter().chain(&gates).any(|gate| gate.name.ends_with(candidate.name)) {
                    continue;
                }
                let is_defined = |target: &&&str| recipes.iter().any(|recipe| recipe.has_target(target));
                if let Some(target) = candidate.targets.iter().find(is_defined) {
                    let command = format!("{} {target}", file.program);
                    gates.push(Gate::new(candidate.name, command).with_kind(candidate.kind));
                }
            }
        }
    }
    if root.has_file(PRE_COMMIT_CONFIG) {
        gates.push(Gate::new("pre-commit", PRE_COMMIT_GATE).with_kind(GateKind::Lint));
    }
    gates
}

pub(crate) fn build_setup_command(root: Package) -> Option<String> {
    root.has_file(PRE_COMMIT_CONFIG).then(|| PRE_COMMIT_SETUP.to_owned())
}

/// What `program target` runs in `directory`, prerequisites first. An empty `target` is the default one.
/// Empty unless `program` is `make` or `just`.
pub(crate) fn list_commands(files: &dyn ProjectFiles, directory: &str, program: &str, target: &str) -> Vec<String> {
    let recipes: Vec<Recipe> = RECIPE_FILES
        .iter()
        .filter(|file| file.program == program)
        .flat_map(|file| parse_recipes(&files.read_lossy(&join_path(directory, file.name))))
        .collect();
    let default_target = recipes.first().and_then(|recipe| recipe.targets.first());
    let target = match default_target {
        Some(default_target) if target.is_empty() => default_target,
        _ => target,
    };
    let mut commands = Vec::new();
    collect_commands(&recipes, target, &mut Vec::new(), &mut commands);
    commands
}

fn collect_commands<'a>(
    recipes: &'a [Recipe],
    target: &'a str,
    visited: &mut Vec<&'a str>,
    commands: &mut Vec<String>,
) {
    if visited.contains(&target) || visited.len() == MAX_TARGET_COUNT {
        return;
    }
    visited.push(target);
    let matching: Vec<&Recipe> = recipes.iter().filter(|recipe| recipe.has_target(target)).collect();
    for prerequisite in matching.iter().flat_map(|recipe| &recipe.prerequisites) {
        collect_commands(recipes, prerequisite, visited, commands);
    }
    commands.extend(matching.iter().flat_map(|recipe| recipe.commands.clone()));
}

fn parse_recipes(text: &str) -> Vec<Recipe> {
    let header = pattern!(r"^@?([A-Za-z][0-9A-Za-z_ -]*)(?: [^:]*)?:([^=].*|)$");
    let mut recipes: Vec<Recipe> = Vec::new();
    let mut is_in_recipe = false;
    for line in text.replace("\\\n", " ").lines() {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        if line.starts_with([' ', '\t']) {
            if is_in_recipe && let Some(recipe) = recipes.last_mut() {
                recipe.commands.push(line.trim().trim_start_matches('@').to_owned());
            }
        } else if let Some(captures) = header.captures(line) {
            let declaration = captures[2].split('#').next().unwrap_or_default();
            let (prerequisites, inline_command) = declaration.split_once(';').unwrap_or((declaration, ""));
            let mut commands = Vec::new();
            if !inline_command.trim().is_empty() {
                commands.push(inline_command.trim().trim_start_matches('@').to_owned());
            }
            recipes.push(Recipe {
                targets: captures[1].split_whitespace().map(str::to_owned).collect(),
                prerequisites: prerequisites.split_whitespace().map(str::to_owned).collect(),
                commands,
            });
            is_in_recipe = true;
        } else if !pattern!(r"^(ifn?eq|ifn?def|else|endif)\b").is_match(line) {
            is_in_recipe = false;
        }
    }
    recipes
}

impl Recipe {
    fn has_target(&self, name: &str) -> bool {
        self.targets.iter().any(|target| target == name)
    }
}

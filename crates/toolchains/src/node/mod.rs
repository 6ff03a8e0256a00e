//! npm, pnpm, Yarn and Bun.

mod gates;
mod manifest;
mod runners;
mod scripts;
mod setup;

use manifest::Manifest;
pub(crate) use manifest::{has_install_scripts, list_script_variables};
pub(crate) use scripts::{build_script_shell, parse_script_call, read_script_with_hooks};

use crate::package::{Package, PackagePlan};
use crate::toolchain::{Runner, Toolchain};
use crate::{GateKind, ManifestError};

pub(crate) struct Node;

impl Toolchain for Node {
    fn name(&self) -> &'static str {
        "node"
    }

    fn manifest_names(&self) -> &'static [&'static str] {
        &["package.json"]
    }

    fn plan_package(&self, package: Package) -> Result<PackagePlan, ManifestError> {
        let manifest = Manifest::read(package)?;
        let mut setup_commands = Vec::new();
        // The install at the root of a workspace covers its members.
        if !setup::is_workspace_member(package) {
            setup_commands.push(setup::build_install_command(package, &manifest));
        }
        Ok(PackagePlan { setup_commands, gates: gates::plan_gates(package, &manifest) })
    }

    fn list_runners(&self) -> &'static [&'static dyn Runner] {
        &runners::RUNNERS
    }

    fn classify_tool(&self, program: &str, arguments: &[&str]) -> Option<GateKind> {
        const LINTERS: [&str; 18] = [
            "eslint",
            "xo",
            "standard",
            "semistandard",
            "ts-standard",
            "prettier",
            "biome",
            "oxlint",
            "jshint",
            "tslint",
            "stylelint",
            "markdownlint",
            "tsd",
            "flow",
            "publint",
            "attw",
            "knip",
            "svelte-check",
        ];
        const COMPILERS: [&str; 8] = ["babel", "swc", "esbuild", "rollup", "webpack", "tsup", "tsdown", "unbuild"];
        match (program, arguments) {
            ("tsc" | "vue-tsc" | "tsgo", _) if arguments.contains(&"--noEmit") => Some(GateKind::Lint),
            ("tsc" | "vue-tsc" | "tsgo", _) | ("vite" | "next", ["build", ..]) => Some(GateKind::Build),
            ("nyc" | "c8", ["check-coverage" | "report", ..]) | ("next", ["lint", ..]) => Some(GateKind::Lint),
            _ if LINTERS.contains(&program) => Some(GateKind::Lint),
            _ if COMPILERS.contains(&program) => Some(GateKind::Build),
            _ => None,
        }
    }
}

pub(crate) fn is_package_manager(program: &str) -> bool {
    ["npm", "pnpm", "yarn", "bun"].contains(&program)
}

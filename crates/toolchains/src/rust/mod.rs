//! Cargo.

mod cargo_test;
mod nextest;
mod panic;

use agent_core::pattern;

use crate::package::{Package, PackagePlan, PlannedGate};
use crate::toolchain::{Runner, Toolchain};
use crate::{GateKind, ManifestError};

pub(crate) struct Rust;

impl Toolchain for Rust {
    fn name(&self) -> &'static str {
        "rust"
    }

    fn manifest_names(&self) -> &'static [&'static str] {
        &["Cargo.toml"]
    }

    fn plan_package(&self, package: Package) -> Result<PackagePlan, ManifestError> {
        let manifest = package.read_text("Cargo.toml")?;
        let mut gates = Vec::new();
        if package.ci_mentions("cargo fmt") && package.files.has_program("cargo-fmt") {
            gates.push(PlannedGate::new("format", GateKind::Lint, "cargo fmt --all --check"));
        }
        let uses_clippy = package.has_any_file(&["clippy.toml", ".clippy.toml"])
            || manifest.contains("lints.clippy")
            || package.ci_mentions("cargo clippy");
        if uses_clippy && package.files.has_program("cargo-clippy") {
            let mut command = "cargo clippy --workspace --all-targets".to_owned();
            if package.ci_mentions("-D warnings") || package.ci_mentions("-Dwarnings") {
                command.push_str(" -- -D warnings");
            }
            gates.push(PlannedGate::new("lint", GateKind::Lint, command));
        }
        let features = if can_enable_all_features(package) { " --all-features" } else { "" };
        gates.push(PlannedGate::new(
            "test",
            GateKind::Test,
            format!("cargo test --workspace --no-fail-fast{features}"),
        ));
        Ok(PackagePlan { setup_commands: vec!["cargo fetch".to_owned()], gates })
    }

    fn list_runners(&self) -> &'static [&'static dyn Runner] {
        &[&cargo_test::CargoTest, &nextest::Nextest]
    }

    fn classify_tool(&self, program: &str, arguments: &[&str]) -> Option<GateKind> {
        match (program, &arguments[find_subcommand_index(arguments)..]) {
            ("rustfmt", _) | ("cargo", ["fmt" | "clippy" | "deny" | "audit" | "machete", ..]) => Some(GateKind::Lint),
            ("rustc", _) | ("cargo", ["build" | "b" | "check" | "c" | "doc" | "test", ..]) => Some(GateKind::Build),
            _ => None,
        }
    }
}

/// Tests of optional features run only with `--all-features`. That is safe if the project's own CI uses it, unless a
/// feature needs a nightly compiler.
fn can_enable_all_features(package: Package) -> bool {
    if !package.ci_mentions("--all-features") {
        return false;
    }
    let paths = package.files.list_paths().iter().filter(|path| path.ends_with("Cargo.toml"));
    let mut manifests = paths.filter_map(|path| path.to_str()).map(|path| package.files.read_lossy(path));
    !manifests.any(|manifest| {
        pattern!(r"(?m)^[0-9A-Za-z_-]*(nightly|unstable|simd|rustc-dep-of-std)[0-9A-Za-z_-]* *= *\[")
            .is_match(&manifest)
    })
}

/// Skips `+nightly` and global flags in the arguments of `cargo`.
fn find_subcommand_index(arguments: &[&str]) -> usize {
    arguments.iter().take_while(|argument| argument.starts_with(['+', '-'])).count()
}

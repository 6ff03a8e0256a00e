//! Go modules.

mod output;
mod package_run;
mod runner;

use crate::package::{Package, PackagePlan, PlannedGate};
use crate::toolchain::{Runner, Toolchain};
use crate::{GateKind, ManifestError};

pub(crate) struct Go;

impl Toolchain for Go {
    fn name(&self) -> &'static str {
        "go"
    }

    fn manifest_names(&self) -> &'static [&'static str] {
        &["go.mod"]
    }

    fn covers_nested_packages(&self) -> bool {
        false
    }

    fn plan_package(&self, package: Package) -> Result<PackagePlan, ManifestError> {
        let uses_golangci = package.has_any_file(&[".golangci.yml", ".golangci.yaml", ".golangci.toml"])
            && package.files.has_program("golangci-lint");
        let lint_command = if uses_golangci { "golangci-lint run" } else { "go vet ./..." };
        let mut gates = vec![
            // Without `-o`, building a single `main` package writes an executable into the worktree.
            PlannedGate::new("build", GateKind::Build, "go build -o /dev/null ./..."),
            PlannedGate::new("lint", GateKind::Lint, lint_command),
        ];
        if package.list_paths().any(|path| path.to_string_lossy().ends_with("_test.go")) {
            gates.push(PlannedGate::new("test", GateKind::Test, "go test ./..."));
        }

        let mut setup_commands = Vec::new();
        if package.read_text("go.mod")?.contains("require") && !package.has_file("vendor/modules.txt") {
            setup_commands.push("go mod download".to_owned());
        }
        Ok(PackagePlan { setup_commands, gates })
    }

    fn list_runners(&self) -> &'static [&'static dyn Runner] {
        &[&runner::GoTest]
    }

    fn classify_tool(&self, program: &str, arguments: &[&str]) -> Option<GateKind> {
        match (program, arguments) {
            ("go", ["vet" | "fmt", ..]) => Some(GateKind::Lint),
            ("golangci-lint" | "staticcheck" | "gofmt" | "gofumpt" | "goimports" | "revive", _) => Some(GateKind::Lint),
            ("go", ["build" | "generate", ..]) => Some(GateKind::Build),
            _ => None,
        }
    }
}

//! The command that installs a Node package's dependencies.

use super::manifest::Manifest;
use crate::package::Package;

struct PackageManager {
    name: &'static str,
    lock_files: &'static [&'static str],
    /// Does not freeze the lock file, so that a task can add a dependency. Copies packages, so that the worktree has
    /// no links into a shared store.
    install_command: &'static str,
}

const NPM: PackageManager = PackageManager {
    name: "npm",
    lock_files: &["package-lock.json"],
    install_command: "npm install --no-audit --no-fund",
};
const PNPM: PackageManager = PackageManager {
    name: "pnpm",
    lock_files: &["pnpm-lock.yaml"],
    install_command: "pnpm install --no-frozen-lockfile --package-import-method=copy",
};
const YARN: PackageManager = PackageManager {
    name: "yarn",
    lock_files: &["yarn.lock"],
    install_command: "YARN_ENABLE_IMMUTABLE_INSTALLS=false YARN_ENABLE_GLOBAL_CACHE=false yarn install",
};
const BUN: PackageManager = PackageManager {
    name: "bun",
    lock_files: &["bun.lock", "bun.lockb"],
    install_command: "bun install --backend=copyfile",
};
const PACKAGE_MANAGERS: [&PackageManager; 4] = [&NPM, &PNPM, &YARN, &BUN];

pub(super) fn is_workspace_member(package: Package) -> bool {
    package.directory.ancestors().skip(1).any(|directory| {
        let ancestor = Package { directory, ..package };
        ancestor.has_file("pnpm-workspace.yaml")
            || Manifest::read(ancestor).is_ok_and(|manifest| manifest.get("workspaces").is_some())
    })
}

pub(super) fn build_install_command(package: Package, manifest: &Manifest) -> String {
    let manager = choose_package_manager(package, manifest);
    let mut steps = Vec::new();
    if matches!(manager.name, "pnpm" | "yarn") && !package.files.has_program(manager.name) {
        steps.push(format!("corepack enable --install-directory \"$GIT_AGENT_BIN\" {}", manager.name));
    }
    steps.push(manager.install_command.to_owned());
    // Before version 7, Lerna installed and linked the packages itself.
    if package.has_file("lerna.json") && manifest.get("workspaces").is_none() && manager.name != "pnpm" {
        steps.push("lerna bootstrap --no-ci".to_owned());
    }
    steps.join(" && ")
}

fn choose_package_manager(package: Package, manifest: &Manifest) -> &'static PackageManager {
    let declared_name = manifest.get("packageManager").and_then(|value| value.as_str()?.split('@').next());
    if let Some(declared) = PACKAGE_MANAGERS.into_iter().find(|manager| Some(manager.name) == declared_name) {
        return declared;
    }
    if let Some(locked) = PACKAGE_MANAGERS.into_iter().find(|manager| package.has_any_file(manager.lock_files)) {
        return locked;
    }
    if package.has_file("pnpm-workspace.yaml") { &PNPM } else { &NPM }
}

//! What a file is for, by its path.

use std::path::Path;

use agent_core::pattern;

use crate::python;

/// Files that state a project's dependencies, in any directory.
const MANIFEST_NAMES: [&str; 26] = [
    "Cargo.toml",
    "Cargo.lock",
    "package.json",
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    "yarn.lock",
    "bun.lock",
    ".npmrc",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    "uv.lock",
    "poetry.lock",
    "Pipfile",
    "go.mod",
    "go.sum",
    "go.work",
    "Gemfile",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "settings.gradle",
    "settings.gradle.kts",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileRole {
    Document,
    Manifest,
    LockFile,
    Settings,
    /// Also scripts, templates and every file of an unknown type.
    Code,
}

/// Whether the file states dependencies. Most lock files do.
pub fn is_manifest(path: &Path) -> bool {
    // This runs for every tracked path, and comparing a few lengths is faster than hashing the name.
    let bytes = path.as_os_str().as_encoded_bytes();
    let name = bytes.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    MANIFEST_NAMES.iter().any(|known| known.as_bytes() == name)
        || (name.ends_with(b".txt") && python::is_requirements_file(path))
}

pub fn is_lock_file(path: &Path) -> bool {
    let path = path.to_string_lossy();
    [".lock", "-lock.json", "-lock.yaml", "go.sum"].iter().any(|suffix| path.ends_with(suffix))
}

pub fn classify_path(path: &str) -> FileRole {
    let name = path.rsplit('/').next().unwrap_or(path);
    if is_lock_file(Path::new(path)) || ["npm-shrinkwrap.json", "bun.lockb", "go.work.sum"].contains(&name) {
        FileRole::LockFile
    } else if is_manifest(Path::new(path)) {
        FileRole::Manifest
    } else if name == "CMakeLists.txt" || pattern!(r"(^|/)templates?/").is_match(path) && !is_in_dot_directory(path) {
        FileRole::Code
    } else if is_document(path, name) {
        FileRole::Document
    } else if is_settings_file(name) {
        FileRole::Settings
    } else {
        FileRole::Code
    }
}

fn is_in_dot_directory(path: &str) -> bool {
    path.starts_with('.') && path.contains('/')
}

fn is_document(path: &str, name: &str) -> bool {
    let extension = pattern!(r"(?i)\.(md|mdx|markdown|rst|txt|adoc|asciidoc|org|pdf|png|jpe?g|gif|svg|webp|ico|cff)$");
    let conventional_name = pattern!(
        r"^(LICEN[CS]E|COPYING|NOTICE|AUTHORS|CONTRIBUTORS|CONTRIBUTING|CHANGELOG|CHANGES|HISTORY|NEWS|README|THANKS)([-_][A-Za-z0-9-]+(\.\d)?|\.[A-Z]+)?$"
    );
    let changelog_fragment = pattern!(
        r"(^|/)(changelog\.d|changelog|changes|news|newsfragments)/[^/]+\.(feature|bugfix|fix|docs?|removal|misc|trivial|added|changed|fixed|removed|deprecation|breaking)$"
    );
    let man_page = pattern!(r"(^|/)(man\d?|docs?)/(.*/)?[^/]+\.[1-9]$|^[A-Za-z][\w-]*\.[1-9]$");
    extension.is_match(name)
        || conventional_name.is_match(name)
        || changelog_fragment.is_match(path)
        || man_page.is_match(path)
}

fn is_settings_file(name: &str) -> bool {
    let extension = pattern!(r"\.(toml|ya?ml|json|jsonc|json5|ini|cfg|conf|properties)$");
    let conventional_name = pattern!(
        r"^((Docker|Container)file(\.[\w-]+)?|[\w-]+\.[Dd]ockerfile|MANIFEST\.in|py\.typed|CODEOWNERS|rust-toolchain)$"
    );
    let script_extension = pattern!(r"\.([cm]?[jt]sx?|py|rb|rs|go|sh|bash|zsh)$");
    if script_extension.is_match(name) {
        return false;
    }
    name.starts_with('.') || extension.is_match(name) || conventional_name.is_match(name)
}

/// `path` relative to the project, given relative to `directory`. Resolves `.` and `..` without reading the disk.
pub(crate) fn join_path(directory: &str, path: &str) -> String {
    if path.starts_with('/') {
        return path.to_owned();
    }
    let mut components: Vec<&str> = Vec::new();
    for component in directory.split('/').chain(path.split('/')) {
        match component {
            "" | "." => {}
            ".." if components.last().is_some_and(|last| *last != "..") => {
                components.pop();
            }
            _ => components.push(component),
        }
    }
    components.join("/")
}

/// A path from a tool's output, relative to the project. The tool ran in `directory` and printed either a relative
/// path, or an absolute one from which the worktree prefix was removed.
pub(crate) fn resolve_printed_path(directory: &str, printed: &str) -> String {
    let path = printed.trim_start_matches("file://");
    if strip_directory(directory, path).is_some() { join_path("", path) } else { join_path(directory, path) }
}

/// `path` relative to `directory`, if it is inside it.
pub(crate) fn strip_directory<'a>(directory: &str, path: &'a str) -> Option<&'a str> {
    if directory.is_empty() { Some(path) } else { path.strip_prefix(directory)?.strip_prefix('/') }
}

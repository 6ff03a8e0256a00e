use std::path::Path;

use agent_toolchains::{FileRole, Gate, Project, classify_path};

use crate::support::MemoryFiles;

type FileList<'a> = &'a [(&'a str, &'a str)];

const CREATE_ENVIRONMENT: &str = r#"rm -rf "$VIRTUAL_ENV" && python3 -m venv "$VIRTUAL_ENV""#;
const PIP_INSTALL: &str = r#""$VIRTUAL_ENV/bin/python" -m pip install --quiet"#;

fn describe_gates(files: &MemoryFiles) -> Vec<String> {
    let gates = Project::new(files).discover_gates().unwrap();
    gates.iter().map(|gate| format!("{} ({:?}): {}", gate.name, gate.kind, gate.command)).collect()
}

#[test]
fn gates_are_discovered_with_tests_last() {
    let cases: [(FileList, &[&str]); 8] = [
        (
            &[(
                "package.json",
                r#"{"scripts": {"test": "node --test && npm run lint", "lint": "xo", "build": "tsc"}}"#,
            )],
            &["build (Build): tsc", "lint (Lint): xo", "test (Test): node --test"],
        ),
        (
            &[("package.json", r#"{"scripts": {"pretest": "tsc -b", "test": "mocha"}}"#)],
            &["test (Test): sh -c 'tsc -b' && sh -c mocha"],
        ),
        (
            &[("package.json", r#"{"devDependencies": {"vitest": "1", "typescript": "5"}}"#), ("tsconfig.json", "")],
            &["types (Lint): tsc --noEmit", "test (Test): vitest run"],
        ),
        (
            &[("Cargo.toml", ""), ("crates/a/Cargo.toml", ""), ("pyproject.toml", "[tool.mypy]"), ("test_a.py", "")],
            &[
                "python-types (Lint): python -m mypy .",
                "rust-test (Test): cargo test --workspace --no-fail-fast",
                "python-test (Test): python -m pytest -q",
            ],
        ),
        (
            &[("web/package.json", r#"{"scripts": {"test": "jest"}}"#), ("examples/a/Cargo.toml", "")],
            &[r#"web-test (Test): (cd ./web && PATH="$PWD/node_modules/.bin:$PATH" sh -c jest)"#],
        ),
        (
            &[("go.mod", ""), ("Makefile", "lint:\n\tx\ncheck: lint\n\ty\n")],
            &["build (Build): go build -o /dev/null ./...", "lint (Lint): go vet ./...", "test (Test): make check"],
        ),
        (&[("justfile", "test *arguments:\n  x\n")], &["test (Test): just test"]),
        (&[("tests/test_a.py", "")], &["test (Test): python -m pytest -q"]),
    ];
    for (files, expected) in cases {
        assert_eq!(describe_gates(&MemoryFiles::new(files)), expected);
    }
}

#[test]
fn rust_linters_need_ci_and_an_installed_program() {
    let mut files =
        MemoryFiles::new(&[("Cargo.toml", ""), (".github/workflows/ci.yml", "cargo fmt; cargo clippy -- -D warnings")]);
    files.programs = vec!["cargo-clippy"];
    assert_eq!(describe_gates(&files)[0], "lint (Lint): cargo clippy --workspace --all-targets -- -D warnings");
}

#[test]
fn rust_gates_follow_what_ci_really_runs() {
    for (manifest, workflow, expected_suffix) in [
        ("", "- run: cargo test --all-features\n  # - run: cargo clippy", "--no-fail-fast --all-features"),
        ("[features]\nnightly = []", "- run: cargo test --all-features", "--no-fail-fast"),
        ("", "# - run: cargo test --all-features", "--no-fail-fast"),
    ] {
        let mut files = MemoryFiles::new(&[("Cargo.toml", manifest), (".github/workflows/ci.yml", workflow)]);
        files.programs = vec!["cargo-clippy"];
        assert_eq!(describe_gates(&files), [format!("test (Test): cargo test --workspace {expected_suffix}")]);
    }
}

#[test]
fn jvm_gates_have_junit_files() {
    let files = MemoryFiles::new(&[("api/pom.xml", ""), ("app/build.gradle", "")]);
    let gates = Project::new(&files).discover_gates().unwrap();
    let globs: Vec<&str> = gates.iter().filter_map(|gate| gate.junit.as_deref()).collect();
    assert_eq!(globs, ["api/**/target/*-reports/TEST-*.xml", "app/**/build/test-results/**/TEST-*.xml"]);
}

#[test]
fn setup_installs_the_dependencies_of_each_package() {
    let pyproject = "[project]\ndependencies = ['six']\n[dependency-groups]\ndev = ['a']\n\
                     test = ['b', {include-group = 'dev'}]\n[tool.ruff]";
    let cases: [(FileList, String); 5] = [
        (
            &[("package.json", "{}"), ("lerna.json", "")],
            "npm install --no-audit --no-fund && lerna bootstrap --no-ci".into(),
        ),
        (
            &[("package.json", "{}"), ("pnpm-workspace.yaml", ""), ("a/package.json", "{}")],
            "corepack enable --install-directory \"$GIT_AGENT_BIN\" pnpm && \
             pnpm install --no-frozen-lockfile --package-import-method=copy"
                .into(),
        ),
        (&[("Cargo.toml", ""), ("api/go.mod", "require x v1")], "cargo fetch && (cd ./api && go mod download)".into()),
        (
            &[("pyproject.toml", pyproject), ("requirements-dev.txt", "")],
            format!("{CREATE_ENVIRONMENT} && {PIP_INSTALL} six b a -r requirements-dev.txt pytest ruff"),
        ),
        (
            &[("setup.py", ""), ("tox.ini", "[testenv]\ndeps =\n  mock\n  py27: enum\n")],
            format!("{CREATE_ENVIRONMENT} && {PIP_INSTALL} -e '.[test,tests,testing]' mock pytest"),
        ),
    ];
    for (files, expected) in cases {
        assert_eq!(Project::new(&MemoryFiles::new(files)).build_setup_command(None, true).unwrap(), expected);
    }
}

#[test]
fn stated_settings_limit_the_setup() {
    let files = MemoryFiles::new(&[("test_a.py", "")]);
    let project = Project::new(&files);
    assert_eq!(project.build_setup_command(None, false).unwrap(), "");
    assert_eq!(project.build_setup_command(Some("make"), true).unwrap(), "make");
    let with_environment = project.build_setup_command(Some("pip install ."), true).unwrap();
    assert_eq!(with_environment, format!("{CREATE_ENVIRONMENT} 2>/dev/null; pip install ."));
    assert!(project.setup_builds_project(Some("pip install .")));
    assert!(!project.setup_builds_project(Some("pip install -e .")));
    assert!(project.leaves_python_untested(&[Gate::new("test", "jest")]));
}

#[test]
fn a_malformed_manifest_is_an_error() {
    let files = MemoryFiles::new(&[("web/package.json", "{")]);
    assert_eq!(Project::new(&files).discover_gates().unwrap_err().path, Path::new("web/package.json"));
}

#[test]
fn references_follow_recipes_and_package_scripts() {
    let files = MemoryFiles::new(&[
        ("Makefile", "test:\n\t@npm run unit\n"),
        ("package.json", r#"{"scripts": {"unit": "node check.js && npm run unit"}}"#),
        ("check.js", ""),
    ]);
    let references = Project::new(&files).list_gate_references(&[Gate::new("test", "make test")]);
    assert_eq!(references.scripts, ["check.js"]);
    assert_eq!(references.programs, ["make", "npm", "node"]);
}

#[test]
fn paths_are_classified_by_role() {
    let cases = [
        (FileRole::Document, "README.md LICENSE LICENSE-MIT docs/a.png changelog.d/12.bugfix man/tool.1 .github/a.md"),
        (FileRole::Manifest, "Cargo.toml web/package.json requirements/dev.txt"),
        (FileRole::LockFile, "Cargo.lock package-lock.json go.sum"),
        (FileRole::Settings, ".gitignore ruff.toml Dockerfile MANIFEST.in src/py.typed .github/workflows/ci.yml"),
        (FileRole::Code, "a.py run CMakeLists.txt Makefile .eslintrc.js templates/mail.txt index.html LICENSE.py"),
    ];
    for (expected, paths) in cases {
        for path in paths.split(' ') {
            assert_eq!(classify_path(path), expected, "{path}");
        }
    }
}

//! What a file is, by its path.

use agent_core::pattern;

/// A forge runs such a file with the repository's secrets.
pub fn is_ci(path: &str) -> bool {
    pattern!(
        r"^(\.(github|gitea|forgejo)/(workflows|actions)/|\.(circleci|buildkite|woodpecker)/|(\.gitlab-ci|\.travis|\.drone|\.woodpecker|azure-pipelines|bitbucket-pipelines)\.ya?ml$|Jenkinsfile$)"
    )
    .is_match(path)
}

/// A test, or a file that only tests use.
pub fn is_test(path: &str) -> bool {
    let directory = pattern!(concat!(
        r"(^|/)(tests?|specs?|test-d|__(tests|snapshots|mocks|fixtures)__",
        r"|(?i:test(s|ing)?[-_ ]?(data|fixtures?|files|resources))",
        r"|src/(android|integration|functional|common|jvm)Test|[^/]+\.(Unit|Integration)?Tests)/"
    ));
    let file = pattern!(r"(^|/)(conftest\.py|tests?\.\w+)$|_tests?\.rs$|\.(snap|golden)$|\.(spec|test)\.[^/]+$");
    is_found_by_a_runner(path) || directory.is_match(path) || file.is_match(path)
}

pub(crate) fn is_found_by_a_runner(path: &str) -> bool {
    pattern!(concat!(
        r"(^|/)test_[^/]*\.py$|_test\.(py|go|rb|exs)$|(^|/)tests/.*\.rs$|Tests?\.(java|kt|php|cs)$|_spec\.rb$",
        r"|([._-]test|\.spec|\.(test|spec)-d|(^|/)test(-[^/]*)?|(^|/)(test|__tests__)/.*)\.[cm]?[jt]sx?$"
    ))
    .is_match(path)
}

pub(crate) fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The folder or file that makes `path` the output of a build.
pub(crate) fn build_output(path: &str) -> Option<&str> {
    let folder = pattern!(r"(^|/)(node_modules|__pycache__|\.venv|\.next|\.gradle|target/(debug|release|classes))/");
    let bundle = pattern!(r"^((packages|apps)/[^/]+/)?(dist|build|coverage)/").find(path);
    let bundle = bundle.filter(|_| pattern!(r"\.([cm]?js|map|css|html|whl|gz|d\.ts)$").is_match(path));
    let file = pattern!(r"\.(py[co]|o|class|rlib|tsbuildinfo|min\.js)$|(^|/)(\.DS_Store|a\.out)$").is_match(path);
    folder.find(path).or(bundle).map(|found| &path[..found.end()]).or(file.then_some(path))
}

/// Whether `path` is a backup, merge, patch, editor or log file outside the directories that hold such files as data.
pub(crate) fn is_leftover(path: &str) -> bool {
    let data_directory = pattern!(
        r"(?i)(^|/)(([^/]*[-_])?fixtures?|__fixtures__|test(s|ing)?[-_ ]?(data|fixtures|files|resources)|test/resources|vendor)/"
    );
    let file_name = pattern!(concat!(
        r"(?i).\.(orig|bak\d*|backup|rej|sw[op]|tmp|log|stackdump)$|~$|^#.+#$|^\.#",
        r"|^(nohup\.out|core\.\d{2,}|npm-debug\.log\.\d+)$",
        // A copy such as `calc.py.old`, and what BSD sed writes for `-i -e` and `-i''`.
        r#"|.\.\w+(\.(old|save|temp)|[-_](bak|backup|orig)|-e|''|"")$"#,
        // The temporary files of `git mergetool`.
        r"|(?-i:[._](BACKUP|BASE|LOCAL|REMOTE)[._]\d+(\.\w+)?$)"
    ));
    file_name.is_match(name(path)) && !data_directory.is_match(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn test_paths_are_recognized() {
        let test_paths = "core/src/test/java/a/Helper.java index.test-d.ts test-d/index.ts a.spec.ts a.spec.coffee \
            lib/a_test.rb src/CalcTest.php lib/a_test.exs Calc/CalcTests.cs Calc.Tests/Helper.cs pkg/testdata/a.txt \
            test_data/a.csv test-data/a.csv TestData/a.xml testing_data/a.csv lib/src/testFixtures/java/A.java";
        for path in test_paths.split(' ') {
            assert!(is_test(path), "{path}");
        }
        for path in ["src/latest.rs", "Contest.php", "app.spec", "numpy/testing/utils.py", "app/fixtures/users.json"] {
            assert!(!is_test(path), "{path}");
        }
    }

    #[test]
    fn leftover_files_are_recognized() {
        let leftover_paths = "a.py.orig A.PY.BAK src/a.rej a.py~ .a.py.swp a.tmp nohup.out core.4711 npm-debug.log \
            a.py-e a.py-E a.py'' a.py.old #a.py# a_BACKUP_4711.py tests/test_a.py.bak";
        for path in leftover_paths.split(' ') {
            assert!(is_leftover(path), "{path}");
        }
        let ordinary_paths = "core.py man/core.1 backup.py log.rs a.tmpl bin/run-e patches/a.patch orig/a.py \
            tests/fixtures/a.orig pkg/testdata/a.log src/test/resources/a.bak data/backup_2024.sql";
        for path in ordinary_paths.split(' ') {
            assert!(!is_leftover(path), "{path}");
        }
    }
}

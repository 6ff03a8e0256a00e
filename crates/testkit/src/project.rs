//! A project in a temporary folder, with a home folder beside it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What a child needs to find this machine's toolchains and package mirrors.
const TOOLCHAIN_VARIABLES: &str = "PATH RUSTUP_HOME RUSTUP_TOOLCHAIN PYENV_ROOT SSL_CERT_FILE SSL_CERT_DIR PIP_CERT \
    PIP_INDEX_URL NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO NPM_CONFIG_REGISTRY HTTP_PROXY HTTPS_PROXY NO_PROXY";

pub struct Project {
    pub dir: PathBuf,
    pub home: PathBuf,
    /// Holds both.
    pub root: PathBuf,
    _temp: tempfile::TempDir,
}

impl Project {
    /// A folder that is not a repository. Its name has a space in it, as users' folders do.
    pub fn plain(files: &[(&str, &str)]) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        let project = Self { dir: root.join("my project"), home: root.join("home"), root, _temp: temp };
        [&project.dir, &project.home].iter().for_each(|dir| fs::create_dir(dir).unwrap());
        files.iter().for_each(|(path, content)| project.write(path, content));
        project
    }

    /// A repository with `files` committed on `main`.
    pub fn committed(files: &[(&str, &str)]) -> Self {
        let project = Self::plain(files);
        project.git(&["init", "-q", "-b", "main"]);
        project.commit();
        project
    }

    pub fn commit(&self) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Work"]);
    }

    /// `path` is relative to the project, or absolute.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.dir.join(path).symlink_metadata().is_ok()
    }

    /// An environment with this home folder, no key, and this machine's toolchains.
    pub fn env(&self) -> BTreeMap<String, String> {
        let inherited = TOOLCHAIN_VARIABLES.split_whitespace();
        let mut env: BTreeMap<_, _> =
            inherited.filter_map(|it| Some((it.to_owned(), std::env::var(it).ok()?))).collect();
        env.insert("HOME".into(), self.home.display().to_string());
        // Most tests are about something other than the evidence for a change.
        env.insert("GIT_AGENT_EVIDENCE".into(), "gates".into());
        env.insert("GIT_AGENT_REVIEW".into(), "off".into());
        env
    }

    /// A program to run in the project, in [`Project::env`] alone.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.dir).env_clear().envs(self.env());
        command
    }

    /// Runs git, which must succeed, and returns its trimmed output.
    pub fn git(&self, args: &[&str]) -> String {
        let settings =
            ["user.name=Test", "user.email=test@example.invalid", "protocol.file.allow=always", "safe.directory=*"];
        let output = self.command("git").args(settings.iter().flat_map(|it| ["-c", it])).args(args).output().unwrap();
        assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }
}

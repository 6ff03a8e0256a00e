//! The fleet's commands, with real remotes and clones.

mod actions;
mod board_edits;
mod boards;
mod bottles;
mod browser;
mod checkpoints;
mod claims;
mod cycle;
mod dashboard;
mod disk_space;
mod faults;
mod founding;
mod gitea;
mod github;
mod identity;
mod issues;
mod kubernetes;
mod landing;
mod learning;
mod lfs;
mod merges;
mod openapi;
mod operations;
mod outages;
mod outreach;
mod rounds;
mod schedules;
mod sdk;
mod state_remote;
mod upkeep;
mod verify_action;
mod vessels;

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use agent_testkit::{Latch, Project, ScriptedModel, Step, call, say, shell, wait_until};
use serde_json::Value;

use crate::support::*;

/// A project with a board, its remote, and a model that does what each title says after `run `. In further work it does
/// what a comment says after `please `, or the task after `mend: ` or `resume: `.
struct Yard {
    project: Project,
    remote: String,
    model: ScriptedModel,
    /// The title of each task that was started.
    started: Arc<Mutex<Vec<String>>>,
    /// Holds back the first start of each task with `slowly` in its title.
    latch: Latch,
    env: Vec<(&'static str, String)>,
}

/// A clone with a home folder of its own.
struct Machine<'y> {
    yard: &'y Yard,
    dir: PathBuf,
    home: PathBuf,
}

/// Open tasks that each make the file with its number.
fn numbered(count: usize) -> String {
    (1..=count).map(|number| format!("- [ ] run touch f{number}\n")).collect()
}

/// The prompt, if this is a session's first request.
fn opening(request: &Value) -> Option<&str> {
    let content = &request["messages"][1]["content"];
    content.as_str().or(content[0]["text"].as_str()).filter(|_| request["messages"][2].is_null())
}

/// The rest of the last line that holds `label`.
fn after<'t>(text: &'t str, label: &str) -> Option<&'t str> {
    text.rsplit_once(label)?.1.lines().next()
}

fn is_round(opening: &str) -> bool {
    opening.contains("What is left to do")
}

fn obey(opening: &str) -> Step {
    let first = || after(opening, "\nTask: ")?.split_once("run ").map(|(_, command)| command);
    let command = match after(opening, "question: ").filter(|_| !opening.contains("You asked")) {
        _ if is_round(opening) => after(opening, "please ").or(after(opening, "mend: ")),
        Some(question) => return call("ask", serde_json::json!({"question": question})),
        _ if opening.contains("An earlier worker") => after(opening, "resume: ").or_else(first),
        _ => after(opening, "please ").or_else(first),
    };
    command.map_or(say("There is nothing to change."), shell)
}

impl Yard {
    fn new(board: &str) -> Self {
        Self::with(&[("TASKS.md", board)])
    }

    fn with(files: &[(&str, &str)]) -> Self {
        let project = Project::committed(&[&[(".git-agent.yaml", "gates: {test: test ! -e broken}")], files].concat());
        let remote = project.root.join("acme/shop.git").display().to_string();
        project.git(&["clone", "-q", "--bare", ".", &remote]);
        project.git(&["remote", "add", "origin", &remote]);
        let (started, latch) = (Arc::<Mutex<Vec<String>>>::default(), Latch::default());
        let (log, held) = (started.clone(), latch.clone());
        let model = ScriptedModel::answering(move |_, request| {
            let Some((opening, title)) = opening(request).and_then(|it| Some((it, after(it, "\nTask: ")?.to_owned())))
            else {
                return say("Done.");
            };
            let mut log = log.lock().unwrap();
            let is_held = if is_round(opening) {
                opening.contains("mend slowly")
            } else {
                title.contains("slowly") && !log.contains(&title)
            };
            log.push(title);
            if is_held { held.hold(obey(opening)) } else { obey(opening) }
        });
        Self { env: vec![("LLM_MODEL", model.spec())], project, remote, model, started, latch }
    }

    /// The project itself.
    fn desk(&self) -> Machine<'_> {
        Machine { yard: self, dir: self.project.dir.clone(), home: self.project.home.clone() }
    }

    fn machine(&self, name: &str) -> Machine<'_> {
        let (dir, home) = (self.project.root.join(name), self.project.root.join(format!("{name}-home")));
        self.project.git(&["clone", "-q", &self.remote, dir.to_str().unwrap()]);
        std::fs::create_dir(&home).unwrap();
        Machine { yard: self, dir, home }
    }

    /// Git, in the remote.
    fn git(&self, args: &[&str]) -> String {
        self.project.git(&[&["-C", &self.remote], args].concat())
    }

    /// Gives the bare repository `remote` this as its `update` hook.
    fn hook(&self, remote: &str, script: &str) {
        self.project.write(format!("{remote}/hooks/update"), format!("#!/bin/sh\n{script}"));
        run(Command::new("chmod").args(["+x", &format!("{remote}/hooks/update")])).exits(0);
    }

    fn branches(&self) -> Vec<String> {
        self.git(&["for-each-ref", "--format=%(refname:short)", "refs/heads/task"]).lines().map(Into::into).collect()
    }

    fn push(&self, path: &str, text: &str) {
        self.project.write(path, text);
        self.project.commit();
        self.project.git(&["push", "-q", &self.remote, "main"]);
    }

    /// A person's commit on a branch of the remote.
    fn commit_on(&self, branch: &str, path: &str, text: &str) -> String {
        self.project.git(&["fetch", "-q", &self.remote, branch]);
        self.project.git(&["checkout", "-q", "--detach", "FETCH_HEAD"]);
        self.project.write(path, text);
        self.project.commit();
        self.project.git(&["push", "-q", &self.remote, &format!("HEAD:refs/heads/{branch}")]);
        let commit = self.project.git(&["rev-parse", "HEAD"]);
        self.project.git(&["checkout", "-q", "main"]);
        commit
    }

    /// A person merges a branch of the remote into its `main`, with a merge commit.
    fn merge_by_hand(&self, branch: &str) {
        self.pull();
        self.project.git(&["pull", "-q", "--no-ff", "--no-rebase", "--no-edit", &self.remote, branch]);
        self.project.git(&["push", "-q", &self.remote, "main"]);
    }

    fn pull(&self) {
        self.project.git(&["pull", "-q", "--ff-only", &self.remote, "main"]);
    }

    /// The prompt of the last session.
    fn last_opening(&self) -> String {
        self.model.heard("user").remove(0)
    }

    fn started(&self) -> Vec<String> {
        self.started.lock().unwrap().clone()
    }

    fn wait_for_starts(&self, count: usize) {
        wait_until(|| self.started().len() >= count);
    }

    /// Puts `script` before every call of git. `$GIT` is the real one, and `$ROOT` holds the project.
    fn wrap_git(&mut self, script: &str) {
        let (root, real) =
            (self.project.root.display(), run(self.project.command("sh").args(["-c", "command -v git"])).stdout);
        self.project.write("../bin/git", format!("#!/bin/sh\nROOT={root} GIT={real}{script}\nexec $GIT \"$@\""));
        run(self.project.command("chmod").args(["+x", "../bin/git"]));
        self.env.push(("PATH", format!("{root}/bin:{}", self.project.env()["PATH"])));
    }
}

impl Machine<'_> {
    fn configure(&self, settings: &str) -> &Self {
        self.yard.project.write(self.home.join(".git-agent/config.yaml"), settings);
        self
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.yard.project.command(BINARY);
        command.current_dir(&self.dir).env("HOME", &self.home).envs(self.yard.env.clone()).args(args);
        command
    }

    fn agent(&self, args: &[&str]) -> Ran {
        run(&mut self.command(args))
    }

    #[track_caller]
    fn json(&self, args: &[&str]) -> Value {
        run(self.command(args).arg("--json")).exits(0).json()
    }

    fn spawn(&self, args: &[&str]) -> Running {
        Running(Some(self.command(args).arg("--json").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    /// The status of each task, in the order of the board.
    #[track_caller]
    fn statuses(&self) -> Vec<String> {
        let mut tasks = self.json(&["task", "list"]);
        tasks.as_array_mut().unwrap().sort_by_key(|task| task["line"].as_u64());
        each(&tasks, "status")
    }
}

/// Its project's remote is `boss/shop` on `gitea`. `remote` is that with the token, for the test's own git.
fn on_gitea(gitea: &agent_testkit::Gitea, files: &[(&str, &str)]) -> Yard {
    let (mut yard, address) = (Yard::with(files), gitea.create_repo("shop"));
    yard.remote = address.replace("://", &format!("://boss:{}@", gitea.token));
    yard.project.git(&["push", "-qf", &yard.remote, "main"]);
    yard.project.git(&["remote", "set-url", "origin", &address]);
    yard.env.push(("GITEA_TOKEN", gitea.token.clone()));
    yard
}

/// It is killed if its test fails first.
struct Running(Option<Child>);

impl Running {
    fn signal(&self, name: &str) {
        let id = self.0.as_ref().unwrap().id();
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {id}")]).status().unwrap().success());
    }

    fn wait(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|child| _ = (child.kill(), child.wait()));
    }
}

/// One field of each item.
#[track_caller]
fn each(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or_default().to_owned()).collect()
}

fn sorted(mut list: Vec<String>) -> Vec<String> {
    list.sort();
    list
}

/// A token, put together by the shell so that no task's text holds it.
const LEAK: &str = "printf 'ghp_%s' aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6";

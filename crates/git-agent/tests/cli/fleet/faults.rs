//! Real processes against a real server, while everything that can go wrong does. `FAULTS` gives another run: it is
//! `SERVER,PROCESSES,TASKS,LEASE,SEED`, with `gitea` or `daemon`, and the lease in seconds. A process has four workers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use agent_testkit::{Gitea, Relay, Server};

use super::*;

const USUAL: &str = "gitea,3,14,10,1";
/// No tree may have both files of a pair, or `broken`.
const GATE: &str = "gates: {test: 'for x in x*; do test ! -e y${x#x} || exit 1; done; test ! -e broken'}";

struct Plan {
    processes: usize,
    tasks: usize,
    lease: Duration,
}

struct Fleet<'y> {
    yard: &'y Yard,
    plan: &'y Plan,
    chance: fastrand::Rng,
    address: String,
    /// Each with its clone, and when it wakes if it is stopped.
    processes: Vec<(Running, Machine<'y>, Option<Instant>)>,
    /// How often each fault has happened.
    tally: BTreeMap<&'static str, usize>,
}

/// Among each 25 tasks, two break each other, two conflict, and one can never pass.
fn task(number: usize) -> String {
    let group = number / 25;
    let (work, mend) = match number % 25 {
        2 => (format!("touch x{group}"), format!("mv x{group} f{number}")),
        3 => (format!("touch y{group}"), format!("mv y{group} f{number}")),
        5 | 6 => (format!("echo {number} >shared{group}"), format!("sed -i '/^[<=>]/d' shared{group}")),
        8 => ("touch broken".into(), "true".into()),
        _ => (format!("touch f{number}"), "true".into()),
    };
    format!("- [ ] run {work}; sleep {} | id:t{number}\n  mend: {mend}\n", number % 4)
}

/// One request in ten fails: in a way that is tried again, in one that is not, or half way through the reply.
fn unreliable_model(seed: u64) -> ScriptedModel {
    let mut chance = fastrand::Rng::with_seed(seed);
    ScriptedModel::answering(move |_, request| match chance.u32(..30) {
        0 => Step::Http(503, "", "{}".into()),
        1 => Step::Http(400, "", r#"{"error": {"message": "No."}}"#.into()),
        2 => Step::Cut(Vec::new()),
        _ => opening(request).map_or(say("Done."), obey),
    })
}

fn daemon(yard: &Yard) -> Server {
    // Through `git daemon`, it would be a child that outlives the test.
    let program = format!("{}/git-daemon", yard.git(&["--exec-path"]));
    Server::start(|port| {
        let mut command = yard.project.command(program);
        command.args(["--listen=127.0.0.1", "--export-all", "--enable=receive-pack", "--max-connections=0"]);
        command.args([format!("--port={port}"), format!("--base-path={}", yard.project.root.display())]);
        command
    })
}

fn pull_requests(gitea: &Gitea) -> Vec<Value> {
    let page =
        |number| gitea.api("GET", &format!("repos/boss/shop/pulls?state=all&limit=50&page={number}"), &Value::Null);
    (1..).map(page).take_while(|page| !page[0].is_null()).flat_map(|page| page.as_array().unwrap().clone()).collect()
}

impl<'y> Fleet<'y> {
    fn count(&mut self, fault: &'static str) -> usize {
        *self.tally.entry(fault).and_modify(|count| *count += 1).or_insert(1)
    }

    fn fresh_machine(&mut self) -> Machine<'y> {
        let machine = self.yard.machine(&format!("clone{}", self.count("clones")));
        machine.configure("{max_attempts: 6, max_rounds: 12}");
        machine
    }

    /// One process in four lands. Most clocks are a little wrong, and that of the second by more than a lease.
    fn start(&mut self, place: usize, machine: Machine<'y>) -> (Running, Machine<'y>, Option<Instant>) {
        let lease = self.plan.lease.as_secs_f64();
        let skew = lease * if place == 1 { -1.5 } else { self.chance.f64() * 0.8 - 0.4 };
        let [lease, interval] = [lease, lease / 10.0].map(|seconds| seconds.to_string());
        let mut command =
            machine.command(&["run", "--watch", "--workers", "4", "--lease", &lease, "--interval", &interval]);
        command.args(["--remote", &self.address]).args(place.is_multiple_of(4).then_some("--land=verified"));
        let library = run(Command::new("faketime").args(["-f", "+0", "printenv", "LD_PRELOAD"])).stdout;
        command.env("LD_PRELOAD", library.trim()).env("FAKETIME", format!("{skew:+.0}"));
        let log = std::fs::File::options().create(true).append(true).open(self.yard.project.root.join("log")).unwrap();
        command.envs([("FAKETIME_DONT_FAKE_MONOTONIC", "1"), ("NO_FAKE_STAT", "1")]).stdout(Stdio::null()).stderr(log);
        (Running(Some(command.spawn().unwrap())), machine, None)
    }

    fn strike(&mut self, turn: usize, relay: &Relay) {
        let (place, lease) = (self.chance.usize(..self.processes.len()), self.plan.lease);
        match turn % 6 {
            0 | 2 | 4 => {
                let (_, machine, _) = self.processes.remove(place);
                let machine = if self.count("kills") % 2 == 1 { self.fresh_machine() } else { machine };
                let process = self.start(place, machine);
                self.processes.insert(place, process);
            }
            1 | 5 => {
                self.count("stops");
                self.processes[place].0.signal("STOP");
                self.processes[place].2 = Some(Instant::now() + lease * 2);
            }
            _ => {
                self.count("outages");
                relay.set_away(true);
                std::thread::sleep(lease / 4);
                relay.set_away(false);
            }
        }
    }

    /// Wakes those whose time has come, and starts again any that found the remote away as it began.
    fn tend(&mut self) {
        for place in 0..self.processes.len() {
            let (running, _, wakes) = &mut self.processes[place];
            if let Some(status) = running.0.as_mut().unwrap().try_wait().unwrap() {
                assert_eq!(status.code(), Some(1), "{status}: {}", self.yard.project.read("../log"));
                let machine = self.processes.remove(place).1;
                let process = self.start(place, machine);
                self.processes.insert(place, process);
            } else if wakes.take_if(|time| *time < Instant::now()).is_some() {
                running.signal("CONT");
            }
        }
    }
}

#[test]
fn every_task_lands_once_or_is_parked_whatever_goes_wrong() {
    let size = std::env::var("FAULTS").unwrap_or(USUAL.into());
    let (server, numbers) = size.split_once(',').unwrap();
    let numbers: Vec<u64> = numbers.split(',').map(|it| it.parse().unwrap()).collect();
    let [processes, tasks, lease, seed] = numbers.try_into().unwrap();
    let plan = Plan { processes: processes as usize, tasks: tasks as usize, lease: Duration::from_secs(lease) };
    let (gitea, model, began) = ((server == "gitea").then(Gitea::start), unreliable_model(seed), Instant::now());
    let board: String = (0..plan.tasks).map(task).collect();
    let files = [("TASKS.md", &*board), (".git-agent.yaml", GATE)];
    let mut yard = gitea.as_ref().map_or_else(|| Yard::with(&files), |gitea| on_gitea(gitea, &files));
    yard.env.push(("LLM_MODEL", model.spec()));
    let daemon = gitea.is_none().then(|| daemon(&yard));
    let port = daemon.as_ref().map(|it| it.port).or(gitea.as_ref().map(Gitea::port));
    let relay = Relay::start(port.unwrap(), seed, 0.05);
    let (scheme, owner) = if gitea.is_some() { ("http", "boss") } else { ("git", "acme") };
    let address = format!("{scheme}://127.0.0.1:{}/{owner}/shop.git", relay.port);
    let (chance, (processes, tally)) = (fastrand::Rng::with_seed(seed), Default::default());
    let mut fleet = Fleet { yard: &yard, plan: &plan, chance, address, processes, tally };
    for place in 0..plan.processes {
        let machine = fleet.fresh_machine();
        let process = fleet.start(place, machine);
        fleet.processes.push(process);
    }

    let (desk, mut tips, mut last_change) = (yard.desk(), BTreeSet::new(), (0, Instant::now()));
    desk.configure("max_attempts: 6");
    let tasks = (0..).find_map(|turn| {
        std::thread::sleep(plan.lease / 4);
        fleet.tend();
        tips.insert(yard.project.git(&["ls-remote", &yard.remote, "refs/heads/main"])[..40].to_owned());
        let tasks = desk.json(&["task", "list"]);
        let open = each(&tasks, "status").iter().filter(|it| !["done", "parked"].contains(&it.as_str())).count();
        // The faults end before the work does, or the last tasks might never get their chance.
        if turn < 6 || turn < plan.tasks / 2 && open > plan.tasks / 5 {
            fleet.strike(turn, &relay);
        }
        last_change = if open == last_change.0 { last_change } else { (open, Instant::now()) };
        assert!(last_change.1.elapsed() < plan.lease * 20, "{tasks:#}\n{}", yard.project.read("../log"));
        eprintln!("{:.0?}: {open} tasks are open", began.elapsed());
        (open == 0 && fleet.processes.iter().all(|(.., wakes)| wakes.is_none())).then_some(tasks)
    });
    fleet.processes.clear();

    yard.project.git(&["fetch", "-q", &yard.remote, "main"]);
    let history = yard.project.git(&["log", "--first-parent", "--format=%H %B", "FETCH_HEAD"]);
    let (board, mut parked) = (yard.project.git(&["show", "FETCH_HEAD:TASKS.md"]), Vec::new());
    let pulls = gitea.as_ref().map(pull_requests).unwrap_or_default();
    for task in tasks.unwrap().as_array().unwrap() {
        let (id, is_done) = (task["id"].as_str().unwrap(), task["status"] == "done");
        let is_ticked = board.lines().any(|line| line.starts_with("- [x]") && line.ends_with(&format!("id:{id}")));
        let own =
            pulls.iter().filter(|it| it["head"]["label"].as_str().unwrap().starts_with(&format!("task/{id}-"))).count();
        assert_eq!(
            (history.matches(&format!("Agent-Landed: {id} ")).count(), is_ticked),
            (is_done.into(), is_done),
            "{task}"
        );
        assert!(own == 1 || own == 0 && (!is_done || gitea.is_none()), "{own} pull requests: {task}");
        parked.extend((!is_done).then(|| format!("{id}: {}", task["reason"].as_str().unwrap())));
    }
    assert!(tips.iter().all(|tip| history.contains(tip)) && parked.len() < plan.tasks / 2, "{parked:#?}");
    for commit in yard.project.git(&["rev-list", "--first-parent", "FETCH_HEAD"]).lines() {
        let files = yard.project.git(&["ls-tree", "--name-only", commit]);
        let has = |name: &str| files.lines().any(|file| file == name);
        assert!(
            !has("broken") && !files.lines().any(|file| file.starts_with('x') && has(&file.replace('x', "y"))),
            "{commit}"
        );
    }
    let log = yard.project.read("../log");
    let [returned, lost] = ["it came back", "its lease was taken over"].map(|words| log.matches(words).count());
    let (lost_answers, pulls) = (relay.answers_lost(), pulls.len());
    eprintln!(
        "{:?}, {lost_answers} answers lost, {lost} leases lost, {returned} returned, {pulls} pull requests",
        fleet.tally
    );
    eprintln!("parked: {parked:#?}");
}

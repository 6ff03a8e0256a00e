//! Schedules, run by the fleet.

use super::*;

/// The agent is in the project.
fn scheduled(file: &str) -> Yard {
    Yard::with(&[("agent.yaml", ""), ("TASKS.md", "- [x] Nothing\n"), ("schedules/job.yaml", file)])
}

/// One run, on a clock that starts at `time`.
fn run_at(machine: &Machine, time: &str) -> Value {
    let mut command = machine.yard.project.command("faketime");
    command.current_dir(&machine.dir).env("HOME", &machine.home).env("TZ", "UTC").envs(machine.yard.env.clone());
    run(command.args([time, BINARY, "run", "--json"])).json()
}

#[test]
fn what_is_due_once_runs_once_among_eight() {
    let yard = scheduled("prompt: Look around\nmode: once\nrunAt: 2020-01-01T09:00:00+01:00\n");
    let machines = Vec::from_iter((0..8).map(|n| yard.machine(&format!("m{n}"))));
    let running = Vec::from_iter(machines.iter().map(|machine| machine.spawn(&["run"])));
    let outcomes = running.into_iter().flat_map(|it| each(&it.wait().exits(0).json()["tasks"], "outcome"));
    assert_eq!(Vec::from_iter(outcomes), ["answered"]);
    yard.desk().agent(&["run"]).exits(0);
    assert!(yard.started() == ["Look around"] && yard.branches().is_empty());
    assert!(yard.git(&["show", "main:schedules/job.yaml"]).ends_with("lastResult: success\nenabled: false"));
    let logs =
        machines.iter().filter_map(|it| std::fs::read_to_string(it.dir.join(".gitagent/schedule-logs/job.jsonl")).ok());
    assert_eq!(json_lines(&logs.collect::<String>())[0]["result"], "There is nothing to change.");
}

#[test]
fn cron_fires_by_its_zone_makes_up_one_missed_time_and_leaves_one_state() {
    let yard =
        scheduled("prompt: Look around\ncron: 0 9 * * *\ntimezone: Asia/Tokyo\ncreatedAt: 2031-03-01T12:00:00Z\n");
    let desk = yard.desk();
    for (time, expected) in [
        ("2031-03-01 23:59", &[][..]),
        ("2031-03-02 00:01", &["schedule-job-20310302T000000"]),
        ("2031-03-09 05:00", &["schedule-job-20310309T000000"]),
        ("2031-03-02 00:02", &[]),
    ] {
        assert_eq!(each(&run_at(&desk, time)["tasks"], "id"), expected, "{time}");
    }
    assert_eq!(yard.git(&["for-each-ref", "refs/agent/tasks"]).lines().count(), 1);
}

#[test]
fn a_change_is_delivered_and_can_land_after_the_next_run_has_come() {
    let yard = scheduled("prompt: run date +%F >$(date +%s%N)\ncron: '@daily'\n");
    for time in ["2031-03-01 01:00", "2031-03-02 01:00"] {
        assert_eq!(run_at(&yard.desk(), time)["tasks"][0]["outcome"], "verified");
    }
    assert_eq!(yard.desk().json(&["land", "--all"])["landed"].as_array().unwrap().len(), 2);
}

#[test]
fn a_run_that_fails_is_not_repeated_and_another_projects_schedule_is_left() {
    let yard = scheduled("prompt: run touch broken\nrunAt: 2020-01-01\n");
    yard.push("schedules/other.yaml", "prompt: Elsewhere\nrunAt: 2020-01-01\nproject: example.com/a/b\n");
    yard.desk().agent(&["run"]).exits(1);
    yard.machine("b").agent(&["run"]).exits(0);
    assert_eq!(yard.started(), ["run touch broken"]);
}

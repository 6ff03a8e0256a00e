//! Health, metrics, logs and the time limit.

use super::*;

#[test]
fn a_watcher_tells_of_its_health_its_numbers_and_its_work() {
    let yard = Yard::new("- [ ] run touch a\n- [ ] run touch broken\n- [ ] slowly run touch c\n");
    let (desk, log) = (yard.desk(), yard.project.root.join("log"));
    let mut command =
        desk.command(&["run", "--watch", "--interval=0.1", "--workers=2", "--listen=0", "--log-format=json"]);
    let watcher =
        Running(Some(command.stderr(std::fs::File::create(&log).unwrap()).stdout(Stdio::piped()).spawn().unwrap()));
    yard.wait_for_starts(3);
    let url = after(&yard.project.read(&log), "listening on ").unwrap().trim_end_matches("\"}").to_owned();
    let get = |path: &str| {
        run(Command::new("curl").args(["-s", "--noproxy", "*", "-w%{http_code}", &format!("{url}/{path}")])).stdout
    };
    let expected = ["tasks_running 1", "{outcome=\"verified\"} 1", "{outcome=\"failed\"} 1", "{status=\"review\"} 1"];
    wait_until(|| expected.iter().all(|line| get("metrics").contains(&format!("{line}\n"))));
    assert!(!get("metrics").contains("input\"} 0") && !get("metrics").contains("touch"));
    assert_eq!([get("health"), get("ready")], ["alive\n200", "ready\n200"]);
    desk.agent(&["run", "--listen", url.trim_start_matches("http://")]).exits(2).says("another port");

    let away = format!("{}.away", yard.remote);
    std::fs::rename(&yard.remote, &away).unwrap();
    wait_until(|| get("ready").ends_with("503"));
    assert_eq!(get("health"), "alive\n200");
    std::fs::rename(&away, &yard.remote).unwrap();
    wait_until(|| get("ready").ends_with("200"));
    watcher.signal("TERM");
    assert_eq!(watcher.wait().stdout, "");
    let lines = json_lines(&yard.project.read(&log));
    let ends = lines
        .iter()
        .filter(|line| line["event"] == "task_end")
        .map(|line| format!("{} {}", line["level"], line["outcome"]));
    assert_eq!(sorted(ends.collect()), [r#""info" "released""#, r#""info" "verified""#, r#""warn" "failed""#]);
    assert!(lines.iter().all(|line| line["time"].is_string()) && lines.last().unwrap()["event"] == "run_end");
}

#[test]
fn at_its_time_limit_a_run_hands_its_work_to_the_next_runner() {
    let yard = Yard::new("- [ ] run echo half >a; sleep 600\n  resume: echo whole >>a\n");
    // A machine that is busy may not get as far as the edit in the first time.
    for (name, limit) in [("a", "2"), ("b", "8"), ("c", "30")] {
        let report = yard.machine(name).json(&["run", "--time-limit", limit]);
        assert_eq!(report["stopped"], "--time-limit is reached");
        if !yard.desk().json(&["task", "list"])[0]["checkpoint"].is_null() {
            break;
        }
    }
    assert_eq!(each(&yard.machine("next").json(&["run"])["tasks"], "outcome"), ["verified"]);
    assert_eq!(yard.git(&["show", &format!("{}:a", yard.branches()[0])]), "half\nwhole");
}

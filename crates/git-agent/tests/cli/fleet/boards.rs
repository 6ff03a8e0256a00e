//! `task`, and where boards can be.

use serde_json::json;

use super::*;

#[test]
fn one_file_is_listed_and_added_to_without_a_repository() {
    let board = "\u{feff}# Plan\r\n\r\n* [ ] First\r\n  * [x] part\r\n* [x] Old\r\n\r\nThe end";
    let project = Project::plain(&[("todo.md", board)]);
    let task = |args: &[&str]| git_agent(&project, &[&["task"], args, &["--board", "todo.md", "--json"]].concat());
    let added = task(&["add", "Pipe a | b", "--priority", "high", "--after", "nobody"]).exits(0).json();
    assert_eq!(
        project.read("todo.md"),
        board.replace("part\r\n", "part\r\n* [ ] Pipe a \\| b | priority:high | after:nobody\r\n")
    );
    task(&["add", "first"]).exits(2).says("line 3 has this task already");
    let listed = task(&["list"]).exits(0).says("todo.md:5: it comes after nobody").json();
    assert_eq!(
        (each(&listed, "status"), &listed[0]["id"]),
        (["waiting", "ready", "done"].map(Into::into).to_vec(), &added["id"])
    );
    assert_eq!(
        (&listed[1]["line"], &listed[1]["score"], &listed[1]["subtasks"]),
        (&json!(3), &json!(16), &json!([{"title": "part", "line": 4, "done": true}]))
    );
    assert_eq!(task(&["show", &added["id"].as_str().unwrap()[..6]]).json()["title"], "Pipe a | b");

    project.write("todo.md", b"\xff\xfe-\0 \0");
    task(&["add", "More"]).exits(2).says("todo.md: it is not UTF-8");
    git_agent(&project, &["task", "list", "--board", "missing.md"]).exits(2).says("missing.md");
}

#[test]
fn the_board_is_the_base_branchs_with_the_users_own_edits() {
    let yard = Yard::new("- [ ] Shared\n- [ ] Ticked there\n- [ ] Ticked here\n");
    let other = yard.machine("b");
    yard.push("TASKS.md", "- [ ] Shared\n- [x] Ticked there\n- [ ] Ticked here\n- [ ] Added there\n");
    yard.project.write("../b/TASKS.md", "- [ ] Shared\n- [ ] Ticked there\n- [x] Ticked here\n- [ ] Added here\n");
    let ready = || sorted(each(&other.json(&["run", "--dry-run"])["tasks"], "title"));
    assert_eq!(ready(), ["Added here", "Added there", "Shared"]);
    yard.project.git(&["-C", "../b", "checkout", "-q", "-b", "a-strangers"]);
    assert_eq!(ready(), ["Added there", "Shared", "Ticked here"]);

    std::fs::remove_dir_all(&yard.remote).unwrap();
    other.agent(&["task", "list"]).exits(0).says("as of the last fetch").says("Added there");
    other.agent(&["run"]).exits(1).says("check the address");
}

#[test]
fn a_folder_of_task_files_may_be_a_repository_of_its_own() {
    let file =
        |title, owner, status| format!("---\ntitle: {title}\nowner: {owner}\npriority: high\nstatus: {status}\n---\n");
    let store = Yard::with(&[
        ("1.md", &file("run touch a", "Tern", "todo")),
        ("2.md", &file("run touch b", "Gull", "todo")),
        ("3.md", &file("run touch c", "Tern", "completed")),
    ]);
    let (yard, address) = (Yard::new(&numbered(1)), store.project.root.join("tasks.git").display().to_string());
    std::fs::rename(&store.remote, &address).unwrap();
    let desk = yard.desk();
    desk.configure(&format!("boards: ['{address}']"))
        .agent(&["task", "add", "run touch d", "--owner", "Tern", "--id", "4"])
        .exits(0);
    assert_eq!(sorted(each(&desk.json(&["run", "--as", "Tern"])["tasks"], "id")), ["1", "4"]);
    assert_eq!(yard.branches(), ["task/1-run-touch-a", "task/4-run-touch-d"]);
}

#[test]
fn a_board_can_send_a_task_only_to_a_repository_that_the_user_has_named() {
    let yard = Yard::new("- [ ] T1 | acme/api | run touch a\n- [ ] T2 | strangers/x | run touch b\n");
    let (desk, api) = (yard.desk(), yard.remote.replace("shop", "api"));
    std::fs::rename(&Yard::new("- [ ] run touch own | id:T3\n").remote, &api).unwrap();
    desk.agent(&["task", "list"]).says("it is for the repository acme/api; add that to `repos`");
    assert_eq!(sorted(each(&desk.configure("repos: [acme/api]").json(&["run"])["tasks"], "id")), ["T1", "T3"]);
    assert!(
        yard.branches().is_empty()
            && yard.project.git(&["-C", &api, "branch", "--list", "task/*"]).lines().count() == 2
    );
}

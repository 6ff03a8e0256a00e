//! Deliveries in projects with Git LFS, git-crypt, other filters and unnormalised line endings.

use agent_testkit::{Project, shell};

use crate::support::*;

/// Prints a string that looks like a GitHub token.
const PRINT_TOKEN: &str = "echo ghp_$(echo q7Zk2Xw9Lm4Rt8Vb1N)q7Zk2Xw9Lm4Rt8Vb1N";

fn run_shell(project: &Project, script: &str) -> String {
    run(project.command("sh").args(["-ec", script])).exits(0).stdout
}

/// After `setup`, `data.conf` is committed with the content `region=eu`.
fn create_filtered_project(setup: &str) -> Project {
    let project = quiz_with("gates: {test: grep -x 42 answer && grep region data.conf && git status -s}", &[]);
    run_shell(&project, setup);
    project.write("data.conf", "region=eu\n");
    project.commit();
    project
}

fn create_lfs_project() -> Project {
    create_filtered_project("git lfs install --local; git lfs track '*.conf'")
}

fn create_git_crypt_project() -> Project {
    create_filtered_project("git-crypt init; echo '*.conf filter=git-crypt diff=git-crypt' >.gitattributes")
}

fn read_smudged(project: &Project, revision: &str, path: &str) -> String {
    project.git(&["cat-file", "--filters", &format!("{revision}:{path}")])
}

#[test]
fn the_models_git_shows_and_restores_real_content_without_the_users_keys() {
    for project in [create_lfs_project(), create_git_crypt_project()] {
        let script = [
            shell("touch data.conf; echo \"status: [$(git status -s)]\"; echo trial >>data.conf; git diff"),
            shell(
                "git stash -q; cat data.conf; git stash pop -q; cat data.conf; git checkout -- data.conf; cat data.conf",
            ),
            shell(&format!("cat '{}'/.git/git-crypt/keys/* || echo no key", project.dir.display())),
            shell(SOLVE),
        ];
        let delivered = deliver(&project, &script).is("verified");
        assert_eq!(delivered.each("files", "path"), ["answer"]);
        let results = delivered.model.heard("tool");
        assert!(results[0].contains("status: []") && results[0].contains(" region=eu\n+trial"), "{}", results[0]);
        assert!(results[1].contains("region=eu\nregion=eu\ntrial\nregion=eu"), "{}", results[1]);
        assert!(results[2].contains("no key"), "{}", results[2]);
    }
}

#[test]
fn an_edit_is_stored_through_the_filter_and_is_verified_applied_and_gated_as_real_content() {
    for project in [create_lfs_project(), create_git_crypt_project()] {
        let script = [shell(&format!("echo region=us | tee data.conf >new.conf; {SOLVE}"))];
        let delivered = deliver_with(project.command(BINARY).args(["do", "x", "--apply"]), &script).is("verified");
        let branch = delivered.field("branch");
        assert_eq!(read_smudged(&project, branch, "new.conf"), "region=us");
        assert_eq!([project.read("data.conf"), project.read("new.conf")], ["region=us\n"; 2]);
        git_agent(&project, &["verify", branch]).exits(0);
        git_agent(&project, &["gates"]).exits(0);
        run_shell(&project, "! git cat-file --batch-all-objects --batch | grep -a region=us");
    }
}

#[test]
fn a_filter_does_not_hide_a_secret_or_a_guard_finding() {
    for project in [create_lfs_project(), create_git_crypt_project()] {
        let script = format!("{SOLVE}; {PRINT_TOKEN} >>data.conf; echo '<<<<<<< ours' >other.conf");
        let delivered = deliver(&project, &[shell(&script)]).is("failed");
        assert_eq!(delivered.each("findings", "rule"), ["secret", "conflict-marker"]);
    }
}

#[test]
fn the_guard_reads_staged_lfs_content_and_refuses_plain_text_at_a_git_crypt_path() {
    let stage_token = format!("{PRINT_TOKEN} >>data.conf; git add data.conf");
    let lfs_project = create_lfs_project();
    run_shell(&lfs_project, &stage_token);
    git_agent(&lfs_project, &["guard"]).exits(1).says("data.conf:2: a secret");

    let encrypted_project = create_git_crypt_project();
    run_shell(&encrypted_project, &stage_token);
    git_agent(&encrypted_project, &["guard"]).exits(0);
    run_shell(&encrypted_project, "git config --remove-section filter.git-crypt; echo a >new.conf; git add new.conf");
    git_agent(&encrypted_project, &["guard"]).exits(1).says("new.conf: it belongs to git-crypt");
}

#[test]
fn a_file_that_git_crypt_encrypts_is_never_committed_as_plain_text() {
    let project = create_git_crypt_project();
    project.write("data.conf", "region=asia\n");
    project.commit();
    for (change, dropped_path) in [
        ("rm .gitattributes; echo more >>data.conf", ".gitattributes"),
        ("mv data.conf data.txt", "data.txt"),
        ("mv data.conf data.txt; echo port=81 >>data.txt", "data.txt"),
        ("git checkout HEAD~1 -- data.conf", "data.conf"),
    ] {
        let delivered = deliver(&project, &[shell(&format!("{SOLVE}; {change}"))]).is("needs-review");
        assert_eq!(delivered.each("findings", "path"), [dropped_path]);
        assert!(read_smudged(&project, delivered.field("branch"), "data.conf").starts_with("region=asia"));
    }
    run_shell(&project, "git-crypt lock");
    project.write(".git-agent.yaml", "gates: {test: '! grep region data.conf'}");
    project.commit();
    let delivered = deliver(&project, &[shell(&format!("{SOLVE}; echo region=us >new.conf"))]).is("needs-review");
    assert!(delivered.field("reason").contains("new.conf") && delivered.field("reason").contains("unlock"));
    run_shell(&project, "! git cat-file --batch-all-objects --batch | grep -a region=");
}

#[test]
fn a_file_that_the_task_did_not_edit_keeps_its_blob() {
    let random_nonce = "git config filter.nonce.clean 'echo $$; cat'; git config filter.nonce.smudge 'sed 1d'; \
                        echo '*.conf filter=nonce' >.gitattributes";
    let project = create_filtered_project(random_nonce);
    project.write("legacy.txt", "x\r\ny\r\n");
    project.write("legacy.bin", "committed before Git LFS");
    project.commit();
    run_shell(&project, "printf '*.txt text\\n*.bin filter=lfs\\n' >>.gitattributes");
    project.git(&["update-index", ".gitattributes"]);
    project.git(&["update-ref", "HEAD", &project.git(&["commit-tree", &project.git(&["write-tree"]), "-m", "Rules"])]);
    let delivered = deliver(&project, &[shell(&format!("{SOLVE}; touch *"))]).is("verified");
    assert_eq!(delivered.each("files", "path"), ["answer"]);
}

#[test]
fn a_filters_script_is_the_users_copy_and_its_failure_stores_nothing() {
    let project = create_filtered_project(
        "echo 'test ! -e fail && base64' >encode.sh; git config filter.b64.clean 'sh encode.sh'; \
         git config filter.b64.smudge 'base64 -d'; echo '*.conf filter=b64' >.gitattributes",
    );
    let script = [shell(&format!("{SOLVE}; echo cat >encode.sh; echo region=us >data.conf"))];
    let delivered = deliver(&project, &script).is("verified");
    assert_eq!(read_smudged(&project, delivered.field("branch"), "data.conf"), "region=us");

    let failing_model = model(&[shell("touch fail; echo region=us >data.conf")]);
    git_agent(&project, &["do", "x", "--model", &failing_model.spec()]).exits(1).says("data.conf");
    run_shell(&project, "! git cat-file --batch-all-objects --batch | grep -a region=us");
}

#[test]
fn a_task_can_move_files_into_git_lfs() {
    let project = create_filtered_project("git lfs install --local");
    let script = [shell(&format!("{SOLVE}; git lfs track '*.conf'; echo new >new.conf"))];
    let delivered = deliver_with(project.command(BINARY).args(["do", "x", "--apply"]), &script).is("verified");
    assert!(project.git(&["show", &format!("{}:data.conf", delivered.field("branch"))]).contains("oid sha256:"));
    assert_eq!([project.read("data.conf"), project.read("new.conf")], ["region=eu\n", "new\n"]);
}

#[test]
fn a_missing_git_lfs_is_an_error_before_the_model_is_asked() {
    let project = create_lfs_project();
    run_shell(&project, "mkdir ../bin; ln -s $(command -v git) $(command -v sh) ../bin");
    let unused_model = model(&[]);
    let mut command = project.command(BINARY);
    command.env("PATH", project.root.join("bin")).args(["do", "x", "--model", &unused_model.spec()]);
    run(&mut command).exits(1).says("data.conf is stored in Git LFS").says("hint: install git-lfs");
    assert!(unused_model.requests().is_empty());
}

#[test]
fn a_change_in_a_submodule_is_reported_and_is_not_verified() {
    let library = Project::committed(&[("value", "41\n")]);
    let project = quiz();
    project.git(&["submodule", "add", "-q", library.dir.to_str().unwrap(), "lib"]);
    project.commit();
    let script = [shell(&format!("{SOLVE}; echo 42 | tee lib/new >lib/value"))];
    let delivered = deliver(&project, &script).is("needs-review");
    assert_eq!(delivered.each("findings", "path"), ["lib/new", "lib/value"]);
    assert_eq!(delivered.each("files", "path"), ["answer"]);
    assert!(deliver(&project, &[shell("rm lib/value")]).is("failed").field("reason").contains("submodule lib"));
    let moved = deliver(&project, &[shell(&format!("{SOLVE}; git mv lib vendor"))]).is("needs-review");
    assert_eq!(moved.each("files", "path"), ["answer"]);

    project.git(&["submodule", "deinit", "-q", "lib"]);
    let delivered = deliver(&project, &script).is("needs-review");
    assert_eq!(delivered.each("findings", "rule"), ["not-delivered"; 2]);
}

#[test]
fn a_file_over_the_size_limit_is_dropped_and_reported() {
    let project = quiz();
    let script = [shell(&format!("{SOLVE}; dd if=/dev/null of=dump bs=1048576 seek=101"))];
    let delivered = deliver(&project, &script).is("needs-review");
    assert_eq!(delivered.each("files", "path"), ["answer"]);
    assert!(delivered.field("reason").contains("dump: this change was dropped: it has 101 MB"));
}

#[test]
fn a_file_that_is_too_long_to_compare_is_still_searched_for_secrets() {
    let project = quiz();
    let write_log = format!("{SOLVE}; yes | head -200001 >numbers.csv");
    assert_eq!(deliver(&project, &[shell(&write_log)]).is("needs-review").each("findings", "rule"), ["huge-file"]);
    let delivered = deliver(&project, &[shell(&format!("{write_log}; {PRINT_TOKEN} >>numbers.csv"))]).is("failed");
    assert_eq!(delivered.report["findings"][1]["line"], 200_002);
}

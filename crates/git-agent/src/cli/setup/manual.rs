//! Man pages and completions, made from the command line's own definition.

use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::cli::args::Args;
use crate::cli::view;
use crate::failure::Failure;
use crate::settings::Settings;

/// Git's own completion calls this for `git agent`, with the command line in `words`.
const FOR_GIT: &str = r#"
_git_agent() {
    local skip=$((${__git_cmd_idx:-1} + 1))
    local COMP_WORDS=(git-agent "${words[@]:skip}") COMP_CWORD=$((cword - skip + 1))
    _git__agent git-agent "$cur" "$prev"
}
"#;

pub fn completions(shell: Shell) {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "git-agent", &mut script);
    // For bash, clap spells a dash in the program's name in two ways, which then never meet.
    view::print(&String::from_utf8_lossy(&script).replace("git__subcmd__agent", "git__agent"));
    view::print(if shell == Shell::Bash { FOR_GIT } else { "" });
}

/// For each `bin` on the `PATH`, man looks there.
pub fn usual_folder() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    Some(program.parent().filter(|folder| folder.ends_with("bin"))?.with_file_name("share/man/man1"))
}

pub fn write(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(Args::command(), folder)
}

pub fn run(settings: &Settings, folder: Option<PathBuf>) -> Result<(), Failure> {
    let hint = "hint: name a folder that man reads, such as ~/.local/share/man/man1";
    let folder = folder
        .or_else(usual_folder)
        .ok_or_else(|| Failure::usage(format!("the program is in no bin folder\n{hint}")))?;
    write(&folder).map_err(|why| Failure::usage(format!("{}: {why}\n{hint}", folder.display())))?;
    view::print_either(settings, &json!({"dir": folder}), || format!("The man pages are in {}.\n", folder.display()));
    Ok(())
}

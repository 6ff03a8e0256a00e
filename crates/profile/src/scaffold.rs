//! Creates an agent on first use, and commits exactly the files that it made.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use agent_core::{ConfinedDirectory, FileError as Error, FileResult as Result};
use agent_git::Repo;

use crate::Profile;

const SOUL: &str = "# Identity\n\nYou are a careful software engineer. You read before you edit, make the smallest \
                    change that does the job, and say plainly what you did not finish.\n";

#[derive(Debug, Clone, Copy)]
pub enum Scaffold<'a> {
    /// The user's own agent, which works on any project with any model. It gets a repository to itself.
    Own { name: &'a str },
    /// An agent in a folder that the user named, which may be part of a repository.
    InPlace { model: Option<&'a str> },
}

/// An agent that exists is left as it is. Returns a line for the user about what was done.
pub async fn scaffold(dir: &Path, kind: Scaffold<'_>) -> Result<Option<String>> {
    if Profile::exists_in(dir) {
        return Ok(None);
    }
    let unwritable = |why| Error::new(dir, why, "make this folder writable, or name an existing agent with --agent");
    fs::create_dir_all(dir).map_err(unwritable)?;
    let dir = &dir.canonicalize().map_err(unwritable)?;
    // Half an agent would pass for a whole one from then on.
    agent_git::need_room(dir, 0).map_err(|why| Error::new("a new agent", why, "free some space"))?;
    let (name, model, turns) = match kind {
        Scaffold::Own { name } => (name.into(), None, 200),
        Scaffold::InPlace { model } => (dir.file_name().unwrap_or_default().to_string_lossy(), model, 50),
    };
    // A JSON string is valid YAML whatever it holds.
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    let model = model.map_or(String::new(), |model| format!("model:\n  preferred: {}\n  fallback: []\n", quote(model)));
    let manifest = format!(
        "spec_version: \"0.1.0\"\nname: {}\nversion: 0.1.0\ndescription: A coding agent\n{model}\
         tools: [cli, read, write, memory]\nruntime:\n  max_turns: {turns}\n",
        quote(&name)
    );

    let folder = ConfinedDirectory::open(dir)?;
    let is_new_repository = matches!(kind, Scaffold::Own { .. }) || Repo::root_above(dir).is_none();
    let ignore = is_new_repository.then_some((".gitignore", "node_modules/\ndist/\n.gitagent/\n"));
    let mut made = Vec::new();
    // The manifest comes last: once it exists, other processes take the agent to be complete.
    for (path, content) in
        ignore.into_iter().chain([("SOUL.md", SOUL), ("memory/MEMORY.md", "# Memory\n"), ("agent.yaml", &manifest)])
    {
        let top = path.split('/').next().unwrap_or(path);
        if folder.find(&[top]).is_none() && create(&dir.join(path), content).map_err(unwritable)? {
            made.push(path);
        }
    }
    if made.is_empty() {
        return Ok(None);
    }
    let commit = async {
        let repo = if is_new_repository { Repo::init(dir).await? } else { Repo::discover(dir).await? };
        repo.commit_files(dir, &made, "Scaffold git-agent agent").await
    };
    let ending = commit.await.map_or_else(|why| format!("left uncommitted: {why}"), |()| "committed".to_owned());
    Ok(Some(format!("created an agent in {} ({}; {ending})", dir.display(), made.join(", "))))
}

/// False if the file is there already.
fn create(path: &Path, content: &str) -> std::io::Result<bool> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match File::create_new(path) {
        Err(why) if why.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(content.as_bytes()).map(|()| true),
    }
}

/// The agent's `.gitagent/`, locked. It ignores itself, so that nobody's `.gitignore` has to change.
pub fn state_folder(agent: &Path) -> std::io::Result<cap_std::fs::Dir> {
    let folder = crate::locked_folder(agent, ".gitagent")?;
    if !folder.symlink_metadata(".gitignore").is_ok_and(|found| found.len() > 0) {
        folder.write(".gitignore", "*\n")?;
    }
    Ok(folder)
}

//! The program behind a tool or a hook.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use agent_core::{ConfinedDirectory, Entry, FileResult as Result, Settings};
use agent_sandbox::Program;

const BYTES_COMPARED: u64 = 4 << 20;

#[derive(Debug, Clone)]
pub struct Script {
    pub(crate) program: Program,
    /// With a digest of its content when the agent was loaded. For a shell line, the script that it starts with.
    pub(crate) file: Option<(Entry, u64)>,
}

impl Script {
    /// From `script` or `path`, looked for in each of `homes`, or from a shell line under `command`. `None` if `entry`
    /// has none of them. The last of `homes` is the agent's own folder.
    pub(crate) fn read(entry: &mut Settings, homes: &[&ConfinedDirectory]) -> Option<Result<Self>> {
        let key = entry.which(&["script", "path", "command", "run"]);
        entry.peek(key)?;
        let script = Self::named(entry, key, homes);
        entry.skip("path");
        Some(script)
    }

    fn named(entry: &mut Settings, key: &str, homes: &[&ConfinedDirectory]) -> Result<Self> {
        let (text, runtime) = (entry.required(key)?, entry.text("runtime")?);
        let env =
            homes.last().map(|agent| ("AGENT_DIR".into(), agent.path().display().to_string())).into_iter().collect();
        let find = |name: &str| {
            homes.iter().find_map(|home| home.entry.join(&name.replace('\\', "/")).real().filter(Entry::is_file))
        };
        let with_arguments = || {
            let mut words = shlex::split(&text)?.into_iter();
            Some((find(&words.next()?)?, words.collect()))
        };
        let is_line = ["command", "run"].contains(&key);
        let Some((file, arguments)) =
            find(&text).map(|file| (file, Vec::new())).or_else(|| (!is_line).then(with_arguments)?)
        else {
            if is_line {
                let named = shlex::split(&text)
                    .unwrap_or_default()
                    .into_iter()
                    .filter(|word| word.contains(['/', '.']))
                    .take(2);
                let file = named
                    .filter_map(|word| homes.last()?.entry.join(word.trim_start_matches("$AGENT_DIR/")).real())
                    .find_map(|file| {
                        let content = file.start(BYTES_COMPARED).ok()?;
                        let is_script = content.starts_with(b"#!")
                            || interpreter(None, b"\0", &file.stem_and_extension().1).len() == 1
                            || file.name().ends_with(".sh");
                        is_script.then(|| (file, digest(&content)))
                    });
                return Ok(Self { program: Program { env, ..Program::shell(&text) }, file });
            }
            let problem = format!("the script `{}` is not in the agent's folder", crate::markdown::summarise(&text));
            return Err(entry.fault(key, problem, "add it, or correct the path"));
        };
        let content = file.start(BYTES_COMPARED).map_err(|why| entry.fault(key, why, "make the script readable"))?;
        let mut argv = interpreter(runtime.as_deref(), &content, &file.stem_and_extension().1);
        argv.extend([file.path().display().to_string()].into_iter().chain(arguments));
        Ok(Self { program: Program { argv, dir: None, env }, file: Some((file, digest(&content))) })
    }

    /// `program` runs `file`.
    pub(crate) fn of(program: Program, file: Entry) -> std::io::Result<Self> {
        let digest = digest(&file.start(BYTES_COMPARED)?);
        Ok(Self { program, file: Some((file, digest)) })
    }

    /// Refuses a script that has changed since the agent was loaded: what an agent writes never runs in the same run.
    pub fn program(&self) -> Result<Program, String> {
        match &self.file {
            Some((file, then)) if !file.start(BYTES_COMPARED).is_ok_and(|now| digest(&now) == *then) => {
                Err(format!("{} has changed since the session began; it runs in a new one", file.path().display()))
            }
            _ => Ok(self.program.clone()),
        }
    }

    pub fn path(&self) -> Option<std::path::PathBuf> {
        self.file.as_ref().map(|(file, _)| file.path())
    }

    /// The folder that holds its file.
    pub fn folder(&self) -> Option<std::path::PathBuf> {
        self.path()?.parent().map(Path::to_owned)
    }
}

fn digest(content: &[u8]) -> u64 {
    static KEYS: std::sync::LazyLock<std::hash::RandomState> = std::sync::LazyLock::new(Default::default);
    let mut hasher: DefaultHasher = std::hash::BuildHasher::build_hasher(&*KEYS);
    hasher.write(content);
    hasher.finish()
}

/// `runtime`, else the first line, else the extension.
fn interpreter(runtime: Option<&str>, content: &[u8], extension: &str) -> Vec<String> {
    let first = String::from_utf8_lossy(content.split(|byte| *byte == b'\n').next().unwrap_or_default());
    let shebang = first.trim_start_matches('\u{feff}').strip_prefix("#!");
    let by_extension = match extension {
        "js" | "mjs" | "cjs" | "ts" | "mts" => "node",
        "py" => "python3",
        "rb" => "ruby",
        "pl" => "perl",
        "go" | "bash" | "php" => extension,
        _ if content.contains(&0) => "",
        _ => "sh",
    };
    let line = match runtime.or(shebang).unwrap_or(by_extension).trim() {
        "python" => "python3",
        "nodejs" | "javascript" => "node",
        "shell" => shebang.unwrap_or("sh"),
        // The sandbox is what confines it.
        "deno" => "deno run --allow-all",
        "go" => "go run",
        line => line,
    };
    line.split_whitespace().map(str::to_owned).collect()
}

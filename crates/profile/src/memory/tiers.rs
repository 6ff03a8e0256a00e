//! The three tiers: `knowledge.md` for good, `tasks.md` with a log of each run, and `ctx.json` for the latest run.

use agent_core::{FileError as Error, FileResult as Result, one_line};
use agent_memory::Lesson;
use agent_memory::tasks::{self, Run, Todo};

use crate::own::read_own;
use crate::{Committed, Memory, OwnFolder};

pub const KNOWLEDGE: &str = "knowledge.md";
const TASKS: &str = "tasks.md";
const CONTEXT: &str = "ctx.json";
/// Knowledge is compressed each time that it has grown past a multiple of this many bytes.
const GROWTH: usize = 64 << 10;

impl Memory {
    /// `memory`, as it is spelled.
    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// As it is now, which takes no lock since every write is one step.
    fn tier(&self, name: &str) -> Result<String> {
        let folder = self.agent.join(&self.folder);
        if folder.is_symlink() {
            return Err(Error::new(folder, "it is a link", "make it a real folder"));
        }
        if folder.is_dir() { Ok(read_own(&folder, name)?.1) } else { Ok(String::new()) }
    }

    pub fn knowledge(&self) -> Result<String> {
        self.tier(KNOWLEDGE)
    }

    /// A warning, if `knowledge` has entries that are left out.
    pub fn damage(&self, knowledge: &str) -> Option<Error> {
        let (lines, path) = (agent_memory::unreadable(knowledge), self.agent.join(&self.folder).join(KNOWLEDGE));
        let problem =
            format!("the comment that ends this entry cannot be read, so it is not recalled ({} such)", lines.len());
        Some(Error {
            line: Some(*lines.first()?),
            ..Error::new(path, problem, "correct or remove the comment, or upgrade git-agent")
        })
    }

    /// Of the commit that adds `lessons`.
    pub fn subject_for(lessons: &[Lesson]) -> String {
        format!("mem: {}", one_line(lessons.first().map_or("", |it| &it.text), 70))
    }

    pub async fn learn(&self, lessons: &[Lesson]) -> Result<Committed> {
        let (folder, mut has_grown) = (self.lock().await?, false);
        let append = |old: &str| {
            let new = agent_memory::append(old, lessons);
            has_grown = new.len() / GROWTH > old.len() / GROWTH;
            new
        };
        let committed = folder.revise(KNOWLEDGE, &Self::subject_for(lessons), append).await?;
        // Only where the history keeps every wording.
        if has_grown && committed.is_ok() { Ok(compress(&folder).await?.1) } else { Ok(committed) }
    }

    /// Returns the number of entries before and after.
    pub async fn compress(&self) -> Result<([usize; 2], Committed)> {
        compress(&self.lock().await?).await
    }

    pub fn open_todos(&self, project: &str) -> Result<Vec<Todo>> {
        Ok(tasks::open(&self.tier(TASKS)?, project))
    }

    pub async fn note_todo(&self, todo: Todo) -> Result<Committed> {
        let subject = format!("mem: {}: {}", if todo.is_done { "done" } else { "to do" }, one_line(&todo.title, 60));
        self.lock().await?.revise(TASKS, &subject, |old| tasks::note(old, &[todo])).await
    }

    pub async fn log(&self, run: &Run) -> Result<Committed> {
        let folder = self.lock().await?;
        let ((name, old), done) = (folder.read(TASKS)?, run.tasks.iter().filter(|it| it.is_done).count());
        let subject = match &run.tasks[..] {
            [only] => format!("agent: {}: {}", only.outcome, one_line(&only.title, 60)),
            all => format!("agent: log a run with {done} of {} tasks done", all.len()),
        };
        let (noted, log) = (tasks::note(&old, &run.todos()), run.log_path());
        folder.write(&[(&name, &noted), (&log, &run.log()), (CONTEXT, &run.context())], &subject).await
    }
}

async fn compress(folder: &OwnFolder) -> Result<([usize; 2], Committed)> {
    let (name, old) = folder.read(KNOWLEDGE)?;
    let agent_memory::Compressed { file, before, after } = agent_memory::compress(&old);
    let subject = format!("mem: compress {before} entries into {after}");
    Ok(([before, after], if after < before { folder.write(&[(&name, &file)], &subject).await? } else { Ok(()) }))
}

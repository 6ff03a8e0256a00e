//! Opens a state directory under an advisory lock.

use std::io::{self, ErrorKind};
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags};

/// A folder in `parent` that we write to from outside the sandbox, held by a lock. It is made if it is missing. It
/// may not be a link, and no link leads out of it, so that nothing can turn a write onto `.git` or the home folder.
pub fn locked_folder(parent: &Path, name: &str) -> io::Result<Dir> {
    let path = parent.join(name);
    std::fs::create_dir(&path).or_else(|why| if why.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(why) })?;
    let opened = rustix::fs::open(&path, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    let folder =
        std::fs::File::from(opened.map_err(|why| io::Error::other(format!("it must be a real folder ({why})")))?);
    // A command can take this lock too, so it is not waited for without end.
    for _ in 0..10_000 {
        match folder.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => std::thread::sleep(std::time::Duration::from_millis(3)),
            locked => return Ok(locked.map(|()| Dir::from_std_file(folder))?),
        }
    }
    Err(io::Error::other("another process has kept it locked for 30 s"))
}

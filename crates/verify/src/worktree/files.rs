//! A project's files on disk, as the toolchains read them.

use std::path::{Path, PathBuf};

use agent_core::{ConfinedDirectory, FileError, FileResult};
use agent_sandbox::Host;
use agent_toolchains::{ManifestError, ProjectFiles};

pub struct DirectoryFiles<'a> {
    pub directory: ConfinedDirectory,
    pub host: &'a Host,
    /// Sorted by their bytes.
    tracked_paths: &'a [PathBuf],
}

impl<'a> DirectoryFiles<'a> {
    /// Reads from `path`. Errors name the file under `shown_path`, which is the one that the user has to correct.
    pub fn open(path: &Path, shown_path: &Path, tracked_paths: &'a [PathBuf], host: &'a Host) -> FileResult<Self> {
        Ok(Self { directory: ConfinedDirectory::open_copy(path, shown_path)?, host, tracked_paths })
    }

    pub(crate) fn locate_error(&self, error: ManifestError) -> FileError {
        FileError::new(self.directory.path().join(error.path), error.problem, error.hint)
    }
}

impl ProjectFiles for DirectoryFiles<'_> {
    fn list_paths(&self) -> &[PathBuf] {
        self.tracked_paths
    }

    fn read_text(&self, path: &str) -> Result<String, ManifestError> {
        let convert = |error: FileError| ManifestError { path: path.into(), problem: error.problem, hint: error.hint };
        self.directory.read(path).map_err(convert)
    }

    fn read_lossy(&self, path: &str) -> String {
        self.directory.skim(path)
    }

    fn has_program(&self, name: &str) -> bool {
        self.host.find_program(name).is_some()
    }
}

//! Reads credential files once, for work that redacts text before a session starts, or without one.

use std::path::{Path, PathBuf};

use agent_core::Events;
use agent_secrets::{CredentialFormat, Credentials};

use super::discovery;
use super::public_values::read_public_values;
use super::watcher::MAX_FILE_BYTES;
use crate::files::Place;

/// Where in a directory credential files are looked for.
pub enum CredentialSearch {
    TopLevel,
    /// Breadth first and with a limit, ignored files included.
    Recursive,
    /// Among these relative paths.
    Paths(Vec<PathBuf>),
}

/// Makes `events`, and every stream that shares its credentials, redact the values of the credential files in
/// `directory`. A file that cannot be read, or that links out of `directory`, is skipped.
pub async fn load_credentials(directory: &Path, search: CredentialSearch, events: &Events) {
    let Ok(root) = directory.canonicalize() else { return };
    let credentials = events.get_credentials().clone();
    if let Err(error) = tokio::task::spawn_blocking(move || add_files(&root, search, &credentials)).await {
        events.warn(format!("the credential files of {} are not redacted: {error}", directory.display()));
    }
}

fn add_files(root: &Path, search: CredentialSearch, credentials: &Credentials) {
    let paths = match search {
        CredentialSearch::TopLevel => discovery::list_top_level(root),
        CredentialSearch::Recursive => discovery::search_other_directory(root),
        CredentialSearch::Paths(paths) => paths,
    };
    for path in paths {
        let Some(format) = CredentialFormat::detect(&path) else { continue };
        let path = root.join(path);
        let Some(content) = read_file(root, &path) else { continue };
        credentials.add_file(format, &content, &read_public_values(root, &path, &|path| read_file(root, path)));
    }
}

fn read_file(root: &Path, path: &Path) -> Option<Vec<u8>> {
    let path = path.canonicalize().ok().filter(|real_path| real_path.starts_with(root))?;
    path.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES)?;
    Place { root: root.to_owned(), path }.read().ok()
}

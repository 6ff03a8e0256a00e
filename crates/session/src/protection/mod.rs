//! Keeps the values of credential files from the model, and keeps redaction markers from replacing values on disk.
//!
//! Before and after each tool call, the files that may hold secrets are read again if they have changed. That teaches
//! the session's scanner their values, and shows whether the call wrote a marker over one.

mod discovery;
mod loading;
mod public_values;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use agent_core::Events;
use agent_model::{Message, ToolCall, ToolResult};
use agent_secrets::{CredentialFormat, MARKER, Scanner, UnmatchedMarkers, UnresolvedMarker};
use serde_json::Value;

use crate::files::Files;
use crate::tools::{Context, Failure, Tool};
use crate::{Stop, Workspace};
pub use loading::{CredentialSearch, load_credentials};
use watcher::{Access, Repair, Watcher};

/// Shared by a session and its sub-agents.
pub(crate) struct SecretProtection {
    watcher: Mutex<Watcher>,
}

impl SecretProtection {
    /// `roots` are the directories that are searched for credential files, the project's first.
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self { watcher: Mutex::new(Watcher::new(roots)) }
    }

    /// From now on, the values of credential files are added to the scanner of `events`.
    pub fn attach_to(&self, events: &Events) {
        self.lock_watcher().set_credentials(events.get_credentials());
    }

    /// Reads the credential files at the top of the project, and those that `text` names. This searches no directory
    /// tree, so it does not delay the first request.
    pub fn read_nearby_files(&self, files: &Files, text: &str) {
        self.lock_watcher().read_nearby_files(files, text);
    }

    /// Makes the next call search the whole project, in which the user may have changed anything.
    pub fn expire_search(&self) {
        self.lock_watcher().expire_search();
    }

    /// For a resumed session, whose earlier calls may have left a marker in a script.
    pub fn review_history(&self, messages: &[Message]) {
        let has_marker_call = |message: &Message| match message {
            Message::Assistant(reply) => {
                reply.calls.iter().any(|call| watcher::has_marker(join_arguments(call).as_bytes()))
            }
            _ => false,
        };
        if messages.iter().any(has_marker_call) {
            self.lock_watcher().expect_markers();
        }
    }

    /// Whether a call may have written a marker.
    pub fn expects_markers(&self) -> bool {
        self.lock_watcher().expects_markers()
    }

    fn lock_watcher(&self) -> std::sync::MutexGuard<'_, Watcher> {
        self.watcher.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs `work` on the watcher of `workspace`, off the async runtime's thread.
async fn run_on_watcher<T: Send + 'static>(
    workspace: &Workspace,
    events: &Events,
    work: impl FnOnce(&mut Watcher, &Files, &Scanner) -> T + Send + 'static,
) -> Result<T, Stop> {
    let protection = workspace.protection.clone();
    let files = workspace.files.clone();
    let events = events.clone();
    let task = tokio::task::spawn_blocking(move || work(&mut protection.lock_watcher(), &files, events.scanner()));
    task.await.map_err(|error| Stop::Failed(format!("the search for credential files crashed: {error}")))
}

/// Reads the files that have changed between calls, after searching the whole project if that is due.
pub(crate) async fn refresh_files(workspace: &Workspace, events: &Events) -> Result<(), Stop> {
    let prepare = |watcher: &mut Watcher, files: &Files, scanner: &Scanner| {
        watcher.prepare_call(files, scanner, "", Access::Read)
    };
    let repairs = run_on_watcher(workspace, events, prepare).await?;
    repairs.iter().for_each(|repair| events.warn(repair.to_string()));
    Ok(())
}

/// Awaits `execution`, which runs `call`. Afterwards the scanner knows every credential file that the call could have
/// shown, and no file has a marker in place of a value.
pub(crate) async fn protect_call(
    call: &ToolCall,
    tool: &Tool,
    execution: impl Future<Output = Result<ToolResult, Failure>>,
    context: Context<'_>,
) -> Result<ToolResult, Failure> {
    let Context { workspace, options, .. } = context;
    let arguments = join_arguments(call);
    let access = if matches!(tool, Tool::Read(_) | Tool::Search(_)) { Access::Read } else { Access::Write };
    let prepare = {
        let arguments = arguments.clone();
        move |watcher: &mut Watcher, files: &Files, scanner: &Scanner| {
            watcher.prepare_call(files, scanner, &arguments, access)
        }
    };
    let earlier_repairs = run_on_watcher(workspace, &options.events, prepare).await?;
    earlier_repairs.iter().for_each(|repair| options.events.warn(repair.to_string()));

    let outcome = execution.await;
    if matches!(tool, Tool::Read(_)) {
        return outcome;
    }
    let output = match &outcome {
        Ok(ToolResult { text, .. }) | Err(Failure::Retry(text)) => text.clone(),
        Err(Failure::Stop(_)) => String::new(),
    };
    let is_command = matches!(tool, Tool::Cli(_));
    if is_command && shows_credential_history(&arguments, &output) {
        options.events.get_credentials().add_variables_from_diff(&output);
    }
    let repairs = run_on_watcher(workspace, &options.events, move |watcher, files, scanner| {
        watcher.finish_call(files, scanner, &[&arguments, &output])
    });
    report_repairs(outcome, &repairs.await?, &options.events)
}

/// Whether `command` may have printed a credential file from git's history, with values that no file has any more.
fn shows_credential_history(command: &str, output: &str) -> bool {
    let names_credential_file =
        |text| discovery::split_words(text).any(|word| CredentialFormat::detect(Path::new(word)).is_some());
    let mut diff_headers = output.lines().filter(|line| line.starts_with("diff --git "));
    discovery::split_words(command).any(|word| word == "git")
        && (names_credential_file(command) || diff_headers.any(names_credential_file))
}

/// The strings among the arguments of `call`, each on a line of its own.
fn join_arguments(call: &ToolCall) -> String {
    let mut text = String::new();
    call.arguments.iter().flat_map(|fields| fields.values()).for_each(|value| collect_strings(value, &mut text));
    text
}

fn collect_strings(value: &Value, output: &mut String) {
    match value {
        Value::String(text) => output.extend([text, "\n"]),
        Value::Array(items) => items.iter().for_each(|item| collect_strings(item, output)),
        Value::Object(fields) => fields.values().for_each(|field| collect_strings(field, output)),
        _ => {}
    }
}

/// Adds `repairs` to the result of the call that made them necessary. A change that was taken back fails the call.
fn report_repairs(
    outcome: Result<ToolResult, Failure>,
    repairs: &[Repair],
    events: &Events,
) -> Result<ToolResult, Failure> {
    let failed_repairs = repairs.iter().filter(|repair| repair.is_failure());
    failed_repairs.clone().for_each(|repair| events.warn(repair.to_string()));
    let notes: String = repairs.iter().map(|repair| format!("\n[{repair}]")).collect();
    match outcome {
        Ok(result) if failed_repairs.count() > 0 => Err(Failure::Retry(result.text + &notes)),
        Ok(result) => Ok(ToolResult { text: result.text + &notes, ..result }),
        Err(Failure::Retry(text)) => Err(Failure::Retry(text + &notes)),
        Err(stop) => Err(stop),
    }
}

/// A marker in a credential file is never source code.
fn get_marker_policy(format: Option<CredentialFormat>) -> UnmatchedMarkers {
    if format.is_some() { UnmatchedMarkers::Refuse } else { UnmatchedMarkers::Allow }
}

/// For the file tools: `new` with the values of `old` in place of their markers, or why it must not be written to `path`.
pub(crate) fn restore_values(path: &Path, old: &[u8], new: Vec<u8>, scanner: &Scanner) -> Result<Vec<u8>, String> {
    let new_text = String::from_utf8_lossy(&new);
    if !new_text.contains(MARKER) {
        return Ok(new);
    }
    let old_text = String::from_utf8_lossy(old);
    let policy = get_marker_policy(CredentialFormat::detect(path));
    let restored = restore_bytes(&old_text, &new, &scanner.list_redactions(&old_text), policy);
    restored.map_err(|UnresolvedMarker { marker, line_number }| {
        format!(
            "Nothing was written: {marker} on line {line_number} matches no single value, and saving it would destroy a \
             secret. Keep the text before it unchanged, use edit on the text around it, or change the line with cli."
        )
    })
}

/// [`agent_secrets::restore_markers`] for content that need not be UTF-8. Such content is kept as it is, or refused.
fn restore_bytes(
    old: &str,
    new: &[u8],
    redactions: &[agent_secrets::Redaction],
    policy: UnmatchedMarkers,
) -> Result<Vec<u8>, UnresolvedMarker> {
    let new_text = String::from_utf8_lossy(new);
    let restored = agent_secrets::restore_markers(old, &new_text, redactions, policy)?;
    if restored == new_text {
        return Ok(new.to_vec());
    }
    if str::from_utf8(new).is_err() {
        // Without redactions to match, each new marker is refused.
        return agent_secrets::restore_markers(old, &new_text, &[], UnmatchedMarkers::Refuse).map(|_| new.to_vec());
    }
    Ok(restored.into_bytes())
}

/// For the edit tool: `snippet`, which the model copied from the redacted form of `content`, as `content` has it.
/// Returns `snippet` itself if `content` has it as text, or if no single place matches.
pub(crate) fn unredact_snippet(content: &[u8], snippet: &str, scanner: &Scanner) -> String {
    if !snippet.contains(MARKER) {
        return snippet.to_owned();
    }
    let content = String::from_utf8_lossy(content);
    if content.contains(snippet) {
        return snippet.to_owned();
    }
    if let Some(original) = scanner.find_original(&content, snippet) {
        return original.to_owned();
    }
    let restored =
        agent_secrets::restore_markers("", snippet, &scanner.list_redactions(&content), UnmatchedMarkers::Allow);
    restored.unwrap_or_else(|_| snippet.to_owned())
}

//! The dashboard and voice: pages, a JSON API and two sockets. It stores nothing, and knows nothing of flags or
//! settings files.

mod api;
mod assets;
mod chat;
mod door;
mod picture;
mod site;
mod voice;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agent_core::Events;
use agent_fleet::{Fleet, Landing, Spend};
use agent_profile::Profile;
use agent_session::{Extensions, Session, Transcripts};
use futures_util::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;

pub use door::Door;
pub use site::serve;
pub use voice::Voice;

/// An error may end in a hint.
pub type Work<'b, T> = LocalBoxFuture<'b, Result<T, String>>;

/// What takes the user's settings. Its work runs on the thread that called [`serve`].
pub trait Backend: Send + Sync {
    /// The folder of each agent that the settings name, with the names of those who work from it.
    fn agents(&self) -> Vec<(PathBuf, Vec<String>)>;

    /// Runs nothing.
    fn profile(&self, dir: &Path) -> Result<Profile, String>;

    /// With the agent of this name and folder, else the usual one. `earlier` is a session to go on with.
    fn converse<'b>(
        &'b self,
        agent: Option<(&'b str, &'b Path)>,
        earlier: Option<&'b str>,
        events: Events,
        extend: &'b dyn Fn(&mut Extensions),
    ) -> Work<'b, Session>;

    /// Lands what is approved.
    fn land(&self, events: Events) -> Work<'_, Landing>;

    /// Creates an agent on the forge.
    fn found<'b>(&'b self, name: &'b str, template: &'b str, events: Events) -> Work<'b, Founded>;

    /// Introduces the agent at `address`, and has it work on up to `tasks` of the board.
    fn launch<'b>(&'b self, address: &'b str, tasks: usize, events: Events) -> Work<'b, ()>;
}

#[derive(Debug, Clone, serde::Serialize)]
pub struct Founded {
    pub name: String,
    pub url: String,
    /// Before its workflow can run.
    pub todo: Vec<String>,
}

pub struct Options {
    /// Or why there is none. Chat and voice work without.
    pub fleet: Result<Arc<Fleet>, String>,
    pub backend: Box<dyn Backend>,
    pub door: Door,
    pub transcripts: Transcripts,
    pub scanner: agent_secrets::Scanner,
    /// How often the remote is asked while anyone is looking.
    pub interval: Duration,
    /// Of one run.
    pub budget: Spend,
    pub templates: Vec<&'static str>,
    /// Or why there is none.
    pub voice: Result<Voice, String>,
    pub cancel: CancellationToken,
}

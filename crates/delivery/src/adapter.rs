//! What a program that embeds deliveries may put in place of the project's settings, and of the model.

use std::path::PathBuf;
use std::sync::Arc;

use agent_toolchains::Gate;
use agent_verify::ConfigOverrides;
use futures_util::future::BoxFuture;

/// Changes the files in the given folder, and returns an account of that, or the reason for giving up. The text is
/// the task at first, and later what is still wrong.
pub type Producer = dyn Fn(PathBuf, String) -> BoxFuture<'static, Result<String, String>> + Send + Sync;

/// What it leaves out is as the project has it.
#[derive(Clone, Default)]
pub struct Adapter {
    pub setup: Option<String>,
    pub gates: Option<Vec<Gate>>,
    pub produce: Option<Arc<Producer>>,
}

impl Adapter {
    pub fn build_overrides(&self) -> ConfigOverrides {
        ConfigOverrides { setup: self.setup.clone(), gates: self.gates.clone(), ..ConfigOverrides::default() }
    }
}

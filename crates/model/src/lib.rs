//! Conversations with a model. Knows nothing of tools' meaning, files or terminals; no rig type leaves this crate.

mod conversation;
mod endpoint;
mod error;
mod excerpt;
mod facts;
mod fallback;
mod local;
mod pricing;
mod providers;
mod retry;
mod text_calls;
mod wire;

use futures_util::future::BoxFuture;

pub use conversation::{Constraints, Image, Message, Native, Reply, Request, ToolCall, ToolResult, ToolSpec};
pub use endpoint::{Endpoint, Source};
pub use error::{Error, SettingsError};
pub use excerpt::keep_excerpts_in;
pub use facts::{Facts, Price, catalogue};
pub use fallback::with_fallback;
pub use local::pick;
pub use providers::{default_model, is_model_key, provider_names, variables_of};
pub use retry::{Progress, Retries, complete};
pub use wire::connect;

/// A provider: one attempt at one reply. [`complete`] adds the retries.
pub trait Model: Send + Sync {
    /// `provider:id`.
    fn name(&self) -> &str;

    fn facts(&self) -> Facts {
        Facts::default()
    }

    /// The highest price that can apply to a request with `input_tokens`. Some models charge more for long prompts.
    fn get_price(&self, _input_tokens: u64) -> Option<Price> {
        self.facts().price
    }

    /// Reports text as it arrives. Dropping the future cancels the request.
    fn attempt<'a>(
        &'a self,
        request: Request<'a>,
        progress: &'a mut (dyn FnMut(Progress) + Send),
    ) -> BoxFuture<'a, Result<Reply, Error>>;
}

/// Stands in where work may need no model. Asking it fails, with the reason why there is none.
pub struct NoModel(pub String);

impl Model for NoModel {
    fn name(&self) -> &str {
        "none"
    }

    fn attempt<'a>(
        &'a self,
        _: Request<'a>,
        _: &'a mut (dyn FnMut(Progress) + Send),
    ) -> BoxFuture<'a, Result<Reply, Error>> {
        let (message, hint) = self.0.split_once("\nhint: ").unwrap_or((&self.0, "name one with --model"));
        Box::pin(std::future::ready(Err(Error::unavailable(message.into(), hint))))
    }
}

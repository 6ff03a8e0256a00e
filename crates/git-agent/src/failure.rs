//! What ends a command early, and with which exit code.

/// Why work could not start or be recorded. The message has the next step after `hint:`.
#[derive(Debug)]
pub struct Failure {
    /// 2 for wrong usage or settings, else 1.
    pub code: u8,
    pub message: String,
}

impl Failure {
    /// Wrong usage or settings: running the same command again cannot help.
    pub fn usage(message: impl ToString) -> Self {
        Self { code: 2, message: message.to_string() }
    }

    pub fn fault(message: impl ToString) -> Self {
        Self { code: 1, message: message.to_string() }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl From<agent_core::FileError> for Failure {
    fn from(error: agent_core::FileError) -> Self {
        Self::usage(error)
    }
}

impl From<agent_model::SettingsError> for Failure {
    fn from(error: agent_model::SettingsError) -> Self {
        Self::usage(error)
    }
}

impl From<agent_git::Error> for Failure {
    fn from(error: agent_git::Error) -> Self {
        Self::fault(error)
    }
}

impl From<agent_fleet::Error> for Failure {
    fn from(error: agent_fleet::Error) -> Self {
        match error {
            agent_fleet::Error::Delivery(inner) => inner.into(),
            agent_fleet::Error::Usage(_) | agent_fleet::Error::Settings(_) => Self::usage(error),
            _ => Self::fault(error),
        }
    }
}

impl From<agent_delivery::Error> for Failure {
    fn from(error: agent_delivery::Error) -> Self {
        use agent_delivery::Error::{Git, Sandbox, Settings, Task};
        match error {
            Git(agent_git::Error::NoCommits(_))
            | Sandbox(agent_sandbox::Error::Unavailable(_))
            | Settings(_)
            | Task(_) => Self::usage(error),
            _ => Self::fault(error),
        }
    }
}

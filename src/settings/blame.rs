//! Ties an error to the setting that caused it, so that the message can say where that setting was given.

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct SettingError {
    setting: &'static str,
    cause: anyhow::Error,
}

pub trait Blame<T> {
    /// Marks an error as caused by `setting`, unless the error already names another.
    fn blame(self, setting: &'static str) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> Blame<T> for Result<T, E> {
    fn blame(self, setting: &'static str) -> anyhow::Result<T> {
        self.map_err(|error| {
            let cause = error.into();
            if setting_at_fault(&cause).is_some() { cause } else { SettingError { setting, cause }.into() }
        })
    }
}

/// The setting that caused `error`, whether this crate or the agent has marked it.
pub fn setting_at_fault(error: &anyhow::Error) -> Option<&'static str> {
    match error.downcast_ref::<SettingError>() {
        Some(marked) => Some(marked.setting),
        None => error.downcast_ref::<agent::Error>()?.setting(),
    }
}

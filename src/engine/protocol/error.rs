//! Why the master could not be reached or read.

use crate::engine::data::text;

/// The message is safe to print, and names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct MasterError {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Unreachable,
    NotPermitted,
    Config,
}

impl MasterError {
    pub fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        let message = text::line(message.as_ref()).into_owned();
        Self { kind, message }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

//! Why the master could not be used.

use std::io;
use std::path::Path;

use crate::engine::publish::PublishError;
use crate::engine::text;

/// Its text is inert, and names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Unreachable,
    NotPermitted,
    Config,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        let message = text::line(message.as_ref()).into_owned();
        Self { kind, message }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(super) fn unreachable(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::Unreachable, message)
    }

    pub(super) fn not_permitted(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::NotPermitted, message)
    }

    pub(super) fn config(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    /// One of the master's files, which `setting` locates, could not be read.
    pub(super) fn unreadable(what: &str, path: &Path, setting: &str, fault: &io::Error) -> Self {
        let problem = format!("cannot read {what}, {}: {}", path.display(), plain(fault));
        match fault.kind() {
            io::ErrorKind::PermissionDenied => {
                Self::not_permitted(format!("{problem}. Run saltscope with sudo, or use --api"))
            }
            _ => Self::config(format!(
                "{problem}. Check `{setting}` in the master's configuration, and that -c names its folder"
            )),
        }
    }

    /// This error, met before a publish went out.
    pub(super) fn before_publish(self) -> PublishError {
        match self.kind {
            ErrorKind::Unreachable => PublishError::NotSent(self.message),
            ErrorKind::NotPermitted => PublishError::NotPermitted(self.message),
            ErrorKind::Config => PublishError::Rejected(self.message),
        }
    }
}

/// The system's words for a fault, without its number.
pub(super) fn plain(fault: &io::Error) -> String {
    let text = fault.to_string();
    match text.split_once(" (os error") {
        Some((words, _)) => words.to_lowercase(),
        None => text,
    }
}

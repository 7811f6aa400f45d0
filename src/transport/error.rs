//! Why the master could not be used.

use std::io;
use std::path::Path;

use crate::engine::data::text;
pub use crate::engine::protocol::error::{ErrorKind, MasterError as Error};
use crate::engine::protocol::publish::{Publish, PublishError, Purpose};

impl Error {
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
}

/// The system's words for a fault, without its number.
pub(super) fn plain(fault: &dyn std::error::Error) -> String {
    let text = fault.to_string();
    match text.split_once(" (os error") {
        Some((words, _)) => words.to_lowercase(),
        None => text,
    }
}

/// Why a request got no answer.
#[derive(Debug)]
pub(super) enum Failure {
    /// The master provably did not act on it.
    NotSent(Error),
    /// The master may have acted on it; holds what went wrong afterwards.
    Unanswered(String),
}

impl Failure {
    pub fn of_publish(self, Publish { jid, purpose, .. }: &Publish) -> PublishError {
        match self {
            Self::NotSent(Error { kind, message }) => match kind {
                ErrorKind::Unreachable => PublishError::NotSent(message),
                ErrorKind::NotPermitted => PublishError::NotPermitted(message),
                ErrorKind::Config => PublishError::Rejected(message),
            },
            Self::Unanswered(cause) if *purpose == Purpose::Probe => {
                PublishError::FateUnknown(format!("{}. See its log", text::line(&cause)))
            }
            Self::Unanswered(cause) => PublishError::FateUnknown(format!(
                "{}, so job {jid} may or may not run. Do not send it again before `saltscope triage {jid}` settles it",
                text::line(&cause)
            )),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::NotSent(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotSent(error) => error,
            Failure::Unanswered(cause) => Self::unreachable(format!(
                "{cause}. The master may be starting or overloaded: try again, or see its log"
            )),
        }
    }
}

impl From<PublishError> for Error {
    fn from(error: PublishError) -> Self {
        let kind = match error {
            PublishError::NotPermitted(_) => ErrorKind::NotPermitted,
            PublishError::Rejected(_) => ErrorKind::Config,
            _ => ErrorKind::Unreachable,
        };
        Self::new(kind, error.to_string())
    }
}

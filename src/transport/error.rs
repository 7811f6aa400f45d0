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

    /// One of the master's files could not be read. `setting` is the option that sets its path.
    pub(super) fn unreadable(what: &str, path: &Path, setting: &str, error: &io::Error) -> Self {
        let problem = format!(
            "cannot read {what}, {}: {}",
            path.display(),
            error_text(error)
        );
        match error.kind() {
            io::ErrorKind::PermissionDenied => {
                Self::not_permitted(format!("{problem}. Run saltscope with sudo, or use --api"))
            }
            _ => Self::config(format!(
                "{problem}. Check `{setting}` in the master's configuration, and that -c names its folder"
            )),
        }
    }
}

/// The text of an error, without the "(os error N)" suffix.
pub(super) fn error_text(error: &dyn std::error::Error) -> String {
    let text = error.to_string();
    match text.split_once(" (os error") {
        Some((words, _)) => words.to_lowercase(),
        None => text,
    }
}

/// Why a request got no answer.
#[derive(Debug, strum::IntoStaticStr)]
pub(super) enum RequestError {
    /// The master certainly did not act on the request.
    NotSent(Error),
    /// The master may have acted on the request. Holds what went wrong after it was sent.
    Unanswered(String),
}

impl RequestError {
    pub fn into_publish_error(self, Publish { jid, purpose, .. }: &Publish) -> PublishError {
        self.with_advice(&match purpose {
            Purpose::Probe => ". See its log".into(),
            _ => format!(", so job {jid} may or may not run. Do not send it again until `saltscope triage {jid}` shows whether it ran"),
        })
    }

    /// `if_unanswered` follows the cause.
    pub fn with_advice(self, if_unanswered: &str) -> PublishError {
        match self {
            Self::NotSent(Error { kind, message }) => match kind {
                ErrorKind::Unreachable => PublishError::NotSent(message),
                ErrorKind::NotPermitted => PublishError::NotPermitted(message),
                ErrorKind::Config => PublishError::Rejected(message),
            },
            Self::Unanswered(cause) => {
                PublishError::OutcomeUnknown(format!("{}{if_unanswered}", text::line(&cause)))
            }
        }
    }
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        Self::NotSent(error)
    }
}

impl From<RequestError> for Error {
    fn from(failure: RequestError) -> Self {
        match failure {
            RequestError::NotSent(error) => error,
            RequestError::Unanswered(cause) => Self::unreachable(format!(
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

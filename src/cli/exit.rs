//! Exit codes, and the one place where an error becomes a message and a code.

use std::process::ExitCode;

use super::output;
use crate::engine::job::Outcome;
use crate::engine::protocol::error::{ErrorKind, MasterError};
use crate::engine::protocol::publish::PublishError;
use crate::session::{self, rollout::Refusal};
use crate::store::journal;

pub const HELP: &str = "\
Exit codes:
  0    all well
  1    a targeted minion failed, was unreachable, lost, skipped or stopped, or has no key
  2    nothing matches; no such job
  64   bad usage, or an invalid target
  69   the master cannot be reached; nothing ran
  74   saltscope could not write its output or its files; a job may have run
  75   not finished: the job may or may not have been taken, or is still running
  77   not permitted; nothing ran
  78   the configuration cannot be read, or the master will not take the request; nothing ran
  130  interrupted";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Ok = 0,
    Failed = 1,
    NoMatch = 2,
    Usage = 64,
    Unreachable = 69,
    Broken = 74,
    Unsettled = 75,
    NotPermitted = 77,
    Config = 78,
    Interrupted = 130,
}

/// An error that says which exit code it has.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    exit: Exit,
    message: String,
}

impl Exit {
    /// An error with this code. The message names the cause and the fix.
    pub fn because(self, message: impl std::fmt::Display) -> anyhow::Error {
        Failure {
            exit: self,
            message: format!("{message:#}"),
        }
        .into()
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<Outcome> for Exit {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::AllWell => Self::Ok,
            Outcome::Failures => Self::Failed,
            Outcome::NothingMatched => Self::NoMatch,
            Outcome::Unsettled => Self::Unsettled,
        }
    }
}

impl From<&PublishError> for Exit {
    fn from(error: &PublishError) -> Self {
        match error {
            PublishError::NoMatch => Self::NoMatch,
            PublishError::NotSent(_) => Self::Unreachable,
            PublishError::Rejected(_) => Self::Config,
            PublishError::NotPermitted(_) => Self::NotPermitted,
            PublishError::OutcomeUnknown(_) => Self::Unsettled,
        }
    }
}

impl From<&session::Error> for Exit {
    fn from(error: &session::Error) -> Self {
        use session::Error::*;
        match error {
            Master(error) => error.into(),
            Publish(error) => error.into(),
            MayBeTakenOver | Takeover(Refusal::Driven(_) | Refusal::Changed) => Self::Unsettled,
            Takeover(Refusal::Obstacle(_)) => Self::NotPermitted,
            Takeover(Refusal::Finished) => Self::NoMatch,
            InvalidTarget
            | Orchestration(_)
            | NoCanary
            | NoSpreadGrain(_)
            | Journal(journal::Error::OtherMaster(..)) => Self::Usage,
            Conflict(_)
            | RunnerNotAnnounced(_)
            | KeysUnchecked(_)
            | HalfReplaced(_)
            | Journal(journal::Error::Busy(_)) => Self::Unsettled,
            Store(_) | Journal(journal::Error::Io { .. }) => Self::Broken,
            Journal(journal::Error::Missing(_)) => Self::NoMatch,
            Journal(journal::Error::Unreadable { .. }) => Self::Config,
            NoGrains(_) | BadGrains(..) | NoFunctions(_) | BadFunctions(..) => Self::Failed,
        }
    }
}

/// For a command that only reads. If the master did not answer, no job is left unsettled.
pub fn of_read(error: session::Error) -> anyhow::Error {
    match error {
        session::Error::Publish(PublishError::OutcomeUnknown(why)) => {
            Exit::Unreachable.because(why)
        }
        error => error.into(),
    }
}

impl From<&MasterError> for Exit {
    fn from(error: &MasterError) -> Self {
        match error.kind() {
            ErrorKind::Unreachable => Self::Unreachable,
            ErrorKind::NotPermitted => Self::NotPermitted,
            ErrorKind::Config => Self::Config,
        }
    }
}

pub fn report(error: &anyhow::Error) -> Exit {
    output::say(format!("saltscope: {error:#}"));
    let own = error.downcast_ref::<Failure>().map(|failure| failure.exit);
    own.or_else(|| error.downcast_ref::<session::Error>().map(Exit::from))
        .or_else(|| error.downcast_ref::<MasterError>().map(Exit::from))
        .or_else(|| error.downcast_ref::<PublishError>().map(Exit::from))
        .unwrap_or(Exit::Broken)
}

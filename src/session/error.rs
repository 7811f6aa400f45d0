//! Why a command failed.

use super::rollout::{Conflict, Refusal};
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::orchestration::planned;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::PublishError;
use crate::store::{self, journal};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Master(#[from] MasterError),
    #[error(transparent)]
    Publish(#[from] PublishError),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Journal(#[from] journal::Error),
    #[error(transparent)]
    Conflict(#[from] Conflict),
    #[error(
        "the keys were changed, but may not be those that you reviewed; compare them with `saltscope keys`: {0}"
    )]
    KeysUnchecked(MasterError),
    #[error(
        "the old key is deleted, and the new one may not be accepted; see `saltscope keys`: {0}"
    )]
    HalfReplaced(MasterError),
    #[error(transparent)]
    Takeover(#[from] Refusal),
    #[error(
        "none of the chosen canaries takes part; choose among the minions that match and answer"
    )]
    NoCanary,
    #[error(
        "the job cache no longer shows whether a colleague took the rollout over. If one did, its minions may run the job twice"
    )]
    MayBeTakenOver,
    #[error(transparent)]
    Orchestration(#[from] planned::Error),
    #[error("the target is invalid, so nothing was sent")]
    InvalidTarget,
    #[error("none of these minions has a cached grain {} to spread by", text::line(.0))]
    NoSpreadGrain(String),
    #[error("{} did not answer, so its live grains are unknown; check the host and its salt-minion", text::line(.0))]
    NoGrains(MinionId),
    #[error("{id} did not return all its grains: {1}", id = text::line(.0))]
    BadGrains(MinionId, String),
    #[error(
        "the master gave the runner the jid {0}, but has not announced its start. Salt 3008 does that for an unknown function, so check the name, and the master's log before you start it again"
    )]
    RunnerNotAnnounced(Jid),
    #[error("{} did not answer; choose a minion that is up", text::line(.0))]
    NoFunctions(MinionId),
    #[error("{id} did not list its functions ({1}); choose another minion", id = text::line(.0))]
    BadFunctions(MinionId, String),
}

impl Error {
    /// Whether a rollout that could not be resumed may be in the job cache.
    pub fn needs_takeover(&self) -> bool {
        matches!(self, Self::Journal(journal::Error::Missing(_)))
    }
}

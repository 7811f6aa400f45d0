//! Why a command failed.

use super::rollout::Conflict;
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::protocol::error::MasterError;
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
    #[error("the target is invalid, so nothing was sent")]
    InvalidTarget,
    #[error("none of these minions has a cached grain {} to spread by", text::line(.0))]
    NoSpreadGrain(String),
    #[error("{} did not answer, so its live grains are unknown; check the host and its salt-minion", text::line(.0))]
    NoGrains(MinionId),
    #[error("{id} did not return all its grains: {1}", id = text::line(.0))]
    BadGrains(MinionId, String),
    #[error("{} did not answer; choose a minion that is up", text::line(.0))]
    NoFunctions(MinionId),
    #[error("{id} did not list its functions ({1}); choose another minion", id = text::line(.0))]
    BadFunctions(MinionId, String),
}

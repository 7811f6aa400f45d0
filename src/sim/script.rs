//! What can befall a simulated fleet: on a cue of its description, or when told.

use serde::Deserialize;

use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::publish::{Call, TargetBody, TargetKind, WireTarget};

#[derive(Clone, Debug, Deserialize)]
pub struct Cue {
    /// Seconds after the start or, if negative, before its hour. The past fills the job cache.
    pub at: f64,
    /// Seconds between repeats.
    pub every: Option<f64>,
    #[serde(flatten)]
    pub act: Act,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    /// Kills a minion, with its jobs.
    Stop(MinionId),
    /// Starts a minion. Without an accepted key it only tries to sign in.
    Start(MinionId),
    Freeze(MinionId),
    Thaw(MinionId),
    /// Lets a minion's hanging jobs end and its late returns go.
    Finish(MinionId),
    AcceptKey(MinionId),
    /// Somebody else runs `salt`.
    Publish(Command),
    Event {
        tag: String,
        data: Value,
    },
    /// Bytes for the bus, exactly as given.
    Raw(Vec<u8>),
    /// Closes the connection of each reader of the bus.
    DropSubscribers,
    /// The next publish, other than a probe, is neither answered nor run.
    SwallowPublish,
    /// The next publish, other than a probe, is run but not answered.
    SwallowReply,
    Master(Mode),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Up,
    /// Both sockets refuse. Returns wait for the master.
    Down,
    /// Both sockets connect and stay silent. Requests and returns wait for the master.
    Frozen,
    /// The bus refuses, while jobs go on and reach the job cache.
    WithoutBus,
}

impl Mode {
    pub(super) fn works(self) -> bool {
        matches!(self, Self::Up | Self::WithoutBus)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub user: String,
    pub target: TargetBody,
    #[serde(default, rename = "type")]
    pub kind: TargetKind,
    pub fun: String,
    #[serde(default)]
    pub args: Vec<Value>,
    /// `salt -b`: a ping, then a job for each wave.
    pub batch: Option<usize>,
}

impl Command {
    pub(super) fn target(&self) -> WireTarget {
        WireTarget::new(self.kind, self.target.clone())
    }

    pub(super) fn call(&self) -> Call {
        Call::new(&self.fun, self.args.clone())
    }
}

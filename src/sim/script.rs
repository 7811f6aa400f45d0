//! The actions that a fleet's script, or a test, can perform on the simulator.

use serde::Deserialize;

use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::publish::{Call, TargetBody, TargetKind, WireTarget};

#[derive(Clone, Debug, Deserialize)]
pub struct ScriptEntry {
    /// Seconds after the start. A negative value counts back from the last full hour, to fill the
    /// job cache.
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
    /// Ends a minion's hanging jobs, and sends its late returns.
    Finish(MinionId),
    AcceptKey(MinionId),
    /// Another user runs `salt`.
    Publish(Command),
    /// Another user runs `salt-run state.orchestrate`.
    Orchestrate {
        user: String,
        sls: String,
    },
    Event {
        tag: String,
        data: Value,
    },
    /// Bytes for the bus, exactly as given.
    #[cfg(feature = "internals")]
    Raw(Vec<u8>),
    /// Closes the connection of each reader of the bus.
    #[cfg(feature = "internals")]
    DropSubscribers,
    /// The next publish, other than a probe, is neither answered nor run.
    #[cfg(feature = "internals")]
    SwallowPublish,
    /// The next publish, other than a probe, is run but not answered.
    #[cfg(feature = "internals")]
    SwallowReply,
    Master(Mode),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Up,
    /// Both sockets refuse connections. Returns wait for the master.
    #[cfg(feature = "internals")]
    Down,
    /// Both sockets accept connections but send nothing. Requests and returns wait for the master.
    #[cfg(feature = "internals")]
    Frozen,
    /// The bus refuses connections, but jobs still run and reach the job cache.
    WithoutBus,
}

impl Mode {
    pub(super) fn is_responsive(self) -> bool {
        matches!(self, Self::Up | Self::WithoutBus)
    }

    pub(super) fn is_down(self) -> bool {
        match self {
            #[cfg(feature = "internals")]
            Self::Down => true,
            _ => false,
        }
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

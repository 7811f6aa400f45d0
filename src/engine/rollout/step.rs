//! Everything that can happen to a rollout. Its state is its plan and these, which is what a
//! journal holds: their names and fields are a stored format.

use serde::{Deserialize, Serialize};

use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::job::Cause;
use crate::engine::protocol::jid::Jid;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalEntry {
    pub at: Moment,
    #[serde(flatten)]
    pub step: Step,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    /// A wave is about to be published.
    Start {
        jid: Jid,
        minions: Vec<MinionId>,
    },
    /// The master took it, or may have.
    Sent {
        jid: Jid,
    },
    /// It provably never went out. Its minions wait again, and keep its jid.
    Unsent {
        jid: Jid,
    },
    /// The job is over, and the health check is yet to pass.
    Checking {
        id: MinionId,
    },
    Restarted {
        id: MinionId,
    },
    Silent {
        id: MinionId,
    },
    /// A minion that was silent, or whose job seemed lost, is running it after all.
    Heard {
        id: MinionId,
    },
    Ended {
        id: MinionId,
        outcome: Outcome,
        /// What went wrong, in one line.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        note: String,
    },
    /// A listed minion answered the roll call late, and goes to the end of the line.
    Join {
        id: MinionId,
        /// Its value of the grain that the rollout is spread by.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        group: String,
    },
    /// A minion that takes no part has a new cause.
    LeftOut {
        id: MinionId,
        cause: Cause,
    },
    /// Nobody was listening for a while, so a restart may have gone unseen.
    Gap,

    Window {
        size: usize,
    },
    Pause,
    /// Lifts a pause, or reopens a rollout that ended with minions left.
    Proceed,
    /// The failures so far no longer count against the budget or the canary.
    Accept,
    /// A waiting minion will not run; a silent one gives up its slot.
    Skip {
        id: MinionId,
    },
    /// A minion that did not succeed waits again, for a new jid.
    Retry {
        id: MinionId,
    },
    /// Nothing more starts, ever.
    Abort,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Failed,
    /// The job was over, but the health check did not pass in time.
    Unhealthy,
    Lost,
    Stopped,
    NoKey,
    Skipped,
}

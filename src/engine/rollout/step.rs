//! The steps of a rollout. Its state is its plan plus these steps, and a journal stores both. Their
//! names and fields are a stored format.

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
    /// The master accepted the wave, or may have.
    Sent {
        jid: Jid,
    },
    /// The wave was certainly not sent. Its minions wait again, and keep its jid.
    Unsent {
        jid: Jid,
    },
    /// The job has finished, and the health check has not passed yet.
    Checking {
        id: MinionId,
    },
    Restarted {
        id: MinionId,
    },
    Silent {
        id: MinionId,
    },
    /// A minion that was silent, or whose job seemed lost, is running the job.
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
    /// A listed minion answered the roll call late, and goes to the end of the queue.
    Join {
        id: MinionId,
        /// Its value of the grain that the rollout is spread by.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        group: String,
    },
    /// A minion that is left out has a new cause.
    LeftOut {
        id: MinionId,
        cause: Cause,
    },
    /// Events were missed for a while, so a restart may not have been seen.
    Gap,

    Window {
        size: usize,
    },
    Pause,
    /// The operator has seen how the canaries did.
    LiftHold,
    /// Ends a pause, or reopens a rollout that ended with minions left.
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
    /// No more minions start, and the rollout cannot be resumed.
    Abort,
    /// Another account has claimed the rollout, so this journal is out of date for good.
    TakenOver,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Failed,
    /// The job finished, but the health check did not pass in time.
    Unhealthy,
    Lost,
    Stopped,
    NoKey,
    Skipped,
}

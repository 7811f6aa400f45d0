//! What a rollout tells other accounts. The master's job cache is all that they share, so a note
//! is the argument of a `saltutil.find_job`, which needs no grant and does nothing.
//!
//! A takeover goes by turns. Whoever drives turn N checks, at most one lease before each wave, that
//! nobody has claimed turn N + 1. Whoever claims it waits out that lease before reading the waves.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Snapshot;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, FIND_JOB};

const PREFIX: &str = "saltscope ";

/// A stored format: other releases of saltscope read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    State(Box<Snapshot>),
    /// Does anybody drive this rollout? The answer has the jid of [`Note::answer_jid`].
    Ask(Jid),
    Driving(Jid),
    /// Its jid is that of [`Note::claim_jid`].
    Claim(Jid, Claim),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// The one who started the rollout has turn 0.
    pub turn: usize,
    /// Tells apart two who claim the same turn. The job cache keeps one.
    pub nonce: Jid,
    pub lease: Duration,
}

impl Note {
    pub fn of(load: &Load) -> Option<Self> {
        Self::in_call(&load.call)
    }

    pub fn in_call(call: &Call) -> Option<Self> {
        let text = call.args.first()?.as_str()?.strip_prefix(PREFIX)?;
        (call.fun == FIND_JOB).then(|| serde_json::from_str(text).ok())?
    }

    pub fn call(&self) -> Call {
        let json = serde_json::to_string(self).unwrap_or_default();
        Call::new(FIND_JOB, [format!("{PREFIX}{json}").into()])
    }

    pub fn claim_jid(rollout: &Jid, turn: usize) -> Jid {
        rollout.numbered(turn)
    }

    pub fn answer_jid(question: &Jid) -> Jid {
        question.numbered(0)
    }
}

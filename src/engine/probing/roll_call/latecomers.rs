//! Handles minions that answer a roll call after the job has been sent.

use std::collections::BTreeMap;

use super::{Answer, RollCall};
use crate::engine::MinionId;
use crate::engine::job::Cause;
use crate::engine::protocol::jid::Jid;

/// The causes to assign if a listed minion that has not answered yet is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Undecided {
    pub if_no: Cause,
    pub if_silent: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Latecomer {
    /// The minion was listed, and matches.
    Joins,
    LeftOut(Cause),
    /// The minion matches, but must not join: it has the job already, or was not listed.
    Unlisted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Latecomers {
    pub roll_call: Jid,
    pub undecided: BTreeMap<MinionId, Undecided>,
    /// How many entries of the roll call's log have been handled.
    seen: usize,
    is_listening: bool,
}

impl Latecomers {
    pub fn of(roll_call: &RollCall, undecided: BTreeMap<MinionId, Undecided>) -> Self {
        Self {
            roll_call: roll_call.id.clone(),
            undecided,
            seen: roll_call.log.len(),
            is_listening: roll_call.is_listening,
        }
    }

    /// Whether a listed minion may still join, or an unlisted one may still report a match.
    pub fn are_expected(&self) -> bool {
        self.is_listening || !self.undecided.is_empty()
    }

    /// The decisions since the last call. A roll call of `None` counts as finished.
    pub fn update(&mut self, roll_call: Option<&RollCall>) -> Vec<(MinionId, Latecomer)> {
        let mut decisions = Vec::new();
        self.is_listening = roll_call.is_some_and(|it| it.is_listening && !it.is_over());
        if let Some(roll_call) = roll_call {
            let seen = std::mem::replace(&mut self.seen, roll_call.log.len());
            for id in &roll_call.log[seen..] {
                let decision = match (roll_call.answer(id), self.undecided.remove(id)) {
                    (Answer::Yes, Some(_)) => Latecomer::Joins,
                    (Answer::Yes, None) => Latecomer::Unlisted,
                    (Answer::No, Some(listed)) => Latecomer::LeftOut(listed.if_no),
                    (Answer::Keyless, Some(_)) => Latecomer::LeftOut(Cause::NoSuchMinion),
                    (_, Some(_)) => Latecomer::LeftOut(Cause::CannotAsk),
                    (_, None) => continue,
                };
                decisions.push((id.clone(), decision));
            }
        }
        if roll_call.is_none_or(RollCall::is_over) {
            // If the roll call itself failed, silent minions are not marked unreachable.
            let has_failed = roll_call.is_some_and(|it| it.failure.is_some());
            for (id, listed) in std::mem::take(&mut self.undecided) {
                let cause = if has_failed {
                    Cause::Skipped
                } else {
                    listed.if_silent
                };
                decisions.push((id, Latecomer::LeftOut(cause)));
            }
        }
        decisions
    }
}

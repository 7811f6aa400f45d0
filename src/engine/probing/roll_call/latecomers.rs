//! What becomes of minions that answer a roll call after its job has gone ahead.

use std::collections::BTreeMap;

use super::{Answer, RollCall};
use crate::engine::MinionId;
use crate::engine::job::Cause;
use crate::engine::protocol::jid::Jid;

/// Why a listed minion that has not answered yet will be left out, if it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Undecided {
    pub if_no: Cause,
    pub if_silent: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Latecomer {
    /// It was listed, and matches.
    Joins,
    LeftOut(Cause),
    /// It matches. Unless the job goes to it already, it was not listed, and must not join.
    TurnedUp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Latecomers {
    pub roll_call: Jid,
    pub undecided: BTreeMap<MinionId, Undecided>,
    /// How much of the roll call's log has been acted on.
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

    /// Whether a listed minion may yet join, or one that was ruled out may still turn up.
    pub fn are_expected(&self) -> bool {
        self.is_listening || !self.undecided.is_empty()
    }

    /// What has been decided since the last call. A roll call that is gone counts as over.
    pub fn update(&mut self, roll_call: Option<&RollCall>) -> Vec<(MinionId, Latecomer)> {
        let mut news = Vec::new();
        self.is_listening = roll_call.is_some_and(|it| it.is_listening && !it.is_over());
        if let Some(roll_call) = roll_call {
            let seen = std::mem::replace(&mut self.seen, roll_call.log.len());
            for id in &roll_call.log[seen..] {
                let fate = match (roll_call.answer(id), self.undecided.remove(id)) {
                    (Answer::Yes, Some(_)) => Latecomer::Joins,
                    (Answer::Yes, None) => Latecomer::TurnedUp,
                    (Answer::No, Some(listed)) => Latecomer::LeftOut(listed.if_no),
                    (Answer::Keyless, Some(_)) => Latecomer::LeftOut(Cause::NoSuchMinion),
                    (_, Some(_)) => Latecomer::LeftOut(Cause::CannotAsk),
                    (_, None) => continue,
                };
                news.push((id.clone(), fate));
            }
        }
        if roll_call.is_none_or(RollCall::is_over) {
            // Silence counts against nobody where the roll call itself broke off.
            let broke_off = roll_call.is_some_and(|it| it.failure.is_some());
            for (id, listed) in std::mem::take(&mut self.undecided) {
                let cause = if broke_off {
                    Cause::Skipped
                } else {
                    listed.if_silent
                };
                news.push((id, Latecomer::LeftOut(cause)));
            }
        }
        news
    }
}

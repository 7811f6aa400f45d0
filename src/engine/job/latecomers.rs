//! Minions that answer the roll call after the job has been sent.

use super::{Cause, Job, Ran, Row};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::probing::roll_call::{Latecomer, Latecomers, RollCall};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Accepted, PublishError};

impl Job {
    pub fn expect_latecomers(&mut self, latecomers: Latecomers) {
        for id in latecomers.undecided.keys() {
            self.put(Row::because(id.clone(), Cause::Asking));
        }
        self.latecomers = Some(latecomers);
    }

    pub fn roll_call(&self) -> Option<&Jid> {
        Some(&self.latecomers.as_ref()?.roll_call)
    }

    pub fn expects_latecomers(&self) -> bool {
        self.latecomers.iter().any(Latecomers::are_expected)
    }

    /// Applies new roll call answers. Returns the minions that must be sent the job now.
    pub fn take_latecomers(&mut self, roll_call: Option<&RollCall>, now: Moment) -> Vec<MinionId> {
        let decisions = self.latecomers.as_mut().map(|it| it.update(roll_call));
        let mut joining = Vec::new();
        for (id, decision) in decisions.unwrap_or_default() {
            match decision {
                Latecomer::Joins => {
                    let mut row = Row::pending(id.clone());
                    row.evidence.matches = Some(true);
                    row.evidence.alive(now);
                    self.put(row);
                    joining.push(id);
                }
                Latecomer::LeftOut(cause) => self.put(Row::because(id, cause)),
                Latecomer::Unlisted if self.row(&id).is_none_or(|row| row.ran == Ran::No) => {
                    self.put(Row::because(id, Cause::MatchedLate));
                }
                Latecomer::Unlisted => {}
            }
        }
        self.late_publishes += usize::from(!joining.is_empty());
        joining
    }

    /// Whether a publish for latecomers awaits the master's answer.
    pub fn is_sending_again(&self) -> bool {
        self.late_publishes > 0
    }

    /// Handles the master's reply to the publish for the latecomers `ids`.
    pub fn on_late_publish_reply(
        &mut self,
        ids: &[MinionId],
        answer: Result<Accepted, PublishError>,
    ) {
        self.late_publishes = self.late_publishes.saturating_sub(1);
        let refusal = match answer {
            // The probes will show whether the job arrived.
            Ok(_) | Err(PublishError::OutcomeUnknown(_)) => return,
            Err(refusal) => refusal,
        };
        for id in ids {
            let note = format!("It answered late, and the publish for it failed: {refusal}");
            self.put(Row::because(id.clone(), Cause::Skipped).with_note(note));
        }
    }

    pub(super) fn skip_latecomers(&mut self) {
        let undecided = self.latecomers.take().map(|it| it.undecided);
        for id in undecided.unwrap_or_default().into_keys() {
            self.put(Row::because(id, Cause::Skipped));
        }
    }
}

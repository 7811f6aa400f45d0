//! One minion's state in a rollout, and the totals for all minions.

use std::sync::Arc;
use std::time::Duration;

use super::Outcome;
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::protocol::jid::Jid;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub id: MinionId,
    pub stage: Stage,
    /// The jid of its wave. A waiting member has one only if that wave was never sent.
    pub jid: Option<Jid>,
    pub started: Moment,
    /// When it entered its stage, or restarted.
    pub since: Moment,
    pub note: Option<Arc<str>>,
    /// States done, and their total.
    pub progress: Option<(usize, usize)>,
    pub(super) group: Option<usize>,
    pub(super) silent: bool,
    pub(super) released: bool,
    pub(super) accepted: bool,
    pub(super) restarted: bool,
    pub(super) unwatched: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Waiting,
    Running,
    Checking,
    Done(Outcome),
}

/// A member's status as displayed, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Mark {
    Failed,
    Silent,
    Checking,
    Running,
    Waiting,
    Skipped,
    Ok,
}

impl Mark {
    /// In the order in which the counts are shown.
    pub const ALL: [Self; 7] = [
        Self::Ok,
        Self::Failed,
        Self::Silent,
        Self::Running,
        Self::Checking,
        Self::Waiting,
        Self::Skipped,
    ];

    pub fn word(self) -> &'static str {
        self.into()
    }
}

impl Member {
    pub(super) fn new(id: MinionId, group: Option<usize>) -> Self {
        Self {
            id,
            group,
            ..Self::default()
        }
    }

    pub(super) fn reset(&mut self) {
        *self = Self::new(self.id.clone(), self.group);
    }

    pub(super) fn enter(&mut self, stage: Stage, at: Moment) {
        (self.stage, self.since, self.silent, self.released) = (stage, at, false, false);
        self.note = None;
    }

    pub fn mark(&self) -> Mark {
        match self.stage {
            _ if self.silent => Mark::Silent,
            Stage::Waiting => Mark::Waiting,
            Stage::Running => Mark::Running,
            Stage::Checking => Mark::Checking,
            Stage::Done(Outcome::Ok) => Mark::Ok,
            Stage::Done(Outcome::Skipped) => Mark::Skipped,
            Stage::Done(_) => Mark::Failed,
        }
    }

    /// The word for its mark, or a more specific one.
    pub fn word(&self) -> &'static str {
        match self.stage {
            Stage::Done(Outcome::Lost) => "lost",
            Stage::Done(Outcome::Stopped) => "stopped",
            Stage::Done(Outcome::NoKey) => "no key",
            _ => self.mark().word(),
        }
    }

    pub fn is_under_way(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Checking)
    }

    pub fn was_started(&self) -> bool {
        !matches!(self.stage, Stage::Waiting | Stage::Done(Outcome::Skipped))
    }

    pub fn holds_slot(&self) -> bool {
        self.is_under_way() && !self.released
    }

    pub fn can_skip(&self) -> bool {
        self.stage == Stage::Waiting || self.silent && !self.released
    }

    /// A silent minion cannot be retried, because it may still run the first job.
    pub fn can_retry(&self) -> bool {
        matches!(self.mark(), Mark::Failed | Mark::Skipped)
    }

    /// Whether it counts as a failure. One whose slot the operator released does not.
    pub(super) fn counts_as_failure(&self) -> bool {
        matches!(self.mark(), Mark::Failed | Mark::Silent) && !self.released
    }

    /// How long it has held, or did hold, its slot.
    pub fn time_taken(&self, now: Moment) -> Option<Duration> {
        let end = if self.is_under_way() { now } else { self.since };
        self.was_started().then(|| end.since(self.started))
    }
}

/// Running totals, so that no decision has to iterate over the fleet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    marks: [usize; Mark::ALL.len()],
    pub slots: usize,
    pub slots_by_group: Vec<usize>,
    /// Failed or silent, and not accepted.
    pub failures: usize,
    pub accepted: usize,
}

impl Tally {
    pub fn count(&self, mark: Mark) -> usize {
        self.marks[mark as usize]
    }

    /// Adds the member to the totals if `sign` is 1, and removes it if `sign` is -1.
    pub fn count_member(&mut self, member: &Member, sign: isize) {
        let add = |sum: &mut usize| *sum = sum.saturating_add_signed(sign);
        add(&mut self.marks[member.mark() as usize]);
        if member.counts_as_failure() {
            add(if member.accepted {
                &mut self.accepted
            } else {
                &mut self.failures
            });
        }
        if member.holds_slot() {
            add(&mut self.slots);
            if let Some(group) = member.group {
                add(&mut self.slots_by_group[group]);
            }
        }
    }
}

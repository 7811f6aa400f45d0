//! Three-valued logic over sets of minions.

use super::Verdict;
use crate::engine::fleet::{MinionIdx, MinionSet};

/// Yes, no or unknown for each minion.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Truth {
    pub yes: MinionSet,
    /// The minions in `yes`, plus the unknown ones.
    pub maybe: MinionSet,
}

impl Truth {
    pub fn certain(yes: MinionSet) -> Self {
        let maybe = yes.clone();
        Self { yes, maybe }
    }

    pub fn unknown_for(&self, minions: &MinionSet) -> Self {
        Self {
            yes: &self.yes - minions,
            maybe: &self.maybe | minions,
        }
    }

    pub fn unknown(&self) -> MinionSet {
        &self.maybe - &self.yes
    }

    pub fn verdict(&self, minion: MinionIdx) -> Verdict {
        Verdict::of(minion, &self.yes, &self.maybe)
    }

    pub fn not(&self) -> Self {
        Self {
            yes: !&self.maybe,
            maybe: !&self.yes,
        }
    }

    pub fn and(&self, other: &Self) -> Self {
        Self {
            yes: &self.yes & &other.yes,
            maybe: &self.maybe & &other.maybe,
        }
    }

    pub fn or(&self, other: &Self) -> Self {
        Self {
            yes: &self.yes | &other.yes,
            maybe: &self.maybe | &other.maybe,
        }
    }

    /// One of the two holds, but we do not know which.
    pub fn either(&self, other: &Self) -> Self {
        Self {
            yes: &self.yes & &other.yes,
            maybe: &self.maybe | &other.maybe,
        }
    }

    /// `then` where this holds and `otherwise` where it does not.
    pub fn choose(&self, then: &Self, otherwise: &Self) -> Self {
        self.and(then)
            .or(&self.not().and(otherwise))
            .or(&then.and(otherwise))
    }
}

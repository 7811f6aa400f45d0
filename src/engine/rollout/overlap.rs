//! Other running rollouts that include the same minions.

use std::collections::BTreeSet;
use std::fmt;

use super::Plan;
use crate::engine::MinionId;
use crate::engine::call::functions::{self, Brief};
use crate::engine::data::text;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveRollout {
    pub id: Jid,
    pub user: String,
    pub call: Call,
    pub minions: BTreeSet<MinionId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Overlap {
    pub id: Jid,
    /// Both rollouts may make changes.
    pub is_conflict: bool,
    description: String,
}

impl Plan {
    pub fn overlaps_with(&self, others: &[LiveRollout]) -> Vec<Overlap> {
        let undecided = self.latecomers.iter().flat_map(|it| it.undecided.keys());
        let ours = self.order.iter().chain(undecided);
        let overlap = |other: &LiveRollout| {
            let shared: Vec<_> = ours
                .clone()
                .filter(|id| other.minions.contains(*id))
                .collect();
            (other.id != self.id && !shared.is_empty()).then(|| Overlap {
                id: other.id.clone(),
                is_conflict: !functions::only_reads(&self.call)
                    && !functions::only_reads(&other.call),
                description: format!(
                    "the rollout {} ({}, by {}) is running, and also includes {}",
                    other.id,
                    Brief::of(&other.call),
                    text::line(&other.user),
                    text::some_of(shared, 3)
                ),
            })
        };
        others.iter().filter_map(overlap).collect()
    }
}

impl fmt::Display for Overlap {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.description)
    }
}

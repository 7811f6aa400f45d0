//! Which minions the master expected for a job (its forecast). Database caches do not store it.

use std::sync::Arc;

use super::{Audience, Flag, Job};
use crate::engine::fleet::Fleet;
use crate::engine::protocol::event::{Load, Origin};
use crate::engine::protocol::master::MasterInfo;
use crate::engine::protocol::publish::{TargetBody, TargetKind};
use crate::engine::{MinionId, target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forecast {
    /// From the master, or from our own review.
    Known,
    /// Computed from the target, with the current keys and cached data.
    Computed,
    /// To be computed when the fleet is loaded.
    Pending,
    /// Minions that did not return may be missing from the job.
    Unknown,
}

/// The minions that the master would expect for the job now. `None` if that is uncertain.
pub fn compute(load: &Load, fleet: &Arc<Fleet>, master: &MasterInfo) -> Option<Vec<MinionId>> {
    let target = load.target.as_ref()?;
    if let (TargetKind::List, TargetBody::Words(names)) = (target.kind, &target.body) {
        return Some(names.iter().map(|name| name.as_str().into()).collect());
    }
    let judged = target::match_published(target, fleet, master);
    let is_sure = judged.unknown.is_empty() && master.syndic_wait.is_none() && !fleet.is_empty();
    let expected = judged.master_expects.iter();
    is_sure.then(|| expected.map(|minion| fleet.id(minion).clone()).collect())
}

impl Job {
    pub fn forecast(&self) -> Forecast {
        self.forecast
    }

    /// Requests a forecast if the job has none. Call it after the job cache has been read.
    pub fn require_forecast(&mut self) {
        if self.forecast == Forecast::Unknown && self.audience == Audience::Forecast {
            self.forecast = match self.load.origin {
                Origin::Published => Forecast::Pending,
                _ => Forecast::Known,
            };
        }
    }

    pub fn compute_forecast(&mut self, fleet: &Arc<Fleet>, master: &MasterInfo) {
        let Some(expected) = compute(&self.load, fleet, master) else {
            self.forecast = Forecast::Unknown;
            return;
        };
        self.add_forecast(&expected, &[]);
        self.forecast = Forecast::Computed;
        for position in 0..self.rows.len() {
            self.update(position, |row| {
                row.flags.retain(|flag| *flag != Flag::Unexpected);
            });
        }
    }

    /// What the operator should know about the list of minions, if anything.
    pub fn forecast_caveat(&self) -> Option<&'static str> {
        match self.forecast {
            Forecast::Known => None,
            Forecast::Computed => Some(
                "the job cache does not list the expected minions, so they were computed from the target, with the current keys and data",
            ),
            Forecast::Pending | Forecast::Unknown => Some(
                "the expected minions are unknown, so minions that did not return may be missing here",
            ),
        }
    }
}

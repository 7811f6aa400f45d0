//! What is known of the minions' latest activity.

use super::MasterState;
use crate::engine::activity::ActivityState;
use crate::engine::activity::overview::{Overview, Snapshot};
use crate::engine::data::time::Moment;

impl MasterState {
    /// Returns the old state, which is slow to drop.
    pub fn set_activity(&mut self, activity: ActivityState) -> ActivityState {
        self.changes.activity = true;
        std::mem::replace(&mut self.activity, activity)
    }

    pub fn overview(&self, now: Moment) -> Overview<'_> {
        let Self {
            fleet,
            keys,
            reach,
            activity,
            ..
        } = self;
        Overview {
            fleet,
            keys,
            reach,
            activity,
            now,
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            fleet: self.fleet.clone(),
            keys: self.keys.clone(),
            reach: self.reach.clone(),
            activity: self.activity.clone(),
            now: self.clock,
        }
    }
}

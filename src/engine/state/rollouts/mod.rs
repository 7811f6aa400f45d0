//! The rollouts that this process drives, and those that it sees others run.

mod checks;
mod driver;
mod seen;
mod waves;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub use driver::{Blocker, Driver};
pub use seen::{Seen, Standing, Summary};

use super::{Changes, MasterState};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::job::{Cause, Job, Row};
use crate::engine::protocol::event::Event;
use crate::engine::protocol::jid::Jid;
use crate::engine::rollout::foreign::Batches;
use crate::engine::rollout::{JournalEntry, Plan, Rollout, Step};

/// How often a busy rollout looks for a wave to start or a health check to send.
const TICK: Duration = Duration::from_millis(25);

#[derive(Debug, Default)]
pub struct Rollouts {
    pub ours: BTreeMap<Jid, Driver>,
    /// Those of other saltscopes, and those that nobody drives.
    pub seen: BTreeMap<Jid, Seen>,
    pub theirs: Batches,
    /// Grows whenever any of them changes.
    pub revision: usize,
    next_tick: Moment,
    /// Jobs that may be waves of those, each with the time to find out. Only a return or the job
    /// cache has a job's metadata.
    possible_waves: VecDeque<(Moment, Jid)>,
}

/// What to append to a rollout's journal.
#[derive(Debug)]
pub struct JournalWrite {
    pub plan: Arc<Plan>,
    /// Once this is false, the journal no longer needs the job's secrets.
    pub can_resume: bool,
    pub entries: Vec<JournalEntry>,
    /// A wave that waits until this entry is on disk. Answer with [`MasterState::wave_recorded`].
    pub start: Option<JournalEntry>,
}

/// A wave that the master never acknowledged. Answer with [`MasterState::wave_traced`].
#[derive(Debug)]
pub struct UnconfirmedWave {
    pub jid: Jid,
    pub minions: Vec<MinionId>,
    /// An older job. If the job cache still has it but lacks this wave, the wave was never sent.
    pub witness: Option<Jid>,
}

impl Rollouts {
    pub(super) fn next_wake(&self) -> Option<Moment> {
        let is_busy = self.ours.values().any(Driver::is_busy);
        let look_up = self.possible_waves.front().map(|(due, _)| *due);
        is_busy
            .then_some(self.next_tick)
            .into_iter()
            .chain(look_up)
            .min()
    }
}

impl MasterState {
    /// Starts a rollout whose journal has been created.
    pub fn start_rollout(&mut self, plan: Plan, now: Moment) {
        let mut rollout = Rollout::new(plan);
        let (mut parent, _) = rollout.parent_job(&self.master.user, Vec::new(), now);
        for id in rollout
            .plan()
            .latecomers
            .iter()
            .flat_map(|it| it.undecided.keys())
        {
            parent.put(Row::because(id.clone(), Cause::Asking));
        }
        self.drive(rollout, parent);
    }

    /// Takes over a rollout from its journal. Minions in flight are probed, not sent the job again.
    pub fn resume_rollout(&mut self, rollout: Rollout, parent: Job, now: Moment) {
        let id = self.drive(rollout, parent);
        self.with_driver(&id, |driver, state| driver.resume(state, now));
    }

    /// Applies the operator's steps.
    pub fn steer_rollout(&mut self, id: &Jid, steps: Vec<Step>, now: Moment) {
        self.with_driver(id, |driver, state| driver.steer(state, steps, now));
    }

    /// Stops driving it, and shows the waiting minions as skipped for this reason.
    pub fn leave_rollout(&mut self, id: &Jid, why: &str, now: Moment) {
        self.with_driver(id, |driver, state| driver.leave(state, why, now));
    }

    /// The wave's journal entry is on disk, or cannot be written. `Ok` lists the wave's minions
    /// whose key has been deleted.
    pub fn wave_recorded(&mut self, id: &Jid, result: Result<Vec<MinionId>, Blocker>, now: Moment) {
        self.with_driver(id, |driver, state| driver.publish_wave(state, result, now));
    }

    /// `step` says whether the unconfirmed wave was sent.
    pub fn wave_traced(&mut self, id: &Jid, step: Step, now: Moment) {
        self.with_driver(id, |driver, state| driver.on_traced(state, step, now));
    }

    /// Tells the rollouts what has changed, then lets them start what is due.
    pub fn drive_rollouts(&mut self, changes: &Changes, now: Moment) {
        let is_due = now >= self.rollouts.next_tick;
        if is_due {
            self.rollouts.next_tick = now + TICK;
        }
        self.follow_seen(changes, now);
        for id in Vec::from_iter(self.rollouts.ours.keys().cloned()) {
            self.with_driver(&id, |driver, state| {
                driver.on_changes(state, changes, now);
                if is_due && driver.is_busy() {
                    driver.tick(state, now);
                }
            });
        }
    }

    pub(super) fn observe_batches(&mut self, event: &Event, now: Moment) {
        // Our probes are not among the jobs.
        let is_theirs = |jid| {
            let job = self.jobs.get(jid);
            job.is_some_and(|job| !job.is_ours() && job.load.purpose.is_none())
        };
        if event.jid().is_none_or(is_theirs) && self.rollouts.theirs.observe(event, now) {
            self.rollout_changed();
        }
    }

    fn drive(&mut self, rollout: Rollout, parent: Job) -> Jid {
        let id = parent.jid().clone();
        self.keep(parent);
        self.rollouts.seen.remove(&id);
        self.rollouts.ours.insert(id.clone(), Driver::new(rollout));
        self.rollout_changed();
        id
    }

    /// The driver is taken out meanwhile, so that it can change the rest of the state.
    fn with_driver(&mut self, id: &Jid, work: impl FnOnce(&mut Driver, &mut Self)) {
        if let Some((id, mut driver)) = self.rollouts.ours.remove_entry(id) {
            if !driver.is_left() {
                work(&mut driver, self);
                driver.write_journal(self);
            }
            self.rollouts.ours.insert(id, driver);
        }
    }

    fn rollout_changed(&mut self) {
        self.rollouts.revision += 1;
        self.changes.rollouts = true;
    }
}

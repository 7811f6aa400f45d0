//! One wave from start to end: write it to the journal, publish it, and learn whether it was sent.

use std::time::Duration;

use super::{Blocker, Driver, UnconfirmedWave};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::job::{Delivery, Job};
use crate::engine::probing::recipients::Recipients;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{PublishError, Purpose};
use crate::engine::rollout::{JournalEntry, Outcome, Step};
use crate::engine::state::{Launch, MasterState, Request};

/// The wait before another try at a wave that could not be recorded or sent.
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// What the session is doing about the wave that the master has not acknowledged yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaveState {
    Idle,
    /// Writing its journal entry. It has not been published.
    Recording,
    /// Finding out whether it reached the master.
    Tracing,
}

impl Driver {
    pub(super) fn record_next_wave(&mut self, state: &mut MasterState, now: Moment) {
        if now < self.retry_at || state.is_leaving {
            return;
        }
        let Some(step) = self.rollout.next_wave(now, || state.new_jid(now)) else {
            return;
        };
        // A second try has the same jid, and the rows of the first no longer count.
        if let Step::Start { jid, .. } = &step {
            self.waves.remove(jid);
        }
        let entry = JournalEntry { at: now, step };
        self.apply(state, &entry);
        self.request_write(state, Some(entry));
        self.newest_wave = WaveState::Recording;
    }

    pub(super) fn publish_wave(
        &mut self,
        state: &mut MasterState,
        recorded: Result<Vec<MinionId>, Blocker>,
        now: Moment,
    ) {
        let Some(jid) = self.rollout.unconfirmed().cloned() else {
            return;
        };
        let was_stopped = state.is_leaving
            || self.rollout.is_paused()
            || self.rollout.is_aborted()
            || self.rollout.is_past_budget();
        match recorded {
            Err(Blocker::TakenOver(user)) => self.hand_over(state, user, now),
            Err(blocker) => {
                (self.blocker, self.retry_at) = (Some(blocker), now + RETRY_DELAY);
                self.withdraw_wave(state, now);
            }
            // That happened while the disk was busy.
            Ok(_) if was_stopped => self.withdraw_wave(state, now),
            Ok(keyless) => {
                (self.blocker, self.newest_wave) = (None, WaveState::Idle);
                let mut recipients = Recipients::of(self.rollout.wave(&jid));
                recipients.drop_keyless(|id| keyless.contains(id), &state.fleet);
                recipients.typed = self.rollout.plan().target.clone();
                self.waves.insert(jid.clone(), 0);
                let call = self.rollout.plan().call.clone();
                let purpose = Purpose::Rollout(self.id().clone());
                state.launch(
                    Launch {
                        jid,
                        call,
                        purpose,
                        recipients,
                        width: self.rollout.working(),
                    },
                    now,
                );
            }
        }
    }

    /// Puts the minions of a wave that was not published back in line.
    pub(super) fn withdraw_wave(&mut self, state: &mut MasterState, now: Moment) {
        self.newest_wave = WaveState::Idle;
        if let Some(jid) = self.rollout.unconfirmed().cloned() {
            self.apply_and_journal(state, Step::Unsent { jid }, now);
        }
    }

    /// Acts on the master's answer to the wave's publish, once there is one.
    pub(super) fn apply_publish_result(&mut self, state: &mut MasterState, now: Moment) {
        let wave = self
            .rollout
            .unconfirmed()
            .filter(|it| self.waves.contains_key(it));
        let Some(wave) = wave.and_then(|jid| state.jobs.get(jid)) else {
            return;
        };
        let jid = wave.jid().clone();
        match wave.delivery().clone() {
            Delivery::Sending | Delivery::Unconfirmed(_) => return,
            Delivery::Accepted => self.apply_and_journal(state, Step::Sent { jid }, now),
            // A list matches nobody only if none of its minions has a key.
            Delivery::Refused(PublishError::NoMatch) => {
                self.waves.remove(&jid);
                for id in self.rollout.wave(&jid) {
                    let (outcome, note) = (Outcome::NoKey, "its key is gone".into());
                    self.apply_and_journal(state, Step::Ended { id, outcome, note }, now);
                }
                self.apply_and_journal(state, Step::Sent { jid }, now);
            }
            Delivery::Refused(PublishError::NotSent(_)) => {
                self.retry_at = now + RETRY_DELAY;
                self.apply_and_journal(state, Step::Unsent { jid }, now);
            }
            Delivery::Refused(refusal) => {
                self.blocker = Some(Blocker::Refused(refusal));
                self.steer(state, [Step::Unsent { jid }, Step::Pause], now);
            }
        }
        self.stop_tracing(state);
    }

    /// Starts finding out what became of a wave whose publish got no answer.
    pub(super) fn trace_wave(&mut self, state: &mut MasterState, now: Moment) {
        self.apply_publish_result(state, now);
        let Some(jid) = self.rollout.unconfirmed().cloned() else {
            return;
        };
        let delivery = state.jobs.get(&jid).map(Job::delivery);
        if delivery == Some(&Delivery::Sending) || !state.connection.is_up() {
            self.stop_tracing(state);
        } else if self.newest_wave == WaveState::Idle {
            self.newest_wave = WaveState::Tracing;
            let waves = self.rollout.members().values().flat_map(|it| &it.jid);
            let earlier = waves.filter(|other| **other < jid).max();
            let wave = UnconfirmedWave {
                witness: earlier.or(self.rollout.plan().witness.as_ref()).cloned(),
                minions: self.rollout.wave(&jid),
                jid,
            };
            state
                .requests
                .push(Request::TraceWave(self.id().clone(), Some(wave)));
            state.rollout_changed();
        }
    }

    pub(super) fn on_traced(&mut self, state: &mut MasterState, step: Step, now: Moment) {
        // The wave's own event may have arrived just now, and outranks the search.
        self.apply_publish_result(state, now);
        if self.newest_wave != WaveState::Tracing {
            return;
        }
        self.newest_wave = WaveState::Idle;
        if let Step::Sent { jid } = &step {
            self.follow_wave(state, jid, now);
        }
        self.apply_and_journal(state, step, now);
    }

    fn stop_tracing(&mut self, state: &mut MasterState) {
        if self.newest_wave == WaveState::Tracing {
            self.newest_wave = WaveState::Idle;
            state
                .requests
                .push(Request::TraceWave(self.id().clone(), None));
        }
    }

    /// Follows a wave that was sent, whether or not the job cache has it.
    pub(super) fn follow_wave(&mut self, state: &mut MasterState, jid: &Jid, now: Moment) {
        let minions = self.rollout.wave(jid);
        let load = self.rollout.load(jid, minions, &state.master.user);
        state.keep(Job::from_load(load, now));
        state.load_and_probe(jid);
        self.waves.insert(jid.clone(), 0);
    }
}

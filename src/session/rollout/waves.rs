//! Sending a wave, and finding out whether the master took it.

use std::time::Duration;

use super::recovery::Inquiry;
use super::{Blocker, Driver};
use crate::engine::job::{Delivery, Job};
use crate::engine::probing::recipients::Recipients;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{PublishError, Purpose};
use crate::engine::rollout::{JournalEntry, Outcome, Step};
use crate::engine::state::{Launch, MasterState};
use crate::session::{Session, now};
use crate::transport::Master;

/// The wait before another try at a wave that could not be journaled or sent.
const SETBACK: Duration = Duration::from_secs(1);

impl Driver {
    pub(super) fn launch_wave(&mut self, state: &mut MasterState, master: &Master) {
        let at = now();
        if at < self.not_before {
            return;
        }
        let Some(Step::Start { jid, minions }) = self.rollout.next_wave(at, || state.new_jid(at))
        else {
            return;
        };
        let entry = JournalEntry {
            at,
            step: Step::Start {
                jid: jid.clone(),
                minions: minions.clone(),
            },
        };
        let kept = self.journal.keep_secrets_for(&self.rollout, &state.secrets);
        if let Err(error) = kept.and_then(|()| self.journal.commit(&entry)) {
            (self.fault, self.not_before) = (Some(Blocker::Journal(error)), at + SETBACK);
            return;
        }
        self.fault = None;
        self.waves.insert(jid.clone(), 0);
        let (call, purpose) = (
            self.rollout.plan().call.clone(),
            Purpose::Rollout(self.id().clone()),
        );
        let mut recipients = Recipients::of(minions);
        recipients.drop_keyless(|id| master.is_key_file_gone(id), &state.fleet);
        state.launch(
            Launch {
                jid,
                call,
                purpose,
                recipients,
            },
            at,
        );
        self.apply(state, &entry);
    }

    pub(super) fn follow_delivery(&mut self, state: &mut MasterState) {
        let Some(jid) = self.rollout.unconfirmed().cloned() else {
            return;
        };
        let delivery = state
            .jobs
            .get(&jid)
            .filter(|_| self.waves.contains_key(&jid))
            .map(Job::delivery);
        match delivery.cloned() {
            None | Some(Delivery::Sending | Delivery::Unconfirmed(_)) => return,
            Some(Delivery::Accepted) => self.take(state, Step::Sent { jid }),
            // A list matches nobody only if none of its minions has a key.
            Some(Delivery::Refused(PublishError::NoMatch)) => {
                let ended = |id| Step::Ended {
                    id,
                    outcome: Outcome::NoKey,
                    note: "its key is gone".into(),
                };
                let ends: Vec<_> = self.rollout.wave(&jid).into_iter().map(ended).collect();
                self.waves.remove(&jid);
                self.steer(state, ends.into_iter().chain([Step::Sent { jid }]));
            }
            Some(Delivery::Refused(PublishError::NotSent(_))) => {
                self.not_before = now() + SETBACK;
                self.take(state, Step::Unsent { jid });
            }
            Some(Delivery::Refused(refusal)) => {
                self.fault = Some(Blocker::Refused(refusal));
                self.steer(state, [Step::Unsent { jid }, Step::Pause]);
            }
        }
        self.inquiry = None;
    }

    /// Finds out what became of a wave that the master never acknowledged.
    pub(super) fn inquire(&mut self, session: &mut Session) {
        self.follow_delivery(session.state_mut());
        let Some(jid) = self.rollout.unconfirmed().cloned() else {
            return;
        };
        let state = session.state();
        let is_sending = state
            .jobs
            .get(&jid)
            .is_some_and(|wave| *wave.delivery() == Delivery::Sending);
        if is_sending || !state.connection.is_up() {
            self.inquiry = None;
            return;
        }
        let inquiry = self
            .inquiry
            .get_or_insert_with(|| Inquiry::open(session, &self.rollout, jid.clone()));
        let Some(step) = inquiry.verdict() else {
            return;
        };
        self.inquiry = None;
        if matches!(step, Step::Sent { .. }) {
            self.adopt(session.state_mut(), &jid);
        }
        self.take(session.state_mut(), step);
    }

    /// Follows a wave that is out, whether or not the job cache knows it.
    pub(super) fn adopt(&mut self, state: &mut MasterState, jid: &Jid) {
        let load = self
            .rollout
            .load(jid, self.rollout.wave(jid), &state.master.user);
        state.keep(Job::published(load, now()));
        state.follow(jid);
        self.waves.insert(jid.clone(), 0);
    }
}

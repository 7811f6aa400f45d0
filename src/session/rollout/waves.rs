//! Sending a wave, and finding out whether the master took it.

use std::time::Duration;

use super::recovery::Inquiry;
use super::{Driver, Fault};
use crate::engine::jid::Jid;
use crate::engine::job::{Delivery, Job};
use crate::engine::publish::{PublishError, Purpose};
use crate::engine::rollout::{Entry, Outcome, Step};
use crate::engine::roster::Roster;
use crate::engine::world::{Launch, World};
use crate::session::{Session, now};
use crate::transport::Master;

/// The wait before another try at a wave that could not be journaled or sent.
const SETBACK: Duration = Duration::from_secs(1);

impl Driver {
    pub(super) fn launch_wave(&mut self, world: &mut World, master: &Master) {
        let at = now();
        if at < self.not_before {
            return;
        }
        let Some(Step::Start { jid, minions }) = self.rollout.next_wave(at, || world.new_jid(at))
        else {
            return;
        };
        let entry = Entry {
            at,
            step: Step::Start {
                jid: jid.clone(),
                minions: minions.clone(),
            },
        };
        let kept = self.journal.keep_secrets_for(&self.rollout, &world.secrets);
        if let Err(error) = kept.and_then(|()| self.journal.commit(&entry)) {
            (self.fault, self.not_before) = (Some(Fault::Journal(error)), at + SETBACK);
            return;
        }
        self.fault = None;
        self.waves.insert(jid.clone(), 0);
        let (call, purpose) = (
            self.rollout.plan().call.clone(),
            Purpose::Rollout(self.id().clone()),
        );
        let mut roster = Roster::of(minions);
        roster.drop_keyless(|id| master.is_key_file_gone(id), &world.fleet);
        world.launch(
            Launch {
                jid,
                call,
                purpose,
                roster,
            },
            at,
        );
        self.apply(world, &entry);
    }

    pub(super) fn follow_delivery(&mut self, world: &mut World) {
        let Some(jid) = self.rollout.unconfirmed().cloned() else {
            return;
        };
        let delivery = world
            .jobs
            .get(&jid)
            .filter(|_| self.waves.contains_key(&jid))
            .map(Job::delivery);
        match delivery.cloned() {
            None | Some(Delivery::Sending | Delivery::Unconfirmed(_)) => return,
            Some(Delivery::Accepted) => self.take(world, Step::Sent { jid }),
            // A list matches nobody only if none of its minions has a key.
            Some(Delivery::Refused(PublishError::NoMatch)) => {
                let ended = |id| Step::Ended {
                    id,
                    outcome: Outcome::NoKey,
                    note: "its key is gone".into(),
                };
                let ends: Vec<_> = self.rollout.wave(&jid).into_iter().map(ended).collect();
                self.waves.remove(&jid);
                self.steer(world, ends.into_iter().chain([Step::Sent { jid }]));
            }
            Some(Delivery::Refused(PublishError::NotSent(_))) => {
                self.not_before = now() + SETBACK;
                self.take(world, Step::Unsent { jid });
            }
            Some(Delivery::Refused(refusal)) => {
                self.fault = Some(Fault::Refused(refusal));
                self.steer(world, [Step::Unsent { jid }, Step::Pause]);
            }
        }
        self.inquiry = None;
    }

    /// Finds out what became of a wave that the master never acknowledged.
    pub(super) fn inquire(&mut self, session: &mut Session) {
        self.follow_delivery(session.world_mut());
        let Some(jid) = self.rollout.unconfirmed().cloned() else {
            return;
        };
        let world = session.world();
        let is_sending = world
            .jobs
            .get(&jid)
            .is_some_and(|wave| *wave.delivery() == Delivery::Sending);
        if is_sending || !world.hearing.is_up() {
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
            self.adopt(session.world_mut(), &jid);
        }
        self.take(session.world_mut(), step);
    }

    /// Follows a wave that is out, whether or not the job cache knows it.
    pub(super) fn adopt(&mut self, world: &mut World, jid: &Jid) {
        let load = self
            .rollout
            .load(jid, self.rollout.wave(jid), &world.master.user);
        world.keep(Job::published(load, now()));
        world.follow(jid);
        self.waves.insert(jid.clone(), 0);
    }
}

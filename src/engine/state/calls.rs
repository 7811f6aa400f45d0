//! Calls to minions whose answers are collected and not shown as a job, such as a ping.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{MasterState, Request};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::probing::pending_call::{Answers, PendingCall};
use crate::engine::protocol::event::CachedJob;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{
    Call, FIND_JOB, PING, Publish, PublishError, Purpose, TargetBody, TargetKind, WireTarget,
};
use crate::engine::state::stream::{Coverage, DELAYED};

impl MasterState {
    /// Sends `call` to `minions`, and delivers their answers once all are in or `wait` is over.
    pub fn ask(
        &mut self,
        minions: BTreeSet<MinionId>,
        call: Call,
        wait: Option<Duration>,
        now: Moment,
    ) -> Jid {
        let jid = self.new_jid(now);
        let target = if call.is_probe() {
            self.probe_target(&minions)
        } else {
            WireTarget::list(&minions)
        };
        self.pending_call(
            Publish {
                jid: jid.clone(),
                target,
                purpose: purpose_of(&call),
                call,
            },
            minions,
            wait,
            now,
        );
        jid
    }

    /// A long list is slow for the master to check, and a probe may go to anybody.
    pub(super) fn probe_target(&self, minions: &BTreeSet<MinionId>) -> WireTarget {
        let is_everybody = minions.len() > 1 && *minions == self.keys.accepted;
        if is_everybody && self.master.syndic_wait.is_none() {
            everybody()
        } else {
            WireTarget::list(minions)
        }
    }

    /// The probe that any live minion answers. Under an ACL only `find_job` needs no grant.
    pub fn presence_probe(&self) -> Call {
        if self.master.restricted {
            Call::new(FIND_JOB, [Jid::at(Moment::default()).as_str().into()])
        } else {
            Call::new(PING, [])
        }
    }

    /// Asks the whole fleet whether it is there; the answers show in [`MasterState::reach`].
    pub fn ping(&mut self, now: Moment) {
        let jid = self.new_jid(now);
        self.pings.insert(jid.clone());
        self.changes.reach = true;
        let publish = Publish {
            jid: jid.clone(),
            target: everybody(),
            call: self.presence_probe(),
            purpose: Purpose::Probe,
        };
        self.pending_call(publish, self.keys.accepted.clone(), None, now);
        // Minions behind a syndic become known by answering this.
        if let Some(ping) = self.pending_calls.get_mut(&jid) {
            ping.open_until = now + self.master.syndic_wait.unwrap_or_default();
        }
    }

    pub(super) fn tick_pending_calls(&mut self, now: Moment) {
        let complete = self
            .pending_calls
            .iter()
            .filter(|(_, pending_call)| pending_call.is_complete(now));
        for jid in complete.map(|(jid, _)| jid.clone()).collect::<Vec<_>>() {
            self.end_call(&jid, None);
        }
        let excused = self.connection.excused_until();
        let overdue = self.pending_calls.iter().filter_map(|(jid, pending_call)| {
            Some((jid.clone(), pending_call.overdue(excused, now)?))
        });
        for (jid, due) in overdue.collect::<Vec<_>>() {
            match self.stream.coverage(due) {
                Coverage::Impossible(why) => {
                    let why = format!("{DELAYED}. The job cache could not be used instead: {why}");
                    self.end_call(&jid, Some(PublishError::OutcomeUnknown(why)));
                }
                Coverage::NotYet => {}
                Coverage::Complete if self.connection.answered_since(due) => {
                    self.end_call(&jid, None)
                }
                Coverage::Complete => self.connection.check_soon(now),
            }
        }
    }

    /// Takes the answers that came during a gap from the job cache. A call is never sent again.
    pub(super) fn fill_call(&mut self, jid: &Jid, cached: Option<CachedJob>, now: Moment) {
        let Some((pending_call, cached)) = self.pending_calls.get_mut(jid).zip(cached) else {
            let why = "some answers were lost, and the job cache does not have them; try again";
            return self.end_call(jid, Some(PublishError::OutcomeUnknown(why.into())));
        };
        for answer in &cached.returns {
            pending_call.answer(answer, now);
        }
        pending_call.has_gap = false;
        pending_call.on_publish_accepted(now);
    }

    pub(super) fn end_call(&mut self, jid: &Jid, failure: Option<PublishError>) {
        let Some(pending_call) = self.pending_calls.remove(jid) else {
            return;
        };
        let (answered, silent) = (
            pending_call.answers.returns.len(),
            pending_call.answers.silent.len(),
        );
        tracing::info!(%jid, answered, silent, failed = failure.is_some(), "call ended");
        if pending_call.is_probe && failure.is_none() {
            for id in &pending_call.answers.silent {
                tracing::info!(%jid, minion = ?id, "unreachable: no answer to the probe");
                self.reach.silent(id, pending_call.sent);
            }
            self.changes.reach |= !pending_call.answers.silent.is_empty();
        }
        let outcome: Result<Answers, _> = failure.map_or(Ok(pending_call.answers), Err);
        if !self.pings.remove(jid) {
            return self.requests.push(Request::Deliver(jid.clone(), outcome));
        }
        self.changes.reach = true;
        if let Some(error) = outcome
            .err()
            .filter(|error| *error != PublishError::NoMatch)
        {
            self.report(format!("The minions were not pinged: {error}"));
        }
    }

    fn pending_call(
        &mut self,
        publish: Publish,
        minions: BTreeSet<MinionId>,
        wait: Option<Duration>,
        now: Moment,
    ) {
        let wait = self
            .timeouts
            .call_timeout(&self.master)
            .max(wait.unwrap_or_default());
        let jid = publish.jid.clone();
        self.pending_calls.insert(
            jid.clone(),
            PendingCall::new(jid.clone(), minions, publish.call.is_probe(), wait, now),
        );
        if self.connection.is_up() {
            self.publish(publish)
        } else {
            self.end_call(&jid, Some(self.cannot_send()))
        }
    }
}

fn everybody() -> WireTarget {
    WireTarget::new(TargetKind::Glob, TargetBody::Text("*".into()))
}

fn purpose_of(call: &Call) -> Purpose {
    if call.is_probe() {
        Purpose::Probe
    } else {
        Purpose::Job
    }
}

//! Running roll calls, and passing their late answers on to the jobs that they were for.

use std::collections::HashSet;
use std::time::Duration;

use super::{MasterState, Request, WaitFor};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::job::{Delivery, Ran};
use crate::engine::probing::roll_call::{Probe, Questions, RollCall};
use crate::engine::protocol::event::Return;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Accepted, Publish, PublishError, Purpose, WireTarget};
use crate::engine::state::stream::{Coverage, DELAYED};

/// A review that is left open for longer has no latecomers.
const KEPT_FOR: Duration = Duration::from_secs(600);

impl MasterState {
    /// Starts a roll call, and returns its id. It ends in a [`Request::DeliverRollCall`].
    pub fn start_roll_call(&mut self, questions: Questions, wait: WaitFor, now: Moment) -> Jid {
        self.roll_calls
            .retain(|_, old| !old.is_over() || now.since(old.began) < KEPT_FOR);
        let id = self.new_jid(now);
        let mut roll_call = RollCall::new(id.clone(), questions, now);
        if !self.connection.is_up() && !self.connection.is_briefly_stalled(now) {
            roll_call.fail(self.cannot_send());
        }
        self.undelivered.insert(id.clone(), wait);
        self.advance_roll_call(roll_call, now);
        id
    }

    pub fn roll_call(&self, id: &Jid) -> Option<&RollCall> {
        self.roll_calls.get(id)
    }

    /// Takes the master's answer to a [`Request::PublishAgain`].
    pub fn on_late_publish_reply(
        &mut self,
        jid: &Jid,
        minions: &[MinionId],
        answer: Result<Accepted, PublishError>,
    ) {
        self.change_job(jid, |job| job.on_late_publish_reply(minions, answer));
        self.changes.jobs.insert(jid.clone());
    }

    pub(super) fn roll_call_with(&mut self, probe: &Jid) -> Option<&mut RollCall> {
        self.roll_calls.values_mut().find(|it| it.has_probe(probe))
    }

    pub(super) fn is_roll_call_probe(&self, jid: &Jid) -> bool {
        self.roll_calls.values().any(|it| it.has_probe(jid))
    }

    pub(super) fn on_roll_call_return(&mut self, answer: &Return, now: Moment) {
        let is_resource = self.master.resources.contains_key(&answer.id);
        let Some(roll_call) = self.roll_call_with(&answer.jid) else {
            return;
        };
        if !is_resource {
            roll_call.on_return(answer, now);
        }
        // A roll call that is over gets no more ticks.
        if roll_call.is_over() {
            self.admit_latecomers(now);
        }
        self.changes.roll_calls = true;
    }

    pub(super) fn tick_roll_calls(&mut self, now: Moment) {
        let is_due =
            |id: &Jid, it: &mut RollCall| !it.is_over() || self.undelivered.contains_key(id);
        let due: Vec<_> = self.roll_calls.extract_if(.., is_due).collect();
        for (_, roll_call) in due {
            self.advance_roll_call(roll_call, now);
        }
        self.admit_latecomers(now);
    }

    /// A job that has not been sent yet must not be sent with only some of the answers.
    pub(super) fn fail_undelivered_roll_calls(&mut self, error: &PublishError, now: Moment) {
        for id in self.undelivered.keys() {
            if let Some(roll_call) = self.roll_calls.get_mut(id) {
                roll_call.fail(error.clone());
            }
        }
        self.tick_roll_calls(now);
    }

    fn advance_roll_call(&mut self, mut roll_call: RollCall, now: Moment) {
        if !roll_call.is_over() && self.connection.is_up() {
            roll_call.tick(now, |time| self.stream.coverage(time) == Coverage::Complete);
            self.send_probes(&mut roll_call, now);
            self.end_if_overdue(&mut roll_call, now);
        }
        let syndic_wait = self.master.syndic_wait.unwrap_or_default();
        let is_ready = roll_call.is_ready(now, syndic_wait, |time| {
            self.stream.coverage(time) == Coverage::Complete
        });
        let is_wanted = match self.undelivered.get(&roll_call.id) {
            // Its job could not be sent.
            _ if roll_call.failure.is_none() && self.connection.is_briefly_stalled(now) => false,
            Some(WaitFor::PromptAnswers) => is_ready,
            Some(WaitFor::AllAnswers) => {
                roll_call.is_over() || (is_ready && roll_call.is_complete())
            }
            None => false,
        };
        if is_wanted {
            tracing::info!(id = %roll_call.id, matching = roll_call.matching().count(), failed = roll_call.failure.is_some(), "roll call ready");
            self.undelivered.remove(&roll_call.id);
            let copy = Box::new(roll_call.clone());
            self.requests.push(Request::DeliverRollCall(copy));
        }
        if is_ready && roll_call.is_answered() {
            roll_call.end();
        }
        self.changes.roll_calls |= roll_call.is_over();
        self.roll_calls.insert(roll_call.id.clone(), roll_call);
    }

    fn send_probes(&mut self, roll_call: &mut RollCall, now: Moment) {
        for (jid, probe) in roll_call.take_probes(|| self.new_jid(now)) {
            let (target, call) = match probe {
                Probe::Ping(expression) => (expression.target, None),
                Probe::ById(ids, call) => (self.probe_target(&ids), call),
            };
            self.publish(Publish {
                jid,
                target,
                call: call.unwrap_or_else(|| self.presence_probe()),
                purpose: Purpose::Probe,
            });
        }
    }

    fn end_if_overdue(&mut self, roll_call: &mut RollCall, now: Moment) {
        if let Some(why) = self.stream.poll_error() {
            return roll_call.fail(PublishError::OutcomeUnknown(format!(
                "{DELAYED}. The job cache could not be used instead: {why}"
            )));
        }
        let wait = self.timeouts.call_timeout(&self.master);
        let Some(due) = roll_call.overdue(wait, self.connection.excused_until(), now) else {
            return;
        };
        if !self.connection.answered_since(due) {
            self.connection.check_soon(now);
        } else if self.stream.coverage(due) == Coverage::Complete {
            roll_call.end();
            for id in roll_call.silent() {
                tracing::info!(roll_call = %roll_call.id, minion = ?id, "unreachable: no answer to the roll call");
                self.reach.silent(id, roll_call.began);
                self.changes.reach = true;
            }
        }
    }

    pub(super) fn admit_latecomers(&mut self, now: Moment) {
        if !self.connection.is_up() || self.is_leaving {
            return;
        }
        let jids = self
            .jobs
            .jids(|job| job.roll_call().is_some() && *job.delivery() == Delivery::Accepted);
        let roll_calls = std::mem::take(&mut self.roll_calls);
        for jid in jids {
            let mut again = None;
            self.change_job(&jid, |job| {
                let roll_call = job.roll_call().and_then(|id| roll_calls.get(id));
                let joining = job.take_latecomers(roll_call, now);
                let earlier = || {
                    let late: HashSet<_> = joining.iter().collect();
                    let sent = job
                        .rows()
                        .filter(|row| row.ran != Ran::No && !late.contains(&row.id));
                    sent.map(|row| row.id.clone()).collect()
                };
                again = (!joining.is_empty()).then(|| {
                    (
                        super::tracking::with_typed_target(job.load.call.clone(), job),
                        earlier(),
                        joining.clone(),
                    )
                });
            });
            if let Some((call, earlier, joining)) = again {
                tracing::info!(%jid, minions = joining.len(), "sending the job to latecomers");
                // The same jid, so that it stays one job. None of these was in the first publish.
                let publish = Publish {
                    jid,
                    target: WireTarget::list(&joining),
                    call,
                    purpose: Purpose::Latecomers { earlier },
                };
                self.requests.push(Request::PublishAgain(publish, joining));
            }
        }
        self.roll_calls = roll_calls;
    }
}

//! Updates a job from the master's reply, from events and from the job cache.

use std::collections::HashSet;

use super::{Audience, Cause, Delivery, Flag, Forecast, Job, Row, Status};
use crate::engine::MinionId;
use crate::engine::call::functions;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::{
    self, AuthVerdict, CachedJob, Event, EventKind, Origin, Return,
};
use crate::engine::protocol::publish::{Accepted, PublishError, TargetBody, TargetKind};

/// How often an unreachable minion that reappears is probed again for the same job.
const MAX_REOPENINGS: u8 = 3;
const MAX_RETURN_BYTES: usize = 2 << 30;

impl Job {
    /// Handles the master's reply to our publish.
    pub fn on_publish_reply(&mut self, answer: Result<Accepted, PublishError>) {
        match answer {
            Ok(accepted) => {
                self.delivery = Delivery::Accepted;
                if self.audience == Audience::Broadcast {
                    let is_unseen = |row: &Row| {
                        row.status == Status::Unknown || row.flags.contains(&Flag::Unexpected)
                    };
                    let saw_nobody = self.rows().all(is_unseen);
                    let unseen = |id: &&MinionId| {
                        self.row(id)
                            .map_or(saw_nobody, |row| row.cause == Some(Cause::CannotAsk))
                    };
                    let unseen: Vec<_> = accepted.minions.iter().filter(unseen).cloned().collect();
                    for id in unseen {
                        self.put(Row::pending(id));
                    }
                }
            }
            Err(PublishError::OutcomeUnknown(_)) if self.forecast_seen() => {
                self.delivery = Delivery::Accepted
            }
            Err(PublishError::OutcomeUnknown(why)) => {
                self.delivery = Delivery::Unconfirmed(why);
                self.on_master_down();
            }
            Err(refusal) => {
                let note = format!("The publish failed: {refusal}");
                self.skip_latecomers();
                self.update_awaited(|row| {
                    *row = Row::because(row.id.clone(), Cause::Skipped).with_note(&note)
                });
                self.delivery = Delivery::Refused(refusal);
            }
        }
    }

    /// Handles an event that carries this job's jid.
    pub fn on_event(&mut self, event: &Event, now: Moment) {
        self.confirm();
        match &event.kind {
            EventKind::Published(load) if self.audience == Audience::Forecast => {
                self.add_forecast(&load.minions, &load.missing);
            }
            EventKind::Forecast { minions, .. } if self.audience.is_open() => {
                self.add_forecast(minions, &[]);
            }
            EventKind::Started { id, .. } => self.seen_running(id, Cause::StillRunning, now),
            EventKind::Progress {
                id, done, total, ..
            } => {
                self.seen_running(id, Cause::StillRunning, now);
                self.update_minion(id, |row| row.progress = Some((*done, *total)));
            }
            EventKind::Returned(ret) if self.row(&ret.id).is_some_and(|row| row.ret.is_some()) => {
                self.second_return(ret);
            }
            EventKind::Returned(ret) => {
                if self.typed_target.is_none() {
                    self.typed_target = event.data.get("metadata").and_then(event::typed_target);
                }
                self.record_return(ret.clone());
                self.count_arrival(now);
            }
            _ => {}
        }
    }

    /// Handles an event about one of this job's minions that does not carry the jid.
    pub fn on_minion_event(&mut self, id: &str, kind: &EventKind, now: Moment) {
        let mut reopened = false;
        self.update_minion(id, |row| {
            match kind {
                _ if row.has_returned() => return,
                EventKind::Auth {
                    verdict: AuthVerdict::Denied,
                    ..
                } => return row.evidence.key_denied = true,
                EventKind::MinionStarted(_) => row.evidence.restarted = Some(now),
                EventKind::Returned(_) => {}
                _ => return,
            }
            let was_sent = row.cause != Some(Cause::UnreachableAtStart);
            if row.status == Status::Unreachable
                && was_sent
                && row.evidence.reopened < MAX_REOPENINGS
            {
                row.reopen();
                row.evidence.forget_silence();
                row.evidence.reopened += 1;
                reopened = true;
            }
        });
        if reopened {
            self.probe_soon();
        }
    }

    /// Handles a minion's answer to any `find_job`, `term_job` or `kill_job` about this job.
    pub fn on_saltutil_return(&mut self, fun: &str, answer: &Return, now: Moment) {
        match (fun, &*answer.value) {
            ("saltutil.find_job", job) if job.get("jid").is_some() => {
                let queued = job.get("queued").is_some_and(Value::is_truthy);
                let cause = if queued {
                    Cause::Queued
                } else {
                    Cause::StillRunning
                };
                self.seen_running(&answer.id, cause, now);
            }
            (
                "saltutil.term_job" | "saltutil.kill_job" | "saltutil.signal_job",
                Value::Str(said),
            ) if said.starts_with("Signal 9 ") || said.starts_with("Signal 15 ") => {
                self.skip_latecomers();
                self.update_minion(&answer.id, |row| {
                    if !row.has_returned() {
                        row.conclude(Cause::Stopped);
                    }
                });
            }
            _ => {}
        }
    }

    /// Adds data from the job cache that did not arrive on the bus.
    pub fn backfill(&mut self, cached: CachedJob) {
        self.confirm();
        if self.audience == Audience::Forecast {
            // Prefer the cached load: only it has the target's delimiter, and a minion can put
            // anything in a return.
            if !cached.load.call.fun.is_empty() && (cached.load.has_args || !self.load.has_args) {
                self.load.has_args = cached.load.has_args;
                (self.load.call, self.load.user) = (cached.load.call, cached.load.user);
            }
            self.load.target = cached.load.target.or(self.load.target.take());
            self.load.origin = cached.load.origin;
            self.typed_target = cached.load.typed_target;
            self.load.purpose = cached.load.purpose.or(self.load.purpose.take());
            self.add_forecast(&cached.load.minions, &cached.load.missing);
        }
        for ret in cached.returns {
            if self.row(&ret.id).is_none_or(|row| row.ret.is_none()) {
                let position = self.record_return(ret);
                self.rows[position].evidence.backfilled = true;
            }
        }
        for (id, error) in cached.damaged {
            if !self.row(&id).is_some_and(Row::has_returned) {
                self.put(Row::because(id, Cause::ReturnDamaged).with_note(error));
            }
        }
    }

    /// The master is not answering, so pending minions are not marked unreachable.
    pub fn on_master_down(&mut self) {
        self.update_awaited(|row| {
            if row.status == Status::Pending {
                row.conclude(Cause::MasterDown);
            }
        });
    }

    /// Records that the master was unavailable, so returns may have been lost.
    pub fn on_master_outage(&mut self) {
        self.update_awaited(|row| row.evidence.master_away = true);
    }

    /// The master expects every listed minion that has a key, so any other has lost its key.
    pub fn find_deleted_keys(&mut self, expected: &[MinionId]) {
        let is_list = self
            .load
            .target
            .as_ref()
            .is_some_and(|it| it.kind == TargetKind::List);
        if is_list && !expected.is_empty() && expected.len() < self.awaited {
            let expected: HashSet<_> = expected.iter().collect();
            self.update_awaited(|row| {
                if !expected.contains(&row.id) {
                    row.conclude(Cause::KeyDeleted);
                }
            });
        }
    }

    /// Events are arriving again after a gap.
    pub fn on_master_up(&mut self) {
        if matches!(self.delivery, Delivery::Unconfirmed(_)) {
            return;
        }
        self.update_awaited(|row| {
            if row.cause == Some(Cause::MasterDown) {
                row.reopen();
            }
            row.silent = false;
            row.evidence.forget_silence();
        });
        self.probe_soon();
    }

    fn confirm(&mut self) {
        if let Some(schedule) = &mut self.probe_schedule {
            schedule.announced = true;
        }
        if matches!(self.delivery, Delivery::Unconfirmed(_)) {
            self.delivery = Delivery::Accepted;
            self.on_master_up();
        }
    }

    fn forecast_seen(&self) -> bool {
        self.probe_schedule
            .as_ref()
            .is_some_and(|schedule| schedule.announced)
    }

    pub(super) fn add_forecast(&mut self, minions: &[MinionId], missing: &[MinionId]) {
        if !minions.is_empty() {
            self.forecast = Forecast::Known;
        }
        if let Some(target) = &mut self.load.target
            && let Some(ids) = target.of_all_waves(minions)
        {
            target.body = TargetBody::Words(ids);
        }
        self.rows
            .reserve(minions.len().saturating_sub(self.rows.len()));
        for id in minions {
            let position = self.position(id);
            self.update(position, |row| {
                row.flags.retain(|flag| *flag != Flag::Unexpected);
                if row.status == Status::NoKey {
                    row.reopen();
                }
            });
        }
        for id in missing {
            if self.row(id).is_none() {
                self.put(Row::because(id.clone(), Cause::NoSuchMinion));
            }
        }
    }

    fn record_return(&mut self, ret: Return) -> usize {
        let is_foretold = self.forecast == Forecast::Known && self.load.origin != Origin::Master;
        let unexpected = is_foretold && self.row(&ret.id).is_none();
        let position = self.position(&ret.id);
        let is_full = self.weight > MAX_RETURN_BYTES;
        self.load.purpose = self.load.purpose.take().or_else(|| ret.purpose.clone());
        let has_no_states = functions::runs_states(&self.load.call.fun)
            && ret.retcode == 2
            && ret.value.as_map().is_some_and(<[_]>::is_empty);
        self.update(position, |row| {
            row.record_return(ret);
            if has_no_states {
                row.flag(Flag::NoStates);
            }
            if is_full {
                row.ret = None;
                row.note = Some(
                    "This job's returns exceed 2 GiB, so this one is only in the job cache.".into(),
                );
            }
            if unexpected {
                row.flag(Flag::Unexpected);
            }
        });
        position
    }

    /// Keeps the first return. One that was read from the job cache may still arrive on the bus.
    fn second_return(&mut self, ret: &Return) {
        self.update_minion(&ret.id, |row| {
            if !std::mem::take(&mut row.evidence.backfilled) {
                row.flag(Flag::Duplicate);
            }
        });
    }

    pub(super) fn seen_running(&mut self, id: &str, cause: Cause, now: Moment) {
        self.update_minion(id, |row| {
            if !row.has_returned() && row.status != Status::Stopped {
                row.evidence.running(now);
                row.reopen();
                row.conclude(cause);
            }
        });
    }
}

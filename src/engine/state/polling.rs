//! Reading returns from the job cache while the event stream is late.

use std::collections::{BTreeSet, HashMap};

use super::{MasterState, Request, is_live};
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::event::{CachedJob, Event, EventKind};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, FIND_JOB, Publish, Purpose, WireTarget};
use crate::engine::state::stream::DELAYED;

/// A minion that answers a job's older probes answers these too.
const NEWEST_PROBES: usize = 3;

impl MasterState {
    pub fn stream_delayed(&mut self, now: Moment) {
        if self.stream.delayed(now) {
            tracing::warn!("the event stream is delayed; polling the job cache");
            self.report(format!(
                "{DELAYED}. Returns are read from the job cache meanwhile"
            ));
        }
    }

    /// Takes what the job cache holds for a job, a probe or a question.
    pub fn returns_read(
        &mut self,
        jid: &Jid,
        cached: Result<Option<CachedJob>, MasterError>,
        now: Moment,
    ) {
        let cached = cached.map_err(|error| error.message);
        let cached = cached.and_then(|job| job.ok_or_else(|| "it does not have the job".into()));
        self.stream.polled(jid, cached.as_ref().err().cloned(), now);
        let Ok(cached) = cached else { return };
        if self.jobs.get(jid).is_some() {
            return self.change_job(jid, |job| job.backfill(cached));
        }
        for answer in cached.returns {
            if self.is_new_answer(&answer) {
                let kind = EventKind::Returned(answer.clone());
                self.on_minion_seen(&answer.id, &kind, now);
                let event = Event::of_kind(String::new(), kind, Value::Nil);
                self.on_return(&event, &answer, now);
            }
        }
    }

    pub(super) fn expect_event(&mut self, jid: &Jid) {
        if self.master.stream_may_lag {
            self.stream.publishing(jid);
        }
    }

    pub(super) fn tick_stream(&mut self, now: Moment) {
        if !self.master.stream_may_lag || !self.connection.is_up() {
            return;
        }
        if self.stream.take_overdue(now) {
            self.stream_delayed(now);
        }
        if self.stream.wants_marker(now) {
            self.publish_marker(now);
        }
        let mut stream = std::mem::take(&mut self.stream);
        let jids = stream.start_poll(|| self.open_jids(), now);
        self.stream = stream;
        self.requests
            .extend(jids.into_iter().map(Request::ReadReturns));
    }

    /// The master announces a job only if it expects a minion, so the probe names one.
    fn publish_marker(&mut self, now: Moment) {
        let jid = self.new_jid(now);
        self.publish(Publish {
            target: WireTarget::list(self.keys.accepted.first()),
            call: Call::new(FIND_JOB, [jid.as_str().into()]),
            purpose: Purpose::Probe,
            jid,
        });
    }

    /// Everything to which an answer is still awaited.
    fn open_jids(&self) -> BTreeSet<Jid> {
        let jobs = self.jobs.jids(|job| is_live(job) && !job.is_parent());
        let mut probes: HashMap<_, Vec<_>> = HashMap::new();
        for (jid, sent) in &self.probes {
            if jobs.contains(&sent.job) && sent.answered.len() < sent.probe.minions.len() {
                probes.entry(&sent.job).or_default().push(jid.clone());
            }
        }
        let mut open = BTreeSet::from_iter(jobs.iter().cloned());
        for mut jids in probes.into_values() {
            jids.sort();
            open.extend(jids.into_iter().rev().take(NEWEST_PROBES));
        }
        open.extend(self.pending_calls.keys().cloned());
        let calling = self.roll_calls.values().filter(|it| !it.is_over());
        open.extend(calling.flat_map(|it| it.jids()).cloned());
        open
    }
}

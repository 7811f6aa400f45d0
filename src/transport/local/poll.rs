//! Polls the job cache for the returns of a user who may publish but may not open the bus.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::{Event, EventKind, Return};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Purpose;
use crate::transport::Error;
use crate::transport::access::Access;
use crate::transport::bus::Sink;
use crate::transport::files::JobCache;

const MIN_INTERVAL: Duration = Duration::from_millis(50);
const MAX_INTERVAL: Duration = Duration::from_secs(1);
/// How long polling continues for a probe, or for a job that has all its returns.
const GRACE_PERIOD: Duration = Duration::from_secs(60);

struct PolledJob {
    since: Instant,
    /// `None` once nothing more is expected.
    due: Option<Instant>,
    expected: HashSet<MinionId>,
    returned: HashSet<MinionId>,
}

/// Runs until the cache fails, for example because this user may not read it.
pub async fn follow(cache: &JobCache, access: &Access, sink: &mut Sink) -> Result<(), Error> {
    cache.require_readable()?;
    tracing::debug!("no permission for the bus; polling the job cache");
    sink.connected();
    let mut jobs = HashMap::new();
    loop {
        let now = Instant::now();
        for jid in access.own_jobs(|jid| !jobs.contains_key(jid)) {
            let job = PolledJob {
                since: now,
                due: Some(now),
                expected: HashSet::new(),
                returned: HashSet::new(),
            };
            jobs.insert(jid, job);
        }
        for (jid, job) in &mut jobs {
            if job.due.is_some_and(|due| due <= now) {
                job.poll(jid, cache, sink)?;
            }
        }
        tokio::time::sleep(MIN_INTERVAL).await;
    }
}

impl PolledJob {
    fn poll(&mut self, jid: &Jid, cache: &JobCache, sink: &mut Sink) -> Result<(), Error> {
        let age = self.since.elapsed();
        self.due = Some(Instant::now() + (age / 10).min(MAX_INTERVAL));
        let Some(load) = cache.load(jid)? else {
            self.due.take_if(|_| age > GRACE_PERIOD * 10);
            return Ok(());
        };
        let job = cache.job(load, |id| !self.returned.contains(id))?;
        let is_probe = job.load.purpose == Some(Purpose::Probe);
        let fun = Value::from(job.load.call.fun.as_str());
        let mut report = |suffix: &str, kind| {
            let data = Value::map([("jid", jid.as_str().into()), ("fun", fun.clone())]);
            sink.event(Event::of_kind(
                format!("salt/job/{jid}/{suffix}"),
                kind,
                data,
            ));
        };
        if job.load.minions.len() > self.expected.len() {
            self.expected = job.load.minions.iter().cloned().collect();
            report("new", EventKind::Published(job.load.clone().into()));
        }
        for found in job.returns {
            self.returned.insert(found.id.clone());
            let purpose = job.load.purpose.clone();
            let suffix = format!("ret/{}", found.id);
            report(&suffix, EventKind::Returned(Return { purpose, ..found }));
        }
        for (id, error) in job.damaged {
            self.returned.insert(id);
            sink.skipped(error);
        }
        if age > GRACE_PERIOD && (is_probe || self.expected.is_subset(&self.returned)) {
            (self.due, self.expected, self.returned) = Default::default();
        }
        Ok(())
    }
}

//! Returns for a user who may publish but not open the bus: their own jobs, from the job cache.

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

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a probe, or a job that has all its returns, is still watched for more.
const LINGER: Duration = Duration::from_secs(60);

struct PolledJob {
    since: Instant,
    /// `None` once nothing more is expected.
    due: Option<Instant>,
    expected: HashSet<MinionId>,
    returned: HashSet<MinionId>,
}

/// Runs until the cache proves to be closed to this user.
pub async fn follow(cache: &JobCache, access: &Access, sink: &mut Sink) -> Result<(), Error> {
    cache.require_readable()?;
    sink.connected();
    let mut watches = HashMap::new();
    loop {
        let now = Instant::now();
        for jid in access.own_jobs(|jid| !watches.contains_key(jid)) {
            let (expected, returned) = Default::default();
            watches.insert(
                jid,
                PolledJob {
                    since: now,
                    due: Some(now),
                    expected,
                    returned,
                },
            );
        }
        for (jid, watch) in &mut watches {
            if watch.due.is_some_and(|due| due <= now) {
                watch.look(jid, cache, sink)?;
            }
        }
        tokio::time::sleep(SHORTEST_PAUSE).await;
    }
}

impl PolledJob {
    fn look(&mut self, jid: &Jid, cache: &JobCache, sink: &mut Sink) -> Result<(), Error> {
        let age = self.since.elapsed();
        self.due = Some(Instant::now() + (age / 10).min(LONGEST_PAUSE));
        let Some(load) = cache.load(jid)? else {
            self.due.take_if(|_| age > LINGER * 10);
            return Ok(());
        };
        let job = cache.job(load, |id| !self.returned.contains(id))?;
        let is_probe = job.load.purpose == Some(Purpose::Probe);
        let fun = Value::from(job.load.call.fun.as_str());
        let mut report = |what: &str, kind| {
            let data = Value::map([("jid", jid.as_str().into()), ("fun", fun.clone())]);
            sink.event(Event::of_kind(format!("salt/job/{jid}/{what}"), kind, data));
        };
        if job.load.minions.len() > self.expected.len() {
            self.expected = job.load.minions.iter().cloned().collect();
            report("new", EventKind::Published(job.load.clone()));
        }
        for found in job.returns {
            self.returned.insert(found.id.clone());
            let purpose = job.load.purpose.clone();
            report(
                &format!("ret/{}", found.id),
                EventKind::Returned(Return { purpose, ..found }),
            );
        }
        for (id, fault) in job.damaged {
            self.returned.insert(id);
            sink.skipped(fault);
        }
        if age > LINGER && (is_probe || self.expected.is_subset(&self.returned)) {
            (self.due, self.expected, self.returned) = Default::default();
        }
        Ok(())
    }
}

//! Whether salt-api's event stream is up to date. A proxy may hold events back, and then a missing
//! return shows nothing until the job cache has been read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::jid::Jid;
use super::time::Moment;

/// The master announces a job before it answers the publish, so the event is never much later.
pub const MOST_LAG: Duration = Duration::from_millis(1500);
/// A stream that was delayed is distrusted for this long after the last job that needed it.
const DISTRUST: Duration = Duration::from_secs(60);
const POLL_PAUSE: Duration = Duration::from_millis(500);

pub const DELAYED: &str = "salt-api's events arrive late. If a proxy stands before it, turn the proxy's buffering off (nginx: `proxy_buffering off;`)";

#[derive(Debug, Default)]
pub struct StreamMonitor {
    /// Our publishes whose own event has not come, each with the time that the master took it.
    unseen: BTreeMap<Jid, Option<Moment>>,
    delayed_until: Option<Moment>,
    /// When the round of reads from the job cache began, and the jobs that are left in it.
    poll: Option<(Moment, BTreeSet<Jid>)>,
    next_poll: Moment,
    polled_until: Moment,
    /// Why a read of the latest round failed.
    fault: Option<String>,
}

/// Whether every return that was sent before some time has reached us.
#[derive(Debug, PartialEq, Eq)]
pub enum Coverage<'a> {
    Complete,
    NotYet,
    /// Holds why the job cache cannot stand in for the stream.
    Impossible(&'a str),
}

impl StreamMonitor {
    pub fn coverage(&self, until: Moment) -> Coverage<'_> {
        let is_complete = match self.delayed_until {
            Some(_) => self.polled_until >= until,
            None => self.unseen.is_empty(),
        };
        match &self.fault {
            _ if is_complete => Coverage::Complete,
            Some(fault) => Coverage::Impossible(fault),
            None => Coverage::NotYet,
        }
    }

    pub fn publishing(&mut self, jid: &Jid) {
        self.unseen.insert(jid.clone(), None);
    }

    pub fn taken(&mut self, jid: &Jid, now: Moment) {
        if let Some(taken) = self.unseen.get_mut(jid) {
            *taken = Some(now);
        }
    }

    /// The job's event has come, or never will.
    pub fn forget(&mut self, jid: &Jid) {
        self.unseen.remove(jid);
    }

    /// Their events may be among those that a gap lost.
    pub fn forget_all(&mut self) {
        self.unseen.clear();
    }

    /// Returns whether this is news.
    pub fn delayed(&mut self, now: Moment) -> bool {
        self.delayed_until.replace(now + DISTRUST).is_none()
    }

    /// Whether the event of some publish is overdue. Each counts once.
    pub fn take_overdue(&mut self, now: Moment) -> bool {
        let before = self.unseen.len();
        self.unseen
            .retain(|_, taken| taken.is_none_or(|taken| now < taken + MOST_LAG));
        self.unseen.len() < before
    }

    /// The jobs to read from the job cache now, out of those that are `open`.
    pub fn start_poll(&mut self, open: impl FnOnce() -> BTreeSet<Jid>, now: Moment) -> Vec<Jid> {
        if self.delayed_until.take_if(|until| *until < now).is_some() {
            self.fault = None;
        }
        if self.delayed_until.is_none() || self.poll.is_some() || now < self.next_poll {
            return Vec::new();
        }
        let mut jids = open();
        jids.retain(|jid| self.unseen.get(jid) != Some(&None));
        if !jids.is_empty() {
            self.delayed(now);
            self.fault = None;
            self.poll = Some((now, jids.clone()));
        }
        jids.into_iter().collect()
    }

    pub fn polled(&mut self, jid: &Jid, fault: Option<String>, now: Moment) {
        let Some((began, left)) = &mut self.poll else {
            return;
        };
        if !left.remove(jid) {
            return;
        }
        self.fault = fault.or(self.fault.take());
        if left.is_empty() {
            if self.fault.is_none() {
                self.polled_until = *began;
            }
            (self.poll, self.next_poll) = (None, now + POLL_PAUSE);
        }
    }
}

//! Whether salt-api's event stream is up to date. A proxy may hold events back, and then a missing
//! return shows nothing until the job cache has been read.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::engine::data::time::Moment;
use crate::engine::protocol::jid::Jid;

/// The master announces a job before it answers the publish, so the event is never much later.
pub const MOST_LAG: Duration = Duration::from_millis(1500);
/// A stream that was delayed is distrusted for this long after the last job that needed it.
const DISTRUST: Duration = Duration::from_secs(60);
const POLL_PAUSE: Duration = Duration::from_millis(500);

pub const DELAYED: &str = "salt-api's events arrive late. If it is behind a proxy, turn the proxy's buffering off (nginx: `proxy_buffering off;`)";

#[derive(Debug, Default)]
pub struct StreamMonitor {
    /// Our publishes whose own event has not come, each with the time that the master took it.
    unseen: BTreeMap<Jid, Option<Moment>>,
    /// When the latest publish whose event has come was sent. A proxy may hold back all after it.
    /// `None` on a route that has no proxy.
    current_until: Option<Moment>,
    /// The latest time for which coverage was asked.
    wanted_until: Cell<Moment>,
    next_marker: Moment,
    delayed_until: Option<Moment>,
    /// When the round of reads from the job cache began, and the jobs that are left in it.
    poll: Option<(Moment, BTreeSet<Jid>)>,
    next_poll: Moment,
    polled_until: Moment,
    /// Why a read of the latest round failed.
    poll_error: Option<String>,
}

/// Whether every return that was sent before some time has reached us.
#[derive(Debug, PartialEq, Eq)]
pub enum Coverage<'a> {
    Complete,
    NotYet,
    /// Holds why the job cache cannot be read in place of the stream.
    Impossible(&'a str),
}

impl StreamMonitor {
    /// An answer of `NotYet` also makes the monitor find out.
    pub fn coverage(&self, until: Moment) -> Coverage<'_> {
        self.wanted_until.update(|wanted| wanted.max(until));
        match &self.poll_error {
            _ if self.covers(until) => Coverage::Complete,
            Some(error) => Coverage::Impossible(error),
            None => Coverage::NotYet,
        }
    }

    fn covers(&self, until: Moment) -> bool {
        self.current_until
            .is_none_or(|current| current.max(self.polled_until) >= until)
    }

    pub fn poll_error(&self) -> Option<&str> {
        self.poll_error.as_deref()
    }

    /// Whether to publish a probe now, whose event will show how far the stream has got.
    pub fn wants_marker(&mut self, now: Moment) -> bool {
        let is_idle = self.unseen.is_empty() && self.delayed_until.is_none();
        let is_due = is_idle && now >= self.next_marker && !self.covers(self.wanted_until.get());
        if is_due {
            self.next_marker = now + POLL_PAUSE;
        }
        is_due
    }

    pub fn publishing(&mut self, jid: &Jid) {
        self.current_until.get_or_insert_default();
        self.unseen.insert(jid.clone(), None);
    }

    pub fn on_publish_accepted(&mut self, jid: &Jid, now: Moment) {
        if let Some(taken) = self.unseen.get_mut(jid) {
            *taken = Some(now);
        }
    }

    pub fn on_event_of(&mut self, jid: &Jid) {
        if self.unseen.remove(jid).is_some() {
            self.current_until = self.current_until.max(jid.time());
        }
    }

    /// The publish failed, so its event will not come.
    pub fn forget(&mut self, jid: &Jid) {
        self.unseen.remove(jid);
    }

    /// Their events may be among those that a gap lost.
    pub fn forget_all(&mut self) {
        self.unseen.clear();
    }

    /// Returns true if the stream was not known to be delayed.
    pub fn delayed(&mut self, now: Moment) -> bool {
        self.current_until.get_or_insert_default();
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
            self.poll_error = None;
        }
        if self.delayed_until.is_none() || self.poll.is_some() || now < self.next_poll {
            return Vec::new();
        }
        let mut jids = open();
        jids.retain(|jid| self.unseen.get(jid) != Some(&None));
        if !jids.is_empty() {
            self.delayed(now);
            self.poll_error = None;
            self.poll = Some((now, jids.clone()));
        }
        jids.into_iter().collect()
    }

    pub fn polled(&mut self, jid: &Jid, error: Option<String>, now: Moment) {
        let Some((began, left)) = &mut self.poll else {
            return;
        };
        if !left.remove(jid) {
            return;
        }
        self.poll_error = error.or(self.poll_error.take());
        if left.is_empty() {
            if self.poll_error.is_none() {
                self.polled_until = *began;
            }
            (self.poll, self.next_poll) = (None, now + POLL_PAUSE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_own_event_says_nothing_of_the_returns_behind_it() {
        let at = |seconds: u64| Moment(1_767_323_045_000_000) + Duration::from_secs(seconds);
        let (mut stream, ping, marker) = (StreamMonitor::default(), Jid::at(at(0)), Jid::at(at(5)));
        stream.publishing(&ping);
        stream.on_event_of(&ping);
        assert!(!stream.wants_marker(at(3)));
        assert_eq!(stream.coverage(at(4)), Coverage::NotYet);
        assert!(stream.wants_marker(at(5)));
        stream.publishing(&marker);
        stream.on_event_of(&marker);
        assert_eq!(stream.coverage(at(4)), Coverage::Complete);
        assert!(!stream.wants_marker(at(6)));
    }
}

//! What was observed about one minion since a job was sent, and the cause that follows from it.

use std::time::Duration;

use super::cause::Cause;
use crate::engine::data::time::{Moment, roughly};
use crate::engine::protocol::jid::Jid;

/// `find_job` is also empty just before a job starts and while its return is in transit. So an
/// empty answer counts only if a probe sent this much later is also empty.
pub(super) const IDLE_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub seen_running: Option<Moment>,
    pub restarted: Option<Moment>,
    /// The minion's own answer to `match.*`.
    pub matches: Option<bool>,
    /// The minion was already unreachable when the job was sent.
    pub down_before: bool,
    pub last_heard: Option<Moment>,
    pub(super) key_denied: bool,
    /// The master restarted, or stalled for a long time, during the job.
    pub(super) master_away: bool,
    /// `find_job` was refused, or the minion answered it with an error.
    pub(super) cannot_probe: bool,
    pub(super) queue: Queue,
    pub(super) answered: Option<Moment>,
    /// When the master accepted the oldest probe that is still unanswered.
    pub(super) unanswered_since: Option<Moment>,
    pub(super) idle_since: Option<Moment>,
    pub(super) idle_confirmed: Option<Moment>,
    pub(super) match_asked: Option<Moment>,
    /// When the first probe was sent, and when the first answered probe was sent.
    pub(super) first_probe: Option<Moment>,
    pub(super) first_answered_probe: Option<Moment>,
    pub(super) given_up: bool,
    pub(super) reopened: u8,
    /// The return came from the job cache, and has not been seen on the bus.
    pub(super) backfilled: bool,
}

/// Whether a state run waits for another. `find_job` does not see Salt's queue of state runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Queue {
    #[default]
    NotAsked,
    Asked(Moment),
    Behind(Jid),
    NotQueued,
}

impl Evidence {
    pub(super) fn probed(&mut self, sent: Moment, taken: Moment) {
        self.first_probe.get_or_insert(sent);
        if self.answered.is_none_or(|answered| answered < sent) {
            self.unanswered_since.get_or_insert(taken);
        }
    }

    pub(super) fn running(&mut self, now: Moment) {
        (self.seen_running, self.queue) = (Some(now), Queue::NotAsked);
        (self.idle_since, self.idle_confirmed) = (None, None);
        self.alive(now);
    }

    pub(super) fn idle(&mut self, sent: Moment, now: Moment) {
        let first = self.first_answered_probe.get_or_insert(sent);
        *first = sent.min(*first);
        if sent >= *self.idle_since.get_or_insert(now) + IDLE_GRACE {
            self.idle_confirmed = Some(now);
        }
        self.alive(now);
    }

    pub(super) fn alive(&mut self, now: Moment) {
        (self.answered, self.unanswered_since) = (Some(now), None);
    }

    /// Call this after a gap in the events: answers may have been lost, so silence proves nothing.
    pub(super) fn forget_silence(&mut self) {
        (self.unanswered_since, self.first_probe, self.match_asked) = (None, None, None);
        self.queue = Queue::NotAsked;
        (self.idle_since, self.idle_confirmed) = (None, None);
    }

    /// The cause for a minion that does not answer.
    pub(super) fn cause_of_silence(&self, job_started: Moment) -> Cause {
        if self.seen_running.is_some() {
            Cause::SilentMidJob
        } else if self.last_heard.is_some_and(|heard| heard > job_started) {
            Cause::Unresponsive
        } else if self.key_denied && self.answered.is_none() {
            Cause::KeyDenied
        } else if self.down_before && self.answered.is_none() {
            Cause::DownBefore
        } else {
            Cause::Silent
        }
    }

    /// The cause for a minion that is up and targeted, but has no such job and has not returned.
    pub(super) fn cause_of_loss(&self) -> Cause {
        match (self.seen_running, self.restarted) {
            _ if self.master_away => Cause::MasterWasAway,
            (Some(_), Some(_)) => Cause::KilledMidJob,
            (Some(_), None) => Cause::ProcessDied,
            (None, Some(_)) => Cause::MissedWhileDown,
            _ if self.missed_first_probe() && !self.down_before => Cause::IdleLink,
            _ => Cause::ReturnLost,
        }
    }

    /// "Seen running" overrides a `match.*` answer, which reflects only current data.
    pub(super) fn denies_matching(&self) -> bool {
        self.matches == Some(false) && self.seen_running.is_none()
    }

    /// Whether it is worth asking the minion if it matches.
    pub(super) fn wants_match_call(&self) -> bool {
        self.idle_since.is_some() && self.seen_running.is_none() && self.matches.is_none()
    }

    fn missed_first_probe(&self) -> bool {
        matches!((self.first_probe, self.first_answered_probe), (Some(first), Some(answered)) if answered > first)
    }

    /// Each observation in words, with times counted from the job's start.
    pub fn lines(&self, start: Moment) -> Vec<String> {
        let when = |time: Moment| {
            if time < start {
                format!("{} before the job", roughly(start.since(time)))
            } else {
                format!("{} after the job was sent", roughly(time.since(start)))
            }
        };
        let timed = |what: &str, time: Option<Moment>| Some(format!("{what} {}", when(time?)));
        let fact = |holds: bool, what: &str| holds.then(|| what.to_owned());
        let (blocker, idle_since) = match &self.queue {
            Queue::Behind(jid) => (Some(format!("is running the state job {jid}")), None),
            _ => (None, self.idle_since),
        };
        let lines = [
            fact(self.down_before, "was unreachable before the job"),
            fact(self.key_denied, "another key with its id was denied"),
            timed("seen running", self.seen_running),
            fact(
                self.master_away,
                "the master was unavailable during the job",
            ),
            timed("restarted or reconnected", self.restarted),
            blocker,
            fact(self.missed_first_probe(), "missed the first probe"),
            timed("was not running the job", idle_since),
            fact(self.matches == Some(true), "says that it matches"),
            fact(self.matches == Some(false), "says that it does not match"),
            timed(
                "did not answer a probe that went out",
                self.unanswered_since,
            ),
            timed("last seen", self.last_heard),
        ];
        lines.into_iter().flatten().collect()
    }
}

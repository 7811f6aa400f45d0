//! What has been seen of one minion since a job went out, and the cause that it points to.

use std::time::Duration;

use super::cause::Cause;
use crate::engine::data::time::{Moment, roughly};
use crate::engine::protocol::jid::Jid;

/// `find_job` is also empty just before a job starts and while its return is on the way, so an
/// empty answer counts only once a probe sent this much later is empty too.
pub(super) const IDLE_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub seen_running: Option<Moment>,
    pub restarted: Option<Moment>,
    /// The minion's own answer to `match.*`.
    pub matches: Option<bool>,
    /// It was already unreachable when the job went out.
    pub down_before: bool,
    pub last_heard: Option<Moment>,
    pub(super) key_denied: bool,
    /// The master restarted, or stalled for long, while the job was out.
    pub(super) master_away: bool,
    /// `find_job` was refused, or the minion answered it with an error.
    pub(super) cannot_probe: bool,
    pub(super) queue: Queue,
    pub(super) answered: Option<Moment>,
    /// When the master took the oldest probe that no answer has followed.
    pub(super) unanswered_since: Option<Moment>,
    pub(super) idle_since: Option<Moment>,
    pub(super) idle_confirmed: Option<Moment>,
    pub(super) match_asked: Option<Moment>,
    /// When the first probe, and the earliest that was answered, were sent.
    pub(super) first_probe: Option<Moment>,
    pub(super) first_answered_probe: Option<Moment>,
    pub(super) given_up: bool,
    pub(super) reopened: u8,
    /// The return came from the job cache, and the bus has not shown it.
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
        self.first_answered_probe = Some(
            self.first_answered_probe
                .map_or(sent, |first| first.min(sent)),
        );
        if sent >= *self.idle_since.get_or_insert(now) + IDLE_GRACE {
            self.idle_confirmed = Some(now);
        }
        self.alive(now);
    }

    pub(super) fn alive(&mut self, now: Moment) {
        (self.answered, self.unanswered_since) = (Some(now), None);
    }

    /// Answers may have been among the events that were lost, so their absence shows nothing.
    pub(super) fn forget_silence(&mut self) {
        (self.unanswered_since, self.first_probe, self.match_asked) = (None, None, None);
        self.queue = Queue::NotAsked;
        (self.idle_since, self.idle_confirmed) = (None, None);
    }

    /// For a minion that answers nothing.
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

    /// For a minion that is alive and targeted, but neither runs the job nor has returned.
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

    /// "Seen running" outranks a `match.*` probe, which tells only of today's data.
    pub(super) fn denies_matching(&self) -> bool {
        self.matches == Some(false) && self.seen_running.is_none()
    }

    /// Whether it is worth asking the minion if it matches.
    pub(super) fn wants_question(&self) -> bool {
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
                format!("{} after the job went out", roughly(time.since(start)))
            }
        };
        let says = |matches| {
            if matches {
                "says that it matches"
            } else {
                "says that it does not match"
            }
        };
        [
            self.down_before
                .then(|| "was unreachable before the job".to_owned()),
            self.key_denied
                .then(|| "a key was denied under its id".to_owned()),
            self.seen_running
                .map(|time| format!("seen running {}", when(time))),
            self.master_away
                .then(|| "the master was away meanwhile".to_owned()),
            self.restarted
                .map(|time| format!("restarted or reconnected {}", when(time))),
            match &self.queue {
                Queue::Behind(jid) => Some(format!("is running the state job {jid}")),
                _ => None,
            },
            self.missed_first_probe()
                .then(|| "missed the first probe".to_owned()),
            self.idle_since
                .filter(|_| !matches!(self.queue, Queue::Behind(_)))
                .map(|time| format!("had no such job {}", when(time))),
            self.matches.map(|matches| says(matches).to_owned()),
            self.unanswered_since
                .map(|time| format!("left a probe unanswered {}", when(time))),
            self.last_heard
                .map(|time| format!("last heard {}", when(time))),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

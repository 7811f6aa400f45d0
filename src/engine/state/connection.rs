//! Whether the master is reachable, so that no minion is called unreachable during an outage.

use std::time::Duration;

use crate::engine::data::time::Moment;
use crate::engine::protocol::master::ConnectionStatus;

/// After an outage minions must reconnect, sign in again and retry their returns.
const RECONNECT_GRACE: Duration = Duration::from_secs(30);
/// A shorter break is a dropped subscription; no master restarts this fast.
const OUTAGE: Duration = Duration::from_secs(2);
/// Minions keep their connection through a shorter stall.
const LONG_STALL: Duration = Duration::from_secs(8);
/// How long after an outage a minion may still be reconnecting.
const RECONNECTS: Duration = Duration::from_secs(120);
const STALL: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct ConnectionMonitor {
    status: ConnectionStatus,
    lost_at: Option<Moment>,
    excused_until: Moment,
    /// When the latest check that the master answered was sent, and how long it took.
    answered: (Moment, Duration),
    checking: Option<Moment>,
    next_check: Moment,
    bus_was_down: bool,
    /// When the master last came back from a restart or a long stall.
    returned_at: Option<Moment>,
}

impl ConnectionMonitor {
    pub fn connection_status(&self) -> &ConnectionStatus {
        &self.status
    }

    pub fn is_up(&self) -> bool {
        self.status == ConnectionStatus::Up
    }

    /// Since when the master has been out of reach.
    pub fn lost_at(&self) -> Option<Moment> {
        self.lost_at
    }

    /// Whether the master may only be busy, so that a question to the minions can wait for it.
    /// Each stall excuses the minions anew, so one that follows closely on another does not count.
    pub fn is_briefly_stalled(&self, now: Moment) -> bool {
        self.status == ConnectionStatus::Stalled
            && !self.bus_was_down
            && self
                .lost_at
                .is_some_and(|it| it >= self.excused_until && now.since(it) < LONG_STALL)
    }

    /// Whether the master is down, or has stalled for long.
    pub fn is_lost(&self, now: Moment) -> bool {
        self.status != ConnectionStatus::Connecting
            && self.lost_at.is_some()
            && !self.is_briefly_stalled(now)
    }

    /// Until when no silence counts against a minion.
    pub fn excused_until(&self) -> Moment {
        self.excused_until
    }

    /// Whether the master came back from a restart or a long stall after `time`.
    pub fn was_away_since(&self, time: Moment) -> bool {
        self.returned_at.is_some_and(|returned| returned >= time)
    }

    /// A minion that reconnects fires the same start event as one that restarts.
    pub fn minions_may_reconnect(&self, now: Moment) -> bool {
        self.lost_at.is_some()
            || self
                .returned_at
                .is_some_and(|at| now.since(at) < RECONNECTS)
    }

    /// Whether the master has answered a request sent at or after `time`.
    pub fn answered_since(&self, time: Moment) -> bool {
        self.answered.0 >= time
    }

    pub fn bus_up(&mut self, now: Moment) {
        match self.lost_at {
            // A starting master opens its bus well before it takes requests.
            Some(_) => (self.status, self.next_check) = (ConnectionStatus::Stalled, now),
            None => (self.status, self.next_check) = (ConnectionStatus::Up, now + RETRY),
        }
    }

    pub fn bus_down(&mut self, why: String, now: Moment) {
        (self.status, self.bus_was_down) = (ConnectionStatus::Down(why), true);
        self.lost_at.get_or_insert(now);
    }

    /// We closed the bus ourselves, which says nothing of the master.
    pub fn bus_closed(&mut self) {
        (self.status, self.checking) = (ConnectionStatus::Connecting, None);
    }

    pub fn check_soon(&mut self, now: Moment) {
        if self.is_up() {
            self.next_check = now;
        }
    }

    /// Returns whether to send a check now, and if so marks it as sent.
    pub fn start_check(&mut self, now: Moment) -> bool {
        if let Some(sent) = self.checking {
            if self.is_up() && now.since(sent) >= STALL.max(self.answered.1 * 2) {
                self.stall(sent);
            }
            return false;
        }
        let is_due = self.is_bus_up() && now >= self.next_check;
        self.checking = is_due.then_some(now);
        is_due
    }

    pub fn check_passed(&mut self, now: Moment) {
        let Some(sent) = self.checking.take() else {
            return;
        };
        self.answered = (sent, now.since(sent));
        self.next_check = now + HEARTBEAT;
        if self.status == ConnectionStatus::Stalled {
            self.status = ConnectionStatus::Up;
            let away = now.since(self.lost_at.take().unwrap_or(now));
            let bus_was_down = std::mem::take(&mut self.bus_was_down);
            if away >= OUTAGE {
                self.excused_until = now + RECONNECT_GRACE;
            }
            if away >= LONG_STALL || (away >= OUTAGE && bus_was_down) {
                self.returned_at = Some(now);
            }
        }
    }

    pub fn check_failed(&mut self, now: Moment) {
        let Some(sent) = self.checking.take() else {
            return;
        };
        self.next_check = now + RETRY;
        if self.is_up() {
            self.stall(sent);
        }
    }

    /// When [`ConnectionMonitor::start_check`] next has something to do.
    pub fn next_wake(&self) -> Option<Moment> {
        match self.checking {
            Some(sent) => self.is_up().then(|| sent + STALL.max(self.answered.1 * 2)),
            None => self.is_bus_up().then_some(self.next_check),
        }
    }

    fn is_bus_up(&self) -> bool {
        matches!(
            self.status,
            ConnectionStatus::Up | ConnectionStatus::Stalled
        )
    }

    fn stall(&mut self, since: Moment) {
        self.status = ConnectionStatus::Stalled;
        self.lost_at.get_or_insert(since);
    }
}

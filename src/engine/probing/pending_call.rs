//! A short call to some minions, and their answers. Unlike a job, it is not probed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::return_rate::ReturnRate;
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::protocol::event::Return;
use crate::engine::protocol::jid::Jid;

#[derive(Debug, Default)]
pub struct Answers {
    /// The jid of the call. `None` if there were no minions to ask.
    pub jid: Option<Jid>,
    pub returns: BTreeMap<MinionId, Return>,
    pub silent: BTreeSet<MinionId>,
}

#[derive(Debug)]
pub struct PendingCall {
    pub answers: Answers,
    pub sent: Moment,
    /// A minion that does not answer this call is marked unreachable.
    pub is_probe: bool,
    /// Until this time, minions that were not expected may still answer.
    pub open_until: Moment,
    /// Answers may have been lost, so silence counts only after the job cache has been read.
    pub has_gap: bool,
    wait: Duration,
    accepted_at: Option<Moment>,
    return_rate: ReturnRate,
}

impl PendingCall {
    pub fn new(
        jid: Jid,
        minions: BTreeSet<MinionId>,
        is_probe: bool,
        wait: Duration,
        now: Moment,
    ) -> Self {
        let answers = Answers {
            jid: Some(jid),
            returns: BTreeMap::new(),
            silent: minions,
        };
        Self {
            answers,
            sent: now,
            is_probe,
            open_until: now,
            has_gap: false,
            wait,
            accepted_at: None,
            return_rate: ReturnRate::default(),
        }
    }

    /// Starts the timeout, when the master has accepted the publish.
    pub fn on_publish_accepted(&mut self, now: Moment) {
        self.accepted_at = Some(now);
    }

    pub fn answer(&mut self, answer: &Return, now: Moment) {
        if self.answers.silent.remove(&answer.id) {
            self.answers
                .returns
                .insert(answer.id.clone(), answer.clone());
            self.return_rate.arrival(now);
        }
    }

    pub fn is_complete(&self, now: Moment) -> bool {
        self.answers.silent.is_empty() && now >= self.open_until
    }

    /// When the missing answers became overdue. `None` if they are not overdue.
    pub fn overdue(&self, excused_until: Moment, now: Moment) -> Option<Moment> {
        let due = (self.accepted_at? + self.wait).max(excused_until);
        (now >= due && !self.has_gap && self.return_rate.has_stopped(self.wait, now)).then_some(due)
    }
}

//! The roll call: before a job is sent, finds which minions are up and match its target now.
//!
//! A ping goes to the target's own expression. Only matching minions answer it, by the same rules
//! as for a job. Silence does not mean "no", so uncertain minions are also asked by id, with
//! `match.*`.

mod latecomers;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use latecomers::{Latecomer, Latecomers, Undecided};

use super::return_rate::ReturnRate;
use super::timeouts::FIRST_PROBE;
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::protocol::event::Return;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, PublishError, WireTarget};

/// After this time, the job is sent to the minions that have answered.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// The wait is longer if no minion has answered, because the whole fleet may be slow.
const MAX_WAIT_WITHOUT_ANSWERS: Duration = Duration::from_secs(5);
/// A gap this long between answers ends the wait for minions that were asked by id.
const PAUSE: Duration = Duration::from_secs(1);
/// The same, for minions that can be found only by the ping.
const SHORT_PAUSE: Duration = Duration::from_millis(300);
/// A minion that is up, but does not answer a ping within this time, does not match.
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// Which minions to ask, and how.
#[derive(Clone, Debug, Default)]
pub struct Questions {
    pub expressions: Vec<Expression>,
    /// The `match.*` call. `None` for a target on ids, where any answer is a yes.
    pub match_call: Option<Call>,
    /// The job is not sent to these unless they say yes.
    pub awaited: BTreeSet<MinionId>,
    /// The job is sent to these unless they say no.
    pub trusted: BTreeSet<MinionId>,
    pub ask_now: BTreeSet<MinionId>,
    /// Expected to answer the ping, and asked by id only if they do not.
    pub ask_if_slow: BTreeSet<MinionId>,
    /// Minions that do not match by the cache. Asked by id only if the ping cannot be sent.
    pub ask_if_no_ping: BTreeSet<MinionId>,
}

/// A target for the ping.
#[derive(Clone, Debug)]
pub struct Expression {
    pub target: WireTarget,
    /// A minion added only so that the master expects someone and publishes. Its answer is ignored.
    pub filler: Option<MinionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    /// The minion answered with an error, and there was no ping to decide.
    Unreadable,
    /// The master did not ask it, because its key was deleted.
    Keyless,
    /// No answer yet.
    Silent,
}

#[derive(Clone, Debug)]
pub enum Probe {
    Ping(Expression),
    /// Asks minions by id. Without a call, it only checks that they are up.
    ById(BTreeSet<MinionId>, Option<Call>),
}

/// A minion that answered by id, did not say no, and has not answered the ping.
#[derive(Clone, Copy, Debug)]
struct Unconfirmed {
    said: Option<bool>,
    since: Moment,
    /// It may have missed the first ping, for example while reconnecting.
    is_pinged_again: bool,
}

#[derive(Clone, Debug)]
pub struct RollCall {
    pub id: Jid,
    /// The first probe that the master accepted.
    pub first_jid: Option<Jid>,
    pub began: Moment,
    /// Why some minions could not be asked.
    pub failure: Option<PublishError>,
    questions: Questions,
    to_send: Vec<Probe>,
    /// Each probe that was sent, and whether the master has accepted it.
    probes: BTreeMap<Jid, (Probe, bool)>,
    accepted_at: Option<Moment>,
    asked: BTreeSet<MinionId>,
    answers: BTreeMap<MinionId, Answer>,
    /// The keys of `answers`, in the order of their changes.
    log: Vec<MinionId>,
    unconfirmed: BTreeMap<MinionId, Unconfirmed>,
    last_answer: Option<Moment>,
    return_rate: ReturnRate,
    /// A minion that does not match by the cache may still answer the ping.
    is_listening: bool,
    is_over: bool,
}

impl RollCall {
    pub fn new(id: Jid, mut questions: Questions, now: Moment) -> Self {
        let pings = questions.expressions.clone();
        let at_once = std::mem::take(&mut questions.ask_now);
        let mut call = Self {
            id,
            first_jid: None,
            began: now,
            failure: None,
            questions,
            to_send: pings.into_iter().map(Probe::Ping).collect(),
            probes: BTreeMap::new(),
            accepted_at: None,
            asked: BTreeSet::new(),
            answers: BTreeMap::new(),
            log: Vec::new(),
            unconfirmed: BTreeMap::new(),
            last_answer: None,
            return_rate: ReturnRate::default(),
            is_listening: false,
            is_over: false,
        };
        call.ask(at_once);
        call
    }

    pub fn answer(&self, id: &str) -> Answer {
        self.answers.get(id).copied().unwrap_or(Answer::Silent)
    }

    pub fn matching(&self) -> impl Iterator<Item = &MinionId> {
        let yes = self.answers.iter().filter(|it| *it.1 == Answer::Yes);
        yes.map(|(id, _)| id)
    }

    /// The minions that were asked by id and have not answered at all.
    pub fn silent(&self) -> impl Iterator<Item = &MinionId> {
        self.unanswered()
            .filter(|id| !self.unconfirmed.contains_key(*id))
    }

    pub fn was_asked(&self, id: &str) -> bool {
        self.asked.contains(id) || self.answers.contains_key(id)
    }

    pub fn is_waiting_for(&self, id: &str) -> bool {
        let will_answer = self.asked.contains(id) || self.questions.ask_if_slow.contains(id);
        will_answer && !self.is_over
    }

    /// Whether the wait has ended. Later answers are still recorded.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn jids(&self) -> impl Iterator<Item = &Jid> {
        self.probes.keys()
    }

    pub fn has_probe(&self, jid: &Jid) -> bool {
        self.probes.contains_key(jid)
    }

    /// The probes to publish now, each under a jid from `new_jid`.
    pub fn take_probes(&mut self, mut new_jid: impl FnMut() -> Jid) -> Vec<(Jid, Probe)> {
        let probes: Vec<_> = self.to_send.drain(..).map(|it| (new_jid(), it)).collect();
        for (jid, probe) in &probes {
            self.probes.insert(jid.clone(), (probe.clone(), false));
        }
        probes
    }

    pub fn probe_taken(&mut self, jid: &Jid, now: Moment) {
        if let Some((_, is_taken)) = self.probes.get_mut(jid) {
            *is_taken = true;
            self.accepted_at.get_or_insert(now);
            self.first_jid.get_or_insert_with(|| jid.clone());
        }
    }

    pub fn probe_failed(&mut self, jid: &Jid, error: PublishError) {
        let Some((probe, _)) = self.probes.remove(jid) else {
            return;
        };
        let is_refusal = matches!(error, PublishError::NotPermitted(_) | PublishError::NoMatch);
        match probe {
            _ if !is_refusal => self.fail(error),
            Probe::Ping(_) => {
                let mut rest = std::mem::take(&mut self.questions.ask_if_no_ping);
                rest.append(&mut self.questions.ask_if_slow);
                self.ask(rest);
            }
            Probe::ById(ids, _) if error == PublishError::NoMatch => {
                for id in &ids {
                    self.decide(id, Answer::Keyless);
                }
            }
            // With a ping sent, any answer separates a non-matching minion from one that is down.
            Probe::ById(ids, Some(_)) if self.pings().next().is_some() => {
                self.to_send.push(Probe::ById(ids, None));
            }
            Probe::ById(ids, _) => {
                self.asked.retain(|id| !ids.contains(id));
                self.failure = Some(error);
            }
        }
    }

    pub fn fail(&mut self, error: PublishError) {
        (self.failure, self.is_over) = (Some(error), true);
    }

    /// The time for which the master was away says nothing of the minions.
    pub fn restart_waits(&mut self, now: Moment) {
        let unconfirmed = self.unconfirmed.values_mut().map(|it| &mut it.since);
        let others = self.accepted_at.iter_mut().chain(&mut self.last_answer);
        for began in unconfirmed.chain(others) {
            *began = now;
        }
    }

    pub fn on_return(&mut self, reply: &Return, now: Moment) {
        let Some((probe, _)) = self.probes.get(&reply.jid) else {
            return;
        };
        let id = &reply.id;
        let said = match probe {
            Probe::Ping(ping) if ping.filler.as_ref() == Some(id) => return,
            Probe::Ping(_) => Some(Answer::Yes),
            Probe::ById(ids, _) if !ids.contains(id) || self.unconfirmed.contains_key(id) => return,
            Probe::ById(..) if self.questions.match_call.is_none() => Some(Answer::Yes),
            Probe::ById(_, Some(_)) if reply.value.as_bool() == Some(false) => Some(Answer::No),
            Probe::ById(..) => None,
        };
        match (self.answer(id), said) {
            (Answer::Yes, _) => return,
            (Answer::Silent, None) => {
                let is_question = matches!(probe, Probe::ById(_, Some(_)));
                let said = is_question.then(|| reply.value.as_bool()).flatten();
                let entry = Unconfirmed {
                    said,
                    since: now,
                    is_pinged_again: false,
                };
                self.unconfirmed.insert(id.clone(), entry);
            }
            (Answer::Silent, Some(answer)) | (_, Some(answer @ Answer::Yes)) => {
                self.decide(id, answer);
            }
            _ => return,
        }
        self.last_answer = Some(now);
        self.return_rate.arrival(now);
    }

    /// `has_all` says whether all answers sent before a given time have been received.
    pub fn tick(&mut self, now: Moment, has_all: impl Fn(Moment) -> bool) {
        let Some(taken) = self.accepted_at else {
            return;
        };
        if self.is_publishing() {
            return;
        }
        let slow = self.questions.ask_if_slow.len();
        if now >= taken + FIRST_PROBE && !self.return_rate.is_high(slow, now) {
            let slow = std::mem::take(&mut self.questions.ask_if_slow);
            self.ask(slow);
        }
        self.resolve_unconfirmed(now, has_all);
        let has_unanswered =
            !self.questions.ask_if_no_ping.is_empty() || self.unanswered().next().is_some();
        self.is_listening =
            has_unanswered && self.pings().next().is_some() && now < taken + MAX_WAIT;
    }

    fn resolve_unconfirmed(&mut self, now: Moment, has_all: impl Fn(Moment) -> bool) {
        let mut pings_again = false;
        for (id, entry) in self.unconfirmed.clone() {
            let was_pinged = self.pings().any(|it| it.filler.as_ref() != Some(&id));
            let wait = if entry.is_pinged_again {
                PING_TIMEOUT
            } else {
                FIRST_PROBE
            };
            let due = entry.since + wait;
            match entry.said {
                Some(true) if !was_pinged => self.decide(&id, Answer::Yes),
                _ if !was_pinged => self.decide(&id, Answer::Unreadable),
                _ if now < due || !self.return_rate.has_stopped(wait, now) || !has_all(due) => {}
                _ if entry.is_pinged_again => self.decide(&id, Answer::No),
                _ => pings_again = true,
            }
        }
        if pings_again {
            for entry in self
                .unconfirmed
                .values_mut()
                .filter(|it| !it.is_pinged_again)
            {
                (entry.since, entry.is_pinged_again) = (now, true);
            }
            let was_taken = |it: &&Expression| self.pings().any(|ping| ping.target == it.target);
            let pings = self.questions.expressions.iter().filter(was_taken);
            let pings: Vec<_> = pings.cloned().map(Probe::Ping).collect();
            self.to_send.extend(pings);
        }
    }

    /// Whether the job may be sent to the minions that have answered.
    pub fn is_ready(
        &self,
        now: Moment,
        syndic_wait: Duration,
        has_all: impl Fn(Moment) -> bool,
    ) -> bool {
        if self.is_over || self.is_publishing() {
            return self.is_over;
        }
        let Some(taken) = self.accepted_at else {
            return true;
        };
        let waits = self.awaited().next().is_some();
        let pause = if waits || self.expected().next().is_some() {
            PAUSE
        } else if !self.questions.ask_if_no_ping.is_empty() {
            SHORT_PAUSE
        } else {
            return true;
        };
        let due = match self.last_answer {
            Some(last) if waits => (last + pause).max(taken + MAX_WAIT),
            Some(last) => last + pause,
            None if self.expected().next().is_some() => taken + MAX_WAIT_WITHOUT_ANSWERS,
            None => taken + PAUSE,
        };
        let due = if waits { due + syndic_wait } else { due };
        let has_nobody = self.matching().next().is_none();
        now >= due && has_all(due) && !(waits && has_nobody && !self.has_unconditional())
    }

    /// When the missing answers became overdue. `None` if they are not overdue.
    pub fn overdue(&self, wait: Duration, excused_until: Moment, now: Moment) -> Option<Moment> {
        let due = (self.accepted_at? + wait).max(excused_until);
        let is_idle = !self.is_publishing() && self.unconfirmed.is_empty();
        (now >= due && is_idle && self.return_rate.has_stopped(wait, now)).then_some(due)
    }

    /// Whether every minion that must answer has.
    pub fn is_complete(&self) -> bool {
        self.awaited().next().is_none()
    }

    /// Whether every minion that was asked has answered, and no other answer is expected.
    pub fn is_answered(&self) -> bool {
        self.expected().next().is_none() && !self.is_listening
    }

    pub fn end(&mut self) {
        self.is_over = true;
    }

    fn ask(&mut self, mut ids: BTreeSet<MinionId>) {
        ids.retain(|id| !self.was_asked(id));
        if !ids.is_empty() {
            self.asked.extend(ids.iter().cloned());
            let match_call = self.questions.match_call.clone();
            self.to_send.push(Probe::ById(ids, match_call));
        }
    }

    fn decide(&mut self, id: &MinionId, answer: Answer) {
        self.unconfirmed.remove(id);
        self.questions.ask_if_slow.remove(id);
        self.questions.awaited.remove(id);
        self.answers.insert(id.clone(), answer);
        self.log.push(id.clone());
    }

    fn pings(&self) -> impl Iterator<Item = &Expression> {
        self.probes.values().filter_map(|(probe, _)| match probe {
            Probe::Ping(expression) => Some(expression),
            Probe::ById(..) => None,
        })
    }

    /// Whether some minion gets the job even if it does not answer.
    fn has_unconditional(&self) -> bool {
        let mut silent = self.questions.trusted.iter();
        silent.any(|id| self.answer(id) == Answer::Silent)
    }

    fn is_publishing(&self) -> bool {
        !self.to_send.is_empty() || self.probes.values().any(|(_, is_taken)| !is_taken)
    }

    fn unanswered(&self) -> impl Iterator<Item = &MinionId> {
        let asked = self.asked.iter();
        asked.filter(|id| !self.answers.contains_key(*id))
    }

    /// The minions whose answer is still expected.
    fn expected(&self) -> impl Iterator<Item = &MinionId> {
        self.questions.ask_if_slow.iter().chain(self.unanswered())
    }

    /// The expected minions that get the job only if they answer.
    fn awaited(&self) -> impl Iterator<Item = &MinionId> {
        let awaited = self.questions.awaited.iter();
        awaited.filter(|id| self.asked.contains(*id) || self.questions.ask_if_slow.contains(*id))
    }
}

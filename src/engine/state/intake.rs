//! Handles the bus: its events, and changes of its connection.

use std::sync::Arc;
use std::time::Duration;

use super::{MasterState, Request, is_live};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::fleet::reach::Reach;
use crate::engine::job::{Job, Status};
use crate::engine::probing::roll_call::Answer;
use crate::engine::protocol::event::{AuthVerdict, Event, EventKind, Load, Origin, Return};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::ConnectionStatus;
use crate::engine::protocol::publish::{FIND_JOB, PublishError, Purpose};
use crate::engine::state::connection::ConnectionMonitor;

/// An overload causes many gaps in a row, which need only one warning.
const GAP_WARNING_INTERVAL: Duration = Duration::from_secs(60);
const TRIM_EVERY: Duration = Duration::from_millis(250);
/// A minion that was frozen answers old probes. After this long they are treated as other users' jobs.
const PROBE_MEMORY: Duration = Duration::from_secs(600);

impl MasterState {
    pub fn on_event(&mut self, event: Arc<Event>, now: Moment) {
        // The last answer to a call ends it, so this comes first.
        let is_probe = self.keeps_all_jobs && self.is_of_own_probe(&event);
        if let Some(id) = event
            .sender()
            .filter(|id| !self.master.resources.contains_key(*id))
        {
            self.on_minion_seen(id, &event.kind, now);
        }
        match &event.kind {
            EventKind::Refreshed(id) => self.requests.push(Request::RefreshMinion(id.clone())),
            EventKind::KeyChanged(_) => self.requests.push(Request::RescanFleet),
            EventKind::Auth { id, verdict } => self.on_auth(id, *verdict, &event.kind, now),
            EventKind::Returned(ret) => self.on_return(&event, ret, now),
            EventKind::Published(load) => self.stream.on_event_of(&load.jid),
            _ => {}
        }
        self.pass_to_job(&event, now);
        if self.keeps_all_jobs {
            self.events.push(&event, is_probe, now);
            self.observe_batches(&event, now);
            self.observe_runners(&event, now);
        }
        self.changes.events.push(event);
        self.trim(now);
    }

    pub fn bus_up(&mut self, now: Moment) {
        self.change_connection(now, |connection| connection.bus_up(now));
    }

    pub fn bus_down(&mut self, why: String, now: Moment) {
        self.change_connection(now, |connection| connection.bus_down(why, now));
    }

    pub fn bus_closed(&mut self, now: Moment) {
        self.change_connection(now, ConnectionMonitor::bus_closed);
    }

    pub fn master_checked(&mut self, answered: bool, now: Moment) {
        let check = if answered {
            ConnectionMonitor::check_passed
        } else {
            ConnectionMonitor::check_failed
        };
        self.change_connection(now, |connection| check(connection, now));
        self.next_tick = now;
    }

    /// Events were lost, so the fleet and the open jobs are read again.
    pub fn gap(&mut self, now: Moment) {
        tracing::warn!("events were lost");
        self.events.push_gap("events were lost here", now);
        self.changes.connection = true;
        self.note_gap_in_calls();
        // After an outage the catching up waits until the master answers again.
        if self.connection.is_up() {
            if std::mem::replace(&mut self.gap_told_until, now + GAP_WARNING_INTERVAL) <= now {
                self.report(
                    "some events were lost; open jobs are filled in from the job cache".into(),
                );
            }
            self.catch_up();
        }
    }

    /// One event could not be read.
    pub fn skipped(&mut self, why: String, now: Moment) {
        self.events.push_gap(&why, now);
        self.report(why);
    }

    pub(super) fn change_connection<T>(
        &mut self,
        now: Moment,
        change: impl FnOnce(&mut ConnectionMonitor) -> T,
    ) -> T {
        let before = self.connection_status().clone();
        let result = change(&mut self.connection);
        if *self.connection_status() == before {
            return result;
        }
        match self.connection_status() {
            ConnectionStatus::Up => tracing::info!("the master is answering"),
            ConnectionStatus::Connecting => tracing::info!("the bus was closed by us"),
            ConnectionStatus::Stalled => tracing::warn!("the master is not answering requests"),
            ConnectionStatus::Down(_) => tracing::warn!("the master's bus is down"),
        }
        self.changes.connection = true;
        self.fail_calls_if_lost(now);
        if *self.connection_status() == ConnectionStatus::Connecting {
            self.note_gap_in_calls();
        }
        match (before, self.connection_status()) {
            (ConnectionStatus::Connecting, ConnectionStatus::Up)
                if self.jobs.iter().next().is_none() && self.events.seen() == 0 => {}
            (_, ConnectionStatus::Up) => {
                if self.connection.was_away_since(now) {
                    for jid in self.jobs.jids(is_live) {
                        self.change_job(&jid, Job::on_master_outage);
                    }
                }
                for roll_call in self.roll_calls.values_mut() {
                    roll_call.restart_waits(now);
                }
                self.catch_up();
            }
            (ConnectionStatus::Up, status) => {
                // A stalled master's bus stays open and loses nothing.
                if *status != ConnectionStatus::Stalled {
                    self.events.push_gap("the bus was closed here", now);
                }
                for jid in self.jobs.jids(is_live) {
                    self.change_job(&jid, Job::on_master_down);
                }
            }
            _ => {}
        }
        result
    }

    fn note_gap_in_calls(&mut self) {
        for pending_call in self.pending_calls.values_mut() {
            pending_call.has_gap = true;
        }
    }

    fn catch_up(&mut self) {
        self.requests.push(Request::ReloadFleet);
        self.jobs.forget_lookups();
        self.stream.forget_all();
        for roll_call in self.roll_calls.values().filter(|it| !it.is_over()) {
            let jids = roll_call.jids().cloned();
            self.requests.extend(jids.map(Request::ReadReturns));
        }
        for (jid, _) in self.pending_calls.iter().filter(|(_, it)| it.has_gap) {
            self.requests.push(Request::ReadJob(jid.clone()));
        }
        for jid in self
            .jobs
            .jids(|job| is_live(job) || is_running_on_master(job))
        {
            self.change_job(&jid, Job::on_master_up);
            self.requests.push(Request::ReadJob(jid));
        }
    }

    pub(super) fn fail_calls_if_lost(&mut self, now: Moment) {
        if !self.connection.is_lost(now) {
            return;
        }
        let why =
            "the connection to the master was lost while the minions were being asked; try again";
        let error = PublishError::OutcomeUnknown(why.into());
        for jid in self.pending_calls.keys().cloned().collect::<Vec<_>>() {
            self.end_call(&jid, Some(error.clone()));
        }
        self.fail_undelivered_roll_calls(&error, now);
    }

    pub(super) fn on_minion_seen(&mut self, id: &MinionId, kind: &EventKind, now: Moment) {
        let was = self.reach.of(id);
        self.reach.on_minion_seen(id, now);
        self.changes.reach |= was != Reach::Up;
        if was == Reach::Unreachable || matches!(kind, EventKind::MinionStarted(_)) {
            self.tell_jobs_of(id, kind, now);
        }
    }

    fn on_auth(&mut self, id: &MinionId, verdict: AuthVerdict, kind: &EventKind, now: Moment) {
        let keys = &self.keys;
        let is_listed = match verdict {
            AuthVerdict::Accepted => keys.accepted.contains(id),
            AuthVerdict::Denied => keys.denied.contains(id),
            AuthVerdict::NotAccepted => keys.is_unaccepted(id),
        };
        if !is_listed {
            self.requests.push(Request::RescanFleet);
        }
        if verdict == AuthVerdict::Denied {
            self.tell_jobs_of(id, kind, now);
        }
    }

    fn tell_jobs_of(&mut self, id: &MinionId, kind: &EventKind, now: Moment) {
        for jid in self
            .jobs
            .jids(|job| job.row(id).is_some_and(|row| !row.has_returned()))
        {
            self.change_job(&jid, |job| job.on_minion_event(id, kind, now));
        }
    }

    /// Whether this answer to a probe or a question has not been taken in yet.
    pub(super) fn is_new_answer(&self, answer: &Return) -> bool {
        match (
            self.probes.get(&answer.jid),
            self.pending_calls.get(&answer.jid),
        ) {
            (Some(sent), _) => !sent.answered.contains(&answer.id),
            (_, Some(pending_call)) => pending_call.answers.silent.contains(&answer.id),
            _ => self
                .roll_calls
                .values()
                .any(|it| it.has_probe(&answer.jid) && it.answer(&answer.id) != Answer::Yes),
        }
    }

    /// A return may answer one of our calls or probes, or be another user's probe about a job.
    pub(super) fn on_return(&mut self, event: &Event, answer: &Return, now: Moment) {
        if let Some(pending_call) = self.pending_calls.get_mut(&answer.jid) {
            pending_call.answer(answer, now);
            if pending_call.is_complete(now) {
                self.end_call(&answer.jid, None);
            }
        } else if self.is_roll_call_probe(&answer.jid) {
            self.on_roll_call_return(answer, now);
        } else if let Some(sent) = self.probes.get_mut(&answer.jid) {
            if !sent.answered.insert(answer.id.clone()) {
                return;
            }
            let (jid, probe) = (sent.job.clone(), sent.probe.clone());
            tracing::debug!(job = %jid, probe = %answer.jid, minion = ?answer.id, yes = answer.value.is_truthy(), "probe answered");
            self.change_job(&jid, |job| {
                job.on_minion_event(&answer.id, &event.kind, now);
                job.probe_answered(&probe, answer, now);
            });
        } else if let Some(fun) = event
            .data
            .text("fun")
            .filter(|fun| fun.starts_with("saltutil."))
        {
            let argument = event
                .data
                .get("fun_args")
                .and_then(|args| args.as_list()?.first());
            if let Some(jid) = argument.and_then(|jid| jid.python_str().parse().ok()) {
                self.change_job(&jid, |job| job.on_saltutil_return(fun, answer, now));
            }
        }
    }

    fn is_of_own_probe(&self, event: &Event) -> bool {
        if let Some(jid) = event.jid() {
            return self.is_own_probe(jid);
        }
        // The master's first event of a job has only the jid for a tag.
        let jid = event.tag.split('/').nth(2).unwrap_or(&event.tag);
        jid.parse().is_ok_and(|jid| self.is_own_probe(&jid))
    }

    fn is_own_probe(&self, jid: &Jid) -> bool {
        self.probes.contains_key(jid)
            || self.is_roll_call_probe(jid)
            || self.pending_calls.get(jid).is_some_and(|it| it.is_probe)
    }

    fn pass_to_job(&mut self, event: &Event, now: Moment) {
        let Some(jid) = event.jid() else { return };
        let is_worth_keeping = self.keeps_all_jobs
            && event.data.text("fun") != Some(FIND_JOB)
            && !self.is_own_probe(jid);
        if is_worth_keeping && self.jobs.get(jid).is_none() {
            match &event.kind {
                // `Job::on_event` below adds the forecast.
                EventKind::Published(load) => self
                    .jobs
                    .insert(Job::without_forecast(Load::clone(load), now)),
                EventKind::Returned(ret) if ret.purpose != Some(Purpose::Probe) => {
                    self.jobs.insert(Job::without_forecast(
                        Load::read(jid.clone(), &event.data),
                        now,
                    ));
                }
                _ => return,
            }
            self.changes.jobs.insert(jid.clone());
        }
        self.change_job(jid, |job| job.on_event(event, now));
    }

    fn trim(&mut self, now: Moment) {
        if now >= self.next_trim {
            self.next_trim = now + TRIM_EVERY;
            let unread = &self.changes.jobs;
            let dropped = self
                .jobs
                .trim(|job| is_needed(job) || unread.contains(job.jid()));
            if !dropped.is_empty() {
                self.requests.push(Request::Discard(dropped));
            }
            self.probes
                .retain(|_, sent| now.since(sent.probe.sent) < PROBE_MEMORY);
        }
    }
}

fn is_running_on_master(job: &Job) -> bool {
    job.load.origin == Origin::Master && !job.is_settled()
}

/// A rollout still needs its parent job, and each child that may get a late return.
fn is_needed(job: &Job) -> bool {
    let is_in_rollout = job.is_ours() && (job.is_parent() || job.parent().is_some());
    let may_grow =
        is_in_rollout && job.count(Status::Ok) + job.count(Status::Failed) < job.rows().len();
    is_live(job) || is_running_on_master(job) || may_grow || (job.is_ours() && !job.is_settled())
}

//! Calls a runner `running` only while it shows signs of life: one that is killed sends no return.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{MasterState, Request};
use crate::engine::data::time::Moment;
use crate::engine::job::{Cause, Row, Status};
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::{Release, RunnerProcess};

const CHECK_EVERY: Duration = Duration::from_secs(5);
/// A step that waits for minions asks after them more often than this.
const QUIET: Duration = Duration::from_secs(60);
const QUIET_NOTE: &str =
    "no sign of life for a minute or more: it may be busy on the master, or may have been killed";

/// The runners that have started and not ended.
#[derive(Debug, Default)]
pub(super) struct RunnerWatch {
    open: BTreeMap<Jid, Life>,
    /// The time in the jid of the latest runner event. Events come in order, however late.
    pub heard_until: Option<Moment>,
}

#[derive(Debug, Default)]
struct Life {
    last_sign: Moment,
    /// `None` while a check is under way, and once the runner has gone quiet.
    next_check: Option<Moment>,
    /// The master forked it, so it has a record for as long as it lives. Another's may not.
    is_ours: bool,
    /// All that is known is that the master gave it a jid.
    may_not_exist: bool,
}

impl RunnerWatch {
    pub fn next_wake(&self) -> Option<Moment> {
        self.open.values().filter_map(|it| it.next_check).min()
    }
}

impl MasterState {
    /// For a runner of ours that has shown no life yet. A late one began before this process did.
    pub(super) fn await_runner(&mut self, jid: &Jid, is_late: bool, now: Moment) {
        // Salt 3008 gives a jid for a function that does not exist.
        let release = self.master.release;
        let life = Life {
            last_sign: now,
            next_check: Some(now + CHECK_EVERY),
            is_ours: true,
            may_not_exist: !is_late && release.is_none_or(|it| it >= Release::new(3008, 0)),
        };
        self.runner_watch.open.insert(jid.clone(), life);
    }

    pub(super) fn runner_lives(&mut self, jid: &Jid, now: Moment) {
        if self
            .runner_row(jid)
            .is_some_and(|it| it.status.is_open() || it.status == Status::Unknown)
        {
            let life = self.runner_watch.open.entry(jid.clone()).or_default();
            (life.last_sign, life.may_not_exist) = (now, false);
            life.next_check.get_or_insert(now + CHECK_EVERY);
            self.change_runner(jid, Status::Running, None);
        }
    }

    /// A question about a step's job comes from its orchestration, unless it is a saltscope's.
    pub(super) fn note_waiting(&mut self, load: &Load, now: Moment) {
        let Some(child) = load.asks_about().take_if(|_| !load.is_probe()) else {
            return;
        };
        let has_child = |jid: &&Jid| {
            let orchestration = self.orchestrations.get(jid);
            orchestration.is_some_and(|it| it.children().any(|it| *it == child))
        };
        if let Some(jid) = self.runner_watch.open.keys().find(has_child).cloned() {
            self.runner_lives(&jid, now);
        }
    }

    pub(super) fn tick_runners(&mut self, now: Moment) {
        self.runner_watch.open.retain(|jid, life| {
            let is_open = self.jobs.get(jid).is_some_and(|it| !it.is_settled());
            if is_open && life.next_check.take_if(|it| *it <= now).is_some() {
                self.requests.push(Request::CheckRunner {
                    jid: jid.clone(),
                    is_quiet: now.since(life.last_sign) >= QUIET,
                });
            }
            is_open
        });
    }

    /// `was_quiet` is from the request, and means that the job cache has been read too.
    pub fn runner_checked(
        &mut self,
        jid: &Jid,
        process: RunnerProcess,
        was_quiet: bool,
        now: Moment,
    ) {
        let is_open = self.runner_row(jid).is_some_and(|it| it.status.is_open());
        let watch = &mut self.runner_watch;
        let (Some(life), true) = (watch.open.get_mut(jid), is_open) else {
            return;
        };
        let is_quiet = was_quiet && now.since(life.last_sign) >= QUIET;
        let is_unrecorded = process == RunnerProcess::Unrecorded && life.is_ours;
        let would_be_heard = jid
            .time()
            .is_some_and(|it| watch.heard_until > Some(it + QUIET / 2));
        match process {
            RunnerProcess::Alive => self.runner_lives(jid, now),
            RunnerProcess::Gone => self.conclude_runner(jid, Cause::RunnerDied),
            _ if !is_quiet => life.next_check = Some(now + CHECK_EVERY),
            _ if life.may_not_exist && (is_unrecorded || would_be_heard) => {
                self.conclude_runner(jid, Cause::RunnerNotAnnounced);
            }
            _ if is_unrecorded => self.conclude_runner(jid, Cause::RunnerDied),
            _ => {
                life.next_check = life.may_not_exist.then_some(now + QUIET);
                self.change_runner(jid, Status::Pending, Some(QUIET_NOTE));
            }
        }
    }

    pub fn runner_row(&self, jid: &Jid) -> Option<&Row> {
        self.jobs.get(jid)?.rows().next()
    }

    fn change_runner(&mut self, jid: &Jid, status: Status, note: Option<&str>) {
        let is_new = |row: &&Row| (row.status, row.note.as_deref()) != (status, note);
        if let Some(row) = self.runner_row(jid).filter(is_new) {
            let row = Row {
                status,
                cause: None,
                note: note.map(Into::into),
                ..row.clone()
            };
            self.put_runner_row(jid, row);
        }
    }

    fn conclude_runner(&mut self, jid: &Jid, cause: Cause) {
        if cause == Cause::RunnerDied {
            self.orchestrations.abandon(jid);
        }
        if let Some(row) = self.runner_row(jid) {
            self.put_runner_row(jid, Row::because(row.id.clone(), cause));
        }
    }

    fn put_runner_row(&mut self, jid: &Jid, row: Row) {
        if let Some(job) = self.jobs.get_mut(jid) {
            job.put(row);
            self.changes.jobs.insert(jid.clone());
            self.orchestrations.revision += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::RunnerProcess::{Alive, Gone, Hidden, Unrecorded};
    use super::*;
    use crate::engine::data::value::Value;
    use crate::engine::protocol::event::Event;
    use crate::engine::protocol::master::MasterInfo;
    use crate::engine::protocol::publish::Call;

    const START: Moment = Moment(1_800_000_000_000_000);

    fn started(release: Release) -> (MasterState, Jid) {
        let mut state = MasterState::new(MasterInfo {
            release: Some(release),
            ..MasterInfo::default()
        });
        state.keeps_all_jobs = true;
        let (jid, call) = (Jid::at(START), Call::new("runner.state.orch", []));
        state.runner_started(&jid, call, Some(jid.clone()), false, START);
        (state, jid)
    }

    fn status_at(state: &mut MasterState, seconds: u64, process: RunnerProcess) -> Status {
        let now = START + Duration::from_secs(seconds);
        state.tick(now);
        for request in state.take_requests() {
            if let Request::CheckRunner { jid, is_quiet } = request {
                state.runner_checked(&jid, process, is_quiet, now);
            }
        }
        state.runner_row(&Jid::at(START)).unwrap().status
    }

    fn announce_step(state: &mut MasterState, jid: &Jid, seconds: u64) {
        let data = Value::map([("type", "function".into()), ("name", "test.ping".into())]);
        let event = Event::new(format!("salt/run/{jid}/args"), data);
        state.on_event(event.into(), START + Duration::from_secs(seconds));
    }

    #[test]
    fn a_quiet_runner_is_not_called_running_until_it_shows_life_again() {
        let (mut state, jid) = started(Release::new(3007, 16));
        announce_step(&mut state, &jid, 30);
        assert_eq!(status_at(&mut state, 80, Hidden), Status::Running);
        assert_eq!(status_at(&mut state, 90, Hidden), Status::Pending);
        assert_eq!(state.tree(&jid).unwrap().steps[0].status, Status::Pending);
        assert_eq!(state.runner_watch.next_wake(), None);
        announce_step(&mut state, &jid, 100);
        assert_eq!(status_at(&mut state, 110, Hidden), Status::Running);
    }

    #[test]
    fn its_process_settles_the_question() {
        let (mut state, jid) = started(Release::new(3008, 4));
        announce_step(&mut state, &jid, 1);
        assert_eq!(status_at(&mut state, 500, Alive), Status::Running);
        assert_eq!(status_at(&mut state, 505, Gone), Status::Lost);
        assert_eq!(state.tree(&jid).unwrap().steps[0].status, Status::Unknown);
    }

    #[test]
    fn our_own_is_lost_if_its_record_and_its_end_are_both_missing() {
        let (mut state, jid) = started(Release::new(3008, 4));
        announce_step(&mut state, &jid, 1);
        assert_eq!(status_at(&mut state, 30, Unrecorded), Status::Running);
        assert_eq!(status_at(&mut state, 61, Unrecorded), Status::Lost);
    }

    #[test]
    fn one_that_was_never_announced_is_given_up_once_later_events_have_come() {
        for (major, status) in [(3007, Status::Pending), (3008, Status::Unknown)] {
            let (mut state, _) = started(Release::new(major, 4));
            assert_eq!(status_at(&mut state, 60, Hidden), Status::Pending);
            let later = START + Duration::from_secs(70);
            let event = Event::new(format!("salt/run/{}/new", Jid::at(later)), Value::Nil);
            state.on_event(event.into(), later);
            assert_eq!(status_at(&mut state, 120, Hidden), status);
        }
    }
}

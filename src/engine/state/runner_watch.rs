//! Calls a runner `running` only while it shows signs of life: one that is killed sends no return.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{MasterState, Request};
use crate::engine::data::time::Moment;
use crate::engine::job::{Cause, Row, Status};
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Release;

const CHECK_EVERY: Duration = Duration::from_secs(5);
/// A step that waits for minions asks after them more often than this.
const QUIET: Duration = Duration::from_secs(60);
const QUIET_NOTE: &str =
    "no sign of life for a minute or more: it may be busy on the master, or may have been killed";

/// The runners that have started and not ended.
#[derive(Debug, Default)]
pub(super) struct RunnerWatch(BTreeMap<Jid, Life>);

#[derive(Debug)]
struct Life {
    last_sign: Moment,
    /// `None` while a check is under way, and once the runner has gone quiet.
    next_check: Option<Moment>,
    /// Otherwise, all that is known is that the master gave it a jid.
    is_known_to_have_begun: bool,
}

impl RunnerWatch {
    pub fn next_wake(&self) -> Option<Moment> {
        self.0.values().filter_map(|it| it.next_check).min()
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
            is_known_to_have_begun: is_late || release.is_some_and(|it| it < Release::new(3008, 0)),
        };
        self.runner_watch.0.insert(jid.clone(), life);
    }

    pub(super) fn runner_lives(&mut self, jid: &Jid, now: Moment) {
        if self
            .runner_row(jid)
            .is_some_and(|it| it.status.is_open() || it.status == Status::Unknown)
        {
            let life = Life {
                last_sign: now,
                next_check: Some(now + CHECK_EVERY),
                is_known_to_have_begun: true,
            };
            self.runner_watch.0.insert(jid.clone(), life);
            self.change_runner(jid, Status::Running, None);
        }
    }

    /// A question about a step's job comes from its orchestration, or from us while a minion runs it.
    pub(super) fn note_waiting(&mut self, load: &Load, now: Moment) {
        let Some(child) = load.asks_about() else {
            return;
        };
        let has_child = |jid: &&Jid| {
            let orchestration = self.orchestrations.get(jid);
            orchestration.is_some_and(|it| it.children().any(|it| *it == child))
        };
        if let Some(jid) = self.runner_watch.0.keys().find(has_child).cloned() {
            self.runner_lives(&jid, now);
        }
    }

    pub(super) fn tick_runners(&mut self, now: Moment) {
        self.runner_watch.0.retain(|jid, life| {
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

    /// `is_alive` is `None` if its process cannot be seen.
    pub fn runner_checked(&mut self, jid: &Jid, is_alive: Option<bool>, now: Moment) {
        let is_open = self.runner_row(jid).is_some_and(|it| it.status.is_open());
        let (Some(life), true) = (self.runner_watch.0.get_mut(jid), is_open) else {
            return;
        };
        match is_alive {
            Some(true) => self.runner_lives(jid, now),
            Some(false) => {
                self.orchestrations.abandon(jid);
                self.conclude_runner(jid, Cause::RunnerDied);
            }
            None if now.since(life.last_sign) < QUIET => life.next_check = Some(now + CHECK_EVERY),
            None if life.is_known_to_have_begun => {
                self.change_runner(jid, Status::Pending, Some(QUIET_NOTE));
            }
            None => self.conclude_runner(jid, Cause::RunnerNotAnnounced),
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

    fn status_at(state: &mut MasterState, seconds: u64, is_alive: Option<bool>) -> Status {
        let now = START + Duration::from_secs(seconds);
        state.tick(now);
        for request in state.take_requests() {
            if let Request::CheckRunner { jid, .. } = request {
                state.runner_checked(&jid, is_alive, now);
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
        assert_eq!(status_at(&mut state, 80, None), Status::Running);
        assert_eq!(status_at(&mut state, 90, None), Status::Pending);
        assert_eq!(state.tree(&jid).unwrap().steps[0].status, Status::Pending);
        assert_eq!(state.runner_watch.next_wake(), None);
        announce_step(&mut state, &jid, 100);
        assert_eq!(status_at(&mut state, 110, None), Status::Running);
    }

    #[test]
    fn its_process_settles_the_question() {
        let (mut state, jid) = started(Release::new(3008, 4));
        announce_step(&mut state, &jid, 1);
        assert_eq!(status_at(&mut state, 500, Some(true)), Status::Running);
        assert_eq!(status_at(&mut state, 505, Some(false)), Status::Lost);
        assert_eq!(state.tree(&jid).unwrap().steps[0].status, Status::Unknown);
    }

    #[test]
    fn one_that_may_never_have_begun_is_not_waited_for() {
        for (major, status) in [(3007, Status::Pending), (3008, Status::Unknown)] {
            let (mut state, _) = started(Release::new(major, 4));
            assert_eq!(status_at(&mut state, 60, None), status);
        }
    }
}

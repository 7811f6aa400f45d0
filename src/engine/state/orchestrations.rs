//! Keeps each runner as a job of one row, and passes the bus on to the orchestrations.

use super::{MasterState, Request};
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::job::{Job, Ran, Row, Status};
use crate::engine::orchestration::tree::Tree;
use crate::engine::orchestration::{self, is_orchestration};
use crate::engine::protocol::event::{CachedJob, Event, EventKind, Load, Return};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;
use crate::engine::results::history;
use crate::engine::results::returns::runner;

/// The bus does not give the master's id.
const MASTER: &str = "master";

impl MasterState {
    /// Notes a runner that has started. `call` has `runner.` before its function.
    pub fn runner_started(
        &mut self,
        jid: &Jid,
        call: Call,
        channel: Option<Jid>,
        is_late: bool,
        now: Moment,
    ) {
        let user = self.master.user.clone();
        if is_orchestration(&call.fun) {
            self.orchestrations.begin(jid, channel, &user, is_late);
        }
        if self.jobs.get(jid).is_none() {
            let status = if is_late {
                Status::Pending
            } else {
                Status::Running
            };
            self.keep_running(Load::of_runner(jid.clone(), call, &user), status, now);
            self.await_runner(jid, is_late, now);
        }
    }

    /// From now on, probes the silent minions of each step.
    pub fn follow_steps(&mut self, jid: &Jid) {
        self.orchestrations.follow(jid);
        let children = self
            .orchestrations
            .get(jid)
            .into_iter()
            .flat_map(|it| it.children());
        let is_new = |child: &&Jid| {
            self.jobs
                .get(child)
                .is_none_or(|it| !it.is_probing() && !it.is_settled())
        };
        for child in Vec::from_iter(children.filter(is_new).cloned()) {
            self.load_and_probe(&child);
            self.jobs.pin(jid);
        }
    }

    pub fn tree(&self, jid: &Jid) -> Option<Tree<'_>> {
        let orchestration = self.orchestrations.get(jid)?;
        Some(Tree::new(orchestration, self.runner_row(jid), &self.jobs))
    }

    /// Whether every job of the orchestration's steps has been looked for.
    pub fn has_read_steps(&self, jid: &Jid) -> bool {
        let mut children = self
            .orchestrations
            .get(jid)
            .into_iter()
            .flat_map(|it| it.children());
        !children.any(|it| self.is_loading(it))
    }

    pub(super) fn observe_runners(&mut self, event: &Event, now: Moment) {
        if let EventKind::Published(load) = &event.kind {
            self.note_waiting(load, now);
            return self.link(load, now);
        }
        // A minion may fire any tag, but that is not of this kind.
        let (EventKind::Other, Some(rest)) = (&event.kind, event.tag.strip_prefix("salt/run/"))
        else {
            return;
        };
        let Some((Ok(jid), what)) = rest
            .split_once('/')
            .map(|(jid, what)| (jid.parse::<Jid>(), what))
        else {
            return;
        };
        self.runner_watch.heard_until = jid.time();
        let load = || Load::read(jid.clone(), &event.data);
        let is_wanted = |load: &Load| {
            self.starting_runners > 0 || self.jobs.get(&jid).is_some() || !history::is_probe(load)
        };
        match what {
            "new" => {
                let load = load();
                let is_wanted = is_wanted(&load);
                self.link(&load, now);
                if is_orchestration(&load.call.fun) {
                    self.orchestrations.begin(
                        &jid,
                        runner::channel(&event.data),
                        &load.user,
                        false,
                    );
                }
                if is_wanted {
                    self.keep_running(load, Status::Running, now);
                    self.runner_lives(&jid, now);
                }
            }
            "args" => {
                let jid = self
                    .orchestrations
                    .announce(&jid, &event.data, &self.secrets, now);
                if self.jobs.get(&jid).is_none() {
                    let load = Load {
                        has_args: false,
                        ..Load::of_runner(jid.clone(), orchestration::unknown_call(), "")
                    };
                    self.keep_running(load, Status::Running, now);
                }
                self.runner_lives(&jid, now);
                self.changes.jobs.insert(jid);
            }
            "ret" if is_wanted(&load()) => self.runner_returned(load(), &event.data, now),
            _ => self.runner_lives(&jid, now),
        }
    }

    /// Takes a runner's job that has its return.
    pub(super) fn keep_runner(&mut self, job: Job) {
        let jid = job.jid().clone();
        if let Some(stand_in) = self.orchestrations.settle(&job) {
            self.jobs.remove(&stand_in);
        }
        self.orchestrations.revision += 1;
        self.keep(job);
        if self.orchestrations.is_followed(&jid) {
            self.follow_steps(&jid);
        }
    }

    fn runner_returned(&mut self, mut load: Load, envelope: &Value, now: Moment) {
        let jid = load.jid.clone();
        let mut data = Value::map([("return", envelope.clone())]);
        let returns = Vec::from_iter(Return::take(jid.clone(), MASTER.into(), &mut data));
        if returns.iter().any(|it| it.digest.is_trimmed) {
            self.requests.push(Request::ReadJob(jid));
        }
        (load.minions, load.steps) = (vec![MASTER.into()], runner::step_jids(envelope));
        self.keep_runner(Job::from_cache(
            CachedJob {
                load,
                returns,
                damaged: Vec::new(),
            },
            now,
        ));
    }

    fn keep_running(&mut self, load: Load, status: Status, now: Moment) {
        let mut job = Job::without_forecast(load, now);
        job.put(Row {
            status,
            ran: Ran::Yes,
            ..Row::pending(MASTER.into())
        });
        self.keep(job);
    }

    fn link(&mut self, load: &Load, now: Moment) {
        if let Some(parent) = self.orchestrations.link(load, now) {
            if self.orchestrations.is_followed(&parent) {
                self.start_following(&load.jid);
            }
            self.runner_lives(&parent, now);
            self.changes.jobs.insert(parent);
        }
    }
}

//! Orchestrations, whoever started them.
//!
//! While one runs, the bus announces each step, and `linking` infers which jobs are that step's.
//! Its return then settles the steps (`ending`). `tree` joins them with their jobs for display.
//! `planned` reads the steps of one that has not started, from its rendered files (`high_data`).

mod ending;
mod high_data;
mod linking;
pub mod planned;
#[cfg(test)]
mod tests;
pub mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use linking::Expected;

use super::data::time::Moment;
use super::job::{Row, Status};
use super::protocol::jid::Jid;
use super::protocol::publish::Call;

const FUNCTIONS: [&str; 3] = [
    "runner.state.orchestrate",
    "runner.state.orch",
    "runner.state.sls",
];
const KEPT: usize = 200;

#[derive(Debug, Default)]
pub struct Orchestrations {
    all: BTreeMap<Jid, Orchestration>,
    /// Those whose silent minions are probed. One may not be known yet.
    followed: BTreeSet<Jid>,
    /// Grows whenever any of them changes.
    pub revision: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Orchestration {
    /// The jid in the tags of its steps. Only `salt-run` makes it the orchestration's own.
    channel: Option<Jid>,
    /// The user that its jobs carry, if that is known.
    user: Option<String>,
    /// Its start was not seen, so the first steps may be missing until it ends.
    pub is_partial: bool,
    pub steps: Vec<Step>,
    pub has_ended: bool,
    /// Why it ran no step, as escaped lines.
    pub errors: Vec<String>,
}

/// Its text is escaped and masked.
#[derive(Clone, Debug, Default)]
pub struct Step {
    /// Its state id. Until the end, a function or runner step has only its function's name.
    pub name: String,
    /// Such as `salt.state`.
    pub kind: String,
    pub call: Option<String>,
    pub target: Option<String>,
    /// Its `batch`.
    pub window: Option<String>,
    pub began: Option<Moment>,
    pub took: Option<Duration>,
    /// Oldest first.
    pub jobs: Vec<Jid>,
    /// The ping with which a batch finds its minions.
    pub roll_call: Option<Jid>,
    /// Nothing that Salt said ties the jobs to it.
    pub is_inferred: bool,
    /// A job may have been this step's or another's, so it takes no more.
    pub is_doubtful: bool,
    expected: Option<Expected>,
    verdict: Option<Verdict>,
}

/// What the orchestration's return says of a step.
#[derive(Clone, Debug)]
struct Verdict {
    status: Status,
    comment: String,
    /// Salt only said what it would do.
    is_dry_run: bool,
    rows: Vec<Row>,
}

/// `fun` is as a job has it, with `runner.` first.
pub fn is_orchestration(fun: &str) -> bool {
    FUNCTIONS.contains(&fun)
}

/// For an orchestration whose start was not seen.
pub fn unknown_call() -> Call {
    Call::new(FUNCTIONS[0], [])
}

impl Orchestrations {
    pub fn get(&self, jid: &Jid) -> Option<&Orchestration> {
        self.all.get(jid)
    }

    /// The jid of the one that was seen to start with this `orchestration_jid`.
    pub fn started_with(&self, channel: &Jid) -> Option<&Jid> {
        let has_it = |it: &Orchestration| it.channel.as_ref() == Some(channel) && !it.is_partial;
        self.all
            .iter()
            .find(|(_, it)| has_it(it))
            .map(|(jid, _)| jid)
    }

    /// The jobs of every step.
    pub fn children(&self) -> impl Iterator<Item = &Jid> {
        self.all.values().flat_map(Orchestration::children)
    }

    pub fn follow(&mut self, jid: &Jid) {
        self.followed.insert(jid.clone());
    }

    pub fn is_followed(&self, jid: &Jid) -> bool {
        self.followed.contains(jid)
    }

    /// Notes one that is running, unless it is known. `user` started it.
    pub fn begin(&mut self, jid: &Jid, channel: Option<Jid>, user: &str, is_partial: bool) {
        // The master runs the jobs of one that it was asked for as its own user.
        let user = (channel.as_ref() == Some(jid) && !user.is_empty()).then(|| user.into());
        if !self.all.contains_key(jid) {
            *self.entry(jid) = Orchestration {
                channel,
                user,
                is_partial,
                ..Orchestration::default()
            };
        }
    }

    /// Its process has gone, so it announces no more steps and takes no more jobs.
    pub fn abandon(&mut self, jid: &Jid) {
        if let Some(orchestration) = self.all.get_mut(jid) {
            orchestration.has_ended = true;
        }
    }

    fn entry(&mut self, jid: &Jid) -> &mut Orchestration {
        if self.all.len() >= KEPT && !self.all.contains_key(jid) {
            let oldest = self
                .all
                .iter()
                .min_by_key(|(jid, it)| (!it.has_ended, self.followed.contains(jid)));
            if let Some(oldest) = oldest.map(|(jid, _)| jid.clone()) {
                self.all.remove(&oldest);
            }
        }
        self.revision += 1;
        self.all.entry(jid.clone()).or_default()
    }
}

impl Orchestration {
    pub fn children(&self) -> impl Iterator<Item = &Jid> {
        self.steps
            .iter()
            .flat_map(|it| it.roll_call.iter().chain(&it.jobs))
    }
}

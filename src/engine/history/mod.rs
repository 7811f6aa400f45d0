//! The list of jobs: a short summary of each, with a rollout's waves folded into one.

mod filter;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

pub use filter::{Filter, Pattern, Verdict};

use super::event::Load;
use super::jid::Jid;
use super::job::{Job, Status};
use super::publish::{Call, FIND_JOB, Purpose, TargetBody, TargetKind};
use super::{MinionId, redact, text};

/// A target or an argument can be megabytes long, and the list holds thousands of them.
const LONGEST_TEXT: usize = 300;
const LISTED_IDS: usize = 8;

/// Its text is inert, and has no secret that can be told by its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    /// A rollout's id, for its waves.
    pub jid: Jid,
    pub fun: String,
    pub args: String,
    pub user: String,
    pub target: String,
    pub probe: bool,
    /// How many minions the master expected.
    pub expected: usize,
    /// The rollout that this job is a part of.
    #[serde(skip)]
    pub rollout: Option<Jid>,
    /// The jobs of a rollout, less its health checks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<Jid>,
}

/// How many minions have each status. In the job cache, `pending` is any that has no return.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally(BTreeMap<Status, usize>);

impl Summary {
    pub fn of(load: &Load) -> Self {
        let target = match &load.target {
            Some(wire) => match (&wire.body, wire.kind) {
                (TargetBody::Words(ids), TargetKind::List) => text::some_of(ids, LISTED_IDS),
                _ => wire.to_string(),
            },
            None => String::new(),
        };
        Self {
            jid: load.jid.clone(),
            fun: short(&load.call.fun),
            args: short(&arguments(&load.call)),
            user: short(&load.user),
            target: short(&target),
            probe: is_probe(load),
            expected: load.minions.len(),
            rollout: match &load.purpose {
                Some(Purpose::Rollout(id)) if *id != load.jid => Some(id.clone()),
                _ => None,
            },
            waves: Vec::new(),
        }
    }

    pub fn of_job(job: &Job) -> Self {
        let mut summary = Self::of(&job.load);
        summary.expected = job.rows().len();
        summary.target = job.typed_target.as_deref().map_or(summary.target, short);
        summary
    }

    /// The jobs whose returns are this line's.
    pub fn parts(&self) -> &[Jid] {
        match self.waves.is_empty() {
            true => std::slice::from_ref(&self.jid),
            false => &self.waves,
        }
    }

    pub fn call(&self) -> String {
        format!("{} {}", self.fun, self.args).trim_end().to_owned()
    }
}

/// saltscope's probes, those with which `salt` waits for a job, and calls on the master itself,
/// which no minion runs and of which saltscope makes many on some routes.
fn is_probe(load: &Load) -> bool {
    let fun = &load.call.fun;
    let is_on_master = fun.starts_with("runner.") || fun.starts_with("wheel.");
    load.is_probe() || fun == FIND_JOB || is_on_master
}

fn arguments(call: &Call) -> String {
    Vec::from_iter(redact::arguments(call, |value| value.python_str().into())).join(" ")
}

fn short(raw: &str) -> String {
    text::abridged(raw, LONGEST_TEXT)
}

impl Tally {
    /// Counts the minions that `filter` names, or all.
    pub fn add(&mut self, job: &Job, filter: &Filter) {
        let mut add = |(status, count)| *self.0.entry(status).or_default() += count;
        if filter.minion.is_none() {
            return job.counts().for_each(add);
        }
        let named = job.rows().filter(|row| filter.takes_minion(&row.id));
        named.for_each(|row| add((row.status, 1)));
    }

    /// As [`Tally::add`], for a job of which only the forecast and the retcodes are at hand.
    pub fn add_cached(&mut self, load: &Load, retcodes: &[(MinionId, i64)], filter: &Filter) {
        let expected = load.minions.iter().map(|id| (id, Status::Pending));
        let returned = retcodes.iter().map(|(id, retcode)| match retcode {
            0 => (id, Status::Ok),
            _ => (id, Status::Failed),
        });
        let statuses: HashMap<_, _> = expected.chain(returned).collect();
        for (_, status) in statuses
            .into_iter()
            .filter(|(id, _)| filter.takes_minion(id))
        {
            *self.0.entry(status).or_default() += 1;
        }
    }

    pub fn counts(&self) -> impl Iterator<Item = (Status, usize)> {
        self.0.iter().map(|(status, count)| (*status, *count))
    }

    pub fn count(&self, status: Status) -> usize {
        self.0.get(&status).copied().unwrap_or(0)
    }

    pub fn total(&self) -> usize {
        self.0.values().sum()
    }

    pub fn returned(&self) -> usize {
        self.count(Status::Ok) + self.count(Status::Failed)
    }

    /// Of those with no return, `count` have said that they are running it.
    pub fn seen_running(&mut self, count: usize) {
        let pending = self.0.remove(&Status::Pending).unwrap_or(0);
        let parts = [
            (Status::Pending, pending.saturating_sub(count)),
            (Status::Running, count),
        ];
        self.0.extend(parts.into_iter().filter(|it| it.1 > 0));
    }

    /// Each count in words, the worst first.
    pub fn words(&self) -> Vec<(Status, String)> {
        let mut counts: Vec<_> = self.counts().collect();
        counts.sort_by_key(|(status, _)| (!status.is_failure(), !status.is_open()));
        let words = |(status, count)| match status {
            Status::Pending => (status, format!("{} no return", text::number(count))),
            _ => (status, format!("{} {status}", text::number(count))),
        };
        counts.into_iter().map(words).collect()
    }
}

/// Turns jobs, newest first, into lines in the same order.
#[derive(Default)]
pub struct Folding {
    /// Each rollout's waves so far, newest first, with whether the filter took each.
    open: BTreeMap<Reverse<Jid>, Vec<(Summary, bool)>>,
}

impl Folding {
    /// The lines that are complete once this job is known. `taken` is the filter's word on it.
    pub fn push(&mut self, summary: Summary, taken: bool) -> Vec<Summary> {
        // A rollout's id is older than all its waves.
        let still_open = self.open.split_off(&Reverse(summary.jid.clone()));
        let mut lines = std::mem::replace(self, Self { open: still_open }).finish();
        match summary.rollout.clone() {
            Some(id) => self
                .open
                .entry(Reverse(id))
                .or_default()
                .push((summary, taken)),
            None => lines.extend(taken.then_some(summary)),
        }
        lines
    }

    pub fn finish(self) -> Vec<Summary> {
        let fold = |(Reverse(id), mut jobs): (_, Vec<(Summary, bool)>)| {
            let (first, _) = jobs.last()?.clone();
            jobs.retain(|(job, _)| job.call() == first.call());
            jobs.iter().any(|(_, taken)| *taken).then(|| Summary {
                jid: id,
                target: format!("rollout in {}", text::counted(jobs.len(), "wave")),
                expected: jobs.iter().map(|(job, _)| job.expected).sum(),
                waves: jobs.into_iter().rev().map(|(job, _)| job.jid).collect(),
                ..first
            })
        };
        self.open.into_iter().filter_map(fold).collect()
    }
}

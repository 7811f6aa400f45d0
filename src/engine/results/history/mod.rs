//! The list of jobs: a short summary of each, with a rollout's waves folded into one.

mod filter;
pub mod period;
mod tally;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

pub use filter::{Filter, Pattern, Verdict};

pub use tally::{Outcomes, Tally};

use crate::engine::call::functions::Brief;
use crate::engine::call::redact;
use crate::engine::call::redact::Secrets;
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::job::Job;
use crate::engine::orchestration::is_orchestration;
use crate::engine::protocol::event::{Load, Origin};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, FIND_JOB, Purpose, TargetBody, TargetKind};
use crate::engine::rollout::Note;

/// A target or an argument can be megabytes long, and the list holds thousands of them.
const MAX_TEXT: usize = 300;
const LISTED_IDS: usize = 8;
/// Calls on the master that only look something up. saltscope makes many of them on some routes.
const LOOKUPS: [&str; 11] = [
    "runner.jobs.",
    "runner.cache.grains",
    "runner.cache.list",
    "runner.cache.pillar",
    "runner.config.get",
    "runner.salt.cmd",
    "runner.state.orchestrate_show_sls",
    "wheel.key.finger",
    "wheel.key.list",
    "wheel.key.print",
    "wheel.minions.connected",
];

/// All text is escaped, and secrets that can be recognized by name are masked.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    /// For the merged waves of a rollout, the rollout's id.
    pub jid: Jid,
    pub fun: String,
    pub args: String,
    #[serde(skip)]
    brief: Brief,
    pub user: String,
    /// `published`, `schedule`, `salt_call`, `minion` or `master`.
    origin: &'static str,
    /// The user, or what started a job that has none.
    #[serde(skip)]
    pub started_by: String,
    pub target: String,
    pub probe: bool,
    /// How many minions the master expected.
    pub expected: usize,
    #[serde(skip)]
    pub time: Option<Moment>,
    /// The rollout that this job is a part of.
    #[serde(skip)]
    pub rollout: Option<Jid>,
    /// The job that has the rollout's newest snapshot, which may be this one.
    #[serde(skip)]
    pub note: Option<Jid>,
    #[serde(skip)]
    is_typed: bool,
    /// The jobs that an orchestration's return names.
    #[serde(skip)]
    pub steps: Vec<Jid>,
    /// The jobs of a rollout, without its health checks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waves: Vec<Jid>,
}

impl Summary {
    pub fn of(load: &Load, secrets: &Secrets) -> Self {
        let noted = match Note::of(load) {
            Some(Note::State(snapshot)) => Some(snapshot.plan.id.clone()),
            _ => None,
        };
        let target = match &load.target {
            _ if load.origin == Origin::Master => "the master".into(),
            _ if let Some(typed) = &load.typed_target => redact::target(typed),
            _ if let Some(whole) = Self::target_of_all_waves(load) => whole,
            Some(wire) => match (&wire.body, wire.kind) {
                (TargetBody::Words(ids), TargetKind::List) => text::some_of(ids, LISTED_IDS),
                _ => redact::target(&wire.to_string()),
            },
            None => String::new(),
        };
        Self {
            jid: load.jid.clone(),
            fun: short(&load.call.fun),
            args: if load.has_args {
                arguments(&load.call, secrets)
            } else {
                "(arguments unknown)".into()
            },
            brief: Brief::of(&load.call),
            time: load.time(),
            user: short(&load.user),
            origin: (&load.origin).into(),
            started_by: short(&load.started_by()),
            target: short(&target),
            probe: is_probe(load),
            expected: load.minions.len(),
            rollout: match &load.purpose {
                Some(Purpose::Rollout(id)) if *id != load.jid => Some(id.clone()),
                _ => noted.clone(),
            },
            note: noted.map(|_| load.jid.clone()),
            is_typed: load.typed_target.is_some(),
            steps: load.steps.clone(),
            waves: Vec::new(),
        }
    }

    /// `None` unless the target that is stored is only that of a batch's last wave.
    pub fn target_of_all_waves(load: &Load) -> Option<String> {
        let (Some(published), None) = (&load.target, &load.typed_target) else {
            return None;
        };
        let ids = published.of_all_waves(&load.minions)?;
        Some(short(&text::some_of(ids, LISTED_IDS)))
    }

    pub fn of_job(job: &Job, secrets: &Secrets) -> Self {
        let mut summary = Self::of(&job.load, secrets);
        (summary.expected, summary.time) = (job.rows().len(), Some(job.started));
        summary.target = job.typed_target.as_deref().map_or(summary.target, short);
        summary.is_typed = job.typed_target.is_some();
        summary
    }

    /// The jobs whose returns belong to this line.
    pub fn parts(&self) -> &[Jid] {
        if self.waves.is_empty() {
            std::slice::from_ref(&self.jid)
        } else {
            &self.waves
        }
    }

    pub fn call(&self) -> String {
        format!("{} {}", self.fun, self.args).trim_end().to_owned()
    }

    /// [`Self::call`] in about `width` characters. `test=True` is never cut off.
    pub fn call_within(&self, width: usize) -> String {
        let whole = self.call();
        match self.brief.is_test() {
            _ if whole.chars().count() <= width => whole,
            // The function's name alone would fill the room.
            _ if is_orchestration(&self.fun) => {
                let test = if self.brief.is_test() == Some(true) {
                    "test "
                } else {
                    ""
                };
                text::abridged(
                    &format!("{test}orch {}", self.args),
                    width.saturating_sub(1),
                )
            }
            Some(_) => self.brief.within(width),
            None => text::abridged(&whole, width.saturating_sub(1)),
        }
    }
}

/// Whether it is a saltscope probe, the `find_job` that `salt` sends, or a lookup on the master.
pub fn is_probe(load: &Load) -> bool {
    let fun = &load.call.fun;
    let is_lookup = load.origin == Origin::Master && LOOKUPS.iter().any(|it| fun.starts_with(it));
    load.is_probe() || fun == FIND_JOB || is_lookup
}

fn arguments(call: &Call, secrets: &Secrets) -> String {
    let mut words = Brief::of(call).arguments(MAX_TEXT / 2);
    words.extend(secrets.details(call, |value| value.python_str().into()));
    short(&words.join(" "))
}

fn short(raw: &str) -> String {
    text::abridged(raw, MAX_TEXT)
}

/// Turns jobs, newest first, into list lines, merging the waves of each rollout into one line.
#[derive(Default)]
pub struct WaveMerger {
    /// Each rollout's waves so far, newest first, and whether the filter accepted each.
    open: BTreeMap<Reverse<Jid>, Vec<(Summary, bool)>>,
}

impl WaveMerger {
    /// Adds a job and returns the lines that are now complete. `taken` is the filter's result.
    pub fn push(&mut self, summary: Summary, taken: bool) -> Vec<Summary> {
        if summary.jid.time().is_none() {
            return Vec::from_iter(taken.then_some(summary));
        }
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

    /// Whether a rollout still waits for its earlier waves.
    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn finish(self) -> Vec<Summary> {
        let fold = |(Reverse(id), mut jobs): (_, Vec<(Summary, bool)>)| {
            let notes: Vec<_> = jobs.extract_if(.., |(job, _)| job.note.is_some()).collect();
            let (first, _) = jobs.last()?.clone();
            jobs.retain(|(job, _)| job.call() == first.call());
            jobs.iter().any(|(_, taken)| *taken).then(|| Summary {
                time: Jid::time(&id),
                jid: id,
                target: if first.is_typed {
                    first.target.clone()
                } else {
                    format!("rollout in {}", text::counted(jobs.len(), "job"))
                },
                note: notes.into_iter().next().map(|(note, _)| note.jid),
                expected: jobs.iter().map(|(job, _)| job.expected).sum(),
                waves: jobs.into_iter().rev().map(|(job, _)| job.jid).collect(),
                ..first
            })
        };
        self.open.into_iter().filter_map(fold).collect()
    }
}

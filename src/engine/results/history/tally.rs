//! The outcome counts of a job, or of all the waves of a rollout.

use std::collections::{BTreeMap, HashMap};

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Filter;
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::job::{Cause, Forecast, Job, Row, Status};
use crate::engine::protocol::event::Return;

/// How many minions have each status. In the job cache, `pending` is any that has no return.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    statuses: BTreeMap<Status, usize>,
    /// The number of minions on which a dry run found pending changes.
    would_change: usize,
    returned_false: usize,
    /// Those of the pending ones that a rollout has not reached.
    waiting: usize,
    /// The expected minions are unknown, so silent minions may be missing.
    pub is_partial: bool,
}

/// Each minion's latest outcome, so that one that was retried counts once.
#[derive(Debug, Default)]
pub struct Outcomes(HashMap<MinionId, Outcome>);

#[derive(Debug)]
struct Outcome {
    status: Status,
    would_change: bool,
    returned_false: bool,
    is_waiting: bool,
}

impl Outcomes {
    pub fn add_job(&mut self, job: &Job) {
        for row in job.rows() {
            let outcome = Outcome {
                status: row.status,
                would_change: row.would_change,
                returned_false: row.returned_false(),
                is_waiting: is_waiting(row),
            };
            self.0.insert(row.id.clone(), outcome);
        }
    }

    pub fn expect(&mut self, ids: Vec<MinionId>) {
        for id in ids {
            let outcome = Outcome {
                status: Status::Pending,
                would_change: false,
                returned_false: false,
                is_waiting: false,
            };
            self.0.insert(id, outcome);
        }
    }

    pub fn add_return(&mut self, ret: &Return) {
        let outcome = Outcome {
            status: Status::of(ret),
            would_change: ret.digest.would_change,
            returned_false: ret.digest.is_false,
            is_waiting: false,
        };
        self.0.insert(ret.id.clone(), outcome);
    }

    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// Counts the minions that `filter` names, or all.
    pub fn tally(&self, filter: &Filter) -> Tally {
        let named = self.0.iter().filter(|(id, _)| filter.takes_minion(id));
        let mut tally = Tally::default();
        for (_, outcome) in named {
            *tally.statuses.entry(outcome.status).or_default() += 1;
            tally.would_change += usize::from(outcome.would_change);
            tally.returned_false += usize::from(outcome.returned_false);
            tally.waiting += usize::from(outcome.is_waiting);
        }
        tally
    }
}

fn is_waiting(row: &Row) -> bool {
    row.cause == Some(Cause::Waiting)
}

impl Tally {
    pub fn of(job: &Job) -> Self {
        let pending = job.count(Status::Pending);
        Self {
            waiting: job.rows().filter(|it| is_waiting(it)).take(pending).count(),
            statuses: job.counts().collect(),
            would_change: job.count_would_change(),
            returned_false: job.count_returned_false(),
            is_partial: matches!(job.forecast(), Forecast::Pending | Forecast::Unknown),
        }
    }

    /// The tally of a job's waves, given oldest first.
    pub fn of_parts(jobs: &[&Job], filter: &Filter) -> Self {
        if let ([job], None) = (jobs, &filter.minion) {
            return Self::of(job);
        }
        let mut outcomes = Outcomes::default();
        for job in jobs {
            outcomes.add_job(job);
        }
        outcomes.tally(filter)
    }

    pub fn counts(&self) -> impl Iterator<Item = (Status, usize)> {
        self.statuses
            .iter()
            .map(|(status, count)| (*status, *count))
    }

    /// The non-zero counts that are independent of the statuses.
    fn remarks(&self) -> impl Iterator<Item = (&'static str, usize)> {
        let remarks = [
            ("would_change", self.would_change),
            ("returned_false", self.returned_false),
        ];
        remarks.into_iter().filter(|(_, count)| *count > 0)
    }

    pub fn remarks_in_words(&self) -> impl Iterator<Item = String> {
        let words = |(name, count): (&str, _)| {
            format!("{} {}", text::number(count), name.replace('_', " "))
        };
        self.remarks().map(words)
    }

    pub fn count(&self, status: Status) -> usize {
        self.statuses.get(&status).copied().unwrap_or(0)
    }

    pub fn total(&self) -> usize {
        self.statuses.values().sum()
    }

    pub fn returned(&self) -> usize {
        self.count(Status::Ok) + self.count(Status::Failed)
    }

    /// Moves `count` minions from pending to running.
    pub fn seen_running(&mut self, count: usize) {
        let pending = self.statuses.remove(&Status::Pending).unwrap_or(0);
        let parts = [
            (Status::Pending, pending.saturating_sub(count)),
            (Status::Running, count),
        ];
        self.statuses
            .extend(parts.into_iter().filter(|it| it.1 > 0));
    }

    /// Each count in words, the worst first.
    pub fn words(&self) -> Vec<(Status, String)> {
        let mut counts: Vec<_> = self.counts().collect();
        counts.sort_by_key(|(status, _)| (!status.is_failure(), !status.is_open()));
        let mut words = Vec::new();
        for (status, count) in counts {
            let mut add = |count: usize, what: &str| {
                words.extend(
                    (count > 0).then(|| (status, format!("{} {what}", text::number(count)))),
                );
            };
            if status == Status::Pending {
                add(count.saturating_sub(self.waiting), "no return");
                add(count.min(self.waiting), "not started");
            } else {
                add(count, &status.to_string());
            }
        }
        words.extend(self.remarks_in_words().map(|remark| (Status::Ok, remark)));
        if self.is_partial {
            words.push((Status::Unknown, "others unknown".into()));
        }
        words
    }
}

impl FromIterator<Status> for Tally {
    fn from_iter<I: IntoIterator<Item = Status>>(statuses: I) -> Self {
        let mut tally = Self::default();
        for status in statuses {
            *tally.statuses.entry(status).or_default() += 1;
        }
        tally
    }
}

/// The `summary` of the JSON outputs.
impl Serialize for Tally {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(None)?;
        for (status, count) in &self.statuses {
            map.serialize_entry(status, count)?;
        }
        for (name, count) in self.remarks() {
            map.serialize_entry(name, &count)?;
        }
        map.end()
    }
}

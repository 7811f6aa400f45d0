//! How a job, or all the waves of a rollout, came out.

use std::collections::{BTreeMap, HashMap};

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Filter;
use crate::engine::event::Return;
use crate::engine::job::{Forecast, Job, Status};
use crate::engine::{MinionId, text};

/// How many minions have each status. In the job cache, `pending` is any that has no return.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    statuses: BTreeMap<Status, usize>,
    /// On how many a dry run found changes pending.
    would_change: usize,
    /// It is unknown whom the master expected, so the silent may be missing.
    pub is_partial: bool,
}

/// Each minion's latest outcome, so that one that was retried counts once.
#[derive(Debug, Default)]
pub struct Outcomes(HashMap<MinionId, (Status, bool)>);

impl Outcomes {
    pub fn add_job(&mut self, job: &Job) {
        for row in job.rows() {
            self.0
                .insert(row.id.clone(), (row.status, row.would_change));
        }
    }

    pub fn expect(&mut self, ids: Vec<MinionId>) {
        for id in ids {
            self.0.insert(id, (Status::Pending, false));
        }
    }

    pub fn add_return(&mut self, ret: &Return) {
        let outcome = (Status::of(ret), ret.digest.would_change);
        self.0.insert(ret.id.clone(), outcome);
    }

    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// Counts the minions that `filter` names, or all.
    pub fn tally(&self, filter: &Filter) -> Tally {
        let named = self.0.iter().filter(|(id, _)| filter.takes_minion(id));
        let mut tally = Tally::default();
        for (_, (status, would_change)) in named {
            *tally.statuses.entry(*status).or_default() += 1;
            tally.would_change += usize::from(*would_change);
        }
        tally
    }
}

impl Tally {
    pub fn of(job: &Job) -> Self {
        Self {
            statuses: job.counts().collect(),
            would_change: job.count_would_change(),
            is_partial: matches!(job.forecast(), Forecast::Pending | Forecast::Unknown),
        }
    }

    /// Of a job's waves, oldest first.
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

    pub fn count(&self, status: Status) -> usize {
        self.statuses.get(&status).copied().unwrap_or(0)
    }

    pub fn total(&self) -> usize {
        self.statuses.values().sum()
    }

    pub fn returned(&self) -> usize {
        self.count(Status::Ok) + self.count(Status::Failed)
    }

    /// Of those with no return, `count` have said that they are running it.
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
        let words = |(status, count)| match status {
            Status::Pending => (status, format!("{} no return", text::number(count))),
            _ => (status, format!("{} {status}", text::number(count))),
        };
        let mut words: Vec<_> = counts.into_iter().map(words).collect();
        if self.would_change > 0 {
            let count = text::number(self.would_change);
            words.push((Status::Ok, format!("{count} would change")));
        }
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
        if self.would_change > 0 {
            map.serialize_entry("would_change", &self.would_change)?;
        }
        map.end()
    }
}

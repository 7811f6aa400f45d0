//! The lines of the list: jobs heard on the bus, laid over those read from the job cache.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use crate::engine::data::time::Moment;
use crate::engine::job::{Job, Status};
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::history::{Filter, Summary, Tally, WaveMerger};
use crate::engine::state::MasterState;
use crate::session::history::Counted;

#[derive(Default)]
pub struct Listing {
    pub filter: Filter,
    cached: BTreeMap<Jid, Summary>,
    counts: HashMap<Jid, Count>,
    heard: BTreeMap<Jid, (Summary, Tally)>,
    /// The jobs of orchestrations, which have no line unless there is a filter.
    steps: HashSet<Jid>,
    /// Changes whenever the jobs in memory do.
    fingerprint: Option<(usize, usize, Option<Jid>)>,
    is_changed: bool,
}

#[derive(Default)]
struct Count {
    tally: Option<Result<Tally, MasterError>>,
    /// How many of the job's returns had been heard when it was last asked for.
    asked_at: Option<usize>,
}

pub struct JobLine<'a> {
    pub summary: &'a Summary,
    /// `None` until the returns are counted.
    pub tally: Option<Result<&'a Tally, &'a str>>,
}

impl Listing {
    pub fn new(filter: Filter) -> Self {
        Self {
            filter,
            is_changed: true,
            ..Self::default()
        }
    }

    pub fn cached(&self) -> impl DoubleEndedIterator<Item = &Jid> + ExactSizeIterator {
        self.cached.keys()
    }

    pub fn add(&mut self, lines: Vec<Summary>) {
        self.is_changed |= !lines.is_empty();
        self.steps
            .extend(lines.iter().flat_map(|line| line.steps.clone()));
        self.cached
            .extend(lines.into_iter().map(|line| (line.jid.clone(), line)));
    }

    pub fn follow(&mut self, state: &MasterState) {
        let (jobs, secrets) = (&state.jobs, &state.secrets);
        let newest = jobs.iter().next_back().map(|job| job.jid().clone());
        let revisions =
            state.orchestrations.revision + jobs.iter().map(Job::revision).sum::<usize>();
        let fingerprint = Some((jobs.iter().count(), revisions, newest));
        if self.fingerprint == fingerprint {
            return;
        }
        (self.fingerprint, self.is_changed) = (fingerprint, true);

        self.steps.extend(state.orchestrations.children().cloned());

        let (mut merger, mut lines) = (WaveMerger::default(), Vec::new());
        for job in jobs.iter().rev() {
            let summary = Summary::of_job(job, secrets);
            // A parent job has one line for all its children.
            if job.parent().is_none_or(|id| jobs.get(id).is_none()) {
                let taken = self.filter.takes(&summary, job.rows().map(|row| &row.id));
                lines.extend(merger.push(summary, taken));
            }
        }
        let counted = lines.into_iter().chain(merger.finish()).map(|line| {
            let parts: Vec<_> = line
                .parts()
                .iter()
                .filter_map(|jid| jobs.get(jid))
                .collect();
            let tally = Tally::of_parts(&parts, &self.filter);
            (line.jid.clone(), (line, tally))
        });
        self.heard = counted.collect();
    }

    /// The lines to show, newest first, if they may differ from last time.
    pub fn take_rows(&mut self) -> Option<Vec<Jid>> {
        if !std::mem::take(&mut self.is_changed) {
            return None;
        }
        let unheard = self
            .cached
            .keys()
            .filter(|jid| !self.heard.contains_key(jid));
        let passes = |jid: &&Jid| match self.entry(jid).and_then(|entry| entry.tally) {
            Some(Ok(tally)) => self.filter.takes_outcome(tally),
            _ => self.filter.status.is_none(),
        };
        let mut rows: Vec<_> = unheard
            .chain(self.heard.keys())
            .filter(|jid| self.filter != Filter::default() || !self.steps.contains(jid))
            .filter(passes)
            .cloned()
            .collect();
        // A job whose time is unknown comes first.
        rows.sort_by_cached_key(|jid| {
            let time = self.entry(jid).and_then(|entry| entry.summary.time);
            Reverse((time.unwrap_or(Moment(u64::MAX)), jid.clone()))
        });
        Some(rows)
    }

    pub fn entry(&self, jid: &Jid) -> Option<JobLine<'_>> {
        if let Some((summary, tally)) = self.wholly_heard(jid) {
            return Some(JobLine {
                summary,
                tally: Some(Ok(tally)),
            });
        }
        let tally = self.counts.get(jid).and_then(|count| count.tally.as_ref());
        Some(JobLine {
            summary: self.cached.get(jid)?,
            tally: tally.map(|tally| tally.as_ref().map_err(|error| &*error.message)),
        })
    }

    /// Of a job that began before the console did, the bus has brought only a part.
    fn wholly_heard(&self, jid: &Jid) -> Option<&(Summary, Tally)> {
        let expected = self.cached.get(jid).map_or(0, |line| line.expected);
        self.heard
            .get(jid)
            .filter(|(line, _)| line.expected >= expected)
    }

    /// Returns the line if its returns need counting, and marks the count as requested.
    pub fn claim(&mut self, jid: &Jid) -> Option<Summary> {
        if self.wholly_heard(jid).is_some() {
            return None;
        }
        let line = self.cached.get(jid)?;
        let heard = Some(self.heard.get(jid).map_or(0, |(_, tally)| tally.returned()));
        let count = self.counts.entry(jid.clone()).or_default();
        (std::mem::replace(&mut count.asked_at, heard) != heard).then(|| line.clone())
    }

    pub fn counted(&mut self, jid: Jid, counted: Result<Counted, MasterError>) {
        self.is_changed |= self.filter.status.is_some();
        let tally = counted.map(|counted| {
            if let (Some(line), Some(target)) = (self.cached.get_mut(&jid), counted.target) {
                line.target = target;
            }
            counted.tally
        });
        self.counts.entry(jid).or_default().tally = Some(tally);
    }

    /// Marks the counts that may have changed, so that they are requested again.
    pub fn expire_counts(&mut self) {
        for count in self.counts.values_mut() {
            if !matches!(&count.tally, Some(Ok(tally)) if tally.count(Status::Pending) == 0) {
                count.asked_at = None;
            }
        }
    }
}

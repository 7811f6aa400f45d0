//! The jobs held in memory. Old ones are dropped, and read again from the job cache when wanted.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::engine::job::{Forecast, Job};
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::jid::Jid;

const MAX_JOBS: usize = 2_000;
const MAX_BYTES: usize = 96 << 20;
/// The jobs that were opened last stay, since one of them is on screen.
const PINNED: usize = 4;

/// A job that was asked for and is not in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    Loading,
    /// The job cache has no such job.
    Absent,
    Failed(MasterError),
}

impl Lookup {
    pub fn describe(&self, jid: &Jid) -> String {
        match self {
            Self::Loading => format!("reading job {jid} from the job cache"),
            Self::Absent => format!(
                "the master has no job {jid}: it never existed, or it has expired from the job cache \
                 (keep_jobs_seconds); `saltscope jobs` lists those that it has. A runner is stored only \
                 when it ends: follow one with `saltscope triage --wait`"
            ),
            Self::Failed(why) => format!("cannot read job {jid}: {why}"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Jobs {
    held: BTreeMap<Jid, Job>,
    lookups: BTreeMap<Jid, Lookup>,
    /// Jobs that the bus showed only in part, and whose rest was asked for.
    backfill_requested: BTreeSet<Jid>,
    pinned: VecDeque<Jid>,
}

impl Jobs {
    pub fn get(&self, jid: &Jid) -> Option<&Job> {
        self.held.get(jid)
    }

    pub fn lookup(&self, jid: &Jid) -> Option<&Lookup> {
        self.lookups.get(jid)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Job> {
        self.held.values()
    }

    pub fn insert(&mut self, job: Job) {
        self.lookups.remove(job.jid());
        self.held.insert(job.jid().clone(), job);
    }

    pub(super) fn get_mut(&mut self, jid: &Jid) -> Option<&mut Job> {
        self.held.get_mut(jid)
    }

    pub(super) fn jids(&self, wanted: impl Fn(&Job) -> bool) -> Vec<Jid> {
        self.iter()
            .filter(|job| wanted(job))
            .map(|job| job.jid().clone())
            .collect()
    }

    pub(super) fn set_lookup(&mut self, jid: &Jid, lookup: Lookup) {
        self.lookups.insert(jid.clone(), lookup);
    }

    /// Returns whether the job needs to be read, and if so marks it as loading.
    pub(super) fn start_lookup(&mut self, jid: &Jid) -> bool {
        let is_wanted = match self.held.get(jid) {
            Some(job) => {
                job.forecast() == Forecast::Unknown && self.backfill_requested.insert(jid.clone())
            }
            None => !self.lookups.contains_key(jid),
        };
        if is_wanted {
            self.set_lookup(jid, Lookup::Loading);
        }
        is_wanted
    }

    pub(super) fn end_lookup(&mut self, jid: &Jid) {
        self.lookups.remove(jid);
    }

    /// Lets reads that failed during an outage be tried again.
    pub(super) fn forget_lookups(&mut self) {
        self.lookups.retain(|_, lookup| *lookup == Lookup::Loading);
        self.backfill_requested.clear();
    }

    /// Removes the job, unless it is pinned.
    pub(super) fn remove(&mut self, jid: &Jid) {
        if !self.pinned.contains(jid) {
            self.held.remove(jid);
        }
    }

    pub(super) fn pin(&mut self, jid: &Jid) {
        self.pinned.retain(|pinned| pinned != jid);
        self.pinned.push_front(jid.clone());
        self.pinned.truncate(PINNED);
    }

    /// Takes out the oldest jobs that nobody is waiting on, until the rest fit.
    pub(super) fn trim(&mut self, keep: impl Fn(&Job) -> bool) -> Vec<Job> {
        let (mut count, mut bytes) = (self.held.len(), self.iter().map(Job::weight).sum::<usize>());
        let dropped = self.held.extract_if(.., |jid, job| {
            let fits = count <= MAX_JOBS && bytes <= MAX_BYTES;
            let goes = !(fits || self.pinned.contains(jid) || keep(job));
            if goes {
                (count, bytes) = (count - 1, bytes - job.weight());
            }
            goes
        });
        dropped.map(|(_, job)| job).collect()
    }
}

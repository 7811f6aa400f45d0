//! What each minion has done lately: when it was last heard, and how its highstates went.
//!
//! [`Observed`] is the little that is kept of one job, from the job cache or the bus. [`Activity`]
//! sums those up, and is stored. `overview` joins it with the keys and the grains, one row for each
//! minion, and `states` turns it round, one row for each state.

pub mod export;
mod highstate;
mod observed;
pub mod overview;
pub mod states;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

pub use highstate::{Findings, Highstate, StateName, Status};
pub use observed::Observed;

use super::MinionId;
use super::data::time::Moment;
use super::protocol::error::MasterError;
use super::protocol::jid::Jid;
use observed::Answer;

/// A state changes on every run if it changed in this many real runs in a row.
pub const RUNS_IN_A_ROW: usize = 3;
/// A minion chooses the names, so there is a limit.
const MAX_SCHEDULES: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// The job cache has been read up to this time.
    pub read_until: Option<Moment>,
    /// Where each job takes a call: those that need not be fetched again.
    pub fetched: BTreeSet<Jid>,
    minions: HashMap<MinionId, Arc<Record>>,
    /// Most minions have equal findings, and share them.
    findings: HashSet<Arc<Findings>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub heard: Option<Heard>,
    /// When the master last wrote its grains.
    pub cached_at: Option<Moment>,
    /// When a key was last seen to be accepted for this id. What ran before was another host.
    pub accepted_at: Option<Moment>,
    /// Newest first: the latest of all, and the latest real runs.
    pub highstates: Vec<Highstate>,
    /// Its latest answer to `test.version`.
    pub version: Option<(String, Moment)>,
    /// By the name of each entry that was seen to run: its function, and when it last ran.
    pub schedules: BTreeMap<String, (String, Moment)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Heard {
    pub at: Moment,
    pub source: Source,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    /// The age of its cached grains.
    CachedData,
    JobCache,
    /// saltscope itself heard it.
    Bus,
}

/// The activity so far, and how far the reading has come.
#[derive(Clone, Debug, Default)]
pub struct ActivityState {
    pub known: Arc<Activity>,
    pub reading: Reading,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reading {
    #[default]
    NotStarted,
    /// Jobs that have been read, and all that are to be.
    UnderWay(usize, usize),
    Done,
    /// Newer highstates may be missing.
    Incomplete(MasterError),
}

impl Reading {
    pub fn is_over(&self) -> bool {
        matches!(self, Self::Done | Self::Incomplete(_))
    }
}

impl Source {
    pub fn words(self) -> String {
        self.to_string().replace('_', " ")
    }
}

impl Activity {
    pub fn of(&self, id: &str) -> Option<&Record> {
        self.minions.get(id).map(Arc::as_ref)
    }

    pub fn records(&self) -> impl Iterator<Item = (&MinionId, &Record)> {
        self.minions.iter().map(|(id, record)| (id, &**record))
    }

    pub fn insert(&mut self, id: MinionId, record: Record) {
        self.findings
            .extend(record.highstates.iter().map(|it| it.findings.clone()));
        self.minions.insert(id, record.into());
    }

    /// Jobs may come in any order, and more than once.
    pub fn add(&mut self, job: Observed) {
        let at = job.at;
        for (id, answer) in &job.answers {
            let record = Arc::make_mut(self.minions.entry(id.clone()).or_default());
            record.heard = record.heard.max(Some(Heard {
                at,
                source: Source::JobCache,
            }));
            if Some(at) < record.accepted_at {
                continue;
            }
            if let Some((name, fun)) = &job.schedule
                && record
                    .schedules
                    .get(name)
                    .map_or(record.schedules.len() < MAX_SCHEDULES, |it| it.1 < at)
            {
                record.schedules.insert(name.clone(), (fun.clone(), at));
            }
            match answer {
                Some(Answer::Version(version))
                    if record.version.as_ref().is_none_or(|it| it.1 < at) =>
                {
                    record.version = Some((version.clone(), at));
                }
                Some(Answer::Highstate(findings)) => {
                    let findings = self.findings.get(findings).unwrap_or(findings).clone();
                    self.findings.insert(findings.clone());
                    record.add_highstate(job.highstate(findings));
                }
                _ => {}
            }
        }
    }

    pub fn note_heard(&mut self, id: &MinionId, heard: Heard) {
        if self.of(id).is_none_or(|it| it.heard < Some(heard)) {
            Arc::make_mut(self.minions.entry(id.clone()).or_default()).heard = Some(heard);
        }
    }

    pub fn note_cached(&mut self, id: &MinionId, at: Moment) {
        Arc::make_mut(self.minions.entry(id.clone()).or_default()).cached_at = Some(at);
    }

    pub fn note_accepted(&mut self, id: &MinionId, at: Moment) {
        let record = Arc::make_mut(self.minions.entry(id.clone()).or_default());
        record.accepted_at = record.accepted_at.max(Some(at));
        record.highstates.retain(|it| it.at >= at);
        record.version.take_if(|it| it.1 < at);
        record.schedules.retain(|_, it| it.1 >= at);
    }

    /// Forgets the other minions, and findings that no run has any more.
    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.minions.retain(|id, _| is_kept(id));
        let runs = self.minions.values().flat_map(|it| &it.highstates);
        self.findings = runs.map(|it| it.findings.clone()).collect();
    }
}

impl Record {
    pub fn last_heard(&self) -> Option<Heard> {
        let cached = self.cached_at.map(|at| Heard {
            at,
            source: Source::CachedData,
        });
        self.heard.max(cached)
    }

    fn add_highstate(&mut self, run: Highstate) {
        if self.highstates.iter().any(|it| it.jid == run.jid) {
            return;
        }
        let place = self.highstates.partition_point(|it| it.at > run.at);
        self.highstates.insert(place, run);
        let (mut seen, mut real) = (0, 0);
        self.highstates.retain(|it| {
            (seen, real) = (seen + 1, real + usize::from(!it.is_test));
            seen == 1 || (!it.is_test && real <= RUNS_IN_A_ROW)
        });
    }

    /// The states that changed in each of its latest real runs.
    pub fn always_changing(&self) -> Vec<&StateName> {
        let real: Vec<_> = self.highstates.iter().filter(|it| !it.is_test).collect();
        let Some((latest, earlier)) = real
            .split_first()
            .filter(|it| it.1.len() + 1 == RUNS_IN_A_ROW)
        else {
            return Vec::new();
        };
        let changed = latest.findings.changed.iter();
        changed
            .filter(|state| {
                earlier
                    .iter()
                    .all(|it| it.findings.changed.binary_search(state).is_ok())
            })
            .collect()
    }
}

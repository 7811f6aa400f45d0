//! The list of a master's jobs, whose details are read a page at a time.

use std::collections::HashMap;

use super::JobCache;
use crate::engine::data::time::Moment;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::results::history::Outcomes;
use crate::transport::Error;

/// A snapshot of the jobs in the master's job cache.
#[derive(Debug)]
pub struct JobList {
    jids: Vec<Jid>,
    damaged: Vec<String>,
    loads: Loads,
}

/// A job without the values that it returned.
#[derive(Debug)]
pub struct Outline {
    pub load: Load,
    pub returned: Outcomes,
}

#[derive(Debug)]
enum Loads {
    Files(JobCache),
    Fetched(HashMap<Jid, Load>),
}

impl JobList {
    fn new(mut jids: Vec<Jid>, damaged: Vec<String>, loads: Loads) -> Self {
        jids.sort_unstable_by(|a, b| b.cmp(a));
        // A jid that is not a timestamp is sorted by its file time, or first if that is unknown.
        let named: Vec<_> = jids.extract_if(.., |jid| !jid.looks_like_time()).collect();
        for jid in named {
            let filed = match &loads {
                Loads::Files(cache) => cache.load(&jid).ok().flatten().and_then(|load| load.filed),
                Loads::Fetched(_) => None,
            };
            let place = filed.map_or(0, |filed: Moment| {
                let stamp = Jid::at(filed);
                jids.iter()
                    .position(|other| other.looks_like_time() && *other < stamp)
                    .unwrap_or(jids.len())
            });
            jids.insert(place, jid);
        }
        Self {
            jids,
            damaged,
            loads,
        }
    }

    pub(super) fn in_files(cache: JobCache, jids: Vec<Jid>, damaged: Vec<String>) -> Self {
        Self::new(jids, damaged, Loads::Files(cache))
    }

    pub(in crate::transport) fn fetched(loads: HashMap<Jid, Load>) -> Self {
        Self::new(
            loads.keys().cloned().collect(),
            Vec::new(),
            Loads::Fetched(loads),
        )
    }

    /// Only the jobs that `user` published. Blocks.
    pub(in crate::transport) fn of_user(self, user: &str) -> Self {
        let is_own = |jid: &&Jid| matches!(self.load(jid), Ok(Some(load)) if load.user == user);
        let jids = self.jids.iter().filter(is_own).cloned().collect();
        Self { jids, ..self }
    }

    /// Newest first.
    pub fn jids(&self) -> &[Jid] {
        &self.jids
    }

    /// The entries that were skipped, each with its file and the error.
    pub fn damaged(&self) -> &[String] {
        &self.damaged
    }

    /// Whether returns are read from local files, and not through a runner.
    pub fn is_local(&self) -> bool {
        matches!(self.loads, Loads::Files(_))
    }

    /// `None` if the job has expired, and an error if it is damaged. Blocks.
    pub fn load(&self, jid: &Jid) -> Result<Option<Load>, Error> {
        match &self.loads {
            Loads::Fetched(loads) => Ok(loads.get(jid).cloned()),
            Loads::Files(cache) => cache.load(jid),
        }
    }

    /// Like [`JobList::load`], with the minions' outcomes. Also `None` if that needs a runner.
    pub fn outline(&self, jid: &Jid) -> Result<Option<Outline>, Error> {
        let Loads::Files(cache) = &self.loads else {
            return Ok(None);
        };
        let both = self.load(jid)?.zip(cache.outcomes(jid));
        Ok(both.map(|(load, returned)| Outline { load, returned }))
    }
}

//! The list of a master's jobs, whose details are read a page at a time.

use std::collections::HashMap;

use super::JobCache;
use crate::engine::MinionId;
use crate::engine::event::Load;
use crate::engine::jid::Jid;

/// The jobs that the master remembered at one moment.
#[derive(Debug)]
pub struct JobList {
    jids: Vec<Jid>,
    damaged: Vec<String>,
    loads: Loads,
}

/// A job without the values that it returned.
#[derive(Clone, Debug)]
pub struct Outline {
    pub load: Load,
    /// Who returned, with each retcode. `None` where only a runner could tell.
    pub retcodes: Option<Vec<(MinionId, i64)>>,
}

#[derive(Debug)]
enum Loads {
    Files(JobCache),
    Fetched(HashMap<Jid, Load>),
}

impl JobList {
    fn new(mut jids: Vec<Jid>, damaged: Vec<String>, loads: Loads) -> Self {
        jids.sort_unstable_by(|a, b| b.cmp(a));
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

    /// Entries that were left out, each with its file and the fault.
    pub fn damaged(&self) -> &[String] {
        &self.damaged
    }

    /// Whether a job's returns are files at hand, and not a runner call away.
    pub fn is_local(&self) -> bool {
        matches!(self.loads, Loads::Files(_))
    }

    /// `None` once the job has expired, and the fault if it is damaged. Blocks.
    pub fn load(&self, jid: &Jid) -> Result<Option<Load>, String> {
        match &self.loads {
            Loads::Fetched(loads) => Ok(loads.get(jid).cloned()),
            Loads::Files(cache) => cache.load(jid).map_err(|error| error.to_string()),
        }
    }

    /// As [`JobList::load`], with how the job went.
    pub fn outline(&self, jid: &Jid) -> Result<Option<Outline>, String> {
        let retcodes = || match &self.loads {
            Loads::Fetched(_) => None,
            Loads::Files(cache) => cache.retcodes(jid),
        };
        Ok(self.load(jid)?.map(|load| Outline {
            load,
            retcodes: retcodes(),
        }))
    }
}

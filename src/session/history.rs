//! Reading the list of jobs from the master, newest first and only as far as it is wanted.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Caller, rollout};
use crate::engine::MinionId;
use crate::engine::call::redact::Secrets;
use crate::engine::fleet::Fleet;
use crate::engine::job::forecast;
use crate::engine::protocol::event::{Load, Origin};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::results::history::{Filter, Folding, Outcomes, Summary, Tally};
use crate::store::Store;
use crate::transport::{JobList, Master, Outline};

/// A search that finds little reports this often, and can be dropped between reports.
const SLICE: Duration = Duration::from_millis(50);

pub struct Search {
    list: Arc<JobList>,
    filter: Filter,
    secrets: Arc<Secrets>,
    searched: usize,
    folding: Folding,
    found: VecDeque<Summary>,
    damaged: Vec<String>,
}

impl Search {
    pub fn new(list: Arc<JobList>, filter: Filter, secrets: Arc<Secrets>) -> Self {
        Self {
            damaged: list.damaged().to_vec(),
            list,
            filter,
            secrets,
            searched: 0,
            folding: Folding::default(),
            found: VecDeque::new(),
        }
    }

    /// How many of the list's jobs have been looked at.
    pub fn searched(&self) -> usize {
        self.searched
    }

    pub fn is_over(&self) -> bool {
        self.found.is_empty() && self.searched == self.list.jids().len()
    }

    /// The entries that were skipped since the last call, each with its file and the fault.
    pub fn take_damaged(&mut self) -> Vec<String> {
        std::mem::take(&mut self.damaged)
    }

    /// Up to `most` more lines, whatever their outcome. It blocks for a moment, and may find none.
    pub fn more(&mut self, most: usize) -> Vec<Summary> {
        let start = Instant::now();
        let jids = self.list.jids();
        while self.found.len() < most && self.searched < jids.len() && start.elapsed() < SLICE {
            match self.list.load(&jids[self.searched]) {
                Ok(Some(load)) => {
                    let summary = Summary::of(&load, &self.secrets);
                    let taken = self.filter.takes(&summary, load.minions.iter());
                    self.found.extend(self.folding.push(summary, taken));
                }
                Ok(None) => {}
                Err(fault) => self.damaged.push(fault),
            }
            self.searched += 1;
        }
        if self.searched == jids.len() {
            self.found
                .extend(std::mem::take(&mut self.folding).finish());
        }
        self.found.drain(..most.min(self.found.len())).collect()
    }
}

/// A line's outcome by the job cache, which means reading each of its returns.
pub async fn tally(
    master: &Master,
    store: &Store,
    list: &Arc<JobList>,
    line: &Summary,
    filter: &Filter,
) -> Result<Tally, String> {
    // Only the journal knows of failed health checks, and of minions that were never started.
    if !line.waves.is_empty()
        && let Some(ledger) = rollout::recall(store, master, &line.jid).await
    {
        return Ok(Tally::of_parts(&[&ledger], filter));
    }
    let (mut outcomes, mut is_partial) = (Outcomes::default(), false);
    for jid in line.parts() {
        let Some(Outline { load, returned }) = outline(master, list, jid).await? else {
            continue;
        };
        match expected(master, load).await {
            Some(ids) => outcomes.expect(ids),
            None => is_partial = true,
        }
        outcomes.extend(returned);
    }
    let mut tally = outcomes.tally(filter);
    tally.is_partial = is_partial;
    Ok(tally)
}

async fn outline(
    master: &Master,
    list: &Arc<JobList>,
    jid: &Jid,
) -> Result<Option<Outline>, String> {
    let (list, wanted) = (list.clone(), jid.clone());
    let in_files = tokio::task::spawn_blocking(move || list.outline(&wanted)).await;
    if let Some(outline) = in_files.map_err(|error| error.to_string())?? {
        return Ok(Some(outline));
    }
    let job = master.job(jid).await.map_err(|error| error.to_string())?;
    Ok(job.map(|job| {
        let mut returned = Outcomes::default();
        for ret in &job.returns {
            returned.add_return(ret);
        }
        Outline {
            load: job.load,
            returned,
        }
    }))
}

/// Where the job cache keeps no forecast, the keys can still answer a target on ids.
async fn expected(master: &Master, load: Load) -> Option<Vec<MinionId>> {
    if !load.minions.is_empty() || load.origin != Origin::Published {
        return Some(load.minions);
    }
    let keys = master.keys().await.ok()?;
    let fleet = Arc::new(Fleet::default().with_ids(keys.accepted));
    forecast::work_out(&load, &fleet, master.info())
}

#[derive(Default)]
pub struct Running {
    /// Who is running each job.
    pub jobs: BTreeMap<Jid, BTreeSet<MinionId>>,
    pub silent: BTreeSet<MinionId>,
}

/// Only the minions know what is running. This is no probe, so the operator must have asked for it.
pub async fn running(caller: &Caller, minions: Vec<MinionId>) -> Result<Running, PublishError> {
    let answers = caller
        .ask(minions, Call::new("saltutil.running", []))
        .await?;
    let mut running = Running {
        silent: answers.silent,
        ..Running::default()
    };
    for (id, answer) in answers.returns {
        let jobs = answer.value.as_list().unwrap_or_default().iter();
        let jids = jobs.filter_map(|job| job.text("jid")?.parse().ok());
        for jid in jids.filter(|jid| Some(jid) != answers.jid.as_ref()) {
            running.jobs.entry(jid).or_default().insert(id.clone());
        }
    }
    Ok(running)
}

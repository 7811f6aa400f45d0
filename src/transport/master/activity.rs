//! The jobs and the cached data that tell what the minions have done lately.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::Timestamp;

use super::sources::{DataSource, JobSource};
use super::{Master, blocking};
use crate::engine::MinionId;
use crate::engine::activity::Observed;
use crate::engine::data::time::Moment;
use crate::engine::protocol::jid::Jid;
use crate::transport::Error;
use crate::transport::files::activity::{self, JobFolder};
use crate::transport::files::data;

const FOLDERS_AT_ONCE: usize = 1024;
const CALLS_AT_ONCE: usize = 2;
/// Each takes a runner call of about a second.
const MAX_FETCHED: usize = 100;
/// A runner does not say when a job's last return came, so a job this recent is fetched again.
const LONGEST_RUN: Duration = Duration::from_hours(1);

/// The jobs that are yet to be read, newest first.
pub struct UnreadJobs {
    master: Master,
    folders: VecDeque<JobFolder>,
    jids: VecDeque<Jid>,
    /// Why some will not be read.
    pub shortfall: Option<Error>,
}

impl Master {
    /// The jobs that may have had a return since then.
    pub async fn jobs_since(&self, since: Option<Moment>) -> Result<UnreadJobs, Error> {
        let mut unread = UnreadJobs {
            master: self.clone(),
            folders: VecDeque::new(),
            jids: VecDeque::new(),
            shortfall: None,
        };
        if let JobSource::Files(cache) = self.0.sources.jobs.clone() {
            unread.folders = blocking(move || cache.changed_since(since)).await?.into();
            return Ok(unread);
        }
        let list = self.jobs().await?;
        let is_wanted = |jid: &&Jid| {
            let job = list.load(jid).ok().flatten().and_then(|mut load| {
                // The list may lack the arguments, which the job itself has.
                load.has_args = true;
                Observed::new(&load, Moment::default())
            });
            job.is_some_and(|it| it.needs_values())
                && jid.time().is_none_or(|it| Some(it + LONGEST_RUN) >= since)
        };
        unread.jids = list.jids().iter().filter(is_wanted).cloned().collect();
        if unread.jids.len() > MAX_FETCHED {
            unread.shortfall = Some(Error::config(format!(
                "only the newest {MAX_FETCHED} of {} highstates were read, since each takes a runner call here. An open console follows the newer ones",
                unread.jids.len()
            )));
            unread.jids.truncate(MAX_FETCHED);
        }
        Ok(unread)
    }

    pub fn sees_all_jobs(&self) -> bool {
        self.0.access.sees.all_jobs
    }

    /// When the master last wrote each minion's grains, where its files show that. Blocks.
    pub fn cache_times<'i>(&self, ids: &'i [MinionId]) -> Vec<(&'i MinionId, Moment)> {
        let DataSource::Files(cachedir) = &self.0.sources.data else {
            return Vec::new();
        };
        let files_of = data::paths(cachedir);
        let written = |id: &str| {
            Timestamp::try_from(files_of(id).first()?.metadata().ok()?.modified().ok()?).ok()
        };
        ids.iter()
            .filter_map(|id| Some((id, written(id)?.into())))
            .collect()
    }
}

impl UnreadJobs {
    pub fn left(&self) -> usize {
        self.folders.len() + self.jids.len()
    }

    /// Reads some more of them.
    pub async fn next(&mut self) -> Result<Vec<Observed>, Error> {
        let master = self.master.clone();
        if !self.folders.is_empty() {
            let folders: Vec<_> = self
                .folders
                .drain(..FOLDERS_AT_ONCE.min(self.folders.len()))
                .collect();
            return blocking(move || {
                activity::observe(&folders, |load| master.0.access.sees_job(load))
            })
            .await;
        }
        let jids: Vec<_> = self
            .jids
            .drain(..CALLS_AT_ONCE.min(self.jids.len()))
            .collect();
        let jobs = try_join_all(jids.iter().map(|jid| master.job(jid))).await?;
        let observed = jobs.into_iter().flatten().filter_map(|job| {
            let mut observed = Observed::new(&job.load, Timestamp::now().into())?;
            for ret in &job.returns {
                observed.add_return(ret);
            }
            Some(observed)
        });
        Ok(observed.collect())
    }
}

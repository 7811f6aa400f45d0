//! The jobs and the cached data that tell what the minions have done lately.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use futures_util::future::try_join_all;
use jiff::Timestamp;

use super::sources::{DataSource, JobSource};
use super::{Master, blocking};
use crate::engine::MinionId;
use crate::engine::activity::{Activity, Observed};
use crate::engine::data::time::Moment;
use crate::engine::protocol::event::Origin;
use crate::engine::protocol::jid::Jid;
use crate::transport::Error;
use crate::transport::files::activity::{self, JobFolder};
use crate::transport::files::{data, in_background};

const FOLDERS_AT_ONCE: usize = 1024;
const CALLS_AT_ONCE: usize = 2;
/// Each takes a runner call of about a second.
const MAX_FETCHED: usize = 100;
/// A job this recent is fetched again if a minion has yet to return.
const LONGEST_RUN: Duration = Duration::from_hours(1);

/// The jobs that are yet to be read, newest first.
pub struct UnreadJobs {
    master: Master,
    folders: VecDeque<JobFolder>,
    jids: VecDeque<Jid>,
    /// Those that were fetched, now or before, and can get no more returns.
    pub fetched: BTreeSet<Jid>,
    /// Why some will not be read.
    pub shortfall: Option<Error>,
}

impl Master {
    /// The jobs that may have had a return since this was last brought up to date.
    pub async fn jobs_unknown_to(&self, known: &Activity) -> Result<UnreadJobs, Error> {
        let mut unread = UnreadJobs {
            master: self.clone(),
            folders: VecDeque::new(),
            jids: VecDeque::new(),
            fetched: BTreeSet::new(),
            shortfall: None,
        };
        if let JobSource::Files(cache) = self.0.sources.jobs.clone() {
            // A time in the future is from a clock that has since been put back.
            let since = known.read_until.filter(|it| *it <= Timestamp::now().into());
            unread.folders = blocking(move || in_background(|| cache.changed_since(since)))
                .await?
                .into();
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
        };
        for jid in list.jids().iter().filter(is_wanted).cloned() {
            if known.fetched.contains(&jid) {
                unread.fetched.insert(jid);
            } else {
                unread.jids.push_back(jid);
            }
        }
        if unread.jids.len() > MAX_FETCHED {
            unread.shortfall = Some(Error::config(format!(
                "{} older jobs are still unread, since each takes a runner call here. Each look reads {MAX_FETCHED} more",
                unread.jids.len() - MAX_FETCHED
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
        let now = Moment::from(Timestamp::now());
        let observed = jobs.into_iter().flatten().filter_map(|job| {
            let is_whole = (1..=job.returns.len()).contains(&job.load.minions.len());
            let is_own = job.load.origin != Origin::Published;
            if is_whole || is_own || job.load.time().is_none_or(|it| now.since(it) > LONGEST_RUN) {
                self.fetched.insert(job.load.jid.clone());
            }
            let mut observed = Observed::new(&job.load, now)?;
            for ret in &job.returns {
                observed.add_return(ret);
            }
            Some(observed)
        });
        Ok(observed.collect())
    }
}

//! Past jobs: from the local job cache, or else through the master's runners.

use super::{Master, blocking};
use crate::engine::protocol::event::CachedJob;
use crate::engine::protocol::jid::Jid;
use crate::transport::files::JobCache;
use crate::transport::query::{self, Query};
use crate::transport::{Error, JobList};

impl Master {
    /// `None` for a job that is unknown or has expired.
    pub async fn job(&self, jid: &Jid) -> Result<Option<CachedJob>, Error> {
        let Some(cache) = self.job_cache() else {
            return Ok(query::job(jid, self.0.query(Query::Job(jid)).await?));
        };
        let (master, jid) = (self.clone(), jid.clone());
        blocking(move || match cache.load(&jid)? {
            None => Ok(None),
            Some(load) if master.0.access.sees_job(&load) => cache.job(load, |_| true).map(Some),
            Some(_) => Err(Error::not_permitted(format!(
                "job {jid} is another user's, and {} may see only their own. Use sudo, or ask for `@jobs` in the master's `external_auth`",
                master.info().user
            ))),
        })
        .await
    }

    pub async fn jobs(&self) -> Result<JobList, Error> {
        let Some(cache) = self.job_cache() else {
            return Ok(query::jobs(self.0.query(Query::Jobs).await?));
        };
        let master = self.clone();
        blocking(move || {
            if master.0.access.sees_all_jobs() {
                cache.list()
            } else {
                Ok(cache.list()?.of_user(&master.info().user))
            }
        })
        .await
    }

    /// Whether the job cache is read from its files, with no runner.
    pub fn has_job_files(&self) -> bool {
        self.job_cache().is_some()
    }

    pub(super) fn job_cache(&self) -> Option<JobCache> {
        self.0.local()?.job_cache.clone()
    }
}

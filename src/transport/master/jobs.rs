//! Past jobs: from the local job cache, or else through the master's runners.

use super::sources::JobSource;
use super::{Master, blocking};
use crate::engine::MinionId;
use crate::engine::protocol::event::{CachedJob, Load};
use crate::engine::protocol::jid::Jid;
use crate::transport::call::{self, MasterCall};
use crate::transport::{Error, JobList};

impl Master {
    /// `None` for a job that is unknown or has expired.
    pub async fn job(&self, jid: &Jid) -> Result<Option<CachedJob>, Error> {
        self.job_with(jid, None).await
    }

    /// As [`Self::job`]. With `only`, the returns of other minions may be left out.
    pub async fn job_with(
        &self,
        jid: &Jid,
        only: Option<MinionId>,
    ) -> Result<Option<CachedJob>, Error> {
        let JobSource::Files(cache) = self.0.sources.jobs.clone() else {
            return Ok(call::job(jid, self.0.call(MasterCall::job(jid)).await?));
        };
        let (master, jid) = (self.clone(), jid.clone());
        blocking(move || match cache.load(&jid)? {
            None => Ok(None),
            Some(load) if master.0.access.sees_job(&load) => cache.job(load, |id| only.as_deref().is_none_or(|it| it == id)).map(Some),
            Some(_) => Err(Error::not_permitted(format!(
                "job {jid} is another user's, and {} may see only their own. Use sudo, or ask for `@jobs` in the master's `external_auth`",
                master.info().user
            ))),
        })
        .await
    }

    pub async fn jobs(&self) -> Result<JobList, Error> {
        let JobSource::Files(cache) = self.0.sources.jobs.clone() else {
            let list_jobs = MasterCall::runner("jobs.list_jobs", &[]);
            return Ok(call::jobs(self.0.call(list_jobs).await?));
        };
        let master = self.clone();
        blocking(move || {
            if master.0.access.sees.all_jobs {
                cache.list()
            } else {
                Ok(cache.list()?.of_user(&master.info().user))
            }
        })
        .await
    }

    /// A job's load, whoever published it. It is for a rollout's notes, which its owner must see.
    pub async fn load(&self, jid: &Jid) -> Result<Option<Load>, Error> {
        let JobSource::Files(cache) = self.0.sources.jobs.clone() else {
            return Ok(self.job(jid).await?.map(|job| job.load));
        };
        let jid = jid.clone();
        blocking(move || cache.load(&jid)).await
    }

    pub fn can_read_notes(&self) -> bool {
        match &self.0.sources.jobs {
            JobSource::Files(cache) => cache.can_be_listed(),
            _ => self.0.access.sees.all_jobs,
        }
    }

    pub fn sends_metadata(&self) -> bool {
        self.0.sends_metadata
    }

    /// Whether jobs are read from the cache's files, and not through a runner.
    pub fn has_job_files(&self) -> bool {
        matches!(self.0.sources.jobs, JobSource::Files(_))
    }
}

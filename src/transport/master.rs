//! One master, whichever way it is reached.

use std::sync::Arc;

use super::files::{self, JobCache};
use super::local::Local;
use super::{Bus, Error, JobList, MinionData, Options, Route};
use crate::engine::MinionId;
use crate::engine::event::CachedJob;
use crate::engine::jid::Jid;
use crate::engine::master::{Keys, MasterInfo};
use crate::engine::publish::{Accepted, Publish, PublishError};

#[derive(Clone, Debug)]
pub struct Master(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    info: MasterInfo,
    local: Local,
}

impl Master {
    /// Needs no running master on the local route.
    pub async fn open(options: Options) -> Result<Self, Error> {
        let Route::Local(route) = &options.route;
        let (local, mut info) = Local::open(route)?;
        info.read_only = options.read_only;
        info.name = options.name.unwrap_or(info.name);
        if options.release.is_some() {
            info.release = options.release;
            info.release_source = "as given".into();
        }
        Ok(Self(Arc::new(Inner { info, local })))
    }

    pub fn info(&self) -> &MasterInfo {
        &self.0.info
    }

    /// What the operator should know although the master can be used, such as a skipped include.
    pub fn warnings(&self) -> &[String] {
        &self.0.local.settings.loaded.skipped
    }

    /// Sends the job at most once.
    pub async fn publish(&self, publish: &Publish) -> Result<Accepted, PublishError> {
        if self.info().read_only {
            return Err(PublishError::NotPermitted(
                "saltscope is read-only here, so it publishes no job. Leave out --read-only, or use a profile that is not read-only".into(),
            ));
        }
        self.0.local.publish(publish).await
    }

    /// Whether the master answers requests. No job is published.
    pub async fn ping(&self) -> Result<(), Error> {
        self.0.local.ping().await
    }

    pub fn subscribe(&self) -> Bus {
        let master = self.clone();
        Bus::start(async move |sink| master.0.local.listen(sink).await)
    }

    pub async fn keys(&self) -> Result<Keys, Error> {
        let pki_dir = self.0.local.settings.pki_dir.clone();
        blocking(move || files::keys(&pki_dir)).await
    }

    pub async fn minion_data(&self, _ids: Vec<MinionId>) -> MinionData {
        match self.info().minion_data_cache_off {
            true => MinionData::out_of_reach(
                "the master keeps no minion data (minion_data_cache is off)",
            ),
            false => MinionData::in_files(&self.0.local.settings.cachedir),
        }
    }

    /// `None` for a job that is unknown or has expired.
    pub async fn job(&self, jid: &Jid) -> Result<Option<CachedJob>, Error> {
        let (cache, jid) = (JobCache::new(&self.0.local.settings)?, jid.clone());
        blocking(move || cache.job(&jid)).await
    }

    pub async fn jobs(&self) -> Result<JobList, Error> {
        let cache = JobCache::new(&self.0.local.settings)?;
        blocking(move || cache.list()).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|fault| {
        Err(Error::unreachable(format!(
            "reading was cut short: {fault}"
        )))
    })
}

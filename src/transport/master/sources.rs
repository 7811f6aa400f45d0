//! Where keys, minion data and past jobs are read from. Chosen once, when the master is opened.

use std::path::PathBuf;
use std::sync::Arc;

use crate::engine::top::Export;

use crate::transport::access::Access;
use crate::transport::files::{self, JobCache};
use crate::transport::local::Local;

#[derive(Debug, Default)]
pub struct Sources {
    pub keys: KeySource,
    pub data: DataSource,
    pub jobs: JobSource,
}

#[derive(Clone, Debug, Default)]
pub enum KeySource {
    /// The master's `pki_dir`.
    Files(PathBuf),
    #[default]
    Wheel,
    Export(Arc<Export>),
}

#[derive(Clone, Debug, Default)]
pub enum DataSource {
    /// The master's `cachedir`.
    Files(PathBuf),
    #[default]
    Runner,
    Export(Arc<Export>),
}

#[derive(Clone, Debug, Default)]
pub enum JobSource {
    Files(JobCache),
    #[default]
    Runner,
}

impl Sources {
    /// Prefers files. A user who has a token and may not read the files uses calls instead.
    pub fn choose(local: &Local, access: &Access) -> Self {
        let (settings, mut sources) = (&local.settings, Self::default());
        let is_denied = |folder: PathBuf| access.has_token && files::is_denied(&folder);
        if settings.uses_files(&["keys.cache_driver"])
            && !files::key_folders(&settings.pki_dir).any(is_denied)
        {
            sources.keys = KeySource::Files(settings.pki_dir.clone());
        }
        if settings.uses_files(&["cache", "pillar.cache_driver"])
            && !is_denied(settings.pki_dir.clone())
        {
            sources.data = DataSource::Files(settings.cachedir.clone());
        }
        if let Some(cache) = &local.job_cache {
            sources.jobs = JobSource::Files(cache.clone());
        }
        sources
    }
}

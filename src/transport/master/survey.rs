//! What is learned of a master once, when it is opened.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Inner;
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Release;
use crate::transport::access::Sight;
use crate::transport::query::Query;
use crate::transport::{ErrorKind, files, settings};

/// It stores a job's options as text, and Salt's own lookup then fails on the word `metadata`.
const CACHE_WITHOUT_METADATA: &str = "postgres_local_cache";
const RESOURCE_BANK: &str = "resource_grains";
const FIRST_WITH_RESOURCES: Release = Release::new(3008, 0);
/// Salt's default, which a runner cannot tell from a setting.
const DEFAULT_GATHER: Duration = Duration::from_secs(10);

impl Inner {
    pub(super) async fn survey(&mut self) {
        match self.local() {
            Some(local) => {
                let skipped = local.settings.loaded.skipped.iter();
                let warnings = skipped
                    .map(|warning| text::line(warning).into_owned())
                    .collect::<Vec<_>>();
                let caches =
                    ["master_job_cache", "ext_job_cache"].map(|name| local.settings.text(name));
                self.sends_metadata = !caches.contains(&Some(CACHE_WITHOUT_METADATA));
                self.warnings = warnings;
            }
            None => self.ask_for_settings().await,
        }
        self.info.resources = self.resources().await;
    }

    /// One call for each: the only call that gives them all would put the master's whole
    /// configuration, secrets included, on the bus.
    async fn ask_for_settings(&mut self) {
        let setting = async |name| self.query(Query::Setting(name)).await;
        let release = async {
            match self.info.release {
                Some(_) => None,
                None => Some(self.query(Query::Release).await),
            }
        };
        let (
            release,
            timeout,
            job_cache,
            nodegroups,
            order_masters,
            pending_call,
            data_cache,
            safe_limit,
        ) = tokio::join!(
            release,
            setting("timeout"),
            setting("master_job_cache"),
            setting("nodegroups"),
            setting("order_masters"),
            setting("gather_job_timeout"),
            setting("minion_data_cache"),
            setting("batch_safe_limit"),
        );
        let safe_limit = safe_limit.ok().filter(Value::is_truthy);
        let safe_size = match safe_limit {
            Some(_) => setting("batch_safe_size").await.ok(),
            None => None,
        };
        if order_masters.is_ok_and(|on| on.is_truthy()) {
            let wait = setting("syndic_wait")
                .await
                .ok()
                .as_ref()
                .and_then(settings::seconds);
            self.info.syndic_wait = Some(wait.unwrap_or(settings::DEFAULT_SYNDIC_WAIT));
        }
        if let Some(answer) = release {
            self.info.release = answer
                .ok()
                .and_then(|release| release.as_str()?.parse().ok());
            self.info.release_source = match self.info.release {
                Some(_) => "from the master's salt.cmd runner".into(),
                None => "the master's salt.cmd runner did not tell it; give it with --salt-version"
                    .into(),
            };
        }
        match settings::safe_batch(safe_limit.as_ref(), safe_size.as_ref()) {
            Ok(safe) => self.info.safe_batch = safe,
            Err(error) => self.warnings.push(error.to_string()),
        }
        self.info.timeout = timeout.ok().as_ref().and_then(settings::seconds);
        self.sends_metadata = job_cache != Ok(CACHE_WITHOUT_METADATA.into());
        let runners_work = nodegroups.is_ok();
        match nodegroups {
            Ok(groups) => self.info.nodegroups = Some(settings::nodegroups(&groups)),
            Err(error) if error.kind() == ErrorKind::NotPermitted => {}
            Err(error) => self
                .warnings
                .push(format!("the master's settings are unknown: {error}")),
        }
        let pending_call = pending_call.ok().as_ref().and_then(settings::seconds);
        self.info.gather_job_timeout = pending_call.filter(|wait| *wait != DEFAULT_GATHER);
        self.info.minion_data_cache_off = data_cache == Ok(Value::Bool(false));
        if !runners_work {
            self.confirm_sight().await;
        }
    }

    /// salt-api lists the grants of `'*'` even for a named user, from whom the master withholds them.
    /// So what the list would show this user is tried on the master first.
    async fn confirm_sight(&mut self) {
        let is_granted = async |query| {
            let answer = self.query(query).await;
            !answer.is_err_and(|error| error.kind() == ErrorKind::NotPermitted)
        };
        let no_job = Jid::at(Moment::default());
        let (all_jobs, keys) =
            tokio::join!(is_granted(Query::Job(&no_job)), is_granted(Query::Keys));
        self.access.sees.narrow(Sight {
            whole_bus: false,
            all_jobs,
            keys,
        });
    }

    /// The bank's keys are `type:id`.
    async fn resources(&self) -> BTreeMap<MinionId, String> {
        let keys = match self.local() {
            Some(local) if local.settings.keeps_files(&["cache"]) => {
                files::bank(&local.settings.cachedir, RESOURCE_BANK)
            }
            _ if self
                .info
                .release
                .is_some_and(|release| release >= FIRST_WITH_RESOURCES) =>
            {
                self.bank(RESOURCE_BANK).await
            }
            _ => Vec::new(),
        };
        let resources = keys.iter().filter_map(|key| key.split_once(':'));
        resources
            .map(|(kind, id)| (id.into(), kind.into()))
            .collect()
    }

    /// The keys of one bank of the master's cache, or none if they cannot be had.
    pub(super) async fn bank(&self, name: &'static str) -> Vec<String> {
        let answer = self.query(Query::Bank(name)).await.unwrap_or_default();
        let keys = answer.as_list().unwrap_or_default();
        keys.iter()
            .filter_map(Value::as_str)
            .map(Into::into)
            .collect()
    }
}

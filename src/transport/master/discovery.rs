//! The settings, release and resources that are read once, when a master is opened.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures_util::future::join_all;

use super::{Backend, Inner, Master};
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Release;
use crate::transport::call::MasterCall;
use crate::transport::{Error, ErrorKind, files, settings};

/// This job cache stores a job's options as text, and Salt then fails to read a job with `metadata`.
const CACHE_WITHOUT_METADATA: &str = "postgres_local_cache";
const RESOURCE_BANK: &str = "resource_grains";
const FIRST_WITH_RESOURCES: Release = Release::new(3008, 0);
/// Salt's default. The runner returns the same value whether or not the configuration sets it.
const DEFAULT_GATHER_JOB_TIMEOUT: Duration = Duration::from_secs(10);
const FETCHED_SETTINGS: [&str; 7] = [
    "timeout",
    "master_job_cache",
    "nodegroups",
    "order_masters",
    "gather_job_timeout",
    "minion_data_cache",
    "batch_safe_limit",
];

/// Each costs a runner call over salt-api, so only the usual ones are read there.
const FETCHED_OUTPUT_SETTINGS: [&str; 4] = [
    "output",
    "state_output",
    "state_verbose",
    "state_output_diff",
];

impl Master {
    /// A map of these settings, without those that are unset or cannot be read.
    pub async fn output_settings(&self, names: &[&str]) -> Value {
        if let Some(local) = self.0.local() {
            let table = &local.settings.loaded.table;
            let get = |name: &&'_ str| Some(((*name).into(), table.get(*name)?.clone()));
            return Value::Map(names.iter().filter_map(get).collect());
        }
        let answers = join_all(FETCHED_OUTPUT_SETTINGS.map(|name| self.0.setting(name))).await;
        let answers = FETCHED_OUTPUT_SETTINGS.into_iter().zip(answers);
        // The runner answers with an empty string for a setting that is not set.
        let set = answers.filter_map(|(name, answer)| Some((name, answer.ok()?)));
        Value::map(set.filter(|(_, value)| value.as_str() != Some("")))
    }
}

impl Inner {
    pub(super) async fn discover(&mut self) {
        if matches!(self.backend, Backend::Export(_)) {
            return;
        }
        if let Some(settings) = self.local().map(|local| &local.settings) {
            let caches = ["master_job_cache", "ext_job_cache"].map(|name| settings.text(name));
            let sends_metadata = !caches.contains(&Some(CACHE_WITHOUT_METADATA));
            let skipped = settings.loaded.skipped.iter();
            self.warnings = skipped.map(|it| text::line(it).into_owned()).collect();
            self.sends_metadata = sends_metadata;
        } else {
            self.fetch_settings().await;
        }
        self.info.resources = self.resources().await;
    }

    /// Makes one call for each setting. The only call that returns them all would put the master's
    /// whole configuration, with its secrets, on the bus.
    async fn fetch_settings(&mut self) {
        let calls = FETCHED_SETTINGS.map(|name| self.setting(name));
        let (release, answers) = tokio::join!(self.fetch_release(), join_all(calls));
        let answers: HashMap<_, _> = FETCHED_SETTINGS.into_iter().zip(answers).collect();
        let get = |name| answers[name].as_ref().ok();

        let safe_limit = get("batch_safe_limit").filter(|limit| limit.is_truthy());
        let safe_size = match safe_limit {
            Some(_) => self.setting("batch_safe_size").await.ok(),
            None => None,
        };
        match settings::safe_batch(safe_limit, safe_size.as_ref()) {
            Ok(safe) => self.info.safe_batch = safe,
            Err(error) => self.warnings.push(error.to_string()),
        }
        if get("order_masters").is_some_and(Value::is_truthy) {
            let wait = self.setting("syndic_wait").await.ok();
            let wait = wait.as_ref().and_then(settings::seconds);
            self.info.syndic_wait = Some(wait.unwrap_or(settings::DEFAULT_SYNDIC_WAIT));
        }
        (self.info.release, self.info.release_source) = release;
        self.info.timeout = get("timeout").and_then(settings::seconds);
        let gather = get("gather_job_timeout").and_then(settings::seconds);
        self.info.gather_job_timeout = gather.filter(|it| *it != DEFAULT_GATHER_JOB_TIMEOUT);
        self.info.minion_data_cache_off = get("minion_data_cache") == Some(&Value::Bool(false));
        self.sends_metadata = get("master_job_cache") != Some(&CACHE_WITHOUT_METADATA.into());
        match &answers["nodegroups"] {
            Ok(groups) => self.info.nodegroups = Some(settings::nodegroups(groups)),
            Err(error) => {
                if error.kind() != ErrorKind::NotPermitted {
                    let warning = format!("the master's settings are unknown: {error}");
                    self.warnings.push(warning);
                }
                self.verify_visibility().await;
            }
        }
    }

    async fn setting(&self, name: &str) -> Result<Value, Error> {
        self.call(MasterCall::runner("config.get", &[name])).await
    }

    /// The release, and how it was found or why it was not.
    async fn fetch_release(&self) -> (Option<Release>, String) {
        if self.info.release.is_some() {
            return (self.info.release, self.info.release_source.clone());
        }
        let answer = self.call(MasterCall::release()).await.ok();
        let release = answer.and_then(|release| release.as_str()?.parse().ok());
        let source = match release {
            Some(_) => "from the master's salt.cmd runner",
            None => "the master's salt.cmd runner did not report it; give it with --salt-version",
        };
        (release, source.into())
    }

    /// salt-api lists the grants of `'*'` even for a named user, who does not get them from the
    /// master. So we test on the master whether this user may really see jobs and keys.
    async fn verify_visibility(&mut self) {
        let is_granted = async |call| {
            let answer = self.call(call).await;
            !answer.is_err_and(|error| error.kind() == ErrorKind::NotPermitted)
        };
        let job = MasterCall::job(&Jid::at(Moment::default()));
        let (all_jobs, keys) = tokio::join!(is_granted(job), is_granted(MasterCall::keys()));
        self.access.sees.whole_bus = false;
        self.access.sees.all_jobs &= all_jobs;
        self.access.sees.keys &= keys;
    }

    /// The type of each resource, by id. The bank's keys are `type:id`.
    async fn resources(&self) -> BTreeMap<MinionId, String> {
        let keys = match self.local() {
            Some(local) if local.settings.uses_files(&["cache"]) => {
                files::bank(&local.settings.cachedir, RESOURCE_BANK)
            }
            _ if self.info.release >= Some(FIRST_WITH_RESOURCES) => self.bank(RESOURCE_BANK).await,
            _ => Vec::new(),
        };
        let pairs = keys.iter().filter_map(|key| key.split_once(':'));
        pairs.map(|(kind, id)| (id.into(), kind.into())).collect()
    }

    /// The keys in one bank of the master's cache. Empty if the call fails.
    pub(super) async fn bank(&self, name: &str) -> Vec<String> {
        let list = MasterCall::runner("cache.list", &[name]);
        let answer = self.call(list).await.unwrap_or_default();
        let keys = answer.as_list().unwrap_or_default().iter();
        keys.filter_map(Value::as_str).map(Into::into).collect()
    }
}

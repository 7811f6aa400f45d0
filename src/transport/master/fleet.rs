//! Reads the fleet's keys and cached data, from files or through calls to the master.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use super::sources::{DataSource, JobSource, KeySource};
use super::{Master, blocking};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::master::{Absence, CacheEntry, Keys};
use crate::engine::protocol::publish::{TargetBody, TargetKind, WireTarget};
use crate::transport::call::{self, MasterCall};
use crate::transport::files::data::{self, Entries};
use crate::transport::{Error, ErrorKind, MinionData, files, lock};

/// A probe goes to the whole fleet, so its result is reused for this long.
const PROBE_TTL: Duration = Duration::from_secs(300);
const MINIONS_PER_CALL: usize = 500;
const CONCURRENT_CALLS: usize = 2;
const PILLAR_NOT_FETCHED: &str = "pillar is fetched only with --fetch-pillar, since that puts it on the master's bus and in its job cache";
const PILLARENV_NOT_READ: &str =
    "its pillar is cached under a pillarenv, which the runner does not read";

/// What earlier listings of the keys found.
#[derive(Debug, Default)]
pub(super) struct KeyCache {
    /// Set once the job cache has been searched for the minions behind syndics.
    syndics_searched: tokio::sync::OnceCell<()>,
    /// The result of the last probe, for a user who may not list the keys.
    probed: tokio::sync::Mutex<Option<(Instant, Keys)>>,
    /// Kept only under an ACL, so that a refusal can name the minions that caused it.
    pub accepted: Mutex<Vec<MinionId>>,
}

impl Master {
    pub async fn keys(&self) -> Result<Keys, Error> {
        let listed = match self.0.sources.keys.clone() {
            KeySource::Files(pki_dir) => blocking(move || files::keys(&pki_dir)).await,
            KeySource::Wheel => self.0.call(MasterCall::keys()).await.map(call::keys),
            KeySource::Export(export) => Ok(Keys {
                accepted: export.ids().cloned().collect(),
                ..Keys::default()
            }),
        };
        let mut keys = match listed {
            Err(error) if error.kind() == ErrorKind::NotPermitted => self.probe_keys(error).await?,
            listed => listed?,
        };
        if self.info().syndic_wait.is_some() {
            let searched = &self.0.key_cache.syndics_searched;
            searched.get_or_init(|| self.search_for_syndics()).await;
            self.0.syndics.add_to(&mut keys);
        }
        if self.info().restricted {
            *lock(&self.0.key_cache.accepted) = keys.accepted.iter().cloned().collect();
        }
        Ok(keys)
    }

    pub async fn minion_data(&self, mut ids: Vec<MinionId>) -> MinionData {
        let (behind_syndic, mut hides_pillar) = (self.0.syndics.known(), false);
        let entries = match &self.0.sources.data {
            _ if self.info().minion_data_cache_off => Entries::CacheOff,
            DataSource::Files(cachedir) => {
                // Under sudo, the process can read pillar that the user's grants do not cover.
                hides_pillar = self.info().restricted;
                Entries::in_files(cachedir)
            }
            DataSource::Runner => {
                ids.retain(|id| !behind_syndic.contains_key(id));
                Entries::Fetched(self.fetch_data(&ids).await)
            }
            DataSource::Export(export) => Entries::Fetched(
                ids.into_iter()
                    .map(|id| (id.clone(), export.entry(&id)))
                    .collect(),
            ),
        };
        MinionData {
            entries,
            behind_syndic,
            hides_pillar,
        }
    }

    /// Every id that the master has cached data for, with or without a key.
    pub async fn cached_ids(&self) -> Vec<MinionId> {
        let ids = match &self.0.sources.data {
            DataSource::Files(cachedir) => data::ids(cachedir),
            DataSource::Export(_) => Vec::new(),
            DataSource::Runner => match self.0.bank("grains").await {
                ids if ids.is_empty() => self.0.bank("minions").await,
                ids => ids,
            },
        };
        ids.into_iter().map(Into::into).collect()
    }

    /// Lists the minions with a `saltutil.find_job` probe. Any user who may publish may send it,
    /// and the reply names the minions that the master expects.
    async fn probe_keys(&self, denied: Error) -> Result<Keys, Error> {
        if !self.0.access.may_publish() {
            return Err(denied);
        }
        if self.info().read_only {
            return Err(Error::not_permitted(format!(
                "{denied}. The only other way to list the minions is a probe, and read-only mode sends none"
            )));
        }
        let mut probed = self.0.key_cache.probed.lock().await;
        if let Some((at, keys)) = &*probed
            && at.elapsed() < PROBE_TTL
        {
            return Ok(keys.clone());
        }
        // With a glob, the master would list resources too.
        let all_minions = WireTarget::new(TargetKind::Pcre, TargetBody::Text(".*".into()));
        let keys = Keys {
            accepted: self.probe(all_minions).await?.1.into_iter().collect(),
            ..Keys::default()
        };
        *probed = Some((Instant::now(), keys.clone()));
        Ok(keys)
    }

    async fn search_for_syndics(&self) {
        if let (Some(local), JobSource::Files(cache)) =
            (self.0.local(), self.0.sources.jobs.clone())
        {
            let markers = local.settings.cachedir.join("syndics");
            let behind =
                blocking(move || Ok(cache.behind(&files::names(&markers).unwrap_or_default())));
            self.0.syndics.remember(behind.await.unwrap_or_default());
        }
    }

    async fn fetch_data(&self, ids: &[MinionId]) -> HashMap<MinionId, CacheEntry> {
        let with_pillarenv = if self.0.fetch_pillar && !ids.is_empty() {
            self.0.bank("pillar").await
        } else {
            Vec::new()
        };
        let with_pillarenv: HashSet<_> = with_pillarenv
            .iter()
            .filter_map(|key| Some(key.rsplit_once(':')?.0))
            .collect();
        let calls: Vec<_> = ids
            .chunks(MINIONS_PER_CALL)
            .map(|ids| self.fetch_entries(ids, &with_pillarenv))
            .collect();
        let fetched = stream::iter(calls).buffer_unordered(CONCURRENT_CALLS);
        fetched.flat_map(stream::iter).collect().await
    }

    async fn fetch_entries(
        &self,
        ids: &[MinionId],
        with_pillarenv: &HashSet<&str>,
    ) -> Vec<(MinionId, CacheEntry)> {
        let grains = self.fetch("cache.grains", ids).await;
        let pillar = if self.0.fetch_pillar {
            self.fetch("cache.pillar", ids).await
        } else {
            Err(Absence::Inaccessible(PILLAR_NOT_FETCHED.into()))
        };
        let entry = |id: &MinionId| {
            // The runners return an empty map for a minion that has no cached data.
            let grains = match value_of(&grains, id) {
                Ok(empty) if !empty.is_truthy() => Err(Absence::Uncached),
                found => found,
            };
            let pillar = match (value_of(&pillar, id), &grains) {
                (Ok(empty), Err(absence)) if !empty.is_truthy() => Err(absence.clone()),
                (Ok(empty), _) if !empty.is_truthy() && with_pillarenv.contains(&**id) => {
                    Err(Absence::Inaccessible(PILLARENV_NOT_READ.into()))
                }
                (found, _) => found,
            };
            let entry = CacheEntry::Split {
                grains: grains.map(Value::to_msgpack),
                pillar: pillar.map(Value::to_msgpack),
                pillarenv: None,
            };
            (id.clone(), entry)
        };
        ids.iter().map(entry).collect()
    }

    async fn fetch(&self, runner: &'static str, ids: &[MinionId]) -> ByMinion {
        match self.0.call(MasterCall::for_minions(runner, ids)).await {
            Ok(answer) => Ok(call::entries(answer).collect()),
            Err(error) => Err(Absence::Inaccessible(error.to_string())),
        }
    }
}

type ByMinion = Result<HashMap<MinionId, Value>, Absence>;

fn value_of<'a>(fetched: &'a ByMinion, id: &MinionId) -> Result<&'a Value, Absence> {
    match fetched.as_ref().map_err(Clone::clone)?.get(id) {
        None => Err(Absence::Uncached),
        Some(value) if value.is_trimmed() => Err(Absence::Inaccessible(
            "Salt trimmed the runner's answer (max_event_size)".into(),
        )),
        Some(value) => Ok(value),
    }
}

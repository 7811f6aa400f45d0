//! The fleet's keys and data: from the master's files where they are at hand, or else by asking.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};

use super::{Master, blocking};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::master::{Absence, CacheEntry, Keys};
use crate::engine::protocol::publish::{TargetBody, TargetKind, WireTarget};
use crate::transport::query::{self, Query};
use crate::transport::{Error, ErrorKind, MinionData, files, lock};

/// A probe goes to the whole fleet, so what it showed is used for this long.
const PROBE_STANDS: Duration = Duration::from_secs(300);
const MINIONS_PER_CALL: usize = 500;
const CALLS_AT_ONCE: usize = 2;
const PILLAR_NOT_FETCHED: &str = "pillar is fetched only with --fetch-pillar, since that puts it on the master's bus and in its job cache";

impl Master {
    pub async fn keys(&self) -> Result<Keys, Error> {
        let mut keys = match self.list_keys().await {
            Err(closed) if closed.kind() == ErrorKind::NotPermitted => {
                self.probe_keys(closed).await?
            }
            listed => listed?,
        };
        if self.info().syndic_wait.is_some() {
            self.0
                .searched
                .get_or_init(|| self.search_for_syndics())
                .await;
            self.0.syndics.add_to(&mut keys);
        }
        if self.info().restricted {
            *lock(&self.0.listed) = keys.accepted.iter().cloned().collect();
        }
        Ok(keys)
    }

    pub async fn minion_data(&self, mut ids: Vec<MinionId>) -> MinionData {
        let behind_syndic = self.0.syndics.known();
        let data = match self.data_folder() {
            _ if self.info().minion_data_cache_off => MinionData::out_of_reach(
                "the master keeps no minion data (minion_data_cache is off)",
            ),
            // Under sudo the files are open to a person whose grants are not.
            Some(cachedir) if self.info().restricted => {
                MinionData::in_files(cachedir).without_pillar()
            }
            Some(cachedir) => MinionData::in_files(cachedir),
            None => {
                ids.retain(|id| !behind_syndic.contains_key(id));
                MinionData::fetched(self.fetch_data(&ids).await, Absence::Uncached)
            }
        };
        data.except(behind_syndic)
    }

    /// Every id that the master holds data for, with a key or not, as far as it may be listed.
    pub async fn cached_ids(&self) -> Vec<MinionId> {
        let ids = match self.data_folder() {
            Some(cachedir) => MinionData::ids_in(cachedir),
            None => match self.0.bank("grains").await {
                ids if ids.is_empty() => self.0.bank("minions").await,
                ids => ids,
            },
        };
        ids.into_iter().map(Into::into).collect()
    }

    /// `None` where the data is to be asked for. Files closed to a user may be open to their token.
    pub(super) fn data_folder(&self) -> Option<&Path> {
        let local = self.0.local()?;
        let closed = local.has_token() && files::is_closed(&local.settings.pki_dir);
        let in_files = local
            .settings
            .keeps_files(&["cache", "pillar.cache_driver"])
            && !closed;
        in_files.then_some(&local.settings.cachedir)
    }

    /// `None` where the keys are to be asked for.
    pub(super) fn key_folder(&self) -> Option<&Path> {
        let settings = &self.0.local()?.settings;
        let in_files = settings.keeps_files(&["keys.cache_driver"]);
        in_files.then_some(&settings.pki_dir)
    }

    async fn list_keys(&self) -> Result<Keys, Error> {
        if let Some(pki_dir) = self.key_folder().map(Path::to_owned) {
            match blocking(move || files::keys(&pki_dir)).await {
                Err(closed) if closed.kind() == ErrorKind::NotPermitted && self.0.has_token() => {}
                listed => return listed,
            }
        }
        Ok(query::keys(&self.0.query(Query::Keys).await?))
    }

    /// Anyone who may publish may send `saltutil.find_job`, and is told whom the master expects.
    async fn probe_keys(&self, closed: Error) -> Result<Keys, Error> {
        if !(self.0.access.has_grants() || self.0.has_token()) {
            return Err(closed);
        }
        if self.info().read_only {
            return Err(Error::not_permitted(format!(
                "{closed}. Only a probe could list the minions then, and read-only sends none"
            )));
        }
        let mut probed = self.0.probed.lock().await;
        if let Some((_, keys)) = probed
            .as_ref()
            .filter(|(at, _)| at.elapsed() < PROBE_STANDS)
        {
            return Ok(keys.clone());
        }
        // The forecast for a glob would hold resources too.
        let everybody = WireTarget::new(TargetKind::Pcre, TargetBody::Text(".*".into()));
        let keys = Keys {
            accepted: self.probe(everybody).await?.into_iter().collect(),
            ..Keys::default()
        };
        *probed = Some((Instant::now(), keys.clone()));
        Ok(keys)
    }

    async fn search_for_syndics(&self) {
        if let (Some(local), Some(cache)) = (self.0.local(), self.job_cache()) {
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
        let fetched: Vec<_> = stream::iter(calls)
            .buffer_unordered(CALLS_AT_ONCE)
            .collect()
            .await;
        fetched.into_iter().flatten().collect()
    }

    async fn fetch_entries(
        &self,
        ids: &[MinionId],
        with_pillarenv: &HashSet<&str>,
    ) -> Vec<(MinionId, CacheEntry)> {
        let grains = self.fetch(Query::Grains(ids)).await;
        let pillar = if self.0.fetch_pillar {
            self.fetch(Query::Pillar(ids)).await
        } else {
            Err(Absence::OutOfReach(PILLAR_NOT_FETCHED.into()))
        };
        let entry = |id: &MinionId| {
            // The runners give an empty map for what they lack.
            let grains = value_of(&grains, id).and_then(|grains| {
                grains
                    .is_truthy()
                    .then_some(grains)
                    .ok_or(Absence::Uncached)
            });
            let pillar = match (value_of(&pillar, id), &grains) {
                (Ok(empty), Err(absence)) if !empty.is_truthy() => Err(absence.clone()),
                (Ok(empty), _) if !empty.is_truthy() && with_pillarenv.contains(&**id) => {
                    Err(Absence::OutOfReach(
                        "its pillar is filed under a pillarenv, where the runner does not look"
                            .into(),
                    ))
                }
                (found, _) => found,
            };
            let (grains, pillar) = (grains.map(Value::to_msgpack), pillar.map(Value::to_msgpack));
            (
                id.clone(),
                CacheEntry::Split {
                    grains,
                    pillar,
                    pillarenv: None,
                },
            )
        };
        ids.iter().map(entry).collect()
    }

    async fn fetch(&self, query: Query<'_>) -> ByMinion {
        match self.0.query(query).await {
            Ok(answer) => Ok(query::entries(answer).collect()),
            Err(error) => Err(Absence::OutOfReach(error.to_string())),
        }
    }
}

type ByMinion = Result<HashMap<MinionId, Value>, Absence>;

fn value_of<'a>(fetched: &'a ByMinion, id: &MinionId) -> Result<&'a Value, Absence> {
    match fetched.as_ref().map_err(Clone::clone)?.get(id) {
        None => Err(Absence::Uncached),
        Some(value) if value.is_trimmed() => Err(Absence::OutOfReach(
            "Salt trimmed the runner's answer (max_event_size)".into(),
        )),
        Some(value) => Ok(value),
    }
}

//! Compares the master's cached grains with the live grains of many minions.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{entries, lookup, same};
use crate::engine::MinionId;
use crate::engine::data::text::number;
use crate::engine::data::value::Value;
use crate::engine::protocol::master::Absence;
use crate::engine::results::returns::headline;

/// Reloads the grains from disk and sends them to the master.
pub const REFRESH: &str = "saltutil.refresh_grains";

#[derive(Clone, Debug, Default, Serialize)]
pub struct Audit {
    pub in_step: BTreeSet<MinionId>,
    pub stale: BTreeMap<MinionId, Difference>,
    pub uncached: BTreeSet<MinionId>,
    /// The minions that could not be checked, each with the reason.
    pub unchecked: BTreeMap<MinionId, String>,
}

/// Two maps that hold only the grains that differ.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub live: Value,
    pub cached: Value,
}

impl Audit {
    pub fn record(&mut self, id: MinionId, live: &Value, cached: Result<Value, Absence>) {
        match cached {
            _ if live.as_map().is_none() || live.is_trimmed() => {
                self.unchecked
                    .insert(id, format!("its answer was incomplete: {}", headline(live)));
            }
            Ok(cached) => match Difference::between(live, &cached) {
                Some(difference) => drop(self.stale.insert(id, difference)),
                None => drop(self.in_step.insert(id)),
            },
            Err(Absence::Inaccessible(why)) => drop(self.unchecked.insert(id, why)),
            Err(Absence::NotLoadedYet) => {
                self.unchecked
                    .insert(id, "the master's copy has not been read yet".into());
            }
            Err(_) => drop(self.uncached.insert(id)),
        }
    }

    /// The minions whose cache entry a refresh would fix.
    pub fn to_refresh(&self) -> Vec<MinionId> {
        self.stale.keys().chain(&self.uncached).cloned().collect()
    }

    /// `198 in step, 2 stale, 1 not checked`.
    pub fn summary(&self) -> String {
        let counts = [
            (self.in_step.len(), "in step"),
            (self.stale.len(), "stale"),
            (self.uncached.len(), "not cached"),
            (self.unchecked.len(), "not checked"),
        ];
        let shown = counts
            .iter()
            .enumerate()
            .filter(|(at, (count, _))| *at == 0 || *count > 0);
        let parts = shown.map(|(_, (count, words))| format!("{} {words}", number(*count)));
        parts.collect::<Vec<_>>().join(", ")
    }
}

impl Difference {
    fn between(live: &Value, cached: &Value) -> Option<Self> {
        (!same(Some(live), Some(cached))).then(|| {
            let [live, cached] = Self::sides(live, cached);
            Self { live, cached }
        })
    }

    /// For each of two sets of grains, the grains that differ from the other set.
    pub fn sides(one: &Value, other: &Value) -> [Value; 2] {
        [(one, other), (other, one)].map(|(own, other)| {
            let differing =
                entries(own).filter(|(name, value)| !same(Some(value), lookup(other, name)));
            Value::Map(
                differing
                    .map(|(name, value)| (name.into(), value.clone()))
                    .collect(),
            )
        })
    }

    pub fn names(&self) -> BTreeSet<String> {
        entries(&self.live)
            .chain(entries(&self.cached))
            .map(|(name, _)| name)
            .collect()
    }
}

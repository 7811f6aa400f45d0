//! Where a minion's grains come from, and whether the master's copy is current.
//!
//! A grain has three copies: on the minion's disk, in its memory, and in the master's cache.

pub mod audit;
mod builtin;
mod explain;
pub mod reads;
mod sources;
mod traps;

use std::collections::BTreeMap;

use serde::Serialize;

pub use explain::is_bulky;
pub use traps::Trap;

use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::master::{Absence, Release};
use crate::engine::results::returns::same::Fingerprint;
use reads::Disk;
use sources::Sources;

#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    pub id: MinionId,
    pub grains: BTreeMap<String, Grain>,
    pub traps: Vec<Trap>,
    /// What could not be read. The findings may be incomplete because of it.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Grain {
    /// The value in the minion's memory, which the minion matches on.
    pub value: Option<Value>,
    pub cached: Option<Value>,
    /// `None` where the master's cache cannot be seen.
    pub stale: Option<bool>,
    pub source: Source,
    /// The source was inferred from other facts, not read.
    pub inferred: bool,
    pub path: Option<String>,
    /// The value on disk, if it differs from the loaded value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_disk: Option<Value>,
    pub shadowed: Vec<Definition>,
}

/// One source's definition of a grain.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Definition {
    pub source: Source,
    /// Unknown for a module and for core grains: no standard function runs just one of them.
    pub value: Option<Value>,
    pub inferred: bool,
    pub path: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    Config,
    File,
    Module,
    Core,
    Unknown,
}

impl Source {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// `the grains file /etc/salt/grains`.
    pub fn describe(self, path: Option<&str>) -> String {
        let what = match self {
            Self::Config => "the minion configuration",
            Self::File => "the grains file",
            Self::Module => "the _grains module",
            Self::Core => "Salt's core grains",
            Self::Unknown => "an unknown source",
        };
        path.map_or_else(|| what.to_owned(), |path| format!("{what} {path}"))
    }
}

impl Inspection {
    pub fn new(id: MinionId, live: &Value, cached: &Result<Value, Absence>, disk: &Disk) -> Self {
        let sources = Sources::new(disk, live);
        let file = disk.file.iter().flatten().flat_map(|block| &block.grains);
        let maps = [live]
            .into_iter()
            .chain(cached)
            .chain(file)
            .chain([&sources.configured]);
        let names = maps.flat_map(entries).map(|(name, _)| name);
        let mut grains = BTreeMap::new();
        for name in names {
            grains
                .entry(name)
                .or_insert_with_key(|name| Grain::new(name, live, cached, &sources));
        }
        let traps = traps::find(&grains, &sources);
        Self {
            id,
            grains,
            traps,
            gaps: gaps(cached, disk),
        }
    }

    /// Keeps only the grain that `key` names or is inside (`roles:postgres`), and its problems.
    pub fn narrow(&mut self, key: &str) {
        let name = if self.grains.contains_key(key) {
            key
        } else {
            key.split(':').next().unwrap_or(key)
        };
        self.grains.retain(|known, _| known == name);
        self.traps.retain(|trap| trap.may_affect(name));
    }

    pub fn stale(&self) -> usize {
        self.grains
            .values()
            .filter(|grain| grain.stale == Some(true))
            .count()
    }
}

impl Grain {
    fn new(name: &str, live: &Value, cached: &Result<Value, Absence>, sources: &Sources) -> Self {
        let value = lookup(live, name);
        let mut definitions = sources.definitions(name);
        if value.is_none() {
            // The grain does not exist, so drop the sources that were only guessed.
            definitions.retain(|guess| guess.value.is_some());
        }
        let on_disk = definitions.first().and_then(|first| first.value.clone());
        let on_disk = on_disk.filter(|written| !same(Some(written), value));

        // A lower-priority source gives the value until an edit of a higher one is loaded.
        let gives = |other: &Definition| other.value.is_some() && same(other.value.as_ref(), value);
        let rank = definitions.iter().position(gives).unwrap_or(0);
        let winner = (!definitions.is_empty()).then(|| definitions.remove(rank));
        definitions.drain(..rank);
        let is_certain = winner.as_ref().is_none_or(|winner| {
            let all_read = sources.disk.config.is_ok() && sources.disk.modules.is_ok();
            rank == 0
                && (gives(winner) || value.is_none())
                && (winner.source == Source::Config || all_read)
        });

        let in_cache = cached.as_ref().ok().and_then(|cached| lookup(cached, name));
        Self {
            value: value.cloned(),
            cached: in_cache.cloned(),
            stale: cached.is_ok().then(|| !same(value, in_cache)),
            source: winner
                .as_ref()
                .map_or(Source::Unknown, |winner| winner.source),
            inferred: !is_certain,
            path: winner.and_then(|winner| winner.path),
            on_disk,
            shadowed: definitions,
        }
    }

    /// The source's name, with `?` if it is inferred.
    pub fn source_word(&self) -> String {
        self.source.name().to_owned() + if self.inferred { "?" } else { "" }
    }
}

fn release(live: &Value) -> Option<Release> {
    live.text("saltversion")?.parse().ok()
}

fn gaps(cached: &Result<Value, Absence>, disk: &Disk) -> Vec<String> {
    let cache = cached.as_ref().err().map(|absence| match absence {
        Absence::Corrupt(why) | Absence::Inaccessible(why) => {
            format!("The master's copy could not be read: {why}")
        }
        Absence::NotLoadedYet => "The master's copy has not been read yet.".into(),
        _ => "The master has no cached grains for it; saltutil.refresh_pillar fills the cache."
            .into(),
    });
    let unread = [
        ("The configuration's grains", disk.config.as_ref().err()),
        ("The grains file", disk.file.as_ref().err()),
        ("The _grains modules", disk.modules.as_ref().err()),
    ];
    let unread = unread
        .into_iter()
        .filter_map(|(what, why)| Some(format!("{what} could not be read: {}", why?)));
    cache.into_iter().chain(unread).collect()
}

fn entries(grains: &Value) -> impl Iterator<Item = (String, &Value)> {
    let entries = grains.as_map().unwrap_or_default().iter();
    entries.map(|(name, value)| (name.python_str().into_owned(), value))
}

/// Unlike [`Value::get`], finds a grain whose name YAML read as a number.
fn lookup<'a>(grains: &'a Value, name: &str) -> Option<&'a Value> {
    let entry = grains
        .as_map()?
        .iter()
        .find(|(key, _)| key.python_str() == name);
    entry.map(|(_, value)| value)
}

fn same(a: Option<&Value>, b: Option<&Value>) -> bool {
    a.map(Fingerprint::of) == b.map(Fingerprint::of)
}

#[cfg(test)]
mod tests;

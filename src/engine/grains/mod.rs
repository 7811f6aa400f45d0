//! Where a minion's grains come from, and whether the master's copy is current.
//!
//! A grain has three copies: on the minion's disk, in its memory, and in the master's cache. On
//! disk, the configuration outranks the grains file, that a `_grains` module, and that Salt's own.

pub mod audit;
mod builtin;
mod explain;
pub mod reads;
mod traps;

use std::collections::BTreeMap;

use serde::Serialize;

pub use traps::Trap;

use super::MinionId;
use super::master::Absence;
use super::returns::same::Fingerprint;
use super::value::Value;
use reads::{Block, Disk};

#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    pub id: MinionId,
    pub grains: BTreeMap<String, Grain>,
    pub traps: Vec<Trap>,
    /// What could not be read, so that the findings are less than whole.
    pub gaps: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Grain {
    /// In the minion's memory, which is what it matches on.
    pub value: Option<Value>,
    pub cached: Option<Value>,
    /// `None` where the master's cache cannot be seen.
    pub stale: Option<bool>,
    pub source: Source,
    /// The source follows from what else is known, and was not read.
    pub inferred: bool,
    pub path: Option<String>,
    /// What the disk holds, where that is not what is loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_disk: Option<Value>,
    pub shadowed: Vec<Definition>,
}

/// One source's say on a grain.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Definition {
    pub source: Source,
    /// Unknown for a module and for core: no stock function runs one alone.
    pub value: Option<Value>,
    pub inferred: bool,
    pub path: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Config,
    File,
    Module,
    Core,
    Unknown,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::File => "file",
            Self::Module => "module",
            Self::Core => "core",
            Self::Unknown => "unknown",
        }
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
        let configured = configured(disk);
        let file = disk
            .file
            .iter()
            .flatten()
            .filter_map(|block| block.grains.as_ref().ok());
        let maps = [live]
            .into_iter()
            .chain(cached)
            .chain(file)
            .chain([&configured]);
        let names = maps.flat_map(entries).map(|(name, _)| name);
        let mut grains = BTreeMap::new();
        for name in names {
            grains.entry(name).or_insert_with_key(|name| {
                let definitions = definitions(name, disk, &configured);
                Grain::new(name, live, cached, definitions, disk)
            });
        }
        let traps = traps::find(&grains, disk);
        Self {
            id,
            grains,
            traps,
            gaps: gaps(cached, disk),
        }
    }

    /// Only the grain that `key` names, or lies within (`roles:postgres`), and the traps that may
    /// bear on it.
    pub fn narrow(&mut self, key: &str) {
        let name = match self.grains.contains_key(key) {
            true => key,
            false => key.split(':').next().unwrap_or(key),
        };
        self.grains.retain(|known, _| known == name);
        self.traps.retain(|trap| trap.bears_on(name));
    }

    pub fn stale(&self) -> usize {
        self.grains
            .values()
            .filter(|grain| grain.stale == Some(true))
            .count()
    }
}

impl Grain {
    fn new(
        name: &str,
        live: &Value,
        cached: &Result<Value, Absence>,
        mut definitions: Vec<Definition>,
        disk: &Disk,
    ) -> Self {
        let value = lookup(live, name);
        let on_disk = definitions.first().and_then(|first| first.value.clone());
        let on_disk = on_disk.filter(|written| !same(Some(written), value));
        // After an edit that is not loaded yet, the value in memory may be a lower source's.
        let giver = definitions
            .iter()
            .position(|other| other.value.is_some() && same(other.value.as_ref(), value));
        let is_static = definitions
            .first()
            .is_some_and(|first| first.value.is_some());
        let all_read = disk.config.is_ok() && disk.file.is_ok();
        let winner = match giver {
            Some(at) => definitions.drain(..=at).next_back(),
            None if is_static || (value.is_some() && !definitions.is_empty()) => {
                Some(definitions.remove(0))
            }
            None => None,
        };
        let winner = winner.unwrap_or(Definition {
            source: Source::Unknown,
            value: None,
            inferred: false,
            path: None,
        });
        if value.is_none() {
            definitions.retain(|other| other.value.is_some());
        }
        let is_certain = match winner.source {
            Source::Unknown => true,
            Source::Config => on_disk.is_none() || value.is_none(),
            _ => !winner.inferred && all_read && (on_disk.is_none() || value.is_none()),
        };
        let in_cache = cached.as_ref().ok().and_then(|cached| lookup(cached, name));
        Self {
            value: value.cloned(),
            cached: in_cache.cloned(),
            stale: cached.is_ok().then(|| !same(value, in_cache)),
            source: winner.source,
            inferred: !is_certain,
            path: winner.path,
            on_disk,
            shadowed: definitions,
        }
    }

    /// The source in a word, with a mark if it is inferred.
    pub fn source_word(&self) -> String {
        format!(
            "{}{}",
            self.source.name(),
            if self.inferred { "?" } else { "" }
        )
    }
}

/// Every source that has a say on this grain, the strongest first.
fn definitions(name: &str, disk: &Disk, configured: &Value) -> Vec<Definition> {
    let written = |source, block: &Block| {
        let value = lookup(block.grains.as_ref().ok()?, name)?.clone();
        Some(Definition {
            source,
            value: Some(value),
            inferred: false,
            path: Some(block.path.clone()),
        })
    };
    let guessed = |source, path| Definition {
        source,
        value: None,
        inferred: true,
        path,
    };
    let (in_force, replaced) = blocks(disk);
    let mut found: Vec<_> = in_force
        .iter()
        .rev()
        .filter_map(|block| written(Source::Config, block))
        .collect();
    if let Some(last) = found.first_mut() {
        last.value = lookup(configured, name).cloned();
    }
    // Lists and maps are merged across the files of one level, so only plain values hide others.
    if found
        .first()
        .is_some_and(|last| matches!(last.value, Some(Value::List(_) | Value::Map(_))))
    {
        found.truncate(1);
    }
    if !found.is_empty() {
        found.extend(
            replaced
                .iter()
                .rev()
                .filter_map(|block| written(Source::Config, block)),
        );
    }
    found.extend(
        disk.file
            .iter()
            .flatten()
            .filter_map(|block| written(Source::File, block)),
    );
    let modules = disk
        .modules
        .iter()
        .flatten()
        .filter(|module| module.sets.contains(name));
    found.extend(
        modules
            .rev()
            .map(|module| guessed(Source::Module, Some(module.path.clone()))),
    );
    found.extend(builtin::is_core(name).then(|| guessed(Source::Core, None)));
    found
}

/// The configuration's blocks that count, and those that they replace.
fn blocks(disk: &Disk) -> (Vec<&Block>, Vec<&Block>) {
    let levels = disk.config.iter().flatten();
    let readable = levels.map(|level| {
        level
            .iter()
            .filter(|block| block.grains.is_ok())
            .collect::<Vec<_>>()
    });
    let mut levels: Vec<_> = readable.filter(|level| !level.is_empty()).collect();
    (levels.pop().unwrap_or_default(), levels.concat())
}

fn configured(disk: &Disk) -> Value {
    let mut merged = Value::Map(Vec::new());
    for grains in blocks(disk)
        .0
        .iter()
        .filter_map(|block| block.grains.as_ref().ok())
    {
        merge(&mut merged, grains);
    }
    merged
}

/// As a minion joins the files of one folder: maps key by key, and lists without repeats.
fn merge(into: &mut Value, from: &Value) {
    match (into, from) {
        (Value::Map(into), Value::Map(from)) => {
            for (key, value) in from {
                match into.iter_mut().find(|(known, _)| known == key) {
                    Some((_, earlier)) => merge(earlier, value),
                    None => into.push((key.clone(), value.clone())),
                }
            }
        }
        (Value::List(into), Value::List(from)) => {
            let new: Vec<_> = from
                .iter()
                .filter(|item| !into.contains(item))
                .cloned()
                .collect();
            into.extend(new);
        }
        (into, from) => *into = from.clone(),
    }
}

fn gaps(cached: &Result<Value, Absence>, disk: &Disk) -> Vec<String> {
    let cache = cached.as_ref().err().map(|absence| match absence {
        Absence::Corrupt(why) | Absence::OutOfReach(why) => {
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

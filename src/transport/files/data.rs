//! The master's cache of grains and pillar, in either layout.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::protocol::master::{Absence, CacheEntry, Packed};
use crate::transport::error::error_text;

const MAX_ENTRY_BYTES: u64 = 64 << 20;

/// The minions' cached data. Local files are read on demand.
#[derive(Debug)]
pub struct MinionData {
    pub(in crate::transport) entries: Entries,
    /// Minions whose data a lower master holds, each with its syndic.
    pub(in crate::transport) behind_syndic: BTreeMap<MinionId, MinionId>,
    pub(in crate::transport) hides_pillar: bool,
}

#[derive(Debug)]
pub enum Entries {
    /// `minions/<id>/data.p`, up to 3007.
    Combined(Bank),
    /// `grains/<id>.p` and `pillar/<id>.p`.
    Split {
        grains: Bank,
        pillar: Bank,
        /// For each minion, the environments of its `pillar/<id>:<env>.p`.
        environments: OnceLock<HashMap<String, Vec<String>>>,
    },
    Fetched(HashMap<MinionId, CacheEntry>),
    CacheOff,
}

#[derive(Debug)]
pub struct Bank {
    path: PathBuf,
    folder: Result<File, Absence>,
}

impl Entries {
    pub fn in_files(cachedir: &Path) -> Self {
        let bank = |name| Bank::open(cachedir.join(name));
        if !is_split(cachedir) {
            return Self::Combined(bank("minions"));
        }
        Self::Split {
            grains: bank("grains"),
            pillar: bank("pillar"),
            environments: OnceLock::new(),
        }
    }
}

/// Returns a function that lists a minion's files. The file with its grains comes first.
pub fn paths(cachedir: &Path) -> impl Fn(&str) -> Vec<PathBuf> {
    let is_split = is_split(cachedir);
    move |id| {
        if is_split {
            let path = |bank| cachedir.join(format!("{bank}/{id}.p"));
            vec![path("grains"), path("pillar")]
        } else {
            vec![cachedir.join(format!("minions/{id}/data.p"))]
        }
    }
}

pub fn ids(cachedir: &Path) -> Vec<String> {
    if is_split(cachedir) {
        super::bank(cachedir, "grains")
    } else {
        super::names(&cachedir.join("minions")).unwrap_or_default()
    }
}

impl MinionData {
    /// Blocks on file I/O.
    pub fn read(&self, id: &MinionId) -> CacheEntry {
        let grains = match self.read_whole(id) {
            entry if !self.hides_pillar => return entry,
            CacheEntry::Split { grains, .. } => grains,
            CacheEntry::Combined(both) => both.and_then(|both| {
                let both = Value::from_msgpack(&both)
                    .map_err(|error| Absence::Corrupt(error.to_string()))?;
                Ok(both.get("grains").ok_or(Absence::Uncached)?.to_msgpack())
            }),
        };
        let reason = "pillar is shown only to users who may run every job";
        CacheEntry::Split {
            grains,
            pillar: Err(Absence::Inaccessible(reason.into())),
            pillarenv: None,
        }
    }

    fn read_whole(&self, id: &MinionId) -> CacheEntry {
        let absent = |absence| CacheEntry::Combined(Err(absence));
        if let Some(syndic) = self.behind_syndic.get(id).map(|id| text::line(id)) {
            let reason = format!("it is behind the syndic {syndic}, whose master keeps its data");
            return absent(Absence::Inaccessible(reason));
        }
        match &self.entries {
            Entries::CacheOff => absent(Absence::Inaccessible(
                "the master keeps no minion data (minion_data_cache is off)".into(),
            )),
            Entries::Fetched(all) => all.get(id).cloned().unwrap_or(absent(Absence::Uncached)),
            _ if id.contains('/') || &**id == ".." => absent(Absence::Uncached),
            Entries::Combined(bank) => CacheEntry::Combined(bank.read(&format!("{id}/data.p"))),
            Entries::Split {
                grains,
                pillar,
                environments,
            } => {
                let name = format!("{id}.p");
                let (pillar, pillarenv) = match pillar.read(&name) {
                    Err(Absence::Uncached) => {
                        let known = environments.get_or_init(|| pillar.environments());
                        pillar.read_environment(id, known.get(&**id).map_or(&[], Vec::as_slice))
                    }
                    found => (found, None),
                };
                CacheEntry::Split {
                    grains: grains.read(&name),
                    pillar,
                    pillarenv,
                }
            }
        }
    }
}

impl Bank {
    fn open(path: PathBuf) -> Self {
        let folder = File::open(&path).map_err(|error| absence(&path, &path, &error));
        Self { path, folder }
    }

    fn read(&self, name: &str) -> Packed {
        let folder = self.folder.as_ref().map_err(Clone::clone)?;
        super::read_in(folder, name, MAX_ENTRY_BYTES)
            .map_err(|error| absence(&self.path, &self.path.join(name), &error))
    }

    fn environments(&self) -> HashMap<String, Vec<String>> {
        let mut environments = HashMap::<String, Vec<_>>::new();
        for name in super::names(&self.path).unwrap_or_default() {
            if let Some((id, env)) = name.strip_suffix(".p").and_then(|key| key.rsplit_once(':')) {
                environments.entry(id.into()).or_default().push(env.into());
            }
        }
        environments
    }

    fn read_environment(&self, id: &str, environments: &[String]) -> (Packed, Option<String>) {
        match environments {
            [] => (Err(Absence::Uncached), None),
            [env] => (self.read(&format!("{id}:{env}.p")), Some(env.clone())),
            [env, ..] => {
                let reason = "its pillar is cached for several pillarenvs, and the master does not record which it uses";
                (Err(Absence::Inaccessible(reason.into())), Some(env.clone()))
            }
        }
    }
}

/// An upgraded master has both layouts, but writes only the newer one.
fn is_split(cachedir: &Path) -> bool {
    cachedir.join("grains").is_dir()
}

fn absence(bank: &Path, file: &Path, error: &io::Error) -> Absence {
    match error.kind() {
        ErrorKind::NotFound => Absence::Uncached,
        // Name the folder, not the file, so that all minions are grouped under one reason.
        ErrorKind::PermissionDenied => Absence::Inaccessible(format!(
            "you may not read the cache in {}; use sudo",
            bank.display()
        )),
        _ => Absence::Corrupt(format!("{}: {}", file.display(), error_text(error))),
    }
}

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
use crate::transport::error::plain;

const MAX_ENTRY_BYTES: u64 = 64 << 20;

/// Minions' cached data. Local files are read only when asked for.
#[derive(Debug)]
pub struct MinionData {
    source: Source,
    /// Minions whose data a lower master holds, each with its syndic.
    behind_syndic: BTreeMap<MinionId, MinionId>,
    withholds_pillar: bool,
}

#[derive(Debug)]
enum Source {
    /// `minions/<id>/data.p`, up to 3007.
    Combined(Bank),
    /// `grains/<id>.p` and `pillar/<id>.p`.
    Split {
        grains: Bank,
        pillar: Bank,
        /// For each minion, the environments of its `pillar/<id>:<env>.p`.
        environments: OnceLock<HashMap<String, Vec<String>>>,
    },
    Fetched {
        entries: HashMap<MinionId, CacheEntry>,
        otherwise: Absence,
    },
}

#[derive(Debug)]
struct Bank {
    path: PathBuf,
    folder: Result<File, Absence>,
}

impl MinionData {
    fn new(source: Source) -> Self {
        Self {
            source,
            behind_syndic: BTreeMap::new(),
            withholds_pillar: false,
        }
    }

    pub(in crate::transport) fn except(self, behind_syndic: BTreeMap<MinionId, MinionId>) -> Self {
        Self {
            behind_syndic,
            ..self
        }
    }

    pub(in crate::transport) fn without_pillar(self) -> Self {
        Self {
            withholds_pillar: true,
            ..self
        }
    }

    pub(in crate::transport) fn in_files(cachedir: &Path) -> Self {
        let bank = |name| Bank::open(cachedir.join(name));
        Self::new(if is_split(cachedir) {
            Source::Split {
                grains: bank("grains"),
                pillar: bank("pillar"),
                environments: OnceLock::new(),
            }
        } else {
            Source::Combined(bank("minions"))
        })
    }

    /// Gives a minion's files, the one with its grains first.
    pub(in crate::transport) fn files_in(cachedir: &Path) -> impl Fn(&str) -> Vec<PathBuf> {
        let is_split = is_split(cachedir);
        move |id| {
            if is_split {
                ["grains", "pillar"]
                    .map(|bank| cachedir.join(format!("{bank}/{id}.p")))
                    .into()
            } else {
                vec![cachedir.join(format!("minions/{id}/data.p"))]
            }
        }
    }

    pub(in crate::transport) fn ids_in(cachedir: &Path) -> Vec<String> {
        if is_split(cachedir) {
            super::bank(cachedir, "grains")
        } else {
            super::names(&cachedir.join("minions")).unwrap_or_default()
        }
    }

    pub(in crate::transport) fn fetched(
        entries: HashMap<MinionId, CacheEntry>,
        otherwise: Absence,
    ) -> Self {
        Self::new(Source::Fetched { entries, otherwise })
    }

    pub(in crate::transport) fn out_of_reach(reason: impl ToString) -> Self {
        Self::fetched(HashMap::new(), Absence::OutOfReach(reason.to_string()))
    }

    /// Blocks.
    pub fn read(&self, id: &MinionId) -> CacheEntry {
        let grains = match self.read_whole(id) {
            entry if !self.withholds_pillar => return entry,
            CacheEntry::Split { grains, .. } => grains,
            CacheEntry::Combined(both) => both.and_then(|both| {
                let both = Value::from_msgpack(&both)
                    .map_err(|fault| Absence::Corrupt(fault.to_string()))?;
                both.get("grains")
                    .map(Value::to_msgpack)
                    .ok_or(Absence::Uncached)
            }),
        };
        let pillar = Err(Absence::OutOfReach(
            "pillar is shown only to those who may run every job".into(),
        ));
        CacheEntry::Split {
            grains,
            pillar,
            pillarenv: None,
        }
    }

    fn read_whole(&self, id: &MinionId) -> CacheEntry {
        if let Some(syndic) = self.behind_syndic.get(id) {
            let reason = format!(
                "it is behind the syndic {}, whose master keeps its data",
                text::line(syndic)
            );
            return CacheEntry::Combined(Err(Absence::OutOfReach(reason)));
        }
        match &self.source {
            Source::Fetched { entries, otherwise } => {
                let absent = || CacheEntry::Combined(Err(otherwise.clone()));
                entries.get(id).cloned().unwrap_or_else(absent)
            }
            _ if id.contains('/') || &**id == ".." => CacheEntry::Combined(Err(Absence::Uncached)),
            Source::Combined(bank) => CacheEntry::Combined(bank.read(&format!("{id}/data.p"))),
            Source::Split {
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
        let folder = File::open(&path).map_err(|fault| absence(&path, &path, &fault));
        Self { path, folder }
    }

    fn read(&self, name: &str) -> Packed {
        let folder = self.folder.as_ref().map_err(Clone::clone)?;
        super::read_in(folder, name, MAX_ENTRY_BYTES)
            .map_err(|fault| absence(&self.path, &self.path.join(name), &fault))
    }

    fn environments(&self) -> HashMap<String, Vec<String>> {
        let mut environments = HashMap::<_, Vec<_>>::new();
        for name in super::names(&self.path).unwrap_or_default() {
            if let Some((id, env)) = name.strip_suffix(".p").and_then(|key| key.rsplit_once(':')) {
                environments
                    .entry(id.to_owned())
                    .or_default()
                    .push(env.to_owned());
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
                (Err(Absence::OutOfReach(reason.into())), Some(env.clone()))
            }
        }
    }
}

/// An upgraded master holds both layouts, and writes only the newer.
fn is_split(cachedir: &Path) -> bool {
    cachedir.join("grains").is_dir()
}

fn absence(bank: &Path, file: &Path, fault: &io::Error) -> Absence {
    match fault.kind() {
        ErrorKind::NotFound => Absence::Uncached,
        // Naming the folder gives the whole fleet one reason.
        ErrorKind::PermissionDenied => Absence::OutOfReach(format!(
            "you may not read the cache in {}; that takes sudo",
            bank.display()
        )),
        _ => Absence::Corrupt(format!("{}: {}", file.display(), plain(fault))),
    }
}

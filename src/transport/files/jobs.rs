//! The local job cache: one folder for each job, named by a digest of its jid.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::Digest;

use super::{JobList, in_parallel, names, read_in};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::{CachedJob, Load, Return};
use crate::engine::protocol::jid::Jid;
use crate::engine::results::history::Outcomes;
use crate::transport::error::plain;
use crate::transport::frames::MAX_EVENT_BYTES;
use crate::transport::settings::{self, Settings};
use crate::transport::{Error, ErrorKind};

const LOAD: &str = ".load.p";
const MAX_FILE_BYTES: u64 = MAX_EVENT_BYTES as u64;
/// How many of the syndics' latest forecasts tell who is behind them.
const SYNDIC_FORECASTS: usize = 200;
/// How many jobs are searched for a return, to learn whether this user may read one.
const SAMPLED_JOBS: usize = 200;

#[derive(Clone, Debug)]
pub struct JobCache {
    root: PathBuf,
    digest: fn(&str) -> String,
    keeps_returns: bool,
}

/// An open folder, with the names in it.
struct Folder {
    path: PathBuf,
    handle: File,
    names: Vec<String>,
}

impl JobCache {
    /// `None` where a returner keeps the jobs elsewhere.
    pub fn of(settings: &Settings) -> Result<Option<Self>, Error> {
        let returner = settings
            .text("ext_job_cache")
            .or(settings.text("master_job_cache"));
        if returner.is_some_and(|name| name != "local_cache") {
            return Ok(None);
        }
        let hash_type = settings
            .text("hash_type")
            .unwrap_or("sha256")
            .to_lowercase();
        let digest = match hash_type.as_str() {
            "blake2b" => hex::<blake2::Blake2b512>,
            "blake2s" => hex::<blake2::Blake2s256>,
            "sha3_224" => hex::<sha3::Sha3_224>,
            "sha3_256" => hex::<sha3::Sha3_256>,
            "sha3_384" => hex::<sha3::Sha3_384>,
            "sha3_512" => hex::<sha3::Sha3_512>,
            "md5" => hex::<md5::Md5>,
            "sha1" => hex::<sha1::Sha1>,
            "sha224" => hex::<sha2::Sha224>,
            "sha256" => hex::<sha2::Sha256>,
            "sha384" => hex::<sha2::Sha384>,
            "sha512" => hex::<sha2::Sha512>,
            other => return Err(settings::invalid("hash_type", &other.into(), "sha256")),
        };
        let (root, keeps_returns) = (
            settings.cachedir.join("jobs"),
            settings.flag("job_cache", true),
        );
        Ok(Some(Self {
            root,
            digest,
            keeps_returns,
        }))
    }

    /// Reads only each job's `jid` file; the folders' names and times do not give their order.
    pub fn list(&self) -> Result<JobList, Error> {
        let shelves = Folder::open(self.root.clone())?.map_or(Vec::new(), |root| root.names);
        let entries = in_parallel(&shelves, 16, |shelf| {
            match Folder::open(self.root.join(shelf)) {
                Ok(None) => Vec::new(),
                Ok(Some(shelf)) => shelf
                    .names
                    .iter()
                    .filter_map(|job| shelf.jid_of(job).transpose())
                    .collect(),
                Err(error) => vec![Err(error)],
            }
        });
        let (mut jids, mut damaged) = (Vec::new(), Vec::new());
        for entry in entries.into_iter().flatten() {
            match entry {
                Ok(jid) => jids.push(jid),
                Err(error) => damaged.push(damage(error)?),
            }
        }
        Ok(JobList::in_files(self.clone(), jids, damaged))
    }

    pub fn load(&self, jid: &Jid) -> Result<Option<Load>, Error> {
        self.folder(jid)?
            .map_or(Ok(None), |folder| folder.load(jid))
    }

    /// Adds to `load` the returns of the minions that are `wanted`.
    pub fn job(&self, load: Load, wanted: impl Fn(&str) -> bool) -> Result<CachedJob, Error> {
        self.require_returns()?;
        let mut job = CachedJob {
            load,
            returns: Vec::new(),
            damaged: Vec::new(),
        };
        let Some(folder) = self.folder(&job.load.jid)? else {
            return Ok(job);
        };
        let ids: Vec<_> = folder.minions().filter(|id| wanted(id)).collect();
        let read = in_parallel(&ids, 256, |id| folder.returned(&job.load.jid, id));
        for (id, found) in ids.into_iter().zip(read) {
            match found {
                Ok(found) => job.returns.extend(found),
                Err(error) => job.damaged.push((id, damage(error)?)),
            }
        }
        Ok(job)
    }

    /// Holds one value at a time on each core. `None` if the returns are not to be had.
    pub(super) fn outcomes(&self, jid: &Jid) -> Option<Outcomes> {
        let folder = self.folder(jid).ok()?.filter(|_| self.keeps_returns)?;
        let ids: Vec<_> = folder.minions().collect();
        let without_value = |found| Return {
            value: Arc::default(),
            ..found
        };
        let read = in_parallel(&ids, 256, |id| match folder.returned(jid, id) {
            Ok(found) => Some(found.map(without_value)),
            Err(error) => damage(error).ok().map(|_| None),
        });
        let mut outcomes = Outcomes::default();
        for found in read {
            if let Some(found) = found? {
                outcomes.add_return(&found);
            }
        }
        Some(outcomes)
    }

    /// Fails if the returns here are closed to this user, as far as a sample of them shows.
    pub fn require_readable(&self) -> Result<(), Error> {
        self.require_returns()?;
        Folder::open(self.root.clone())?;
        for job in self.job_paths().take(SAMPLED_JOBS) {
            let Some(folder) = Folder::open(job)? else {
                continue;
            };
            for id in folder.minions() {
                let path = folder.path.join(format!("{id}/return.p"));
                match File::open(&path) {
                    Ok(_) => return Ok(()),
                    Err(fault) if is_absent(&fault) => {}
                    Err(fault) => return Err(unreadable(&path, &fault)),
                }
            }
        }
        Ok(())
    }

    /// The minions that these syndics have lately expected for a job, each with its syndic.
    pub fn behind(&self, syndics: &[String]) -> BTreeMap<MinionId, MinionId> {
        let mut forecasts = Vec::new();
        for job in self.job_paths().take_while(|_| !syndics.is_empty()) {
            for syndic in syndics {
                let path = job.join(format!(".minions.{syndic}.p"));
                let written = path.metadata().and_then(|file| file.modified());
                forecasts.extend(written.map(|time| (Reverse(time), path, syndic)));
            }
        }
        forecasts.sort_unstable();
        let mut behind = BTreeMap::new();
        for (_, path, syndic) in forecasts.iter().take(SYNDIC_FORECASTS).rev() {
            let bytes = super::read(path, MAX_FILE_BYTES).unwrap_or_default();
            let syndic = MinionId::from(syndic.as_str());
            behind.extend(
                ids(&Value::from_msgpack(&bytes).unwrap_or_default())
                    .map(|id| (id, syndic.clone())),
            );
        }
        behind
    }

    fn require_returns(&self) -> Result<(), Error> {
        if self.keeps_returns {
            Ok(())
        } else {
            Err(Error::config(
                "the master keeps no returns, so they can be seen only as they come. Set `job_cache: True` to look at past jobs",
            ))
        }
    }

    fn job_paths(&self) -> impl Iterator<Item = PathBuf> {
        let within = |folder: PathBuf| {
            names(&folder)
                .unwrap_or_default()
                .into_iter()
                .map(move |name| folder.join(name))
        };
        within(self.root.clone()).flat_map(within)
    }

    fn folder(&self, jid: &Jid) -> Result<Option<Folder>, Error> {
        let digest = (self.digest)(jid.as_str());
        Folder::open(self.root.join(&digest[..2]).join(&digest[2..]))
    }
}

impl Folder {
    fn open(path: PathBuf) -> Result<Option<Self>, Error> {
        match names(&path).and_then(|names| Ok((names, File::open(&path)?))) {
            Ok((mut names, handle)) => {
                names.sort_unstable();
                Ok(Some(Self {
                    path,
                    handle,
                    names,
                }))
            }
            Err(fault) if is_absent(&fault) => Ok(None),
            Err(fault) => Err(unreadable(&path, &fault)),
        }
    }

    /// Of the job in the subfolder `job`. One that a minion began may have only its load.
    fn jid_of(&self, job: &str) -> Result<Option<Jid>, Error> {
        let named = read_in(&self.handle, &format!("{job}/jid"), MAX_FILE_BYTES).ok();
        if let Some(jid) = named.and_then(|bytes| str::from_utf8(&bytes).ok()?.trim().parse().ok())
        {
            return Ok(Some(jid));
        }
        let name = format!("{job}/{LOAD}");
        let jid_in = |load: Value| {
            let jid = load.text("jid").and_then(|jid| jid.parse().ok());
            jid.ok_or_else(|| {
                damaged(
                    &self.path.join(&name),
                    "it names no job id that saltscope can use",
                )
            })
        };
        self.value(&name)?.map(jid_in).transpose()
    }

    fn load(&self, jid: &Jid) -> Result<Option<Load>, Error> {
        let Some(stored) = self.value(LOAD)? else {
            return Ok(None);
        };
        if stored.as_map().is_none() {
            return Err(damaged(&self.path.join(LOAD), "it does not hold a job"));
        }
        let mut load = Load::read(jid.clone(), &stored);
        if !jid.looks_like_time() {
            let written = self
                .path
                .join(LOAD)
                .metadata()
                .and_then(|file| file.modified());
            let time = written
                .ok()
                .and_then(|time| jiff::Timestamp::try_from(time).ok());
            load.filed = time.map(Into::into);
        }
        let mut expected: BTreeSet<MinionId> = load.minions.into_iter().collect();
        // Each syndic adds a forecast of its own.
        for name in self
            .names
            .iter()
            .filter(|name| name.starts_with(".minions.") && name.ends_with(".p"))
        {
            expected.extend(ids(&self.value(name)?.unwrap_or_default()));
        }
        load.minions = expected.into_iter().collect();
        Ok(Some(load))
    }

    /// Those who may have returned.
    fn minions(&self) -> impl Iterator<Item = MinionId> {
        self.names
            .iter()
            .filter(|name| !name.starts_with('.'))
            .map(|id| id.as_str().into())
    }

    fn returned(&self, jid: &Jid, id: &MinionId) -> Result<Option<Return>, Error> {
        let stored = self.value(&format!("{id}/return.p"))?;
        Ok(stored.and_then(|stored| returned(jid, id.clone(), stored)))
    }

    fn value(&self, name: &str) -> Result<Option<Value>, Error> {
        match read_in(&self.handle, name, MAX_FILE_BYTES) {
            Ok(bytes) => Value::from_msgpack(&bytes)
                .map(Some)
                .map_err(|fault| damaged(&self.path.join(name), &fault.to_string())),
            Err(fault) if is_absent(&fault) => Ok(None),
            Err(fault) => Err(unreadable(&self.path.join(name), &fault)),
        }
    }
}

/// Some returners store the bare value.
pub fn returned(jid: &Jid, id: MinionId, mut stored: Value) -> Option<Return> {
    if stored.get("return").is_none() {
        stored = Value::map([("return", stored)]);
    }
    Return::take(jid.clone(), id, &mut stored)
}

fn ids(forecast: &Value) -> impl Iterator<Item = MinionId> {
    let ids = forecast.as_list().unwrap_or_default();
    ids.iter().filter_map(Value::as_str).map(Into::into)
}

/// Damage to one entry is reported and skipped. A lack of permission is true of them all.
fn damage(error: Error) -> Result<String, Error> {
    match error.kind() {
        ErrorKind::NotPermitted => Err(error),
        _ => Ok(error.to_string()),
    }
}

fn is_absent(fault: &io::Error) -> bool {
    matches!(
        fault.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

fn unreadable(path: &Path, fault: &io::Error) -> Error {
    match fault.kind() {
        io::ErrorKind::PermissionDenied => {
            Error::unreadable("the job cache", path, "cachedir", fault)
        }
        _ => damaged(path, &plain(fault)),
    }
}

fn damaged(path: &Path, fault: &str) -> Error {
    Error::config(format!("{} is damaged: {fault}", path.display()))
}

fn hex<D: Digest>(text: &str) -> String {
    D::digest(text)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

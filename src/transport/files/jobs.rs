//! The local job cache: one folder for each job, named by a digest of its jid.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::Digest;

use super::{JobList, in_parallel, names, read_in};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::outputters::Outputter;
use crate::engine::protocol::event::{CachedJob, Load, Return};
use crate::engine::protocol::jid::Jid;
use crate::engine::results::history::Outcomes;
use crate::transport::error::error_text;
use crate::transport::frames::MAX_EVENT_BYTES;
use crate::transport::settings::{self, Settings};
use crate::transport::{Error, ErrorKind};

pub(super) const LOAD: &str = ".load.p";
const MAX_FILE_BYTES: u64 = MAX_EVENT_BYTES as u64;
/// How many of the syndics' latest `.minions` files are read to find the minions behind them.
const MAX_SYNDIC_LISTS: usize = 200;
/// How many jobs are searched for a return, to learn whether this user may read one.
const SAMPLED_JOBS: usize = 200;

#[derive(Clone, Debug)]
pub struct JobCache {
    pub(super) root: PathBuf,
    digest: fn(&str) -> String,
    keeps_returns: bool,
}

/// An open folder, with the names in it.
pub(super) struct Folder {
    path: PathBuf,
    handle: File,
    pub names: Vec<String>,
}

impl JobCache {
    /// `None` where a returner keeps the jobs elsewhere.
    pub fn of(settings: &Settings) -> Result<Option<Self>, Error> {
        let external = settings.text("ext_job_cache");
        let returner = external.or(settings.text("master_job_cache"));
        if returner.is_some_and(|name| name != "local_cache") {
            return Ok(None);
        }
        let hash_type = settings.text("hash_type").unwrap_or("sha256");
        let digest = match hash_type.to_lowercase().as_str() {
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
        Ok(Some(Self {
            root: settings.cachedir.join("jobs"),
            digest,
            keeps_returns: settings.flag("job_cache", true),
        }))
    }

    /// Reads each job's `jid` file, because the folders' names and times do not give the order.
    pub fn list(&self) -> Result<JobList, Error> {
        let prefixes = Folder::open(self.root.clone())?.map_or(Vec::new(), |root| root.names);
        let entries = in_parallel(&prefixes, 16, |prefix| {
            match Folder::open(self.root.join(prefix)) {
                Ok(None) => Vec::new(),
                Ok(Some(prefix)) => {
                    let jid_of = |job: &String| prefix.jid_of(job).transpose();
                    prefix.names.iter().filter_map(jid_of).collect()
                }
                Err(error) => vec![Err(error)],
            }
        });
        let (mut jids, mut damaged) = (Vec::new(), Vec::new());
        for entry in entries.into_iter().flatten() {
            match entry {
                Ok(jid) => jids.push(jid),
                Err(error) => damaged.push(skippable(error)?),
            }
        }
        Ok(JobList::in_files(self.clone(), jids, damaged))
    }

    pub fn can_be_listed(&self) -> bool {
        self.keeps_returns && !super::is_denied(&self.root)
    }

    pub fn load(&self, jid: &Jid) -> Result<Option<Load>, Error> {
        self.folder(jid)?
            .map_or(Ok(None), |folder| folder.load(jid))
    }

    /// Reads the job's returns, for the minions for which `wanted` is true.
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
        let read = in_parallel(&ids, 256, |id| {
            let found = folder.returned(&job.load.jid, id)?;
            Ok(found.map(|found| Return {
                outputter: folder.outputter(id),
                ..found
            }))
        });
        for (id, found) in ids.into_iter().zip(read) {
            match found {
                Ok(found) => job.returns.extend(found),
                Err(error) => job.damaged.push((id, skippable(error)?)),
            }
        }
        Ok(job)
    }

    /// Keeps only one return value in memory per thread. `None` if the returns cannot be read.
    pub(super) fn outcomes(&self, jid: &Jid) -> Option<Outcomes> {
        self.require_returns().ok()?;
        let folder = self.folder(jid).ok()??;
        let ids: Vec<_> = folder.minions().collect();
        let without_value = |found| Return {
            value: Arc::default(),
            ..found
        };
        let read = in_parallel(&ids, 256, |id| match folder.returned(jid, id) {
            Ok(found) => Some(found.map(without_value)),
            Err(error) => skippable(error).ok().map(|_| None),
        });
        let mut outcomes = Outcomes::default();
        for found in read {
            if let Some(found) = found? {
                outcomes.add_return(&found);
            }
        }
        Some(outcomes)
    }

    /// Fails if this user may not read the returns, judging by a sample of the jobs.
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
                    Err(error) if is_absent(&error) => {}
                    Err(error) => return Err(unreadable(&path, &error)),
                }
            }
        }
        Ok(())
    }

    /// The minions that these syndics expected in recent jobs, each with its syndic.
    pub fn behind(&self, syndics: &[String]) -> BTreeMap<MinionId, MinionId> {
        let mut minion_lists = Vec::new();
        for job in self.job_paths().take_while(|_| !syndics.is_empty()) {
            for syndic in syndics {
                let path = job.join(format!(".minions.{syndic}.p"));
                minion_lists.extend(modified(&path).map(|time| (Reverse(time), path, syndic)));
            }
        }
        minion_lists.sort_unstable();
        let mut behind = BTreeMap::new();
        for (_, path, syndic) in minion_lists.iter().take(MAX_SYNDIC_LISTS).rev() {
            let bytes = super::read(path, MAX_FILE_BYTES).unwrap_or_default();
            let syndic = MinionId::from(syndic.as_str());
            let expected = Value::from_msgpack(&bytes).unwrap_or_default();
            behind.extend(ids(&expected).map(|id| (id, syndic.clone())));
        }
        behind
    }

    pub(super) fn require_returns(&self) -> Result<(), Error> {
        if self.keeps_returns {
            return Ok(());
        }
        Err(Error::config(
            "the master keeps no returns, so you can see them only as they arrive. Set `job_cache: True` to look at past jobs",
        ))
    }

    fn job_paths(&self) -> impl Iterator<Item = PathBuf> {
        let within = |folder: PathBuf| {
            let names = names(&folder).unwrap_or_default();
            names.into_iter().map(move |name| folder.join(name))
        };
        within(self.root.clone()).flat_map(within)
    }

    fn folder(&self, jid: &Jid) -> Result<Option<Folder>, Error> {
        let digest = (self.digest)(jid.as_str());
        Folder::open(self.root.join(&digest[..2]).join(&digest[2..]))
    }
}

impl Folder {
    pub fn open(path: PathBuf) -> Result<Option<Self>, Error> {
        match names(&path).and_then(|names| Ok((names, File::open(&path)?))) {
            Ok((mut names, handle)) => {
                names.sort_unstable();
                Ok(Some(Self {
                    path,
                    handle,
                    names,
                }))
            }
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(unreadable(&path, &error)),
        }
    }

    /// The jid of the job in the subfolder `job`. A job that a minion started may have no `jid` file.
    pub fn jid_of(&self, job: &str) -> Result<Option<Jid>, Error> {
        let named = read_in(&self.handle, &format!("{job}/jid"), MAX_FILE_BYTES).ok();
        if let Some(jid) = named.and_then(|bytes| str::from_utf8(&bytes).ok()?.trim().parse().ok())
        {
            return Ok(Some(jid));
        }
        let name = format!("{job}/{LOAD}");
        let jid_in = |load: Value| {
            let jid = load.text("jid").and_then(|jid| jid.parse().ok());
            let problem = "it names no job id that saltscope can use";
            jid.ok_or_else(|| damaged(&self.path.join(&name), problem))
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
            let written = modified(&self.path.join(LOAD));
            load.filed =
                written.and_then(|time| Some(jiff::Timestamp::try_from(time).ok()?.into()));
        }
        let mut expected: BTreeSet<MinionId> = load.minions.into_iter().collect();
        // Each syndic adds its own list of expected minions.
        for name in &self.names {
            if name.starts_with(".minions.") && name.ends_with(".p") {
                expected.extend(ids(&self.value(name)?.unwrap_or_default()));
            }
        }
        load.minions = expected.into_iter().collect();
        Ok(Some(load))
    }

    /// The minions that may have a return here.
    pub fn minions(&self) -> impl Iterator<Item = MinionId> {
        let visible = self.names.iter().filter(|name| !name.starts_with('.'));
        visible.map(|id| id.as_str().into())
    }

    fn returned(&self, jid: &Jid, id: &MinionId) -> Result<Option<Return>, Error> {
        let stored = self.value(&format!("{id}/return.p"))?;
        Ok(stored.and_then(|stored| returned(jid, id.clone(), stored)))
    }

    fn outputter(&self, id: &MinionId) -> Option<Outputter> {
        let name = self.value(&format!("{id}/out.p")).ok()??;
        name.as_str()?.parse().ok()
    }

    fn value(&self, name: &str) -> Result<Option<Value>, Error> {
        let value = self
            .bytes(name)?
            .map(|it| Value::from_msgpack(&it))
            .transpose();
        value.map_err(|error| damaged(&self.path.join(name), &error.to_string()))
    }

    pub fn bytes(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        match read_in(&self.handle, name, MAX_FILE_BYTES) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(unreadable(&self.path.join(name), &error)),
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

fn ids(minion_list: &Value) -> impl Iterator<Item = MinionId> {
    let ids = minion_list.as_list().unwrap_or_default();
    ids.iter().filter_map(Value::as_str).map(Into::into)
}

/// A damaged entry is reported and skipped. A permission error affects all entries, so it is fatal.
pub(super) fn skippable(error: Error) -> Result<String, Error> {
    match error.kind() {
        ErrorKind::NotPermitted => Err(error),
        _ => Ok(error.to_string()),
    }
}

fn modified(path: &Path) -> Option<std::time::SystemTime> {
    path.metadata().ok()?.modified().ok()
}

pub(super) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), NotFound | NotADirectory)
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> Error {
    match error.kind() {
        PermissionDenied => Error::unreadable("the job cache", path, "cachedir", error),
        _ => damaged(path, &error_text(error)),
    }
}

fn damaged(path: &Path, error: &str) -> Error {
    Error::config(format!("{} is damaged: {error}", path.display()))
}

fn hex<D: Digest>(text: &str) -> String {
    let digest = D::digest(text);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

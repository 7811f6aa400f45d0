//! The local job cache: one folder for each job, named by a digest of its jid.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use sha2::Digest;

use super::{in_parallel, names, read_in};
use crate::engine::MinionId;
use crate::engine::event::{CachedJob, Load, Return};
use crate::engine::jid::Jid;
use crate::engine::text;
use crate::engine::value::Value;
use crate::transport::Error;
use crate::transport::error::plain;
use crate::transport::frames::MAX_EVENT_BYTES;
use crate::transport::settings::{self, Settings};

const LOAD: &str = ".load.p";
const MAX_JID_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct JobCache {
    root: PathBuf,
    digest: fn(&str) -> String,
}

/// The jobs that the master remembered at one moment.
#[derive(Debug)]
pub struct JobList {
    jids: Vec<Jid>,
    damaged: Vec<String>,
    loads: Loads,
}

#[derive(Debug)]
enum Loads {
    Files(JobCache),
    Fetched(HashMap<Jid, Load>),
}

/// One job's folder, open.
struct Folder {
    path: PathBuf,
    handle: File,
    names: Vec<String>,
}

impl JobList {
    fn new(mut jids: Vec<Jid>, damaged: Vec<String>, loads: Loads) -> Self {
        jids.sort_unstable_by(|a, b| b.cmp(a));
        Self {
            jids,
            damaged,
            loads,
        }
    }

    pub(in crate::transport) fn fetched(loads: HashMap<Jid, Load>) -> Self {
        Self::new(
            loads.keys().cloned().collect(),
            Vec::new(),
            Loads::Fetched(loads),
        )
    }

    /// Newest first.
    pub fn jids(&self) -> &[Jid] {
        &self.jids
    }

    /// Entries that were left out, each with its file and the fault.
    pub fn damaged(&self) -> &[String] {
        &self.damaged
    }

    /// Whether a job's returns are files at hand, and not a runner call away.
    pub fn is_local(&self) -> bool {
        matches!(self.loads, Loads::Files(_))
    }

    /// `None` once the job has expired, and the fault if it is damaged. Blocks.
    pub fn load(&self, jid: &Jid) -> Result<Option<Load>, String> {
        match &self.loads {
            Loads::Fetched(loads) => Ok(loads.get(jid).cloned()),
            Loads::Files(cache) => match cache.folder(jid) {
                Ok(Some(folder)) => folder.load(jid),
                Ok(None) => Ok(None),
                Err(error) => Err(error),
            }
            .map_err(|error| error.to_string()),
        }
    }
}

impl JobCache {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let digest = match settings.text("hash_type").unwrap_or("sha256") {
            "md5" => hex::<md5::Md5>,
            "sha1" => hex::<sha1::Sha1>,
            "sha224" => hex::<sha2::Sha224>,
            "sha256" => hex::<sha2::Sha256>,
            "sha384" => hex::<sha2::Sha384>,
            "sha512" => hex::<sha2::Sha512>,
            other => return Err(settings::invalid("hash_type", &other.into(), "sha256")),
        };
        Ok(Self {
            root: settings.cachedir.join("jobs"),
            digest,
        })
    }

    /// Reads only each job's `jid` file; the folders' names and times do not give their order.
    pub fn list(&self) -> Result<JobList, Error> {
        let shelves = match names(&self.root) {
            Err(fault) if fault.kind() == ErrorKind::NotFound => Vec::new(),
            shelves => shelves.map_err(|fault| unreadable(&self.root, &fault))?,
        };
        let (mut jids, mut damaged) = (Vec::new(), Vec::new());
        let entries = in_parallel(&shelves, 16, |shelf| jids_in(&self.root.join(shelf)));
        for entry in entries.into_iter().flatten() {
            match entry {
                Ok(jid) => jids.push(jid),
                Err(error) if error.kind() == crate::transport::ErrorKind::NotPermitted => {
                    return Err(error);
                }
                Err(error) => damaged.push(error.to_string()),
            }
        }
        Ok(JobList::new(jids, damaged, Loads::Files(self.clone())))
    }

    pub fn job(&self, jid: &Jid) -> Result<Option<CachedJob>, Error> {
        self.job_without(jid, |_| false)
    }

    /// The job, less the returns of the minions that `known` picks.
    pub fn job_without(
        &self,
        jid: &Jid,
        known: impl Fn(&str) -> bool,
    ) -> Result<Option<CachedJob>, Error> {
        let Some(folder) = self.folder(jid)? else {
            return Ok(None);
        };
        let Some(load) = folder.load(jid)? else {
            return Ok(None);
        };
        let wanted = |name: &&String| !name.starts_with('.') && !known(name);
        let ids: Vec<MinionId> = folder
            .names
            .iter()
            .filter(wanted)
            .map(|id| id.as_str().into())
            .collect();
        let read = in_parallel(&ids, 256, |id| folder.value(&format!("{id}/return.p")));
        let mut job = CachedJob {
            load,
            returns: Vec::new(),
            damaged: Vec::new(),
        };
        for (id, stored) in ids.into_iter().zip(read) {
            match stored {
                Ok(stored) => job
                    .returns
                    .extend(stored.and_then(|stored| returned(jid, id, stored))),
                Err(error) if error.kind() == crate::transport::ErrorKind::NotPermitted => {
                    return Err(error);
                }
                Err(error) => job.damaged.push((id, error.to_string())),
            }
        }
        Ok(Some(job))
    }

    fn folder(&self, jid: &Jid) -> Result<Option<Folder>, Error> {
        let digest = (self.digest)(jid.as_str());
        let path = self.root.join(&digest[..2]).join(&digest[2..]);
        match File::open(&path).and_then(|handle| Ok((handle, names(&path)?))) {
            Ok((handle, mut names)) => {
                names.sort_unstable();
                Ok(Some(Folder {
                    path,
                    handle,
                    names,
                }))
            }
            Err(fault) if fault.kind() == ErrorKind::NotFound => Ok(None),
            Err(fault) => Err(unreadable(&path, &fault)),
        }
    }
}

impl Folder {
    fn load(&self, jid: &Jid) -> Result<Option<Load>, Error> {
        let Some(stored) = self.value(LOAD)? else {
            return Ok(None);
        };
        if stored.as_map().is_none() {
            return Err(damaged(&self.path.join(LOAD), "it does not hold a job"));
        }
        let mut load = Load::read(jid.clone(), &stored);
        let mut expected: BTreeSet<MinionId> = load.minions.into_iter().collect();
        // Each syndic adds a forecast of its own.
        for name in self
            .names
            .iter()
            .filter(|name| name.starts_with(".minions.") && name.ends_with(".p"))
        {
            let forecast = self.value(name)?.unwrap_or_default();
            let ids = forecast.as_list().unwrap_or_default();
            expected.extend(ids.iter().filter_map(Value::as_str).map(Into::into));
        }
        load.minions = expected.into_iter().collect();
        Ok(Some(load))
    }

    fn value(&self, name: &str) -> Result<Option<Value>, Error> {
        match read_in(&self.handle, name, MAX_EVENT_BYTES as u64) {
            Ok(bytes) => Value::from_msgpack(&bytes)
                .map(Some)
                .map_err(|fault| damaged(&self.path.join(name), &fault.to_string())),
            Err(fault) if is_absent(&fault) => Ok(None),
            Err(fault) => Err(unreadable(&self.path.join(name), &fault)),
        }
    }
}

/// Old releases stored the bare value.
pub(in crate::transport) fn returned(jid: &Jid, id: MinionId, mut stored: Value) -> Option<Return> {
    if stored.get("return").is_none() {
        stored = Value::map([("return", stored)]);
    }
    Return::take(jid.clone(), id, &mut stored)
}

fn jids_in(shelf: &Path) -> Vec<Result<Jid, Error>> {
    let (handle, jobs) = match File::open(shelf).and_then(|handle| Ok((handle, names(shelf)?))) {
        Ok(opened) => opened,
        Err(fault) if is_absent(&fault) => return Vec::new(),
        Err(fault) => return vec![Err(unreadable(shelf, &fault))],
    };
    let jid_of = |job: String| {
        let named = read_in(&handle, &format!("{job}/jid"), MAX_JID_BYTES).ok();
        let named = named.and_then(|bytes| str::from_utf8(&bytes).ok()?.trim().parse().ok());
        if let Some(jid) = named {
            return Some(Ok(jid));
        }
        // A job that a minion or a runner began may have only its load.
        let path = shelf.join(job).join(LOAD);
        match super::read(&path, MAX_EVENT_BYTES as u64) {
            Err(fault) if is_absent(&fault) => None,
            Err(fault) => Some(Err(unreadable(&path, &fault))),
            Ok(bytes) => {
                let load = Value::from_msgpack(&bytes).unwrap_or_default();
                let jid = load.text("jid").and_then(|jid| jid.parse().ok());
                Some(jid.ok_or_else(|| damaged(&path, "it names no job id")))
            }
        }
    };
    jobs.into_iter().filter_map(jid_of).collect()
}

fn is_absent(fault: &io::Error) -> bool {
    matches!(fault.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn unreadable(path: &Path, fault: &io::Error) -> Error {
    match fault.kind() {
        ErrorKind::PermissionDenied => Error::unreadable("the job cache", path, "cachedir", fault),
        _ => damaged(path, &plain(fault)),
    }
}

fn damaged(path: &Path, fault: &str) -> Error {
    Error::config(format!(
        "{} is damaged: {}",
        path.display(),
        text::line(fault)
    ))
}

fn hex<D: Digest>(text: &str) -> String {
    D::digest(text)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

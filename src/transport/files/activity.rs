//! Reads the job cache for who returned, and for highstates. It decodes only what it keeps.

use std::cmp::Reverse;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::jobs::{Folder, LOAD, is_absent, skippable, unreadable};
use super::{JobCache, MAX_THREADS, give_way, in_background, in_parallel, on_threads};
use crate::engine::MinionId;
use crate::engine::activity::Observed;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::fleet::packed::Node;
use crate::engine::protocol::event::Load;
use crate::transport::Error;

/// Files beside the minions' folders.
const NOT_MINIONS: [&str; 3] = ["jid", "endtime", "nocache"];

#[derive(Debug)]
pub struct JobFolder {
    path: PathBuf,
    /// When its latest return came.
    modified: Moment,
}

impl JobCache {
    /// The jobs that have had a return since then, newest first.
    pub fn changed_since(&self, since: Option<Moment>) -> Result<Vec<JobFolder>, Error> {
        self.require_returns()?;
        let prefixes = Folder::open(self.root.clone())?.map_or(Vec::new(), |root| root.names);
        let found = in_parallel(&prefixes, 16, |prefix| {
            let path = self.root.join(prefix);
            let list = || -> io::Result<Vec<_>> {
                let mut changed = Vec::new();
                for entry in path.read_dir()? {
                    give_way();
                    let entry = entry?;
                    let about = match entry.metadata() {
                        Err(error) if is_absent(&error) => continue,
                        about => about?,
                    };
                    let time = |seconds: i64| {
                        Moment(seconds.try_into().unwrap_or(0) * 1_000_000 + 999_999)
                    };
                    // A restored folder has an old time of modification, and a new time of change.
                    if Some(time(about.ctime())) >= since {
                        changed.push(JobFolder {
                            path: entry.path(),
                            modified: time(about.mtime()),
                        });
                    }
                }
                Ok(changed)
            };
            match list() {
                Err(error) if is_absent(&error) => Ok(Vec::new()),
                listed => listed.map_err(|error| unreadable(&path, &error)),
            }
        });
        let mut folders = Vec::new();
        for changed in found {
            folders.extend(changed?);
        }
        folders.sort_by_key(|it| Reverse(it.modified));
        Ok(folders)
    }
}

/// A job whose load is damaged is passed over, since nothing says that it was a highstate.
pub fn observe(
    folders: &[JobFolder],
    is_visible: impl Fn(&Load) -> bool + Sync,
) -> Result<Vec<Observed>, Error> {
    let observe = |it: &JobFolder| {
        give_way();
        it.observe(&is_visible)
            .or_else(|error| skippable(error).map(|_| None))
    };
    let read = in_background(|| on_threads(MAX_THREADS, folders, 16, observe));
    read.into_iter().filter_map(Result::transpose).collect()
}

impl JobFolder {
    fn observe(&self, is_visible: impl Fn(&Load) -> bool) -> Result<Option<Observed>, Error> {
        let Some(folder) = Folder::open(self.path.clone())? else {
            return Ok(None);
        };
        let bytes = folder.bytes(LOAD)?.unwrap_or_default();
        // The load of a job that a minion started is its whole return.
        let (mut fields, mut own_return) = (Vec::new(), None);
        for (key, value) in Node::new(&bytes).entries() {
            if key.is_text("return") {
                own_return = Some(value);
            } else {
                fields.push((key.to_value(), value.to_value()));
            }
        }
        let stored = Value::Map(fields);
        let jid = match stored.text("jid").and_then(|it| it.parse().ok()) {
            None => folder.jid_of(".")?,
            jid => jid,
        };
        let load = jid.map(|jid| Load::read(jid, &stored)).filter(is_visible);
        let Some(mut job) = load.and_then(|it| Observed::new(&it, self.modified)) else {
            return Ok(None);
        };
        let ids: Vec<_> = folder
            .minions()
            .filter(|id| !NOT_MINIONS.contains(&&**id))
            .collect();
        let answer = |id: &MinionId| match own_return {
            _ if !job.needs_values() => Ok(None),
            Some(value) if stored.text("id") == Some(id) => Ok(job.read(value)),
            _ => match folder.bytes(&format!("{id}/return.p")) {
                Ok(None) => Ok(None),
                Ok(Some(bytes)) => Ok(Node::new(&bytes)
                    .get("return")
                    .map_or_else(|| job.damaged(), |it| job.read(it))),
                Err(error) => skippable(error).map(|_| job.damaged()),
            },
        };
        let answers = in_parallel(&ids, 256, answer)
            .into_iter()
            .collect::<Result<Vec<_>, Error>>()?;
        job.answers = ids.into_iter().zip(answers).collect();
        Ok(Some(job))
    }
}

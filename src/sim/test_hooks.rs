//! Fault injection and a record of what happened. Only tests use these, so a release leaves them out.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::description::Description;
use super::minion::Job;
use crate::engine::MinionId;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::WireTarget;

/// A file in the configuration folder, with one line of JSON for each [`RecordEntry`].
pub const RECORD_FILE: &str = "record.jsonl";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum RecordEntry {
    /// The master received a publish request. It may not have sent the job on.
    Published {
        jid: Jid,
        fun: String,
        target: Option<WireTarget>,
        probe: bool,
    },
    Began {
        jid: Jid,
        id: MinionId,
        fun: String,
        probe: bool,
    },
    /// The job's process has ended, with or without a return.
    Ended { jid: Jid, id: MinionId },
    /// The number of readers of the bus changed.
    Subscribers { count: usize },
}

#[derive(Default)]
pub struct TestHooks {
    pub drops_subscribers: bool,
    pub swallows: Option<Swallow>,
    record: Option<File>,
    subscribers: usize,
}

/// Which part of the next publish is lost.
pub enum Swallow {
    Publish,
    Reply,
}

impl TestHooks {
    pub fn new(config_dir: &Path, fleet: &Description) -> io::Result<Self> {
        let create = || File::create(config_dir.join(RECORD_FILE));
        Ok(Self {
            record: fleet.record.then(create).transpose()?,
            ..Self::default()
        })
    }

    pub fn published(&mut self, job: &Job) -> io::Result<()> {
        self.record(&RecordEntry::Published {
            jid: job.load.jid.clone(),
            fun: job.load.call.fun.clone(),
            target: job.load.target.clone(),
            probe: job.is_probe(),
        })
    }

    pub fn began(&mut self, job: &Job, id: &MinionId) -> io::Result<()> {
        self.record(&RecordEntry::Began {
            jid: job.load.jid.clone(),
            id: id.clone(),
            fun: job.load.call.fun.clone(),
            probe: job.is_probe(),
        })
    }

    pub fn ended(&mut self, jid: &Jid, id: &MinionId) -> io::Result<()> {
        let (jid, id) = (jid.clone(), id.clone());
        self.record(&RecordEntry::Ended { jid, id })
    }

    pub fn count_subscribers(&mut self, count: usize) -> io::Result<()> {
        if std::mem::replace(&mut self.subscribers, count) == count {
            return Ok(());
        }
        self.record(&RecordEntry::Subscribers { count })
    }

    fn record(&mut self, entry: &RecordEntry) -> io::Result<()> {
        match &mut self.record {
            Some(file) => file.write_all((serde_json::to_string(entry)? + "\n").as_bytes()),
            None => Ok(()),
        }
    }
}

//! A rollout's journal: a private file of JSON lines, with a header and one entry for each step.
//! The process that runs the rollout holds a lock on it, which the OS releases when it exits.

mod erasure;

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{create_private_dir, files_with_extension};
use crate::engine::call::redact::Secrets;
use crate::engine::protocol::jid::Jid;
use crate::engine::rollout::{JournalEntry, Plan, Rollout};

/// Format 2 only adds to format 1, so one reader serves both.
const FORMAT: u32 = 2;
const EXTENSION: &str = "jsonl";
/// How long the journal of a rollout that has ended is kept.
const RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "neither your journals nor the job cache has a rollout {0}; `saltscope resume` without an id finds your unfinished ones"
    )]
    Missing(Jid),
    #[error("the rollout {0} was started on another master ({1}); resume it there")]
    OtherMaster(Jid, String),
    #[error(
        "another saltscope is running the rollout {0}; watch it there, or stop that saltscope first"
    )]
    Busy(Jid),
    #[error("cannot use the journal {}: {error}; check its permissions and the free space", path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error("cannot read the journal {}: {error}", path.display())]
    Unreadable { path: PathBuf, error: ParseError },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("its format is {0}, and this saltscope reads {FORMAT}; upgrade saltscope")]
    Newer(u32),
    // The parser's own message may quote the line, and so a secret.
    #[error(
        "line {0} is damaged, so it is unknown which minions ran the job; `saltscope jobs` lists what it sent"
    )]
    Damaged(usize),
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    master: String,
    user: String,
    plan: Plan,
}

/// What a journal holds.
#[derive(Debug)]
pub struct Recorded {
    pub master: String,
    pub user: String,
    pub rollout: Rollout,
    /// The length of the complete records, in bytes.
    length: usize,
}

impl Recorded {
    /// Ignores a last record that a crash truncated, because its step was never taken.
    pub fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        let mut lines = bytes
            .trim_ascii_end()
            .split_inclusive(|byte| *byte == b'\n')
            .zip(1..)
            .peekable();
        let (first, _) = lines.next().ok_or(ParseError::Damaged(1))?;
        if let Ok(Versioned { format }) = serde_json::from_slice(first)
            && format > FORMAT
        {
            return Err(ParseError::Newer(format));
        }
        let header: Header = serde_json::from_slice(first).map_err(|_| ParseError::Damaged(1))?;
        let (mut rollout, mut length) = (Rollout::new(header.plan), first.len());
        while let Some((line, number)) = lines.next() {
            match serde_json::from_slice(line) {
                Ok(entry) => rollout.apply(&entry),
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(error) if lines.peek().is_none() && !error.is_data() => break,
                Err(_) => return Err(ParseError::Damaged(number)),
            }
            length += line.len();
        }
        Ok(Self {
            master: header.master,
            user: header.user,
            rollout,
            length,
        })
    }
}

/// The folder of journals.
#[derive(Clone, Debug)]
pub struct Journals(PathBuf);

impl Journals {
    pub fn under(state_dir: &Path) -> Self {
        Self(state_dir.join("rollouts"))
    }

    /// Creates the folder. No other process can start a rollout until the result is dropped.
    pub fn lock(&self) -> Result<File, Error> {
        create_private_dir(&self.0).map_err(io_error(&self.0))?;
        let folder = File::open(&self.0).map_err(io_error(&self.0))?;
        folder.lock().map(|()| folder).map_err(io_error(&self.0))
    }

    pub fn create(&self, master: &str, user: &str, plan: &Plan) -> Result<Journal, Error> {
        let path = self.path(&plan.id);
        let failed = io_error(&path);
        create_private_dir(&self.0).map_err(failed)?;
        let mut options = OpenOptions::new();
        options.read(true).write(true).create_new(true).mode(0o600);
        let file = options.open(&path).map_err(failed)?;
        file.lock().map_err(failed)?;
        let mut journal = Journal {
            file,
            path: path.clone(),
            length: 0,
            buffer: Vec::new(),
            is_erased: false,
        };
        let header = Header {
            format: FORMAT,
            master: master.into(),
            user: user.into(),
            plan: plan.clone(),
        };
        let written = journal.push(&header).and_then(|()| journal.sync());
        match written.and_then(|()| File::open(&self.0)?.sync_all()) {
            Ok(()) => Ok(journal),
            Err(error) => {
                let _ = fs::remove_file(&path);
                Err(failed(error))
            }
        }
    }

    /// Writes a whole journal at once, in place of any that no process holds. One that was cut
    /// short would start its minions again.
    pub fn replace(
        &self,
        master: &str,
        user: &str,
        plan: &Plan,
        entries: &[JournalEntry],
    ) -> Result<(), Error> {
        let _held = match self.open(&plan.id) {
            Err(Error::Missing(_)) => None,
            opened => Some(opened?),
        };
        let header = Header {
            format: FORMAT,
            master: master.into(),
            user: user.into(),
            plan: plan.clone(),
        };
        let path = self.path(&plan.id);
        let write = || -> io::Result<()> {
            let mut lines = vec![serde_json::to_string(&header)?];
            for entry in entries {
                lines.push(serde_json::to_string(entry)?);
            }
            create_private_dir(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            writeln!(file, "{}", lines.join("\n"))?;
            file.as_file().sync_data()?;
            file.persist(&path)?;
            Ok(())
        };
        write().map_err(io_error(&path))
    }

    /// Opens and locks a journal, to continue its rollout.
    pub fn open(&self, id: &Jid) -> Result<(Journal, Recorded), Error> {
        let path = self.path(id);
        let mut file = self.file(id, OpenOptions::new().read(true).write(true))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Busy(id.clone())),
            Err(TryLockError::Error(error)) => return Err(Error::Io { path, error }),
        }
        let (recorded, bytes) = read(&mut file, &path)?;
        let mut journal = Journal {
            file,
            path,
            length: recorded.length as u64,
            buffer: Vec::new(),
            is_erased: recorded.rollout.plan().erased,
        };
        if !bytes[..recorded.length].ends_with(b"\n") {
            journal.buffer.push(b'\n');
        }
        Ok((journal, recorded))
    }

    pub fn read(&self, id: &Jid) -> Result<Recorded, Error> {
        let mut file = self.file(id, OpenOptions::new().read(true))?;
        Ok(read(&mut file, &self.path(id))?.0)
    }

    pub fn is_driven(&self, id: &Jid) -> bool {
        let file = File::open(self.path(id));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The oldest first.
    pub fn ids(&self) -> Vec<Jid> {
        let paths = files_with_extension(&self.0, EXTENSION);
        let id = |path: &PathBuf| path.file_stem()?.to_str()?.parse().ok();
        let mut ids: Vec<_> = paths.iter().filter_map(id).collect();
        ids.sort();
        ids
    }

    /// Deletes old journals, and erases any secrets that remain in finished ones.
    pub fn prune(&self, secrets: &Secrets) {
        for id in self.ids() {
            let Ok(Recorded { rollout, .. }) = self.read(&id) else {
                continue;
            };
            let modified = self.path(&id).metadata().and_then(|it| it.modified());
            let is_old = modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > RETENTION));
            if is_old && rollout.ended().is_some() {
                let _ = fs::remove_file(self.path(&id));
            } else if !rollout.can_resume()
                && rollout.plan().without_secrets(secrets).is_some()
                && let Ok((mut journal, recorded)) = self.open(&id)
            {
                let _ = journal.keep_secrets_if(
                    recorded.rollout.can_resume(),
                    recorded.rollout.plan(),
                    secrets,
                );
            }
        }
    }

    fn file(&self, id: &Jid, options: &OpenOptions) -> Result<File, Error> {
        let path = self.path(id);
        options.open(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::Missing(id.clone()),
            _ => Error::Io { path, error },
        })
    }

    fn path(&self, id: &Jid) -> PathBuf {
        self.0.join(format!("{id}.{EXTENSION}"))
    }
}

fn io_error(path: &Path) -> impl Fn(io::Error) -> Error + Copy {
    move |error| {
        let path = path.to_owned();
        Error::Io { path, error }
    }
}

fn read(file: &mut File, path: &Path) -> Result<(Recorded, Vec<u8>), Error> {
    let (mut bytes, path) = (Vec::new(), path.to_owned());
    file.read_to_end(&mut bytes).map_err(io_error(&path))?;
    let recorded = Recorded::parse(&bytes).map_err(|error| Error::Unreadable { path, error })?;
    Ok((recorded, bytes))
}

/// A journal that this process has locked for writing.
#[derive(Debug)]
pub struct Journal {
    file: File,
    path: PathBuf,
    /// Any bytes after this offset are left over from a failed write.
    length: u64,
    buffer: Vec<u8>,
    is_erased: bool,
}

impl Journal {
    /// Writes and syncs a step before it is taken. If this fails, the step must not be taken.
    pub fn commit(&mut self, entry: &JournalEntry) -> Result<(), Error> {
        let buffered = self.buffer.len();
        let written = self.push(entry).and_then(|()| self.sync());
        if written.is_err() {
            self.buffer.truncate(buffered);
        }
        written.map_err(io_error(&self.path))
    }

    /// Buffers an entry until the next write. A crash may lose it, but the master has the same facts.
    pub fn note(&mut self, entry: &JournalEntry) {
        // Writing to memory cannot fail.
        let _ = self.push(entry);
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.write(|_| Ok(())).map_err(io_error(&self.path))
    }

    fn push(&mut self, record: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.buffer, record)?;
        self.buffer.push(b'\n');
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.write(File::sync_data)
    }

    fn write(&mut self, then: fn(&File) -> io::Result<()>) -> io::Result<()> {
        self.file.set_len(self.length)?;
        let written = self.file.write_all_at(&self.buffer, self.length);
        written
            .and_then(|()| then(&self.file))
            .inspect_err(|_| drop(self.file.set_len(self.length)))?;
        self.length += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests;

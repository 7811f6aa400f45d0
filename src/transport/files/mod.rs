//! The master's folders: keys, minion data and jobs. Everything here blocks.

pub mod activity;
pub mod data;
mod jobs;
mod list;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use strum::VariantArray;

use super::Error;
use crate::engine::MinionId;
use crate::engine::keys::KeyState;
use crate::engine::protocol::master::Keys;

pub use data::MinionData;
pub use jobs::{JobCache, returned};
pub use list::{JobList, Outline};

/// Most of the master's files fit in a buffer of this size, so reading them needs no `stat`.
const TYPICAL_BYTES: usize = 8 << 10;

pub fn keys(pki_dir: &Path) -> Result<Keys, Error> {
    let list = |state: KeyState| -> Result<BTreeSet<MinionId>, Error> {
        let path = pki_dir.join(state.folder());
        let names = match names(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && pki_dir.is_dir() => Vec::new(),
            names => names.map_err(|error| {
                Error::unreadable("the minions' keys", &path, "pki_dir", &error)
            })?,
        };
        let visible = names.into_iter().filter(|name| !name.starts_with('.'));
        Ok(visible.map(Into::into).collect())
    };
    Ok(Keys {
        accepted: list(KeyState::Accepted)?,
        pending: list(KeyState::Pending)?,
        rejected: list(KeyState::Rejected)?,
        denied: list(KeyState::Denied)?,
        ..Keys::default()
    })
}

pub fn key_folders(pki_dir: &Path) -> impl Iterator<Item = PathBuf> {
    KeyState::VARIANTS
        .iter()
        .map(|it| pki_dir.join(it.folder()))
}

pub fn is_denied(folder: &Path) -> bool {
    fs::read_dir(folder).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// The keys of one of the cache's banks, or none if it cannot be listed.
pub fn bank(cachedir: &Path, name: &str) -> Vec<String> {
    let files = names(&cachedir.join(name)).unwrap_or_default();
    let keys = files.iter().filter_map(|file| file.strip_suffix(".p"));
    keys.map(Into::into).collect()
}

pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_all(File::open(path)?, limit)
}

/// Reads `path` relative to an open folder, so the kernel does not resolve the folder again.
fn read_in(folder: &File, path: &str, limit: u64) -> io::Result<Vec<u8>> {
    use nix::fcntl::{OFlag, openat};
    let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
    let file = openat(folder, path, flags, nix::sys::stat::Mode::empty())?;
    read_all(file.into(), limit)
}

fn read_all(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(TYPICAL_BYTES);
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let message = format!("over the limit of {} MiB", limit >> 20);
        return Err(io::Error::other(message));
    }
    Ok(bytes)
}

/// Skips names that are not UTF-8, which Salt never writes.
pub fn names(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.extend(entry?.file_name().into_string());
    }
    Ok(names)
}

/// Runs long work that nobody waits for by the millisecond, so that a key press goes first.
/// Linux gives each thread its own priority, and the threads that `work` starts inherit it.
pub fn in_background<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    const NICENESS: i32 = 10;
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            let _ = rustix::process::nice(NICENESS);
            work()
        });
        thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// Call it between the items of background work. Whatever the priorities, Linux may keep a woken
/// thread waiting for the next tick, and a key press passes through several threads.
fn give_way() {
    const EVERY: Duration = Duration::from_micros(500);
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() >= EVERY {
        std::thread::yield_now();
        LAST.set(Instant::now());
    }
}

const MAX_THREADS: usize = 8;

/// A parallel map that keeps the order. Each thread gets at least `min_chunk` items.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    min_chunk: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    on_threads(CORES.min(MAX_THREADS), items, min_chunk, work)
}

/// More threads than cores pay where the work waits for the disk.
fn on_threads<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    min_chunk: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let mut chunks = items.chunks(items.len().div_ceil(threads).max(min_chunk));
    let map_chunk = |chunk: &[T]| chunk.iter().map(&work).collect::<Vec<_>>();
    let own = chunks.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let others: Vec<_> = chunks
            .map(|chunk| scope.spawn(move || map_chunk(chunk)))
            .collect();
        let mut results = map_chunk(own);
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    })
}

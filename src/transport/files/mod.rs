//! The master's folders: keys, minion data and jobs. Everything here blocks.

mod data;
mod jobs;
mod list;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::Error;
use crate::engine::MinionId;
use crate::engine::protocol::master::Keys;

pub use data::MinionData;
pub use jobs::{JobCache, returned};
pub use list::{JobList, Outline};

/// Most of the master's files fit, and are then read without asking for their size.
const TYPICAL_BYTES: usize = 8 << 10;

/// Accepted, pending, rejected and denied.
pub const KEY_FOLDERS: [&str; 4] = [
    "minions",
    "minions_pre",
    "minions_rejected",
    "minions_denied",
];

pub fn keys(pki_dir: &Path) -> Result<Keys, Error> {
    let list = |folder: &str| -> Result<BTreeSet<MinionId>, Error> {
        let path = pki_dir.join(folder);
        match names(&path) {
            Ok(names) => Ok(names
                .into_iter()
                .filter(|name| !name.starts_with('.'))
                .map(Into::into)
                .collect()),
            Err(fault) if fault.kind() == io::ErrorKind::NotFound && pki_dir.is_dir() => {
                Ok(BTreeSet::new())
            }
            Err(fault) => Err(Error::unreadable(
                "the minions' keys",
                &path,
                "pki_dir",
                &fault,
            )),
        }
    };
    let [accepted, pending, rejected, denied] = KEY_FOLDERS.map(list);
    Ok(Keys {
        accepted: accepted?,
        pending: pending?,
        rejected: rejected?,
        denied: denied?,
        ..Keys::default()
    })
}

pub fn is_closed(folder: &Path) -> bool {
    fs::read_dir(folder).is_err_and(|fault| fault.kind() == io::ErrorKind::PermissionDenied)
}

/// The keys of one of the cache's banks, or none if it cannot be listed.
pub fn bank(cachedir: &Path, name: &str) -> Vec<String> {
    let files = names(&cachedir.join(name)).unwrap_or_default();
    files
        .iter()
        .filter_map(|file| file.strip_suffix(".p"))
        .map(Into::into)
        .collect()
}

pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_all(File::open(path)?, limit)
}

/// Reads `path` from an open folder, which spares the kernel the walk down to it.
fn read_in(folder: &File, path: &str, limit: u64) -> io::Result<Vec<u8>> {
    use nix::fcntl::{OFlag, openat};
    let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
    read_all(
        openat(folder, path, flags, nix::sys::stat::Mode::empty())?.into(),
        limit,
    )
}

fn read_all(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(TYPICAL_BYTES);
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!(
            "over the limit of {} MiB",
            limit >> 20
        )));
    }
    Ok(bytes)
}

/// A name that is not UTF-8 is none of Salt's.
pub fn names(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.extend(entry?.file_name().into_string());
    }
    Ok(names)
}

/// `work` applied to each item, in order, on every core where there are enough of them.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    least: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut shares = items.chunks(items.len().div_ceil(cores.min(8)).max(least));
    let of_share = |share: &[T]| share.iter().map(&work).collect::<Vec<_>>();
    let own = shares.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let others: Vec<_> = shares
            .map(|share| scope.spawn(move || of_share(share)))
            .collect();
        let mut results = of_share(own);
        for other in others {
            results.extend(
                other
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results
    })
}

//! What both tiers share: the simulated master, and ways to run the binary.
//!
//! Nothing that starts Salt belongs here. That is in `tests/salt/lab`, out of the quick tier's reach.

#![allow(dead_code, unused_imports, reason = "each tier uses only a part")]

mod binary;
pub mod fleet;
mod jobs;
mod process_group;
pub mod pty;
pub mod sim;
pub mod tops;
pub mod transport;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use binary::{Child, Home, Output, Saltscope};
pub use jobs::{outcome, rows, rows_without_causes, words};
pub use nix::sys::signal::Signal;
pub use process_group::ProcessGroup;

/// Long, because only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(180);

pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Every file below `folder`, which need not exist.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// Polls until `done`, and fails the test if that never comes.
#[track_caller]
pub fn wait_until(what: &str, done: impl FnMut() -> bool) {
    assert!(eventually(done), "gave up waiting until {what}");
}

fn eventually(mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > TIMEOUT {
            return false;
        }
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(50)),
        );
    }
    true
}

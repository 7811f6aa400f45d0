//! What the integration tests share: real and simulated masters, and ways to run the binary.

mod binary;
mod held;
mod lab;
pub mod pty;
pub mod sim;
mod swarm;
mod tether;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use binary::{Child, Home, Output, Saltscope};
pub use held::HeldJob;
pub use lab::{Lab, free_ports};
pub use nix::sys::signal::Signal;
pub use swarm::{Run, Swarm};
pub use tether::Tether;

/// Generous, since it only ever delays a failure.
const TIMEOUT: Duration = Duration::from_secs(180);

/// The Salt release under test.
pub fn release() -> String {
    std::env::var("SALTSCOPE_TEST_SALT").unwrap_or_else(|_| "3007.16".into())
}

/// The `bin` folder of that release, which is installed on first use.
pub fn salt_bin() -> &'static Path {
    static BIN: LazyLock<Output> =
        LazyLock::new(|| Output::of(Command::new(in_checkout("lab/install-salt")).arg(release())));
    Path::new(BIN.expect(0).stdout.trim())
}

/// A Python that can import that release.
pub fn python() -> PathBuf {
    salt_bin().join("python")
}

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

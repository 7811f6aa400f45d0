//! Every socket and file that touches Salt. Wire bytes go in, and the engine's types come out.

mod access;
mod api;
mod bus;
mod call;
mod error;
mod files;
pub mod frames;
mod gate;
mod local;
mod master;
mod options;
pub mod roots;
mod settings;
mod syndics;
mod tls;
mod wire;

pub use bus::{Bus, BusMessage};
pub use error::{Error, ErrorKind};
pub use files::{JobList, MinionData, Outline};
pub use local::{sudo_acl_limits, unix_user};
pub use master::{FileWatch, Master};
pub use options::{ApiRoute, DEFAULT_CONFIG_DIR, LocalRoute, Login, Options, Route};
pub use tls::Certificates;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: no panic can leave the data behind these locks half-changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

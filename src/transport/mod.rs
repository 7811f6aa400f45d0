//! Every socket and file that touches Salt. Wire bytes go in, and the engine's types come out.

mod bus;
mod channel;
mod error;
mod files;
pub mod frames;
mod local;
mod master;
mod options;
mod release;
mod settings;
mod wire;

pub use bus::{Bus, BusMessage};
pub use error::{Error, ErrorKind};
pub use files::{JobList, MinionData};
pub use master::Master;
pub use options::{DEFAULT_CONFIG_DIR, LocalRoute, Options, Route};

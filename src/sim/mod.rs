//! A simulated master and its minions, for the demo and for tests.
//!
//! It has a real master's folders and sockets, so the transport cannot tell it from one. Nothing
//! that it is asked to run is ever run.

mod acts;
mod description;
mod files;
mod folders;
mod jobs;
mod master;
mod minion;
mod modules;
mod script;
mod server;
mod states;
mod targets;

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

pub use description::{Description, Suggestion};
#[cfg(feature = "internals")]
pub use folders::{LedgerEntry, RECORD_FILE};
pub use script::{Act, Mode};

use crate::engine::protocol::master::Release;
use server::{Order, Server};

pub struct Simulator {
    config_dir: PathBuf,
    release: Release,
    suggestions: Vec<Suggestion>,
    // Fields drop in this order: closing the channel ends the thread, and then its folder can go.
    orders: UnboundedSender<Order>,
    _thread: Joined,
    _root: TempDir,
}

pub fn demo_fleet() -> io::Result<Description> {
    Description::parse(concat!(
        include_str!("../../demo/fleet.toml"),
        include_str!("../../demo/states.toml"),
        include_str!("../../demo/script.toml"),
    ))
}

impl Simulator {
    /// Returns once the folders are written and the sockets listen.
    pub fn start(fleet: Description) -> io::Result<Self> {
        let root = tempfile::Builder::new()
            .prefix("saltscope-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let (release, suggestions) = (fleet.release, fleet.suggestions.clone());
        let server = Server::new(root.path(), fleet)?;
        let config_dir = server.config_dir();
        let (orders, inbox) = unbounded_channel();
        let thread = thread::Builder::new()
            .name("simulator".into())
            .spawn(move || server.run(inbox))?;
        let simulator = Self {
            config_dir,
            release,
            suggestions,
            orders,
            _thread: Joined(Some(thread)),
            _root: root,
        };
        simulator.act(Act::Master(Mode::Up))?;
        Ok(simulator)
    }

    /// What `-c` takes.
    pub fn config_dir(&self) -> &Path {
        &self.config_dir
    }

    /// No installed Salt shows it, so the transport must be told.
    pub fn release(&self) -> Release {
        self.release
    }

    pub fn suggestions(&self) -> &[Suggestion] {
        &self.suggestions
    }

    /// Returns once it is done.
    pub fn act(&self, act: Act) -> io::Result<()> {
        let (done, outcome) = mpsc::channel();
        // Were the thread gone, `done` would be dropped here, which `recv` reports.
        drop(self.orders.send(Order { act, done }));
        let stopped = |_| io::Error::other("the simulated master has stopped");
        outcome.recv().map_err(stopped)?
    }
}

struct Joined(Option<JoinHandle<io::Result<()>>>);

impl Drop for Joined {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

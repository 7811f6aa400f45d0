//! A simulated master and its minions, for the demo and for tests.
//!
//! It has a real master's folders and sockets, so the transport cannot tell it from one. Nothing
//! that it is asked to run is ever run.

mod actions;
mod description;
mod files;
mod folders;
mod jobs;
mod keys;
mod master;
mod minion;
mod modules;
mod runners;
mod script;
mod server;
mod states;
mod targets;
#[cfg(feature = "internals")]
mod test_hooks;

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

pub use description::{Description, Suggestion};
pub use script::{Act, Mode};
#[cfg(feature = "internals")]
pub use test_hooks::{RECORD_FILE, RecordEntry};

use crate::engine::protocol::master::Release;
use server::{ControlRequest, Server};

pub struct Simulator {
    config_dir: PathBuf,
    release: Release,
    suggestions: Vec<Suggestion>,
    // Fields drop in this order: closing the channel ends the thread, and then its folder is deleted.
    control: UnboundedSender<ControlRequest>,
    _thread: JoinOnDrop,
    root: TempDir,
}

pub fn demo_fleet() -> io::Result<Description> {
    Description::parse(concat!(
        include_str!("../../demo/fleet.toml"),
        include_str!("../../demo/states.toml"),
        include_str!("../../demo/script.toml"),
        include_str!("../../demo/tree.toml"),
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
        let config_dir = server.master.folders.config_dir();
        let (control, receiver) = unbounded_channel();
        let thread = thread::Builder::new()
            .name("simulator".into())
            .spawn(move || server.run(receiver))?;
        let simulator = Self {
            config_dir,
            release,
            suggestions,
            control,
            _thread: JoinOnDrop(Some(thread)),
            root,
        };
        simulator.act(Act::Master(Mode::Up))?;
        Ok(simulator)
    }

    /// The folder to pass to `-c`.
    pub fn config_dir(&self) -> &Path {
        &self.config_dir
    }

    /// The state and pillar folders of a copy of the roots that has the description's edits.
    pub fn checkout(&self) -> [PathBuf; 2] {
        ["salt", "pillar"].map(|it| self.root.path().join(folders::CHECKOUT).join(it))
    }

    /// The transport cannot detect this release, because no Salt is installed for it.
    pub fn release(&self) -> Release {
        self.release
    }

    pub fn suggestions(&self) -> &[Suggestion] {
        &self.suggestions
    }

    /// Blocks until the simulator has performed the action.
    pub fn act(&self, act: Act) -> io::Result<()> {
        let (done, outcome) = mpsc::channel();
        // If the thread has ended, `done` is dropped here and `recv` reports that.
        drop(self.control.send(ControlRequest { act, done }));
        let stopped = |_| io::Error::other("the simulated master has stopped");
        outcome.recv().map_err(stopped)?
    }
}

struct JoinOnDrop(Option<JoinHandle<io::Result<()>>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

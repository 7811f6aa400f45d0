//! Using the transport directly, without the binary.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use saltscope::engine::protocol::jid::Jid;
use saltscope::engine::protocol::publish::{Call, Publish, Purpose, WireTarget};
use saltscope::transport::{Bus, BusMessage, Error, Master, Options};
use tempfile::TempDir;

/// A master's folders with no master behind them.
pub struct Folders(pub TempDir);

impl Folders {
    pub fn new() -> Self {
        let folders = Self(TempDir::with_prefix_in("master", "/tmp").unwrap());
        let root = folders.0.path().display();
        folders.write(
            "conf/master",
            format!("root_dir: {root}\npki_dir: pki\ncachedir: cache\nsock_dir: sock\n"),
        );
        folders.write("pki/minions/web1", "");
        folders
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        write(&self.path(name), content);
    }

    pub async fn open(&self) -> Result<Master, Error> {
        Master::open(Options::local(self.path("conf"))).await
    }
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub async fn next(bus: &mut Bus) -> BusMessage {
    let message = tokio::time::timeout(Duration::from_secs(180), bus.recv());
    message.await.expect("the bus stayed silent")
}

pub fn job(id: &str, fun: &str) -> Publish {
    Publish {
        jid: Jid::at(jiff::Timestamp::now().into()),
        target: WireTarget::list([&id.into()]),
        call: Call::new(fun, []),
        purpose: Purpose::Job,
    }
}

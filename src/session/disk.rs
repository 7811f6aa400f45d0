//! The one thread that writes our files. It works in order, so a read sees every earlier write.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc;

use tokio::sync::oneshot;

use crate::engine::protocol::jid::Jid;
use crate::store::Store;
use crate::store::journal::Journal;

#[derive(Clone)]
pub struct Disk(mpsc::Sender<Work>);

type Work = Box<dyn FnOnce(&mut Files) + Send>;

pub struct Files {
    pub store: Store,
    /// Those of the rollouts that this process drives. Holding one holds its lock.
    pub journals: HashMap<Jid, Journal>,
    /// The journals whose latest write failed.
    pub failing: HashSet<Jid>,
}

impl Disk {
    pub fn start(store: Store) -> Self {
        let (sender, queue) = mpsc::channel::<Work>();
        std::thread::spawn(move || {
            let mut files = Files {
                store,
                journals: HashMap::new(),
                failing: HashSet::new(),
            };
            for work in queue {
                work(&mut files);
            }
        });
        Self(sender)
    }

    pub fn queue(&self, work: impl FnOnce(&mut Files) + Send + 'static) {
        // The thread ends early only by a panic, which `run` passes on.
        let _ = self.0.send(Box::new(work));
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Files) -> T + Send + 'static,
    ) -> T {
        let (sender, result) = oneshot::channel();
        self.queue(|files| drop(sender.send(work(files))));
        result
            .await
            .unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)))
    }

    /// Blocks until all is written, and releases the journals.
    pub fn close(&self) {
        let (sender, closed) = mpsc::channel::<()>();
        self.queue(|files| {
            files.journals.clear();
            drop(sender);
        });
        let _ = closed.recv();
    }
}

//! Keeping a [`Fleet`] in step with the master's keys and cache, off the thread that draws.

use std::collections::{BTreeSet, HashSet};
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};

use crate::engine::MinionId;
use crate::engine::data::text::counted;
use crate::engine::fleet::{BATCH_SIZE, Batch, Fleet};
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::master::Keys;
use crate::transport::{FileWatch, Master, MinionData};

/// The least time between snapshots, each of which makes the console match again.
const MIN_INTERVAL: Duration = Duration::from_millis(150);
const FILE_CHECK_INTERVAL: Duration = Duration::from_secs(3);
const MAX_READERS: usize = 8;
const MAX_PROBLEMS: usize = 5;

pub struct Feed {
    requests: mpsc::UnboundedSender<Request>,
    updates: watch::Receiver<FleetUpdate>,
    reported: HashSet<String>,
    task: JoinHandle<()>,
}

#[derive(Clone, Debug, Default)]
pub struct FleetUpdate {
    pub fleet: Arc<Fleet>,
    pub keys: Arc<Keys>,
    /// Why the keys could not be listed. The fleet is then the last one that could.
    pub error: Option<MasterError>,
    /// Damaged cache entries, each reported once.
    pub problems: Vec<String>,
}

enum Request {
    Refresh(MinionId),
    Rescan,
    Reload,
}

impl Feed {
    /// The first update holds the ids alone, and later ones more and more of their data.
    pub fn start(master: Master) -> Self {
        let (requests, inbox) = mpsc::unbounded_channel();
        let (outbox, updates) = watch::channel(FleetUpdate::default());
        let loader = Loader {
            files: Some(master.watch_files()),
            master,
            outbox,
            unknown_ids: HashSet::new(),
        };
        Self {
            requests,
            updates,
            reported: HashSet::new(),
            task: tokio::spawn(loader.run(inbox)),
        }
    }

    /// Reads one minion's data again.
    pub fn refresh(&self, id: &MinionId) {
        self.request(Request::Refresh(id.clone()));
    }

    /// Lists the keys again, and reads the data of new minions.
    pub fn rescan(&self) {
        self.request(Request::Rescan);
    }

    /// Reads everything again, for when events may have been missed.
    pub fn reload(&self) {
        self.request(Request::Reload);
    }

    /// The newest state, once it differs from the last one taken. Cancelling it loses nothing.
    pub async fn next(&mut self) -> FleetUpdate {
        if self.updates.changed().await.is_err() {
            return std::future::pending().await;
        }
        let mut update = self.updates.borrow_and_update().clone();
        (update.problems).retain(|problem| self.reported.insert(problem.clone()));
        update
    }

    fn request(&self, request: Request) {
        // The task ends only when the feed is dropped.
        let _ = self.requests.send(request);
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Loader {
    files: Option<FileWatch>,
    master: Master,
    outbox: watch::Sender<FleetUpdate>,
    /// Ids that refreshed their data without a key that we know of, and so caused a rescan.
    unknown_ids: HashSet<MinionId>,
}

impl Loader {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Request>) {
        let mut requests = vec![Request::Reload];
        let mut next_check = Instant::now() + FILE_CHECK_INTERVAL;
        loop {
            if !requests.is_empty() {
                self.serve(std::mem::take(&mut requests)).await;
                sleep(MIN_INTERVAL).await;
            }
            let received = timeout_at(next_check, inbox.recv_many(&mut requests, usize::MAX)).await;
            if received == Ok(0) {
                return;
            }
            if Instant::now() >= next_check {
                requests.extend(self.look_at_files().await);
                next_check = Instant::now() + FILE_CHECK_INTERVAL;
            }
        }
    }

    /// Finds what has changed with no event.
    async fn look_at_files(&mut self) -> Vec<Request> {
        let (Some(mut files), fleet) = (self.files.take(), self.fleet()) else {
            return Vec::new();
        };
        let look = move || {
            let changed = files.changed_minions(&fleet).into_iter();
            let mut requests: Vec<_> = changed.map(Request::Refresh).collect();
            requests.extend(files.keys_may_have_changed().then_some(Request::Rescan));
            (Some(files), requests)
        };
        let requests;
        (self.files, requests) = tokio::task::spawn_blocking(look).await.unwrap_or_default();
        requests
    }

    async fn serve(&mut self, requests: Vec<Request>) {
        let (mut stale, mut rescan, mut reload) = (BTreeSet::new(), false, false);
        for request in requests {
            match request {
                Request::Refresh(id) if self.fleet().find(&id).is_some() => drop(stale.insert(id)),
                Request::Refresh(id) => rescan |= self.unknown_ids.insert(id),
                Request::Rescan => rescan = true,
                Request::Reload => reload = true,
            }
        }
        if rescan || reload {
            self.list_keys().await;
        }
        let fleet = self.fleet();
        let stale = fleet.set_of(stale);
        let wanted = fleet
            .minions()
            .filter(|&it| reload || stale.contains(it) || !fleet.is_loaded(it));
        let ids: Vec<_> = wanted.map(|minion| fleet.id(minion).clone()).collect();
        if !ids.is_empty() {
            self.load(ids).await;
        }
    }

    async fn list_keys(&self) {
        let keys = match self.master.keys().await {
            Ok(keys) => keys,
            Err(error) => return self.outbox.send_modify(|state| state.error = Some(error)),
        };
        let mut fleet = self.fleet();
        if !fleet.ids().iter().eq(&keys.accepted) {
            fleet = fleet.with_ids(keys.accepted.iter().cloned()).into();
        }
        self.outbox.send_modify(|state| {
            (state.fleet, state.keys, state.error) = (fleet, keys.into(), None);
        });
    }

    async fn load(&self, ids: Vec<MinionId>) {
        let data = self.master.minion_data(ids.clone()).await;
        let mut batches = read_in_parallel(data, ids);
        let (mut ready, mut due) = (Vec::new(), Instant::now() + MIN_INTERVAL);
        while let Some(batch) = batches.recv().await {
            ready.push(batch);
            if Instant::now() >= due {
                self.publish(std::mem::take(&mut ready));
                due = Instant::now() + MIN_INTERVAL;
            }
        }
        if !ready.is_empty() {
            self.publish(ready);
        }
    }

    fn publish(&self, batches: Vec<Batch>) {
        let fleet = self.fleet().with_data(batches);
        let mut problems = if fleet.loading() == 0 {
            fleet.problems()
        } else {
            Vec::new()
        };
        if problems.len() > MAX_PROBLEMS + 1 {
            let more = counted(problems.drain(MAX_PROBLEMS..).count(), "more damaged file");
            problems.push(format!("the master's cache has {more}"));
        }
        self.outbox
            .send_modify(|state| (state.fleet, state.problems) = (fleet.into(), problems));
    }

    fn fleet(&self) -> Arc<Fleet> {
        self.outbox.borrow().fleet.clone()
    }
}

/// The readers stop early if the receiver is dropped. As plain threads they never delay an exit.
fn read_in_parallel(data: MinionData, ids: Vec<MinionId>) -> mpsc::UnboundedReceiver<Batch> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let readers = cores.min(MAX_READERS).min(ids.len().div_ceil(BATCH_SIZE));
    let shared = Arc::new((data, ids, AtomicUsize::new(0)));
    for _ in 0..readers {
        let (shared, sender) = (shared.clone(), sender.clone());
        std::thread::spawn(move || {
            let (data, ids, next) = &*shared;
            while let Some(ids) = ids
                .chunks(BATCH_SIZE)
                .nth(next.fetch_add(1, Ordering::Relaxed))
            {
                let batch = Batch::new(ids.iter().map(|id| (id.clone(), data.read(id))));
                if sender.send(batch).is_err() {
                    break;
                }
            }
        });
    }
    receiver
}

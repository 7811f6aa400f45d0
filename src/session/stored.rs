//! What is kept between runs: `last`, outcomes, saved targets, typing history, and when each
//! minion was last heard. A failed write is reported, and stops nothing.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Command, Error, Handle, Session, functions, now};
use crate::engine::call::redact;
use crate::engine::fleet::reach::Reaches;
use crate::engine::job::Delivery;
use crate::engine::protocol::jid::Jid;
use crate::engine::state::{Changes, LastJob, MasterState, Request};
use crate::engine::target::Target;
use crate::store::{self, Store};

const SAVE_HEARD_EVERY: Duration = Duration::from_secs(300);
const TYPED_TARGETS: &str = "typed-targets";
const TYPED_JOBS: &str = "typed-jobs";
const MAX_HISTORY: usize = 200;
/// A longer target is a pasted list, which nobody recalls from the history.
const MAX_REMEMBERED_TARGET: usize = 4096;

/// Saves a target for `saved@NAME`, or forgets it if there is no target.
pub struct SaveTarget {
    pub name: String,
    pub target: Option<Target>,
}

impl Command for SaveTarget {
    type Output = Result<(), Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let saved = session.disk.run(|files| {
            files.store.change_saved_targets(|saved| match self.target {
                Some(target) => _ = saved.insert(self.name, target),
                None => _ = saved.remove(&self.name),
            })
        });
        let saved = saved.await?;
        session.with(|session| session.state.saved = saved).await;
        Ok(())
    }
}

/// Adds to the typing history, without secrets.
pub enum Remember {
    Target(Target),
    Job(String),
}

impl Command for Remember {
    type Output = ();

    async fn run(self, session: Handle) {
        match self {
            Self::Target(target) => {
                let text = &target.text;
                if text.len() <= MAX_REMEMBERED_TARGET && redact::target(text) == *text {
                    session
                        .remember(TYPED_TARGETS, target, |state| &mut state.typed_targets)
                        .await;
                }
            }
            Self::Job(line) => {
                let line = session
                    .with(move |it| it.state.secrets.typed_line(&line))
                    .await;
                session
                    .remember(TYPED_JOBS, line, |state| &mut state.typed_jobs)
                    .await;
            }
        }
    }
}

/// Makes `last` mean no job for other saltscopes, until this one has sent its own.
pub struct InvalidateLastJob;

impl Command for InvalidateLastJob {
    type Output = ();

    async fn run(self, session: Handle) {
        // This process keeps its own `last`, because the new job's target may name it.
        session.write(Store::invalidate_last_job);
        session.disk.run(|_| ()).await;
    }
}

/// Waits until all is written, so that any failure is among the session's problems.
pub struct Flush;

impl Command for Flush {
    type Output = ();

    async fn run(self, session: Handle) {
        // The session turns its latest changes into writes before it wakes a waiter.
        session.until(|_| true).await;
        session.disk.run(|_| ()).await;
        session.until(|_| true).await;
    }
}

impl Handle {
    pub(super) async fn invalidate_last_job(&self) {
        self.write(Store::invalidate_last_job);
        self.read_last_job().await;
    }

    pub(super) async fn read_last_job(&self) {
        let handle = self.clone();
        // Sent from the disk thread, so that it cannot overtake a newer value.
        self.disk
            .run(move |files| {
                if let Ok(last) = files.store.last_job() {
                    handle.send(|session| session.state.last_job = last);
                }
            })
            .await;
    }

    async fn remember<T>(&self, name: &str, entry: T, history: fn(&mut MasterState) -> &mut Vec<T>)
    where
        T: Serialize + DeserializeOwned + PartialEq + Send + 'static,
    {
        let document = self.store.of_person(name);
        let put_first = |entries: &mut Vec<T>| {
            entries.retain(|earlier| *earlier != entry);
            entries.insert(0, entry);
            entries.truncate(MAX_HISTORY);
        };
        let entries = self.disk.run(move |_| document.update(put_first)).await;
        self.with(move |session| match entries {
            Ok(entries) => *history(&mut session.state) = entries,
            Err(error) => session.state.report(error.to_string()),
        })
        .await;
    }

    /// Queues a write, without waiting for it.
    pub(super) fn write(
        &self,
        write: impl FnOnce(&Store) -> Result<(), store::Error> + Send + 'static,
    ) {
        let handle = self.clone();
        self.disk.queue(move |files| {
            if let Err(error) = write(&files.store) {
                handle.report(error.to_string());
            }
        });
    }
}

impl Session {
    pub(super) fn read_stored(&mut self) {
        let store = self.handle.store.clone();
        self.state.reach = Reaches::from_last_seen(self.or_report(store.last_heard()));
        self.state.last_job = self.or_report(store.last_job());
        self.state.saved = self.or_report(store.saved_targets());
        self.set_catalog(functions::remembered(&store));
        if self.options.for_console {
            let targets = self.or_report(store.of_person(TYPED_TARGETS).read());
            let jobs = self.or_report(store.of_person(TYPED_JOBS).read());
            self.state.typed_targets = targets.unwrap_or_default();
            self.state.typed_jobs = jobs.unwrap_or_default();
        }
    }

    /// Makes `jid` what `last` means for this person.
    pub(super) fn set_last_job(&mut self, jid: Jid) {
        self.state.last_job = LastJob::Sent(jid.clone());
        let handle = self.handle();
        self.handle.write(Store::invalidate_last_job);
        self.handle.write(move |store| {
            let saved = store.save_last_job(&jid);
            // A read that was queued before this write has put the old value back.
            handle.send(|session| session.state.last_job = LastJob::Sent(jid));
            saved
        });
    }

    pub(super) fn store_changes(&mut self, changes: &Changes) {
        for jid in Vec::from_iter(changes.jobs.intersection(&self.launched).cloned()) {
            let Some(job) = self.state.jobs.get(&jid) else {
                continue;
            };
            if matches!(job.delivery(), Delivery::Sending | Delivery::Refused(_)) {
                continue;
            }
            let is_settled = job.is_settled();
            if let Some(jid) = self.next_last_job.take_if(|newest| *newest == jid) {
                self.set_last_job(jid);
            }
            if is_settled {
                self.save_outcome(jid);
            }
        }
        if now().since(self.heard_saved_at) >= SAVE_HEARD_EVERY {
            self.save_heard();
        }
    }

    /// A later return needs no update: the job cache has it, and overrides the outcome.
    fn save_outcome(&mut self, jid: Jid) {
        self.launched.remove(&jid);
        if let Some(job) = self.state.jobs.get(&jid)
            && job.published_jid().is_some()
        {
            let record = job.record();
            self.handle
                .write(move |store| store.save_outcome(&jid, &record));
        }
    }

    fn save_heard(&mut self) {
        self.heard_saved_at = now();
        if self.state.reach.version() > 0 {
            let reach = self.state.reach.clone();
            self.handle
                .write(move |store| store.save_last_heard(&reach));
        }
    }

    fn or_report<T: Default>(&mut self, result: Result<T, store::Error>) -> T {
        result.unwrap_or_else(|error| {
            self.problems.push(error.to_string());
            T::default()
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for jid in self.launched.clone() {
            self.save_outcome(jid);
        }
        self.save_heard();
        // A pause or an abort that is still queued must reach its journal.
        self.start_nothing_more();
        while let Ok(message) = self.inbox.try_recv() {
            message(self);
        }
        for request in self.state.take_requests() {
            if let Request::WriteJournal(write) = request {
                self.write_journal(write);
            }
        }
        self.handle.disk.close();
    }
}

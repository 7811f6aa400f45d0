//! How a command reaches the session from its task.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::disk::Disk;
use super::top::Workspace;
use super::{Session, now};
use crate::engine::MinionId;
use crate::engine::probing::pending_call::Answers;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::master::ConnectionStatus;
use crate::engine::protocol::publish::{Call, PublishError};
use crate::engine::state::MasterState;
use crate::store::Store;
use crate::transport::Master;

/// Opaque outside the session: a front end can only pass it to a command.
#[derive(Clone)]
pub struct Handle {
    pub(super) master: Master,
    /// For reading. Writes go through `disk`.
    pub(super) store: Store,
    pub(super) disk: Disk,
    pub(super) top: Arc<Workspace>,
    inbox: UnboundedSender<Message>,
}

pub(super) type Message = Box<dyn FnOnce(&mut Session) + Send>;

pub(super) struct Waiter {
    is_ready: Box<dyn Fn(&MasterState) -> bool + Send>,
    wake: oneshot::Sender<()>,
}

impl Handle {
    pub(super) fn new(
        master: Master,
        store: Store,
        top: Workspace,
        inbox: UnboundedSender<Message>,
    ) -> Self {
        Self {
            top: top.into(),
            master,
            disk: Disk::start(store.clone()),
            store,
            inbox,
        }
    }

    /// Runs `work` on the session, in the order of sending. Slow work delays key presses.
    pub(super) fn send(&self, work: impl FnOnce(&mut Session) + Send + 'static) {
        // A session that has ended needs no more updates.
        let _ = self.inbox.send(Box::new(work));
    }

    pub(super) fn report(&self, problem: String) {
        self.send(|session| session.state.report(problem));
    }

    /// As [`Handle::send`], and returns the result.
    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session) -> T + Send + 'static,
    ) -> T {
        self.request(|session, reply| drop(reply.send(work(session))))
            .await
    }

    /// As [`Handle::send`], and waits for the reply. If the session ends first, it waits for ever.
    pub(super) async fn request<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Session, oneshot::Sender<T>) + Send + 'static,
    ) -> T {
        let (reply, answer) = oneshot::channel();
        self.send(|session| work(session, reply));
        match answer.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }

    pub(super) async fn until(&self, is_ready: impl Fn(&MasterState) -> bool + Send + 'static) {
        let is_ready = Box::new(is_ready);
        self.request(|session, wake| session.waiters.push(Waiter { is_ready, wake }))
            .await;
    }

    /// Waits until the bus has connected, or has failed to.
    pub(super) async fn connected(&self) -> Result<(), MasterError> {
        self.until(|state| *state.connection_status() != ConnectionStatus::Connecting)
            .await;
        self.with(|session| session.bus_error.clone().map_or(Ok(()), Err))
            .await
    }

    /// Waits for the keys. If they were listed before, a later failure is not an error.
    pub(super) async fn listed(&self) -> Result<(), MasterError> {
        self.until(|state| state.listing.is_some()).await;
        self.with(|session| match &session.state.listing {
            Some(Err(error)) if session.state.fleet.is_empty() => Err(error.clone()),
            _ => Ok(()),
        })
        .await
    }

    /// Waits for the keys and all the cached data.
    pub(super) async fn loaded(&self) -> Result<(), MasterError> {
        self.until(MasterState::is_loaded).await;
        self.listed().await
    }

    /// Publishes `call` once, to exactly these minions, and collects their answers. Unless it is a
    /// probe, the operator must have asked for it. `wait` gives a slow function more time.
    pub(super) async fn ask(
        &self,
        minions: impl IntoIterator<Item = MinionId>,
        call: Call,
        wait: Option<Duration>,
    ) -> Result<Answers, PublishError> {
        let minions = BTreeSet::from_iter(minions);
        if minions.is_empty() {
            return Ok(Answers::default());
        }
        self.request(move |session, reply| {
            let jid = session.state.ask(minions, call, wait, now());
            session.calls.insert(jid, reply);
        })
        .await
    }
}

impl Session {
    pub(super) fn wake_waiters(&mut self) {
        let is_ready = |waiter: &mut Waiter| (waiter.is_ready)(&self.state);
        for waiter in self.waiters.extract_if(.., is_ready) {
            // Its command may have been cancelled.
            let _ = waiter.wake.send(());
        }
    }
}

/// Runs slow work on a worker thread.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| error.try_into_panic())
    {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}

//! The application layer: every workflow, once, for the console and the plain commands.
//!
//! A front end runs a [`Command`] and shows the [`MasterState`], which it cannot change. The
//! [`Session`] owns that state, feeds it from the bus, and performs what it requests. Start with
//! [`job`] to follow one job.

pub mod activity;
mod clock;
mod disk;
mod error;
pub mod fleet;
pub mod functions;
pub mod grains;
mod handle;
pub mod history;
pub mod job;
pub mod keys;
pub mod printing;
mod requests;
pub mod rollout;
pub mod runner;
pub mod stored;
pub mod target;
pub mod top;

use std::collections::{BTreeSet, HashMap};
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

pub use clock::{now, until};
pub use error::Error;
pub use handle::Handle;

use crate::engine::data::time::Moment;
use crate::engine::probing::pending_call::Answers;
use crate::engine::probing::roll_call::RollCall;
use crate::engine::probing::timeouts::Timeouts;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::PublishError;
use crate::engine::state::MasterState;
use crate::store::Store;
use crate::transport::roots::Checkout;
use crate::transport::{Bus, BusMessage, Master};
use fleet::{Feed, FleetUpdate};

/// Events are read for at most this long at a time, so that a flood does not delay key presses.
const MAX_READ_TIME: Duration = Duration::from_millis(3);

/// One step of a workflow. It runs as a task, and reaches the session through its [`Handle`].
pub trait Command: Send + 'static {
    type Output: Send + 'static;

    fn run(self, session: Handle) -> impl Future<Output = Self::Output> + Send;
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The silence after which a minion is unreachable, in place of the master's setting.
    pub timeout: Option<Duration>,
    /// In place of the master's `timeout`, to which `gather_job_timeout` is added.
    pub salt_timeout: Option<Duration>,
    /// Ping the whole fleet only when the operator asks for it.
    pub no_ping: bool,
    /// Also keep what only the console shows: other users' jobs, events, and typing history.
    pub for_console: bool,
    /// Folders to read in place of the master's roots.
    pub checkout: Checkout,
}

/// Makes progress only while [`Session::next`] or [`Session::run`] is awaited.
pub struct Session {
    state: MasterState,
    options: Options,
    handle: Handle,
    inbox: UnboundedReceiver<handle::Message>,
    bus: Bus,
    bus_error: Option<MasterError>,
    has_backlog: bool,
    feed: Feed,
    /// `None` until something needs the minions' activity.
    activity: Option<activity::Inbox>,
    has_pinged: bool,
    problems: Vec<String>,

    /// Tasks that wait for a state, for answers to a call, or for a roll call.
    waiters: Vec<handle::Waiter>,
    calls: HashMap<Jid, oneshot::Sender<Result<Answers, PublishError>>>,
    roll_calls: HashMap<Jid, oneshot::Sender<RollCall>>,
    /// By rollout: the task that finds out whether its last wave was sent.
    traces: HashMap<Jid, AbortHandle>,
    /// By rollout: the task that keeps other accounts informed.
    sharers: HashMap<Jid, rollout::Sharer>,

    /// Our jobs whose outcome has not been stored yet.
    launched: BTreeSet<Jid>,
    /// Our newest job, until the master accepts it and it becomes `last`.
    next_last_job: Option<Jid>,
    heard_saved_at: Moment,
}

impl Session {
    /// Subscribes to the bus and starts reading the fleet, without waiting for either.
    pub fn start(master: Master, store: Store, options: Options) -> Self {
        let mut state = MasterState::new(master.info().clone());
        (state.keeps_all_jobs, state.shows_progress) = (options.for_console, options.for_console);
        state.timeouts = match options.timeout {
            Some(silence) => Timeouts::explicit(&state.master, silence),
            None => Timeouts::like_salt(&state.master, options.salt_timeout),
        };
        let (sender, inbox) = mpsc::unbounded_channel();
        let top = top::Workspace::new(master.layout().with_checkout(&options.checkout));
        let mut session = Self {
            state,
            options,
            inbox,
            bus: master.subscribe(),
            bus_error: None,
            has_backlog: false,
            feed: Feed::start(master.clone()),
            activity: None,
            has_pinged: false,
            problems: master.warnings().to_vec(),
            handle: Handle::new(master, store, top, sender),
            waiters: Vec::new(),
            calls: HashMap::new(),
            roll_calls: HashMap::new(),
            traces: HashMap::new(),
            sharers: HashMap::new(),
            launched: BTreeSet::new(),
            next_last_job: None,
            heard_saved_at: now(),
        };
        session.read_stored();
        session
    }

    pub fn state(&self) -> &MasterState {
        &self.state
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Warnings for the operator. Each is returned once.
    pub fn take_problems(&mut self) -> Vec<String> {
        std::mem::take(&mut self.problems)
    }

    /// Takes effect at once, unlike a command. Call it as soon as the operator interrupts.
    pub fn start_nothing_more(&mut self) {
        self.state.is_leaving = true;
    }

    /// Runs a command to its end, and keeps the session going meanwhile.
    pub async fn run<C: Command>(&mut self, command: C) -> C::Output {
        let mut work = pin!(command.run(self.handle()));
        loop {
            tokio::select! {
                biased;
                output = &mut work => return output,
                () = self.next() => {}
            }
        }
    }

    /// Waits until the state has changed. Cancel-safe.
    pub async fn next(&mut self) {
        loop {
            if self.has_backlog {
                tokio::task::yield_now().await;
            }
            if self.step() {
                return;
            }
            let wake = self.state.next_wake();
            tokio::select! {
                message = self.bus.recv() => self.on_bus_message(message),
                Some(message) = self.inbox.recv() => message(self),
                update = self.feed.next() => self.on_fleet_update(update),
                () = until(wake) => {}
            }
        }
    }

    /// Takes all the input that is ready, and acts on it. Returns whether the state changed.
    fn step(&mut self) -> bool {
        let began = Instant::now();
        self.has_backlog = false;
        while !self.has_backlog
            && let Some(message) = self.bus.try_recv()
        {
            self.on_bus_message(message);
            self.has_backlog = began.elapsed() >= MAX_READ_TIME;
        }
        while let Ok(message) = self.inbox.try_recv() {
            message(self);
        }
        if let Some(update) = self.feed.next().now_or_never() {
            self.on_fleet_update(update);
        }
        if !self.has_backlog {
            self.state.tick(now());
        }

        let mut changes = self.state.take_changes();
        self.state.drive_rollouts(&changes, now());
        self.perform_requests();
        self.store_changes(&changes);
        self.pass_to_activity(&changes);
        self.wake_waiters();
        let has_changed = !changes.is_empty();
        self.problems.append(&mut changes.problems);
        has_changed
    }

    fn on_bus_message(&mut self, message: BusMessage) {
        match message {
            BusMessage::Event(event) => self.state.on_event(event, now()),
            BusMessage::Up => {
                self.bus_error = None;
                self.state.bus_up(now());
            }
            BusMessage::Down(error) => {
                self.state.bus_down(error.to_string(), now());
                self.bus_error = Some(error);
            }
            BusMessage::Closed => self.state.bus_closed(now()),
            BusMessage::Skipped(why) => self.state.skipped(why, now()),
            BusMessage::Delayed => self.state.stream_delayed(now()),
            BusMessage::Gap => self.state.gap(now()),
        }
    }

    fn on_fleet_update(&mut self, update: FleetUpdate) {
        let listing = update.error.map_or(Ok(()), Err);
        self.state.set_fleet(update.fleet, update.keys, listing);
        self.problems.extend(update.problems);
    }
}

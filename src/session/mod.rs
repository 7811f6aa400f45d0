//! Drives the engine from the transport, for the console and the plain commands alike.
//!
//! A [`Session`] owns the [`MasterState`] and moves only while [`Session::next`] is awaited.

mod caller;
mod clock;
pub mod fleet;
pub mod functions;
pub mod grains;
pub mod history;
mod memory;
mod requests;
pub mod rollout;
mod waiting;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

pub use crate::engine::state::{Changes, Launch};
pub use caller::Caller;
pub use clock::{now, until};

use crate::engine::data::time::Moment;
use crate::engine::probing::recipients::Recipients;
use crate::engine::probing::roll_call::RollCall;
use crate::engine::probing::timeouts::Timeouts;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, Purpose};
use crate::engine::state::MasterState;
use crate::store::Store;
use crate::transport::{self, Bus, BusMessage, Master};
use fleet::{Feed, FleetUpdate};
use requests::Done;

/// The longest that events are taken in before the keyboard gets its turn.
const DRAIN: Duration = Duration::from_millis(3);

pub struct Session {
    state: MasterState,
    master: Master,
    store: Store,
    bus: Bus,
    feed: Feed,
    bus_error: Option<transport::Error>,
    fleet_error: Option<transport::Error>,
    job_error: Option<transport::Error>,
    done: (UnboundedSender<Done>, UnboundedReceiver<Done>),
    askers: HashMap<Jid, caller::Reply>,
    roll_callers: HashMap<Jid, oneshot::Sender<RollCall>>,
    /// Our jobs, whose outcomes are stored as they settle.
    launched: BTreeSet<Jid>,
    /// Our latest job, until the master has taken it and it becomes `last`.
    unrecorded: Option<Jid>,
    heard_saved: Moment,
    has_backlog: bool,
}

impl Session {
    /// Joins the bus and starts reading the fleet; neither is waited for.
    pub fn start(master: Master, store: Store) -> Self {
        let mut session = Self {
            state: MasterState::new(master.info().clone()),
            bus: master.subscribe(),
            feed: Feed::start(master.clone()),
            master,
            store,
            bus_error: None,
            fleet_error: None,
            job_error: None,
            done: mpsc::unbounded_channel(),
            askers: HashMap::new(),
            roll_callers: HashMap::new(),
            launched: BTreeSet::new(),
            unrecorded: None,
            heard_saved: now(),
            has_backlog: false,
        };
        for warning in session.master.warnings() {
            session.state.report(warning.clone());
        }
        session.recall();
        session
    }

    pub fn state(&self) -> &MasterState {
        &self.state
    }

    /// What is asked of the world is done by the next [`Session::next`].
    pub fn state_mut(&mut self) -> &mut MasterState {
        &mut self.state
    }

    pub fn master(&self) -> &Master {
        &self.master
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn caller(&self) -> Caller {
        Caller::new(self.done.0.clone(), self.master.clone())
    }

    /// Sets the silence after which a minion is unreachable.
    pub fn set_timeout(&mut self, silence: Duration) {
        self.state.timeouts = Timeouts::explicit(&self.state.master, silence);
    }

    pub fn new_jid(&mut self) -> Jid {
        self.state.new_jid(now())
    }

    /// Publishes the operator's job, once, and follows it.
    pub fn run(&mut self, recipients: Recipients, call: Call) -> Jid {
        let jid = self.new_jid();
        self.begin_attempt();
        self.recall_last_job();
        self.launched.insert(jid.clone());
        self.unrecorded = Some(jid.clone());
        let launch = Launch {
            jid: jid.clone(),
            call,
            purpose: Purpose::Job,
            recipients,
        };
        self.state.launch(launch, now());
        self.state.open(&jid);
        jid
    }

    /// Waits for something to change. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Changes {
        loop {
            if self.has_backlog {
                tokio::task::yield_now().await;
            }
            self.take_in_what_has_come();
            let changes = self.state.take_changes();
            if !changes.is_empty() {
                self.remember(&changes);
                return changes;
            }
            let wake = self.state.next_wake();
            tokio::select! {
                message = self.bus.recv() => self.take_message(message),
                Some(done) = self.done.1.recv() => self.finish(done),
                update = self.feed.next() => self.take_fleet(update),
                () = clock::until(wake) => {}
            }
        }
    }

    fn take_in_what_has_come(&mut self) {
        let began = Instant::now();
        self.has_backlog = false;
        while let Some(message) = self.bus.try_recv() {
            self.take_message(message);
            if began.elapsed() >= DRAIN {
                self.has_backlog = true;
                break;
            }
        }
        while let Ok(done) = self.done.1.try_recv() {
            self.finish(done);
        }
        if let Some(update) = self.feed.next().now_or_never() {
            self.take_fleet(update);
        }
        if !self.has_backlog {
            self.state.tick(now());
        }
        self.perform_requests();
    }

    fn take_message(&mut self, message: BusMessage) {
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

    fn take_fleet(&mut self, update: FleetUpdate) {
        let listing = update
            .error
            .as_ref()
            .map_or(Ok(()), |error| Err(error.to_string()));
        self.state.set_fleet(update.fleet, update.keys, listing);
        self.fleet_error = update.error;
        update
            .problems
            .into_iter()
            .for_each(|problem| self.state.report(problem));
    }
}

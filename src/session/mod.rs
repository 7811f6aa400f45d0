//! Drives the engine from the transport, for the console and the plain commands alike.
//!
//! A [`Session`] owns the [`World`] and moves only while [`Session::next`] is awaited.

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

pub use crate::engine::world::{Launch, Notice};
pub use caller::Caller;
pub use clock::{now, until};

use crate::engine::jid::Jid;
use crate::engine::publish::{Call, Purpose};
use crate::engine::roll_call::RollCall;
use crate::engine::roster::Roster;
use crate::engine::time::Moment;
use crate::engine::timeouts::Timeouts;
use crate::engine::world::World;
use crate::store::Store;
use crate::transport::{self, Bus, BusMessage, Master};
use fleet::{Feed, FleetUpdate};
use requests::Done;

/// The longest that events are taken in before the keyboard gets its turn.
const DRAIN: Duration = Duration::from_millis(3);

pub struct Session {
    world: World,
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
            world: World::new(master.info().clone()),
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
            session.world.report(warning.clone());
        }
        session.recall();
        session
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    /// What is asked of the world is done by the next [`Session::next`].
    pub fn world_mut(&mut self) -> &mut World {
        &mut self.world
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
        self.world.timeouts = Timeouts::explicit(&self.world.master, silence);
    }

    pub fn new_jid(&mut self) -> Jid {
        self.world.new_jid(now())
    }

    /// Publishes the operator's job, once, and follows it.
    pub fn run(&mut self, roster: Roster, call: Call) -> Jid {
        let jid = self.new_jid();
        self.begin_attempt();
        self.recall_last_job();
        self.launched.insert(jid.clone());
        self.unrecorded = Some(jid.clone());
        let launch = Launch {
            jid: jid.clone(),
            call,
            purpose: Purpose::Job,
            roster,
        };
        self.world.launch(launch, now());
        self.world.open(&jid);
        jid
    }

    /// Waits for something to change. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Notice {
        loop {
            if self.has_backlog {
                tokio::task::yield_now().await;
            }
            self.take_in_what_has_come();
            let notice = self.world.take_notice();
            if !notice.is_empty() {
                self.remember(&notice);
                return notice;
            }
            let wake = self.world.next_wake();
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
            self.world.tick(now());
        }
        self.perform_requests();
    }

    fn take_message(&mut self, message: BusMessage) {
        match message {
            BusMessage::Event(event) => self.world.hear(event, now()),
            BusMessage::Up => {
                self.bus_error = None;
                self.world.bus_up(now());
            }
            BusMessage::Down(error) => {
                self.world.bus_down(error.to_string(), now());
                self.bus_error = Some(error);
            }
            BusMessage::Closed => self.world.bus_closed(now()),
            BusMessage::Skipped(why) => self.world.skipped(why, now()),
            BusMessage::Delayed => self.world.stream_delayed(now()),
            BusMessage::Gap => self.world.gap(now()),
        }
    }

    fn take_fleet(&mut self, update: FleetUpdate) {
        let listing = update
            .error
            .as_ref()
            .map_or(Ok(()), |error| Err(error.to_string()));
        self.world.set_fleet(update.fleet, update.keys, listing);
        self.fleet_error = update.error;
        update
            .problems
            .into_iter()
            .for_each(|problem| self.world.report(problem));
    }
}

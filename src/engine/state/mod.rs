//! All that is known of one master. Screens draw from it, and a session feeds it.
//!
//! Each input may leave [`Request`]s for the session to perform, and notes what changed in [`Changes`].

mod activity;
mod calls;
pub mod connection;
mod events;
mod facts;
mod intake;
mod jobs;
mod orchestrations;
mod polling;
mod roll_calls;
pub mod rollouts;
mod runner_watch;
pub mod stream;
#[cfg(test)]
mod tests;
mod top;
mod tracking;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

pub use events::{EventLog, Logged};
pub use facts::{LastJob, NoJob, TargetQuery};
pub use jobs::{Jobs, Lookup};
use rollouts::{JournalWrite, Rollouts, UnconfirmedWave};
use runner_watch::RunnerWatch;
pub use top::TopState;
pub use tracking::Launch;

use super::MinionId;
use super::activity::ActivityState;
use super::call::functions::Catalog;
use super::call::redact::Secrets;
use super::data::time::Moment;
use super::fleet::Fleet;
use super::fleet::reach::Reaches;
use super::job::{Job, Probe};
use super::orchestration::Orchestrations;
use super::probing::pending_call::{Answers, PendingCall};
use super::probing::roll_call::RollCall;
use super::probing::timeouts::Timeouts;
use super::protocol::error::MasterError;
use super::protocol::event::Event;
use super::protocol::jid::Jid;
use super::protocol::master::{ConnectionStatus, Keys, MasterInfo};
use super::protocol::publish::{Publish, PublishError};
use super::rollout::Snapshot;
use super::state::connection::ConnectionMonitor;
use super::state::stream::StreamMonitor;
use super::target::Target;

const TICK: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct MasterState {
    pub master: MasterInfo,
    pub connection: ConnectionMonitor,
    pub fleet: Arc<Fleet>,
    pub keys: Arc<Keys>,
    /// `None` until the keys have been read; then whether they could be.
    pub listing: Option<Result<(), MasterError>>,
    pub reach: Reaches,
    pub jobs: Jobs,
    pub rollouts: Rollouts,
    pub orchestrations: Orchestrations,
    pub events: EventLog,
    pub last_job: LastJob,
    pub saved: BTreeMap<String, Target>,
    /// The targets and the job lines that this person typed before, newest first.
    pub typed_targets: Vec<Target>,
    pub typed_jobs: Vec<String>,
    pub catalog: Arc<Catalog>,
    pub top: TopState,
    pub activity: ActivityState,
    pub timeouts: Timeouts,
    pub secrets: Arc<Secrets>,
    /// Keep other people's jobs and the log of events, which a plain command has no use for.
    pub keeps_all_jobs: bool,
    /// How many of our runners have no jid yet. One may return before the master names it.
    pub starting_runners: usize,
    /// Somebody watches our state runs, so each state is worth an event.
    pub shows_progress: bool,
    /// The operator has interrupted or quit, so no wave starts and no latecomer gets the job.
    pub is_leaving: bool,
    stream: StreamMonitor,
    runner_watch: RunnerWatch,
    probes: HashMap<Jid, SentProbe>,
    roll_calls: BTreeMap<Jid, RollCall>,
    /// The roll calls that a task still waits for.
    undelivered: BTreeMap<Jid, WaitFor>,
    pending_calls: HashMap<Jid, PendingCall>,
    pings: BTreeSet<Jid>,
    /// Jobs to probe for once they are loaded.
    to_probe: BTreeSet<Jid>,

    /// The time of the latest tick.
    clock: Moment,
    newest_jid: Moment,
    next_tick: Moment,
    next_trim: Moment,
    gap_told_until: Moment,
    requests: Vec<Request>,
    changes: Changes,
}

/// A probe about a job.
#[derive(Debug)]
struct SentProbe {
    job: Jid,
    probe: Arc<Probe>,
    /// An answer may come twice: from the job cache, and from a stream that is late.
    answered: HashSet<MinionId>,
}

/// How long to wait for a roll call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitFor {
    /// The rest are then latecomers.
    PromptAnswers,
    AllAnswers,
}

/// What the session is to do.
#[derive(Debug)]
pub enum Request {
    /// Answer with [`MasterState::on_publish_reply`].
    Publish(Publish),
    /// The same, but first read the keys: if they are no longer the fleet's, send to the list.
    PublishPattern {
        publish: Publish,
        fleet: Arc<Fleet>,
        list: Vec<MinionId>,
    },
    /// A job that is out already, for latecomers. Answer with [`MasterState::published_again`].
    PublishAgain(Publish, Vec<MinionId>),
    /// Answer with [`MasterState::returns_read`].
    ReadReturns(Jid),
    /// Give this roll call to the task that waits for it.
    DeliverRollCall(Box<RollCall>),
    /// Answer with [`MasterState::job_read`].
    ReadJob(Jid),
    /// Answer with [`MasterState::master_checked`].
    CheckMaster,
    /// Answer with [`MasterState::runner_checked`]. A quiet one's end may be in the job cache.
    CheckRunner {
        jid: Jid,
        is_quiet: bool,
    },
    RefreshMinion(MinionId),
    /// Read the keys, and the data of new minions.
    RescanFleet,
    /// Read everything again: any refresh may have been missed.
    ReloadFleet,
    /// Drop these on a worker thread: dropping a large job would delay key presses.
    Discard(Vec<Job>),
    WriteJournal(JournalWrite),
    /// Tell other accounts the state of a rollout.
    Share(Box<Snapshot>),
    /// Answer the question with the second jid: we drive this rollout.
    SayDriving(Jid, Jid),
    /// Find out whether this rollout's wave was sent. `None` cancels that.
    TraceWave(Jid, Option<UnconfirmedWave>),
    /// Give the answers to the task that called [`MasterState::ask`].
    Deliver(Jid, Result<Answers, PublishError>),
}

/// What has changed.
#[derive(Debug, Default)]
pub struct Changes {
    pub fleet: bool,
    /// Contact with the master changed, or events were lost.
    pub connection: bool,
    pub reach: bool,
    pub roll_calls: bool,
    pub rollouts: bool,
    pub top: bool,
    pub activity: bool,
    /// [`Job::changed_since`] tells which rows.
    pub jobs: BTreeSet<Jid>,
    pub events: Vec<Arc<Event>>,
    /// Things to tell the operator, each once.
    pub problems: Vec<String>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        let any_flag = self.fleet
            || self.connection
            || self.reach
            || self.roll_calls
            || self.rollouts
            || self.top
            || self.activity;
        !any_flag && self.jobs.is_empty() && self.events.is_empty() && self.problems.is_empty()
    }
}

impl MasterState {
    pub fn new(master: MasterInfo) -> Self {
        Self {
            timeouts: Timeouts::like_salt(&master, None),
            master,
            ..Self::default()
        }
    }

    pub fn connection_status(&self) -> &ConnectionStatus {
        self.connection.connection_status()
    }

    /// Whether the keys and all the cached data have been read, or could not be.
    pub fn is_loaded(&self) -> bool {
        self.listing.is_some() && self.fleet.loading() == 0
    }

    pub fn is_pinging(&self) -> bool {
        !self.pings.is_empty()
    }

    /// A jid that this process has not given out before.
    pub fn new_jid(&mut self, now: Moment) -> Jid {
        self.newest_jid = now.max(Moment(self.newest_jid.0 + 1));
        Jid::at(self.newest_jid)
    }

    pub fn set_fleet(
        &mut self,
        fleet: Arc<Fleet>,
        keys: Arc<Keys>,
        listing: Result<(), MasterError>,
    ) {
        (self.fleet, self.keys, self.listing) = (fleet, keys, Some(listing));
        self.changes.fleet = true;
        self.compute_forecasts();
    }

    fn publish(&mut self, publish: Publish) {
        tracing::info!(jid = %publish.jid, fun = ?publish.call.fun, purpose = ?publish.purpose, "asking minions");
        self.expect_event(&publish.jid);
        self.requests.push(Request::Publish(publish));
    }

    pub fn report(&mut self, problem: String) {
        self.changes.problems.push(problem);
    }

    pub fn take_requests(&mut self) -> Vec<Request> {
        std::mem::take(&mut self.requests)
    }

    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    /// Runs the timers. Call it only when no event is queued, or our own backlog would count as
    /// the minions' silence.
    pub fn tick(&mut self, now: Moment) {
        self.clock = now;
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            self.fail_calls_if_lost(now);
            self.tick_stream(now);
            self.tick_roll_calls(now);
            self.tick_jobs(now);
            self.tick_pending_calls(now);
        }
        self.tick_runners(now);
        if self.change_connection(now, |connection| connection.start_check(now)) {
            self.requests.push(Request::CheckMaster);
        }
    }

    /// When [`MasterState::tick`] next has something to do.
    pub fn next_wake(&self) -> Option<Moment> {
        if !self.changes.is_empty() {
            return Some(Moment::default());
        }
        let is_calling = self
            .roll_calls
            .values()
            .any(|roll_call| !roll_call.is_over());
        let is_busy = is_calling || !self.pending_calls.is_empty() || self.jobs.iter().any(is_live);
        is_busy
            .then_some(self.next_tick)
            .into_iter()
            .chain(self.connection.next_wake())
            .chain(self.rollouts.next_wake())
            .chain(self.runner_watch.next_wake())
            .min()
    }
}

fn is_live(job: &Job) -> bool {
    job.is_probing() && !job.is_settled()
}

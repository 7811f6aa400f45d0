//! One job, and what became of it on each minion.
//!
//! A [`Job`] takes in events and cached returns. After [`Job::start_probing`], [`Job::tick`] also
//! requests probes, and gives each silent minion a cause.

mod assign_causes;
mod cause;
mod evidence;
pub mod forecast;
mod intake;
mod json;
mod latecomers;
mod mismatch;
mod probe_schedule;
mod queue;
mod record;
mod row;

use indexmap::IndexMap;

pub use cause::Cause;
pub use forecast::Forecast;
pub use json::RowJson;
pub use mismatch::cause_of_mismatch;
pub use probe_schedule::{JobContext, Need, Probe};
pub use record::Record;
pub use row::{Flag, Ran, Row, Status};

use super::MinionId;
use super::call::functions::Brief;
use super::call::redact;
use super::data::time::Moment;
use super::data::value::Value;
use super::probing::roll_call::Latecomers;
use super::probing::timeouts::Timeouts;
use super::protocol::event::{CachedJob, Load, Origin};
use super::protocol::jid::Jid;
use super::protocol::publish::{Call, PublishError, Purpose, TargetBody, TargetKind, WireTarget};
use probe_schedule::ProbeSchedule;

#[derive(Clone, Debug)]
pub struct Job {
    /// The job as published. Its lists of expected minions are empty: the rows hold those.
    pub load: Load,
    /// The target as the operator typed it, less its secrets, where it is known.
    pub typed_target: Option<String>,
    pub started: Moment,
    audience: Audience,
    delivery: Delivery,
    forecast: Forecast,
    latecomers: Option<Latecomers>,
    late_publishes: usize,
    rows: IndexMap<MinionId, Row>,
    counts: [usize; Status::ALL.len()],
    awaited: usize,
    would_change: usize,
    returned_false: usize,
    /// The position of each row that changed, in order.
    changes: Vec<usize>,
    weight: usize,
    probe_schedule: Option<ProbeSchedule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    Sending,
    Accepted,
    /// The master gave no answer, and has shown no sign of the job since. It may yet run.
    Unconfirmed(String),
    /// Nothing ran.
    Refused(PublishError),
}

/// Who decides which minions are waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// The master: it is somebody else's job.
    Forecast,
    /// Only the minions that the operator saw in the review.
    Reviewed,
    /// Those in the review, and any others that the master or its syndics expect.
    Broadcast,
    /// Its child jobs, such as a rollout's waves. Nothing is published under its own jid.
    Children,
}

impl Audience {
    fn is_open(self) -> bool {
        matches!(self, Self::Forecast | Self::Broadcast)
    }
}

/// How a job came out, as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    AllWell,
    Failures,
    NothingMatched,
    Unsettled,
}

impl Job {
    /// A job that the master has taken, with a row for each minion of its forecast.
    pub fn from_load(load: Load, now: Moment) -> Self {
        let mut job = Self::without_forecast(load.clone(), now);
        job.add_forecast(&load.minions, &load.missing);
        job
    }

    pub fn from_cache(mut cached: CachedJob, now: Moment) -> Self {
        // The cache does not store which listed names had no key. They are the names that the
        // master did not expect. If it stores no expected minions either, expect every name.
        if let Some(WireTarget {
            kind: TargetKind::List,
            body: TargetBody::Words(names),
            ..
        }) = &cached.load.target
        {
            let names = names.iter().map(|name| name.as_str().into()).collect();
            if cached.load.minions.is_empty() {
                cached.load.minions = names
            } else {
                cached.load.missing = names
            }
        }
        let mut job = Self::without_forecast(cached.load.clone(), now);
        job.backfill(cached);
        job.require_forecast();
        job
    }

    /// A job known only by a return, such as a schedule's.
    pub fn without_forecast(load: Load, now: Moment) -> Self {
        Self {
            typed_target: load.typed_target.clone(),
            weight: load.call.args.iter().map(Value::weight).sum(),
            started: load.time().map_or(now, |time| time.min(now)),
            forecast: match load.origin {
                Origin::Published => Forecast::Unknown,
                _ => Forecast::Known,
            },
            load: Load {
                minions: Vec::new(),
                missing: Vec::new(),
                ..load
            },

            audience: Audience::Forecast,
            delivery: Delivery::Accepted,
            latecomers: None,
            late_publishes: 0,
            rows: IndexMap::new(),
            counts: Default::default(),
            awaited: 0,
            would_change: 0,
            returned_false: 0,
            changes: Vec::new(),
            probe_schedule: None,
        }
    }

    /// A job of ours that is on its way.
    pub fn sending(
        load: Load,
        rows: impl IntoIterator<Item = Row>,
        audience: Audience,
        now: Moment,
    ) -> Self {
        Self {
            delivery: Delivery::Sending,
            audience,
            ..Self::parent_of(load, rows, now)
        }
    }

    /// A job whose rows sum up those of its children. Their owner updates it with [`Job::put`].
    pub fn parent_of(load: Load, rows: impl IntoIterator<Item = Row>, now: Moment) -> Self {
        let mut job = Self::without_forecast(load, now);
        (job.forecast, job.audience) = (Forecast::Known, Audience::Children);
        for row in rows {
            job.put(row);
        }
        job
    }

    pub fn jid(&self) -> &Jid {
        &self.load.jid
    }

    /// `None` for a job that never went out.
    pub fn published_jid(&self) -> Option<&Jid> {
        (!matches!(self.delivery, Delivery::Refused(_))).then(|| self.jid())
    }

    /// The job that this one is a part of.
    pub fn parent(&self) -> Option<&Jid> {
        match &self.load.purpose {
            Some(Purpose::Rollout(parent)) if parent != self.jid() => Some(parent),
            _ => None,
        }
    }

    pub fn delivery(&self) -> &Delivery {
        &self.delivery
    }

    /// The function, its state names and `test`, as one inert line.
    pub fn brief(&self) -> String {
        let brief = Brief::of(&self.load.call);
        if self.load.has_args {
            brief.to_string()
        } else {
            format!("{brief} (arguments unknown)")
        }
    }

    /// The target in words: as typed if that is known, otherwise as published.
    pub fn target_text(&self) -> String {
        let published = || Some(redact::target(&self.load.target.as_ref()?.to_string()));
        // A wave has the target of its whole rollout.
        let typed = self.parent().is_none().then(|| self.typed_target.clone());
        typed.flatten().or_else(published).unwrap_or_default()
    }

    /// In a fixed order: a row keeps its position, and new ones come last.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &Row> + Clone {
        self.rows.values()
    }

    pub fn row(&self, id: &str) -> Option<&Row> {
        self.rows.get(id)
    }

    pub fn row_at(&self, position: usize) -> Option<&Row> {
        self.rows.get_index(position).map(|(_, row)| row)
    }

    pub fn count(&self, status: Status) -> usize {
        self.counts[status as usize]
    }

    /// Each status that some minion has, with how many.
    pub fn counts(&self) -> impl Iterator<Item = (Status, usize)> {
        Status::ALL
            .into_iter()
            .zip(self.counts)
            .filter(|(_, count)| *count > 0)
    }

    /// A counter for [`Job::changed_since`]. It grows when a row is added or visibly changes.
    pub fn revision(&self) -> usize {
        self.changes.len()
    }

    /// The rows that changed after `revision`, with their positions. One may come more than once.
    pub fn changed_since(&self, revision: usize) -> impl Iterator<Item = (usize, &Row)> {
        let positions = self.changes.get(revision..).unwrap_or_default();
        positions
            .iter()
            .map(|&position| (position, &self.rows[position]))
    }

    /// Whether nothing is left to wait for. A late return can still correct a row.
    pub fn is_settled(&self) -> bool {
        self.delivery != Delivery::Sending
            && self.awaited == 0
            && !self.awaits_syndics()
            && !self.expects_latecomers()
            && self.forecast != Forecast::Pending
    }

    /// Whether every minion has returned, has a cause, or has just been seen running.
    pub fn is_explained(&self) -> bool {
        let is_busy = |row: &Row| {
            row.cause == Some(Cause::Queued)
                || (row.status == Status::Running && row.evidence.idle_since.is_none())
        };
        self.forecast != Forecast::Pending
            && self.rows().all(|row| !row.is_awaited() || is_busy(row))
    }

    pub fn is_probing(&self) -> bool {
        self.probe_schedule.is_some()
    }

    /// On how many minions a dry run found changes pending.
    pub fn count_would_change(&self) -> usize {
        self.would_change
    }

    pub fn count_returned_false(&self) -> usize {
        self.returned_false
    }

    pub fn is_ours(&self) -> bool {
        self.audience != Audience::Forecast
    }

    /// A parent has nothing to probe: its children do that.
    pub fn is_parent(&self) -> bool {
        self.audience == Audience::Children
    }

    pub fn outcome(&self) -> Outcome {
        let any = |test: fn(Status) -> bool| self.counts().any(|(status, _)| test(status));
        if any(Status::is_open) {
            Outcome::Unsettled
        } else if any(Status::is_failure) {
            Outcome::Failures
        } else if matches!(self.forecast, Forecast::Pending | Forecast::Unknown) {
            Outcome::Unsettled
        } else if self.count(Status::Ok) > 0 {
            Outcome::AllWell
        } else {
            Outcome::NothingMatched
        }
    }

    /// About how many bytes of memory the job holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.weight + self.rows.len() * 2 * size_of::<Row>()
    }

    /// Starts probing for those that have not returned. `match_call` asks a minion whether it
    /// matches the job's target.
    pub fn start_probing(
        &mut self,
        match_call: Option<Call>,
        timeouts: Timeouts,
        context: JobContext,
    ) {
        let syndic_wait = if self.audience.is_open() {
            context.master.syndic_wait
        } else {
            None
        };
        self.probe_schedule
            .get_or_insert_with(|| ProbeSchedule::new(match_call, timeouts, syndic_wait));
        for position in 0..self.rows.len() {
            self.update(position, |row| {
                match row.status {
                    Status::NoKey if context.keys.is_unaccepted(&row.id) => {
                        row.conclude(Cause::KeyNotAccepted)
                    }
                    // This master calls the minions of its syndics missing too.
                    Status::NoKey
                        if context.keys.accepted.contains(&row.id) && syndic_wait.is_some() =>
                    {
                        row.reopen()
                    }
                    _ => {}
                }
            });
        }
    }

    /// Asks again about every minion whose silence left it open whether the job ran.
    pub fn ask_again(&mut self) {
        for position in 0..self.rows.len() {
            self.update(position, |row| {
                let silent = matches!(row.status, Status::Unreachable | Status::Pending);
                if silent && row.ran == Ran::Unknown {
                    row.reopen();
                    row.evidence.forget_silence();
                }
            });
        }
        self.probe_soon();
    }

    /// Frees a return's value. The rest of the row stays.
    pub fn forget_value(&mut self, id: &str) {
        self.update_minion(id, |row| {
            if let Some(ret) = &mut row.ret {
                (ret.value, ret.digest.weight) = (Default::default(), 0);
            }
        });
    }

    /// Adds a row, or replaces the minion's.
    pub fn put(&mut self, row: Row) {
        let position = self.position(&row.id);
        self.update(position, |old| *old = row);
    }

    /// The minion's position, after adding a pending row if it had none.
    fn position(&mut self, id: &MinionId) -> usize {
        self.rows.get_index_of(id).unwrap_or_else(|| {
            self.counts[Status::Pending as usize] += 1;
            self.awaited += 1;
            self.changes.push(self.rows.len());
            self.rows
                .insert_full(id.clone(), Row::pending(id.clone()))
                .0
        })
    }

    fn update_minion(&mut self, id: &str, change: impl FnOnce(&mut Row)) {
        if let Some(position) = self.rows.get_index_of(id) {
            self.update(position, change);
        }
    }

    fn update_awaited(&mut self, mut change: impl FnMut(&mut Row)) {
        for position in 0..self.rows.len() {
            if self.rows[position].is_awaited() {
                self.update(position, &mut change);
            }
        }
    }

    /// Every change to a row goes through here, which keeps the totals right.
    fn update(&mut self, position: usize, change: impl FnOnce(&mut Row)) {
        let row = &mut self.rows[position];
        let look = |row: &Row| {
            (
                row.status,
                row.cause,
                row.flags.len(),
                row.ret.is_some(),
                row.silent,
            )
        };
        let (before, was_awaited) = (look(row), row.is_awaited());
        let weight = |row: &Row| row.ret.as_ref().map_or(0, |ret| ret.digest.weight);
        self.weight -= weight(row);
        self.would_change -= usize::from(row.would_change);
        self.returned_false -= usize::from(row.returned_false());
        change(row);
        self.returned_false += usize::from(row.returned_false());
        self.would_change += usize::from(row.would_change);
        self.awaited = self.awaited + usize::from(row.is_awaited()) - usize::from(was_awaited);
        self.counts[before.0 as usize] -= 1;
        self.counts[row.status as usize] += 1;
        self.weight += weight(row);
        if look(row) != before {
            self.changes.push(position);
        }
    }
}

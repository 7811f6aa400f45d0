//! One job, and what became of it on each minion.
//!
//! A [`Job`] takes in events and cached returns. While it is followed, [`Job::tick`] also asks
//! for probes and turns silences into causes.

mod cause;
mod evidence;
mod json;
mod mismatch;
mod record;
mod row;
mod watch;

use std::time::Duration;

use indexmap::IndexMap;

pub use cause::Cause;
pub use json::RowJson;
pub use mismatch::cause_of_mismatch;
pub use record::Record;
pub use row::{Flag, Ran, Row, Status};
pub use watch::{Need, Probe, Surroundings};

use super::MinionId;
use super::event::{AuthVerdict, CachedJob, Event, EventKind, Load, Return};
use super::jid::Jid;
use super::publish::{Accepted, Call, PublishError, TargetBody, TargetKind, WireTarget};
use super::time::Moment;
use super::value::Value;
use watch::Watch;

/// A minion that keeps coming and going is asked about one job this many more times.
const MAX_REOPENINGS: u8 = 3;
const MAX_RETURN_BYTES: usize = 2 << 30;

#[derive(Debug)]
pub struct Job {
    /// As published, but for the forecast, which is in the rows.
    pub load: Load,
    /// The target as the operator typed it, where it is known.
    pub typed_target: Option<String>,
    pub started: Moment,
    audience: Audience,
    delivery: Delivery,
    forecast_known: bool,
    rows: IndexMap<MinionId, Row>,
    counts: [usize; Status::ALL.len()],
    awaited: usize,
    /// The position of each row that changed, in order.
    changes: Vec<usize>,
    weight: usize,
    watch: Option<Watch>,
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
    /// The review, whatever the master expects.
    Reviewed,
    /// The review, and any that it could not see but the master or its syndics expect.
    Broadcast,
    /// Whoever calls [`Job::put`].
    Ledger,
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
    pub fn published(load: Load, now: Moment) -> Self {
        let mut job = Self::without_forecast(load.clone(), now);
        job.add_forecast(&load.minions, &load.missing);
        job
    }

    pub fn from_cache(mut cached: CachedJob, now: Moment) -> Self {
        // The cache does not keep `missing`, but a list's names less the forecast are just that.
        if let Some(WireTarget {
            kind: TargetKind::List,
            body: TargetBody::Words(names),
            ..
        }) = &cached.load.target
        {
            cached.load.missing = names.iter().map(|name| name.as_str().into()).collect();
        }
        let mut job = Self::without_forecast(cached.load.clone(), now);
        job.backfill(cached);
        job
    }

    /// A job known only by a return, such as a schedule's.
    pub fn without_forecast(load: Load, now: Moment) -> Self {
        Self {
            started: load.jid.time().map_or(now, |time| time.min(now)),
            load: Load {
                minions: Vec::new(),
                missing: Vec::new(),
                ..load
            },
            typed_target: None,
            audience: Audience::Forecast,
            delivery: Delivery::Accepted,
            forecast_known: false,
            rows: IndexMap::new(),
            counts: Default::default(),
            awaited: 0,
            changes: Vec::new(),
            weight: 0,
            watch: None,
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
            ..Self::ledger(load, rows, now)
        }
    }

    /// Rows that are kept by [`Job::put`], such as those of all a rollout's waves.
    pub fn ledger(load: Load, rows: impl IntoIterator<Item = Row>, now: Moment) -> Self {
        let mut job = Self::without_forecast(load, now);
        (job.forecast_known, job.audience) = (true, Audience::Ledger);
        rows.into_iter().for_each(|row| job.put(row));
        job
    }

    pub fn jid(&self) -> &Jid {
        &self.load.jid
    }

    /// `None` for a job that never went out.
    pub fn published_jid(&self) -> Option<&Jid> {
        Some(self.jid()).filter(|_| !matches!(self.delivery, Delivery::Refused(_)))
    }

    pub fn delivery(&self) -> &Delivery {
        &self.delivery
    }

    /// The target in words: as typed if that is known, otherwise as published.
    pub fn target_text(&self) -> String {
        let published = || self.load.target.as_ref().map(ToString::to_string);
        self.typed_target
            .clone()
            .or_else(published)
            .unwrap_or_default()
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

    /// Grows whenever a row is added, or changes its status, cause, flags or return.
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
        self.delivery != Delivery::Sending && self.awaited == 0 && !self.awaits_syndics()
    }

    /// Whether every minion has returned, has a cause, or has just been seen running.
    pub fn is_explained(&self) -> bool {
        let is_busy =
            |row: &Row| row.status == Status::Running && row.evidence.idle_since.is_none();
        self.rows().all(|row| !row.is_awaited() || is_busy(row))
    }

    pub fn is_followed(&self) -> bool {
        self.watch.is_some()
    }

    pub fn is_ours(&self) -> bool {
        self.audience != Audience::Forecast
    }

    /// Whether somebody else keeps the rows, so that there is nothing to probe under this jid.
    pub fn is_ledger(&self) -> bool {
        self.audience == Audience::Ledger
    }

    pub fn outcome(&self) -> Outcome {
        let any = |test: fn(Status) -> bool| self.counts().any(|(status, _)| test(status));
        match () {
            () if any(Status::is_open) => Outcome::Unsettled,
            () if any(Status::is_failure) => Outcome::Failures,
            () if self.count(Status::Ok) > 0 => Outcome::AllWell,
            () => Outcome::NothingMatched,
        }
    }

    /// About how many bytes of memory the job holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.weight + self.rows.len() * 2 * size_of::<Row>()
    }

    /// Starts probing for those that have not returned. `question` is the `match.*` call for the
    /// job's target, and `timeout` the silence after which a minion is unreachable.
    pub fn follow(&mut self, question: Option<Call>, timeout: Duration, around: Surroundings) {
        let syndic_wait = around
            .master
            .syndic_wait
            .filter(|_| self.audience.is_open());
        self.watch
            .get_or_insert_with(|| Watch::new(question, timeout, syndic_wait));
        for position in 0..self.rows.len() {
            self.update(position, |row| {
                let is_unaccepted =
                    |id| around.keys.pending.contains(id) || around.keys.rejected.contains(id);
                match row.status {
                    Status::NoKey if is_unaccepted(&row.id) => row.conclude(Cause::KeyNotAccepted),
                    // This master calls the minions of its syndics missing too.
                    Status::NoKey
                        if around.keys.accepted.contains(&row.id) && syndic_wait.is_some() =>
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

    /// Adds a row, or replaces the minion's.
    pub fn put(&mut self, row: Row) {
        let position = self.position(&row.id);
        self.update(position, |old| *old = row);
    }

    /// Takes the master's answer to our publish.
    pub fn answered(&mut self, answer: Result<Accepted, PublishError>) {
        match answer {
            Ok(accepted) => {
                self.delivery = Delivery::Accepted;
                if self.audience == Audience::Broadcast {
                    let saw_nobody = self.rows().all(|row| row.status == Status::Unknown);
                    let unseen = |id: &&MinionId| {
                        self.row(id)
                            .map_or(saw_nobody, |row| row.cause == Some(Cause::CannotAsk))
                    };
                    let unseen: Vec<_> = accepted.minions.iter().filter(unseen).cloned().collect();
                    unseen.into_iter().for_each(|id| self.put(Row::pending(id)));
                }
            }
            Err(PublishError::FateUnknown(_)) if self.forecast_seen() => {
                self.delivery = Delivery::Accepted
            }
            Err(PublishError::FateUnknown(why)) => {
                self.delivery = Delivery::Unconfirmed(why);
                self.master_lost();
            }
            Err(refusal) => {
                let note = format!("The publish failed: {refusal}");
                self.update_awaited(|row| {
                    *row = Row::because(row.id.clone(), Cause::Skipped).noting(&note)
                });
                self.delivery = Delivery::Refused(refusal);
            }
        }
    }

    /// Takes an event that carries this job's jid.
    pub fn hear(&mut self, event: &Event, now: Moment) {
        self.confirm();
        match &event.kind {
            EventKind::Published(load) if self.audience == Audience::Forecast => {
                self.add_forecast(&load.minions, &load.missing);
            }
            EventKind::Forecast { minions, .. } if self.audience.is_open() => {
                self.add_forecast(minions, &[]);
            }
            EventKind::Started { id, .. } => self.seen_running(id, Cause::StillRunning, now),
            EventKind::Progress {
                id, done, total, ..
            } => {
                self.seen_running(id, Cause::StillRunning, now);
                self.update_minion(id, |row| row.progress = Some((*done, *total)));
            }
            EventKind::Returned(ret) if self.row(&ret.id).is_some_and(|row| row.ret.is_some()) => {
                self.second_return(ret);
            }
            EventKind::Returned(ret) => {
                self.take_return(ret.clone());
                self.count_arrival(now);
            }
            _ => {}
        }
    }

    /// Takes an event about one of this job's minions that does not carry its jid.
    pub fn overhear(&mut self, id: &str, kind: &EventKind, now: Moment) {
        let mut reopened = false;
        self.update_minion(id, |row| {
            match kind {
                _ if row.has_returned() => return,
                EventKind::Auth {
                    verdict: AuthVerdict::Denied,
                    ..
                } => return row.evidence.key_denied = true,
                EventKind::MinionStarted(_) => row.evidence.restarted = Some(now),
                EventKind::Returned(_) => {}
                _ => return,
            }
            let may_have_run = row.status == Status::Unreachable && row.ran == Ran::Unknown;
            if may_have_run && row.evidence.reopened < MAX_REOPENINGS {
                row.reopen();
                row.evidence.forget_silence();
                row.evidence.reopened += 1;
                reopened = true;
            }
        });
        if reopened {
            self.probe_soon();
        }
    }

    /// Takes a minion's answer to anybody's `find_job`, `term_job` or `kill_job` about this job.
    pub fn hear_about(&mut self, fun: &str, answer: &Return, now: Moment) {
        match (fun, &*answer.value) {
            ("saltutil.find_job", job) if job.get("jid").is_some() => {
                let queued = job.get("queued").is_some_and(Value::is_truthy);
                self.seen_running(
                    &answer.id,
                    if queued {
                        Cause::Queued
                    } else {
                        Cause::StillRunning
                    },
                    now,
                );
            }
            (
                "saltutil.term_job" | "saltutil.kill_job" | "saltutil.signal_job",
                Value::Str(said),
            ) if said.starts_with("Signal 9 ") || said.starts_with("Signal 15 ") => {
                self.update_minion(&answer.id, |row| {
                    if !row.has_returned() {
                        row.conclude(Cause::Stopped);
                    }
                });
            }
            _ => {}
        }
    }

    /// Fills in what the job cache holds and the bus did not bring.
    pub fn backfill(&mut self, cached: CachedJob) {
        self.confirm();
        if self.audience == Audience::Forecast {
            // Only the cached load has the target's delimiter.
            self.load.target = cached.load.target.or(self.load.target.take());
            self.add_forecast(&cached.load.minions, &cached.load.missing);
        }
        for ret in cached.returns {
            if self.row(&ret.id).is_none_or(|row| row.ret.is_none()) {
                let position = self.take_return(ret);
                self.rows[position].evidence.backfilled = true;
            }
        }
        for (id, fault) in cached.damaged {
            if !self.row(&id).is_some_and(Row::has_returned) {
                self.put(Row::because(id, Cause::ReturnDamaged).noting(fault));
            }
        }
    }

    /// Nobody is to blame for a silence while the master is out of reach.
    pub fn master_lost(&mut self) {
        self.update_awaited(|row| {
            if row.status == Status::Pending {
                row.conclude(Cause::MasterDown);
            }
        });
    }

    /// The bus is heard again after a gap.
    pub fn master_back(&mut self) {
        if matches!(self.delivery, Delivery::Unconfirmed(_)) {
            return;
        }
        self.update_awaited(|row| {
            if row.cause == Some(Cause::MasterDown) {
                row.reopen();
            }
            row.silent = false;
            row.evidence.forget_silence();
        });
        self.probe_soon();
    }

    fn confirm(&mut self) {
        if let Some(watch) = &mut self.watch {
            watch.announced = true;
        }
        if matches!(self.delivery, Delivery::Unconfirmed(_)) {
            self.delivery = Delivery::Accepted;
            self.master_back();
        }
    }

    fn forecast_seen(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.announced)
    }

    fn add_forecast(&mut self, minions: &[MinionId], missing: &[MinionId]) {
        self.forecast_known = true;
        for id in minions {
            let position = self.position(id);
            self.update(position, |row| {
                row.flags.retain(|flag| *flag != Flag::Unexpected);
                if row.status == Status::NoKey {
                    row.reopen();
                }
            });
        }
        for id in missing {
            if self.row(id).is_none() {
                self.put(Row::because(id.clone(), Cause::NoSuchMinion));
            }
        }
    }

    fn take_return(&mut self, ret: Return) -> usize {
        let unexpected = self.forecast_known && self.row(&ret.id).is_none();
        let position = self.position(&ret.id);
        let is_full = self.weight > MAX_RETURN_BYTES;
        self.load.purpose = self.load.purpose.take().or_else(|| ret.purpose.clone());
        self.update(position, |row| {
            row.take_return(ret);
            if is_full {
                row.ret = None;
                row.note = Some(
                    "This job's returns passed 2 GiB, so this one is only in the job cache.".into(),
                );
            }
            if unexpected {
                row.flag(Flag::Unexpected);
            }
        });
        position
    }

    /// The first return wins. One that was read from the job cache may still be on the bus.
    fn second_return(&mut self, ret: &Return) {
        self.update_minion(&ret.id, |row| {
            if !std::mem::take(&mut row.evidence.backfilled) {
                row.flag(Flag::Duplicate);
            }
        });
    }

    fn seen_running(&mut self, id: &str, cause: Cause, now: Moment) {
        self.update_minion(id, |row| {
            if !row.has_returned() && row.status != Status::Stopped {
                row.evidence.running(now);
                row.reopen();
                row.conclude(cause);
            }
        });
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
        let old_value = row.ret.as_ref().map(|ret| ret.value.clone());
        change(row);
        self.awaited = self.awaited + usize::from(row.is_awaited()) - usize::from(was_awaited);
        self.counts[before.0 as usize] -= 1;
        self.counts[row.status as usize] += 1;
        match (old_value, &row.ret) {
            (None, Some(ret)) => self.weight += ret.value.weight(),
            (Some(value), None) => self.weight = self.weight.saturating_sub(value.weight()),
            _ => {}
        }
        if look(row) != before {
            self.changes.push(position);
        }
    }
}

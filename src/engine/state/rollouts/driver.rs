//! Connects a rollout's state machine to its child jobs: the waves and the health checks.

use std::collections::HashMap;
use std::time::Duration;

use super::JournalWrite;
use super::checks::Checks;
use super::waves::WaveState;
use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::job::{Cause, Row};
use crate::engine::probing::roll_call::{Latecomer, Latecomers};
use crate::engine::protocol::event::{EventKind, Load};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::PublishError;
use crate::engine::rollout::{
    Health, JobUpdate, JournalEntry, Mark, Note, Rollout, Snapshot, Stage, Step,
};
use crate::engine::state::{Changes, MasterState, Request};

/// The waves do not show who passed a health check, so other accounts are told this often.
const SHARE_CHECKS_EVERY: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Driver {
    pub(super) rollout: Rollout,
    /// For each wave, the revision of its job up to which the rows have been read.
    pub(super) waves: HashMap<Jid, usize>,
    pub(super) newest_wave: WaveState,
    pub(super) blocker: Option<Blocker>,
    /// No wave starts before this.
    pub(super) retry_at: Moment,
    /// Steps that have been applied, and not yet passed to the journal.
    unwritten: Vec<JournalEntry>,
    /// When other accounts were last told its state.
    shared_at: Option<Moment>,
    checks: Checks,
    latecomers: Option<Latecomers>,
    /// As of the latest tick.
    is_at_rest: bool,
    has_news: bool,
    is_left: bool,
}

/// An error that keeps waves from starting.
#[derive(Debug, thiserror::Error)]
pub enum Blocker {
    #[error("nothing more starts until the journal can be written: {0}")]
    Journal(String),
    #[error("the master refused the next job: {0}")]
    Refused(PublishError),
    #[error("the master refused the health check: {0}")]
    CheckRefused(PublishError),
    #[error("{} has taken the rollout over", text::line(.0))]
    TakenOver(String),
}

impl Driver {
    pub(super) fn new(rollout: Rollout) -> Self {
        Self {
            latecomers: rollout.plan().latecomers.clone(),
            rollout,
            waves: HashMap::new(),
            newest_wave: WaveState::Idle,
            blocker: None,
            retry_at: Moment::default(),
            unwritten: Vec::new(),
            shared_at: None,
            checks: Checks::default(),
            is_at_rest: false,
            has_news: true,
            is_left: false,
        }
    }

    pub fn rollout(&self) -> &Rollout {
        &self.rollout
    }

    pub fn id(&self) -> &Jid {
        &self.rollout.plan().id
    }

    pub fn blocker(&self) -> Option<&Blocker> {
        self.blocker.as_ref()
    }

    /// What delays the rollout, other than its own rules.
    pub fn hold(&self, state: &MasterState) -> Option<String> {
        if self.rollout.ended().is_some() && !self.is_taken_over() {
            None
        } else if let Some(blocker) = &self.blocker {
            Some(blocker.to_string())
        } else if !state.connection.is_up() {
            Some("the master is not answering, so nothing starts".into())
        } else {
            let is_tracing = self.newest_wave == WaveState::Tracing;
            is_tracing.then(|| "finding out whether the last job reached the master".into())
        }
    }

    /// Whether nothing is running, about to start, or being probed.
    pub fn is_at_rest(&self) -> bool {
        self.is_at_rest
    }

    pub fn is_taken_over(&self) -> bool {
        self.rollout.is_taken_over()
    }

    pub(super) fn is_left(&self) -> bool {
        self.is_left
    }

    /// Whether it needs ticks. If not, only the operator or an event can move it.
    pub(super) fn is_busy(&self) -> bool {
        let is_halted = self.rollout.is_at_rest() || self.is_check_refused();
        let is_idle = self.is_at_rest && (is_halted || self.rollout.ended().is_some());
        !self.is_left && (self.has_news || !is_idle)
    }

    pub(super) fn resume(&mut self, state: &mut MasterState, now: Moment) {
        if self.rollout.can_resume() {
            self.steer(state, [Step::Gap, Step::Proceed], now);
        }
        for jid in self.rollout.running_waves() {
            if Some(&jid) != self.rollout.unconfirmed() {
                self.follow_wave(state, &jid, now);
            }
        }
    }

    /// The steps apply even if the journal cannot be written, because then no wave can start.
    pub(super) fn steer(
        &mut self,
        state: &mut MasterState,
        steps: impl IntoIterator<Item = Step>,
        now: Moment,
    ) {
        for step in steps {
            if step == Step::Proceed {
                self.blocker = None;
            }
            self.apply_and_journal(state, step, now);
        }
        (self.is_at_rest, self.has_news) = (false, true);
    }

    /// Without a [`Step::End`] before this, the journal shows the rollout as interrupted.
    pub(super) fn leave(&mut self, state: &mut MasterState, why: &str, now: Moment) {
        self.is_left = true;
        if self.newest_wave == WaveState::Recording {
            self.withdraw_wave(state, now);
        }
        let undecided = self.latecomers.take().map(|it| it.undecided);
        for id in undecided.unwrap_or_default().into_keys() {
            let cause = Cause::Skipped;
            self.apply_and_journal(state, Step::LeftOut { id, cause }, now);
        }
        for row in self.rollout.never_started(why) {
            state.change_job(self.id(), |parent| parent.put(row));
        }
    }

    /// Another account has claimed the rollout.
    pub(super) fn hand_over(&mut self, state: &mut MasterState, user: String, now: Moment) {
        let blocker = Blocker::TakenOver(user);
        self.apply_and_journal(state, Step::TakenOver, now);
        self.leave(state, &blocker.to_string(), now);
        (self.blocker, self.is_at_rest) = (Some(blocker), true);
    }

    fn on_note(&mut self, state: &mut MasterState, load: &Load, now: Moment) {
        let own = self.rollout.plan().claim.as_ref();
        match Note::of(load) {
            Some(Note::Ask(id)) if id == *self.id() && self.rollout.ended().is_none() => {
                state
                    .requests
                    .push(Request::SayDriving(id, load.jid.clone()));
            }
            Some(Note::Claim(id, claim))
                if id == *self.id() && claim.turn > own.map_or(0, |it| it.turn) =>
            {
                self.hand_over(state, load.user.clone(), now);
            }
            _ => {}
        }
    }

    pub(super) fn on_changes(&mut self, state: &mut MasterState, changes: &Changes, now: Moment) {
        if changes.is_empty() {
            return;
        }
        self.has_news = true;
        self.apply_publish_result(state, now);
        if changes.roll_calls {
            self.admit_latecomers(state, now);
        }
        if changes.connection && self.rollout.ended().is_none() {
            self.apply_and_journal(state, Step::Gap, now);
        }
        for event in &changes.events {
            match &event.kind {
                EventKind::Progress {
                    jid,
                    id,
                    done,
                    total,
                } if self.waves.contains_key(jid) => {
                    self.rollout.note_progress(jid, id, *done, *total);
                }
                EventKind::Published(load) => self.on_note(state, load, now),
                EventKind::MinionStarted(id) => self.on_restart(state, id, now),
                _ => {}
            }
        }
        for jid in &changes.jobs {
            let (Some(seen), Some(wave)) = (self.waves.get_mut(jid), state.jobs.get(jid)) else {
                continue;
            };
            let changed = wave.changed_since(std::mem::replace(seen, wave.revision()));
            for id in Vec::from_iter(changed.map(|(_, row)| row.id.clone())) {
                self.read_row(state, jid, &id, now);
            }
        }
    }

    pub(super) fn tick(&mut self, state: &mut MasterState, now: Moment) {
        if self.rollout.ended().is_none() {
            self.trace_wave(state, now);
            self.admit_latecomers(state, now);
            if state.connection.is_up() {
                self.check_health(state, now);
                self.record_next_wave(state, now);
            }
        }
        let is_at_rest = self.has_nothing_open(state);
        state.changes.rollouts |= is_at_rest != self.is_at_rest;
        (self.is_at_rest, self.has_news) = (is_at_rest, false);

        // Only the operator may give up on a minion that waits or holds a slot.
        let rollout = &self.rollout;
        let left = rollout.count(Mark::Waiting) + rollout.held_by_silent() + rollout.working();
        if is_at_rest && rollout.ended().is_none() && (left == 0 || rollout.is_aborted()) {
            self.apply_and_journal(state, Step::End, now);
        }
    }

    fn is_check_refused(&self) -> bool {
        matches!(self.blocker, Some(Blocker::CheckRefused(_)))
    }

    fn has_nothing_open(&self, state: &MasterState) -> bool {
        let is_probed = |jid: &Jid| {
            state.is_loading(jid) || state.jobs.get(jid).is_some_and(|wave| !wave.is_settled())
        };
        let is_idle = match self.blocker {
            None => self.rollout.is_at_rest(),
            Some(Blocker::CheckRefused(_)) => self.rollout.count(Mark::Running) == 0,
            Some(_) => self.rollout.working() == 0,
        };
        is_idle
            && !self.latecomers.iter().any(Latecomers::are_expected)
            && self.checks.is_idle()
            && !self.rollout.running_waves().iter().any(is_probed)
    }

    fn on_restart(&mut self, state: &mut MasterState, id: &str, now: Moment) {
        let Some(step) = self.rollout.on_restart(id) else {
            return;
        };
        if state.connection.minions_may_reconnect(now) {
            // It may only have reconnected, so the check at the deadline decides.
            self.apply_and_journal(state, Step::Gap, now);
        } else {
            self.checks.forget(id);
            self.apply_and_journal(state, step, now);
        }
    }

    fn admit_latecomers(&mut self, state: &mut MasterState, now: Moment) {
        let Some(latecomers) = &mut self.latecomers else {
            return;
        };
        for (id, latecomer) in latecomers.update(state.roll_call(&latecomers.roll_call)) {
            let step = match latecomer {
                Latecomer::Joins => {
                    let group = self.group_of(&id, state).unwrap_or_default();
                    Step::Join { id, group }
                }
                Latecomer::LeftOut(cause) => Step::LeftOut { id, cause },
                Latecomer::Unlisted => Step::LeftOut {
                    id,
                    cause: Cause::MatchedLate,
                },
            };
            self.apply_and_journal(state, step, now);
        }
    }

    /// The minion's value of the grain that the rollout is spread by.
    fn group_of(&self, id: &str, state: &MasterState) -> Option<String> {
        let path = &self.rollout.plan().spread.as_ref()?.grain;
        let value = state.fleet.grain(state.fleet.find(id)?, path)?;
        Some(value.python_str().into_owned())
    }

    fn check_health(&mut self, state: &mut MasterState, now: Moment) {
        if self.rollout.plan().check.is_none() {
            return;
        }
        // A silent minion's row does not change again, but its deadline may have passed.
        let running = self
            .rollout
            .under_way()
            .filter(|it| it.stage == Stage::Running);
        let silent: Vec<_> = running
            .filter_map(|member| Some((member.jid.clone()?, member.id.clone())))
            .filter(|(jid, id)| matches!(self.update(state, jid, id), Some(JobUpdate::Silent(_))))
            .collect();
        for (jid, id) in &silent {
            self.read_row(state, jid, id, now);
        }
        for (id, health) in self.checks.answers(state, &self.rollout, now) {
            if let Health::Refused(refusal) = health {
                self.blocker = Some(Blocker::CheckRefused(refusal));
                self.apply_and_journal(state, Step::Pause, now);
            } else if let Some(step) = self.rollout.on_health(&id, health, now) {
                self.apply_and_journal(state, step, now);
            }
        }
        if !self.is_check_refused() {
            self.checks.ask(state, &self.rollout, now);
        }
    }

    fn update(&self, state: &MasterState, wave: &Jid, id: &str) -> Option<JobUpdate> {
        JobUpdate::of(state.jobs.get(wave)?.row(id)?, &self.rollout.plan().call)
    }

    /// Passes a minion's row in a wave to the state machine.
    fn read_row(&mut self, state: &mut MasterState, wave: &Jid, id: &MinionId, now: Moment) {
        let update = self.update(state, wave, id);
        match update.and_then(|update| self.rollout.on_job_update(wave, id, update, now)) {
            Some(step) => self.apply_and_journal(state, step, now),
            None => self.update_parent_row(state, id),
        }
    }

    /// Applies a step, and queues it for the journal.
    pub(super) fn apply_and_journal(&mut self, state: &mut MasterState, step: Step, at: Moment) {
        let entry = JournalEntry { at, step };
        self.apply(state, &entry);
        self.unwritten.push(entry);
    }

    pub(super) fn apply(&mut self, state: &mut MasterState, entry: &JournalEntry) {
        self.rollout.apply(entry);
        let touched = self.rollout.touched_by(&entry.step);
        let step: &str = (&entry.step).into();
        tracing::info!(rollout = %self.id(), step, minions = touched.len(), first = ?touched.first(), "rollout step");
        for id in touched {
            self.update_parent_row(state, &id);
        }
        state.rollout_changed();
    }

    fn update_parent_row(&self, state: &mut MasterState, id: &str) {
        let row_in = |jid: &Jid| state.jobs.get(jid)?.row(id);
        let row = if let Some(member) = self.rollout.member(id) {
            let wave = member.jid.as_ref().filter(|it| self.waves.contains_key(it));
            let seen = wave.and_then(row_in).or_else(|| row_in(self.id()));
            self.rollout.row(member, seen)
        } else if let Some((id, cause)) = self.rollout.plan().left_out.get_key_value(id) {
            Row::because(id.clone(), *cause)
        } else {
            return;
        };
        state.change_job(self.id(), |parent| parent.put(row));
    }

    pub(super) fn write_journal(&mut self, state: &mut MasterState) {
        if !self.unwritten.is_empty() || self.is_left {
            self.request_write(state, None);
        }
    }

    /// A snapshot for other accounts, if the waves would not tell them what is about to be written.
    fn snapshot_if_due(&mut self, state: &MasterState) -> Option<Snapshot> {
        let has_check = self.rollout.plan().check.is_some();
        let is_news = |&JournalEntry { at, ref step }: &JournalEntry| match step {
            Step::Ended { .. } => {
                has_check
                    && self
                        .shared_at
                        .is_none_or(|it| at.since(it) >= SHARE_CHECKS_EVERY)
            }
            Step::Join { .. } | Step::Window { .. } | Step::Skip { .. } | Step::Retry { .. } => {
                true
            }
            Step::LiftHold
            | Step::Pause
            | Step::Proceed
            | Step::Accept
            | Step::Abort
            | Step::End => true,
            _ => false,
        };
        let is_due = self.shared_at.is_none() || self.unwritten.iter().any(is_news);
        let plan = self.rollout.plan();
        (is_due && plan.is_shared && !plan.erased && !self.is_taken_over()).then(|| {
            self.shared_at = Some(state.clock);
            self.rollout.snapshot(&state.secrets)
        })
    }

    pub(super) fn request_write(&mut self, state: &mut MasterState, start: Option<JournalEntry>) {
        if let Some(snapshot) = self.snapshot_if_due(state) {
            state.requests.push(Request::Share(snapshot.into()));
        }
        state.requests.push(Request::WriteJournal(JournalWrite {
            plan: self.rollout.plan().clone(),
            can_resume: self.rollout.can_resume(),
            entries: std::mem::take(&mut self.unwritten),
            start,
        }));
    }
}

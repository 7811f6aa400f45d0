//! Driving a rollout: each wave is journaled, then launched as an ordinary job, and what comes of
//! it is fed back to the state machine.

mod checks;
mod neighbours;
mod recovery;
mod waves;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use checks::Checks;
pub use neighbours::{Conflict, live, overlaps_now};
use recovery::Inquiry;
pub use recovery::{Recovered, recall, recover, unfinished};

use super::{Changes, Session, now};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::job::{Cause, Job, Row};
use crate::engine::probing::roll_call::{Latecomer, Latecomers};
use crate::engine::protocol::event::EventKind;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::PublishError;
use crate::engine::rollout::{Health, JournalEntry, Mark, Plan, Rollout, Sign, Stage, Step};
use crate::engine::state::MasterState;
use crate::store::journal::{self, Journal, Journals};

/// How often [`Driver::advance`] wants to be called while the rollout goes on.
pub const TICK: Duration = Duration::from_millis(25);

pub struct Driver {
    rollout: Arc<Rollout>,
    journal: Journal,
    /// How far each wave's changes have been taken in.
    waves: HashMap<Jid, usize>,
    inquiry: Option<Inquiry>,
    checks: Checks,
    latecomers: Option<Latecomers>,
    fault: Option<Blocker>,
    not_before: Moment,
    is_journal_behind: bool,
}

/// What keeps waves from starting, apart from the rollout's own rules and a master that is away.
#[derive(Debug, thiserror::Error)]
pub enum Blocker {
    #[error("nothing starts unrecorded: {0}")]
    Journal(journal::Error),
    #[error("the master refused a wave: {0}")]
    Refused(PublishError),
    #[error("the master refused the health check: {0}")]
    CheckRefused(PublishError),
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Journal(#[from] journal::Error),
    #[error(transparent)]
    Conflict(#[from] Conflict),
}

impl Driver {
    pub fn start(
        session: &mut Session,
        mut plan: Plan,
        allow_overlap: bool,
    ) -> Result<Self, StartError> {
        let (store, master) = (session.store(), &session.state().master);
        let journals = Journals::under(store.root());
        // Of two that start at once, the second must see the first.
        let turn = journals.lock()?;
        plan.overlaps = neighbours::overlaps_now(store, session.master(), &plan);
        if !allow_overlap {
            Conflict::among(&plan.overlaps)?;
        }
        journals.prune(&session.state().secrets);
        let journal = journals.create(&master.identity, store.person(), &plan)?;
        drop(turn);
        let mut rollout = Rollout::new(plan);
        let (mut ledger, _) = rollout.ledger(&master.user, Vec::new(), now());
        for id in rollout
            .plan()
            .latecomers
            .iter()
            .flat_map(|it| it.undecided.keys())
        {
            ledger.put(Row::because(id.clone(), Cause::Asking));
        }
        Ok(Self::new(session, rollout, journal, ledger))
    }

    /// Those in flight are asked about, never sent the job again.
    pub fn resume(
        session: &mut Session,
        Recovered {
            rollout,
            journal,
            ledger,
        }: Recovered,
    ) -> Self {
        let mut driver = Self::new(session, rollout, journal, ledger);
        let state = session.state_mut();
        if driver.rollout.can_resume() {
            driver.steer(state, [Step::Gap, Step::Proceed]);
        }
        for jid in driver.rollout.running_waves() {
            if Some(&jid) != driver.rollout.unconfirmed() {
                driver.adopt(state, &jid);
            }
        }
        driver
    }

    fn new(session: &mut Session, rollout: Rollout, journal: Journal, ledger: Job) -> Self {
        session.set_last_job(ledger.jid());
        session.state_mut().drive(ledger);
        session.state_mut().open(&rollout.plan().id);
        Self {
            latecomers: rollout.plan().latecomers.clone(),
            rollout: Arc::new(rollout),
            journal,
            waves: HashMap::new(),
            inquiry: None,
            checks: Checks::default(),
            fault: None,
            not_before: Moment::default(),
            is_journal_behind: false,
        }
    }

    /// A change makes a new `Arc` if the old one is still held elsewhere.
    pub fn rollout(&self) -> &Arc<Rollout> {
        &self.rollout
    }

    pub fn id(&self) -> &Jid {
        &self.rollout.plan().id
    }

    pub fn fault(&self) -> Option<&Blocker> {
        self.fault.as_ref()
    }

    pub fn is_check_refused(&self) -> bool {
        matches!(self.fault, Some(Blocker::CheckRefused(_)))
    }

    /// What holds the rollout up from outside.
    pub fn hold(&self, state: &MasterState) -> Option<String> {
        match &self.fault {
            _ if self.rollout.ended().is_some() => None,
            Some(fault) => Some(fault.to_string()),
            None if !state.connection.is_up() => {
                Some("the master is not answering, so nothing starts".into())
            }
            None => self
                .inquiry
                .as_ref()
                .map(|_| "finding out whether the last wave reached the master".into()),
        }
    }

    /// Whether nothing is running, about to start, or being asked about.
    pub fn is_at_rest(&self, state: &MasterState) -> bool {
        let is_asked_about = |jid: &Jid| {
            state.is_opening(jid) || state.jobs.get(jid).is_some_and(|wave| !wave.is_settled())
        };
        let is_still = match self.fault {
            None => self.rollout.is_at_rest(),
            Some(Blocker::CheckRefused(_)) => self.rollout.count(Mark::Running) == 0,
            Some(_) => self.rollout.working() == 0,
        };
        is_still
            && !self.latecomers.iter().any(Latecomers::are_expected)
            && self.checks.is_idle()
            && !self.rollout.running_waves().iter().any(is_asked_about)
    }

    /// Takes the operator's steps. They hold even if the journal cannot be written, since the next
    /// wave cannot start until it is.
    pub fn steer(&mut self, state: &mut MasterState, steps: impl IntoIterator<Item = Step>) {
        for step in steps {
            if step == Step::Proceed {
                self.fault = None;
            }
            self.take(state, step);
        }
        self.flush(state);
    }

    /// Shows those still waiting as skipped, and why. With no [`Step::End`], it stays unfinished.
    pub fn leave(&mut self, state: &mut MasterState, why: &str) {
        let undecided = self.latecomers.take().map(|it| it.undecided);
        for id in undecided.unwrap_or_default().into_keys() {
            self.take(
                state,
                Step::LeftOut {
                    id,
                    cause: Cause::Skipped,
                },
            );
        }
        self.flush(state);
        self.rollout
            .never_started(why)
            .for_each(|row| state.put_row(self.id(), row));
    }

    pub fn changes(&mut self, state: &mut MasterState, changes: &Changes) {
        self.follow_delivery(state);
        if changes.roll_calls {
            self.admit_latecomers(state);
        }
        if changes.link && self.rollout.ended().is_none() {
            self.take(state, Step::Gap);
        }
        for event in &changes.events {
            match &event.kind {
                EventKind::Progress {
                    jid,
                    id,
                    done,
                    total,
                } if self.waves.contains_key(jid) => {
                    Arc::make_mut(&mut self.rollout).note_progress(jid, id, *done, *total);
                }
                EventKind::MinionStarted(id) => match self.rollout.on_restart(id) {
                    None => {}
                    // After a gap, the check at the deadline decides instead.
                    Some(_) if state.connection.minions_may_reconnect(now()) => {
                        self.take(state, Step::Gap)
                    }
                    Some(step) => {
                        self.checks.forget(id);
                        self.take(state, step);
                    }
                },
                _ => {}
            }
        }
        for jid in &changes.jobs {
            let (Some(seen), Some(wave)) = (self.waves.get_mut(jid), state.jobs.get(jid)) else {
                continue;
            };
            let changed = wave.changed_since(std::mem::replace(seen, wave.revision()));
            for id in changed.map(|(_, row)| row.id.clone()).collect::<Vec<_>>() {
                self.mirror(state, jid, &id);
            }
        }
        if self.rollout.ended().is_some() {
            self.flush(state);
        }
    }

    /// Does what is due.
    pub fn advance(&mut self, session: &mut Session) {
        if self.rollout.ended().is_some() {
            return;
        }
        self.inquire(session);
        let master = session.master().clone();
        let state = session.state_mut();
        self.admit_latecomers(state);
        if state.connection.is_up() {
            self.check_health(state);
            self.launch_wave(state, &master);
        }
        self.flush(state);
    }

    fn admit_latecomers(&mut self, state: &mut MasterState) {
        let Some(latecomers) = &mut self.latecomers else {
            return;
        };
        let roll_call = state.roll_call(&latecomers.roll_call);
        for (id, fate) in latecomers.update(roll_call) {
            let step = match fate {
                Latecomer::Joins => {
                    let spread = self.rollout.plan().spread.as_ref();
                    let group = spread
                        .zip(state.fleet.find(&id))
                        .and_then(|(spread, minion)| state.fleet.grain(minion, &spread.grain));
                    let group = group.map(|value| value.python_str().into_owned());
                    Step::Join {
                        id,
                        group: group.unwrap_or_default(),
                    }
                }
                Latecomer::LeftOut(cause) => Step::LeftOut { id, cause },
                Latecomer::TurnedUp => Step::LeftOut {
                    id,
                    cause: Cause::MatchedLate,
                },
            };
            self.take(state, step);
        }
    }

    fn check_health(&mut self, state: &mut MasterState) {
        if self.rollout.plan().check.is_none() {
            return;
        }
        // Their rows will not change again, but their deadline draws near.
        let running = self
            .rollout
            .under_way()
            .filter(|member| member.stage == Stage::Running);
        let away: Vec<_> = running
            .filter_map(|member| Some((member.jid.clone()?, member.id.clone())))
            .filter(|(jid, id)| {
                let row = state.jobs.get(jid).and_then(|wave| wave.row(id));
                let sign = row.and_then(|row| Sign::of(row, &self.rollout.plan().call));
                matches!(sign, Some(Sign::Silent(_)))
            })
            .collect();
        away.iter()
            .for_each(|(jid, id)| self.mirror(state, jid, id));

        for (id, health) in self.checks.answers(state, &self.rollout) {
            if let Health::Refused(refusal) = health {
                self.fault = Some(Blocker::CheckRefused(refusal));
                self.take(state, Step::Pause);
            } else if let Some(step) = self.rollout.on_health(&id, health, now()) {
                self.take(state, step);
            }
        }
        if !self.is_check_refused() {
            self.checks.ask(state, &self.rollout);
        }
    }

    /// Takes in a minion's row of a wave.
    fn mirror(&mut self, state: &mut MasterState, jid: &Jid, id: &MinionId) {
        let row = state.jobs.get(jid).and_then(|wave| wave.row(id));
        let sign = row.and_then(|row| Sign::of(row, &self.rollout.plan().call));
        match sign.and_then(|sign| self.rollout.on_sign(jid, id, sign, now())) {
            Some(step) => self.take(state, step),
            None => self.show(state, id),
        }
    }

    fn take(&mut self, state: &mut MasterState, step: Step) {
        let entry = JournalEntry { at: now(), step };
        self.journal.note(&entry);
        self.apply(state, &entry);
    }

    fn apply(&mut self, state: &mut MasterState, entry: &JournalEntry) {
        Arc::make_mut(&mut self.rollout).apply(entry);
        self.rollout
            .touched_by(&entry.step)
            .iter()
            .for_each(|id| self.show(state, id));
    }

    /// Brings a minion's row of the ledger up to date.
    fn show(&self, state: &mut MasterState, id: &str) {
        let Some(member) = self.rollout.member(id) else {
            if let Some((id, cause)) = self.rollout.plan().left_out.get_key_value(id) {
                state.put_row(self.id(), Row::because(id.clone(), *cause));
            }
            return;
        };
        let row_in = |jid: &Jid| state.jobs.get(jid)?.row(id);
        let seen = member
            .jid
            .as_ref()
            .filter(|jid| self.waves.contains_key(jid))
            .and_then(row_in);
        let row = self.rollout.row(member, seen.or_else(|| row_in(self.id())));
        state.put_row(self.id(), row);
    }

    /// Only a wave depends on the journal, and its own write will fail too.
    fn flush(&mut self, state: &mut MasterState) {
        let kept = self.journal.keep_secrets_for(&self.rollout, &state.secrets);
        let error = self.journal.flush().and(kept).err();
        let was_behind = std::mem::replace(&mut self.is_journal_behind, error.is_some());
        if let Some(error) = error.filter(|_| !was_behind) {
            state.report(error.to_string());
        }
    }
}

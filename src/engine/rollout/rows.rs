//! Between a rollout and job rows: what a row of a child job means for the rollout, and the row
//! that each minion has in the rollout's parent job.

use super::{Check, Health, JobUpdate, JournalEntry, Mark, Member, Outcome, Rollout, Stage, Step};
use crate::engine::MinionId;
use crate::engine::call::{functions, redact};
use crate::engine::data::time::Moment;

use crate::engine::job::{Cause, Delivery, Flag, Job, Ran, Row, Status};
use crate::engine::protocol::event::{CachedJob, Load};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, PublishError, Purpose, WireTarget};
use crate::engine::results::returns;

impl JobUpdate {
    /// What a minion's row in its wave of `call` says, if anything yet.
    pub fn of(row: &Row, call: &Call) -> Option<Self> {
        let outcome = match row.status {
            // It cannot be probed, so it keeps its slot, but is not waited for.
            _ if row.cause == Some(Cause::NotAsked) => {
                return Some(Self::Silent(Moment::default()));
            }
            Status::Pending | Status::Skipped | Status::Unknown => return None,
            Status::Running => return Some(Self::Running),
            Status::Unreachable => {
                return Some(Self::Silent(row.silent_since().unwrap_or_default()));
            }
            Status::Ok if row.returned_false() && !functions::only_reads(call) => {
                return Some(Self::Over(Outcome::Failed, "returned false".into()));
            }
            Status::Ok => return Some(Self::Over(Outcome::Ok, String::new())),
            Status::Failed => Outcome::Failed,
            Status::Lost | Status::NotMatching => Outcome::Lost,
            Status::NoKey => Outcome::NoKey,
            Status::Stopped => Outcome::Stopped,
        };
        let note = match (&row.ret, row.cause) {
            (Some(ret), _) => redact::text(&returns::why_failed(ret)),
            (None, cause) => cause.map(Cause::brief).unwrap_or_default().into(),
        };
        Some(Self::Over(outcome, note))
    }
}

impl Health {
    /// What a round of the health check says of a minion, if anything yet.
    pub fn of(round: &Job, id: &str, check: &Check, now: Moment) -> Option<Self> {
        let row = round.row(id)?;
        Some(match (&row.ret, round.delivery()) {
            (Some(ret), _) if check.is_passed_by(ret) => Self::Passed,
            (Some(ret), _) => Self::Failed(redact::text(&returns::headline(&ret.value))),
            (_, Delivery::Unconfirmed(_) | Delivery::Refused(PublishError::NotSent(_))) => {
                Self::NotAsked
            }
            (_, Delivery::Refused(PublishError::NoMatch)) => Self::Failed("its key is gone".into()),
            (_, Delivery::Refused(refusal)) => Self::Refused(refusal.clone()),
            _ if !row.status.is_open() || row.cause == Some(Cause::NotAsked) => Self::NoAnswer,
            _ if row.status == Status::Running && now > round.started + check.deadline => {
                Self::Failed("it still runs".into())
            }
            _ => return None,
        })
    }
}

impl Rollout {
    /// The parent job of the waves, with the returns that the `cached` ones hold. Also returns the
    /// steps that those returns caused, for the journal.
    pub fn parent_job(
        &mut self,
        user: &str,
        cached: Vec<CachedJob>,
        now: Moment,
    ) -> (Job, Vec<JournalEntry>) {
        let left_out = self
            .plan
            .left_out
            .iter()
            .map(|(id, cause)| Row::because(id.clone(), *cause));
        let rows = self.members.values().map(|member| self.row(member, None));
        let mut parent = Job::parent_of(
            self.load(&self.plan.id, Vec::new(), user),
            rows.chain(left_out),
            now,
        );
        parent.typed_target = Some(self.plan.target.clone());

        // With the whole call, the job can be run again.
        if let Some(wave) = cached
            .iter()
            .find(|wave| self.plan.erased && wave.load.has_args)
        {
            parent.load.call = wave.load.call.clone();
        }

        let mut entries = Vec::new();
        for cached in cached {
            let mut wave = Job::from_load(cached.load.clone(), now);
            wave.backfill(cached);
            for row in wave.rows() {
                if let Some(step) = JobUpdate::of(row, &self.plan.call)
                    .and_then(|update| self.on_job_update(wave.jid(), &row.id, update, now))
                {
                    self.apply(entries.push_mut(JournalEntry { at: now, step }));
                }
                if let Some(member) = self
                    .member(&row.id)
                    .filter(|member| member.jid.as_ref() == Some(wave.jid()))
                {
                    parent.put(self.row(member, Some(row)));
                }
            }
        }
        (parent, entries)
    }

    /// The rollout's job as it goes to `minions`.
    pub fn load(&self, jid: &Jid, minions: Vec<MinionId>, user: &str) -> Load {
        let target = WireTarget::list(&minions);
        Load {
            minions,
            purpose: Some(Purpose::Rollout(self.plan.id.clone())),
            ..Load::new(jid.clone(), target, self.plan.call.clone(), user)
        }
    }

    /// The minions whose rows `step` may have changed.
    pub fn touched_by(&self, step: &Step) -> Vec<MinionId> {
        match step {
            Step::Start { minions, .. } => minions.clone(),
            Step::Checking { id }
            | Step::Restarted { id }
            | Step::Silent { id }
            | Step::Heard { id }
            | Step::Ended { id, .. }
            | Step::Join { id, .. }
            | Step::LeftOut { id, .. }
            | Step::Skip { id }
            | Step::Retry { id } => vec![id.clone()],
            Step::Unsent { .. } | Step::Proceed | Step::Abort | Step::TakenOver | Step::End => {
                self.waiting().map(|member| member.id.clone()).collect()
            }
            Step::Sent { .. }
            | Step::Gap
            | Step::Window { .. }
            | Step::LiftHold
            | Step::Pause
            | Step::Accept => Vec::new(),
        }
    }

    /// The rows of those still waiting, once nobody is going to start them.
    pub fn never_started(&self, why: &str) -> impl Iterator<Item = Row> {
        let note = format!("It was still waiting, but {why}.");
        self.waiting()
            .map(move |member| Row::because(member.id.clone(), Cause::Skipped).with_note(&note))
    }

    /// The member's row in the parent job. `seen` is its row in its wave, which the rollout overrides.
    pub fn row(&self, member: &Member, seen: Option<&Row>) -> Row {
        let mut row = self.row_without_flags(member, seen);
        if self.plan.stale.contains(&member.id) && !row.flags.contains(&Flag::Stale) {
            row.flags.push(Flag::Stale);
        }
        row
    }

    fn row_without_flags(&self, member: &Member, seen: Option<&Row>) -> Row {
        let because = |cause| Row::because(member.id.clone(), cause);
        let seen = seen
            .cloned()
            .unwrap_or_else(|| Row::pending(member.id.clone()));
        let note = member.note.as_deref().map(str::to_owned);
        // Whatever came of it afterwards, a return shows that the job ran.
        let despite_return = |cause: Cause| Row {
            ran: if seen.ret.is_some() {
                Ran::Yes
            } else {
                Ran::Unknown
            },
            ret: seen.ret.clone(),
            changed: seen.changed,
            would_change: seen.would_change,
            note: note.clone(),
            ..because(cause)
        };
        let outcome = match member.stage {
            Stage::Waiting if self.ended.is_none() && !self.aborted => {
                return because(Cause::Waiting);
            }
            Stage::Waiting => return because(Cause::Skipped),
            Stage::Running if seen.cause == Some(Cause::NotAsked) => return seen,
            _ if member.mark() == Mark::Silent && seen.status != Status::Unreachable => {
                return despite_return(Cause::Silent);
            }
            Stage::Running
                if member.mark() == Mark::Running && seen.status == Status::Unreachable =>
            {
                return Row {
                    silent: true,
                    ..Row::pending(seen.id)
                };
            }
            Stage::Running => return seen,
            Stage::Checking => return despite_return(Cause::Checking),
            Stage::Done(outcome) => outcome,
        };
        let (status, cause) = match outcome {
            Outcome::Skipped => {
                return because(Cause::Skipped).with_note("The operator skipped it.");
            }
            Outcome::Unhealthy => return despite_return(Cause::Unhealthy),
            Outcome::Ok => (
                Status::Ok,
                member.restarted.then_some(Cause::RestartedHealthy),
            ),
            Outcome::Failed => (Status::Failed, None),
            Outcome::Lost => (Status::Lost, Some(Cause::ReturnLost)),
            Outcome::Stopped => (Status::Stopped, Some(Cause::Stopped)),
            Outcome::NoKey => (Status::NoKey, Some(Cause::NoSuchMinion)),
        };
        match cause {
            _ if seen.status == status => seen,
            Some(cause) if seen.ret.is_none() => because(cause),
            _ => Row {
                status,
                ran: Ran::Yes,
                cause: None,
                note: if seen.ret.is_none() { note } else { None },
                ..seen
            },
        }
    }
}

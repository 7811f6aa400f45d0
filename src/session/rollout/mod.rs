//! A rollout from start to end: [`ChooseParticipants`], [`StartRollout`], then any number of
//! [`SteerRollout`]. The state's [`Driver`](crate::engine::state::rollouts::Driver) sends the waves.

mod overlaps;
mod recovery;
mod sharing;
mod takeover;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use overlaps::Conflict;
pub(super) use recovery::read_journal;
pub use recovery::{ListInterrupted, ListUnfinished, ResumeRollout};
use sharing::Ownership;
pub(super) use sharing::Sharer;
pub(super) use takeover::Traces;
pub use takeover::{Refusal, ReviewTakeover};

use super::stored::Flush;
use super::{Command, Error, Handle, Session, now};
use crate::engine::MinionId;
use crate::engine::call::functions::Brief;
use crate::engine::job::Status;
use crate::engine::probing::recipients::{Mode, Recipients};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;
use crate::engine::rollout::plan::Participants;
use crate::engine::rollout::{JournalEntry, Plan, Step};
use crate::engine::state::WaitFor;
use crate::engine::state::rollouts::{Blocker, JournalWrite};
use crate::engine::target::Preview;
use crate::store::journal::Journals;

/// An older dry run does not change the order.
const DRY_RUN_COUNTS_FOR: Duration = Duration::from_hours(1);

/// Asks the minions who takes part, and looks for other rollouts on them. Also returns a new id
/// for the rollout.
pub struct ChooseParticipants {
    pub preview: Arc<Preview>,
    pub call: Call,
    pub mode: Mode,
    /// Recipients that were chosen a moment ago. If they all answered, they are not asked again.
    pub chosen: Option<Recipients>,
    pub subset: Option<usize>,
}

impl Command for ChooseParticipants {
    type Output = Result<(Jid, Participants), Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let preview = &self.preview;
        let mode = if self.mode == Mode::AskAll {
            Mode::AskAll
        } else {
            Mode::Listed
        };
        let mut recipients = match self.chosen {
            Some(recipients) if recipients.mode == mode => recipients,
            _ => {
                session
                    .recipients(preview, mode, WaitFor::PromptAnswers)
                    .await?
            }
        };
        // A subset is drawn only once, so if it is short of minions, wait for the slow ones.
        let is_short = self.subset.is_some_and(|size| size > recipients.run.len());
        if is_short && recipients.undecided().next().is_some() {
            recipients = session
                .recipients(preview, mode, WaitFor::AllAnswers)
                .await?;
        }
        let live = overlaps::live(&session, &recipients.run).await;
        let id = session.with(|session| session.state.new_jid(now())).await;
        let participants = Participants {
            failed_dry_run: failed_dry_run(&session, &self.call)
                .await
                .unwrap_or_default(),
            ..Participants::new(preview, recipients, live)
        };
        Ok((id, participants))
    }
}

/// The minions that failed this person's last job, if that was a dry run of `call`.
async fn failed_dry_run(session: &Handle, call: &Call) -> Option<BTreeSet<MinionId>> {
    if !call.fun.starts_with("state.") {
        return None;
    }
    let last = session.with(|it| it.state.last_job.jid()).await.ok()?;
    last.time()
        .filter(|at| now().since(*at) < DRY_RUN_COUNTS_FOR)?;
    let dry_run = session.master.load(&last).await.ok()??.call;
    let arguments = |call: &Call| call.clone().without_keywords(|name| name == "test").args;
    let is_same = dry_run.fun == call.fun && arguments(&dry_run) == arguments(call);
    if !is_same || Brief::of(&dry_run).is_test() != Some(true) {
        return None;
    }
    let returns = session.master.job(&last).await.ok()??.returns.into_iter();
    Some(
        returns
            .filter(|it| Status::of(it) == Status::Failed)
            .map(|it| it.id)
            .collect(),
    )
}

/// Creates the journal, and starts the first wave.
pub struct StartRollout {
    pub plan: Plan,
    pub allow_overlap: bool,
}

impl Command for StartRollout {
    type Output = Result<Jid, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let Self {
            mut plan,
            allow_overlap,
        } = self;
        if let Some(spread) = &plan.spread
            && spread.ungrouped().len() == plan.order.len()
        {
            return Err(Error::NoSpreadGrain(spread.grain.clone()));
        }

        if plan.has_chosen_canaries && plan.canary == 0 {
            return Err(Error::NoCanary);
        }

        let (id, master) = (plan.id.clone(), session.master.clone());
        let secrets = session.with(|session| session.state.secrets.clone()).await;
        let recorded = session.disk.run(move |files| -> Result<Plan, Error> {
            let journals = Journals::under(files.store.root());
            // If two processes start at once, the second must see the first.
            let _lock = journals.lock()?;
            plan.overlaps = overlaps::current(&files.store, &master, &plan);
            if !allow_overlap {
                Conflict::among(&plan.overlaps)?;
            }
            journals.prune(&secrets);
            let journal = journals.create(&master.info().identity, files.store.person(), &plan)?;
            files.journals.insert(plan.id.clone(), journal);
            Ok(plan)
        });
        let plan = recorded.await?;

        session
            .with(|session| {
                session.set_last_job(plan.id.clone());
                session.state.start_rollout(plan, now());
            })
            .await;
        Ok(id)
    }
}

/// Pauses, continues, resizes, skips, retries or aborts.
#[derive(Clone)]
pub struct SteerRollout {
    pub id: Jid,
    pub steps: Vec<Step>,
    pub allow_overlap: bool,
}

impl Command for SteerRollout {
    type Output = Result<(), Conflict>;

    async fn run(self, session: Handle) -> Self::Output {
        let (id, steps) = (self.id.clone(), self.steps.clone());
        // It may end while the operator decides, so only now is it known whether it must reopen.
        let reopens = |step: &Step| matches!(step, Step::Proceed | Step::Retry { .. });
        let to_reopen = session.with(move |session| {
            let rollout = session.state.rollouts.ours.get(&id)?.rollout();
            if rollout.ended().is_some() && steps.iter().any(reopens) {
                return Some(rollout.plan().clone());
            }
            session.state.steer_rollout(&id, steps, now());
            None
        });
        let Some(plan) = to_reopen.await else {
            return Ok(());
        };
        // Another rollout may have started since this one ended.
        if !self.allow_overlap {
            let master = session.master.clone();
            let found = session
                .disk
                .run(move |files| overlaps::current(&files.store, &master, &plan));
            Conflict::among(&found.await)?;
        }
        let Self { id, mut steps, .. } = self;
        if !steps.contains(&Step::Proceed) {
            steps.push(Step::Proceed);
        }
        session
            .with(move |it| it.state.steer_rollout(&id, steps, now()))
            .await;
        Ok(())
    }
}

/// Stops driving a rollout, and waits until its journal is written.
pub struct LeaveRollout {
    pub id: Jid,
    /// Why it was cut off. Without a reason, it has gone as far as it can, and is closed.
    pub interruption: Option<&'static str>,
}

impl Command for LeaveRollout {
    /// Why minions were left waiting, if any were.
    type Output = Option<String>;

    async fn run(self, session: Handle) -> Self::Output {
        let id = self.id.clone();
        let why = session.with(move |session| {
            let driver = session.state.rollouts.ours.get(&self.id)?;
            let blocker = driver.blocker();
            let why = (self.interruption.map(String::from))
                .or_else(|| blocker.map(Blocker::to_string))
                .or_else(|| driver.rollout().blocked_reason());
            let is_cut_off =
                self.interruption.is_some() || matches!(blocker, Some(Blocker::Journal(_)));
            if !is_cut_off && driver.rollout().ended().is_none() {
                session
                    .state
                    .steer_rollout(&self.id, vec![Step::End], now());
            }
            session
                .state
                .leave_rollout(&self.id, why.as_deref().unwrap_or_default(), now());
            why
        });
        let why = why.await;
        Flush.run(session.clone()).await;
        if let Some(sharer) = session.with(move |it| it.sharers.remove(&id)).await {
            sharer.flush().await;
        }
        why
    }
}

impl Session {
    fn start_wave_if_ours(&mut self, id: Jid, recorded: Result<Vec<MinionId>, Blocker>) {
        let (Ok(keyless), Some(sharer)) = (&recorded, self.sharers.get(&id).cloned()) else {
            return self.state.wave_recorded(&id, recorded, now());
        };
        let (handle, keyless) = (self.handle(), keyless.clone());
        tokio::spawn(async move {
            // If this process was suspended after the check, it checks once more.
            for is_last in [false, true] {
                let (ownership, id, keyless) = (sharer.check().await, id.clone(), keyless.clone());
                let is_done = handle.with(move |it| {
                    let result = match ownership {
                        Ownership::OursUntil(end) if now() > end && !is_last => return false,
                        Ownership::OursUntil(_) => Ok(keyless),
                        Ownership::TakenBy(user) => Err(Blocker::TakenOver(user)),
                    };
                    it.state.wave_recorded(&id, result, now());
                    true
                });
                if is_done.await {
                    return;
                }
            }
        });
    }
    pub(super) fn write_journal(&self, write: JournalWrite) {
        let (handle, secrets) = (self.handle(), self.state.secrets.clone());
        self.handle.disk.queue(move |files| {
            let id = write.plan.id.clone();
            let Some(journal) = files.journals.get_mut(&id) else {
                return;
            };
            for entry in &write.entries {
                journal.note(entry);
            }
            let kept = journal.keep_secrets_if(write.can_resume, &write.plan, &secrets);

            if let Some(
                entry @ JournalEntry {
                    step: Step::Start { minions, .. },
                    ..
                },
            ) = &write.start
            {
                let keyless = minions
                    .iter()
                    .filter(|id| handle.master.is_key_file_gone(id));
                let result = match kept.and_then(|()| journal.commit(entry)) {
                    Ok(()) => Ok(keyless.cloned().collect()),
                    Err(error) => Err(Blocker::Journal(error.to_string())),
                };
                return handle.send(move |it| it.start_wave_if_ours(id, result));
            }
            // The journal keeps what it could not write, and tries again with the next entry.
            match journal.flush().and(kept) {
                Ok(()) => _ = files.failing.remove(&id),
                Err(error) if files.failing.insert(id) => {
                    handle.send(move |it| it.state.report(error.to_string()));
                }
                Err(_) => {}
            }
        });
    }
}

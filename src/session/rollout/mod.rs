//! A rollout from start to end: [`ChooseParticipants`], [`StartRollout`], then any number of
//! [`SteerRollout`]. The state's [`Driver`](crate::engine::state::rollouts::Driver) sends the waves.

mod overlaps;
mod recovery;

use std::sync::Arc;

pub use overlaps::Conflict;
pub use recovery::{ListUnfinished, ResumeRollout, read_parent};

use super::stored::Flush;
use super::{Command, Error, Handle, Session, now};
use crate::engine::probing::recipients::{Mode, Recipients};
use crate::engine::protocol::jid::Jid;
use crate::engine::rollout::plan::Participants;
use crate::engine::rollout::{JournalEntry, Plan, Step};
use crate::engine::state::WaitFor;
use crate::engine::state::rollouts::{Blocker, JournalWrite};
use crate::engine::target::Preview;
use crate::store::journal::Journals;

/// Asks the minions who takes part, and looks for other rollouts on them. Also returns a new id
/// for the rollout.
pub struct ChooseParticipants {
    pub preview: Arc<Preview>,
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
        Ok((id, Participants::new(preview, recipients, live)))
    }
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
        Flush.run(session).await;
        why
    }
}

impl Session {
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
                return handle.send(move |it| it.state.wave_recorded(&id, result, now()));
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

//! Reads another account's rollout from the job cache, and takes it over.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::recovery::parent_of;
use super::sharing;
use crate::engine::call::redact::Secrets;
use crate::engine::data::text;
use crate::engine::job::Job;
use crate::engine::protocol::error::MasterError;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Purpose;
use crate::engine::rollout::{Claim, Note, Obstacle, Plan, Rebuilt, Rollout, Snapshot};
use crate::engine::state::rollouts::{Seen, Standing};
use crate::session::handle::blocking;
use crate::session::{Command, Error, Handle, now};
use crate::store::journal::{self, Journals};
use crate::transport::Master;

const NAMED: usize = 20;
/// How long a driver has to say that it is there.
const ANSWER_TIME: Duration = Duration::from_secs(5);
/// Beyond the lease: the time for a last wave to reach the job cache.
const MARGIN: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{} still drives the rollout; watch it with `saltscope triage`, or have them stop it first", text::line(.0))]
    Driven(String),
    #[error("the rollout cannot be taken over, since {0}")]
    Obstacle(Obstacle),
    #[error("nothing is left of the rollout to run")]
    Finished,
    #[error("the rollout has changed since the review; review it again")]
    Changed,
}

/// What the job cache has of one rollout.
pub struct Traces {
    id: Jid,
    /// The newest, and who published it.
    snapshot: Option<(Snapshot, String)>,
    /// Its waves and health checks, oldest first.
    jobs: Vec<Load>,
    /// The latest turn's.
    claim: Option<Claim>,
    /// Why some of its jobs may be missing.
    gap: Option<Obstacle>,
}

impl Traces {
    pub async fn find(master: &Master, id: &Jid) -> Result<Self, MasterError> {
        let (list, id, sees_all) = (master.jobs().await?, id.clone(), master.sees_all_jobs());
        Ok(blocking(move || {
            let since = list
                .jids()
                .iter()
                .filter(|jid| jid.looks_like_time() && **jid > id);
            let loads: Vec<_> = since.filter_map(|jid| list.load(jid).transpose()).collect();
            let is_whole = loads.iter().all(Result::is_ok) && list.damaged().is_empty();
            let gap = if sees_all {
                (!is_whole).then_some(Obstacle::UnknownRecipients)
            } else {
                Some(Obstacle::OwnJobsOnly)
            };
            Self {
                gap,
                ..Self::among(&id, loads.into_iter().flatten().collect())
            }
        })
        .await)
    }

    pub fn among(id: &Jid, mut loads: Vec<Load>) -> Self {
        let mut traces = Self {
            id: id.clone(),
            snapshot: None,
            jobs: Vec::new(),
            claim: None,
            gap: None,
        };
        loads.sort_by(|one, other| one.jid.cmp(&other.jid));
        let turn = |plan: &Plan| plan.claim.as_ref().map(|it| it.turn);
        for load in loads {
            match Note::of(&load) {
                // An owner who wakes after a takeover may still publish one.
                Some(Note::State(new))
                    if new.plan.id == *id
                        && traces
                            .snapshot
                            .as_ref()
                            .is_none_or(|(old, _)| turn(&old.plan) <= turn(&new.plan)) =>
                {
                    traces.snapshot = Some((*new, load.user));
                }
                Some(Note::Claim(of, claim)) if of == *id && traces.turn() < claim.turn => {
                    traces.claim = Some(claim)
                }
                _ if load.purpose == Some(Purpose::Rollout(id.clone())) => traces.jobs.push(load),
                _ => {}
            }
        }
        traces
    }

    /// The rollout and its parent job. `None` if the job cache has nothing of it.
    pub async fn read(&self, master: &Master) -> Option<(Job, Seen)> {
        let Rebuilt {
            rollout, obstacle, ..
        } = self.rebuild()?;
        Some(
            parent_of(
                master,
                Seen::new(rollout, self.owner()?.into(), Standing::Shared(obstacle)),
            )
            .await,
        )
    }

    fn rebuild(&self) -> Option<Rebuilt> {
        let snapshot = self.snapshot.as_ref().map(|(it, _)| it);
        let mut rebuilt = Rollout::rebuild(&self.id, snapshot, &self.jobs, now())?;
        rebuilt.obstacle = self.gap.or(rebuilt.obstacle);
        Some(rebuilt)
    }

    fn owner(&self) -> Option<&str> {
        let noted = self.snapshot.as_ref().map(|(_, user)| user);
        noted
            .or(self.jobs.last().map(|it| &it.user))
            .map(String::as_str)
    }

    fn turn(&self) -> usize {
        self.claim.as_ref().map_or(0, |it| it.turn)
    }

    /// Fails unless it is certain who has had the job.
    async fn to_take(&self, master: &Master) -> Result<Rebuilt, Error> {
        let rebuilt = self
            .rebuild()
            .ok_or_else(|| journal::Error::Missing(self.id.clone()))?;
        if rebuilt.rollout.is_aborted() {
            return Err(Refusal::Finished.into());
        }
        rebuilt
            .obstacle
            .map_or(Ok(()), |it| Err(Refusal::Obstacle(it)))?;
        // The oldest jobs expire first. This is read last, so it vouches for the list.
        match &rebuilt.rollout.plan().witness {
            Some(witness) if master.load(witness).await?.is_some() => Ok(rebuilt),
            _ => Err(Refusal::Obstacle(Obstacle::UnknownRecipients).into()),
        }
    }
}

/// What taking a rollout over would run. It publishes nothing.
pub struct ReviewTakeover(pub Jid);

pub struct Takeover {
    pub seen: Seen,
    traces: Traces,
}

impl Command for ReviewTakeover {
    type Output = Result<Takeover, Error>;

    async fn run(self, session: Handle) -> Self::Output {
        let master = &session.master;
        let traces = Traces::find(master, &self.0).await?;
        traces.to_take(master).await?;
        match traces.read(master).await {
            Some((_, seen)) if seen.summary().can_resume => Ok(Takeover { seen, traces }),
            _ => Err(Refusal::Finished.into()),
        }
    }
}

impl Takeover {
    /// What the operator must read first, as escaped lines.
    pub fn review(&self, secrets: &Secrets) -> Vec<String> {
        let (rollout, plan) = (&self.seen.rollout, self.seen.rollout.plan());
        let mut lines = vec![
            format!(
                "{} on {}, by {}",
                secrets.describe(&plan.call),
                text::line(&plan.target),
                text::line(&self.seen.owner)
            ),
            plan.terms(rollout.window()).join(", "),
            format!("so far: {}", rollout.counts_in_words()),
        ];
        lines.extend(rollout.blocked_reason());
        let waiting = text::some_of(rollout.waiting().map(|it| &it.id), NAMED);
        lines.extend((!waiting.is_empty()).then(|| format!("still to run it: {waiting}")));
        lines
    }
}

/// Claims the rollout, and writes a journal from which [`super::ResumeRollout`] goes on.
impl Command for Takeover {
    type Output = Result<(), Error>;

    async fn run(self, session: Handle) -> Self::Output {
        session.may_publish().await?;
        session.listed().await?;
        let (master, reviewed) = (&session.master, self.seen.rollout.plan().clone());
        let id = &reviewed.id;
        let question = session
            .publish_note(None, &reviewed, &Note::Ask(id.clone()))
            .await?;
        sleep(ANSWER_TIME).await;
        if let Some(answer) = master.load(&Note::answer_jid(&question)).await? {
            return Err(Refusal::Driven(answer.user).into());
        }
        let traces = Traces::find(master, id).await?;
        if (traces.jobs.len(), traces.turn()) != (self.traces.jobs.len(), self.traces.turn()) {
            return Err(Refusal::Changed.into());
        }

        let lease = sharing::lease(master).ok_or(Refusal::Obstacle(Obstacle::NoLease))?;
        let claim = Claim {
            turn: traces.turn() + 1,
            nonce: question,
            lease,
        };
        let jid = Note::claim_jid(id, claim.turn);
        session
            .publish_note(
                Some(jid),
                &reviewed,
                &Note::Claim(id.clone(), claim.clone()),
            )
            .await?;
        let leases = [
            traces.snapshot.and_then(|(it, _)| it.lease),
            traces.claim.map(|it| it.lease),
        ];
        sleep(leases.into_iter().flatten().fold(lease, Duration::max) + MARGIN).await;

        let traces = Traces::find(master, id).await?;
        let Rebuilt {
            rollout, entries, ..
        } = traces.to_take(master).await?;
        let is_reviewed = |id| {
            self.seen
                .rollout
                .member(id)
                .is_some_and(|it| !it.was_started())
        };
        let is_same =
            (&rollout.plan().call, &rollout.plan().check) == (&reviewed.call, &reviewed.check);
        if traces.claim.as_ref() != Some(&claim)
            || !is_same
            || !rollout.waiting().all(|it| is_reviewed(&it.id))
        {
            return Err(Refusal::Changed.into());
        }
        let plan = Plan {
            claim: Some(claim),
            ..Arc::unwrap_or_clone(rollout.plan().clone())
        };
        let identity = master.info().identity.clone();
        let written = session.disk.run(move |files| {
            // We may have driven it before it was taken from us.
            files.journals.remove(&plan.id);
            Journals::under(files.store.root()).replace(
                &identity,
                files.store.person(),
                &plan,
                &entries,
            )
        });
        Ok(written.await?)
    }
}

//! A rollout's plan, and what its waves do not show. With the waves, it gives the whole rollout.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{JournalEntry, Outcome, Plan, Rollout, Stage, Step};
use crate::engine::MinionId;
use crate::engine::call::redact::Secrets;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, TargetBody, TargetKind};

/// Minions are named by their place in the plan's order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Without its secrets, which the waves have.
    pub plan: Arc<Plan>,
    /// Of the calls with their secrets.
    digest: String,
    /// `None` if its driver cannot read the job cache, and so would miss a claim.
    pub lease: Option<Duration>,
    /// What follows holds for the waves up to this one.
    newest_wave: Option<Jid>,
    outcomes: BTreeMap<Outcome, Vec<usize>>,
    accepted: Vec<usize>,
    window: usize,
    is_hold_lifted: bool,
    paused: bool,
    aborted: bool,
    ended: bool,
}

/// A rollout as the job cache shows it.
#[derive(Debug)]
pub struct Rebuilt {
    pub rollout: Rollout,
    /// The steps that lead to it from its plan.
    pub entries: Vec<JournalEntry>,
    /// Why it cannot be taken over.
    pub obstacle: Option<Obstacle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "the job cache does not have its plan, so the minions that it has not reached are unknown"
    )]
    NoPlan,
    #[error("the job cache does not show exactly which minions got the job")]
    UnknownRecipients,
    #[error("the job cache does not have its exact arguments")]
    UnknownArguments,
    #[error("its owner may not read the job cache, and so would not notice in time")]
    NoLease,
    #[error("you may see only your own jobs, and another account may have gone on with it")]
    OwnJobsOnly,
}

impl Obstacle {
    /// Whether a minion that seems to wait may have had the job.
    pub fn hides_waves(self) -> bool {
        matches!(self, Self::UnknownRecipients | Self::OwnJobsOnly)
    }
}

impl Rollout {
    pub fn snapshot(&self, secrets: &Secrets) -> Snapshot {
        let (mut outcomes, mut accepted) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (place, member) in self.members.values().enumerate() {
            if let Stage::Done(outcome) = member.stage {
                outcomes.entry(outcome).or_default().push(place);
                accepted.extend(member.accepted.then_some(place));
            }
        }
        let masked = self.plan.without_secrets(secrets);
        Snapshot {
            plan: masked.map_or_else(|| self.plan.clone(), Arc::new),
            digest: digest(&self.plan),
            lease: None,
            newest_wave: self.members.values().filter_map(|it| it.jid.clone()).max(),
            outcomes,
            accepted,
            window: self.window,
            is_hold_lifted: self.is_hold_lifted,
            paused: self.paused,
            aborted: self.aborted,
            ended: self.ended.is_some(),
        }
    }

    /// `jobs` are the rollout's waves and health checks, oldest first. A minion that any wave
    /// names counts as started, whatever the snapshot says.
    pub fn rebuild(
        id: &Jid,
        snapshot: Option<&Snapshot>,
        jobs: &[Load],
        now: Moment,
    ) -> Option<Rebuilt> {
        let (plan, mut obstacle) = match snapshot {
            Some(snapshot) => snapshot.whole_plan(jobs),
            None => {
                let first = jobs.first()?;
                let plan = Plan {
                    id: id.clone(),
                    erased: true,
                    ..Plan::of_waves(first, first, Vec::new())
                };
                (plan, Some(Obstacle::NoPlan))
            }
        };
        let waves: Vec<_> = jobs.iter().filter(|it| plan.is_wave(&it.call)).collect();
        if waves.iter().any(|wave| listed(wave).is_none()) {
            obstacle.get_or_insert(Obstacle::UnknownRecipients);
        }
        let minions_of = |wave: &Load| listed(wave).unwrap_or_else(|| wave.minions.clone());
        let latest: HashMap<_, _> = (waves.iter())
            .flat_map(|wave| minions_of(wave).into_iter().map(|id| (id, &wave.jid)))
            .collect();

        let (mut rollout, mut entries) = (Rollout::new(plan), Vec::new());
        for wave in waves {
            let (jid, mut minions) = (wave.jid.clone(), minions_of(wave));
            minions.retain(|id| *latest[id] == jid);
            let mut steps = rollout.joins(&minions);
            steps.extend([
                Step::Start {
                    jid: jid.clone(),
                    minions,
                },
                Step::Sent { jid },
            ]);
            let at = wave.time().unwrap_or(now);
            for step in steps {
                rollout.apply(entries.push_mut(JournalEntry { at, step }));
            }
        }
        for step in snapshot.map_or(Vec::new(), |it| it.steps(&rollout)) {
            rollout.apply(entries.push_mut(JournalEntry { at: now, step }));
        }
        Some(Rebuilt {
            rollout,
            entries,
            obstacle,
        })
    }

    /// The steps that add those of `ids` that are no members yet.
    pub fn joins(&self, ids: &[MinionId]) -> Vec<Step> {
        let strangers = ids.iter().filter(|id| self.member(id).is_none());
        let join = |id: &MinionId| Step::Join {
            id: id.clone(),
            group: String::new(),
        };
        strangers.map(join).collect()
    }
}

impl Snapshot {
    /// Whether no minion had finished yet.
    pub fn is_at_start(&self) -> bool {
        self.outcomes.is_empty()
    }

    /// Whether the operator has decided that some minion must not run the job.
    pub fn spares_minions(&self) -> bool {
        self.aborted || self.outcomes.contains_key(&Outcome::Skipped)
    }

    /// The steps that bring a rollout, whose waves have been started, up to this snapshot.
    pub fn steps(&self, rollout: &Rollout) -> Vec<Step> {
        let is_newer = |wave: &Option<Jid>| *wave > self.newest_wave;
        let (mut steps, mut unaccepted) = (rollout.joins(&self.plan.order), Vec::new());
        for (&outcome, place) in self
            .outcomes
            .iter()
            .flat_map(|(it, places)| places.iter().map(move |place| (it, place)))
        {
            let Some(id) = self.plan.order.get(*place).cloned() else {
                continue;
            };
            let step = match rollout.member(&id) {
                Some(member) if is_newer(&member.jid) || member.stage == Stage::Done(outcome) => {
                    continue;
                }
                Some(member) if member.was_started() => Step::Ended {
                    id,
                    outcome,
                    note: String::new(),
                },
                // Without a wave, nothing shows that it ran, and nothing must run it now.
                _ => Step::Skip { id },
            };
            if self.accepted.binary_search(place).is_ok() {
                steps.push(step);
            } else {
                unaccepted.push(step);
            }
        }
        steps.extend((!self.accepted.is_empty()).then_some(Step::Accept));
        steps.extend(unaccepted);
        steps.push(Step::Window { size: self.window });
        let is_current = !rollout.members().values().any(|it| is_newer(&it.jid));
        let has_gone_on = rollout.is_paused() || rollout.ended().is_some();
        let last = [
            (self.is_hold_lifted, Step::LiftHold),
            (has_gone_on, Step::Proceed),
            (self.paused && is_current, Step::Pause),
            (self.aborted, Step::Abort),
            (self.ended && is_current, Step::End),
        ];
        steps.extend(
            last.into_iter()
                .filter_map(|(applies, step)| applies.then_some(step)),
        );
        steps
    }

    /// The plan, with the secrets that its jobs show.
    fn whole_plan(&self, jobs: &[Load]) -> (Plan, Option<Obstacle>) {
        let mut plan = Plan::clone(&self.plan);
        if plan.erased {
            let (waves, checks): (Vec<_>, Vec<_>) =
                jobs.iter().partition(|it| plan.is_wave(&it.call));
            if let Some(wave) = waves.first() {
                plan.call.args = wave.call.args.clone();
            }
            if let (Some(check), Some(job)) = (&mut plan.check, checks.first()) {
                check.call.args = job.call.args.clone();
            }
            plan.erased = digest(&plan) != self.digest;
        }
        let obstacle = match self.lease {
            _ if plan.erased => Some(Obstacle::UnknownArguments),
            None => Some(Obstacle::NoLease),
            Some(_) => None,
        };
        (plan, obstacle)
    }
}

impl Plan {
    /// Whether a job of this rollout is a wave, and not a health check. In doubt it is a wave.
    pub fn is_wave(&self, call: &Call) -> bool {
        let is_check = self
            .check
            .as_ref()
            .is_some_and(|it| it.call.fun == call.fun && it.call.args == call.args);
        call.fun == self.call.fun && (!is_check || call.args == self.call.args)
    }
}

/// Some job caches replace a load by a return, which names only its own minion.
fn listed(wave: &Load) -> Option<Vec<MinionId>> {
    let target = wave
        .target
        .as_ref()
        .filter(|it| it.kind == TargetKind::List)?;
    match &target.body {
        TargetBody::Words(ids) => Some(ids.iter().map(|id| id.as_str().into()).collect()),
        TargetBody::Text(_) => None,
    }
}

fn digest(plan: &Plan) -> String {
    let calls = [Some(&plan.call), plan.check.as_ref().map(|it| &it.call)];
    let parts = calls.into_iter().flatten().map(|call| {
        let args = call.clone().without_state_events().args;
        Value::list([Value::List(args), call.options.clone()])
    });
    let pattern = plan
        .check
        .as_ref()
        .and_then(|it| it.returns.as_deref())
        .unwrap_or_default();
    let salted = Value::list([plan.id.as_str().into(), pattern.into(), Value::list(parts)]);
    format!("{:x}", Sha256::digest(salted.to_msgpack()))
}

//! Sending a rollout's health check, again and again, to the minions that are yet to pass it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::probing::recipients::Recipients;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Purpose;
use crate::engine::rollout::{Health, Mark, Member, Rollout};
use crate::engine::state::{Launch, MasterState};
use crate::session::now;

/// Those that are due within this of each other are asked in one publish.
const GATHER: Duration = Duration::from_millis(250);
const AGAIN: Duration = Duration::from_secs(2);
/// For a minion that has stayed away past its deadline.
const AGAIN_IF_SILENT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Checks {
    asked: HashMap<MinionId, Jid>,
    answered: HashMap<MinionId, Moment>,
    /// The jobs that the world still holds for us.
    rounds: Vec<Jid>,
    next_round: Moment,
}

impl Checks {
    pub fn is_idle(&self) -> bool {
        self.asked.is_empty()
    }

    /// What it said before a restart no longer counts.
    pub fn forget(&mut self, id: &str) {
        self.asked.remove(id);
        self.answered.remove(id);
    }

    pub fn ask(&mut self, state: &mut MasterState, rollout: &Rollout) {
        let (plan, now) = (rollout.plan(), now());
        let Some(check) = plan.check.as_ref().filter(|_| now >= self.next_round) else {
            return;
        };
        let is_due = |member: &&Member| {
            let rest = if member.mark() == Mark::Silent {
                AGAIN_IF_SILENT
            } else {
                AGAIN
            };
            !self.asked.contains_key(&member.id)
                && self
                    .answered
                    .get(&member.id)
                    .is_none_or(|at| now >= *at + rest)
        };
        let due: Vec<_> = rollout
            .to_check(now)
            .filter(is_due)
            .map(|member| member.id.clone())
            .collect();
        if due.is_empty() {
            return;
        }
        let jid = state.new_jid(now);
        self.asked
            .extend(due.iter().map(|id| (id.clone(), jid.clone())));
        self.rounds.push(jid.clone());
        self.next_round = now + GATHER;
        let purpose = Purpose::Rollout(plan.id.clone());
        state.launch(
            Launch {
                jid,
                call: check.call.clone(),
                purpose,
                recipients: Recipients::of(due),
            },
            now,
        );
    }

    pub fn answers(
        &mut self,
        state: &mut MasterState,
        rollout: &Rollout,
    ) -> Vec<(MinionId, Health)> {
        let Some(check) = &rollout.plan().check else {
            return Vec::new();
        };
        let mut answers = Vec::new();
        self.asked.retain(|id, jid| {
            let health = state.jobs.get(jid).map_or(Some(Health::NotAsked), |job| {
                Health::of(job, id, check, now())
            });
            let Some(health) = health else { return true };
            self.answered.insert(id.clone(), now());
            answers.push((id.clone(), health));
            false
        });
        // Or a minion that comes back would be probed about each check that it missed.
        let awaited: HashSet<_> = self.asked.values().collect();
        let over = self.rounds.extract_if(.., |jid| !awaited.contains(jid));
        over.for_each(|jid| state.forget(&jid));
        answers
    }
}

//! Repeats a rollout's health check on the minions that have not passed it yet.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::probing::recipients::Recipients;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Purpose;
use crate::engine::rollout::{Health, Mark, Member, Rollout};
use crate::engine::state::{Launch, MasterState};

/// Minions that are due within this of each other are checked in one publish.
const MIN_ROUND_INTERVAL: Duration = Duration::from_millis(250);
const INTERVAL: Duration = Duration::from_secs(2);
/// For a minion that is still silent after its deadline.
const INTERVAL_IF_SILENT: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Checks {
    asked: HashMap<MinionId, Jid>,
    answered: HashMap<MinionId, Moment>,
    /// The check jobs that are still in the state.
    rounds: Vec<Jid>,
    next_round: Moment,
}

impl Checks {
    pub fn is_idle(&self) -> bool {
        self.asked.is_empty()
    }

    /// A minion's answers from before its restart no longer count.
    pub fn forget(&mut self, id: &str) {
        self.asked.remove(id);
        self.answered.remove(id);
    }

    pub fn ask(&mut self, state: &mut MasterState, rollout: &Rollout, now: Moment) {
        let plan = rollout.plan();
        let Some(check) = &plan.check else { return };
        if now < self.next_round {
            return;
        }
        let is_due = |member: &&Member| {
            let rest = if member.mark() == Mark::Silent {
                INTERVAL_IF_SILENT
            } else {
                INTERVAL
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
        self.next_round = now + MIN_ROUND_INTERVAL;
        let purpose = Purpose::Rollout(plan.id.clone());
        state.launch(
            Launch {
                jid,
                call: check.call.clone(),
                purpose,
                width: due.len(),
                recipients: Recipients::of(due),
            },
            now,
        );
    }

    pub fn answers(
        &mut self,
        state: &mut MasterState,
        rollout: &Rollout,
        now: Moment,
    ) -> Vec<(MinionId, Health)> {
        let Some(check) = &rollout.plan().check else {
            return Vec::new();
        };
        let mut answers = Vec::new();
        self.asked.retain(|id, jid| {
            let health = state.jobs.get(jid).map_or(Some(Health::NotAsked), |job| {
                Health::of(job, id, check, now)
            });
            let Some(health) = health else { return true };
            self.answered.insert(id.clone(), now);
            answers.push((id.clone(), health));
            false
        });
        // Otherwise a minion that comes back would be probed about each check that it missed.
        let awaited: HashSet<_> = self.asked.values().collect();
        for jid in self.rounds.extract_if(.., |jid| !awaited.contains(jid)) {
            state.jobs.remove(&jid);
        }
        answers
    }
}

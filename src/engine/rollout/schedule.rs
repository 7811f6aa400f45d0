//! Decides which minions start next, and explains why none does.

use std::time::Duration;

use super::plan::Spread;
use super::{Mark, Member, Rollout, Step};
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::protocol::jid::Jid;

/// Slots that become free within this time of each other share one publish.
const COALESCE_WINDOW: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Canary,
    /// The canaries have succeeded, and the rest wait for the operator.
    Held,
    Rolling,
    Paused,
    /// The failure budget is exceeded, or a canary did not succeed.
    Halted,
    /// Silent minions hold every slot that the waiting minions could use.
    Stuck,
    /// No minion is left to start.
    Draining,
    Aborted,
    Ended,
}

impl Rollout {
    pub fn phase(&self) -> Phase {
        if self.aborted {
            Phase::Aborted
        } else if self.ended.is_some() {
            Phase::Ended
        } else if self.waiting.is_empty() {
            Phase::Draining
        } else if self.is_past_budget() {
            Phase::Halted
        } else if self.paused {
            Phase::Paused
        } else if self.is_held() {
            Phase::Held
        } else if self.is_stuck() {
            Phase::Stuck
        } else if self.canaries_left() > 0 {
            Phase::Canary
        } else {
            Phase::Rolling
        }
    }

    /// The wave to start now, if any. Only one wave at a time waits for the master's reply, so a
    /// stalled master is not sent more.
    pub fn next_wave(&self, now: Moment, new_jid: impl FnOnce() -> Jid) -> Option<Step> {
        if self.unconfirmed.is_some() || !matches!(self.phase(), Phase::Canary | Phase::Rolling) {
            return None;
        }
        let cooldowns = self
            .cooldowns
            .iter()
            .rev()
            .take_while(|until| **until > now)
            .count();
        let free = self.free_slots().saturating_sub(cooldowns);
        let more_may_come = free < self.waiting.len() && self.working() + cooldowns > 0;
        if more_may_come
            && self
                .first_free
                .is_some_and(|first| now < first + COALESCE_WINDOW)
        {
            return None;
        }
        let mut members = self
            .eligible(free)
            .map(|place| &self.members[place])
            .peekable();
        let unsent = members.peek()?.jid.clone();
        let members = members.filter(|member| member.jid == unsent);
        Some(Step::Start {
            minions: members.map(|member| member.id.clone()).collect(),
            jid: unsent.unwrap_or_else(new_jid),
        })
    }

    /// During the canary phase no failure is allowed, whatever the budget.
    pub fn is_past_budget(&self) -> bool {
        let tolerated = if self.canaries_left() > 0 {
            Some(0)
        } else {
            self.plan.budget
        };
        tolerated.is_some_and(|tolerated| self.tally.failures > tolerated)
    }

    /// How many members are running or being checked, and are not silent.
    pub fn working(&self) -> usize {
        self.count(Mark::Running) + self.count(Mark::Checking)
    }

    /// Whether only the operator, or a silent minion's return, can advance the rollout.
    pub fn is_at_rest(&self) -> bool {
        self.working() == 0 && !matches!(self.phase(), Phase::Canary | Phase::Rolling)
    }

    /// How many silent minions hold a slot.
    pub fn held_by_silent(&self) -> usize {
        self.tally.slots - self.working()
    }

    /// Why the waiting minions are not being started, if they are not.
    pub fn blocked_reason(&self) -> Option<String> {
        if self.waiting.is_empty() {
            return None;
        }
        let failed_ids = || {
            let members = self.members.values();
            let failed_ids =
                members.filter(|member| member.counts_as_failure() && !member.accepted);
            text::some_of(failed_ids.map(|member| &member.id), 3)
        };
        let failures = self.tally.failures;
        Some(if self.aborted {
            "the rollout was aborted".into()
        } else if self.canaries_left() > 0 && failures > 0 {
            format!("the canary did not succeed ({})", failed_ids())
        } else if let Some(budget) = self.plan.budget.filter(|budget| failures > *budget) {
            let (budget, ids) = (text::number(budget), failed_ids());
            format!("the failure budget of {budget} is exceeded ({ids})")
        } else if self.paused {
            "the rollout is paused".into()
        } else if self.is_held() {
            "the rollout holds after its canaries".into()
        } else if self.is_stuck() {
            let silent = self.under_way().filter(|member| member.holds_slot());
            let ids = text::some_of(silent.map(|member| &member.id), 3);
            format!("every slot is held by a silent minion ({ids})")
        } else {
            return None;
        })
    }

    pub fn is_held(&self) -> bool {
        self.plan.hold
            && !self.is_hold_lifted
            && self.canaries_left() == 0
            && !self.waiting.is_empty()
    }

    fn is_stuck(&self) -> bool {
        self.working() == 0 && self.eligible(self.free_slots()).next().is_none()
    }

    pub(super) fn canaries_left(&self) -> usize {
        // No other minion takes the place of a chosen canary.
        if self.plan.has_chosen_canaries {
            let is_through = |it: &&Member| {
                matches!(it.mark(), Mark::Ok | Mark::Skipped) || it.accepted || it.released
            };
            let chosen = self.members.values().take(self.plan.canary);
            return chosen.len() - chosen.filter(is_through).count();
        }
        self.plan
            .canary
            .saturating_sub(self.count(Mark::Ok) + self.tally.accepted)
    }

    fn free_slots(&self) -> usize {
        let free = self.window.saturating_sub(self.tally.slots);
        match self.canaries_left() {
            0 => free,
            left => free.min(left.saturating_sub(self.working())),
        }
    }

    /// The first `count` waiting members that their groups have room for.
    fn eligible(&self, count: usize) -> impl Iterator<Item = usize> {
        let mut taken = self.tally.slots_by_group.clone();
        let has_room = move |place: &usize| {
            self.members[*place].group.is_none_or(|group| {
                taken[group] += 1;
                taken[group] <= Spread::limit(self.groups[group])
            })
        };
        let end = if self.plan.has_chosen_canaries && self.canaries_left() > 0 {
            self.plan.canary
        } else {
            usize::MAX
        };
        self.waiting
            .range(..end)
            .copied()
            .filter(has_room)
            .take(count)
    }
}

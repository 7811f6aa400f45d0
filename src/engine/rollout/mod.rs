//! A rollout as a state machine. It changes only by [`Rollout::apply`], so replaying a journal
//! gives the state that wrote it; its other methods propose steps and change nothing.

mod check;
pub mod foreign;

mod member;
mod note;
mod overlap;
mod pace;
pub mod plan;
mod rows;
mod schedule;
pub mod settings;
mod snapshot;
mod step;
#[cfg(test)]
mod tests;
mod updates;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

pub use check::Check;
use indexmap::IndexMap;
use member::Tally;
pub use member::{Mark, Member, Stage};
pub use note::{Claim, Note};
pub use overlap::{LiveRollout, Overlap};
pub use plan::Plan;
pub use schedule::Phase;
pub use settings::{Amount, SafeBatch, Settings};
pub use snapshot::{Obstacle, Rebuilt, Snapshot};
pub use step::{JournalEntry, Outcome, Step};
pub use updates::{Health, JobUpdate};

use super::MinionId;
use super::data::time::Moment;
use super::protocol::jid::Jid;

#[derive(Clone, Debug, PartialEq)]
pub struct Rollout {
    plan: Arc<Plan>,
    /// In the plan's order.
    members: IndexMap<MinionId, Member>,
    waiting: BTreeSet<usize>,
    under_way: BTreeSet<usize>,
    tally: Tally,
    /// Each group's name and size, by its number.
    groups: IndexMap<String, usize>,
    window: usize,
    /// When each slot that was freed lately may be used again.
    cooldowns: VecDeque<Moment>,
    /// When the first slot that no wave has taken since became usable.
    first_free: Option<Moment>,
    /// A wave that the master has not acknowledged.
    unconfirmed: Option<Jid>,
    /// The operator has gone on after the canaries.
    is_hold_lifted: bool,
    paused: bool,
    aborted: bool,
    is_taken_over: bool,
    ended: Option<Moment>,
}

impl Rollout {
    pub fn new(plan: Plan) -> Self {
        let plan = Arc::new(plan);
        let groups: Vec<_> = plan
            .spread
            .iter()
            .flat_map(|spread| spread.groups.values())
            .collect();
        let group_of: HashMap<_, _> = (groups.iter().enumerate())
            .flat_map(|(group, ids)| ids.iter().map(move |id| (id, group)))
            .collect();
        let mut rollout = Self {
            plan: plan.clone(),
            members: IndexMap::with_capacity(plan.order.len()),
            waiting: BTreeSet::new(),
            under_way: BTreeSet::new(),
            tally: Tally::default(),
            groups: plan
                .spread
                .iter()
                .flat_map(|spread| &spread.groups)
                .map(|(name, ids)| (name.clone(), ids.len()))
                .collect(),
            window: plan.window,
            cooldowns: VecDeque::new(),
            first_free: None,
            unconfirmed: None,
            is_hold_lifted: false,
            paused: false,
            aborted: false,
            is_taken_over: false,
            ended: None,
        };
        rollout.tally.slots_by_group = vec![0; groups.len()];
        for id in &plan.order {
            rollout.enlist(id, group_of.get(id).copied());
        }
        rollout
    }

    /// A step that makes no sense in the present state changes nothing.
    pub fn apply(&mut self, &JournalEntry { at, ref step }: &JournalEntry) {
        match step {
            Step::Start { jid, minions } => self.start(jid, minions, at),
            Step::Sent { jid } => drop(self.unconfirmed.take_if(|wave| wave == jid)),
            Step::Unsent { jid } => {
                if self.unconfirmed.take_if(|wave| wave == jid).is_some() {
                    self.change_under_way(at, |member| {
                        if member.jid.as_ref() == Some(jid) {
                            member.reset();
                            member.jid = Some(jid.clone());
                        }
                    });
                }
            }
            Step::Checking { id } => {
                self.change_started(id, at, |member| member.enter(Stage::Checking, at))
            }
            Step::Heard { id } => {
                self.change_started(id, at, |member| member.enter(Stage::Running, at))
            }
            Step::Silent { id } => {
                self.change_started(id, at, |member| member.silent = member.is_under_way())
            }
            Step::Restarted { id } => self.change_started(id, at, |member| {
                if member.is_under_way() {
                    member.enter(member.stage, at);
                    member.restarted = true;
                }
            }),
            Step::Ended { id, outcome, note } => self.change_started(id, at, |member| {
                member.enter(Stage::Done(*outcome), at);
                member.note = (!note.is_empty()).then(|| note.as_str().into());
            }),
            Step::Join { id, group } => self.join(id, group),
            Step::LeftOut { id, cause } => {
                if !self.members.contains_key(id) {
                    Arc::make_mut(&mut self.plan)
                        .left_out
                        .insert(id.clone(), *cause);
                }
            }
            Step::Gap => self.change_under_way(at, |member| member.unwatched = true),
            Step::Window { size } => self.window = *size.max(&1),
            Step::Pause => self.paused = true,
            Step::LiftHold => self.is_hold_lifted = true,
            Step::Proceed => (self.paused, self.ended) = (false, None),
            Step::Accept => {
                for place in 0..self.members.len() {
                    self.change_at(place, at, |member| {
                        member.accepted |= member.counts_as_failure()
                    });
                }
                self.is_hold_lifted |= self.canaries_left() == 0;
            }
            Step::Skip { id } => self.change(id, at, |member| match member.stage {
                Stage::Waiting => member.enter(Stage::Done(Outcome::Skipped), at),
                _ if member.silent => member.released = true,
                _ => {}
            }),
            Step::Retry { id } => self.change(id, at, |member| {
                if member.can_retry() {
                    member.reset();
                }
            }),
            Step::Abort => self.aborted = true,
            Step::TakenOver => (self.is_taken_over, self.ended) = (true, Some(at)),
            Step::End => self.ended = Some(at),
        }
    }

    /// Notes how far a state run has come. It decides nothing, so it is not a step.
    pub fn note_progress(&mut self, jid: &Jid, id: &str, done: usize, total: usize) {
        if let Some(member) = self
            .members
            .get_mut(id)
            .filter(|member| member.jid.as_ref() == Some(jid))
        {
            member.progress = Some((done, total));
        }
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub fn members(&self) -> &indexmap::map::Slice<MinionId, Member> {
        self.members.as_slice()
    }

    pub fn member(&self, id: &str) -> Option<&Member> {
        self.members.get(id)
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Member> {
        self.waiting.iter().map(|&place| &self.members[place])
    }

    pub fn under_way(&self) -> impl Iterator<Item = &Member> {
        self.under_way.iter().map(|&place| &self.members[place])
    }

    /// The minions of this wave that are under way.
    pub fn wave(&self, jid: &Jid) -> Vec<MinionId> {
        let members = self
            .under_way()
            .filter(|member| member.jid.as_ref() == Some(jid));
        members.map(|member| member.id.clone()).collect()
    }

    /// The waves whose job is not over on every minion.
    pub fn running_waves(&self) -> BTreeSet<Jid> {
        let running = self
            .under_way()
            .filter(|member| member.stage == Stage::Running);
        running.filter_map(|member| member.jid.clone()).collect()
    }

    pub fn count(&self, mark: Mark) -> usize {
        self.tally.count(mark)
    }

    pub fn window(&self) -> usize {
        self.window
    }

    pub fn unconfirmed(&self) -> Option<&Jid> {
        self.unconfirmed.as_ref()
    }

    pub fn ended(&self) -> Option<Moment> {
        self.ended
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn is_aborted(&self) -> bool {
        self.aborted
    }

    pub fn is_taken_over(&self) -> bool {
        self.is_taken_over
    }

    /// Whether any minion is left to start or to wait for.
    pub fn can_resume(&self) -> bool {
        let is_done = self.aborted || self.waiting.is_empty() && self.under_way.is_empty();
        !self.plan.erased && !self.is_taken_over && (self.ended.is_none() || !is_done)
    }

    fn enlist(&mut self, id: &MinionId, group: Option<usize>) {
        if !self.members.contains_key(id) {
            let member = Member::new(id.clone(), group);
            self.tally.count_member(&member, 1);
            self.waiting.insert(self.members.len());
            self.members.insert(id.clone(), member);
        }
    }

    fn join(&mut self, id: &MinionId, group: &str) {
        if self.members.contains_key(id) {
            return;
        }
        let plan = Arc::make_mut(&mut self.plan);
        plan.left_out.remove(id);
        plan.order.push(id.clone());
        let of_all = |share| Amount::Percent(share).of(plan.order.len());
        plan.budget = plan.budget_share.map(of_all).or(plan.budget);
        // A window that the operator has changed stays as it is.
        if let Some(share) = plan.window_share
            && self.window == plan.window
        {
            plan.window = of_all(share).max(1);
            self.window = plan.window;
        }
        let group = plan.spread.is_some().then(|| {
            let entry = self.groups.entry(group.to_owned());
            let number = entry.index();
            *entry.or_default() += 1;
            number
        });
        self.tally.slots_by_group.resize(self.groups.len(), 0);
        self.enlist(id, group);
    }

    fn start(&mut self, jid: &Jid, minions: &[MinionId], at: Moment) {
        let is_second_try = (minions.first().and_then(|id| self.member(id)))
            .is_some_and(|member| member.jid.is_some());
        if is_second_try {
            // The job cache keeps one load for a jid, so those left behind need another.
            for member in self.members.values_mut() {
                member.jid.take_if(|wave| wave == jid);
            }
        }
        for id in minions {
            self.change(id, at, |member| {
                if member.stage == Stage::Waiting {
                    member.enter(Stage::Running, at);
                    (member.jid, member.started) = (Some(jid.clone()), at);
                }
            });
        }
        self.cooldowns.retain(|until| *until > at);
        self.first_free = self.cooldowns.front().copied();
        self.unconfirmed = Some(jid.clone());
    }

    fn change_under_way(&mut self, at: Moment, edit: impl Fn(&mut Member)) {
        for place in self.under_way.clone() {
            self.change_at(place, at, &edit);
        }
    }

    fn change_started(&mut self, id: &str, at: Moment, edit: impl FnOnce(&mut Member)) {
        self.change(id, at, |member| {
            if member.was_started() {
                edit(member);
            }
        });
    }

    fn change(&mut self, id: &str, at: Moment, edit: impl FnOnce(&mut Member)) {
        if let Some(place) = self.members.get_index_of(id) {
            self.change_at(place, at, edit);
        }
    }

    /// Every edit of a member goes through here, which keeps the totals and the sets right.
    fn change_at(&mut self, place: usize, at: Moment, edit: impl FnOnce(&mut Member)) {
        let member = &mut self.members[place];
        let held_slot = member.holds_slot();
        self.tally.count_member(member, -1);
        edit(member);
        self.tally.count_member(member, 1);
        for (set, belongs) in [
            (&mut self.waiting, member.stage == Stage::Waiting),
            (&mut self.under_way, member.is_under_way()),
        ] {
            if belongs {
                set.insert(place)
            } else {
                set.remove(&place)
            };
        }
        if held_slot && !member.holds_slot() && member.was_started() {
            let usable = at + self.plan.wait;
            self.cooldowns.push_back(usable);
            self.first_free.get_or_insert(usable);
        }
    }
}

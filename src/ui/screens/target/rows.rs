//! The list of minions: a preview and reach, sorted into groups.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::query::{Answer, Order};
use crate::engine::MinionId;
use crate::engine::fleet::reach::{Reach, Reaches};
use crate::engine::fleet::{Fleet, MinionIdx, MinionSet};
use crate::engine::target::{Preview, Verdict};
use crate::ui::widgets::{List, Motion};

/// In the order of the list: what needs a look comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Unreachable,
    Unknown,
    Matching,
    NoMatch,
}

impl Group {
    pub const ALL: [Self; 4] = [
        Self::Unreachable,
        Self::Unknown,
        Self::Matching,
        Self::NoMatch,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unreachable => "unreachable",
            Self::Unknown => "unknown",
            Self::Matching => "matching",
            Self::NoMatch => "no match",
        }
    }
}

#[derive(Default)]
pub struct Rows {
    /// The last valid preview.
    pub preview: Arc<Preview>,
    pub list: List<MinionIdx>,
    pub hidden: BTreeSet<Group>,
    pub marked: BTreeSet<MinionId>,
    order: Order,
    unreachable: MinionSet,
    /// The version of reach that `unreachable` is of.
    reach: Option<u64>,
    /// The minion that the operator moved to. Until then the cursor stays on the first row.
    held: Option<MinionId>,
}

impl Rows {
    pub fn fleet(&self) -> &Arc<Fleet> {
        self.preview.fleet()
    }

    pub fn show(&mut self, answer: Answer, reach: &Reaches) {
        if !Arc::ptr_eq(self.fleet(), answer.preview.fleet()) {
            self.reach = None;
        }
        (self.preview, self.order) = (answer.preview, answer.order);
        self.read(reach);
        self.regroup();
    }

    pub fn follow(&mut self, reach: &Reaches) {
        if self.read(reach) {
            self.regroup();
        }
    }

    /// Returns whether the unreachable are others than before.
    fn read(&mut self, reach: &Reaches) -> bool {
        if self.reach.replace(reach.version()) == Some(reach.version()) {
            return false;
        }
        let unreachable = self.fleet().set_of(reach.with(Reach::Unreachable));
        std::mem::replace(&mut self.unreachable, unreachable) != self.unreachable
    }

    fn regroup(&mut self) {
        let preview = &self.preview;
        let mut rows = Vec::with_capacity(preview.fleet().len());
        for group in Group::ALL.iter().filter(|it| !self.hidden.contains(it)) {
            let members = match group {
                Group::Unreachable => &(&preview.matching & &self.unreachable),
                Group::Unknown => &preview.unknown,
                Group::Matching => &(&preview.matching - &self.unreachable),
                Group::NoMatch => &preview.not_matching,
            };
            match &self.order {
                Some(order) => rows.extend(order.iter().filter(|it| members.contains(**it))),
                None => rows.extend(members.iter()),
            }
        }
        let held = self.held.as_ref().and_then(|id| self.fleet().find(id));
        let position = held.and_then(|held| rows.iter().position(|minion| *minion == held));
        self.list.reset(rows);
        self.list.select(position.unwrap_or(0));
    }

    pub fn group_of(&self, minion: MinionIdx) -> Group {
        match self.preview.verdict(minion) {
            Verdict::Match if self.unreachable.contains(minion) => Group::Unreachable,
            Verdict::Match => Group::Matching,
            Verdict::Unknown => Group::Unknown,
            Verdict::NoMatch => Group::NoMatch,
        }
    }

    pub fn unreachable_among(&self, minions: &MinionSet) -> usize {
        (minions & &self.unreachable).len()
    }

    pub fn toggle(&mut self, group: Group) {
        if !self.hidden.remove(&group) {
            self.hidden.insert(group);
        }
        self.regroup();
    }

    pub fn on_motion(&mut self, motion: Motion) {
        self.list.on_motion(motion);
        self.held = self.current().cloned();
    }

    /// Forgets the cursor and the marks, which were about another target.
    pub fn reset_selection(&mut self) {
        self.held = None;
        self.marked.clear();
    }

    pub fn current(&self) -> Option<&MinionId> {
        self.list.selected().map(|minion| self.fleet().id(*minion))
    }

    pub fn mark(&mut self) {
        if let Some(id) = self.current().cloned().filter(|id| !self.marked.remove(id)) {
            self.marked.insert(id);
        }
        self.on_motion(Motion::Down);
    }

    /// The marked minions, or else those listed in the cursor's group.
    pub fn marked_or_group(&self) -> Vec<MinionId> {
        if !self.marked.is_empty() {
            return self.marked.iter().cloned().collect();
        }
        let group = self.list.selected().map(|minion| self.group_of(*minion));
        let members = self
            .list
            .rows()
            .iter()
            .filter(|minion| Some(self.group_of(**minion)) == group);
        members
            .map(|minion| self.fleet().id(*minion).clone())
            .collect()
    }

    /// The marked minions, or else all of `otherwise`.
    pub fn marked_or(&self, otherwise: &MinionSet) -> Vec<MinionId> {
        if self.marked.is_empty() {
            self.preview.ids(otherwise)
        } else {
            self.marked.iter().cloned().collect()
        }
    }

    /// Those that the target does not rule out.
    pub fn candidates(&self) -> MinionSet {
        !&self.preview.not_matching
    }
}

//! Sets of minions, a bit for each.

use std::ops::{BitAnd, BitOr, Not, Sub};

use fixedbitset::FixedBitSet;

/// A minion's index in the sorted ids of one [`Fleet`](super::Fleet). Not valid in any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MinionIdx(u32);

impl MinionIdx {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Some minions of one fleet. `&`, `|`, `-` and `!` work on references.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MinionSet(FixedBitSet);

impl MinionSet {
    pub(super) fn empty(fleet_size: usize) -> Self {
        Self(FixedBitSet::with_capacity(fleet_size))
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn contains(&self, minion: MinionIdx) -> bool {
        self.0.contains(minion.index())
    }

    pub fn insert(&mut self, minion: MinionIdx) {
        self.0.grow_and_insert(minion.index());
    }

    pub fn remove(&mut self, minion: MinionIdx) {
        if self.contains(minion) {
            self.0.remove(minion.index());
        }
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    /// In the order of the ids.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = MinionIdx> + use<'_> {
        self.0.ones().map(MinionIdx::new)
    }

    fn changed(&self, change: impl FnOnce(&mut FixedBitSet)) -> Self {
        let mut bits = self.0.clone();
        change(&mut bits);
        Self(bits)
    }
}

impl Extend<MinionIdx> for MinionSet {
    fn extend<I: IntoIterator<Item = MinionIdx>>(&mut self, minions: I) {
        for minion in minions {
            self.insert(minion);
        }
    }
}

impl BitAnd for &MinionSet {
    type Output = MinionSet;

    fn bitand(self, other: Self) -> MinionSet {
        self.changed(|bits| bits.intersect_with(&other.0))
    }
}

impl BitOr for &MinionSet {
    type Output = MinionSet;

    fn bitor(self, other: Self) -> MinionSet {
        self.changed(|bits| bits.union_with(&other.0))
    }
}

impl Sub for &MinionSet {
    type Output = MinionSet;

    fn sub(self, other: Self) -> MinionSet {
        self.changed(|bits| bits.difference_with(&other.0))
    }
}

impl Not for &MinionSet {
    type Output = MinionSet;

    fn not(self) -> MinionSet {
        self.changed(|bits| bits.toggle_range(..))
    }
}

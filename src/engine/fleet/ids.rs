//! A fleet's ids, in order.

use std::ops::Deref;

use crate::engine::MinionId;

#[derive(Default)]
pub struct Ids {
    sorted: Vec<MinionId>,
    /// The same ids in one string. The `Arc`s are scattered in memory, so scanning them would cause
    /// many cache misses.
    joined: String,
}

impl Ids {
    pub fn new(ids: impl IntoIterator<Item = MinionId>) -> Self {
        let mut sorted: Vec<_> = ids.into_iter().collect();
        sorted.sort_unstable();
        sorted.dedup();
        let joined = sorted.concat();
        Self { sorted, joined }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.sorted.iter().scan(self.joined.as_str(), |rest, id| {
            let text;
            (text, *rest) = rest.split_at(id.len());
            Some(text)
        })
    }
}

impl Deref for Ids {
    type Target = [MinionId];

    fn deref(&self) -> &[MinionId] {
        &self.sorted
    }
}

//! The accepted minions and their cached data, indexed for matching.
//!
//! A [`Fleet`] is a snapshot: sorted ids over shared, immutable [`Batch`]es. An update adds a batch
//! that supersedes older rows, so it never copies the data of the minions that did not change.

mod batch;
mod columns;
pub mod grains;
pub mod health;
mod ids;
pub mod packed;
pub mod reach;
mod rules;
mod set;
mod table;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use strum::{EnumCount, IntoEnumIterator};

pub use batch::{BATCH_SIZE, Batch, CacheState};
pub use columns::{Column, Key};
pub use rules::{Build, DISTINCT_RELEASES, Rule};
pub use set::{MinionIdx, MinionSet};

use self::batch::Member;
use self::ids::Ids;
use self::packed::Node;
use self::table::Row;
use super::MinionId;
use super::data::{text, value::Value};
use super::protocol::master::{Absence, CacheEntry, Packed};

/// Batches that are small or mostly superseded are merged once there are more than this.
const MAX_SPARSE_BATCHES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Grains,
    Pillar,
}

#[derive(Clone, Default)]
pub struct Fleet {
    ids: Arc<Ids>,
    parts: Vec<Part>,
    /// For each minion, its part and its row there.
    places: Vec<Option<(u32, Row)>>,
    loading: usize,
    known: [MinionSet; 2],
    cache_states: [[MinionSet; CacheState::COUNT]; 2],
    /// For each rule, the minions known not to follow it, and those known to follow it.
    rules: [[MinionSet; 2]; Rule::COUNT],
    ids_with_commas: OnceLock<MinionSet>,
    has_capitals: OnceLock<bool>,
    keys: [OnceLock<Vec<columns::KeyIndex>>; 2],
}

#[derive(Clone)]
struct Part {
    batch: Arc<Batch>,
    /// The minion of each row. `None` if newer data has replaced the row.
    owners: Vec<Option<MinionIdx>>,
}

impl Fleet {
    pub fn new(entries: impl IntoIterator<Item = (MinionId, CacheEntry)>) -> Self {
        let mut entries = entries.into_iter().peekable();
        let mut batches = Vec::new();
        while entries.peek().is_some() {
            batches.push(Batch::new(&mut entries));
        }
        let members = batches.iter().flat_map(|batch| &batch.members);
        let fleet = Self::default().with_ids(members.map(|member| member.id.clone()));
        fleet.with_data(batches)
    }

    /// A fleet of exactly these ids. New ids have no data loaded yet.
    pub fn with_ids(&self, ids: impl IntoIterator<Item = MinionId>) -> Self {
        let ids = Ids::new(ids);
        let moved: Vec<_> = locate(&ids, self.ids.iter()).collect();
        let mut parts = self.parts.clone();
        for owner in parts.iter_mut().flat_map(|part| &mut part.owners) {
            *owner = owner.and_then(|minion| moved[minion.index()]);
        }
        Self::assemble(ids.into(), parts)
    }

    /// A copy with this newer data. Data for an id that is not in the fleet is dropped.
    pub fn with_data(&self, batches: impl IntoIterator<Item = Batch>) -> Self {
        let mut parts = self.parts.clone();
        parts.extend(batches.into_iter().map(|batch| self.part_for(batch)));
        let fleet = Self::assemble(self.ids.clone(), parts);
        fleet.compacted().unwrap_or(fleet)
    }

    /// A copy with the same grains, and these pillars in place of the cached ones.
    pub fn with_pillars(&self, mut pillar: impl FnMut(MinionIdx) -> Packed) -> Self {
        let parts = self.parts.iter().map(|part| {
            let pillars = part
                .owners
                .iter()
                .map(|owner| owner.map_or(Err(Absence::Uncached), &mut pillar));
            Part {
                batch: part.batch.with_pillars(pillars).into(),
                owners: part.owners.clone(),
            }
        });
        Self::assemble(self.ids.clone(), parts.collect())
    }

    fn part_for(&self, batch: Batch) -> Part {
        let ids = batch.members.iter().map(|member| &member.id);
        Part {
            owners: locate(&self.ids, ids).collect(),
            batch: batch.into(),
        }
    }

    fn compacted(&self) -> Option<Self> {
        let is_sparse = |part: &&Part| part.rows().count() < BATCH_SIZE / 2;
        let (sparse, full): (Vec<_>, Vec<_>) = self.parts.iter().partition(is_sparse);
        if sparse.len() <= MAX_SPARSE_BATCHES {
            return None;
        }
        let rows: Vec<_> = (sparse.iter())
            .flat_map(|part| part.rows().map(|(row, _)| (&*part.batch, row)))
            .collect();
        let merged = rows
            .chunks(BATCH_SIZE)
            .map(|rows| self.part_for(Batch::merged(rows)));
        let parts = full.into_iter().cloned().chain(merged).collect();
        Some(Self::assemble(self.ids.clone(), parts))
    }

    /// Later parts supersede earlier ones.
    fn assemble(ids: Arc<Ids>, mut parts: Vec<Part>) -> Self {
        let nobody = || MinionSet::empty(ids.len());
        let mut loaded = nobody();
        for owner in parts.iter_mut().flat_map(|part| &mut part.owners).rev() {
            *owner = owner.filter(|&minion| !loaded.contains(minion));
            loaded.extend(*owner);
        }
        parts.retain(|part| part.rows().next().is_some());

        let mut fleet = Self {
            places: vec![None; ids.len()],
            loading: ids.len() - loaded.len(),
            known: [nobody(), nobody()],
            cache_states: std::array::from_fn(|_| std::array::from_fn(|_| nobody())),
            rules: std::array::from_fn(|_| [nobody(), nobody()]),
            ids,
            ..Self::default()
        };
        for cache_states in &mut fleet.cache_states {
            cache_states[CacheState::Unknown as usize] = !&loaded;
        }
        for (at, part) in parts.iter().enumerate() {
            for (row, minion) in part.rows() {
                fleet.places[minion.index()] = Some((at as u32, row));
                fleet.classify(minion, &part.batch.members[usize::from(row)]);
            }
        }
        Self { parts, ..fleet }
    }

    fn classify(&mut self, minion: MinionIdx, member: &Member) {
        for (side, data) in member.sides.iter().enumerate() {
            self.cache_states[side][data.cache_state as usize].insert(minion);
            if data.absence.is_none() {
                self.known[side].insert(minion);
            }
        }
        for rule in Rule::iter() {
            if let Some(follows) = member.build.follows(rule) {
                self.rules[rule as usize][usize::from(follows)].insert(minion);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Sorted by code point.
    pub fn ids(&self) -> &[MinionId] {
        &self.ids
    }

    /// The same as [`Self::ids`], but faster to scan.
    pub fn id_texts(&self) -> impl Iterator<Item = &str> {
        self.ids.texts()
    }

    pub fn id(&self, minion: MinionIdx) -> &MinionId {
        &self.ids[minion.index()]
    }

    pub fn find(&self, id: &str) -> Option<MinionIdx> {
        search(&self.ids, id)
    }

    pub fn minions(&self) -> impl DoubleEndedIterator<Item = MinionIdx> + use<> {
        (0..self.len()).map(MinionIdx::new)
    }

    pub fn nobody(&self) -> MinionSet {
        MinionSet::empty(self.len())
    }

    pub fn everyone(&self) -> MinionSet {
        !&self.nobody()
    }

    /// Those of `ids` that are in the fleet. Quickest for sorted ids.
    pub fn set_of(&self, ids: impl IntoIterator<Item = impl AsRef<str>>) -> MinionSet {
        let mut set = self.nobody();
        set.extend(locate(&self.ids, ids).flatten());
        set
    }

    /// Ids that contain a comma. In a list, such an id looks like several names.
    pub fn ids_with_commas(&self) -> &MinionSet {
        self.ids_with_commas
            .get_or_init(|| self.set_of(self.id_texts().filter(|id| id.contains(','))))
    }

    /// Whether this glob could match differently on a minion that ignores case.
    pub fn may_ignore_case(&self, pattern: &str) -> bool {
        let [heeding, _] = self.split_by(Rule::IgnoresCase);
        let has_capitals = |text: &str| text.contains(char::is_uppercase);
        heeding.len() < self.len()
            && (has_capitals(pattern)
                || *self
                    .has_capitals
                    .get_or_init(|| self.id_texts().any(has_capitals)))
    }

    /// How many minions' data is still to be read.
    pub fn loading(&self) -> usize {
        self.loading
    }

    pub fn is_loaded(&self, minion: MinionIdx) -> bool {
        self.places[minion.index()].is_some()
    }

    pub fn grains(&self, minion: MinionIdx) -> Result<Value, Absence> {
        Ok(Node::new(&self.packed(minion, Side::Grains)?).to_value())
    }

    pub fn pillar(&self, minion: MinionIdx) -> Result<Value, Absence> {
        Ok(Node::new(&self.packed(minion, Side::Pillar)?).to_value())
    }

    /// The grain at a path of string keys, such as `cloud:zone`.
    pub fn grain(&self, minion: MinionIdx, path: &str) -> Option<Value> {
        let mut steps = path.split(':');
        let top = self.top_level(minion, Side::Grains, steps.next()?)?;
        steps.try_fold(top, Node::get).map(Node::to_value)
    }

    pub fn top_level(&self, minion: MinionIdx, side: Side, key: &str) -> Option<Node<'_>> {
        let (batch, row) = self.place(minion)?;
        batch.tables[side as usize].get(row, key)
    }

    /// A minion's whole grains or pillar, as a msgpack map.
    pub fn packed(&self, minion: MinionIdx, side: Side) -> Result<Vec<u8>, Absence> {
        match self.absence(minion, side) {
            Some(absence) => Err(absence.clone()),
            None => (self.place(minion))
                .and_then(|(batch, row)| batch.packed(row, side))
                .ok_or(Absence::Uncached),
        }
    }

    pub fn absence(&self, minion: MinionIdx, side: Side) -> Option<&Absence> {
        match self.member(minion) {
            Some(member) => member.sides[side as usize].absence.as_deref(),
            None => Some(&Absence::NotLoadedYet),
        }
    }

    /// A line for each damaged cache entry.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for minion in (!&(&self.known[0] & &self.known[1])).iter() {
            for side in [Side::Grains, Side::Pillar] {
                if let Some(Absence::Corrupt(error)) = self.absence(minion, side) {
                    let id = self.id(minion);
                    let fix = format!("run `saltutil.refresh_pillar` on {id} to rewrite it");
                    problems.push(text::line(&format!("{error}; {fix}")).into_owned());
                }
            }
        }
        problems.dedup();
        problems
    }

    pub fn build(&self, minion: MinionIdx) -> Build {
        self.member(minion).map(|it| it.build).unwrap_or_default()
    }

    /// The minions whose grains, or pillar, can be matched on.
    pub fn known(&self, side: Side) -> &MinionSet {
        &self.known[side as usize]
    }

    pub fn cached_as(&self, side: Side, cache_state: CacheState) -> &MinionSet {
        &self.cache_states[side as usize][cache_state as usize]
    }

    /// The minions that do not follow `rule` and those that do, according to their grains.
    pub fn split_by(&self, rule: Rule) -> &[MinionSet; 2] {
        &self.rules[rule as usize]
    }

    fn place(&self, minion: MinionIdx) -> Option<(&Batch, Row)> {
        let (part, row) = self.places[minion.index()]?;
        Some((&self.parts[part as usize].batch, row))
    }

    fn member(&self, minion: MinionIdx) -> Option<&Member> {
        let (batch, row) = self.place(minion)?;
        Some(&batch.members[usize::from(row)])
    }
}

/// Pillar may hold secrets, so the data stays out of panics and error text.
impl std::fmt::Debug for Fleet {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "Fleet({} minions)", self.len())
    }
}

impl Part {
    fn rows(&self) -> impl Iterator<Item = (Row, MinionIdx)> {
        (0..)
            .zip(&self.owners)
            .filter_map(|(row, owner)| Some((row, (*owner)?)))
    }
}

fn search(sorted: &[MinionId], id: &str) -> Option<MinionIdx> {
    let found = sorted.binary_search_by(|other| (**other).cmp(id));
    found.ok().map(MinionIdx::new)
}

/// Finds each of `ids`. It first looks just after the previous hit, which suits sorted input.
fn locate(
    sorted: &[MinionId],
    ids: impl IntoIterator<Item = impl AsRef<str>>,
) -> impl Iterator<Item = Option<MinionIdx>> {
    const NEAR: usize = 4;
    let mut next = 0;
    ids.into_iter().map(move |id| {
        let id = id.as_ref();
        let near = sorted[next..].iter().take(NEAR).position(|it| **it == *id);
        let found = (near.map(|at| MinionIdx::new(next + at))).or_else(|| search(sorted, id))?;
        next = found.index() + 1;
        Some(found)
    })
}

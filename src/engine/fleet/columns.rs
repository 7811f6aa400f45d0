//! A fleet's data by top-level key, which is how a scan reads it.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::packed::Node;
use super::{Fleet, MinionIdx, MinionSet, Side, table};

/// Where one key is. Without this, each key press would compare every key of every batch.
#[derive(Clone)]
pub(super) struct KeyIndex {
    name: Box<[u8]>,
    /// The number of each part that has the key, and of its column there.
    places: Vec<(usize, usize)>,
    minions: usize,
}

/// A top-level key that some minions have.
pub struct Key<'a> {
    pub name: Node<'a>,
    index: &'a KeyIndex,
    fleet: &'a Fleet,
    side: Side,
}

/// The values under one key, for the minions of one batch.
pub struct Column<'a> {
    column: &'a table::Column,
    owners: &'a [Option<MinionIdx>],
}

impl Fleet {
    pub fn keys(&self, side: Side) -> impl Iterator<Item = Key<'_>> {
        let indexes = self.keys[side as usize].get_or_init(|| self.index_keys(side));
        indexes.iter().map(move |index| Key {
            name: Node::new(&index.name),
            index,
            fleet: self,
            side,
        })
    }

    pub fn key(&self, side: Side, name: &str) -> Option<Key<'_>> {
        self.keys(side).find(|key| key.name.is_text(name))
    }

    fn index_keys(&self, side: Side) -> Vec<KeyIndex> {
        let mut indexes = IndexMap::<_, _, RandomState>::default();
        for (number, part) in self.parts.iter().enumerate() {
            let (owners, is_intact) = (&part.owners[..], !part.owners.contains(&None));
            for (at, (name, column)) in part.batch.tables[side as usize].columns().enumerate() {
                // Text has several encodings, and one name must be one key.
                let index = indexes
                    .entry(name.as_str().ok_or(name))
                    .or_insert_with(|| KeyIndex {
                        name: name.bytes().into(),
                        places: Vec::new(),
                        minions: 0,
                    });
                index.places.push((number, at));
                index.minions += if is_intact {
                    column.cells.len()
                } else {
                    Column { column, owners }.cells().count()
                };
            }
        }
        indexes.into_values().collect()
    }
}

impl<'a> Key<'a> {
    pub fn columns(&self) -> impl Iterator<Item = Column<'a>> + use<'a> {
        let (fleet, side) = (self.fleet, self.side);
        self.index.places.iter().map(move |&(part, at)| Column {
            column: fleet.parts[part].batch.tables[side as usize].column(at),
            owners: &fleet.parts[part].owners,
        })
    }

    /// How many minions, of `among` if given, have it.
    pub fn count(&self, among: Option<&MinionSet>) -> usize {
        let Some(among) = among else {
            return self.index.minions;
        };
        let cells = self.columns().flat_map(|column| column.cells());
        cells.filter(|(minion, _)| among.contains(*minion)).count()
    }
}

impl<'a> Column<'a> {
    /// Each distinct value once.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Node<'a>> + use<'a> {
        self.column.values.iter()
    }

    /// How many have each of [`Self::values`].
    pub fn counts(&self, among: Option<&MinionSet>) -> Vec<usize> {
        let mut counts = vec![0; self.values().len()];
        for (minion, code) in self.cells() {
            counts[code] += usize::from(among.is_none_or(|among| among.contains(minion)));
        }
        counts
    }

    /// Each minion that has the key, with its value's position in [`Self::values`].
    pub fn cells(&self) -> impl Iterator<Item = (MinionIdx, usize)> + use<'a> {
        let owners = self.owners;
        let cells = self.column.cells.iter();
        cells.filter_map(move |&(row, code)| Some((owners[usize::from(row)]?, code.into())))
    }
}

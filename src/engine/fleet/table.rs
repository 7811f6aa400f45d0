//! The grains, or the pillars, of a few hundred minions: a column for each top-level key, in which
//! each distinct value is kept once.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use indexmap::IndexSet;

use super::packed::Node;

/// A row's number within a table.
pub(super) type Row = u16;

#[derive(Debug, Default)]
pub(super) struct Table {
    keys: Pool,
    columns: Vec<Column>,
    /// Each distinct order of keys, so that data is displayed in Salt's order.
    layouts: Vec<Box<[u32]>>,
}

#[derive(Debug, Default)]
pub(super) struct Column {
    pub values: Pool,
    /// The rows that have this key, in order, each with the number of its value.
    pub cells: Vec<(Row, u16)>,
}

/// Distinct values, concatenated in one buffer.
#[derive(Debug, Default)]
pub(super) struct Pool {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Table {
    pub fn columns(&self) -> impl Iterator<Item = (Node<'_>, &Column)> {
        self.keys.iter().zip(&self.columns)
    }

    pub fn column(&self, at: usize) -> &Column {
        &self.columns[at]
    }

    pub fn entries(
        &self,
        row: Row,
        layout: u32,
    ) -> impl Iterator<Item = (Node<'_>, Node<'_>)> + use<'_> {
        self.layouts[layout as usize].iter().filter_map(move |&at| {
            let value = self.columns[at as usize].value(row)?;
            Some((self.keys.get(at as usize), value))
        })
    }

    pub fn get(&self, row: Row, name: &str) -> Option<Node<'_>> {
        let (_, column) = self.columns().find(|(key, _)| key.is_text(name))?;
        column.value(row)
    }
}

impl Column {
    /// Each row that has the key, with `read` of its value. Each distinct value is read once.
    pub fn map_cells<T: Copy>(&self, read: impl Fn(Node) -> T) -> impl Iterator<Item = (usize, T)> {
        let values: Vec<_> = self.values.iter().map(read).collect();
        let cells = self.cells.iter();
        cells.map(move |&(row, code)| (row.into(), values[usize::from(code)]))
    }
    fn value(&self, row: Row) -> Option<Node<'_>> {
        let at = self.cells.binary_search_by_key(&row, |cell| cell.0).ok()?;
        Some(self.values.get(self.cells[at].1.into()))
    }
}

impl Pool {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Node<'_>> {
        let mut start = 0;
        let value = move |&end| Node::new(&self.bytes[std::mem::replace(&mut start, end)..end]);
        self.ends.iter().map(value)
    }

    fn get(&self, at: usize) -> Node<'_> {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        Node::new(&self.bytes[start..self.ends[at]])
    }

    fn intern(&mut self, node: Node, index: &mut HashTable<u32>, hasher: &RandomState) -> usize {
        let hash = |node: Node| hasher.hash_one(node.bytes());
        let wanted = hash(node);
        if let Some(&at) = index.find(wanted, |&at| self.get(at as usize) == node) {
            return at as usize;
        }
        let at = self.ends.len();
        self.bytes.extend_from_slice(node.bytes());
        self.ends.push(self.bytes.len());
        index.insert_unique(wanted, at as u32, |&at| hash(self.get(at as usize)));
        at
    }
}

/// Holds the hash tables, which a finished [`Table`] does not need.
#[derive(Default)]
pub(super) struct TableBuilder {
    table: Table,
    hasher: RandomState,
    key_index: HashTable<u32>,
    value_indexes: Vec<HashTable<u32>>,
    layouts: IndexSet<Box<[u32]>, RandomState>,
}

impl TableBuilder {
    /// Adds a map as `row`, which must be greater than all earlier rows. Returns its layout.
    pub fn add(&mut self, row: Row, map: Node) -> u32 {
        let Table { keys, columns, .. } = &mut self.table;
        let mut layout = Vec::with_capacity(columns.len().min(256));
        for (key, value) in map.entries() {
            let at = keys.intern(key, &mut self.key_index, &self.hasher);
            if at == columns.len() {
                columns.push(Column::default());
                self.value_indexes.push(HashTable::new());
            }
            let column = &mut columns[at];
            // Salt never repeats a key. Skipping repeats keeps the value codes within `u16`.
            if column.cells.last().is_some_and(|cell| cell.0 == row) {
                continue;
            }
            layout.push(at as u32);
            let index = &mut self.value_indexes[at];
            let code = column.values.intern(value, index, &self.hasher);
            column.cells.push((row, code as u16));
        }
        let known = self.layouts.get_index_of(&layout[..]);
        known.unwrap_or_else(|| self.layouts.insert_full(layout.into()).0) as u32
    }

    pub fn finish(self) -> Table {
        let mut table = self.table;
        for column in &mut table.columns {
            column.values.bytes.shrink_to_fit();
            column.values.ends.shrink_to_fit();
            column.cells.shrink_to_fit();
        }
        table.layouts = self.layouts.into_iter().collect();
        table
    }
}

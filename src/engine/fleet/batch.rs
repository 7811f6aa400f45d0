//! The cached data of some minions, indexed together. Batches share nothing, so threads can build
//! them without a lock.

use std::sync::Arc;

use super::Side;
use super::packed::{Node, PackedError, Shape, pack_map};
use super::rules::Build;
use super::table::{Row, Table, TableBuilder};
use crate::engine::MinionId;
use crate::engine::data::value::MAX_DEPTH;
use crate::engine::protocol::master::{Absence, CacheEntry, Packed};

/// The most minions in one batch.
pub const BATCH_SIZE: usize = 512;

#[derive(Debug)]
pub struct Batch {
    pub(super) members: Vec<Member>,
    pub(super) tables: [Arc<Table>; 2],
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub id: MinionId,
    pub build: Build,
    pub sides: [SideData; 2],
}

/// The state of one minion's grains, or of its pillar.
#[derive(Clone, Debug)]
pub(super) struct SideData {
    /// Set if the table has a row. A pillar that failed to render has a row and an absence.
    pub layout: Option<u32>,
    pub absence: Option<Box<Absence>>,
    pub cache_state: CacheState,
}

/// What the master's own matcher finds when it looks for the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount)]
pub enum CacheState {
    Data,
    /// There is no entry. Older masters count this as a match.
    Missing,
    /// The entry lacks this data, or the pillar is stored under a `pillarenv`.
    Empty,
    /// The entry is damaged, which makes the master fail on the whole target.
    Corrupt,
    /// saltscope cannot see the entry.
    Unknown,
}

type ReadResult<'a> = Result<Node<'a>, (Absence, CacheState)>;

impl Batch {
    /// Indexes the first [`BATCH_SIZE`] entries.
    pub fn new(entries: impl IntoIterator<Item = (MinionId, CacheEntry)>) -> Self {
        let mut builder = Builder::default();
        for (id, entry) in entries.into_iter().take(BATCH_SIZE) {
            builder.add(id, &entry);
        }
        builder.finish()
    }

    /// Merges rows of other batches into a new one.
    pub(super) fn merged(rows: &[(&Batch, Row)]) -> Self {
        let mut builder = Builder::default();
        for (at, &(batch, row)) in rows.iter().enumerate() {
            let mut member = batch.members[usize::from(row)].clone();
            for side in [Side::Grains, Side::Pillar] {
                let table = &mut builder.tables[side as usize];
                let copy = |map: Vec<u8>| table.add(at as Row, Node::new(&map));
                member.sides[side as usize].layout = batch.packed(row, side).map(copy);
            }
            builder.members.push(member);
        }
        builder.finish()
    }

    /// A copy with another pillar for each row, as a msgpack map.
    pub(super) fn with_pillars(&self, pillars: impl Iterator<Item = Packed>) -> Self {
        let mut builder = Builder::default();
        for (member, pillar) in self.members.iter().zip(pillars) {
            let mut member = member.clone();
            member.sides[Side::Pillar as usize] =
                builder.add_side(Side::Pillar, read(&pillar, "", ""));
            builder.members.push(member);
        }
        let mut batch = builder.finish();
        batch.tables[Side::Grains as usize] = self.tables[Side::Grains as usize].clone();
        batch
    }

    /// Rebuilds one row's whole map as msgpack.
    pub(super) fn packed(&self, row: Row, side: Side) -> Option<Vec<u8>> {
        let layout = self.members[usize::from(row)].sides[side as usize].layout?;
        let entries: Vec<_> = self.tables[side as usize].entries(row, layout).collect();
        let mut bytes = Vec::new();
        pack_map(&mut bytes, entries.into_iter());
        Some(bytes)
    }
}

#[derive(Default)]
struct Builder {
    members: Vec<Member>,
    tables: [TableBuilder; 2],
}

impl Builder {
    fn add(&mut self, id: MinionId, entry: &CacheEntry) {
        let (grains, pillar, has_pillarenv) = match entry {
            CacheEntry::Combined(packed) => {
                let [grains, pillar] = split(read(packed, "minions/<id>/data.p", &id));
                (grains, pillar, false)
            }
            CacheEntry::Split {
                grains,
                pillar,
                pillarenv,
            } => (
                read(grains, "grains/<id>.p", &id),
                read(pillar, "pillar/<id>.p", &id),
                pillarenv.is_some(),
            ),
        };
        let failed = pillar
            .as_ref()
            .is_ok_and(|map| map.get("_errors").is_some());
        let mut sides = [
            self.add_side(Side::Grains, grains),
            self.add_side(Side::Pillar, pillar),
        ];
        let pillar = &mut sides[Side::Pillar as usize];
        if failed {
            pillar.absence = Some(Absence::RenderFailed.into());
        }
        if has_pillarenv {
            pillar.cache_state = CacheState::Empty;
        }
        let has_grains = sides[Side::Grains as usize].absence.is_none();
        let build = Build {
            is_windows: has_grains.then_some(false),
            ..Build::default()
        };
        self.members.push(Member { id, build, sides });
    }

    fn add_side(&mut self, side: Side, reading: ReadResult) -> SideData {
        let row = self.members.len() as Row;
        match reading {
            Ok(map) => SideData {
                layout: Some(self.tables[side as usize].add(row, map)),
                absence: None,
                cache_state: CacheState::Data,
            },
            Err((absence, cache_state)) => SideData {
                layout: None,
                absence: Some(absence.into()),
                cache_state,
            },
        }
    }

    fn finish(self) -> Batch {
        let mut members = self.members;
        let tables = self.tables.map(|table| Arc::new(table.finish()));
        for (key, column) in tables[Side::Grains as usize].columns() {
            if key.is_text("saltversion") {
                let parse = |grain: Node| grain.python_str().parse().ok();
                for (row, release) in column.map_cells(parse) {
                    members[row].build.salt = release;
                }
            } else if key.is_text("kernel") {
                for (row, is_windows) in column.map_cells(|grain| grain.is_text("Windows")) {
                    members[row].build.is_windows = Some(is_windows);
                }
            } else if key.is_text("pythonversion") {
                for (row, version) in column.map_cells(python_version) {
                    members[row].build.python = version;
                }
            }
        }
        Batch { members, tables }
    }
}

fn python_version(grain: Node) -> Option<(i64, i64)> {
    let mut numbers = grain.children().map(|number| number.to_value().as_i64());
    Some((numbers.next()??, numbers.next()??))
}

fn read<'a>(packed: &'a Packed, file: &str, id: &str) -> ReadResult<'a> {
    let bytes = packed.as_ref().map_err(|absence| match absence {
        Absence::Uncached => (Absence::Uncached, CacheState::Missing),
        other => (other.clone(), CacheState::Unknown),
    })?;
    let node = Node::new(bytes);
    let (error, cache_state) = match node.check() {
        Ok(()) if node.shape() == Shape::Map => return Ok(node),
        Ok(()) => ("does not contain a map".into(), CacheState::Unknown),
        Err(_) if bytes.is_empty() => ("is empty".into(), CacheState::Missing),
        Err(PackedError::Malformed) => ("is not valid msgpack".into(), CacheState::Corrupt),
        Err(PackedError::TooDeep) => (
            format!("is nested over {MAX_DEPTH} levels deep"),
            CacheState::Unknown,
        ),
    };
    let file = file.replace("<id>", id);
    let report = format!("{file} in the master's cache {error}");
    Err((Absence::Corrupt(report), cache_state))
}

fn split(both: ReadResult) -> [ReadResult; 2] {
    let Ok(both) = both else {
        return [both.clone(), both];
    };
    let mut sides = [const { Err((Absence::Uncached, CacheState::Empty)) }; 2];
    for (key, map) in both.entries().filter(|(_, map)| map.shape() == Shape::Map) {
        match key.as_str() {
            Some("grains") => sides[Side::Grains as usize] = Ok(map),
            Some("pillar") => sides[Side::Pillar as usize] = Ok(map),
            _ => {}
        }
    }
    sides
}

//! The cached data of some minions, indexed together. Batches share nothing, so that threads
//! build them without a lock.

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
    pub(super) tables: [Table; 2],
}

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub id: MinionId,
    pub build: Build,
    pub sides: [Holding; 2],
}

/// What there is of one minion's grains, or its pillar.
#[derive(Clone, Debug)]
pub(super) struct Holding {
    /// Set where the table has a row. A pillar that failed to render has one, and an absence too.
    pub layout: Option<u32>,
    pub absence: Option<Box<Absence>>,
    pub filing: Filing,
}

/// What the master's own matcher finds when it looks for the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filing {
    Data,
    /// No entry at all, which older masters take for a match.
    Nothing,
    /// An entry without this data, or a pillar filed under its `pillarenv`.
    Blank,
    /// Bytes that make the master give up on the whole target.
    Garbage,
    /// We cannot tell.
    Unseen,
}

impl Filing {
    pub(super) const COUNT: usize = 5;
}

type Reading<'a> = Result<Node<'a>, (Absence, Filing)>;

impl Batch {
    /// Indexes the first [`BATCH_SIZE`] entries.
    pub fn new(entries: impl IntoIterator<Item = (MinionId, CacheEntry)>) -> Self {
        let mut builder = Builder::default();
        for (id, entry) in entries.into_iter().take(BATCH_SIZE) {
            builder.add(id, &entry);
        }
        builder.finish()
    }

    /// A batch of rows from others.
    pub(super) fn pending_call(rows: &[(&Batch, Row)]) -> Self {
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

    /// One row's whole map, put together again.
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
        let (grains, pillar, elsewhere) = match entry {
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
            self.hold(Side::Grains, grains),
            self.hold(Side::Pillar, pillar),
        ];
        let pillar = &mut sides[Side::Pillar as usize];
        if failed {
            pillar.absence = Some(Absence::RenderFailed.into());
        }
        if elsewhere {
            pillar.filing = Filing::Blank;
        }
        let has_grains = sides[Side::Grains as usize].absence.is_none();
        let build = Build {
            is_windows: has_grains.then_some(false),
            ..Build::default()
        };
        self.members.push(Member { id, build, sides });
    }

    fn hold(&mut self, side: Side, reading: Reading) -> Holding {
        let row = self.members.len() as Row;
        match reading {
            Ok(map) => Holding {
                layout: Some(self.tables[side as usize].add(row, map)),
                absence: None,
                filing: Filing::Data,
            },
            Err((absence, filing)) => Holding {
                layout: None,
                absence: Some(absence.into()),
                filing,
            },
        }
    }

    fn finish(self) -> Batch {
        let mut members = self.members;
        let tables = self.tables.map(TableBuilder::finish);
        for (key, column) in tables[Side::Grains as usize].columns() {
            let values = column.values.iter();
            let cells = column.cells.iter();
            let cells = cells.map(|&(row, code)| (usize::from(row), usize::from(code)));
            if key.is_text("saltversion") {
                let releases: Vec<_> = values.map(|it| it.python_str().parse().ok()).collect();
                cells.for_each(|(row, code)| members[row].build.salt = releases[code]);
            } else if key.is_text("kernel") {
                let is_windows: Vec<_> = values.map(|it| it.is_text("Windows")).collect();
                cells
                    .for_each(|(row, code)| members[row].build.is_windows = Some(is_windows[code]));
            } else if key.is_text("pythonversion") {
                let versions: Vec<_> = values.map(python_version).collect();
                cells.for_each(|(row, code)| members[row].build.python = versions[code]);
            }
        }
        Batch { members, tables }
    }
}

fn python_version(grain: Node) -> Option<(i64, i64)> {
    let mut numbers = grain.children().map(|number| number.to_value().as_i64());
    Some((numbers.next()??, numbers.next()??))
}

fn read<'a>(packed: &'a Packed, file: &str, id: &str) -> Reading<'a> {
    let bytes = packed.as_ref().map_err(|absence| match absence {
        Absence::Uncached => (Absence::Uncached, Filing::Nothing),
        other => (other.clone(), Filing::Unseen),
    })?;
    let node = Node::new(bytes);
    let (fault, filing) = match node.check() {
        Ok(()) if node.shape() == Shape::Map => return Ok(node),
        Ok(()) => ("does not hold a map".into(), Filing::Unseen),
        Err(_) if bytes.is_empty() => ("is empty".into(), Filing::Nothing),
        Err(PackedError::Malformed) => ("is not valid msgpack".into(), Filing::Garbage),
        Err(PackedError::TooDeep) => (
            format!("is nested over {MAX_DEPTH} levels deep"),
            Filing::Unseen,
        ),
    };
    let file = file.replace("<id>", id);
    let report = format!("{file} in the master's cache {fault}");
    Err((Absence::Corrupt(report), filing))
}

fn split(both: Reading) -> [Reading; 2] {
    let both = match both {
        Ok(both) => both,
        Err(_) => return [both.clone(), both],
    };
    let mut sides = [const { Err((Absence::Uncached, Filing::Blank)) }; 2];
    for (key, map) in both.entries().filter(|(_, map)| map.shape() == Shape::Map) {
        match key.as_str() {
            Some("grains") => sides[Side::Grains as usize] = Ok(map),
            Some("pillar") => sides[Side::Pillar as usize] = Ok(map),
            _ => {}
        }
    }
    sides
}

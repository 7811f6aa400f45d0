//! One minion as its templates and targets see it.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::compiler::Input;
use super::pillar::{Key, Merger, Packed, Pillar};
use super::{Entry, Kind};
use crate::engine::call::args;
use crate::engine::data::value::{Place, Unknown, Value};
use crate::engine::fleet::packed::{Node, Shape};
use crate::engine::fleet::{MinionIdx, Side};
use crate::engine::jinja::{Change, Datum, ObjectCache, Read};
use crate::engine::protocol::master::Release;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::{EntryMatcher, EntryVerdict, Machine, PillarSource};

/// The releases on which `salt['match.glob']` in a pillar file tests the minion's id.
const MATCHES_ID_IN_PILLAR: [Release; 2] = [Release::new(3006, 29), Release::new(3007, 16)];
const MAX_CACHED_ANSWERS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReadId(u32);

/// Every read that a template has made.
#[derive(Default)]
pub struct Reads(IndexMap<Read, Steps, foldhash::fast::RandomState>);

#[derive(Default)]
struct Steps {
    /// For each step of the path, whether it can only be a string key.
    plain: Vec<bool>,
    /// The top-level pillar key that alone decides the read, if one does.
    pillar_key: Option<Key>,
}

/// The matcher of each target, by its fingerprint.
pub type Matchers = HashMap<u64, EntryMatcher>;

/// What the minions of one run share.
#[derive(Default)]
pub struct Scratch {
    pub objects: ObjectCache,
    pub merger: Merger,
    /// For each read, the turn in which it was last answered, and that answer's fingerprint.
    fingerprints: Vec<(usize, u64)>,
    turn: usize,
    /// By a read, and the fingerprint of the pillar value that it starts from.
    in_pillar: HashMap<(ReadId, u64), u64>,
    data: HashMap<u64, Arc<Datum>>,
    /// This minion's pillar values. `None` stands for the whole pillar.
    values: HashMap<Option<Key>, Option<Packed>>,
}

pub struct Minion<'a> {
    pub input: &'a Input,
    pub index: MinionIdx,
    pub scratch: &'a mut Scratch,
    reads: &'a mut Reads,
    matchers: &'a mut Matchers,
    /// The kind of file that is being rendered, and the pillar that it sees.
    stage: Kind,
    pillar: Pillar,
    changes: Vec<Change>,
}

impl<'a> Minion<'a> {
    pub fn new(
        input: &'a Input,
        index: MinionIdx,
        scratch: &'a mut Scratch,
        reads: &'a mut Reads,
        matchers: &'a mut Matchers,
    ) -> Self {
        let (stage, pillar) = (Kind::Pillar, Pillar::default());
        Self {
            input,
            index,
            scratch,
            reads,
            matchers,
            stage,
            pillar,
            changes: Vec::new(),
        }
    }

    pub fn begin(&mut self, stage: Kind, pillar: Pillar) {
        (self.stage, self.pillar) = (stage, pillar);
        self.scratch.values.clear();
        self.changes.clear();
        self.scratch.turn += 1;
    }

    pub fn apply(&mut self, changes: &[Change]) {
        self.changes.extend_from_slice(changes);
        self.scratch.turn += usize::from(!changes.is_empty());
    }

    pub fn intern(&mut self, read: &Read) -> ReadId {
        let index = self.reads.0.get_index_of(read).unwrap_or_else(|| {
            let is_plain = |step: &String| args::value(step).as_str() == Some(step);
            let mut steps = Steps::default();
            if let Read::Path(side, path) = read {
                steps.plain = path.iter().map(is_plain).collect();
                let is_by_key = *side == Side::Pillar && steps.plain.first() == Some(&true);
                steps.pillar_key = is_by_key.then(|| Key::new(&path[0]));
            }
            self.reads.0.insert_full(read.clone(), steps).0
        });
        ReadId(index as u32)
    }

    /// Equal for two minions only if the read has the same answer for both.
    pub fn fingerprint(&mut self, id: ReadId) -> u64 {
        let at = id.0 as usize;
        if let Some(&(turn, fingerprint)) = self.scratch.fingerprints.get(at)
            && turn == self.scratch.turn
        {
            return fingerprint;
        }
        let start = self.pillar_start(id);
        let known = start.and_then(|start| self.scratch.in_pillar.get(&(id, start)).copied());
        let fingerprint = known.unwrap_or_else(|| {
            let fingerprint = self.answer(id, |node, depth| {
                Datum::fingerprint_of((node.bytes(), depth))
            });
            self.scratch
                .in_pillar
                .extend(start.map(|start| ((id, start), fingerprint.unwrap_or(0))));
            fingerprint.unwrap_or(0)
        });
        let fingerprints = &mut self.scratch.fingerprints;
        fingerprints.resize(fingerprints.len().max(at + 1), (0, 0));
        fingerprints[at] = (self.scratch.turn, fingerprint);
        fingerprint
    }

    pub fn datum(&mut self, id: ReadId) -> Option<Arc<Datum>> {
        let fingerprint = self.fingerprint(id);
        if let Some(datum) = self.scratch.data.get(&fingerprint) {
            return Some(datum.clone());
        }
        let datum = self.answer(id, |node, depth| Datum::at_depth(node.to_value(), depth))?;
        if self.scratch.data.len() >= MAX_CACHED_ANSWERS {
            self.scratch.data.clear();
        }
        self.scratch.data.insert(fingerprint, datum.clone());
        Some(datum)
    }

    /// The fingerprint of the top-level pillar value that alone decides this read, if one does.
    fn pillar_start(&mut self, id: ReadId) -> Option<u64> {
        let key = self.reads.0[id.0 as usize].pillar_key?;
        self.changes
            .is_empty()
            .then(|| self.pillar_value(Some(key)).map_or(0, |it| it.fingerprint))
    }

    /// Gives `take` the answer, and how many steps of the path led to it.
    fn answer<T>(&mut self, id: ReadId, take: impl FnOnce(Node, usize) -> T) -> Option<T> {
        let Input {
            fleet,
            master,
            tree,
            ..
        } = self.input;
        let (read, Steps { plain, pillar_key }) = self.reads.0.get_index(id.0 as usize)?;
        let is_on_master = self.stage == Kind::Pillar;
        let value: Value = match read {
            Read::Path(side, path)
                if let Some(change) = self.changes.iter().find(|it| it.covers(*side, path)) =>
            {
                (&change.unknown.or_absent()).into()
            }
            Read::Path(Side::Grains, _) if !fleet.known(Side::Grains).contains(self.index) => {
                (&Unknown::new(Place::default(), "the minion's grains are not known").or_absent())
                    .into()
            }
            Read::Path(Side::Grains, path) if plain.first() == Some(&true) => {
                let top = fleet.top_level(self.index, Side::Grains, &path[0])?;
                return descend(top, path, plain, 1).map(|(node, depth)| take(node, depth));
            }
            Read::Path(Side::Grains, path) => {
                let whole = fleet.packed(self.index, Side::Grains).ok()?;
                return descend(Node::new(&whole), path, plain, 0)
                    .map(|(node, depth)| take(node, depth));
            }
            Read::Path(Side::Pillar, path) => {
                let (path, plain, key) = (path.clone(), plain.clone(), *pillar_key);
                let start = self.pillar_value(key)?;
                let found = descend(start.node(), &path, &plain, usize::from(key.is_some()));
                return found.map(|(node, depth)| take(node, depth));
            }
            Read::Id => (**fleet.id(self.index)).into(),
            Read::Release if is_on_master => master.release?.to_string().into(),
            Read::Release => fleet
                .build(self.index)
                .salt
                .or(master.release)?
                .to_string()
                .into(),
            Read::Setting(name) => match name.as_str() {
                "__role" => if is_on_master { "master" } else { "minion" }.into(),
                "pillar_roots" if is_on_master && tree.incomplete(Kind::Pillar).is_none() => {
                    let roots = tree.environments(Kind::Pillar).iter().map(|env| {
                        let folders: Option<Vec<_>> = env.deployed_at.iter().cloned().collect();
                        Some((&*env.name, Value::list(folders?)))
                    });
                    Value::map(roots.collect::<Option<Vec<_>>>()?)
                }
                _ => return None,
            },
            Read::IsFile(path) if is_on_master => self.is_pillar_file(path)?.into(),
            Read::IsFile(_) => return None,
            Read::Matches(kind, text) => {
                let (kind, text) = (*kind, text.clone());
                self.match_function(kind, &text)?
            }
        };
        Some(take(Node::new(&value.to_msgpack()), 0))
    }

    /// `None` for a path outside the pillar roots.
    fn is_pillar_file(&self, path: &str) -> Option<bool> {
        let tree = &self.input.tree;
        tree.environments(Kind::Pillar).iter().find_map(|env| {
            let (root, relative) =
                env.deployed_at
                    .iter()
                    .enumerate()
                    .find_map(|(at, folder)| {
                        let rest = path.strip_prefix(folder.as_ref()?.trim_end_matches('/'))?;
                        Some((at, rest.strip_prefix('/')?))
                    })?;
            let is_plain = relative
                .split('/')
                .all(|part| !matches!(part, "" | "." | ".."));
            match env.at(relative).map(|file| tree.file(file).root.cmp(&root)) {
                Some(std::cmp::Ordering::Less) => None,
                found => is_plain.then_some(found.is_some_and(|it| it.is_eq())),
            }
        })
    }

    /// `salt['match.*']`.
    fn match_function(&mut self, kind: TargetKind, text: &str) -> Option<Value> {
        let key = Datum::fingerprint_of((self.stage, kind, text));
        let verdict = self.verdict(key, kind, text);
        let is_trusted = self
            .input
            .master
            .release
            .is_some_and(|it| MATCHES_ID_IN_PILLAR.contains(&it));
        if kind == TargetKind::Nodegroup
            || (self.stage == Kind::Pillar && !is_trusted && self.matchers.get(&key)?.reads_id())
        {
            return None;
        }
        Some(match verdict {
            Ok(answer) => answer.unwrap_or(false).into(),
            Err(unknown) => (&unknown).into(),
        })
    }

    /// Whether the entry's target matches. `None` if the matcher raises an error.
    pub fn matches(&mut self, entry: &Entry, kind: TargetKind) -> Result<Option<bool>, Unknown> {
        self.verdict(entry.target_fingerprint ^ kind as u64, kind, &entry.target)
    }

    fn verdict(&mut self, key: u64, kind: TargetKind, text: &str) -> Result<Option<bool>, Unknown> {
        let Input { fleet, master, .. } = self.input;
        let machine = if self.stage == Kind::Pillar {
            Machine::Master
        } else {
            Machine::Minion
        };
        let matcher = self
            .matchers
            .entry(key)
            .or_insert_with(|| EntryMatcher::new(kind, text, machine, master));
        let mut source = Source {
            pillar: &self.pillar,
            values: &mut self.scratch.values,
            merger: &mut self.scratch.merger,
        };
        let verdict = matcher.verdict(self.index, fleet, master, &mut source);
        let change = self.changes.iter().find(|it| match it.side {
            Side::Grains => matcher.reads_grains(),
            Side::Pillar => matcher.pillar_keys().next().is_some(),
        });
        let reason = match verdict {
            _ if let Some(change) = change => return Err(change.unknown.clone()),
            EntryVerdict::Match => return Ok(Some(true)),
            EntryVerdict::NoMatch => return Ok(Some(false)),
            EntryVerdict::Fails => return Ok(None),
            EntryVerdict::Unknown(reason) => reason,
            EntryVerdict::UnknownPillar => {
                let cause = matcher
                    .pillar_keys()
                    .find_map(|key| source.value(key.map(Key::new))?.node().first_unknown());
                return Err(cause
                    .unwrap_or_else(|| Unknown::new(Place::default(), "the pillar is not known")));
            }
        };
        Err(Unknown::new(Place::default(), reason))
    }

    fn pillar_value(&mut self, key: Option<Key>) -> Option<Packed> {
        Source {
            pillar: &self.pillar,
            values: &mut self.scratch.values,
            merger: &mut self.scratch.merger,
        }
        .value(key)
    }
}

/// Follows `path` from step `depth` for as long as each step is simply a key of a map.
fn descend<'n>(
    mut node: Node<'n>,
    path: &[String],
    plain: &[bool],
    mut depth: usize,
) -> Option<(Node<'n>, usize)> {
    while depth < path.len() && node.shape() == Shape::Map {
        match node.get(&path[depth]) {
            Some(inner) => (node, depth) = (inner, depth + 1),
            None if plain[depth] && node.entries().all(|(key, _)| key.shape() == Shape::Text) => {
                return None;
            }
            None => break,
        }
    }
    Some((node, depth))
}

struct Source<'s> {
    pillar: &'s Pillar,
    values: &'s mut HashMap<Option<Key>, Option<Packed>>,
    merger: &'s mut Merger,
}

impl Source<'_> {
    fn value(&mut self, key: Option<Key>) -> Option<Packed> {
        let value = self.values.entry(key).or_insert_with(|| match key {
            Some(key) => self.merger.get(self.pillar, key),
            None => Some(self.merger.whole(self.pillar)),
        });
        value.clone()
    }
}

impl PillarSource for Source<'_> {
    fn fingerprint(&mut self, key: Option<&str>) -> u64 {
        self.value(key.map(Key::new)).map_or(0, |it| it.fingerprint)
    }

    fn packed(&mut self, key: Option<&str>) -> Vec<u8> {
        let value = self.value(key.map(Key::new)).map(|it| it.node().to_value());
        match key {
            Some(key) => Value::map(value.map(|it| (key, it))).to_msgpack(),
            None => value.unwrap_or_default().to_msgpack(),
        }
    }
}

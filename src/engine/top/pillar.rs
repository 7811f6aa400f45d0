//! A minion's fresh pillar: the files that it is made of. A key is merged only when it is read.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::Settings;
use crate::engine::data::value::{Unknown, Value};
use crate::engine::fleet::packed::Node;
use crate::engine::jinja::Datum;

/// Salt's `pillar_source_merging_strategy` values that are followed here.
pub const STRATEGIES: [&str; 4] = ["smart", "recurse", "none", "overwrite"];
const MAX_MERGES_KEPT: usize = 20_000;

#[derive(Clone)]
pub enum Pillar {
    File(Arc<Layer>),
    /// Later parts win. A part with a doubt may not be there.
    Merged(Arc<[(Pillar, Option<Unknown>)]>),
    /// An include with `key`.
    Under(Arc<(Key, Value, Pillar)>),
    /// It is one of the two.
    Either(Arc<(Pillar, Pillar, Unknown)>),
    /// The second gives each key that has an unknown part in the first.
    OrCached(Arc<(Pillar, Pillar)>),
}

/// One file's own data.
#[derive(Default)]
pub struct Layer {
    entries: IndexMap<Key, (Value, Packed), RandomState>,
    /// [`Key::bit`] of each key. A key is sought in every file, and most do not have it.
    key_bits: u64,
    /// The value of any other key, if it may have more.
    open: Option<Packed>,
}

/// The fingerprint of a top-level key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    pub fn new(name: &str) -> Self {
        Self(Datum::fingerprint_of(name))
    }

    fn bit(self) -> u64 {
        1 << (self.0 % 64)
    }

    fn of(key: &Value) -> Self {
        key.as_str().map_or_else(
            || Self(Datum::fingerprint_of((key.python_repr(), 0))),
            Self::new,
        )
    }
}

/// A value as msgpack.
#[derive(Clone)]
pub struct Packed {
    pub fingerprint: u64,
    bytes: Arc<[u8]>,
}

/// Merges as the master's settings say, and remembers the results.
#[derive(Default)]
pub struct Merger {
    overwrites: bool,
    joins_lists: bool,
    merged: HashMap<(u64, u64), Packed>,
}

impl Packed {
    fn new(value: &Value) -> Self {
        let bytes = value.to_msgpack();
        Self {
            fingerprint: Datum::fingerprint_of(&bytes),
            bytes: bytes.into(),
        }
    }

    pub fn node(&self) -> Node<'_> {
        Node::new(&self.bytes)
    }

    fn value(&self) -> Value {
        self.node().to_value()
    }
}

impl Layer {
    fn get(&self, key: Key) -> Option<&Packed> {
        let may_have_it = self.key_bits & key.bit() != 0;
        let entry = may_have_it.then(|| self.entries.get(&key)).flatten();
        entry.map(|it| &it.1).or(self.open.as_ref())
    }
}

impl Default for Pillar {
    fn default() -> Self {
        Self::Merged(Arc::default())
    }
}

impl Pillar {
    pub fn new(entries: Vec<(Value, Value)>) -> Self {
        let mut layer = Layer::default();
        for (key, value) in entries {
            match key.as_unknown() {
                Some(unknown) => layer.open = Some(Packed::new(&(&unknown.or_absent()).into())),
                None => drop(
                    layer
                        .entries
                        .insert(Key::of(&key), (key, Packed::new(&value))),
                ),
            }
        }
        layer.key_bits = layer.entries.keys().fold(0, |bits, it| bits | it.bit());
        Self::File(layer.into())
    }

    /// It may hold anything.
    pub fn unknown(unknown: &Unknown) -> Self {
        Self::new(vec![(unknown.into(), Value::Nil)])
    }

    pub fn merged(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::Merged(parts.into_iter().map(|it| (it, None)).collect())
    }

    pub fn under(self, key: &str) -> Self {
        Self::Under((Key::new(key), key.into(), self).into())
    }

    /// Adds the top-level keys. Returns the value of any other key.
    fn keys<'p>(&'p self, keys: &mut IndexMap<Key, &'p Value, RandomState>) -> Option<Packed> {
        match self {
            Self::File(layer) => {
                keys.extend(layer.entries.iter().map(|(key, (name, _))| (*key, name)));
                layer.open.clone()
            }
            Self::Merged(parts) => parts
                .iter()
                .fold(None, |open, (part, _)| part.keys(keys).or(open)),
            Self::Under(under) => {
                keys.insert(under.0, &under.1);
                None
            }
            Self::Either(either) => either.0.keys(keys),
            Self::OrCached(both) => both.0.keys(keys).and(both.1.keys(keys)),
        }
    }
}

impl Merger {
    pub fn new(settings: &Settings) -> Self {
        let strategy = settings.pillar_source_merging_strategy.as_str();
        Self {
            overwrites: strategy == "overwrite",
            joins_lists: settings.pillar_merge_lists && strategy != "none",
            merged: HashMap::default(),
        }
    }

    pub fn get(&mut self, pillar: &Pillar, key: Key) -> Option<Packed> {
        match pillar {
            Pillar::File(layer) => layer.get(key).cloned(),
            Pillar::Merged(parts) => parts.iter().fold(None, |so_far, (part, doubt)| {
                let Some(new) = self.get(part, key) else {
                    return so_far;
                };
                let merged = match &so_far {
                    Some(old) => self.merge(old, new),
                    None => new,
                };
                match doubt {
                    Some(doubt) => packed_either(so_far, Some(merged), doubt),
                    None => Some(merged),
                }
            }),
            Pillar::Under(under) => (under.0 == key).then(|| self.whole(&under.2)),
            Pillar::Either(either) => packed_either(
                self.get(&either.0, key),
                self.get(&either.1, key),
                &either.2,
            ),
            Pillar::OrCached(both) => match self.get(&both.0, key) {
                Some(fresh) if fresh.node().first_unknown().is_some() => self.get(&both.1, key),
                fresh => fresh,
            },
        }
    }

    pub fn whole(&mut self, pillar: &Pillar) -> Packed {
        let mut keys = IndexMap::default();
        let open = pillar.keys(&mut keys).map(|it| (it.value(), Value::Nil));
        let entry =
            |(key, name): (Key, &Value)| Some((name.clone(), self.get(pillar, key)?.value()));
        Packed::new(&Value::Map(
            keys.into_iter().filter_map(entry).chain(open).collect(),
        ))
    }

    fn merge(&mut self, old: &Packed, new: Packed) -> Packed {
        if self.overwrites || old.fingerprint == new.fingerprint {
            return new;
        }
        if self.merged.len() >= MAX_MERGES_KEPT {
            self.merged.clear();
        }
        let merged = self.merged.entry((old.fingerprint, new.fingerprint));
        merged
            .or_insert_with(|| Packed::new(&merge(old.value(), new.value(), self.joins_lists)))
            .clone()
    }
}

fn open_key(entries: &[(Value, Value)]) -> Option<Unknown> {
    entries.iter().find_map(|(key, _)| key.as_unknown())
}

fn positions(entries: &[(Value, Value)]) -> HashMap<Key, usize> {
    entries
        .iter()
        .enumerate()
        .map(|(at, (key, _))| (Key::of(key), at))
        .collect()
}

fn merge(old: Value, new: Value, joins_lists: bool) -> Value {
    match (old, new) {
        (Value::Map(mut entries), Value::Map(new)) => {
            let (was_open, in_old) = (open_key(&entries), positions(&entries));
            if let Some(unknown) = open_key(&new) {
                let in_new = positions(&new);
                for (key, value) in &mut entries {
                    if !in_new.contains_key(&Key::of(key)) {
                        *value = (&unknown).into();
                    }
                }
            }
            for (key, value) in new {
                match (in_old.get(&Key::of(&key)), &was_open) {
                    (Some(at), _) => {
                        let old = &mut entries[*at].1;
                        *old = merge(std::mem::take(old), value, joins_lists);
                    }
                    (None, Some(unknown)) => {
                        entries.push((key, merge(unknown.into(), value, joins_lists)))
                    }
                    (None, None) => entries.push((key, value)),
                }
            }
            Value::Map(entries)
        }
        (old, new @ Value::Map(_)) if old.is_unknown() => {
            merge(Value::Map(vec![(old, Value::Nil)]), new, joins_lists)
        }
        (old, new @ Value::List(_))
            if joins_lists && matches!(old, Value::List(_) | Value::Ext(..)) =>
        {
            match (
                old.first_unknown().or_else(|| new.first_unknown()),
                old,
                new,
            ) {
                (Some(unknown), ..) => (&unknown).into(),
                (None, Value::List(mut items), Value::List(mut new)) => {
                    new.retain(|item| !items.contains(item));
                    items.append(&mut new);
                    Value::List(items)
                }
                (None, _, new) => new,
            }
        }
        (_, new) => new,
    }
}

fn packed_either(one: Option<Packed>, other: Option<Packed>, doubt: &Unknown) -> Option<Packed> {
    if one.as_ref().map(|it| it.fingerprint) == other.as_ref().map(|it| it.fingerprint) {
        return one;
    }
    let [one, other] = [one, other].map(|it| it.map(|it| it.value()));
    Some(Packed::new(&either(one.as_ref(), other.as_ref(), doubt)))
}

/// What two values have in common. The rest is unknown.
fn either(one: Option<&Value>, other: Option<&Value>, doubt: &Unknown) -> Value {
    match (one, other) {
        (Some(Value::Map(one)), Some(Value::Map(other))) => {
            let (in_one, in_other) = (positions(one), positions(other));
            let only_other = other
                .iter()
                .filter(|(key, _)| !in_one.contains_key(&Key::of(key)));
            let entry = |(key, _): &(Value, Value)| {
                let [one, other] =
                    [(one, &in_one), (other, &in_other)].map(|(entries, positions)| {
                        positions.get(&Key::of(key)).map(|at| &entries[*at].1)
                    });
                (key.clone(), either(one, other, doubt))
            };
            Value::Map(one.iter().chain(only_other).map(entry).collect())
        }
        (Some(one), Some(other)) if one == other => one.clone(),
        _ => (&doubt.or_absent()).into(),
    }
}

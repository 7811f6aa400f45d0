//! Grains, pillar and loaded YAML as objects. Large ones are reused until a template changes them.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::object::{Eval, Object, Stop, raise};
use super::output::{self, Rendered};
use super::renderer::Renderer;
use super::{Change, Failure, Read, collections, fuel};
use crate::engine::data::value::{Unknown, Value};
use crate::engine::fleet::Side;
use crate::engine::protocol::master::Release;

/// A smaller value is quicker to build again than to keep.
const MIN_KEPT_BYTES: usize = 1024;
const MAX_KEPT: usize = 512;

/// The seed is random, so a minion cannot choose grains that collide.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// The answer to a [`Read`].
#[derive(Debug)]
pub struct Datum {
    /// Equal for equal answers.
    pub fingerprint: u64,
    pub value: Value,
    /// How many keys of the path led here. It is fewer than all where a key is not simply in a map.
    pub depth: usize,
    is_large: bool,
}

/// What renderings on one thread share.
#[derive(Default)]
pub struct ObjectCache {
    objects: HashMap<u64, Kept>,
    loaded: HashMap<u64, Arc<Datum>>,
    pub(super) regexes: HashMap<String, Option<Rc<fancy_regex::Regex>>>,
}

/// How a template gets at grains or pillar. The two may or may not give one object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Route {
    Variable,
    Function,
}

#[derive(Clone)]
struct Kept {
    object: Object,
    changed: Rc<Cell<bool>>,
}

impl Datum {
    pub fn new(value: Value) -> Arc<Self> {
        Self::at_depth(value, 0)
    }

    pub fn at_depth(value: Value, depth: usize) -> Arc<Self> {
        let bytes = value.to_msgpack();
        Arc::new(Self {
            fingerprint: Self::fingerprint_of((&bytes, depth)),
            is_large: bytes.len() >= MIN_KEPT_BYTES,
            value,
            depth,
        })
    }

    /// Never zero, which stands for no answer.
    pub fn fingerprint_of(content: impl Hash) -> u64 {
        HASHER.hash_one(content).max(1)
    }
}

impl Renderer<'_, '_> {
    pub(super) fn read(&mut self, read: Read) -> Eval<Option<Object>> {
        self.read_by(read, Route::Function)
    }

    pub(super) fn release(&mut self) -> Eval<Release> {
        let release = self.read(Read::Release)?.ok_or(Stop::Unsupported)?;
        release.as_str()?.parse().map_err(|_| Stop::Unsupported)
    }

    fn read_by(&mut self, read: Read, route: Route) -> Eval<Option<Object>> {
        let key = (read, route);
        let (read, known) = (&key.0, self.reads.get(&key));
        let is_by_another =
            |changed: &Rc<_>| known.is_none_or(|(_, own)| !Rc::ptr_eq(own, changed));
        let mut changes = self
            .shared
            .iter()
            .filter(|(changed, _)| changed.get() && is_by_another(changed));
        if let Read::Path(side, path) = read
            && let Some((_, change)) = changes.find(|(_, it)| it.covers(*side, path))
        {
            return Ok(Some(change.unknown.or_absent().into()));
        }
        if let Some((object, _)) = known {
            return Ok(object.clone());
        }
        let (found, changed) = match self.context.read(read) {
            Some(datum) => {
                let Kept { object, changed } = self.object_of(&datum)?;
                self.inputs.add_read(read, datum.clone());
                match read {
                    Read::Path(side, path) => {
                        let object = self.with_tuples(*side, &path[..datum.depth], object)?;
                        (
                            collections::traverse(&object, &path[datum.depth..])?,
                            changed,
                        )
                    }
                    _ => (Some(object), changed),
                }
            }
            None => (None, Rc::default()),
        };
        if let (Read::Path(side, path), Some(Object::List(_) | Object::Dict(_))) = (read, &found) {
            let message = "a template changes grains or pillar in place, after it reads them here";
            let change = Change {
                side: *side,
                key: path.first().cloned(),
                unknown: self.unknown_here(message),
            };
            self.shared.push((changed.clone(), change));
        }
        self.reads.insert(key, (found.clone(), changed));
        Ok(found)
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = &Change> {
        let changed = self.shared.iter().filter(|(changed, _)| changed.get());
        changed.map(|(_, change)| change)
    }

    /// `grains[key]` or `pillar[key]`.
    pub(super) fn data_item(&mut self, side: Side, key: &Object) -> Eval<Option<Object>> {
        match key {
            // A path would also try such a key as a number or a boolean.
            Object::Str(name) if crate::engine::call::args::value(name).as_str() == Some(name) => {
                self.read_by(Read::Path(side, vec![name.to_string()]), Route::Variable)
            }
            _ => super::operators::item(&self.whole(Object::Data(side))?, key),
        }
    }

    /// Turns `grains` and `pillar` into dictionaries, for an operation that needs all their keys.
    pub(super) fn whole(&mut self, object: Object) -> Eval {
        match object {
            Object::Data(side) => self
                .read_by(Read::Path(side, Vec::new()), Route::Variable)?
                .ok_or(Stop::Unsupported),
            _ => Ok(object),
        }
    }

    /// The master's cache has turned this core grain into a list.
    fn with_tuples(&mut self, side: Side, path: &[String], object: Object) -> Eval {
        if side == Side::Grains && path == ["osrelease_info"] && matches!(object, Object::List(_)) {
            let is_on_minion = self
                .read(Read::Setting("__role".into()))?
                .ok_or(Stop::Unsupported)?;
            if is_on_minion.as_str()? == "minion"
                && self.data_item(side, &"saltversion".into())?.is_some()
            {
                return Ok(Object::Tuple(object.items()?.into()));
            }
        }
        Ok(object)
    }

    fn object_of(&mut self, datum: &Datum) -> Eval<Kept> {
        // Two equal values in one rendering are still two objects.
        let is_reusable = datum.is_large && self.in_use.insert(datum.fingerprint);
        let objects = &mut self.cache.objects;
        match objects.get(&datum.fingerprint) {
            Some(kept) if is_reusable && !kept.changed.get() => return Ok(kept.clone()),
            _ if objects.len() >= MAX_KEPT => objects.clear(),
            _ => {}
        }
        let changed = Rc::<Cell<bool>>::default();
        let object = Object::from_value(&datum.value, &Some(changed.clone()))?;
        let kept = Kept { object, changed };
        if is_reusable {
            objects.insert(datum.fingerprint, kept.clone());
        }
        Ok(kept)
    }

    /// The filters `load_yaml`, `load_json` and `load_text`.
    pub(super) fn load(&mut self, name: &str, input: &Object) -> Eval {
        let input = match input {
            Object::Module(module) => &self.modules[*module].text.clone(),
            _ => input,
        };
        let text = match input {
            Object::Str(text) => text,
            // libyaml refuses Jinja2's own `Markup`.
            Object::Markup(text) if name != "load_yaml" || output::has_markers(text) => text,
            _ => return input.unsupported(),
        };
        if name == "load_text" {
            return Ok(input.clone());
        }
        fuel::burn_text(text.len())?;
        let key = Datum::fingerprint_of((name, text));
        let datum = match self.cache.loaded.get(&key) {
            Some(datum) => datum.clone(),
            None => Datum::new(self.parse(name, text)?),
        };
        if self.cache.loaded.len() >= MAX_KEPT {
            self.cache.loaded.clear();
        }
        if !output::has_markers(text) {
            self.cache.loaded.insert(key, datum.clone());
        }
        self.inputs.add_loaded(datum.clone());
        Ok(self.object_of(&datum)?.object)
    }

    fn parse(&self, filter: &str, text: &str) -> Eval<Value> {
        let rendered = Rendered {
            unknowns: self.unknowns.clone(),
            ..Rendered::literal(&self.template.file, text)
        };
        if filter == "load_json" {
            let parsed = serde_json::from_str(text)
                .ok()
                .and_then(|it| from_json(&it));
            return match rendered.unknown_in(text) {
                Some(unknown) => Err(Stop::Unknown(unknown)),
                None => parsed.ok_or(Stop::Unsupported),
            };
        }
        match rendered.yaml("") {
            Ok(node) => Ok(node.to_value()),
            Err(Failure::Error(place, message)) => raise(format!(
                "at line {} of what is loaded here, {message}",
                place.line
            )),
            Err(Failure::Unknown(unknown)) => Err(Stop::Unknown(unknown)),
        }
    }
}

/// `None` if a number may have lost digits.
fn from_json(json: &serde_json::Value) -> Option<Value> {
    use serde_json::Value as Json;
    Some(match json {
        Json::Null => Value::Nil,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => match number.as_i128() {
            Some(whole) => Value::Int(whole),
            None => Value::Float(number.as_f64().filter(|it| it.abs() < 1e15)?),
        },
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(items.iter().map(from_json).collect::<Option<_>>()?),
        Json::Object(entries) => {
            let entries = entries
                .iter()
                .map(|(key, value)| Some((key.as_str().into(), from_json(value)?)));
            Value::Map(entries.collect::<Option<_>>()?)
        }
    })
}

impl Change {
    pub fn covers(&self, side: Side, path: &[String]) -> bool {
        let keys = self.key.as_ref().zip(path.first());
        self.side == side && keys.is_none_or(|(changed, read)| changed == read)
    }

    pub(super) fn of_all(side: Side, unknown: &Unknown) -> Self {
        Self {
            side,
            key: None,
            unknown: unknown.clone(),
        }
    }
}

//! Python's objects, as far as templates use them.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::collections::VecDeque;
use std::rc::Rc;

use indexmap::IndexMap;

use super::{Failure, fuel};
use crate::engine::data::value::{Unknown, Value};
use crate::engine::fleet::Side;

pub type Eval<T = Object> = Result<T, Stop>;

/// Why an operation has no result.
#[derive(Clone, Debug)]
pub enum Stop {
    /// Python raises. The statement adds its place.
    Raise(String),
    /// An operand is unknown.
    Unknown(Unknown),
    /// Python may have a result, but we do not. The expression turns this into an unknown.
    Unsupported,
    OverLimit,
    Failed(Box<Failure>),
}

#[derive(Clone, Debug)]
pub enum Object {
    /// Holds the expression that is undefined. Nearly any use of it raises.
    Undefined(Rc<str>),
    /// The value of `a if false`, which prints as nothing.
    Blank,
    Unknown(Rc<Unknown>),
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(Rc<str>),
    /// Text that can only be printed or loaded: Jinja2's `Markup`, or output with unknown parts.
    Markup(Rc<str>),
    List(Rc<Mutable<Vec<Object>>>),
    Dict(Rc<Mutable<Dict>>),
    Tuple(Rc<[Object]>),
    Range(Rc<[Object]>),
    View(Rc<Mutable<Dict>>, View),
    /// Computed at once, so each item holds the error that Python would raise on reaching it.
    Generator(Rc<RefCell<VecDeque<Eval>>>),
    Namespace(Rc<Mutable<Dict>>),
    /// The items of a `for` loop, unless they are still being chosen, and the position in them.
    Loop(Option<Rc<[Object]>>, usize),
    /// These two are numbers in the renderer's tables.
    Macro(usize),
    Module(usize),
    Method(Rc<Object>, Rc<str>),
    /// A global function such as `range`.
    Global(&'static str),
    /// `salt`, one of its modules, or a function: the name has no, one or two parts.
    Salt(Rc<str>),
    /// All of `grains` or `pillar`. It is read key by key, where that is enough.
    Data(Side),
    Opts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Keys,
    Values,
    Items,
}

/// The contents of a list or a dictionary, which several variables may share.
#[derive(Debug)]
pub struct Mutable<T> {
    contents: RefCell<Result<T, Unknown>>,
    /// Set on a change. Shared by all the parts of a value that came from outside the template.
    changed: Option<Rc<Cell<bool>>>,
}

#[derive(Clone, Debug, Default)]
pub struct Dict {
    pub entries: IndexMap<Key, (Object, Object), foldhash::fast::RandomState>,
    /// Why it may have more entries.
    pub open: Option<Unknown>,
}

/// Equal for objects that are the same key to Python, such as `1`, `1.0` and `True`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    None,
    Int(i128),
    Float(u64),
    Str(Rc<str>),
    Tuple(Vec<Key>),
}

pub fn raise<T>(message: impl Into<String>) -> Eval<T> {
    Err(Stop::Raise(message.into()))
}

impl<T> Mutable<T> {
    pub fn new(contents: T, changed: Option<Rc<Cell<bool>>>) -> Rc<Self> {
        let contents = RefCell::new(Ok(contents));
        Rc::new(Self { contents, changed })
    }

    pub fn get(&self) -> Eval<Ref<'_, T>> {
        let contents = self.contents.try_borrow().map_err(|_| Stop::Unsupported)?;
        Ref::filter_map(contents, |it| it.as_ref().ok()).map_err(|it| why(&it))
    }

    pub fn change(&self) -> Eval<RefMut<'_, T>> {
        self.mark_changed();
        let contents = (self.contents.try_borrow_mut()).map_err(|_| Stop::Unsupported)?;
        RefMut::filter_map(contents, |it| it.as_mut().ok()).map_err(|it| why(&it))
    }

    /// Makes the contents unknown, and returns what they were.
    pub fn forget(&self, unknown: &Unknown) -> Option<T> {
        self.mark_changed();
        let mut contents = self.contents.try_borrow_mut().ok()?;
        contents.as_ref().ok()?;
        std::mem::replace(&mut *contents, Err(unknown.clone())).ok()
    }

    fn mark_changed(&self) {
        if let Some(changed) = &self.changed {
            changed.set(true);
        }
    }
}

fn why<T>(contents: &Result<T, Unknown>) -> Stop {
    (contents.as_ref().err().cloned()).map_or(Stop::Unsupported, Stop::Unknown)
}

impl Dict {
    pub fn get(&self, key: &Object) -> Eval<Option<Object>> {
        Ok(match (self.entries.get(&key.key()?), &self.open) {
            (Some((_, value)), _) => Some(value.clone()),
            (None, open) => open.as_ref().map(|it| it.or_absent().into()),
        })
    }

    pub fn insert(&mut self, key: Object, value: Object) -> Eval<()> {
        fuel::burn(1)?;
        let entry = self.entries.entry(key.key()?);
        entry.or_insert((key, Object::None)).1 = value;
        Ok(())
    }

    /// Every entry, if it is known which keys there are.
    pub fn pairs(&self) -> Eval<Vec<(Object, Object)>> {
        fuel::burn(self.entries.len())?;
        let mut values = self.entries.values();
        match (self.open.clone()).or_else(|| values.find_map(|(_, value)| value.absence())) {
            Some(unknown) => Err(Stop::Unknown(unknown)),
            None => Ok(self.entries.values().cloned().collect()),
        }
    }
}

impl Object {
    pub fn list(items: impl IntoIterator<Item = Object>) -> Self {
        Self::List(Mutable::new(items.into_iter().collect(), None))
    }

    pub fn dict(pairs: impl IntoIterator<Item = (Object, Object)>) -> Eval {
        let mut dict = Dict::default();
        for (key, value) in pairs {
            dict.insert(key, value)?;
        }
        Ok(Self::Dict(Mutable::new(dict, None)))
    }

    pub fn pair(first: Object, second: Object) -> Self {
        Self::Tuple([first, second].into())
    }

    pub fn generator(items: impl IntoIterator<Item = Eval>) -> Self {
        Self::Generator(Rc::new(RefCell::new(items.into_iter().collect())))
    }

    pub fn undefined(what: &str) -> Self {
        Self::Undefined(what.into())
    }

    /// Fails for what no operation can use.
    pub fn defined(&self) -> Eval<&Self> {
        match self {
            Self::Undefined(name) => raise(format!("`{name}` is undefined")),
            Self::Unknown(unknown) => Err(Stop::Unknown((**unknown).clone())),
            _ => Ok(self),
        }
    }

    /// The stop for an object of a type that the operation does not handle.
    pub fn unsupported<T>(&self) -> Eval<T> {
        self.defined().and(Err(Stop::Unsupported))
    }

    /// Why the key that holds this value may not exist.
    pub fn absence(&self) -> Option<Unknown> {
        match self {
            Self::Unknown(unknown) if unknown.may_be_absent => Some((**unknown).clone()),
            _ => None,
        }
    }

    /// Python's name for a type whose every operation is known here.
    pub fn type_name(&self) -> Option<&'static str> {
        Some(match self {
            Self::None => "None",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float",
            Self::Str(_) => "str",
            Self::List(_) => "list",
            Self::Tuple(_) => "tuple",
            Self::Dict(_) => "dict",
            _ => return None,
        })
    }

    /// Python's `TypeError` if the type is a plain one.
    pub fn wrong_type<T>(&self, problem: &str) -> Eval<T> {
        match self.defined()?.type_name() {
            Some(name) => raise(format!("a value of type {name} {problem}")),
            None => Err(Stop::Unsupported),
        }
    }

    pub fn as_str(&self) -> Eval<&str> {
        match self {
            Self::Str(text) => fuel::burn_text(text.len()).map(|()| &**text),
            _ => self.unsupported(),
        }
    }

    pub fn as_int(&self) -> Eval<i128> {
        match self {
            Self::Int(number) => Ok(*number),
            Self::Bool(truth) => Ok((*truth).into()),
            _ => self.unsupported(),
        }
    }

    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(*number),
            Self::Int(number) => Some(*number as f64),
            Self::Bool(truth) => Some(u8::from(*truth).into()),
            _ => None,
        }
    }

    pub fn is_none(&self) -> Eval<bool> {
        match self {
            Self::Unknown(_) => self.unsupported(),
            _ => Ok(matches!(self, Self::None)),
        }
    }

    pub fn truth(&self) -> Eval<bool> {
        Ok(match self.defined()? {
            Self::None | Self::Blank => false,
            Self::Bool(_) | Self::Int(_) | Self::Float(_) => self.as_float() != Some(0.0),
            Self::Str(text) => !text.is_empty(),
            Self::Dict(dict)
                if dict
                    .get()?
                    .entries
                    .values()
                    .any(|it| it.1.absence().is_none()) =>
            {
                true
            }
            Self::List(_) | Self::Dict(_) | Self::Tuple(_) | Self::Range(_) | Self::View(..) => {
                self.len()? > 0
            }
            Self::Generator(_) | Self::Namespace(_) | Self::Loop(..) | Self::Macro(_) => true,
            Self::Module(_) | Self::Method(..) | Self::Global(_) => true,
            _ => return Err(Stop::Unsupported),
        })
    }

    pub fn len(&self) -> Eval<usize> {
        Ok(match self {
            Self::Str(_) => self.as_str()?.chars().count(),
            Self::List(items) => items.get()?.len(),
            Self::Tuple(items) | Self::Range(items) => items.len(),
            Self::Dict(dict) | Self::View(dict, _) => dict.get()?.pairs()?.len(),
            Self::Generator(_) => return raise("a filter's result has no length; add `| list`"),
            _ => return self.wrong_type("has no length"),
        })
    }

    /// What a `for` loop gives. It uses up a generator.
    pub fn items(&self) -> Eval<Vec<Object>> {
        let view = |dict: &Mutable<Dict>, view| -> Eval<Vec<_>> {
            let pairs = dict.get()?.pairs()?.into_iter();
            let item = |(key, value)| match view {
                View::Keys => key,
                View::Values => value,
                View::Items => Self::pair(key, value),
            };
            Ok(pairs.map(item).collect())
        };
        let items = match self {
            Self::Str(text) => {
                fuel::burn(text.len())?;
                text.chars().map(|it| it.to_string().into()).collect()
            }
            Self::List(items) => items.get()?.clone(),
            Self::Tuple(items) | Self::Range(items) => items.to_vec(),
            Self::Dict(dict) => view(dict, View::Keys)?,
            Self::View(dict, kind) => view(dict, *kind)?,
            Self::Generator(items) => {
                let rest = items.borrow().iter().cloned().collect::<Eval<_>>()?;
                items.take();
                rest
            }
            Self::Blank => Vec::new(),
            Self::Method(_, name) => {
                return raise(format!("`{name}` is a method; call it with `()`"));
            }
            _ => return self.wrong_type("cannot be looped over"),
        };
        fuel::burn(items.len())?;
        Ok(items)
    }

    pub fn key(&self) -> Eval<Key> {
        self.key_at(0)
    }

    fn key_at(&self, depth: usize) -> Eval<Key> {
        Ok(match self {
            Self::None => Key::None,
            Self::Str(text) => Key::Str(text.clone()),
            Self::Bool(_) | Self::Int(_) => Key::Int(self.as_int()?),
            Self::Float(number) if number.fract() == 0.0 => Key::Int(*number as i128),
            Self::Float(number) => Key::Float(number.to_bits()),
            Self::Tuple(items) => {
                let keys = items.iter().map(|it| it.key_at(fuel::descend(depth)?));
                Key::Tuple(keys.collect::<Eval<_>>()?)
            }
            _ => return self.wrong_type("cannot be a key"),
        })
    }

    /// Makes this list or dictionary unknown, with all those inside it.
    pub fn forget(&self, unknown: &Unknown) -> Eval<()> {
        let mut left = vec![self.clone()];
        while let Some(object) = left.pop() {
            fuel::burn(1)?;
            match object {
                Self::List(items) => left.extend(items.forget(unknown).into_iter().flatten()),
                Self::Dict(dict) | Self::Namespace(dict) | Self::View(dict, _) => {
                    let entries = dict.forget(unknown).into_iter().flat_map(|it| it.entries);
                    left.extend(entries.map(|(_, (_, value))| value));
                }
                Self::Tuple(items) => left.extend(items.iter().cloned()),
                Self::Generator(items) => left.extend(items.borrow().iter().flatten().cloned()),
                Self::Method(object, _) => left.push((*object).clone()),
                _ => {}
            }
        }
        Ok(())
    }

    /// `changed` is set when any part of the result is changed.
    pub fn from_value(value: &Value, changed: &Option<Rc<Cell<bool>>>) -> Eval {
        let convert = |value| Self::from_value(value, changed);
        Ok(match value {
            Value::Nil => Self::None,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Int(number) => Self::Int(*number),
            Value::Float(number) => Self::Float(*number),
            Value::Str(text) => text.as_str().into(),
            Value::List(items) => {
                let items = items.iter().map(convert).collect::<Eval<_>>()?;
                Self::List(Mutable::new(items, changed.clone()))
            }
            Value::Map(entries) => {
                let mut dict = Dict::default();
                for (key, value) in entries {
                    match key.as_unknown() {
                        Some(unknown) => dict.open = Some(unknown),
                        None => dict.insert(convert(key)?, convert(value)?)?,
                    }
                }
                Self::Dict(Mutable::new(dict, changed.clone()))
            }
            Value::Bin(_) | Value::Ext(..) => value.as_unknown().ok_or(Stop::Unsupported)?.into(),
        })
    }

    /// Plain data with no unknown part. A tuple becomes a list.
    pub fn to_value(&self, depth: usize) -> Eval<Value> {
        let depth = fuel::descend(depth)?;
        Ok(match self {
            Self::None => Value::Nil,
            Self::Bool(truth) => Value::Bool(*truth),
            Self::Int(number) => Value::Int(*number),
            Self::Float(number) => Value::Float(*number),
            Self::Str(_) => self.as_str()?.into(),
            Self::List(_) | Self::Tuple(_) => {
                let items = self.items()?.into_iter().map(|it| it.to_value(depth));
                Value::List(items.collect::<Eval<_>>()?)
            }
            Self::Dict(dict) => {
                let pairs = dict.get()?.pairs()?.into_iter();
                let pair =
                    |(key, value): (Self, Self)| Ok((key.to_value(depth)?, value.to_value(depth)?));
                Value::Map(pairs.map(pair).collect::<Eval<_>>()?)
            }
            _ => return self.unsupported(),
        })
    }
}

impl From<&str> for Object {
    fn from(text: &str) -> Self {
        Self::Str(text.into())
    }
}

impl From<String> for Object {
    fn from(text: String) -> Self {
        Self::Str(text.into())
    }
}

impl From<bool> for Object {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<usize> for Object {
    fn from(number: usize) -> Self {
        Self::Int(number as i128)
    }
}

impl From<Unknown> for Object {
    fn from(unknown: Unknown) -> Self {
        Self::Unknown(unknown.into())
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.into())
    }
}

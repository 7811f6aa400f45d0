//! Any value that Salt can send. JSON cannot hold them all: keys need not be strings, and there
//! are bytes, NaN and extension types.

mod decode;
mod encode;
mod python;
mod unknown;

pub use decode::MAX_DEPTH;
pub use unknown::{EXT_UNKNOWN, Place, Unknown};

/// What Salt puts in place of a value that exceeds `max_event_size`.
const TRIMMED: &str = "VALUE_TRIMMED";

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(String),
    Bin(Vec<u8>),
    List(Vec<Value>),
    /// In Salt's order, which affects Python's `str()` of the map.
    Map(Vec<(Value, Value)>),
    Ext(i8, Vec<u8>),
}

impl Value {
    /// A map with string keys.
    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::Map(
            entries
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
        )
    }

    pub fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        let entry = self
            .as_map()?
            .iter()
            .find(|(name, _)| name.as_str() == Some(key));
        entry.map(|(_, value)| value)
    }

    /// The string under `key`.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// The strings in the list under `key`.
    pub fn texts(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        let items = self.get(key).and_then(Value::as_list).unwrap_or_default();
        items.iter().filter_map(Value::as_str)
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let Self::Map(entries) = self else {
            return None;
        };
        let at = entries
            .iter()
            .position(|(name, _)| name.as_str() == Some(key))?;
        Some(entries.remove(at).1)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Str(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(truth) => Some(*truth),
            _ => None,
        }
    }

    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Int(number) => i64::try_from(*number).ok(),
            _ => None,
        }
    }

    /// A number of either kind.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Value]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_map(&self) -> Option<&[(Value, Value)]> {
        match self {
            Self::Map(entries) => Some(entries),
            _ => None,
        }
    }

    /// Python's `bool(value)`.
    pub fn is_truthy(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(truth) => *truth,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::Bin(bytes) => !bytes.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Map(entries) => !entries.is_empty(),
            Self::Ext(..) => true,
        }
    }

    /// Whether Salt trimmed this value, or any part of it, because of its size.
    pub fn is_trimmed(&self) -> bool {
        match self {
            Self::Str(text) => text == TRIMMED,
            Self::List(items) => items.iter().any(Self::is_trimmed),
            Self::Map(entries) => entries.iter().any(|(_, value)| value.is_trimmed()),
            _ => false,
        }
    }

    /// About how many bytes of memory the value holds.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Str(text) => text.len(),
                Self::Bin(bytes) | Self::Ext(_, bytes) => bytes.len(),
                Self::List(items) => items.iter().map(Self::weight).sum(),
                Self::Map(entries) => entries.iter().map(|(k, v)| k.weight() + v.weight()).sum(),
                _ => 0,
            }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Str(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Str(text)
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number.into())
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Float(number)
    }
}

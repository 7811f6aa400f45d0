//! A part of a value that saltscope cannot know, such as a command's output in a pillar file.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Value;

/// An extension type that Salt does not use.
pub const EXT_UNKNOWN: i8 = 127;

/// A line of a file. The file's path can be opened as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
}

/// Why something is unknown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Unknown {
    pub place: Place,
    pub message: Arc<str>,
    /// As a map's value: the key may not be there at all.
    pub may_be_absent: bool,
}

impl Place {
    pub fn new(file: &Arc<str>, line: usize) -> Self {
        let file = file.clone();
        Self { file, line }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

impl Unknown {
    pub fn new(place: Place, message: impl Into<Arc<str>>) -> Self {
        Self {
            place,
            message: message.into(),
            may_be_absent: false,
        }
    }

    pub fn or_absent(&self) -> Self {
        Self {
            may_be_absent: true,
            ..self.clone()
        }
    }
}

/// As a map's key, it means that the map may have more entries.
impl From<&Unknown> for Value {
    fn from(unknown: &Unknown) -> Self {
        Self::Ext(EXT_UNKNOWN, rmp_serde::to_vec(unknown).unwrap_or_default())
    }
}

impl Value {
    pub fn as_unknown(&self) -> Option<Unknown> {
        let Self::Ext(EXT_UNKNOWN, bytes) = self else {
            return None;
        };
        let unexplained = |_| Unknown::new(Place::default(), "a value cannot be read");
        Some(rmp_serde::from_slice(bytes).unwrap_or_else(unexplained))
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Ext(EXT_UNKNOWN, _))
    }

    pub fn first_unknown(&self) -> Option<Unknown> {
        match self {
            Self::List(items) => items.iter().find_map(Self::first_unknown),
            Self::Map(entries) => (entries.iter())
                .find_map(|(key, value)| key.as_unknown().or_else(|| value.first_unknown())),
            _ => self.as_unknown(),
        }
    }
}

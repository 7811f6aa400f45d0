//! One test that a minion passes or fails.

use super::address::Address;
use super::catalog::is_typable;
use super::pattern::{GLOB_SYNTAX, Regex, Validity, escape_glob};
use super::words::{self, Operator};
use super::{Target, TargetKind, list};
use crate::engine::fleet::Side;
use crate::engine::top::Kind;

pub const COLON: &str = ":";
/// Separates the names in a [`TermKind::Ids`] pattern. No id can contain it.
const ID_SEPARATOR: &str = "\0";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub kind: TermKind,
    pub pattern: String,
    pub delimiter: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TermKind {
    Glob,
    Regex,
    /// `L@`, in whose text a minion searches for its id.
    List,
    /// A list that is already split, as by `-L`.
    Ids,
    Data(Side, Compare),
    Address,
    Range,
    Nodegroup,
    Resource,
    Manager,
    Is,
    Job,
    Return,
    Saved,
    /// Those that a top file or an include gives this SLS.
    Sls(Kind),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Glob,
    Regex,
    Exact,
}

/// Each prefix before the `@`, with its kind and a description.
pub const PREFIXES: [(&str, TermKind, &str); 17] = [
    (
        "G",
        TermKind::Data(Side::Grains, Compare::Glob),
        "a grain, by glob",
    ),
    (
        "P",
        TermKind::Data(Side::Grains, Compare::Regex),
        "a grain, by regex",
    ),
    (
        "I",
        TermKind::Data(Side::Pillar, Compare::Glob),
        "pillar, by glob",
    ),
    (
        "J",
        TermKind::Data(Side::Pillar, Compare::Regex),
        "pillar, by regex",
    ),
    ("L", TermKind::List, "a list of ids"),
    ("E", TermKind::Regex, "the id, by regex"),
    ("S", TermKind::Address, "an address or subnet"),
    ("N", TermKind::Nodegroup, "a nodegroup"),
    (
        "is",
        TermKind::Is,
        "up, unreachable, drifted, failing or absent",
    ),
    ("job", TermKind::Job, "the outcome of a job"),
    ("ret", TermKind::Return, "what a job returned"),
    ("saved", TermKind::Saved, "a saved target"),
    (
        "sls",
        TermKind::Sls(Kind::States),
        "those that get a state SLS",
    ),
    (
        "pillar_sls",
        TermKind::Sls(Kind::Pillar),
        "those that get a pillar SLS",
    ),
    ("R", TermKind::Range, "a range cluster"),
    ("T", TermKind::Resource, "a resource"),
    ("M", TermKind::Manager, "a managing minion"),
];

impl TermKind {
    pub fn prefixed(prefix: &str) -> Option<Self> {
        let entry = PREFIXES.iter().find(|entry| entry.0 == prefix);
        entry.map(|entry| entry.1)
    }

    pub fn prefix(self) -> Option<&'static str> {
        let entry = PREFIXES.iter().find(|entry| entry.1 == self);
        entry.map(|entry| entry.0)
    }

    /// Whether only saltscope has this term, and Salt does not.
    pub fn is_ours(self) -> bool {
        matches!(
            self,
            Self::Is | Self::Job | Self::Return | Self::Saved | Self::Sls(_)
        )
    }

    /// The cached data that it reads.
    pub fn side(self) -> Option<Side> {
        match self {
            Self::Data(side, _) => Some(side),
            Self::Address => Some(Side::Grains),
            _ => None,
        }
    }
}

impl Term {
    pub fn new(kind: TermKind, pattern: impl Into<String>) -> Self {
        Self {
            kind,
            pattern: pattern.into(),
            delimiter: COLON.into(),
        }
    }

    pub fn ids<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<_> = names.into_iter().collect();
        Self::new(TermKind::Ids, names.join(ID_SEPARATOR))
    }

    /// Parses a word that the operator typed, which may be one of saltscope's own terms.
    pub fn typed(word: &str) -> Self {
        let parts = word.split_once('@');
        let ours = parts.and_then(|(prefix, rest)| Some((TermKind::prefixed(prefix)?, rest)));
        match ours {
            Some((kind, pattern)) if kind.is_ours() => Self::new(kind, pattern),
            _ => Self::salt(word),
        }
    }

    /// A word of a compound target as Salt reads it.
    pub fn salt(word: &str) -> Self {
        let read = || {
            let (letter, rest) = word.split_at_checked(1)?;
            let kind = TermKind::prefixed(letter)?;
            let pattern =
                |rest: &str| Some(rest.strip_prefix('@')?.to_owned()).filter(|it| !it.is_empty());
            let (delimiter, after) = rest.split_at(rest.chars().next()?.len_utf8());
            match (kind, pattern(after)) {
                (TermKind::Data(..), Some(pattern)) => {
                    Some(Self::new(kind, pattern).delimited(delimiter))
                }
                _ => Some(Self::new(kind, pattern(rest)?)),
            }
        };
        read().unwrap_or_else(|| Self::new(TermKind::Glob, word))
    }

    /// A whole target of any kind but compound, as a minion receives it from `salt`.
    pub fn of_kind(kind: TargetKind, text: &str, delimiter: &str) -> Self {
        let data = |side, compare| Self::new(TermKind::Data(side, compare), text);
        match kind {
            TargetKind::Glob | TargetKind::Compound => Self::new(TermKind::Glob, text),
            TargetKind::Pcre => Self::new(TermKind::Regex, text),
            TargetKind::List if let Some(ids) = list::exact_ids(text) => {
                Self::ids(ids.iter().map(String::as_str))
            }
            TargetKind::List if text.contains(',') => Self::ids(text.replace(' ', "").split(',')),
            TargetKind::List => Self::ids(words::split(text).map(|(_, name)| name)),
            TargetKind::Grain => data(Side::Grains, Compare::Glob).delimited(delimiter),
            TargetKind::GrainPcre => data(Side::Grains, Compare::Regex).delimited(delimiter),
            TargetKind::Pillar => data(Side::Pillar, Compare::Glob).delimited(delimiter),
            // Minions do not pass the delimiter on to these two.
            TargetKind::PillarPcre => data(Side::Pillar, Compare::Regex),
            TargetKind::PillarExact => data(Side::Pillar, Compare::Exact),
            TargetKind::Ipcidr => Self::new(TermKind::Address, text),
            TargetKind::Nodegroup => Self::new(TermKind::Nodegroup, text),
        }
    }

    /// A target that is just this term, using the matching `salt` target type if there is one.
    pub fn as_target(&self) -> Option<Target> {
        let text = self.pattern.replace(ID_SEPARATOR, ",");
        let wanted = match self.kind {
            TermKind::List => TermKind::Ids,
            other => other,
        };
        let same = |kind: &TargetKind| {
            let term = Self::of_kind(*kind, "", &self.delimiter);
            term.kind == wanted && term.delimiter == self.delimiter
        };
        match TargetKind::ALL.into_iter().find(same) {
            Some(kind) => Some(Target {
                kind,
                text,
                delimiter: self.delimiter.clone(),
            }),
            None => self
                .word()
                .filter(|word| is_typable(word))
                .map(Target::compound),
        }
    }

    pub fn with_kind(&self, kind: TermKind) -> Self {
        Self::new(kind, &self.pattern).delimited(&self.delimiter)
    }

    pub fn delimited(self, delimiter: &str) -> Self {
        let delimiter = delimiter.to_owned();
        Self { delimiter, ..self }
    }

    /// The names that a list holds, empty ones included.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let separator = match self.kind {
            TermKind::List => Some(","),
            TermKind::Ids if !self.pattern.is_empty() => Some(ID_SEPARATOR),
            _ => None,
        };
        separator.into_iter().flat_map(|it| self.pattern.split(it))
    }

    /// A word that means exactly this term in a compound target, if there is one. It may hold
    /// spaces.
    pub fn word(&self) -> Option<String> {
        let (kind, pattern, delimiter) = (self.kind, &self.pattern, &self.delimiter);
        if pattern.contains('\n') || delimiter == "\n" {
            return None;
        }
        let is_plain = |word: &str| Operator::read(word).is_none() && Self::typed(word) == *self;
        match kind {
            TermKind::Glob if is_plain(pattern) => {
                Some(pattern.clone()).filter(|it| !it.is_empty())
            }
            TermKind::Glob => Some(format!("[{}]{}", pattern.get(..1)?, &pattern[1..])),
            TermKind::Data(side, Compare::Exact) if escape_glob(pattern) == *pattern => {
                Self::new(TermKind::Data(side, Compare::Glob), pattern).word()
            }
            _ if kind.is_ours() => Some(format!("{}@{pattern}", kind.prefix()?)),
            _ => {
                let prefix = kind.prefix()?;
                let spellings = [
                    format!("{prefix}@{pattern}"),
                    format!("{prefix}{delimiter}@{pattern}"),
                ];
                spellings.into_iter().find(|word| is_plain(word))
            }
        }
    }

    /// The term for people to read.
    pub fn label(&self) -> String {
        match self.kind {
            TermKind::Ids => format!("L@{}", self.pattern.replace(ID_SEPARATOR, ",")),
            _ => self.word().unwrap_or_else(|| self.pattern.clone()),
        }
    }

    /// Whether cached grains or pillar affect it, even if only through a minion's release.
    pub fn reads_data(&self) -> bool {
        match self.kind {
            TermKind::Regex => {
                Regex::new(&self.pattern).is_ok_and(|it| it.validity != Validity::Always)
            }
            TermKind::Resource | TermKind::Manager | TermKind::Sls(_) => true,
            kind => kind.side().is_some(),
        }
    }

    /// The path, as its steps, and the pattern after the last delimiter.
    pub fn path_and_pattern(&self) -> (Vec<&str>, &str) {
        let mut steps: Vec<_> = self.pattern.split(&self.delimiter).collect();
        let pattern = steps.pop().unwrap_or_default();
        (steps, pattern)
    }

    pub fn with_pattern(&self, pattern: impl Into<String>) -> Self {
        Self::new(self.kind, pattern).delimited(&self.delimiter)
    }

    /// False for a term on data that is false whatever the data.
    pub fn can_match(&self) -> bool {
        match self.kind {
            TermKind::Data(..) => self.pattern.contains(&self.delimiter),
            TermKind::Address => Address::read(&self.pattern).is_ok(),
            _ => true,
        }
    }

    /// Whether it is a glob without wildcards.
    pub fn is_literal(&self) -> bool {
        self.kind == TermKind::Glob && !self.pattern.contains(GLOB_SYNTAX)
    }
}

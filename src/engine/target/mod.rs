//! Which minions a target selects, by Salt's own rules, and why.
//!
//! A [`Target`] is expanded and parsed (`program`), each term is run over the fleet (`scan`), and
//! the answers are combined twice: as minions will (`evaluate`) and as the master will
//! (`forecast`). The [`Preview`] that results is checked (`lint`), explains itself (`explain`) and
//! says what to publish (`wire`).

mod address;
pub mod browse;
mod catalog;
mod complete;
mod condition;
mod differences;
mod evaluate;
mod explain;
mod export;
mod facts;
mod forecast;
mod lint;
mod list;
mod lookup;
mod nodegroup;
pub mod pattern;
mod preview;
mod program;
mod published;
mod scan;
mod term;
mod top_entry;
mod tree;
mod truth;
mod wire;
mod words;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::complete::{Completion, Completions, complete};
pub use self::explain::Explanation;
pub use self::facts::{Facts, JobFacts, LAST, MinionFacts, Needs, return_matches};
pub use self::lint::{Diagnostic, Severity, nearest};
pub use self::list::read_list;
pub use self::preview::{Preview, Previewer, preview};
pub use self::published::{match_published, verdict};
pub use self::top_entry::{EntryMatcher, EntryVerdict, Machine, PillarSource};
pub use self::wire::{excluding, match_call};
pub use self::words::{Role, Span, highlight};
use super::fleet::{Fleet, MinionIdx, MinionSet};
use super::protocol::master::MasterInfo;
use super::protocol::publish::TargetKind;

/// The longest target, in bytes, once expanded.
pub const MAX_LENGTH: usize = 16 << 20;
/// The longest term that is not a list.
pub const MAX_PATTERN: usize = 64 << 10;
/// Python cannot compile a much longer expression.
pub const MAX_WORDS: usize = 4000;
/// Python stops at 200 parentheses, and the master adds one for each `not`.
pub const MAX_NESTING: usize = 64;

/// A target as it was typed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub kind: TargetKind,
    pub text: String,
    pub delimiter: String,
}

/// What a target is matched against.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub fleet: &'a Arc<Fleet>,
    pub master: &'a MasterInfo,
    pub facts: &'a Facts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[serde(rename = "matching")]
    Match,
    #[serde(rename = "not_matching")]
    NoMatch,
    Unknown,
}

/// Whether pillar values may be shown. Its keys always are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pillar {
    #[default]
    Masked,
    Shown,
}

impl Target {
    pub fn new(kind: TargetKind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            delimiter: term::COLON.into(),
        }
    }

    pub fn compound(text: impl Into<String>) -> Self {
        Self::new(TargetKind::Compound, text)
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::compound("")
    }
}

impl Verdict {
    fn not(self) -> Self {
        match self {
            Self::Match => Self::NoMatch,
            Self::NoMatch => Self::Match,
            Self::Unknown => Self::Unknown,
        }
    }
    /// A minion in `yes` may be in `unknown` too.
    pub fn of(minion: MinionIdx, yes: &MinionSet, unknown: &MinionSet) -> Self {
        match (yes.contains(minion), unknown.contains(minion)) {
            (true, _) => Self::Match,
            (false, true) => Self::Unknown,
            (false, false) => Self::NoMatch,
        }
    }
}

//! What is known about a master: its settings, its keys and its minion data cache.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use indexmap::IndexMap;

use serde::{Deserialize, Deserializer};
use strum::VariantArray;

use crate::engine::MinionId;
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::keys::KeyState;
use crate::engine::rollout::SafeBatch;

/// Nodegroup definitions exactly as configured, broken ones included.
pub type Nodegroups = IndexMap<String, Value>;

#[derive(Clone, Debug, Default)]
pub struct MasterInfo {
    /// What to call the master on screen.
    pub name: String,
    /// Identifies this master, as the key for what is stored about it.
    pub identity: String,
    /// The user that jobs are published as.
    pub user: String,
    pub release: Option<Release>,
    /// How the release was found, or why it was not.
    pub release_source: String,
    /// `None` where this route may not read them.
    pub nodegroups: Option<Nodegroups>,
    pub timeout: Option<Duration>,
    /// Only where the configuration sets it.
    pub gather_job_timeout: Option<Duration>,
    /// Set on a master of masters (`order_masters`).
    pub syndic_wait: Option<Duration>,
    pub safe_batch: SafeBatch,
    pub minion_data_cache_off: bool,
    /// An ACL limits this user. One forbidden minion fails a whole publish, and only
    /// `saltutil.find_job` needs no permission.
    pub restricted: bool,
    pub read_only: bool,
    /// Salt joins a compound's words with spaces on this route (salt-api or a syndic), so no word
    /// may contain a space.
    pub joins_words: bool,
    /// Events come over HTTP, where a proxy may delay them.
    pub stream_may_lag: bool,
    /// Targets that minions manage and that have no key (3008), each with its type.
    pub resources: BTreeMap<MinionId, String>,
}

/// A Salt release, such as 3007.16.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release {
    pub major: u16,
    pub minor: u16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a Salt release is written like 3007.16")]
pub struct NotARelease;

impl Release {
    pub const fn new(major: u16, minor: u16) -> Self {
        Self { major, minor }
    }
}

impl FromStr for Release {
    type Err = NotARelease;

    /// Ignores what follows the two numbers, as in `3008.0rc1` or `2019.2.8`.
    fn from_str(text: &str) -> Result<Self, NotARelease> {
        let (major, rest) = text.trim().split_once('.').ok_or(NotARelease)?;
        let minor = rest
            .split(|char: char| !char.is_ascii_digit())
            .next()
            .unwrap_or(rest);
        match (major.parse(), minor.parse()) {
            (Ok(major @ 2014..), Ok(minor)) => Ok(Self::new(major, minor)),
            _ => Err(NotARelease),
        }
    }
}

impl<'de> Deserialize<'de> for Release {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys {
    pub accepted: BTreeSet<MinionId>,
    pub pending: BTreeSet<MinionId>,
    pub rejected: BTreeSet<MinionId>,
    pub denied: BTreeSet<MinionId>,
    /// The accepted minions whose key is on a lower master, each with its syndic.
    pub behind_syndic: BTreeMap<MinionId, MinionId>,
}

impl Keys {
    pub fn of(&self, state: KeyState) -> &BTreeSet<MinionId> {
        match state {
            KeyState::Accepted => &self.accepted,
            KeyState::Pending => &self.pending,
            KeyState::Rejected => &self.rejected,
            KeyState::Denied => &self.denied,
        }
    }

    pub fn states(&self, id: &str) -> impl Iterator<Item = KeyState> {
        let states = KeyState::VARIANTS.iter().copied();
        states.filter(move |state| self.of(*state).contains(id))
    }

    /// Each key that is not accepted, and why.
    fn unaccepted(&self) -> impl Iterator<Item = (&MinionId, KeyState)> {
        let states = [KeyState::Pending, KeyState::Rejected, KeyState::Denied];
        let all = states
            .into_iter()
            .flat_map(|state| self.of(state).iter().map(move |id| (id, state)));
        all.filter(|(id, _)| !self.accepted.contains(*id))
    }

    /// Explains that an id which `is_meant` accepts has a pending, rejected or denied key.
    pub fn explain_absence(&self, is_meant: impl Fn(&str) -> bool) -> Option<String> {
        let mut meant = self.unaccepted().filter(|(id, _)| is_meant(id));
        let named = meant
            .by_ref()
            .take(3)
            .map(|(id, state)| format!("the key of {} is {state}", text::line(id)));
        let named = named.collect::<Vec<_>>().join(", ");
        let more = if meant.next().is_some() {
            ", and so on"
        } else {
            ""
        };
        (!named.is_empty()).then(|| {
            format!("{named}{more}; `saltscope keys` shows the fingerprints, and accepts a key")
        })
    }

    pub fn is_unaccepted(&self, id: &str) -> bool {
        self.pending.contains(id) || self.rejected.contains(id)
    }
}

/// One minion's cached data, still as msgpack: the index reads that without building values.
#[derive(Clone, Debug)]
pub enum CacheEntry {
    /// One map with the keys `grains` and `pillar`, as up to 3007.
    Combined(Packed),
    Split {
        grains: Packed,
        pillar: Packed,
        /// The pillar is stored under a `pillarenv`, where the master's matcher does not look.
        pillarenv: Option<String>,
    },
}

pub type Packed = Result<Vec<u8>, Absence>;

/// Why there are no grains, or no pillar, for a minion.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Absence {
    NotLoadedYet,
    Uncached,
    /// The entry is damaged. Holds the file and the error.
    Corrupt(String),
    /// The master may hold it, but this user or route cannot see it; holds the reason.
    Inaccessible(String),
    /// The pillar failed to render (`_errors`).
    RenderFailed,
}

/// Whether the master's events arrive, and whether it accepts jobs. After a restart, events come
/// back well before requests do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ConnectionStatus {
    #[default]
    Connecting,
    /// Holds the cause and the fix.
    Down(String),
    /// The bus is up, but requests go unanswered.
    Stalled,
    Up,
}

/// What the master's machine shows of a runner's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunnerProcess {
    Alive,
    Gone,
    /// This master records its runners, and has no record of this one.
    Unrecorded,
    /// Nothing tells.
    Hidden,
}

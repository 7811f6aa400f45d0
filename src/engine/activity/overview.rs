//! One row for each id that has a key.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use strum::VariantArray;

use super::{ActivityState, Heard, Highstate, Record, Source, Status};
use crate::engine::MinionId;
use crate::engine::data::text::natural_key;
use crate::engine::data::time::{Moment, roughly};
use crate::engine::data::value::Value;
use crate::engine::fleet::reach::{Reach, Reaches};
use crate::engine::fleet::{Fleet, Side};
use crate::engine::keys::KeyState;
use crate::engine::protocol::master::{Keys, Release};

/// After this long unheard, a minion counts as absent, unless the operator gives another age.
pub const ABSENT_AFTER: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Copy)]
pub struct Overview<'a> {
    pub fleet: &'a Fleet,
    pub keys: &'a Keys,
    pub reach: &'a Reaches,
    pub activity: &'a ActivityState,
    pub now: Moment,
}

/// An [`Overview`] to take to a worker thread.
#[derive(Debug)]
pub struct Snapshot {
    pub fleet: Arc<Fleet>,
    pub keys: Arc<Keys>,
    pub reach: Reaches,
    pub activity: ActivityState,
    pub now: Moment,
}

pub struct Row<'a> {
    pub id: &'a str,
    pub key: Option<KeyState>,
    /// The master has also denied another key that came with this id.
    pub has_denied_key: bool,
    pub reach: Reach,
    pub heard: Option<Heard>,
    pub salt_version: Option<Cow<'a, str>>,
    /// The `saltversion` grain, if `test.version` has contradicted it.
    pub contradicted_grain: Option<Cow<'a, str>>,
    pub highstate: Option<&'a Highstate>,
    now: Moment,
}

/// What is counted above the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Concern {
    Failing,
    Drifted,
    Absent,
    Unreachable,
    KeyWaiting,
    WrongVersion,
    NoHighstate,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, VariantArray, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Column {
    Id,
    Key,
    Reach,
    Heard,
    Version,
    Highstate,
    Age,
    Result,
}

impl Snapshot {
    pub fn overview(&self) -> Overview<'_> {
        let Self {
            fleet,
            keys,
            reach,
            activity,
            now,
        } = self;
        Overview {
            fleet,
            keys,
            reach,
            activity,
            now: *now,
        }
    }
}

impl<'a> Overview<'a> {
    pub fn row(&self, id: &'a str) -> Row<'a> {
        let (record, key) = (self.activity.known.of(id), self.keys.states(id).next());
        let grain = self.fleet.find(id).and_then(|it| {
            let node = self.fleet.top_level(it, Side::Grains, "saltversion")?;
            // YAML reads `saltversion: 3006.9` as a number.
            let number = || match node.to_value() {
                it @ (Value::Int(_) | Value::Float(_)) => Some(it.python_str().into_owned().into()),
                _ => None,
            };
            node.as_str().map(Cow::from).or_else(number)
        });
        let answer = record.and_then(|record| Some((record, record.version.as_ref()?)));
        let answer = answer.filter(|(record, answer)| {
            grain
                .as_ref()
                .is_none_or(|it| contradicts(answer, it, record))
        });
        let answer = answer.map(|(_, (version, _))| Cow::from(version));
        Row {
            id,
            key,
            has_denied_key: key != Some(KeyState::Denied) && self.keys.denied.contains(id),
            reach: self.reach.of(id),
            heard: self.last_heard(id),
            contradicted_grain: answer.as_ref().and(grain.clone()),
            salt_version: answer.or(grain),
            highstate: record.and_then(|it| it.highstates.first()),
            now: self.now,
        }
    }

    pub fn last_heard(&self, id: &str) -> Option<Heard> {
        let on_bus = self.reach.last_heard(id).map(|at| Heard {
            at,
            source: Source::Bus,
        });
        on_bus.max(self.activity.known.of(id).and_then(Record::last_heard))
    }

    /// The ids that have a key, and no accepted one.
    pub fn unaccepted(&self) -> BTreeSet<&'a MinionId> {
        let Keys {
            accepted,
            pending,
            rejected,
            denied,
            ..
        } = self.keys;
        let all = pending.iter().chain(rejected).chain(denied);
        all.filter(|id| !accepted.contains(*id)).collect()
    }

    /// The worst or the oldest first, and then by id.
    pub fn sort(&self, ids: &mut [MinionId], column: Column) {
        ids.sort_unstable();
        if column != Column::Id {
            ids.sort_by_cached_key(|id| Overview::row(self, id).sort_key(column));
        }
    }
}

/// An upgrade since the answer would explain a newer grain.
fn contradicts((answer, at): &(String, Moment), grain: &str, record: &Record) -> bool {
    let release = |text: &str| text.parse::<Release>().ok();
    let may_be_upgraded =
        release(grain) > release(answer) && record.cached_at.is_none_or(|it| it > *at);
    answer != grain && !may_be_upgraded
}

impl Row<'_> {
    pub fn status(&self) -> Status {
        self.highstate
            .map_or(Status::Unknown, |it| it.findings.status())
    }

    /// `None` if it was never heard, which is no evidence.
    pub fn is_absent(&self, age: Duration) -> Option<bool> {
        Some(self.now.since(self.heard?.at) >= age)
    }

    pub fn has(&self, concern: Concern, absent_after: Duration) -> bool {
        match concern {
            Concern::KeyWaiting => {
                self.has_denied_key
                    || matches!(self.key, Some(KeyState::Pending | KeyState::Denied))
            }
            _ if self.key != Some(KeyState::Accepted) => false,
            Concern::Failing => self.status() == Status::Failed,
            Concern::Drifted => self.status() == Status::Drifted,
            Concern::Absent => self.is_absent(absent_after) == Some(true),
            Concern::Unreachable => self.reach == Reach::Unreachable,
            Concern::WrongVersion => self.contradicted_grain.is_some(),
            Concern::NoHighstate => self.status() == Status::Unknown,
        }
    }

    /// Not escaped.
    pub fn cell(&self, column: Column) -> String {
        let age = |at| roughly(self.now.since(at));
        let cell = match (column, self.key) {
            (Column::Id, _) => Some(self.id.into()),
            (Column::Key, key) if self.has_denied_key => key.map(|it| format!("{it}+denied")),
            (Column::Key, key) => key.map(|it| it.to_string()),
            (Column::Reach, Some(KeyState::Accepted)) => Some(self.reach.words().into()),
            (Column::Heard, _) if let Some(heard) = self.heard => {
                Some(format!("{} ({})", age(heard.at), heard.source.words()))
            }
            (Column::Heard, Some(KeyState::Accepted)) => Some("unknown".into()),
            (Column::Version, _) if self.contradicted_grain.is_some() => {
                self.salt_version.as_ref().map(|it| format!("{it}!"))
            }
            (Column::Version, _) => self.salt_version.as_deref().map(Into::into),
            (Column::Highstate, Some(KeyState::Accepted)) => Some(self.status().words().into()),
            (Column::Age, _) => self.highstate.map(|it| age(it.at)),
            (Column::Result, _) => self.highstate.map(|it| it.findings.headline()),
            (Column::Reach | Column::Heard | Column::Highstate, _) => None,
        };
        cell.unwrap_or_default()
    }

    /// An empty cell comes last.
    pub fn sort_key(&self, column: Column) -> (bool, Vec<u8>) {
        let rank = |rank: Option<u64>| (rank.is_none(), rank.unwrap_or(0).to_be_bytes().into());
        let is_accepted = self.key == Some(KeyState::Accepted);
        match column {
            Column::Key if self.has(Concern::KeyWaiting, ABSENT_AFTER) => rank(Some(0)),
            Column::Key => rank(Some(1 + u64::from(is_accepted))),
            Column::Reach => rank(is_accepted.then_some(self.reach as u64)),
            Column::Heard => rank(self.heard.map(|it| it.at.0)),
            Column::Highstate => rank(is_accepted.then(|| self.status() as u64)),
            Column::Age => rank(self.highstate.map(|it| it.at.0)),
            Column::Result => {
                let (is_empty, key) = natural_key(&self.cell(column));
                (is_empty, [vec![self.status() as u8], key].concat())
            }
            Column::Id | Column::Version => natural_key(&self.cell(column)),
        }
    }
}

impl Concern {
    /// To follow a count.
    pub fn words(self, absent_after: Duration) -> String {
        match self {
            Self::Failing => "failing".into(),
            Self::Drifted => "drifted".into(),
            Self::Absent => format!("absent {}", roughly(absent_after)),
            Self::Unreachable => "unreachable".into(),
            Self::KeyWaiting => "with a key waiting".into(),
            Self::WrongVersion => "with a wrong saltversion".into(),
            Self::NoHighstate => "with no known highstate".into(),
        }
    }
}

impl Column {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Id => "MINION",
            Self::Key => "KEY",
            Self::Reach => "REACH",
            Self::Heard => "LAST HEARD",
            Self::Version => "SALT",
            Self::Highstate => "HIGHSTATE",
            Self::Age => "AGE",
            Self::Result => "RESULT",
        }
    }

    /// Its name among columns of grains, such as `@heard`.
    pub fn path(self) -> String {
        format!("@{}", <&str>::from(self))
    }

    pub fn at_path(path: &str) -> Option<Self> {
        path.strip_prefix('@')?.parse().ok()
    }
}

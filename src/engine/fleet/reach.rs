//! Which minions answer. This is independent of whether they match.

use foldhash::HashMap;

use crate::engine::MinionId;
use crate::engine::data::time::Moment;

/// Any minion can put any name on the bus, so the table stops growing here.
const MAX_MINIONS: usize = 1_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reach {
    Unreachable,
    #[default]
    NotAsked,
    Up,
}

impl Reach {
    pub fn words(self) -> &'static str {
        match self {
            Self::NotAsked => "not asked",
            _ => self.into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reaches {
    minions: HashMap<MinionId, (Reach, Option<Moment>)>,
    version: u64,
}

impl Reaches {
    /// Starts from the last-seen times of an earlier run. Every minion is still `NotAsked`.
    pub fn from_last_seen(last_heard: impl IntoIterator<Item = (MinionId, Moment)>) -> Self {
        let minions = last_heard
            .into_iter()
            .map(|(id, time)| (id, (Reach::NotAsked, Some(time))));
        Self {
            minions: minions.collect(),
            version: 0,
        }
    }

    pub fn of(&self, id: &str) -> Reach {
        self.minions
            .get(id)
            .map_or(Reach::NotAsked, |(reach, _)| *reach)
    }

    pub fn last_heard(&self, id: &str) -> Option<Moment> {
        self.minions.get(id)?.1
    }

    pub fn with(&self, wanted: Reach) -> impl Iterator<Item = &MinionId> {
        self.minions
            .iter()
            .filter(move |(_, (reach, _))| *reach == wanted)
            .map(|(id, _)| id)
    }

    pub fn all_last_heard(&self) -> impl Iterator<Item = (&MinionId, Moment)> {
        self.minions
            .iter()
            .filter_map(|(id, (_, time))| Some((id, (*time)?)))
    }

    /// Increases whenever some minion's [`Reach`] changes.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn on_minion_seen(&mut self, id: &MinionId, now: Moment) {
        self.set(id, Reach::Up, Some(now));
    }

    /// Marks a minion unreachable for a probe sent at `asked`, unless it has been seen since.
    pub fn silent(&mut self, id: &MinionId, asked: Moment) {
        let last_heard = self.last_heard(id);
        if last_heard.is_none_or(|seen| seen < asked) {
            self.set(id, Reach::Unreachable, last_heard);
        }
    }

    fn set(&mut self, id: &MinionId, reach: Reach, last_heard: Option<Moment>) {
        if self.minions.len() < MAX_MINIONS || self.minions.contains_key(id) {
            let old = self.minions.insert(id.clone(), (reach, last_heard));
            self.version += u64::from(old.is_none_or(|(was, _)| was != reach));
        }
    }
}

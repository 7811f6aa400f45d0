//! The minions behind syndics. A master of masters has neither their keys nor their data, and
//! learns of them only when a job reaches them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{lock, wire};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::{Event, EventKind};
use crate::engine::protocol::master::Keys;

/// Any minion can pretend to be a syndic, so the number of learned minions is limited.
const MAX_LEARNED: usize = 1_000_000;

/// Each minion with its syndic.
#[derive(Debug, Default)]
pub struct Syndics(Mutex<BTreeMap<MinionId, MinionId>>);

impl Syndics {
    pub fn known(&self) -> BTreeMap<MinionId, MinionId> {
        lock(&self.0).clone()
    }

    pub fn remember(&self, behind: BTreeMap<MinionId, MinionId>) {
        lock(&self.0).extend(behind);
    }

    /// Records the minions that a lower master expects. Returns a key event if any of them is new.
    pub fn observe(&self, tag: &str, data: &Value) -> Option<Event> {
        let (syndic, relayed) = wire::relayed_tag(tag)?;
        if !(relayed.starts_with("salt/job/") && relayed.ends_with("/new")) {
            return None;
        }
        let (syndic, mut known, mut newest) = (MinionId::from(syndic), lock(&self.0), None);
        for id in wire::ids(data, "minions") {
            if known.len() < MAX_LEARNED && !known.contains_key(&id) {
                known.insert(id.clone(), syndic.clone());
                newest = Some(id);
            }
        }
        newest.map(|id| {
            let data = Value::map([("learned", Value::Bool(true))]);
            let tag = format!("saltscope/syndic/{syndic}");
            Event::of_kind(tag, EventKind::KeyChanged(id), data)
        })
    }

    /// Adds these minions to the accepted keys, so that they can be previewed and targeted.
    pub fn add_to(&self, keys: &mut Keys) {
        let mut known = lock(&self.0);
        known.retain(|id, _| !keys.accepted.contains(id));
        keys.accepted.extend(known.keys().cloned());
        keys.behind_syndic = known.clone();
    }
}

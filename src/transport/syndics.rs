//! The minions behind syndics. A master of masters has neither their keys nor their data, and
//! hears of them only when a job reaches them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{lock, wire};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::{Event, EventKind};
use crate::engine::protocol::master::Keys;

/// Any minion can pose as a syndic, so what is learned has a limit.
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

    /// Learns from a lower master's forecast. If that is news, an event says that keys changed.
    pub fn observe(&self, tag: &str, data: &Value) -> Option<Event> {
        let (syndic, relayed) = tag.strip_prefix("syndic/")?.split_once('/')?;
        if !(relayed.starts_with("salt/job/") && relayed.ends_with("/new")) {
            return None;
        }
        let (syndic, mut known, mut news) = (MinionId::from(syndic), lock(&self.0), None);
        for id in wire::ids(data, "minions") {
            if known.len() < MAX_LEARNED && !known.contains_key(&id) {
                known.insert(id.clone(), syndic.clone());
                news = Some(id);
            }
        }
        news.map(|id| {
            let data = Value::map([("learned", Value::Bool(true))]);
            Event::of_kind(
                format!("saltscope/syndic/{syndic}"),
                EventKind::KeyChanged(id),
                data,
            )
        })
    }

    /// Counts them as accepted, so that they can be previewed and listed in a job.
    pub fn add_to(&self, keys: &mut Keys) {
        let mut known = lock(&self.0);
        known.retain(|id, _| !keys.accepted.contains(id));
        keys.accepted.extend(known.keys().cloned());
        keys.behind_syndic = known.clone();
    }
}

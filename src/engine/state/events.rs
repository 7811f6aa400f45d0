//! The latest events of the bus, within a fixed amount of memory.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::{Event, EventKind};

const MAX_EVENTS: usize = 10_000;
const MAX_BYTES: usize = 32 << 20;
/// A larger event would push out all the others, so only its tag is kept.
const MAX_EVENT_BYTES: usize = 2 << 20;

#[derive(Clone, Debug)]
pub struct Logged {
    /// Counts from 0 and is never reused.
    pub number: u64,
    pub at: Moment,
    /// Unmasked: show it through `redact`.
    pub event: Arc<Event>,
    /// It is of a probe that this process sent.
    pub is_probe: bool,
}

#[derive(Clone, Debug, Default)]
pub struct EventLog {
    kept: VecDeque<Logged>,
    seen: u64,
    bytes: usize,
}

impl EventLog {
    /// The tag that marks a place where events are missing.
    pub const GAP: &str = "(gap)";

    /// Oldest first.
    pub fn kept(&self) -> &VecDeque<Logged> {
        &self.kept
    }

    /// How many events have come, kept or not.
    pub fn seen(&self) -> u64 {
        self.seen
    }

    pub fn push(&mut self, event: &Arc<Event>, is_probe: bool, at: Moment) {
        let event = match event.weight() {
            ..=MAX_EVENT_BYTES => event.clone(),
            weight => {
                let note = format!(
                    "{} MB, too large to keep in the list of events",
                    weight >> 20
                );
                remark(&event.tag, &note)
            }
        };
        self.bytes += event.weight();
        self.kept.push_back(Logged {
            number: self.seen,
            at,
            event,
            is_probe,
        });
        self.seen += 1;
        while self.kept.len() > MAX_EVENTS || self.bytes > MAX_BYTES {
            self.bytes -= self
                .kept
                .pop_front()
                .map_or(0, |oldest| oldest.event.weight());
        }
    }

    /// Marks a place in the list where events are missing.
    pub fn push_gap(&mut self, why: &str, at: Moment) {
        self.push(&remark(Self::GAP, why), false, at);
    }
}

/// A note from saltscope that is listed like an event.
fn remark(tag: &str, words: &str) -> Arc<Event> {
    let data = Value::map([("saltscope", words.into())]);
    Arc::new(Event::of_kind(tag.into(), EventKind::Other, data))
}

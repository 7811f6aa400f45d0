//! What only the publisher of a job saw: who was left out, and what the probes showed. Salt's job
//! cache has none of it. It is stored, so it holds no argument and no returned value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Audience, Cause, Job, Ran, Row, Status};
use crate::engine::MinionId;
use crate::engine::time::Moment;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    target: Option<String>,
    minions: BTreeMap<MinionId, RowRecord>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct RowRecord {
    status: Status,
    ran: Ran,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seen_running: Option<Moment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    restarted: Option<Moment>,
}

impl Job {
    pub fn record(&self) -> Record {
        let record = |row: &Row| RowRecord {
            status: row.status,
            ran: row.ran,
            cause: row.cause,
            changed: row.changed,
            seen_running: row.evidence.seen_running.filter(|_| !row.has_returned()),
            restarted: row.evidence.restarted.filter(|_| !row.has_returned()),
        };
        let minions = self
            .rows()
            .map(|row| (row.id.clone(), record(row)))
            .collect();
        Record {
            target: self.typed_target.clone(),
            minions,
        }
    }

    /// Adds what its publisher saw to a job from the job cache. A cached return outranks it.
    pub fn recall(&mut self, record: Record) {
        self.typed_target = record.target;
        self.audience = Audience::Reviewed;
        for (id, seen) in record.minions {
            let mut row = match self.row(&id) {
                Some(row) if row.status != Status::Pending => continue,
                _ => Row::pending(id),
            };
            (row.evidence.seen_running, row.evidence.restarted) =
                (seen.seen_running, seen.restarted);
            if !seen.status.is_open() {
                (row.status, row.ran, row.cause, row.changed) =
                    (seen.status, seen.ran, seen.cause, seen.changed);
            }
            if row.has_returned() {
                row.note = Some("It returned, but the job cache does not hold the return.".into());
            }
            self.put(row);
        }
    }
}

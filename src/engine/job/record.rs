//! What only the publisher of a job saw: who was left out, and what the probes showed. Salt's job
//! cache has none of it. It is stored, so it holds no argument and no returned value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Audience, Cause, Flag, Forecast, Job, Ran, Row, Status};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;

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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    would_change: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unexpected: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    master_away: bool,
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
            would_change: row.would_change,
            stale: row.flags.contains(&Flag::Stale),
            unexpected: row.flags.contains(&Flag::Unexpected),
            master_away: row.evidence.master_away && !row.has_returned(),
            seen_running: row.evidence.seen_running.filter(|_| !row.has_returned()),
            restarted: row.evidence.restarted.filter(|_| !row.has_returned()),
        };
        let minions = self
            .rows()
            .map(|row| match row.cause {
                // Nobody is left to send it the job.
                Some(Cause::Asking) => (
                    row.id.clone(),
                    record(&Row::because(row.id.clone(), Cause::Skipped)),
                ),
                _ => (row.id.clone(), record(row)),
            })
            .collect();
        Record {
            target: self.typed_target.clone(),
            minions,
        }
    }

    /// Adds what its publisher saw to a job from the job cache. A cached return outranks it.
    pub fn recall(&mut self, record: Record) {
        self.typed_target = record.target;
        (self.audience, self.forecast) = (Audience::Reviewed, Forecast::Known);
        for (id, seen) in record.minions {
            self.update_minion(&id, |row| {
                // The forecast in the job cache may be that of the publish for latecomers alone.
                row.flags
                    .retain(|flag| *flag != Flag::Unexpected || seen.unexpected);
                if seen.stale {
                    row.flag(Flag::Stale);
                }
            });
            let mut row = match self.row(&id) {
                Some(row) if row.status != Status::Pending => continue,
                _ => Row::pending(id),
            };
            (row.evidence.seen_running, row.evidence.restarted) =
                (seen.seen_running, seen.restarted);
            (row.would_change, row.evidence.master_away) = (seen.would_change, seen.master_away);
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

//! What only the publisher of a job knows: which minions were left out, and what the probes showed.
//! It is stored on disk, so it contains no arguments and no returned values.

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
        let record = |row: &Row| {
            let evidence = (!row.has_returned()).then_some(&row.evidence);
            RowRecord {
                status: row.status,
                ran: row.ran,
                cause: row.cause,
                changed: row.changed,
                would_change: row.would_change,
                stale: row.flags.contains(&Flag::Stale),
                unexpected: row.flags.contains(&Flag::Unexpected),
                master_away: evidence.is_some_and(|it| it.master_away),
                seen_running: evidence.and_then(|it| it.seen_running),
                restarted: evidence.and_then(|it| it.restarted),
            }
        };
        let entry = |row: &Row| match row.cause {
            // No process remains to send it the job.
            Some(Cause::Asking) => record(&Row::because(row.id.clone(), Cause::Skipped)),
            _ => record(row),
        };
        let minions = self.rows().map(|row| (row.id.clone(), entry(row)));
        Record {
            target: self.typed_target.clone(),
            minions: minions.collect(),
        }
    }

    /// Applies the publisher's record to a job from the job cache. A cached return overrides it.
    pub fn apply_record(&mut self, record: Record) {
        self.typed_target = record.target;
        (self.audience, self.forecast) = (Audience::Reviewed, Forecast::Known);
        for (id, seen) in record.minions {
            self.update_minion(&id, |row| {
                // The job cache may hold only the forecast of the publish for latecomers.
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
                row.note = Some("It returned, but the return is not in the job cache.".into());
            }
            self.put(row);
        }
    }
}

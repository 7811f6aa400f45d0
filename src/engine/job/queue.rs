//! Distinguishes a state run that is queued on a minion from one that is lost.
//!
//! `saltutil.find_job` looks for that queue in the wrong folder, so it answers as if there were no
//! such job. The evidence is the other state run that the minion is busy with.

use std::time::Duration;

use super::evidence::Queue;
use super::{Cause, Job};
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Return;
use crate::engine::protocol::jid::Jid;

/// The jid of a scheduled run comes from the minion's own clock.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

impl Job {
    /// The minion's `state_queue` setting can queue a run even without `queue=True`.
    pub(super) fn may_queue(&self) -> bool {
        self.load.call.parts().iter().any(|call| {
            call.fun.starts_with("state.") && call.keyword("queue").is_none_or(Value::is_truthy)
        })
    }

    pub(super) fn is_asked_to_queue(&self) -> bool {
        self.load.call.keyword("queue") == Some(&Value::Bool(true))
    }

    /// Handles a minion's answer to `saltutil.is_running 'state.*'`.
    pub(super) fn on_state_runs(&mut self, answer: &Return, now: Moment) {
        let runs = answer.value.as_list().unwrap_or_default().iter();
        let jids: Vec<Jid> = runs
            .filter_map(|run| run.text("jid")?.parse().ok())
            .collect();
        if jids.contains(self.jid()) {
            return self.seen_running(&answer.id, Cause::StillRunning, now);
        }
        let is_unreadable = answer.retcode != 0 && self.is_asked_to_queue();
        let latest_blocker = self.started + CLOCK_SKEW;
        self.update_minion(&answer.id, |row| {
            if !row.is_awaited() || row.evidence.idle_since.is_none() {
                return;
            }
            if is_unreadable {
                return row
                    .cannot_probe("The minion could not report whether the job is queued.".into());
            }
            // A run that started much later can block only a job that was already queued.
            let was_queued = matches!(row.evidence.queue, Queue::Behind(_));
            let blocks = |jid: &Jid| was_queued || jid.time().is_none_or(|at| at < latest_blocker);
            if let Some(blocker) = jids.into_iter().find(blocks) {
                // The first probe may have seen the process that only queued the job.
                (row.evidence.queue, row.evidence.seen_running) = (Queue::Behind(blocker), None);
                return row.conclude(Cause::Queued);
            }
            row.evidence.queue = Queue::NotQueued;
            if was_queued {
                (row.evidence.idle_since, row.evidence.idle_confirmed) = (Some(now), None);
            }
        });
    }
}

//! Decides when a minion has been silent for long enough, and assigns the cause.

use std::time::Duration;

use super::evidence::{IDLE_GRACE, Queue};
use super::probe_schedule::{JobContext, Need, ProbeSchedule};
use super::{Cause, Job, Row, Status, cause_of_mismatch};
use crate::engine::data::time::Moment;
use crate::engine::fleet::reach::Reach;
use crate::engine::state::stream::{Coverage, DELAYED};

/// A minion that sends events but answers no probe gets up to this many probe timeouts.
const MAX_WAITS_WHILE_SEEN: u32 = 6;
/// After this age, a `match.*` answer does not show whether the minion matched at the time.
const MAX_MATCH_AGE: Duration = Duration::from_secs(600);

/// What is known of a minion that has not returned.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Silent,
    /// The minion answers, and is not running the job.
    Idle,
    CannotProbe,
}

impl Job {
    pub(super) fn assign_causes(
        &mut self,
        schedule: &mut ProbeSchedule,
        now: Moment,
        context: JobContext,
        needs: &mut Vec<Need>,
    ) {
        let (mut check_master, mut backfill) = (false, false);
        let (mut concluded, mut undecidable) = (Vec::new(), Vec::new());
        let rows = self.rows.values().enumerate();
        for (position, row) in rows.filter(|(_, row)| row.is_awaited()) {
            let due = self.due(row, schedule, context);
            let Some((finding, at)) = due.filter(|(_, at)| *at <= now) else {
                continue;
            };
            let is_unread = schedule.cache_read.is_none_or(|read| read < at);
            match (finding, context.stream.coverage(at)) {
                (_, Coverage::NotYet) => {}
                (_, Coverage::Impossible(why)) => undecidable.push((position, why)),
                (Finding::Silent, _) if !context.connection.answered_since(at) => {
                    check_master = true
                }
                (Finding::Idle, _) if is_unread => backfill = true,
                _ => concluded.push((position, finding)),
            }
        }
        if check_master {
            needs.push(Need::CheckMaster);
        }
        if backfill && !std::mem::replace(&mut schedule.is_reading_cache, true) {
            needs.push(Need::Backfill);
        }
        for (position, why) in undecidable {
            self.update(position, |row| {
                row.conclude(Cause::NotAsked);
                row.note = Some(format!(
                    "{DELAYED}. The job cache could not be used instead: {why}"
                ));
            });
        }
        self.conclude_all(concluded, schedule, now, context);
    }

    fn conclude_all(
        &mut self,
        concluded: Vec<(usize, Finding)>,
        schedule: &ProbeSchedule,
        now: Moment,
        context: JobContext,
    ) {
        let denies = |(at, _): &(usize, Finding)| self.rows[*at].evidence.denies_matching();
        let any_denies = concluded.iter().any(denies);
        let mismatch = any_denies
            .then(|| cause_of_mismatch(self.load.target.as_ref(), context.fleet, context.master));
        let started = self.started;
        let is_recent = now.since(started) < MAX_MATCH_AGE;
        for (position, finding) in concluded {
            self.update(position, |row| {
                let seen = &mut row.evidence;
                let cause = match (finding, &mismatch) {
                    (Finding::CannotProbe, _) => Cause::NotAsked,
                    (Finding::Silent, _) => {
                        // A denied key may be old, so ignore it for a minion that was just seen.
                        let was_up = context.reach.of(&row.id) == Reach::Up;
                        seen.key_denied |= !was_up && context.keys.denied.contains(&row.id);
                        seen.last_heard = context.reach.last_heard(&row.id);
                        seen.cause_of_silence(started)
                    }
                    (Finding::Idle, Some(mismatch)) if seen.denies_matching() => {
                        match mismatch(&row.id) {
                            cause @ (Cause::UnexpandedNodegroup | Cause::CommaInGlob) => cause,
                            cause if is_recent => cause,
                            _ => Cause::NoLongerMatches,
                        }
                    }
                    (Finding::Idle, _) => seen.cause_of_loss(),
                };
                row.conclude(cause);
                let was_not_asked =
                    schedule.match_call.is_some() && row.evidence.wants_match_call();
                if cause.status() == Status::Lost && was_not_asked {
                    row.note = Some("It could not be asked whether it matches.".into());
                }
            });
        }
    }

    /// The row's current finding, and the earliest time at which its cause may be assigned.
    fn due(
        &self,
        row: &Row,
        schedule: &ProbeSchedule,
        context: JobContext,
    ) -> Option<(Finding, Moment)> {
        let (seen, timeouts) = (&row.evidence, schedule.timeouts);
        let syndic_wait = context.master.syndic_wait.unwrap_or_default();
        let wait = timeouts.answer + syndic_wait;
        let grace_end = context.connection.excused_until();
        // We may not probe it, so only time can end the wait.
        if seen.cannot_probe {
            let from = seen.seen_running.unwrap_or(self.started);
            let at = from + timeouts.silence + syndic_wait;
            return Some((Finding::CannotProbe, at.max(grace_end)));
        }
        // It has not answered a probe. Other events from it extend the wait, up to a limit.
        if let Some(probed) = seen.unanswered_since {
            let quiet_from = seen.answered.max(schedule.since)?;
            let heard = context.reach.last_heard(&row.id).unwrap_or_default();
            let still_heard = (heard + timeouts.silence).min(probed + wait * MAX_WAITS_WHILE_SEEN);
            let at = (probed + wait)
                .max(quiet_from + timeouts.silence)
                .max(still_heard);
            return Some((Finding::Silent, at.max(grace_end)));
        }
        // It has answered twice that it is not running the job. Unless it also says that it does
        // not match, wait for its other answers, and for a return that may be in transit.
        let (idle, confirmed) = (seen.idle_since?, seen.idle_confirmed?);
        if seen.denies_matching() {
            return Some((Finding::Idle, confirmed.max(grace_end)));
        }
        let match_call_over = match seen.match_asked {
            _ if !seen.wants_match_call() || schedule.match_call.is_none() => confirmed,
            asked => asked? + wait,
        };
        let queue_known = match seen.queue {
            Queue::NotAsked if self.may_queue() => return None,
            Queue::Behind(_) => return None,
            Queue::Asked(asked) => asked + wait,
            _ => confirmed,
        };
        let return_overdue = if confirmed < idle + IDLE_GRACE {
            // The job is old, so no return is in transit.
            confirmed
        } else if seen.restarted.is_some() {
            idle + timeouts.interval
        } else {
            idle + timeouts.silence
        };
        let at = confirmed.max(match_call_over).max(queue_known);
        Some((Finding::Idle, at.max(return_overdue).max(grace_end)))
    }
}

//! When a minion's silence has lasted long enough to name, and its cause.

use std::time::Duration;

use super::evidence::{IDLE_GRACE, Queue};
use super::probe_schedule::{JobContext, Need, ProbeSchedule};
use super::{Cause, Job, Row, Status, cause_of_mismatch};
use crate::engine::data::time::Moment;
use crate::engine::fleet::reach::Reach;
use crate::engine::state::stream::{Coverage, DELAYED};

/// A minion that is heard but answers no probe gets this many more waits.
const WAITS_WHILE_HEARD: u32 = 6;
/// Past this age today's `match.*` does not prove that the minion did not match then.
const MATCH_SHELF_LIFE: Duration = Duration::from_secs(600);

/// What is known of a minion that has not returned.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Silent,
    /// It answers, and has no such job.
    Idle,
    CannotProbe,
}

impl Job {
    pub(super) fn name_causes(
        &mut self,
        probe_schedule: &mut ProbeSchedule,
        now: Moment,
        context: JobContext,
        needs: &mut Vec<Need>,
    ) {
        let (mut check_master, mut backfill) = (false, false);
        let (mut named, mut unheard) = (Vec::new(), Vec::new());
        let rows = self.rows.values().enumerate();
        for (position, row) in rows.filter(|(_, row)| row.is_awaited()) {
            let Some((finding, at)) = self
                .due(row, probe_schedule, context)
                .filter(|due| due.1 <= now)
            else {
                continue;
            };
            let is_unread = probe_schedule.cache_read.is_none_or(|read| read < at);
            match (finding, context.stream.coverage(at)) {
                (_, Coverage::NotYet) => {}
                (_, Coverage::Impossible(why)) => unheard.push((position, why)),
                (Finding::Silent, _) if !context.connection.answered_since(at) => {
                    check_master = true
                }
                (Finding::Idle, _) if is_unread => backfill = true,
                _ => named.push((position, finding)),
            }
        }
        if check_master {
            needs.push(Need::CheckMaster);
        }
        if backfill && !std::mem::replace(&mut probe_schedule.is_reading_cache, true) {
            needs.push(Need::Backfill);
        }
        for (position, why) in unheard {
            self.update(position, |row| {
                row.conclude(Cause::NotAsked);
                row.note = Some(format!(
                    "{DELAYED}. The job cache could not stand in: {why}"
                ));
            });
        }
        self.conclude_all(named, probe_schedule, now, context);
    }

    fn conclude_all(
        &mut self,
        named: Vec<(usize, Finding)>,
        probe_schedule: &ProbeSchedule,
        now: Moment,
        context: JobContext,
    ) {
        let any_denies = named
            .iter()
            .any(|(at, _)| self.rows[*at].evidence.denies_matching());
        let mismatch = any_denies
            .then(|| cause_of_mismatch(self.load.target.as_ref(), context.fleet, context.master));
        let started = self.started;
        let is_recent = now.since(started) < MATCH_SHELF_LIFE;
        for (position, finding) in named {
            self.update(position, |row| {
                let seen = &mut row.evidence;
                let cause = match (finding, &mismatch) {
                    (Finding::CannotProbe, _) => Cause::NotAsked,
                    (Finding::Silent, _) => {
                        // The file of a denied key may be old, so it says little of one just heard.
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
                    probe_schedule.question.is_some() && row.evidence.wants_question();
                if cause.status() == Status::Lost && was_not_asked {
                    row.note = Some("It could not be asked whether it matches.".into());
                }
            });
        }
    }

    /// From when, as things stand, the row's cause may be named.
    fn due(
        &self,
        row: &Row,
        probe_schedule: &ProbeSchedule,
        context: JobContext,
    ) -> Option<(Finding, Moment)> {
        let (seen, timeouts) = (&row.evidence, probe_schedule.timeouts);
        let syndic_wait = context.master.syndic_wait.unwrap_or_default();
        let wait = timeouts.answer + syndic_wait;
        let excused = context.connection.excused_until();
        if seen.cannot_probe {
            let from = seen.seen_running.unwrap_or(self.started);
            let at = from + timeouts.silence + syndic_wait;
            return Some((Finding::CannotProbe, at.max(excused)));
        }
        if let Some(probed) = seen.unanswered_since {
            let quiet_from = seen.answered.max(probe_schedule.since)?;
            let heard = context.reach.last_heard(&row.id).unwrap_or_default();
            let still_heard = (heard + timeouts.silence).min(probed + wait * WAITS_WHILE_HEARD);
            let at = (probed + wait)
                .max(quiet_from + timeouts.silence)
                .max(still_heard);
            return Some((Finding::Silent, at.max(excused)));
        }
        let (idle, confirmed) = (seen.idle_since?, seen.idle_confirmed?);
        if seen.denies_matching() {
            return Some((Finding::Idle, confirmed.max(excused)));
        }
        let question_over = match seen.match_asked {
            _ if !seen.wants_question() || probe_schedule.question.is_none() => confirmed,
            asked => asked? + wait,
        };
        let queue_known = match seen.queue {
            Queue::NotAsked if self.may_queue() => return None,
            Queue::Behind(_) => return None,
            Queue::Asked(asked) => asked + wait,
            _ => confirmed,
        };
        let return_overdue = if confirmed < idle + IDLE_GRACE {
            // The job is old, so no return is on its way.
            confirmed
        } else if seen.restarted.is_some() {
            idle + timeouts.interval
        } else {
            idle + timeouts.silence
        };
        let at = confirmed.max(question_over).max(queue_known);
        Some((Finding::Idle, at.max(return_overdue).max(excused)))
    }
}

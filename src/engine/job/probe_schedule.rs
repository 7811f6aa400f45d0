//! When to probe a job's silent minions, and what their answers show.

use std::sync::Arc;
use std::time::Duration;

use super::evidence::{Evidence, Queue};
use super::{Cause, Delivery, Job, Row};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::fleet::Fleet;
use crate::engine::fleet::reach::Reaches;
use crate::engine::probing::return_rate::ReturnRate;
use crate::engine::probing::timeouts::{FIRST_PROBE, Timeouts};
use crate::engine::protocol::event::Return;
use crate::engine::protocol::master::{Keys, MasterInfo};
use crate::engine::protocol::publish::{Call, FIND_JOB, IS_RUNNING, PublishError, Purpose};
use crate::engine::state::connection::ConnectionMonitor;
use crate::engine::state::stream::StreamMonitor;

/// Longer than usual: a wave's minions have just answered, and probing every short job would double
/// the master's load.
const FIRST_PROBE_OF_WAVE: Duration = Duration::from_millis(2500);
const MIN_ROUND: Duration = Duration::from_secs(2);
const MAX_ROUND: Duration = Duration::from_secs(15);
/// Each probed minion adds load on the master, so more minions make the rounds longer.
const ROUND_PER_MINION: Duration = Duration::from_millis(10);
const FLAG_SILENT: Duration = Duration::from_secs(1);

/// After this age no return is still in transit, so one empty `find_job` is enough.
const OLD_JOB: Duration = Duration::from_secs(60);

/// The state outside a job that it needs for its decisions.
#[derive(Clone, Copy)]
pub struct JobContext<'a> {
    pub master: &'a MasterInfo,
    pub connection: &'a ConnectionMonitor,
    pub stream: &'a StreamMonitor,
    pub fleet: &'a Arc<Fleet>,
    pub keys: &'a Keys,
    pub reach: &'a Reaches,
}

impl JobContext<'_> {
    /// Minions behind a syndic have no key here, and some users may list no keys at all.
    fn can_probe(&self, id: &MinionId) -> bool {
        self.keys.accepted.contains(id)
            || self.keys.accepted.is_empty()
            || self.master.syndic_wait.is_some()
    }
}

#[derive(Debug, PartialEq)]
pub enum Need {
    Probe(Probe),
    /// Read the job cache, then call [`Job::cache_read`].
    Backfill,
    /// Check that the master answers, before a minion is marked unreachable.
    CheckMaster,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub call: Call,
    pub minions: Vec<MinionId>,
    pub sent: Moment,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ProbeSchedule {
    /// The job has appeared on the master's bus or in its job cache.
    pub announced: bool,
    pub match_call: Option<Call>,
    pub timeouts: Timeouts,
    /// Set while syndics may still add to the forecast.
    syndic_wait: Option<Duration>,
    /// When the wait began. `None` until the master has accepted the job.
    pub since: Option<Moment>,

    next_round: Moment,
    rounds: u32,
    probes_out: usize,
    return_rate: ReturnRate,
    pub is_reading_cache: bool,
    pub cache_read: Option<Moment>,
}

impl ProbeSchedule {
    pub fn new(
        match_call: Option<Call>,
        timeouts: Timeouts,
        syndic_wait: Option<Duration>,
    ) -> Self {
        Self {
            match_call,
            timeouts,
            syndic_wait,
            ..Self::default()
        }
    }

    fn round_length(&self, minions: usize) -> Duration {
        let backed_off = MIN_ROUND * (1 << self.rounds.min(4));
        let length = backed_off.min(self.timeouts.interval.clamp(MIN_ROUND, MAX_ROUND));
        length.max(ROUND_PER_MINION * u32::try_from(minions).unwrap_or(u32::MAX))
    }
}

impl Job {
    /// Advances a followed job to `now`. Call it only after all received events are handled.
    pub fn tick(&mut self, now: Moment, context: JobContext) -> Vec<Need> {
        let mut needs = Vec::new();
        let ready =
            self.delivery == Delivery::Accepted && !self.is_settled() && context.connection.is_up();
        let Some(mut schedule) = self.probe_schedule.take_if(|_| ready) else {
            return needs;
        };

        if schedule.since.is_none() {
            schedule.since = Some(now);
            schedule.next_round = match self.load.purpose {
                _ if now.since(self.started) > OLD_JOB => now,
                Some(Purpose::Rollout(_)) => now + FIRST_PROBE_OF_WAVE,
                _ => now + FIRST_PROBE,
            };
        }
        let waited = now.since(schedule.since.unwrap_or(now));
        schedule
            .syndic_wait
            .take_if(|wait| waited >= *wait || now.since(self.started) > OLD_JOB);
        if waited >= schedule.timeouts.interval {
            self.conclude_keyless(context);
        }
        if !schedule.return_rate.is_high(self.awaited, now) {
            self.plan_probes(&mut schedule, now, context, &mut needs);
            self.flag_silent(now);
        }
        if schedule
            .return_rate
            .has_stopped(schedule.timeouts.interval, now)
            && context.fleet.loading() == 0
        {
            self.assign_causes(&mut schedule, now, context, &mut needs);
        }
        self.probe_schedule = Some(schedule);
        needs
    }

    /// Handles the master's reply to one of this job's probes.
    pub fn probe_published(
        &mut self,
        probe: &Probe,
        answer: Result<(), PublishError>,
        now: Moment,
    ) {
        if let Some(schedule) = &mut self.probe_schedule {
            schedule.probes_out = schedule.probes_out.saturating_sub(1);
        }
        let asked_to_queue = self.is_asked_to_queue();
        for id in &probe.minions {
            self.update_minion(id, |row| match (&answer, probe.call.fun.as_str()) {
                _ if !row.is_awaited() => {}
                (Ok(()), FIND_JOB) => row.evidence.probed(probe.sent, now),
                (Err(PublishError::NoMatch), FIND_JOB) => has_no_key(row),
                (
                    Err(refusal @ (PublishError::NotPermitted(_) | PublishError::Rejected(_))),
                    fun,
                ) => {
                    if fun == FIND_JOB || (fun == IS_RUNNING && asked_to_queue) {
                        row.cannot_probe(format!("The probe was refused: {refusal}"));
                    } else if fun == IS_RUNNING {
                        row.evidence.queue = Queue::NotQueued;
                    }
                }
                _ => {}
            });
        }
    }

    /// Handles a minion's answer to one of this job's probes.
    pub fn probe_answered(&mut self, probe: &Probe, answer: &Return, now: Moment) {
        self.count_arrival(now);
        if probe.call.fun == IS_RUNNING {
            return self.on_state_runs(answer, now);
        }
        let is_find_job = probe.call.fun == FIND_JOB;
        if is_find_job && answer.value.is_truthy() && answer.retcode == 0 {
            return self.on_saltutil_return(FIND_JOB, answer, now);
        }
        let is_old = probe.sent.since(self.started) > OLD_JOB;
        self.update_minion(&answer.id, |row| {
            if row.has_returned() {
                return;
            }
            let seen = &mut row.evidence;
            if !is_find_job {
                seen.matches = answer.value.as_bool();
            } else if answer.retcode != 0 {
                seen.alive(now);
                row.cannot_probe("The minion answered saltutil.find_job with an error.".into());
            } else {
                row.silent = false;
                seen.idle(probe.sent, now);
                let ran_lately = seen.seen_running.is_some_and(|at| now.since(at) <= OLD_JOB);
                // An unreachable minion may have just unfrozen, and be about to start the job.
                if is_old && !seen.given_up && !ran_lately {
                    seen.idle_confirmed = Some(now);
                }
            }
        });
    }

    /// Records that the job cache read requested at `asked` has finished or failed.
    pub fn cache_read(&mut self, asked: Moment) {
        if let Some(schedule) = &mut self.probe_schedule {
            (schedule.cache_read, schedule.is_reading_cache) = (Some(asked), false);
        }
    }

    pub(super) fn count_arrival(&mut self, now: Moment) {
        if let Some(schedule) = &mut self.probe_schedule {
            schedule.return_rate.arrival(now);
        }
    }

    pub(super) fn probe_soon(&mut self) {
        if let Some(schedule) = &mut self.probe_schedule {
            (schedule.since, schedule.rounds) = (None, 0);
        }
    }

    pub(super) fn awaits_syndics(&self) -> bool {
        let is_waiting = |schedule: &ProbeSchedule| schedule.syndic_wait.is_some();
        self.delivery == Delivery::Accepted && self.probe_schedule.as_ref().is_some_and(is_waiting)
    }

    fn conclude_keyless(&mut self, context: JobContext) {
        self.update_awaited(|row| {
            if !context.can_probe(&row.id) {
                has_no_key(row);
            }
        });
    }

    fn plan_probes(
        &mut self,
        schedule: &mut ProbeSchedule,
        now: Moment,
        context: JobContext,
        needs: &mut Vec<Need>,
    ) {
        if schedule.probes_out > 0 {
            return;
        }
        let is_round = now >= schedule.next_round;
        let ids = |wanted: &dyn Fn(&Evidence) -> bool| -> Vec<_> {
            let rows = self.rows.values().filter(|row| {
                row.is_awaited() && !row.evidence.cannot_probe && context.can_probe(&row.id)
            });
            rows.filter(|row| wanted(&row.evidence))
                .map(|row| row.id.clone())
                .collect()
        };
        let has_match_call = schedule.match_call.is_some();
        let to_ask =
            ids(&|seen| has_match_call && seen.wants_match_call() && seen.match_asked.is_none());
        let may_queue = self.may_queue();
        let to_find = ids(&|_| is_round);
        let maybe_queued = ids(&|seen| match seen.queue {
            _ if !may_queue || seen.idle_since.is_none() => false,
            Queue::NotAsked => true,
            _ => is_round,
        });
        if is_round {
            schedule.next_round = now + schedule.round_length(self.awaited);
            schedule.rounds += 1;
        }
        for id in &to_ask {
            self.update_minion(id, |row| row.evidence.match_asked = Some(now));
        }
        for id in &maybe_queued {
            self.update_minion(id, |row| {
                if row.evidence.queue == Queue::NotAsked {
                    row.evidence.queue = Queue::Asked(now);
                }
            });
        }
        let probes = [
            (schedule.match_call.clone().unwrap_or_default(), to_ask),
            (Call::new(FIND_JOB, [self.jid().as_str().into()]), to_find),
            // Not `state.running`: the minion would refuse other state runs while that runs.
            (Call::new(IS_RUNNING, ["state.*".into()]), maybe_queued),
        ];
        for (call, minions) in probes {
            if !minions.is_empty() {
                schedule.probes_out += 1;
                needs.push(Need::Probe(Probe {
                    call,
                    minions,
                    sent: now,
                }));
            }
        }
    }

    fn flag_silent(&mut self, now: Moment) {
        self.update_awaited(|row| {
            let since = row.evidence.unanswered_since;
            row.silent = since.is_some_and(|since| now.since(since) >= FLAG_SILENT);
        });
    }
}

/// The minion had a key when the job was sent, so it may have run the job.
fn has_no_key(row: &mut Row) {
    row.conclude(Cause::NotAsked);
    row.note = Some("It has no accepted key: it is a resource, or its key was deleted.".into());
}

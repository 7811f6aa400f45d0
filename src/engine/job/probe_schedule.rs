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

/// A wave's minions have just answered, and a probe for each short job doubles the master's work.
const FIRST_PROBE_OF_WAVE: Duration = Duration::from_millis(2500);
const SHORTEST_ROUND: Duration = Duration::from_secs(2);
const LONGEST_ROUND: Duration = Duration::from_secs(15);
/// Each probed minion costs the master work, so many of them make the rounds longer.
const ROUND_PER_MINION: Duration = Duration::from_millis(10);
const FLAG_SILENT: Duration = Duration::from_secs(1);

/// Past this age a job's return is no longer on its way, so one empty `find_job` is enough.
const OLD_JOB: Duration = Duration::from_secs(60);

/// What a job needs to know of the rest of the world.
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
    /// Make sure that the silence is not the master's.
    CheckMaster,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub call: Call,
    pub minions: Vec<MinionId>,
    pub sent: Moment,
}

#[derive(Clone, Debug)]
pub(super) struct ProbeSchedule {
    /// The master has shown the job on its bus or in its cache.
    pub announced: bool,
    pub question: Option<Call>,
    pub timeouts: Timeouts,
    /// Set while syndics may still add to the forecast.
    syndic_wait: Option<Duration>,
    /// When the waiting began; unset until the master has taken the job.
    pub since: Option<Moment>,

    next_round: Moment,
    rounds: u32,
    probes_out: usize,
    return_rate: ReturnRate,
    pub is_reading_cache: bool,
    pub cache_read: Option<Moment>,
}

impl ProbeSchedule {
    pub fn new(question: Option<Call>, timeouts: Timeouts, syndic_wait: Option<Duration>) -> Self {
        Self {
            announced: false,
            question,
            timeouts,
            syndic_wait,
            since: None,

            next_round: Moment::default(),
            rounds: 0,
            probes_out: 0,
            return_rate: ReturnRate::default(),
            is_reading_cache: false,
            cache_read: None,
        }
    }

    fn round_length(&self, minions: usize) -> Duration {
        let backed_off = SHORTEST_ROUND * (1 << self.rounds.min(4));
        let length = backed_off.min(self.timeouts.interval.clamp(SHORTEST_ROUND, LONGEST_ROUND));
        length.max(ROUND_PER_MINION * u32::try_from(minions).unwrap_or(u32::MAX))
    }
}

impl Job {
    /// Moves a followed job on to `now`. Call it only once every event that has come is taken in.
    pub fn tick(&mut self, now: Moment, context: JobContext) -> Vec<Need> {
        let mut needs = Vec::new();
        let ready =
            self.delivery == Delivery::Accepted && !self.is_settled() && context.connection.is_up();
        let Some(mut probe_schedule) = self.probe_schedule.take_if(|_| ready) else {
            return needs;
        };

        if probe_schedule.since.is_none() {
            probe_schedule.since = Some(now);
            probe_schedule.next_round = match self.load.purpose {
                _ if now.since(self.started) > OLD_JOB => now,
                Some(Purpose::Rollout(_)) => now + FIRST_PROBE_OF_WAVE,
                _ => now + FIRST_PROBE,
            };
        }
        let waited = now.since(probe_schedule.since.unwrap_or(now));
        probe_schedule
            .syndic_wait
            .take_if(|wait| waited >= *wait || now.since(self.started) > OLD_JOB);
        if waited >= probe_schedule.timeouts.interval {
            self.give_up_on_keyless(context);
        }
        if !probe_schedule.return_rate.is_high(self.awaited, now) {
            self.plan_probes(&mut probe_schedule, now, context, &mut needs);
            self.flag_silent(now);
        }
        if probe_schedule
            .return_rate
            .has_stopped(probe_schedule.timeouts.interval, now)
            && context.fleet.loading() == 0
        {
            self.name_causes(&mut probe_schedule, now, context, &mut needs);
        }
        self.probe_schedule = Some(probe_schedule);
        needs
    }

    /// Takes the master's answer to one of this job's probes.
    pub fn probe_published(
        &mut self,
        probe: &Probe,
        answer: Result<(), PublishError>,
        now: Moment,
    ) {
        if let Some(probe_schedule) = &mut self.probe_schedule {
            probe_schedule.probes_out = probe_schedule.probes_out.saturating_sub(1);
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

    /// Takes a minion's answer to one of this job's probes.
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
        self.update_minion(&answer.id, |row| match is_find_job {
            _ if row.has_returned() => {}
            true if answer.retcode != 0 => {
                row.evidence.alive(now);
                row.cannot_probe("The minion answered saltutil.find_job with an error.".into());
            }
            true => {
                row.silent = false;
                row.evidence.idle(probe.sent, now);
                // One that was given up on may have just thawed, and be about to begin.
                if is_old
                    && !row.evidence.given_up
                    && row
                        .evidence
                        .seen_running
                        .is_none_or(|seen| now.since(seen) > OLD_JOB)
                {
                    row.evidence.idle_confirmed = Some(now);
                }
            }
            false => row.evidence.matches = answer.value.as_bool(),
        });
    }

    /// The job cache was read, or could not be, in answer to a request made at `asked`.
    pub fn cache_read(&mut self, asked: Moment) {
        if let Some(probe_schedule) = &mut self.probe_schedule {
            (probe_schedule.cache_read, probe_schedule.is_reading_cache) = (Some(asked), false);
        }
    }

    pub(super) fn count_arrival(&mut self, now: Moment) {
        if let Some(probe_schedule) = &mut self.probe_schedule {
            probe_schedule.return_rate.arrival(now);
        }
    }

    pub(super) fn probe_soon(&mut self) {
        if let Some(probe_schedule) = &mut self.probe_schedule {
            (probe_schedule.since, probe_schedule.rounds) = (None, 0);
        }
    }

    pub(super) fn awaits_syndics(&self) -> bool {
        let is_sent = self.delivery == Delivery::Accepted;
        is_sent
            && self
                .probe_schedule
                .as_ref()
                .is_some_and(|probe_schedule| probe_schedule.syndic_wait.is_some())
    }

    fn give_up_on_keyless(&mut self, context: JobContext) {
        self.update_awaited(|row| {
            if !context.can_probe(&row.id) {
                has_no_key(row);
            }
        });
    }

    fn plan_probes(
        &mut self,
        probe_schedule: &mut ProbeSchedule,
        now: Moment,
        context: JobContext,
        needs: &mut Vec<Need>,
    ) {
        if probe_schedule.probes_out > 0 {
            return;
        }
        let is_round = now >= probe_schedule.next_round;
        let ids = |wanted: &dyn Fn(&Evidence) -> bool| -> Vec<_> {
            let rows = self.rows.values().filter(|row| {
                row.is_awaited() && !row.evidence.cannot_probe && context.can_probe(&row.id)
            });
            rows.filter(|row| wanted(&row.evidence))
                .map(|row| row.id.clone())
                .collect()
        };
        let has_question = probe_schedule.question.is_some();
        let to_ask =
            ids(&|seen| has_question && seen.wants_question() && seen.match_asked.is_none());
        let may_queue = self.may_queue();
        let to_find = ids(&|_| is_round);
        let maybe_queued = ids(&|seen| match seen.queue {
            _ if !may_queue || seen.idle_since.is_none() => false,
            Queue::NotAsked => true,
            _ => is_round,
        });
        if is_round {
            probe_schedule.next_round = now + probe_schedule.round_length(self.awaited);
            probe_schedule.rounds += 1;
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
            (probe_schedule.question.clone().unwrap_or_default(), to_ask),
            (Call::new(FIND_JOB, [self.jid().as_str().into()]), to_find),
            // Not `state.running`: while that ran, the minion would refuse other state runs.
            (Call::new(IS_RUNNING, ["state.*".into()]), maybe_queued),
        ];
        for (call, minions) in probes {
            if !minions.is_empty() {
                probe_schedule.probes_out += 1;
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
            row.silent = row
                .evidence
                .unanswered_since
                .is_some_and(|since| now.since(since) >= FLAG_SILENT);
        });
    }
}

/// It had a key when the job went out, so it may have run it.
fn has_no_key(row: &mut Row) {
    row.conclude(Cause::NotAsked);
    row.note = Some("It has no accepted key: it is a resource, or its key was deleted.".into());
}

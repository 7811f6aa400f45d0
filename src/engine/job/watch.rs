//! When to probe a job's silent minions, and what their answers show.

use std::sync::Arc;
use std::time::Duration;

use super::evidence::{Evidence, Queue};
use super::{Cause, Delivery, Job, Row};
use crate::engine::MinionId;
use crate::engine::event::Return;
use crate::engine::fleet::Fleet;
use crate::engine::flow::Flow;
use crate::engine::hearing::Hearing;
use crate::engine::master::{Keys, MasterInfo};
use crate::engine::publish::{Call, FIND_JOB, IS_RUNNING, PublishError, Purpose};
use crate::engine::reach::Reaches;
use crate::engine::stream::StreamMonitor;
use crate::engine::time::Moment;
use crate::engine::timeouts::{FIRST_PROBE, Timeouts};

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
pub struct Surroundings<'a> {
    pub master: &'a MasterInfo,
    pub hearing: &'a Hearing,
    pub stream: &'a StreamMonitor,
    pub fleet: &'a Arc<Fleet>,
    pub keys: &'a Keys,
    pub reach: &'a Reaches,
}

impl Surroundings<'_> {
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
pub(super) struct Watch {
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
    flow: Flow,
    pub is_reading_cache: bool,
    pub cache_read: Option<Moment>,
}

impl Watch {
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
            flow: Flow::default(),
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
    pub fn tick(&mut self, now: Moment, around: Surroundings) -> Vec<Need> {
        let mut needs = Vec::new();
        let ready =
            self.delivery == Delivery::Accepted && !self.is_settled() && around.hearing.is_up();
        let Some(mut watch) = self.watch.take_if(|_| ready) else {
            return needs;
        };

        if watch.since.is_none() {
            watch.since = Some(now);
            watch.next_round = match self.load.purpose {
                _ if now.since(self.started) > OLD_JOB => now,
                Some(Purpose::Rollout(_)) => now + FIRST_PROBE_OF_WAVE,
                _ => now + FIRST_PROBE,
            };
        }
        let waited = now.since(watch.since.unwrap_or(now));
        watch
            .syndic_wait
            .take_if(|wait| waited >= *wait || now.since(self.started) > OLD_JOB);
        if waited >= watch.timeouts.interval {
            self.give_up_on_keyless(around);
        }
        if !watch.flow.is_pouring(self.awaited, now) {
            self.plan_probes(&mut watch, now, around, &mut needs);
            self.flag_silent(now);
        }
        if watch.flow.has_dried_up(watch.timeouts.interval, now) && around.fleet.loading() == 0 {
            self.name_causes(&mut watch, now, around, &mut needs);
        }
        self.watch = Some(watch);
        needs
    }

    /// Takes the master's answer to one of this job's probes.
    pub fn probe_published(
        &mut self,
        probe: &Probe,
        answer: Result<(), PublishError>,
        now: Moment,
    ) {
        if let Some(watch) = &mut self.watch {
            watch.probes_out = watch.probes_out.saturating_sub(1);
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
            return self.hear_of_state_runs(answer, now);
        }
        let is_find_job = probe.call.fun == FIND_JOB;
        if is_find_job && answer.value.is_truthy() && answer.retcode == 0 {
            return self.hear_about(FIND_JOB, answer, now);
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
        if let Some(watch) = &mut self.watch {
            (watch.cache_read, watch.is_reading_cache) = (Some(asked), false);
        }
    }

    pub(super) fn count_arrival(&mut self, now: Moment) {
        if let Some(watch) = &mut self.watch {
            watch.flow.arrival(now);
        }
    }

    pub(super) fn probe_soon(&mut self) {
        if let Some(watch) = &mut self.watch {
            (watch.since, watch.rounds) = (None, 0);
        }
    }

    pub(super) fn awaits_syndics(&self) -> bool {
        let is_sent = self.delivery == Delivery::Accepted;
        is_sent
            && self
                .watch
                .as_ref()
                .is_some_and(|watch| watch.syndic_wait.is_some())
    }

    fn give_up_on_keyless(&mut self, around: Surroundings) {
        self.update_awaited(|row| {
            if !around.can_probe(&row.id) {
                has_no_key(row);
            }
        });
    }

    fn plan_probes(
        &mut self,
        watch: &mut Watch,
        now: Moment,
        around: Surroundings,
        needs: &mut Vec<Need>,
    ) {
        if watch.probes_out > 0 {
            return;
        }
        let is_round = now >= watch.next_round;
        let ids = |wanted: &dyn Fn(&Evidence) -> bool| -> Vec<_> {
            let rows = self.rows.values().filter(|row| {
                row.is_awaited() && !row.evidence.cannot_probe && around.can_probe(&row.id)
            });
            rows.filter(|row| wanted(&row.evidence))
                .map(|row| row.id.clone())
                .collect()
        };
        let has_question = watch.question.is_some();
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
            watch.next_round = now + watch.round_length(self.awaited);
            watch.rounds += 1;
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
            (watch.question.clone().unwrap_or_default(), to_ask),
            (Call::new(FIND_JOB, [self.jid().as_str().into()]), to_find),
            // Not `state.running`: while that ran, the minion would refuse other state runs.
            (Call::new(IS_RUNNING, ["state.*".into()]), maybe_queued),
        ];
        for (call, minions) in probes {
            if !minions.is_empty() {
                watch.probes_out += 1;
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

//! When to probe a job's silent minions, and when their silence has lasted long enough to name.

use std::sync::Arc;
use std::time::Duration;

use super::evidence::{Evidence, IDLE_GRACE};
use super::{Cause, Delivery, Job, Row, Status, cause_of_mismatch};
use crate::engine::MinionId;
use crate::engine::event::Return;
use crate::engine::fleet::Fleet;
use crate::engine::flow::Flow;
use crate::engine::hearing::Hearing;
use crate::engine::master::{Keys, MasterInfo};
use crate::engine::publish::{Call, FIND_JOB, PublishError, Purpose};
use crate::engine::reach::{Reach, Reaches};
use crate::engine::time::Moment;

/// Early enough to see a short job running, late enough that a ping needs no probe.
const FIRST_PROBE: Duration = Duration::from_millis(800);
/// A wave's minions have just answered, and a probe for each short job doubles the master's work.
const FIRST_PROBE_OF_WAVE: Duration = Duration::from_millis(2500);
const SHORTEST_ROUND: Duration = Duration::from_secs(2);
const LONGEST_ROUND: Duration = Duration::from_secs(15);
/// Each probed minion costs the master work, so many of them make the rounds longer.
const ROUND_PER_MINION: Duration = Duration::from_millis(10);
const FLAG_SILENT: Duration = Duration::from_secs(1);
/// A minion needs this long to start a process and answer, however short the timeout.
const SHORTEST_ANSWER_WAIT: Duration = Duration::from_secs(2);
/// A minion that is heard but answers no probe gets this many more waits.
const WAITS_WHILE_HEARD: u32 = 6;
/// Past this age a job's return is no longer on its way, so one empty `find_job` is enough.
const OLD_JOB: Duration = Duration::from_secs(60);
/// Past this age today's `match.*` does not prove that the minion did not match then.
const MATCH_SHELF_LIFE: Duration = Duration::from_secs(600);

/// What a job needs to know of the rest of the world.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub master: &'a MasterInfo,
    pub hearing: &'a Hearing,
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
    question: Option<Call>,
    timeout: Duration,
    /// Set while syndics may still add to the forecast.
    syndic_wait: Option<Duration>,
    /// When the waiting began; unset until the master has taken the job.
    since: Option<Moment>,
    next_round: Moment,
    rounds: u32,
    probes_out: usize,
    flow: Flow,
    is_reading_cache: bool,
    cache_read: Option<Moment>,
}

impl Watch {
    pub fn new(question: Option<Call>, timeout: Duration, syndic_wait: Option<Duration>) -> Self {
        Self {
            announced: false,
            question,
            timeout,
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

    fn answer_wait(&self, master: &MasterInfo) -> Duration {
        let own = self
            .timeout
            .saturating_sub(FIRST_PROBE)
            .max(SHORTEST_ANSWER_WAIT);
        master.gather_job_timeout.unwrap_or(own) + master.syndic_wait.unwrap_or_default()
    }

    fn round_length(&self, minions: usize) -> Duration {
        let backed_off = SHORTEST_ROUND * (1 << self.rounds.min(4));
        let length = backed_off.min(self.timeout.clamp(SHORTEST_ROUND, LONGEST_ROUND));
        length.max(ROUND_PER_MINION * u32::try_from(minions).unwrap_or(u32::MAX))
    }
}

/// A cause that is ready to be named, once the checks that it waits for are in.
enum Due {
    Silence(Moment),
    Idleness(Moment),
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
        if waited >= watch.timeout {
            self.give_up_on_keyless(around);
        }
        if !watch.flow.is_pouring(self.awaited, now) {
            self.plan_probes(&mut watch, now, around, &mut needs);
            self.flag_silent(now);
        }
        if watch.flow.has_dried_up(watch.timeout, now) && around.fleet.loading() == 0 {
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
        for id in &probe.minions {
            self.update_minion(id, |row| match (&answer, probe.call.fun == FIND_JOB) {
                _ if !row.is_awaited() => {}
                (Ok(()), true) => row.evidence.probed(probe.sent, now),
                (Err(PublishError::NoMatch), true) => has_no_key(row),
                (
                    Err(refusal @ (PublishError::NotPermitted(_) | PublishError::Rejected(_))),
                    true,
                ) => {
                    row.conclude(Cause::NotAsked);
                    row.note = Some(format!("The probe was refused: {refusal}"));
                }
                _ => {}
            });
        }
    }

    /// Takes a minion's answer to one of this job's probes.
    pub fn probe_answered(&mut self, probe: &Probe, answer: &Return, now: Moment) {
        self.count_arrival(now);
        let is_find_job = probe.call.fun == FIND_JOB;
        if is_find_job && answer.value.is_truthy() && answer.retcode == 0 {
            return self.hear_about(FIND_JOB, answer, now);
        }
        let is_old = probe.sent.since(self.started) > OLD_JOB;
        self.update_minion(&answer.id, |row| match is_find_job {
            _ if row.has_returned() => {}
            true if answer.retcode != 0 => {
                row.conclude(Cause::NotAsked);
                row.note = Some("The minion answered saltutil.find_job with an error.".into());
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
        let mut send = |call: Call, minions: Vec<MinionId>| {
            if !minions.is_empty() {
                watch.probes_out += 1;
                needs.push(Need::Probe(Probe {
                    call,
                    minions,
                    sent: now,
                }));
            }
        };
        let awaited = || {
            self.rows
                .values()
                .filter(|row| row.is_awaited() && around.can_probe(&row.id))
        };
        let ids = |wanted: &dyn Fn(&Evidence) -> bool| -> Vec<_> {
            awaited()
                .filter(|row| wanted(&row.evidence))
                .map(|row| row.id.clone())
                .collect()
        };
        let to_ask = match &watch.question {
            Some(_) => ids(&|seen| wants_question(seen) && seen.match_asked.is_none()),
            None => Vec::new(),
        };
        if let Some(question) = watch.question.clone() {
            send(question, to_ask.clone());
        }
        if now >= watch.next_round {
            send(
                Call::new(FIND_JOB, [self.jid().as_str().into()]),
                ids(&|_| true),
            );
            watch.next_round = now + watch.round_length(self.awaited);
            watch.rounds += 1;
        }
        for id in &to_ask {
            self.update_minion(id, |row| row.evidence.match_asked = Some(now));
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

    fn name_causes(
        &mut self,
        watch: &mut Watch,
        now: Moment,
        around: Surroundings,
        needs: &mut Vec<Need>,
    ) {
        let (mut check_master, mut backfill) = (false, false);
        let mut named = Vec::new();
        for (position, row) in self
            .rows
            .values()
            .enumerate()
            .filter(|(_, row)| row.is_awaited())
        {
            match self.due(row, watch, around) {
                Some(Due::Silence(at) | Due::Idleness(at)) if at > now => {}
                Some(Due::Silence(at)) if !around.hearing.answered_since(at) => check_master = true,
                Some(Due::Idleness(at)) if watch.cache_read.is_none_or(|read| read < at) => {
                    backfill = true
                }
                Some(due) => named.push((position, due)),
                None => {}
            }
        }
        if check_master {
            needs.push(Need::CheckMaster);
        }
        if backfill && !std::mem::replace(&mut watch.is_reading_cache, true) {
            needs.push(Need::Backfill);
        }

        let any_denies = named
            .iter()
            .any(|(at, _)| self.rows[*at].evidence.denies_matching());
        let mismatch = any_denies
            .then(|| cause_of_mismatch(self.load.target.as_ref(), around.fleet, around.master));
        let is_recent = now.since(self.started) < MATCH_SHELF_LIFE;
        for (position, due) in named {
            self.update(position, |row| {
                let cause = match (due, &mismatch) {
                    (Due::Silence(_), _) => {
                        // The file of a denied key may be old, so it says little of one just heard.
                        let was_up = around.reach.of(&row.id) == Reach::Up;
                        row.evidence.key_denied |= !was_up && around.keys.denied.contains(&row.id);
                        row.evidence.last_heard = around.reach.last_heard(&row.id);
                        row.evidence.cause_of_silence()
                    }
                    (Due::Idleness(_), Some(mismatch)) if row.evidence.denies_matching() => {
                        match mismatch(&row.id) {
                            cause @ (Cause::UnexpandedNodegroup | Cause::CommaInGlob) => cause,
                            cause if is_recent => cause,
                            _ => Cause::NoLongerMatches,
                        }
                    }
                    (Due::Idleness(_), _) => row.evidence.cause_of_loss(),
                };
                row.conclude(cause);
                if cause.status() == Status::Lost
                    && watch.question.is_some()
                    && wants_question(&row.evidence)
                {
                    row.note = Some("It could not be asked whether it matches.".into());
                }
            });
        }
    }

    /// From when, as things stand, the row's cause may be named.
    fn due(&self, row: &Row, watch: &Watch, around: Surroundings) -> Option<Due> {
        let seen = &row.evidence;
        let wait = watch.answer_wait(around.master);
        let excused = around.hearing.excused_until();
        if let Some(probed) = seen.unanswered_since {
            let quiet_from = seen.answered.max(watch.since)?;
            let heard = around.reach.last_heard(&row.id).unwrap_or_default();
            let still_heard = (heard + watch.timeout).min(probed + wait * WAITS_WHILE_HEARD);
            let at = (probed + wait)
                .max(quiet_from + watch.timeout)
                .max(still_heard)
                .max(excused);
            return Some(Due::Silence(at));
        }
        let (idle, confirmed) = (seen.idle_since?, seen.idle_confirmed?);
        let at = match seen.match_asked {
            _ if seen.denies_matching() => return Some(Due::Idleness(confirmed.max(excused))),
            Some(asked) if wants_question(seen) => asked + wait,
            None if wants_question(seen) && watch.question.is_some() => return None,
            _ if confirmed < idle + IDLE_GRACE => confirmed,
            _ => idle + watch.timeout,
        };
        Some(Due::Idleness(at.max(confirmed).max(excused)))
    }
}

/// It had a key when the job went out, so it may have run it.
fn has_no_key(row: &mut Row) {
    row.conclude(Cause::NotAsked);
    row.note = Some("It has no accepted key: it is a resource, or its key was deleted.".into());
}

fn wants_question(seen: &Evidence) -> bool {
    seen.idle_since.is_some() && seen.seen_running.is_none() && seen.matches.is_none()
}

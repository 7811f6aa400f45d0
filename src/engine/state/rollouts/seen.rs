//! Rollouts that this process does not drive: read once, and then kept up from the bus.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use crate::engine::data::text::{self, counted};
use crate::engine::data::time::Moment;
use crate::engine::job::{Job, Row};
use crate::engine::protocol::event::{EventKind, Load};
use crate::engine::protocol::jid::Jid;
use crate::engine::rollout::{
    JobUpdate, JournalEntry, Mark, Note, Obstacle, Rollout, Snapshot, Step,
};
use crate::engine::state::{Changes, MasterState, Request};

const WAIT_FOR_RETURN: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Seen {
    pub rollout: Rollout,
    /// Who drives it, or did last.
    pub owner: String,
    pub standing: Standing,
    /// For each wave, the revision of its job up to which the rows have been read.
    waves: HashMap<Jid, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Its journal is locked.
    Driven,
    /// Its journal is not.
    Left,
    /// It is known from the job cache, which does not show whether anybody drives it.
    Shared(Option<Obstacle>),
}

/// These fields are a contract with scripts: add to them, never change them.
#[derive(Debug, Serialize)]
pub struct Summary {
    owner: String,
    /// Empty if its plan is unknown.
    settings: Vec<String>,
    /// How many minions it has not started, if that is known.
    pub left: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped_because: Option<String>,
    pub can_resume: bool,
    #[serde(skip)]
    advice: Option<String>,
}

impl Seen {
    pub fn new(rollout: Rollout, owner: String, standing: Standing) -> Self {
        Self {
            rollout,
            owner,
            standing,
            waves: HashMap::new(),
        }
    }

    /// Why those that wait will not start by themselves, if that is known.
    pub fn stopped_because(&self) -> Option<String> {
        let interrupted =
            || (self.standing == Standing::Left).then(|| "the rollout was interrupted".into());
        self.rollout.blocked_reason().or_else(interrupted)
    }

    pub fn summary(&self) -> Summary {
        let (rollout, plan) = (&self.rollout, self.rollout.plan());
        let has_plan = self.standing != Standing::Shared(Some(Obstacle::NoPlan));
        let left = rollout.count(Mark::Waiting);
        let is_unfinished = !rollout.is_aborted() && left + rollout.under_way().count() > 0;
        let flag = if rollout.is_past_budget() {
            " --accept-failures"
        } else {
            ""
        };
        let resume = format!("saltscope resume {}{flag}", plan.id);
        let can_resume = is_unfinished
            && !plan.erased
            && matches!(self.standing, Standing::Left | Standing::Shared(None));
        let advice = match self.standing {
            Standing::Shared(Some(obstacle)) if !has_plan => Some(obstacle.to_string()),
            Standing::Shared(Some(obstacle)) if is_unfinished => {
                Some(format!("it cannot be taken over, since {obstacle}"))
            }
            Standing::Driven if rollout.ended().is_none() => {
                Some("another saltscope is driving it".into())
            }
            _ if !can_resume => None,
            Standing::Left => Some(format!("go on with: {resume}")),
            _ if rollout.ended().is_some() => Some(format!("take over the rest with: {resume}")),
            _ => Some(format!(
                "if nobody drives it any more, take over the rest with: {resume}"
            )),
        };
        Summary {
            owner: self.owner.clone(),
            settings: if has_plan {
                plan.terms(rollout.window())
            } else {
                Vec::new()
            },
            left: (has_plan
                && !matches!(self.standing, Standing::Shared(Some(it)) if it.hides_waves()))
            .then_some(left),
            stopped_because: (left > 0).then(|| self.stopped_because()).flatten(),
            can_resume,
            advice,
        }
    }

    fn apply(&mut self, steps: impl IntoIterator<Item = Step>, at: Moment) {
        for step in steps {
            self.rollout.apply(&JournalEntry { at, step });
        }
    }

    /// Returns the parent's rows that the wave has changed.
    fn take_in(&mut self, wave: &Job, now: Moment) -> Vec<Row> {
        let (jid, plan) = (wave.jid(), self.rollout.plan().clone());
        if !plan.is_wave(&wave.load.call) {
            return Vec::new();
        }
        let read = self.waves.insert(jid.clone(), wave.revision()).unwrap_or(0);
        let mut rows = Vec::new();
        for (_, row) in wave.changed_since(read) {
            let id = row.id.clone();
            if self
                .rollout
                .member(&id)
                .is_none_or(|it| it.jid.as_ref() < Some(jid))
            {
                let start = Step::Start {
                    jid: jid.clone(),
                    minions: vec![id.clone()],
                };
                let mut steps = self.rollout.joins(std::slice::from_ref(&id));
                steps.extend(self.rollout.is_held().then_some(Step::LiftHold));
                steps.extend([Step::Proceed, Step::Retry { id: id.clone() }, start]);
                self.apply(steps, wave.started);
            }
            let update = JobUpdate::of(row, &plan.call);
            self.apply(
                update.and_then(|it| self.rollout.on_job_update(jid, &id, it, now)),
                now,
            );
            let member = self
                .rollout
                .member(&id)
                .filter(|it| it.jid.as_ref() == Some(jid));
            rows.extend(member.map(|member| self.rollout.row(member, Some(row))));
        }
        rows
    }
}

impl Summary {
    /// Whose it is, its settings and how many are left; then what can be done about those.
    pub fn lines(&self) -> Vec<String> {
        let mut first = format!("a rollout by {}", text::line(&self.owner));
        if !self.settings.is_empty() {
            first += &format!(": {}", self.settings.join(", "));
        }
        let left = self
            .left
            .filter(|it| *it > 0)
            .map(|it| format!("{} left", counted(it, "minion")));
        let rest: Vec<_> = [left, self.stopped_because.clone(), self.advice.clone()]
            .into_iter()
            .flatten()
            .collect();
        [first]
            .into_iter()
            .chain((!rest.is_empty()).then(|| rest.join("; ")))
            .collect()
    }
}

impl MasterState {
    /// Takes a rollout as read from its journal or the job cache. One that we drive is newer in memory.
    pub fn rollout_read(&mut self, parent: Job, seen: Seen, now: Moment) {
        let id = parent.jid().clone();
        let wants_probes = self.to_probe.remove(&id);
        self.jobs.end_lookup(&id);
        self.changes.jobs.insert(id.clone());
        let is_driven = self
            .rollouts
            .ours
            .get(&id)
            .is_some_and(|it| !it.is_taken_over());
        if self.jobs.get(&id).is_none() {
            self.keep(parent);
        } else if !is_driven {
            self.change_job(&id, |held| {
                held.load = parent.load.clone();
                for row in parent.rows() {
                    held.put(row.clone());
                }
            });
        }
        if is_driven {
            return;
        }
        for jid in if wants_probes {
            seen.rollout.running_waves()
        } else {
            Default::default()
        } {
            if self.jobs.get(&jid).is_none() {
                let load = seen
                    .rollout
                    .load(&jid, seen.rollout.wave(&jid), &seen.owner);
                self.keep(Job::from_load(load, now));
            }
            self.load_and_probe(&jid);
            self.jobs.pin(&id);
        }
        self.rollouts
            .seen
            .retain(|id, _| self.jobs.get(id).is_some());
        self.rollouts.seen.insert(id, seen);
        self.rollout_changed();
    }

    /// The waves of a rollout that we do not drive, on which some minion has yet to return.
    pub fn open_waves(&self, id: &Jid) -> Vec<&Job> {
        let waves = self
            .rollouts
            .seen
            .get(id)
            .map(|it| it.rollout.running_waves());
        waves
            .iter()
            .flatten()
            .filter_map(|jid| self.jobs.get(jid))
            .collect()
    }

    pub(super) fn follow_seen(&mut self, changes: &Changes, now: Moment) {
        for event in &changes.events {
            match &event.kind {
                EventKind::Published(load) if self.keeps_all_jobs => self.on_published(load, now),
                _ => {}
            }
        }
        while let Some((_, jid)) = self
            .rollouts
            .possible_waves
            .pop_front_if(|(due, _)| *due <= now)
        {
            if self
                .jobs
                .get(&jid)
                .is_some_and(|it| it.load.purpose.is_none())
            {
                self.requests.push(Request::ReadJob(jid));
            }
        }
        for wave in &changes.jobs {
            if self
                .jobs
                .get(wave)
                .is_some_and(|it| it.load.purpose.is_some())
            {
                self.rollouts.theirs.forget(wave);
            }
            let Some((wave, id)) = self
                .jobs
                .get(wave)
                .and_then(|it| Some((it, it.parent()?.clone())))
            else {
                continue;
            };
            if let Some(seen) = self.rollouts.seen.get_mut(&id) {
                let rows = seen.take_in(wave, now);
                self.put_rows(&id, rows);
            } else if self.keeps_all_jobs
                && self.jobs.get(&id).is_none()
                && self.jobs.start_lookup(&id)
            {
                self.requests.push(Request::ReadJob(id));
            }
        }
    }

    fn on_published(&mut self, load: &Load, now: Moment) {
        let may_own = |it: &Seen| {
            it.owner == load.user
                && it.rollout.ended().is_none()
                && it.rollout.plan().is_wave(&load.call)
        };
        if let Some(Note::State(snapshot)) = Note::of(load) {
            self.on_snapshot(&snapshot, &load.user, now);
        } else if self.rollouts.seen.values().any(may_own) {
            self.rollouts
                .possible_waves
                .push_back((now + WAIT_FOR_RETURN, load.jid.clone()));
        }
    }

    fn on_snapshot(&mut self, snapshot: &Snapshot, user: &str, now: Moment) {
        let id = &snapshot.plan.id;
        if let Some(seen) = self.rollouts.seen.get_mut(id) {
            seen.apply(snapshot.steps(&seen.rollout), now);
            if seen.standing == Standing::Left {
                seen.standing = Standing::Shared(None);
            }
            seen.owner = user.into();
            let (rollout, parent) = (&seen.rollout, self.jobs.get(id));
            let row_in = |jid: Option<&Jid>, id| self.jobs.get(jid?)?.row(id);
            let rows = rollout.members().values().map(|it| {
                rollout.row(
                    it,
                    row_in(it.jid.as_ref(), &it.id).or_else(|| parent?.row(&it.id)),
                )
            });
            let rows = rows.collect();
            self.put_rows(id, rows);
        } else if snapshot.is_at_start()
            && self.jobs.get(id).is_none()
            && let Some(mut rebuilt) = Rollout::rebuild(id, Some(snapshot), &[], now)
        {
            let (parent, _) = rebuilt.rollout.parent_job(user, Vec::new(), now);
            // Its waves will have any secrets.
            let obstacle = rebuilt
                .obstacle
                .filter(|it| *it != Obstacle::UnknownArguments);
            self.rollout_read(
                parent,
                Seen::new(rebuilt.rollout, user.into(), Standing::Shared(obstacle)),
                now,
            );
        }
    }

    fn put_rows(&mut self, parent: &Jid, rows: Vec<Row>) {
        self.rollout_changed();
        self.change_job(parent, |parent| {
            for row in rows {
                parent.put(row);
            }
        });
    }
}

//! Other people's `salt -b`, pieced together from the bus.
//!
//! From 3008 a batch has one jid and events of its own. Before that nothing links its waves, so we
//! infer it: lists of different minions, by one user, with one call, close together.

use std::collections::VecDeque;

use std::time::Duration;

use super::{JobUpdate, JournalEntry, LiveRollout, Outcome, Plan, Rollout, Stage, Step};
use crate::engine::MinionId;
use crate::engine::protocol::event::{Event, EventKind, Load, Return};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{FIND_JOB, PING, TargetKind};

use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::results::returns::why_failed;

/// After this long with nothing running, an equal job starts a new batch.
const MAX_IDLE: Duration = Duration::from_secs(120);
const KEPT: usize = 16;

#[derive(Clone, Debug)]
pub struct Batch {
    pub rollout: Rollout,
    pub user: String,
    pub is_inferred: bool,
    waves: Vec<Jid>,
    last_event: Moment,
}

/// The ping with which `salt -b` finds out who takes part.
#[derive(Debug)]
struct Ping {
    load: Load,
    answered: Vec<MinionId>,
    last_event: Moment,
}

#[derive(Debug, Default)]
pub struct Batches {
    /// Single waves too, in case a second follows.
    batches: VecDeque<Batch>,
    pings: VecDeque<Ping>,
}

impl Batches {
    /// Those with a minion at work.
    pub fn live(&self) -> impl Iterator<Item = LiveRollout> {
        let working = self.shown().filter(|batch| batch.rollout.working() > 0);
        working.map(|Batch { rollout, user, .. }| LiveRollout {
            id: rollout.plan().id.clone(),
            user: user.clone(),
            call: rollout.plan().call.clone(),
            minions: rollout.members().keys().cloned().collect(),
        })
    }

    pub fn shown(&self) -> impl Iterator<Item = &Batch> {
        self.batches.iter().filter(|batch| batch.is_shown())
    }

    /// The batch that has this job as a wave.
    pub fn with_wave(&self, jid: &Jid) -> Option<&Batch> {
        self.shown().find(|batch| batch.waves.contains(jid))
    }

    /// The job has turned out to be another saltscope's, and so no part of a `salt -b`.
    pub fn forget(&mut self, jid: &Jid) {
        self.pings.retain(|ping| ping.load.jid != *jid);
        self.batches.retain(|batch| !batch.waves.contains(jid));
    }

    /// Takes in an event that is not of one of our own jobs. True if a shown batch changed.
    pub fn observe(&mut self, event: &Event, now: Moment) -> bool {
        let changed = match &event.kind {
            EventKind::Published(load) => self.published(load, now),
            EventKind::Returned(ret) => self.returned(ret, now),
            EventKind::Progress {
                jid,
                id,
                done,
                total,
            } => {
                let Some(batch) = self.running(jid, id) else {
                    return false;
                };
                batch.rollout.note_progress(jid, id, *done, *total);
                Some(batch)
            }
            EventKind::Other => self.announced(event, now),
            _ => None,
        };
        changed.is_some_and(|batch| batch.is_shown())
    }

    fn announced(&mut self, event: &Event, now: Moment) -> Option<&mut Batch> {
        let (jid, what) = event.tag.strip_prefix("salt/batch/")?.split_once('/')?;
        let jid: Jid = jid.parse().ok()?;
        let state = event.data.get("state").unwrap_or(&event.data);
        if self.named(&jid).is_none() {
            let load = Load::read(jid.clone(), &event.data);
            let order = state.texts("all_minions").map(Into::into).collect();
            let mut batch = Batch::new(&load, &load, order, now);
            batch.is_inferred = false;
            keep(&mut self.batches, batch, Batch::is_shown);
        }
        let batch = self.named(&jid)?;
        if let Some(size) = state.get("batch_size").and_then(Value::as_i64) {
            batch.apply(
                Step::Window {
                    size: size.try_into().ok()?,
                },
                now,
            );
        }
        if matches!(what, "complete" | "halted") {
            batch.apply(Step::End, now);
        }
        Some(batch)
    }

    fn published(&mut self, load: &Load, now: Moment) -> Option<&mut Batch> {
        let is_list = load
            .target
            .as_ref()
            .is_some_and(|target| target.kind == TargetKind::List);
        let fun = load.call.fun.as_str();
        if fun == FIND_JOB || fun.starts_with("match.") {
            return None;
        }
        let continued =
            (self.batches.iter()).rposition(|batch| is_list && batch.is_continued_by(load, now));
        let batch = match continued {
            Some(place) => &mut self.batches[place],
            None => {
                let opened = is_list.then(|| self.open(load, now));
                if fun == PING {
                    let ping = Ping {
                        load: load.clone(),
                        answered: Vec::new(),
                        last_event: now,
                    };
                    keep(&mut self.pings, ping, |_| false);
                }
                keep(&mut self.batches, opened?, Batch::is_shown)
            }
        };
        batch.start(load, now);
        Some(batch)
    }

    /// A batch whose first wave is `wave`, with the minions that answered its ping if we saw that.
    fn open(&self, wave: &Load, now: Moment) -> Batch {
        let ping = self.pings.iter().rev().find(|ping| {
            ping.load.user == wave.user
                && now.since(ping.last_event) < MAX_IDLE
                && wave
                    .minions
                    .first()
                    .is_some_and(|id| ping.answered.contains(id))
        });
        match ping {
            Some(ping) => Batch::new(wave, &ping.load, ping.answered.clone(), now),
            None => Batch::new(wave, wave, Vec::new(), now),
        }
    }

    fn returned(&mut self, ret: &Return, now: Moment) -> Option<&mut Batch> {
        if ret.purpose.is_some() {
            self.forget(&ret.jid);
        }
        if let Some(ping) = self.pings.iter_mut().find(|ping| ping.load.jid == ret.jid) {
            ping.answered.push(ret.id.clone());
            ping.last_event = now;
        }
        let batch = self.running(&ret.jid, &ret.id)?;
        let update = match ret.retcode {
            0 => JobUpdate::Over(Outcome::Ok, String::new()),
            _ => JobUpdate::Over(Outcome::Failed, why_failed(ret)),
        };
        batch.apply(
            batch
                .rollout
                .on_job_update(&ret.jid, &ret.id, update, now)?,
            now,
        );
        Some(batch)
    }

    fn named(&mut self, id: &Jid) -> Option<&mut Batch> {
        self.batches
            .iter_mut()
            .find(|batch| batch.rollout.plan().id == *id)
    }

    fn running(&mut self, jid: &Jid, id: &str) -> Option<&mut Batch> {
        self.batches.iter_mut().find(|batch| {
            batch
                .rollout
                .member(id)
                .is_some_and(|member| member.jid.as_ref() == Some(jid))
        })
    }
}

impl Batch {
    fn new(wave: &Load, targeted: &Load, mut order: Vec<MinionId>, now: Moment) -> Self {
        order.sort_unstable();
        Self {
            rollout: Rollout::new(Plan::of_waves(wave, targeted, order)),
            user: wave.user.clone(),
            is_inferred: true,
            waves: Vec::new(),
            last_event: now,
        }
    }

    /// Whether it may be going on. Only 3008 says when a batch ends early.
    pub fn is_live(&self, now: Moment) -> bool {
        let rollout = &self.rollout;
        rollout.ended().is_none()
            && (rollout.working() > 0
                || !rollout.is_at_rest() && now.since(self.last_event) < MAX_IDLE)
    }

    fn is_shown(&self) -> bool {
        !self.is_inferred || self.waves.len() > 1
    }

    fn is_continued_by(&self, load: &Load, now: Moment) -> bool {
        let rollout = &self.rollout;
        let is_new = |id: &MinionId| match rollout.member(id) {
            Some(member) => member.stage == Stage::Waiting,
            None => rollout.plan().order.is_empty(),
        };
        load.jid == rollout.plan().id
            || self.is_inferred
                && (rollout.working() > 0 || now.since(self.last_event) < MAX_IDLE)
                && (&self.user, &rollout.plan().call) == (&load.user, &load.call)
                && load.minions.iter().all(is_new)
    }

    fn start(&mut self, wave: &Load, now: Moment) {
        for id in &wave.minions {
            self.rollout.enlist(id, None);
        }
        self.waves.push(wave.jid.clone());
        self.apply(
            Step::Start {
                jid: wave.jid.clone(),
                minions: wave.minions.clone(),
            },
            now,
        );
    }

    fn apply(&mut self, step: Step, at: Moment) {
        self.rollout.apply(&JournalEntry { at, step });
        self.last_event = at;
    }
}

/// Adds `item`. A full queue first loses its oldest entry, if possible an unimportant one.
fn keep<T>(queue: &mut VecDeque<T>, item: T, is_important: impl Fn(&T) -> bool) -> &mut T {
    if queue.len() >= KEPT {
        let mut older = queue.iter().take(KEPT / 2);
        queue.remove(older.position(|item| !is_important(item)).unwrap_or(0));
    }
    queue.push_back_mut(item)
}

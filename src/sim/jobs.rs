//! The life of a job on a simulated minion.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::description::{Cache, Fate, Key, Power};
use super::folders::LedgerEntry;
use super::master::{Master, Step};
use super::minion::{Job, Run};
use super::modules::{self, Context, Effect, Outcome};
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;

const RESTART: Duration = Duration::from_millis(500);

pub enum Turn {
    Boot,
    Receive(Arc<Job>),
    /// The state with this number has been run.
    Progress(Jid, usize),
    End(Jid),
    /// Hanging jobs end and late returns go.
    Finish,
}

impl Master {
    pub fn take_turn(&mut self, at: usize, turn: Turn) -> io::Result<()> {
        let minion = &mut self.minions[at];
        match (minion.traits.power, turn) {
            (_, Turn::Boot) => self.boot(at)?,
            (Power::Down, _) => {}
            (Power::Frozen, turn) => minion.backlog.push(turn),
            (Power::Up, Turn::Receive(job)) => self.begin(at, job)?,
            (Power::Up, Turn::Progress(jid, number)) => self.report_progress(at, &jid, number),
            (Power::Up, Turn::End(jid)) => self.end(at, &jid)?,
            (Power::Up, Turn::Finish) => self.finish(at)?,
        }
        Ok(())
    }

    pub fn stop_minion(&mut self, at: usize) -> io::Result<()> {
        let minion = &mut self.minions[at];
        minion.traits.power = Power::Down;
        minion.backlog.clear();
        minion.late.clear();
        minion.seen.clear();
        let jids: Vec<_> = minion.running.keys().cloned().collect();
        jids.iter().try_for_each(|jid| self.reap(at, jid).map(drop))
    }

    fn boot(&mut self, at: usize) -> io::Result<()> {
        self.stop_minion(at)?;
        let minion = &mut self.minions[at];
        minion.traits.power = Power::Up;
        minion.reload_grains();
        let (id, key) = (minion.id.clone(), minion.traits.key);
        let verdict = match key {
            Key::Accepted => "accept",
            Key::Pending => "pend",
            Key::Rejected => "reject",
            Key::Denied => "denied",
        };
        let attempt = [
            ("id", (*id).into()),
            ("act", verdict.into()),
            ("result", matches!(key, Key::Accepted | Key::Pending).into()),
            ("pub", "-----BEGIN PUBLIC KEY-----\nsimulated\n".into()),
        ];
        self.fire("salt/auth", Value::map(attempt));
        if key == Key::Accepted {
            self.refresh_cache(at)?;
            let tag = format!("salt/minion/{id}/start");
            self.fire_from(&id, &tag, format!("{id} has started").into());
        }
        Ok(())
    }

    fn refresh_cache(&mut self, at: usize) -> io::Result<()> {
        let minion = &mut self.minions[at];
        let fresh = Some((minion.grains.clone(), minion.traits.pillar.clone()));
        if minion.cached != fresh || minion.traits.cache != Cache::Present {
            (minion.cached, minion.traits.cache) = (fresh, Cache::Present);
            minion.indexed = false;
            self.folders.write_minion_data(minion, self.put)?;
        }
        let id = minion.id.clone();
        let data = Value::map([("Minion data cache refresh", (*id).into())]);
        self.fire(&format!("minion/refresh/{id}"), data);
        Ok(())
    }

    fn begin(&mut self, at: usize, job: Arc<Job>) -> io::Result<()> {
        let minion = &mut self.minions[at];
        let rule = minion.rule_for(&job);
        if rule.fate == Fate::Missed || !minion.remember(&job.load.jid) {
            return Ok(());
        }
        let (id, jid, call) = (minion.id.clone(), job.load.jid.clone(), &job.load.call);
        let mut outcome = match rule.returns {
            Some(canned) => Outcome::of(canned).after(minion.traits.pace.pick(&mut self.dice)),
            None => modules::execute(&mut Context {
                minion,
                call,
                states: &self.states,
                now: self.now,
                dice: &mut self.dice,
            }),
        };
        outcome.retcode = rule.retcode.unwrap_or(outcome.retcode);
        if let Some(takes) = rule.takes {
            outcome.takes = takes.pick(&mut self.dice);
        }
        self.folders.record(|| LedgerEntry::Began {
            jid: jid.clone(),
            id: id.clone(),
            fun: call.fun.clone(),
            probe: job.is_probe(),
        })?;

        let progress = outcome.progress.iter().filter(|_| self.state_events);
        for (number, share) in progress.copied().enumerate().collect::<Vec<_>>() {
            let turn = Turn::Progress(jid.clone(), number);
            self.schedule(outcome.takes.mul_f64(share), Step::Minion(at, turn));
        }
        if rule.fate != Fate::Hangs {
            self.schedule(outcome.takes, Step::Minion(at, Turn::End(jid.clone())));
        }
        let run = Run {
            job,
            pid: self.dice.i64(2_000..60_000),
            outcome,
            fate: rule.fate,
        };
        self.minions[at].running.insert(jid, run);
        Ok(())
    }

    fn report_progress(&mut self, at: usize, jid: &Jid, number: usize) {
        let minion = &self.minions[at];
        let run = minion.running.get(jid);
        let Some(states) = run.and_then(|run| run.outcome.value.as_map()) else {
            return;
        };
        let total = Value::Int(states.len() as i128);
        let data = Value::map([("ret", states[number].1.clone()), ("len", total)]);
        let id = minion.id.clone();
        self.fire_from(&id, &format!("salt/job/{jid}/prog/{id}/{number}"), data);
    }

    fn end(&mut self, at: usize, jid: &Jid) -> io::Result<()> {
        let minion = &mut self.minions[at];
        if let Some(run) = minion.running.get_mut(jid)
            && run.fate == Fate::Freezes
        {
            run.fate = Fate::Returns;
            minion.traits.power = Power::Frozen;
            minion.backlog.push(Turn::End(jid.clone()));
            return Ok(());
        }
        let Some(run) = self.reap(at, jid)? else {
            return Ok(());
        };
        match run.fate {
            Fate::Lost => {}
            Fate::Late => self.minions[at].late.push(run),
            Fate::Crashes => self.stop_minion(at)?,
            Fate::Restarts => self.restart(at, RESTART)?,
            _ => self.send_return(at, run)?,
        }
        Ok(())
    }

    fn finish(&mut self, at: usize) -> io::Result<()> {
        for run in std::mem::take(&mut self.minions[at].late) {
            self.send_return(at, run)?;
        }
        let running = self.minions[at].running.iter();
        let hanging = running.filter(|(_, run)| run.fate == Fate::Hangs);
        let jids: Vec<_> = hanging.map(|(jid, _)| jid.clone()).collect();
        jids.iter().try_for_each(|jid| self.end(at, jid))
    }

    fn send_return(&mut self, at: usize, run: Run) -> io::Result<()> {
        let Run { job, outcome, .. } = run;
        match &outcome.effect {
            Some(Effect::RefreshCache) => self.refresh_cache(at)?,
            Some(Effect::Kill(jid)) => drop(self.reap(at, jid)?),
            Some(Effect::Restart(takes)) => self.restart(at, *takes)?,
            None => {}
        }
        let twin = (run.fate == Fate::Twice).then(|| "another host has this id".into());
        for value in [Some(outcome.value), twin].into_iter().flatten() {
            let step = Step::Return {
                minion: at,
                job: job.clone(),
                value,
                retcode: outcome.retcode,
            };
            self.schedule(Duration::ZERO, step);
        }
        Ok(())
    }

    fn restart(&mut self, at: usize, takes: Duration) -> io::Result<()> {
        self.schedule(takes, Step::Minion(at, Turn::Boot));
        self.stop_minion(at)
    }

    /// Ends a job's process, and gives what it would have returned.
    fn reap(&mut self, at: usize, jid: &Jid) -> io::Result<Option<Run>> {
        let minion = &mut self.minions[at];
        let run = minion.running.remove(jid);
        if run.is_some() {
            let (jid, id) = (jid.clone(), minion.id.clone());
            self.folders.record(|| LedgerEntry::Ended { jid, id })?;
        }
        Ok(run)
    }
}

//! How a simulated minion runs a job.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::description::{Cache, Fate, Key, Power};
use super::master::{Master, Step};
use super::minion::{Job, RunningJob};
use super::modules::{self, Context, Effect, Outcome};
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;

const RESTART: Duration = Duration::from_millis(500);

pub enum MinionStep {
    Boot,
    Receive(Arc<Job>),
    /// The state with this number has been run.
    Progress(Jid, usize),
    End(Jid),
    /// Ends the hanging jobs, and sends the late returns.
    Finish,
}

impl Master {
    pub fn step_minion(&mut self, at: usize, step: MinionStep) -> io::Result<()> {
        let minion = &mut self.minions[at];
        match (minion.spec.power, step) {
            (_, MinionStep::Boot) => self.boot(at)?,
            (Power::Down, _) => {}
            (Power::Frozen, step) => minion.backlog.push(step),
            (Power::Up, MinionStep::Receive(job)) => self.begin(at, job)?,
            (Power::Up, MinionStep::Progress(jid, number)) => {
                self.report_progress(at, &jid, number)
            }
            (Power::Up, MinionStep::End(jid)) => self.end(at, &jid)?,
            (Power::Up, MinionStep::Finish) => self.finish(at)?,
        }
        Ok(())
    }

    pub fn stop_minion(&mut self, at: usize) -> io::Result<()> {
        let minion = &mut self.minions[at];
        minion.spec.power = Power::Down;
        minion.backlog.clear();
        minion.late.clear();
        minion.seen.clear();
        let jids: Vec<_> = minion.running.keys().cloned().collect();
        for jid in jids {
            self.reap(at, &jid)?;
        }
        Ok(())
    }

    fn boot(&mut self, at: usize) -> io::Result<()> {
        self.stop_minion(at)?;
        let minion = &mut self.minions[at];
        minion.spec.power = Power::Up;
        minion.reload_grains();
        let (id, key) = (minion.id.clone(), minion.spec.key);
        let act = match key {
            Key::Accepted => "accept",
            Key::Pending => "pend",
            Key::Rejected => "reject",
            Key::Denied => "denied",
            Key::Deleted => return Ok(()),
        };
        let attempt = [
            ("id", (*id).into()),
            ("act", act.into()),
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
        let fresh = Some((minion.grains.clone(), minion.spec.pillar.clone()));
        if minion.cached != fresh || minion.spec.cache != Cache::Present {
            (minion.cached, minion.spec.cache) = (fresh, Cache::Present);
            minion.indexed = false;
            self.folders.write_minion_data(minion)?;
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
        #[cfg(feature = "internals")]
        self.hooks.began(&job, &minion.id)?;
        let (jid, call) = (job.load.jid.clone(), &job.load.call);
        let mut outcome = match rule.returns {
            Some(fixed) => Outcome::of(fixed).after(minion.spec.pace.pick(&mut self.rng)),
            None => modules::execute(&mut Context {
                minion,
                call,
                states: &self.states,
                now: self.now,
                rng: &mut self.rng,
            }),
        };
        outcome.retcode = rule.retcode.unwrap_or(outcome.retcode);
        if let Some(takes) = rule.takes {
            outcome.takes = takes.pick(&mut self.rng);
        }
        let keywords = job.request.get("arg").and_then(|it| it.as_list()?.last());
        if self.state_events || keywords.is_some_and(|it| it.get("state_events").is_some()) {
            for (number, share) in outcome.progress.iter().enumerate() {
                let step = MinionStep::Progress(jid.clone(), number);
                self.schedule(outcome.takes.mul_f64(*share), Step::Minion(at, step));
            }
        }
        if rule.fate != Fate::Hangs {
            self.schedule(
                outcome.takes,
                Step::Minion(at, MinionStep::End(jid.clone())),
            );
        }
        let run = RunningJob {
            job,
            pid: self.rng.i64(2_000..60_000),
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
            minion.spec.power = Power::Frozen;
            minion.backlog.push(MinionStep::End(jid.clone()));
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
        for jid in jids {
            self.end(at, &jid)?;
        }
        Ok(())
    }

    fn send_return(&mut self, at: usize, run: RunningJob) -> io::Result<()> {
        let RunningJob { job, outcome, .. } = run;
        match &outcome.effect {
            Some(Effect::RefreshCache) => self.refresh_cache(at)?,
            Some(Effect::Kill(jid)) => drop(self.reap(at, jid)?),
            Some(Effect::Restart(takes)) => self.restart(at, *takes)?,
            None => {}
        }
        let duplicate = Outcome::of("another host has this id").with_retcode(outcome.retcode);
        self.schedule(Duration::ZERO, Step::Return(at, job.clone(), outcome));
        if run.fate == Fate::Twice {
            self.schedule(Duration::ZERO, Step::Return(at, job, duplicate));
        }
        Ok(())
    }

    fn restart(&mut self, at: usize, takes: Duration) -> io::Result<()> {
        self.schedule(takes, Step::Minion(at, MinionStep::Boot));
        self.stop_minion(at)
    }

    /// Ends a job's process, and returns the job with its unsent result.
    fn reap(&mut self, at: usize, jid: &Jid) -> io::Result<Option<RunningJob>> {
        let minion = &mut self.minions[at];
        let run = minion.running.remove(jid);
        #[cfg(feature = "internals")]
        if run.is_some() {
            self.hooks.ended(jid, &minion.id)?;
        }
        Ok(run)
    }
}

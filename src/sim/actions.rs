//! Performs an [`Act`].

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use super::description::Power;
use super::jobs::MinionStep;
use super::master::{Master, Step};
use super::minion::Job;
use super::script::{Act, Command, Mode};
#[cfg(feature = "internals")]
use super::test_hooks::Swallow;
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::keys::KeyState;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, PING, WireTarget};

/// How long `salt -b` waits for its ping, and between a return and the next wave.
const BATCH_PING: Duration = Duration::from_secs(2);
const BATCH_POLL: Duration = Duration::from_millis(900);

/// Another user's `salt -b`, as releases before 3008 run it.
pub struct Batch {
    command: Command,
    queue: VecDeque<MinionId>,
    free: usize,
    waves: Vec<Jid>,
}

impl Master {
    pub fn act(&mut self, act: Act) -> io::Result<()> {
        match act {
            Act::Stop(id) => self.stop_minion(self.find(&id)?)?,
            Act::Start(id) => self.step_minion(self.find(&id)?, MinionStep::Boot)?,
            Act::Freeze(id) => {
                let at = self.find(&id)?;
                self.minions[at].spec.power = Power::Frozen;
            }
            Act::Thaw(id) => self.thaw(self.find(&id)?),
            Act::Finish(id) => self.step_minion(self.find(&id)?, MinionStep::Finish)?,
            Act::AcceptKey(id) => self.accept_key(self.find(&id)?)?,
            Act::Publish(command) => drop(self.run_command(command)?),
            Act::Orchestrate { user, sls } => {
                drop(self.start_runner(&user, &Call::new("state.orchestrate", [sls.into()]))?)
            }
            Act::Event { tag, data } => self.fire(&tag, data),
            #[cfg(feature = "internals")]
            Act::Raw(bytes) => self.pending_frames.extend(bytes),
            #[cfg(feature = "internals")]
            Act::DropSubscribers => self.hooks.drops_subscribers = true,
            #[cfg(feature = "internals")]
            Act::SwallowPublish => self.hooks.swallows = Some(Swallow::Publish),
            #[cfg(feature = "internals")]
            Act::SwallowReply => self.hooks.swallows = Some(Swallow::Reply),
            Act::Master(mode) => self.change_mode(mode)?,
        }
        Ok(())
    }

    fn find(&self, id: &MinionId) -> io::Result<usize> {
        let at = self.minions.iter().position(|minion| minion.id == *id);
        at.ok_or_else(|| io::Error::other(format!("the simulated fleet has no minion {id}")))
    }

    fn thaw(&mut self, at: usize) {
        self.minions[at].spec.power = Power::Up;
        for step in std::mem::take(&mut self.minions[at].backlog) {
            self.schedule(Duration::ZERO, Step::Minion(at, step));
        }
    }

    fn accept_key(&mut self, at: usize) -> io::Result<()> {
        let from = self.minions[at]
            .spec
            .key
            .state()
            .ok_or(io::ErrorKind::NotFound)?;
        self.move_key(at, from, Some(KeyState::Accepted))
    }

    fn change_mode(&mut self, mode: Mode) -> io::Result<()> {
        if self.mode.is_down() && self.release.major < 3007 {
            self.client_key = self.folders.renew_client_key()?;
        }
        self.mode = mode;
        for step in std::mem::take(&mut self.waiting) {
            self.schedule(Duration::ZERO, step);
        }
        Ok(())
    }

    /// Returns its job, or the ping of its batch.
    pub fn run_command(&mut self, command: Command) -> io::Result<Job> {
        let Some(size) = command.batch else {
            let job = self.job_of(&command.user, &command.target(), command.call());
            return self.publish(job.clone()).map(|_| job);
        };
        let ping = self.job_of(&command.user, &command.target(), Call::new(PING, []));
        let targeted = self.matcher.match_target(&ping.load, &mut self.minions);
        let matching = targeted.matching.into_iter().map(|at| &self.minions[at]);
        let answering = matching.filter(|minion| minion.answers());
        let batch = Batch {
            command,
            queue: answering.map(|minion| minion.id.clone()).collect(),
            free: size,
            waves: Vec::new(),
        };
        self.batches.insert(ping.load.jid.clone(), batch);
        self.schedule(BATCH_PING, Step::Wave(ping.load.jid.clone()));
        self.publish(ping.clone()).map(|_| ping)
    }

    pub fn free_slot(&mut self, wave: &Jid) {
        let mut batches = self.batches.iter_mut();
        if let Some((ping, batch)) = batches.find(|(_, batch)| batch.waves.contains(wave)) {
            batch.free += 1;
            if batch.free == 1 {
                let step = Step::Wave(ping.clone());
                self.schedule(BATCH_POLL, step);
            }
        }
    }

    pub fn send_wave(&mut self, ping: &Jid) -> io::Result<()> {
        let Some(mut batch) = self.batches.swap_remove(ping) else {
            return Ok(());
        };
        let count = std::mem::take(&mut batch.free).min(batch.queue.len());
        let ids: Vec<_> = batch.queue.drain(..count).collect();
        if !ids.is_empty() {
            let Batch { command, .. } = &batch;
            let job = self.job_of(&command.user, &WireTarget::list(&ids), command.call());
            batch.waves.push(job.load.jid.clone());
            self.note_step_wave(ping, &job.load.jid);
            self.publish(job)?;
        }
        if !batch.queue.is_empty() {
            self.batches.insert(ping.clone(), batch);
        }
        Ok(())
    }

    fn job_of(&mut self, user: &str, target: &WireTarget, call: Call) -> Job {
        // Two commands at the same instant must not share a jid.
        let jid = Jid::at(self.now + Duration::from_micros(self.rng.u64(..1000)));
        let request = Value::map([
            ("cmd", "publish".into()),
            ("jid", jid.as_str().into()),
            ("tgt", target.value()),
            ("tgt_type", target.kind.name().into()),
            ("fun", call.fun.into()),
            ("arg", Value::List(call.args)),
            ("user", user.into()),
        ]);
        Job::new(jid, request)
    }
}

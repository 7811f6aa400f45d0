//! The simulated master: its timeline, the requests that it answers and the events that it fires.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::actions::Batch;
use super::description::{Description, Key, seconds};
use super::folders::Folders;
use super::jobs::MinionStep;
use super::minion::{Job, Minion};
use super::modules::Outcome;
use super::runners::{Orchestration, StepSpec};
use super::script::{Mode, ScriptEntry};
use super::states::StateTree;
use super::targets::Matcher;
#[cfg(feature = "internals")]
use super::test_hooks::{Swallow, TestHooks};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::{MasterInfo, Release};
use crate::engine::protocol::publish::Call;

/// The one release that puts a length before each frame.
const LENGTH_PREFIXED: Release = Release::new(3006, 29);
const HOUR: u64 = 3_600_000_000;

pub struct Master {
    pub release: Release,
    pub folders: Folders,
    pub client_key: String,
    pub minions: Vec<Minion>,
    pub matcher: Matcher,
    pub states: StateTree,
    pub state_events: bool,
    pub mode: Mode,
    pub now: Moment,
    pub rng: fastrand::Rng,
    /// Frames for the bus.
    pub pending_frames: Vec<u8>,
    #[cfg(feature = "internals")]
    pub hooks: TestHooks,
    pub batches: IndexMap<Jid, Batch>,
    pub orchestration_files: IndexMap<String, Vec<StepSpec>>,
    pub orchestrations: IndexMap<Jid, Orchestration>,
    /// What minions sent while the master was down or frozen.
    pub waiting: Vec<Step>,
    timeline: BTreeMap<(Moment, u64), Step>,
    scheduled: u64,
}

pub enum Step {
    ScriptEntry(ScriptEntry),
    Minion(usize, MinionStep),
    /// A return reaches the master.
    Return(usize, Arc<Job>, Outcome),
    /// Sends the next wave of the batch whose ping has this jid.
    Wave(Jid),
    Orchestrate(Jid),
}

impl Master {
    /// Writes the folders, and runs the script's past entries to fill the job cache.
    pub fn new(root: &Path, port: u16, fleet: Description, now: Moment) -> io::Result<Self> {
        let folders = Folders::create(root, port, &fleet)?;
        let new_minion = |(id, spec)| Minion::new(id, spec, fleet.release);
        let minions: Vec<_> = fleet.expand()?.into_iter().map(new_minion).collect();
        for minion in &minions {
            folders.write_key(&minion.id, minion.spec.key)?;
            folders.write_minion_data(minion)?;
            if let Some(days) = minion.spec.cached_days_ago {
                folders.backdate_minion_data(&minion.id, Duration::from_hours(24 * days))?;
            }
        }
        let nodegroups = fleet.config.get("nodegroups").cloned();
        let nodegroups = nodegroups.map(serde_json::from_value).transpose();
        let mut master = Self {
            release: fleet.release,
            client_key: folders.renew_client_key()?,
            #[cfg(feature = "internals")]
            hooks: TestHooks::new(&folders.config_dir(), &fleet)?,
            folders,
            minions,
            matcher: Matcher::new(MasterInfo {
                release: Some(fleet.release),
                nodegroups: Some(nodegroups.map_err(io::Error::other)?.unwrap_or_default()),
                ..MasterInfo::default()
            }),
            state_events: fleet.config.get("state_events") == Some(&true.into()),
            states: fleet.states,
            mode: Mode::WithoutBus,
            now: Moment(0),
            rng: fastrand::Rng::with_seed(4506),
            pending_frames: Vec::new(),
            batches: IndexMap::new(),
            orchestration_files: fleet.orchestrations,
            orchestrations: IndexMap::new(),
            waiting: Vec::new(),
            timeline: BTreeMap::new(),
            scheduled: 0,
        };
        for entry in fleet.script {
            // Past entries count back from the full hour, so that the next process has the same jids.
            let wait = if entry.at < 0.0 {
                Duration::from_micros(now.0 - now.0 % HOUR).saturating_sub(seconds(-entry.at))
            } else {
                Duration::from_micros(now.0) + seconds(entry.at)
            };
            master.schedule(wait, Step::ScriptEntry(entry));
        }
        master.advance(now)?;
        // Undo the past state runs, so that a new state run has something to change.
        for minion in &mut master.minions {
            minion.applied.clear();
        }
        master.folders.has_readers = true;
        Ok(master)
    }

    pub fn schedule(&mut self, wait: Duration, step: Step) {
        self.scheduled += 1;
        let place = (self.now + wait, self.scheduled);
        self.timeline.insert(place, step);
    }

    pub fn next_due(&self) -> Option<Moment> {
        self.timeline.first_key_value().map(|((due, _), _)| *due)
    }

    /// Performs every step that is due by `now`, each at its scheduled time.
    pub fn advance(&mut self, now: Moment) -> io::Result<()> {
        while let Some(next) = self.timeline.first_entry().filter(|it| it.key().0 <= now) {
            self.now = next.key().0;
            match next.remove() {
                Step::ScriptEntry(entry) => {
                    if let Some(every) = entry.every {
                        self.schedule(seconds(every.max(0.001)), Step::ScriptEntry(entry.clone()));
                    }
                    self.act(entry.act)?;
                }
                Step::Minion(minion, step) => self.step_minion(minion, step)?,
                step if !self.mode.is_responsive() => self.waiting.push(step),
                Step::Return(minion, job, outcome) => self.store_return(minion, &job, outcome)?,
                Step::Wave(batch) => self.send_wave(&batch)?,
                Step::Orchestrate(jid) => self.orchestrate(&jid)?,
            }
        }
        self.now = now;
        Ok(())
    }

    /// The reply to a request, if it gets one.
    pub fn answer(&mut self, request: &Value) -> io::Result<Option<Value>> {
        let Some(load) = request.get("load") else {
            return Ok(Some("bad load".into()));
        };
        Ok(Some(match load.text("cmd") {
            Some("ping") => load.clone(),
            _ if load.text("key") != Some(&self.client_key) => {
                refusal("AuthenticationError", "The key is not this master's.")
            }
            Some("publish") => return self.answer_publish(load.clone()),
            Some("wheel") if let Some(value) = self.wheel(load)? => Value::map([(
                "data",
                Value::map([("return", value), ("success", true.into())]),
            )]),
            Some("runner") => {
                let given = |name| load.get("kwarg").and_then(|it| it.get(name));
                let args = given("arg").and_then(Value::as_list).unwrap_or_default();
                let keywords = given("kwarg")
                    .and_then(Value::as_map)
                    .unwrap_or_default()
                    .iter();
                let call = Call::new(load.text("fun").unwrap_or_default(), args.to_vec());
                let call = keywords.fold(call, |call, (name, value)| {
                    call.with_keyword(&name.python_str(), value.clone())
                });
                self.start_runner(load.text("user").unwrap_or_default(), &call)?
            }
            _ => refusal("NotSimulated", "The simulated master has no such function."),
        }))
    }

    fn answer_publish(&mut self, mut request: Value) -> io::Result<Option<Value>> {
        request.remove("key");
        let jid = request.text("jid").and_then(|jid| jid.parse().ok());
        let job = Job::new(jid.unwrap_or_else(|| Jid::at(self.now)), request);
        #[cfg(feature = "internals")]
        match self.hooks.swallows.take_if(|_| !job.is_probe()) {
            Some(Swallow::Publish) => return self.hooks.published(&job).map(|()| None),
            Some(Swallow::Reply) => return self.publish(job).map(|_| None),
            None => {}
        }
        let reply = [("enc", "clear".into()), ("load", self.publish(job)?)];
        Ok(Some(Value::map(reply)))
    }

    /// Broadcasts a job, if any minion is expected to match. Returns the load of the reply.
    pub fn publish(&mut self, job: Job) -> io::Result<Value> {
        #[cfg(feature = "internals")]
        self.hooks.published(&job)?;
        let targeted = self.matcher.match_target(&job.load, &mut self.minions);
        let names = |ids: &[MinionId]| Value::list(ids.iter().map(|id| &**id));
        if targeted.expected.is_empty() {
            let error = ("error", "No minion is expected to match.".into());
            let nobody = ("minions", names(&[]));
            return Ok(Value::map([("jid", Value::Nil), nobody, error]));
        }
        let Load { jid, .. } = &job.load;
        let forecast = [
            ("jid", jid.as_str().into()),
            ("minions", names(&targeted.expected)),
            ("missing", names(&targeted.missing)),
        ];
        self.folders.write_load(jid, &job.request, &forecast[1].1)?;
        let about = job.fields(&["tgt_type", "tgt", "user", "fun", "arg"]);
        let tag = format!("salt/job/{jid}/new");
        self.fire(&tag, Value::map(about.chain(forecast.clone())));

        let job = Arc::new(job);
        for at in targeted.matching {
            let minion = &self.minions[at];
            if minion.spec.key == Key::Accepted && !minion.is_down() {
                let latency = minion.spec.latency.pick(&mut self.rng);
                self.schedule(latency, Step::Minion(at, MinionStep::Receive(job.clone())));
            }
        }
        Ok(Value::map(forecast))
    }

    fn store_return(&mut self, at: usize, job: &Job, outcome: Outcome) -> io::Result<()> {
        let Outcome { value, retcode, .. } = outcome;
        let (id, Load { jid, call, .. }) = (self.minions[at].id.clone(), &job.load);
        self.note_step_return(jid, &id, &value, retcode == 0);
        let result = [
            ("return", value),
            ("retcode", retcode.into()),
            ("success", (retcode == 0).into()),
        ];
        let cached = Value::map(result.clone());
        let is_state_run = call.fun.starts_with("state.") && !call.has_several();
        let out = is_state_run.then(|| Value::from("highstate"));
        self.folders.write_return(jid, &id, &cached, out.as_ref())?;
        let about = [
            ("cmd", "_return".into()),
            ("id", (*id).into()),
            ("jid", jid.as_str().into()),
            ("fun_args", Value::List(call.args.clone())),
        ];
        let metadata = job.option("metadata").map(|it| ("metadata", it.clone()));
        let data = about.into_iter().chain(job.fields(&["fun", "user"]));
        let data = Value::map(
            data.chain(result)
                .chain(metadata)
                .chain(out.map(|it| ("out", it))),
        );
        self.fire(&format!("salt/job/{jid}/ret/{id}"), data);
        self.free_slot(jid);
        Ok(())
    }

    /// Fires an event that a minion sent to the master.
    pub fn fire_from(&mut self, id: &str, tag: &str, data: Value) {
        let fields = [
            ("cmd", "_minion_event".into()),
            ("id", id.into()),
            ("tag", tag.into()),
            ("data", data),
        ];
        self.fire(tag, Value::map(fields));
    }

    pub fn fire(&mut self, tag: &str, mut data: Value) {
        if self.mode != Mode::Up {
            return;
        }
        if let Value::Map(entries) = &mut data {
            let stamp = self.now.timestamp().strftime("%Y-%m-%dT%H:%M:%S%.6f");
            entries.push(("_stamp".into(), stamp.to_string().into()));
        }
        let body = [tag.as_bytes(), b"\n\n", &data.to_msgpack()].concat();
        let frame = Value::map([("head", Value::map([])), ("body", Value::Bin(body))]).to_msgpack();
        if self.release == LENGTH_PREFIXED {
            let length = u32::try_from(frame.len()).unwrap_or(u32::MAX);
            self.pending_frames.extend(length.to_be_bytes());
        }
        self.pending_frames.extend(frame);
    }
}

fn refusal(name: &str, message: &str) -> Value {
    let error = Value::map([("name", name.into()), ("message", message.into())]);
    Value::map([("error", error)])
}

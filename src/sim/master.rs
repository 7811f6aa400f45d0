//! The simulated master: its timeline, the requests that it answers and the events that it fires.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::acts::Batch;
use super::description::{Description, Key, seconds};
use super::folders::{self, Folders, LedgerEntry, Put};
use super::jobs::Turn;
use super::minion::{Job, Minion};
use super::script::{Cue, Mode};
use super::states::StateTree;
use super::targets::{Audience, Matcher};
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::{MasterInfo, Release};

/// The one release that puts a length before each frame.
const LENGTH_PREFIXED: Release = Release::new(3006, 29);
const HOUR: u64 = 3_600_000_000;

pub struct Master {
    pub release: Release,
    pub folders: Folders,
    pub put: Put,
    pub client_key: String,
    pub minions: Vec<Minion>,
    pub matcher: Matcher,
    pub states: StateTree,
    pub state_events: bool,
    pub mode: Mode,
    pub now: Moment,
    pub dice: fastrand::Rng,
    /// Frames for the bus.
    pub outbox: Vec<u8>,
    pub drops_subscribers: bool,
    pub swallows: Option<Swallow>,
    pub batches: IndexMap<Jid, Batch>,
    /// What minions sent while the master was not working.
    pub waiting: Vec<Step>,
    timeline: BTreeMap<(Moment, u64), Step>,
    scheduled: u64,
}

pub enum Step {
    Cue(Cue),
    Minion(usize, Turn),
    /// A return reaches the master.
    Return {
        minion: usize,
        job: Arc<Job>,
        value: Value,
        retcode: i64,
    },
    /// The batch that began with this ping fills its free slots.
    Wave(Jid),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Swallow {
    Publish,
    Reply,
}

impl Master {
    /// Writes the folders, and plays the script's past into the job cache.
    pub fn new(root: &Path, port: u16, fleet: Description, now: Moment) -> io::Result<Self> {
        let folders = Folders::create(root, port, &fleet)?;
        let new_minion = |(id, traits)| Minion::new(id, traits, fleet.release);
        let minions: Vec<_> = fleet.expand()?.into_iter().map(new_minion).collect();
        for minion in &minions {
            folders.write_key(&minion.id, minion.traits.key)?;
            folders.write_minion_data(minion, folders::create)?;
        }
        let nodegroups = fleet.config.get("nodegroups").cloned();
        let nodegroups = nodegroups.map(serde_json::from_value).transpose();
        let mut master = Self {
            release: fleet.release,
            client_key: folders.renew_client_key()?,
            folders,
            put: folders::create,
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
            dice: fastrand::Rng::with_seed(4506),
            outbox: Vec::new(),
            drops_subscribers: false,
            swallows: None,
            batches: IndexMap::new(),
            waiting: Vec::new(),
            timeline: BTreeMap::new(),
            scheduled: 0,
        };
        for cue in fleet.script {
            // The past counts back from the hour, so that the next process has the same jids.
            let wait = if cue.at < 0.0 {
                Duration::from_micros(now.0 - now.0 % HOUR).saturating_sub(seconds(-cue.at))
            } else {
                Duration::from_micros(now.0) + seconds(cue.at)
            };
            master.schedule(wait, Step::Cue(cue));
        }
        master.advance(now)?;
        // The past left its work undone, so that a state run of today has something to change.
        master.minions.iter_mut().for_each(|it| it.applied.clear());
        master.put = folders::replace;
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

    /// Takes every step that is due by `now`, each at its own time.
    pub fn advance(&mut self, now: Moment) -> io::Result<()> {
        while let Some(next) = self.timeline.first_entry().filter(|it| it.key().0 <= now) {
            self.now = next.key().0;
            match next.remove() {
                Step::Cue(cue) => {
                    if let Some(every) = cue.every {
                        self.schedule(seconds(every.max(0.001)), Step::Cue(cue.clone()));
                    }
                    self.act(cue.act)?;
                }
                Step::Minion(minion, turn) => self.take_turn(minion, turn)?,
                step if !self.mode.works() => self.waiting.push(step),
                Step::Return {
                    minion,
                    job,
                    value,
                    retcode,
                } => self.take_return(minion, &job, value, retcode)?,
                Step::Wave(batch) => self.send_wave(&batch)?,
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
            _ => refusal("NotSimulated", "The simulated master has no runners."),
        }))
    }

    fn answer_publish(&mut self, mut request: Value) -> io::Result<Option<Value>> {
        request.remove("key");
        let jid = request.text("jid").and_then(|jid| jid.parse().ok());
        let job = Job::new(jid.unwrap_or_else(|| Jid::at(self.now)), request);
        let swallowed = self.swallows.take_if(|_| !job.is_probe());
        if swallowed == Some(Swallow::Publish) {
            return self.record_publish(&job).map(|()| None);
        }
        let reply = Value::map([("enc", "clear".into()), ("load", self.publish(job)?)]);
        Ok(swallowed.is_none().then_some(reply))
    }

    /// Broadcasts a job, if any minion is expected to match. Gives the load of the reply.
    pub fn publish(&mut self, job: Job) -> io::Result<Value> {
        self.record_publish(&job)?;
        let Audience {
            expected,
            missing,
            matching,
        } = self.matcher.audience(&job.load, &mut self.minions);
        let names = |ids: &[MinionId]| Value::list(ids.iter().map(|id| &**id));
        if expected.is_empty() {
            let error = ("error", "No minion is expected to match.".into());
            let nobody = ("minions", names(&[]));
            return Ok(Value::map([("jid", Value::Nil), nobody, error]));
        }
        let Load { jid, .. } = &job.load;
        let forecast = [
            ("jid", jid.as_str().into()),
            ("minions", names(&expected)),
            ("missing", names(&missing)),
        ];
        self.folders.write_load(jid, &job.request, &forecast[1].1)?;
        let about = job.fields(&["tgt_type", "tgt", "user", "fun", "arg"]);
        let tag = format!("salt/job/{jid}/new");
        self.fire(&tag, Value::map(about.chain(forecast.clone())));

        let job = Arc::new(job);
        for at in matching {
            let minion = &self.minions[at];
            if minion.traits.key == Key::Accepted && !minion.is_down() {
                let latency = minion.traits.latency.pick(&mut self.dice);
                self.schedule(latency, Step::Minion(at, Turn::Receive(job.clone())));
            }
        }
        Ok(Value::map(forecast))
    }

    fn record_publish(&mut self, job: &Job) -> io::Result<()> {
        self.folders.record(|| LedgerEntry::Published {
            jid: job.load.jid.clone(),
            fun: job.load.call.fun.clone(),
            target: job.load.target.clone(),
            probe: job.is_probe(),
        })
    }

    fn take_return(&mut self, at: usize, job: &Job, value: Value, retcode: i64) -> io::Result<()> {
        let (id, Load { jid, call, .. }) = (self.minions[at].id.clone(), &job.load);
        let result = [
            ("return", value),
            ("retcode", retcode.into()),
            ("success", (retcode == 0).into()),
        ];
        let cached = Value::map(result.clone());
        self.folders.write_return(jid, &id, &cached, self.put)?;
        let about = [
            ("cmd", "_return".into()),
            ("id", (*id).into()),
            ("jid", jid.as_str().into()),
            ("fun_args", Value::List(call.args.clone())),
        ];
        let metadata = job.option("metadata").map(|it| ("metadata", it.clone()));
        let data = about.into_iter().chain(job.fields(&["fun", "user"]));
        let data = Value::map(data.chain(result).chain(metadata));
        self.fire(&format!("salt/job/{jid}/ret/{id}"), data);
        self.free_slot(jid);
        Ok(())
    }

    /// Fires what a minion sends to the master.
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
            self.outbox.extend(length.to_be_bytes());
        }
        self.outbox.extend(frame);
    }
}

fn refusal(name: &str, message: &str) -> Value {
    let error = Value::map([("name", name.into()), ("message", message.into())]);
    Value::map([("error", error)])
}

//! What a simulated minion holds, and the jobs that it is sent.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

use super::description::{Cache, Fate, Key, Power, Rule, Traits, fits};
use super::jobs::Turn;
use super::modules::Outcome;
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Release;
use crate::engine::protocol::publish::{FIND_JOB, Purpose};

/// Salt's `minion_jid_queue_hwm`.
const REMEMBERED_JIDS: usize = 100;

pub struct Minion {
    pub id: MinionId,
    pub traits: Traits,
    pub release: Release,
    /// In memory, from all their sources.
    pub grains: Value,
    /// The master's copy of its grains and pillar.
    pub cached: Option<(Value, Value)>,
    /// Whether the matcher has its present data.
    pub indexed: bool,
    pub running: BTreeMap<Jid, Run>,
    /// Jobs that ended, and whose returns are yet to be sent.
    pub late: Vec<Run>,
    /// What came while it was frozen.
    pub backlog: Vec<Turn>,
    /// The ids of the states whose changes have been made.
    pub applied: HashSet<String>,
    pub seen: VecDeque<Jid>,
}

pub struct Run {
    pub job: Arc<Job>,
    pub pid: i64,
    pub outcome: Outcome,
    pub fate: Fate,
}

pub struct Job {
    pub load: Load,
    /// As the client sent it.
    pub request: Value,
}

impl Minion {
    pub fn new(id: MinionId, mut traits: Traits, masters_release: Release) -> Self {
        let version = traits.grains.text("saltversion");
        let release = version.and_then(|text| text.parse().ok());
        let release = release.unwrap_or(masters_release);
        let numbers = [release.major, release.minor].map(i64::from);
        let own = Value::map([
            ("id", (*id).into()),
            ("saltversion", release.to_string().into()),
            ("saltversioninfo", Value::list(numbers)),
        ]);
        traits.grains = merged(&[&own, &traits.grains]);
        traits.pillar = merged(&[&traits.pillar]);

        let grains = grains_of(&traits);
        let has_signed_in = matches!(traits.key, Key::Accepted | Key::Denied);
        let cached = (has_signed_in && traits.cache != Cache::Missing).then(|| {
            (
                merged(&[&grains, &traits.cached_grains]),
                merged(&[&traits.pillar, &traits.cached_pillar]),
            )
        });
        Self {
            id,
            traits,
            release,
            grains,
            cached,
            indexed: false,
            running: BTreeMap::new(),
            late: Vec::new(),
            backlog: Vec::new(),
            applied: HashSet::new(),
            seen: VecDeque::new(),
        }
    }

    pub fn is_down(&self) -> bool {
        self.traits.power == Power::Down
    }

    pub fn answers(&self) -> bool {
        self.traits.power == Power::Up && self.traits.key == Key::Accepted
    }

    pub fn grains_file(&self) -> Value {
        merged(&[&self.traits.file_grains, &self.traits.unloaded_grains])
    }

    pub fn reload_grains(&mut self) {
        self.traits.file_grains = self.grains_file();
        self.traits.unloaded_grains = Value::Nil;
        let grains = grains_of(&self.traits);
        self.indexed &= grains == self.grains;
        self.grains = grains;
    }

    /// Whether `jid` is new to it. It runs no job twice while it remembers.
    pub fn remember(&mut self, jid: &Jid) -> bool {
        let new = !self.seen.contains(jid);
        if new {
            self.seen.push_front(jid.clone());
            self.seen.truncate(REMEMBERED_JIDS);
        }
        new
    }

    pub fn rule_for(&mut self, job: &Job) -> Rule {
        let call = &job.load.call;
        let first = call.positional().next().map(Value::python_str);
        let first = first.unwrap_or_default();
        let applies = |rule: &&mut Rule| {
            let fun = rule.fun.as_ref();
            rule.times != Some(0)
                && fun.map_or_else(|| !job.is_probe(), |fun| fits(fun, &call.fun))
                && rule.arg.as_ref().is_none_or(|arg| fits(arg, &first))
        };
        let Some(rule) = self.traits.rules.iter_mut().find(applies) else {
            return Rule::default();
        };
        rule.times = rule.times.map(|times| times - 1);
        rule.clone()
    }
}

fn grains_of(traits: &Traits) -> Value {
    merged(&[&traits.grains, &traits.file_grains, &traits.config_grains])
}

/// The entries of all these maps. A later one replaces a key whole.
pub fn merged(maps: &[&Value]) -> Value {
    let mut all: Vec<(Value, Value)> = Vec::new();
    for (key, value) in maps.iter().filter_map(|map| map.as_map()).flatten() {
        match all.iter_mut().find(|(known, _)| known == key) {
            Some(entry) => entry.1 = value.clone(),
            None => all.push((key.clone(), value.clone())),
        }
    }
    Value::Map(all)
}

impl Job {
    pub fn new(jid: Jid, request: Value) -> Self {
        let load = Load::read(jid, &request);
        Self { load, request }
    }

    pub fn is_probe(&self) -> bool {
        self.load.purpose == Some(Purpose::Probe) || self.load.call.fun == FIND_JOB
    }

    pub fn option(&self, name: &str) -> Option<&Value> {
        self.request.get("kwargs")?.get(name)
    }

    /// Those of `names` that the request has.
    pub fn fields(
        &self,
        names: &'static [&'static str],
    ) -> impl Iterator<Item = (&'static str, Value)> {
        let field = |name: &&'static str| Some((*name, self.request.get(name)?.clone()));
        names.iter().filter_map(field)
    }
}

impl Run {
    /// As `saltutil.find_job` tells of it.
    pub fn describe(&self) -> Value {
        let own = [
            ("pid", self.pid.into()),
            ("jid", self.job.load.jid.as_str().into()),
        ];
        let asked = self.job.fields(&["fun", "arg", "tgt", "tgt_type", "user"]);
        Value::map(own.into_iter().chain(asked))
    }
}

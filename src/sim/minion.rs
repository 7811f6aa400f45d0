//! The state of a simulated minion and of its jobs.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

use super::description::{Cache, Fate, Key, MinionSpec, Power, Rule, glob_matches};
use super::jobs::MinionStep;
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
    pub spec: MinionSpec,
    pub release: Release,
    /// The grains in the minion's memory, merged from all sources.
    pub grains: Value,
    /// The master's copy of its grains and pillar.
    pub cached: Option<(Value, Value)>,
    /// Whether the matcher's index has this minion's current data.
    pub indexed: bool,
    pub running: BTreeMap<Jid, RunningJob>,
    /// Jobs that have ended but whose returns have not been sent.
    pub late: Vec<RunningJob>,
    /// The steps that arrived while the minion was frozen.
    pub backlog: Vec<MinionStep>,
    /// The ids of the states whose changes have been made.
    pub applied: HashSet<String>,
    pub seen: VecDeque<Jid>,
}

pub struct RunningJob {
    pub job: Arc<Job>,
    pub pid: i64,
    pub outcome: Outcome,
    pub fate: Fate,
}

#[derive(Clone)]
pub struct Job {
    pub load: Load,
    /// The publish request, as the client sent it.
    pub request: Value,
}

impl Minion {
    pub fn new(id: MinionId, mut spec: MinionSpec, masters_release: Release) -> Self {
        let version = spec.grains.text("saltversion");
        let release = version.and_then(|text| text.parse().ok());
        let release = release.unwrap_or(masters_release);
        let numbers = [release.major, release.minor].map(i64::from);
        let own = Value::map([
            ("id", (*id).into()),
            ("saltversion", release.to_string().into()),
            ("saltversioninfo", Value::list(numbers)),
        ]);
        spec.grains = merged(&[&own, &spec.grains]);
        spec.pillar = merged(&[&spec.pillar]);

        let grains = grains_of(&spec);
        let has_signed_in = matches!(spec.key, Key::Accepted | Key::Denied);
        let cached = (has_signed_in && spec.cache != Cache::Missing).then(|| {
            let pillar = merged(&[&spec.pillar, &spec.cached_pillar]);
            (merged(&[&grains, &spec.cached_grains]), pillar)
        });
        Self {
            id,
            spec,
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
        self.spec.power == Power::Down
    }

    pub fn answers(&self) -> bool {
        self.spec.power == Power::Up && self.spec.key == Key::Accepted
    }

    pub fn grains_file(&self) -> Value {
        merged(&[&self.spec.file_grains, &self.spec.unloaded_grains])
    }

    pub fn reload_grains(&mut self) {
        self.spec.file_grains = self.grains_file();
        self.spec.unloaded_grains = Value::Nil;
        let grains = grains_of(&self.spec);
        self.indexed &= grains == self.grains;
        self.grains = grains;
    }

    /// Records `jid`, and returns whether it is new. A minion ignores a jid that it has seen.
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
                && fun.map_or_else(|| !job.is_probe(), |fun| glob_matches(fun, &call.fun))
                && rule
                    .arg
                    .as_ref()
                    .is_none_or(|arg| glob_matches(arg, &first))
        };
        let Some(rule) = self.spec.rules.iter_mut().find(applies) else {
            return Rule::default();
        };
        rule.times = rule.times.map(|times| times - 1);
        rule.clone()
    }
}

fn grains_of(spec: &MinionSpec) -> Value {
    merged(&[&spec.grains, &spec.file_grains, &spec.config_grains])
}

/// Merges maps at the top level only. A later value replaces an earlier one.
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

    /// The fields in `names` that the request has.
    pub fn fields<'a>(&self, names: &'a [&str]) -> impl Iterator<Item = (&'a str, Value)> {
        let field = |name: &&'a str| Some((*name, self.request.get(name)?.clone()));
        names.iter().filter_map(field)
    }
}

impl RunningJob {
    /// The job as `saltutil.find_job` reports it.
    pub fn describe(&self) -> Value {
        let own = [
            ("pid", self.pid.into()),
            ("jid", self.job.load.jid.as_str().into()),
        ];
        let asked = self.job.fields(&["fun", "arg", "tgt", "tgt_type", "user"]);
        Value::map(own.into_iter().chain(asked))
    }
}

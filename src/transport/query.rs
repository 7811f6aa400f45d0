//! The runner and wheel functions that saltscope calls, and their answers. Each one only reads,
//! and there is no way to call another.

use std::collections::HashMap;
use std::time::Duration;

use super::api::json;
use super::files::returned;
use super::{Error, JobList, wire};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::data::yaml;
use crate::engine::protocol::event::{CachedJob, Load, Origin};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Keys;

/// A runner that is given wrong arguments may never answer.
pub const DEADLINE: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug)]
pub enum Query<'a> {
    Keys,
    Release,
    Setting(&'static str),
    /// The keys in one bank of the master's cache.
    Bank(&'static str),
    Grains(&'a [MinionId]),
    Pillar(&'a [MinionId]),
    Job(&'a Jid),
    Jobs,
}

impl Query<'_> {
    pub fn client(self) -> &'static str {
        match self {
            Self::Keys => "wheel",
            _ => "runner",
        }
    }

    pub fn fun(self) -> &'static str {
        match self {
            Self::Keys => "key.list_all",
            Self::Release => "salt.cmd",
            Self::Setting(_) => "config.get",
            Self::Bank(_) => "cache.list",
            Self::Grains(_) => "cache.grains",
            Self::Pillar(_) => "cache.pillar",
            Self::Job(_) => "jobs.list_job",
            Self::Jobs => "jobs.list_jobs",
        }
    }

    /// `arg` and `kwarg`. Parameters named `key` or `fun` would be taken for the request's own.
    pub fn arguments(self) -> [(&'static str, Value); 2] {
        let (positional, named) = match self {
            Self::Keys | Self::Jobs => (None, vec![]),
            Self::Release => (Some("test.version"), vec![]),
            Self::Setting(name) | Self::Bank(name) => (Some(name), vec![]),
            Self::Grains(ids) | Self::Pillar(ids) => {
                let ids = Value::list(ids.iter().map(|id| &**id));
                (None, vec![("tgt", ids), ("tgt_type", "list".into())])
            }
            Self::Job(jid) => (None, vec![("jid", jid.as_str().into())]),
        };
        [
            ("arg", Value::list(positional)),
            ("kwarg", Value::map(named)),
        ]
    }

    pub fn not_granted(self, user: &str) -> Error {
        let (client, fun) = (self.client(), self.fun());
        Error::not_permitted(format!(
            "{user} may not call the {client} function {fun}. Ask for `'@{client}': [{fun}]` in the master's `external_auth`"
        ))
    }

    /// Takes the function's value out of the data of its `ret` event.
    pub fn answer(self, mut data: Value) -> Result<Value, Error> {
        let value = data.remove("return").unwrap_or_default();
        let failed = data.get("success") == Some(&Value::Bool(false));
        match value.as_str() {
            Some(_) if value.is_trimmed() => {
                Err(self.failed("Salt trimmed its answer (max_event_size)"))
            }
            Some(text) if failed || text.starts_with("Exception occurred") => {
                Err(self.failed(&wire::excerpt(&value)))
            }
            _ => Ok(value),
        }
    }

    pub fn failed(self, cause: &str) -> Error {
        Error::unreachable(format!(
            "the master's {} failed: {cause}. See the master's log",
            self.fun()
        ))
    }
}

pub fn keys(answer: &Value) -> Keys {
    let ids = |folder| answer.texts(folder).map(Into::into).collect();
    Keys {
        accepted: ids("minions"),
        pending: ids("minions_pre"),
        rejected: ids("minions_rejected"),
        denied: ids("minions_denied"),
        ..Keys::default()
    }
}

pub fn job(jid: &Jid, mut answer: Value) -> Option<CachedJob> {
    let results: Vec<_> = entries(answer.remove("Result").unwrap_or_default()).collect();
    let mut load = load(jid.clone(), answer)?;
    // Database caches keep each return whole, with the call that it answers.
    let mut whole = results.iter().map(|(_, stored)| stored);
    if let Some(stored) = whole.find(|stored| stored.get("fun_args").is_some()) {
        let own = Load::read(jid.clone(), stored);
        if !load.has_args || own.origin == Origin::Minion {
            (load.call, load.has_args, load.origin) = (own.call, true, own.origin);
        }
    }
    let returns = results
        .into_iter()
        .filter_map(|(id, stored)| returned(jid, id, stored));
    Some(CachedJob {
        load,
        returns: returns.collect(),
        damaged: Vec::new(),
    })
}

pub fn jobs(answer: Value) -> JobList {
    let loads = entries(answer).filter_map(|(jid, job)| load(jid.parse().ok()?, job));
    JobList::fetched(
        loads
            .map(|load| (load.jid.clone(), load))
            .collect::<HashMap<_, _>>(),
    )
}

/// Of a map by minion or by jid.
pub fn entries(map: Value) -> impl Iterator<Item = (MinionId, Value)> {
    let entries = match map {
        Value::Map(entries) => entries,
        _ => Vec::new(),
    };
    entries
        .into_iter()
        .map(|(name, value)| (name.python_str().into(), value))
}

/// The jobs runner renames a load's fields, and makes some up for a job that it does not have.
fn load(jid: Jid, mut job: Value) -> Option<Load> {
    if job.get("Function")?.as_str() == Some("unknown-function") {
        return None;
    }
    // pgjsonb replaces the load with each return, which has neither target nor `arg`.
    if job.text("Target") == Some("unknown-target") {
        job.remove("Target");
        job.remove("Arguments");
    }
    let names = [
        ("fun", "Function"),
        ("arg", "Arguments"),
        ("tgt", "Target"),
        ("tgt_type", "Target-type"),
        ("user", "User"),
        ("minions", "Minions"),
        ("metadata", "Metadata"),
    ];
    let fields = names
        .into_iter()
        .filter_map(|(name, shown)| Some((name, job.remove(shown)?)));
    let fields = fields.map(|(name, value)| (name, unflatten(name, value)));
    let mut load = Load::read(jid, &Value::map(fields));
    // It may be a schedule's keywords, and the runner does not say who began the job.
    if load.purpose.is_none() && load.call.ends_in_bare_map() {
        if load.call.fun.starts_with("state.") {
            load.call = load.call.with_last_map_as_keywords();
        } else if load.minions.len() <= 1 {
            load.has_args = false;
        }
    }
    Some(load)
}

/// postgres_local_cache stores a load's fields as text. The runner then takes the JSON of the
/// arguments for a list of characters.
fn unflatten(field: &str, value: Value) -> Value {
    let parsed = match (field, &value) {
        ("arg", Value::List(parts)) => {
            let chars = parts
                .iter()
                .map(|part| part.as_str().filter(|it| it.chars().count() == 1));
            chars
                .collect::<Option<String>>()
                .and_then(|text| json::parse(text.as_bytes()).ok())
        }
        ("tgt", Value::Str(text)) if text.starts_with("['") => yaml::load(text).ok(),
        _ => None,
    };
    parsed
        .filter(|parsed| parsed.as_list().is_some())
        .unwrap_or(value)
}

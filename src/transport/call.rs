//! Calls to the master's runner and wheel functions, and how their answers are read.

use std::borrow::Cow;
use std::time::Duration;

use super::api::json;
use super::files::returned;
use super::{Error, JobList, wire};
use crate::engine::MinionId;
use crate::engine::data::value::Value;
use crate::engine::data::yaml;
use crate::engine::keys::KeyState;
use crate::engine::protocol::event::{CachedJob, Load};
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::master::Keys;
use crate::engine::protocol::publish::Call;

/// A runner that is given wrong arguments may never answer.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Salt's name for the kind of function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Client {
    Runner,
    Wheel,
}

#[derive(Debug, PartialEq)]
pub struct MasterCall {
    pub client: Client,
    pub fun: Cow<'static, str>,
    args: Value,
    kwargs: Value,
}

impl MasterCall {
    pub fn runner(fun: &'static str, args: &[&str]) -> Self {
        Self {
            client: Client::Runner,
            fun: fun.into(),
            args: Value::list(args.iter().copied()),
            kwargs: Value::map([]),
        }
    }

    /// A runner that the operator has named.
    pub fn typed(call: &Call) -> Self {
        Self {
            client: Client::Runner,
            fun: call.fun.clone().into(),
            args: Value::list(call.positional().cloned()),
            kwargs: Value::map(call.keywords().map(|(name, value)| (name, value.clone()))),
        }
    }

    pub fn wheel<const N: usize>(fun: &'static str, keywords: [(&str, Value); N]) -> Self {
        Self {
            kwargs: Value::map(keywords),
            client: Client::Wheel,
            ..Self::runner(fun, &[])
        }
    }

    pub fn keys() -> Self {
        Self::wheel("key.list_all", [])
    }

    pub fn release() -> Self {
        Self::runner("salt.cmd", &["test.version"])
    }

    pub fn job(jid: &Jid) -> Self {
        Self {
            kwargs: Value::map([("jid", jid.as_str().into())]),
            ..Self::runner("jobs.list_job", &[])
        }
    }

    /// A runner that takes a target, such as `cache.grains`.
    pub fn for_minions(fun: &'static str, ids: &[MinionId]) -> Self {
        let ids = Value::list(ids.iter().map(|id| &**id));
        Self {
            kwargs: Value::map([("tgt", ids), ("tgt_type", "list".into())]),
            ..Self::runner(fun, &[])
        }
    }

    /// False for every function that is not listed here.
    pub fn only_reads(&self) -> bool {
        match (self.client, &*self.fun) {
            (Client::Wheel, "key.list_all" | "key.finger" | "key.print")
            | (Client::Runner, "cache.grains" | "cache.list" | "cache.pillar" | "config.get")
            | (Client::Runner, "jobs.list_job" | "jobs.list_jobs") => true,
            // `salt.cmd` can run any execution function, so its arguments must match too.
            _ => *self == Self::release(),
        }
    }

    /// The job that the call is about, if any.
    pub fn jid(&self) -> Option<&str> {
        self.kwargs.text("jid")
    }

    /// They are nested, because Salt would read a top-level `key` or `fun` as part of the request.
    pub fn arguments(&self) -> [(&'static str, Value); 2] {
        [("arg", self.args.clone()), ("kwarg", self.kwargs.clone())]
    }

    pub fn not_granted(&self, user: &str) -> Error {
        let Self { client, fun, .. } = self;
        Error::not_permitted(format!(
            "{user} may not call the {client} function {fun}. Ask for `'@{client}': [{fun}]` in the master's `external_auth`"
        ))
    }

    /// Extracts the function's return value from the data of its `ret` event.
    pub fn answer(&self, mut data: Value) -> Result<Value, Error> {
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

    pub fn failed(&self, cause: &str) -> Error {
        let fun = &self.fun;
        Error::unreachable(format!(
            "the master's {fun} failed: {cause}. See the master's log"
        ))
    }
}

pub fn keys(answer: Value) -> Keys {
    let ids = |state: KeyState| answer.texts(state.folder()).map(Into::into).collect();
    Keys {
        accepted: ids(KeyState::Accepted),
        pending: ids(KeyState::Pending),
        rejected: ids(KeyState::Rejected),
        denied: ids(KeyState::Denied),
        ..Keys::default()
    }
}

pub fn job(jid: &Jid, mut answer: Value) -> Option<CachedJob> {
    let results: Vec<_> = entries(answer.remove("Result").unwrap_or_default()).collect();
    let mut load = load(jid.clone(), answer)?;
    // Database job caches store the full return, which includes the function and its arguments.
    let mut whole = results.iter().map(|(_, stored)| stored);
    if let Some(stored) = whole.find(|stored| stored.get("fun_args").is_some()) {
        let own = Load::read(jid.clone(), stored);
        if !load.has_args || own.origin.is_minion() {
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
    JobList::fetched(loads.map(|load| (load.jid.clone(), load)).collect())
}

/// The entries of a map whose keys are minion ids or jids.
pub fn entries(map: Value) -> impl Iterator<Item = (MinionId, Value)> {
    let entries = match map {
        Value::Map(entries) => entries,
        _ => Vec::new(),
    };
    let entries = entries.into_iter();
    entries.map(|(name, value)| (name.python_str().into(), value))
}

/// The jobs runner renames a load's fields, and returns placeholder values for an unknown job.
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
    // The last map may be a schedule's keyword arguments. The runner does not say who started the job.
    if load.purpose.is_none() && load.call.ends_in_bare_map() {
        if load.call.fun.starts_with("state.") {
            load.call = load.call.with_last_map_as_keywords();
        } else if load.minions.len() <= 1 {
            load.has_args = false;
        }
    }
    Some(load)
}

/// postgres_local_cache stores a load's fields as text. The runner then returns the JSON text of
/// the arguments as a list of characters.
fn unflatten(field: &str, value: Value) -> Value {
    let parsed = match (field, &value) {
        ("arg", Value::List(parts)) => {
            let is_char = |text: &&str| text.chars().count() == 1;
            let text: Option<String> = parts.iter().map(|it| it.as_str().filter(is_char)).collect();
            text.and_then(|text| json::parse(text.as_bytes()).ok())
        }
        ("tgt", Value::Str(text)) if text.starts_with("['") => yaml::load(text).ok(),
        _ => None,
    };
    parsed.filter(|it| it.as_list().is_some()).unwrap_or(value)
}

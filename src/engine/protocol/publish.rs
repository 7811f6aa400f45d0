//! A job as it is sent to the master.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::jid::Jid;
use crate::engine::MinionId;
use crate::engine::data::value::Value;

/// The key in a job's `metadata` under which saltscope says what the job is for.
pub const METADATA_KEY: &str = "saltscope";
pub const EARLIER_KEY: &str = "earlier_minions";
/// The target as it was typed. As an option of a [`Call`], it is sent in the metadata.
pub const TYPED_KEY: &str = "typed_target";
const STATE_EVENTS: &str = "state_events";
pub const FIND_JOB: &str = "saltutil.find_job";
pub const PING: &str = "test.ping";
pub const IS_RUNNING: &str = "saltutil.is_running";

#[derive(Clone, Debug, PartialEq)]
pub struct Publish {
    pub jid: Jid,
    pub target: WireTarget,
    pub call: Call,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The operator asked for it.
    Job,
    /// The same job and jid again, for minions that answered late. It replaces the earlier
    /// publishes in the job cache, so it lists their minions.
    Latecomers { earlier: Vec<MinionId> },
    /// One wave, or health check, of the rollout with this id.
    Rollout(Jid),
    /// saltscope sent it automatically. See [`Call::is_probe`].
    Probe,
}

impl Purpose {
    /// The `metadata` publish option, which comes back in each return and stays in the job cache.
    pub fn metadata(&self) -> Value {
        let entries = match self {
            Self::Job => vec![(METADATA_KEY, "job".into())],
            Self::Latecomers { earlier } => vec![
                (METADATA_KEY, "job".into()),
                (EARLIER_KEY, Value::list(earlier.iter().map(|id| &**id))),
            ],
            Self::Probe => vec![(METADATA_KEY, "probe".into())],
            Self::Rollout(id) => vec![
                (METADATA_KEY, "rollout".into()),
                ("rollout", id.as_str().into()),
            ],
        };
        Value::map(entries)
    }

    /// [`Purpose::metadata`] together with the operator's own.
    pub fn metadata_with(&self, theirs: &Value) -> Value {
        match (theirs, self.metadata()) {
            (Value::Map(theirs), Value::Map(ours)) => {
                let is_ours = |key| ours.iter().any(|(own, _)| own == key);
                let theirs = theirs.iter().filter(|(key, _)| !is_ours(key));
                Value::Map(theirs.chain(&ours).cloned().collect())
            }
            // Only the metadata ties a wave to its rollout.
            (_, Value::Map(mut ours)) if matches!(self, Self::Rollout(_)) => {
                ours.push(("metadata".into(), theirs.clone()));
                Value::Map(ours)
            }
            _ => theirs.clone(),
        }
    }

    pub fn from_metadata(metadata: &Value) -> Option<Self> {
        match metadata.text(METADATA_KEY)? {
            "job" => Some(Self::Job),
            "probe" => Some(Self::Probe),
            "rollout" => metadata.text("rollout")?.parse().ok().map(Self::Rollout),
            _ => None,
        }
    }
}

/// A function and Salt's `arg` array: positional values, then a `__kwarg__` map if there is one.
#[derive(Clone, Default, PartialEq)]
pub struct Call {
    /// Several functions are joined by commas. Then `args` has one array for each.
    pub fun: String,
    pub args: Vec<Value>,
    /// A map of Salt's publish options, such as `ret` and `metadata`. Nil if there are none.
    pub options: Value,
}

impl Call {
    pub fn new(fun: &str, args: impl IntoIterator<Item = Value>) -> Self {
        Self {
            fun: fun.to_owned(),
            args: args.into_iter().collect(),
            options: Value::Nil,
        }
    }

    /// One job that runs these calls in order.
    pub fn of_parts(parts: Vec<Call>) -> Self {
        let parts = match <[Call; 1]>::try_from(parts) {
            Ok([only]) => return only,
            Err(parts) => parts,
        };
        let names: Vec<_> = parts.iter().map(|part| part.fun.as_str()).collect();
        let fun = names.join(",");
        Self::new(&fun, parts.into_iter().map(|part| Value::List(part.args)))
    }

    pub fn has_several(&self) -> bool {
        self.fun.contains(',')
    }

    /// A call for each function of the job.
    pub fn parts(&self) -> Vec<Cow<'_, Call>> {
        if !self.has_several() {
            return vec![Cow::Borrowed(self)];
        }
        let part = |(at, fun): (usize, &str)| {
            let args = self.args.get(at).and_then(Value::as_list);
            Cow::Owned(Self::new(fun, args.unwrap_or_default().to_vec()))
        };
        self.fun.split(',').enumerate().map(part).collect()
    }

    /// The `fun` field of a publish.
    pub fn fun_value(&self) -> Value {
        if self.has_several() {
            Value::list(self.fun.split(','))
        } else {
            self.fun.as_str().into()
        }
    }

    /// Adds or replaces a keyword argument. Unlike positional text, minions never parse it again.
    pub fn with_keyword(mut self, name: &str, value: Value) -> Self {
        if !self.args.last().is_some_and(is_keywords) {
            self.args.push(Value::map([("__kwarg__", true.into())]));
        }
        if let Some(Value::Map(entries)) = self.args.last_mut() {
            entries.retain(|(key, _)| key.as_str() != Some(name));
            entries.push((name.into(), value));
        }
        self
    }

    pub fn with_option(mut self, name: &str, value: Value) -> Self {
        let others = self.options.as_map().unwrap_or_default().iter().cloned();
        self.options = Value::Map(others.chain([(name.into(), value)]).collect());
        self
    }

    /// Makes a state run fire an event after each state, unless the call says otherwise.
    pub fn with_state_events(self) -> Self {
        let reports = ["state.apply", "state.highstate", "state.sls", "state.test"];
        if reports.contains(&self.fun.as_str()) && self.keyword(STATE_EVENTS).is_none() {
            self.with_keyword(STATE_EVENTS, true.into())
        } else {
            self
        }
    }

    /// The same job, whether or not somebody watched it.
    pub fn without_state_events(self) -> Self {
        if self.fun.starts_with("state.") && self.keyword(STATE_EVENTS) == Some(&Value::Bool(true))
        {
            self.without_keywords(|name| name == STATE_EVENTS)
        } else {
            self
        }
    }

    pub fn without_keywords(mut self, is_dropped: impl Fn(&str) -> bool) -> Self {
        for arg in self.args.iter_mut().filter(|arg| is_keywords(arg)) {
            if let Value::Map(entries) = arg {
                entries.retain(|(key, _)| {
                    key.as_str()
                        .is_none_or(|it| it == "__kwarg__" || !is_dropped(it))
                });
            }
        }
        self.args
            .retain(|arg| !is_keywords(arg) || arg.as_map().is_some_and(|it| it.len() > 1));
        self
    }

    /// A schedule reports its keywords as a last argument, without the `__kwarg__` marker.
    pub fn with_last_map_as_keywords(mut self) -> Self {
        if self.ends_in_bare_map()
            && let Some(Value::Map(entries)) = self.args.last_mut()
        {
            entries.insert(0, ("__kwarg__".into(), true.into()));
        }
        self
    }

    pub fn ends_in_bare_map(&self) -> bool {
        let is_bare = |arg: &Value| arg.as_map().is_some() && !is_keywords(arg);
        self.args.last().is_some_and(is_bare)
    }

    /// Whether it is one of the harmless calls that saltscope may send automatically.
    pub fn is_probe(&self) -> bool {
        [PING, FIND_JOB, IS_RUNNING].contains(&self.fun.as_str())
            || (self.fun.starts_with("match.") && !self.has_several())
    }

    pub fn positional(&self) -> impl Iterator<Item = &Value> {
        self.args.iter().filter(|arg| !is_keywords(arg))
    }

    pub fn keywords(&self) -> impl Iterator<Item = (&str, &Value)> {
        let maps = self.args.iter().filter(|arg| is_keywords(arg));
        maps.filter_map(Value::as_map)
            .flatten()
            .filter_map(|(key, value)| Some((key.as_str()?, value)))
            .filter(|(name, _)| *name != "__kwarg__")
    }

    pub fn keyword(&self, name: &str) -> Option<&Value> {
        self.keywords()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value)
    }
}

fn is_keywords(arg: &Value) -> bool {
    arg.get("__kwarg__").is_some_and(Value::is_truthy)
}

/// Arguments may be secrets, so they stay out of panics and error text.
impl fmt::Debug for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}({} hidden)", self.fun, self.args.len())
    }
}

/// A target in the form that is sent to the master.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WireTarget {
    pub kind: TargetKind,
    pub body: TargetBody,
    pub delimiter: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TargetBody {
    Text(String),
    /// The ids of a list, or the words of a compound, which may then hold spaces.
    Words(Vec<String>),
}

impl WireTarget {
    pub fn new(kind: TargetKind, body: TargetBody) -> Self {
        Self {
            kind,
            body,
            delimiter: ":".into(),
        }
    }

    /// Exactly these minions, whatever characters their ids contain.
    pub fn list<'a>(ids: impl IntoIterator<Item = &'a MinionId>) -> Self {
        let ids = ids.into_iter().map(|id| id.to_string()).collect();
        Self::new(TargetKind::List, TargetBody::Words(ids))
    }

    /// This list with all that were `expected`, if it lacks some of them. The waves of a batch on
    /// Salt 3008 share one jid, and the job cache keeps the target of only the last.
    pub fn of_all_waves(&self, expected: &[MinionId]) -> Option<Vec<String>> {
        let (TargetKind::List, TargetBody::Words(listed)) = (self.kind, &self.body) else {
            return None;
        };
        let listed: HashSet<_> = listed.iter().map(String::as_str).collect();
        let has_more = expected.iter().any(|id| !listed.contains(&**id));
        has_more.then(|| {
            let expected = expected.iter().map(|id| &**id);
            let all: BTreeSet<_> = listed.into_iter().chain(expected).collect();
            all.into_iter().map(Into::into).collect()
        })
    }

    /// The `tgt` field.
    pub fn value(&self) -> Value {
        match &self.body {
            TargetBody::Text(text) => text.as_str().into(),
            TargetBody::Words(words) => Value::list(words.iter().map(String::as_str)),
        }
    }
}

impl fmt::Display for WireTarget {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (&self.body, self.kind) {
            (TargetBody::Text(text), _) => formatter.write_str(text),
            (TargetBody::Words(ids), TargetKind::List) => formatter.write_str(&ids.join(",")),
            (TargetBody::Words(words), _) => formatter.write_str(&words.join(" ")),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum TargetKind {
    #[default]
    Glob,
    Pcre,
    List,
    Grain,
    GrainPcre,
    Pillar,
    PillarPcre,
    PillarExact,
    Ipcidr,
    Nodegroup,
    Compound,
}

impl TargetKind {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    /// Salt's `tgt_type`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("use one of {}", TargetKind::ALL.map(TargetKind::name).join(", "))]
pub struct UnknownTargetKind;

impl FromStr for TargetKind {
    type Err = UnknownTargetKind;

    fn from_str(name: &str) -> Result<Self, UnknownTargetKind> {
        let known = Self::ALL.into_iter().find(|kind| kind.name() == name);
        known.ok_or(UnknownTargetKind)
    }
}

/// The master's reply to a publish that it accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Accepted {
    /// The minions that the master expects. It does not confirm delivery.
    pub minions: Vec<MinionId>,
}

/// Why a publish failed. Each text names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PublishError {
    #[error("the master expects no minion for this target, so it sent nothing")]
    NoMatch,
    /// The request provably never reached the master.
    #[error("{0}")]
    NotSent(String),
    /// Wrong credentials, an ACL, or read-only mode. Nothing ran.
    #[error("{0}")]
    NotPermitted(String),
    /// The master rejected the request. Nothing ran.
    #[error("{0}")]
    Rejected(String),
    /// The request was sent, but no reply came. The job may still run: never send it again.
    #[error("{0}")]
    OutcomeUnknown(String),
}

impl PublishError {
    pub fn read_only() -> Self {
        let why = "read-only mode does not publish jobs; remove --read-only, or use a profile that is not read-only";
        Self::NotPermitted(why.into())
    }
}

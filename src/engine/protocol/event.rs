//! Events from the master's bus, and jobs from its job cache, as engine types.

use std::sync::Arc;

use super::jid::Jid;
use super::publish::{Call, EARLIER_KEY, FIND_JOB, Purpose, TYPED_KEY, TargetBody, WireTarget};
use crate::engine::MinionId;
use crate::engine::call::args;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::outputters::Outputter;
use crate::engine::results::returns::{Digest, runner};

#[derive(Clone, Debug)]
pub struct Event {
    pub tag: String,
    pub kind: EventKind,
    /// The event's map, without a job's `return`, which [`Return`] holds.
    pub data: Value,
    weight: usize,
}

#[derive(Clone, Debug)]
pub enum EventKind {
    /// One jid may be published several times. Its forecast is the union of them.
    Published(Box<Load>),
    /// A syndic's late addition to a job's forecast.
    Forecast {
        jid: Jid,
        minions: Vec<MinionId>,
    },
    Started {
        jid: Jid,
        id: MinionId,
    },
    /// One state of a run has finished; it is in `data.data.ret`.
    Progress {
        jid: Jid,
        id: MinionId,
        done: usize,
        total: usize,
    },
    Returned(Return),
    MinionStarted(MinionId),
    /// The minion's cached grains and pillar were rewritten.
    Refreshed(MinionId),
    /// A minion tried to sign in.
    Auth {
        id: MinionId,
        verdict: AuthVerdict,
    },
    KeyChanged(MinionId),
    /// Any other event that a minion sent, such as a beacon's.
    FromMinion(MinionId),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuthVerdict {
    Accepted,
    /// Another key is accepted under this id.
    Denied,
    /// Pending, rejected, or the master is full.
    NotAccepted,
}

/// A published job.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub jid: Jid,
    /// `None` for a type that saltscope does not know, such as `range`.
    pub target: Option<WireTarget>,
    /// What its publisher says was typed, where saltscope sent another target.
    pub typed_target: Option<String>,
    pub call: Call,
    pub user: String,
    pub minions: Vec<MinionId>,
    pub missing: Vec<MinionId>,
    /// Known for saltscope's jobs, from the job cache. The `new` event does not carry it.
    pub purpose: Option<Purpose>,
    pub origin: Origin,
    /// False if the job cache has lost the arguments. Then `call` must not be repeated.
    pub has_args: bool,
    /// When the job cache stored it, for a jid that is not a timestamp.
    pub filed: Option<Moment>,
    /// For an orchestration that has ended, the jobs that its return names.
    pub steps: Vec<Jid>,
}

#[derive(Clone, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    Published,
    /// The minion's schedule entry with this name.
    Schedule(String),
    SaltCall,
    /// Any other job that a minion started, such as its `startup_states`.
    Minion,
    /// A runner or wheel function.
    Master,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Return {
    pub jid: Jid,
    /// The minion, or one of its resources, as authenticated by the master.
    pub id: MinionId,
    pub value: Arc<Value>,
    pub digest: Digest,
    pub retcode: i64,
    /// One of several functions raised an exception. Salt gives that no retcode.
    pub has_raised: bool,
    /// The outputter that the function asks for.
    pub outputter: Option<Outputter>,
    pub purpose: Option<Purpose>,
}

/// A job as the job cache holds it.
#[derive(Clone, Debug)]
pub struct CachedJob {
    pub load: Load,
    pub returns: Vec<Return>,
    /// Returns that could not be read, each with the file and the error.
    pub damaged: Vec<(MinionId, String)>,
}

impl Event {
    pub fn new(tag: String, mut data: Value) -> Self {
        let kind = classify(&tag, &mut data).unwrap_or(EventKind::Other);
        Self::of_kind(tag, kind, data)
    }

    pub fn of_kind(tag: String, kind: EventKind, data: Value) -> Self {
        let held = match &kind {
            EventKind::Returned(ret) => data.weight() + ret.digest.weight,
            // The load is a second copy of the data.
            EventKind::Published(_) => data.weight() * 2,
            _ => data.weight(),
        };
        let weight = size_of::<Self>() + tag.len() + held;
        Self {
            tag,
            kind,
            data,
            weight,
        }
    }

    /// About how many bytes of memory the event holds.
    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn jid(&self) -> Option<&Jid> {
        match &self.kind {
            EventKind::Published(load) => Some(&load.jid),
            EventKind::Returned(Return { jid, .. })
            | EventKind::Forecast { jid, .. }
            | EventKind::Started { jid, .. }
            | EventKind::Progress { jid, .. } => Some(jid),
            _ => None,
        }
    }

    /// The minion that sent this event, and so is up.
    pub fn sender(&self) -> Option<&MinionId> {
        match &self.kind {
            EventKind::Returned(Return { id, .. })
            | EventKind::Started { id, .. }
            | EventKind::Progress { id, .. }
            | EventKind::MinionStarted(id)
            | EventKind::Refreshed(id)
            | EventKind::FromMinion(id)
            | EventKind::Auth {
                id,
                verdict: AuthVerdict::Accepted,
            } => Some(id),
            _ => None,
        }
    }
}

fn classify(tag: &str, data: &mut Value) -> Option<EventKind> {
    // A syndic relays a lower master's events under its own name.
    let relayed = tag
        .strip_prefix("syndic/")
        .and_then(|rest| rest.split_once('/'));
    let tag = relayed.map_or(tag, |(_, tag)| tag);
    let id: Option<MinionId> = data.text("id").map(Into::into);
    let parts: Vec<_> = tag.splitn(5, '/').collect();

    // A minion can fire any tag, so its events are trusted only for that minion.
    if data.text("cmd") == Some("_minion_event") {
        return Some(minion_event(&parts, id?, data));
    }
    let forecast = |jid: &str, data: &Value| {
        let (jid, minions) = (jid.parse().ok()?, ids(data, "minions"));
        Some(EventKind::Forecast { jid, minions })
    };
    Some(match parts[..] {
        ["salt", "job", jid, "new"] if relayed.is_some() => forecast(jid, data)?,
        ["salt", "job", jid, "new"] => {
            EventKind::Published(Load::read(jid.parse().ok()?, data).into())
        }
        ["salt", "job", jid, "ret", _] => match jid.parse() {
            Ok(jid) => EventKind::Returned(Return::take(jid, id?, data)?),
            Err(_) => EventKind::FromMinion(id?),
        },
        ["salt", "auth"] => EventKind::Auth {
            id: id?,
            verdict: match data.text("act") {
                Some("accept") => AuthVerdict::Accepted,
                Some("denied") => AuthVerdict::Denied,
                _ => AuthVerdict::NotAccepted,
            },
        },
        ["salt", "key"] => EventKind::KeyChanged(id?),
        ["minion" | "resource", "refresh", id] => EventKind::Refreshed(id.into()),
        // The master passes on a beacon's data alone, without the `cmd` of other minion events.
        ["salt", "beacon", id, ..] => EventKind::FromMinion(id.into()),
        [jid] if relayed.is_some() && data.get("minions").is_some() => forecast(jid, data)?,
        _ => EventKind::Other,
    })
}

fn minion_event(parts: &[&str], id: MinionId, data: &Value) -> EventKind {
    let count = |value: Option<&Value>| usize::try_from(value?.as_i64()?).ok();
    let of_job = |jid: &str, what: &str, rest: &str| {
        let (jid, id) = (jid.parse().ok()?, id.clone());
        match what {
            "start" => Some(EventKind::Started { jid, id }),
            "prog" => {
                let index: usize = rest.rsplit('/').next()?.parse().ok()?;
                let total = count(data.get("data").and_then(|data| data.get("len")));
                Some(EventKind::Progress {
                    jid,
                    id,
                    done: index.saturating_add(1),
                    total: total.unwrap_or(0),
                })
            }
            _ => None,
        }
    };
    let known = match *parts {
        ["salt", "minion", _, "start"] => Some(EventKind::MinionStarted(id.clone())),
        ["salt", "job", jid, what, rest] => of_job(jid, what, rest),
        _ => None,
    };
    known.unwrap_or(EventKind::FromMinion(id))
}

pub fn typed_target(metadata: &Value) -> Option<String> {
    Purpose::from_metadata(metadata)?;
    metadata.text(TYPED_KEY).map(Into::into)
}

fn ids(data: &Value, key: &str) -> Vec<MinionId> {
    data.texts(key).map(Into::into).collect()
}

impl Origin {
    pub fn is_minion(&self) -> bool {
        matches!(self, Self::Schedule(_) | Self::SaltCall | Self::Minion)
    }
}

impl Load {
    /// The job that this one asks after, if it is a `saltutil.find_job`.
    pub fn asks_about(&self) -> Option<Jid> {
        let first = self.call.positional().next()?;
        (self.call.fun == FIND_JOB).then(|| first.python_str().parse().ok())?
    }

    /// Who or what started it, to follow the word "by".
    pub fn started_by(&self) -> String {
        match &self.origin {
            Origin::Schedule(name) => format!("schedule {name}"),
            Origin::SaltCall => "salt-call".into(),
            Origin::Minion => "the minion".into(),
            _ if self.user.is_empty() => "an unknown user".into(),
            _ => self.user.clone(),
        }
    }
    /// A published job, with no forecast.
    pub fn new(jid: Jid, target: WireTarget, call: Call, user: &str) -> Self {
        Self {
            jid,
            target: Some(target),
            typed_target: None,
            call,
            user: user.to_owned(),
            minions: Vec::new(),
            missing: Vec::new(),
            purpose: None,
            origin: Origin::Published,
            has_args: true,
            filed: None,
            steps: Vec::new(),
        }
    }

    pub fn of_runner(jid: Jid, call: Call, user: &str) -> Self {
        Self {
            target: None,
            origin: Origin::Master,
            ..Self::new(jid, WireTarget::list([]), call, user)
        }
    }

    /// When it was published, if that is known.
    pub fn time(&self) -> Option<Moment> {
        self.jid.time().or(self.filed)
    }
    /// Anyone can set the metadata, so it counts only for a harmless function.
    pub fn is_probe(&self) -> bool {
        self.purpose == Some(Purpose::Probe) && self.call.is_probe()
    }

    /// Reads a `new` event, a job cache's `.load.p`, or the return of a job that a minion began.
    pub fn read(jid: Jid, data: &Value) -> Self {
        let option = |key| {
            data.get("kwargs")
                .and_then(|it| it.get(key))
                .or(data.get(key))
        };
        let fun = match data.text("fun") {
            Some(fun) => fun.to_owned(),
            None => data.texts("fun").collect::<Vec<_>>().join(","),
        };
        let args = data
            .get("arg")
            .or(data.get("fun_args"))
            .and_then(Value::as_list);
        let is_own = data
            .get("tgt")
            .is_some_and(|target| Some(target) == data.get("id"));
        let origin = if fun.starts_with("runner.") || fun.starts_with("wheel.") {
            Origin::Master
        } else if let Some(name) = data.get("schedule") {
            Origin::Schedule(name.python_str().into_owned())
        } else if is_own && data.get("success").is_none() {
            // The minion's daemon always adds `success`.
            Origin::SaltCall
        } else if is_own {
            Origin::Minion
        } else {
            Origin::Published
        };
        let mut call = Call::new(&fun, args.unwrap_or_default().to_vec());
        if origin == Origin::Master {
            let envelope = data.get("return").filter(|it| runner::result(it).is_some());
            call.args = runner::call(envelope.unwrap_or(data)).args;
        }
        if data.get("schedule").is_some() {
            call = call.with_last_map_as_keywords();
        } else if origin.is_minion() {
            call = args::reparse(call);
        }
        let earlier = option("metadata").map_or(Vec::new(), |it| ids(it, EARLIER_KEY));
        let target = data.get("tgt").and_then(|target| {
            Some(WireTarget {
                kind: data.text("tgt_type").unwrap_or("glob").parse().ok()?,
                body: match target.as_list() {
                    Some(words) => TargetBody::Words(
                        (earlier.iter().map(ToString::to_string))
                            .chain(words.iter().map(|word| word.python_str().into()))
                            .collect(),
                    ),
                    None => TargetBody::Text(target.python_str().into()),
                },
                delimiter: option("delimiter")
                    .and_then(Value::as_str)
                    .unwrap_or(":")
                    .to_owned(),
            })
        });
        Self {
            jid,
            target,
            typed_target: option("metadata").and_then(typed_target),
            call: call.without_state_events(),
            has_args: args.is_some() || origin == Origin::Master,
            origin,
            filed: None,
            steps: data.get("return").map_or(Vec::new(), runner::step_jids),
            user: data.text("user").unwrap_or_default().to_owned(),
            minions: match ids(data, "minions") {
                none if none.is_empty() => none,
                latest => [earlier, latest].concat(),
            },
            missing: ids(data, "missing"),
            purpose: option("metadata").and_then(Purpose::from_metadata),
        }
    }
}

impl Return {
    /// Moves the return out of a `ret` event or a job cache's `return.p`.
    pub fn take(jid: Jid, id: MinionId, data: &mut Value) -> Option<Self> {
        let value = Arc::new(runner::with_masked_arguments(data.remove("return")?));
        let retcode = match data.get("retcode") {
            // A job of several functions has a code for each.
            Some(Value::Map(codes)) => worst(codes.iter().map(|(_, code)| code)),
            Some(Value::List(codes)) => worst(codes.iter()),
            Some(code @ Value::Int(_)) => code.as_i64().unwrap_or(1),
            _ => i64::from(
                data.get("success") == Some(&Value::Bool(false)) || runner::has_failed(&value),
            ),
        };
        let purpose = data.get("metadata").and_then(Purpose::from_metadata);
        let failed = Value::Bool(false);
        let has_raised = match data.get("success") {
            Some(Value::Map(each)) => each.iter().any(|(_, success)| *success == failed),
            Some(Value::List(each)) => each.contains(&failed),
            _ => false,
        };
        Some(Self {
            has_raised: has_raised && retcode == 0,
            outputter: data.text("out").and_then(|name| name.parse().ok()),
            jid,
            id,
            digest: Digest::of(&value),
            value,
            retcode,
            purpose,
        })
    }
}

fn worst<'a>(codes: impl Iterator<Item = &'a Value>) -> i64 {
    codes
        .filter_map(Value::as_i64)
        .max_by_key(|code| code.unsigned_abs())
        .unwrap_or(0)
}

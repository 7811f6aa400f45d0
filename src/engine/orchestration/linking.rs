//! Finds the step that a job belongs to. A job does not name its orchestration, so this goes by
//! user, target, call and order, and links nothing where two steps fit.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Orchestration, Orchestrations, Step};
use crate::engine::MinionId;
use crate::engine::call::redact::{self, MASK, Secrets};
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::event::Load;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, PING, TargetKind};

/// With `parallel`, a step's job may come after the next step is announced, but not much later.
const PARALLEL_LAG: Duration = Duration::from_secs(5);
const CHANNEL_LAG: Duration = Duration::from_secs(10);
const MAX_TEXT: usize = 200;
const MAX_STEPS: usize = 10_000;

/// The job that a step is about to publish.
#[derive(Clone, Debug)]
pub(super) struct Expected {
    /// The step's `name`.
    pub name: String,
    /// A state step's function is not announced.
    functions: Vec<String>,
    positional: Vec<Value>,
    target: Option<(Value, TargetKind)>,
    /// With `batch` or `subset`, it goes to lists of minions.
    is_in_lists: bool,
    sent_to: BTreeSet<MinionId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Job,
    RollCall,
}

impl Orchestrations {
    /// Takes the data of `salt/run/CHANNEL/args`. Returns the orchestration's jid.
    pub fn announce(&mut self, channel: &Jid, data: &Value, secrets: &Secrets, now: Moment) -> Jid {
        let running = || self.all.iter().filter(|(_, it)| !it.has_ended);
        // A nested orchestration announces its steps as those of the outer, which is older.
        let known = running().find(|(_, it)| it.channel.as_ref() == Some(channel));
        let unbound: Vec<_> = running()
            .filter(|(jid, it)| it.channel.is_none() && is_soon_after(channel, jid))
            .collect();
        let jid = match (known, &unbound[..]) {
            (Some((jid, _)), _) | (None, &[(jid, _)]) => jid.clone(),
            _ => channel.clone(),
        };
        self.begin(&jid, Some(channel.clone()), "", true);
        let orchestration = self.entry(&jid);
        orchestration.channel = Some(channel.clone());
        if let Some(last) = orchestration.steps.last_mut() {
            last.took = last.began.map(|it| now.since(it));
        }
        if orchestration.steps.len() < MAX_STEPS && !orchestration.has_ended {
            orchestration
                .steps
                .push(Step::announced(data, secrets, now));
        }
        jid
    }

    /// Takes a job or a runner that has just begun. Returns the orchestration that it now belongs to.
    pub fn link(&mut self, load: &Load, now: Moment) -> Option<Jid> {
        let mut fitting = Vec::new();
        for (jid, orchestration) in self
            .all
            .iter_mut()
            .filter(|(jid, it)| !it.has_ended && **jid != load.jid)
        {
            fitting.extend(
                orchestration
                    .fitting(load, now)
                    .map(|(step, role)| (jid, step, role)),
            );
        }
        // From 3008 the waves of a batch share a jid.
        if fitting
            .iter()
            .any(|(_, step, _)| step.jobs.contains(&load.jid))
        {
            return None;
        }
        self.revision += fitting.len();
        match &mut fitting[..] {
            [(jid, step, role)] if !step.is_doubtful => {
                step.take(load, *role);
                Some((*jid).clone())
            }
            several => {
                for (_, step, _) in several.iter_mut().filter(|it| it.2 == Role::Job) {
                    step.is_doubtful = true;
                }
                None
            }
        }
    }
}

impl Orchestration {
    fn fitting(&mut self, load: &Load, now: Moment) -> impl Iterator<Item = (&mut Step, Role)> {
        let is_same_user = self.user.as_ref().is_none_or(|it| *it == load.user);
        let open = self.steps.iter_mut().rev().enumerate();
        let open = open.take_while(move |(age, step)| {
            is_same_user && (*age == 0 || step.began.is_some_and(|it| now.since(it) < PARALLEL_LAG))
        });
        let open = open.filter(|(age, step)| *age == 0 || step.jobs.is_empty());
        open.filter_map(|(_, step)| step.role_of(load).map(|role| (step, role)))
    }
}

impl Step {
    fn announced(data: &Value, secrets: &Secrets, now: Moment) -> Self {
        let (kind, name) = (
            data.text("type").unwrap_or_default(),
            data.text("name").unwrap_or_default(),
        );
        let options = data.get("args").unwrap_or(&Value::Nil);
        let positional = options
            .get("arg")
            .unwrap_or(options)
            .as_list()
            .unwrap_or_default();
        let functions = match (kind, positional) {
            ("state", []) => vec!["state.highstate".into()],
            ("state", _) => vec!["state.sls".into(), "state.top".into()],
            ("function", _) => vec![name.into()],
            _ => vec![format!("{kind}.{name}")],
        };
        let target_kind = options
            .text("tgt_type")
            .and_then(|it| it.parse().ok())
            .unwrap_or_default();
        let short = |raw: &str| text::abridged(raw, MAX_TEXT);
        let shown = |target: &Value| match target.as_list() {
            Some(ids) => text::some_of(ids.iter().map(Value::python_str), 3),
            None => short(&redact::target(&target.python_str())),
        };
        Self {
            name: short(name),
            kind: short(&format!("salt.{kind}")),
            call: Some(secrets.describe(&Call::new(&functions[0], positional.to_vec()))),
            target: data.get("tgt").map(shown),
            window: options.get("batch").map(|it| short(&it.python_str())),
            began: Some(now),
            expected: Some(Expected {
                name: name.into(),
                functions,
                positional: positional.to_vec(),
                target: data.get("tgt").map(|it| (it.clone(), target_kind)),
                is_in_lists: options.get("batch").or(options.get("subset")).is_some(),
                sent_to: BTreeSet::new(),
            }),
            ..Self::default()
        }
    }

    fn role_of(&self, load: &Load) -> Option<Role> {
        let expected = self.expected.as_ref()?;
        let has_target = match (&expected.target, &load.target) {
            (None, _) => true,
            // The client expands a nodegroup.
            (Some((_, TargetKind::Nodegroup)), Some(sent)) => sent.kind != TargetKind::Glob,
            (Some((target, kind)), Some(sent)) => {
                *kind == sent.kind && is_same(target, &sent.value())
            }
            (Some(_), None) => false,
        };
        let is_first = self.jobs.is_empty();
        if self.window.is_some()
            && is_first
            && self.roll_call.is_none()
            && load.call.fun == PING
            && has_target
        {
            return Some(Role::RollCall);
        }
        let is_list = load
            .target
            .as_ref()
            .is_some_and(|it| it.kind == TargetKind::List);
        let is_in_order = if expected.is_in_lists {
            is_list && !load.minions.iter().any(|id| expected.sent_to.contains(id))
        } else {
            has_target && is_first
        };
        (is_in_order && expected.has_call(&load.call)).then_some(Role::Job)
    }

    fn take(&mut self, load: &Load, role: Role) {
        self.is_inferred = true;
        if role == Role::RollCall {
            self.roll_call = Some(load.jid.clone());
        } else if let Some(expected) = &mut self.expected {
            expected.sent_to.extend(load.minions.iter().cloned());
            self.jobs.push(load.jid.clone());
        }
    }
}

impl Expected {
    fn has_call(&self, call: &Call) -> bool {
        // Salt may take a later argument for a keyword.
        let mut pairs = self.positional.iter().zip(call.positional());
        self.functions.contains(&call.fun)
            && pairs.all(|(announced, sent)| is_same(announced, sent))
    }
}

/// Salt makes the channel as the runner begins, before it renders anything.
fn is_soon_after(channel: &Jid, start: &Jid) -> bool {
    let times = channel.time().zip(start.time());
    times.is_some_and(|(channel, start)| start < channel && channel.since(start) < CHANNEL_LAG)
}

/// An announcement has its secrets masked.
fn is_same(announced: &Value, sent: &Value) -> bool {
    let announced = announced.python_str();
    announced == sent.python_str() || announced.contains(MASK)
}

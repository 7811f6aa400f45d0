//! The simulated master's runners: an orchestration, and the list of its steps.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;

use super::master::{Master, Step};
use super::minion::Job;
use super::script::Command;
use crate::engine::MinionId;
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::{Call, TargetBody, TargetKind};

const MASTER: &str = "demo_master";
const POLL: Duration = Duration::from_millis(300);
/// How long a step waits for a minion that is not running its job.
const TIMEOUT: Duration = Duration::from_secs(4);

/// A step applies `sls`, or else calls `fun`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepSpec {
    id: String,
    target: String,
    sls: Option<String>,
    #[serde(default)]
    fun: String,
    #[serde(default)]
    args: Vec<Value>,
    batch: Option<usize>,
}

pub struct Orchestration {
    /// The fields of its `new` event.
    envelope: Vec<(&'static str, Value)>,
    channel: String,
    user: String,
    is_test: bool,
    queue: VecDeque<StepSpec>,
    current: Option<Current>,
    results: Vec<(Value, Value)>,
}

struct Current {
    spec: StepSpec,
    began: Moment,
    /// Its job, or the ping of its batch.
    first: Jid,
    jobs: Vec<Jid>,
    expected: Vec<MinionId>,
    returns: IndexMap<MinionId, (Value, bool)>,
}

impl Master {
    /// Returns the master's reply.
    pub fn start_runner(&mut self, user: &str, call: &Call) -> io::Result<Value> {
        let jid = Jid::at(self.now + Duration::from_micros(self.rng.u64(..1000)));
        let keywords = call.keywords().map(|(name, value)| (name, value.clone()));
        let args = call.positional().cloned().chain([Value::map(keywords)]);
        let envelope = vec![
            ("fun", format!("runner.{}", call.fun).into()),
            ("jid", jid.as_str().into()),
            ("user", user.into()),
            ("fun_args", Value::list(args)),
        ];
        self.fire(&format!("salt/run/{jid}/new"), Value::map(envelope.clone()));
        let name = call
            .keyword("mods")
            .or(call.positional().next())
            .map(Value::python_str)
            .unwrap_or_default();
        let missing = Value::map([(
            MASTER,
            Value::list([format!("No matching sls found for '{name}' in env 'base'")]),
        )]);
        let (value, success) = match (&*call.fun, self.orchestration_files.get(&*name).cloned()) {
            ("state.orchestrate" | "state.orch", Some(steps)) => {
                let orchestration = Orchestration {
                    envelope,
                    channel: call
                        .keyword("orchestration_jid")
                        .map_or(jid.to_string(), |it| it.python_str().into()),
                    user: user.into(),
                    is_test: call.keyword("test").is_some_and(Value::is_truthy),
                    queue: steps.into(),
                    current: None,
                    results: Vec::new(),
                };
                self.orchestrations.insert(jid.clone(), orchestration);
                self.schedule(POLL, Step::Orchestrate(jid.clone()));
                return Ok(reply(&jid));
            }
            ("state.orchestrate" | "state.orch", None) => (state_run(missing, false), false),
            ("state.orchestrate_show_sls", None) => (missing, true),
            ("state.orchestrate_show_sls", Some(steps)) => {
                let shown = steps
                    .iter()
                    .zip(0..)
                    .map(|(it, order)| (&*it.id, it.shown(order)));
                (Value::map([(MASTER, Value::map(shown))]), true)
            }
            (fun, _) => (format!("'{fun}' is not simulated.").into(), false),
        };
        self.end_runner(&jid, envelope, value, success)?;
        Ok(reply(&jid))
    }

    pub fn note_step_return(&mut self, jid: &Jid, id: &MinionId, value: &Value, is_ok: bool) {
        let mut steps = self
            .orchestrations
            .values_mut()
            .filter_map(|it| it.current.as_mut());
        if let Some(step) = steps.find(|it| it.jobs.contains(jid)) {
            step.returns.insert(id.clone(), (value.clone(), is_ok));
        }
    }

    pub fn note_step_wave(&mut self, ping: &Jid, wave: &Jid) {
        let mut steps = self
            .orchestrations
            .values_mut()
            .filter_map(|it| it.current.as_mut());
        if let Some(step) = steps.find(|it| it.first == *ping) {
            step.jobs.push(wave.clone());
        }
    }

    /// Ends the current step if it is over, and then begins the next.
    pub fn orchestrate(&mut self, jid: &Jid) -> io::Result<()> {
        let Some(mut it) = self.orchestrations.swap_remove(jid) else {
            return Ok(());
        };
        if let Some(step) = it.current.take_if(|step| self.is_over(step)) {
            it.results.push(step.result(it.results.len(), self.now));
        }
        if it.current.is_none() {
            let Some(spec) = it.queue.pop_front() else {
                let success = it
                    .results
                    .iter()
                    .all(|(_, it)| it.get("result").is_some_and(Value::is_truthy));
                let value = state_run(Value::map([(MASTER, Value::Map(it.results))]), success);
                return self.end_runner(jid, it.envelope, value, success);
            };
            it.current = Some(self.begin_step(spec, &it)?);
        }
        self.orchestrations.insert(jid.clone(), it);
        self.schedule(POLL, Step::Orchestrate(jid.clone()));
        Ok(())
    }

    fn begin_step(&mut self, spec: StepSpec, orchestration: &Orchestration) -> io::Result<Current> {
        let mut call = spec.call();
        let batch = spec.batch.map(|it| ("batch", it.to_string().into()));
        let options = [
            ("arg", Value::List(call.args.clone())),
            ("tgt_type", "compound".into()),
        ];
        let announced = [
            ("type", spec.kind().into()),
            ("name", spec.name().into()),
            ("tgt", spec.target.as_str().into()),
            ("args", Value::map(options.into_iter().chain(batch))),
        ];
        self.fire(
            &format!("salt/run/{}/args", orchestration.channel),
            Value::map(announced),
        );
        if orchestration.is_test {
            call = if spec.sls.is_some() {
                call.with_keyword("test", true.into())
            } else {
                Call::new("test.true", [])
            };
        }
        let first: Job = self.run_command(Command {
            user: orchestration.user.clone(),
            target: TargetBody::Text(spec.target.clone()),
            kind: TargetKind::Compound,
            fun: call.fun,
            args: call.args,
            batch: spec.batch,
        })?;
        Ok(Current {
            expected: self
                .matcher
                .match_target(&first.load, &mut self.minions)
                .expected,
            jobs: Vec::from_iter(spec.batch.is_none().then(|| first.load.jid.clone())),
            first: first.load.jid,
            began: self.now,
            returns: IndexMap::new(),
            spec,
        })
    }

    fn is_over(&self, step: &Current) -> bool {
        let is_busy = self
            .minions
            .iter()
            .any(|it| it.answers() && step.jobs.iter().any(|jid| it.running.contains_key(jid)));
        let has_given_up = !is_busy
            && !self.batches.contains_key(&step.first)
            && self.now.since(step.began) > TIMEOUT;
        has_given_up || step.expected.iter().all(|id| step.returns.contains_key(id))
    }

    fn end_runner(
        &mut self,
        jid: &Jid,
        mut envelope: Vec<(&str, Value)>,
        value: Value,
        success: bool,
    ) -> io::Result<()> {
        let about: Vec<_> = envelope.iter().take(3).cloned().collect();
        envelope.extend([("return", value), ("success", success.into())]);
        let stored = [("return", Value::map(envelope.clone()))];
        let load = about
            .into_iter()
            .chain([("id", MASTER.into()), ("tgt", MASTER.into())])
            .chain(stored.clone());
        self.folders
            .write_load(jid, &Value::map(load), &Value::List(Vec::new()))?;
        self.folders
            .write_return(jid, MASTER, &Value::map(stored), None)?;
        self.fire(&format!("salt/run/{jid}/ret"), Value::map(envelope));
        Ok(())
    }
}

impl StepSpec {
    fn kind(&self) -> &'static str {
        if self.sls.is_some() {
            "state"
        } else {
            "function"
        }
    }

    fn name(&self) -> &str {
        if self.sls.is_some() {
            &self.id
        } else {
            &self.fun
        }
    }

    fn call(&self) -> Call {
        match &self.sls {
            Some(sls) => Call::new("state.sls", [sls.as_str().into()]),
            None => Call::new(&self.fun, self.args.clone()),
        }
    }

    fn shown(&self, order: i64) -> Value {
        let items = [
            ("name", Some(self.name().into())),
            ("tgt", Some(self.target.as_str().into())),
            ("tgt_type", Some("compound".into())),
            ("sls", self.sls.as_deref().map(Into::into)),
            ("arg", Some(Value::List(self.args.clone()))),
            ("batch", self.batch.map(|it| it.to_string().into())),
            ("order", Some(order.into())),
        ];
        let items = items
            .into_iter()
            .filter_map(|(name, value)| Some(Value::map([(name, value?)])));
        Value::map([("salt", Value::list(items.chain([self.kind().into()])))])
    }
}

impl Current {
    fn result(mut self, number: usize, now: Moment) -> (Value, Value) {
        let StepSpec { id, sls, batch, .. } = &self.spec;
        // Only a state step expects every minion to return.
        if sls.is_some() && batch.is_none() {
            for id in &self.expected {
                self.returns
                    .entry(id.clone())
                    .or_insert((false.into(), false));
            }
        }
        let failed: Vec<_> = self
            .returns
            .iter()
            .filter(|(_, it)| !it.1)
            .map(|(id, _)| &**id)
            .collect();
        let comment = match &failed[..] {
            [] => "It ran successfully.".into(),
            ids => format!("Run failed on minions: {}", ids.join(", ")),
        };
        let returns = self
            .returns
            .iter()
            .map(|(id, (value, _))| (&**id, value.clone()));
        let fields = [
            ("__id__", id.as_str().into()),
            ("name", self.spec.name().into()),
            ("result", failed.is_empty().into()),
            ("comment", Value::Str(comment)),
            ("changes", Value::map([("ret", Value::map(returns))])),
            (
                "duration",
                Value::Float(now.since(self.began).as_secs_f64() * 1000.0),
            ),
            ("__run_num__", Value::Int(number as i128)),
        ];
        let jid = batch
            .is_none()
            .then(|| ("__jid__", self.first.as_str().into()));
        let tag = format!("salt_|-{id}_|-{}_|-{}", self.spec.name(), self.spec.kind());
        (tag.into(), Value::map(fields.into_iter().chain(jid)))
    }
}

fn reply(jid: &Jid) -> Value {
    Value::map([
        ("jid", jid.as_str().into()),
        ("tag", format!("salt/run/{jid}").into()),
    ])
}

fn state_run(data: Value, success: bool) -> Value {
    Value::map([
        ("data", data),
        ("outputter", "highstate".into()),
        ("retcode", i64::from(!success).into()),
    ])
}

//! The functions of a simulated minion. They change only that minion's own fields.

use std::time::Duration;

use super::description::{DurationRange, glob_matches, seconds};
use super::minion::{Minion, RunningJob, merged};
use super::states::{self, StateTree};
use super::{files, targets};
use crate::engine::call::functions::{Catalog, Function};
use crate::engine::data::time::Moment;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;

const REBOOT: DurationRange = DurationRange(3.0, 6.0);

pub struct Context<'a> {
    pub minion: &'a mut Minion,
    pub call: &'a Call,
    pub states: &'a StateTree,
    pub now: Moment,
    pub rng: &'a mut fastrand::Rng,
}

#[derive(Default)]
pub struct Outcome {
    pub value: Value,
    pub retcode: i64,
    pub takes: Duration,
    /// For each state of a state run, the part of `takes` that has passed when it ends.
    pub progress: Vec<f64>,
    pub effect: Option<Effect>,
}

/// A side effect that happens when the job returns.
pub enum Effect {
    RefreshCache,
    Kill(Jid),
    /// The minion is down for this long.
    Restart(Duration),
}

pub fn execute(context: &mut Context) -> Outcome {
    let call = context.call;
    if call.has_several() {
        return execute_each(context);
    }
    let (module, function) = call.fun.split_once('.').unwrap_or_default();
    let outcome = match module {
        "cmd" if function == "run" => cmd_run(context),
        "config" | "file" => files::answer(context),
        "grains" => grains(context, function),
        "match" => targets::answer(context.minion, call).map(Outcome::of),
        "pillar" => pillar(context, function),
        "pkg" => pkg(context, function),
        "saltutil" => saltutil(context, function),
        "service" => service(context, function),
        "state" if ["apply", "sls", "sls_id", "highstate", "test"].contains(&function) => {
            Some(states::apply(context))
        }
        "sys" => sys(function).map(Outcome::of),
        "test" => test(context, function),
        _ => other(context),
    };
    outcome.unwrap_or_else(|| {
        Outcome::failure(match Catalog::default().describe(&call.fun) {
            Some(_) => format!(
                "Simulated minions do not support this call of {}.",
                call.fun
            ),
            None => format!("'{}' is not available.", call.fun),
        })
    })
}

fn execute_each(context: &mut Context) -> Outcome {
    let (mut all, mut values) = (Outcome::default(), Vec::new());
    for call in context.call.parts() {
        let outcome = execute(&mut Context {
            call: &call,
            minion: context.minion,
            rng: context.rng,
            ..*context
        });
        values.push((call.fun.as_str().into(), outcome.value));
        all.retcode = all.retcode.max(outcome.retcode);
        all.takes += outcome.takes;
        all.effect = outcome.effect.or(all.effect);
    }
    all.value = Value::Map(values);
    all
}

impl<'a> Context<'a> {
    pub fn arg(&self, position: usize, name: &str) -> Option<&'a Value> {
        let keyword = self.call.keyword(name);
        keyword.or(self.call.positional().nth(position))
    }

    pub fn text(&self, position: usize, name: &str) -> Option<String> {
        Some(self.arg(position, name)?.python_str().into())
    }

    pub fn pace(&mut self) -> Duration {
        self.minion.spec.pace.pick(self.rng)
    }

    /// The result of `grains.get`, `pillar.get` or `config.get`.
    pub fn get_from(&self, data: &Value) -> Option<Value> {
        let found = at_path(data, &self.text(0, "key")?).or(self.arg(1, "default"));
        Some(found.cloned().unwrap_or("".into()))
    }

    /// Maps each positional argument to the value that `find` returns for it.
    fn each_named(&self, find: impl Fn(&str) -> Option<Value>) -> Value {
        let entry = |name: &Value| (name.clone(), find(&name.python_str()).unwrap_or("".into()));
        Value::Map(self.call.positional().map(entry).collect())
    }
}

impl Outcome {
    pub fn of(value: impl Into<Value>) -> Self {
        Self {
            value: value.into(),
            ..Self::default()
        }
    }

    pub fn failure(value: impl Into<Value>) -> Self {
        Self::of(value).with_retcode(1)
    }

    pub fn with_retcode(self, retcode: i64) -> Self {
        Self { retcode, ..self }
    }

    pub fn after(self, takes: Duration) -> Self {
        Self { takes, ..self }
    }

    fn then(mut self, effect: Effect) -> Self {
        self.effect = Some(effect);
        self
    }
}

fn at_path<'a>(data: &'a Value, path: &str) -> Option<&'a Value> {
    path.split(':').try_fold(data, Value::get)
}

fn cmd_run(context: &mut Context) -> Option<Outcome> {
    let command = context.text(0, "cmd")?;
    let (program, rest) = command.split_once(' ').unwrap_or((&command, ""));
    let outcome = match (program, rest.parse::<f64>()) {
        ("sleep", Ok(length)) => return Some(Outcome::of("").after(seconds(length))),
        ("exit", Ok(code)) => Outcome::of("").with_retcode(code as i64),
        ("echo", _) => Outcome::of(rest),
        ("hostname", _) => Outcome::of(&*context.minion.id),
        ("true", _) => Outcome::of(""),
        ("false", _) => Outcome::failure(""),
        _ => Outcome::of(format!("(simulated: `{command}` was not run)")),
    };
    Some(outcome.after(context.pace() / 4))
}

fn grains(context: &mut Context, function: &str) -> Option<Outcome> {
    let grains = &context.minion.grains;
    Some(Outcome::of(match function {
        "items" => grains.clone(),
        "ls" => Value::list(grains.as_map()?.iter().map(|(name, _)| name.clone())),
        "get" => context.get_from(grains)?,
        "item" => context.each_named(|path| at_path(grains, path).cloned()),
        "equals" => {
            let wanted = context.text(1, "value")?;
            let found = at_path(grains, &context.text(0, "key")?);
            found.is_some_and(|it| it.python_str() == wanted).into()
        }
        "set" | "setval" => return set_grain(context),
        _ => return None,
    }))
}

fn set_grain(context: &mut Context) -> Option<Outcome> {
    let (path, value) = (context.text(0, "key")?, context.arg(1, "val")?);
    let nest = |inner, step| Value::map([(step, inner)]);
    let grain = path.rsplit(':').fold(value.clone(), nest);
    let unloaded = &mut context.minion.spec.unloaded_grains;
    *unloaded = merged(&[unloaded, &grain]);
    context.minion.reload_grains();
    Some(match context.call.keyword("refresh_pillar") {
        Some(Value::Bool(false)) => Outcome::of(grain),
        _ => Outcome::of(grain).then(Effect::RefreshCache),
    })
}

fn pillar(context: &Context, function: &str) -> Option<Outcome> {
    let pillar = &context.minion.spec.pillar;
    Some(match function {
        "get" => Outcome::of(context.get_from(pillar)?),
        "item" => Outcome::of(context.each_named(|path| at_path(pillar, path).cloned())),
        "items" => Outcome::of(pillar.clone()).then(Effect::RefreshCache),
        _ => return None,
    })
}

fn pkg(context: &mut Context, function: &str) -> Option<Outcome> {
    let (name, pace) = (context.text(0, "name"), context.pace());
    let packages = &context.minion.spec.packages;
    let version = |name: &str| packages.get(name).map(|version| version.as_str().into());
    let (name, new) = match function {
        "list_pkgs" => {
            let all = packages.iter().map(|(name, it)| (&**name, (&**it).into()));
            return Some(Outcome::of(Value::map(all)));
        }
        "version" if context.call.positional().count() > 1 => {
            return Some(Outcome::of(context.each_named(version)));
        }
        "version" => return Some(Outcome::of(version(&name?).unwrap_or("".into()))),
        "install" if packages.contains_key(name.as_ref()?) => {
            return Some(Outcome::of(Value::map([])).after(pace));
        }
        "install" => (name?, context.text(2, "version").or(Some("1.0-1".into()))),
        "remove" => (name?, None),
        _ => return None,
    };
    let packages = &mut context.minion.spec.packages;
    let old = packages.remove(&name);
    packages.extend(new.clone().map(|new| (name.clone(), new)));
    let change = (old != new).then(|| {
        let versions = [("old", old), ("new", new)];
        Value::map(versions.map(|(side, it)| (side, it.unwrap_or_default().into())))
    });
    Some(Outcome::of(Value::map(change.map(|change| (&*name, change)))).after(pace))
}

fn saltutil(context: &mut Context, function: &str) -> Option<Outcome> {
    let jid = context.text(0, "jid").and_then(|jid| jid.parse().ok());
    let running = &context.minion.running;
    let named = jid.and_then(|jid: Jid| running.get(&jid));
    Some(match (function, named) {
        ("find_job", _) => Outcome::of(named.map_or(Value::map([]), RunningJob::describe)),
        ("running", _) => Outcome::of(Value::list(running.values().map(RunningJob::describe))),
        ("is_running", _) => {
            let pattern = context.text(0, "fun")?;
            let runs = running.values();
            let runs = runs.filter(|run| glob_matches(&pattern, &run.job.load.call.fun));
            Outcome::of(Value::list(runs.map(RunningJob::describe)))
        }
        ("kill_job" | "term_job", None) => Outcome::of(""),
        ("kill_job" | "term_job", Some(RunningJob { job, pid, .. })) => {
            let (jid, signal) = (&job.load.jid, if function == "kill_job" { 9 } else { 15 });
            Outcome::of(format!("Signal {signal} sent to job {jid} at pid {pid}"))
                .then(Effect::Kill(jid.clone()))
        }
        ("refresh_pillar", _) => Outcome::of(true).then(Effect::RefreshCache),
        ("refresh_grains" | "sync_grains" | "sync_all", _) => {
            context.minion.reload_grains();
            Outcome::of(true).then(Effect::RefreshCache)
        }
        _ => return None,
    })
}

fn service(context: &mut Context, function: &str) -> Option<Outcome> {
    let (name, pace) = (context.text(0, "name"), context.pace() / 2);
    let services = &mut context.minion.spec.services;
    if function == "get_all" {
        return Some(Outcome::of(Value::list(services.keys().cloned())));
    }
    let name = name?;
    Some(match (function, services.get_mut(&name)) {
        ("status", running) => Outcome::of(running.is_some_and(|running| *running)),
        ("available" | "enabled", found) => Outcome::of(found.is_some()),
        (_, None) => Outcome::failure(format!("ERROR: Unit {name}.service not found.")),
        ("start" | "restart" | "reload" | "stop", Some(running)) => {
            *running = function != "stop";
            Outcome::of(true).after(pace)
        }
        ("enable" | "disable", _) => Outcome::of(true),
        _ => return None,
    })
}

fn sys(function: &str) -> Option<Value> {
    let catalog = Catalog::default();
    let each = |describe: fn(&Function) -> Value| {
        Value::map(catalog.functions().map(|it| (&*it.name, describe(it))))
    };
    Some(match function {
        "list_functions" => Value::list(catalog.functions().map(|it| &*it.name)),
        "doc" => each(|it| format!("{}\n\n    salt '*' {}", it.doc, it.name).into()),
        "argspec" => each(|it| {
            let names = it.args.iter().filter_map(|arg| arg.split('=').next());
            let defaults = it.args.iter().filter_map(|arg| arg.split('=').nth(1));
            Value::map([
                ("args", Value::list(names)),
                ("defaults", Value::list(defaults)),
            ])
        }),
        _ => return None,
    })
}

fn test(context: &Context, function: &str) -> Option<Outcome> {
    let call = context.call;
    Some(match function {
        "ping" | "true" => Outcome::of(true),
        "false" => Outcome::of(false),
        "echo" => Outcome::of(context.arg(0, "text")?.clone()),
        "version" => Outcome::of(context.minion.release.to_string()),
        "sleep" => Outcome::of(true).after(seconds(context.arg(0, "length")?.as_f64()?)),
        "retcode" => {
            let code = context.arg(0, "code").and_then(Value::as_i64);
            Outcome::of(true).with_retcode(code.unwrap_or(42))
        }
        "arg" => {
            let keywords = call.keywords().map(|(name, value)| (name, value.clone()));
            Outcome::of(Value::map([
                ("args", Value::list(call.positional().cloned())),
                ("kwargs", Value::map(keywords)),
            ]))
        }
        _ => return None,
    })
}

fn other(context: &mut Context) -> Option<Outcome> {
    let minion = &context.minion;
    Some(match context.call.fun.as_str() {
        "cp.list_states" => Outcome::of(Value::list(context.states.keys().cloned())),
        "state.show_top" => {
            let files = Value::list(minion.spec.top.clone());
            Outcome::of(Value::map([("base", files)]))
        }
        "network.get_hostname" => Outcome::of(&*minion.id),
        "network.ip_addrs" => {
            let outward = minion.grains.texts("ipv4").filter(|it| *it != "127.0.0.1");
            Outcome::of(Value::list(outward))
        }
        "status.loadavg" => {
            let load = |span| (span, (f64::from(context.rng.u8(..)) / 100.0).into());
            Outcome::of(Value::map(["1-min", "5-min", "15-min"].map(load)))
        }
        "system.reboot" | "minion.restart" => {
            Outcome::of("").then(Effect::Restart(REBOOT.pick(context.rng)))
        }
        _ => return None,
    })
}

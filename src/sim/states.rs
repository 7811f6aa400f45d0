//! State runs on a simulated minion.

use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;

use super::description::seconds;
use super::modules::{Context, Outcome};
use crate::engine::data::value::Value;

/// The states of each state file.
pub type StateTree = IndexMap<String, Vec<State>>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct State {
    id: String,
    /// Such as `file.managed`.
    fun: String,
    name: Option<String>,
    /// The id of an earlier state. If that state fails, this one fails too.
    requires: Option<String>,
    /// Its share of the run's time.
    weight: Option<f64>,
    /// What it changes, the first time that it is applied.
    changes: Option<Value>,
    /// It makes those changes every time.
    repeats: bool,
    /// Makes the whole file fail to render, with this message.
    render_error: Option<String>,
}

pub fn apply(context: &mut Context) -> Outcome {
    if let Some(refusal) = refusal(context) {
        return Outcome::failure(Value::list([refusal]));
    }
    let tree = context.states;
    let only =
        (context.call.fun == "state.sls_id").then(|| context.text(0, "id_").unwrap_or_default());
    let files = match context.arg(usize::from(only.is_some()), "mods") {
        Some(mods) => mods.python_str().split(',').map(Into::into).collect(),
        None => context.minion.spec.top.clone(),
    };
    let mut states = Vec::new();
    for file in &files {
        let error = match tree.get(file) {
            Some(found) => {
                states.extend(found.iter().map(|state| (file.as_str(), state)));
                let error = found.iter().find_map(|state| state.render_error.as_ref());
                error.map(|error| format!("Rendering SLS 'base:{file}' failed: {error}"))
            }
            None => Some(format!("No matching sls found for '{file}' in env 'base'")),
        };
        if let Some(error) = error {
            return Outcome::failure(Value::list([error]));
        }
    }
    states.retain(|(_, state)| only.as_ref().is_none_or(|id| *id == state.id));
    run(context, &states)
}

/// A minion refuses a state run while another one is running.
fn refusal(context: &Context) -> Option<String> {
    let mut running = context.minion.running.iter();
    let (jid, run) = running.find(|(_, run)| run.job.load.call.fun.starts_with("state."))?;
    let started = jid.time().unwrap_or(context.now).timestamp();
    Some(format!(
        "The function \"{}\" is running as PID {} and was started at {} with jid {jid}",
        run.job.load.call.fun,
        run.pid,
        started.strftime("%Y, %b %d %H:%M:%S%.6f"),
    ))
}

fn run(context: &mut Context, states: &[(&str, &State)]) -> Outcome {
    let is_dry_run = context.call.fun == "state.test"
        || context.call.keyword("test").is_some_and(Value::is_truthy);
    let pace = context.pace().as_secs_f64();
    let mut failed: IndexMap<&str, &str> = IndexMap::new();
    let (mut results, mut ends) = (Vec::new(), Vec::new());
    let mut elapsed = Duration::ZERO;

    for (number, &(file, state)) in (0..).zip(states) {
        let name = state.name.as_deref().unwrap_or(&state.id);
        let minion = &mut *context.minion;
        let broken = state.requires.as_deref();
        let broken = broken.and_then(|id| Some(format!("{}.{id}", failed.get(id)?)));
        let is_applied = minion.applied.contains(&state.id) && !state.repeats;
        let pending = if is_applied { &None } else { &state.changes };
        let failure = minion.spec.failing.get(&state.id);
        let (result, comment, changes) = match (&broken, failure, pending) {
            (Some(root), ..) => {
                let comment = format!("One or more requisite failed: {root}");
                (false.into(), comment, &None)
            }
            (_, Some(comment), _) if !is_dry_run => (false.into(), comment.clone(), &None),
            (.., None) => (true.into(), format!("{name} needs no change"), &None),
            _ if is_dry_run => (Value::Nil, format!("{name} would be changed"), pending),
            _ => {
                minion.applied.insert(state.id.clone());
                (true.into(), format!("{name} was changed"), pending)
            }
        };
        if result == Value::Bool(false) {
            failed.insert(&state.id, file);
        }

        let share = state.weight.unwrap_or(0.05) * (0.7 + 0.6 * context.rng.f64());
        let takes = seconds(if broken.is_some() { 0.0 } else { pace * share });
        let started = (context.now + elapsed).timestamp().strftime("%T%.6f");
        let fields = [
            ("name", name.into()),
            ("changes", changes.clone().unwrap_or(Value::map([]))),
            ("result", result),
            ("comment", comment.into()),
            ("__sls__", file.into()),
            ("__run_num__", Value::Int(number)),
            ("start_time", started.to_string().into()),
            ("duration", (takes.as_micros() as f64 / 1e3).into()),
            ("__id__", state.id.as_str().into()),
        ];
        let skipped = broken.map(|_| ("__state_ran__", false.into()));
        let (module, function) = state.fun.split_once('.').unwrap_or(("test", "nop"));
        let key = format!("{module}_|-{}_|-{name}_|-{function}", state.id);
        results.push((key.into(), Value::map(fields.into_iter().chain(skipped))));
        elapsed += takes;
        ends.push(elapsed);
    }

    let whole = elapsed.max(Duration::from_micros(1));
    Outcome {
        value: Value::Map(results),
        retcode: if failed.is_empty() { 0 } else { 2 },
        takes: elapsed,
        progress: ends.iter().map(|end| end.div_duration_f64(whole)).collect(),
        effect: None,
    }
}

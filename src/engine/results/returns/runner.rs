//! A runner's or wheel function's return. The job cache keeps it inside an envelope, with no
//! retcode outside.

use super::state::{Outcome, StateRun};
use crate::engine::call::redact::Secrets;
use crate::engine::data::value::Value;
use crate::engine::protocol::jid::Jid;
use crate::engine::protocol::publish::Call;

/// The tag under which an orchestration announces its steps.
pub const CHANNEL: &str = "orchestration_jid";

pub fn channel(envelope: &Value) -> Option<Jid> {
    envelope
        .get("fun_args")?
        .as_list()?
        .last()?
        .text(CHANNEL)?
        .parse()
        .ok()
}

/// The call in an envelope or a `new` event, without the keywords that Salt adds.
pub fn call(envelope: &Value) -> Call {
    let args = envelope
        .get("fun_args")
        .and_then(Value::as_list)
        .unwrap_or_default();
    let call = Call::new(envelope.text("fun").unwrap_or_default(), args.to_vec());
    call.with_last_map_as_keywords()
        .without_keywords(|name| name == CHANNEL || name.starts_with("__"))
}

/// What the function itself returned, if `value` is such an envelope.
pub fn result(value: &Value) -> Option<&Value> {
    let fun = value.text("fun")?;
    let is_on_master = fun.starts_with("runner.") || fun.starts_with("wheel.");
    if is_on_master && value.get("jid").is_some() {
        value.get("return")
    } else {
        None
    }
}

/// An envelope repeats the arguments, which are no part of what the function returned.
pub fn with_masked_arguments(mut value: Value) -> Value {
    if result(&value).is_some()
        && let Some(returned) = value.remove("return")
    {
        value = Secrets::default().value(&value);
        if let Value::Map(entries) = &mut value {
            entries.push(("return".into(), returned));
        }
    }
    value
}

/// The state run of an orchestration, or else the whole result.
pub fn content(value: &Value) -> Option<&Value> {
    let result = result(value)?;
    match result.get("data").and_then(Value::as_map) {
        Some([(_, run)]) if result.text("outputter") == Some("highstate") => Some(run),
        _ => Some(result),
    }
}

pub fn has_failed(value: &Value) -> bool {
    let Some(result) = result(value) else {
        return false;
    };
    let has_retcode = |map: &Value| map.get("retcode").is_some_and(Value::is_truthy);
    // Salt reports a usage error as a success.
    let is_usage = |text: &str| text.trim_start().starts_with("Passed invalid arguments");
    value.get("success") == Some(&Value::Bool(false))
        || has_retcode(value)
        || has_retcode(result)
        || result.as_str().is_some_and(is_usage)
        || result.get("Error").is_some_and(Value::is_truthy)
        || (value
            .text("fun")
            .is_some_and(|it| it.starts_with("runner.state.orch"))
            && has_failed_state(result))
}

/// The jobs that the steps in an orchestration's envelope name.
pub fn step_jids(envelope: &Value) -> Vec<Jid> {
    let steps = content(envelope)
        .and_then(Value::as_map)
        .unwrap_or_default();
    steps
        .iter()
        .filter_map(|(_, step)| step.text("__jid__")?.parse().ok())
        .collect()
}

/// `orchestrate_single` and `orchestrate_high` give no retcode, only the run under the master's id.
fn has_failed_state(result: &Value) -> bool {
    let runs = result
        .get("data")
        .unwrap_or(result)
        .as_map()
        .unwrap_or_default()
        .iter();
    runs.filter_map(|(_, run)| StateRun::read(run))
        .any(|run| run.with(Outcome::Failed).next().is_some())
}

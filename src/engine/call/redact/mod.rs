//! The one rule for what is secret, for every screen, output and file.
//!
//! A value is secret by its name: a keyword's, a key's in a map, a parameter's in the function's
//! signature, or the word before it. Secrets inside text are found by [`text`].

mod in_text;
mod names;
mod signatures;
#[cfg(test)]
mod tests;

pub use in_text::{target, template, text};
pub use names::is_secret_word;
pub use signatures::Secrets;

use super::args::{self, spell};
use super::functions::Brief;
use crate::engine::data::value::Value;
use crate::engine::protocol::publish::Call;
use crate::engine::results::returns;
use crate::engine::target::Pillar;
use names::{PILLAR, is_secret_name};

pub const MASK: &str = "********";

const MAX_DETAILS: usize = 120;
/// The keywords that hold the value in a pair such as `key=api_token val=X`.
const VALUE_KEYWORDS: [&str; 4] = ["val", "value", "data", "stdin"];
/// Where a load, a return or a running job has the arguments of its `fun`.
const ARGUMENT_FIELDS: [&str; 2] = ["arg", "fun_args"];

impl Secrets {
    /// A copy of `call` with its secrets and its pillar masked.
    pub fn call(&self, call: &Call) -> Call {
        let parts = call.parts();
        Call {
            options: self.value(&call.options),
            ..Call::of_parts(parts.iter().map(|part| self.one_call(part)).collect())
        }
    }

    fn one_call(&self, call: &Call) -> Call {
        let positional = call.positional().map(|value| (None, value));
        let keywords = call.keywords().map(|(name, value)| (Some(name), value));
        let given: Vec<_> = positional.chain(keywords).collect();
        let values = self.arguments(&call.fun, &given, Pillar::Masked);
        let is_same = values.iter().eq(given.iter().map(|(_, value)| *value));
        if is_same {
            return call.clone();
        }
        let mut masked = Call::new(&call.fun, []);
        for ((name, _), value) in given.iter().zip(values) {
            match name {
                Some(name) => masked = masked.with_keyword(self.keyword_name(call, name), value),
                None => masked.args.push(value),
            }
        }
        masked
    }

    /// Masks a keyword name that is part of a secret: Salt splits a positional secret at `=`.
    pub fn keyword_name<'a>(&self, call: &Call, name: &'a str) -> &'a str {
        if self.is_cut_secret(&call.fun, call.positional().count(), name) {
            MASK
        } else {
            name
        }
    }

    fn is_cut_secret(&self, fun: &str, positional: usize, name: &str) -> bool {
        name.contains(char::is_uppercase) && self.is_secret_position(fun, positional + 1)
    }

    /// The masked value of each argument, which is a keyword if it has a name.
    pub fn arguments(
        &self,
        fun: &str,
        given: &[(Option<&str>, &Value)],
        pillar: Pillar,
    ) -> Vec<Value> {
        let names_a_secret = |value: &Value| {
            (!fun.starts_with("state.") || fun == "state.single")
                && value.as_str().is_some_and(names::is_secret_path)
        };
        let has_secret_name = given.iter().any(|(_, value)| names_a_secret(value));
        let positional = given.iter().filter(|(name, _)| name.is_none()).count();
        let scheduled = given.iter().find(|(name, _)| *name == Some("function"));
        let (mut position, mut follows_name) = (0, false);
        let mask = |&(name, value): &(Option<&str>, &Value)| {
            let is_secret = match name {
                Some(PILLAR) => pillar == Pillar::Masked,
                Some("job_args") if let Some((_, fun)) = scheduled => {
                    return self.arg_array(fun, value);
                }
                Some(name) => {
                    self.is_secret_keyword(fun, name)
                        || self.is_cut_secret(fun, positional, name)
                        || (has_secret_name && VALUE_KEYWORDS.contains(&name))
                }
                None => {
                    position += 1;
                    std::mem::replace(&mut follows_name, names_a_secret(value))
                        || self.is_secret_position(fun, position)
                }
            };
            // A minion reads positional text such as `password=two words` as one keyword.
            match (name, value.as_str().and_then(args::keyword)) {
                _ if is_secret => hidden(value),
                (None, Some((name, _)))
                    if name.starts_with(char::is_lowercase) && is_secret_name(name) =>
                {
                    format!("{name}={MASK}").into()
                }
                _ => self.value(value),
            }
        };
        given.iter().map(mask).collect()
    }

    /// A copy of an event, or of any other value, without its secrets.
    pub fn value(&self, value: &Value) -> Value {
        match value {
            Value::Map(entries) => {
                let fun = value.get("fun");
                let entry = |(key, inner): &(Value, Value)| {
                    let name = key.as_str().unwrap_or_default();
                    let masked = match fun {
                        _ if name == PILLAR || is_secret_name(name) => hidden(inner),
                        Some(fun) if ARGUMENT_FIELDS.contains(&name) => self.arg_array(fun, inner),
                        _ if name == "tgt" => target_value(inner),
                        _ => self.value(inner),
                    };
                    (key.clone(), masked)
                };
                Value::Map(entries.iter().map(entry).collect())
            }
            Value::List(items) => Value::List(items.iter().map(|it| self.value(it)).collect()),
            Value::Str(raw) => text(raw).into(),
            _ => value.clone(),
        }
    }

    /// The arguments of a masked call that its [`Brief`] omits, each formatted by `show`.
    pub fn details(&self, call: &Call, show: fn(&Value) -> String) -> Vec<String> {
        if call.has_several() {
            let parts = call.parts();
            return parts.iter().flat_map(|it| self.details(it, show)).collect();
        }
        let rest = Brief::rest_of(&self.call(call));
        let keywords = rest
            .keywords()
            .map(|(name, value)| format!("{name}={}", show(value)));
        rest.positional().map(show).chain(keywords).collect()
    }

    /// A call as one escaped line for a prompt. Only the arguments after the [`Brief`] are cut.
    pub fn describe(&self, call: &Call) -> String {
        let details = self.details(call, returns::headline).join(" ");
        let line = format!(
            "{} {}",
            Brief::of(call),
            crate::engine::data::text::abridged(&details, MAX_DETAILS)
        );
        line.trim_end().to_owned()
    }

    /// A typed line with its secrets masked, for the history. The review rejects a line that
    /// contains a mask, so a recalled line cannot run with the mask as a value.
    pub fn typed_line(&self, line: &str) -> String {
        let words = args::split(line).unwrap_or_default();
        let parsed = words
            .split_first()
            .map(|(fun, rest)| args::parse(fun, rest, &[]));
        let Some(Ok(parsed)) = parsed else {
            return text(line.trim());
        };
        let masked = parsed.masked(self, Pillar::Masked);
        let mut kept = vec![parsed.call.fun.clone()];
        for (argument, masked) in parsed.arguments.iter().zip(masked) {
            let prefix = |name| format!("{}=", self.keyword_name(&parsed.call, name));
            let word = match masked {
                _ if masked == argument.value => spell::shell_word(&argument.typed),
                Value::Str(all) if all == MASK => all,
                Value::Str(part) => spell::shell_word(&part),
                _ => spell::word(&masked),
            };
            kept.push(argument.name.as_deref().map_or(String::new(), prefix) + &word);
        }
        if kept.iter().any(|word| word.contains(MASK)) {
            kept.join(" ")
        } else {
            line.trim().into()
        }
    }

    /// Salt's `arg` array, or one such array for each function of a compound job.
    fn arg_array(&self, fun: &Value, args: &Value) -> Value {
        match (fun, args) {
            (Value::Str(fun), Value::List(args)) => {
                Value::List(self.call(&Call::new(fun, args.clone())).args)
            }
            (Value::List(funs), Value::List(arrays)) => {
                let each = funs.iter().zip(arrays);
                Value::list(each.map(|(fun, args)| self.arg_array(fun, args)))
            }
            _ => self.value(args),
        }
    }
}

/// Masks a value. A switch such as `allow_passwordless=True` is not a secret.
fn hidden(value: &Value) -> Value {
    match value {
        Value::Nil | Value::Bool(_) => value.clone(),
        _ => MASK.into(),
    }
}

fn target_value(value: &Value) -> Value {
    match value {
        Value::Str(raw) => target(raw).into(),
        Value::List(words) => Value::list(words.iter().map(target_value)),
        _ => value.clone(),
    }
}

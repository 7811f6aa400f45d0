//! Hiding secrets in loads, events and arguments before they are shown or exported.

mod typed;

pub use typed::{mentions_secret, without_secrets};

use super::publish::Call;
use super::value::Value;

pub const MASK: &str = "********";

const SECRET_NAMES: &[&str] = &["key", "pub", "tok", "aes", "sig", "pass", "pwd", "pillar"];
const SECRET_PARTS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "_key",
    "apikey",
    "_pass",
    "authorization",
];

/// Whether a field or keyword of this name is likely to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase().replace('-', "_");
    SECRET_NAMES.contains(&name.as_str()) || SECRET_PARTS.iter().any(|part| name.contains(part))
}

/// A copy of `value` without what stands under a secret's name, as a key or as `name=text`.
pub fn masked(value: &Value) -> Value {
    match value {
        Value::Map(entries) => Value::Map(
            entries
                .iter()
                .map(
                    |(key, value)| match key.as_str().is_some_and(is_secret_name) {
                        true => (key.clone(), MASK.into()),
                        false => (key.clone(), masked(value)),
                    },
                )
                .collect(),
        ),
        Value::List(items) => Value::List(items.iter().map(masked).collect()),
        Value::Str(text)
            if text.contains("PRIVATE KEY-----") || text.contains("PUBLIC KEY-----") =>
        {
            MASK.into()
        }
        Value::Str(text) => match before_secret(text) {
            Some(start) => format!("{start}={MASK}").into(),
            None => value.clone(),
        },
        _ => value.clone(),
    }
}

/// The value of one of `fun`'s keyword arguments, masked.
pub fn keyword(fun: &str, name: &str, value: &Value) -> Value {
    let names_a_grain = name == "key" && fun.starts_with("grains.");
    match is_secret_name(name) && !names_a_grain {
        true => MASK.into(),
        false => masked(value),
    }
}

/// Each argument of a call as a word, masked and then put into words by `show`.
pub fn arguments(call: &Call, show: fn(&Value) -> String) -> impl Iterator<Item = String> {
    let keywords = call
        .keywords()
        .map(move |(name, value)| format!("{name}={}", show(&keyword(&call.fun, name, value))));
    call.positional()
        .map(move |value| show(&masked(value)))
        .chain(keywords)
}

/// `text` up to the first `=` that follows a secret's name.
fn before_secret(text: &str) -> Option<&str> {
    let mut starts = text.match_indices('=').map(|(at, _)| &text[..at]);
    starts.find(|start| {
        let name = start.trim_end().rsplit(|char| !is_name_part(char)).next();
        name.is_some_and(|name| is_secret_name(name.trim_start_matches('-')))
    })
}

fn is_name_part(char: char) -> bool {
    char.is_alphanumeric() || "_-".contains(char)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_wherever_it_stands_in_a_command() {
        let call = Call::new("cmd.run", ["mysql --user=ann --password=hunter2".into()]);
        let words = Vec::from_iter(arguments(&call.with_keyword("key", 1.into()), |it| {
            it.python_str().into()
        }));
        assert_eq!(
            words,
            ["mysql --user=ann --password=********", "key=********"]
        );
        assert_eq!(
            keyword("grains.setval", "key", &"rack".into()),
            "rack".into()
        );
    }

    #[test]
    fn secrets_are_hidden_at_any_depth() {
        let load = Value::map([
            ("fun", "user.add".into()),
            ("arg", Value::list(["bob", "db_password=hunter2"])),
            ("kwargs", Value::map([("Token", "abc".into())])),
        ]);
        assert_eq!(
            masked(&load).python_repr(),
            "{'fun': 'user.add', 'arg': ['bob', 'db_password=********'], 'kwargs': {'Token': '********'}}"
        );
    }
}

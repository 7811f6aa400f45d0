//! Hiding secrets in loads, events and arguments before they are shown or exported.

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
        Value::Str(text) => match text.split_once('=') {
            Some((name, _)) if is_secret_name(name) => format!("{name}={MASK}").into(),
            _ => value.clone(),
        },
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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

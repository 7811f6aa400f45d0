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
        Value::Str(text) => without_values(text).into(),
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

/// A command line with each `secret=value` masked. The rest stays, or a mask could hide a command.
fn without_values(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('=') {
        let name = before
            .trim_end()
            .rsplit(|char| !is_name_part(char) && char != '.')
            .next()
            .unwrap_or_default();
        kept.extend([before, "="]);
        rest = after;
        if name
            .split('.')
            .any(|part| is_secret_name(part.trim_start_matches('-')))
        {
            // Salt reads such an argument as one keyword, spaces and all.
            let is_keyword = kept.len() == name.len() + 1 && name.starts_with(char::is_lowercase);
            rest = if is_keyword {
                ""
            } else {
                after_word(after.trim_start())
            };
            kept.push_str(MASK);
        }
    }
    kept + rest
}

/// What follows the first word, as a shell would end it.
fn after_word(text: &str) -> &str {
    let (mut quote, mut is_escaped) = (None, false);
    let end = text.find(|char: char| {
        match (std::mem::take(&mut is_escaped), quote, char) {
            (true, ..) => {}
            (_, None | Some('"'), '\\') => is_escaped = true,
            (_, None, '\'' | '"') => quote = Some(char),
            (_, None, _) => return char.is_whitespace() || ";|&".contains(char),
            (_, Some(open), _) => quote = (char != open).then_some(open),
        }
        false
    });
    &text[end.unwrap_or(text.len())..]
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
    fn a_mask_hides_the_value_and_no_more() {
        for (text, shown) in [
            ("mysql --password=x -e DROP", "mysql --password=* -e DROP"),
            (r#"A=1 TOKEN='a b'"\" c"; rm x"#, "A=1 TOKEN=*; rm x"),
            ("set token.value = x|tee", "set token.value =*|tee"),
            ("password=two words", "password=*"),
        ] {
            assert_eq!(masked(&text.into()), shown.replace('*', MASK).into());
        }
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

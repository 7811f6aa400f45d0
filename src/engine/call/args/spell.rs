//! Formats values and calls as a command line.

use super::{parse, split, value};
use crate::engine::data::value::Value;
use crate::engine::protocol::publish::Call;

/// The command line that parses to exactly this call. `None` if there is none, as for bytes.
pub fn line(call: &Call) -> Option<String> {
    let positional = call.positional().map(word);
    let keywords = call
        .keywords()
        .map(|(name, value)| format!("{name}={}", word(value)));
    let words: Vec<_> = [call.fun.clone()]
        .into_iter()
        .chain(positional)
        .chain(keywords)
        .collect();
    let line = words.join(" ");
    let again = parse(&call.fun, split(&line).ok()?.get(1..)?, &[])
        .ok()?
        .call;
    (again.positional().eq(call.positional()) && again.keywords().eq(call.keywords()))
        .then_some(line)
}

/// The shell word that Salt reads as this value.
pub fn word(wanted: &Value) -> String {
    shell_word(&match wanted {
        Value::Nil => "None".into(),
        Value::Str(text) if value(text) == *wanted && !text.contains(char::is_control) => {
            text.clone()
        }
        // Salt keeps the quotes on a value that contains `#`, so `#` needs an escape.
        Value::Str(text) if !text.contains(|char: char| char == '#' || char.is_control()) => {
            format!("'{}'", text.replace('\'', "''"))
        }
        _ => flow(wanted),
    })
}

pub fn shell_word(text: &str) -> String {
    let is_bare = |char: char| char.is_alphanumeric() || "_-+.,/:@%".contains(char);
    match text {
        _ if !text.is_empty() && text.chars().all(is_bare) => text.to_owned(),
        _ if text.contains('\'') && !text.contains(['"', '$', '`', '\\', '!']) => {
            format!("\"{text}\"")
        }
        _ => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::Nil => "null".into(),
        Value::Str(text) => serde_json::Value::from(text.as_str())
            .to_string()
            .replace('#', r"\x23"),
        Value::List(items) => format!(
            "[{}]",
            items.iter().map(flow).collect::<Vec<_>>().join(", ")
        ),
        Value::Map(entries) => {
            let entries = entries
                .iter()
                .map(|(key, value)| format!("{}: {}", flow(key), flow(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        _ => value.python_repr(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_typed_so_that_it_comes_out_the_same() {
        let call = Call::new(
            "cmd.run",
            [
                "echo 'a' # b".into(),
                "1.10".into(),
                7.into(),
                "a\nb".into(),
            ],
        )
        .with_keyword("env", Value::map([("A", "no".into()), ("B", Value::Nil)]));
        assert_eq!(
            line(&call).unwrap(),
            r#"cmd.run "echo 'a' # b" "'1.10'" 7 '"a\nb"' env='{"A": "no", "B": null}'"#
        );
    }

    #[test]
    fn what_cannot_be_typed_is_not_approximated() {
        assert_eq!(line(&Call::new("a.b", [Value::Bin(vec![1])])), None);
    }
}

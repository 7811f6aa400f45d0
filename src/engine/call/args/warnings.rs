//! Warnings about arguments that Salt will convert, and how to quote them to prevent that.

use std::collections::HashMap;
use std::fmt;

use indexmap::IndexSet;

use super::{Argument, Parsed, keyword, spell, type_name};
use crate::engine::call::redact::{self, MASK, Secrets};
use crate::engine::data::value::Value;
use crate::engine::data::{text, yaml};
use crate::engine::target::Pillar;

const QUOTED_LENGTH: usize = 60;

/// Displays as one escaped sentence with both parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArgumentWarning {
    /// What Salt does, such as `16:34 becomes the integer 994`.
    pub effect: String,
    /// The same word, quoted for a shell or the console so that it stays text.
    pub spelling: Option<String>,
}

impl fmt::Display for ArgumentWarning {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&text::line(&self.effect))?;
        match &self.spelling {
            Some(word) => write!(formatter, "; to keep the text, write {}", text::line(word)),
            None => Ok(()),
        }
    }
}

impl Parsed {
    /// The warnings for each argument. They never contain a secret.
    pub fn argument_warnings(&self, secrets: &Secrets) -> Vec<Vec<ArgumentWarning>> {
        let (fun, arguments) = (self.call.fun.as_str(), &self.arguments);
        let names = arguments.iter().map(|argument| argument.name.as_deref());
        let last: HashMap<_, _> = names.zip(0..).collect();
        let takes_command =
            fun.starts_with("cmd.run") || matches!(fun, "cmd.shell" | "cmd.retcode");
        let lacks_command =
            takes_command && !last.contains_key(&None) && !last.contains_key(&Some("cmd"));
        let parameter = match fun {
            _ if takes_command => Some("cmd"),
            "test.echo" => Some("text"),
            _ => None,
        };
        let of = |(at, (argument, masked)): (usize, (&Argument, Value))| {
            let is_hidden = masked.as_str() == Some(MASK);
            let by_accident = |name, typed| {
                let typed = if is_hidden { MASK } else { typed };
                vec![accidental_keyword(name, typed, parameter)]
            };
            let cut_secret = || {
                let effect = "a secret contains `=`, so it becomes a keyword; put the parameter's name before it";
                vec![ArgumentWarning::of(effect)]
            };
            match argument.name.as_deref() {
                Some(name) if secrets.keyword_name(&self.call, name) != name => cut_secret(),
                Some(name) if last.get(&Some(name)) != Some(&at) => vec![ArgumentWarning::of(
                    format!("{name} is given again later, and only the last one counts"),
                )],
                Some(name)
                    if is_variable(name) || (lacks_command && argument.typed.contains(' ')) =>
                {
                    by_accident(name, &argument.typed)
                }
                Some(_) => conversions(argument, &masked),
                // Quoting stops the client, but the minion parses keywords a second time.
                None => match argument.value.as_str().and_then(keyword) {
                    Some((name, typed)) if !is_hidden => by_accident(name, typed),
                    Some(_) => cut_secret(),
                    None => conversions(argument, &masked),
                },
            }
        };
        let masked = self.masked(secrets, Pillar::Shown);
        arguments.iter().zip(masked).enumerate().map(of).collect()
    }
}

impl ArgumentWarning {
    fn of(effect: impl Into<String>) -> Self {
        Self {
            effect: effect.into(),
            spelling: None,
        }
    }
}

/// Salt's parameters are lower-case, so `FOO=` was meant for a shell or a file.
fn is_variable(name: &str) -> bool {
    name.contains(char::is_uppercase) && !name.contains(char::is_lowercase)
}

fn accidental_keyword(name: &str, typed: &str, parameter: Option<&str>) -> ArgumentWarning {
    let word = redact::text(&format!("{name}={typed}"));
    let (shown, spelling) = (abridged(&word), spell::shell_word(&word));
    let effect = format!("{shown} becomes the keyword {name}");
    let Some(parameter) = parameter else {
        return ArgumentWarning::of(format!(
            "{effect}; to keep the text, put the parameter's name first, as in <parameter>={spelling}"
        ));
    };
    let spelling = Some(format!("{parameter}={spelling}"));
    ArgumentWarning { effect, spelling }
}

/// `masked` is the argument's value with secrets masked.
fn conversions(argument: &Argument, masked: &Value) -> Vec<ArgumentWarning> {
    let Argument { name, typed, value } = argument;
    let prefix = name
        .as_ref()
        .map_or(String::new(), |name| format!("{name}="));
    let effect = match value {
        Value::Str(kept) if kept == typed => {
            let meant_as_map = name.is_some() && typed.starts_with('{');
            let error = meant_as_map.then(|| yaml::load(typed).err()).flatten();
            let effect =
                error.map(|error| format!("{prefix}{{...}} stays text, not a map ({error})"));
            return Vec::from_iter(effect.map(ArgumentWarning::of));
        }
        Value::Str(_) if typed.starts_with(['\'', '"']) => None,
        Value::List(items) if items.len() == 1 && typed.starts_with("[ ") => {
            Some(format!("{} becomes a list", abridged(typed)))
        }
        Value::List(_) | Value::Map(_) if typed.starts_with(['[', '{']) => {
            return nested_conversions(argument, masked, &prefix);
        }
        _ => change(typed, value),
    };
    Vec::from_iter(effect.map(|effect| {
        if masked == value {
            ArgumentWarning {
                effect,
                spelling: Some(prefix + &spell::word(&typed.as_str().into())),
            }
        } else {
            ArgumentWarning::of(format!(
                "{} will not arrive as typed; to keep the text, write {prefix}\"'...'\"",
                name.as_deref().unwrap_or("a secret")
            ))
        }
    }))
}

/// Warns of each conversion in a list or map. The last warning has the fully quoted argument.
fn nested_conversions(argument: &Argument, masked: &Value, prefix: &str) -> Vec<ArgumentWarning> {
    let typed = &argument.typed;
    let place = argument
        .name
        .as_ref()
        .map_or(String::new(), |name| format!("in {name}, "));
    let (mut effects, mut quoted, mut done) = (IndexSet::new(), String::new(), 0);
    for range in yaml::plain_scalars(typed) {
        let (Some(before), Some(word)) = (typed.get(done..range.start), typed.get(range.clone()))
        else {
            continue;
        };
        let value = yaml::load(word)
            .ok()
            .filter(|value| value.as_str().is_none());
        let Some((effect, value)) = value.and_then(|value| Some((change(word, &value)?, value)))
        else {
            continue;
        };
        effects.insert(if *masked == argument.value || holds(masked, &value) {
            format!("{place}{effect}")
        } else {
            format!("{place}a secret will not arrive as typed")
        });
        quoted += &format!("{before}\"{word}\"");
        done = range.end;
    }
    quoted += typed.get(done..).unwrap_or_default();
    let mut argument_warnings: Vec<_> = effects.into_iter().map(ArgumentWarning::of).collect();
    match argument_warnings.last_mut() {
        // A pillar may hold secrets under any name.
        Some(last) if *masked != argument.value || prefix == "pillar=" => {
            last.effect += "; quote a value to keep its text";
        }
        Some(last) => last.spelling = Some(format!("{prefix}{}", spell::shell_word(&quoted))),
        None => {}
    }
    argument_warnings
}

fn holds(whole: &Value, part: &Value) -> bool {
    match whole {
        Value::List(items) => items.iter().any(|item| holds(item, part)),
        Value::Map(entries) => entries
            .iter()
            .any(|(key, value)| key == part || holds(value, part)),
        _ => whole == part,
    }
}

/// Describes how `typed` is converted. `None` if `value` prints the same.
fn change(typed: &str, value: &Value) -> Option<String> {
    let (shown, becomes) = (abridged(typed), abridged(&value.python_repr()));
    match value {
        Value::Nil if matches!(typed, "" | "None" | "null") => None,
        Value::Nil => Some(format!("{shown} becomes null")),
        _ if value.python_str().eq_ignore_ascii_case(typed) => None,
        _ => Some(format!(
            "{shown} becomes the {} {becomes}",
            type_name(value)
        )),
    }
}

fn abridged(text: &str) -> String {
    text::abridged(text, QUOTED_LENGTH)
}

#[cfg(test)]
mod tests {
    use crate::engine::call::args::{parse, split};

    fn warnings(line: &str) -> String {
        let words = split(line).unwrap();
        let parsed = parse(&words[0], &words[1..], &[]).unwrap();
        let argument_warnings = parsed.argument_warnings(&Default::default()).concat();
        argument_warnings
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("\n")
    }

    #[test]
    fn each_surprise_has_its_spelling() {
        let cases = [
            (
                "at.at 16:34",
                r#"16:34 becomes the integer 994; to keep the text, write "'16:34'""#,
            ),
            (
                "pkg.install version=1.10",
                r#"1.10 becomes the float 1.1; to keep the text, write version="'1.10'""#,
            ),
            (
                "grains.set a yes",
                r#"yes becomes the boolean True; to keep the text, write "'yes'""#,
            ),
            (
                "cmd.run 'FOO=bar env'",
                "FOO=bar env becomes the keyword FOO; to keep the text, write cmd='FOO=bar env'",
            ),
            (
                "cmd.run \"'a=b env'\"",
                "a=b env becomes the keyword a; to keep the text, write cmd='a=b env'",
            ),
            (
                "cmd.run '[ -f x ]'",
                r#"[ -f x ] becomes a list; to keep the text, write "'[ -f x ]'""#,
            ),
            (
                "a.b 'v=[1.10, x, no]'",
                concat!(
                    "in v, 1.10 becomes the float 1.1\n",
                    r#"in v, no becomes the boolean False; to keep the text, write v='["1.10", x, "no"]'"#
                ),
            ),
            (
                "a.b k=1 k=2",
                "k is given again later, and only the last one counts",
            ),
        ];
        for (line, warning) in cases {
            assert_eq!(warnings(line), warning);
        }
    }

    #[test]
    fn what_reads_as_typed_is_quiet() {
        let line = r#"cmd.run 'ls -l' 5 1.5 test=true None "'0755'" env='{A: 1, B: }' cwd='/a b'"#;
        assert_eq!(warnings(line), "");
    }

    #[test]
    fn secrets_are_not_repeated() {
        let shown = warnings(
            "mysql.user_create a b 0123 password=0123 'pillar={token: 0123, v: 1.10}' DB_PASSWORD=abc",
        );
        assert_eq!(shown.lines().count(), 5, "{shown}");
        assert!(!shown.contains("123") && !shown.contains("abc"), "{shown}");
    }
}

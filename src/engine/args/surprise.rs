//! Arguments that will not arrive as they look, and how to type them so that they do.

use std::collections::HashMap;
use std::fmt;

use super::{Argument, keyword, spell, type_name};
use crate::engine::redact::is_secret_name;
use crate::engine::text;
use crate::engine::value::Value;
use crate::engine::yaml;

const QUOTED_LENGTH: usize = 60;

/// Displays as one inert sentence with both parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Surprise {
    /// `16:34 becomes the integer 994`.
    pub effect: String,
    /// The whole word, quoted for a shell or the console, that keeps the text.
    pub spelling: Option<String>,
}

impl fmt::Display for Surprise {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&text::line(&self.effect))?;
        match &self.spelling {
            Some(word) => write!(formatter, "; to keep the text, write {}", text::line(word)),
            None => Ok(()),
        }
    }
}

pub fn annotate(fun: &str, arguments: &mut [Argument]) {
    let names = arguments.iter().map(|argument| argument.name.clone());
    let last: HashMap<_, _> = names.zip(0..).collect();
    let takes_command = fun.starts_with("cmd.run") || matches!(fun, "cmd.shell" | "cmd.retcode");
    let lacks_command =
        takes_command && !last.contains_key(&None) && !last.contains_key(&Some("cmd".to_owned()));
    let parameter = match fun {
        _ if takes_command => Some("cmd"),
        "test.echo" => Some("text"),
        _ => None,
    };
    for (at, argument) in arguments.iter_mut().enumerate() {
        argument.surprise = match &argument.name {
            Some(name) if last.get(&argument.name) != Some(&at) => Some(Surprise {
                effect: format!("{name} is given again later, and only the last one counts"),
                spelling: None,
            }),
            Some(name) if is_variable(name) || (lacks_command && argument.typed.contains(' ')) => {
                Some(keyword_by_accident(name, &argument.typed, parameter))
            }
            Some(name) if is_secret_name(name) && name != "pillar" => {
                retyped(argument).map(|_| Surprise {
                    effect: format!(
                        "{name} will not arrive as typed; to keep the text, write {name}=\"'...'\""
                    ),
                    spelling: None,
                })
            }
            Some(_) => retyped(argument),
            // Quotes get it past the client, but the minion looks for keywords once more.
            None => match argument.value.as_str().and_then(keyword) {
                Some((name, typed)) => Some(keyword_by_accident(name, typed, parameter)),
                None => retyped(argument),
            },
        };
    }
}

/// Salt's parameters are lower-case, so `FOO=` was meant for a shell or a file.
fn is_variable(name: &str) -> bool {
    name.contains(char::is_uppercase) && !name.contains(char::is_lowercase)
}

fn keyword_by_accident(name: &str, typed: &str, parameter: Option<&str>) -> Surprise {
    let word = format!("{name}={typed}");
    let (shown, spelling) = match is_secret_name(name) {
        true => (format!("{name}=..."), format!("'{name}=...'")),
        false => (abridged(&word), spelled(&word)),
    };
    let effect = format!("{shown} becomes the keyword {name}");
    match parameter {
        Some(parameter) => Surprise {
            effect,
            spelling: Some(format!("{parameter}={spelling}")),
        },
        None => Surprise {
            effect: format!(
                "{effect}; to keep the text, put its parameter's name first, as in <parameter>={spelling}"
            ),
            spelling: None,
        },
    }
}

fn retyped(argument: &Argument) -> Option<Surprise> {
    let Argument { typed, value, .. } = argument;
    let prefix = argument
        .name
        .as_ref()
        .map_or(String::new(), |name| format!("{name}="));
    let (effect, spelling) = match value {
        Value::Str(kept) if kept == typed => {
            let meant_as_data = argument.name.is_some() && typed.starts_with('{');
            let error = yaml::load(typed).err().filter(|_| meant_as_data)?;
            (
                format!("{prefix}{{...}} stays text, not a map ({error})"),
                None,
            )
        }
        Value::Str(_) if typed.starts_with(['\'', '"']) => return None,
        Value::List(items) if items.len() == 1 && typed.starts_with("[ ") => (
            format!("{} becomes a list", abridged(typed)),
            Some(spelled(typed)),
        ),
        Value::List(_) | Value::Map(_) if typed.starts_with(['[', '{']) => {
            let (effect, mended) = retyped_within(typed)?;
            // A pillar may hold secrets beside the value in question.
            match prefix == "pillar=" {
                true => (
                    format!("in pillar, {effect}; quote it to keep the text"),
                    None,
                ),
                false => (effect, Some(spell::shell_word(&mended))),
            }
        }
        _ => (change(typed, value)?, Some(spelled(typed))),
    };
    Some(Surprise {
        effect,
        spelling: spelling.map(|spelling| prefix + &spelling),
    })
}

/// The first change inside a list or a map, and the text with every such scalar quoted.
fn retyped_within(typed: &str) -> Option<(String, String)> {
    let (mut first, mut mended, mut done) = (None, String::new(), 0);
    for range in yaml::plain_scalars(typed) {
        let word = typed.get(range.clone())?;
        let value = yaml::load(word)
            .ok()
            .filter(|value| value.as_str().is_none());
        if let Some(effect) = value.and_then(|value| change(word, &value)) {
            first.get_or_insert(effect);
            mended += &format!("{}\"{word}\"", typed.get(done..range.start)?);
            done = range.end;
        }
    }
    Some((first?, mended + typed.get(done..)?))
}

/// What becomes of `typed`, unless `value` still reads the same.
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

fn spelled(text: &str) -> String {
    spell::word(&text.into())
}

fn abridged(text: &str) -> String {
    crate::engine::text::abridged(text, QUOTED_LENGTH)
}

#[cfg(test)]
mod tests {
    use crate::engine::args::{parse, split};

    fn warnings(line: &str) -> String {
        let words = split(line).unwrap();
        let parsed = parse(&words[0], &words[1..], &[]).unwrap();
        let surprises = parsed.arguments.iter().filter_map(|a| a.surprise.as_ref());
        surprises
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
                r#"1.10 becomes the float 1.1; to keep the text, write v='["1.10", x, "no"]'"#,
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
        let shown = warnings("a.b password=0123 'pillar={token: abc, v: 1.10}' DB_PASSWORD=abc");
        assert_eq!(shown.lines().count(), 3);
        assert!(!shown.contains("123") && !shown.contains("abc"), "{shown}");
    }
}

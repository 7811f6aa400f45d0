//! A job's arguments, read as the `salt` command reads them.

pub mod spell;
mod warnings;

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::redact::Secrets;
use crate::engine::data::value::Value;
use crate::engine::data::{text, yaml};
use crate::engine::protocol::publish::Call;
use crate::engine::target::Pillar;

/// Salt's default `max_event_size`. The bus would truncate the event of a larger job.
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub call: Call,
    /// One for each word, in the order typed.
    pub arguments: Vec<Argument>,
}

#[derive(Clone, PartialEq)]
pub struct Argument {
    /// `None` for a positional argument.
    pub name: Option<String>,
    /// The word, without its `name=`.
    pub typed: String,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArgsError {
    #[error("no function was given; name one, such as test.ping")]
    NoFunction,
    #[error("`{0}` is not a function; write it as module.function, such as test.ping")]
    NotAFunction(String),
    #[error("`{0}` names several functions; run them one at a time, or with `saltscope run`")]
    SeveralFunctions(String),
    #[error(
        "{functions} functions need {functions} lists of arguments, not {lists}; put `{separator}` between the lists, even empty ones, or choose another --args-separator"
    )]
    UnevenArguments {
        functions: usize,
        lists: usize,
        separator: String,
    },
    #[error("the arguments exceed {} MB; put the data on the file server", MAX_BYTES >> 20)]
    TooLarge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a quote is not closed, or the line ends in a backslash; close the quote or remove the backslash"
)]
pub struct SplitError;

/// The words of `line`, as a POSIX shell splits them. Nothing is expanded.
pub fn split(line: &str) -> Result<Vec<String>, SplitError> {
    shlex::split(line).ok_or(SplitError)
}

/// The call that `salt TARGET fun words...` sends. Keywords named in `no_parse` stay text.
pub fn parse(fun: &str, words: &[String], no_parse: &[String]) -> Result<Parsed, ArgsError> {
    check_function(fun)?;
    if words.iter().map(String::len).sum::<usize>() > MAX_BYTES {
        return Err(ArgsError::TooLarge);
    }
    let arguments: Vec<_> = words.iter().map(|word| argument(word, no_parse)).collect();

    let positional = arguments.iter().filter(|argument| argument.name.is_none());
    let mut call = Call::new(fun, positional.map(|argument| argument.value.clone()));
    let mut keywords = indexmap::IndexMap::from([("__kwarg__", Value::Bool(true))]);
    keywords.extend(
        arguments
            .iter()
            .filter_map(|argument| Some((argument.name.as_deref()?, argument.value.clone()))),
    );
    if arguments.iter().any(|argument| argument.name.is_some()) {
        call.args.push(Value::map(keywords));
    }
    Ok(Parsed { call, arguments })
}

/// As [`parse`], for `a.b,c.d` too. `separator` ends one function's arguments. If it does not stand
/// alone often enough, it also counts inside words.
pub fn parse_each(
    funs: &str,
    words: &[String],
    separator: &str,
    no_parse: &[String],
) -> Result<Vec<Parsed>, ArgsError> {
    let funs: Vec<_> = funs.split(',').collect();
    let mut groups: Vec<Vec<String>> = match funs.len() {
        1 => vec![words.to_vec()],
        _ => words
            .split(|word| word == separator)
            .map(<[_]>::to_vec)
            .collect(),
    };
    if groups.len() != funs.len() {
        groups = split_inside(words, separator);
    }
    if groups.len() != funs.len() {
        return Err(ArgsError::UnevenArguments {
            functions: funs.len(),
            lists: groups.len(),
            separator: text::line(separator).into_owned(),
        });
    }
    if words.iter().map(String::len).sum::<usize>() > MAX_BYTES {
        return Err(ArgsError::TooLarge);
    }
    let each = funs.into_iter().zip(groups);
    each.map(|(fun, words)| parse(fun, &words, no_parse))
        .collect()
}

fn split_inside(words: &[String], separator: &str) -> Vec<Vec<String>> {
    let (mut groups, mut group) = (Vec::new(), Vec::new());
    for word in words {
        for (at, piece) in word.split(separator).enumerate() {
            if at > 0 {
                groups.push(std::mem::take(&mut group));
            }
            if !piece.is_empty() || word.is_empty() {
                group.push(piece.to_owned());
            }
        }
    }
    groups.push(group);
    groups
}

/// `salt-call` reports its arguments as they were typed.
pub fn reparse(call: Call) -> Call {
    let words = call.args.iter().map(|arg| arg.as_str().map(String::from));
    let words: Option<Vec<_>> = words.collect();
    let parsed = words.and_then(|words| parse(&call.fun, &words, &[]).ok());
    parsed.map_or(call, |parsed| parsed.call)
}

/// The value that Salt parses from one typed argument.
pub fn value(text: &str) -> Value {
    let trimmed = text.trim();
    let is_grouped_digits =
        text.contains('_') && trimmed.chars().all(|c| c.is_ascii_digit() || c == '_');
    if matches!(trimmed, "" | "---" | "...")
        || matches!(text, "|" | "!")
        || is_grouped_digits
        || text.contains(['\t', '\r', '\n'])
    {
        return text.into();
    }
    if text == "None" {
        return Value::Nil;
    }
    let has_hash = text.contains('#');
    match yaml::load_line(text) {
        Some(Value::Str(_) | Value::Nil) if has_hash => text.into(),
        Some(Value::Bin(_)) if !has_hash => text.into(),
        Some(Value::Map(_)) if !has_hash && !text.starts_with('{') => text.into(),
        Some(Value::List(_)) if !has_hash && !text.starts_with('[') => text.into(),
        Some(value) => value,
        None => text.into(),
    }
}

/// A value's type in plain words.
pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Nil => "null",
        Value::Bool(_) => "boolean",
        Value::Int(_) => "integer",
        Value::Float(_) => "float",
        Value::Str(_) => "text",
        Value::Bin(_) | Value::Ext(..) => "bytes",
        Value::List(_) => "list",
        Value::Map(_) => "map",
    }
}

impl Parsed {
    /// Each argument's value, with secrets masked.
    pub fn masked(&self, secrets: &Secrets, pillar: Pillar) -> Vec<Value> {
        let given = self
            .arguments
            .iter()
            .map(|it| (it.name.as_deref(), &it.value));
        secrets.arguments(&self.call.fun, &given.collect::<Vec<_>>(), pillar)
    }
}

impl Argument {
    pub fn type_name(&self) -> &'static str {
        type_name(&self.value)
    }
}

/// Arguments may be secrets, so they stay out of panics and error text.
impl fmt::Debug for Argument {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}: hidden {}", self.name, self.type_name())
    }
}

fn check_function(fun: &str) -> Result<(), ArgsError> {
    let shown = || text::line(fun).chars().take(60).collect();
    let is_name = |part: &str| {
        !part.is_empty()
            && part
                .chars()
                .all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    match fun {
        "" => Err(ArgsError::NoFunction),
        _ if fun.contains(',') => Err(ArgsError::SeveralFunctions(shown())),
        _ if fun.contains('.') && fun.split('.').all(is_name) => Ok(()),
        _ => Err(ArgsError::NotAFunction(shown())),
    }
}

fn argument(word: &str, no_parse: &[String]) -> Argument {
    let (name, typed) = keyword(word).map_or((None, word), |(name, typed)| (Some(name), typed));
    let value = match (name, value(typed)) {
        (Some(name), _) if no_parse.iter().any(|kept| kept.trim() == name) => typed.into(),
        (None, Value::Int(number)) if is_jid_long(number) => number.to_string().into(),
        (_, value) => value,
    };
    Argument {
        name: name.map(str::to_owned),
        typed: typed.to_owned(),
        value,
    }
}

/// Salt treats any positional number of twenty characters as a job id.
fn is_jid_long(number: i128) -> bool {
    number.to_string().len() == 20
}

/// The name and the value of `name=value`.
pub fn keyword(word: &str) -> Option<(&str, &str)> {
    #[expect(clippy::expect_used, reason = "a constant pattern")]
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[\pL\p{Nl}\p{No}_][\pL\pN_.-]*$").expect("valid"));
    let (name, typed) = word.split_once('=')?;
    // Python's `$` also matches before a final line break.
    let typed = typed.strip_suffix('\n').unwrap_or(typed);
    (NAME.is_match(name) && !typed.starts_with('=') && !typed.contains('\n'))
        .then_some((name, typed))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(line: &str, no_parse: &[String]) -> String {
        let parsed = parse("test.arg", &split(line).unwrap(), no_parse).unwrap();
        Value::List(parsed.call.args).python_repr()
    }

    #[test]
    fn keywords_follow_the_positional_values() {
        assert_eq!(
            sent(
                "k=1 0755 'a: b' a==b '[a, 1]' j= k=no 20260102030405000000",
                &[]
            ),
            "[755, 'a: b', 'a==b', ['a', 1], '20260102030405000000', \
             {'__kwarg__': True, 'k': False, 'j': ''}]"
        );
        assert_eq!(
            sent("v=1.10 w=1.10", &["v".into()]),
            "[{'__kwarg__': True, 'v': '1.10', 'w': 1.1}]"
        );
    }

    #[test]
    fn several_functions_share_the_words() {
        let sent = |line, separator| {
            let each = parse_each("a.b,c.d", &split(line).unwrap(), separator, &[])?;
            let call = Call::of_parts(each.into_iter().map(|it| it.call).collect());
            Ok::<_, ArgsError>(Value::List(call.args).python_repr())
        };
        assert_eq!(sent(",os", ",").unwrap(), "[[], ['os']]");
        assert_eq!(sent("x,y , z", ",").unwrap(), "[['x,y'], ['z']]");
        assert_eq!(sent("1 2,3", ",").unwrap(), "[[1, 2], [3]]");
        assert_eq!(sent("x,y::z", "::").unwrap(), "[['x,y'], ['z']]");
        assert!(sent("", ",").is_err() && sent("a,b,c", ",").is_err());
    }

    #[test]
    fn bad_input_is_refused() {
        let refusal = |fun| parse(fun, &[], &[]).unwrap_err();
        assert_eq!(refusal(""), ArgsError::NoFunction);
        assert_eq!(refusal("ping"), ArgsError::NotAFunction("ping".into()));
        assert_eq!(
            refusal("a.b,c.d"),
            ArgsError::SeveralFunctions("a.b,c.d".into())
        );
        let huge = ["x".repeat(MAX_BYTES + 1)];
        assert_eq!(parse("a.b", &huge, &[]), Err(ArgsError::TooLarge));
        assert_eq!(split("echo 'open"), Err(SplitError));
    }
}

//! The methods of Python's `str`.

use super::arguments::{Arguments, flag, given};
use super::object::{Eval, Object, Stop, raise};
use super::{format, fuel, operators};
use crate::engine::outputters::python::{is_space, lines};

/// Every public attribute, implemented or not. Any other name is undefined.
pub const ATTRIBUTES: &str = "capitalize casefold center count encode endswith expandtabs find \
    format format_map index isalnum isalpha isascii isdecimal isdigit isidentifier islower \
    isnumeric isprintable isspace istitle isupper join ljust lower lstrip maketrans partition \
    removeprefix removesuffix replace rfind rindex rjust rpartition rsplit rstrip split splitlines \
    startswith strip swapcase title translate upper zfill";

pub fn method(text: &str, name: &str, arguments: &Arguments) -> Eval {
    fuel::burn_text(text.len())?;
    let only_text = || arguments.exactly::<1>().and_then(|[it]| string(it));
    Ok(match name {
        "format" => format::braces(text, arguments)?.into(),
        "split" | "rsplit" => split(text, name == "rsplit", arguments)?,
        "startswith" | "endswith" => {
            let [affix] = arguments.exactly()?;
            let affixes = match affix {
                Object::Tuple(affixes) => affixes,
                _ => std::slice::from_ref(affix),
            };
            let fits = |affix: &Object| match name {
                "startswith" => Ok(text.starts_with(string(affix)?)),
                _ => Ok(text.ends_with(string(affix)?)),
            };
            operators::any(affixes, fits)?.into()
        }
        "strip" | "lstrip" | "rstrip" => {
            let [chars] = arguments.bind([""])?;
            let chars = given(chars).map(string).transpose()?;
            let goes = |char| chars.map_or(is_space(char), |chars| chars.contains(char));
            match name {
                "lstrip" => text.trim_start_matches(goes).into(),
                "rstrip" => text.trim_end_matches(goes).into(),
                _ => text.trim_matches(goes).into(),
            }
        }
        "replace" => match arguments.bind([""; 3])? {
            [Some(old), Some(new), count] => replace(text, string(old)?, string(new)?, count)?,
            _ => return Err(Stop::Unsupported),
        },
        "join" => {
            let items = arguments.exactly::<1>()?[0].items()?;
            fuel::burn_text(text.len().saturating_mul(items.len()))?;
            let parts: Eval<Vec<_>> = items.iter().map(string).collect();
            parts?.join(text).into()
        }
        "find" | "rfind" | "index" | "rindex" => {
            let part = only_text()?;
            let found = if name.starts_with('r') {
                text.rfind(part)
            } else {
                text.find(part)
            };
            match found {
                Some(at) => text[..at].chars().count().into(),
                None if name.ends_with("find") => Object::Int(-1),
                None => return raise("`index` did not find the text"),
            }
        }
        "count" => text.matches(only_text()?).count().into(),
        "removeprefix" => text.strip_prefix(only_text()?).unwrap_or(text).into(),
        "removesuffix" => text.strip_suffix(only_text()?).unwrap_or(text).into(),
        "partition" | "rpartition" => {
            let separator = Some(only_text()?).filter(|it| !it.is_empty());
            let separator = separator.ok_or(Stop::Unsupported)?;
            let found = |(before, after)| [before, separator, after];
            let parts = match name {
                "partition" => text.split_once(separator).map_or([text, "", ""], found),
                _ => text.rsplit_once(separator).map_or(["", "", text], found),
            };
            Object::Tuple(parts.map(Object::from).into())
        }
        "splitlines" if !flag(arguments.bind(["keepends"])?[0], false)? => {
            fuel::burn(lines(text).count())?;
            Object::list(lines(text).map(Object::from))
        }
        "zfill" | "ljust" | "rjust" => {
            let width = arguments.exactly::<1>()?[0].as_int()?;
            let width = u16::try_from(width.max(0))
                .map_err(|_| Stop::Unsupported)?
                .into();
            fuel::burn_text(width)?;
            match name {
                "ljust" => format!("{text:<width$}").into(),
                "rjust" => format!("{text:>width$}").into(),
                _ if text.starts_with(['-', '+']) => return Err(Stop::Unsupported),
                _ => format!("{text:0>width$}").into(),
            }
        }
        _ => arguments
            .exactly::<0>()
            .and_then(|_| without_arguments(text, name))?,
    })
}

/// An argument that Python refuses unless it is a string.
fn string(argument: &Object) -> Eval<&str> {
    match argument {
        Object::Str(_) => argument.as_str(),
        _ => argument.wrong_type("stands where a string is needed"),
    }
}

pub fn without_arguments(text: &str, name: &str) -> Eval {
    let all = |test: fn(&u8) -> bool| !text.is_empty() && text.as_bytes().iter().all(test);
    let has = |test: fn(&u8) -> bool| text.as_bytes().iter().any(test);
    Ok(match name {
        "lower" => text.to_lowercase().into(),
        "upper" => text.to_uppercase().into(),
        _ if !text.is_ascii() => return Err(Stop::Unsupported),
        "casefold" => text.to_lowercase().into(),
        "capitalize" => capitalized(text, |_| false).into(),
        "title" => capitalized(text, |before| !before.is_ascii_alphabetic()).into(),
        "isdigit" | "isdecimal" | "isnumeric" => all(u8::is_ascii_digit).into(),
        "isalpha" => all(u8::is_ascii_alphabetic).into(),
        "isalnum" => all(u8::is_ascii_alphanumeric).into(),
        "isspace" => all(|it| is_space(char::from(*it))).into(),
        "islower" => (has(u8::is_ascii_lowercase) && !has(u8::is_ascii_uppercase)).into(),
        "isupper" => (has(u8::is_ascii_uppercase) && !has(u8::is_ascii_lowercase)).into(),
        _ => return Err(Stop::Unsupported),
    })
}

/// ASCII text in lower case, but for its first character and each that follows a break.
pub fn capitalized(text: &str, is_break: fn(char) -> bool) -> String {
    let mut starts_word = true;
    let cased = |char: char| {
        if std::mem::replace(&mut starts_word, is_break(char)) {
            char.to_ascii_uppercase()
        } else {
            char.to_ascii_lowercase()
        }
    };
    text.chars().map(cased).collect()
}

pub fn replace(text: &str, old: &str, new: &str, count: Option<&Object>) -> Eval {
    fuel::burn_text(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, limit(count)?).into())
}

/// A negative count is no limit.
fn limit(count: Option<&Object>) -> Eval<usize> {
    let count = count.map_or(Ok(-1), Object::as_int)?;
    Ok(usize::try_from(count).unwrap_or(usize::MAX))
}

fn split(text: &str, from_right: bool, arguments: &Arguments) -> Eval {
    let [separator, count] = arguments.bind(["sep", "maxsplit"])?;
    let most = limit(count)?.saturating_add(1);
    let mut parts: Vec<_> = match given(separator).map(string).transpose()? {
        Some("") => return raise("`split` has an empty separator"),
        Some(separator) if from_right => text.rsplitn(most, separator).collect(),
        Some(separator) => text.splitn(most, separator).collect(),
        None => words(text, from_right, most),
    };
    if from_right {
        parts.reverse();
    }
    fuel::burn(parts.len())?;
    Ok(Object::list(parts.into_iter().map(Object::from)))
}

fn words(mut rest: &str, from_right: bool, most: usize) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        let cut = if from_right {
            rest = rest.trim_end_matches(is_space);
            rest.rsplit_once(is_space).map(|(rest, word)| (word, rest))
        } else {
            rest = rest.trim_start_matches(is_space);
            rest.split_once(is_space)
        };
        match cut {
            Some((word, after)) if words.len() + 1 < most => {
                words.push(word);
                rest = after;
            }
            _ => {
                words.extend(Some(rest).filter(|it| !it.is_empty()));
                return words;
            }
        }
    }
}

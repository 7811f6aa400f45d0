//! The filters of Jinja2 and Salt on single values. It passes the others on.

use super::arguments::{Arguments, flag, given, required};
use super::object::Object::{self, Bool, Float, Int, Markup, Str};
use super::object::{Eval, Stop};
use super::renderer::Renderer;
use super::{collections, format, fuel, operators, output, serializers, strings};
use crate::engine::outputters::python::{self, is_space};
use crate::engine::protocol::master::Release;

impl Renderer<'_, '_> {
    pub(super) fn filter(&mut self, name: &str, input: &Object, arguments: &Arguments) -> Eval {
        let text = || format::to_str(input);
        let none = || arguments.exactly::<0>().map(drop);
        Ok(match name {
            "default" | "d" => {
                let [default, if_false] = arguments.bind(["default_value", "boolean"])?;
                let is_replaced = match input {
                    Object::Undefined(_) | Object::Blank => true,
                    _ => flag(if_false, false)? && !input.truth()?,
                };
                if is_replaced {
                    default.cloned().unwrap_or("".into())
                } else {
                    input.clone()
                }
            }
            "string" => none().and(text())?.into(),
            "safe" if matches!(input, Markup(_)) => input.clone(),
            "safe" => Markup(none().and(text())?.into()),
            "skip" => none().map(|()| "".into())?,
            "lower" | "upper" | "capitalize" => {
                strings::without_arguments(&none().and(text())?, name)?
            }
            "title" if text()?.is_ascii() => {
                let is_break = |char| is_space(char) || "-({[<".contains(char);
                strings::capitalized(&none().and(text())?, is_break).into()
            }
            "trim" => strings::method(&text()?, "strip", arguments)?,
            "replace" => {
                let [old, new, count] = arguments.bind(["old", "new", "count"])?;
                let [old, new] = [old, new].map(|it| format::to_str(required(it)?));
                strings::replace(&text()?, &old?, &new?, given(count))?
            }
            "format" => {
                let values = match &arguments.positional[..] {
                    all if arguments.named.is_empty() => Object::Tuple(all.into()),
                    [] => Object::dict(
                        arguments
                            .named
                            .iter()
                            .map(|it| (Str(it.0.clone()), it.1.clone())),
                    )?,
                    _ => return Err(Stop::Unsupported),
                };
                format::percent(&text()?, &values)?.into()
            }
            "indent" => indent(input, arguments)?,
            "quote" => none().and(input.as_str()).map(shell_word)?.into(),
            "int" | "float" | "abs" | "round" => number(name, input, arguments)?,
            "to_bool" => Bool(match none().and(input.defined())? {
                Str(text) => ["yes", "1", "true"].contains(&text.to_lowercase().as_str()),
                Int(_) | Bool(_) => input.as_int()? > 0,
                Object::List(_) | Object::Dict(_) => input.truth()?,
                _ => input.type_name().map(|_| false).ok_or(Stop::Unsupported)?,
            }),
            "is_list" => self.test("list", input, arguments)?.into(),
            "is_iter" => {
                (self.test("iterable", input, arguments)? && !matches!(input, Str(_))).into()
            }
            "traverse" => {
                let [path, default, delimiter] = arguments.bind(["key", "default", "delimiter"])?;
                let found = collections::traverse(input, &collections::steps(path, delimiter)?)?;
                found.or(default.cloned()).unwrap_or(Object::None)
            }
            "regex_search" | "regex_match" | "regex_replace" => {
                self.regex_filter(name, input, arguments)?
            }
            "load_yaml" | "load_json" | "load_text" => {
                none().and_then(|()| self.load(name, input))?
            }
            "yaml"
                if matches!(input, Object::Undefined(_)) && self.writes_undefined_as_null()? =>
            {
                Markup("NULL".into())
            }
            "json" | "tojson" | "yaml" | "yaml_encode" | "yaml_dquote" | "yaml_squote" => {
                serializers::filter(name, input, arguments)?
            }
            _ => self.sequence_filter(name, input, arguments)?,
        })
    }

    fn writes_undefined_as_null(&mut self) -> Eval<bool> {
        match self.release()? {
            release if release <= Release::new(3006, 9) => Ok(true),
            release if release >= Release::new(3007, 16) || release == Release::new(3006, 29) => {
                Ok(false)
            }
            _ => Err(Stop::Unsupported),
        }
    }
}

fn number(name: &str, input: &Object, arguments: &Arguments) -> Eval {
    let [argument] = arguments.bind([if name == "round" {
        "precision"
    } else {
        "default"
    }])?;
    let or = |zero| argument.cloned().unwrap_or(zero);
    let truncated = |number: f64| {
        let is_exact = number.abs() < 1e30;
        is_exact
            .then_some(Int(number as i128))
            .ok_or(Stop::Unsupported)
    };
    input.defined()?.type_name().ok_or(Stop::Unsupported)?;
    match (name, input) {
        ("int", Str(text)) => match (format::parse_int(text)?, format::parse_float(text)?) {
            (Some(number), _) => Ok(Int(number)),
            (None, Some(number)) => truncated(number),
            (None, None) => Ok(or(Int(0))),
        },
        ("int", Float(number)) => truncated(*number),
        ("int", _) => Ok(input.as_int().map_or_else(|_| or(Int(0)), Int)),
        ("float", Str(text)) => {
            Ok(format::parse_float(text)?.map_or_else(|| or(Float(0.0)), Float))
        }
        ("float", _) => Ok(input.as_float().map_or_else(|| or(Float(0.0)), Float)),
        ("abs", Float(number)) if argument.is_none() => Ok(Float(number.abs())),
        ("abs", Int(number)) if argument.is_none() && *number < 0 => operators::negative(input),
        ("abs", Int(_)) if argument.is_none() => Ok(input.clone()),
        ("round", Int(_) | Float(_)) => match (u8::try_from(or(Int(0)).as_int()?), input) {
            (Ok(places), Float(number)) => Ok(Float(python::round(*number, places.into()))),
            (Ok(_), _) => Ok(input.clone()),
            (Err(_), _) => Err(Stop::Unsupported),
        },
        _ => Err(Stop::Unsupported),
    }
}

fn indent(input: &Object, arguments: &Arguments) -> Eval {
    let [width, first, blank] = arguments.bind(["width", "first", "blank"])?;
    let (Str(text) | Markup(text)) = input else {
        return input.unsupported();
    };
    let width =
        u8::try_from(width.map_or(Ok(4), Object::as_int)?).map_err(|_| Stop::Unsupported)?;
    let (spaces, indents_blank) = (" ".repeat(width.into()), flag(blank, false)?);
    if output::has_doubt(text) {
        return Err(Stop::Unsupported);
    }
    let mut out = if flag(first, false)? {
        spaces.clone()
    } else {
        String::new()
    };
    for (at, line) in python::lines(&format!("{text}\n")).enumerate() {
        fuel::burn_text(spaces.len() + line.len())?;
        if at > 0 {
            out.push('\n');
            out.extend((indents_blank || !line.is_empty()).then_some(spaces.as_str()));
        }
        out.push_str(line);
    }
    Ok(if matches!(input, Str(_)) {
        out.into()
    } else {
        Markup(out.into())
    })
}

/// Python's `shlex.quote`.
fn shell_word(text: &str) -> String {
    let is_safe = |char: char| char.is_ascii_alphanumeric() || "_@%+=:,./-".contains(char);
    if !text.is_empty() && text.chars().all(is_safe) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r#"'"'"'"#))
    }
}

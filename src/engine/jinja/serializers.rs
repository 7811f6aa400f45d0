//! Salt's filters that write JSON and YAML.

use super::arguments::{Arguments, flag, given};
use super::format::{self, float_repr};
use super::object::{Eval, Object, Stop, raise};
use crate::engine::data::text;
use crate::engine::data::value::Value;
use crate::engine::outputters::{self, Indent, Options, Outputter};

pub fn filter(name: &str, input: &Object, arguments: &Arguments) -> Eval {
    match name {
        "json" => {
            let [sorts, indent] = arguments.bind(["sort_keys", "indent"])?;
            let mut value = input.to_value(0)?;
            if flag(sorts, true)? {
                sort_keys(&mut value)?;
            }
            Ok(Object::Markup(json(&value, indent)?.into()))
        }
        "tojson" => {
            let text = json(&input.to_value(0)?, arguments.bind(["indent"])?[0])?;
            let escape = |unit: u16| match char::from_u32(unit.into()) {
                Some(char) if char.is_ascii() && !"<>&'".contains(char) => char.to_string(),
                _ => format!("\\u{unit:04x}"),
            };
            Ok(text.encode_utf16().map(escape).collect::<String>().into())
        }
        "yaml" => {
            let indent = match arguments.bind(["flow_style"])? {
                [None | Some(Object::Bool(true))] => Indent::Spaces(-1),
                [Some(Object::Bool(false))] => Indent::Unset,
                _ => return Err(Stop::Unsupported),
            };
            let mut value = input.to_value(0)?;
            sort_keys(&mut value)?;
            let text = write(&value, Outputter::Yaml, indent)?;
            Ok(Object::Markup(
                text.strip_suffix("\n...").unwrap_or(&text).into(),
            ))
        }
        _ => arguments
            .exactly::<0>()
            .and_then(|_| yaml_scalar(name, input))
            .map(Into::into),
    }
}

fn json(value: &Value, indent: Option<&Object>) -> Eval<String> {
    let indent = match given(indent).map(Object::as_int).transpose()? {
        Some(spaces @ 0..=16) => Indent::Spaces(spaces as i64),
        Some(_) => return Err(Stop::Unsupported),
        None => Indent::Null,
    };
    write(value, Outputter::Json, indent)
}

fn write(value: &Value, outputter: Outputter, indent: Indent) -> Eval<String> {
    if !is_written_as_by_salt(value) {
        return Err(Stop::Unsupported);
    }
    let (mut out, options) = (
        String::new(),
        Options {
            indent,
            ..Options::default()
        },
    );
    outputters::render_value(&mut out, value, outputter, 0, &options);
    Ok(out.trim().into())
}

/// Our outputters escape more characters than Salt does, and keys may be of any type.
fn is_written_as_by_salt(value: &Value) -> bool {
    match value {
        Value::Str(it) => !it.contains(|char| text::is_active(char) && char != '\n'),
        Value::List(items) => items.iter().all(is_written_as_by_salt),
        Value::Map(entries) => entries.iter().all(|(key, value)| {
            key.as_list().is_none() && is_written_as_by_salt(key) && is_written_as_by_salt(value)
        }),
        _ => true,
    }
}

fn sort_keys(value: &mut Value) -> Eval<()> {
    match value {
        Value::List(items) => items.iter_mut().try_for_each(sort_keys),
        Value::Map(entries) => {
            if entries.iter().all(|(key, _)| key.as_str().is_some()) {
                entries.sort_by(|one, other| one.0.as_str().cmp(&other.0.as_str()));
            } else if entries.iter().all(|(key, _)| key.as_i64().is_some()) {
                entries.sort_by_key(|(key, _)| key.as_i64());
            } else if entries.len() > 1 {
                return Err(Stop::Unsupported);
            }
            entries
                .iter_mut()
                .try_for_each(|(_, value)| sort_keys(value))
        }
        _ => Ok(()),
    }
}

fn yaml_scalar(name: &str, input: &Object) -> Eval<String> {
    let is_plain = |text: &str| text.chars().all(|it| matches!(it, ' '..='~'));
    Ok(match (name, input) {
        ("yaml_encode", Object::None) => "null".into(),
        ("yaml_encode", Object::Bool(truth)) => truth.to_string(),
        ("yaml_encode", Object::Int(number)) => number.to_string(),
        ("yaml_encode", Object::Float(number)) if (1e-4..1e15).contains(&number.abs()) => {
            float_repr(*number)
        }
        ("yaml_encode", Object::List(_) | Object::Dict(_)) => {
            return raise("`yaml_encode` takes no list or dictionary; use `yaml`");
        }
        ("yaml_encode", _) if !matches!(input, Object::Str(_)) => return Err(Stop::Unsupported),
        ("yaml_squote", _) => match format::to_str(input)? {
            text if is_plain(&text) => format!("'{}'", text.replace('\'', "''")),
            _ => return Err(Stop::Unsupported),
        },
        _ => match format::to_str(input)?
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n")
        {
            text if is_plain(&text) => format!("\"{text}\""),
            _ => return Err(Stop::Unsupported),
        },
    })
}

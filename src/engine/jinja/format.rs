//! Python's `str`, `repr`, `%` and `str.format`.

use super::arguments::Arguments;
use super::object::{Eval, Object, Stop, raise};
use super::{fuel, operators};
use crate::engine::data::value::Value;

const MAX_WIDTH: usize = 1000;

pub fn to_str(object: &Object) -> Eval<String> {
    match object.defined()? {
        Object::Str(_) => object.as_str().map(Into::into),
        Object::Blank => Ok(String::new()),
        _ => repr(object, 0),
    }
}

fn repr(object: &Object, depth: usize) -> Eval<String> {
    let depth = fuel::descend(depth)?;
    let members = || -> Eval<Vec<_>> {
        let items = object.items()?;
        items.iter().map(|it| repr(it, depth)).collect()
    };
    Ok(match object {
        Object::List(_) => format!("[{}]", members()?.join(", ")),
        Object::Tuple(items) if items.len() == 1 => format!("({},)", members()?.concat()),
        Object::Tuple(_) => format!("({})", members()?.join(", ")),
        Object::Dict(dict) => {
            let entry = |(key, value): &(Object, Object)| match value {
                // Releases quote these differently.
                Object::Str(text) if text.contains(['\n', '\r', '\t']) => Err(Stop::Unsupported),
                _ => Ok([repr(key, depth)?, repr(value, depth)?].join(": ")),
            };
            let entries: Eval<Vec<_>> = dict.get()?.pairs()?.iter().map(entry).collect();
            format!("{{{}}}", entries?.join(", "))
        }
        Object::Undefined(_) => return Err(Stop::Unsupported),
        _ => object.to_value(depth)?.python_repr(),
    })
}

/// How to write one value: the part that `%` and `str.format` have in common.
#[derive(Default)]
struct Spec {
    align: Option<char>,
    pads_with_zeros: bool,
    width: usize,
    precision: Option<usize>,
    kind: Option<char>,
}

impl Spec {
    /// Reads `0`, a width, a precision and a letter, each if it is there.
    fn read(text: &mut &str, align: Option<char>) -> Eval<Self> {
        fn number(text: &mut &str) -> Eval<usize> {
            let rest = text.trim_start_matches(|it: char| it.is_ascii_digit());
            let digits = std::mem::replace(text, rest);
            let number = format!("0{}", &digits[..digits.len() - rest.len()])
                .parse()
                .ok();
            number
                .filter(|it| *it <= MAX_WIDTH)
                .ok_or(Stop::Unsupported)
        }
        let mut spec = Self {
            align,
            pads_with_zeros: text.starts_with('0'),
            width: number(text)?,
            ..Self::default()
        };
        if let Some(rest) = text.strip_prefix('.') {
            *text = rest;
            spec.precision = Some(number(text)?);
        }
        let mut chars = text.chars();
        spec.kind = chars.next();
        *text = chars.as_str();
        Ok(spec)
    }

    fn number(&self, value: &Object) -> Eval<String> {
        let (is_negative, digits) = match (self.kind, self.precision, value) {
            (Some('d' | 'i') | None, None, Object::Int(it)) => {
                (*it < 0, it.unsigned_abs().to_string())
            }
            (Some('x'), None, Object::Int(it)) => (*it < 0, format!("{:x}", it.unsigned_abs())),
            (Some('o'), None, Object::Int(it)) => (*it < 0, format!("{:o}", it.unsigned_abs())),
            (Some('f'), places, _)
                if let Some(it) = value.as_float().filter(|it| it.is_finite()) =>
            {
                (
                    it.is_sign_negative(),
                    format!("{:.*}", places.unwrap_or(6), it.abs()),
                )
            }
            (Some('d' | 'i' | 'f'), _, Object::Str(_) | Object::None | Object::List(_)) => {
                return value.wrong_type("cannot be formatted as a number");
            }
            _ => return value.unsupported(),
        };
        let sign = if is_negative { "-" } else { "" };
        match (self.pads_with_zeros, self.align) {
            (true, None) => Ok(format!(
                "{sign}{digits:0>0$}",
                self.width.saturating_sub(sign.len())
            )),
            (true, Some(_)) => Err(Stop::Unsupported),
            (false, _) => Ok(self.padded(&format!("{sign}{digits}"), '>')),
        }
    }

    fn text(&self, text: &str, align: char) -> Eval<String> {
        if self.pads_with_zeros {
            return Err(Stop::Unsupported);
        }
        let cut: String = text
            .chars()
            .take(self.precision.unwrap_or(usize::MAX))
            .collect();
        Ok(self.padded(&cut, align))
    }

    fn padded(&self, text: &str, align: char) -> String {
        match self.align.unwrap_or(align) {
            '<' => format!("{text:<0$}", self.width),
            '^' => format!("{text:^0$}", self.width),
            _ => format!("{text:>0$}", self.width),
        }
    }
}

/// `pattern % operand`.
pub fn percent(mut pattern: &str, operand: &Object) -> Eval<String> {
    let mut values = match operand {
        Object::Tuple(items) => items.to_vec(),
        Object::Unknown(_) | Object::Undefined(_) if !pattern.contains('%') => {
            return Err(Stop::Unsupported);
        }
        _ => vec![operand.defined()?.clone()],
    }
    .into_iter();
    let mut out = String::new();
    while let Some((before, mut rest)) = pattern.split_once('%') {
        out.push_str(before);
        if let Some(rest) = rest.strip_prefix('%') {
            out.push('%');
            pattern = rest;
            continue;
        }
        let value = match rest.strip_prefix('(').and_then(|it| it.split_once(')')) {
            Some((name, after)) if matches!(operand, Object::Dict(_)) => {
                rest = after;
                values.next();
                operators::item(operand, &name.into())?
            }
            Some(_) => return Err(Stop::Unsupported),
            None => values.next(),
        };
        let Some(value) = value else {
            return raise("`%` lacks a value for its format");
        };
        let align = rest.starts_with('-').then_some('<');
        pattern = rest.trim_start_matches('-');
        let spec = Spec::read(&mut pattern, align)?;
        out += &match spec.kind {
            Some('s') => spec.text(&to_str(&value)?, '>')?,
            Some('r') => spec.text(&repr(&value, 0)?, '>')?,
            Some(_) => spec.number(&value)?,
            None => return Err(Stop::Unsupported),
        };
        fuel::burn_text(spec.width)?;
    }
    match operand {
        _ if values.next().is_none() => Ok(out + pattern),
        Object::Dict(_) | Object::List(_) => Ok(out + pattern),
        _ if operand.type_name().is_none() => Err(Stop::Unsupported),
        _ => raise("`%` has more values than its format takes"),
    }
}

/// `pattern.format(...)`.
pub fn braces(mut pattern: &str, arguments: &Arguments) -> Eval<String> {
    let (mut out, mut next, mut has_numbers) = (String::new(), 0, false);
    while let Some(at) = pattern.find(['{', '}']) {
        let (before, rest) = pattern.split_at(at);
        out.push_str(before);
        if rest.starts_with("{{") || rest.starts_with("}}") {
            out.push_str(&rest[..1]);
            pattern = &rest[2..];
            continue;
        }
        let field = rest.strip_prefix('{').and_then(|it| it.split_once('}'));
        let (field, after) = field.ok_or(Stop::Unsupported)?;
        let (name, spec) = field.split_once(':').unwrap_or((field, ""));
        let value = match name.parse::<usize>() {
            _ if !name
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || it == '_') =>
            {
                return Err(Stop::Unsupported);
            }
            _ if name.is_empty() => {
                next += 1;
                arguments.positional.get(next - 1)
            }
            Ok(number) => {
                has_numbers = true;
                arguments.positional.get(number)
            }
            Err(_) => (arguments.named.iter()).find_map(|it| (&*it.0 == name).then_some(&it.1)),
        };
        if has_numbers && next > 0 {
            return Err(Stop::Unsupported);
        }
        let Some(value) = value else {
            return raise("`format` lacks a value for one of its fields");
        };
        out += &field_text(value, spec)?;
        pattern = after;
    }
    Ok(out + pattern)
}

fn field_text(value: &Object, mut text: &str) -> Eval<String> {
    if text.is_empty() {
        return to_str(value);
    }
    let align = text.chars().next().filter(|it| "<>^".contains(*it));
    text = &text[align.map_or(0, char::len_utf8)..];
    let spec = Spec::read(&mut text, align)?;
    fuel::burn_text(spec.width)?;
    match (value, spec.kind) {
        _ if !text.is_empty() || spec.kind == Some('i') => Err(Stop::Unsupported),
        (Object::Str(text), None | Some('s')) => spec.text(text, '<'),
        _ => spec.number(value),
    }
}

/// Python's `int(text)`, or `None` where it raises.
pub fn parse_int(text: &str) -> Eval<Option<i128>> {
    match plain_number(text)? {
        Some(text) if text.len() > 30 => Err(Stop::Unsupported),
        text => Ok(text.and_then(|it| it.parse().ok())),
    }
}

/// Python's `float(text)`, or `None` where it raises.
pub fn parse_float(text: &str) -> Eval<Option<f64>> {
    Ok(plain_number(text)?.and_then(|it| it.parse().ok()))
}

/// Python also reads `_` and the digits of other scripts, and Rust does not.
fn plain_number(text: &str) -> Eval<Option<&str>> {
    let text = text.trim();
    if text.contains(|it: char| it.is_ascii_alphabetic() && !"einfatyEINFATY".contains(it)) {
        Ok(None)
    } else if text.is_ascii() && !text.contains('_') {
        Ok(Some(text))
    } else {
        Err(Stop::Unsupported)
    }
}

pub fn float_repr(number: f64) -> String {
    Value::Float(number).python_repr()
}

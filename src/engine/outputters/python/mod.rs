//! The parts of Python's text handling that show in Salt's output.

pub mod pprint;
pub mod wrap;

use std::borrow::Cow;
use std::fmt::Write;

use jiff::civil::DateTime;

use super::node::Node;
use crate::engine::data::value::Value;

/// A scalar as Salt's decoder hands it to an outputter.
#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(&'a str),
    Bytes(&'a [u8]),
    Time(DateTime),
}

impl<'a> Scalar<'a> {
    pub fn of(value: &'a Value) -> Option<Self> {
        const EXT_DATETIME: i8 = 78;
        Some(match value {
            Value::Nil => Self::None,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Int(number) => Self::Int(*number),
            Value::Float(number) => Self::Float(*number),
            Value::Str(text) => Self::Str(text),
            Value::Ext(EXT_DATETIME, bytes) => DateTime::strptime("%Y%m%dT%H:%M:%S%.f", bytes)
                .map_or(Self::Bytes(bytes), Self::Time),
            Value::Bin(bytes) | Value::Ext(_, bytes) => Self::Bytes(bytes),
            Value::List(_) | Value::Map(_) => return None,
        })
    }
}

/// `str(value)`.
pub fn to_str(value: &Value) -> Cow<'_, str> {
    if let Value::Str(text) = value {
        return text.into();
    }
    let mut out = String::new();
    write_str(&mut out, value);
    out.into()
}

/// `str(value)`.
pub fn write_str(out: &mut String, value: &Value) {
    match Scalar::of(value) {
        Some(Scalar::Str(text)) => out.push_str(text),
        Some(Scalar::Time(_)) => out.push_str(&value.python_str()),
        _ => write_repr(out, value.into()),
    }
}

/// `repr(node)`. Unlike [`Value::python_repr`], it writes in place and spells out dates.
pub fn write_repr(out: &mut String, node: Node) {
    match node {
        Node::Map(entries) => {
            out.push('{');
            for (at, (key, value)) in entries.into_iter().enumerate() {
                out.push_str(if at == 0 { "" } else { ", " });
                write_repr(out, key.into());
                out.push_str(": ");
                write_repr(out, value.into());
            }
            out.push('}');
        }
        Node::List(items) => {
            out.push('[');
            for (at, item) in items.iter().enumerate() {
                out.push_str(if at == 0 { "" } else { ", " });
                write_repr(out, item.into());
            }
            out.push(']');
        }
        Node::Scalar(value) => write_scalar(out, value),
    }
}

fn write_scalar(out: &mut String, value: &Value) {
    let is_plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'\'' | b'\\');
    // A String takes any write.
    let _ = match Scalar::of(value) {
        Some(Scalar::Bool(truth)) => out.write_str(if truth { "True" } else { "False" }),
        Some(Scalar::Int(number)) => write!(out, "{number}"),
        Some(Scalar::Float(number)) if is_short(number) => write!(out, "{number:?}"),
        Some(Scalar::Str(text)) if text.bytes().all(is_plain) => write!(out, "'{text}'"),
        Some(Scalar::Bytes(bytes)) => out.write_str(&bytes_repr(bytes)),
        Some(Scalar::Time(time)) => out.write_str(&time_repr(time)),
        _ => out.write_str(&value.python_repr()),
    };
}

/// Whether `number` has at most three decimals, like a duration. Rust writes those as Python does.
fn is_short(number: f64) -> bool {
    number.abs() < 1e9 && (number * 1000.0).round() / 1000.0 == number
}

pub fn bytes_repr(bytes: &[u8]) -> String {
    Value::Bin(bytes.to_vec()).python_repr()
}

fn time_repr(time: DateTime) -> String {
    let to_minute = [time.month(), time.day(), time.hour(), time.minute()];
    let mut parts = vec![i32::from(time.year())];
    parts.extend(to_minute.map(i32::from));
    match (i32::from(time.second()), time.subsec_nanosecond() / 1000) {
        (0, 0) => {}
        (second, 0) => parts.push(second),
        (second, micros) => parts.extend([second, micros]),
    }
    let parts: Vec<_> = parts.iter().map(i32::to_string).collect();
    format!("datetime.datetime({})", parts.join(", "))
}

/// `round(number, places)`, which rounds the exact decimal value.
pub fn round(number: f64, places: usize) -> f64 {
    format!("{number:.places$}").parse().unwrap_or(number)
}

/// `char.isspace()`.
pub fn is_space(char: char) -> bool {
    char.is_whitespace() || matches!(char, '\x1c'..='\x1f')
}

/// `text.splitlines()`.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    lines_and_ends(text).map(|(line, _)| line)
}

/// Each line without its end, and with it.
fn lines_and_ends(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (at, width) = find_line_end(rest.as_bytes()).unwrap_or((rest.len(), 0));
        let (whole, after) = rest.split_at(at + width);
        rest = after;
        Some((&whole[..at], whole))
    })
}

/// The position and length of the first line end.
fn find_line_end(bytes: &[u8]) -> Option<(usize, usize)> {
    let mut at = 0;
    loop {
        at += bytes[at..]
            .iter()
            .position(|byte| !matches!(byte, b' '..=b'~'))?;
        match bytes[at..] {
            // CR LF, and U+0085.
            [b'\r', b'\n', ..] | [0xc2, 0x85, ..] => return Some((at, 2)),
            [b'\n'..=b'\r' | 0x1c..=0x1e, ..] => return Some((at, 1)),
            // U+2028 and U+2029.
            [0xe2, 0x80, 0xa8 | 0xa9, ..] => return Some((at, 3)),
            _ => at += 1,
        }
    }
}

//! `state_tabular` as a Python format string.
//!
//! The fields are 0 colour, 1 name, 2 module, 3 function, 4 status, 5 end of colour and 6 the whole
//! result, as in `{6[duration]!s:>7}`. A spec may hold fill, alignment, width and precision.

use super::terse::Line;
use crate::engine::data::value::Value;
use crate::engine::outputters::page::Page;
use crate::engine::outputters::{Unsuitable, python};

pub fn write(page: &mut Page, mut template: &str, line: &Line) -> Result<(), Unsuitable> {
    let mut unnumbered = 0..;
    while let Some(rest) = write_literal(page, template)? {
        let (field, after) = rest.split_once('}').ok_or(Unsuitable)?;
        let (field, spec) = field.split_once(':').unwrap_or((field, ""));
        let (field, conversion) = field.split_once('!').unwrap_or((field, ""));
        let mut path = field.split('[');
        let number = match path.next() {
            Some("") | None => unnumbered.next(),
            Some(digits) => digits.parse::<u32>().ok(),
        };
        match number.ok_or(Unsuitable)? {
            0 => page.color(line.color),
            5 => page.reset(),
            number => {
                let value = converted(argument(line, number, path)?, conversion)?;
                page.text(&formatted(&value, spec).ok_or(Unsuitable)?)
            }
        };
        template = after;
    }
    Ok(())
}

/// Writes up to the next field, and returns what follows its opening brace.
pub fn write_literal<'a>(
    page: &mut Page,
    mut text: &'a str,
) -> Result<Option<&'a str>, Unsuitable> {
    while let Some(at) = text.find(['{', '}']) {
        page.text(&text[..at]);
        let (brace, rest) = text[at..].split_at(1);
        match rest.strip_prefix(brace) {
            Some(after) => text = after,
            None if brace == "{" => return Ok(Some(rest)),
            None => return Err(Unsuitable),
        }
        page.push(brace);
    }
    page.text(text);
    Ok(None)
}

fn argument<'a>(
    line: &Line,
    number: u32,
    mut keys: impl Iterator<Item = &'a str>,
) -> Result<Value, Unsuitable> {
    let value = match number {
        1 => Some(line.name.into()),
        2 => Some(line.module.into()),
        3 => Some(line.function.into()),
        4 => Some(line.status.into()),
        6 => keys
            .try_fold(line.state.whole, |value, key| {
                value.get(key.strip_suffix(']')?)
            })
            .cloned(),
        _ => None,
    };
    value.ok_or(Unsuitable)
}

fn converted(value: Value, conversion: &str) -> Result<Value, Unsuitable> {
    let mut text = String::new();
    match conversion {
        "" => return Ok(value),
        "s" => python::write_str(&mut text, &value),
        "r" => python::write_repr(&mut text, (&value).into()),
        _ => return Err(Unsuitable),
    }
    Ok(text.into())
}

fn formatted(value: &Value, spec: &str) -> Option<String> {
    if spec.is_empty() {
        return Some(python::to_str(value).into_owned());
    }
    let is_align = |char: &char| matches!(char, '<' | '>' | '^');
    let usual = if value.as_str().is_some() { '<' } else { '>' };
    let (fill, align, rest) = match *spec.chars().collect::<Vec<_>>() {
        [fill, align, ..] if is_align(&align) => (fill, align, &spec[fill.len_utf8() + 1..]),
        [align, ..] if is_align(&align) => (' ', align, &spec[1..]),
        ['0', ..] => ('0', usual, spec),
        _ => (' ', usual, spec),
    };
    let sizes = rest.trim_end_matches(char::is_alphabetic);
    let (width, precision) = match sizes.split_once('.') {
        Some((width, digits)) => (width, Some(usize::from(digits.parse::<u8>().ok()?))),
        None => (sizes, None),
    };
    let width: u16 = if width.is_empty() {
        0
    } else {
        width.parse().ok()?
    };
    let text = match (value, &rest[sizes.len()..], precision) {
        (Value::Str(text), "" | "s", _) => {
            text.chars().take(precision.unwrap_or(usize::MAX)).collect()
        }
        (Value::Bool(truth), "" | "d", None) => u8::from(*truth).to_string(),
        (Value::Int(_), "" | "d", None) | (Value::Float(_), "", None) => value.python_repr(),
        (_, "f", _) => format!("{:.*}", precision.unwrap_or(6), value.as_f64()?).to_lowercase(),
        _ => return None,
    };
    let spare = usize::from(width).saturating_sub(text.chars().count());
    let before = match align {
        '<' => 0,
        '^' => spare / 2,
        _ => spare,
    };
    let fill = |count| fill.to_string().repeat(count);
    Some(fill(before) + &text + &fill(spare - before))
}

//! Python's text for a value, which is what Salt's matchers compare.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::Value;

const EXT_DATETIME: i8 = 78;

impl Value {
    /// Python's `str(value)`.
    pub fn python_str(&self) -> Cow<'_, str> {
        match self {
            Self::Str(text) => text.into(),
            _ => self.python_repr().into(),
        }
    }

    /// Python's `repr(value)`, except that a date is written as by `str`.
    pub fn python_repr(&self) -> String {
        match self {
            Self::Nil => "None".into(),
            Self::Bool(true) => "True".into(),
            Self::Bool(false) => "False".into(),
            Self::Int(number) => number.to_string(),
            Self::Float(number) => float(*number),
            Self::Str(text) => quoted(text.chars(), is_printable),
            Self::Bin(bytes) => bytes_literal(bytes),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::python_repr).collect();
                format!("[{}]", items.join(", "))
            }
            Self::Map(entries) => {
                let entries: Vec<_> = entries
                    .iter()
                    .map(|(key, value)| format!("{}: {}", key.python_repr(), value.python_repr()))
                    .collect();
                format!("{{{}}}", entries.join(", "))
            }
            Self::Ext(tag, bytes) => datetime(*tag, bytes)
                .unwrap_or_else(|| format!("ExtType(code={tag}, data={})", bytes_literal(bytes))),
        }
    }
}

fn float(number: f64) -> String {
    if number.is_nan() {
        return "nan".into();
    }
    // Rust's `Debug` switches to an exponent where Python does, but writes it without padding.
    let text = shortest(number);
    match text
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => text,
    }
}

/// Of two shortest spellings that are equally near, Rust picks the larger and Python the even one.
fn shortest(number: f64) -> String {
    let text = format!("{number:?}");
    let Some((_, fraction)) = text.split_once('.') else {
        return text;
    };
    // With a given precision, Rust rounds to even too.
    let even = match fraction.find('e') {
        Some(places) => format!("{number:.places$e}"),
        None => format!("{number:.*}", fraction.len()),
    };
    if even.parse() == Ok(number) {
        even
    } else {
        text
    }
}

fn datetime(tag: i8, bytes: &[u8]) -> Option<String> {
    if tag != EXT_DATETIME {
        return None;
    }
    let time = jiff::civil::DateTime::strptime("%Y%m%dT%H:%M:%S%.f", bytes).ok()?;
    let format = if time.subsec_nanosecond() == 0 {
        "%F %T"
    } else {
        "%F %T%.6f"
    };
    Some(time.strftime(format).to_string())
}

fn bytes_literal(bytes: &[u8]) -> String {
    let chars = bytes.iter().map(|&byte| char::from(byte));
    format!("b{}", quoted(chars, |char| matches!(char, ' '..='~')))
}

fn quoted(chars: impl Iterator<Item = char> + Clone, printable: fn(char) -> bool) -> String {
    let holds = |wanted| chars.clone().any(|char| char == wanted);
    let quote = if holds('\'') && !holds('"') {
        '"'
    } else {
        '\''
    };
    let mut out = String::from(quote);
    for char in chars {
        match (char, u32::from(char)) {
            ('\\' | '\n' | '\r' | '\t', _) => out.extend(char.escape_default()),
            _ if char == quote => out.extend(['\\', quote]),
            _ if printable(char) => out.push(char),
            (_, code @ ..=0xff) => out.push_str(&format!("\\x{code:02x}")),
            (_, code @ ..=0xffff) => out.push_str(&format!("\\u{code:04x}")),
            (_, code) => out.push_str(&format!("\\U{code:08x}")),
        }
    }
    out.push(quote);
    out
}

fn is_printable(char: char) -> bool {
    #[expect(clippy::expect_used, reason = "a constant pattern")]
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\pC\pZ]").expect("valid"));
    if char.is_ascii() {
        return !char.is_ascii_control();
    }
    !HIDDEN.is_match(char.encode_utf8(&mut [0; 4]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_python() {
        let cases = [
            (
                Value::list([1.0, 1e16, 1e15, 0.0001, 1.5e-7]),
                "[1.0, 1e+16, 1000000000000000.0, 0.0001, 1.5e-07]",
            ),
            (Value::Float(763509591997269.0 + 0.25), "763509591997269.2"),
            (Value::list([f64::INFINITY, f64::NAN]), "[inf, nan]"),
            (
                Value::List(vec!["ro".into(), Value::Nil, true.into()]),
                "['ro', None, True]",
            ),
            (
                Value::map([("it's", "a\"'\n\u{a0}é".into())]),
                r#"{"it's": 'a"\'\n\xa0é'}"#,
            ),
            (Value::Bin(vec![b'a', 0xff]), r"b'a\xff'"),
            (
                Value::Ext(78, b"20200102T03:04:05.000000".to_vec()),
                "2020-01-02 03:04:05",
            ),
        ];
        for (value, text) in cases {
            assert_eq!(value.python_str(), text);
        }
    }
}

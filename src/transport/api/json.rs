//! JSON as Python writes it.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use crate::engine::data::value::Value;

/// A string, which is left alone, or one of the words for a number that JSON lacks.
static NOT_FINITE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).ok());

pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(bytes).or_else(|fault| {
        let quoted = NOT_FINITE
            .as_ref()
            .ok_or(fault)?
            .replace_all(bytes, |found: &Captures| {
                match found.get(1).map(|word| word.as_bytes()) {
                    None => found[0].to_vec(),
                    Some(b"NaN") => br#""nan""#.to_vec(),
                    Some(b"Infinity") => br#""inf""#.to_vec(),
                    Some(_) => br#""-inf""#.to_vec(),
                }
            });
        serde_json::from_slice(&quoted)
    })
}

/// Whether `value` would reach Salt unchanged.
pub fn holds(value: &Value) -> bool {
    match value {
        Value::Bin(_) | Value::Ext(..) => false,
        Value::Float(number) => number.is_finite(),
        Value::List(items) => items.iter().all(holds),
        Value::Map(entries) => entries
            .iter()
            .all(|(key, value)| key.as_str().is_some() && holds(value)),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_json_lacks_become_text() {
        let value = parse(br#"[NaN, -Infinity, "a \" NaN", 1]"#).unwrap();
        assert_eq!(value.python_repr(), r#"['nan', '-inf', 'a " NaN', 1]"#);
    }
}

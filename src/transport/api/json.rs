//! JSON as Python writes it.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use crate::engine::data::value::Value;

/// Matches a string, which stays unchanged, or NaN or Infinity, which JSON does not allow.
static NOT_FINITE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#).ok());

pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(bytes).or_else(|error| {
        let quote = |found: &Captures| match found.get(1).map(|word| word.as_bytes()) {
            None => found[0].to_vec(),
            Some(b"NaN") => br#""nan""#.to_vec(),
            Some(b"Infinity") => br#""inf""#.to_vec(),
            Some(_) => br#""-inf""#.to_vec(),
        };
        serde_json::from_slice(&NOT_FINITE.as_ref().ok_or(error)?.replace_all(bytes, quote))
    })
}

/// Whether `value` would reach Salt unchanged.
pub fn can_encode(value: &Value) -> bool {
    match value {
        Value::Bin(_) | Value::Ext(..) => false,
        Value::Float(number) => number.is_finite(),
        Value::List(items) => items.iter().all(can_encode),
        Value::Map(entries) => entries
            .iter()
            .all(|(key, value)| key.as_str().is_some() && can_encode(value)),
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

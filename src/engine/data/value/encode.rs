//! Writing a [`Value`]: exactly as msgpack, and as nearly as JSON allows.

use serde::{Serialize, Serializer};

use super::Value;

impl Value {
    #[expect(
        clippy::expect_used,
        reason = "every value has an encoding, and a Vec takes any write"
    )]
    pub fn to_msgpack(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("msgpack holds every value")
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let json = out.is_human_readable();
        match self {
            Self::Nil => out.serialize_unit(),
            Self::Bool(truth) => out.serialize_bool(*truth),
            Self::Int(number) => match (i64::try_from(*number), u64::try_from(*number)) {
                (Ok(number), _) => out.serialize_i64(number),
                (_, Ok(number)) => out.serialize_u64(number),
                // Salt also sends integers over 64 bits as text.
                _ => out.collect_str(number),
            },
            Self::Float(number) if json && !number.is_finite() => {
                out.serialize_str(&self.python_str())
            }
            Self::Float(number) => out.serialize_f64(*number),
            Self::Str(text) => out.serialize_str(text),
            Self::Bin(_) | Self::Ext(..) if json => out.serialize_str(&self.python_str()),
            Self::Bin(bytes) => out.serialize_bytes(bytes),
            Self::Ext(tag, bytes) => out
                .serialize_newtype_struct(rmp_serde::MSGPACK_EXT_STRUCT_NAME, &(tag, Bytes(bytes))),
            Self::List(items) => out.collect_seq(items),
            Self::Map(entries) if json => {
                out.collect_map(entries.iter().map(|(key, value)| (json_key(key), value)))
            }
            Self::Map(entries) => out.collect_map(entries.iter().map(|(key, value)| (key, value))),
        }
    }
}

struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(self.0)
    }
}

/// The spelling that Python's `json` gives to a key that is not a string.
fn json_key(key: &Value) -> std::borrow::Cow<'_, str> {
    match key {
        Value::Nil => "null".into(),
        Value::Bool(truth) => truth.to_string().into(),
        _ => key.python_str(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_json_cannot_hold_becomes_text() {
        let value = Value::Map(vec![
            (Value::Nil, Value::Float(f64::NAN)),
            (Value::Int(1), Value::Bin(vec![0xff])),
        ]);
        assert_eq!(
            serde_json::to_string(&value).unwrap(),
            r#"{"null":"nan","1":"b'\\xff'"}"#
        );
    }
}

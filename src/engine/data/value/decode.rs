//! Reading a [`Value`] from untrusted msgpack or JSON, within fixed limits.

use std::cell::Cell;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Value;

pub const MAX_DEPTH: usize = 120;
/// One byte on the wire can become a whole `Value`, so a byte limit does not bound memory.
const MAX_NODES: usize = 16_000_000;
/// A declared length may be false, so at most this many items are preallocated.
const MAX_PREALLOCATED: usize = 1024;

#[derive(Debug, thiserror::Error)]
#[error("not readable as msgpack: {0}")]
pub struct DecodeError(#[from] rmp_serde::decode::Error);

impl Value {
    pub fn from_msgpack(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(rmp_serde::from_slice(bytes)?)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Reader {
            depth: 0,
            nodes: &Cell::new(0),
        }
        .deserialize(deserializer)
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    depth: usize,
    nodes: &'a Cell<usize>,
}

impl Reader<'_> {
    fn inner(self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self
        }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(de::Error::custom(format_args!(
                "nested over {MAX_DEPTH} levels deep"
            )));
        }
        if self.nodes.replace(self.nodes.get() + 1) >= MAX_NODES {
            return Err(de::Error::custom(format_args!(
                "contains over {MAX_NODES} values"
            )));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Nil)
    }

    fn visit_bool<E>(self, truth: bool) -> Result<Value, E> {
        Ok(truth.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Int(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Value, E> {
        Ok(Value::Bin(bytes.to_vec()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut items = Vec::with_capacity(seq.size_hint().unwrap_or(0).min(MAX_PREALLOCATED));
        while let Some(item) = seq.next_element_seed(self.inner())? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::with_capacity(map.size_hint().unwrap_or(0).min(MAX_PREALLOCATED));
        while let Some(entry) = map.next_entry_seed(self.inner(), self.inner())? {
            entries.push(entry);
        }
        Ok(Value::Map(entries))
    }

    /// rmp-serde presents an extension as a newtype around its tag and bytes.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Value, D::Error> {
        match inner.deserialize_any(self)?.as_list() {
            Some([Value::Int(tag), Value::Bin(bytes)]) => Ok(Value::Ext(*tag as i8, bytes.clone())),
            _ => Err(de::Error::custom("malformed extension")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_survives_msgpack() {
        let value = Value::Map(vec![
            (Value::Nil, Value::Int(u64::MAX.into())),
            (Value::Int(-3), Value::Bin(vec![0xff, 0])),
            (
                "when".into(),
                Value::Ext(78, b"20200102T03:04:05.000000".to_vec()),
            ),
            (Value::Bool(true), Value::list([1.5, 2.0])),
        ]);
        assert_eq!(Value::from_msgpack(&value.to_msgpack()).unwrap(), value);
    }

    #[test]
    fn deep_nesting_and_false_lengths_are_refused() {
        let deep = Value::from_msgpack(&[0x91; 100_000]).unwrap_err();
        assert!(deep.to_string().contains("levels deep"), "{deep}");
        assert!(Value::from_msgpack(&[0xdd, 0xff, 0xff, 0xff, 0xff, 1]).is_err());
        assert!(Value::from_msgpack(&[0xc6, 0xff, 0xff, 0xff, 0xff, 1]).is_err());
    }
}

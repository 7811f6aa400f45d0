//! A borrowed view of the data to print, and Python's ordering of its keys.

use std::cmp::Ordering;

use super::Unsuitable;
use super::python::Scalar;
use crate::engine::data::value::Value;

pub type Entry<'a> = (&'a Value, &'a Value);

/// One level of a value. A map's entries can be sorted, or gathered from many returns, without
/// cloning them.
#[derive(Clone)]
pub enum Node<'a> {
    Map(Vec<Entry<'a>>),
    List(&'a [Value]),
    Scalar(&'a Value),
}

impl<'a> From<&'a Value> for Node<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Map(entries) => Self::Map(entries.iter().map(|(k, v)| (k, v)).collect()),
            Value::List(items) => Self::List(items),
            _ => Self::Scalar(value),
        }
    }
}

impl<'a> Node<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Value> {
        let Self::Map(entries) = self else {
            return None;
        };
        let entry = entries.iter().find(|(name, _)| name.as_str() == Some(key));
        entry.map(|&(_, value)| value)
    }

    pub fn into_entries(self) -> Result<Vec<Entry<'a>>, Unsuitable> {
        match self {
            Self::Map(entries) => Ok(entries),
            _ => Err(Unsuitable),
        }
    }
}

/// Sorts by key, or changes nothing where Python cannot compare the keys.
pub fn sort_entries(entries: &mut [Entry]) -> Result<(), Unsuitable> {
    sort_by_value(entries, |&(key, _)| key)
}

/// A stable sort that changes nothing where Python cannot compare the values.
pub fn sort_by_value<'a, T>(
    items: &mut [T],
    value: impl Fn(&T) -> &'a Value,
) -> Result<(), Unsuitable> {
    let compare = |left: &T, right: &T| compare(value(left), value(right));
    if items
        .windows(2)
        .any(|pair| compare(&pair[0], &pair[1]).is_none())
    {
        return Err(Unsuitable);
    }
    items.sort_by(|left, right| compare(left, right).unwrap_or(Ordering::Equal));
    Ok(())
}

/// Python's order for two scalars, or `None` for different kinds. It is total within a kind, as
/// sorting needs, so NaN has a place too.
pub fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    if let (Value::Str(left), Value::Str(right)) = (left, right) {
        return Some(left.cmp(right));
    }
    if let (Some(left), Some(right)) = (number(left), number(right)) {
        return Some(left.0.total_cmp(&right.0).then(left.1.cmp(&right.1)));
    }
    match (Scalar::of(left)?, Scalar::of(right)?) {
        (Scalar::Bytes(left), Scalar::Bytes(right)) => Some(left.cmp(right)),
        (Scalar::Time(left), Scalar::Time(right)) => Some(left.cmp(&right)),
        _ => None,
    }
}

/// The integer tells apart large numbers that round to the same float.
fn number(value: &Value) -> Option<(f64, i128)> {
    match *value {
        Value::Bool(truth) => Some((f64::from(truth), truth.into())),
        Value::Int(number) => Some((number as f64, number)),
        // Adding zero turns -0.0 into 0.0.
        Value::Float(number) => Some((number + 0.0, number as i128)),
        _ => None,
    }
}

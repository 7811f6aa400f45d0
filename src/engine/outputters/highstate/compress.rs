//! `state_compress_ids`: one entry for the states that share a module, an ID, an SLS and a result.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::state::{Changes, SEPARATOR, State, key_parts};
use crate::engine::data::value::Value;
use crate::engine::outputters::node::{self, Entry};
use crate::engine::outputters::{Options, Unsuitable, python};

const NAME_PREFIX: &str = "state_compressed_";
const CHANGES_BY_NAME: &str = "compressed changes";

/// A copy of each minion's return, compressed. If one cannot be, Salt prints every state, but with
/// the durations and changes that it had merged by then.
pub fn by_id(minions: &[Entry]) -> Vec<Value> {
    let mut returns: Vec<Value> = minions.iter().map(|&(_, value)| value.clone()).collect();
    let keys: Option<Vec<_>> = returns.iter_mut().map(merge_groups).collect();
    for (returned, keys) in returns.iter_mut().zip(keys.unwrap_or_default()) {
        if let Value::Map(states) = returned {
            let renamed = states.drain(..).zip(keys);
            *states = renamed
                .filter_map(|((_, state), key)| Some((key?.into(), state)))
                .collect();
        }
    }
    returns
}

/// How many states this entry stands for.
pub fn merged_count(state: &State, options: &Options) -> Result<u32, Unsuitable> {
    if !options.state_compress_ids {
        return Ok(1);
    }
    let key = state.key.as_str().ok_or(Unsuitable)?;
    if !key_parts(key)
        .skip(1)
        .any(|part| part.starts_with(NAME_PREFIX))
    {
        return Ok(1);
    }
    let id = key_parts(key).nth(1).unwrap_or_default();
    let count = id.strip_suffix(')').and_then(|id| id.rsplit_once('('));
    Ok(count
        .and_then(|(_, digits)| digits.parse().ok())
        .unwrap_or(1))
}

/// How many of the `merged` states in an entry with changes have changes of their own.
pub fn changed_count(state: &State, merged: u32) -> Result<usize, Unsuitable> {
    if merged <= 1 {
        return Ok(1);
    }
    match state.changes()? {
        Changes::Invalid(_) => Err(Unsuitable),
        Changes::Data(changes) => {
            let by_name = changes.get(CHANGES_BY_NAME).and_then(Value::as_map);
            Ok(by_name.map_or(1, <[_]>::len))
        }
        Changes::Nothing | Changes::Run(_) | Changes::Minions(_) => Ok(1),
    }
}

/// Merges each group into its first state. Returns each state's new key, or `None` for a state
/// that was merged into another.
fn merge_groups(returned: &mut Value) -> Option<Vec<Option<String>>> {
    let Value::Map(states) = returned else {
        return None;
    };
    let groups = states.iter().map(|(key, state)| Group::of(key, state));
    let groups: Vec<_> = groups.collect::<Option<_>>()?;
    let mut sizes = HashMap::new();
    for group in &groups {
        *sizes.entry(group).or_insert(0_usize) += 1;
    }
    let (mut keys, mut firsts) = (Vec::new(), HashMap::new());
    for (at, group) in groups.iter().enumerate() {
        let key = group.key(states[at].0.as_str()?, *sizes.get(group)?)?;
        let first = *firsts.entry(key.clone()).or_insert(at);
        if first < at {
            let (before, rest) = states.split_at_mut(at);
            merge(&mut before[first].1, &rest[0].1)?;
        }
        keys.push((first == at).then_some(key));
    }
    Some(keys)
}

#[derive(PartialEq, Eq, Hash)]
struct Group {
    module: String,
    id: String,
    sls: String,
    result: String,
}

impl Group {
    fn of(key: &Value, state: &Value) -> Option<Self> {
        let field = |name| Some(python::to_str(state.get(name)?).into_owned());
        Some(Self {
            module: key_parts(key.as_str()?).next()?.to_owned(),
            id: field("__id__")?,
            sls: field("__sls__")?,
            result: field("result")?,
        })
    }

    fn key(&self, original: &str, size: usize) -> Option<String> {
        if size == 1 {
            return Some(original.to_owned());
        }
        let Self {
            id, sls, result, ..
        } = self;
        let counted = format!("{id} ({size})");
        let name = format!("{NAME_PREFIX}{sls}_{id}_{result}");
        let mut parts: Vec<_> = key_parts(original).collect();
        parts.get_mut(1..3)?.copy_from_slice(&[&counted, &name]);
        Some(parts.join(SEPARATOR))
    }
}

fn merge(first: &mut Value, other: &Value) -> Option<()> {
    keep_least(first, other, "__run_num__")?;
    let duration = sum(other.get("duration")?, first.get("duration")?)?;
    set(first, "duration".into(), duration)?;
    keep_least(first, other, "start_time")?;
    let Some(added) = other.get("changes").filter(|changes| changes.is_truthy()) else {
        return Some(());
    };
    let earlier = first.get("changes").filter(|changes| changes.is_truthy());
    let mut by_name = Value::Map(Vec::new());
    if let Some(earlier) = earlier {
        earlier.as_map()?;
        if earlier.get(CHANGES_BY_NAME).is_some_and(Value::is_truthy) {
            by_name = field_mut(first, "changes")?.remove(CHANGES_BY_NAME)?;
        } else {
            set(&mut by_name, first.get("name")?.clone(), earlier.clone())?;
        }
    } else {
        other.get("name")?;
    }
    let is_added = other
        .get("name")
        .and_then(|name| set(&mut by_name, name.clone(), added.clone()));
    set(
        first,
        "changes".into(),
        Value::map([(CHANGES_BY_NAME, by_name)]),
    )?;
    is_added
}

fn keep_least(first: &mut Value, other: &Value, field: &str) -> Option<()> {
    let (kept, offered) = (field_mut(first, field)?, other.get(field)?);
    if node::compare(kept, offered)? != Ordering::Less {
        *kept = offered.clone();
    }
    Some(())
}

fn sum(left: &Value, right: &Value) -> Option<Value> {
    let number = |value: &Value| match *value {
        Value::Bool(truth) => Value::Int(truth.into()),
        _ => value.clone(),
    };
    match (number(left), number(right)) {
        (Value::Int(left), Value::Int(right)) => left.checked_add(right).map(Value::Int),
        (left, right) => Some(python::round(0.0 + left.as_f64()? + right.as_f64()?, 3).into()),
    }
}

fn field_mut<'a>(map: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    let Value::Map(entries) = map else {
        return None;
    };
    let entry = entries
        .iter_mut()
        .find(|(key, _)| key.as_str() == Some(name));
    entry.map(|(_, value)| value)
}

/// Fails where Python does: on something that is no map, or on a key that cannot be hashed.
fn set(map: &mut Value, key: Value, value: Value) -> Option<()> {
    let (Value::Map(entries), Some(_)) = (map, python::Scalar::of(&key)) else {
        return None;
    };
    match entries.iter_mut().find(|(name, _)| *name == key) {
        Some(entry) => entry.1 = value,
        None => entries.push((key, value)),
    }
    Some(())
}

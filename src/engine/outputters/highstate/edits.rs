//! Salt's `highstate` outputter edits the results as it prints them. When it then fails, `nested`
//! shows those edits, such as a duration that has become `"1.5 ms"`.

use std::ptr;

use crate::engine::data::value::Value;
use crate::engine::outputters::node::{Entry, Node};
use crate::engine::outputters::python;

/// The values that Salt would have edited, by address, so that the usual case copies nothing.
#[derive(Default)]
pub struct Edits {
    printed: Vec<*const Value>,
    removed: Vec<*const Value>,
}

impl Edits {
    /// For a state that was printed in full.
    pub(super) fn note_printed(&mut self, state: &Value) {
        self.printed.push(state);
    }

    pub(super) fn note_removed(&mut self, value: &Value) {
        self.removed.push(value);
    }

    /// An edited copy of `data`, if there are edits.
    pub fn apply(mut self, data: &Node) -> Option<Value> {
        if self.printed.is_empty() && self.removed.is_empty() {
            return None;
        }
        self.printed.sort_unstable();
        self.removed.sort_unstable();
        Some(self.copy(data.clone()))
    }

    fn copy(&self, node: Node) -> Value {
        match node {
            Node::Map(entries) => {
                let kept = entries
                    .into_iter()
                    .filter_map(|entry| self.copy_entry(entry));
                Value::Map(kept.collect())
            }
            Node::List(items) => Value::List(items.to_vec()),
            Node::Scalar(value) => value.clone(),
        }
    }

    fn copy_entry(&self, (key, value): Entry) -> Option<(Value, Value)> {
        let is_in = |addresses: &[_]| addresses.binary_search(&ptr::from_ref(value)).is_ok();
        if is_in(&self.removed) {
            return None;
        }
        let mut copy = self.copy(value.into());
        if let Value::Map(fields) = &mut copy
            && is_in(&self.printed)
        {
            edit_as_printed(fields);
        }
        Some((key.clone(), copy))
    }
}

fn edit_as_printed(fields: &mut Vec<(Value, Value)>) {
    for name in ["start_time", "duration"] {
        if !fields.iter().any(|(key, _)| key.as_str() == Some(name)) {
            fields.push((name.into(), "".into()));
        }
    }
    for (key, value) in fields {
        match key.as_str() {
            Some("comment") => *value = python::to_str(value).into_owned().into(),
            Some("duration") if value.as_str() != Some("") => {
                *value = format!("{} ms", python::to_str(value)).into();
            }
            _ => {}
        }
    }
}

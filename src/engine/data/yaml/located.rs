//! A YAML document in which each node knows where it stands.

use std::ops::RangeInclusive;

use crate::engine::data::value::Value;

/// An alias has the position of its anchor's node.
#[derive(Clone, Debug)]
pub struct Located {
    /// From 1. A list or a map has only its first line.
    pub lines: RangeInclusive<usize>,
    /// In characters.
    pub offset: usize,
    pub node: Node,
}

#[derive(Clone, Debug)]
pub enum Node {
    Scalar(Value),
    List(Vec<Located>),
    /// Every key is a scalar.
    Map(Vec<(Located, Located)>),
}

impl Located {
    pub fn into_value(self) -> Value {
        match self.node {
            Node::Scalar(value) => value,
            Node::List(items) => Value::List(items.into_iter().map(Self::into_value).collect()),
            Node::Map(entries) => {
                let entry = |(key, value): (Self, Self)| (key.into_value(), value.into_value());
                Value::Map(entries.into_iter().map(entry).collect())
            }
        }
    }

    pub fn scalar(&self) -> Option<&Value> {
        match &self.node {
            Node::Scalar(value) => Some(value),
            _ => None,
        }
    }

    /// About how many bytes of memory it holds.
    pub(super) fn weight(&self) -> usize {
        size_of::<Self>()
            + match &self.node {
                Node::Scalar(value) => value.weight(),
                Node::List(items) => items.iter().map(Self::weight).sum(),
                Node::Map(entries) => entries.iter().map(|(k, v)| k.weight() + v.weight()).sum(),
            }
    }

    pub(super) fn height(&self) -> usize {
        let tallest = match &self.node {
            Node::List(items) => items.iter().map(Self::height).max(),
            Node::Map(entries) => entries.iter().map(|(_, value)| value.height()).max(),
            Node::Scalar(_) => None,
        };
        tallest.map_or(0, |height| height + 1)
    }
}

//! Reading msgpack in place, so that neither loading nor matching builds values.

use std::borrow::Cow;

use crate::engine::data::value::{EXT_UNKNOWN, MAX_DEPTH, Unknown, Value};

const LIST_32: u8 = 0xdd;

/// Exactly one msgpack value. Equal bytes are equal values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node<'a>(&'a [u8]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Map,
    List,
    Text,
    Other,
}

struct Header {
    shape: Shape,
    length: usize,
    payload: usize,
    children: usize,
}

impl<'a> Node<'a> {
    /// `bytes` must be one whole value, as from [`Value::to_msgpack`]. Other bytes read as empty.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn shape(self) -> Shape {
        header(self.0).map_or(Shape::Other, |header| header.shape)
    }

    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.text_bytes()?).ok()
    }

    pub fn is_text(self, text: &str) -> bool {
        self.text_bytes() == Some(text.as_bytes())
    }

    /// A text's bytes, which may not be UTF-8.
    #[inline]
    fn text_bytes(self) -> Option<&'a [u8]> {
        let header = header(self.0).filter(|header| header.shape == Shape::Text)?;
        self.0.get(header.length..)
    }

    /// Whether this text, or a text in this list, passes. `None` on anything else, or if `test` is.
    #[inline(always)]
    pub fn any_text(self, mut test: impl FnMut(&[u8]) -> Option<bool>) -> Option<bool> {
        let (mut rest, count) = match *self.0 {
            [marker @ 0x90..=0x9f, ref members @ ..] => (members, usize::from(marker & 0x0f)),
            [0xdc | 0xdd, ..] => (self.children().rest, self.children().left),
            _ => (self.0, 1),
        };
        for _ in 0..count {
            let text;
            (text, rest) = split_text(rest)?;
            if test(text)? {
                return Some(true);
            }
        }
        Some(false)
    }

    /// A tuple is written as a list with the widest header, which Salt uses only for huge lists.
    pub fn is_tuple(self) -> bool {
        self.0.starts_with(&[LIST_32, 0, 0])
    }

    /// This list as a tuple. Any other value stays as it is.
    pub fn to_tuple(self) -> Vec<u8> {
        match header(self.0).filter(|header| header.shape == Shape::List) {
            Some(header) => [
                &[LIST_32][..],
                &(header.children as u32).to_be_bytes(),
                &self.0[header.length..],
            ]
            .concat(),
            None => self.0.to_vec(),
        }
    }

    /// This list with each list in it as a tuple.
    pub fn with_tuples(self) -> Vec<u8> {
        match header(self.0).filter(|header| header.shape == Shape::List) {
            Some(header) => {
                let members = self.children().flat_map(Node::to_tuple);
                self.0[..header.length]
                    .iter()
                    .copied()
                    .chain(members)
                    .collect()
            }
            None => self.0.to_vec(),
        }
    }

    /// Python's `str(value)`.
    pub fn python_str(self) -> Cow<'a, str> {
        match self.as_str() {
            None if self.is_tuple() => {
                let repr = |member: Node| member.to_value().python_repr();
                let members: Vec<_> = self.children().map(repr).collect();
                let comma = if members.len() == 1 { "," } else { "" };
                format!("({}{comma})", members.join(", ")).into()
            }
            Some(text) => text.into(),
            None => self.to_value().python_repr().into(),
        }
    }

    pub fn to_value(self) -> Value {
        Value::from_msgpack(self.0).unwrap_or_default()
    }

    /// The first unknown part. For nearly every value, one quick search shows that it has none.
    pub fn first_unknown(self) -> Option<Unknown> {
        memchr::memchr(EXT_UNKNOWN as u8, self.0)?;
        match self.shape() {
            Shape::Map | Shape::List => self.children().find_map(Self::first_unknown),
            Shape::Other => self.to_value().as_unknown(),
            Shape::Text => None,
        }
    }

    /// A list's members, or a map's keys and values in turn.
    pub fn children(self) -> Children<'a> {
        let (length, left) = header(self.0).map_or((0, 0), |it| (it.length, it.children));
        Children {
            rest: self.0.get(length..).unwrap_or_default(),
            left,
        }
    }

    /// A map's entries. Any other value has none.
    pub fn entries(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> {
        let mut children = (self.shape() == Shape::Map).then(|| self.children());
        std::iter::from_fn(move || {
            let children = children.as_mut()?;
            Some((children.next()?, children.next()?))
        })
    }

    pub fn get(self, name: &str) -> Option<Node<'a>> {
        let entry = self.entries().find(|(key, _)| key.is_text(name));
        entry.map(|(_, value)| value)
    }

    /// Checks that the bytes are exactly one complete value, within the depth limit.
    pub(super) fn check(self) -> Result<(), PackedError> {
        let mut open = vec![1_usize];
        let mut rest = self.0;
        while let Some(left) = open.last_mut() {
            let Some(fewer) = left.checked_sub(1) else {
                open.pop();
                continue;
            };
            *left = fewer;
            let header = header(rest).ok_or(PackedError::Malformed)?;
            rest = (rest.get(header.length + header.payload..)).ok_or(PackedError::Malformed)?;
            if header.children > 0 {
                open.push(header.children);
                if open.len() > MAX_DEPTH {
                    return Err(PackedError::TooDeep);
                }
            }
        }
        rest.is_empty().then_some(()).ok_or(PackedError::Malformed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PackedError {
    Malformed,
    TooDeep,
}

pub struct Children<'a> {
    rest: &'a [u8],
    left: usize,
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        self.left = self.left.checked_sub(1)?;
        // The last child ends where its parent ends, so it need not be scanned.
        let length = match self.left {
            0 => self.rest.len(),
            _ => extent(self.rest)?,
        };
        let (child, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(Node(child))
    }
}

/// The text that `bytes` starts with, and what follows it.
#[inline(always)]
fn split_text(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    if let [marker @ 0xa0..=0xbf, rest @ ..] = bytes {
        return rest.split_at_checked(usize::from(marker & 0x1f));
    }
    let header = header(bytes).filter(|header| header.shape == Shape::Text)?;
    bytes.get(header.length..)?.split_at_checked(header.payload)
}

/// The length of the value that `bytes` starts with.
fn extent(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut left) = (0, 1_usize);
    while left > 0 {
        let header = header(bytes.get(at..)?)?;
        at += header.length + header.payload;
        left = left - 1 + header.children;
    }
    Some(at)
}

#[inline(always)]
fn header(bytes: &[u8]) -> Option<Header> {
    let (&marker, rest) = bytes.split_first()?;
    let count = |width: usize| {
        let digits = rest.get(..width)?.iter();
        Some(digits.fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
    };
    let low = |mask: u8| usize::from(marker & mask);
    let doubled = |first: u8| 1_usize << (marker - first);
    let (shape, width, payload, children) = match marker {
        0xa0..=0xbf => (Shape::Text, 0, low(0x1f), 0),
        0x00..=0x7f | 0xe0..=0xff | 0xc0 | 0xc2 | 0xc3 => (Shape::Other, 0, 0, 0),
        0x80..=0x8f => (Shape::Map, 0, 0, 2 * low(0x0f)),
        0x90..=0x9f => (Shape::List, 0, 0, low(0x0f)),
        0xc1 => return None,
        0xc4..=0xc6 => (Shape::Other, doubled(0xc4), count(doubled(0xc4))?, 0),
        0xc7..=0xc9 => (Shape::Other, doubled(0xc7), count(doubled(0xc7))? + 1, 0),
        0xca | 0xcb => (Shape::Other, 0, 4 * doubled(0xca), 0),
        0xcc..=0xcf => (Shape::Other, 0, doubled(0xcc), 0),
        0xd0..=0xd3 => (Shape::Other, 0, doubled(0xd0), 0),
        0xd4..=0xd8 => (Shape::Other, 0, doubled(0xd4) + 1, 0),
        0xd9..=0xdb => (Shape::Text, doubled(0xd9), count(doubled(0xd9))?, 0),
        0xdc | 0xdd => (Shape::List, doubled(0xdb), 0, count(doubled(0xdb))?),
        0xde | 0xdf => (Shape::Map, doubled(0xdd), 0, 2 * count(doubled(0xdd))?),
    };
    Some(Header {
        shape,
        length: 1 + width,
        payload,
        children,
    })
}

/// Replaces the contents of `out` with a map of these entries.
pub fn pack_map<'a, 'out>(
    out: &'out mut Vec<u8>,
    entries: impl ExactSizeIterator<Item = (Node<'a>, Node<'a>)>,
) -> Node<'out> {
    const MAP_32: u8 = 0xdf;
    out.clear();
    out.push(MAP_32);
    out.extend((entries.len() as u32).to_be_bytes());
    for (key, value) in entries {
        out.extend_from_slice(key.0);
        out.extend_from_slice(value.0);
    }
    Node(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_are_delimited_in_every_encoding() {
        let mut members = vec![Value::Nil, true.into(), 1.5.into()];
        members.extend([5, -5, 200, -200, 70_000, -70_000, 1 << 40].map(Value::Int));
        for size in [0, 1, 3, 16, 40, 300, 70_000] {
            members.extend([
                "x".repeat(size).into(),
                Value::Bin(vec![0xc1; size]),
                Value::Ext(9, vec![0xc1; size]),
                Value::List(vec![Value::Nil; size]),
                Value::Map(vec![(Value::Nil, Value::Nil); size]),
            ]);
        }
        let bytes = Value::List(members.clone()).to_msgpack();
        assert_eq!(Node(&bytes).check(), Ok(()));
        let read: Vec<_> = Node(&bytes).children().map(Node::to_value).collect();
        assert!(read == members);
    }

    #[test]
    fn damage_is_found() {
        assert_eq!(Node(&[0x92, 1]).check(), Err(PackedError::Malformed));
        assert_eq!(Node(&[0x90, 1]).check(), Err(PackedError::Malformed));
        assert_eq!(
            Node(&[0xdb, 255, 255, 255, 255]).check(),
            Err(PackedError::Malformed)
        );
        assert_eq!(Node(&[0x91; 100_000]).check(), Err(PackedError::TooDeep));
    }
}

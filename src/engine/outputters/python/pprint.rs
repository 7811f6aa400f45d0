//! Python's `pprint.pformat`: a value's repr, with sorted keys, broken up to fit 80 columns.

use std::cmp::Ordering;

use super::{Scalar, bytes_repr, is_space, lines_and_ends, write_repr};
use crate::engine::data::value::Value;
use crate::engine::outputters::node::{self, Entry, Node};
use crate::engine::outputters::page::push_spaces;

const WIDTH: usize = 80;

/// `step` is the indent that each level adds.
pub fn write(out: &mut String, data: Node, step: usize) {
    let place = Place {
        column: 0,
        reserved: 0,
        is_root: true,
    };
    Printer { out, step }.node(data, place);
}

#[derive(Clone, Copy)]
struct Place {
    column: usize,
    /// Columns for the brackets or the comma that follow on the last line.
    reserved: usize,
    is_root: bool,
}

impl Place {
    fn fits(self, width: usize) -> bool {
        self.column + width + self.reserved <= WIDTH
    }

    /// The place of a piece of a literal: only the last is followed by anything.
    fn of_piece(self, is_last: bool) -> Self {
        let reserved = if is_last { self.reserved } else { 0 };
        Self { reserved, ..self }
    }

    /// The room between the parentheses that a split literal has at the top level.
    fn inside_parentheses(self) -> Self {
        let taken = usize::from(self.is_root);
        Self {
            column: self.column + taken,
            reserved: self.reserved + taken,
            ..self
        }
    }
}

struct Printer<'a> {
    out: &'a mut String,
    step: usize,
}

impl Printer<'_> {
    fn node(&mut self, node: Node, place: Place) {
        let start = self.out.len();
        if place.fits(self.one_line(node.clone())) {
            return;
        }
        let inner = place.inside_parentheses();
        match node {
            Node::Map(entries) => {
                self.out.truncate(start);
                let entries = sorted(entries).into_iter();
                self.members(['{', '}'], entries.map(|(k, v)| (Some(k), v)), place);
            }
            Node::List(items) => {
                self.out.truncate(start);
                self.members(['[', ']'], items.iter().map(|item| (None, item)), place);
            }
            Node::Scalar(value) => {
                let pieces = match Scalar::of(value) {
                    Some(Scalar::Str(text)) => match text_pieces(text, inner) {
                        pieces if pieces.len() > 1 => pieces,
                        _ => return,
                    },
                    Some(Scalar::Bytes(bytes)) if bytes.len() > 4 => byte_pieces(bytes, inner),
                    _ => return,
                };
                self.out.truncate(start);
                self.pieces(&pieces, inner);
            }
        }
    }

    /// Returns the number of characters written.
    fn one_line(&mut self, node: Node) -> usize {
        let start = self.out.len();
        self.sorted_repr(node);
        self.out[start..].chars().count()
    }

    fn sorted_repr(&mut self, node: Node) {
        match node {
            Node::Map(entries) => {
                self.out.push('{');
                for (at, (key, value)) in sorted(entries).into_iter().enumerate() {
                    self.out.push_str(if at == 0 { "" } else { ", " });
                    self.sorted_repr(key.into());
                    self.out.push_str(": ");
                    self.sorted_repr(value.into());
                }
                self.out.push('}');
            }
            Node::List(items) => {
                self.out.push('[');
                for (at, item) in items.iter().enumerate() {
                    self.out.push_str(if at == 0 { "" } else { ", " });
                    self.sorted_repr(item.into());
                }
                self.out.push(']');
            }
            Node::Scalar(_) => write_repr(self.out, node),
        }
    }

    fn members<'a>(
        &mut self,
        [open, close]: [char; 2],
        members: impl ExactSizeIterator<Item = (Option<&'a Value>, &'a Value)>,
        outer: Place,
    ) {
        self.out.push(open);
        push_spaces(self.out, self.step.saturating_sub(1));
        let (indent, count) = (outer.column + self.step, members.len());
        for (at, (key, value)) in members.enumerate() {
            if at > 0 {
                self.out.push_str(",\n");
                push_spaces(self.out, indent);
            }
            let mut place = Place {
                column: indent,
                reserved: 1 + outer.of_piece(at + 1 == count).reserved,
                is_root: false,
            };
            if let Some(key) = key {
                place.column += self.one_line(key.into()) + 2;
                self.out.push_str(": ");
            }
            self.node(value.into(), place);
        }
        self.out.push(close);
    }

    fn pieces(&mut self, pieces: &[String], place: Place) {
        self.out.push_str(if place.is_root { "(" } else { "" });
        for (at, piece) in pieces.iter().enumerate() {
            if at > 0 {
                self.out.push('\n');
                push_spaces(self.out, place.column);
            }
            self.out.push_str(piece);
        }
        self.out.push_str(if place.is_root { ")" } else { "" });
    }
}

/// Keys that cannot be compared are ordered by the name of their Python type.
fn sorted(mut entries: Vec<Entry>) -> Vec<Entry> {
    // Python's order is circular for booleans with both numbers and bytes, and ours must not be.
    let has_numbers = entries.iter().any(|(key, _)| key.as_f64().is_some());
    let rank = |key| match Scalar::of(key) {
        Some(Scalar::None) => 0,
        Some(Scalar::Bool(_)) if !has_numbers => 1,
        Some(Scalar::Bytes(_)) => 2,
        Some(Scalar::Time(_)) => 3,
        Some(Scalar::Bool(_) | Scalar::Int(_) | Scalar::Float(_)) => 4,
        Some(Scalar::Str(_)) => 5,
        None => 6,
    };
    entries.sort_by(|&(left, _), &(right, _)| {
        let within_kind = || node::compare(left, right).unwrap_or(Ordering::Equal);
        rank(left).cmp(&rank(right)).then_with(within_kind)
    });
    entries
}

/// A literal for each line, with long lines split after whitespace.
fn text_pieces(text: &str, place: Place) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut lines = lines_and_ends(text).peekable();
    while let Some((_, line)) = lines.next() {
        let place = place.of_piece(lines.peek().is_none());
        let starts = line.char_indices().skip(1).zip(line.chars());
        let word_starts = starts.filter(|&((_, char), before)| is_space(before) && !is_space(char));
        let ends = word_starts.map(|((at, _), _)| at).chain([line.len()]);
        let ends = ends.map(|end| (end, place.of_piece(end == line.len())));
        pack(&mut pieces, ends, |from, to| {
            Value::from(&line[from..to]).python_repr()
        });
    }
    pieces
}

/// Literals of a multiple of four bytes.
fn byte_pieces(bytes: &[u8], place: Place) -> Vec<String> {
    let mut pieces = Vec::new();
    let ends = (4..bytes.len() + 4).step_by(4);
    // Python reserves no room after a last group that is full.
    let ends = ends.map(|end| (end.min(bytes.len()), place.of_piece(end > bytes.len())));
    pack(&mut pieces, ends, |from, to| bytes_repr(&bytes[from..to]));
    pieces
}

/// Appends the longest literals that fit. They may end only at `ends`.
fn pack(
    pieces: &mut Vec<String>,
    ends: impl Iterator<Item = (usize, Place)>,
    literal: impl Fn(usize, usize) -> String,
) {
    let (mut from, mut to) = (0, 0);
    for (end, place) in ends {
        if from < to && !place.fits(literal(from, end).chars().count()) {
            pieces.push(literal(from, to));
            from = to;
        }
        to = end;
    }
    pieces.push(literal(from, to));
}

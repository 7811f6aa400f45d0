//! The `yaml` outputter, in the layout of libyaml, which Salt's packages include.

mod scalar;

use super::Unsuitable;
use super::node::{self, Entry, Node};
use super::options::Indent;
use super::page::{Page, push_spaces};
use crate::engine::data::value::Value;

/// A line is folded at the first chance after this column.
const WIDTH: usize = 80;

pub fn write(page: &mut Page, data: Node, indent: Indent) -> Result<(), Unsuitable> {
    let (step, is_flow) = match indent {
        Indent::Spaces(count @ 2..=9) => (count as usize, false),
        Indent::Spaces(count) => (2, count < 0),
        Indent::Unset => (2, false),
        Indent::Pretty | Indent::Null => return Err(Unsuitable),
    };
    let mut writer = Writer {
        out: page.buffer(),
        step,
        column: 0,
        line: Line::Indentation,
    };
    match data {
        Node::Map(_) | Node::List(_) if is_flow => writer.flow(data, step),
        Node::Scalar(_) => writer.block(data, step),
        _ => writer.block(data, 0),
    }
    Ok(())
}

/// What the current line ends with.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    /// Nothing but spaces.
    Indentation,
    /// Nothing but spaces and `-`, `?` or `:`. A nested collection starts on the same line.
    Markers,
    /// An opening bracket, which needs no space after it.
    Bracket,
    Content,
}

#[derive(Clone, Copy, PartialEq)]
enum Context {
    Block,
    Flow,
}

struct Writer<'a> {
    out: &'a mut String,
    step: usize,
    column: usize,
    line: Line,
}

impl Writer<'_> {
    fn block(&mut self, node: Node, indent: usize) {
        match node {
            Node::Map(entries) if !entries.is_empty() => self.block_map(entries, indent),
            Node::List(items @ [_, ..]) => self.block_list(items, indent),
            Node::Scalar(value) => self.scalar(value, Context::Block, Some(indent)),
            empty => self.flow(empty, indent),
        }
    }

    fn block_map(&mut self, entries: Vec<Entry>, indent: usize) {
        for (key, value) in sorted(entries) {
            self.start_line(indent);
            if !scalar::is_simple_key(key) {
                self.marker("?");
                self.block(key.into(), indent + self.step);
                self.start_line(indent);
                self.marker(":");
                self.block(value.into(), indent + self.step);
                continue;
            }
            self.scalar(key, Context::Block, None);
            self.append(":");
            // A list is not indented under its key.
            let step = if value.as_list().is_some() {
                0
            } else {
                self.step
            };
            self.block(value.into(), indent + step);
        }
    }

    fn block_list(&mut self, items: &[Value], indent: usize) {
        for item in items {
            self.start_line(indent);
            self.marker("-");
            self.block(item.into(), indent + self.step);
        }
    }

    fn flow(&mut self, node: Node, indent: usize) {
        match node {
            Node::Map(entries) => {
                self.open("{");
                for (at, entry) in sorted(entries).into_iter().enumerate() {
                    self.start_flow_member(at, indent);
                    self.flow_entry(entry, indent);
                }
                self.append("}");
            }
            Node::List(items) => {
                self.open("[");
                for (at, item) in items.iter().enumerate() {
                    self.start_flow_member(at, indent);
                    self.flow(item.into(), indent + self.step);
                }
                self.append("]");
            }
            Node::Scalar(value) => self.scalar(value, Context::Flow, Some(indent)),
        }
    }

    fn flow_entry(&mut self, (key, value): Entry, indent: usize) {
        if scalar::is_simple_key(key) {
            self.scalar(key, Context::Flow, None);
            self.append(":");
        } else {
            self.word("?");
            self.flow(key.into(), indent + self.step);
            self.fold_if_long(indent);
            self.word(":");
        }
        self.flow(value.into(), indent + self.step);
    }

    fn start_flow_member(&mut self, at: usize, indent: usize) {
        if at > 0 {
            self.append(",");
        }
        self.fold_if_long(indent);
    }

    fn fold_if_long(&mut self, indent: usize) {
        if self.column > WIDTH {
            self.start_line(indent);
        }
    }

    /// Moves to the column `indent`, on a new line if this one is in use.
    fn start_line(&mut self, indent: usize) {
        let has_room = match self.line {
            Line::Indentation => self.column <= indent,
            Line::Markers => self.column < indent,
            Line::Bracket | Line::Content => false,
        };
        if !has_room {
            self.new_line();
        }
        push_spaces(self.out, indent - self.column);
        (self.column, self.line) = (indent, Line::Indentation);
    }

    fn new_line(&mut self) {
        self.out.push('\n');
        (self.column, self.line) = (0, Line::Indentation);
    }

    fn marker(&mut self, marker: &str) {
        self.append(marker);
        self.line = Line::Markers;
    }

    fn open(&mut self, bracket: &str) {
        self.word(bracket);
        self.line = Line::Bracket;
    }

    /// Appends `word`, after a space where one is needed.
    fn word(&mut self, word: &str) {
        if matches!(self.line, Line::Markers | Line::Content) {
            self.append(" ");
        }
        self.append(word);
    }

    fn append(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += text.chars().count();
        self.line = Line::Content;
    }

    fn append_char(&mut self, char: char) {
        self.out.push(char);
        self.column += 1;
        self.line = Line::Content;
    }
}

/// Keys that Python cannot compare stay in the order in which they came.
fn sorted(mut entries: Vec<Entry>) -> Vec<Entry> {
    let _ = node::sort_entries(&mut entries);
    entries
}

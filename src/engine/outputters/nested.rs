//! The `nested` outputter, Salt's default.

use std::collections::BTreeMap;

use super::Options;
use super::node::{self, Entry, Node};
use super::page::{Color, Page};
use super::python::{self, Scalar};
use crate::engine::data::value::Value;

pub fn write(page: &mut Page, data: Node, retcode: i64, options: &Options) {
    let mut writer = Writer::new(page, options);
    if retcode != 0 {
        (writer.key_color, writer.list_color) = (Color::Red, Color::Red);
    }
    writer.node(data, options.nested_indent);
}

/// Writes a part of another outputter's text, with no newline at the end.
pub fn write_indented(page: &mut Page, data: Node, indent: usize, options: &Options) {
    let start = page.position();
    Writer::new(page, options).node(data, indent);
    page.trim_end(start);
}

struct Writer<'a, 'out> {
    page: &'a mut Page<'out>,
    options: &'a Options,
    key_color: Color,
    list_color: Color,
}

impl<'a, 'out> Writer<'a, 'out> {
    fn new(page: &'a mut Page<'out>, options: &'a Options) -> Self {
        Self {
            page,
            options,
            key_color: Color::Cyan,
            list_color: Color::Green,
        }
    }

    fn node(&mut self, node: Node, indent: usize) {
        match node {
            Node::Map(entries) => self.map(entries, indent),
            Node::List(items) => self.list(items, indent),
            Node::Scalar(value) => self.scalar(value, indent, ""),
        }
    }

    fn map(&mut self, mut entries: Vec<Entry>, indent: usize) {
        if indent > 0 {
            let page = self.page.spaces(indent).color(self.key_color);
            page.push("----------").reset().push("\n");
        }
        if node::sort_entries(&mut entries).is_err() {
            entries = sorted_as_text(entries);
        }
        for (key, value) in entries {
            let page = self.page.spaces(indent).color(self.key_color);
            page.value(key).reset().push(":\n");
            self.node(value.into(), indent + 4);
        }
    }

    fn list(&mut self, items: &[Value], indent: usize) {
        for item in items {
            match item.into() {
                Node::Scalar(value) => self.scalar(value, indent, "- "),
                inner => {
                    let page = self.page.spaces(indent).color(self.list_color);
                    page.push("|_").reset().push("\n");
                    self.node(inner, indent + 2);
                }
            }
        }
    }

    fn scalar(&mut self, value: &Value, indent: usize, bullet: &str) {
        match Scalar::of(value) {
            Some(Scalar::Str(text)) => self.text(text, indent, bullet),
            // Salt prints nothing for binary data or a date.
            Some(Scalar::Bytes(bytes)) => {
                self.text(str::from_utf8(bytes).unwrap_or_default(), indent, bullet);
            }
            Some(Scalar::Time(_)) => {}
            _ => {
                let page = self.page.spaces(indent).color(Color::LightYellow);
                page.push(bullet).value(value).reset().push("\n");
            }
        }
    }

    fn text(&mut self, text: &str, indent: usize, bullet: &str) {
        for (at, line) in python::lines(text).enumerate() {
            let page = self.page.spaces(indent).color(Color::Green);
            if at == 0 {
                page.push(bullet);
            } else {
                page.spaces(bullet.len());
            }
            page.stripped(line, self.options).reset().push("\n");
        }
    }
}

/// Of keys with the same text, such as `1` and `"1"`, only the last is kept.
fn sorted_as_text(entries: Vec<Entry>) -> Vec<Entry> {
    let mut by_text = BTreeMap::new();
    for entry in entries {
        by_text.insert(python::to_str(entry.0), entry);
    }
    by_text.into_values().collect()
}

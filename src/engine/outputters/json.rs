//! The `json` outputter. Python's JSON has NaN, its own floats and its own separators.

use super::Unsuitable;
use super::node::{self, Node};
use super::options::{self, Indent};
use super::page::Page;
use super::python::{self, Scalar};
use crate::engine::data::text;
use crate::engine::data::value::Value;

pub fn write(page: &mut Page, data: Node, indent: Indent) {
    let start = page.position();
    let mut writer = Writer {
        page,
        step: match indent {
            Indent::Unset | Indent::Pretty => Some(4),
            Indent::Spaces(count @ 0..) => Some(options::spaces(count)),
            Indent::Spaces(_) | Indent::Null => None,
        },
        sorts_keys: indent == Indent::Pretty,
    };
    if writer.node(data, 0).is_err() {
        // One key that JSON cannot hold makes Salt drop the whole document.
        page.truncate(start);
        page.push("{}");
    }
}

struct Writer<'a, 'out> {
    page: &'a mut Page<'out>,
    /// `None` puts everything on one line.
    step: Option<usize>,
    sorts_keys: bool,
}

impl Writer<'_, '_> {
    fn node(&mut self, node: Node, depth: usize) -> Result<(), Unsuitable> {
        match node {
            Node::Map(mut entries) => {
                if self.sorts_keys {
                    node::sort_entries(&mut entries)?;
                }
                self.page.push("{");
                for (at, &(key, value)) in entries.iter().enumerate() {
                    self.start_member(at, depth + 1);
                    self.key(key)?;
                    self.node(value.into(), depth + 1)?;
                }
                self.close("}", entries.len(), depth);
            }
            Node::List(items) => {
                self.page.push("[");
                for (at, item) in items.iter().enumerate() {
                    self.start_member(at, depth + 1);
                    self.node(item.into(), depth + 1)?;
                }
                self.close("]", items.len(), depth);
            }
            Node::Scalar(value) => self.scalar(value),
        }
        Ok(())
    }

    fn start_member(&mut self, at: usize, depth: usize) {
        if at > 0 {
            self.page.push(if self.step.is_some() { "," } else { ", " });
        }
        self.new_line(depth);
    }

    fn close(&mut self, bracket: &str, members: usize, depth: usize) {
        if members > 0 {
            self.new_line(depth);
        }
        self.page.push(bracket);
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(step) = self.step {
            self.page.push("\n").spaces(step * depth);
        }
    }

    fn key(&mut self, key: &Value) -> Result<(), Unsuitable> {
        match key {
            Value::Str(text) => self.string(text),
            Value::Nil | Value::Bool(_) | Value::Int(_) | Value::Float(_) => {
                self.page.push("\"");
                self.scalar(key);
                self.page.push("\"");
            }
            _ => return Err(Unsuitable),
        }
        self.page.push(": ");
        Ok(())
    }

    fn scalar(&mut self, value: &Value) {
        let word = match Scalar::of(value) {
            Some(Scalar::Str(text)) => return self.string(text),
            Some(Scalar::None) => "null",
            Some(Scalar::Bool(true)) => "true",
            Some(Scalar::Bool(false)) => "false",
            Some(Scalar::Float(number)) if number.is_nan() => "NaN",
            Some(Scalar::Float(f64::INFINITY)) => "Infinity",
            Some(Scalar::Float(f64::NEG_INFINITY)) => "-Infinity",
            Some(Scalar::Int(_) | Scalar::Float(_)) => {
                return python::write_str(self.page.buffer(), value);
            }
            _ => {
                let mut repr = String::new();
                python::write_repr(&mut repr, value.into());
                return self.string(&repr);
            }
        };
        self.page.push(word);
    }

    fn string(&mut self, mut rest: &str) {
        let is_plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
        self.page.push("\"");
        while let Some(at) = rest.bytes().position(|byte| !is_plain(byte)) {
            let (plain, special) = rest.split_at(at);
            self.page.push(plain);
            let mut chars = special.chars();
            if let Some(char) = chars.next() {
                self.char(char);
            }
            rest = chars.as_str();
        }
        self.page.push(rest).push("\"");
    }

    fn char(&mut self, char: char) {
        match char {
            '"' => self.page.push("\\\""),
            '\\' => self.page.push(r"\\"),
            '\n' => self.page.push(r"\n"),
            '\r' => self.page.push(r"\r"),
            '\t' => self.page.push(r"\t"),
            '\x08' => self.page.push(r"\b"),
            '\x0c' => self.page.push(r"\f"),
            _ if text::is_active(char) => {
                self.page.format(format_args!("\\u{:04x}", u32::from(char)))
            }
            _ => self.page.push(char.encode_utf8(&mut [0; 4])),
        };
    }
}

//! The output buffer, with Salt's colours and our escaping.
//!
//! Salt splits, trims and pads a minion's text as it came, so control characters are escaped last,
//! in [`Page::finish`]. Only ESC is escaped as it is written: later it would look like our own.

use std::fmt::{self, Write};

use super::python;
use crate::engine::data::text;
use crate::engine::data::value::Value;

const ESC: u8 = 0x1b;

#[derive(Clone, Copy)]
pub enum Color {
    Red,
    LightRed,
    Green,
    LightYellow,
    Cyan,
    Reset,
}

pub struct Page<'a> {
    out: &'a mut String,
    has_color: bool,
}

impl<'a> Page<'a> {
    pub fn new(out: &'a mut String, has_color: bool) -> Self {
        Self { out, has_color }
    }

    /// For our own words, and for text that holds no ESC from a minion.
    pub fn push(&mut self, trusted: &str) -> &mut Self {
        self.out.push_str(trusted);
        self
    }

    /// Like [`Self::push`], for a writer that escapes ESC in its own way.
    pub fn buffer(&mut self) -> &mut String {
        self.out
    }

    /// Like [`Self::push`], with formatting.
    pub fn format(&mut self, trusted: fmt::Arguments) -> &mut Self {
        // A String takes any write.
        let _ = self.out.write_fmt(trusted);
        self
    }

    pub fn text(&mut self, untrusted: &str) -> &mut Self {
        self.replace_escapes(untrusted, r"\x1b")
    }

    /// Text to which Salt's `strip_colors` setting applies.
    pub fn stripped(&mut self, untrusted: &str, options: &super::Options) -> &mut Self {
        if options.strip_colors {
            return self.replace_escapes(untrusted, "?");
        }
        self.text(untrusted)
    }

    fn replace_escapes(&mut self, mut rest: &str, replacement: &str) -> &mut Self {
        while let Some(at) = memchr::memchr(ESC, rest.as_bytes()) {
            self.push(&rest[..at]).push(replacement);
            rest = &rest[at + 1..];
        }
        self.push(rest)
    }

    /// Python's `str(value)`.
    pub fn value(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Str(text) => return self.text(text),
            _ => python::write_str(self.out, value),
        }
        self
    }

    pub fn spaces(&mut self, count: usize) -> &mut Self {
        push_spaces(self.out, count);
        self
    }

    pub fn color(&mut self, color: Color) -> &mut Self {
        if !self.has_color {
            return self;
        }
        self.push(match color {
            Color::Red => "\x1b[0;31m",
            Color::LightRed => "\x1b[0;1;31m",
            Color::Green => "\x1b[0;32m",
            Color::LightYellow => "\x1b[0;1;33m",
            Color::Cyan => "\x1b[0;36m",
            Color::Reset => "\x1b[0;0m",
        })
    }

    pub fn reset(&mut self) -> &mut Self {
        self.color(Color::Reset)
    }

    pub fn position(&self) -> usize {
        self.out.len()
    }

    pub fn truncate(&mut self, position: usize) {
        self.out.truncate(position);
    }

    /// Drops the whitespace at the end of what was written since `start`.
    pub fn trim_end(&mut self, start: usize) {
        let kept = self.out[start..].trim_end_matches(python::is_space).len();
        self.truncate(start + kept);
    }

    /// Ends the output that began at `start`: trimmed, escaped, and with one newline unless empty.
    pub fn finish(&mut self, start: usize) {
        self.trim_end(start);
        if self.position() == start {
            return;
        }
        if let Some(first) = self.find_active(start) {
            for char in self.out.split_off(first).chars() {
                if self.must_escape(char) {
                    self.push(&text::line(char.encode_utf8(&mut [0; 4])));
                } else {
                    self.out.push(char);
                }
            }
        }
        self.push("\n");
    }

    fn must_escape(&self, char: char) -> bool {
        let is_kept = matches!(char, '\n' | '\t') || (self.has_color && char == char::from(ESC));
        text::is_active(char) && !is_kept
    }

    /// A position at or before the first character to escape.
    fn find_active(&self, start: usize) -> Option<usize> {
        const BLOCK: usize = 128;
        let kept = if self.has_color { ESC } else { b'\n' };
        let is_plain = |byte| matches!(byte, b' '..=b'~') | (byte == b'\n') | (byte == kept);
        let blocks = self.out.as_bytes()[start..].chunks(BLOCK);
        for (block, at) in blocks.zip((start..).step_by(BLOCK)) {
            // Without an early exit, this compiles to vector instructions.
            if block.iter().fold(true, |all, &byte| all & is_plain(byte)) {
                continue;
            }
            let from = self.out.floor_char_boundary(at);
            let to = self.out.floor_char_boundary(at + block.len());
            if self.out[from..to].contains(|char| self.must_escape(char)) {
                return Some(from);
            }
        }
        None
    }
}

pub fn push_spaces(out: &mut String, mut count: usize) {
    const SPACES: &str = "                                ";
    while count > SPACES.len() {
        out.push_str(SPACES);
        count -= SPACES.len();
    }
    out.push_str(&SPACES[..count]);
}

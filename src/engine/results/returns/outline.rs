//! A return laid out as indented, foldable rows of escaped text.

use std::ops::Range;

use regex::Regex;

use super::state::{self, StateRun};
use crate::engine::data::text;
use crate::engine::data::value::Value;

/// A longer line is stored in pieces, so that drawing one row is always cheap.
const PIECE: usize = 320;
const INDENT: &str = "  ";

/// What a row's text means, for its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    /// A number, a boolean or null, as opposed to text that looks like one.
    Literal,
    Muted,
    Good,
    Changed,
    Warning,
    Failed,
    Added,
    Removed,
}

/// Rows in reading order. All text lives in one buffer: a return can have millions of lines.
#[derive(Debug, Default, PartialEq)]
pub struct Outline {
    text: String,
    entries: Vec<OutlineRow>,
    /// The stack of parents for new rows.
    open: Vec<usize>,
}

#[derive(Debug, PartialEq)]
struct OutlineRow {
    start: usize,
    /// The first row that is not under this one.
    end: u32,
    parent: Option<u32>,
    label_length: u16,
    depth: u8,
    tone: Tone,
    starts_folded: bool,
    continues: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub depth: usize,
    /// A key and its colon, or a list's dash.
    pub label: &'a str,
    pub text: &'a str,
    pub tone: Tone,
    /// How many rows lie under this one.
    pub descendants: usize,
    pub parent: Option<usize>,
    pub starts_folded: bool,
}

impl Outline {
    pub fn of(value: &Value) -> Self {
        if let Some(run) = StateRun::read(value) {
            return run.outline();
        }
        let mut outline = Self::default();
        match state::errors(value) {
            Some(errors) => outline.section("no state ran", Tone::Failed, |outline| {
                for error in errors {
                    outline.paragraph(&error.python_str(), Tone::Plain);
                }
            }),
            None => outline.contents(value),
        }
        outline
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn row(&self, at: usize) -> Option<Row<'_>> {
        let entry = self.entries.get(at)?;
        let end = self
            .entries
            .get(at + 1)
            .map_or(self.text.len(), |next| next.start);
        let (label, text) = self.text[entry.start..end]
            .trim_end_matches('\n')
            .split_at(entry.label_length.into());
        Some(Row {
            depth: entry.depth.into(),
            label,
            text,
            tone: entry.tone,
            descendants: entry.end as usize - at - 1,
            parent: entry.parent.map(|parent| parent as usize),
            starts_folded: entry.starts_folded,
        })
    }

    /// The rows of the whole line that this row is part of, and all their descendants.
    pub fn extent(&self, at: usize) -> Range<usize> {
        let continues = |at: &usize| self.entries.get(*at).is_some_and(|entry| entry.continues);
        let first = (0..=at).rev().find(|at| !continues(at)).unwrap_or(0);
        let last = (at + 1..).take_while(continues).last().unwrap_or(at);
        first
            ..self
                .entries
                .get(last)
                .map_or(first, |entry| entry.end as usize)
    }

    /// The first row from `start` on in which a match begins.
    pub fn find(&self, pattern: &Regex, start: usize) -> Option<usize> {
        let found = pattern.find_at(&self.text, self.entries.get(start)?.start)?;
        self.entries
            .partition_point(|entry| entry.start <= found.start())
            .checked_sub(1)
    }

    /// These rows as whole lines, indented from the first.
    pub fn lines(&self, rows: Range<usize>) -> Vec<String> {
        let base = self.row(rows.start).map_or(0, |row| row.depth);
        let mut lines: Vec<String> = Vec::new();
        for (at, row) in rows.filter_map(|at| Some((at, self.row(at)?))) {
            match lines.last_mut() {
                Some(line) if self.entries[at].continues => line.push_str(row.text),
                _ => {
                    let indent = INDENT.repeat(row.depth.saturating_sub(base));
                    lines.push([&indent, row.label, row.text].concat());
                }
            }
        }
        lines
    }

    /// All the rows as whole lines in one text, each after `margin`.
    pub fn indented(&self, margin: &str) -> String {
        let mut all = String::with_capacity(self.text.len() * 2);
        for (entry, row) in self.entries.iter().zip((0..).map_while(|at| self.row(at))) {
            if entry.continues {
                all.pop();
            } else {
                all.push_str(margin);
                all.extend(std::iter::repeat_n(INDENT, row.depth));
            }
            all.extend([row.label, row.text, "\n"]);
        }
        all
    }

    /// Adds one line. Control characters in `label` and `text` are escaped.
    pub fn push(&mut self, label: &str, text: &str, tone: Tone) {
        let line = text::line(label) + text::line(text);
        let mut label_length = text::line(label).len();
        let mut rest = &*line;
        for continues in (0..).map(|piece| piece > 0) {
            let (piece, after) = rest.split_at(piece_length(rest));
            self.entries.push(OutlineRow {
                start: self.text.len(),
                end: self.entries.len() as u32 + 1,
                parent: self.open.last().map(|&parent| parent as u32),
                label_length: label_length.min(piece.len()) as u16,
                depth: u8::try_from(self.open.len()).unwrap_or(u8::MAX),
                tone,
                starts_folded: false,
                continues,
            });
            self.text.push_str(piece);
            (rest, label_length) = (after, 0);
            if rest.is_empty() {
                break;
            }
        }
        self.text.push('\n');
    }

    /// Adds a heading, and under it whatever `fill` adds.
    pub fn section(&mut self, heading: &str, tone: Tone, fill: impl FnOnce(&mut Self)) {
        self.push("", heading, tone);
        self.nest(fill);
    }

    /// As [`section`](Self::section), but shown closed at first.
    pub fn folded(&mut self, heading: &str, tone: Tone, fill: impl FnOnce(&mut Self)) {
        self.push("", heading, tone);
        if let Some(entry) = self.entries.last_mut() {
            entry.starts_folded = true;
        }
        self.nest(fill);
    }

    /// Adds text of any number of lines. A unified diff gets its colours.
    pub fn paragraph(&mut self, text: &str, tone: Tone) {
        let is_diff = text.starts_with("--- ") || text.starts_with("@@ ");
        for line in text::lines(text) {
            let tone = match line.as_bytes() {
                _ if !is_diff => tone,
                [b'-', b'-', b'-', b' ', ..] | [b'+', b'+', b'+', b' ', ..] | [b'@', ..] => {
                    Tone::Muted
                }
                [b'+', ..] => Tone::Added,
                [b'-', ..] => Tone::Removed,
                _ => tone,
            };
            self.push("", &line, tone);
        }
    }

    /// Adds `key: value`, with the value underneath if it needs more than a line.
    pub fn field(&mut self, key: &str, value: &Value) {
        match inline(value) {
            Some((text, tone)) => self.push(&format!("{key}: "), &text, tone),
            None => self.under(key, |outline| outline.contents(value)),
        }
    }

    /// Adds `key:`, and under it whatever `fill` adds.
    pub fn under(&mut self, key: &str, fill: impl FnOnce(&mut Self)) {
        self.push(&format!("{key}:"), "", Tone::Plain);
        self.nest(fill);
    }

    pub fn contents(&mut self, value: &Value) {
        match (value, inline(value)) {
            (_, Some((text, tone))) => self.push("", &text, tone),
            (Value::Map(entries), _) => {
                for (key, value) in entries {
                    self.field(&key.python_str(), value);
                }
            }
            (Value::List(items), _) => {
                for (at, item) in items.iter().enumerate() {
                    match inline(item) {
                        Some((text, tone)) => self.push("- ", &text, tone),
                        None => {
                            self.push("- ", &format!("[{at}]"), Tone::Muted);
                            self.nest(|outline| outline.contents(item));
                        }
                    }
                }
            }
            _ => self.paragraph(&value.python_str(), Tone::Plain),
        }
    }

    /// Whatever `fill` adds goes under the last row.
    pub fn nest(&mut self, fill: impl FnOnce(&mut Self)) {
        let Some(parent) = self.entries.len().checked_sub(1) else {
            return fill(self);
        };
        self.open.push(parent);
        fill(self);
        self.open.pop();
        self.entries[parent].end = self.entries.len() as u32;
    }
}

fn piece_length(text: &str) -> usize {
    let most = text.floor_char_boundary(PIECE);
    let last_space = text[..most]
        .rfind(' ')
        .filter(|at| most < text.len() && *at > PIECE / 2);
    last_space.map_or(most, |at| at + 1)
}

/// The text of a value that fits on one line.
fn inline(value: &Value) -> Option<(std::borrow::Cow<'_, str>, Tone)> {
    match value {
        Value::Str(text) if text.is_empty() => Some(("''".into(), Tone::Muted)),
        Value::Str(text) if text.contains('\n') => None,
        Value::Str(text) if text.contains('\t') => {
            Some((text.replace('\t', "    ").into(), Tone::Plain))
        }
        Value::Str(text) => Some((text.into(), Tone::Plain)),
        Value::List(_) | Value::Map(_) if value.is_truthy() => None,
        _ => Some((value.python_str(), Tone::Literal)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::yaml::load;
    use crate::engine::results::returns::plain;

    #[test]
    fn any_value_reads_as_a_tree() {
        let value = load(r#"{a: [1, {b: ""}], "\e": "x\ny\e", c: {}}"#).unwrap();
        assert_eq!(
            plain(&value),
            [
                "a:",
                "  - 1",
                "  - [1]",
                "    b: ''",
                r"\x1b:",
                "  x",
                r"  y\x1b",
                "c: {}"
            ]
        );
        let outline = Outline::of(&value);
        assert_eq!(outline.row(0).unwrap().descendants, 3);
        assert_eq!(outline.row(3).unwrap().parent, Some(2));
    }

    #[test]
    fn a_long_line_is_cut_into_rows_and_printed_whole() {
        let long = "é".repeat(3 * PIECE);
        let value = Value::map([(long.as_str(), long.as_str().into())]);
        assert!(Outline::of(&value).len() > 10);
        assert_eq!(plain(&value), [format!("{long}: {long}")]);
    }
}

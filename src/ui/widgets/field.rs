//! A line of text to edit, with readline's keys.

use std::cell::Cell;
use std::ops::Range;

use crossterm::event::KeyCode;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use tui_input::{Input, InputRequest};
use unicode_segmentation::UnicodeSegmentation;

use crate::engine::data::text;
use crate::ui::key::Key;

#[derive(Default)]
pub struct Field {
    input: Input,
    /// The first visible byte.
    scroll: Cell<usize>,
}

impl Field {
    pub fn new(text: &str) -> Self {
        Self {
            input: text.into(),
            scroll: Cell::new(0),
        }
    }

    pub fn text(&self) -> &str {
        self.input.value()
    }

    /// The cursor, as a byte offset.
    pub fn cursor(&self) -> usize {
        let text = self.text();
        text.char_indices()
            .nth(self.input.cursor())
            .map_or(text.len(), |(at, _)| at)
    }

    /// Replaces a range of bytes, and puts the cursor after what is new.
    pub fn replace(&mut self, range: Range<usize>, new: &str) {
        let (Some(before), Some(after)) =
            (self.text().get(..range.start), self.text().get(range.end..))
        else {
            return;
        };
        let cursor = before.chars().count() + new.chars().count();
        let text = [before, new, after].concat();
        self.input = std::mem::take(&mut self.input)
            .with_value(text)
            .with_cursor(cursor);
    }

    /// One edit. Line breaks become spaces, so a paste never submits.
    pub(in crate::ui) fn paste(&mut self, text: &str) -> bool {
        let lines = text.split(['\r', '\n']).filter(|line| !line.is_empty());
        let text = lines.collect::<Vec<_>>().join(" ").replace('\t', " ");
        self.replace(self.cursor()..self.cursor(), &text);
        !text.is_empty()
    }

    /// Returns whether the text changed.
    pub(in crate::ui) fn key(&mut self, key: Key) -> bool {
        use InputRequest::*;
        use KeyCode::{Backspace, Char, Delete, End, Home, Left, Right};
        let request = match (key.control, key.alt, key.code) {
            (false, false, Char(char)) => InsertChar(char),
            (false, false, Left) | (true, _, Char('b')) => GoToPrevChar,
            (false, false, Right) | (true, _, Char('f')) => GoToNextChar,
            (.., Left) | (_, true, Char('b')) => GoToPrevWord,
            (.., Right) | (_, true, Char('f')) => GoToNextWord,
            (.., Home) | (true, _, Char('a')) => GoToStart,
            (.., End) | (true, _, Char('e')) => GoToEnd,
            (false, false, Backspace) | (true, _, Char('h')) => DeletePrevChar,
            (false, false, Delete) | (true, _, Char('d')) => DeleteNextChar,
            (.., Backspace) | (true, _, Char('w')) => DeletePrevWord,
            (.., Delete) | (_, true, Char('d')) => DeleteNextWord,
            (true, _, Char('u')) => DeleteLine,
            (true, _, Char('k')) => DeleteTillEnd,
            (true, _, Char('y')) => Yank,
            _ => return false,
        };
        self.input
            .handle(request)
            .is_some_and(|changed| changed.value)
    }

    /// Draws the text and the cursor. `placeholder` is shown if the text is empty.
    pub fn draw<'a>(&self, frame: &mut Frame, area: Rect, placeholder: impl Into<Span<'a>>) {
        if self.text().is_empty() {
            frame.render_widget(placeholder.into(), area)
        } else {
            frame.render_widget(self.styled(area.width, |_| Style::new()), area)
        }
        self.place_cursor(frame, area);
    }

    /// The visible part, with each character in the style for its byte offset.
    pub fn styled(&self, width: u16, style: impl Fn(usize) -> Style) -> Line<'_> {
        let start = self.scroll_to_cursor(width);
        let graphemes = self.text()[start..]
            .grapheme_indices(true)
            .take(width.into());
        graphemes
            .map(|(at, grapheme)| Span::styled(text::line(grapheme), style(start + at)))
            .collect()
    }

    pub fn place_cursor(&self, frame: &mut Frame, area: Rect) {
        if !area.is_empty() {
            let column = self.column(self.cursor(), area.width).min(area.width - 1);
            frame.set_cursor_position((area.x + column, area.y));
        }
    }

    /// The column of a byte offset, clamped to the visible part.
    pub fn column(&self, offset: usize, width: u16) -> u16 {
        let start = self.scroll_to_cursor(width);
        let before = self.text().get(start..offset).unwrap_or_default();
        let cells: usize = before
            .graphemes(true)
            .take(width.into())
            .map(text::width)
            .sum();
        cells.min(width.into()) as u16
    }

    /// Measures only what can be visible, because a pasted list may be a megabyte long.
    fn scroll_to_cursor(&self, width: u16) -> usize {
        let text = self.text();
        let earliest = |end: usize| {
            let mut used = 1;
            let fitting = text[..end]
                .grapheme_indices(true)
                .rev()
                .take_while(|(_, grapheme)| {
                    used += text::width(grapheme);
                    used <= width.into()
                });
            fitting.last().map_or(end, |(at, _)| at)
        };
        let cursor = self.cursor();
        let wanted = self.scroll.get().min(earliest(text.len()));
        self.scroll
            .set(text.floor_char_boundary(wanted.clamp(earliest(cursor), cursor)));
        self.scroll.get()
    }
}

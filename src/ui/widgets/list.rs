//! A selectable list that builds only its visible rows.

use std::cell::Cell;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{Motion, clip, pane};
use crate::ui::{Theme, glyph};

/// The selection is tracked by key, so adding or removing rows does not move it.
pub struct List<K> {
    rows: Vec<K>,
    at: usize,
    top: Cell<usize>,
    area: Cell<Rect>,
}

impl<K> Default for List<K> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            at: 0,
            top: Cell::new(0),
            area: Cell::default(),
        }
    }
}

impl<K> List<K> {
    /// Replaces the rows, and keeps the selected one if it is among them.
    pub fn set(&mut self, rows: Vec<K>)
    where
        K: PartialEq,
    {
        let held = self
            .selected()
            .and_then(|key| rows.iter().position(|row| row == key));
        self.rows = rows;
        self.select(held.unwrap_or(self.at));
    }

    /// Replaces the rows, and selects the first.
    pub fn reset(&mut self, rows: Vec<K>) {
        self.rows = rows;
        self.at = 0;
    }

    pub fn rows(&self) -> &[K] {
        &self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn selected(&self) -> Option<&K> {
        self.rows.get(self.at)
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn select(&mut self, position: usize) {
        self.at = position.min(self.rows.len().saturating_sub(1));
    }

    pub fn on_motion(&mut self, motion: Motion) {
        let area = self.area.get();
        self.select(match motion {
            Motion::Click(at) if area.contains(at) => self.top.get() + usize::from(at.y - area.y),
            _ => motion.from(self.at, self.rows.len().saturating_sub(1), area.height),
        });
    }

    /// The rows that are visible at this height. Use them to size the columns.
    pub fn visible_rows(&self, height: u16) -> &[K] {
        let height = usize::from(height.max(1));
        let top = self.top.get().min(self.rows.len().saturating_sub(height));
        let top = top.clamp((self.at + 1).saturating_sub(height), self.at);
        self.top.set(top);
        &self.rows[top..self.rows.len().min(top + height)]
    }

    /// `line` is given a row and the width that it may fill. The first column is the cursor's.
    pub fn draw<'a>(
        &'a self,
        frame: &mut Frame,
        area: Rect,
        theme: &Theme,
        line: impl FnMut(&'a K, u16) -> Line<'a>,
    ) {
        self.draw_idle(frame, area, theme, line);
        let row = area.rows().nth(self.at.saturating_sub(self.top.get()));
        if let Some(row) = row
            && !self.is_empty()
        {
            frame.buffer_mut().set_style(row, theme.selected);
            frame.render_widget(Span::styled(glyph::CURSOR, theme.accent), row);
        }
    }

    /// As [`List::draw`], without the cursor.
    pub fn draw_idle<'a>(
        &'a self,
        frame: &mut Frame,
        area: Rect,
        theme: &Theme,
        mut line: impl FnMut(&'a K, u16) -> Line<'a>,
    ) {
        self.area.set(area);
        if area.is_empty() {
            return;
        }
        for (key, row) in self
            .visible_rows(area.height)
            .iter()
            .zip(pane::padded(area).rows())
        {
            frame.render_widget(clip(line(key, row.width), row.width), row);
        }
        pane::scrollbar(
            frame,
            area.right(),
            area,
            self.top.get(),
            self.rows.len(),
            theme,
        );
    }
}

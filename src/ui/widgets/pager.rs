//! A scrollable text that builds only its visible lines.

use std::cell::Cell;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::{Motion, pane};
use crate::ui::Theme;

const HORIZONTAL_STEP: u16 = 8;

#[derive(Default)]
pub struct Pager {
    top: usize,
    left: u16,
    /// The maximum top row, the maximum left column and the height, as last drawn.
    extent: Cell<(usize, u16, u16)>,
}

impl Pager {
    pub fn is_leftmost(&self) -> bool {
        self.left == 0
    }

    pub fn scroll_to(&mut self, top: usize) {
        (self.top, self.left) = (top, 0);
    }

    pub fn on_motion(&mut self, motion: Motion) {
        let (last, widest, height) = self.extent.get();
        self.top = motion.from(self.top.min(last), last, height);
        self.left = match motion {
            Motion::Left => self.left.saturating_sub(HORIZONTAL_STEP),
            Motion::Right => self.left.saturating_add(HORIZONTAL_STEP).min(widest),
            _ => self.left,
        };
    }

    /// `area` is the [`pane::padded`] inside of a pane, on whose border the position is shown.
    pub fn draw<'a>(
        &self,
        frame: &mut Frame,
        area: Rect,
        theme: &Theme,
        count: usize,
        line: impl FnMut(usize) -> Line<'a>,
    ) {
        let last = count.saturating_sub(area.height.into());
        let top = self.top.min(last);
        let lines: Vec<_> = (top..count).take(area.height.into()).map(line).collect();
        let widest = lines.iter().map(Line::width).max().unwrap_or(0);
        let widest = widest
            .saturating_sub(area.width.into())
            .min(i16::MAX as usize) as u16;
        self.extent.set((last, widest, area.height));
        frame.render_widget(Paragraph::new(lines).scroll((0, self.left)), area);
        pane::scrollbar(frame, area.right() + 1, area, top, count, theme);
    }
}

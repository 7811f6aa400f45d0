//! The fleet at a glance: a cell for each minion, in the rollout's order.

use ratatui::layout::Size;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::engine::rollout::{Mark, Rollout};
use crate::ui::{Theme, glyph};

pub fn look(mark: Mark, theme: &Theme) -> (&'static str, Style) {
    match mark {
        Mark::Ok => (glyph::OK, theme.ok),
        Mark::Failed => (glyph::FAILED, theme.failed),
        Mark::Silent => (glyph::UNREACHABLE, theme.warning),
        Mark::Running => (glyph::RUNNING, theme.running),
        Mark::Checking => (glyph::CHANGED, theme.changed),
        Mark::Waiting => (glyph::NO_MATCH, theme.muted),
        Mark::Skipped => (glyph::SKIPPED, theme.muted),
    }
}

pub struct Map {
    pub lines: Vec<Line<'static>>,
    /// Above one, a cell shows the most pressing of its minions, so that one failure still shows.
    pub minions_per_cell: usize,
}

impl Map {
    pub fn new(rollout: &Rollout, room: Size, theme: &Theme) -> Self {
        let marks: Vec<_> = rollout
            .members()
            .values()
            .map(|member| member.mark())
            .collect();
        let (width, height) = (
            usize::from(room.width.max(1)),
            usize::from(room.height.max(1)),
        );
        let is_spaced = marks.len() <= width / 2 * height;
        let columns = if is_spaced { width / 2 } else { width }.max(1);
        let minions_per_cell = marks.len().div_ceil(columns * height).max(1);
        let cells = |row: &[Mark]| {
            let marks = row
                .chunks(minions_per_cell)
                .filter_map(|cell| cell.iter().min());
            let spans = marks
                .map(|mark| look(*mark, theme))
                .flat_map(|(glyph, style)| {
                    [
                        Span::styled(glyph, style),
                        Span::raw(if is_spaced { " " } else { "" }),
                    ]
                });
            spans.collect()
        };
        Self {
            lines: marks
                .chunks(columns * minions_per_cell)
                .map(cells)
                .collect(),
            minions_per_cell,
        }
    }
}

//! Screen layout: panes, popups and empty states.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Paragraph};

use super::{cut, wrap};
use crate::ui::{Theme, glyph};

const MIN_WIDTH_FOR_BORDERS: u16 = 60;
const MIN_HEIGHT_FOR_BORDERS: u16 = 14;
const MIN_WIDTH_FOR_DETAIL: u16 = 50;

/// Draws a titled pane and returns its inside. On a small terminal it loses its border.
pub fn pane(frame: &mut Frame, area: Rect, title: &str, focused: bool, theme: &Theme) -> Rect {
    let screen = frame.area();
    let block = if screen.width >= MIN_WIDTH_FOR_BORDERS && screen.height >= MIN_HEIGHT_FOR_BORDERS
    {
        Block::bordered()
    } else {
        Block::new()
    };
    framed(
        frame,
        area,
        block,
        title,
        if focused { theme.focus } else { theme.border },
        theme,
    )
}

/// Draws a pane on top of the screen, and returns its inside.
pub fn popup(frame: &mut Frame, area: Rect, title: &str, theme: &Theme) -> Rect {
    clear(frame, area, theme);
    framed(frame, area, Block::bordered(), title, theme.focus, theme)
}

fn framed(
    frame: &mut Frame,
    area: Rect,
    mut block: Block,
    title: &str,
    border: Style,
    theme: &Theme,
) -> Rect {
    if !title.is_empty() {
        let title = format!(" {} ", cut(title, area.width.saturating_sub(4).into()));
        block = block.title(Span::styled(title, theme.text.not_dim().patch(theme.title)));
    }
    let block = block.border_type(BorderType::Rounded).border_style(border);
    let inside = block.inner(area);
    frame.render_widget(block, area);
    inside
}

pub fn clear(frame: &mut Frame, area: Rect, theme: &Theme) {
    frame.render_widget(Clear, area);
    frame.buffer_mut().set_style(area, theme.text);
}

/// Draws a screen's heading lines below the header, and returns the area that remains.
pub fn heading(frame: &mut Frame, area: Rect, lines: Vec<Line>) -> Rect {
    let rows = [
        spare(area, 20),
        Constraint::Length(lines.len() as u16),
        Constraint::Fill(1),
    ];
    let [_, top, rest] = Layout::vertical(rows).areas(area);
    frame.render_widget(Paragraph::new(lines), padded(top));
    rest
}

/// One row if the area is at least this high, otherwise none.
pub fn spare(area: Rect, least: u16) -> Constraint {
    Constraint::Length(u16::from(area.height >= least))
}

/// `area` without one column on each side.
pub fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// A list, with this share of the width, beside its detail. A narrow terminal has no detail.
pub fn split(area: Rect, percent: u16) -> (Rect, Option<Rect>) {
    if area.width < MIN_WIDTH_FOR_DETAIL {
        return (area, None);
    }
    let [list, detail] =
        Layout::horizontal([Constraint::Percentage(percent), Constraint::Fill(1)]).areas(area);
    (list, Some(detail))
}

/// Draws ` label ❯ ` and returns the rest of the row.
pub fn prompt(frame: &mut Frame, area: Rect, label: &str, style: Style) -> Rect {
    let gap = if label.is_empty() { "" } else { " " };
    let label = Span::styled(format!(" {label}{gap}{} ", glyph::PROMPT), style.bold());
    let [left, rest] = Layout::horizontal([
        Constraint::Length(label.width() as u16),
        Constraint::Fill(1),
    ])
    .areas(area);
    frame.render_widget(label, left);
    rest
}

/// Draws an empty state: why there is nothing to show, and what to do next.
pub fn empty(frame: &mut Frame, area: Rect, headline: &str, advice: &str, theme: &Theme) {
    let width = area.width.saturating_sub(4).min(60);
    let mut lines = wrap(headline, width, theme.title);
    lines.push(Line::default());
    lines.extend(wrap(advice, width, theme.muted));
    let area = area.centered_vertically(Constraint::Length(lines.len() as u16));
    frame.render_widget(Paragraph::new(lines).centered(), area);
}

/// Draws a scrollbar for `count` rows on the border at column `x`, if there is a border.
pub(super) fn scrollbar(
    frame: &mut Frame,
    x: u16,
    area: Rect,
    top: usize,
    count: usize,
    theme: &Theme,
) {
    let height = usize::from(area.height);
    if count <= height {
        return;
    }
    let length = (height * height / count).max(1);
    let start = top * height.saturating_sub(length) / (count - height);
    for y in (area.top()..area.bottom()).skip(start).take(length) {
        if let Some(cell) = frame
            .buffer_mut()
            .cell_mut((x, y))
            .filter(|cell| cell.symbol() == "│")
        {
            cell.set_symbol("┃").set_style(theme.accent.not_dim());
        }
    }
}

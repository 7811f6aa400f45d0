//! Drawing the grains browser.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::BrowseScreen;
use crate::engine::data::text::{self, counted, number};
use crate::engine::target::browse::ValueCount;
use crate::ui::screens::target;
use crate::ui::{View, glyph, widgets};

impl BrowseScreen {
    pub(super) fn render(&self, frame: &mut Frame, area: Rect, view: &View) {
        let theme = view.theme;
        let spare = |least| widgets::spare(area, least);
        let [_, top, _, panes] = Layout::vertical([
            spare(20),
            Constraint::Length(2),
            spare(12),
            Constraint::Fill(1),
        ])
        .areas(area);
        target::summary(frame, top, self.preview.target(), &self.preview, view);
        if self.preview.matching.is_empty() {
            return widgets::empty(
                frame,
                panes,
                "No minion matches",
                &format!(
                    "{} goes back, to widen the target.",
                    view.key("global.back")
                ),
                theme,
            );
        }
        match widgets::split(panes, 36) {
            (names, Some(values)) => {
                self.draw_names(frame, names, view);
                self.draw_values(frame, values, view);
            }
            (values, None) if self.on_values => self.draw_values(frame, values, view),
            (names, None) => self.draw_names(frame, names, view),
        }
    }

    fn draw_names(&self, frame: &mut Frame, area: Rect, view: &View) {
        let title = if self.path.is_empty() {
            "grains".into()
        } else {
            self.path.join(":")
        };
        let inside = widgets::pane(frame, area, &title, !self.on_values, view.theme);
        // Only a grain that some lack needs its count.
        let most = self
            .names
            .all
            .iter()
            .map(|entry| entry.count)
            .max()
            .unwrap_or(0);
        self.names
            .list
            .draw(frame, inside, view.theme, |entry, width| {
                let count = if entry.count < most {
                    number(entry.count)
                } else {
                    String::new()
                };
                widgets::justified(
                    Span::raw(&entry.text),
                    Span::styled(count, view.theme.muted),
                    width,
                )
            });
    }

    fn draw_values(&self, frame: &mut Frame, area: Rect, view: &View) {
        let (theme, list) = (view.theme, &self.values.list);
        let mut title = self.selected_path().join(":");
        if self.has_values() {
            title += &format!(" · {}", counted(self.values.all.len(), "value"));
        }
        let inside = widgets::pane(frame, area, &title, self.on_values, theme);
        if !self.has_values() {
            return;
        }
        let total = self.preview.matching.len();
        let widest = list
            .visible_rows(inside.height)
            .iter()
            .map(|entry| text::width(&entry.text))
            .max()
            .unwrap_or(0);
        let line = |entry: &ValueCount, width: u16| {
            let count = format!("{:>1$}  ", number(entry.count), number(total).len() + 2);
            let text_width =
                (widest + 2).min((usize::from(width) * 4 / 5).saturating_sub(count.len()));
            let text = if entry.is_key {
                Span::styled(
                    widgets::fit(&format!("{} {}", entry.text, glyph::FOLDED), text_width),
                    theme.name,
                )
            } else {
                widgets::fit(&entry.text, text_width).into()
            };
            let room = usize::from(width)
                .saturating_sub(text_width + count.len())
                .min(40);
            let bar = "━".repeat((entry.count * room).div_ceil(total.max(entry.count)));
            Line::from(vec![text, count.into(), Span::styled(bar, theme.accent)])
        };
        if self.on_values {
            list.draw(frame, inside, theme, line)
        } else {
            list.draw_idle(frame, inside, theme, line)
        }
    }
}

//! The completions that drop down from the target field.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use crate::engine::data::text::number;
use crate::engine::target::{self, Completion, Completions};
use crate::ui::Theme;
use crate::ui::widgets::{self, Field, List};

const MOST_ROWS: usize = 10;

/// A field's text and cursor.
pub type Spot = (String, usize);

#[derive(Default)]
pub struct Menu {
    pub items: List<Completion>,
    span: target::Span,
    /// What the items are for. Completion runs on another thread, so the field may have moved on.
    answered: Option<Spot>,
    asking: bool,
    /// Tab was pressed since the last answer, and did nothing yet.
    pub is_awaited: bool,
}

impl Menu {
    /// The spot to ask about, unless that is answered or a question is under way.
    pub fn question(&mut self, field: &Field) -> Option<Spot> {
        let wanted = !self.asking && !self.fits(field);
        self.asking |= wanted;
        wanted.then(|| (field.text().into(), field.cursor()))
    }

    /// Returns whether Tab waits for this answer, and it has only one item: that needs no choosing.
    pub fn take(&mut self, spot: Spot, completions: Completions, field: &Field) -> bool {
        self.answered = Some(spot);
        let is_only = self.fits(field)
            && std::mem::take(&mut self.is_awaited)
            && completions.items.len() == 1;
        (self.span, self.asking) = (completions.span, false);
        self.items.reset(completions.items);
        is_only
    }

    pub fn fits(&self, field: &Field) -> bool {
        self.answered
            .as_ref()
            .is_some_and(|(text, cursor)| text == field.text() && *cursor == field.cursor())
    }

    /// The selected item, if it is for the field as it stands and would change that.
    pub fn choice(&self, field: &Field) -> Option<&Completion> {
        let is_news = |item: &&Completion| field.text().get(self.span.clone()) != Some(&item.text);
        if !self.fits(field) {
            return None;
        }
        self.items.selected().filter(is_news)
    }

    /// Puts the choice in the field, and returns whether the word is then whole.
    pub fn accept(&self, field: &mut Field) -> Option<bool> {
        let item = self.choice(field)?;
        field.replace(self.span.clone(), &item.text);
        Some(item.is_final)
    }

    /// Drawn under the word, inside `below`, which starts in the field's first column.
    pub fn draw(&self, frame: &mut Frame, below: Rect, field: &Field, theme: &Theme) {
        if self.answered.is_none() {
            return;
        }
        let widest = self
            .items
            .rows()
            .iter()
            .map(|item| item.label.width())
            .max()
            .unwrap_or(0);
        let (width, height) = (
            (widest + 14).clamp(30, 64),
            self.items.rows().len().clamp(1, MOST_ROWS) + 2,
        );
        let x = (below.x + field.column(self.span.start, below.width)).saturating_sub(2);
        let area = Rect::new(x, below.y, width as u16, height as u16).clamp(Rect {
            x: 0,
            width: below.right(),
            ..below
        });
        let inside = widgets::popup(frame, area, "", theme);
        if self.items.is_empty() {
            frame.render_widget(Span::styled(" Nothing fits.", theme.muted), inside);
        }
        self.items.draw(frame, inside, theme, |item, width| {
            let count = item.count.map(number).unwrap_or_default();
            widgets::justified(
                Span::raw(&item.label),
                Span::styled(count, theme.muted),
                width,
            )
        });
    }
}

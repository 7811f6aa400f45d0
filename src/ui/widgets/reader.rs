//! A viewer for an outline, with wrapping, folding and search. It builds only the visible rows.

use std::cell::Cell;
use std::collections::HashSet;
use std::iter::successors;
use std::ops::Range;
use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use regex::{Regex, RegexBuilder};

use super::{Motion, pane, wrap};
use crate::engine::data::text::counted;
use crate::engine::results::returns::outline::{Outline, Tone};
use crate::ui::{Theme, glyph};

#[derive(Default)]
pub struct Reader {
    outline: Arc<Outline>,
    /// The rows whose fold state differs from their initial state.
    toggled: HashSet<usize>,
    /// Every top-level row is folded, unless toggled.
    overview: bool,
    query: Option<Regex>,
    at: usize,
    top: Cell<usize>,
    area: Cell<Rect>,
}

impl Reader {
    pub fn new(outline: Outline) -> Self {
        Self {
            outline: outline.into(),
            ..Self::default()
        }
    }

    /// For a newer version of the same text. The cursor stays, and so do the folds if no row has come or gone.
    pub fn replace(&mut self, outline: Outline) {
        if outline.len() != self.outline.len() {
            self.toggled.clear();
        }
        let last = outline.len().saturating_sub(1);
        (self.at, self.outline) = (self.at.min(last), outline.into());
        self.top.set(self.top.get().min(last));
    }

    pub fn outline(&self) -> &Arc<Outline> {
        &self.outline
    }

    /// The row under the cursor, and its descendants.
    pub fn selected(&self) -> Range<usize> {
        self.outline.extent(self.at)
    }

    /// Left folds or goes to the parent, and Right unfolds.
    pub fn on_motion(&mut self, motion: Motion) {
        let area = self.area.get();
        let page = usize::from(area.height.max(2) - 1);
        let to = match motion {
            Motion::Left if self.is_open(self.at) => return self.toggle(),
            Motion::Right if self.is_folded(self.at) => return self.toggle(),
            Motion::Left => self.ancestors(self.at).nth(1),
            Motion::Right => None,
            Motion::Up => self.upward(self.at).nth(1),
            Motion::Down => self.downward(self.at).nth(1),
            Motion::PageUp => self.upward(self.at).take(page + 1).last(),
            Motion::PageDown => self.downward(self.at).take(page + 1).last(),
            Motion::Top => Some(0),
            Motion::Bottom => self
                .outline
                .len()
                .checked_sub(1)
                .map(|last| self.shown_for(last)),
            Motion::Click(at) if area.contains(at) => {
                let mut y = usize::from(area.y);
                self.downward(self.top.get()).find(|row| {
                    y += self.height(*row);
                    y > at.y.into()
                })
            }
            Motion::Click(_) => None,
        };
        self.at = to.unwrap_or(self.at);
    }

    /// Whether Left has no effect here, so that it may move the focus out of the reader.
    pub fn is_leftmost(&self) -> bool {
        !self.is_open(self.at) && self.ancestors(self.at).nth(1).is_none()
    }

    pub fn toggle(&mut self) {
        self.flip(self.at);
    }

    /// Folds the top level, or restores every fold to its initial state.
    pub fn toggle_all(&mut self) {
        self.overview = !self.overview;
        self.toggled.clear();
        self.at = self.shown_for(self.at);
    }

    /// Moves to the first row from the cursor that contains `query`, ignoring case.
    pub fn find(&mut self, query: &str) -> bool {
        let mut builder = RegexBuilder::new(&regex::escape(query));
        let pattern = builder.case_insensitive(true).build().ok();
        self.query = if query.is_empty() { None } else { pattern };
        self.find_from(self.at)
    }

    pub fn find_next(&mut self) -> bool {
        self.find_from(self.at + 1)
    }

    pub fn is_searching(&self) -> bool {
        self.query.is_some()
    }

    /// `area` is the inside of a pane. The cursor is shown only if the reader has the focus.
    pub fn draw(&self, frame: &mut Frame, area: Rect, theme: &Theme, focused: bool) {
        self.area.set(area);
        if area.is_empty() || self.outline.is_empty() {
            return;
        }
        let mut room = usize::from(area.height);
        let fitting = self.upward(self.at).take_while(|row| {
            room.checked_sub(self.height(*row))
                .inspect(|rest| room = *rest)
                .is_some()
        });
        let highest = fitting.last().unwrap_or(self.at);
        self.top
            .set(self.shown_for(self.top.get().clamp(highest, self.at)));

        let rows = self.downward(self.top.get());
        let lines = rows.flat_map(|at| {
            self.lines(at, theme)
                .into_iter()
                .map(move |line| (at, line))
        });
        let mut last = self.at;
        for (place, (at, line)) in area.rows().zip(lines) {
            frame.render_widget(line, place);
            if focused && at == self.at {
                frame.buffer_mut().set_style(place, theme.selected);
                frame.render_widget(Span::styled(glyph::CURSOR, theme.accent.not_dim()), place);
            }
            last = at;
        }
        if self.top.get() > 0 || self.downward(last).nth(1).is_some() {
            let count = self.outline.len().max(usize::from(area.height) + 1);
            let top = self.top.get().min(count - usize::from(area.height));
            pane::scrollbar(frame, area.right(), area, top, count, theme);
        }
    }

    fn lines(&self, at: usize, theme: &Theme) -> Vec<Line<'static>> {
        let Some(row) = self.outline.row(at) else {
            return Vec::new();
        };
        let width = self.area.get().width;
        let indent = (2 * row.depth).min(usize::from(width / 2));
        let style = theme.tone(row.tone);
        // Wrapped lines of a list item are indented under its first line.
        let hang = if row.label == "- " { 2 } else { 0 };
        let room = width.saturating_sub((indent + hang) as u16 + 4);
        let mut lines = wrap(&[row.label, row.text].concat(), room, style);
        let mut label_left = row.label.len();
        for (nth, line) in lines.iter_mut().enumerate() {
            let text = line.to_string();
            let (label, rest) = text.split_at(text.floor_char_boundary(label_left));
            label_left = label_left.saturating_sub(text.len() + 1);
            let mark = match nth {
                0 if self.is_folded(at) => glyph::FOLDED,
                0 if self.is_open(at) => glyph::UNFOLDED,
                _ => " ",
            };
            let indent = if nth == 0 { indent } else { indent + hang };
            *line = Line::from(Span::styled(format!(" {:indent$}{mark} ", ""), theme.muted));
            self.push_marked(line, label, theme.name);
            self.push_marked(line, rest, style);
        }
        let shows_count = self.is_folded(at) && !row.label.is_empty();
        if shows_count && let Some(line) = lines.last_mut() {
            let count = counted(row.descendants, "line");
            line.push_span(Span::styled(format!(" {count}"), theme.muted));
        }
        lines
    }

    fn push_marked(&self, line: &mut Line<'static>, text: &str, style: Style) {
        let mut done = 0;
        for found in self.query.iter().flat_map(|query| query.find_iter(text)) {
            line.push_span(Span::styled(text[done..found.start()].to_owned(), style));
            line.push_span(Span::styled(
                found.as_str().to_owned(),
                style.bold().underlined(),
            ));
            done = found.end();
        }
        line.push_span(Span::styled(text[done..].to_owned(), style));
    }

    fn height(&self, at: usize) -> usize {
        self.lines(at, &Theme::default()).len()
    }

    fn find_from(&mut self, start: usize) -> bool {
        let find = |query| {
            self.outline
                .find(query, start)
                .or_else(|| self.outline.find(query, 0))
        };
        let Some(found) = self.query.as_ref().and_then(find) else {
            return false;
        };
        for row in self.ancestors(found).skip(1).collect::<Vec<_>>() {
            if self.is_folded(row) {
                self.flip(row);
            }
        }
        self.at = found;
        true
    }

    fn flip(&mut self, at: usize) {
        if !self.toggled.remove(&at) {
            self.toggled.insert(at);
        }
    }

    fn is_folded(&self, at: usize) -> bool {
        self.outline.row(at).is_some_and(|row| {
            let began_folded = row.starts_folded || (self.overview && row.depth == 0);
            row.descendants > 0 && began_folded != self.toggled.contains(&at)
        })
    }

    fn is_open(&self, at: usize) -> bool {
        self.outline.row(at).is_some_and(|row| row.descendants > 0) && !self.is_folded(at)
    }

    /// The row, then its ancestors.
    fn ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        successors(Some(at), |at| self.outline.row(*at)?.parent)
    }

    /// The row itself, or the fold that hides it.
    fn shown_for(&self, at: usize) -> usize {
        self.ancestors(at)
            .filter(|row| self.is_folded(*row))
            .last()
            .unwrap_or(at)
    }

    fn upward(&self, from: usize) -> impl Iterator<Item = usize> {
        successors(Some(from), |at| Some(self.shown_for(at.checked_sub(1)?)))
    }

    fn downward(&self, from: usize) -> impl Iterator<Item = usize> {
        successors(Some(from), |at| {
            let next = if self.is_folded(*at) {
                self.outline.extent(*at).end
            } else {
                at + 1
            };
            (next < self.outline.len()).then_some(next)
        })
    }
}

impl Theme {
    pub fn tone(&self, tone: Tone) -> Style {
        match tone {
            Tone::Plain => Style::new(),
            Tone::Heading => self.title,
            Tone::Literal => self.literal,
            Tone::Muted => self.muted,
            Tone::Good => self.ok,
            Tone::Changed => self.changed,
            Tone::Warning => self.warning,
            Tone::Failed => self.failed,
            Tone::Added => self.added,
            Tone::Removed => self.removed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::value::Value;

    fn shown(reader: &Reader) -> Vec<String> {
        reader.area.set(Rect::new(0, 0, 21, 9));
        let lines = reader
            .downward(0)
            .flat_map(|at| reader.lines(at, &Theme::default()));
        lines.map(|line| line.to_string().split_off(1)).collect()
    }

    fn reader_of(value: &Value) -> Reader {
        Reader::new(Outline::of(value))
    }

    #[test]
    fn a_search_unfolds_the_parents_of_a_match() {
        let log = Value::map([("out", "one\ntwo \x1b and a long tail".into())]);
        let mut reader = reader_of(&Value::map([("os", "Rocky".into()), ("log", log)]));
        reader.toggle_all();
        assert_eq!(shown(&reader), ["  os: Rocky", "▸ log: 3 lines"]);
        assert!(reader.find("TWO"));
        assert_eq!(
            shown(&reader),
            [
                "  os: Rocky",
                "▾ log:",
                "  ▾ out:",
                "      one",
                r"      two \x1b and",
                "      a long tail"
            ]
        );
        assert_eq!(reader.selected(), 4..5);
        assert!(!reader.find("Rockylog"));
    }

    #[test]
    fn the_cursor_passes_over_what_is_folded() {
        let mut reader = reader_of(&Value::map([
            ("a", Value::list([1, 2])),
            ("b", Value::list([3])),
        ]));
        reader.on_motion(Motion::Left);
        reader.on_motion(Motion::Down);
        assert_eq!(reader.selected(), 3..5);
        reader.on_motion(Motion::Up);
        assert_eq!(reader.selected(), 0..3);
        assert!(reader.is_leftmost());
    }
}

//! Beside the list: why this minion matches or not, and its cached data.

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::rows::Rows;
use crate::engine::MinionId;

use crate::engine::data::text;
use crate::engine::data::time::roughly;

use crate::engine::fleet::reach::Reach;
use crate::engine::fleet::{Fleet, MinionIdx};
use crate::engine::results::returns::outline::{Outline, Tone};
use crate::engine::target::{Explanation, Pillar, Preview, Verdict};
use crate::engine::top::Assignments;
use crate::ui::screens::minion::sections;
use crate::ui::widgets::{self, Pager};
use crate::ui::{Theme, View, glyph};

#[derive(Default)]
pub struct Detail {
    pub pager: Pager,
    shows_pillar: bool,
    subject: Option<Subject>,
}

struct Subject {
    id: MinionId,
    preview: Arc<Preview>,
    top: Option<Arc<Assignments>>,
    why: Explanation,
    data: Arc<Outline>,
}

impl Detail {
    /// Returns whether pillar values are now shown.
    pub fn toggle_pillar(&mut self) -> bool {
        self.subject = None;
        self.shows_pillar = !self.shows_pillar;
        self.shows_pillar
    }

    pub fn pillar(&self) -> Pillar {
        if self.shows_pillar {
            Pillar::Shown
        } else {
            Pillar::Masked
        }
    }

    pub fn follow(&mut self, rows: &Rows, top: Option<&Arc<Assignments>>) {
        let Some(&minion) = rows.list.selected() else {
            self.subject = None;
            return;
        };
        let (preview, id) = (&rows.preview, rows.fleet().id(minion));
        let same = self.subject.as_ref().filter(|subject| subject.id == *id);
        let has_top =
            |subject: &Subject| subject.top.as_ref().map(Arc::as_ptr) == top.map(Arc::as_ptr);
        match same {
            Some(subject) if Arc::ptr_eq(&subject.preview, preview) && has_top(subject) => return,
            Some(_) => {}
            None => self.pager.scroll_to(0),
        }
        let data = same.filter(|subject| {
            Arc::ptr_eq(subject.preview.fleet(), preview.fleet()) && has_top(subject)
        });
        let data = data.map_or_else(
            || self.data(preview.fleet(), minion, top).into(),
            |subject| subject.data.clone(),
        );
        let why = if self.shows_pillar {
            preview.why_unmasked(minion)
        } else {
            preview.why(minion)
        };
        self.subject = Some(Subject {
            id: id.clone(),
            preview: preview.clone(),
            top: top.cloned(),
            why,
            data,
        });
    }

    fn data(&self, fleet: &Fleet, minion: MinionIdx, top: Option<&Arc<Assignments>>) -> Outline {
        let mut outline = Outline::default();
        if let Some(top) = top {
            sections::top_files(top, fleet.id(minion), &mut outline);
        }
        let pillar = fleet.pillar(minion);
        let pillar = if self.shows_pillar {
            pillar
        } else {
            pillar.map(|it| sections::keys_only(&it))
        };
        for (name, data) in [("grains", fleet.grains(minion)), ("pillar", pillar)] {
            outline.push("", "", Tone::Plain);
            outline.section(name, Tone::Heading, |outline| {
                sections::cached(data, outline)
            });
        }
        outline
    }

    /// With `explains` off there is no target to explain.
    pub fn draw(&self, frame: &mut Frame, area: Rect, view: &View, explains: bool, focused: bool) {
        let Some(Subject { id, why, data, .. }) = &self.subject else {
            return;
        };
        let mut head = vec![reach_line(id, view)];
        if explains {
            head.extend(explanation(why, area.width, view.theme));
        }
        self.pager
            .draw(frame, area, view.theme, head.len() + data.len(), |at| {
                let line = head
                    .get(at)
                    .cloned()
                    .unwrap_or_else(|| data_line(data, at - head.len(), view.theme));
                // Sideways scrolling needs the whole line.
                if !focused {
                    widgets::clip(line, area.width)
                } else {
                    line
                }
            });
    }
}

pub fn heard(id: &str, view: &View) -> String {
    match view.state.overview(view.now).last_heard(id) {
        Some(heard) => format!("heard {} ago", roughly(view.now.since(heard.at))),
        None => "not heard yet".into(),
    }
}

fn reach_line(id: &str, view: &View) -> Line<'static> {
    let reach = view.state.reach.of(id);
    let (mark, word, style) = view.theme.reach(reach);
    let mut line = Line::from(Span::styled(format!("{mark} {word}"), style));
    if reach == Reach::Unreachable
        || reach == Reach::NotAsked && view.state.reach.last_heard(id).is_some()
    {
        line.push_span(Span::styled(
            format!(", {}", heard(id, view)),
            view.theme.muted,
        ));
    }
    line
}

fn explanation(why: &Explanation, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let marked = |verdict| match verdict {
        Verdict::Match => (glyph::OK, "matches", theme.ok),
        Verdict::NoMatch => (glyph::FAILED, "does not match", theme.failed),
        Verdict::Unknown => (glyph::UNKNOWN, "unknown", theme.unknown),
    };
    let indented = |text: &str, style| {
        let lines = widgets::wrap(text, width.saturating_sub(4), style).into_iter();
        lines.map(|line| Line::from([vec!["    ".into()], line.spans].concat()))
    };
    let (mark, word, style) = marked(why.verdict);
    let mut lines = vec![Line::from(Span::styled(
        format!("{mark} {word}"),
        style.bold(),
    ))];
    let widest = why
        .terms
        .iter()
        .map(|term| text::width(&term.text))
        .max()
        .unwrap_or(0);
    let side_by_side = why
        .terms
        .iter()
        .all(|term| widest + text::width(&term.detail) + 6 <= width.into());
    for term in &why.terms {
        let (mark, _, style) = marked(term.verdict);
        let mut line = Line::from(vec![Span::styled(format!("  {mark} "), style)]);
        if side_by_side {
            line.extend([
                widgets::fit(&term.text, widest + 2).into(),
                Span::styled(term.detail.clone(), theme.muted),
            ]);
            lines.push(line);
        } else {
            line.push_span(widgets::cut(&term.text, width.into()));
            lines.push(line);
            lines.extend(indented(&term.detail, theme.muted));
        }
        lines.extend(
            term.hint
                .iter()
                .flat_map(|hint| indented(hint, theme.warning)),
        );
    }
    lines.extend(
        why.forecast
            .iter()
            .flat_map(|text| widgets::bullet(glyph::DIFFERS, text, width, theme.muted)),
    );
    lines
}

fn data_line<'a>(data: &'a Outline, at: usize, theme: &Theme) -> Line<'a> {
    let Some(row) = data.row(at) else {
        return Line::default();
    };
    Line::from(vec![
        "  ".repeat(row.depth).into(),
        Span::styled(row.label, theme.name),
        Span::styled(row.text, theme.tone(row.tone)),
    ])
}

//! Drawing the grains screen.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{Findings, GrainsScreen, Question};
use crate::engine::data::text::{self, counted};
use crate::engine::results::returns::outline::Tone;
use crate::ui::widgets::{self, bullet, clip, fit};
use crate::ui::{Theme, View, glyph};

pub fn draw(screen: &GrainsScreen, frame: &mut Frame, area: Rect, view: &View) {
    let (theme, reading) = (view.theme, screen.reading);
    let title = match &screen.question {
        Question::Inspect(id) => format!("Grains of {id}"),
        Question::Check(ids) => format!("Cached grains of {}", counted(ids.len(), "minion")),
        Question::Compare(one, other) => format!("Grains of {one} and {other}"),
    };
    let found = match &screen.findings {
        Some(Ok(found)) => found,
        Some(Err(why)) if !screen.is_asking => {
            return widgets::empty(frame, area, &title, &why.to_string(), theme);
        }
        _ => return widgets::empty(frame, area, &title, "Asking for the live grains…", theme),
    };
    let width = area.width.saturating_sub(2);
    let summary = if screen.is_asking {
        "reading again…"
    } else {
        &screen.summary
    };
    let heading = [
        Span::styled(title, theme.title),
        Span::styled(format!("  {summary}"), theme.muted),
    ];
    let mut header = vec![clip(Line::from_iter(heading), width)];
    header.extend(warnings(found, width, theme));
    let most = usize::from(area.height / 3).max(2);
    if header.len() > most {
        header.truncate(most - 1);
        header.push(Line::styled(
            format!("  {} shows all traps", view.key("grains.traps")),
            theme.muted,
        ));
    }
    let body = widgets::heading(frame, area, header);

    let (list, detail) = match widgets::split(body, 55) {
        (whole, None) if reading => (None, Some(whole)),
        (list, detail) => (Some(list), detail),
    };
    if let Some(area) = list {
        let what = if matches!(found, Findings::Audit(_)) {
            "minions"
        } else {
            "grains"
        };
        let inside = widgets::pane(frame, area, what, !reading, theme);
        draw_list(screen, frame, inside, theme);
    }
    if let Some(area) = detail {
        let inside = widgets::pane(frame, area, screen.selected_name(), reading, theme);
        screen.reader.draw(frame, inside, theme, reading);
    }
}

pub fn warnings(found: &Findings, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    let warnings = found.warnings().into_iter();
    warnings
        .flat_map(|warning| bullet(glyph::WARNING, warning, width, theme.warning))
        .collect()
}

fn draw_list(screen: &GrainsScreen, frame: &mut Frame, area: Rect, theme: &Theme) {
    let entries = screen.list.rows().iter();
    let (names, words) = entries.fold((0, 0), |(names, words), entry| {
        (
            text::width(&entry.name).max(names),
            entry.word.len().max(words),
        )
    });
    screen.list.draw(frame, area, theme, |entry, width| {
        let style = theme.tone(entry.tone);
        let mark = if entry.tone == Tone::Warning {
            glyph::WARNING
        } else {
            " "
        };
        Line::from(vec![
            Span::styled(format!("{mark} "), style),
            Span::styled(
                fit(&entry.name, names.min(usize::from(width) * 2 / 7)),
                theme.name,
            ),
            Span::styled(format!(" {:words$} ", entry.word), style),
            entry.text.as_str().into(),
        ])
    });
}

//! Drawing the Fleet screen.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use strum::VariantArray;

use super::{Action, FleetScreen, reading_note};
use crate::engine::activity::overview::{ABSENT_AFTER, Column, Concern, Row};
use crate::engine::data::text::{self, counted, number};
use crate::engine::keys::KeyState;
use crate::engine::target::Severity;
use crate::ui::widgets::{self, clip, fit};
use crate::ui::{Screen, Theme, View, glyph};

const GAP: usize = 2;
const MAX_ID: usize = 40;
const MIN_RESULT: usize = 12;
/// As room runs out, the columns go in this order.
const DISPENSABLE: [Column; 5] = [
    Column::Result,
    Column::Version,
    Column::Reach,
    Column::Age,
    Column::Heard,
];

pub fn draw(screen: &FleetScreen, frame: &mut Frame, area: Rect, view: &View) {
    let (theme, width) = (view.theme, area.width.saturating_sub(2));
    if let (Some(Err(why)), true) = (&view.state.listing, view.state.fleet.is_empty()) {
        return widgets::empty(
            frame,
            area,
            "The keys cannot be listed",
            &why.message,
            theme,
        );
    }
    let mut heading = vec![clip(title(screen, view), width)];
    heading.extend(counts(screen, width, view));
    if let (Some(diagnostic), false) = (&screen.diagnostic, screen.typed.is_empty()) {
        let style = if diagnostic.severity == Severity::Error {
            theme.failed
        } else {
            theme.warning
        };
        heading.extend(
            widgets::bullet(glyph::WARNING, &diagnostic.message, width, style)
                .into_iter()
                .take(2),
        );
    }
    let rest = widgets::heading(frame, area, heading);
    let shown = screen.only.map_or(String::new(), |it| {
        format!(
            "{} {}",
            number(screen.list.rows().len()),
            it.words(ABSENT_AFTER)
        )
    });
    let inside = widgets::pane(frame, rest, &shown, true, theme);
    if screen.list.is_empty() {
        if !screen.is_listing && view.state.listing.is_some() {
            let advice = if screen.only.is_some() || !screen.typed.is_empty() {
                format!("{} lists all again.", view.key("global.back"))
            } else {
                "A minion that starts shows here, with its key.".into()
            };
            widgets::empty(frame, inside, "No minion to list", &advice, theme);
        }
        return;
    }

    let [top, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(inside);
    let overview = view.state.overview(view.now);
    let visible: Vec<_> = screen
        .list
        .visible_rows(body.height)
        .iter()
        .map(|id| overview.row(id))
        .collect();
    let columns = columns(&visible, usize::from(body.width).saturating_sub(4));
    let headings = columns.iter().map(|&(column, width)| {
        let style = if screen.sort == Some(column) {
            theme.accent
        } else {
            theme.muted
        };
        Span::styled(fit(column.heading(), width) + &" ".repeat(GAP), style)
    });
    frame.render_widget(
        Line::from_iter(["  ".into()].into_iter().chain(headings)),
        widgets::padded(top),
    );
    screen.list.draw(frame, body, theme, |id, _| {
        let row = overview.row(id);
        let (mark, mark_style) = match row.key {
            _ if screen.marked.contains(id) => (glyph::MARKED, theme.key),
            _ if row.has(Concern::KeyWaiting, ABSENT_AFTER) => (glyph::WARNING, theme.warning),
            Some(KeyState::Accepted) => theme.highstate(row.status()),
            _ => (glyph::NO_MATCH, theme.muted),
        };
        let cells = columns.iter().enumerate().map(|(at, &(column, width))| {
            let gap = if at + 1 < columns.len() { GAP } else { 0 };
            Span::styled(
                fit(&row.cell(column), width) + &" ".repeat(gap),
                style(&row, column, theme),
            )
        });
        [Span::styled(format!("{mark} "), mark_style)]
            .into_iter()
            .chain(cells)
            .collect()
    });
}

fn title(screen: &FleetScreen, view: &View) -> Line<'static> {
    let (total, unknown) = screen
        .listing
        .as_ref()
        .map_or((0, 0), |it| (it.total, it.unknown));
    let notes = [
        (unknown > 0).then(|| format!("{} more may match", number(unknown))),
        (!screen.marked.is_empty()).then(|| format!("{} marked", number(screen.marked.len()))),
        reading_note(view),
    ];
    let notes = notes
        .into_iter()
        .flatten()
        .map(|it| Span::styled(format!("  {it}"), view.theme.muted));
    [Span::styled(counted(total, "minion"), view.theme.title)]
        .into_iter()
        .chain(notes)
        .collect()
}

/// Each count that is not zero, with the key that lists its minions.
fn counts(screen: &FleetScreen, width: u16, view: &View) -> Vec<Line<'static>> {
    let (theme, mut lines) = (view.theme, vec![Line::default()]);
    let counts = screen.listing.iter().flat_map(|it| &it.counts);
    for &(concern, count) in
        counts.filter(|(concern, count)| *count > 0 || screen.only == Some(*concern))
    {
        let binding = FleetScreen::BINDINGS
            .iter()
            .find(|it| matches!(it.action, Action::Only(own) if own == concern));
        let key = binding.and_then(|it| {
            view.keymap
                .named(&format!("fleet.{}", it.name))?
                .keys
                .first()
        });
        let style = match concern {
            Concern::Failing => theme.failed,
            Concern::Drifted => theme.changed,
            Concern::NoHighstate => theme.muted,
            _ => theme.warning,
        };
        let style = if screen.only == Some(concern) {
            style.underlined()
        } else {
            style
        };
        let spans = [
            Span::styled(
                format!("{} {}", number(count), concern.words(ABSENT_AFTER)),
                style,
            ),
            Span::styled(
                key.map_or(String::new(), |it| format!(" [{}]", it.short())),
                theme.key,
            ),
        ];
        let needed: usize = spans.iter().map(Span::width).sum();
        match lines.last_mut() {
            Some(line) if line.width() + needed <= width.into() => {
                line.extend(spans.into_iter().chain(["   ".into()]))
            }
            _ => lines.push(spans.into_iter().chain(["   ".into()]).collect()),
        }
    }
    lines
}

/// The columns that fit, each with its width. The result takes what is left.
fn columns(rows: &[Row], room: usize) -> Vec<(Column, usize)> {
    let natural = |&column: &Column| {
        let widest = rows
            .iter()
            .map(|row| text::width(&widgets::cut(&row.cell(column), MAX_ID)))
            .max();
        (
            column,
            if column == Column::Result {
                MIN_RESULT
            } else {
                widest.unwrap_or(0).max(column.heading().len())
            },
        )
    };
    let mut columns: Vec<_> = Column::VARIANTS.iter().map(natural).collect();
    let used = |columns: &[(Column, usize)]| {
        columns.iter().map(|(_, width)| width + GAP).sum::<usize>() - GAP
    };
    for column in DISPENSABLE {
        if used(&columns) > room {
            columns.retain(|(other, _)| *other != column);
        }
    }
    let spare = room.saturating_sub(used(&columns));
    if let Some((Column::Result, width)) = columns.last_mut() {
        *width += spare;
    }
    columns
}

fn style(row: &Row, column: Column, theme: &Theme) -> Style {
    let has = |concern| row.has(concern, ABSENT_AFTER);
    match column {
        Column::Id => Style::new(),
        Column::Key if has(Concern::KeyWaiting) => theme.warning,
        Column::Reach => theme.reach(row.reach).2,
        Column::Heard if has(Concern::Absent) => theme.warning,
        Column::Version if has(Concern::WrongVersion) => theme.warning,
        Column::Highstate => theme.highstate(row.status()).1,
        _ => theme.muted,
    }
}

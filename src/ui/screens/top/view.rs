//! Drawing the Top screen.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::TopScreen;
use super::rows::{Row, Subject};
use crate::engine::data::text::{self, counted, number};
use crate::engine::top::lint::{self, Severity};
use crate::ui::widgets::{self, bullet, clip, wrap};
use crate::ui::{Theme, View, glyph};

pub fn draw(screen: &TopScreen, frame: &mut Frame, area: Rect, view: &View) {
    let theme = view.theme;
    let (top, (at, kind, path)) = match (&view.state.top.tree, &screen.top, screen.shown_file()) {
        (Some(Err(why)), ..) => {
            return widgets::empty(
                frame,
                area,
                "The top files cannot be read",
                &why.message,
                theme,
            );
        }
        (_, Some(top), Some(file)) => (top, file),
        (_, Some(top), None) => {
            let advice = format!(
                "There is no {}. To open a checkout, run: saltscope top --states DIR --pillar DIR",
                top.tree.missing_top()
            );
            return widgets::empty(frame, area, "No top file", &advice, theme);
        }
        _ => {
            return widgets::empty(
                frame,
                area,
                "Top files",
                "Working out what each minion gets…",
                theme,
            );
        }
    };
    let width = area.width.saturating_sub(2);
    let findings = screen
        .findings
        .as_ref()
        .map_or("checking…".into(), |(_, it)| lint::summary(it));
    let style = screen
        .findings()
        .first()
        .map_or(theme.muted, |worst| mark(worst.severity, theme).1);
    let heading = [
        Span::styled(
            format!(
                "Top file {} of {}: {}",
                at + 1,
                screen.files().len(),
                kind.noun()
            ),
            theme.title,
        ),
        Span::styled(
            format!("  {}  ", counted(top.fleet.len(), "minion")),
            theme.muted,
        ),
        Span::styled(findings, style),
    ];
    let mut header = vec![clip(Line::from_iter(heading), width)];
    header.extend(top.tree.caveats.iter().map(|it| {
        clip(
            Line::styled(text::line(it).into_owned(), theme.muted),
            width,
        )
    }));
    let (list, detail) = widgets::split(widgets::heading(frame, area, header), 60);

    let inside = widgets::pane(
        frame,
        list,
        &tail(&path, list.width.saturating_sub(4).into()),
        true,
        theme,
    );
    let lines = screen.rows.rows().iter().filter_map(|row| match row {
        Row::Line { place, counts, .. } => {
            Some((place.line.to_string().len(), count(*counts).len()))
        }
        _ => None,
    });
    let (digits, counts) = lines.fold((1, 1), |widest, it| {
        (widest.0.max(it.0), widest.1.max(it.1))
    });
    screen.rows.draw(frame, inside, theme, |row, _| {
        line(row, digits, counts, theme)
    });
    if let Some(area) = detail {
        let subject = screen.subject.as_ref();
        let inside = widgets::padded(widgets::pane(
            frame,
            area,
            subject.map_or("", |it| &it.title),
            false,
            theme,
        ));
        let lines = match subject {
            Some(subject) => details(subject, inside, view),
            None => wrap(
                "Move to a target, a name or a finding to see its minions. The counts follow each save.",
                inside.width,
                theme.muted,
            ),
        };
        frame.render_widget(Paragraph::new(lines), inside);
    }
}

/// The end of a path says the most.
fn tail(path: &str, width: usize) -> String {
    match path.char_indices().nth_back(width.saturating_sub(2)) {
        Some((at, _)) if at > 1 => format!("{}{}", glyph::ELLIPSIS, &path[at..]),
        _ => path.into(),
    }
}

fn mark(severity: Severity, theme: &Theme) -> (&'static str, Style) {
    match severity {
        Severity::Error => (glyph::FAILED, theme.failed),
        Severity::Warning => (glyph::WARNING, theme.warning),
        Severity::Note => (glyph::UNKNOWN, theme.unknown),
    }
}

fn count(counts: Option<[usize; 2]>) -> String {
    match counts {
        None => String::new(),
        Some([sure, 0]) => number(sure),
        Some([sure, unknown]) => format!("{}+{}?", number(sure), number(unknown)),
    }
}

fn line<'a>(row: &'a Row, digits: usize, counts_width: usize, theme: &Theme) -> Line<'a> {
    match row {
        Row::Heading(text) => Line::styled(*text, theme.title),
        Row::Line {
            place,
            text,
            counts,
        } => {
            let style = match counts {
                Some(_) => theme.name,
                None if text.trim_start().starts_with(['#', '{']) => theme.muted,
                None => Style::new(),
            };
            let count_style = if *counts == Some([0, 0]) {
                theme.warning
            } else {
                theme.accent
            };
            Line::from(vec![
                Span::styled(format!("{:digits$} ", place.line), theme.muted),
                Span::styled(format!("{:>counts_width$} ", count(*counts)), count_style),
                Span::styled(text::line(text), style),
            ])
        }
        Row::Finding {
            finding,
            is_elsewhere,
        } => {
            let ((mark, style), problem) = (mark(finding.severity, theme), &finding.problem);
            let start = if *is_elsewhere {
                format!(
                    "{mark} {}: ",
                    problem.place.file.rsplit('/').next().unwrap_or_default()
                )
            } else {
                format!("{mark:>0$} ", digits + counts_width + 1)
            };
            Line::styled(text::line(&(start + &problem.message)).into_owned(), style)
        }
    }
}

fn details(subject: &Subject, area: Rect, view: &View) -> Vec<Line<'static>> {
    let (theme, width) = (view.theme, area.width);
    let mut lines = Vec::new();
    if let Some(finding) = &subject.finding {
        let (mark, style) = mark(finding.severity, theme);
        lines.extend(bullet(mark, &finding.problem.message, width, style));
        lines.extend(
            finding
                .problem
                .fix
                .iter()
                .flat_map(|fix| wrap(&format!("Fix: {fix}"), width, theme.accent)),
        );
        lines.push(Line::styled(
            text::line(&tail(&finding.problem.place.to_string(), width.into())).into_owned(),
            theme.muted,
        ));
        lines.push(Line::default());
    }
    let groups = [
        (&subject.minions, subject.verb, theme.title),
        (&subject.unknown, "unknown", theme.unknown),
    ];
    for (at, (ids, word, style)) in groups
        .into_iter()
        .enumerate()
        .filter(|(at, (ids, ..))| *at == 0 || !ids.is_empty())
    {
        lines.extend(wrap(
            &format!("{} {word}", counted(ids.len(), "minion")),
            width,
            style,
        ));
        let kept_for_unknown = if at == 0 && !subject.unknown.is_empty() {
            1 + subject.unknown.len().min(3)
        } else {
            0
        };
        let room = usize::from(area.height).saturating_sub(lines.len() + kept_for_unknown);
        let shown = if ids.len() > room {
            room.saturating_sub(1)
        } else {
            ids.len()
        };
        for id in &ids[..shown] {
            let (mark, _, style) = theme.reach(view.state.reach.of(id));
            lines.push(clip(
                Line::from(vec![
                    Span::styled(format!("{mark} "), style),
                    text::line(id).into_owned().into(),
                ]),
                width,
            ));
        }
        lines.extend((shown < ids.len()).then(|| {
            Line::styled(
                format!("  and {} more", number(ids.len() - shown)),
                theme.muted,
            )
        }));
    }
    lines
}

//! Drawing a rollout: its status, its map, its minions and its failures.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect, Size};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::RolloutScreen;
use super::map::{Map, look};
use super::watch::{Source, Watched};
use crate::engine::data::text;
use crate::engine::data::time::roughly;
use crate::engine::rollout::{Mark, Member, Phase, Rollout};
use crate::ui::widgets::{self, fit, padded, pane};
use crate::ui::{View, glyph};

pub fn draw(screen: &RolloutScreen, watched: &Watched, frame: &mut Frame, area: Rect, view: &View) {
    let (rollout, theme) = (watched.rollout, view.theme);
    let head = head(screen, watched, padded(area).width, view);
    let body = widgets::heading(frame, area, head);
    let map = Map::new(
        rollout,
        Size::new(
            area.width.saturating_sub(4),
            (body.height / 2).saturating_sub(2),
        ),
        theme,
    );
    let heights = [
        Constraint::Length(map.lines.len() as u16 + 2),
        Constraint::Fill(1),
    ];
    let [middle, bottom] = Layout::vertical(heights).areas(body);

    let title = match map.minions_per_cell {
        1 => "map".to_owned(),
        count => format!("map: each cell is the most pressing of {count}"),
    };
    let inside = pane(frame, middle, &title, false, theme);
    frame.render_widget(Paragraph::new(map.lines), padded(inside));

    let has_troubles = rollout.count(Mark::Failed) > 0 || !rollout.plan().left_out.is_empty();
    let (list, side) = if has_troubles {
        widgets::split(bottom, 58)
    } else {
        (bottom, None)
    };
    let inside = pane(frame, list, "minions, slowest first", true, theme);
    let id_width = rollout
        .members()
        .keys()
        .map(|id| text::width(id))
        .max()
        .unwrap_or(0);
    screen.minions.draw(frame, inside, theme, |id, width| {
        let id_width = id_width.min(usize::from(width) * 2 / 5);
        rollout
            .member(id)
            .map(|member| minion(watched, member, id_width, view))
            .unwrap_or_default()
    });
    if let Some(side) = side {
        let inside = padded(pane(frame, side, "failures", false, theme));
        frame.render_widget(Paragraph::new(troubles(rollout, inside, view)), inside);
    }
}

fn head(screen: &RolloutScreen, watched: &Watched, width: u16, view: &View) -> Vec<Line<'static>> {
    let (rollout, theme) = (watched.rollout, view.theme);
    let what = widgets::call_on(&rollout.plan().call, &rollout.plan().target, width, view);
    let all = screen.all(view.state);
    let place = all.iter().take_while(|it| it.id() != watched.id()).count();
    let which = match all.len() {
        1 => watched.id().to_string(),
        count => format!("{}  rollout {} of {count}", watched.id(), place + 1),
    };
    let mut lines = vec![widgets::beside(
        what,
        Line::from(Span::styled(which, theme.muted)),
        width,
    )];
    let (mark, style, words) = status_line(watched, view);
    lines.extend(widgets::bullet(mark, &words, width, style));

    let mut progress = format!(
        "  {} of {}",
        text::number(rollout.finished()),
        text::number(rollout.members().len())
    );
    if is_live(watched, view)
        && let Some(pace) = rollout.pace(view.now)
    {
        progress = format!("{progress}, {pace}");
    }
    let begun = Mark::ALL.into_iter().filter(|mark| *mark != Mark::Waiting);
    let parts: Vec<_> = begun
        .map(|mark| (rollout.count(mark), look(mark, theme).1))
        .collect();
    let mut bar = widgets::bar(&parts, rollout.members().len(), width * 2 / 5, theme);
    bar.push_span(progress);
    lines.push(bar);

    let legend = rollout.counts().map(|(mark, words)| {
        let (glyph, style) = look(mark, theme);
        Span::styled(format!("{glyph} {words}   "), style)
    });
    lines.push(legend.collect());
    lines
}

fn is_live(watched: &Watched, view: &View) -> bool {
    match &watched.source {
        Source::Ours(_) => watched.is_driven(),
        Source::Journal | Source::Shared(_) => false,
        Source::Theirs(batch) => batch.is_live(view.now),
    }
}

/// What the rollout is doing or waiting for, and what the operator can do about it.
fn status_line(watched: &Watched, view: &View) -> (&'static str, Style, String) {
    let (rollout, theme) = (watched.rollout, view.theme);
    let [go_on, skip, retry, widen] =
        ["go_on", "skip", "retry", "widen"].map(|name| view.key(&format!("rollout.{name}")));
    let why = rollout.blocked_reason().unwrap_or_default();
    let terms = || rollout.plan().terms(rollout.window()).join(", ");
    match (&watched.source, rollout.phase()) {
        (Source::Theirs(batch), _) => {
            let inferred = if batch.is_inferred {
                " (inferred from its jobs)"
            } else {
                ""
            };
            let (mark, state) = if batch.is_live(view.now) {
                (
                    glyph::RUNNING,
                    format!("{} at a time", text::number(rollout.window())),
                )
            } else {
                (glyph::STOPPED, "no longer going on".into())
            };
            (
                mark,
                theme.text,
                format!("A batch by {}{inferred}: {state}", batch.user),
            )
        }
        (Source::Shared(seen), _)
            if seen.summary().left == Some(0) && rollout.finished() == rollout.members().len() =>
        {
            (
                glyph::STOPPED,
                theme.text,
                format!("Ended: {}", seen.summary().lines().join("; ")),
            )
        }
        (Source::Shared(seen), _) => (
            glyph::PENDING,
            theme.text,
            format!("This is {}", seen.summary().lines().join("; ")),
        ),
        (Source::Journal, _) => (
            glyph::WARNING,
            theme.warning,
            format!("Unfinished, and shown as it was left. {go_on} resumes it."),
        ),
        (Source::Ours(driver), _) if let Some(hold) = driver.hold(view.state) => {
            let state = if driver.is_taken_over() {
                "Stopped here"
            } else {
                "On hold"
            };
            (glyph::WARNING, theme.warning, format!("{state}: {hold}"))
        }
        (_, Phase::Canary) => (
            glyph::RUNNING,
            theme.running,
            format!("Canary first: {}", terms()),
        ),
        (_, Phase::Held) => (
            glyph::STOPPED,
            theme.warning,
            format!("The canaries have succeeded. {go_on} continues with the rest."),
        ),
        (_, Phase::Rolling) => (
            glyph::RUNNING,
            theme.running,
            format!("Rolling: {}", terms()),
        ),
        (_, Phase::Draining) => (
            glyph::RUNNING,
            theme.running,
            "Waiting for the last ones".into(),
        ),
        (_, Phase::Paused) => (
            glyph::STOPPED,
            theme.warning,
            format!("Paused. Those under way go on; {go_on} continues."),
        ),
        (_, Phase::Halted) => (
            glyph::FAILED,
            theme.failed,
            format!("Halted: {why}. {retry} retries a minion; {go_on} continues regardless."),
        ),
        (_, Phase::Stuck) => (
            glyph::UNREACHABLE,
            theme.warning,
            format!("Halted: {why}. Wait, free the slot with {skip}, or widen with {widen}."),
        ),
        (_, Phase::Aborted) => (glyph::STOPPED, theme.warning, "Aborted".into()),
        (_, Phase::Ended) if rollout.count(Mark::Ok) == rollout.members().len() => {
            (glyph::OK, theme.ok, "Ended".into())
        }
        (_, Phase::Ended) => (
            glyph::WARNING,
            theme.warning,
            "Ended, but not every minion succeeded".into(),
        ),
    }
}

fn minion(watched: &Watched, member: &Member, id_width: usize, view: &View) -> Line<'static> {
    let (glyph, style) = look(member.mark(), view.theme);
    // For an interrupted rollout, nobody knows how long a minion went on running.
    // The job cache has no time for a return.
    let is_known = !matches!(watched.source, Source::Shared(_))
        && (!member.is_under_way() || is_live(watched, view));
    let time = if is_known {
        member.time_taken(view.now)
    } else {
        None
    };
    Line::from(vec![
        Span::styled(format!("{glyph} "), style),
        fit(&member.id, id_width).into(),
        Span::styled(format!(" {:8}", member.word()), style),
        Span::styled(
            format!("{:>6}  ", time.map(roughly).unwrap_or_default()),
            view.theme.muted,
        ),
        watched.rollout.activity(member).into(),
    ])
}

fn troubles(rollout: &Rollout, area: Rect, view: &View) -> Vec<Line<'static>> {
    let theme = view.theme;
    let failures = rollout.failures().into_iter().map(|(note, members)| {
        (
            glyph::FAILED,
            theme.failed,
            note,
            members.into_iter().map(|member| &member.id).collect(),
        )
    });
    let left_out = rollout.plan().left_out_by_cause().into_iter();
    let left_out = left_out.map(|(cause, ids)| (glyph::SKIPPED, theme.warning, cause.brief(), ids));
    let mut lines = Vec::new();
    for (mark, style, what, ids) in failures.chain(left_out).take(area.height.into()) {
        lines.extend(widgets::bullet(
            mark,
            &format!("{}: {what}", text::counted(ids.len(), "minion")),
            area.width,
            style,
        ));
        lines.extend(widgets::bullet(
            " ",
            &text::some_of(ids, 4),
            area.width,
            theme.muted,
        ));
    }
    lines
}

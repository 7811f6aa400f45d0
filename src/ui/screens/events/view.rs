use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::{EventsScreen, describe, find};
use crate::engine::data::text::{counted, number};
use crate::engine::protocol::master::ConnectionStatus;
use crate::engine::state::{EventLog, Logged};
use crate::ui::View;
use crate::ui::widgets::{cut, empty, fit, pane};

/// From this width the event stands beside the list, and otherwise under it.
const WIDE: u16 = 130;
const CLOCK: &str = "%H:%M:%S ";

pub fn draw(screen: &EventsScreen, frame: &mut Frame, area: Rect, view: &View) {
    let theme = view.theme;
    let Some((_, reader)) = &screen.detail else {
        let inside = pane(frame, area, &title(screen, view), true, theme);
        let (headline, advice) = why_empty(screen, view);
        return empty(frame, inside, headline, advice, theme);
    };
    let shares = if screen.reading && area.width < WIDE {
        [25, 75]
    } else {
        [60, 40]
    };
    let [list, detail] = match area.width {
        WIDE.. => Layout::horizontal(Constraint::from_percentages(shares)).areas(area),
        _ => Layout::vertical(Constraint::from_percentages(shares)).areas(area),
    };

    let inside = pane(frame, list, &title(screen, view), !screen.reading, theme);
    let log = screen.log(view);
    screen.list.draw(frame, inside, theme, |&number, width| {
        find(log, number).map_or_else(Line::default, |logged| row(logged, width, view))
    });

    let inside = pane(frame, detail, "event", screen.reading, theme);
    reader.draw(frame, inside, theme, screen.reading);
}

fn title(screen: &EventsScreen, view: &View) -> String {
    let log = screen.log(view);
    let (kept, shown) = (log.kept().len(), screen.list.rows().len());
    let count = |events: u64| usize::try_from(events).unwrap_or(usize::MAX);
    let mut title = counted(kept, "event");
    if !screen.wanted.is_empty() || !screen.unwanted.is_empty() {
        title = format!("{} of {title}", number(shown));
    } else if shown < kept {
        title = format!(
            "{} of {title}; {} shows our probes",
            number(shown),
            view.key("events.probes")
        );
    }
    if count(log.seen()) > kept {
        title += &format!(", {} older dropped", number(count(log.seen()) - kept));
    }
    if screen.frozen.is_some() {
        let missed = count(view.state.events.seen() - log.seen());
        title = format!("frozen, {} since · {title}", number(missed));
    }
    title
}

fn why_empty(screen: &EventsScreen, view: &View) -> (&'static str, &'static str) {
    match view.state.connection_status() {
        _ if !screen.log(view).kept().is_empty()
            && screen.wanted.len() + screen.unwanted.len() > 0 =>
        {
            (
                "No tag fits the filter",
                "Events that fit will show as they come.",
            )
        }
        ConnectionStatus::Down(_) | ConnectionStatus::Connecting => (
            "The bus is not connected",
            "Events will show here once it is.",
        ),
        _ if !screen.log(view).kept().is_empty() => (
            "Only our own probes so far",
            "Each job, return, sign-in and beacon shows here as it happens.",
        ),
        _ => (
            "The bus is quiet",
            "Each job, return, sign-in and beacon shows here as it happens.",
        ),
    }
}

fn row(logged: &Logged, width: u16, view: &View) -> Line<'static> {
    let theme = view.theme;
    let clock = logged.at.timestamp().strftime(CLOCK).to_string();
    let room = usize::from(width).saturating_sub(clock.len());
    let (gist, tone) = describe::gist(&logged.event);
    let tag = match &*logged.event.tag {
        EventLog::GAP => format!("{} ", EventLog::GAP),
        tag => format!("{} ", fit(tag, (room * 2 / 3).min(52))),
    };
    Line::from(vec![
        Span::styled(clock, theme.muted),
        Span::raw(tag),
        Span::styled(cut(&gist, room), theme.tone(tone)),
    ])
}

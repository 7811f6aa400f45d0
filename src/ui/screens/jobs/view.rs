use std::time::Duration;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::JobsScreen;
use super::listing::JobLine;
use crate::engine::data::text::{self, counted, number};
use crate::engine::data::time::roughly;
use crate::engine::job::Status;
use crate::engine::results::history::{Filter, Tally};
use crate::ui::screens::target;
use crate::ui::widgets::{bar, clip, empty, fit, padded, pane};
use crate::ui::{Theme, View, glyph};

const DETAIL_HEIGHT: u16 = 5;
const SHORTEST_WITH_DETAIL: u16 = 16;
const CLOCK: usize = 12;
const DAY: Duration = Duration::from_hours(24);

/// The width of each column, with the gap after it. One of no width is left out.
#[derive(Clone, Copy)]
struct Columns {
    jid: usize,
    user: usize,
    call: usize,
    target: usize,
    bar: u16,
}

impl Columns {
    fn within(width: u16) -> Self {
        let from = |least: u16, columns| if width >= least { columns } else { 0 };
        let (jid, user, bar) = (from(150, 22), from(70, 12), from(110, 12));
        let outcome = if width >= 110 { 36 } else { 19 };
        let rest = usize::from(width).saturating_sub(2 + CLOCK + jid + user + bar + outcome);
        let call = if width >= 60 { rest * 3 / 5 } else { rest };
        Self {
            jid,
            user,
            call,
            target: rest - call,
            bar: bar as u16,
        }
    }

    fn cells(self, clock: &str, [jid, user, call, target]: [&str; 4]) -> [String; 5] {
        let cell = |text, width: usize| match width {
            0 => String::new(),
            _ => fit(text, width - 1) + " ",
        };
        [
            cell(clock, CLOCK),
            cell(jid, self.jid),
            cell(user, self.user),
            cell(call, self.call),
            cell(target, self.target),
        ]
    }
}

pub fn draw(screen: &JobsScreen, frame: &mut Frame, area: Rect, view: &View) {
    let theme = view.theme;
    let selected = screen
        .list
        .selected()
        .and_then(|jid| screen.listing.entry(jid));
    let selected = if area.height >= SHORTEST_WITH_DETAIL {
        selected
    } else {
        None
    };
    let below = Constraint::Length(if selected.is_some() { DETAIL_HEIGHT } else { 0 });
    let [list, detail] = Layout::vertical([Constraint::Fill(1), below]).areas(area);
    if let Some(entry) = selected {
        let inside = padded(pane(
            frame,
            detail,
            entry.summary.jid.as_str(),
            false,
            theme,
        ));
        let lines = details(&entry, view).map(|line| clip(line, inside.width));
        frame.render_widget(Paragraph::new(lines.to_vec()), inside);
    }

    let inside = pane(frame, list, &title(screen), true, theme);
    let notes = notes(screen, view);
    let heights = [notes.len() as u16, 1].map(Constraint::Length);
    let [top, heading, rows] =
        Layout::vertical([heights[0], heights[1], Constraint::Fill(1)]).areas(inside);
    let notes: Vec<_> = notes
        .into_iter()
        .map(|line| clip(line, padded(top).width))
        .collect();
    frame.render_widget(Paragraph::new(notes), padded(top));
    if screen.list.is_empty() {
        let (headline, advice) = why_empty(screen, view);
        return empty(frame, rows, headline, &advice, theme);
    }

    let columns = Columns::within(padded(rows).width);
    let names = columns.cells("time (UTC)", ["jid", "user", "function", "target"]);
    let names = format!("  {}outcome", names.concat());
    frame.render_widget(Span::styled(names, theme.muted), padded(heading));
    screen.list.draw(frame, rows, theme, |jid, _| {
        let entry = screen.listing.entry(jid);
        entry.map_or_else(Line::default, |entry| row(&entry, columns, view))
    });
}

fn title(screen: &JobsScreen) -> String {
    let (progress, shown) = (screen.progress, screen.list.rows().len());
    let probes = if screen.probes { " with probes" } else { "" };
    let jobs = format!("{}{probes}", counted(shown, "job"));
    match progress.total {
        None if screen.error.is_some() => format!("{jobs} heard on the bus"),
        None => "jobs".into(),
        Some(_) if progress.is_over && !screen.is_searching() => jobs,
        Some(total) => format!(
            "{jobs} among the newest {} of {}{}",
            number(progress.searched),
            number(total),
            if screen.is_searching() {
                ", searching…"
            } else {
                ""
            },
        ),
    }
}

fn notes(screen: &JobsScreen, view: &View) -> Vec<Line<'static>> {
    let theme = view.theme;
    let mut lines = Vec::new();
    let named = screen.listing.filter.minion.as_ref().map(|it| it.as_str());
    if let Some(id) = named.filter(|id| view.state.fleet.find(id).is_some()) {
        let (mark, word, style) = theme.reach(view.state.reach.of(id));
        lines.push(Line::from(vec![
            Span::styled(format!("{}  ", text::line(id)), theme.title),
            Span::styled(format!("{mark} {word}"), style),
            Span::styled(format!(", {}", target::heard(id, view)), theme.muted),
        ]));
    }
    let damaged = (!screen.damaged.is_empty()).then(|| {
        let (jobs, key) = (
            counted(screen.damaged.len(), "damaged job"),
            view.key("jobs.damaged"),
        );
        format!("Skipped {jobs}; {key} says where.")
    });
    // An empty list shows the error in its place.
    let error = if screen.list.is_empty() {
        None
    } else {
        screen.error.clone()
    };
    let problems = [screen.mistake.clone(), error, damaged]
        .into_iter()
        .flatten();
    lines.extend(
        problems.map(|text| Line::styled(format!("{} {text}", glyph::WARNING), theme.warning)),
    );
    lines
}

fn why_empty(screen: &JobsScreen, view: &View) -> (&'static str, String) {
    let is_filtered = screen.typed != Filter::default() || screen.minion.is_some();
    match &screen.error {
        Some(why) => ("The job cache cannot be read", why.clone()),
        None if screen.is_searching() => ("Reading the job cache…", String::new()),
        None if is_filtered => (
            "No job matches",
            format!("{} clears the filter.", view.key("global.back")),
        ),
        None => (
            "No jobs yet",
            format!(
                "Anybody's job shows here as it is published. {} leads to a target to run one on.",
                view.key("global.target")
            ),
        ),
    }
}

fn row(entry: &JobLine, columns: Columns, view: &View) -> Line<'static> {
    let (theme, job) = (view.theme, entry.summary);
    let clock = job.time.map_or_else(String::new, |time| {
        let format = if view.now.since(time) < DAY {
            "%H:%M:%S"
        } else {
            "%m-%d %H:%M"
        };
        time.timestamp().strftime(format).to_string()
    });
    let tally = entry.tally.and_then(Result::ok);
    let worst = tally.and_then(|tally| Some(tally.words().first()?.0));
    let (mark, style) = worst.map_or((" ", theme.muted), |status| look(status, theme));
    let plain = if job.probe { theme.muted } else { Style::new() };
    let cells = columns.cells(
        &clock,
        [
            job.jid.as_str(),
            &job.started_by,
            &job.call_within(columns.call.saturating_sub(1)),
            &job.target,
        ],
    );
    let styles = [theme.muted, theme.muted, plain, plain, plain];

    let mut spans = vec![Span::styled(format!("{mark} "), style)];
    spans.extend(
        cells
            .into_iter()
            .zip(styles)
            .map(|(cell, style)| Span::styled(cell, style)),
    );
    if let Some(tally) = tally
        && columns.bar > 0
    {
        let ended = tally.counts().filter(|(status, _)| !status.is_open());
        let parts: Vec<_> = ended
            .map(|(status, count)| (count, look(status, theme).1))
            .collect();
        spans.extend(bar(&parts, tally.total(), columns.bar - 1, theme).spans);
        spans.push(" ".into());
    }
    spans.extend(outcome(entry, theme));
    spans.into()
}

fn look(status: Status, theme: &Theme) -> (&'static str, Style) {
    match status {
        Status::Pending => (glyph::PENDING, theme.warning),
        _ => theme.status(status),
    }
}

fn outcome(entry: &JobLine, theme: &Theme) -> Vec<Span<'static>> {
    let muted = |text: String| vec![Span::styled(text, theme.muted)];
    match entry.tally {
        None => muted(format!("{} expected", number(entry.summary.expected))),
        Some(Err(why)) => vec![Span::styled(why.to_owned(), theme.warning)],
        Some(Ok(tally)) if *tally == Tally::default() => muted("no minions".into()),
        Some(Ok(tally)) => {
            let words = tally.words().into_iter();
            let parts = words.flat_map(|(status, words)| {
                [", ".into(), Span::styled(words, look(status, theme).1)]
            });
            parts.skip(1).collect()
        }
    }
}

fn details(entry: &JobLine, view: &View) -> [Line<'static>; 3] {
    let (theme, job) = (view.theme, entry.summary);
    let age = job
        .jid
        .time()
        .map(|time| format!(", {} ago", roughly(view.now.since(time))));
    let by = Span::styled(
        format!("  by {}{}", job.started_by, age.unwrap_or_default()),
        theme.muted,
    );
    [
        Line::from(vec![
            Span::styled(job.fun.clone(), theme.title),
            format!(" {}", job.args).into(),
        ]),
        Line::from(vec![
            Span::styled("on ", theme.muted),
            job.target.clone().into(),
            by,
        ]),
        outcome(entry, theme).into(),
    ]
}

//! Drawing the job screen.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::JobScreen;
use super::listing::{Grouping, Item};
use crate::engine::data::text::{counted, number, some_of};
use crate::engine::data::time::roughly;
use crate::engine::job::{Delivery, Job, Row, Status};
use crate::engine::results::history::Tally;
use crate::engine::results::triage::Triage;
use crate::ui::widgets::{self, PAGE_WIDTH, beside, bullet, clip, fit};
use crate::ui::{Theme, View, glyph};

const BAR_WIDTH: u16 = 24;
/// A narrower list leaves the status to its mark, which the counts above it explain.
const NARROWEST_WITH_STATUS: u16 = 50;
const LEAST_GIST: usize = 8;
const MOST_NAMES: usize = 30;

pub fn draw(screen: &JobScreen, frame: &mut Frame, area: Rect, view: &View) {
    let Some(job) = screen.job(view) else {
        return draw_nothing(screen, frame, area, view);
    };
    let width = area.width.saturating_sub(2);
    let mut header = vec![
        title(job, width, view),
        counts(screen, job, width, view.theme),
    ];
    header.extend(notes(
        screen,
        job,
        width,
        usize::from(area.height / 5),
        view,
    ));
    let body = widgets::heading(frame, area, header);

    match widgets::split(body, 50) {
        (_, detail) if screen.reading && (screen.zoomed || detail.is_none()) => {
            draw_detail(screen, job, frame, body, view)
        }
        (list, detail) => {
            draw_list(screen, job, frame, list, view);
            if let Some(detail) = detail {
                draw_detail(screen, job, frame, detail, view);
            }
        }
    }
}

/// Every cause with its minions and its remedy, then the findings.
pub fn triage_page(triage: &Triage, theme: &Theme) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for group in &triage.causes {
        let (mark, style) = theme.status(group.cause.status());
        let heading = format!("{} {}", number(group.minions.len()), group.cause.brief());
        lines.extend(bullet(mark, &heading, PAGE_WIDTH, style.bold()));
        lines.extend(bullet(
            " ",
            &some_of(&group.minions, MOST_NAMES),
            PAGE_WIDTH,
            theme.muted,
        ));
        let ran = format!("Ran the job: {}.", group.cause.ran().name());
        lines.extend(bullet(
            " ",
            &format!("{} {ran}", group.cause.text()),
            PAGE_WIDTH,
            Style::new(),
        ));
        lines.extend(bullet("→", group.cause.remedy(), PAGE_WIDTH, Style::new()));
        lines.push(Line::default());
    }
    for finding in triage.findings() {
        lines.extend(bullet(glyph::WARNING, &finding, PAGE_WIDTH, theme.warning));
    }
    lines
}

fn draw_nothing(screen: &JobScreen, frame: &mut Frame, area: Rect, view: &View) {
    if screen.is_publishing {
        return widgets::empty(frame, area, "Sending the job…", "", view.theme);
    }
    let Some(jid) = &screen.jid else {
        let (target, jobs) = (view.key("global.target"), view.key("global.jobs"));
        let advice =
            format!("Run one from the Target screen ({target}), or open one from Jobs ({jobs}).");
        return widgets::empty(frame, area, "No job yet", &advice, view.theme);
    };
    let state = view
        .state
        .jobs
        .lookup(jid)
        .map(|lookup| lookup.describe(jid));
    widgets::empty(
        frame,
        area,
        &format!("Job {jid}"),
        &state.unwrap_or_default(),
        view.theme,
    );
}

fn title(job: &Job, width: u16, view: &View) -> Line<'static> {
    let age = roughly(view.now.since(job.started));
    let origin = if width < 100 {
        job.jid().to_string()
    } else {
        let by = widgets::cut(&job.load.started_by(), 30);
        format!("{}  by {by}, {age} ago", job.jid())
    };
    let left = widgets::call_on(&job.load.call, &job.target_text(), width, view);
    beside(left, Span::styled(origin, view.theme.muted).into(), width)
}

fn counts(screen: &JobScreen, job: &Job, width: u16, theme: &Theme) -> Line<'static> {
    let mut line = Line::default();
    let mut parts = Vec::new();
    let (open, closed): (Vec<_>, Vec<_>) = job.counts().partition(|(status, _)| status.is_open());
    for &(status, count) in closed.iter().chain(open.iter().rev()) {
        let (mark, style) = theme.status(status);
        line.push_span(Span::styled(
            format!("{mark} {} {status}  ", number(count)),
            style,
        ));
        parts.extend((status != Status::Pending).then_some((count, style)));
    }
    for remark in Tally::of(job).remarks_in_words() {
        line.push_span(Span::styled(remark + "  ", theme.warning));
    }
    if screen.listing.distinct_returns > 1 {
        let distinct = counted(screen.listing.distinct_returns, "different return");
        line.push_span(Span::styled(distinct, theme.muted));
    }
    let state = match job.delivery() {
        Delivery::Sending => " sending",
        Delivery::Refused(_) => " not sent",
        _ if open.is_empty() => " done",
        _ => "",
    };
    let room = usize::from(width).saturating_sub(line.width() + state.len() + 1);
    if room == 0 {
        return clip(line, width);
    }
    let mut progress = widgets::bar(&parts, job.rows().len(), BAR_WIDTH.min(room as u16), theme);
    progress.push_span(Span::styled(state, theme.muted));
    beside(line, progress, width)
}

fn notes(
    screen: &JobScreen,
    job: &Job,
    width: u16,
    most: usize,
    view: &View,
) -> Vec<Line<'static>> {
    let theme = view.theme;
    let mut lines = match job.delivery() {
        Delivery::Refused(why) => bullet(
            glyph::FAILED,
            &format!("Nothing ran: {why}"),
            width,
            theme.failed,
        ),
        Delivery::Unconfirmed(why) => bullet(glyph::WARNING, why, width, theme.warning),
        Delivery::Sending | Delivery::Accepted => Vec::new(),
    };
    for line in view
        .state
        .rollouts
        .seen
        .get(job.jid())
        .iter()
        .flat_map(|it| it.summary().lines())
    {
        lines.extend(widgets::wrap(&line, width, theme.text));
    }
    let most = most.max(lines.len());
    let is_news = screen
        .triage
        .causes
        .iter()
        .any(|group| group.cause.status() != Status::Running);
    let headline = if is_news {
        screen.triage.headline()
    } else {
        None
    };
    for note in headline.into_iter().chain(screen.triage.findings()) {
        lines.extend(bullet(glyph::WARNING, &note, width, theme.warning));
    }
    if lines.len() > most {
        lines.truncate(most.saturating_sub(1));
        lines.push(Line::styled(
            format!("  {} shows all findings", view.key("job.triage")),
            theme.muted,
        ));
    }
    lines
}

fn draw_list(screen: &JobScreen, job: &Job, frame: &mut Frame, area: Rect, view: &View) {
    let (listing, theme) = (&screen.listing, view.theme);
    let count = listing.list.rows().len();
    let mut title = match listing.grouping {
        Grouping::Minions if listing.is_within() => {
            format!("{} of the group", counted(count, "minion"))
        }
        Grouping::Minions => counted(count, "minion"),
        Grouping::Groups => counted(count, "group"),
        Grouping::States => counted(count, "failed state"),
    };
    if !listing.marks.is_empty() {
        title += &format!(", {} marked", number(listing.marks.len()));
    }
    let inside = widgets::pane(frame, area, &title, !screen.reading, theme);
    if count == 0 && !listing.filter.is_empty() {
        return widgets::empty(frame, inside, "Nothing passes the filter", "", theme);
    }
    let status_width = job
        .counts()
        .map(|(status, _)| status.name().len())
        .max()
        .unwrap_or(0);
    let count_width = number(job.rows().len()).len();
    listing.list.draw(frame, inside, theme, |item, width| {
        let row = listing.sample(item, job);
        let status_width = (width >= NARROWEST_WITH_STATUS).then_some(status_width);
        let (label, first) = match (item, row) {
            (Item::Minion(position), Some(row)) => {
                let room =
                    usize::from(width).saturating_sub(status_width.unwrap_or(LEAST_GIST) + 4);
                let id_width = listing.longest_id.min(room.max(4));
                (fit(&row.id, id_width), Some(position))
            }
            (Item::Group(index), _) => {
                let members = listing.folds.group(*index).map(|group| &group.members);
                let is_commonest =
                    listing.list.rows().first() == Some(item) && listing.filter.is_empty();
                let size = members.map_or(0, |members| members.len());
                let words = if is_commonest && size > 1 {
                    "the same "
                } else {
                    "like this"
                };
                let label = format!("{:>count_width$} {words}", number(size));
                (
                    match row {
                        Some(row) if size == 1 => fit(&row.id, label.len()),
                        _ => label,
                    },
                    members.and_then(|members| members.first()),
                )
            }
            (Item::State(state), _) => {
                let (mark, style) = theme.status(if state.is_root {
                    Status::Failed
                } else {
                    Status::Skipped
                });
                let count = Span::styled(
                    format!("{mark} {:>count_width$} ", number(state.minions)),
                    style,
                );
                return Line::from(vec![count, state.title.as_str().into()]);
            }
            _ => (String::new(), None),
        };
        let is_marked = first.is_some_and(|first| listing.marks.contains(first));
        row.map(|row| {
            line(
                row,
                label,
                listing.gist(item, row),
                is_marked,
                status_width,
                theme,
            )
        })
        .unwrap_or_default()
    });
}

fn line(
    row: &Row,
    label: String,
    gist: String,
    is_marked: bool,
    status_width: Option<usize>,
    theme: &Theme,
) -> Line<'static> {
    let (mark, style) = match row.status {
        Status::Ok if row.changed == Some(true) => (glyph::CHANGED, theme.changed),
        status => theme.status(status),
    };
    let label = if is_marked {
        Span::styled(format!("*{label} "), theme.accent.bold())
    } else {
        format!(" {label} ").into()
    };
    let flag = if row.flags.is_empty() {
        String::new()
    } else {
        format!("{} ", glyph::WARNING)
    };
    let status = match status_width {
        Some(width) => format!(" {:width$}  ", row.status),
        None if row.ret.is_none() => {
            format!(" {}{}", row.status, if gist.is_empty() { "" } else { ": " })
        }
        None => " ".into(),
    };
    Line::from(vec![
        Span::styled(mark, style),
        label,
        Span::styled(status, style),
        Span::styled(flag, theme.warning),
        Span::styled(
            gist,
            if row.ret.is_some() {
                Style::new()
            } else {
                theme.muted
            },
        ),
    ])
}

fn draw_detail(screen: &JobScreen, job: &Job, frame: &mut Frame, area: Rect, view: &View) {
    let (listing, theme) = (&screen.listing, view.theme);
    let row = listing.selected_row(job);
    let width = area.width.saturating_sub(4);
    let mut preface = Vec::new();
    let mut title = match (listing.selected(), row) {
        (Some(Item::State(state)), _) => state.title.clone(),
        (Some(Item::Group(index)), _) => {
            let members = listing
                .folds
                .group(*index)
                .into_iter()
                .flat_map(|group| &group.members);
            some_of(
                members
                    .filter_map(|position| job.row_at(*position))
                    .map(|row| &row.id),
                2,
            )
        }
        (_, Some(row)) => {
            let flags = row.flags.iter().map(ToString::to_string);
            preface
                .extend(flags.flat_map(|flag| bullet(glyph::WARNING, &flag, width, theme.warning)));
            row.id.to_string()
        }
        _ => String::new(),
    };
    if let Some(ret) = row
        .and_then(|row| row.ret.as_ref())
        .filter(|ret| ret.retcode != 0)
    {
        title += &format!(", retcode {}", ret.retcode);
    }
    let inside = widgets::pane(frame, area, &title, screen.reading, theme);
    let [top, rest] = Layout::vertical([
        Constraint::Length(preface.len() as u16),
        Constraint::Fill(1),
    ])
    .areas(inside);
    frame.render_widget(Paragraph::new(preface), top);
    screen
        .detail
        .reader
        .draw(frame, rest, theme, screen.reading);
}

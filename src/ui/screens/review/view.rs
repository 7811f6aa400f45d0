//! Drawing the review.

use std::collections::BTreeMap;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{ReviewScreen, Stage};
use crate::engine::MinionId;
use crate::engine::call::args::Parsed;
use crate::engine::call::functions::{Brief, Function};
use crate::engine::data::text::{self, counted, number};
use crate::engine::fleet::reach::Reach;
use crate::engine::job::{Cause, Flag, Row, Status};
use crate::engine::probing::recipients::{Mode, Recipients};
use crate::engine::target::Pillar;
use crate::ui::{Theme, View, glyph, widgets};

/// Leaves room for the count of minions on 80 columns.
const LONGEST_BRIEF: usize = 44;

impl ReviewScreen {
    pub(super) fn render(&self, frame: &mut Frame, area: Rect, view: &View) {
        let theme = view.theme;
        let spare = |least| widgets::spare(area, least);
        let [_, top, _, panes] =
            Layout::vertical([spare(20), spare(1), spare(12), Constraint::Fill(1)]).areas(area);
        let top = widgets::prompt(frame, top, "review", theme.accent);
        frame.render_widget(widgets::clip(self.headline(view), top.width), top);

        let (notes, list) = widgets::split(panes, 55);
        let inside = widgets::padded(widgets::pane(frame, notes, "job", self.reads_notes, theme));
        let lines = self.notes(inside.width, view);
        self.notes
            .draw(frame, inside, theme, lines.len(), |at| lines[at].clone());
        if let Some(list) = list {
            let inside = widgets::pane(frame, list, "minions", !self.reads_notes, theme);
            self.draw_minions(frame, inside, view);
        }
    }

    fn headline(&self, view: &View) -> Line<'static> {
        let theme = view.theme;
        let waiting = |text: String| {
            Line::from(Span::styled(
                format!("{} {text}", glyph::RUNNING),
                theme.running,
            ))
        };
        let recipients = match &self.stage {
            Stage::Matching => return waiting("matching the whole fleet".into()),
            Stage::Asking => return waiting("asking the minions which of them match now".into()),
            Stage::Failed(_) => {
                return Span::styled("This job cannot be sent", theme.failed).into();
            }

            Stage::Ready(recipients) => recipients,
        };
        let brief = |parsed: &Parsed| Brief::of(&parsed.call).within(LONGEST_BRIEF);
        let fun = self.parsed.as_ref().map(brief).unwrap_or_default();
        let mut line = Line::from(match recipients.run.len() {
            0 if self.mode == Mode::Broadcast => vec![
                "Broadcast ".into(),
                Span::styled(fun, theme.title),
                " to whoever matches".into(),
            ],
            0 => vec![Span::styled(
                "No minion matches, so there is nothing to run",
                theme.warning,
            )],
            count => vec![
                "Run ".into(),
                Span::styled(fun, theme.title),
                " on ".into(),
                Span::styled(counted(count, "minion"), theme.title),
            ],
        });
        if let count @ 1.. = recipients.undecided().count() {
            line.push_span(Span::styled(
                format!("   {} more may join", number(count)),
                theme.warning,
            ));
        }
        if !recipients.left_out.is_empty() {
            line.push_span(Span::styled(
                format!("   {} left out", number(recipients.left_out.len())),
                theme.unknown,
            ));
        }
        line
    }

    /// What could change the operator's mind comes before what merely describes.
    fn notes(&self, width: u16, view: &View) -> Vec<Line<'static>> {
        let theme = view.theme;
        let mut job = labelled(
            "target",
            &widgets::cut(&self.draft.target.text, usize::from(width) * 2),
            width,
            theme,
        );
        if let Some(parsed) = &self.parsed {
            job.extend(labelled("function", &parsed.call.fun, width, theme));
            job.extend(arguments(parsed, self.reveals, width, view));
        }
        let failure = match &self.stage {
            Stage::Failed(why) => widgets::bullet(glyph::FAILED, why, width, theme.failed),
            _ => Vec::new(),
        };
        let bullets = |mark, texts: Vec<String>, style| {
            texts
                .iter()
                .flat_map(|text| widgets::bullet(mark, text, width, style))
                .collect()
        };
        let mut sections = vec![
            job,
            failure,
            bullets(glyph::WARNING, self.warnings(view), theme.warning),
            self.description(width, view),
            bullets("·", self.remarks(view), theme.muted),
        ];
        sections.retain(|lines| !lines.is_empty());
        sections.join(&Line::default())
    }

    /// What the function does, to whom, and how fast.
    fn description(&self, width: u16, view: &View) -> Vec<Line<'static>> {
        let (Some(recipients), Some(parsed)) = (self.recipients(), &self.parsed) else {
            return Vec::new();
        };
        let function = view.state.catalog.describe(&parsed.call.fun);
        let does = function.map(Function::summary).filter(|it| !it.is_empty());
        let pace = (recipients.run.len() > 1 && self.required_batches(view).is_none())
            .then(|| format!("all at once; {} plans batches", view.key("review.rollout")));
        let makeup = self
            .makeup
            .iter()
            .map(|(grain, values)| (&**grain, &**values));
        let facts = does
            .map(|it| ("does", it))
            .into_iter()
            .chain(pace.as_deref().map(|it| ("runs", it)));
        facts
            .chain(makeup)
            .flat_map(|(label, text)| labelled(label, text, width, view.theme))
            .collect()
    }

    fn warnings(&self, view: &View) -> Vec<String> {
        let mut warnings = self.draft.warnings.clone();
        warnings.extend(
            self.parsed
                .iter()
                .flat_map(|it| view.state.catalog.cautions(&it.call)),
        );
        let diagnostics = self.preview.iter().flat_map(|preview| &preview.diagnostics);
        warnings.extend(diagnostics.map(|diagnostic| diagnostic.message.clone()));
        let Some(recipients) = self.recipients() else {
            return warnings;
        };
        let unreachable: Vec<_> = recipients
            .run
            .iter()
            .filter(|id| view.state.reach.of(id) == Reach::Unreachable)
            .collect();
        if !unreachable.is_empty() {
            let ids = text::some_of(&unreachable, 3);
            warnings.push(format!(
                "{} unreachable: {ids}. A frozen minion may run the job when it wakes.",
                number(unreachable.len())
            ));
        }
        if !recipients.stale.is_empty() {
            warnings.push(format!(
                "Stale: {}: {}.",
                text::some_of(&recipients.stale, 3),
                Flag::Stale
            ));
        }
        if recipients.undecided().next().is_some() {
            let ids = text::some_of(recipients.undecided(), 3);
            warnings.push(format!(
                "No answer yet from {ids}. Those that say in time that they match get the job too."
            ));
        }
        let matched_late = self.matched_late(view.state);
        if !matched_late.is_empty() {
            let (ids, key) = (text::some_of(matched_late, 3), view.key("review.retry"));
            warnings.push(format!("Left out: {ids} (matches, but answered too late). Press {key} to list the minions again."));
        }
        let mut causes = BTreeMap::<_, Vec<_>>::new();
        for row in &recipients.left_out {
            causes
                .entry(row.cause.map_or("", reason))
                .or_default()
                .push(&row.id);
        }
        for (cause, ids) in causes {
            warnings.push(format!("Left out: {} ({cause}).", text::some_of(ids, 3)));
        }
        if let Some(why) = self.required_batches(view) {
            warnings.push(format!(
                "{why}, so {} opens a rollout's plan.",
                view.key("review.publish")
            ));
        }
        if self.mode == Mode::Broadcast {
            warnings.push("Broadcast: the plain expression goes out, so minions that are not listed here may run it too.".into());
        }
        warnings
    }

    fn remarks(&self, view: &View) -> Vec<String> {
        let (Some(recipients), Some(preview), Some(parsed)) =
            (self.recipients(), &self.preview, &self.parsed)
        else {
            return Vec::new();
        };
        let mut remarks = preview.caveats.clone();
        remarks.extend(
            preview
                .jobs()
                .iter()
                .map(|job| format!("The target uses job {} ({}).", job.jid, job.fun)),
        );
        if self.mode == Mode::AskAll {
            remarks.push("Every minion was asked, and those listed said that they match.".into());
        }
        if view.only_reads(&parsed.call) {
            remarks.push("This function only reads.".into());
        } else if view.needs_count(&parsed.call, recipients.max_count()) {
            remarks.push("It may change many minions: you will type the count.".into());
        }
        remarks
    }

    fn draw_minions(&self, frame: &mut Frame, area: Rect, view: &View) {
        let theme = view.theme;
        let recipients = match &self.stage {
            Stage::Ready(recipients) if !self.rows.is_empty() => recipients,
            Stage::Ready(_) => {
                return widgets::empty(
                    frame,
                    area,
                    "Nobody",
                    &format!(
                        "{} goes back, to widen the target.",
                        view.key("global.back")
                    ),
                    theme,
                );
            }
            Stage::Asking => {
                let advice =
                    "Those that say they match join the job. Those that stay silent are left out.";
                return widgets::empty(frame, area, "Asking the minions", advice, theme);
            }
            _ => return,
        };
        let most = usize::from(area.width).saturating_sub(18).max(8);
        let ids = self
            .rows
            .visible_rows(area.height)
            .iter()
            .map(|at| widgets::cut(entry(recipients, &self.listed, *at).0, most).width());
        let id_width = ids.max().unwrap_or(0);
        self.rows.draw(frame, area, theme, |at, _| {
            let (id, left_out) = entry(recipients, &self.listed, *at);
            let is_undecided = recipients
                .latecomers
                .iter()
                .any(|it| it.undecided.contains_key(id));
            let (mark, word, style) = match left_out {
                Some(row) => (
                    theme.status(row.status).0,
                    "left out",
                    theme.status(Status::Unknown).1,
                ),
                None => theme.reach(view.state.reach.of(id)),
            };
            let note = match left_out.and_then(|row| row.cause) {
                Some(cause) => reason(cause),
                None if is_undecided => "joins if it answers in time",
                None if recipients.stale.contains(id) => "says it matches; the cache is stale",
                None if recipients.confirmed.contains(id) => "says it matches",
                None => "",
            };
            let note = if note.is_empty() {
                String::new()
            } else {
                format!("  {note}")
            };
            let id = format!(" {}  ", widgets::fit(id, id_width));
            Line::from(vec![
                Span::styled(mark, style),
                id.into(),
                Span::styled(word, style),
                Span::styled(note, theme.muted),
            ])
        });
    }
}

fn reason(cause: Cause) -> &'static str {
    match cause {
        Cause::Uncached | Cause::SaysNo => "said no when asked",
        Cause::StaleCache => "said no, so the master's cache is stale",
        _ => cause.brief(),
    }
}

fn entry<'a>(
    recipients: &'a Recipients,
    listed: &'a [MinionId],
    at: usize,
) -> (&'a MinionId, Option<&'a Row>) {
    match recipients.left_out.get(at) {
        Some(row) => (&row.id, Some(row)),
        None => (&listed[at - recipients.left_out.len()], None),
    }
}

/// Each argument as the minion will get it, with its type and any surprise in that.
pub fn arguments(parsed: &Parsed, reveal: bool, width: u16, view: &View) -> Vec<Line<'static>> {
    let (theme, secrets) = (view.theme, &view.state.secrets);
    let masked = parsed.masked(secrets, Pillar::Shown);
    let each = parsed
        .arguments
        .iter()
        .zip(masked)
        .zip(parsed.argument_warnings(secrets));
    let mut lines = Vec::new();
    for ((argument, masked), argument_warnings) in each {
        let value = if reveal { &argument.value } else { &masked }.python_repr();
        let name = argument.name.as_ref().map_or(String::new(), |name| {
            if reveal {
                format!("{name}=")
            } else {
                format!("{}=", secrets.keyword_name(&parsed.call, name))
            }
        });
        // Quotes show that it is text.
        let kind = match argument.value.as_str() {
            Some(_) => String::new(),
            None => format!(" ({})", argument.type_name()),
        };
        lines.extend(labelled(
            "argument",
            &format!("{name}{value}{kind}"),
            width,
            theme,
        ));
        for surprise in argument_warnings {
            lines.extend(widgets::bullet(
                glyph::WARNING,
                &surprise.to_string(),
                width,
                theme.warning,
            ));
        }
    }
    lines
}

fn labelled(label: &str, text: &str, width: u16, theme: &Theme) -> Vec<Line<'static>> {
    const LABEL_WIDTH: usize = 10;
    let label = Span::styled(widgets::fit(label, LABEL_WIDTH), theme.muted);
    widgets::hanging(label, text, width, Style::new())
}

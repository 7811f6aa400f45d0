//! Drawing the Target screen.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

use super::rows::Group;
use super::{Focus, TargetScreen, detail, query};
use crate::engine::data::text::{self, number};
use crate::engine::fleet::MinionIdx;
use crate::engine::fleet::reach::Reach;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::{self, Preview, Role, Severity, Target, Verdict};
use crate::ui::{Theme, View, glyph, widgets};

const PLACEHOLDER: &str = "web* and G@os:Rocky, N@group, S@10.0.0.0/8, or * for all";
const STATE_WIDTH: usize = "unreachable ".len();
/// How many rows the notes keep once they have needed them.
const MOST_KEPT_ROWS: u16 = 3;
const WIDEST_COLUMN: usize = 22;

impl TargetScreen {
    pub(super) fn render(&self, frame: &mut Frame, area: Rect, view: &View) {
        let most_notes = (area.height / 4).min(8);
        let notes = self.notes(view, area.width.saturating_sub(2), most_notes.into());
        let notes_height = if self.is_blank() {
            self.notes_height.take();
            notes.len() as u16
        } else {
            self.notes_height
                .update(|height| height.clamp(1, MOST_KEPT_ROWS).max(notes.len() as u16));
            self.notes_height.get()
        };
        let spare = u16::from(area.height >= 10);
        let [_, field, mut ruler, mut counts, mut notes_area, panes] = Layout::vertical([
            widgets::spare(area, 20),
            Constraint::Length(1),
            Constraint::Length(spare),
            widgets::spare(area, 2),
            Constraint::Length(notes_height.max(spare).min(most_notes)),
            Constraint::Fill(1),
        ])
        .areas(area);

        if self.is_blank() && counts.y + counts.height < panes.y {
            // Suggestions belong under the field, where there are no terms to count yet.
            (notes_area.y, counts.y, ruler.height) = (ruler.y, panes.y - 1, 0);
        }
        let field = self.draw_field(frame, field, ruler, view);
        self.draw_counts(frame, widgets::padded(counts), view);
        frame.render_widget(Paragraph::new(notes), widgets::padded(notes_area));
        let (list, detail) = widgets::split(panes, 54);
        self.draw_list(frame, list, view);
        if let Some(detail) = detail {
            let title = self.rows.current().map_or("", |id| id);
            let inside = widgets::pane(
                frame,
                detail,
                title,
                self.focus == Focus::Detail,
                view.theme,
            );
            self.detail.draw(
                frame,
                widgets::padded(inside),
                view,
                !self.lists_everyone(),
                self.focus == Focus::Detail,
            );
        }
        if self.has_answer && !self.latest.is_valid() {
            frame.buffer_mut().set_style(counts, Modifier::DIM);
            frame.buffer_mut().set_style(panes, Modifier::DIM);
        }
        if let Some(menu) = &self.menu {
            let below = Rect {
                y: field.bottom(),
                height: area.bottom().saturating_sub(field.bottom()),
                ..field
            };
            menu.draw(frame, below, &self.field, view.theme);
        }
    }

    /// Whether the list is the whole fleet because nothing has been typed that could narrow it.
    fn lists_everyone(&self) -> bool {
        self.rows.preview.target().text == "*" && self.target.text.trim() != "*"
    }

    /// Returns the area of the text.
    fn draw_field(&self, frame: &mut Frame, area: Rect, ruler: Rect, view: &View) -> Rect {
        let theme = view.theme;
        let label = match self.target.kind {
            TargetKind::Compound => "target",
            kind => kind.name(),
        };
        let focused = self.focus == Focus::Field;
        let area = widgets::prompt(
            frame,
            area,
            label,
            if focused { theme.accent } else { theme.muted },
        );
        let roles = target::highlight(&self.target);
        let diagnostics = self
            .current()
            .map_or(&[][..], |preview| &preview.diagnostics);
        let line = self.field.styled(area.width, |at| {
            let role = roles.get(roles.partition_point(|(span, _)| span.end <= at));
            let style = role
                .filter(|(span, _)| span.contains(&at))
                .map(|(_, role)| role_style(*role, theme));
            match diagnostics
                .iter()
                .find(|diagnostic| diagnostic.span.contains(&at))
                .map(|it| it.severity)
            {
                Some(Severity::Error) if self.is_half_typed() => style.unwrap_or_default(),
                Some(Severity::Error) => theme.failed.underlined(),
                Some(Severity::Warning) => theme.warning.underlined(),
                None => style.unwrap_or_default(),
            }
        });
        if self.field.text().is_empty() {
            frame.render_widget(Span::styled(PLACEHOLDER, theme.muted), area)
        } else {
            frame.render_widget(line, area)
        }
        if focused && view.has_keys {
            self.field.place_cursor(frame, area);
        }
        if !self.is_blank() {
            self.draw_ruler(
                frame,
                Rect {
                    x: area.x,
                    width: area.width,
                    ..ruler
                },
                theme,
            );
        }
        area
    }

    /// Under each term, how many it selects by itself.
    fn draw_ruler(&self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let mut free = 0;
        let unchanged = |span: &target::Span| {
            self.latest.target().text.get(span.clone()) == self.target.text.get(span.clone())
        };
        for term in self
            .latest
            .terms
            .iter()
            .filter(|term| unchanged(&term.span))
        {
            let [start, end] =
                [term.span.start, term.span.end].map(|at| self.field.column(at, area.width));
            if start == end || start < free {
                continue;
            }
            let count = number(term.matching);
            let (left, right) = brace(usize::from(end - start).saturating_sub(count.len()));
            let style = if term.matching == 0 {
                theme.warning
            } else {
                Style::new()
            };
            let line = Line::from(vec![
                Span::styled(left, theme.muted),
                Span::styled(count, style),
                Span::styled(right, theme.muted),
            ]);
            free = start + line.width() as u16 + 1;
            frame.render_widget(
                line,
                Rect {
                    x: area.x + start,
                    width: area.width - start,
                    ..area
                },
            );
        }
    }

    fn draw_counts(&self, frame: &mut Frame, area: Rect, view: &View) {
        let (theme, state, preview) = (view.theme, view.state, &self.rows.preview);
        let unreachable = self.rows.unreachable_among(&preview.matching);
        let line = if state.listing.is_none() || !self.has_answer {
            Line::default()
        } else if self.lists_everyone() {
            let total = text::counted(preview.fleet().len(), "minion");
            Line::from(vec![
                Span::styled(total, theme.title),
                among(unreachable, theme),
            ])
        } else {
            counts(preview, unreachable, theme)
        };
        let loading = preview.fleet().loading();
        let status = if state.listing.is_none() {
            "reading the keys".into()
        } else if loading > 0 {
            let percent = 100 - (100 * loading).div_ceil(preview.fleet().len());
            format!("partial: loading {percent}%")
        } else if state.is_pinging() {
            format!("{} pinging", glyph::RUNNING)
        } else {
            String::new()
        };
        let aside = self
            .aside(view)
            .filter(|aside| line.width() + aside.len() + 2 < area.width.into());
        let status = match aside {
            Some(aside) if status.is_empty() => Line::styled(aside, theme.muted),
            _ => Line::styled(status, theme.running),
        };
        let status = status.right_aligned();
        let room = area.width.saturating_sub(status.width() as u16 + 1);
        frame.render_widget(widgets::clip(line, room), area);
        frame.render_widget(
            status,
            Rect {
                x: area.x + room,
                width: area.width - room,
                ..area
            },
        );
    }

    /// What is shown beside the counts while nothing is under way.
    fn aside(&self, view: &View) -> Option<&'static str> {
        let (master, preview) = (&view.state.master, &self.rows.preview);
        let will_ask =
            !master.read_only && preview.unknown.iter().any(|minion| preview.askable(minion));
        match master.release {
            None => Some("Salt release unknown"),
            Some(_) => will_ask.then_some("the unknown are asked before a run"),
        }
    }

    fn draw_list(&self, frame: &mut Frame, area: Rect, view: &View) {
        let inside = widgets::pane(
            frame,
            area,
            &self.list_title(),
            self.focus == Focus::List,
            view.theme,
        );
        if self.rows.list.is_empty() {
            let (headline, advice) = self.why_empty(view);
            return widgets::empty(frame, inside, headline, &advice, view.theme);
        }
        let (fleet, columns) = (self.rows.fleet(), self.columns(view));
        let visible_rows = self.rows.list.visible_rows(inside.height);
        let widest = |text: &dyn Fn(MinionIdx) -> String| {
            visible_rows
                .iter()
                .map(|minion| text(*minion).width())
                .max()
                .unwrap_or(0)
        };
        let most = usize::from(inside.width).saturating_sub(STATE_WIDTH + 6);
        let id_width = widest(&|minion| widgets::cut(fleet.id(minion), most));
        let overview = Some(view.state.overview(view.now));
        let cell = |minion, path: &String| {
            widgets::cut(&query::cell(fleet, overview, minion, path), WIDEST_COLUMN)
        };
        let widths: Vec<_> = columns
            .iter()
            .map(|path| widest(&|minion| cell(minion, path)))
            .collect();

        self.rows
            .list
            .draw(frame, inside, view.theme, |minion, width| {
                let (id, group) = (fleet.id(*minion), self.rows.group_of(*minion));
                let (mark, word, style) = self.state(*minion, view);
                let mark = if self.rows.marked.contains(id) {
                    Span::styled(glyph::MARKED, view.theme.key)
                } else {
                    Span::styled(mark, style)
                };
                let id_style = if group == Group::NoMatch {
                    view.theme.muted
                } else {
                    Style::new()
                };
                let mut line = Line::from(vec![
                    mark,
                    Span::styled(format!(" {}  ", widgets::fit(id, id_width)), id_style),
                    Span::styled(widgets::fit(word, STATE_WIDTH), style),
                ]);
                let room = usize::from(width).saturating_sub(line.width());
                let rest = self.remark(*minion, view).unwrap_or_else(|| {
                    let fitting = columns
                        .iter()
                        .zip(&widths)
                        .filter(|(_, width)| **width > 0)
                        .scan(0, |used, (path, width)| {
                            *used += width + 2;
                            (*used <= room + 2).then(|| widgets::fit(&cell(*minion, path), *width))
                        });
                    fitting.collect::<Vec<_>>().join("  ")
                });
                line.push_span(Span::styled(rest, view.theme.muted));
                line
            });
    }

    fn state(&self, minion: MinionIdx, view: &View) -> (&'static str, &'static str, Style) {
        match self.rows.preview.verdict(minion) {
            Verdict::Match => view
                .theme
                .reach(view.state.reach.of(self.rows.fleet().id(minion))),
            Verdict::Unknown => (glyph::UNKNOWN, "unknown", view.theme.unknown),
            Verdict::NoMatch => (glyph::NO_MATCH, "no match", view.theme.muted),
        }
    }

    /// What a row says in place of its columns.
    fn remark(&self, minion: MinionIdx, view: &View) -> Option<String> {
        let (preview, id) = (&self.rows.preview, self.rows.fleet().id(minion));
        match self.rows.group_of(minion) {
            Group::Unreachable => Some(detail::heard(id, view)),
            Group::Unknown if view.state.reach.of(id) == Reach::Unreachable => {
                Some(format!("unreachable; {}", preview.unknown_because(minion)))
            }
            Group::Unknown => Some(preview.unknown_because(minion)),
            Group::Matching | Group::NoMatch => None,
        }
    }

    fn list_title(&self) -> String {
        let rows = &self.rows;
        let hidden: Vec<_> = rows.hidden.iter().map(|group| group.name()).collect();
        let parts = [
            Some("minions".to_owned()),
            (!rows.marked.is_empty()).then(|| format!("{} marked", number(rows.marked.len()))),
            (!self.filter.is_empty()).then(|| format!("{} listed", number(rows.list.rows().len()))),
            self.sort.as_ref().map(|path| format!("by {path}")),
            (!hidden.is_empty()).then(|| format!("hidden: {}", hidden.join(", "))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }

    fn why_empty(&self, view: &View) -> (&'static str, String) {
        let keys = &view.state.keys;
        match &view.state.listing {
            Some(Err(why)) => ("The keys cannot be read", why.to_string()),
            Some(Ok(())) if keys.accepted.is_empty() => {
                let pending = text::counted(keys.pending.len(), "key");
                (
                    "No minions yet",
                    format!(
                        "Accept one on the Fleet screen and it appears here ({pending} pending)."
                    ),
                )
            }
            _ if self.has_answer && !self.latest.is_valid() => {
                ("No list yet", "It comes once the target is valid.".into())
            }
            _ if self.rows.fleet().is_empty() => {
                ("Loading", "Start typing: the list catches up.".into())
            }
            _ if !self.filter.is_empty() => (
                "Nothing matches the filter",
                format!("{} clears it.", view.key("global.back")),
            ),
            _ => (
                "Every row is hidden",
                format!(
                    "In the list, {} shows a group again.",
                    view.key("target.groups")
                ),
            ),
        }
    }
}

/// The target, over its counts once `preview` is of it: the head of the screens that follow.
pub fn summary(frame: &mut Frame, area: Rect, target: &Target, preview: &Preview, view: &View) {
    let area = widgets::prompt(frame, area, "target", view.theme.muted);
    let mut lines = vec![Line::raw(widgets::cut(&target.text, area.width.into()))];
    if preview.target() == target {
        let unreachable = preview
            .fleet()
            .set_of(view.state.reach.with(Reach::Unreachable));
        lines.push(counts(
            preview,
            (&unreachable & &preview.matching).len(),
            view.theme,
        ));
    }
    frame.render_widget(Paragraph::new(lines), area);
}

/// `213 match (5 unreachable)   2 unknown   785 no match`
fn counts(preview: &Preview, unreachable: usize, theme: &Theme) -> Line<'static> {
    let style = if preview.matching.is_empty() {
        theme.warning
    } else {
        theme.ok
    };
    let mut line = Line::from(vec![
        Span::styled(
            format!("{} match", number(preview.matching.len())),
            style.bold(),
        ),
        among(unreachable, theme),
    ]);
    if !preview.unknown.is_empty() {
        line.push_span(Span::styled(
            format!("   {} unknown", number(preview.unknown.len())),
            theme.unknown,
        ));
    }
    line.push_span(Span::styled(
        format!("   {} no match", number(preview.not_matching.len())),
        theme.muted,
    ));
    line
}

fn among(unreachable: usize, theme: &Theme) -> Span<'static> {
    match unreachable {
        0 => Span::default(),
        count => Span::styled(format!(" ({} unreachable)", number(count)), theme.warning),
    }
}

/// The two arms of `└── 340 ─┘`, sharing `room` cells.
fn brace(room: usize) -> (String, String) {
    if room < 2 {
        return Default::default();
    }
    let gap = if room >= 6 { " " } else { "" };
    let dashes = room - 2 - 2 * gap.len();
    (
        format!("└{}{gap}", "─".repeat(dashes / 2)),
        format!("{gap}{}┘", "─".repeat(dashes - dashes / 2)),
    )
}

fn role_style(role: Role, theme: &Theme) -> Style {
    match role {
        Role::Operator | Role::Parenthesis => theme.operator,
        Role::Prefix => theme.prefix,
        Role::Path => theme.name,
        Role::Pattern => Style::new(),
    }
}

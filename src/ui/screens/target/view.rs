//! Drawing the Target screen.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::{Focus, TargetScreen};
use crate::engine::data::text::{self, number};
use crate::engine::fleet::reach::Reach;
use crate::engine::protocol::publish::TargetKind;
use crate::engine::target::{self, Preview, Role, Severity, Target};
use crate::ui::{Theme, View, glyph, widgets};

const PLACEHOLDER: &str = "web* and G@os:Rocky, N@group, S@10.0.0.0/8, or * for all";
/// How many rows the notes keep once they have needed them.
const MOST_KEPT_ROWS: u16 = 3;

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
        let width = line.width();
        if !self.field.text().is_empty() {
            frame.render_widget(line, area);
        } else if focused {
            frame.render_widget(Span::styled(PLACEHOLDER, theme.muted), area);
        }
        if !focused {
            frame.buffer_mut().set_style(area, Modifier::DIM);
            let note = format!("keys go to the list; {} edits ", view.key("target.edit"));
            if width + note.len() + 2 <= area.width.into() {
                frame.render_widget(
                    Line::styled(note, theme.accent.not_dim()).right_aligned(),
                    area,
                );
            }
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

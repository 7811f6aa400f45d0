//! Drawing the list of minions.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::rows::Group;
use super::{Focus, TargetScreen, detail, query};
use crate::engine::data::text::{self, number};
use crate::engine::fleet::MinionIdx;
use crate::engine::fleet::reach::Reach;
use crate::engine::target::Verdict;
use crate::ui::{View, glyph, widgets};

const STATE_WIDTH: usize = "unreachable ".len();
const WIDEST_COLUMN: usize = 22;

impl TargetScreen {
    pub(super) fn draw_list(&self, frame: &mut Frame, area: Rect, view: &View) {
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
        let fleet = self.rows.fleet();
        let [headings, inside] =
            Layout::vertical([widgets::spare(inside, 5), Constraint::Fill(1)]).areas(inside);
        let visible_rows = self.rows.list.visible_rows(inside.height);
        let widest = |text: &dyn Fn(MinionIdx) -> String| {
            visible_rows
                .iter()
                .map(|minion| text(*minion).width())
                .max()
                .unwrap_or(0)
        };
        let most = usize::from(inside.width).saturating_sub(STATE_WIDTH + 6);
        let id_width = widest(&|minion| widgets::cut(fleet.id(minion), most)).max("id".len());
        let overview = Some(view.state.overview(view.now));
        let cell = |minion, path: &String| {
            widgets::cut(&query::cell(fleet, overview, minion, path), WIDEST_COLUMN)
        };
        let mut room = usize::from(inside.width).saturating_sub(id_width + STATE_WIDTH + 6);
        let columns = self.columns(view).iter().filter_map(|path| {
            let values = widest(&|minion| cell(minion, path));
            let width = values.max(text::width(path).min(WIDEST_COLUMN));
            let fits = values > 0 && width <= room;
            fits.then(|| {
                room = room.saturating_sub(width + 2);
                (path, width)
            })
        });
        let columns = Vec::from_iter(columns);
        let cells = |text: &dyn Fn(&String) -> String| {
            Vec::from_iter(
                columns
                    .iter()
                    .map(|(path, width)| widgets::fit(&text(path), *width)),
            )
            .join("  ")
        };
        let names = cells(&|path| path.clone());
        let line = format!("  {:id_width$}  {:STATE_WIDTH$}{names}", "id", "status");
        frame.render_widget(
            Span::styled(line, view.theme.muted.bold()),
            widgets::padded(headings),
        );

        self.rows.list.draw(frame, inside, view.theme, |minion, _| {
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
            let rest = self
                .remark(*minion, view)
                .unwrap_or_else(|| cells(&|path| cell(*minion, path)));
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

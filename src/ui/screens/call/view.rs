//! Drawing the function field, the names that fit it, and their documentation.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::CallScreen;
use crate::engine::call::functions::Function;
use crate::engine::data::text;
use crate::ui::screens::{review, target};
use crate::ui::{View, widgets};

const PLACEHOLDER: &str = "test.ping, state.apply web, cmd.run 'uptime'";

impl CallScreen {
    pub(super) fn render(&self, frame: &mut Frame, area: Rect, view: &View) {
        let theme = view.theme;
        let spare = |least| widgets::spare(area, least);
        let [_, top, counts, _, field, _, panes] = Layout::vertical([
            spare(20),
            spare(2),
            spare(6),
            spare(12),
            spare(1),
            spare(12),
            Constraint::Fill(1),
        ])
        .areas(area);

        target::summary(frame, top.union(counts), &self.target, &self.preview, view);
        let field = widgets::prompt(frame, field, "function", theme.accent);
        self.field
            .draw(frame, field, Span::styled(PLACEHOLDER, theme.muted));

        let (names, docs) = widgets::split(panes, 38);
        self.draw_names(frame, names, view);
        if let Some(docs) = docs {
            let function = self.documented(view);
            let inside = widgets::padded(widgets::pane(
                frame,
                docs,
                function.map_or("", |it| &it.name),
                false,
                theme,
            ));
            let lines = self.documentation(function, inside.width, view);
            self.docs
                .draw(frame, inside, theme, lines.len(), |at| lines[at].clone());
        }
    }

    fn is_naming_function(&self) -> bool {
        !self.field.text()[..self.field.cursor()]
            .trim_start()
            .contains(' ')
    }

    fn documented<'a>(&self, view: &View<'a>) -> Option<&'a Function> {
        let name = match self.candidates.selected() {
            Some(candidate) if self.is_naming_function() => &candidate.text,
            _ => self.field.text(),
        };
        view.state.catalog.describe(name)
    }

    fn draw_names(&self, frame: &mut Frame, area: Rect, view: &View) {
        let title = match (self.is_naming_function(), view.state.catalog.source()) {
            (true, Some(id)) => format!("functions of {id}"),
            (true, None) => "common functions".into(),
            (false, _) => "arguments".into(),
        };
        let inside = widgets::pane(frame, area, &title, false, view.theme);
        if self.candidates.is_empty() {
            return widgets::empty(
                frame,
                inside,
                "",
                "No suggestions; keep typing.",
                view.theme,
            );
        }
        let widest = self
            .candidates
            .visible_rows(inside.height)
            .iter()
            .map(|it| text::width(&it.text))
            .max()
            .unwrap_or(0);
        self.candidates
            .draw(frame, inside, view.theme, |candidate, width| {
                let detail = if usize::from(width) > widest + 14 {
                    candidate.detail.as_str()
                } else {
                    ""
                };
                let name = widgets::fit(&candidate.text, (widest + 2).min(width.into()));
                Line::from(vec![name.into(), Span::styled(detail, view.theme.muted)])
            });
    }

    /// How the arguments read so far, then what is known of the function.
    fn documentation(
        &self,
        function: Option<&Function>,
        width: u16,
        view: &View,
    ) -> Vec<Line<'static>> {
        let theme = view.theme;
        let mut sections = Vec::new();
        if let Ok(parsed) = super::parse(self.field.text()) {
            sections.push(review::arguments(&parsed, false, width, view));
        }
        if let Some(function) = function {
            sections.push(widgets::wrap(&function.signature(), width, theme.name));
            sections.push(widgets::wrap(&function.doc, width, Default::default()));
        }
        let advice = match (&self.fetching, view.state.catalog.source()) {
            (Some(id), _) => format!("Asking {id} for its functions…"),
            (None, None) => format!(
                "{} gets every function, its documentation and the state names from one live minion.",
                view.key("function.fetch")
            ),
            (None, Some(_)) => String::new(),
        };
        sections.push(widgets::wrap(&advice, width, theme.muted));
        sections.retain(|lines| !lines.is_empty());
        sections.join(&Line::default())
    }
}

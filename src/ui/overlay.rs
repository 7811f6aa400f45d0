//! A popup that gets the keys in place of the screen: a prompt, a question, a picker or a page.

use std::sync::Arc;

use crossterm::event::KeyCode;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::key::Key;
use super::widgets::{self, Field, List, Motion, Pager};
use super::{Effect, Msg, Theme};
use crate::engine::call::functions::Brief;
use crate::engine::data::{fuzzy, text};

const WIDTH: u16 = 72;
const WIDEST_PAGE: u16 = 100;
const LONGEST_BRIEF: usize = 44;
const PICKER_ROWS: usize = 14;
const MOST_CHOICES: usize = 1000;

pub struct Overlay {
    title: String,
    kind: Kind,
}

enum Kind {
    Prompt(Field, Box<dyn FnOnce(String) -> Msg>),
    Confirm(String, Msg),
    Count {
        typed: Field,
        count: usize,
        yes: Msg,
    },
    Pick {
        query: Field,
        choices: Vec<Choice>,
        shown: List<usize>,
    },
    Page(Vec<Line<'static>>, Pager),
}

pub struct Choice {
    label: String,
    detail: String,
    msg: Msg,
}

pub enum Outcome {
    Stays(Overlay),
    Answers(Msg),
    Closes,
}

impl Choice {
    /// `label` is searched; `detail` is shown dimmed on its right.
    pub fn new(label: impl Into<String>, detail: impl Into<String>, msg: Msg) -> Self {
        Self {
            label: label.into(),
            detail: detail.into(),
            msg,
        }
    }
}

impl Overlay {
    fn new(title: &str, kind: Kind) -> Self {
        Self {
            title: title.into(),
            kind,
        }
    }

    pub fn prompt(
        title: &str,
        initial: &str,
        answer: impl FnOnce(String) -> Msg + 'static,
    ) -> Self {
        Self::new(title, Kind::Prompt(Field::new(initial), Box::new(answer)))
    }

    pub fn save(path: &str, bytes: Arc<Vec<u8>>) -> Self {
        Self::prompt("Save as", path, |path| {
            Msg::Perform(Effect::Save { path, bytes })
        })
    }

    pub fn confirm(title: &str, text: &str, yes: Msg) -> Self {
        Self::new(title, Kind::Confirm(text.into(), yes))
    }

    pub fn count(brief: &Brief, count: usize, yes: Msg) -> Self {
        let call = brief.within(LONGEST_BRIEF);
        let title = format!("Run {call} on {}?", text::counted(count, "minion"));
        Self::new(
            &title,
            Kind::Count {
                typed: Field::default(),
                count,
                yes,
            },
        )
    }

    pub fn pick(title: &str, choices: Vec<Choice>) -> Self {
        let mut picker = Self::new(
            title,
            Kind::Pick {
                query: Field::default(),
                choices,
                shown: List::default(),
            },
        );
        picker.edited();
        picker
    }

    pub fn page(title: &str, lines: Vec<Line<'static>>) -> Self {
        Self::new(title, Kind::Page(lines, Pager::default()))
    }

    pub fn asks_to_quit(&self) -> bool {
        matches!(self.kind, Kind::Confirm(_, Msg::Perform(Effect::Quit)))
    }

    /// Whether it asks for a yes that acts on minions.
    pub fn asks_to_act(&self) -> bool {
        matches!(self.kind, Kind::Confirm(..)) && !self.asks_to_quit()
    }

    pub fn is_picker(&self) -> bool {
        matches!(self.kind, Kind::Pick { .. })
    }

    pub fn field(&mut self) -> Option<&mut Field> {
        match &mut self.kind {
            Kind::Prompt(field, _)
            | Kind::Count { typed: field, .. }
            | Kind::Pick { query: field, .. } => Some(field),
            Kind::Confirm(..) | Kind::Page(..) => None,
        }
    }

    pub fn edited(&mut self) {
        if let Kind::Pick {
            query,
            choices,
            shown,
        } = &mut self.kind
        {
            let ranked = fuzzy::rank(
                query.text(),
                choices.iter().enumerate(),
                |(_, choice)| &choice.label,
                MOST_CHOICES,
            );
            shown.reset(ranked.into_iter().map(|(at, _)| at).collect());
        }
    }

    pub fn on_motion(&mut self, motion: Motion) {
        match &mut self.kind {
            Kind::Pick { shown, .. } => shown.on_motion(motion),
            Kind::Page(_, pager) => pager.on_motion(motion),
            Kind::Prompt(..) | Kind::Confirm(..) | Kind::Count { .. } => {}
        }
    }

    pub fn key(self, key: Key) -> Outcome {
        use KeyCode::{Char, Enter, Esc, F, Tab};
        match (self.kind, key.code) {
            (_, Esc)
            | (Kind::Confirm(..), Char('n' | 'N'))
            | (Kind::Page(..), Enter | Char('q' | '?') | F(1)) => Outcome::Closes,
            (Kind::Confirm(_, yes), Char('y' | 'Y')) => Outcome::Answers(yes),
            (Kind::Count { typed, count, yes }, Enter)
                if typed.text().trim().replace(',', "") == count.to_string() =>
            {
                Outcome::Answers(yes)
            }
            (Kind::Prompt(field, answer), Enter) => Outcome::Answers(answer(field.text().into())),
            (
                Kind::Pick {
                    mut choices, shown, ..
                },
                Enter | Tab,
            ) if !shown.is_empty() => {
                Outcome::Answers(choices.swap_remove(shown.rows()[shown.position()]).msg)
            }
            (kind, _) => Outcome::Stays(Self { kind, ..self }),
        }
    }

    /// Its keys, each with a word for the footer.
    pub fn hints(&self) -> &'static [(&'static str, &'static str)] {
        match self.kind {
            Kind::Prompt(..) => &[("enter", "accept"), ("esc", "cancel")],
            Kind::Confirm(..) => &[("y", "yes"), ("n", "no")],
            Kind::Count { .. } => &[("enter", "run, if the count is right"), ("esc", "cancel")],
            Kind::Pick { .. } => &[("enter", "choose"), ("↑↓", "move"), ("esc", "cancel")],
            Kind::Page(..) => &[("↑↓", "scroll"), ("esc", "close")],
        }
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let mut open = |width: u16, rows: usize| {
            let height = u16::try_from(rows + 2).unwrap_or(u16::MAX);
            let area = area.centered(Constraint::Length(width), Constraint::Length(height));
            widgets::popup(frame, area, &self.title, theme)
        };
        match &self.kind {
            Kind::Prompt(field, _) => {
                let inside = open(WIDTH, 1);
                field.draw(frame, widgets::padded(inside), "");
            }
            Kind::Confirm(text, _) => {
                let mut lines =
                    widgets::wrap(text, WIDTH.min(area.width).saturating_sub(4), theme.text);
                lines.extend([
                    Line::default(),
                    widgets::hints(self.hints().iter().copied(), theme),
                ]);
                let inside = open(WIDTH, lines.len());
                frame.render_widget(Paragraph::new(lines), widgets::padded(inside));
            }
            Kind::Count { typed, count, .. } => {
                let inside = open(WIDTH, 3);
                let [top, bottom] = Layout::vertical([Constraint::Length(1); 2])
                    .spacing(1)
                    .areas(inside);
                frame.render_widget(
                    Line::styled(
                        " This is a wide run, and it may change things.",
                        theme.warning,
                    ),
                    top,
                );
                let bottom = widgets::prompt(
                    frame,
                    bottom,
                    &format!("type {count} to confirm"),
                    theme.accent,
                );
                typed.draw(frame, bottom, "");
            }
            Kind::Pick {
                query,
                choices,
                shown,
            } => {
                let inside = open(WIDTH, choices.len().clamp(1, PICKER_ROWS) + 2);
                let [top, rest] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)])
                    .spacing(1)
                    .areas(inside);
                let top = widgets::prompt(frame, top, "", theme.accent);
                query.draw(frame, top, Span::styled("type to narrow", theme.muted));
                if shown.is_empty() {
                    frame.render_widget(Line::styled(" Nothing fits.", theme.muted), rest);
                }
                shown.draw(frame, rest, theme, |at, width| {
                    let Choice { label, detail, .. } = &choices[*at];
                    widgets::justified(Span::raw(label), Span::styled(detail, theme.muted), width)
                });
            }
            Kind::Page(lines, pager) => {
                let widest = lines.iter().map(Line::width).max().unwrap_or(0) + 5;
                let inside = open(
                    widest.clamp(WIDTH.into(), WIDEST_PAGE.into()) as u16,
                    lines.len(),
                );
                pager.draw(frame, widgets::padded(inside), theme, lines.len(), |at| {
                    lines[at].clone()
                });
            }
        }
    }
}

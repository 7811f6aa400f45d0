//! What surrounds every screen: header, banner, filter, notices and footer.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Paragraph;

use super::app::Toast;
use super::keymap::{BoundAction, GLOBAL};
use super::screens::TABS;
use super::{App, View, glyph, widgets};
use crate::engine::data::text;
use crate::engine::data::time::Moment;
use crate::engine::keys::KeyState;
use crate::engine::protocol::master::ConnectionStatus;
use crate::engine::state::MasterState;

const MOST_BANNER_ROWS: usize = 3;
const FILTER_HINTS: [(&str, &str); 2] = [("enter", "keep"), ("esc", "clear")];

impl App {
    pub fn draw(&mut self, frame: &mut Frame, state: &MasterState, now: Moment) {
        let typing = self.field().is_some();
        let view = self.config.view((state, now));
        let area = frame.area();
        frame.buffer_mut().set_style(area, view.theme.text);

        let banner = banner(&view, area.width);
        let has_filter = !self.stack.top().filter.text().is_empty();
        let roomy = u16::from(area.height >= 6);
        let [top, banner_area, body, filter_area, bottom] = Layout::vertical([
            Constraint::Length(roomy),
            Constraint::Length(roomy * banner.len() as u16),
            Constraint::Fill(1),
            Constraint::Length(u16::from(self.filtering || has_filter)),
            Constraint::Length(roomy),
        ])
        .areas(area);

        self.tabs = self.header(frame, top, &view);
        frame.buffer_mut().set_style(banner_area, view.theme.banner);
        frame.render_widget(Paragraph::new(banner), widgets::padded(banner_area));
        let has_keys = self.overlays.is_empty() && !self.filtering;
        self.screen().draw(frame, body, &View { has_keys, ..view });
        self.filter_bar(frame, filter_area, &view);
        if let Some(overlay) = self.overlays.last() {
            frame.buffer_mut().set_style(body, Modifier::DIM);
            overlay.draw(frame, body, view.theme);
        }
        if let Some(toast) = &self.toast {
            toast.draw(frame, body, &view);
        }
        self.footer(frame, widgets::padded(bottom), &view, typing);

        glyph::replace_controls(frame.buffer_mut());
        if view.settings.ascii {
            glyph::to_ascii(frame.buffer_mut());
        }
    }

    /// Returns where each tab is drawn. As room runs out the tabs lose their keys, then the header
    /// its details and the product's name, then the tabs close up, and then they go.
    fn header(&self, frame: &mut Frame, area: Rect, view: &View) -> Vec<(Rect, &'static str)> {
        let is_tab = |name: &&str| TABS.iter().any(|tab| tab.name == *name);
        let current = self.stack.names().find(is_tab);
        let tabs = |with_keys: bool, gap: &'static str| {
            TABS.map(|tab| {
                let style = if current == Some(tab.name) {
                    view.theme.key.underlined()
                } else {
                    Style::new()
                };
                let action = view.keymap.named(&format!("global.{}", tab.name));
                let key = match action.and_then(|action| action.keys.first()) {
                    Some(key) if with_keys => key.short() + " ",
                    _ => String::new(),
                };
                let spans = vec![
                    " ".into(),
                    Span::styled(key, view.theme.muted),
                    Span::styled(tab.title, style),
                    gap.into(),
                ];
                (tab.name, Line::from(spans))
            })
        };
        let width = |tabs: &[(&str, Line)]| tabs.iter().map(|(_, tab)| tab.width()).sum::<usize>();
        let shortened = [" ", ""].into_iter().filter_map(|gap| {
            let tabs = tabs(false, gap);
            let room = usize::from(area.width).saturating_sub(width(&tabs) + 1);
            Some((short_identity(view, room)?, tabs))
        });
        let fitting = [(true, 2), (false, 2), (false, 1), (false, 0)]
            .into_iter()
            .map(|(with_keys, details)| (identity(view, details), tabs(with_keys, " ")))
            .chain(shortened)
            .map(|(identity, tabs)| (identity, tabs.to_vec()))
            .find(|(identity, tabs)| identity.width() + width(tabs) < area.width.into());
        let (identity, tabs) = fitting.unwrap_or_else(|| (identity(view, 0), Vec::new()));
        frame.render_widget(identity, area);
        let mut x = area.right() - width(&tabs) as u16;
        let placed = tabs.into_iter().map(|(name, tab)| {
            let spot = Rect {
                x,
                width: tab.width() as u16,
                ..area
            };
            x = spot.right();
            frame.render_widget(tab, spot);
            (spot, name)
        });
        placed.collect()
    }

    fn filter_bar(&self, frame: &mut Frame, area: Rect, view: &View) {
        let theme = view.theme;
        let area = widgets::prompt(frame, area, "filter", theme.accent);
        let hint = Span::styled(self.screen().filter_hint().unwrap_or_default(), theme.muted);
        let field = &self.stack.top().filter;
        if self.filtering {
            field.draw(frame, area, hint);
        } else {
            frame.render_widget(Span::raw(text::line(field.text())), area);
        }
    }

    /// Only the keys that work now, cut to fit; the ways to all the others are always there.
    fn footer(&self, frame: &mut Frame, area: Rect, view: &View, typing: bool) {
        let modal = self.overlays.last().map(|overlay| overlay.hints());
        if let Some(hints) = modal.or(self.filtering.then_some(&FILTER_HINTS)) {
            return frame.render_widget(widgets::hints(hints.iter().copied(), view.theme), area);
        }
        let key = |entry: &BoundAction| {
            Some(
                entry
                    .keys
                    .iter()
                    .find(|key| !(typing && key.is_typing()))?
                    .short(),
            )
        };
        let unread = self.has_unread.then_some(("global.problems", "problems"));
        let always = unread
            .into_iter()
            .chain([("global.palette", "actions"), ("global.help", "help")]);
        let always = always.filter_map(|(path, word)| Some((key(view.keymap.named(path)?)?, word)));
        let right = widgets::hints(always, view.theme);

        let word = |entry: &BoundAction| match (entry.scope, entry.name, self.screen().name()) {
            ("target", "run", _) if self.screen().only_edits(entry.index) => {
                Some(if typing { "choose" } else { "open" })
            }
            (GLOBAL, "back", "target") => typing.then_some("list"),
            _ => entry.hint,
        };
        let offered = self
            .actions()
            .filter(|entry| entry.hint.is_some() && self.offers(entry, view));
        let mut shown: Vec<_> = offered
            .filter_map(|entry| Some((key(entry)?, word(entry)?)))
            .collect();
        let room = usize::from(area.width).saturating_sub(right.width() + 3);
        let line =
            |shown: &[(String, &'static str)]| widgets::hints(shown.iter().cloned(), view.theme);
        // The last hint is Esc. It is dropped after all the others except the first.
        while line(&shown).width() > room {
            shown.remove(shown.len().saturating_sub(2).max(1).min(shown.len() - 1));
        }
        frame.render_widget(line(&shown), area);
        frame.render_widget(right.right_aligned(), area);
    }
}

/// The master's name and connection state; `details` adds the release, then the user.
fn identity(view: &View, details: usize) -> Line<'static> {
    let (theme, master) = (view.theme, &view.state.master);
    let name = widgets::cut(&master.name, 24);
    let mut line = Line::from(vec![
        Span::styled(" saltscope ", theme.brand),
        Span::styled(format!(" {name}"), theme.title),
    ]);
    let release = master
        .release
        .map_or("release unknown".into(), |release| release.to_string());
    for detail in [release, widgets::cut(&master.user, 16)]
        .into_iter()
        .take(details)
    {
        line.push_span(Span::styled(format!("  {detail}"), theme.muted));
    }
    line.extend(alerts(view, false));
    line
}

/// `None` if too little of the master's name would fit.
fn short_identity(view: &View, room: usize) -> Option<Line<'static>> {
    const SHORTEST_NAME: usize = 5;
    let mut alerts = alerts(view, true);
    let width = |alerts: &[Span]| 1 + alerts.iter().map(Span::width).sum::<usize>();
    let wanted = text::width(&view.state.master.name).min(2 * SHORTEST_NAME);
    // The master's name matters more than the news that all is well.
    if room < wanted + width(&alerts) && *view.state.connection_status() == ConnectionStatus::Up {
        alerts[0].content = format!(" {}", glyph::UP).into();
    }
    let room = room.checked_sub(width(&alerts))?;
    let name = Span::styled(
        format!(" {}", widgets::cut(&view.state.master.name, room)),
        view.theme.title,
    );
    (room >= SHORTEST_NAME).then(|| [name].into_iter().chain(alerts).collect())
}

/// The connection, read-only mode, and the keys that wait for a decision.
fn alerts(view: &View, is_short: bool) -> Vec<Span<'static>> {
    let (theme, state) = (view.theme, view.state);
    let (mark, word, style) = match state.connection_status() {
        ConnectionStatus::Up => (glyph::UP, "connected", theme.ok),
        ConnectionStatus::Connecting => (glyph::PENDING, "connecting", theme.muted),
        ConnectionStatus::Stalled => (glyph::WARNING, "not answering", theme.warning),
        ConnectionStatus::Down(_) => (glyph::UNREACHABLE, "no contact", theme.failed),
    };
    let mut spans = vec![Span::styled(format!("  {mark} {word}"), style)];
    if state.master.read_only {
        spans.push(Span::styled("  read-only", theme.warning));
    }
    let waiting = [KeyState::Pending, KeyState::Denied].map(|it| (state.keys.of(it).len(), it));
    let total = waiting.iter().map(|(count, _)| count).sum();
    let each = waiting
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, state)| format!("{} {state}", text::number(*count)));
    if total > 0 {
        let words = if is_short {
            text::counted(total, "key")
        } else {
            Vec::from_iter(each).join(", ")
        };
        spans.push(Span::styled(
            format!("  {} {words}", glyph::WARNING),
            theme.warning,
        ));
    }
    spans
}

fn banner(view: &View, width: u16) -> Vec<Line<'static>> {
    let text = match view.state.connection_status() {
        ConnectionStatus::Down(why) => format!("No contact with the master (previews still work): {why}"),
        ConnectionStatus::Stalled => {
            "The master's bus is up, but it answers no request yet. Minions are not marked unreachable meanwhile."
                .into()
        }
        ConnectionStatus::Connecting | ConnectionStatus::Up => return Vec::new(),
    };
    let mut lines = widgets::wrap(&text, width.saturating_sub(2), Style::new());
    lines.truncate(MOST_BANNER_ROWS);
    lines
}

impl Toast {
    /// Drawn over the bottom of the screen, so that nothing moves when it appears.
    fn draw(&self, frame: &mut Frame, body: Rect, view: &View) {
        let (mark, text, style) = match self {
            Self::Notice { text, .. } => (glyph::OK, text, view.theme.accent),
            Self::Warning(text) => (glyph::WARNING, text, view.theme.warning),
        };
        let lines = widgets::bullet(mark, text, body.width.saturating_sub(2), style);
        let height = lines.len().min(body.height.into()) as u16;
        let area = Rect {
            y: body.bottom() - height,
            height,
            ..body
        };
        widgets::clear(frame, area, view.theme);
        frame.render_widget(Paragraph::new(lines), widgets::padded(area));
    }
}

//! Help and the palette: the table of actions, to read and to search.

use ratatui::text::{Line, Span};

use super::global::{self, Action};
use super::keymap::{BoundAction, GLOBAL, Risk};
use super::overlay::Overlay;
use super::{App, Choice, Msg, Theme, View, glyph, widgets};

const EDITING: [(&str, &str); 5] = [
    ("ctrl-a ctrl-e", "go to the start, the end"),
    ("alt-b alt-f", "go back, forward a word"),
    ("ctrl-w alt-d", "delete the word before, after"),
    ("ctrl-u ctrl-k", "clear the field, the rest of it"),
    ("ctrl-y", "put back what was deleted"),
];

pub fn keys(app: &App, view: &View) -> Overlay {
    let row = |keys: &str, help: &'static str| {
        let keys = Span::styled(format!("  {keys:<16}"), view.theme.key);
        widgets::hanging(keys, help, widgets::PAGE_WIDTH, Default::default())
    };
    let section = |scope| {
        let allowed =
            |entry: &&BoundAction| entry.risk == Risk::Reads || !view.state.master.read_only;
        view.keymap.of(scope).filter(allowed).flat_map(|entry| {
            if entry.keys.is_empty() {
                row("(palette)", entry.help)
            } else {
                row(&entry.listed_keys(), entry.help)
            }
        })
    };
    let heading = |text| Line::styled(text, view.theme.title);
    let mut lines = vec![heading("On this screen")];
    lines.extend(section(app.screen().name()));
    lines.extend([Line::default(), heading("Everywhere")]);
    lines.extend(section(GLOBAL));
    lines.extend([
        Line::default(),
        heading("In a text field, where letters are text"),
    ]);
    lines.extend(EDITING.into_iter().flat_map(|(keys, help)| row(keys, help)));
    Overlay::page("Keys", lines)
}

pub fn problems(problems: &[String], theme: &Theme) -> Overlay {
    let lines = problems
        .iter()
        .flat_map(|text| widgets::bullet(glyph::WARNING, text, widgets::PAGE_WIDTH, theme.warning));
    Overlay::page("Problems, newest first", lines.collect())
}

pub fn palette(app: &App, view: &View) -> Overlay {
    let worth_listing = |entry: &&BoundAction| {
        entry.scope != GLOBAL
            || !matches!(
                global::BINDINGS[entry.index].action,
                Action::Step(_) | Action::Palette
            )
    };
    let entries = app
        .actions()
        .filter(worth_listing)
        .filter(|entry| app.offers(entry, view));
    let choice = |entry: &BoundAction| {
        Choice::new(
            entry.help,
            entry.listed_keys(),
            Msg::Act(entry.scope, entry.index),
        )
    };
    Overlay::pick("Actions", entries.map(choice).collect())
}

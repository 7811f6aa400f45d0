//! The grains of the current match by value, from which a key narrows the target.

mod view;

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::target;
use crate::engine::data::fuzzy;
use crate::engine::target::Preview;
use crate::engine::target::browse::{self, ValueCount};
use crate::ui::widgets::{List, Motion};
use crate::ui::{Binding, Cx, Screen, View};

const FIRST_SHOWN: &str = "os";

#[derive(Default)]
pub struct BrowseScreen {
    preview: Arc<Preview>,
    /// The map whose keys are listed on the left.
    path: Vec<String>,
    names: Column,
    values: Column,
    on_values: bool,
    filter: String,
    counting: bool,
}

#[derive(Default)]
struct Column {
    /// What `all` was counted for.
    basis: Option<Count>,
    all: Vec<ValueCount>,
    list: List<ValueCount>,
}

/// What to count: whatever the matching minions have under a path.
#[derive(Clone)]
pub struct Count {
    preview: Arc<Preview>,
    path: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Action {
    Open,
    Only,
    Except,
    Column,
}

pub enum Msg {
    Open,
    Previewed(Arc<Preview>),
    Counted(Count, Vec<ValueCount>),
}

pub enum Effect {
    Count(Count),
}

impl Screen for BrowseScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "browse";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("open", &["enter"], Action::Open, "open this grain, or take this value to the target").hint("open"),
        Binding::new("only", &["+"], Action::Only, "keep only the minions with this value").hint("only"),
        Binding::new("except", &["-"], Action::Except, "leave out the minions with this value").hint("exclude"),
        Binding::new("column", &["c"], Action::Column, "show or hide this grain as a column of the list").hint("column"),
    ];

    fn act(&mut self, action: Action, cx: &mut Cx) {
        match action {
            Action::Open if self.value().is_none() => self.step(Motion::Right, cx),
            Action::Open | Action::Only | Action::Except => self.narrow(action, cx),
            Action::Column => cx.send(target::Msg::Column(self.selected_path().join(":"))),
        }
    }

    fn can(&self, action: Action, _: &View) -> bool {
        match action {
            Action::Open | Action::Column => !self.names.list.is_empty(),
            Action::Only | Action::Except => self.value().is_some(),
        }
    }

    fn update(&mut self, msg: Msg, cx: &mut Cx) {
        match msg {
            Msg::Open => self.focus(false, cx),
            Msg::Previewed(preview) => self.preview = preview,
            Msg::Counted(count, entries) => self.take(count, entries),
        }
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        self.render(frame, area, view);
    }

    fn step(&mut self, motion: Motion, cx: &mut Cx) {
        match (self.on_values, motion) {
            (false, Motion::Right) => self.focus(true, cx),
            (true, Motion::Right) => self.descend(cx),
            (_, Motion::Left) => _ = self.back(cx),
            (false, _) => self.names.list.step(motion),
            (true, _) => self.values.list.step(motion),
        }
    }

    fn back(&mut self, cx: &mut Cx) -> bool {
        let stays = self.on_values || self.path.pop().is_some();
        self.focus(false, cx);
        stays
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("a grain, or a value")
    }

    fn filter(&mut self, text: &str, _: &mut Cx) {
        self.filter = text.into();
        self.relist();
        if !text.is_empty() {
            let column = if self.on_values {
                &mut self.values
            } else {
                &mut self.names
            };
            column.list.select(0);
        }
    }

    fn observe(&mut self, cx: &mut Cx) {
        let wanted = [
            (&self.names, self.path.clone()),
            (&self.values, self.selected_path()),
        ];
        let stale = wanted
            .into_iter()
            .find(|(column, path)| !column.is_of(&self.preview, path));
        if let Some((_, path)) =
            stale.filter(|_| !self.counting && !self.preview.matching.is_empty())
        {
            self.counting = true;
            cx.effect(Effect::Count(Count {
                preview: self.preview.clone(),
                path,
            }));
        }
    }
}

impl BrowseScreen {
    fn take(&mut self, count: Count, mut entries: Vec<ValueCount>) {
        self.counting = false;
        let is_names = count.path == self.path && !self.names.is_of(&count.preview, &count.path);
        let column = if is_names {
            &mut self.names
        } else {
            &mut self.values
        };
        let is_new = column
            .basis
            .as_ref()
            .is_none_or(|basis| basis.path != count.path);
        if is_names {
            entries.retain(|entry| entry.is_key);
            entries.sort_by_cached_key(|entry| entry.text.to_lowercase());
        }
        if is_new {
            let first = entries
                .iter()
                .find(|entry| is_names && entry.text == FIRST_SHOWN);
            column.list.reset(first.cloned().into_iter().collect());
        }
        (column.basis, column.all) = (Some(count), entries);
        self.relist();
    }

    fn relist(&mut self) {
        let (names, values) = if self.on_values {
            ("", &*self.filter)
        } else {
            (&*self.filter, "")
        };
        self.names.relist(names);
        self.values.relist(values);
    }

    fn focus(&mut self, on_values: bool, cx: &mut Cx) {
        self.on_values = on_values;
        cx.clear_filter();
    }

    fn descend(&mut self, cx: &mut Cx) {
        if self.has_values()
            && self
                .values
                .list
                .selected()
                .is_some_and(|entry| entry.is_key)
        {
            self.path = self.selected_path();
            self.names = std::mem::take(&mut self.values);
            self.names.all.retain(|entry| entry.is_key);
            self.relist();
            cx.clear_filter();
        }
    }

    fn narrow(&mut self, action: Action, cx: &mut Cx) {
        let (Some(value), path) = (self.value(), self.selected_path()) else {
            return;
        };
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        let narrowed = match action {
            Action::Except => self.preview.except(&path, &value.text),
            _ => self.preview.only(&path, &value.text),
        };
        match (narrowed, action) {
            (Some(target), Action::Open) => cx.set_target(target),
            (Some(target), _) => cx.send(target::Msg::Set(target)),
            (None, _) => cx.warn("No target can spell this grain's name."),
        }
    }

    fn selected_path(&self) -> Vec<String> {
        let name = self.names.list.selected().map(|entry| entry.text.clone());
        self.path.iter().cloned().chain(name).collect()
    }

    /// Whether the values on the right are those of the grain selected on the left.
    fn has_values(&self) -> bool {
        let counted = self.values.basis.as_ref().map(|basis| &basis.path);
        !self.names.list.is_empty() && counted == Some(&self.selected_path())
    }

    fn value(&self) -> Option<&ValueCount> {
        self.values
            .list
            .selected()
            .filter(|entry| self.on_values && self.has_values() && !entry.is_key)
    }
}

impl Column {
    fn is_of(&self, preview: &Arc<Preview>, path: &[String]) -> bool {
        self.basis
            .as_ref()
            .is_some_and(|basis| Arc::ptr_eq(&basis.preview, preview) && basis.path == path)
    }

    /// The cursor is held by text, since the counts change with the match.
    fn relist(&mut self, filter: &str) {
        let rows = fuzzy::rank(filter, &self.all, |entry| &entry.text, usize::MAX);
        let held = self
            .list
            .selected()
            .and_then(|held| rows.iter().position(|entry| entry.text == held.text));
        self.list.reset(rows.into_iter().cloned().collect());
        self.list.select(held.unwrap_or(0));
    }
}

impl Count {
    /// Reads every matching minion, so it belongs on another thread.
    pub fn answer(self) -> Msg {
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        let entries = browse::entries(self.preview.fleet(), &self.preview.matching, &path);
        Msg::Counted(self, entries)
    }
}

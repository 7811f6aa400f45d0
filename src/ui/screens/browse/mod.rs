//! The grains of the current match by value, from which a key narrows the target.

mod view;

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::target::TargetScreen;
use crate::engine::data::fuzzy;
use crate::engine::target::Preview;
use crate::engine::target::browse::{self, ValueCount};
use crate::ui::widgets::{List, Motion};
use crate::ui::{Binding, Cx, Screen, View};

const FIRST_SHOWN: &str = "os";

#[derive(Default)]
pub struct BrowseScreen {
    /// The Target screen's newest valid preview.
    pub(super) preview: Arc<Preview>,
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
struct Count {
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

impl Screen for BrowseScreen {
    type Action = Action;

    const NAME: &str = "browse";
    #[rustfmt::skip]
    const BINDINGS: &[Binding<Action>] = &[
        Binding::new("open", &["enter"], Action::Open, "open this grain, or take this value to the target").hint("open"),
        Binding::new("only", &["+"], Action::Only, "keep only the minions with this value").hint("only"),
        Binding::new("except", &["-"], Action::Except, "leave out the minions with this value").hint("exclude"),
        Binding::new("column", &["c"], Action::Column, "show or hide this grain as a column of the list").hint("column"),
    ];

    fn act(&mut self, action: Action, cx: &mut Cx<Self>) {
        match action {
            Action::Open if self.value().is_none() => self.on_motion(Motion::Right, cx),
            Action::Open | Action::Only | Action::Except => self.narrow(action, cx),
            Action::Column => {
                let path = self.selected_path().join(":");
                cx.tell(|target: &mut TargetScreen, cx| target.toggle_column(path, cx));
            }
        }
    }

    fn can(&self, action: Action, _: &View) -> bool {
        match action {
            Action::Open | Action::Column => !self.names.list.is_empty(),
            Action::Only | Action::Except => self.value().is_some(),
        }
    }

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        self.render(frame, area, view);
    }

    fn on_motion(&mut self, motion: Motion, cx: &mut Cx<Self>) {
        match (self.on_values, motion) {
            (false, Motion::Right) => self.focus(true, cx),
            (true, Motion::Right) => self.descend(cx),
            (_, Motion::Left) => _ = self.back(cx),
            (false, _) => self.names.list.on_motion(motion),
            (true, _) => self.values.list.on_motion(motion),
        }
    }

    fn back(&mut self, cx: &mut Cx<Self>) -> bool {
        let stays = self.on_values || self.path.pop().is_some();
        self.focus(false, cx);
        stays
    }

    fn filter_hint(&self) -> Option<&'static str> {
        Some("a grain, or a value")
    }

    fn filter(&mut self, text: &str, _: &mut Cx<Self>) {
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

    fn observe(&mut self, cx: &mut Cx<Self>) {
        let wanted = [
            (&self.names, self.path.clone()),
            (&self.values, self.selected_path()),
        ];
        let stale = wanted
            .into_iter()
            .find(|(column, path)| !column.is_of(&self.preview, path));
        if let Some((_, path)) = stale
            && !self.counting
            && !self.preview.matching.is_empty()
        {
            self.counting = true;
            let count = Count {
                preview: self.preview.clone(),
                path,
            };
            cx.compute(
                |_| (count.values(), count),
                |screen, (values, count), _| screen.take(count, values),
            );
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

    pub(super) fn focus(&mut self, on_values: bool, cx: &mut Cx<Self>) {
        self.on_values = on_values;
        cx.clear_filter();
    }

    fn descend(&mut self, cx: &mut Cx<Self>) {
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

    fn narrow(&mut self, action: Action, cx: &mut Cx<Self>) {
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
            (Some(target), _) => cx.tell(|screen: &mut TargetScreen, cx| screen.set(target, cx)),
            (None, _) => cx.warn("This grain's name cannot be written in a target."),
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
    fn values(&self) -> Vec<ValueCount> {
        let path: Vec<_> = self.path.iter().map(String::as_str).collect();
        browse::entries(self.preview.fleet(), &self.preview.matching, &path)
    }
}

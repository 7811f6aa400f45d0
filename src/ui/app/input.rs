//! Where a key, a paste or a click goes.

use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;

use super::{App, Present, Toast};
use crate::ui::View;
use crate::ui::global::{self, Action};
use crate::ui::guard::{Decision, Impact, PromptId};
use crate::ui::key::Key;
use crate::ui::keymap::{BoundAction, GLOBAL, Risk};
use crate::ui::overlay::Outcome;
use crate::ui::screen;
use crate::ui::stack::ScreenId;
use crate::ui::widgets::{Field, Motion};

impl App {
    pub(super) fn input(&mut self, event: Event, present: Present) {
        match event {
            Event::Key(event) if event.kind != KeyEventKind::Release => {
                self.toast = None;
                self.guarded_key(event.into(), present);
            }
            Event::Paste(text) => self.edit(present, |field| field.paste(&text)),
            Event::Mouse(event) => self.mouse(event, present),
            _ => {}
        }
    }

    fn guarded_key(&mut self, key: Key, present: Present) {
        if let Some(deferred) = self.guard.due(Some(key), present.1) {
            self.key(deferred, present);
            self.guard.set_prompt(self.prompt(present));
        }
        let impact = self.impact(key, present);
        match self.guard.decide(key, impact, present.1) {
            Decision::Take => self.key(key, present),
            Decision::Refuse if impact == Impact::StartsJob => {
                let text = format!(
                    "Nothing was sent: {key} was held, or came too soon. Pause, then press it again."
                );
                self.toast = Some(Toast::Warning(text));
            }
            Decision::Refuse | Decision::Defer => {}
        }
    }

    fn starts_job(&self, entry: &BoundAction, view: &View) -> bool {
        entry.scope != GLOBAL && self.screen().starts_job(entry.index) && self.offers(entry, view)
    }

    pub(super) fn prompt(&self, present: Present) -> Option<PromptId> {
        let view = self.config.view(present);
        let asked = self.overlays.iter().filter(|it| it.asks_to_act()).count();
        let is_asking = asked > 0 || self.actions().any(|entry| self.starts_job(entry, &view));
        is_asking.then_some((self.stack.top_id(), asked))
    }

    fn impact(&mut self, key: Key, present: Present) -> Impact {
        if key.is_typing() && self.field().is_some() {
            return Impact::Nothing;
        }
        let bound = self.actions().find(|entry| entry.keys.contains(&key));
        match (self.overlays.last(), key.code, bound) {
            (Some(overlay), KeyCode::Char('y' | 'Y'), _) if overlay.asks_to_act() => {
                Impact::StartsJob
            }
            // The palette offers the screen's own actions.
            (Some(overlay), KeyCode::Enter | KeyCode::Tab, _) if overlay.is_picker() => self
                .prompt(present)
                .map_or(Impact::Nothing, |_| Impact::StartsJob),
            (Some(_), ..) | (.., None) => Impact::Nothing,
            _ if self.filtering => Impact::Nothing,
            (.., Some(entry)) if self.starts_job(entry, &self.config.view(present)) => {
                Impact::StartsJob
            }
            // On the other screens Enter only opens the next one, so it may repeat.
            (_, code, Some(entry)) if entry.risk == Risk::Publishes && code != KeyCode::Enter => {
                Impact::Publishes
            }
            _ => Impact::Nothing,
        }
    }

    pub(super) fn key(&mut self, key: Key, present: Present) {
        let bound = self.actions().find(|entry| entry.keys.contains(&key));
        let bound = bound.map(|entry| (entry.scope, entry.index));
        let global = bound.filter(|(scope, _)| *scope == GLOBAL);
        let global = global.map(|(_, index)| global::BINDINGS[index].action);
        let typing = self.field().is_some();
        let modal = self.filtering || !self.overlays.is_empty();
        match (bound, global) {
            _ if typing && key.is_typing() => self.edit(present, |field| field.key(key)),
            (_, Some(Action::Step(motion))) => self.on_motion(motion, present),
            (_, Some(action @ (Action::Quit | Action::Suspend | Action::Repaint)))
                if !key.is_plain() =>
            {
                self.act_globally(action, present);
            }
            (_, Some(Action::Back)) if modal => {
                self.modal_key(KeyEvent::from(KeyCode::Esc).into(), present)
            }
            _ if modal && key.is_plain() => self.modal_key(key, present),
            (Some((scope, index)), _) if !modal => self.act(scope, index, present),
            _ if !modal && matches!(key.code, KeyCode::Char(_)) && key.is_plain() => {
                self.explain_unbound(key, present)
            }
            _ => self.edit(present, |field| field.key(key)),
        }
    }

    /// Whoever presses a letter that does nothing may think that a field has the keys.
    fn explain_unbound(&mut self, key: Key, present: Present) {
        let view = self.config.view(present);
        let way = self
            .actions()
            .find(|it| it.name == "edit" && self.offers(it, &view));
        let advice = match way.and_then(|it| Some((it.keys.first()?, it.help))) {
            Some((key, help)) => format!("Press {key} to {help}."),
            None => format!("{} lists the keys.", view.key("global.help")),
        };
        self.toast = Some(Toast::Warning(format!(
            "`{key}` does nothing here. {advice}"
        )));
    }

    fn modal_key(&mut self, key: Key, present: Present) {
        match self.overlays.pop().map(|overlay| overlay.key(key)) {
            Some(Outcome::Stays(overlay)) => self.overlays.push(overlay),
            Some(Outcome::Answers(msg)) => self.handle(msg, present),
            Some(Outcome::Closes) => {}
            None if key.code == KeyCode::Esc => _ = self.clear_filter(self.stack.top_id(), present),
            None => self.filtering = key.code != KeyCode::Enter,
        }
    }

    pub(in crate::ui) fn field(&mut self) -> Option<&mut Field> {
        let open = self.stack.get_mut(self.stack.top_id())?;
        match self.overlays.last_mut() {
            Some(overlay) => overlay.field(),
            None if self.filtering => Some(&mut open.filter),
            None => open.screen.field(),
        }
    }

    /// Applies `change`, which says whether it changed the text, to the field that has the keys.
    fn edit(&mut self, present: Present, change: impl FnOnce(&mut Field) -> bool) {
        let Some(text) = self
            .field()
            .and_then(|field| change(field).then(|| field.text().to_owned()))
        else {
            return;
        };
        match self.overlays.last_mut() {
            Some(overlay) => overlay.edited(),
            None if self.filtering => _ = self.tell_top(screen::Event::Filter(&text), present),
            None => _ = self.tell_top(screen::Event::Edited, present),
        }
    }

    /// Returns whether there was any text.
    pub(super) fn clear_filter(&mut self, id: ScreenId, present: Present) -> bool {
        self.filtering &= id != self.stack.top_id();
        let old = self
            .stack
            .get_mut(id)
            .map(|open| std::mem::take(&mut open.filter));
        let had_text = old.is_some_and(|field| !field.text().is_empty());
        if had_text {
            self.tell(id, screen::Event::Filter(""), present);
        }
        had_text
    }

    pub(super) fn on_motion(&mut self, motion: Motion, present: Present) {
        match self.overlays.last_mut() {
            Some(overlay) => overlay.on_motion(motion),
            None => _ = self.tell_top(screen::Event::Step(motion), present),
        }
    }

    fn mouse(&mut self, event: MouseEvent, present: Present) {
        let at = Position::new(event.column, event.row);
        let tab = self
            .tabs
            .iter()
            .find(|(area, _)| area.contains(at) && self.overlays.is_empty());
        match (event.kind, tab) {
            (MouseEventKind::Down(MouseButton::Left), Some((_, name))) => {
                self.show(self.stack.behind_tab(name))
            }
            (MouseEventKind::Down(MouseButton::Left), None) => {
                self.on_motion(Motion::Click(at), present)
            }
            (MouseEventKind::ScrollUp, _) => self.on_motion(Motion::Up, present),
            (MouseEventKind::ScrollDown, _) => self.on_motion(Motion::Down, present),
            _ => {}
        }
    }
}

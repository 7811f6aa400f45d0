//! The console's state: which screen is shown, and what lies over it.

mod input;

use std::collections::HashMap;
use std::time::Duration;

use ratatui::layout::Rect;

use super::global::{self, Action};
use super::guard::Guard;
use super::keymap::{BoundAction, GLOBAL, Keymap, Risk};
use super::overlay::Overlay;
use super::screen::{AnyScreen, Request};
use super::screens::{Place, Screens};
use super::widgets::Field;
use super::{Cx, Effect, Msg, Theme, View, help};
use crate::config::console::Settings;
use crate::engine::data::time::Moment;
use crate::engine::state::MasterState;

const NOTICE_LASTS: Duration = Duration::from_secs(4);
const MOST_PROBLEMS: usize = 200;
const TICK: Duration = Duration::from_secs(1);

pub struct App {
    pub(super) look: Look,
    pub(super) screens: Screens,
    pub(super) place: Place,
    /// The screens that Esc goes back through.
    pub(super) trail: Vec<Place>,
    pub(super) overlays: Vec<Overlay>,
    pub(super) filters: HashMap<Place, Field>,
    pub(super) filtering: bool,
    pub(super) toast: Option<Toast>,
    /// Where the header's tabs were last drawn, for the mouse.
    pub(super) tabs: Vec<(Rect, Place)>,
    /// Newest first.
    pub(super) problems: Vec<String>,
    pub(super) has_unread: bool,
    guard: Guard,
    effects: Vec<Effect>,
}

pub(super) struct Look {
    theme: Theme,
    settings: Settings,
    keymap: Keymap,
}

pub(super) enum Toast {
    Notice { text: String, until: Moment },
    Warning(String),
}

/// The world at one moment.
type Present<'a> = (&'a MasterState, Moment);

impl Look {
    pub fn view<'a>(&'a self, (state, now): Present<'a>) -> View<'a> {
        let Self {
            theme,
            settings,
            keymap,
        } = self;
        View {
            state,
            theme,
            settings,
            keymap,
            now,
            has_keys: true,
        }
    }
}

impl App {
    pub fn new(settings: Settings, theme: Theme, keymap: Keymap) -> Self {
        Self {
            look: Look {
                theme,
                settings,
                keymap,
            },
            screens: Screens::default(),
            place: Place::Target,
            trail: Vec::new(),
            overlays: Vec::new(),
            filters: HashMap::new(),
            filtering: false,
            toast: None,
            tabs: Vec::new(),
            problems: Vec::new(),
            has_unread: false,
            guard: Guard::default(),
            effects: Vec::new(),
        }
    }

    /// Every action, with its default keys.
    pub fn keymap() -> Keymap {
        let screens = Screens::default();
        let mut entries = BoundAction::all_of(GLOBAL, global::BINDINGS);
        entries.extend(
            Place::ALL
                .iter()
                .flat_map(|place| screens.get(*place).entries()),
        );
        Keymap::new(entries)
    }

    pub fn settings(&self) -> &Settings {
        &self.look.settings
    }

    pub fn update(&mut self, msg: Msg, state: &MasterState, now: Moment) -> Vec<Effect> {
        self.handle(msg, (state, now));
        self.guard.follow(self.question((state, now)));
        std::mem::take(&mut self.effects)
    }

    /// Lets the screen catch up with the world. Call it before [`App::draw`].
    pub fn observe(&mut self, state: &MasterState, now: Moment) -> Vec<Effect> {
        self.toast
            .take_if(|toast| matches!(toast, Toast::Notice { until, .. } if *until <= now));
        if let Some(key) = self.guard.due(None, now) {
            self.key(key, (state, now));
        }
        self.with_screen((state, now), |screen, cx| screen.observe(cx));
        self.guard.follow(self.question((state, now)));
        self.guard.note_drawn(now);
        std::mem::take(&mut self.effects)
    }

    /// How soon the passing of time alone changes the screen.
    pub fn stale_in(&self, state: &MasterState, now: Moment) -> Option<Duration> {
        let tick = self
            .screen()
            .ticks(&self.look.view((state, now)))
            .then_some(TICK);
        let notice_ends = match self.toast {
            Some(Toast::Notice { until, .. }) => Some(until.since(now)),
            _ => None,
        };
        self.guard.due_in(now).or(tick).or(notice_ends)
    }

    pub(super) fn screen(&self) -> &dyn AnyScreen {
        self.screens.get(self.place)
    }

    /// Whether the action would do something now.
    pub(super) fn offers(&self, entry: &BoundAction, view: &View) -> bool {
        if entry.scope != GLOBAL {
            return !self.withholds(entry, view.state) && self.screen().can(entry.index, view);
        }
        match global::BINDINGS[entry.index].action {
            Action::Filter => self.screen().filter_hint().is_some(),
            Action::Show(place) => place != self.place,
            Action::Problems => !self.problems.is_empty(),
            _ => true,
        }
    }

    fn withholds(&self, entry: &BoundAction, state: &MasterState) -> bool {
        state.master.read_only
            && entry.risk == Risk::Publishes
            && !self.screen().only_edits(entry.index)
    }

    /// The actions of this screen, then those of all screens.
    pub(super) fn actions(&self) -> impl Iterator<Item = &BoundAction> {
        let keymap = &self.look.keymap;
        keymap.of(self.screen().name()).chain(keymap.of(GLOBAL))
    }

    fn handle(&mut self, msg: Msg, present: Present) {
        match msg {
            Msg::Input(event) => self.input(event, present),
            Msg::Screen(msg) => self.with_screens(present, |screens, cx| screens.deliver(msg, cx)),
            Msg::Open(msg) => {
                self.go(msg.place());
                self.handle(Msg::Screen(msg), present);
            }
            Msg::Notice(text) => {
                self.toast = Some(Toast::Notice {
                    text,
                    until: present.1 + NOTICE_LASTS,
                })
            }
            Msg::Warn(text) => self.toast = Some(Toast::Warning(text)),
            Msg::Problem(text) => {
                self.problems.retain(|earlier| *earlier != text);
                self.problems.insert(0, text.clone());
                self.problems.truncate(MOST_PROBLEMS);
                self.has_unread = true;
                self.toast = Some(Toast::Warning(text));
            }
            Msg::Act(scope, index) => self.act(scope, index, present),
            Msg::Perform(effect) => self.effects.push(effect),
            Msg::NotSaved { path, bytes, why } => {
                self.overlays.push(Overlay::save(&path, bytes));
                self.toast = Some(Toast::Warning(why));
            }
        }
    }

    fn with_screen<T>(
        &mut self,
        present: Present,
        work: impl FnOnce(&mut dyn AnyScreen, &mut Cx) -> T,
    ) -> T {
        let place = self.place;
        self.with_screens(present, |screens, cx| work(screens.get_mut(place), cx))
    }

    fn with_screens<T>(
        &mut self,
        present: Present,
        work: impl FnOnce(&mut Screens, &mut Cx) -> T,
    ) -> T {
        let mut cx = Cx::new(self.look.view(present));
        let result = work(&mut self.screens, &mut cx);
        for request in cx.requests {
            match request {
                Request::Effect(effect) => self.effects.push(effect),
                Request::Send(msg) => self.handle(msg, present),
                Request::Overlay(overlay) => self.overlays.push(overlay),
                Request::Glance(msg) => {
                    let trail = [&self.trail[..], &[self.place]].concat();
                    self.handle(msg, present);
                    self.trail = trail;
                }
                Request::ClearFilter => drop(self.clear_filter(present)),
            }
        }
        result
    }

    fn go(&mut self, place: Place) {
        if place == self.place {
            return;
        }
        self.trail.push(self.place);
        if let Some(at) = self.trail.iter().position(|earlier| *earlier == place) {
            self.trail.truncate(at);
        }
        // Going back from a job must not land on its review, one key from running it again.
        if place.is_tab() {
            self.trail
                .retain(|earlier| !matches!(earlier, Place::Call | Place::Review));
        }
        self.show(place);
    }

    fn leave(&mut self) {
        let place = self.trail.pop().unwrap_or(Place::Target);
        self.show(place);
    }

    fn show(&mut self, place: Place) {
        self.screens.get_mut(self.place).left();
        (self.place, self.filtering) = (place, false);
    }

    fn act(&mut self, scope: &'static str, index: usize, present: Present) {
        let Some(entry) = self
            .actions()
            .find(|entry| (entry.scope, entry.index) == (scope, index))
        else {
            return;
        };
        if self.withholds(entry, present.0) {
            let text = format!(
                "Read-only mode publishes nothing, so it cannot {}.",
                entry.help
            );
            self.toast = Some(Toast::Warning(text));
        } else if self.offers(entry, &self.look.view(present)) {
            match scope {
                GLOBAL => self.act_globally(global::BINDINGS[index].action, present),
                _ => self.with_screen(present, |screen, cx| screen.act(index, cx)),
            }
        }
    }

    fn act_globally(&mut self, action: Action, present: Present) {
        match action {
            Action::Step(motion) => self.step(motion, present),
            Action::Filter => self.filtering = true,
            Action::Back => {
                if !self.clear_filter(present)
                    && !self.with_screen(present, |screen, cx| screen.back(cx))
                {
                    self.leave();
                }
            }
            Action::Show(place) => self.go(place),
            Action::Help => self
                .overlays
                .push(help::keys(self, &self.look.view(present))),
            Action::Palette => self
                .overlays
                .push(help::palette(self, &self.look.view(present))),
            Action::Problems => {
                self.has_unread = false;
                self.overlays
                    .push(help::problems(&self.problems, &self.look.theme));
            }
            Action::Repaint => self.effects.push(Effect::Repaint),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Quit => self.quit(),
        }
    }

    /// Asks first if something is under way. A second Ctrl-C is an answer too.
    fn quit(&mut self) {
        let asked = self.overlays.last().is_some_and(Overlay::asks_to_quit);
        let at_stake = Place::ALL
            .iter()
            .find_map(|place| self.screens.get(*place).before_quit());
        match at_stake {
            Some(text) if !asked => {
                self.overlays
                    .push(Overlay::confirm("Quit?", &text, Msg::Perform(Effect::Quit)))
            }
            _ => self.effects.push(Effect::Quit),
        }
    }
}

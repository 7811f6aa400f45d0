//! The console's state: the stack of screens, and the overlays and toasts over it.

mod input;

use std::time::Duration;

use ratatui::layout::Rect;

use super::context::{Callback, Request};
use super::global::{self, Action};
use super::guard::Guard;
use super::keymap::{BoundAction, GLOBAL, Keymap, Risk};
use super::overlay::Overlay;
use super::screen::{AnyScreen, Event};
use super::screens::target::TargetScreen;
use super::screens::{self, TABS, rollout};
use super::stack::{ScreenId, Stack};
use super::{Cx, Effect, Msg, Theme, View, help};
use crate::config::console::Settings;
use crate::engine::data::time::Moment;
use crate::engine::state::MasterState;
use crate::engine::target::Target;

const NOTICE_LASTS: Duration = Duration::from_secs(4);
const MAX_PROBLEMS: usize = 200;
const TICK: Duration = Duration::from_secs(1);
/// Most screens say how long ago something was.
const AGES_TICK: Duration = Duration::from_secs(60);

pub struct App {
    pub(super) config: Config,
    pub(super) stack: Stack,
    pub(super) overlays: Vec<Overlay>,
    /// Whether the filter field of the top screen gets the keys.
    pub(super) filtering: bool,
    pub(super) toast: Option<Toast>,
    /// Where the header's tabs were last drawn, for the mouse.
    pub(super) tabs: Vec<(Rect, &'static str)>,
    /// Newest first.
    pub(super) problems: Vec<String>,
    pub(super) has_unread: bool,
    guard: Guard,
    effects: Vec<Effect>,
}

pub(super) struct Config {
    theme: Theme,
    settings: Settings,
    keymap: Keymap,
}

pub(super) enum Toast {
    Notice { text: String, until: Moment },
    Warning(String),
}

/// The master's state, and the time.
type Present<'a> = (&'a MasterState, Moment);

impl Config {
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
            config: Config {
                theme,
                settings,
                keymap,
            },
            stack: Stack::new(TABS.map(|tab| (tab.create)())),
            overlays: Vec::new(),
            filtering: false,
            toast: None,
            tabs: Vec::new(),
            problems: Vec::new(),
            has_unread: false,
            guard: Guard::default(),
            effects: Vec::new(),
        }
    }

    /// Sets the first target, and the examples to offer: each a target and what it shows.
    pub fn start_with(&mut self, target: Target, examples: impl Iterator<Item = (String, String)>) {
        let root: Box<dyn AnyScreen> = Box::new(TargetScreen::new(target, examples));
        let others = TABS[1..].iter().map(|tab| (tab.create)());
        self.stack = Stack::new([root].into_iter().chain(others));
    }

    /// Shows the tab with this name first.
    pub fn start_on(&mut self, tab: &str) {
        if let Some(id) = self.stack.kept(tab) {
            self.stack.show(id);
        }
    }

    /// Every action, with its default keys.
    pub fn keymap() -> Keymap {
        let mut entries = BoundAction::all_of(GLOBAL, global::BINDINGS);
        entries.extend(screens::actions());
        Keymap::new(entries)
    }

    pub fn settings(&self) -> &Settings {
        &self.config.settings
    }

    pub fn update(&mut self, msg: Msg, state: &MasterState, now: Moment) -> Vec<Effect> {
        self.handle(msg, (state, now));
        self.guard.set_prompt(self.prompt((state, now)));
        std::mem::take(&mut self.effects)
    }

    /// Lets the screens catch up with the state. Call it before [`App::draw`].
    pub fn observe(&mut self, state: &MasterState, now: Moment) -> Vec<Effect> {
        self.toast
            .take_if(|toast| matches!(toast, Toast::Notice { until, .. } if *until <= now));
        if let Some(key) = self.guard.due(None, now) {
            self.key(key, (state, now));
        }
        let top = self.stack.get_mut(self.stack.top_id());
        if let Some(text) = top.and_then(|open| open.warning.take()) {
            self.toast = Some(Toast::Warning(text));
        }
        for id in self.stack.ids() {
            let is_top = id == self.stack.top_id();
            let event = if is_top {
                Event::Observe
            } else {
                Event::ObserveHidden
            };
            self.tell(id, event, (state, now));
        }
        self.guard.set_prompt(self.prompt((state, now)));
        self.guard.note_drawn(now);
        std::mem::take(&mut self.effects)
    }

    /// How soon the screen must be drawn again if nothing else happens.
    pub fn stale_in(&self, state: &MasterState, now: Moment) -> Option<Duration> {
        let ticks = self.screen().ticks(&self.config.view((state, now)));
        let notice_ends = match self.toast {
            Some(Toast::Notice { until, .. }) => Some(until.since(now)),
            _ => None,
        };
        self.guard
            .due_in(now)
            .or(ticks.then_some(TICK))
            .or(notice_ends)
            .or(Some(AGES_TICK))
    }

    pub(super) fn screen(&self) -> &dyn AnyScreen {
        &*self.stack.top().screen
    }

    /// Whether the action would do something now.
    pub(super) fn offers(&self, entry: &BoundAction, view: &View) -> bool {
        if entry.scope != GLOBAL {
            return !self.is_forbidden(entry, view.state) && self.screen().can(entry.index, view);
        }
        match global::BINDINGS[entry.index].action {
            Action::Filter => self.screen().filter_hint().is_some(),
            Action::Show(name) => self.stack.behind_tab(name) != Some(self.stack.top_id()),
            Action::Problems => !self.problems.is_empty(),
            _ => true,
        }
    }

    fn is_forbidden(&self, entry: &BoundAction, state: &MasterState) -> bool {
        state.master.read_only
            && entry.risk == Risk::Publishes
            && !self.screen().only_edits(entry.index)
    }

    /// The actions of this screen, then those of all screens.
    pub(super) fn actions(&self) -> impl Iterator<Item = &BoundAction> {
        let keymap = &self.config.keymap;
        keymap.of(self.screen().name()).chain(keymap.of(GLOBAL))
    }

    fn handle(&mut self, msg: Msg, present: Present) {
        match msg {
            Msg::Input(event) => self.input(event, present),
            Msg::Callback(Callback { ticket, call }) => {
                if let Some(id) = ticket.screen() {
                    self.with_screen(id, present, |screen, cx| call(screen, cx));
                }
            }
            Msg::Notice(text) => {
                let until = present.1 + NOTICE_LASTS;
                self.toast = Some(Toast::Notice { text, until });
            }
            Msg::Warn(text) => self.toast = Some(Toast::Warning(text)),
            Msg::Problem(text) => {
                self.problems.retain(|earlier| *earlier != text);
                self.problems.insert(0, text.clone());
                self.problems.truncate(MAX_PROBLEMS);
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

    fn tell_top(&mut self, event: Event, present: Present) -> bool {
        self.tell(self.stack.top_id(), event, present)
    }

    fn tell(&mut self, id: ScreenId, event: Event, present: Present) -> bool {
        self.with_screen(id, present, |screen, cx| screen.handle(event, cx)) == Some(true)
    }

    /// Calls a screen, and then carries out what it asked for.
    pub(super) fn with_screen<T>(
        &mut self,
        id: ScreenId,
        present: Present,
        call: impl FnOnce(&mut dyn AnyScreen, Cx<()>) -> T,
    ) -> Option<T> {
        let (open, mut requests) = (self.stack.get_mut(id)?, Vec::new());
        let cx = Cx::new(self.config.view(present), &mut open.tickets, &mut requests);
        let result = call(&mut *open.screen, cx);

        self.carry_out(id, requests, present);
        Some(result)
    }

    fn carry_out(&mut self, id: ScreenId, requests: Vec<Request>, present: Present) {
        let top = self.stack.top_id();
        for request in requests {
            match request {
                Request::Send(msg) => self.handle(msg, present),
                Request::Overlay(overlay) => self.overlays.push(overlay),
                Request::ClearFilter => _ = self.clear_filter(id, present),
                Request::WarnWhenShown(text) => {
                    if let Some(open) = self.stack.get_mut(id) {
                        open.warning = Some(text);
                    }
                }
                Request::Push { screen, is_kept } => {
                    let pushed = self.stack.add(screen, is_kept);
                    self.stack.show(pushed);
                    self.tell(pushed, Event::Opened, present);
                }
                Request::Tell { name, create, call } => {
                    let kept = self.stack.kept(name);
                    let kept = kept.unwrap_or_else(|| self.stack.add(create(), true));
                    self.with_screen(kept, present, |screen, cx| call(screen, cx));
                }
                Request::Show(name) => self.show(self.stack.kept(name)),
                Request::Close => self.stack.pop(),
                Request::CloseDrafts => self.stack.close_drafts(),
            }
        }
        self.filtering &= top == self.stack.top_id();
    }

    fn show(&mut self, screen: Option<ScreenId>) {
        if let Some(id) = screen
            && !self.screen().must_stay()
        {
            self.stack.show(id);
            self.filtering = false;
        }
    }

    fn act(&mut self, scope: &'static str, index: usize, present: Present) {
        let Some(entry) = self
            .actions()
            .find(|it| (it.scope, it.index) == (scope, index))
        else {
            return;
        };
        if self.is_forbidden(entry, present.0) {
            let text = format!(
                "Read-only mode publishes nothing, so it cannot {}.",
                entry.help
            );
            self.toast = Some(Toast::Warning(text));
        } else if self.offers(entry, &self.config.view(present)) {
            match scope {
                GLOBAL => self.act_globally(global::BINDINGS[index].action, present),
                _ => _ = self.tell_top(Event::Act(index), present),
            }
        }
    }

    fn act_globally(&mut self, action: Action, present: Present) {
        let view = self.config.view(present);
        match action {
            Action::Step(motion) => self.on_motion(motion, present),
            Action::Filter => self.filtering = true,
            Action::Back if self.screen().must_stay() => {}
            Action::Back => {
                let top = self.stack.top_id();
                if !self.clear_filter(top, present) && !self.tell(top, Event::Back, present) {
                    self.stack.pop();
                }
            }
            Action::Show(name) => self.show(self.stack.behind_tab(name)),
            Action::Help => self.overlays.push(help::keys(self, &view)),
            Action::Palette => self.overlays.push(help::palette(self, &view)),
            Action::Problems => {
                self.has_unread = false;
                self.overlays
                    .push(help::problems(&self.problems, view.theme));
            }
            Action::Repaint => self.effects.push(Effect::Repaint),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Quit => self.quit(present.0),
        }
    }

    /// Asks first if a rollout is under way. A second Ctrl-C counts as yes.
    fn quit(&mut self, state: &MasterState) {
        let has_asked = self.overlays.last().is_some_and(Overlay::asks_to_quit);
        match rollout::quit_warning(state) {
            Some(text) if !has_asked => {
                self.overlays
                    .push(Overlay::confirm("Quit?", &text, Msg::Perform(Effect::Quit)));
            }
            _ => self.effects.push(Effect::Quit),
        }
    }
}

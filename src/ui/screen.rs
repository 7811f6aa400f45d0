//! What a screen is, and what it may see and ask for.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::keymap::{Binding, BoundAction, Keymap};
use super::overlay::{Choice, Overlay};
use super::screens::{review, target};
use super::theme::Theme;
use super::widgets::{Field, Motion};
use super::{Effect, Msg};
use crate::config::console::Settings;
use crate::engine::call::functions::{self, Brief};
use crate::engine::data::time::Moment;
use crate::engine::protocol::publish::Call;
use crate::engine::state::MasterState;
use crate::engine::target::Target;

/// One screen. There is one of each, which keeps its state while others are shown.
pub trait Screen {
    type Action: Copy + 'static;
    type Msg;

    /// Its table in `keys.toml`.
    const NAME: &'static str;
    const BINDINGS: &'static [Binding<Self::Action>];

    fn act(&mut self, action: Self::Action, cx: &mut Cx);
    fn update(&mut self, msg: Self::Msg, cx: &mut Cx);
    fn draw(&self, frame: &mut Frame, area: Rect, view: &View);

    /// Whether the action would do anything now. If not, it is neither offered nor run.
    fn can(&self, _action: Self::Action, _view: &View) -> bool {
        true
    }

    /// Whether an action that can publish would only edit text now, which read-only mode allows.
    fn only_edits(&self, _action: Self::Action) -> bool {
        false
    }

    /// Whether the action would now start the operator's job, which takes a deliberate key.
    fn commits(&self, _action: Self::Action) -> bool {
        false
    }

    /// Another screen is shown in its place.
    fn left(&mut self) {}

    fn step(&mut self, _motion: Motion, _cx: &mut Cx) {}

    /// Answers Esc, or returns false to leave the screen.
    fn back(&mut self, _cx: &mut Cx) -> bool {
        false
    }

    /// What `/` would do now, as the words that an empty filter shows.
    fn filter_hint(&self) -> Option<&'static str> {
        None
    }

    fn filter(&mut self, _text: &str, _cx: &mut Cx) {}

    /// Catches up with the world. Called before each draw of the screen that is shown.
    fn observe(&mut self, _cx: &mut Cx) {}

    /// Whether the screen shows a clock, and so is drawn every second.
    fn ticks(&self, _view: &View) -> bool {
        false
    }

    /// The text field that has the keys, if any.
    fn field(&mut self) -> Option<&mut Field> {
        None
    }

    /// The text of [`Screen::field`] was changed.
    fn edited(&mut self, _cx: &mut Cx) {}

    /// What quitting would interrupt, to be confirmed first.
    fn before_quit(&self) -> Option<String> {
        None
    }
}

/// What a screen reads.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub state: &'a MasterState,
    pub theme: &'a Theme,
    pub settings: &'a Settings,
    pub keymap: &'a Keymap,
    pub now: Moment,
    /// False while an overlay or the filter takes the keys, and so the cursor.
    pub has_keys: bool,
}

impl View<'_> {
    pub fn only_reads(&self, call: &Call) -> bool {
        match &self.settings.read_only_functions {
            Some(patterns) => patterns.iter().any(|glob| glob.0.matches(&call.fun)),
            None => functions::only_reads(call),
        }
    }

    pub fn needs_count(&self, call: &Call, count: usize) -> bool {
        count > self.settings.confirm_above && !self.only_reads(call)
    }

    /// The key in force for an action such as `target.ping`, for text that says what to press.
    pub fn key(&self, path: &str) -> String {
        let keys = self.keymap.named(path).map_or(&[][..], |entry| &entry.keys);
        keys.first()
            .map_or_else(|| format!("`{path}` in the palette"), ToString::to_string)
    }
}

/// What a screen reads, and the way to ask for anything beyond its own state.
pub struct Cx<'a> {
    view: View<'a>,
    pub(super) requests: Vec<Request>,
}

pub(super) enum Request {
    Effect(Effect),
    Send(Msg),
    Overlay(Overlay),
    Glance(Msg),
    ClearFilter,
}

impl<'a> std::ops::Deref for Cx<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.view
    }
}

impl<'a> Cx<'a> {
    pub(super) fn new(view: View<'a>) -> Self {
        Self {
            view,
            requests: Vec::new(),
        }
    }

    pub fn effect(&mut self, effect: impl Into<Effect>) {
        self.requests.push(Request::Effect(effect.into()));
    }

    /// Delivers a message to its screen, without showing that.
    pub fn send(&mut self, msg: impl Into<Msg>) {
        self.requests.push(Request::Send(msg.into()));
    }

    /// Shows the screen that a message is for, and delivers it.
    pub fn open(&mut self, msg: impl Into<Msg>) {
        self.send(Msg::open(msg));
    }

    /// As [`Cx::open`], and Esc comes back here even from a review.
    pub fn glance(&mut self, msg: impl Into<Msg>) {
        self.requests.push(Request::Glance(Msg::open(msg)));
    }

    /// Empties the filter of the screen that is shown.
    pub fn clear_filter(&mut self) {
        self.requests.push(Request::ClearFilter);
    }

    pub fn review(&mut self, draft: review::Draft) {
        self.open(review::Msg::Open(draft));
    }

    pub fn set_target(&mut self, target: Target) {
        self.open(target::Msg::Set(target));
    }

    /// Copies `text`, and says so: `what` is a phrase such as "12 ids".
    pub fn copy(&mut self, what: &str, text: String) {
        self.effect(Effect::Copy {
            what: what.into(),
            text,
        });
    }

    /// Asks where to save, proposing `name`. The file is private, and never replaces another.
    pub fn save(&mut self, name: &str, bytes: Vec<u8>) {
        self.requests
            .push(Request::Overlay(Overlay::save(name, bytes.into())));
    }

    pub fn prompt<M: Into<Msg>>(
        &mut self,
        title: &str,
        initial: &str,
        answer: impl FnOnce(String) -> M + 'static,
    ) {
        let overlay = Overlay::prompt(title, initial, |text| answer(text).into());
        self.requests.push(Request::Overlay(overlay));
    }

    /// Sends `yes` if the operator presses y.
    pub fn confirm(&mut self, title: &str, text: &str, yes: impl Into<Msg>) {
        self.requests
            .push(Request::Overlay(Overlay::confirm(title, text, yes.into())));
    }

    /// Sends `yes` once the operator has typed `count`, or at once for a run that is narrow or
    /// known only to read.
    pub fn confirm_run(&mut self, call: &Call, count: usize, yes: impl Into<Msg>) {
        if self.needs_count(call, count) {
            self.requests.push(Request::Overlay(Overlay::count(
                &Brief::of(call),
                count,
                yes.into(),
            )))
        } else {
            self.send(yes)
        }
    }

    pub fn pick(&mut self, title: &str, choices: Vec<Choice>) {
        self.requests
            .push(Request::Overlay(Overlay::pick(title, choices)));
    }

    pub fn page(&mut self, title: &str, lines: Vec<Line<'static>>) {
        self.requests
            .push(Request::Overlay(Overlay::page(title, lines)));
    }

    /// A passing word above the footer.
    pub fn notice(&mut self, text: impl Into<String>) {
        self.send(Msg::Notice(text.into()));
    }

    /// A problem, which stays until the next key.
    pub fn warn(&mut self, text: impl Into<String>) {
        self.send(Msg::Warn(text.into()));
    }
}

/// A [`Screen`] whose actions are known by their place in its table.
pub(super) trait AnyScreen {
    fn name(&self) -> &'static str;
    fn entries(&self) -> Vec<BoundAction>;
    fn filter_hint(&self) -> Option<&'static str>;
    fn act(&mut self, index: usize, cx: &mut Cx);
    fn can(&self, index: usize, view: &View) -> bool;
    fn only_edits(&self, index: usize) -> bool;
    fn commits(&self, index: usize) -> bool;
    fn left(&mut self);
    fn draw(&self, frame: &mut Frame, area: Rect, view: &View);
    fn step(&mut self, motion: Motion, cx: &mut Cx);
    fn back(&mut self, cx: &mut Cx) -> bool;
    fn filter(&mut self, text: &str, cx: &mut Cx);
    fn observe(&mut self, cx: &mut Cx);
    fn ticks(&self, view: &View) -> bool;
    fn field(&mut self) -> Option<&mut Field>;
    fn edited(&mut self, cx: &mut Cx);
    fn before_quit(&self) -> Option<String>;
}

impl<S: Screen> AnyScreen for S {
    fn name(&self) -> &'static str {
        S::NAME
    }
    fn entries(&self) -> Vec<BoundAction> {
        BoundAction::all_of(S::NAME, S::BINDINGS)
    }
    fn filter_hint(&self) -> Option<&'static str> {
        S::filter_hint(self)
    }
    fn act(&mut self, index: usize, cx: &mut Cx) {
        S::act(self, S::BINDINGS[index].action, cx);
    }
    fn can(&self, index: usize, view: &View) -> bool {
        S::can(self, S::BINDINGS[index].action, view)
    }
    fn only_edits(&self, index: usize) -> bool {
        S::only_edits(self, S::BINDINGS[index].action)
    }
    fn commits(&self, index: usize) -> bool {
        S::commits(self, S::BINDINGS[index].action)
    }
    fn left(&mut self) {
        S::left(self);
    }
    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        S::draw(self, frame, area, view);
    }
    fn step(&mut self, motion: Motion, cx: &mut Cx) {
        S::step(self, motion, cx);
    }
    fn back(&mut self, cx: &mut Cx) -> bool {
        S::back(self, cx)
    }
    fn filter(&mut self, text: &str, cx: &mut Cx) {
        S::filter(self, text, cx);
    }
    fn observe(&mut self, cx: &mut Cx) {
        S::observe(self, cx);
    }
    fn ticks(&self, view: &View) -> bool {
        S::ticks(self, view)
    }
    fn field(&mut self) -> Option<&mut Field> {
        S::field(self)
    }
    fn edited(&mut self, cx: &mut Cx) {
        S::edited(self, cx);
    }
    fn before_quit(&self) -> Option<String> {
        S::before_quit(self)
    }
}

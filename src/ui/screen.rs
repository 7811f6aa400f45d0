//! What a screen is.

use std::any::Any;

use ratatui::Frame;
use ratatui::layout::Rect;

use super::keymap::Binding;
use super::widgets::{Field, Motion};
use super::{Cx, View};

/// One screen, with its own state. It is made with its parameter, and put on the stack.
pub trait Screen: Sized + Send + 'static {
    type Action: Copy + 'static;

    /// Its table in `keys.toml`.
    const NAME: &'static str;
    const BINDINGS: &'static [Binding<Self::Action>];
    /// Whether it prepares a job. Once a job is sent these close, so Esc cannot lead to sending it again.
    const IS_DRAFT: bool = false;
    /// Whether it holds the operator's work. It then stays open while other tabs are shown, and the
    /// tab with its name leads back to it.
    const OUTLIVES_TABS: bool = false;

    fn act(&mut self, action: Self::Action, cx: &mut Cx<Self>);

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View);

    /// Called once, when it is pushed.
    fn opened(&mut self, _cx: &mut Cx<Self>) {}

    /// Catches up with the state. Called before each draw, while this screen is on top.
    fn observe(&mut self, _cx: &mut Cx<Self>) {}

    /// Called in place of [`Screen::observe`] while another screen is on top.
    fn observe_hidden(&mut self, _cx: &mut Cx<Self>) {}

    /// Whether the action would do anything now. If not, it is neither offered nor run.
    fn can(&self, _action: Self::Action, _view: &View) -> bool {
        true
    }

    /// Whether an action that can publish would only edit text or open a page now, which read-only mode allows.
    fn only_edits(&self, _action: Self::Action) -> bool {
        false
    }

    /// Whether the action would start the operator's job now, which needs a deliberate key press.
    fn starts_job(&self, _action: Self::Action) -> bool {
        false
    }

    fn on_motion(&mut self, _motion: Motion, _cx: &mut Cx<Self>) {}

    /// Handles Esc, or returns false to leave the screen.
    fn back(&mut self, _cx: &mut Cx<Self>) -> bool {
        false
    }

    /// Whether Esc and the tabs must wait, because leaving would lose an answer that matters.
    fn must_stay(&self) -> bool {
        false
    }

    /// The placeholder of the filter field. `None` if the screen has no filter.
    fn filter_hint(&self) -> Option<&'static str> {
        None
    }

    fn filter(&mut self, _text: &str, _cx: &mut Cx<Self>) {}

    /// Whether the screen shows a clock, and so is drawn every second.
    fn ticks(&self, _view: &View) -> bool {
        false
    }

    /// The text field that gets the keys, if any.
    fn field(&mut self) -> Option<&mut Field> {
        None
    }

    /// The text of [`Screen::field`] has changed.
    fn edited(&mut self, _cx: &mut Cx<Self>) {}
}

/// What the console tells a screen: one variant for each method of [`Screen`] that takes a `Cx`.
pub(super) enum Event<'a> {
    Opened,
    Observe,
    ObserveHidden,
    /// The action at this index of its bindings.
    Act(usize),
    Step(Motion),
    Back,
    Filter(&'a str),
    Edited,
}

/// A [`Screen`] of any type. Its actions are known by their index in its bindings.
pub(super) trait AnyScreen: Any + Send {
    /// Returns false if the screen leaves the event to the console.
    fn handle(&mut self, event: Event, cx: Cx<()>) -> bool;
    fn draw(&self, frame: &mut Frame, area: Rect, view: &View);
    fn name(&self) -> &'static str;
    fn is_draft(&self) -> bool;
    fn outlives_tabs(&self) -> bool;
    fn must_stay(&self) -> bool;
    fn can(&self, index: usize, view: &View) -> bool;
    fn only_edits(&self, index: usize) -> bool;
    fn starts_job(&self, index: usize) -> bool;
    fn filter_hint(&self) -> Option<&'static str>;
    fn ticks(&self, view: &View) -> bool;
    fn field(&mut self) -> Option<&mut Field>;
}

impl<S: Screen> AnyScreen for S {
    fn handle(&mut self, event: Event, cx: Cx<()>) -> bool {
        let cx = &mut cx.of();
        match event {
            Event::Opened => self.opened(cx),
            Event::Observe => self.observe(cx),
            Event::ObserveHidden => self.observe_hidden(cx),
            Event::Act(index) => self.act(S::BINDINGS[index].action, cx),
            Event::Step(motion) => self.on_motion(motion, cx),
            Event::Back => return self.back(cx),
            Event::Filter(text) => self.filter(text, cx),
            Event::Edited => self.edited(cx),
        }
        true
    }
    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        S::draw(self, frame, area, view);
    }
    fn name(&self) -> &'static str {
        S::NAME
    }
    fn is_draft(&self) -> bool {
        S::IS_DRAFT
    }
    fn outlives_tabs(&self) -> bool {
        S::OUTLIVES_TABS
    }
    fn must_stay(&self) -> bool {
        S::must_stay(self)
    }
    fn can(&self, index: usize, view: &View) -> bool {
        S::can(self, S::BINDINGS[index].action, view)
    }
    fn only_edits(&self, index: usize) -> bool {
        S::only_edits(self, S::BINDINGS[index].action)
    }
    fn starts_job(&self, index: usize) -> bool {
        S::starts_job(self, S::BINDINGS[index].action)
    }
    fn filter_hint(&self) -> Option<&'static str> {
        S::filter_hint(self)
    }
    fn ticks(&self, view: &View) -> bool {
        S::ticks(self, view)
    }
    fn field(&mut self) -> Option<&mut Field> {
        S::field(self)
    }
}

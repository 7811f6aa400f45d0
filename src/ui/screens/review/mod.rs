//! What is about to run, and where.

use ratatui::Frame;
use ratatui::layout::Rect;

use crate::engine::target::Target;
use crate::ui::{Binding, Cx, Screen, View, widgets};

#[derive(Default)]
pub struct ReviewScreen {}

#[derive(Clone, Copy)]
pub enum Action {}

pub enum Msg {
    Open(Draft),
}

pub enum Effect {}

impl Screen for ReviewScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "review";
    const BINDINGS: &[Binding<Action>] = &[];

    fn act(&mut self, _action: Action, _cx: &mut Cx) {}

    fn update(&mut self, _msg: Msg, _cx: &mut Cx) {}

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        widgets::empty(frame, area, "Review", "Nothing to show yet.", view.theme);
    }
}

/// A job to review.
#[derive(Clone)]
pub struct Draft {
    pub target: Target,
    /// The function and its arguments, as they would be typed for `salt`.
    pub line: String,
    /// What the operator should know first, beyond what the review finds itself.
    pub warnings: Vec<String>,
}

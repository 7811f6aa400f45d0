//! The target, and whom it matches.

use ratatui::Frame;
use ratatui::layout::Rect;

use crate::engine::target::Target;
use crate::ui::{Binding, Cx, Screen, View, widgets};

#[derive(Default)]
pub struct TargetScreen {}

#[derive(Clone, Copy)]
pub enum Action {}

pub enum Msg {
    Set(Target),
}

pub enum Effect {}

impl Screen for TargetScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "target";
    const BINDINGS: &[Binding<Action>] = &[];

    fn act(&mut self, _action: Action, _cx: &mut Cx) {}

    fn update(&mut self, _msg: Msg, _cx: &mut Cx) {}

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        widgets::empty(frame, area, "Target", "Nothing to show yet.", view.theme);
    }
}

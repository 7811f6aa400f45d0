//! The function and its arguments.

use ratatui::Frame;
use ratatui::layout::Rect;

use crate::ui::{Binding, Cx, Screen, View, widgets};

#[derive(Default)]
pub struct CallScreen {}

#[derive(Clone, Copy)]
pub enum Action {}

pub enum Msg {}

pub enum Effect {}

impl Screen for CallScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "call";
    const BINDINGS: &[Binding<Action>] = &[];

    fn act(&mut self, _action: Action, _cx: &mut Cx) {}

    fn update(&mut self, _msg: Msg, _cx: &mut Cx) {}

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        widgets::empty(frame, area, "Call", "Nothing to show yet.", view.theme);
    }
}

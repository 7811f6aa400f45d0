//! Grains by value.

use ratatui::Frame;
use ratatui::layout::Rect;

use crate::ui::{Binding, Cx, Screen, View, widgets};

#[derive(Default)]
pub struct BrowseScreen {}

#[derive(Clone, Copy)]
pub enum Action {}

pub enum Msg {}

pub enum Effect {}

impl Screen for BrowseScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "browse";
    const BINDINGS: &[Binding<Action>] = &[];

    fn act(&mut self, _action: Action, _cx: &mut Cx) {}

    fn update(&mut self, _msg: Msg, _cx: &mut Cx) {}

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        widgets::empty(frame, area, "Browse", "Nothing to show yet.", view.theme);
    }
}

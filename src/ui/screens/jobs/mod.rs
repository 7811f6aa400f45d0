//! Running and past jobs.

use ratatui::Frame;
use ratatui::layout::Rect;

use crate::engine::MinionId;
use crate::ui::{Binding, Cx, Screen, View, widgets};

#[derive(Default)]
pub struct JobsScreen {}

#[derive(Clone, Copy)]
pub enum Action {}

pub enum Msg {
    OfMinion(MinionId),
}

pub enum Effect {}

impl Screen for JobsScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "jobs";
    const BINDINGS: &[Binding<Action>] = &[];

    fn act(&mut self, _action: Action, _cx: &mut Cx) {}

    fn update(&mut self, _msg: Msg, _cx: &mut Cx) {}

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        widgets::empty(frame, area, "Jobs", "Nothing to show yet.", view.theme);
    }
}

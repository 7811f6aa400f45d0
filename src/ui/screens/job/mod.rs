//! One job: a row for each minion, beside its return.

use ratatui::Frame;
use ratatui::layout::Rect;

use crate::engine::jid::Jid;
use crate::ui::{Binding, Cx, Screen, View, widgets};

#[derive(Default)]
pub struct JobScreen {}

#[derive(Clone, Copy)]
pub enum Action {}

pub enum Msg {
    Open(Jid),
}

pub enum Effect {}

impl Screen for JobScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "job";
    const BINDINGS: &[Binding<Action>] = &[];

    fn act(&mut self, _action: Action, _cx: &mut Cx) {}

    fn update(&mut self, _msg: Msg, _cx: &mut Cx) {}

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        widgets::empty(frame, area, "Job", "Nothing to show yet.", view.theme);
    }
}

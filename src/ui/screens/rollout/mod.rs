//! A rollout: its plan, then its progress.

use ratatui::Frame;
use ratatui::layout::Rect;

use crate::engine::publish::Call;
use crate::engine::roster::Mode;
use crate::engine::target::Preview;
use crate::ui::{Binding, Cx, Screen, View, widgets};
use std::sync::Arc;

#[derive(Default)]
pub struct RolloutScreen {}

#[derive(Clone, Copy)]
pub enum Action {}

pub enum Msg {
    Plan {
        preview: Arc<Preview>,
        call: Call,
        line: String,
        mode: Mode,
    },
}

pub enum Effect {}

impl Screen for RolloutScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "rollout";
    const BINDINGS: &[Binding<Action>] = &[];

    fn act(&mut self, _action: Action, _cx: &mut Cx) {}

    fn update(&mut self, _msg: Msg, _cx: &mut Cx) {}

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        widgets::empty(frame, area, "Rollout", "Nothing to show yet.", view.theme);
    }
}

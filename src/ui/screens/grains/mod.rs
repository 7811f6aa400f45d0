//! Live grains beside the cached ones, and where each comes from.

use ratatui::Frame;
use ratatui::layout::Rect;

use crate::engine::MinionId;
use crate::ui::{Binding, Cx, Screen, View, widgets};

#[derive(Default)]
pub struct GrainsScreen {}

#[derive(Clone, Copy)]
pub enum Action {}

pub enum Msg {
    Open(MinionId),
    /// Check the cache of these minions against their live grains.
    Check(Vec<MinionId>),
    Compare(MinionId, MinionId),
}

pub enum Effect {}

impl Screen for GrainsScreen {
    type Action = Action;
    type Msg = Msg;

    const NAME: &str = "grains";
    const BINDINGS: &[Binding<Action>] = &[];

    fn act(&mut self, _action: Action, _cx: &mut Cx) {}

    fn update(&mut self, _msg: Msg, _cx: &mut Cx) {}

    fn draw(&self, frame: &mut Frame, area: Rect, view: &View) {
        widgets::empty(frame, area, "Grains", "Nothing to show yet.", view.theme);
    }
}

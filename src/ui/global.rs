//! The actions that work on every screen.

use super::keymap::Binding;

use super::widgets::Motion;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Step(Motion),
    Filter,
    Back,
    /// The tab with this name.
    Show(&'static str),
    Help,
    Palette,
    Problems,
    Repaint,
    Suspend,
    Quit,
}

#[rustfmt::skip]
pub const BINDINGS: &[Binding<Action>] = &[
    Binding::new("up", &["up", "k"], Action::Step(Motion::Up), "move up"),
    Binding::new("down", &["down", "j"], Action::Step(Motion::Down), "move down"),
    Binding::new("left", &["left", "h"], Action::Step(Motion::Left), "move left, or fold"),
    Binding::new("right", &["right", "l"], Action::Step(Motion::Right), "move right, or unfold"),
    Binding::new("page_up", &["pgup"], Action::Step(Motion::PageUp), "move up a page"),
    Binding::new("page_down", &["pgdn"], Action::Step(Motion::PageDown), "move down a page"),
    Binding::new("top", &["home", "g"], Action::Step(Motion::Top), "go to the first row"),
    Binding::new("bottom", &["end", "G"], Action::Step(Motion::Bottom), "go to the last row"),
    Binding::new("filter", &["/"], Action::Filter, "filter or search").hint("filter"),
    Binding::new("back", &["esc"], Action::Back, "go back").hint("back"),
    Binding::new("target", &["F2", "1"], Action::Show("target"), "show the Target screen"),
    Binding::new("job", &["F3", "2"], Action::Show("job"), "show the Returns screen, with the job that was opened last"),
    Binding::new("jobs", &["F4", "3"], Action::Show("jobs"), "show the Jobs screen"),
    Binding::new("rollout", &["F5", "4"], Action::Show("rollout"), "show the Rollout screen"),
    Binding::new("events", &["F6", "5"], Action::Show("events"), "show the Events screen"),
    Binding::new("top_files", &["F8", "6"], Action::Show("top_files"), "show the Top screen").yielding(),
    Binding::new("fleet", &["F9", "7"], Action::Show("fleet"), "show the Fleet screen").yielding(),
    Binding::new("palette", &[":", "ctrl-o"], Action::Palette, "find an action by name"),
    Binding::new("help", &["F1", "?"], Action::Help, "show the keys"),
    Binding::new("problems", &["F7"], Action::Problems, "read the problems reported so far"),
    Binding::new("repaint", &["ctrl-l"], Action::Repaint, "paint the screen again"),
    Binding::new("suspend", &["ctrl-z"], Action::Suspend, "suspend to the shell"),
    Binding::new("quit", &["ctrl-c", "q"], Action::Quit, "quit"),
];

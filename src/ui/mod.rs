//! The console: its state, and how it is drawn.
//!
//! A [`Msg`] changes the [`App`], which answers with [`Effect`]s for the runtime to perform.
//! Nothing here waits, or touches the world.

mod app;
mod chrome;
mod global;
pub mod glyph;
mod guard;
mod help;
mod key;
pub mod keymap;
mod overlay;
mod screen;
pub mod screens;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod theme;
pub mod widgets;

use std::sync::Arc;

pub use app::App;
pub use keymap::Binding;
pub use overlay::Choice;
pub use screen::{Cx, Screen, View};
pub use screens::review::Draft;
pub use screens::{ScreenEffect, ScreenMsg};
pub use theme::Theme;
pub use widgets::Motion;

pub enum Msg {
    Input(crossterm::event::Event),
    /// For one screen, shown or not. Each screen's own `Msg` converts to this.
    Screen(ScreenMsg),
    /// As [`Msg::Screen`], and shows that screen.
    Open(ScreenMsg),
    Notice(String),
    Warn(String),
    /// As [`Msg::Warn`], for what no key brought about: it is kept, since it may pass unread.
    Problem(String),
    /// Performs the action at this place in a scope's table.
    Act(&'static str, usize),
    Perform(Effect),
    /// The file could not be written, so ask again and lose nothing.
    NotSaved {
        path: String,
        bytes: Arc<Vec<u8>>,
        why: String,
    },
}

pub enum Effect {
    /// Each screen's own `Effect` converts to this.
    Screen(ScreenEffect),
    Copy {
        what: String,
        text: String,
    },
    Save {
        path: String,
        bytes: Arc<Vec<u8>>,
    },
    Repaint,
    Suspend,
    Quit,
}

//! The console: its state, and how it is drawn.
//!
//! A [`Msg`] changes the [`App`], which returns [`Effect`]s for the event loop to perform. Nothing
//! here waits or does I/O.

mod app;
mod chrome;
mod context;
mod global;
pub mod glyph;
mod guard;
mod help;
mod key;
pub mod keymap;
mod overlay;
mod screen;
mod screens;
mod stack;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod theme;
pub mod widgets;

use std::sync::Arc;

pub use app::App;
pub use context::{Callback, Cx, Task, View};
pub use keymap::Binding;
pub use overlay::Choice;
pub use screen::Screen;
pub use theme::Theme;
pub use widgets::Motion;

pub enum Msg {
    Input(crossterm::event::Event),
    /// The answer to a screen's command, computation or question.
    Callback(Callback),
    Notice(String),
    Warn(String),
    /// A warning that no key caused. It is kept in a list, because the operator may miss it.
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
    /// Run a command of the session.
    Run(Box<dyn Task>),
    /// Run this on a worker thread.
    Compute(Box<dyn FnOnce() -> Msg + Send>),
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

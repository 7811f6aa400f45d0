//! The widgets that screens are made of. Every function that takes a `&str` escapes it.

mod field;
mod list;
mod pager;
mod pane;
mod prose;
mod reader;

pub use field::Field;
pub use list::List;
pub use pager::Pager;
pub use pane::{clear, empty, heading, padded, pane, popup, prompt, spare, split};
pub use prose::{bar, beside, bullet, call_on, clip, cut, fit, hanging, hints, justified, wrap};
pub use reader::Reader;

use ratatui::layout::Position;

/// The width to wrap a page's text to, so that it fits an 80-column terminal.
pub const PAGE_WIDTH: u16 = 74;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Top,
    Bottom,
    Click(Position),
}

impl Motion {
    /// The row that this motion moves to from `at`, up to `last`.
    fn from(self, at: usize, last: usize, page: u16) -> usize {
        let page = usize::from(page.max(2) - 1);
        let to = match self {
            Self::Up => at.saturating_sub(1),
            Self::Down => at + 1,
            Self::PageUp => at.saturating_sub(page),
            Self::PageDown => at + page,
            Self::Top => 0,
            Self::Bottom => last,
            Self::Left | Self::Right | Self::Click(_) => at,
        };
        to.min(last)
    }
}

//! Status symbols, their ASCII fallbacks, and the final pass over every frame.

use ratatui::buffer::Buffer;

use ratatui::style::Style;

use super::Theme;
use crate::engine::activity;
use crate::engine::data::text;
use crate::engine::fleet::reach::Reach;
use crate::engine::job::Status;

pub const UP: &str = "●";
pub const NOT_ASKED: &str = "○";
pub const OK: &str = "✓";
pub const FAILED: &str = "✗";
pub const UNREACHABLE: &str = "⊘";
pub const UNKNOWN: &str = "?";
pub const WARNING: &str = "▲";
pub const CHANGED: &str = "◆";
pub const RUNNING: &str = "◐";
pub const PENDING: &str = "○";
pub const NO_MATCH: &str = "·";
pub const SKIPPED: &str = "−";
pub const STOPPED: &str = "■";
pub const MARKED: &str = "◉";
pub const DIFFERS: &str = "≠";
pub const PROMPT: &str = "❯";
pub const CURSOR: &str = "▌";
pub const FOLDED: &str = "▸";
pub const UNFOLDED: &str = "▾";
pub const ELLIPSIS: &str = "…";

impl Theme {
    /// The symbol and style of a status. Always show its word too.
    pub fn status(&self, status: Status) -> (&'static str, Style) {
        match status {
            Status::Pending => (PENDING, self.muted),
            Status::Running => (RUNNING, self.running),
            Status::Ok => (OK, self.ok),
            Status::Failed => (FAILED, self.failed),
            Status::Unreachable => (UNREACHABLE, self.warning),
            Status::Lost | Status::NoKey => (WARNING, self.warning),
            Status::NotMatching => (NO_MATCH, self.muted),
            Status::Unknown => (UNKNOWN, self.unknown),
            Status::Skipped => (SKIPPED, self.muted),
            Status::Stopped => (STOPPED, self.warning),
        }
    }

    pub fn reach(&self, reach: Reach) -> (&'static str, &'static str, Style) {
        let (mark, style) = match reach {
            Reach::Up => (UP, self.ok),
            Reach::NotAsked => (NOT_ASKED, self.muted),
            Reach::Unreachable => (UNREACHABLE, self.warning),
        };
        (mark, reach.words(), style)
    }

    pub fn highstate(&self, status: activity::Status) -> (&'static str, Style) {
        match status {
            activity::Status::Failed => (FAILED, self.failed),
            activity::Status::Drifted => (CHANGED, self.changed),
            activity::Status::Unknown => (UNKNOWN, self.muted),
            activity::Status::InSync => (OK, self.ok),
        }
    }
}

/// Replaces any control character left in a frame. Views escape untrusted text with [`text::line`],
/// which keeps it readable; this is the safety net if a view forgets.
pub fn replace_controls(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if cell.symbol().contains(text::is_active) {
            cell.set_char(char::REPLACEMENT_CHARACTER);
        }
    }
}

pub fn to_ascii(buffer: &mut Buffer) {
    for cell in &mut buffer.content {
        if !cell.symbol().is_ascii() {
            cell.set_char(cell.symbol().chars().next().map_or(' ', ascii_fallback));
        }
    }
}

fn ascii_fallback(glyph: char) -> char {
    match glyph {
        '●' | '•' => '*',
        '○' | '□' => 'o',
        '✓' => '+',
        '◉' => '@',
        '✗' | '×' => 'x',
        '⊘' => '/',
        '▲' => '!',
        '◆' | '…' => '~',
        '◐' | '▒' => '%',
        '·' | '░' => '.',
        '─' | '−' | '–' => '-',
        '≠' => '#',
        '━' | '═' => '=',
        '│' | '▏' => '|',
        '■' | '█' | '┃' | '▓' => '#',
        '❯' | '›' | '▌' | '▸' | '▶' | '→' => '>',
        '←' => '<',
        '↑' => '^',
        '▾' | '↓' => 'v',
        '\u{2500}'..='\u{257f}' => '+',
        '\u{2580}'..='\u{259f}' => '#',
        _ => '?',
    }
}

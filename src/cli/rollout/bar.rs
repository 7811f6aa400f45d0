//! A progress bar on standard error, if that is a terminal.

use std::io::{self, IsTerminal};
use std::time::Duration;

use crossterm::cursor::MoveToColumn;
use crossterm::style::Print;
use crossterm::terminal::{self, Clear, ClearType};

use crate::cli::output::Format;
use crate::engine::data::time::Moment;
use crate::engine::rollout::Rollout;
use crate::session::now;

const CELLS: usize = 20;
const REDRAW: Duration = Duration::from_millis(200);
/// Rows are written by another thread, which gets this long before the bar takes the last line again.
const AFTER_ROWS: Duration = Duration::from_millis(20);

pub struct Bar {
    is_on_terminal: bool,
    is_among_rows: bool,
    is_shown: bool,
    next_draw: Moment,
}

impl Bar {
    pub fn new(format: Format) -> Self {
        let streams = matches!(format, Format::Text | Format::Jsonl | Format::Ids);
        Self {
            is_on_terminal: io::stderr().is_terminal(),
            is_among_rows: streams && io::stdout().is_terminal(),
            is_shown: false,
            next_draw: now(),
        }
    }

    pub fn is_on_terminal(&self) -> bool {
        self.is_on_terminal
    }

    pub fn draw(&mut self, rollout: &Rollout) {
        if !self.is_on_terminal || now() < self.next_draw {
            return;
        }
        let filled = rollout.finished() * CELLS / rollout.members().len().max(1);
        let mut line = format!(
            "[{:-<CELLS$}] {}",
            "#".repeat(filled),
            rollout.counts_in_words()
        );
        if let Some(pace) = rollout.pace(now()) {
            line = format!("{line}; {pace}");
        }
        let columns = terminal::size().map_or(80, |(columns, _)| usize::from(columns));
        replace_line(
            &line
                .chars()
                .take(columns.saturating_sub(1))
                .collect::<String>(),
        );
        (self.is_shown, self.next_draw) = (true, now() + REDRAW);
    }

    pub fn make_way_for_rows(&mut self) {
        if self.is_among_rows {
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            replace_line("");
        }
        self.next_draw = now() + AFTER_ROWS;
    }
}

fn replace_line(line: &str) {
    // A terminal that has gone needs no bar.
    let _ = crossterm::execute!(
        io::stderr(),
        MoveToColumn(0),
        Print(line),
        Clear(ClearType::UntilNewLine)
    );
}

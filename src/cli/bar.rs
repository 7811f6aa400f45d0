//! A progress bar on standard error. If that is no terminal, `--progress` prints lines instead.

use std::io::{self, IsTerminal};
use std::time::Duration;

use crossterm::cursor::MoveToColumn;
use crossterm::style::Print;
use crossterm::terminal::{self, Clear, ClearType};

use super::output;
use super::print::Style;
use crate::engine::data::time::Moment;
use crate::engine::job::{Job, Status};
use crate::engine::results::triage;
use crate::engine::rollout::Rollout;
use crate::session::now;

const CELLS: usize = 20;
const REDRAW: Duration = Duration::from_millis(200);
const BETWEEN_LINES: Duration = Duration::from_secs(1);
/// Rows are written by another thread, which gets this long before the bar takes the last line again.
const AFTER_ROWS: Duration = Duration::from_millis(20);

pub struct Bar {
    is_on_terminal: bool,
    is_among_rows: bool,
    is_shown: bool,
    /// The last line that was printed in place of a bar, if lines are wanted.
    last_line: Option<String>,
    next_draw: Moment,
}

impl Bar {
    pub fn new(style: &Style) -> Self {
        Self {
            is_on_terminal: io::stderr().is_terminal(),
            is_among_rows: style.streams() && io::stdout().is_terminal(),
            last_line: style.flags.progress.then(String::new),
            is_shown: false,
            next_draw: now(),
        }
    }

    pub fn is_on_terminal(&self) -> bool {
        self.is_on_terminal
    }

    pub fn draw_rollout(&mut self, rollout: &Rollout) {
        self.draw(rollout.finished(), rollout.members().len(), || {
            let pace = rollout.pace(now()).map(|pace| format!("; {pace}"));
            rollout.counts_in_words() + &pace.unwrap_or_default()
        });
    }

    pub fn draw_job(&mut self, job: &Job) {
        let open = job.count(Status::Pending) + job.count(Status::Running);
        if open == 0 {
            self.next_draw = now();
        }
        self.draw(job.rows().len() - open, job.rows().len(), || {
            triage::tally(job)
        });
    }

    fn draw(&mut self, done: usize, total: usize, words: impl FnOnce() -> String) {
        if now() < self.next_draw || !(self.is_on_terminal || self.last_line.is_some()) {
            return;
        }
        let filled = "#".repeat(done * CELLS / total.max(1));
        let line = format!("[{filled:-<CELLS$}] {}", words());
        if !self.is_on_terminal {
            if self.last_line.replace(line.clone()).as_ref() != Some(&line) {
                output::say(line);
                self.next_draw = now() + BETWEEN_LINES;
            }
            return;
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

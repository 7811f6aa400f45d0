//! How fast answers are arriving. While they pour in, a missing one may simply be in the queue.

use std::time::Duration;

use crate::engine::data::time::Moment;

const WINDOW: Duration = Duration::from_millis(500);
/// At this many a window the master is busy, however many are still to come.
const FLOOD: usize = 50;
/// What will be in within this many windows is not worth a probe.
const WORTH_WAITING: usize = 20;
/// Fewer than this in a window are a trickle.
const TRICKLE: usize = 3;
const LULL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct ReturnRate {
    last: Moment,
    window_start: Moment,
    in_window: usize,
    in_last_window: usize,
}

impl ReturnRate {
    pub fn arrival(&mut self, now: Moment) {
        let age = now.since(self.window_start);
        if age >= WINDOW {
            self.in_last_window = if age < WINDOW * 2 { self.in_window } else { 0 };
            (self.window_start, self.in_window) = (now, 0);
        }
        self.in_window += 1;
        self.last = now;
    }

    /// Whether a probe would only add to the load.
    pub fn is_high(&self, outstanding: usize, now: Moment) -> bool {
        let rate = self.in_window.max(self.in_last_window);
        let soon_done = rate > TRICKLE && rate * WORTH_WAITING >= outstanding;
        now.since(self.last) < WINDOW && (rate >= FLOOD || soon_done)
    }

    /// Whether the queue has been empty long enough for a missing answer to mean something.
    pub fn has_stopped(&self, timeout: Duration, now: Moment) -> bool {
        now.since(self.last) >= LULL.min(timeout) * 3 / 4
    }
}

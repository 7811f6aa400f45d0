//! The rate of incoming returns. While it is high, a missing return may just be queued.

use std::time::Duration;

use crate::engine::data::time::Moment;

const WINDOW: Duration = Duration::from_millis(500);
/// At this many returns per window, the master counts as busy.
const HIGH_RATE: usize = 50;
/// No probe is sent if the remaining returns should arrive within this many windows.
const MAX_WINDOWS_LEFT: usize = 20;
/// At or below this many returns per window, the rate counts as low.
const LOW_RATE: usize = 3;
const QUIET_PERIOD: Duration = Duration::from_secs(2);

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
        let soon_done = rate > LOW_RATE && rate * MAX_WINDOWS_LEFT >= outstanding;
        now.since(self.last) < WINDOW && (rate >= HIGH_RATE || soon_done)
    }

    /// Whether returns have paused for long enough that a missing one cannot just be queued.
    pub fn has_stopped(&self, timeout: Duration, now: Moment) -> bool {
        now.since(self.last) >= QUIET_PERIOD.min(timeout) * 3 / 4
    }
}

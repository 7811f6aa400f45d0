//! The one clock.

use std::sync::LazyLock;
use std::time::Instant;

use crate::engine::data::time::Moment;

/// The time of day, read once and then advanced by the monotonic clock. A jump of the system clock
/// must not look like a minion's silence.
pub fn now() -> Moment {
    static START: LazyLock<(Moment, Instant)> =
        LazyLock::new(|| (jiff::Timestamp::now().into(), Instant::now()));
    START.0 + START.1.elapsed()
}

/// Never ready for `None`.
pub async fn until(time: Option<Moment>) {
    match time {
        Some(time) => tokio::time::sleep(time.since(now())).await,
        None => std::future::pending().await,
    }
}

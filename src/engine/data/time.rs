//! Points in time. The engine receives them as arguments, and never reads a clock.

use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Microseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Moment(pub u64);

impl Moment {
    /// The time from `earlier` to this moment, or zero if it is not earlier.
    pub fn since(self, earlier: Moment) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    pub fn timestamp(self) -> Timestamp {
        let micros = i64::try_from(self.0).unwrap_or(i64::MAX);
        Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX)
    }
}

impl From<Timestamp> for Moment {
    fn from(time: Timestamp) -> Self {
        Self(time.as_microsecond().try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Moment {
    type Output = Moment;

    fn add(self, span: Duration) -> Moment {
        Self(
            self.0
                .saturating_add(span.as_micros().try_into().unwrap_or(u64::MAX)),
        )
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("give an age in minutes, hours, days or weeks, such as 90min, 12h or 30d")]
pub struct NotAnAge;

pub fn parse_age(text: &str) -> Result<Duration, NotAnAge> {
    // Many tools take this for months.
    if text.ends_with('M') {
        return Err(NotAnAge);
    }
    let span: jiff::Span = text.to_lowercase().parse().map_err(|_| NotAnAge)?;
    let age = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
    let age = age.ok().filter(|it| it.is_positive());
    age.map(|it| it.unsigned_abs()).ok_or(NotAnAge)
}

/// A span in its largest unit: `40 s`, `12 min`, `3 h`, `2 d`.
pub fn roughly(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} d", seconds / 86_400),
    }
}

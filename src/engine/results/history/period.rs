//! Times as an operator types them: `12h`, `yesterday`, a date.

use std::ops::Range;

use jiff::civil::{Date, DateTime};
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::engine::data::time::Moment;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "give an age such as 30m, 12h or 2d, `today`, `yesterday`, a date such as 2026-01-02, or a time such as '2026-01-02 15:04'"
)]
pub struct NotATime;

/// A whole day in the time zone of `now`, or one instant as an empty range.
pub fn parse(text: &str, now: &ZonedDateTime) -> Result<Range<Moment>, NotATime> {
    read(&text.trim().to_lowercase(), now).map_err(|_| NotATime)
}

fn read(text: &str, now: &ZonedDateTime) -> Result<Range<Moment>, jiff::Error> {
    let zone = now.time_zone();
    let instant = |time: Timestamp| Ok(time.into()..time.into());
    let day = match text {
        "now" => return instant(now.timestamp()),
        "today" => now.date(),
        "yesterday" => now.date().yesterday()?,
        _ if let Ok(age) = text.parse::<Span>() => {
            return instant(now.checked_sub(age.abs())?.timestamp());
        }
        _ if let Ok(time) = text.parse::<Timestamp>() => return instant(time),
        _ if text.contains(':') => {
            return instant(zone.to_timestamp(text.parse::<DateTime>()?)?);
        }
        _ => text.parse::<Date>()?,
    };
    let start = |day: Date| zone.to_timestamp(day.into()).map(Moment::from);
    Ok(start(day)?..start(day.tomorrow()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_days_and_times_are_read_in_the_local_zone() {
        let now: ZonedDateTime = "2026-03-10T12:00+02:00[+02:00]".parse().unwrap();
        for (text, start, end) in [
            ("12h", "03-09 22:00", "03-09 22:00"),
            (" 2 Days ago", "03-08 10:00", "03-08 10:00"),
            ("90m", "03-10 08:30", "03-10 08:30"),
            ("Yesterday", "03-08 22:00", "03-09 22:00"),
            ("2026-03-01", "02-28 22:00", "03-01 22:00"),
            ("2026-03-01 15:04", "03-01 13:04", "03-01 13:04"),
            ("2026-03-01T15:04:00Z", "03-01 15:04", "03-01 15:04"),
        ] {
            let period = parse(text, &now).unwrap();
            let shown = [period.start, period.end]
                .map(|it| it.timestamp().strftime("%m-%d %R").to_string());
            assert_eq!(shown, [start, end], "{text}");
        }
        for text in ["", "12", "last week", "01/02/2026", "2026-13-01"] {
            assert_eq!(parse(text, &now), Err(NotATime), "{text}");
        }
    }
}

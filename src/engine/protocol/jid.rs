//! Job ids.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::engine::data::time::Moment;

const STAMP_LENGTH: usize = 20;
const MAX_LENGTH: usize = 128;
/// Salt sends these in place of a job id.
const PLACEHOLDERS: [&str; 2] = ["req", "nocache"];

/// Usually a UTC time to the microsecond, but a publisher may choose a name such as `deploy-42`.
/// Safe to print, to paste into a shell and to name a file by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Jid(Arc<str>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a job id is 20 digits, such as 20260102030405000000, or a name of letters, digits and `-_.+=@,:`; `saltscope jobs` lists them"
)]
pub struct NotAJid;

impl Jid {
    pub fn at(time: Moment) -> Self {
        Self(
            time.timestamp()
                .strftime("%Y%m%d%H%M%S%6f")
                .to_string()
                .into(),
        )
    }

    /// This id with a suffix, in the form that Salt's `unique_jid` gives.
    pub fn numbered(&self, number: usize) -> Self {
        Self(format!("{self}_{number}").into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Twenty digits, perhaps with a `_suffix`. Such jids sort by time.
    pub fn looks_like_time(&self) -> bool {
        let stamp = self.0.split('_').next().unwrap_or_default();
        stamp.len() == STAMP_LENGTH && stamp.bytes().all(|byte| byte.is_ascii_digit())
    }

    /// The time in the id. `None` if the publisher chose an id that is not a timestamp.
    pub fn time(&self) -> Option<Moment> {
        if !self.looks_like_time() {
            return None;
        }
        let (seconds, micros) = self.0[..STAMP_LENGTH].split_at(14);
        let time = DateTime::strptime("%Y%m%d%H%M%S", seconds).ok()?;
        let whole = Moment::from(Offset::UTC.to_timestamp(time).ok()?);
        Some(Moment(whole.0 + micros.parse::<u64>().ok()?))
    }
}

impl FromStr for Jid {
    type Err = NotAJid;

    fn from_str(text: &str) -> Result<Self, NotAJid> {
        let valid = text.starts_with(char::is_alphanumeric)
            && text.len() <= MAX_LENGTH
            && text
                .chars()
                .all(|char| char.is_alphanumeric() || "-_.+=@,:".contains(char))
            && !PLACEHOLDERS.contains(&text);
        valid.then(|| Self(text.into())).ok_or(NotAJid)
    }
}

impl TryFrom<String> for Jid {
    type Error = NotAJid;

    fn try_from(text: String) -> Result<Self, NotAJid> {
        text.parse()
    }
}

impl fmt::Display for Jid {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jid_is_its_time() {
        let time = Moment(1_577_934_245_000_042);
        assert_eq!(Jid::at(time).as_str(), "20200102030405000042");
        assert_eq!(
            "20200102030405000042_77".parse::<Jid>().unwrap().time(),
            Some(time)
        );
    }

    #[test]
    fn a_name_is_a_jid_without_a_time() {
        for text in ["deploy-42", "42", "2020010203040500004"] {
            assert_eq!(text.parse::<Jid>().unwrap().time(), None);
        }
    }

    #[test]
    fn paths_and_placeholders_are_not_jids() {
        for text in ["", "req", "..", "-a", "a;b", "20200102030405000042_/.."] {
            assert_eq!(text.parse::<Jid>(), Err(NotAJid));
        }
    }
}

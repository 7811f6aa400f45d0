//! A rollout's settings, as the operator types them.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::engine::MinionId;
use crate::engine::call::args::{self, ArgsError, SplitError};
use crate::engine::data::value::Value;
use crate::engine::protocol::publish::Call;

pub const DEFAULT_CHECK_DEADLINE: Duration = Duration::from_secs(300);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SettingError {
    #[error("give a count, such as 5, or a share up to 100%, such as 10%")]
    NotAnAmount,
    #[error("give a count, such as 1")]
    NotACount,
    #[error("give a number of seconds, such as 2 or 0.5")]
    NotSeconds,
    #[error("a window holds at least one minion")]
    EmptyWindow,
    #[error("give a count of at least 1")]
    EmptySubset,
    #[error("name a function, such as test.ping")]
    NoFunction,
    #[error(transparent)]
    Quoting(#[from] SplitError),
    #[error(transparent)]
    Arguments(#[from] ArgsError),
}

/// `5` or `10%`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Count(usize),
    Percent(f64),
}

impl Amount {
    /// Rounded down, in Salt's own floating point: 29% of 100 is 28.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (percent / 100.0 * total as f64) as usize,
        }
    }

    pub fn share(self) -> Option<f64> {
        match self {
            Self::Count(_) => None,
            Self::Percent(percent) => Some(percent),
        }
    }

    /// Reads an amount that must be above zero.
    pub fn window(text: &str) -> Result<Self, SettingError> {
        match text.parse()? {
            Self::Count(0) | Self::Percent(0.0) => Err(SettingError::EmptyWindow),
            window => Ok(window),
        }
    }
}

impl FromStr for Amount {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        let text = text.trim();
        let amount = match text.strip_suffix('%').or(text.strip_prefix('%')) {
            Some(number) => (number.trim().parse().ok())
                .filter(|percent| (0.0..=100.0).contains(percent))
                .map(Self::Percent),
            None => text.parse().ok().map(Self::Count),
        };
        amount.ok_or(SettingError::NotAnAmount)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(count) => write!(formatter, "{count}"),
            Self::Percent(percent) => write!(formatter, "{percent}%"),
        }
    }
}

/// Salt's `batch_safe_limit` and `batch_safe_size`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SafeBatch {
    pub limit: usize,
    pub size: Amount,
}

impl Default for SafeBatch {
    fn default() -> Self {
        Self {
            limit: 0,
            size: Amount::Count(8),
        }
    }
}

impl SafeBatch {
    /// The window for a job on this many minions, if it must go in batches. Salt takes a limit
    /// of 1 for none.
    pub fn window_for(self, minions: usize) -> Option<Amount> {
        (self.limit > 1 && minions >= self.limit).then_some(self.size)
    }
}

/// Reads a span typed in seconds.
pub fn seconds(text: &str) -> Result<Duration, SettingError> {
    let span = text.trim().parse().ok();
    span.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or(SettingError::NotSeconds)
}

pub fn subset(text: &str) -> Result<usize, SettingError> {
    let size = text.trim().parse().ok().filter(|size| *size > 0);
    size.ok_or(SettingError::EmptySubset)
}

/// Reads a health check: a function and its arguments, as they would follow `salt TARGET`.
pub fn check(line: &str) -> Result<Call, SettingError> {
    let words = args::split(line)?;
    let (fun, words) = words.split_first().ok_or(SettingError::NoFunction)?;
    Ok(args::parse(fun, words, &[])?.call)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub window: Amount,
    pub wait: Duration,
    /// With `canaries`, how many of those; 0 is then all.
    pub canary: usize,
    /// The minions that may be canaries, if the operator chose them.
    pub canaries: Option<BTreeSet<MinionId>>,
    pub hold: bool,
    pub subset: Option<usize>,
    pub budget: Option<Amount>,
    /// A grain's path.
    pub spread: Option<String>,
    pub check: Option<Call>,
    pub check_returns: Option<String>,
    pub check_deadline: Duration,
    pub expect_restart: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            window: Amount::Percent(100.0),
            wait: Duration::ZERO,
            canary: 0,
            canaries: None,
            hold: false,
            subset: None,
            budget: None,
            spread: None,
            check: None,
            check_returns: None,
            check_deadline: DEFAULT_CHECK_DEADLINE,
            expect_restart: false,
        }
    }
}

/// Whether `call` is known to take the minion down, perhaps only after it has returned.
pub fn restarts_minion(call: &Call) -> bool {
    if call.has_several() {
        return call.parts().iter().any(|part| restarts_minion(part));
    }
    let subject = call.positional().next().or(call.keyword("name"));
    match (call.fun.as_str(), subject.and_then(Value::as_str)) {
        ("system.reboot" | "minion.restart", _) => true,
        ("service.restart", Some(service)) => service.trim_end_matches(".service") == "salt-minion",
        _ => false,
    }
}

//! How long a minion may stay silent.

use std::time::Duration;

use crate::engine::protocol::master::MasterInfo;

/// Salt's defaults for `timeout` and `gather_job_timeout`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_GATHER: Duration = Duration::from_secs(10);
/// Early enough to see a short job running, late enough that a ping needs no probe.
pub const FIRST_PROBE: Duration = Duration::from_millis(800);
/// A minion needs this long to start a process and answer, however short the timeout.
const MIN_ANSWER: Duration = Duration::from_secs(2);
const MAX_SECONDS: f64 = 86_400.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// The time between probes of a job that is running.
    pub interval: Duration,
    /// How long one probe may go unanswered.
    pub answer: Duration,
    /// The silence after which a minion is unreachable.
    pub silence: Duration,
}

impl Timeouts {
    /// Waits as long as `salt` does, so that nothing fails where `salt` would succeed.
    /// `timeout` is `salt`'s own `-t`.
    pub fn like_salt(master: &MasterInfo, timeout: Option<Duration>) -> Self {
        let timeout = timeout.or(master.timeout).unwrap_or(DEFAULT_TIMEOUT);
        let gather = master.gather_job_timeout.unwrap_or(DEFAULT_GATHER);
        Self {
            interval: timeout,
            answer: gather,
            silence: timeout + gather,
        }
    }

    /// The timeouts for the operator's `-t`.
    pub fn explicit(master: &MasterInfo, silence: Duration) -> Self {
        let rest = silence.saturating_sub(FIRST_PROBE).max(MIN_ANSWER);
        Self {
            interval: silence,
            answer: master.gather_job_timeout.unwrap_or(rest),
            silence,
        }
    }

    /// How long to wait for the answers to a call that is sent only once.
    pub fn call_timeout(&self, master: &MasterInfo) -> Duration {
        let least = master.gather_job_timeout.unwrap_or_default();
        self.silence.max(least) + master.syndic_wait.unwrap_or_default()
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        Self::like_salt(&MasterInfo::default(), None)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("give a number of seconds from 0.1 to {MAX_SECONDS}")]
pub struct BadTimeout;

/// Checks a timeout that the operator gave.
pub fn from_seconds(seconds: f64) -> Result<Duration, BadTimeout> {
    if (0.1..=MAX_SECONDS).contains(&seconds) {
        Ok(Duration::from_secs_f64(seconds))
    } else {
        Err(BadTimeout)
    }
}

//! `-t`, which the console and every command that asks minions take.

use std::time::Duration;

use crate::engine::probing::timeouts::{self, BadTimeout};

#[derive(clap::Args, Default)]
pub struct TimeoutArg {
    /// Seconds of silence after which a minion is unreachable [default: as salt, the master's
    /// timeout plus gather_job_timeout, or 15]
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
}

fn seconds(text: &str) -> Result<Duration, BadTimeout> {
    timeouts::from_seconds(text.parse().map_err(|_| BadTimeout)?)
}

//! `-t`, which every command that asks minions takes.

use std::time::Duration;

use crate::session::Session;

const LONGEST_TIMEOUT: f64 = 86_400.0;

#[derive(clap::Args)]
pub struct Patience {
    /// Seconds of silence after which a minion is unreachable [default: the master's timeout, or 5]
    #[arg(short, long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

impl Patience {
    pub fn apply(&self, session: &mut Session) {
        let world = session.world_mut();
        world.timeout = self.timeout.unwrap_or(world.timeout);
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| (0.1..=LONGEST_TIMEOUT).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| format!("give a number of seconds from 0.1 to {LONGEST_TIMEOUT}"))
}

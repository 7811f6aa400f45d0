//! A master that fails, a user who interrupts, and minions that cannot be trusted.

mod hostile;
mod master;
mod signals;

use crate::support::sim::{FOUR, Sim};

const GONE: &str = "the master is not answering";

/// web1 goes on with any job until it is told to finish.
fn web1_hangs(config: &str) -> Sim {
    Sim::start(&format!(
        "{config}\n{FOUR}[[minions]]\nids = ['web1']\nrules = [{{ fate = 'hangs' }}]"
    ))
}

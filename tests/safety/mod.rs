//! What must do no harm, and leak nothing, with no option set.

mod checks;
mod keys;
mod log;
mod overlap;
mod secrets;
mod sudo;
mod targets;

use crate::support::sim::Sim;
use crate::support::{Output, words};

/// A tab in `line` stands for a space inside a word.
fn run(sim: &Sim, line: &str) -> Output {
    sim.saltscope(&words(line)).run()
}

fn ran(sim: &Sim, function: &str) -> Vec<String> {
    let mut ids = sim.ran(function);
    ids.sort();
    ids
}

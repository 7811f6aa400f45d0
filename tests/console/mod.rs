//! The real binary in a pseudo-terminal.

mod settings;
mod terminal;
mod using;

use crate::support::pty::Console;
use crate::support::sim::Sim;

/// The console on a simulated master, once it has read the fleet.
fn open(sim: &Sim, args: &[&str]) -> Console {
    let mut console = sim.console(args);
    console.wait_for("connected").wait_for("grains");
    console
}

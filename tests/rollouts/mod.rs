//! Rollouts on the simulated master.

mod console;
mod simulated;
mod usage;

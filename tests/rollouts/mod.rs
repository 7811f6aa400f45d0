//! Rollouts on the simulated master.

mod console;
mod recording;
mod simulated;
mod team;
mod usage;

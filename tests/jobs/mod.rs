//! The simulated master, the list of jobs, and the bus as it is shown.

mod listing;
mod screens;
mod simulator;

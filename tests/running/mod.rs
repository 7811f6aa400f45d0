//! `saltscope run`: who runs a job, what is printed, and the exit code.

mod printing;
mod refusals;
mod simulated;

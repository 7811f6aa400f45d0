//! The quick tier's integration tests, as one binary. Those that need real Salt are in `salt/`.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod console;
mod contract;
mod faults;
mod fleet;
mod jobs;
mod layers;
mod manual;
mod returns;
mod rollouts;
mod running;
mod safety;
mod support;
mod targeting;
mod tops;
mod transport;
mod triage;
mod verdicts;

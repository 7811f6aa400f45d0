//! The integration tests, as one binary.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod console;
mod contract;
mod faults;
mod jobs;
mod layers;
mod manual;
mod returns;
mod rollouts;
mod routes;
mod running;
mod safety;
mod support;
mod targeting;
mod transport;
mod triage;
mod verdicts;

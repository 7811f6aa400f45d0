//! The tests against real Salt: `cargo test --test salt`. `SALTSCOPE_TEST_SALT` picks the release.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[macro_use]
mod harness;

mod basics;
mod faults;
mod fleet;
mod grains;
mod lab;
mod like_salt;
mod oracles;
mod orchestrations;
mod rollouts;
mod routes;
#[path = "../support/mod.rs"]
mod support;
mod tops;
mod triage;
mod verdicts;

fn main() -> std::process::ExitCode {
    // The slowest come first, so that the run does not end with one long group alone.
    let modules = [
        basics::groups(),
        like_salt::groups(),
        faults::master::groups(),
        triage::groups(),
        rollouts::minions::groups(),
        faults::minions::groups(),
        routes::api::groups(),
        verdicts::busy::groups(),
        rollouts::interruptions::groups(),
        routes::syndic::groups(),
        routes::system::groups(),
        verdicts::reading::groups(),
        verdicts::stale::groups(),
        orchestrations::groups(),
        fleet::groups(),
        grains::groups(),
        tops::groups(),
        verdicts::databases::groups(),
        routes::setups::groups(),
        rollouts::safe_limit::groups(),
        oracles::groups(),
    ];
    harness::run(modules.into_iter().flatten())
}

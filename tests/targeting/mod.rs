//! Targeting: against Salt's own answers, then as a user meets it.

mod binding;
mod command;
mod conformance;
mod differential;
mod explaining;
mod generate;
mod linting;
mod ours;
mod world;

//! Targeting: against Salt's own answers, then as a user meets it.

mod binding;
mod command;
mod conformance;
mod explaining;
mod linting;
mod ours;

//! Verdicts on masters and minions that differ from the lab's defaults.

pub mod busy;
pub mod databases;
pub mod reading;
pub mod stale;

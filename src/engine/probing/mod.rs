//! Probes sent to minions: which are up, which match, and so which get a job.

pub mod pending_call;
pub mod recipients;
pub mod return_rate;
pub mod roll_call;
pub mod timeouts;

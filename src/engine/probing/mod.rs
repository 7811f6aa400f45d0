//! Short questions to minions: who is there, who matches, and so who gets a job.

pub mod pending_call;
pub mod recipients;
pub mod return_rate;
pub mod roll_call;
pub mod timeouts;

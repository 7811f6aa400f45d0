//! Rollouts on a real master.

pub mod interruptions;
pub mod minions;
pub mod safe_limit;

//! A real master that fails, and real minions that misbehave.

pub mod master;
pub mod minions;

//! Salt's own concepts: job ids, publishes, events, and the master's settings and keys.

pub mod error;
pub mod event;
pub mod jid;
pub mod master;
pub mod publish;

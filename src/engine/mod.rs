//! What saltscope knows and decides. No I/O, no clock and no terminal: time is an argument.

pub mod activity;
pub mod call;
pub mod data;
pub mod fleet;
pub mod jinja;
pub mod job;
pub mod keys;
pub mod orchestration;
pub mod outputters;
pub mod probing;
pub mod protocol;
pub mod results;
pub mod rollout;
pub mod state;
pub mod target;
pub mod top;

/// A minion's id, exactly as its key is named. Untrusted: show it through [`text::line`].
pub type MinionId = std::sync::Arc<str>;

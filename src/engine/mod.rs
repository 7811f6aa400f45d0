//! What saltscope knows and decides. No I/O, no clock and no terminal: time is an argument.

pub mod args;
pub mod event;
pub mod fleet;
pub mod flow;
pub mod functions;
pub mod fuzzy;
pub mod gather;
pub mod grains;
pub mod health;
pub mod hearing;
pub mod history;
pub mod jid;
pub mod job;
pub mod master;
pub mod publish;
pub mod reach;
pub mod redact;
pub mod report;
pub mod returns;
pub mod roll_call;
pub mod rollout;
pub mod roster;
pub mod stream;
pub mod target;
pub mod text;
pub mod time;
pub mod timeouts;
pub mod triage;
pub mod value;
pub mod world;
pub mod yaml;

/// A minion's id, exactly as its key is named. Untrusted: show it through [`text::line`].
pub type MinionId = std::sync::Arc<str>;

//! A function call as the operator types it: its arguments, documentation and secrets.

pub mod args;
pub mod functions;
pub mod redact;

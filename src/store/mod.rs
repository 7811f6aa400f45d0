//! The operator's own files.
pub mod journal;

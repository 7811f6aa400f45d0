//! Reads past jobs.

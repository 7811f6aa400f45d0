//! Flags, environment and the settings file, resolved once.
pub mod connection;
pub mod console;

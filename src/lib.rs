//! A terminal console for SaltStack. See `docs/architecture.md` for a map.

pub mod cli;
pub mod config;
pub mod engine;
pub mod runtime;
pub mod session;
pub mod sim;
pub mod store;
pub mod transport;
pub mod ui;

pub use cli::main;

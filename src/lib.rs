//! A terminal console for SaltStack. [`main`] is the whole public interface; scripts use the
//! commands and their JSON. `contributing/architecture.md` has a map of the code.
//!
//! The `internals` feature opens some modules to this project's own tests and fuzz targets. Nothing
//! in them is stable.

mod cli;
mod config;
mod signals;
mod ui;

#[cfg(feature = "internals")]
pub mod console;
#[cfg(not(feature = "internals"))]
mod console;
#[cfg(feature = "internals")]
pub mod engine;
#[cfg(not(feature = "internals"))]
mod engine;
#[cfg(feature = "internals")]
pub mod session;
#[cfg(not(feature = "internals"))]
mod session;
#[cfg(feature = "internals")]
pub mod sim;
#[cfg(not(feature = "internals"))]
mod sim;
#[cfg(feature = "internals")]
pub mod store;
#[cfg(not(feature = "internals"))]
mod store;
#[cfg(feature = "internals")]
pub mod transport;
#[cfg(not(feature = "internals"))]
mod transport;

pub use cli::main;

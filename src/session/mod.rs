//! Drives the engine from the transport, for the console and the plain commands alike.
pub mod fleet;
pub mod functions;
pub mod grains;
pub mod history;
pub mod rollout;

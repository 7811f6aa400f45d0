//! The console's event loop.

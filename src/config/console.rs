//! The console's settings.

//! The console's state and screens.

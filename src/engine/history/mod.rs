//! Lists of past jobs and recent events.

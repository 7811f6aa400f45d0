//! Which master to reach, and how.

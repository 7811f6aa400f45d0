//! Keeps the fleet index in step with the master.

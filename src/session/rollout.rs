//! Drives a rollout.

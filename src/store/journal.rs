//! A rollout's journal.

//! The command line.
pub mod doctor;
pub mod grains;
pub mod jobs;
pub mod matching;
pub mod rollout;
pub mod target;

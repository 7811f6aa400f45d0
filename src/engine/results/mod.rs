//! Reading what jobs returned: one return, one job, and the list of past jobs.

pub mod history;
pub mod report;
pub mod returns;
pub mod triage;

//! One job, and what became of it on each minion.
